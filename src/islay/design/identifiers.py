"""Ids and dates predict nothing of new rows, or leak the table's order, so they must be asked for by name."""

import re

import numpy as np

from islay.data.columns import Columns
from islay.errors import DataError
from islay.formula import syntax
from islay.formula.grammar import Formula

_FEWEST_ROWS, _MOST_CATEGORICAL_DATES = 20, 12
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T]\d\d?:.*)?")
_ID_NAME = re.compile(
    r"(?i:(.*[_ .-]|customer|user|patient|subject)?id|id[_ .-].*)|.*[a-z](Id|ID)"
    r"|(?i:row[_ .]?(names?|number|id)?|unnamed: 0|\.\.\.1|index|obs|no\.?|nr\.?|#)"
)


def refuse_identifiers(levels: dict[str, np.ndarray], rows: int, formula: Formula | None) -> None:
    """`levels` are those of the text columns."""
    named = _named(formula)
    for name, own in levels.items():
        if name in named:
            continue
        if len(own) > _MOST_CATEGORICAL_DATES and all(_DATE.fullmatch(str(level)) for level in own):
            raise _error(name, f"holds dates, such as {str(own[0])!r}, and each would be a level")
        if rows >= _FEWEST_ROWS and len(own) > 0.9 * rows:
            raise _error(name, f"is text with {len(own):,} different values in {rows:,} rows, like an id or a date")


def refuse_numbered_rows(columns: Columns, formula: Formula | None) -> None:
    """Only the name tells an id from a measurement. Without a formula the caller has chosen the columns."""
    if formula is None or len(columns) < _FEWEST_ROWS:
        return
    named = _named(formula)
    for name in (name for name in columns.number_names if name not in named and _ID_NAME.fullmatch(name)):
        values = np.asarray(columns[name])
        if (values == np.round(values)).all() and len(np.unique(values)) == len(values):
            raise _error(name, "has another whole number in every row, like an id")


def _named(formula: Formula | None) -> set[str]:
    return set(formula.predictors.names()) if formula else set()


def _error(name: str, fault: str) -> DataError:
    return DataError(
        f"Column {name!r} {fault}. Leave it out with {'. - ' + syntax.name(name).text!r} in a formula, "
        "or name it there to keep it."
    )
