"""A Dask DataFrame gives the results of the same rows in memory, on threads and on a cluster."""

import functools
import operator
import os
import pickle
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import islay
from islay.catalog import ESTIMATORS, estimator_class
from islay.data import sketches
from islay.runtime import memory
from tests.design.dask.alike import assert_alike

pytestmark = pytest.mark.xdist_group("cluster")

STREAMING = [
    islay.LDA("c ~ a + b + g"),
    islay.QDA("y ~ a + log(b) + flag"),
    islay.LinearRegression("scale(z) ~ ns(scale(a), 4) * h + poly(b, 3) + cut(b, 3) + factor(k) + I(2 * scale(k) > 0)"),
    islay.LinearRegression("z ~ bs(a, df=5) + step(x=b, quantiles=4) + piecewise(k, knots=2.5, degree=1) + g - 1"),
    islay.LogisticRegression("y ~ a * g + h + step(b, bins=3)"),
    islay.LogisticRegression("c ~ a + b", firth=True),
    islay.GAMRegressor("z ~ . - y - c - n - w"),
    islay.GAMRegressor("z ~ s(a, by=h) + h + te(log(b), k)", method="loocv"),
    islay.GAMRegressor("n ~ s(a, df=4) + g + offset(log(b))", family="poisson"),
    islay.GAMClassifier("c ~ s(a) + s(b) + g"),
]


@pytest.mark.parametrize("model", STREAMING, ids=lambda model: model.formula)
def test_merged_summaries_give_the_fit_in_memory(table, cut, model, client):
    table.loc[[0, 400], "a"] = np.nan
    frame, model = cut(table), clone(model).set_params(missing="drop")
    wanted = clone(model).fit(table, sample_weight=table.w)
    model.fit(frame, sample_weight=frame.w)
    assert_alike(model.summary().to_dict(), wanted.summary().to_dict())
    assert model.score(frame, sample_weight=frame.w) == pytest.approx(wanted.score(table, sample_weight=table.w))
    if hasattr(model, "aic_"):
        assert_allclose(model._solution.fingerprint, wanted._solution.fingerprint, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        islay.LinearRegression("z ~ . - y - c - n - w", max_levels=2),
        islay.LinearRegression("z ~ ns(a, 3) * h + cut(a, 2) + factor(k) + I(b * flag)"),
        islay.GAMClassifier("y ~ s(a, by=g, k=4) + g + s(when)"),
        islay.QDA("y ~ a + b + text_date"),
    ],
    ids=lambda model: model.formula,
)
def test_blanks_dates_and_ids_are_treated_as_in_memory(table, cut, model, rng):
    for name in ("a", "g", "k"):
        table[name] = table[name].mask(rng.random(len(table)) < 0.1)
    when = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 700, len(table)), unit="D")
    table = table.assign(when=when.where(table.index % 20 != 7), text_date=when[::-1].strftime("%Y-%m-%d"))
    table = table.assign(row_id=range(len(table)), name=[f"n{row}" for row in range(len(table))])
    table.loc[5, ["y", "z"]] = None
    frame, model = cut(table), clone(model).set_params(missing="impute", unseen="average")
    wanted = clone(model).fit(table, sample_weight=table.w)
    model.fit(frame, sample_weight=frame.w)
    assert_alike(model.summary().to_dict(), wanted.summary().to_dict())
    method = "predict_proba" if is_classifier(model) else "predict"
    used = table[table.w > 0]
    assert_allclose(getattr(model, method)(dd.from_pandas(used, 2)).compute(), getattr(wanted, method)(used), atol=1e-6)


def test_a_long_table_starts_from_the_same_sample_and_no_row_comes_back(client, cut, rng):
    X = pd.DataFrame(rng.normal(size=(60_000, 2)), columns=["a", "b"])
    table, sizes, gather = X.assign(y=np.sin(X.a) + X.b > rng.logistic(size=len(X))), [], client.gather

    def measured(*arguments, **options):
        results = gather(*arguments, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    client.gather = measured
    for model in (islay.LogisticRegression("y ~ ."), islay.QDA("y ~ ."), islay.GAMClassifier("y ~ s(round_a) + b")):
        table["round_a"] = table.a.round(1)
        assert_allclose(
            clone(model).fit(cut(table)).predict_proba(table), model.fit(table).predict_proba(table), atol=1e-9
        )
    assert 0 < max(sizes) < 10_000


def test_separation_is_named(table, cut):
    table.loc[table.g == "w", "y"] = "No"
    for model in (islay.LogisticRegression("y ~ a + g"), islay.GAMClassifier("y ~ s(a) + g")):
        with pytest.warns(islay.SeparationWarning, match="no row with 'g' = 'w' is 'Yes'"):
            model.fit(cut(table))


@pytest.mark.parametrize("model", [islay.LinearRegression("y ~ ns(x, 6)"), islay.GAMRegressor("y ~ s(x)")], ids=repr)
def test_knots_from_a_sketch_are_near_and_the_summary_says_so(cut, rng, model, tmp_path):
    x = rng.lognormal(size=3 * sketches.MAX_EXACT_VALUES)
    table = pd.DataFrame({"x": x, "y": np.log1p(x) + rng.normal(size=len(x))})
    wanted = clone(model).fit(table).predict_interval(table[:2000])
    assert (np.abs(model.fit(cut(table)).predict(table[:2000]) - wanted.fit) < 0.1 * wanted.link_se).all()
    model.save(tmp_path / "m")
    assert "come from a sketch" in str(islay.load(tmp_path / "m").summary())


def test_the_sketch_of_distinct_values_discounts_repeats_across_partitions(rng):
    parts = [np.r_[np.zeros(50_000), rng.exponential(size=150_000).round(5)] for _ in range(6)]
    sketch = functools.reduce(operator.add, (sketches.DistinctSketch.of(part, np.ones(len(part))) for part in parts))
    distinct, shares = np.unique(parts), np.linspace(0, 1, 10)
    assert not sketch.is_exact
    assert_allclose(np.searchsorted(distinct, np.quantile(sketch.values, shares)) / len(distinct), shares, atol=2e-3)


@pytest.mark.parametrize("name", sorted(ESTIMATORS.keys() - {"MaximalMarginClassifier"}))
def test_every_model_fits_and_predicts_lazily_in_order(table, cut, name):
    model = estimator_class(name)()
    model.set_params(formula=("c" if is_classifier(model) else "z") + " ~ a + b + g")
    table.index, reads = table.index[::-1], []
    frame = cut(table).map_partitions(lambda part: (reads.append(1), part)[1], meta=table[:0])
    wanted = clone(model).fit(table)
    model.fit(frame)
    for method in ("predict", "predict_proba", "decision_function", "predict_interval"):
        if hasattr(model, method):
            reads.clear()
            lazy = getattr(model, method)(frame)
            assert not reads
            assert_allclose(found := lazy.compute(), getattr(wanted, method)(table), atol=1e-9)
            assert_array_equal(found.index, table.index)


def test_y_may_be_a_series_and_columns_need_no_names(table, cut):
    frame = cut(table[["a", "b", "y"]])
    model = islay.LDA().fit(frame[["a", "b"]].rename(columns={"a": 0, "b": 1}), frame.y)
    assert_array_equal(model.predict(frame[["a", "b"]]).compute(), islay.LDA("y ~ a + b").fit(table).predict(table))


def tasks_run(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


def test_trees_pairs_and_folds_spread_with_the_same_result(client, table, rng):
    table["c"] = rng.integers(0, 3, len(table))
    frame = dd.from_pandas(table, 1)
    before = tasks_run(client)
    islay.KNNClassifier("c ~ a + b + g").fit(frame)
    gathering = (tasks_run(client) - before).sum()
    for model, method, pieces in (
        (islay.RandomForestClassifier("c ~ a + b + g", n_estimators=40), "predict_proba", 7),
        (islay.SVMClassifier("c ~ a + b + g", C=100), "decision_function", 3),
    ):
        before = tasks_run(client)
        assert_array_equal(*(getattr(clone(model).fit(rows), method)(table) for rows in (frame, table)))
        assert (tasks_run(client) - before).sum() >= gathering + pieces
    before, options = tasks_run(client), {"models": ["lda", "knn"], "cv": 4}
    assert_array_equal(*(islay.compare("y ~ a + g", rows, **options).table.error for rows in (frame, table)))
    assert_array_equal(*(islay.tune(islay.SVMRegressor("z ~ a"), rows, cv=2).table.error for rows in (frame, table)))
    assert (tasks_run(client) - before).sum() >= 3 * 4 + 8


def test_killing_a_worker_changes_nothing(client, table, tmp_path):
    def read(number, is_fatal):
        """On the fit's third pass, so that results are in flight."""
        with (tmp_path / f"{is_fatal}-{number}").open("a") as visits:
            visits.write(".")
            is_time = is_fatal and number == 5 and visits.tell() == 3
        if is_time:
            os.kill(os.getpid(), signal.SIGKILL)
        return table[100 * number : 100 * number + 100]

    processes = set(client.run(os.getpid).values())
    calm, killed = (
        islay.GAMClassifier("y ~ s(a) + g").fit(dd.from_map(read, range(9), args=[is_fatal], meta=table[:0]))
        for is_fatal in (False, True)
    )
    assert_array_equal(killed.predict_proba(table), calm.predict_proba(table))
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != processes


def test_a_model_that_needs_every_row_says_so_first(table, cut, monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda: 1e5)
    for start in (islay.KNNClassifier("y ~ a + b").fit, lambda frame: islay.compare("y ~ a + b", frame)):
        with pytest.raises(
            islay.DataError, match=r"needs all 900 rows in memory.*naive Bayes and GAMs fit a partition"
        ):
            start(cut(table))


def test_invalid_values_are_named_with_their_partition(table):
    table.loc[451, "a"] = np.nan
    frame = dd.from_pandas(table, 2)
    with pytest.raises(islay.DataError, match=r"partition 1 .*'a' has 1 missing value .* row 2 "):
        islay.LDA("y ~ a").fit(frame)
    with pytest.raises(islay.DataError, match=r"partition 1 .*has not seen: 'w'"):
        islay.LDA("y ~ b + g").fit(table[table.g != "w"]).predict(frame).compute()
    with pytest.raises(islay.DataError, match="has no rows"):
        islay.LDA("y ~ b").fit(frame[frame.b < 0])
    with pytest.raises(islay.DataError, match="Dask Series with the same partitions"):
        islay.LDA().fit(frame[["b"]], table.y)
    with pytest.raises(islay.DataError, match="Unknown label type"):
        islay.LDA("z ~ b").fit(frame)
