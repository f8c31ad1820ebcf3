"""The one-way analysis of variance of some targets by a factor's levels, with the levels as random effects.

A level's mean is taken to be the overall mean, plus an effect of variance tau^2, plus noise of variance sigma^2 / n,
where n is the level's size. Under weights that do not count rows, the size is Kish's: sum(w)^2 / sum(w^2).

See Searle, Casella and McCulloch (1992), Variance Components, chapter 3.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from islay.trees.factors.anova_loops import add_level_sums

_MIN_VARIANCE = 1e-200
_MIN_EXCESS = 0.01  # of the variance between levels over that within them, which keeps tau^2 above 0
_MIN_SIZE_PER_KURTOSIS = 10  # The mean of so many rows is close to normal, even far into its tails.
_MIN_DF = 1e-6  # fewer degrees of freedom are rounding


class _LevelSums(NamedTuple):
    """Weighted sums over the rows. A deviation is a target less its overall mean."""

    weights: np.ndarray  # of shape (n_levels,)
    squared_weights: np.ndarray
    deviations: np.ndarray  # of shape (n_levels, n_targets)
    overall_means: np.ndarray  # of shape (n_targets,)
    squares: np.ndarray  # of the deviations, in all levels together
    fourth_powers: np.ndarray

    @classmethod
    def of(cls, levels: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_levels: int) -> "_LevelSums":
        n_targets = targets.shape[1]
        level_weights, sums = np.zeros((2, n_levels)), np.zeros((n_levels, n_targets))
        moments = np.zeros((3, n_targets))
        add_level_sums(
            level_weights,
            sums,
            moments,
            np.ascontiguousarray(levels, np.intp),
            np.ascontiguousarray(targets, np.float64),
            np.ascontiguousarray(weights, np.float64),
        )
        return cls(level_weights[0], level_weights[1], sums, moments[0], moments[1], moments[2])


def shrunken_means(
    levels: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_levels: int, prior_size: float
) -> np.ndarray:
    """Return each level's mean targets, after `prior_size` typical rows are added to it at the overall mean."""
    sums = _LevelSums.of(levels, targets, weights, n_levels)
    totals = sums.weights + (prior_size * sums.weights.sum() / len(levels) + _MIN_VARIANCE)
    return sums.overall_means + sums.deviations / totals[:, None]


class Anova(NamedTuple):
    """The arrays have an entry for each target. `typical_size` is the n in E(between) = sigma^2 + n tau^2."""

    between: np.ndarray
    within: np.ndarray
    p_values: np.ndarray  # of the F test that the levels have the same mean
    level_p_values: np.ndarray  # of the test that no single well-filled level stands out
    typical_size: float

    @classmethod
    def of(cls, levels: np.ndarray, targets: np.ndarray, weights: np.ndarray, are_counts: bool) -> "Anova":
        """`levels` has each row's level, counted from 0, and `targets` the shape (n_samples, n_targets)."""
        level_sums = _LevelSums.of(levels, targets, weights, int(levels.max()) + 1)
        is_present = level_sums.weights > 0
        totals, sums = level_sums.weights[is_present], level_sums.deviations[is_present]
        means = sums / totals[:, None]
        sizes = totals if are_counts else totals**2 / level_sums.squared_weights[is_present]
        df_between, df_within = len(sizes) - 1, float((sizes - 1).sum())
        if df_between < 1 or df_within < _MIN_DF:
            ones = np.ones(targets.shape[1])
            return cls(0 * ones, ones, ones, ones, 1.0)
        total_size, total_weight, total_squares = sizes.sum(), totals.sum(), level_sums.squares
        between = sizes @ (means - sizes @ means / total_size) ** 2 / df_between
        within = np.maximum(total_squares - (sums * means).sum(axis=0), 0) / (totals - totals / sizes).sum()

        # Where levels differ in size, a heavy tail or a rare class makes F vary more than it would for normal data.
        # Box and Andersen (1955) allow for that by lowering both degrees of freedom.
        kurtosis = level_sums.fourth_powers * total_weight / (total_squares**2 + _MIN_VARIANCE) - 3
        imbalance = ((1 / sizes).sum() - len(sizes) ** 2 / total_size) * (1 / df_between + 1 / df_within) / 2
        deflation = 1 + np.maximum(kurtosis * imbalance, 0)
        p_values = special.fdtrc(df_between / deflation, df_within / deflation, between / (within + _MIN_VARIANCE))

        # The F test hardly notices one level that differs among thousands that do not, so each is tested alone too.
        is_normal = sizes[:, None] >= _MIN_SIZE_PER_KURTOSIS * np.maximum(kurtosis + 3, 3)
        z_squared = is_normal * sizes[:, None] * means**2 / (total_squares / total_weight + _MIN_VARIANCE)
        level_p_values = special.chdtrc(1, z_squared.max(axis=0)) * np.maximum(is_normal.sum(axis=0), 1)
        return cls(between, within, p_values, level_p_values, (total_size - sizes @ sizes / total_size) / df_between)

    @property
    def p_value(self) -> float:
        """The p-value for both tests and all the targets together, by Bonferroni's bound."""
        return float(min(np.minimum(self.p_values, self.level_p_values).min() * 2 * len(self.between), 1))

    @property
    def prior_size(self) -> float:
        """The ratio sigma^2 / tau^2. The best predictor of a level's mean adds so many rows at the overall mean."""
        within = self.within.sum()
        return float(self.typical_size * within / max(self.between.sum() - within, _MIN_EXCESS * within, _MIN_VARIANCE))
