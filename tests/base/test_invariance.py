"""What must not change a model, for every estimator, wherever the mathematics promises it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import islay
from islay.catalog import ESTIMATORS, estimator_class
from tests.base.test_contract import resamples

pytestmark = pytest.mark.filterwarnings("ignore::islay.errors.SeparationWarning")
ROWS = 160
NUMBERS = ["a", "b", "count"]
REGRESSORS = [name for name in ESTIMATORS if not is_classifier(estimator_class(name)())]


@pytest.fixture(params=ESTIMATORS)
def model(request):
    """Ensembles are short, and solvers run until their answer is the optimum."""
    estimator = estimator_class(request.param)()
    wanted = {"n_estimators": 12, "tol": 1e-9, "standardize": True, "min_samples_leaf": 8, "alphas": 8}
    wanted |= {"size": 2, "n_components": 2}  # random folds would choose these
    return estimator.set_params(**{name: wanted[name] for name in wanted.keys() & estimator.get_params().keys()})


def draw(rng, rows):
    """Multiples of 2**-12 survive float32 and a shift by 1e9. New rows lie between them, clear of any cut."""
    numbers = {"a": rng.normal(size=rows), "b": rng.uniform(-2, 2, rows)}
    table = pd.DataFrame({name: np.round(own * 2**12) / 2**12 for name, own in numbers.items()})
    return table.assign(count=rng.integers(0, 10**6, rows), g=rng.choice(["u", "v", "w"], rows))


@pytest.fixture(params=[0, 1], ids="seed{}".format)
def case(request, model):
    """X, y and new rows. The second seed has three classes."""
    rng = np.random.default_rng(request.param)
    X, new = draw(rng, ROWS), draw(rng, 50)
    y = (X.a + X.b / 2 + (X.g == "v")).to_numpy()
    if not isinstance(model, islay.MaximalMarginClassifier):
        y = y + np.sin(2 * X.b.to_numpy()) / 2 + rng.normal(size=ROWS)
    if is_classifier(model):
        y = np.digitize(y, np.quantile(y, [0.28, 0.64] if request.param else [0.45]))
    return X, y, new.assign(a=new.a + 2**-14, b=new.b + 2**-14, count=new["count"] + 0.25)


def values(model, table):
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    return getattr(model, method)(table)


def has(model, option):
    return option in model.get_params()


def measures_distances(model):
    """These see dummy columns as they are, so a baseline or a second copy of a column changes the distances."""
    return has(model, "standardize")


def without_folds(model):
    """Random folds follow the rows' positions, so a penalty that they would choose is given instead."""
    return model.set_params(alpha=0.02) if has(model, "l1_ratio") else model


def without_chance(model):
    """Returns weights that leave no two partitions equally good, after turning off a forest's draws."""
    if resamples(model):
        model.set_params(replace=False, max_samples=1.0, **{"max_features": None} if has(model, "max_features") else {})
    if not has(model, "max_depth"):
        return None
    model.set_params(max_depth=3, min_samples_leaf=8000)
    return np.random.default_rng(0).integers(500, 1500, ROWS)


def fitted_values(model, X, y, new, weights=None):
    return values(clone(model).fit(X, y, weights), new)


def assert_same(found, expected, share=2e-6):
    assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-9), (0, 1e9)])
def test_a_columns_origin_and_unit(model, case, shift, unit):
    X, y, new = case
    moved, new_moved = (table.assign(a=table.a * unit + shift) for table in (X, new))
    assert_same(fitted_values(model, moved, y, new_moved), fitted_values(model, *case))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("model", REGRESSORS, indirect=True)
def test_the_responses_unit(model, case, unit):
    X, y, new = case
    assert_same(fitted_values(model, X, y * unit, new) / unit, fitted_values(model, *case))


def test_the_order_of_rows(model, case, rng):
    (X, y, new), order, model = case, rng.permutation(ROWS), without_folds(model)
    if resamples(model):
        model.set_params(replace=False, max_samples=1.0)
    assert_same(fitted_values(model, X.iloc[order], y[order], new), fitted_values(model, *case))


def test_the_order_of_columns(model, case):
    (X, y, new), weights = case, without_chance(model)
    assert_same(fitted_values(model, X[X.columns[::-1]], y, new, weights), fitted_values(model, *case, weights))


def test_the_order_of_levels(model, case):
    (X, y, new), weights = case, without_chance(model)
    reordered = X.astype({"g": pd.CategoricalDtype(list("uwv" if measures_distances(model) else "wuv"))})
    assert_same(fitted_values(model, reordered, y, new, weights), fitted_values(model, *case, weights))


@pytest.mark.parametrize("model", [name for name in ESTIMATORS if name not in REGRESSORS], indirect=True)
def test_the_names_of_classes(model, case):
    (X, y, new), names = case, np.array(["z", "a", "m"])
    first, second = clone(model).fit(X, y), clone(model).fit(X, names[y])
    assert_array_equal(second.predict(new), names[first.predict(new)])
    if hasattr(model, "predict_proba"):
        assert_same(second.predict_proba(new), first.predict_proba(new)[:, np.argsort(names[first.classes_])])


def test_rows_of_no_weight(model, case, rng):
    (X, y, new), kept = case, rng.random(ROWS) < 0.8
    wild = X.assign(a=X.a.where(kept, 1e12), g=X.g.where(kept, "other"))
    assert_same(fitted_values(model, wild, y, new, 1.0 * kept), fitted_values(model, X[kept], y[kept], new))


@pytest.mark.parametrize(
    "model", [name for name in ESTIMATORS if not resamples(estimator_class(name)())], indirect=True
)
def test_whole_weights(model, case, rng):
    """A forest draws other rows for a weight than for its repeats."""
    (X, y, new), weights, model = case, rng.integers(1, 4, ROWS), without_folds(model)
    rows = np.repeat(np.arange(ROWS), weights)
    assert_same(fitted_values(model, X, y, new, weights), fitted_values(model, X.iloc[rows], y[rows], new))


@pytest.mark.parametrize("extra", [0.0, 0.1, 1e9, lambda table: table.a], ids=["0", "0.1", "1e9", "copy"])
def test_a_constant_or_duplicated_column(model, case, extra):
    (X, y, new), weights = case, without_chance(model)
    if isinstance(model, islay.LDA | islay.QDA):
        with pytest.raises(islay.DataError, match=r"singular.*'c'"):
            model.fit(X.assign(c=extra), y)
        return
    if callable(extra) and isinstance(model, islay.NaiveBayes | islay.Loess):
        pytest.skip("A copy counts twice, as evidence or in the distances.")
    found = fitted_values(model, X.assign(c=extra), y, new.assign(c=extra), weights)
    if (
        callable(extra) and measures_distances(model) and not has(model, "l1_ratio")
    ):  # two copies weigh as much as one that is stretched
        centred = [(table[NUMBERS] - X[NUMBERS].mean()) / X[NUMBERS].std() for table in (X, new)]
        model.set_params(standardize=False, **{"gamma": 0.3} if has(model, "gamma") else {})
        X, new = (table.assign(v=own.g == "v") for table, own in zip(centred, (X, new), strict=True))
        found = fitted_values(model, X.assign(c=X.a), y, new.assign(c=new.a))
        X, new = (table.assign(a=table.a * np.sqrt(2)) for table in (X, new))
    # Two smooths of one column leave REML a flat ridge, on which it may stop anywhere.
    share = 1e-4 if callable(extra) and hasattr(model, "predict_terms") else 2e-6
    assert_same(found, fitted_values(model, X, y, new, weights), share)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.float32, ">f8", object])
def test_an_arrays_type_and_layout(model, case, dtype):
    X, y, _ = case
    X = (X[NUMBERS] * [2**12, 2**12, 1] + 2**15).assign(v=X.g == "v").to_numpy(float)
    other = np.asfortranarray(X.astype(dtype))
    other.flags.writeable = y.flags.writeable = False
    assert_same(fitted_values(model, other, y, other), fitted_values(model, X, y, X))


def test_narrow_and_nullable_columns(model, case):
    X, y, new = case
    narrow = X.astype({"a": "float32", "b": "Float32", "count": "Int32", "g": "string"})
    assert_same(fitted_values(model, narrow, pd.Series(y).convert_dtypes(), new), fitted_values(model, *case))


def test_threads_and_a_saved_file(model, rng, tmp_path):
    X = rng.normal(
        size=(4000 if "kernel" in model.get_params() else 40_000, 3 if isinstance(model, islay.Loess) else 8)
    )
    y = X[:, 0] + np.sin(X[:, 1]) + rng.normal(size=len(X))
    if isinstance(model, islay.MaximalMarginClassifier):
        y = X[:, 0] = X[:, 0] + np.sign(X[:, 0])
    y = y > 0 if is_classifier(model) else y
    one, two = (clone(model).set_params(n_jobs=count).fit(X, y) for count in (1, 2))
    two.save(tmp_path / "m")
    for other in (two, islay.load(tmp_path / "m")):
        assert_array_equal(values(other, X[:5000]), values(one, X[:5000]))


def awkward(kind, rng):
    X, y = rng.normal(size=(12, 30 if kind == "wide" else 2)), np.arange(12) % 2
    X[:, 0] += 9 * y
    if kind == "lone class":
        X[0], y[0] = -20, 2
    if kind == "equal rows":
        X[:], y[0] = 0.3, 1
    return X, y


REFUSALS = {
    "wide": {"LDA": "singular", "QDA": "singular", "GAMRegressor": "no degrees of freedom", "Loess": "at most 4"},
    "lone class": {"QDA": "class '2' is singular"},
    "equal rows": {"LDA": "singular", "QDA": "singular", "MaximalMarginClassifier": "not separable"},
}


@pytest.mark.parametrize("kind", REFUSALS)
def test_awkward_tables_get_a_sound_model_or_a_reason(model, kind, rng):
    X, y = awkward(kind, rng)
    if reason := REFUSALS[kind].get(type(model).__name__):
        with pytest.raises(islay.DataError, match=reason):
            model.fit(X, y)
        return
    without_folds(model).set_params(**{"min_samples_leaf": 1} if has(model, "min_samples_leaf") else {}).fit(X, y)
    assert np.isfinite(values(model, X)).all()
    assert str(model.summary())
    if kind != "equal rows":
        assert model.score(X, y) > (0.5 if is_classifier(model) else 0)
    elif is_classifier(model):
        assert (model.predict(X) == 1).all()
    else:  # an SVM's loss is least near the median
        assert_allclose(model.predict(X), np.median(y) if has(model, "epsilon") else y.mean(), atol=0.1)


def test_a_model_shares_no_memory_with_the_users_tables(model, rng):
    """Before pandas 3, a frame hands out its own arrays as writable, and keeps those that it is made from."""
    X = draw(rng, ROWS)[["a", "b"]].copy()
    y = X.a > 0 if is_classifier(model) else X.a + rng.normal(size=ROWS)
    weights = pd.Series(rng.integers(1, 3, ROWS), dtype=float)
    given = X, y, weights
    originals = [table.copy() for table in given]
    model.fit(*given).predict(X)
    assert all(table.equals(original) for table, original in zip(given, originals, strict=True))

    def returned():
        found = [getattr(model, name, None) for name in dir(model) if name.endswith("_")]
        found += [getattr(model, name)() for name in ("coefficient_table", "coefficient_path") if hasattr(model, name)]
        return [table for table in found if isinstance(table, pd.Series | pd.DataFrame)]

    predictions, tables = model.predict(originals[0]), [table.copy() for table in returned()]
    for table in (*given, *returned()):
        table.iloc[:] = table.iloc[::-1].to_numpy().copy()
    assert_array_equal(model.predict(originals[0]), predictions)
    assert all(table.equals(original) for table, original in zip(returned(), tables, strict=True))
