"""missing="impute" equals filling in by hand, and missing="drop" says what it cost."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils import get_tags

import islay
from islay.catalog import ESTIMATORS, estimator_class

pytestmark = pytest.mark.filterwarnings("ignore::islay.errors.SeparationWarning")


@pytest.fixture
def blanks(mixed):
    return mixed.assign(a=mixed.a.mask(mixed.index % 7 == 0), g=mixed.g.mask(mixed.index % 9 == 1))


def by_hand(rows, training):
    return rows.assign(a=rows.a.fillna(training.a.median()), g=rows.g.fillna("x"), marker=1.0 * rows.a.isna())


def outputs(model, rows):
    method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
    return getattr(model, method)(rows)


@pytest.mark.parametrize("name", sorted(ESTIMATORS.keys() - {"MaximalMarginClassifier"}))
def test_every_model_imputes_and_saves_what_it_learned(blanks, name, tmp_path):
    model, (training, new) = estimator_class(name)(), (blanks[:90], blanks[90:])
    response = "y" if is_classifier(model) else "z"
    imputing = clone(model).set_params(formula=f"{response} ~ a + b + g", missing="impute").fit(training)
    if get_tags(model).input_tags.allow_nan:  # trees use missing values as they are
        expected = outputs(model.set_params(formula=imputing.formula).fit(training), new)
    else:
        marker = "factor(marker)" if name == "Loess" else "marker"  # it would measure distances along a number
        model.set_params(formula=f"{response} ~ a + b + g + {marker}").fit(by_hand(training, training))
        expected = outputs(model, by_hand(new, training))
        assert imputing.design_names_.tolist() == ["a", "b", "gv", "gw", "g(missing)", "is.na(a)"]
    imputing.save(tmp_path / "m")
    assert_allclose(outputs(islay.load(tmp_path / "m"), new), expected, atol=1e-6)
    assert imputing.plot(blanks).axes


def test_a_blank_in_a_column_that_had_none_gets_the_median_or_the_average_level(mixed):
    model = islay.LinearRegression("z ~ a + g + I(flag * 2)", missing="impute").fit(mixed)
    row = {"a": None, "g": None, "flag": None, "b": 2.0}
    each = pd.DataFrame({"a": mixed.a.median(), "g": mixed.g, "flag": mixed.flag.mode()[0], "b": 2.0})
    assert model.predict(row) == pytest.approx(model.predict(each).mean())


def test_knots_and_medians_come_from_the_known_rows_with_their_weights(blanks, rng):
    weights, model = (
        rng.integers(0, 4, len(blanks)),
        islay.LinearRegression("z ~ ns(a, 3) + cut(a, 2)", missing="impute"),
    )
    repeated = clone(model).fit(blanks.loc[blanks.index.repeat(weights)])
    assert_allclose(model.fit(blanks, sample_weight=weights).predict(blanks), repeated.predict(blanks))
    known = blanks.dropna(subset="a")
    assert_allclose(model.fit(blanks).predict(known), clone(model).fit(known).predict(known))


def test_a_smooth_has_an_indicator_and_a_curve_for_a_missing_level(blanks):
    model = islay.GAMRegressor("z ~ g + s(a, by=g, k=4) + s(b)", missing="impute").fit(blanks)
    assert "is.na(a)" in model.design_names_
    assert "s(a):g(missing)" in model.edf_
    assert_allclose(model.predict_terms(blanks).filter(regex="(?<!_se)$").sum(axis=1), model.predict(blanks))
    assert model.plot(blanks).axes


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays_are_imputed_too(rng, form):
    X, y = rng.normal(size=(60, 3)) * [1, 1, 0], rng.normal(size=60)
    X[:5, 0], X[7, 2] = np.nan, 4.0
    filled = np.c_[np.where(np.isnan(X), np.nanmedian(X, axis=0), X), np.isnan(X[:, 0])]
    model = islay.LinearRegression(missing="impute").fit(form(X), y)
    assert_allclose(model.predict(form(X)), islay.LinearRegression().fit(filled, y).predict(filled))
    complete = islay.LinearRegression(missing="impute").fit(form(X[5:]), y[5:])
    assert complete.predict(form(X[:1])) == pytest.approx(complete.predict(filled[:1, :3]))


def test_columns_that_are_missing_together_share_an_indicator(mixed):
    mixed.loc[:9, ["a", "b"]] = np.nan
    assert islay.LDA("y ~ a + b", missing="impute").fit(mixed).design_names_.tolist() == ["a", "b", "is.na(a)"]


def test_qda_takes_blanks_that_only_one_class_has(iris):
    iris.loc[[0, 1], "petal_width"] = np.nan
    assert islay.QDA("species ~ .", missing="impute").fit(iris).score(iris) > 0.95


def test_a_response_is_never_imputed(blanks):
    blanks.loc[:4, "z"] = np.nan
    model = islay.LinearRegression("z ~ a", missing="impute").fit(blanks)
    assert model.summary().to_dict()["rows_dropped_as_incomplete"] == 5
    assert model.score(blanks) == model.score(blanks[5:])


def test_each_fold_learns_its_own_medians(blanks):
    model, folds = islay.LinearRegression("z ~ a + g", missing="impute"), KFold(4)
    found = islay.cross_validate(model, blanks, cv=folds).predictions.prediction
    assert_allclose(found, cross_val_predict(model, blanks, blanks.z, cv=folds))


def test_a_column_that_a_fold_never_sees_does_no_harm(mixed):
    table = mixed.assign(once=[1.5] + [None] * 119, word=["w"] + [None] * 119, never=np.nan)
    result = islay.compare("z ~ . - y", table, models=["linear", "gam", "tree", "knn"], cv=3)
    assert result.left_out == {}
    assert "'never' (empty)" in str(result)


def test_one_message_lists_every_invalid_value(blanks):
    blanks = blanks.assign(b=blanks.b.mask(blanks.index == 3, np.inf), k=blanks.k.mask(blanks.index < 2))
    blanks.loc[5, "z"] = np.nan
    for formula in ("z ~ a + b + k + g", "z ~ a + b + k"):
        with pytest.raises(islay.DataError, match="missing='impute'") as raised:
            islay.LinearRegression(formula).fit(blanks)
        assert all(f"'{name}'" in str(raised.value) for name in formula.split()[::2])
    model = islay.LinearRegression("z ~ b + k").fit(blanks[6:])
    with pytest.raises(islay.DataError, match=r"(?s)2 problems.*'b' must hold numbers.*'k' must hold numbers"):
        model.predict({"b": "one", "k": "two"})


def test_dropping_most_rows_is_said_plainly(mixed):
    mixed = mixed.assign(a=mixed.a.mask(mixed.index < 3), k=mixed.k.mask(mixed.index >= 15))
    model = islay.LinearRegression("z ~ a + k", missing="drop")
    with pytest.warns(islay.IslayWarning, match=r"kept only 12 of 120 rows \(10%\).* 'k' \(105 missing\), 'a' \(3"):
        assert "kept only 12 of 120" in str(model.fit(mixed).summary())
    assert "kept only 12 of 120" in str(islay.compare("z ~ a + k", mixed, models=["linear"], missing="drop", cv=3))
    with pytest.raises(islay.DataError, match=r"no row is left of 120.* emptiest columns are 'k'"):
        model.fit(mixed.assign(a=mixed.a.mask(mixed.index < 15)))


@pytest.mark.parametrize("term", ["I(end - start)", "log(end - start)", "poly(end - start, 2)"])
@pytest.mark.parametrize("n_partitions", [0, 3])
def test_a_term_of_several_columns_takes_its_own_mean(rng, tmp_path, term, n_partitions):
    start, length = np.arange(300.0), rng.integers(1, 10, 300)
    table = pd.DataFrame({"start": start, "end": start + length, "y": length + rng.normal(size=300) / 10})
    table.loc[::20, "end"] = np.nan
    known, model = table.dropna(), islay.LinearRegression(f"y ~ {term}", missing="impute")
    model.fit(dd.from_pandas(table, n_partitions) if n_partitions else table).save(tmp_path / "m")
    expected = islay.LinearRegression(f"y ~ {term}").fit(known).predict(known)
    assert_allclose(islay.load(tmp_path / "m").predict(known), expected)
    assert_allclose(model.predict({"start": None, "end": 5.0}), expected.mean())
