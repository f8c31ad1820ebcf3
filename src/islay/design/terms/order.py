"""Comparisons by the order of a factor's levels, such as size >= "medium".

The order is kept among the constants, under the comparison's text, when the training rows are first evaluated. New rows
are matched with it by their labels, so they may be plain text or have another order.
"""

import numpy as np

from islay.data.columns import LOGICAL_LEVELS, Factor, level_text
from islay.design.terms.call import Call, Operand
from islay.design.terms.factor_terms import positions_among
from islay.errors import DataError, listing, suggestion

_NUMERIC_LEVELS = ({*LOGICAL_LEVELS}, {"0", "1"})  # factors that count as the numbers 0 and 1


def ranks(call: Call, left: Operand, right: Operand) -> list[Operand] | None:
    """Return each side's position in the order of the levels, or None if neither side is an ordered factor."""
    factors = [side for side in (left, right) if isinstance(side, Factor)]
    if not factors:
        return None
    constants, key = call.scope.constants, call.node.text
    if key not in constants:
        orders = {factor.declared_levels or factor.levels for factor in factors if factor.is_ordered}
        orders = {order for order in orders if not any(set(order) <= levels for levels in _NUMERIC_LEVELS)}
        if len(orders) > 1:
            raise DataError(f"{key!r} compares two ordered factors whose levels differ. Give them the same levels.")
        if not orders:
            if any(isinstance(call.as_days(side), str) for side in (left, right)):
                raise DataError(
                    f"{key!r} compares by order, but the levels {listing(factors[0].levels, 3)} have none. "
                    "Give it with ordered(x, levels = c(...)), or make the column an ordered categorical."
                )
            return None
        constants[key] = orders.pop()
    return [_rank(call, side, tuple(map(str, constants[key]))) for side in (left, right)]


def _rank(call: Call, side: Operand, order: tuple[str, ...]) -> Operand:
    if isinstance(side, Factor):
        return positions_among(call, side, order)
    if isinstance(side, np.ndarray | list):
        raise call.misuse("can compare an ordered factor only with one of its levels or with another such factor")
    if (level := level_text(side)) not in order:
        raise DataError(
            f"{call.node.text!r} compares with {level!r}, which is not a level. {suggestion(level, order, 'levels')}"
        )
    return order.index(level)
