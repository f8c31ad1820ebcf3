"""How many digits a number is shown with.

A number has four significant digits unless its key says that it is read in another way. The rules go by keys, so they
reach every summary, and any DataFrame whose columns have the same names.
"""

import math
from collections.abc import Iterable, Sequence

from islay.reporting.text import Cell, shown

DIGITS = 4
_MAX_DIGITS = 7  # numbers that agree further than this count as equal
_P_VALUE_DIGITS = 3
_MIN_P_VALUE = 2e-16  # R's limit, which is about the precision of a double
_MAX_WRITTEN_OUT = 1e7  # larger measurements get an exponent
_MAX_EXACT = 1e15
_MIN_PERCENTAGE = 0.01
_MIN_WITH_COMMAS = 10_000  # so that a year has none

# These are read by their differences, and a difference of 1 matters however large they are.
_LIKELIHOOD_ENDINGS = ("aic", "bic", "deviance", "log_likelihood", "smoothing_score")
_LIKELIHOOD_DIGITS = 5
_TOTALS = ("residual_df", "df_residual", "total_weight")
# The rows of a table are compared by these.
_RANKED = ("error", "cv_error", "rss", "deviance", "aic", "bic")
_INTERVAL_ENDINGS = ("lower", "upper")


def _ends_with(key: str, endings: Sequence[str]) -> bool:
    return any(key == ending or key.endswith(f"_{ending}") for ending in endings)


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _significant(value: float, digits: int, min_decimals: int = 0, has_commas: bool = False) -> str:
    """Round to significant digits, but not within the whole part. Trailing zeros stay unless the value is exact."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"
    scientific = f"{value:.{digits - 1}e}"
    mantissa, _, exponent = scientific.partition("e")
    is_exact = math.isclose(float(scientific), value, rel_tol=1e-14)
    is_written_out = min_decimals or value.is_integer() or digits == _MAX_DIGITS
    if int(exponent) < -4 or abs(value) >= (_MAX_EXACT if is_written_out else _MAX_WRITTEN_OUT):
        return f"{float(mantissa):g}e{exponent}" if is_exact else scientific
    decimals = 0 if value.is_integer() else max(digits - 1 - int(exponent), min_decimals)
    text = f"{value:{',' if has_commas or abs(value) >= _MIN_WITH_COMMAS else ''}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if is_exact and decimals else text


def formatted(key: str, cell: Cell, digits: int = DIGITS, has_commas: bool = False) -> str:
    """Return the text of a fact or of a table's cell. With `has_commas`, a number in the thousands gets one too."""
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return shown(cell)
    if _ends_with(key, ["p_value"]):
        return f"<{_MIN_P_VALUE:g}" if cell < _MIN_P_VALUE else _significant(float(cell), _P_VALUE_DIGITS)
    if isinstance(cell, int):
        return str(cell) if _ends_with(key, ["year"]) else shown(cell)
    if _ends_with(key, _LIKELIHOOD_ENDINGS):
        return _significant(cell, max(digits, _LIKELIHOOD_DIGITS), 1, has_commas)
    is_total = key in _TOTALS
    return _significant(cell, digits, int(is_total), has_commas or is_total)


def _finite(cells: Iterable[Cell]) -> list[float]:
    return [cell for cell in cells if isinstance(cell, float) and math.isfinite(cell)]


def _digits_to_tell_apart(cells: Iterable[Cell], digits: int) -> int:
    """Return the fewest digits, from `digits` up, at which different numbers look different."""
    values = _finite(cells)

    def n_distinct(n_digits: int) -> int:
        return len({f"{value:.{n_digits - 1}e}" for value in values})

    most = n_distinct(_MAX_DIGITS - 1)
    return next((n_digits for n_digits in range(digits, _MAX_DIGITS) if n_distinct(n_digits) >= most), digits)


def _digits_for_range(cells: Iterable[Cell], digits: int) -> int:
    """Return the digits at which the numbers' range has two digits, as it must for years that are close together."""
    values = _finite(cells)
    if not values or not 0 < (width := max(values) - min(values)) < math.inf:
        return digits
    needed = _exponent(max(map(abs, values))) - _exponent(width) + 2
    return digits if needed > 2 * _MAX_DIGITS else max(digits, min(needed, _MAX_DIGITS))  # the first is rounding error


def formatted_rows(keys: Sequence[str], rows: Sequence[Sequence[Cell]], digits: int) -> list[list[str]]:
    """Return the text of a table's cells. A column that a user named has the key "", and is compared with its like."""
    by_column = [
        _digits_to_tell_apart((row[index] for row in rows), digits) if key in _RANKED else digits
        for index, key in enumerate(keys)
    ]
    has_commas = [
        any(abs(value) >= _MIN_WITH_COMMAS for value in _finite(row[index] for row in rows))
        for index in range(len(keys))
    ]
    compared_in_rows = [
        [index for index, key in enumerate(keys) if key == "estimate" or _ends_with(key, _INTERVAL_ENDINGS)],
        [index for index, key in enumerate(keys) if not key],
    ]
    texts = []
    for row in rows:
        by_cell = dict(enumerate(by_column))
        for indices in compared_in_rows:
            by_cell |= dict.fromkeys(indices, _digits_for_range((row[index] for index in indices), digits))
        texts.append(list(map(formatted, keys, row, by_cell.values(), has_commas)))
    return texts


def formatted_together(values: Iterable[float], digits: int, is_rounded: bool = False) -> list[str]:
    """Return the text of some numbers, with more digits if their range needs them.

    With `is_rounded`, as suits an estimate in a sentence, the whole part is rounded too.
    """
    cells = list(map(float, values))
    digits = _digits_for_range(cells, digits)
    return [formatted("", float(f"{cell:.{digits}g}") if is_rounded else cell, digits) for cell in cells]


def percent(proportion: float, digits: int) -> str:
    """Write a proportion as a percentage, with more digits where it would otherwise be rounded to 100%."""
    if 0 < proportion < _MIN_PERCENTAGE / 100:
        return f"under {_MIN_PERCENTAGE:g}%"
    if 0 < (rest := 100 * (1 - proportion)) < _MIN_PERCENTAGE:
        return f"over {100 - _MIN_PERCENTAGE:g}%"
    if 0 < rest < 1:
        digits = max(digits, 2 - _exponent(rest))
    return f"{_significant(100 * float(proportion), digits)}%"
