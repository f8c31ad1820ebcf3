"""Folds and metrics, against scikit-learn and by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics, model_selection

import islay
from tests.reference import r_table

LINE = islay.LinearRegression("z ~ a + b")


def folds_of(result):
    return result.predictions.fold


@pytest.mark.parametrize(
    "model",
    [
        islay.LinearRegression("z ~ ns(a, df=4) + scale(b) * g"),
        islay.KNNRegressor("z ~ a + b"),
        islay.GAMRegressor("z ~ s(a) + g"),
        islay.SVMClassifier("y ~ a + b + g"),
        islay.TreeClassifier("y ~ a + g"),
    ],
    ids=repr,
)
def test_each_fold_is_fitted_afresh(mixed, model):
    splitter = model_selection.KFold(4, shuffle=True, random_state=1)
    wanted = model_selection.cross_val_predict(model, mixed, mixed[model.formula[0]], cv=splitter)
    found = islay.cross_validate(model, mixed, cv=splitter).predictions.prediction
    (assert_allclose if wanted.dtype == float else assert_array_equal)(found, wanted)


def test_leave_one_out_is_the_books_shortcut():
    auto = r_table("ISLR", "Auto")
    result = islay.cross_validate(islay.LinearRegression("mpg ~ horsepower"), auto, cv="loo", metric="rmse")
    assert result.error**2 == pytest.approx(24.23151)  # section 5.3.2
    assert result.metrics["mse"] == pytest.approx(24.23151)


def test_errors_and_metrics_are_scikit_learns(mixed, rng):
    weights, model = rng.integers(1, 4, len(mixed)), islay.LDA("g ~ a + b + z")
    result = islay.cross_validate(model, mixed, sample_weight=weights, cv=5)
    held = result.predictions.assign(w=weights)
    probabilities, labels = held.filter(like="probability"), (held.truth, held.prediction)
    assert result.metrics["accuracy"] == pytest.approx(metrics.accuracy_score(*labels, sample_weight=weights))
    assert 1 - result.metrics["balanced_error"] == pytest.approx(
        metrics.balanced_accuracy_score(*labels, sample_weight=weights)
    )
    assert result.metrics["log_loss"] == pytest.approx(
        metrics.log_loss(held.truth, probabilities, sample_weight=weights)
    )
    squares = np.square(np.asarray(probabilities) - pd.get_dummies(held.truth).to_numpy(float)).sum(axis=1)
    assert result.metrics["brier"] == pytest.approx(np.average(squares, weights=weights))
    area = metrics.roc_auc_score(held.truth, probabilities, multi_class="ovr", sample_weight=weights)
    assert result.assessment.metrics["auc"] == pytest.approx(area)

    even = islay.cross_validate(model, mixed, cv=5)
    assert even.standard_error == pytest.approx(even.fold_errors.std(ddof=1) / 5**0.5)


def test_stratified_and_repeated_folds(mixed):
    model = islay.LDA("g ~ a")
    held = islay.cross_validate(model, mixed, cv=7).predictions
    assert (np.ptp(pd.crosstab(held.fold, held.truth).to_numpy(), axis=0) <= 1).all()
    repeated = islay.cross_validate(model, mixed, cv=4, repeats=3)
    assert (repeated.predictions.groupby("row").size() == 3).all()
    assert not np.array_equal(repeated.fold_errors[:4], repeated.fold_errors[4:8])
    assert repeated.standard_error == pytest.approx(repeated.fold_errors.std(ddof=1) / 2)
    assert repeated.assessment.confusion().to_numpy().sum() == pytest.approx(len(mixed))


@pytest.mark.parametrize("cv", [4, "loo", model_selection.GroupKFold(3)])
def test_groups_stay_together_and_out_of_the_dot(mixed, cv):
    table = mixed[["a", "z"]].assign(who=[f"p{row % 12}" for row in range(len(mixed))])
    result = islay.cross_validate(islay.LinearRegression("z ~ ."), table, groups="who", cv=cv)
    assert (folds_of(result).groupby(table.who).nunique() == 1).all()
    same = islay.cross_validate(islay.LinearRegression("z ~ a"), table, groups=table.who, cv=cv)
    assert result.error == pytest.approx(same.error)


@pytest.mark.parametrize(
    "form",
    [
        lambda days: days,
        lambda days: pd.to_datetime(days, unit="D"),
        lambda days: pd.to_datetime(days, unit="D").astype(str),
    ],
)
def test_time_ordered_folds_look_only_back(mixed, rng, form):
    days = rng.integers(0, 30, len(mixed))
    held = islay.cross_validate(LINE, mixed.assign(day=form(days)), ordered="day", cv=4).predictions
    for _, rows in held.groupby("fold"):
        earlier = mixed[days < days[rows.index].min()]
        assert_allclose(rows.prediction, LINE.fit(earlier).predict(mixed.loc[rows.index]))


def test_a_splitter_gets_the_rows_in_time_order(mixed):
    splitter = model_selection.TimeSeriesSplit(4)
    in_order = islay.cross_validate(LINE, mixed.sort_values("a"), cv=splitter)
    assert islay.cross_validate(LINE, mixed, cv=splitter, ordered="a").error == pytest.approx(in_order.error)


def test_a_rare_level_or_class_does_not_break_the_run(mixed):
    mixed.loc[0, ["g", "k", "y"]] = ["rare", 9, "Maybe"]
    result = islay.cross_validate(islay.KNNClassifier("y ~ a + g + factor(k + 1)"), mixed)
    assert result.predictions.loc[0, ["probability_Maybe", "truth"]].tolist() == [0, "Maybe"]
    assert "1 row had a level of 'g'" in str(result)
    assert "1 fold tested a class" in str(result)
    lone = islay.cross_validate(islay.LDA("I(b == 0) ~ a"), mixed.assign(b=range(len(mixed))))
    assert lone.predictions.prediction[0] == np.False_


def test_dropped_and_weightless_rows_keep_their_positions(mixed):
    mixed.loc[3, "a"], weights = np.nan, np.arange(len(mixed)) != 5
    model, pairs = islay.LinearRegression("z ~ a", missing="drop"), [(np.arange(10, 120), np.arange(10))]
    held = islay.cross_validate(model, mixed, sample_weight=1 * weights, cv=pairs).predictions
    assert held.index.tolist() == [0, 1, 2, 4, 6, 7, 8, 9]
    assert_allclose(held.prediction, model.fit(mixed[10:]).predict(mixed.loc[held.index]))
    with pytest.raises(islay.DataError, match=r"'a' has 1 missing value .* row 4 "):
        islay.cross_validate(LINE, mixed)


def test_every_kind_of_input_gives_the_same_error(mixed):
    X, wanted = mixed[["a", "b"]].to_numpy(), islay.cross_validate(LINE, mixed).error
    assert islay.cross_validate(LINE, pl.from_pandas(mixed)).error == pytest.approx(wanted)
    for matrix in (X, sparse.csr_array(X), X.tolist()):
        assert islay.cross_validate(islay.LinearRegression(), matrix, mixed.z).error == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cv": 1}, "cv must be"),
        ({"cv": 500}, "120 rows, too few for 500 folds"),
        ({"cv": [1, 2]}, "must hold pairs"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "tests a row which it trains on"),
        ({"cv": model_selection.GroupKFold()}, "GroupKFold cannot split"),
        ({"cv": model_selection.KFold}, r"KFold\(\)"),
        ({"cv": model_selection.ShuffleSplit(), "groups": "k"}, "separates the rows of a group"),
        ({"cv": model_selection.KFold(), "ordered": "a"}, "trains on later rows"),
        ({"metric": "auc"}, "no regression metric 'auc'"),
        ({"groups": "who"}, "lacks: 'who'"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"ordered": "g"}, "dates such as"),
        ({"ordered": True, "repeats": 2}, "neither groups nor repeats"),
    ],
)
def test_mistakes_are_named(mixed, options, words):
    with pytest.raises(islay.IslayError, match=words):
        islay.cross_validate(LINE, mixed, **options)


def test_a_metric_that_the_model_or_the_folds_cannot_give(mixed):
    with pytest.raises(islay.OptionError, match="probability=True"):
        islay.cross_validate(islay.SVMClassifier("y ~ a"), mixed, metric="log_loss")
    with pytest.raises(islay.DataError, match="No fold tests two classes"):
        islay.cross_validate(islay.LDA("y ~ a"), mixed, metric="auc", cv="loo")
