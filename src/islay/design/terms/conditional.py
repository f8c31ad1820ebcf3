"""The formula's ifelse(), which gives each row the value of one of two expressions."""

import numpy as np

from islay.data.columns import LOGICAL_LEVELS, Factor
from islay.design.terms.call import Call, Operand
from islay.formula.syntax import Node

CONDITIONAL = "ifelse"
_PARAMETERS = ("test", "yes", "no")


def is_conditional(node: Node) -> bool:
    return node.kind == "call" and node.value == CONDITIONAL


def conditional_parts(call: Call) -> list[Node]:
    """Return the test and the two branches, unevaluated."""
    parts = [call.node.argument(position, name) for position, name in enumerate(_PARAMETERS)]
    if None in parts or len(call.node.operands) != len(parts):
        raise call.misuse(f"has the wrong arguments. It is written {CONDITIONAL}({', '.join(_PARAMETERS)})")
    return [part for part in parts if part is not None]


def ifelse(call: Call, /, test: np.ndarray, yes: Operand, no: Operand) -> Operand:
    """Merge the branches. `yes` is a constant or has a value for each row where `test` holds, and `no` for the others.

    A factor gives its labels, where R would give its codes.
    """
    branches = (test, yes), (~test, no)
    if not (_is_text(yes) or _is_text(no)):
        numbers = np.empty(len(test))
        for rows, value in branches:
            numbers[rows] = call.numbers(value)
        return Factor.logical(numbers) if all(isinstance(value, bool | Factor) for value in (yes, no)) else numbers
    if not all(isinstance(value, str | Factor) for value in (yes, no)):
        raise call.misuse("gives text in one branch and not in the other. Make both text or both numbers")
    levels = sorted({level for value in (yes, no) for level in ([value] if isinstance(value, str) else value.levels)})
    codes = np.empty(len(test), np.intp)
    for rows, value in branches:
        codes[rows] = levels.index(value) if isinstance(value, str) else value.indices_in(levels)
    return Factor(codes, np.array(levels, object))


def _is_text(value: Operand) -> bool:
    if isinstance(value, Factor):
        return any(level.upper() not in LOGICAL_LEVELS for level in value.levels)
    return isinstance(value, str)
