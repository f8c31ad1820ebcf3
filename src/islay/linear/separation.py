"""Naming the terms and levels that separate the classes."""

import numpy as np

from islay.design.design import Design
from islay.design.rows import Block, Rows
from islay.errors import listing
from islay.glm.predictor import Predictor
from islay.linear.records import LogisticFit

_MOST_LEVELS_NAMED = 8


def _open_terms(design: Design, predictor: Predictor) -> list[tuple[str, slice, tuple[str, ...] | None]]:
    is_open = np.isinf(predictor.coefficients()[1]).any(axis=0)[predictor.has_intercept :]
    return [term for term in design.term_columns() if is_open[term[1]].any()]


def levels_lacking_a_class(
    rows: Rows, design: Design, class_totals: np.ndarray, predictor: Predictor
) -> tuple[tuple[str, str, str], ...]:
    assert design.response.classes is not None
    names = design.response.classes.names

    def by_class(block: Block) -> np.ndarray:
        return block.weighted(1.0 * (block.y == np.arange(len(names))[:, None])) @ block.X

    sums, found = rows.fold(by_class), []
    for label, columns, levels in _open_terms(design, predictor):
        if levels is not None:
            counts = sums[:, columns]
            if counts.shape[1] < len(levels):  # the baseline has the rest of each class
                counts = np.column_stack([class_totals - counts.sum(axis=1), counts])
            is_empty = 1e-12 * class_totals >= counts.T
            found += [
                (label, levels[level], names[absent]) for level, absent in zip(*np.nonzero(is_empty), strict=True)
            ]
    return tuple(found)


def separation_note(design: Design, fit: LogisticFit) -> str:
    is_complete = fit.predictor.root.shape[1] == 0
    terms = listing(label for label, _, _ in _open_terms(design, fit.predictor))
    levels = [
        f"no row with {term!r} = {level!r} is {absent!r}"
        for term, level, absent in fit.separated_levels[:_MOST_LEVELS_NAMED]
    ]
    if len(fit.separated_levels) > len(levels):
        levels.append(f"and {len(fit.separated_levels) - len(levels):,} more")
    return (
        f"{'Complete' if is_complete else 'Partial'} separation in {terms}{': ' if levels else ''}{'; '.join(levels)}. "
        "The coefficients marked separated have no finite estimate, and so no standard error or p-value. "
        + ("" if is_complete else "The others, and predictions for the other rows, stand. ")
        + "For finite estimates use firth=True, or a ridge with alpha > 0."
    )
