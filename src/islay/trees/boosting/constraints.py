"""Reading the option `monotonic_cst`, which says in which direction the prediction may move with some predictors."""

from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from islay.base.options import Rule
from islay.design.design import Design
from islay.errors import OptionError, suggestion
from islay.trees.boosting.offsets import offset_names
from islay.trees.core.layout import level_counts


def _are_directions(value: Any) -> bool:
    is_list = isinstance(value, list | tuple | np.ndarray) and getattr(value, "ndim", 1) == 1
    if not (is_list or isinstance(value, Mapping)):
        return False
    return all(isinstance(entry, Real) and entry in (-1, 0, 1) for entry in (value if is_list else value.values()))


DIRECTIONS = Rule("a dict from predictors to 1, -1 or 0, or a list with one of those for each", _are_directions)


def listed_columns(design: Design) -> np.ndarray:
    """Return the design's columns in the order that a list of directions has them, which leaves out the offsets."""
    columns = design.in_input_order(np.arange(design.width))
    return columns[columns < design.width - len(offset_names(design))]


def column_directions(constraints: Any, design: Design, positive: Any) -> np.ndarray:
    """Return the direction of the score in each column of the design: 1 for rising, -1 for falling, and 0 for free."""
    directions = np.zeros(design.width, np.int64)
    if constraints is None or not len(constraints):
        return directions
    names = list(design.column_names())
    if isinstance(constraints, Mapping):
        for name, direction in constraints.items():
            if name not in names:
                raise OptionError(
                    f"monotonic_cst names {name!r}, which is no predictor of the model. "
                    + suggestion(str(name), names, "predictors")
                )
            directions[names.index(name)] = direction
    elif len(constraints) == len(columns := listed_columns(design)):
        directions[columns] = constraints
    else:
        raise OptionError(
            f"monotonic_cst lists {len(constraints):,} directions, but there are {len(columns):,} predictors."
        )
    _require_constrainable(design, np.flatnonzero(directions))
    classes = design.response.classes
    # The score is the log odds of the second class, which may not be the positive one.
    return -directions if classes is not None and classes.positive_index(positive) == 0 else directions


def _require_constrainable(design: Design, columns: np.ndarray) -> None:
    if len(columns) and len(design.response.classes or ()) > 2:
        raise OptionError("monotonic_cst needs a quantity or two classes, and this response has more classes.")
    if design.encoding is None:
        return
    names, n_levels, sources = design.column_names(), level_counts(design), design.encoding.column_sources()
    n_uses = Counter(name for column_names in sources for name in column_names)
    for column in columns:
        if n_levels[column]:
            raise OptionError(
                f"monotonic_cst names {names[column]!r}, whose levels have no order. Make it an ordered factor."
            )
        if shared := [name for name in sources[column] if n_uses[name] > 1]:
            raise OptionError(
                f"monotonic_cst names {names[column]!r}, but {shared[0]!r} is in other terms too, which could undo the "
                "constraint. Keep it in one term."
            )
