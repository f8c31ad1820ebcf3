"""Short labels for the values of an option, and for the cells of a heat map."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_TOKEN = re.compile(r"`[^`]*`|[\w.]+|\s+|.", re.DOTALL)
_MAX_PLAIN_EXPONENT, _MIN_PLAIN_EXPONENT = 4, -2
_N_DIGITS = 3


def formula_ticks(formulas: Sequence[str]) -> tuple[str, list[str]]:
    """Return what some formulas share, as the label of an axis, and what is left of each, as its tick."""
    tokens = [_TOKEN.findall(formula) for formula in formulas]
    if len(formulas) < 2 or not all("~" in each for each in tokens):
        return "formula", list(formulas)
    if len(set(map(len, tokens))) == 1:
        differing = [index for index, column in enumerate(zip(*tokens, strict=True)) if len(set(column)) > 1]
        if len(differing) == 1:  # such as the degree of a polynomial
            (index,) = differing
            return "".join([*tokens[0][:index], "…", *tokens[0][index + 1 :]]), [each[index] for each in tokens]
    responses = {"".join(each[: each.index("~")]).strip() for each in tokens}
    if len(responses) > 1:
        return "formula", list(formulas)
    start, terms = f"{responses.pop()} ~ ", [_summands(each[each.index("~") + 1 :]) for each in tokens]
    if all(len(shorter) < len(longer) and longer[: len(shorter)] == shorter for shorter, longer in pairwise(terms)):
        added = ["+ " + " + ".join(longer[len(shorter) :]) for shorter, longer in pairwise(terms)]
        return f"{start}… (each adds to the last)", [" + ".join(terms[0]), *added]
    shared = [term for term in terms[0] if all(term in each for each in terms)]
    rest = [" + ".join(term for term in each if term not in shared) or "(nothing)" for each in terms]
    return start + " + ".join([*shared, "…"]), rest


def _summands(tokens: Sequence[str]) -> list[str]:
    """Split the right side of a formula at each + that is outside parentheses."""
    parts, depth = [""], 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token == "+" and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def cell_labels(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a short text for each value, and the power of ten that they are in units of.

    The smallest value gets three digits, since the cells near it are the ones to be told apart.
    """
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    exponent = int(np.floor(np.log10(sizes.min()))) if len(sizes) else 0
    power = 0 if _MIN_PLAIN_EXPONENT <= exponent <= _MAX_PLAIN_EXPONENT else 3 * (exponent // 3)

    def text(value: float) -> str:
        if not np.isfinite(value):
            return ""
        if abs(value) >= 10 ** (_MAX_PLAIN_EXPONENT + 1):
            return f"{value:.1e}".replace("e+0", "e").replace("e+", "e")
        return f"{value:.0f}" if abs(value) >= 10 ** (_N_DIGITS - 1) - 0.05 else f"{value:#.{_N_DIGITS}g}"

    return np.vectorize(text, otypes=[object])(values / 10.0**power), power
