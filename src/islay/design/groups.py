"""Reading the options `groups` and `ordered`, which say what rows must stay together when some are held out."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from islay.data.columns import InvalidValues
from islay.data.table import InputTable
from islay.data.vectors import Vector
from islay.design.inputs import require_columns
from islay.errors import DataError, OptionError
from islay.formula.grammar import parse_formula


def read_fold_key(option: str, given: Any, table: InputTable, positions: np.ndarray) -> Vector:
    """Return the column that an option names or is. It must have a value in the rows at `positions`."""
    vector = table.vector(given) if isinstance(given, str) else Vector.of(option, given)
    if len(vector) != table.n_rows:
        raise DataError(f"X has {table.n_rows:,} rows, but {option} has {len(vector):,}. They must match.")
    if (is_missing := pd.isna(vector.raw[positions])).any():
        InvalidValues({vector.subject: positions[is_missing]}).refuse("The folds need every value.")
    return vector


def group_codes(groups: Any, table: InputTable, positions: np.ndarray) -> np.ndarray:
    """Number the groups from 0, and return the numbers of the rows at `positions`."""
    return pd.factorize(read_fold_key("groups", groups, table, positions).raw[positions])[0]


def hidden_columns(
    table: InputTable, formulas: Iterable[str | None], fold_keys: Iterable[Any], sample_weight: Any
) -> set[str]:
    """Return the columns of groups, times and weights, which ``.`` must leave out unless a formula names them."""
    names = [key for key in fold_keys if isinstance(key, str)]
    require_columns(names, table, OptionError, "The folds need")
    if isinstance(sample_weight, str):
        names.append(sample_weight)
    parsed = [parse_formula(text) for text in formulas if text is not None]
    sides = (side for formula in parsed for side in (formula.response, formula.predictors) if side)
    return set(names) - {name for side in sides for name in side.names()}
