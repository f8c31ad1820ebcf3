"""What every estimator owes scikit-learn and its users."""

import ast
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import islay
from islay.catalog import ESTIMATORS, estimator_class

# Many small tables here are separable.
pytestmark = pytest.mark.filterwarnings("ignore::islay.errors.SeparationWarning")

VARIANTS = [
    islay.SVMClassifier(kernel="linear"),
    islay.SVMClassifier(kernel="polynomial", multiclass="ova"),
    islay.SVMClassifier(kernel="precomputed"),
    islay.SVMClassifier(probability=True),
    islay.SVMRegressor(kernel="linear"),
    islay.LogisticRegression(alpha=1),
    islay.LogisticRegression(firth=True),
    islay.GLM(family="poisson"),
    islay.LDA(shrinkage="auto"),
    islay.QDA(shrinkage=0.3),
    islay.NaiveBayes(density="kernel"),
    islay.KNNClassifier(n_neighbors="auto", weights="distance"),
    islay.KNNRegressor(n_neighbors="auto"),
    islay.GAMRegressor(family="poisson", select=True),
    islay.GAMRegressor(method="gcv"),
]


EQUIVALENCE_CHECKS = ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"]
CHECKS_WITH_SINGULAR_COVARIANCES = [
    *EQUIVALENCE_CHECKS, "check_sample_weights_not_overwritten", "check_sample_weights_shape",
    "check_dtype_object", "check_n_features_in_after_fitting",  # These two have fewer rows in scikit-learn 1.6.
]  # fmt: skip
CHECKS_WITH_OVERLAPPING_CLASSES = [
    "check_classifier_data_not_an_array", "check_classifiers_train", "check_dtype_object",
    "check_estimator_sparse_array", "check_estimator_sparse_matrix", "check_estimator_sparse_tag",
    "check_estimators_dtypes", "check_estimators_nan_inf", "check_fit_check_is_fitted", "check_fit_idempotent",
    "check_fit_score_takes_y", "check_n_features_in", "check_n_features_in_after_fitting",
    "check_positive_only_tag_during_fit", "check_sample_weights_list", "check_sample_weights_not_an_array",
    "check_sample_weights_pandas_series", "check_supervised_y_2d",
]  # fmt: skip
CHECKS_WITH_MANY_PREDICTORS = [
    *EQUIVALENCE_CHECKS, "check_dtype_object", "check_estimators_dtypes", "check_fit2d_1sample",
    "check_regressor_data_not_an_array", "check_regressors_int", "check_regressors_train",
]  # fmt: skip


def checks_that_cannot_apply(estimator):
    """Return their names, and the reason."""
    if isinstance(estimator, islay.MaximalMarginClassifier):
        return CHECKS_WITH_OVERLAPPING_CLASSES, "A maximal margin exists only for separable classes."
    if isinstance(estimator, islay.QDA) and estimator.shrinkage is None:
        return CHECKS_WITH_SINGULAR_COVARIANCES, "The check has more columns than rows, or dependent ones."
    if isinstance(estimator, islay.Loess):
        return CHECKS_WITH_MANY_PREDICTORS, "The check has more than four predictors."
    if repr(estimator) == "LogisticRegression()":
        return EQUIVALENCE_CHECKS, "The classes are completely separated, so there is no estimate to agree on."
    if getattr(estimator, "probability", False):
        return EQUIVALENCE_CHECKS, "Calibration folds are random, and differ between a weighted row and its repeats."
    if getattr(estimator, "n_neighbors", None) == "auto":
        return EQUIVALENCE_CHECKS, "Leaving one out removes a weighted row whole, and its repeats one at a time."
    if resamples(estimator):
        return EQUIVALENCE_CHECKS, "A bootstrap draws other rows for a weight than for its repeats."
    if getattr(estimator, "kernel", None) == "precomputed":
        return ["check_estimators_nan_inf"], "The check's matrix has the wrong width, which is refused before its NaN."
    return [], ""


@pytest.mark.filterwarnings("ignore:Within the classes", "ignore:Some columns are constant within")  # LDA's
@pytest.mark.filterwarnings("ignore:The interpolated surface")  # one check has fewer rows than loess has terms
@pytest.mark.parametrize("estimator", [estimator_class(name)() for name in ESTIMATORS] + VARIANTS, ids=repr)
def test_scikit_learns_checks(estimator):
    if "alphas" in estimator.get_params():
        estimator = clone(estimator).set_params(alphas=6, alpha_min_ratio=0.01)  # a whole path only takes longer
    names, reason = checks_that_cannot_apply(estimator)
    results = check_estimator(
        estimator, expected_failed_checks=dict.fromkeys(names, reason), on_fail=None, on_skip=None
    )
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    # That one runs only where SciPy's array API is switched on.
    assert {r["check_name"] for r in results if r["status"] == "skipped"} <= {"check_array_api_input"}
    assert sum(r["status"] == "passed" for r in results) > 25


def test_the_formula_is_a_transformer(mixed):
    # scikit-learn 1.6 runs this check even where the tags say that sparse input is refused.
    refused = {"check_sample_weight_equivalence_on_sparse_data": "A formula takes no sparse input."}
    results = check_estimator(islay.FormulaTransformer(), expected_failed_checks=refused, on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    formula = "z ~ ns(a, df=3) * flag + step(b, bins=3)"
    pipeline = make_pipeline(islay.FormulaTransformer(formula).set_output(transform="pandas"), LinearRegression())
    model = islay.LinearRegression(formula).fit(mixed)
    assert_allclose(pipeline.fit(mixed, mixed.z).predict(mixed[:3]), model.predict(mixed[:3]))
    assert_array_equal(pipeline[-1].feature_names_in_, model.design_names_)


@pytest.fixture(params=ESTIMATORS)
def model(request):
    estimator = estimator_class(request.param)()
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    return estimator.set_params(formula=("y" if is_classifier(estimator) else "z") + " ~ a + log(b) + g + flag")


@pytest.fixture
def table(mixed, model):
    """A hard margin needs classes that a hyperplane separates."""
    is_hard = isinstance(model, islay.MaximalMarginClassifier)
    return mixed.assign(y=np.where(mixed.a + (mixed.g == "v") > 0.5, "Yes", "No")) if is_hard else mixed


def values(model, table):
    method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
    return getattr(model, method)(table)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        pd.DataFrame.convert_dtypes,
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype(object),
        lambda table: table.astype({"g": "category", "y": "category"}),
        lambda table: pl.from_pandas(table).cast({"g": pl.Categorical}),
        lambda table: table[table.columns[::-1]].set_index(table.index[::-1]),
    ],
)
def test_every_kind_of_table_gives_the_same_model(model, table, convert):
    expected = values(clone(model).fit(table), table)
    assert_allclose(values(model.fit(convert(table)), table), expected, atol=1e-8)
    assert_allclose(values(model.fit(table), convert(table)), expected, atol=1e-8)
    assert_allclose(values(model, convert(pd.concat([table] * 30)))[:120], expected, atol=1e-8)
    for rows in (slice(0, 1), slice(7, 8), slice(3, 20)):
        assert_allclose(values(model, convert(table[rows])), expected[rows], atol=1e-8)


def takes_gaps(model):
    return get_tags(model).input_tags.allow_nan


def test_a_formula_equals_its_matrix(model, table):
    if takes_gaps(model):
        pytest.skip("Trees split a factor's levels, and do not see its dummy columns.")
    if isinstance(model, islay.Loess):
        pytest.skip("Loess shifts by a factor's dummies, and would measure distances along the same numbers.")
    if isinstance(model, islay.SubsetRegression):
        pytest.skip("A factor's dummy columns are chosen together, and an array's columns one by one.")
    if hasattr(model, "predict_terms"):  # an array's rich columns are smooth
        model.set_params(formula=model.formula.replace("a + log(b)", "s(a) + s(log(b))"))
    X = np.c_[table.a, np.log(table.b), table.g == "v", table.g == "w", table.flag]
    X.flags.writeable = False
    by_array = clone(model).set_params(formula=None).fit(X, table[model.formula[0]])
    assert_allclose(values(model.fit(table), table), values(by_array, X), atol=1e-8)
    assert model.design_names_.tolist() == ["a", "log(b)"] * ("s(a)" not in model.formula) + ["gv", "gw", "flagTRUE"]
    assert model.feature_names_in_.tolist() == ["a", "b", "g", "flag"]


def resamples(model):
    return "replace" in model.get_params()


def test_weights_are_repeated_rows(model, table, rng):
    if resamples(model):
        pytest.skip("A bootstrap draws other rows for a weight than for its repeats.")
    if "early_stopping" in model.get_params():
        model.set_params(n_estimators=100)  # By default it draws folds and subsamples.
    if "l1_ratio" in model.get_params():
        model.set_params(alpha=0.02, tol=1e-8)  # Random folds hold a weighted row whole, and may part its repeats.
    model.set_params(**dict.fromkeys({"size", "n_components"} & model.get_params().keys(), 3))  # and so do these
    if not isinstance(model, islay.Loess):  # it takes only four numeric columns
        model.formula += " + I(scale(b)^2) + ns(b, df=3):a + step(b, quantiles=2):a + poly(k, 2)"
    weights = rng.integers(0, 3, len(table))
    repeated = clone(model).fit(table.loc[table.index.repeat(weights)])
    assert_allclose(values(model.fit(table, sample_weight=weights), table), values(repeated, table), atol=1e-7)


def test_grid_search_and_pipeline(model, table):
    y = table[model.formula[0]]
    with_y = GridSearchCV(model, {"missing": ["raise", "drop"]}, cv=3, error_score="raise").fit(table, y)
    assert with_y.best_score_ > 0.5
    without_y = GridSearchCV(model, {"missing": ["raise", "drop"]}, cv=3, error_score="raise").fit(table)
    assert without_y.best_score_ > 0.5
    X = table[["a"]].assign(v=table.g == "v")
    assert make_pipeline(MinMaxScaler(), clone(model).set_params(formula=None)).fit(X, y).score(X, y) > 0.55


def test_pickle_and_memory_mapping(model, table, tmp_path):
    expected = values(model.fit(table), table)
    assert_array_equal(values(pickle.loads(pickle.dumps(model)), table), expected)
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(values(joblib.load(tmp_path / "model", mmap_mode="r"), table), expected)


def test_the_summary_is_text_html_and_json(model, table):
    table.loc[:2, "a"] = np.nan
    table["g"] = table.g.replace("v", "<script>$v$\x1b[31m")
    table["y"] = table.y.replace("Yes", "<script>\x1b[31m")
    summary = model.set_params(missing="drop").fit(table).summary()

    data = json.loads(json.dumps(summary.to_dict(), allow_nan=False))
    assert (data["rows"], data["rows_dropped_as_incomplete"]) == (117, 3)
    assert model.formula in str(summary)
    assert "\x1b" not in str(summary)
    assert "<script>" not in summary._repr_html_()
    assert model.score(table) == model.score(table.dropna())


@pytest.mark.parametrize(("value", "word"), [(np.nan, "missing"), (np.inf, "infinite")])
def test_one_bad_value_in_a_long_array_is_named(model, rng, value, word):
    if takes_gaps(model) and word == "missing":
        pytest.skip("Trees use missing values.")
    X, y = rng.normal(size=(60_000, 3)), np.arange(60_000) % 2
    X[:, 0] += 20 * y * isinstance(model, islay.MaximalMarginClassifier)
    model.set_params(formula=None).fit(X[:200], y[:200])
    X[41_001, 2] = value
    for use in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(islay.DataError, match=f"'x2' has 1 {word} value .*in row 41,002"):
            use(X)


def test_a_failed_fit_leaves_the_last_one_whole(model, table):
    expected = values(model.fit(table), table)
    with pytest.raises(islay.IslayError):
        model.set_params(missing="maybe").fit(table[:50])
    assert_array_equal(values(model, table), expected)


@pytest.mark.parametrize(
    "use", [lambda m: m.predict([[1]]), lambda m: m.summary(), lambda m: m.plot(), lambda m: m.design_names_]
)
def test_an_unfitted_estimator_says_so(model, use):
    with pytest.raises(NotFittedError, match="not fitted") as raised:
        use(model)
    assert isinstance(raised.value, islay.IslayError)


def test_the_stub_lists_every_public_name():
    stub = ast.parse(Path(islay.__file__).with_suffix(".pyi").read_text())
    assert sorted(node.names[0].name for node in stub.body if isinstance(node, ast.ImportFrom)) == islay.__all__


def test_the_package_and_the_command_load_no_heavy_library():
    code = "import sys, islay.cli; print({'numpy', 'sklearn', 'pandas', 'numba', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.filterwarnings("ignore::islay.errors.SeparationWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_summarys_keys_are_in_snake_case(name, mixed):
    model = estimator_class(name)()
    summary = model.set_params(formula="I(a > 0) ~ a + b" if is_classifier(model) else "z ~ a + b").fit(mixed).summary()
    keys = [
        *summary.facts,
        *(key for table in summary.tables for key in (table.key, *table.columns[: table.names_from])),
    ]
    assert [key for key in keys if not re.fullmatch(r"[a-z0-9_]+", key)] == []
