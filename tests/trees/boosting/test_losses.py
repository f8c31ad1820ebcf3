"""Each loss, the penalty and the offsets, against a slow version that follows the definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor

import islay
from tests.trees.obvious import awkward_table, best_first_leaves

RATE, N_ROUNDS = 0.5, 3


def quantile(values, weights, probability):
    return np.quantile(np.repeat(values, weights), probability, method="averaged_inverted_cdf")


def quantile_loss(probability):
    def gradient(y, scores, _):
        return probability * (y > scores) + (probability - 1) * (y < scores)

    return lambda y, scores, weights: quantile(y - scores, weights, probability), gradient, None


def huber_loss(probability):
    def threshold(y, scores, weights):
        errors = np.abs(y - scores)
        return quantile(errors[errors > 0], weights[errors > 0], probability)

    def gradient(y, scores, weights):
        return np.clip(y - scores, -threshold(y, scores, weights), threshold(y, scores, weights))

    def step(y, scores, weights, leaf):
        limit, errors = threshold(y, scores, weights), (y - scores)[leaf]
        median = quantile(errors, weights[leaf], 0.5)
        return median + np.average(np.clip(errors - median, -limit, limit), weights=weights[leaf])

    return lambda y, scores, weights: quantile(y - scores, weights, 0.5), gradient, step


def smooth_loss(derivative):
    """The best constant is found as the root of the loss's derivative, with no formula for it."""

    def best_constant(y, scores, weights):
        return optimize.brentq(lambda step: weights @ derivative(y, scores + step), -30, 30, xtol=1e-14)

    return best_constant, lambda y, scores, _: -derivative(y, scores), None


def tweedie_loss(power):
    return smooth_loss(lambda y, scores: (np.exp(scores) - y) * np.exp(scores) ** (1 - power))


def slow_boosting(X, y, weights, offsets, loss):
    best_constant, gradient, leaf_step = loss
    scores = offsets + best_constant(y, offsets, weights)
    for _ in range(N_ROUNDS):
        before = scores.copy()
        for leaf in best_first_leaves(X, gradient(y, before, weights), weights, 3, min_leaf_weight=15):
            step = (
                leaf_step(y, before, weights, leaf)
                if leaf_step
                else best_constant(y[leaf], before[leaf], weights[leaf])
            )
            scores[leaf] += RATE * step
    return scores


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize(
    ("options", "loss", "measure"),
    [
        ({"loss": "squared_error"}, smooth_loss(lambda y, scores: scores - y), metrics.mean_squared_error),
        ({"loss": "absolute_error"}, quantile_loss(0.5), metrics.mean_absolute_error),
        (
            {"loss": "quantile", "quantile": 0.75},
            quantile_loss(0.75),
            lambda *pair, **rest: metrics.mean_pinball_loss(*pair, alpha=0.75, **rest),
        ),
        ({"loss": "huber", "quantile": 0.75}, huber_loss(0.75), metrics.mean_absolute_error),
        ({"loss": "poisson"}, tweedie_loss(1), metrics.mean_poisson_deviance),
        ({"loss": "gamma"}, tweedie_loss(2), metrics.mean_gamma_deviance),
        (
            {"loss": "tweedie", "tweedie_power": 1.3},
            tweedie_loss(1.3),
            lambda *pair, **rest: metrics.mean_tweedie_deviance(*pair, power=1.3, **rest),
        ),
    ],
    ids=lambda value: value["loss"] if isinstance(value, dict) else "",
)
def test_each_loss_follows_its_definition(options, loss, measure, has_offset, rng, tmp_path):
    X, signal, weights = awkward_table(4)
    X, y = X[["smooth", "gappy", "group"]], 7 * np.exp(signal / 4)
    offsets = rng.normal(scale=0.3, size=len(y)) * has_offset
    table = X.assign(y=y, t=offsets)
    model = islay.BoostingRegressor("y ~ . + offset(t)" if has_offset else "y ~ . - t", **options)
    model.set_params(n_estimators=N_ROUNDS, learning_rate=RATE, max_leaf_nodes=3, min_samples_leaf=15)
    model.fit(table, sample_weight=weights).save(tmp_path / "m")
    expected = slow_boosting(X, y, weights, offsets, loss)
    if options["loss"] in ("poisson", "gamma", "tweedie"):
        expected = np.exp(expected)
    assert_allclose(islay.load(tmp_path / "m").predict(table), expected, rtol=1e-9)
    assert_allclose(list(model.staged_predict(table))[-1], expected, rtol=1e-9)
    assert model.training_loss_ == pytest.approx(measure(y, expected, sample_weight=weights))


def test_an_offset_shifts_the_log_odds(rng):
    table = pd.DataFrame({"x": rng.integers(2, size=300), "t": rng.normal(size=300)})
    y = rng.random(300) < special.expit(table.t + 2 * table.x - 1)
    model = islay.BoostingClassifier("~ x + offset(t)", n_estimators=30, learning_rate=1).fit(table, y)
    residuals = y - model.predict_proba(table)[:, 1]
    assert_allclose(residuals.groupby(table.x).sum(), 0, atol=1e-8)  # These are the equations of the likelihood.
    assert_allclose(model.decision_function(table.assign(t=table.t + 1)), model.decision_function(table) + 1)
    assert (y - next(model.staged_predict_proba(table, [0]))[:, 1]).sum() == pytest.approx(0, abs=1e-8)


def test_counts_are_proportional_to_their_exposure_by_default(rng):
    table = pd.DataFrame({"x": rng.random(3000), "zone": rng.integers(300, size=3000).astype(str)})
    table["years"], rate = rng.uniform(0.05, 3, 3000), np.exp(2 * table.x - 2)
    table["claims"] = rng.poisson(rate * table.years)
    model = islay.BoostingRegressor("claims ~ . + offset(log(years))", loss="poisson").fit(table)
    assert np.abs(np.log(model.predict(table.assign(years=1.0)) / rate)).mean() < 0.15
    assert_allclose(model.predict(table.assign(years=2 * table.years)), 2 * model.predict(table))
    assert model.feature_importances_.tolist() == [1, 0, 0]
    assert model.summary().to_dict()["offset"] == "log(years)"
    assert islay.cross_validate(model.set_params(n_estimators=20), table, cv=2, metric="deviance").error < 1.2


def test_a_leaf_of_zero_counts_takes_a_finite_step():
    X, y = np.repeat([[0.0], [1.0]], 20, axis=0), np.repeat([0.0, 4.0], 20)
    model = islay.BoostingRegressor(loss="poisson", n_estimators=1, learning_rate=1).fit(X, y)
    assert_allclose(model.predict([[0], [1]]), [2 / np.e, 4])
    assert model.fit(X, 0 * y).predict(X).max() < 1e-9


@pytest.mark.parametrize("probability", [0.1, 0.9])
def test_a_default_quantile_has_its_coverage(probability, rng):
    X = rng.random((8000, 2))
    y = X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=8000)
    model = islay.BoostingRegressor(loss="quantile", quantile=probability).fit(X[:2000], y[:2000])
    is_below = (y < model.predict(X))[2000:]
    assert_allclose(pd.Series(is_below).groupby(X[2000:, 1] > 0.5).mean(), probability, atol=0.04)


@pytest.mark.parametrize("penalty", [3.0, 200.0])
def test_the_l2_penalty_is_scikit_learns(penalty, rng):
    X = rng.integers(40, size=(600, 3)) * 1.0
    y = X[:, 0] * X[:, 1] / 100 + rng.normal(size=600)
    options = {"l2_regularization": penalty, "max_leaf_nodes": 7, "min_samples_leaf": 5, "learning_rate": 0.3}
    theirs = HistGradientBoostingRegressor(max_iter=8, **options).fit(X, y)  # Its gradients are in single precision.
    assert_allclose(
        islay.BoostingRegressor(n_estimators=8, **options).fit(X, y).predict(X), theirs.predict(X), atol=1e-5
    )


def test_the_l2_penalty_is_added_to_the_second_derivatives():
    X, y = np.repeat([[0.0], [1.0]], 20, axis=0), np.repeat([0, 1, 0, 1], [15, 5, 5, 15])
    options = {"n_estimators": 1, "learning_rate": 1, "l2_regularization": 2}
    assert_allclose(islay.BoostingClassifier(**options).fit(X, y).decision_function([[1]]), 5 / (20 / 4 + 2))
    counts = islay.BoostingRegressor(loss="poisson", **options).fit(X, 8 * y)
    assert_allclose(counts.predict([[1]]), 4 * (120 + 2) / (80 + 2))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(y - 3) ~ x", {"loss": "poisson"}, "no negative response, and there is one in 3 rows"),
        ("y ~ x", {"loss": "gamma"}, "above 0, and it is not in 1 row"),
        ("y ~ x", {"loss": "tweedie", "tweedie_power": 3}, "from 1 to 2"),
        ("y ~ x", {"quantile": 0.9}, "set loss='quantile'"),
        ("y ~ x + offset(I(100 * x))", {"loss": "poisson"}, r"offset\(log\(t\)\)"),
        ("y ~ x + offset(g)", {}, "one column of numbers"),
        ("y ~ x + offset(gappy)", {}, "offset is missing"),
        ("y ~ offset(x)", {}, "no predictor"),
        ("y ~ x:offset(x)", {}, "crosses"),
        ("y ~ s(x)", {}, "only a GAM"),
        ("g ~ y + offset(x)", {}, "two classes"),
    ],
)
def test_what_a_loss_cannot_take_is_refused(formula, options, message):
    table = pd.DataFrame({"y": np.arange(30.0), "x": np.arange(30.0), "g": [*"abc"] * 10, "gappy": [1, 2, np.nan] * 10})
    with pytest.raises(islay.IslayError, match=message):
        (islay.BoostingClassifier if formula[0] == "g" else islay.BoostingRegressor)(formula, **options).fit(table)
