"""How a family wants its predictors."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Coding:
    """By default, as R's model matrix, with no missing value."""

    notices_gaps: bool = False  # the method's own sums show a missing or infinite number, which spares a pass
    levels_as_codes: bool = False  # a factor outside interactions is one column of places among its levels
    allows_missing: bool = False  # a missing value makes its terms NaN
    takes_sparse: bool = False  # predictions can be made from sparse blocks
    takes_smooths: bool = False  # s(), te() and offset() are set aside, and their columns come last as they are


MODEL_MATRIX = Coding()
