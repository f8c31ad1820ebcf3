"""The analysis of variance by a factor's levels, and their shrunken means."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from islay.trees.factors.anova import Anova, shrunken_means


def test_the_f_test_is_scipys_and_keeps_its_size_under_heavy_tails(rng):
    levels, y = np.repeat(np.arange(20), 6), rng.normal(size=120)
    assert Anova.of(levels, y[:, None], np.ones(120), False).p_values == pytest.approx(
        stats.f_oneway(*y.reshape(20, 6)).pvalue
    )
    levels = np.unique(rng.zipf(1.3, 1500), return_inverse=True)[1]
    for targets in (rng.lognormal(0, 1.5, (1500, 1000)), 1.0 * (rng.random((1500, 1000)) < 0.02)):
        anova = Anova.of(levels, targets, rng.uniform(0.5, 2, 1500), False)
        assert np.mean(np.minimum(anova.p_values, anova.level_p_values) < 0.001) < 0.015


def test_a_shrunken_mean_is_the_mean_after_adding_typical_rows_at_the_overall_mean(rng):
    levels, targets, weights = rng.integers(9, size=80), rng.normal(5, 2, (80, 3)), rng.uniform(0.5, 2, 80)
    overall = np.average(targets, axis=0, weights=weights)
    expected = [
        np.average([*targets[rows], overall], axis=0, weights=[*weights[rows], 2.5 * weights.mean()])
        for rows in (levels == level for level in range(10))  # The last level has no rows.
    ]
    assert_allclose(shrunken_means(levels, targets, weights, 10, prior_size=2.5), expected)


def test_a_constant_does_not_differ_between_levels(rng):
    anova = Anova.of(rng.integers(9, size=80), np.full((80, 1), 0.1), rng.uniform(0.5, 2, 80), False)
    assert anova.p_value == 1
