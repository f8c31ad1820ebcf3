"""Generalized linear models. islay's fits include their covariances, dispersions and AICs; the peers' do not."""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks import tables
from benchmarks.classical import TOLERANCE
from benchmarks.workload import Family, Workload

POWER, THETA = 1.5, 2.0
TWEEDIE_POWERS = {"poisson": 1, "tweedie": POWER, "gamma": 2}
SKLEARN_SOLVERS = {"sklearn": "newton-cholesky", "sklearn, other solver": "lbfgs"}


def generated(family, rows, columns):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(rows, columns))
    mean = np.exp(0.5 + X @ generator.normal(size=columns) / (2 * np.sqrt(columns)))
    if family == "gamma":
        return X, generator.gamma(2, mean / 2)
    if family == "negative_binomial":
        mean = generator.gamma(THETA, mean / THETA)
    return X, generator.poisson(mean).astype(float)


def _islay(workload, columns):
    family = workload.settings["family"]
    parameters = {"tweedie": {"power": POWER}, "negative_binomial": {"theta": THETA}}.get(family, {})
    return import_module("islay").GLM(family=family, link="log", **parameters)


def _sklearn(solver, workload, columns):
    power = TWEEDIE_POWERS[workload.settings["family"]]
    linear_model, settings = import_module("sklearn.linear_model"), {"alpha": 0, "tol": TOLERANCE, "max_iter": 2000}
    if power == POWER:
        return linear_model.TweedieRegressor(power=power, link="log", solver=solver, **settings)
    return (linear_model.PoissonRegressor if power == 1 else linear_model.GammaRegressor)(solver=solver, **settings)


def _glum(workload, columns):
    glum, name = import_module("glum"), workload.settings["family"]
    if name == "negative_binomial":  # glum's theta is the reciprocal of R's
        family = glum.NegativeBinomialDistribution(1 / THETA)
    else:
        family = glum.TweedieDistribution(TWEEDIE_POWERS[name])
    return glum.GeneralizedLinearRegressor(family=family, link="log", alpha=0, drop_first=True, gradient_tol=TOLERANCE)


def workload(family, name, table, rows):
    left_out = () if family in TWEEDIE_POWERS else tuple(SKLEARN_SOLVERS)
    return Workload(f"{family}-{name}", table, rows, {"family": family}, True, left_out, test_rows=200_000)


def _generated(family, name, rows, columns):
    return workload(family, name, partial(generated, family, rows + min(rows, 200_000), columns), rows)


FAMILY = Family(
    [
        workload("poisson", "visits", tables.doctor_visits, 3_500),
        workload("negative_binomial", "visits", tables.doctor_visits, 3_500),
        workload("gamma", "diamonds", tables.diamond_dollars, 40_000),
        workload("tweedie", "flights", tables.minutes_late, 250_000),
        _generated("poisson", "wide", 20_000, 300),
        _generated("gamma", "long", 500_000, 30),
        _generated("negative_binomial", "long", 500_000, 30),
        _generated("poisson", "large", 1_000_000, 50),
    ],
    {"islay": _islay, "glum": _glum} | {name: partial(_sklearn, solver) for name, solver in SKLEARN_SOLVERS.items()},
)
