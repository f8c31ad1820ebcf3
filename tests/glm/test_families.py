"""Families and links against their definitions, in GLMs and in GAMs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import islay
from islay.design.rows import Block, RowsInMemory
from islay.errors import ModelFileError
from islay.glm import families
from islay.glm.families import (
    BaselineMultinomial,
    Binomial,
    Gamma,
    Gaussian,
    InverseGaussian,
    Multinomial,
    NegativeBinomial,
    Poisson,
    QuasiPoisson,
    Tweedie,
    UnivariateFamily,
)
from islay.glm.fitting import fit_glm
from islay.glm.intervals import wald_intervals
from islay.glm.links import IDENTITY, LINKS, LOG, Inverse, Probit
from islay.runtime.job import serial_job
from tests.gam.test_mathematics import cardinal

PROBIT = Binomial(link=Probit())
NEGATIVE_BINOMIAL = NegativeBinomial(theta=2.5)
each_new_family = pytest.mark.parametrize("family", [PROBIT, NEGATIVE_BINOMIAL], ids=["probit", "negative binomial"])


def distribution(family, eta):
    """Return SciPy's distribution of the response, so that the oracles use none of the family's methods."""
    return stats.bernoulli(stats.norm.cdf(eta)) if family is PROBIT else stats.nbinom(2.5, 2.5 / (2.5 + np.exp(eta)))


def differences(function, eta, step=1e-4):
    """Return the first and second derivatives by central differences."""
    below, at, above = function(eta - step), function(eta), function(eta + step)
    return (above - below) / (2 * step), (above - 2 * at + below) / step**2


def fisher_weights(family, eta):
    return differences(lambda eta: distribution(family, eta).mean(), eta)[0] ** 2 / distribution(family, eta).var()


def glm(family, X, y, weights=None):
    rows = RowsInMemory.of_block(Block(X, y, weights), serial_job())
    return fit_glm(rows, family, True, (y, np.ones(len(y)) if weights is None else weights))


def gam(monkeypatch, family):
    """Return an estimator that fits `family`, which its options do not offer."""
    estimator = islay.GAMClassifier if family.is_categorical else islay.GAMRegressor
    monkeypatch.setattr(estimator, "_solve", lambda self, training, job: self._fit_family(training, family, job))
    return estimator("y ~ s(x, k=6)")


@pytest.mark.parametrize(
    "family",
    [
        *(Gaussian(), Poisson(), Gamma(), Binomial(), PROBIT, NEGATIVE_BINOMIAL),
        *(Gaussian(link=LOG), Poisson(link=IDENTITY), Gamma(link=Inverse())),
        *(
            InverseGaussian(),
            Tweedie(power=1.3),
            Poisson(link=LINKS["sqrt"]),
            Binomial(link=LINKS["cloglog"]),
            Binomial(link=LINKS["cauchit"]),
        ),
        *(Multinomial(n_equations=3), BaselineMultinomial(n_equations=2)),
    ],
    ids=repr,
)
def test_the_terms_are_the_derivatives_of_the_loss(rng, family):
    n_equations, step = family.n_equations, 1e-6
    eta = rng.uniform(0.3, 2, (n_equations, 40))
    y = rng.integers(n_equations + 1, size=40) if family.is_categorical else rng.integers(1, 6, 40) * 1.0
    first, second = np.triu_indices(n_equations)
    leverage = rng.random((len(first), 40))
    terms = family.terms(eta, y, leverage)
    for a, shift in enumerate(step * np.eye(n_equations)[:, :, None]):
        above, below = family.terms(eta + shift, y, None), family.terms(eta - shift, y, None)
        loss, score, weight = ((high - low) / (2 * step) for high, low in zip(above[:3], below[:3], strict=True))
        assert_allclose(terms.score[a], -loss, atol=1e-6)
        assert_allclose(terms.irls_weight[first == a], -score[a:], atol=1e-6)
        found = 0 if terms.log_det_gradient is None else terms.log_det_gradient[a]
        assert_allclose(found, np.where(first == second, 1, 2) @ (leverage * weight), atol=1e-6)


@pytest.mark.parametrize(
    "family",
    [Gaussian(), Poisson(), Gamma(), Gamma().expected, Binomial(), NEGATIVE_BINOMIAL.expected, Tweedie().expected],
    ids=repr,
)
def test_the_closed_forms_agree_with_the_chain_rule(rng, family):
    eta, leverage = rng.normal(size=(1, 40)), None if family.uses_expected_information else rng.random((1, 40))
    y = rng.integers(2, size=40) if family.is_categorical else rng.integers(not family.takes_zero, 6, 40) * 1.0
    general = UnivariateFamily.terms(family, eta, y, leverage)
    for closed_form, by_chain_rule in zip(family.terms(eta, y, leverage), general, strict=True):
        assert_allclose(*(0 if term is None else term for term in (closed_form, by_chain_rule)), atol=1e-12)


def test_a_mean_out_of_range_has_an_infinite_loss():
    with np.errstate(over="ignore"):
        loss = Poisson(link=IDENTITY).terms(np.array([[-0.1, 0.1]]), np.zeros(2), None).loss
    assert loss.tolist() == [np.inf, 0.1]


@each_new_family
@pytest.mark.parametrize("n_samples", [300, 25_000])  # the longer table starts from a subsample
def test_a_new_family_in_a_glm_solves_its_score_equations(rng, family, n_samples):
    X, weights = rng.normal(size=(n_samples, 2)), rng.integers(1, 3, n_samples) * 1.0
    y = distribution(family, 0.3 + X @ [0.8, -0.4]).rvs(random_state=rng)
    solution = glm(family, X, y, weights)
    (estimates,), (errors,) = solution.predictor.coefficients()
    Z = np.c_[np.ones(n_samples), X]
    eta = Z @ estimates

    scores, _ = differences(lambda eta: distribution(family, eta).logpmf(y), eta)
    assert solution.converged
    assert_allclose(Z.T @ (weights * scores) / n_samples, 0, atol=1e-8)
    information = Z.T * (weights * fisher_weights(family, eta)) @ Z
    assert_allclose(errors, np.sqrt(np.linalg.inv(information).diagonal()), rtol=1e-6)
    saturated = 0 if family is PROBIT else stats.nbinom.logpmf(y, 2.5, 2.5 / (2.5 + y))
    assert solution.deviance == pytest.approx(2 * weights @ (saturated - distribution(family, eta).logpmf(y)))


def test_separation_is_found_under_a_new_link():
    X, y = np.repeat([[0.0], [1]], 4, axis=0), np.array([0, 1, 1, 1, 1, 1, 1, 1])
    (estimates,), (errors,) = glm(PROBIT, X, y).predictor.coefficients()
    assert estimates[0] == pytest.approx(stats.norm.ppf(0.75))
    assert np.isinf(errors).tolist() == [False, True]


def test_intervals_under_a_falling_link_are_in_order_and_in_range(rng):
    X = np.repeat([[0.0], [1]], 10, axis=0)
    y = rng.gamma(5, 1 + X[:, 0])
    predictor = glm(Gamma(link=Inverse()), X, y).predictor
    Z, eta = predictor.rows(X).full(), predictor.values(X)
    fit, lower, upper = wald_intervals(predictor, Inverse(), Z, eta, 1).T[:3]
    assert_allclose(fit[[0, -1]], [y[:10].mean(), y[10:].mean()])
    assert ((lower < fit) & (fit < upper)).all()
    assert np.isposinf(wald_intervals(predictor, Inverse(), Z, eta, 100)[:, 2]).all()


@each_new_family
def test_a_new_family_in_a_gam_reaches_the_optimum_of_laplaces_reml(rng, monkeypatch, family):
    x = rng.uniform(-2, 2, 300)
    table = pd.DataFrame({"x": x, "y": distribution(family, np.sin(2 * x) + 0.3).rvs(random_state=rng)})
    model, y = gam(monkeypatch, family).fit(table), table.y.to_numpy()
    splines, penalty = cardinal(model.knots_["s(x)"])
    X = splines(x)

    def fit(rho):
        S, beta = np.exp(rho) * penalty, np.zeros(6)
        for _ in range(8):
            scores, curvatures = differences(lambda eta: distribution(family, eta).logpmf(y), X @ beta, 1e-3)
            H = S - X.T * curvatures @ X
            beta += np.linalg.solve(H, X.T @ scores - S @ beta)
        log_likelihood = distribution(family, X @ beta).logpmf(y).sum()
        return (beta @ S @ beta + np.linalg.slogdet(H)[1] - 4 * rho) / 2 - log_likelihood, X @ beta, log_likelihood

    rho = optimize.minimize_scalar(lambda rho: fit(rho)[0], bounds=(-5, 5), options={"xatol": 1e-4}).x
    _, eta, log_likelihood = fit(rho)
    assert np.log(model.smoothing_.item()) == pytest.approx(rho, abs=2e-3)
    band = model.predict_interval(table)
    assert_allclose(band.fit, distribution(family, eta).mean(), rtol=1e-3)
    covariance = np.linalg.inv(X.T * fisher_weights(family, eta) @ X + np.exp(rho) * penalty)
    assert_allclose(band.link_se**2, np.einsum("ij,jk,ik->i", X, covariance, X), rtol=1e-3)
    summary = model.summary().to_dict()
    assert summary["conditional_aic"] == pytest.approx(2 * (summary["total_edf"] - log_likelihood), abs=1e-2)
    assert (summary["family"], summary["link"]) == (family.name, family.link.name)


def test_a_quasi_family_estimates_its_scale_by_fletchers_method(rng, monkeypatch):
    x = rng.uniform(-2, 2, 500)
    table = pd.DataFrame({"x": x, "y": 4 * rng.poisson(np.exp(np.sin(2 * x)))})
    model = gam(monkeypatch, QuasiPoisson()).fit(table)
    means = model.predict(table)
    pearson = np.sum((table.y - means) ** 2 / means) / model.df_residual_
    assert model.scale_ == pytest.approx(pearson / np.mean(table.y / means))
    assert model.scale_ == pytest.approx(4, rel=0.2)


@each_new_family
def test_a_gam_saves_its_link_and_its_familys_parameters(mixed, monkeypatch, tmp_path, family):
    table = mixed.assign(x=mixed.a, y=mixed.y if family.is_categorical else np.exp(mixed.z / 2).round())
    model = gam(monkeypatch, family).fit(table)
    model.save(tmp_path / "model.islay")
    loaded = islay.load(tmp_path / "model.islay")
    assert loaded._solution.family == family
    assert_array_equal(loaded.predict_interval(table), model.predict_interval(table))


def test_a_stored_family_without_a_link_has_its_usual_one():
    assert families.restore_family("gamma", None, {}, 1) == Gamma(link=LOG)
    assert families.restore_family("multinomial", None, {}, 2) == Multinomial(n_equations=2)
    assert families.restore_family("binomial", "probit", {}, 1) == replace(Binomial(), link=Probit())


@pytest.mark.parametrize(
    "stored",
    [
        ("cauchy", None, {}, 1),
        ("poisson", "cubic", {}, 1),
        ("poisson", None, {"theta": 2.0}, 1),
        ("negative_binomial", None, {}, 1),
        ("binomial", None, {}, 2),
        ("multinomial", None, {}, 1),
    ],
)
def test_a_stored_family_that_makes_no_sense_is_refused(stored):
    with pytest.raises(ModelFileError, match="family"):
        families.restore_family(*stored)


@pytest.mark.parametrize("is_observed", [False, True])
@pytest.mark.parametrize("size", [1e-95, 1e-30, 1.0, 1e6])
@pytest.mark.parametrize(
    "family", [Poisson(), Gamma(), NEGATIVE_BINOMIAL, NegativeBinomial(theta=1e7), Tweedie(power=1.3)], ids=repr
)
def test_the_compiled_sums_are_those_of_the_rows_terms(family, size, is_observed, rng):
    y = size * (rng.poisson(2, 300) + (not family.takes_zero))
    eta, weights = np.log(size) + rng.normal(size=(1, 300)), rng.random(300)
    expected = UnivariateFamily.weighted_terms(family, eta, y, weights, is_observed)
    for found, wanted in zip(family.weighted_terms(eta, y, weights, is_observed), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-7, atol=1e-12 * np.abs(wanted).max())
