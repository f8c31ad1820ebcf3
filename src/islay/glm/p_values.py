"""The upper tails of the chi-squared and F distributions.

They come from `scipy.special`, since importing `scipy.stats` would take a quarter of a short command's time. A test on
no degrees of freedom has no p-value, and a statistic that rounding has made negative counts as 0.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def chi_squared_p_value(statistic: ArrayLike, df: ArrayLike) -> Any:
    return np.where(np.greater(df, 0), special.chdtrc(df, np.maximum(statistic, 0)), np.nan)[()]


def f_p_value(statistic: ArrayLike, df: ArrayLike, df_residual: ArrayLike) -> Any:
    has_df = np.minimum(df, df_residual) > 0
    return np.where(has_df, special.fdtrc(df, df_residual, np.maximum(statistic, 0)), np.nan)[()]
