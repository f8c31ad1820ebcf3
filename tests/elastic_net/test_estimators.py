"""Options, reports, plots, files and the command."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import islay
from islay.catalog import short_name
from islay.elastic_net import base
from islay.elastic_net.solver import least_squares

Lasso = islay.ElasticNetRegressor


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": "min"}, "alpha must be"),
        ({"l1_ratio": 1.5}, "from 0 to 1"),
        ({"family": "gamma"}, "'poisson'"),
        ({"gamma": 0.5}, "relax=True"),
        ({"relax": True, "l1_ratio": 0}, "nothing to relax"),
        ({"grouped": True, "standardize": False}, "standardize=True"),
        ({"penalty_factor": {"flg": 0}}, "'flg', which is no term"),
        ({"penalty_factor": [1, 2]}, "has 4 columns"),
        ({"penalty_factor": [0, 0, 0, 0]}, "alpha=0"),
        ({"penalty_factor": {"gv": 2}, "grouped": True}, "'g' must share"),
        ({"family": "poisson"}, "from 0 up"),
        ({"formula": "z ~ offset(a)"}, "besides the offset"),
        ({"formula": "k ~ a + offset(100 * b)", "family": "poisson"}, "offset\\(log\\(t\\)\\)"),
    ],
)
def test_what_cannot_be_fitted_is_named(mixed, options, words):
    with pytest.raises(islay.IslayError, match=words):
        Lasso("z ~ a + g + flag").set_params(**options).fit(mixed)


def test_an_offset_for_many_classes_and_values_that_would_underflow_are_refused(mixed):
    with pytest.raises(islay.FormulaError, match="more than two classes"):
        islay.ElasticNetClassifier("g ~ a + offset(b)").fit(mixed)
    with pytest.raises(islay.DataError, match="'a' are too small"):
        Lasso("z ~ a + b").fit(mixed.assign(a=mixed.a * 1e-200))


def test_coefficients_and_factors_follow_the_tables_order(mixed):
    by_list = Lasso("z ~ b + a", alpha=50, penalty_factor=[0, 1]).fit(mixed)
    assert by_list.design_names_.tolist() == ["a", "b"]
    assert_allclose(by_list.coef_, [np.polyfit(mixed.a, mixed.z, 1)[0], 0])
    assert_array_equal(clone(by_list).set_params(penalty_factor={"a": 0}).fit(mixed).coef_, by_list.coef_)
    assert_array_equal(by_list.coef_path_[-1], by_list.coef_)
    assert by_list.coefficient_table().term.tolist() == ["(Intercept)", "b", "a"]


def test_tables_speak_of_the_positive_class(mixed):
    model = islay.ElasticNetClassifier("y ~ a + b", alpha=0.02, positive="No").fit(mixed)
    assert model.summary().to_dict()["modelled_class"] == "No"
    assert_allclose(model.coefficient_table().estimate, -np.r_[model.intercept_, model.coef_[0]])
    assert model.coef_[0, 0] > 0


def test_the_summary_lists_what_is_kept_and_no_test(mixed):
    model = Lasso("z ~ a + b + k + flag", alpha="1se").fit(mixed)
    summary, path = model.summary().to_dict(), model.path_table().set_index("alpha")
    terms = [row["term"] for row in summary["tables"]["coefficients"]]
    assert terms == ["(Intercept)", *model.design_names_[model.coef_ != 0]] != ["(Intercept)", *model.design_names_]
    assert summary["tables"]["coefficients"][1].keys() == {"term", "estimate", "standardized"}
    assert summary["cv_error"] == path.cv_error[model.alpha_] > path.cv_error.min()
    assert summary["nonzero_columns"] == path.nonzero[model.alpha_]
    assert summary["deviance_ratio"] == pytest.approx(model.score(mixed))
    assert "smallest that was tried" in str(Lasso("z ~ a", alphas=[1, 0.5]).fit(mixed).summary())


def test_stopping_early_keeps_the_choice(rng):
    X = rng.normal(size=(100, 60))
    y = X[:, 0] + rng.normal(size=100)
    whole, short = Lasso().fit(X, y), Lasso(n_iter_no_change=3).fit(X, y)
    assert short.alpha_ == whole.alpha_
    assert len(short.alphas_) < len(whole.alphas_) / 2


def test_a_ridge_path_goes_on_while_its_small_gains_grow(rng):
    X = rng.normal(size=(4000, 1))
    model = islay.ElasticNetClassifier(l1_ratio=0, cv=3).fit(X, 0.15 * X[:, 0] > rng.logistic(size=4000))
    assert model.coef_[0, 0] > 0.08


@pytest.mark.parametrize("n_columns", [3, 200])
def test_a_constant_response_or_column_gives_the_mean(n_columns, rng):
    X, y = rng.normal(size=(20, n_columns)), rng.normal(size=20)
    for l1_ratio in (0, 1):
        assert_allclose(Lasso(l1_ratio=l1_ratio).fit(X, np.full(20, 0.1)).predict(X), 0.1)
        assert_allclose(Lasso(l1_ratio=l1_ratio).fit(np.full_like(X, 0.1), y).predict(X), y.mean())


def test_a_relaxed_fit_that_would_separate_the_classes_stays_penalised(iris):
    model = islay.ElasticNetClassifier("I(species == 'setosa') ~ .", alpha=0.1)
    assert_allclose(clone(model).set_params(relax=True, gamma=0).fit(iris).coef_, model.fit(iris).coef_)


def test_a_relaxed_fit_with_rare_levels_of_one_class_stays_finite(rng):
    table = pd.DataFrame({"x": rng.normal(size=300), "g": rng.zipf(2, 300).clip(max=8).astype(str)})
    table["y"] = np.digitize(table.x + rng.normal(size=300), [-1, 0, 1]) * (table.g < "5")
    model = islay.ElasticNetClassifier("y ~ x + g", alpha=0.002, relax=True, gamma=0).fit(table)
    assert 5 < abs(model.coef_).max() < 50
    assert model.optimality_residual_ < 1e-8


def test_groups_and_copies_stay_in_one_inner_fold(rng, monkeypatch):
    table = pd.DataFrame(rng.normal(size=(40, 4)), columns=list("abcy"))
    seen, fit = [], base.fit_elastic_net
    monkeypatch.setattr(base, "fit_elastic_net", lambda *given: seen.append(given) or fit(*given))
    Lasso("y ~ .", alphas=3).fit(pd.concat([table, table]))
    folds = seen[0][3].of_rows(0, 80)
    assert_array_equal(folds[:40], folds[40:])
    islay.cross_validate(Lasso("y ~ .", alphas=3, cv=3), table, groups=np.arange(40) // 4, cv=2)
    for training, _, _, folds, _ in seen[1:]:
        assert pd.Series(folds.of_rows(0, 20)).groupby(training.groups).nunique().tolist() == [1] * 5


def test_a_fit_that_stops_short_warns(mixed, monkeypatch):
    monkeypatch.setattr(least_squares, "inner_tolerance", lambda *_: np.inf)
    monkeypatch.setattr(least_squares, "MAX_STEPS", 1)
    with pytest.warns(islay.ConvergenceWarning, match="optimality conditions"):
        model = Lasso("z ~ poly(b, 3, raw=TRUE)", alpha=1e-4, alphas=1).fit(mixed)
    assert not model.converged_
    assert model.optimality_residual_ > model.tol


def test_the_plot_has_the_path_and_the_error_curve(mixed):
    model = Lasso("z ~ `$a$` + b + g", alphas=20).fit(mixed.rename(columns={"a": "$a$"}))
    coefficients, errors = model.plot().axes
    largest = next(line for line in coefficients.lines if len(line.get_xdata()) > 2)
    assert_allclose(largest.get_ydata(), model.coef_path_[:, 0] * mixed.a.std(ddof=0))
    assert_allclose(errors.lines[0].get_ydata().astype(float), model.path_table().cv_error)
    assert not any(text.get_parse_math() for text in coefficients.get_legend().get_texts())
    assert len(islay.ElasticNetClassifier("g ~ a + z", alpha=0).fit(mixed).plot().axes) == 3
    assert model.plot(axes="b").axes[0].get_xlabel() == "b"


@pytest.mark.parametrize(("name", "l1_ratio"), [("lasso", 1), ("ridge", 0), ("elastic_net", 0.5)])
def test_each_short_name_has_its_penalty(run, mixed, name, l1_ratio):
    fitted = run(f"fit data.csv 'y ~ a + b + g' -m {name} --set alpha=0.05 -o m.islay --json")
    assert json.loads(fitted.out)["l1_ratio"] == l1_ratio
    model = islay.ElasticNetClassifier("y ~ a + b + g", alpha=0.05, l1_ratio=l1_ratio).fit(mixed)
    assert json.loads(run("predict m.islay data.csv --json").out)["prediction"] == model.predict(mixed).tolist()
    assert short_name(islay.load("m.islay")) == name
