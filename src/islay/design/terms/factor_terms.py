"""The formula's functions that make a factor, order its levels or choose its contrasts.

None of them learns anything. Each gives a factor whose labels are in the order asked for. The variable keeps that order
from the training rows, and matches new rows with it by their labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from islay.data.columns import Factor, level_text, rows_text
from islay.data.vectors import Vector
from islay.design.terms.call import Call, Operand
from islay.design.terms.contrasts import CONTRASTS, TREATMENT
from islay.errors import DataError, listing, suggestion
from islay.formula.syntax import CONTRAST_FUNCTION, Node

_MAX_EXACT_INTEGER = 2**53  # from here on, a float64 cannot tell neighbouring whole numbers apart
_CONTRAST_PREFIX = "contr."


def factor(
    call: Call, /, x: Operand, levels: Operand = None, labels: Operand = None, ordered: Operand = None
) -> Factor:
    """Return a column as a factor. `levels` gives their order, and `labels` renames them, merging any that repeat."""
    values = x if isinstance(x, Factor) else _numbers_as_factor(call, x)
    is_ordered = values.is_ordered if ordered is None else call.logical("ordered", ordered)
    if levels is None:
        if labels is not None:
            raise call.misuse("needs levels=c(...) too, to say which value each label stands for")
        return values if is_ordered == values.is_ordered else replace(values, is_ordered=is_ordered)

    given = _constants(call, "levels", levels)
    texts = [level_text(level) for level in given]
    if len(set(texts)) < len(texts):
        raise call.misuse(f"has the level {max(texts, key=texts.count)!r} more than once")
    names = given if labels is None else _constants(call, "labels", labels)
    if len(names) != len(given):
        raise call.misuse(f"needs a label for each level, but has {len(names)} for {len(given)}")
    distinct = list(dict.fromkeys(names))
    new_codes = np.array([distinct.index(name) for name in names])
    return Factor(new_codes[positions_among(call, values, texts)], _label_array(distinct), is_ordered)


def ordered(call: Call, /, x: Operand, levels: Operand = None, labels: Operand = None) -> Factor:
    return factor(call, x, levels, labels, ordered=True)


def relevel(call: Call, /, x: Operand, ref: Operand) -> Factor:
    """Put the level `ref` first, which makes it the baseline. New rows need not have it."""
    values = _require_factor(call, x)
    if _reference(call.node) is None:
        example = level_text(ref) if isinstance(ref, float) else "b"
        # R reads a number as a position among the levels, which is seldom what is meant where levels are numbers.
        raise call.misuse(f'needs ref to be the name of a level in quotes, as in ref = "{example}"')
    is_reference = Factor(np.arange(len(values.labels)), values.labels).indices_in([level_text(ref)]) == 0
    order = np.argsort(~is_reference, kind="stable")
    labels = values.labels[order]
    return Factor(values.recoded(np.argsort(order)), labels.astype(object) if labels.dtype == bool else labels)


def with_contrast(call: Call, /, x: Operand, contr: Operand = TREATMENT) -> Factor:
    """Check the arguments of C(), and return the factor as it is. Its variable applies the contrast."""
    if contrast_of(call.node) not in (known := [*CONTRASTS, TREATMENT]):
        raise call.misuse(f"needs its contrast to be one of {', '.join(known)}, as in C(g, sum) or C(g, contr.sum)")
    return _require_factor(call, x)


FACTOR_FUNCTIONS: dict[str, Callable[..., Factor]] = {
    "factor": factor,
    "ordered": ordered,
    "relevel": relevel,
    CONTRAST_FUNCTION: with_contrast,
}


def _numbers_as_factor(call: Call, x: Operand) -> Factor:
    numbers = call.column(x)
    if np.abs(numbers).max(initial=0) >= _MAX_EXACT_INTEGER:
        raise DataError(f"The codes in {call.node.text!r} are too long to be exact as numbers. Make them text.")
    values = Vector(call.node.text, numbers).factor()
    if call.date_type:
        return Factor(values.codes, np.array(call.date_type.labels(values.labels), object))
    are_whole = (values.labels % 1 == 0).all()
    return Factor(values.codes, values.labels.astype(np.int64)) if are_whole else values


def _require_factor(call: Call, x: Operand) -> Factor:
    if not isinstance(x, Factor):
        raise call.misuse("needs a factor. If numbers stand for levels, put them inside factor()")
    return x


def _constants(call: Call, name: str, value: Operand) -> list[Operand]:
    items = value if isinstance(value, list) else [value]
    if not any(items and all(isinstance(item, kind) for item in items) for kind in (str, float, bool)):
        raise call.misuse(f'needs {name} to be all text or all numbers, as in c("low", "high") or c(4, 6, 8)')
    return items


def _label_array(labels: list[Operand]) -> np.ndarray:
    """Give labels their NumPy type. TRUE and FALSE stay objects, since a logical array always has FALSE first."""
    if not isinstance(labels[0], float):
        return np.array(labels, object)
    are_whole = all(label.is_integer() and abs(label) < _MAX_EXACT_INTEGER for label in labels)
    return np.array(labels, np.int64 if are_whole else float)


def positions_among(call: Call, values: Factor, levels: Sequence[str]) -> np.ndarray:
    """Return each row's index among the levels, and refuse a value outside them, which R would make missing."""
    positions = values.indices_in(levels)
    if (is_outside := positions < 0).any():
        raise DataError(
            f"{call.node.text!r} has no level for {listing(values[is_outside].without_unused().levels)}, "
            f"{rows_text(call.scope.columns.positions[is_outside])}. Its levels are {listing(levels)}. "
            "Correct the value, or add it to the levels."
        )
    return positions


def is_factor_call(node: Node) -> bool:
    """Return whether a node is a call to factor(), ordered(), relevel() or C()."""
    return node.kind == "call" and node.value in FACTOR_FUNCTIONS


def factor_calls(node: Node | None) -> list[Node]:
    """Return the calls that a variable such as C(relevel(factor(x), "6"), sum) is wrapped in, the outermost first."""
    if node is not None and (node.kind == "group" or (node.kind, node.value) == ("call", "I")):
        return factor_calls(node.argument(0, "x"))
    return [node, *factor_calls(node.argument(0, "x"))] if node is not None and is_factor_call(node) else []


def gives_levels(call: Node) -> bool:
    """Return whether a call to one of these functions lists all its levels."""
    return call.value in ("factor", "ordered") and call.argument(1, "levels") is not None


def _reference(call: Node) -> str | None:
    """Return the level that a call to relevel() names, or None if it names none or is another call."""
    given = call.argument(1, "ref") if call.value == "relevel" else None
    is_named = given is not None and given.kind == "literal" and isinstance(given.value, str | bool)
    return level_text(given.value) if given is not None and is_named else None


def references(node: Node | None) -> list[str]:
    """Return the levels that relevel() puts first in a variable, in the order that they then have."""
    found = []
    for call in factor_calls(node):
        if gives_levels(call):
            break
        if (level := _reference(call)) is not None:
            found.append(level)
    return found


def require_references(node: Node | None, levels: Sequence[str]) -> None:
    """Refuse a variable whose reference level is not among the levels of its training rows."""
    for level in references(node):
        if node is not None and Factor(np.zeros(1, np.intp), np.array([level], object)).indices_in(levels)[0] < 0:
            raise DataError(
                f"{node.label!r} asks for the reference level {level!r}, which none of the rows used has. "
                + suggestion(level, levels, "levels")
            )


def contrast_of(node: Node) -> str | None:
    """Return the name of the contrast that a variable asks for, or None if what stands there is not a name."""
    given = node.argument(1, "contr") if (node.kind, node.value) == ("call", CONTRAST_FUNCTION) else None
    if given is None:
        return TREATMENT
    return str(given.value).removeprefix(_CONTRAST_PREFIX) if given.kind == "literal" else None
