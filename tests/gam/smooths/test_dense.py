"""A smooth that gives only a dense basis and penalty matrices: here the P-spline of Eilers and Marx (1996)."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize
from scipy.interpolate import BSpline
from scipy.special import expit

import islay
from islay.gam.design import dense
from islay.gam.design.banded import BandedDesign, ParametricEntries
from islay.gam.smooths import terms
from islay.gam.smooths.cubic import CubicSmooth, Margin
from islay.gam.smooths.dense import DenseSmooth

K = 6
DIFFERENCES = np.diff(np.eye(K), 2, axis=0)
PENALTY = DIFFERENCES.T @ DIFFERENCES
NO_BY = {"label": "s", "df": None, "by": None, "by_name": "", "levels": ()}


def b_splines(x):
    """K cubic B-splines with evenly spaced knots, for x from 0 to 1."""
    return BSpline(np.arange(-3, K + 1) / (K - 3), np.eye(K), 3)(np.asarray(x))


@dataclass(frozen=True, kw_only=True)
class PSpline(DenseSmooth):
    """With several columns it is their tensor product."""

    columns: tuple[int, ...]

    @property
    def covariates(self):
        return self.columns

    @property
    def n_columns(self):
        return K ** len(self.columns)

    def basis(self, x):
        return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(x), -1), map(b_splines, x.T))

    def penalties(self):
        margins = range(len(self.columns))
        return [reduce(np.kron, [PENALTY if i == j else np.eye(K) for i in margins]) for j in margins]


@pytest.fixture(autouse=True)
def p_splines(monkeypatch):
    def build(request):
        columns = tuple(request.numeric_covariate(node)[0] for node in request.nodes)
        return PSpline(columns=columns, **request.common_fields())

    monkeypatch.setitem(terms.BUILDERS, "dense", terms.SmoothBuilder("dense P-spline", build, is_margin=True))
    monkeypatch.setattr(dense, "_MAX_CHUNK_VALUES", 1000)


@pytest.fixture
def table(rng):
    x, z, g = rng.random(400), rng.random(400), rng.choice(["u", "v"], 400)
    eta = np.sin(6 * x) + np.cos(4 * z) + (g == "v")
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": eta + rng.normal(size=400), "c": rng.random(400) < expit(eta)})


@pytest.mark.parametrize("term", ['s(x, bs="dense")', 'te(x, z, bs="dense")'])
def test_the_fit_solves_the_penalised_least_squares_equations(table, term):
    model = islay.GAMRegressor(f"y ~ g + {term}").fit(table)
    names = ["x", "z"][: len(model.smoothing_)]
    smooth = PSpline(columns=tuple(range(len(names))), **NO_BY)
    X = np.c_[table.g == "v", smooth.basis(table[names].to_numpy())]  # The B-splines span the intercept.
    S = linalg.block_diag(0, np.tensordot(model.smoothing_, smooth.penalties(), axes=1))
    hat = X @ np.linalg.solve(X.T @ X + S, X.T)
    interval = model.predict_interval(table)
    assert_allclose(model.predict(table), hat @ table.y, atol=1e-6)
    assert_allclose(interval.link_se**2, model.scale_ * hat.diagonal(), rtol=1e-5)
    assert model.edf_.item() == pytest.approx(hat.trace() - 2, abs=1e-5)
    assert model.predict_terms(table)[model.edf_.index[0]].mean() == pytest.approx(0, abs=1e-10)


def test_a_logistic_fit_minimises_laplaces_reml(table):
    model = islay.GAMClassifier('c ~ s(x, bs="dense")').fit(table)
    X, y = b_splines(table.x), table.c.to_numpy()

    def reml(rho):
        S, beta = np.exp(rho) * PENALTY, np.zeros(K)
        for _ in range(12):
            p = expit(X @ beta)
            H = X.T * (p * (1 - p)) @ X + S
            beta += np.linalg.solve(H, X.T @ (y - p) - S @ beta)
        return -np.log(np.where(y, p, 1 - p)).sum() + (beta @ S @ beta + np.linalg.slogdet(H)[1] - (K - 2) * rho) / 2

    assert np.log(model.smoothing_.item()) == pytest.approx(optimize.minimize_scalar(reml, (-4, 0)).x, abs=5e-3)


def test_it_is_tested_and_drawn_beside_a_cubic_smooth(table):
    model = islay.GAMRegressor('y ~ g + s(x, bs="dense", by=g) + s(z)', select=True).fit(table)
    assert (model.smooth_table().p_value < 1e-6).all()
    assert (model.check_k(table).p_value > 0.001).all()
    assert list(model.knots_) == ["s(z)"]
    assert "s(x):gv" in str(model.summary())
    x, drawn = model.plot(table, residuals=True).axes[1].lines[0].get_data()
    assert_allclose(drawn, model.predict_terms(pd.DataFrame({"x": x, "z": 0.5, "g": "v"}))["s(x):gv"])


@pytest.mark.parametrize("is_sparse", [False, True])
def test_products_with_banded_and_dense_columns_are_those_of_the_whole_matrix(rng, is_sparse):
    X = np.c_[rng.random((300, 2)), rng.integers(0, 2, 300)]
    by_level = PSpline(columns=(1,), **NO_BY | {"by": 3, "levels": ("u", "v")})
    cubic = CubicSmooth(margins=(Margin(2, np.linspace(0, 1, 4), False, 4),), **NO_BY)
    design = BandedDesign([by_level, cubic], 3, int(is_sparse), first_column=1)
    entries = ParametricEntries(rng.random((3, 300)))
    if is_sparse:
        entries = ParametricEntries(rng.random((1, 300)), rng.integers(0, 3, (1, 300), np.int32))
    Z = design.evaluate(X, entries, np.eye(design.size)).T
    assert_allclose(Z[:, design.starts[0] + K : design.starts[1]], b_splines(X[:, 0]) * X[:, 2:])
    V, weights = np.cov(rng.normal(size=(design.size, 50))), rng.random((1, 300))
    assert_allclose(design.evaluate(X, entries, V[:0], V[None])[0], (Z @ V * Z).sum(axis=1))
    sums, (half,) = design.accumulate(X, entries, weights, weights)
    assert_allclose(sums, weights @ Z)
    assert_allclose(half + half.T, Z.T * weights @ Z, atol=1e-12)


@pytest.mark.parametrize("n_margins", [1, 2, 3])
def test_the_penalties_become_diagonal_under_the_constraint(rng, n_margins):
    smooth = PSpline(columns=tuple(range(n_margins)), **NO_BY)
    means = smooth.basis(rng.random((50, n_margins))).mean(axis=0)
    functions, diagonals = smooth.diagonalise(means)
    assert_allclose(means @ functions, 0, atol=1e-12)
    assert np.count_nonzero(~diagonals.any(axis=0)) == 2**n_margins - 1
    for penalty, diagonal in zip(smooth.penalties(), diagonals, strict=True):
        assert_allclose(functions.T @ penalty @ functions, np.diag(diagonal), atol=1e-7)


def test_a_smooth_may_have_no_constraint(table, monkeypatch):
    monkeypatch.setattr(PSpline, "constraint", lambda self, means: np.empty((0, K)))
    monkeypatch.setattr(PSpline, "penalties", lambda self: [np.eye(K)])
    model = islay.GAMRegressor('y ~ s(x, bs="dense")').fit(table)
    X = np.c_[np.ones(len(table)), b_splines(table.x)]
    S = linalg.block_diag(0, model.smoothing_.item() * np.eye(K))
    assert_allclose(model.predict(table), X @ np.linalg.solve(X.T @ X + S, X.T @ table.y), atol=1e-6)
    assert np.isfinite(model.aic_)
    assert model.smooth_table().p_value.item() < 1e-6
