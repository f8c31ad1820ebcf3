"""Paths, error curves and choices against glmnet and cv.glmnet."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.api.types import is_numeric_dtype
from sklearn.base import clone

import islay
from tests.reference import Case, case_names


def prepared(name):
    case = Case(name)
    values, table = case.values, case.with_categoricals().dropna()[: case.values["n_rows"]]
    is_classes = not is_numeric_dtype(table[values["formula"].split()[0]])
    estimator = islay.ElasticNetClassifier if is_classes else islay.ElasticNetRegressor
    rows = np.arange(len(table))
    model = estimator(values["formula"], alphas=30, cv=rows % 5, tol=1e-9, **(values["options"] or {}))
    return case, model, table, 1 + rows % 3 if values["weighted"] else None


def first_equation(model, table):
    eta = model.decision_function(table) if hasattr(model, "classes_") else model.predict(table, scale="link")
    return eta.reshape(len(table), -1)[:, 0]


@pytest.mark.parametrize("name", case_names("glmnet_"))
def test_the_path_and_the_error_curve(name, solver):
    case, model, table, weights = prepared(name)
    found, at = case.values["found"], case.values["at"]
    path = model.fit(table, sample_weight=weights).path_table()
    case.check(found, alphas=model.alphas_, deviance_ratio=path.deviance_ratio)
    in_r_order = [list(model.design_names_).index(term) for term in model.coefficient_table().term if term[0] != "("]
    case.check(found, coef=model.coef_path_[at].reshape(3, -1)[:, in_r_order[: min(10, len(model.design_names_))]])
    fixed = clone(model).set_params(alpha=found["alphas"][at[1]]).fit(table, sample_weight=weights)
    assert_allclose(first_equation(fixed, table[:5]), found["eta"][1], 2e-5, 2e-6)

    if model.grouped or (name == "glmnet_wide_ridge" and solver == "columns"):
        # These standardise once and not in each fold, which moves the curve by little beside its standard error.
        assert (abs(path.cv_error - found["cv_error"]) < 0.25 * path.std_error).all()
        return
    case.check(found, cv_error=path.cv_error, std_error=path.std_error, alpha_min=model.alpha_)
    case.check(found, alpha_1se=model.set_params(alpha="1se", tol=1e-6).fit(table, sample_weight=weights).alpha_)


def test_the_relaxed_lasso(solver):
    case = Case("relaxed_glmnet")
    table = case.table.dropna()
    options = {"alphas": case.values["alphas"], "cv": np.arange(len(table)) % 5, "relax": True, "tol": 1e-9}
    for rule, key in (("cv", "chosen_min"), ("1se", "chosen_1se")):
        model = islay.ElasticNetRegressor("Salary ~ .", alpha=rule, **options).fit(table)
        case.check(**{key: [model.alpha_, model.gamma_]}, cv_error=model._solution.validation.errors.T)
    case.check(coef=model.set_params(alpha=40, gamma=0.25).fit(table).coefficient_table().estimate)
