"""Finding the levels of new rows that a fit did not see, and saying what became of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from islay.data.columns import Columns, Factor, Values, rows_text
from islay.design.terms.call import Scope
from islay.design.terms.encoding import Encoding
from islay.design.terms.expressions import evaluate
from islay.design.terms.known_rows import known_rows
from islay.design.terms.variables import Variable
from islay.errors import counted, listing

UNSEEN_REMEDY = "Correct the value, or fit with unseen='average' (--unseen average) to take it for the average level."

_MAX_NAMED_LEVELS = 5


class UnseenLevels(NamedTuple):
    """A variable's unseen levels, and the positions in the table of the rows that have them."""

    variable: Variable
    levels: tuple[str, ...]
    positions: np.ndarray

    @property
    def label(self) -> str:
        return self.variable.node.label

    @property
    def refusal(self) -> str:
        return (
            f"Column {self.label!r} has a level that the model has not seen: {listing(self.levels)}, "
            f"{rows_text(self.positions)}. The known levels are {listing(self.variable.kept_levels)}."
        )


def find_unseen(encoding: Encoding | None, columns: Columns) -> list[UnseenLevels]:
    """Return the unseen levels of each variable that has any in these rows. A missing value is not one."""
    if encoding is None:
        return []
    found = {}  # by label, since a factor may be both a term and the `by` of a smooth
    for variable in encoding.variables:
        if not variable.may_have_unseen_levels:
            continue
        rows = columns
        values: Values | None = columns.factors.get(variable.node.label)
        if values is None:
            scope = known_rows(variable.node, Scope(replace(columns, allows_missing=True), encoding.constants))[0]
            rows = scope.columns
            values = evaluate(variable.node, scope) if len(rows) else None
        if isinstance(values, Factor) and (codes := variable.codes_of(values)).min(initial=0) < 0:
            is_unseen = (codes < 0) & (values.codes >= 0)
            if is_unseen.any() and not (variable.is_random and variable.node.label in found):
                levels = values[is_unseen].without_unused().levels
                found[variable.node.label] = UnseenLevels(variable, levels, rows.positions[is_unseen])
    return list(found.values())


def averaged_message(levels: dict[str, Sequence[str]], n_rows: int) -> str:
    """Return the warning that unseen levels counted as the average. `levels` are those levels, by column."""
    where = "; ".join(f"{listing(names, _MAX_NAMED_LEVELS)} in {label!r}" for label, names in levels.items())
    return (
        f"{counted(n_rows, 'row')} had a level that the fit did not see, which counted as the average level: {where}."
    )
