"""Shapley values, against their definition."""

import pickle
from io import StringIO
from itertools import product
from math import factorial
from warnings import catch_warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import islay
from islay.base.shapley import methods
from islay.catalog import ESTIMATORS
from islay.errors import DataError, OptionError

PREDICTORS = ["a", "b", "g", "h"]


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    n = 240
    frame = pd.DataFrame({"a": generator.normal(size=n), "b": generator.uniform(1, 3, n)})
    frame["g"], frame["h"] = generator.choice(list("pqr"), n), generator.random(n) < 0.5
    frame["y"] = frame.a * frame.b + 2 * (frame.g == "q") * frame.h + np.sin(3 * frame.b) + generator.normal(size=n)
    frame["two"] = np.where(frame.y > 0, "yes", "no")
    frame["three"] = pd.qcut(frame.y, 3, ["low", "mid", "high"]).astype(str)
    frame["count"] = generator.poisson(np.exp(frame.y / 4))
    return frame.set_axis(np.arange(n) + 100)


@pytest.fixture
def never_enumerates(monkeypatch):
    """Otherwise so few predictors would be exact by any model."""
    monkeypatch.setattr(methods, "_MAX_ENUMERATED_PREDICTORS", 0)


def brute_force(function, rows, background, names, weights=None):
    """Return the values and the baseline from the mean of every subset. `function` takes a DataFrame."""
    masks = np.array(list(product([False, True], repeat=len(names))))
    mask, row, other = np.indices((len(masks), len(rows), len(background))).reshape(3, -1)
    both = pd.concat([rows, background])
    mixed = {name: both[name].array[np.where(masks[mask, j], row, len(rows) + other)] for j, name in enumerate(names)}
    outputs = function(pd.DataFrame(mixed)).reshape(len(masks), len(rows), -1)
    means = dict(zip(map(tuple, masks), np.average(outputs, axis=2, weights=weights), strict=True))
    values = np.zeros((len(rows), len(names)))
    for known, j in product(means, range(len(names))):
        if not known[j]:
            chance = factorial(sum(known)) * factorial(len(names) - sum(known) - 1) / factorial(len(names))
            values[:, j] += chance * (means[(*known[:j], True, *known[j + 1 :])] - means[known])
    return np.column_stack([values, means[(False,) * len(names)]])


def score_of(model, label=None):
    if not hasattr(model, "classes_"):
        return model.predict
    method, index = getattr(model, "decision_function", None) or model.predict_proba, list(model.classes_).index(label)
    return lambda X: scores[:, index] if (scores := method(X)).ndim > 1 else scores * (2 * index - 1)


def assert_is_brute_force(model, rows, background, function=None, **options):
    values = model.explain(rows, background=background, **options)
    function = function or score_of(model, options.get("positive"))
    expected = brute_force(function, rows, background, list(values)[:-1], options.get("sample_weight"))
    assert values.is_exact
    assert not values.std_errors.to_numpy().any()
    np.testing.assert_allclose(values, expected, atol=1e-9)
    assert np.abs(expected[:, :-1]).max() > 1e-3


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_model_equals_brute_force(name, table):
    model = getattr(islay, name)()
    model.set_params(**{"n_estimators": 5} if "n_estimators" in model.get_params() else {})
    classifies = model._classifies
    y = np.where(table.a > 0, "yes", "no") if name == "MaximalMarginClassifier" else table["two" if classifies else "y"]
    X = table[["a", "b"] if name == "Loess" else PREDICTORS]
    assert_is_brute_force(model.fit(X, y), X[:3], X[3:9], **{"positive": "no"} if classifies else {})


TERMS = "ns(a, 3) + b * g + a:b:h + I(a / b)"
STRUCTURED = [
    (islay.LinearRegression(f"y ~ {TERMS}"), None),
    (islay.LinearRegression("y ~ (a + b + g + h)^2"), None),
    (islay.LogisticRegression("three ~ a * b + g + h"), "mid"),
    (islay.GLM("count ~ a + I(a^2) + g + h + offset(log(b))", family="poisson"), None),
    (islay.ElasticNetRegressor("y ~ a * b + g + h", alpha=0.05), None),
    (islay.ElasticNetRegressor("count ~ a + g + h + offset(log(b))", alpha=0.01, family="poisson"), None),
    (islay.ElasticNetClassifier("three ~ a + b + g * h", alpha=0.01), "mid"),
    (islay.PLS("y ~ a * b + g + h", n_components=2), None),
    (islay.SubsetRegression("y ~ a * b + g + h", size=3), None),
    (islay.LDA("three ~ a + b + g + h"), "low"),
    (islay.NaiveBayes("three ~ a + b + g + h"), "high"),
    (islay.SupportVectorClassifier("two ~ a + b + g + h", probability=True), "yes"),
    (islay.GAMRegressor("y ~ te(a, b, k=3) + s(b, by=g, k=4) + h"), None),
    (islay.GAMRegressor("y ~ s(b) + s(g, a, bs='re') + h"), None),
    (islay.GAMRegressor("count ~ s(a) + b + s(g, bs='re') + h", family="poisson"), None),
    (islay.GAMClassifier("two ~ s(a, k=4) + b * h + g"), "yes"),
    (islay.TreeClassifier("three ~ a + b + g + h"), "mid"),
    (islay.TreeRegressor("y ~ ns(a, 3) + b + log(b) + g + h"), None),
    (islay.RandomForestClassifier("three ~ a + b + g + h", n_estimators=9, min_samples_leaf=4), "mid"),
    (islay.RandomForestClassifier("two ~ a + b + g + h", n_estimators=9), "yes"),
    (islay.BoostingClassifier("three ~ a + b + g + h", n_estimators=9), "low"),
    (islay.BoostingClassifier("two ~ a + g + h + offset(b)", n_estimators=9), "no"),
    (islay.BoostingRegressor("I(100 * y) ~ a + g + h + offset(b)", n_estimators=9), None),
]


@pytest.mark.usefixtures("never_enumerates")
@pytest.mark.parametrize(("model", "label"), STRUCTURED, ids=str)
def test_sums_of_terms_and_trees_are_exact(model, label, table):
    assert_is_brute_force(model.fit(table), table[:4], table[4:11], positive=label, sample_weight=np.arange(1.0, 8))


@pytest.mark.usefixtures("never_enumerates")
@pytest.mark.parametrize(
    "model",
    [
        islay.GLM("count ~ a * b + g", family="poisson"),
        islay.BoostingRegressor("count ~ a + g + offset(log(b))", loss="poisson", n_estimators=9),
    ],
)
def test_a_log_link_is_exact_on_its_own_scale(model, table):
    model.fit(table)
    assert_is_brute_force(model, table[:3], table[3:9], lambda X: np.log(model.predict(X)), scale="link")
    np.testing.assert_allclose(model.explain(table[:3], table).sum(axis=1), model.predict(table[:3]))


def test_probabilities_and_columns_of_two_predictors_are_enumerated(table):
    model = islay.LogisticRegression("two ~ a + b + g").fit(table)
    assert_is_brute_force(model, table[:3], table[3:9], lambda X: model.predict_proba(X)[:, 1], scale="response")
    assert_is_brute_force(islay.TreeRegressor("y ~ I(a * b) + g").fit(table), table[:3], table[3:9])


@pytest.mark.usefixtures("never_enumerates")
@pytest.mark.filterwarnings("ignore::islay.UnseenLevelWarning")
@pytest.mark.parametrize(
    "model", [islay.LinearRegression("y ~ a * b + g + site"), islay.RandomForestRegressor("y ~ a + b + g + site")]
)
def test_blanks_and_rare_and_unseen_levels(model, table):
    sites = np.minimum(np.arange(len(table)) // 5, 30)
    table = table.assign(site=[f"s{site}" for site in sites], y=table.y + 3 * (sites % 3))
    table = table.assign(a=table.a.mask(table.index % 4 == 0), g=table.g.mask(table.index % 5 == 0))
    model.set_params(missing="impute", unseen="average").fit(table)
    rows = table[:6].assign(site=["new", "s1", None, "s30", "s2", "s9"], b=[np.nan, 1, 2, 3, 2, 1])
    assert_is_brute_force(model, rows, table[::23])


def test_trees_take_a_background_of_several_words_of_bits(table):
    model = islay.RandomForestRegressor("y ~ a + b + g + h", n_estimators=3).fit(table)
    for size in (1, 64, 65, 128, 200):
        assert_is_brute_force(model, table[-3:], table[:size])
    values = [model.set_params(n_jobs=n_jobs).explain(table, table) for n_jobs in (1, 2)]
    np.testing.assert_array_equal(*values)
    np.testing.assert_allclose(values[0][-3:], model.explain(table[-3:], table), atol=1e-12)


def test_a_path_may_have_more_predictors_than_a_word_has_bits():
    X, y = np.vstack([np.eye(70), np.zeros((70, 70))]), np.repeat([0.0, 1.0], 70)
    model = islay.TreeRegressor(min_samples_split=2, min_samples_leaf=1).fit(sparse.csr_array(X), y)
    rows = np.vstack([np.eye(70), np.ones(70)])
    # The tree gives 1 only to a row of zeros, so the columns that are not 0 share the loss equally.
    values = model.explain(sparse.csr_array(rows), np.zeros((1, 70)))
    np.testing.assert_allclose(values.iloc[:, :-1], -rows / rows.sum(axis=1, keepdims=True), atol=1e-12)


@pytest.mark.usefixtures("never_enumerates")
def test_sampled_values_add_up_and_state_their_errors_truly(table):
    model = islay.QDA("two ~ a + b + g + I(a * b * h)").fit(table)
    rows, background = table[:5], table[5:105]
    exact = brute_force(model.decision_function, rows, background, list(model.feature_names_in_))[:, :-1]
    runs = [model.explain(rows, background, n_permutations=128, random_state=seed) for seed in range(20)]
    assert not runs[0].is_exact
    assert "standard errors" in runs[0].notes[1]
    np.testing.assert_allclose(runs[0].sum(axis=1), model.decision_function(rows))
    np.testing.assert_allclose(runs[0][:1], model.explain(rows[:1], background, n_permutations=128))
    z = np.array([(run.iloc[:, :-1] - exact) / run.std_errors for run in runs])
    assert 0.75 < np.sqrt(np.mean(z**2)) < 1.4


def test_many_classes_explain_the_predicted_one(table):
    model = islay.RandomForestClassifier("three ~ a + b + g", n_estimators=5).fit(table)
    values = model.explain(table[:20], table)
    assert list(values.explained_class) == list(model.predict(table[:20]))
    np.testing.assert_allclose(values.sum(axis=1), model.predict_proba(table[:20]).max(axis=1))


def test_the_result_follows_the_table(table):
    renamed = table.rename(columns={"b": "baseline"})
    model = islay.LinearRegression("y ~ a + baseline + g").fit(renamed)
    values = model.explain(renamed[:5], renamed, max_background=10)
    assert list(values) == [*model.feature_names_in_, "(baseline)"]
    assert values.index.equals(table.index[:5])
    np.testing.assert_allclose(values["a"], model.coef_[0] * (table.a[:5] - table.a.mean()))
    in_polars = pl.DataFrame(renamed.to_dict("list"))
    np.testing.assert_allclose(model.explain(in_polars[:5], in_polars), values)
    assert pickle.loads(pickle.dumps(values)).notes == values.notes
    assert model.explain(renamed[:0], renamed).shape == (0, 4)
    assert islay.LinearRegression("y ~ 1").fit(table).explain(table[:2], table).shape == (2, 1)


def test_the_background_follows_the_fit_and_notes_say_how(table):
    table = table.assign(n=table["count"] + 1, a=table.a.mask(table.index == 110))
    model = islay.TreeRegressor("y ~ a + g", missing="drop", max_depth=3).fit(table, sample_weight="n")
    values, complete = model.explain(table[:3], table), table.dropna()
    np.testing.assert_allclose(values["baseline"], np.average(model.predict(complete), weights=complete.n))
    assert values.notes[2:] == ("The background is weighted by 'n'.", "The background leaves out 1 incomplete row.")
    assert "a sample of 50 of 239 rows" in model.explain(table[:3], table, max_background=50).notes[-1]


def test_mistakes_are_named(table):
    model = islay.LinearRegression("y ~ a + log(b - I(a > 99))").fit(table)
    with pytest.raises(OptionError, match="background=table"):
        model.explain(table)
    with pytest.raises(DataError, match="In the background: Column 'a' has 240 missing"):
        model.explain(table, table.assign(a=np.nan))
    with pytest.raises(OptionError, match="predicts a quantity"):
        model.explain(table, table, positive="yes")
    with pytest.raises(OptionError, match="row"):
        model.explain(table[:2], table).plot(2)
    with pytest.raises(OptionError, match="in place"), catch_warnings(action="ignore"):  # pandas deprecates it
        model.explain(table, table).sort_values("a", inplace=True)
    close = table.assign(b=table.a + table.b / 10)
    with pytest.raises(DataError, match="mix the predictors"):
        islay.LinearRegression("y ~ log(b - a)").fit(close).explain(close[:9], close)


def test_plots_draw_the_values_in_the_given_axes(table):
    table = table.rename(columns={"a": r"$\a$"})
    values = islay.LinearRegression().fit(table[[r"$\a$", "b", "g", "h"]], table.y).explain(table[:30], table)
    figure = Figure()
    one, many = figure.subplots(1, 2)
    assert values.plot(2, max_predictors=2, ax=one) is values.plot(ax=many) is figure
    figure.draw_without_rendering()
    widths = [bar.get_width() for bar in one.patches]
    assert sum(widths) == pytest.approx(values.iloc[2, :-1].sum())
    assert [label.get_text() for label in one.get_yticklabels()][-2:] == ["2 others", "this row"]
    assert many.get_yticklabels()[0].get_text() == r"$\a$"
    np.testing.assert_allclose(np.sort(many.collections[0].get_offsets()[:, 0]), np.sort(values[r"$\a$"]))


def test_a_predictor_without_effect_gets_0_and_overflow_is_refused(table):
    model = islay.LinearRegression("y ~ a + g + copy").fit(table := table.assign(copy=2 * table.a))
    assert not model.explain(table, table)["copy"].any()
    table = table.assign(copy=table.a + 1e-5 * table.y)
    model = islay.GLM("count ~ a + copy", family="poisson").fit(table)
    with pytest.raises(DataError, match="scale='link'"):
        model.explain(table, table)


def test_dask_rows_are_explained_lazily(table):
    model = islay.LinearRegression("y ~ a + g").fit(table)
    rows = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=2)
    np.testing.assert_allclose(model.explain(rows, table).compute(), model.explain(table, table), atol=1e-12)


def test_the_command_gives_the_librarys_values(run, mixed):
    run("fit data.csv 'g ~ a + b + y' --model lda -o m.islay")
    expected = islay.load("m.islay").explain(mixed, mixed)
    result = run("explain m.islay data.csv --keep k --keep a --plot all.png")
    printed = pd.read_csv(StringIO(result.out))
    assert list(printed) == ["k", "value_a", "explained_class", "a", "b", "y", "baseline"]
    np.testing.assert_allclose(printed[list(expected)], expected, atol=1e-12)
    assert "The values are exact." in result.err
    run("explain m.islay data.csv --background data.csv --row 3 --positive v --std-errors -o one.csv --plot one.svg")
    one = islay.load("m.islay").explain(mixed[2:3], mixed, positive="v")
    np.testing.assert_allclose(pd.read_csv("one.csv")[list(one)], one, atol=1e-12)
    assert "--row must be from 1 to 120" in run("explain m.islay data.csv --row 0", status=2).err


def test_the_command_takes_a_saved_model_of_an_array(run, mixed):
    X = mixed[["a", "b"]].to_numpy()
    model = islay.RandomForestRegressor(n_estimators=3).fit(X, mixed.z)
    model.save("m.islay")
    mixed[["g", "a", "b", "k"]].to_csv("rows.csv", index=False)
    printed = pd.read_csv(StringIO(run("explain m.islay rows.csv --keep g --weights k").out))
    np.testing.assert_allclose(printed.drop(columns="g"), model.explain(X, X, sample_weight=mixed.k), atol=1e-12)
