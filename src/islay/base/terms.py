"""A design's unpenalised terms, as tests and forest plots need them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from islay.design.design import Design
from islay.glm.hypotheses import TermColumns
from islay.reporting.forest import ForestRow


def unpenalised_terms(design: Design, n_columns: int) -> list[TermColumns]:
    """Return the terms of the design's first `n_columns`, after which come offsets and the covariates of smooths."""
    first = design.has_intercept
    spans = [(label, tuple(range(span.start + first, span.stop + first))) for label, span, _ in design.term_columns()]
    variables = [set(term.variables) for term in design.encoding.terms] if design.encoding else [set()] * len(spans)
    terms = [
        (label, columns, members)
        for (label, columns), members in zip(spans, variables, strict=True)
        if columns and columns[-1] < n_columns + first
    ]
    interactions = [(columns, members) for _, columns, members in terms if len(members) > 1]
    return [
        TermColumns(label, columns, tuple(column for other, more in interactions if members < more for column in other))
        for label, columns, members in terms
    ]


def forest_rows(design: Design, coefficients: Sequence[Mapping[Any, Any]]) -> Iterator[ForestRow]:
    """Arrange one equation's rows of the coefficient table by term, with a factor's levels under its name."""
    slopes = coefficients[design.has_intercept :]

    def row(label: str, coefficient: Mapping[Any, Any], is_level: bool) -> ForestRow:
        return ForestRow(
            label, coefficient["estimate"], coefficient["lower"], coefficient["upper"], coefficient["status"], is_level
        )

    for label, span, levels in design.term_columns():
        if not (of_term := slopes[span]):
            continue
        if levels is None:
            yield from (row(coefficient["term"], coefficient, False) for coefficient in of_term)
            continue
        yield ForestRow(label, status=ForestRow.HEADING)
        if len(levels) > len(of_term):
            yield ForestRow(levels[0], status=ForestRow.REFERENCE, is_level=True)
        yield from (
            row(level, coefficient, True) for level, coefficient in zip(levels[-len(of_term) :], of_term, strict=True)
        )
