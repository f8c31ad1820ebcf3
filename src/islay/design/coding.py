"""The form in which a family of models takes its predictors, weights and classes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Coding:
    """What a family asks of its design. The default is R's model matrix: dense, with dummies and no missing value."""

    # A factor outside interactions is one column of level codes, and not a set of dummies. Trees split on those.
    levels_as_codes: bool = False
    # A missing value is not an error and is not imputed. It makes the columns of its terms NaN.
    allows_missing: bool = False
    # Predictions can be made from sparse blocks of rows.
    takes_sparse: bool = False
    # The model builds s(), te() and offset() itself. Their covariates are the last columns, as they are.
    takes_smooths: bool = False
    # The model takes offset() in that way, but no smooths.
    takes_offsets: bool = False
    # Sampling weights are scaled to add up to Kish's effective sample size. A penalty that is chosen by likelihood
    # would otherwise take the extra noise of unequal weights for signal.
    uses_effective_size: bool = False
    # The classes are numbered as in R's tables, with the baseline first, and not in sorted order.
    orders_classes: bool = False


MODEL_MATRIX = Coding()
