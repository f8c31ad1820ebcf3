"""The choice, its intervals and its verdict, on tables that can mislead them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import KFold, ShuffleSplit

import islay
from islay.catalog import MODELS
from tests.reference import r_table


@pytest.mark.filterwarnings("ignore::islay.errors.UnseenLevelWarning")
@pytest.mark.parametrize(("name", "response"), [("stackoverflow", "Remote"), ("lending_club", "Class")])
def test_a_rare_class_gets_a_model_that_ranks_the_rows(name, response):
    table = r_table("modeldata", name)
    result = islay.compare(f"{response} ~ .", table[::2], models=["lda", "tree", "boosting"], cv=5)
    assert islay.assess(result.best, table[1::2]).metrics["auc"] > 0.65


def test_a_few_missing_values_leave_no_model_out():
    result = islay.compare("species ~ .", r_table("palmerpenguins", "penguins"), cv=5)
    assert result.left_out == {}
    assert result.validations.keys() > {name for name, kind in MODELS.items() if kind.run_order and kind.classification}
    assert str(result).count("Values are missing") == 1


@pytest.mark.parametrize("folds", [{"ordered": "t"}, {"groups": "quarter"}])
def test_the_baseline_is_fitted_in_each_fold(rng, folds):
    t, x = np.arange(600), rng.normal(size=600)
    table = pd.DataFrame({"t": t, "quarter": t // 150, "x": x, "y": 0.02 * t + 2 * x + rng.normal(size=600) / 2})
    result = islay.compare("y ~ x", table, models=["linear"], **folds)
    constant = islay.cross_validate(islay.LinearRegression("y ~ 1"), table, metric="rmse", **folds)
    assert_allclose(result.validations["baseline"].fold_errors, constant.fold_errors)
    assert result.best_name == "linear"


def test_a_stray_label_costs_every_model_the_same(rng):
    x = rng.normal(size=101)
    y = np.append(np.where(2 * x[:100] + rng.normal(size=100) > 0, "a", "b"), "stray")
    result = islay.compare(None, x[:, None], y, models=["logistic", "lda", "svm"])
    assert all(cv.predictions.probability_stray[100] == 0 for cv in result.validations.values())
    assert (result.left_out, result.table.model.iloc[-1]) == ({}, "baseline")
    assert result.best_name != "baseline"


@pytest.mark.parametrize("options", [{}, {"metric": "mse"}, {"metric": "mse", "cv": 5}, {"metric": "mse", "cv": "loo"}])
def test_skewed_fold_errors_do_not_hide_a_win_in_every_fold(options):
    for x in [np.r_[1:100, 1000.0], *(np.random.default_rng(seed).lognormal(0, 1.5, 100) for seed in range(8))]:
        result = islay.compare(None, x[:, None], 2 * x + np.sin(x), models=["linear"], **options)
        assert result.best_name == "linear"
        assert result.table.lower[1] > 0
        assert "chance" not in result.verdict


def test_one_outlying_fold_does_not_make_a_simpler_model_tie(rng):
    x = np.append(rng.uniform(-1, 1, 199), 1000)
    result = islay.compare(None, x[:, None], x.clip(-1, 1) + rng.normal(size=200) / 4, models=["linear", "knn"])
    assert result.best_name == "knn"


@pytest.mark.parametrize(
    ("formula", "table"),
    [
        ("progression ~ .", lambda: islay.read_table("example:diabetes")),
        ("price ~ .", lambda: r_table("modeldata", "Sacramento")),
    ],
)
def test_one_paired_rule_is_behind_the_choice_the_table_and_the_verdict(formula, table):
    result = islay.compare(formula, table(), models=["linear", "gam", "tree", "knn", "forest"])
    ranking = result.table.set_index("model")
    differences = np.array(
        [cv.fold_errors - result.validations[ranking.index[0]].fold_errors for cv in result.validations.values()]
    )
    assert (ranking.margin <= 1.02 * np.sqrt((1 / 10 + 1 / 9) * differences.var(axis=1, ddof=1))).all()
    tied = ranking[ranking.difference <= ranking.margin]
    assert result.best_name == next(name for name in ("linear", "gam", "tree", "knn", "forest") if name in tied.index)
    assert (tied.lower <= 0).all()
    assert ranking.error[result.best_name] < 1.05 * ranking.error.min()
    assert ("no more flexible model does better" in result.verdict) <= (result.best_name == ranking.index[0])


def test_the_verdict_claims_only_what_was_tried(rng):
    X = rng.normal(size=(300, 2))
    result = islay.compare(None, X, X[:, 0] * X[:, 1], models=["linear"])
    assert result.best_name == "baseline"
    assert result.verdict.startswith("Only linear ran")
    assert "no relationship" not in result.verdict


def test_a_splitter_may_shuffle_its_rows(mixed):
    result = islay.compare("z ~ a + b", mixed, models=["forest"], cv=ShuffleSplit(3, random_state=0))
    assert result.best_name == "forest"


@pytest.mark.parametrize("cv", [None, KFold(5, shuffle=True, random_state=0)])
@pytest.mark.parametrize("n_columns", [1, 4])
def test_exact_copies_do_not_pass_for_skill(rng, cv, n_columns):
    X, y = np.tile(rng.normal(size=(150, n_columns)), (2, 1)), np.tile(rng.integers(0, 2, 150), 2)
    result = islay.compare(None, X, y, models=["knn"], metric="error", cv=cv)
    assert result.validations["knn"].error > 0.38
    assert "150 of the rows are exact copies" in str(result)


@pytest.mark.parametrize("noise", [0, 0.2])
def test_rows_that_are_equal_by_chance_are_left_alone(rng, noise):
    X = rng.integers(0, 3, (600, 3))
    y = (X.sum(axis=1) % 2 == 0) ^ (rng.random(600) < noise)
    result = islay.cross_validate(islay.KNNClassifier(n_neighbors=1), X, y)
    assert result.error < noise + 0.05
    assert "copies" not in str(result)


def test_rows_of_one_shop_are_not_copies_though_its_attributes_repeat(rng):
    shop = rng.integers(0, 40, 2000)
    table = pd.DataFrame({"shop": shop.astype(str), "area": rng.normal(size=40)[shop]})
    table["y"] = rng.random(2000) < rng.random(40)[shop]
    for rows in (table, table[:200]):
        result = islay.cross_validate(islay.TreeClassifier("y ~ shop + area"), rows)
        assert "copies" not in str(result)
        assert result.metrics["auc"] > 0.65


def test_a_group_for_each_row_lets_copies_be_separated(rng):
    X, y = np.tile(rng.normal(size=(150, 3)), (2, 1)), np.tile(rng.integers(0, 2, 150), 2)
    assert islay.cross_validate(islay.KNNClassifier(n_neighbors=1), X, y, groups=np.arange(300)).error < 0.15


@pytest.mark.parametrize("name", ["tree", "knn", "bagging"])
def test_probabilities_of_zero_do_not_hand_the_choice_to_the_baseline(name):
    result = islay.compare("cultivar ~ .", islay.read_table("example:wine"), models=[name], cv=5)
    assert result.best_name == name
    assert result.validations[name].error < 0.5
    assert result.validations[name].metrics["accuracy"] > 0.8


def test_a_tuned_tree_is_not_pruned_to_a_stump_or_to_a_constant(iris):
    assert islay.tune(islay.TreeClassifier("species ~ ."), iris).best.score(iris) > 0.95
    table = r_table("modeldata", "stackoverflow")
    assert islay.assess(islay.tune(islay.TreeClassifier("Remote ~ ."), table).best, table).metrics["auc"] > 0.65


@pytest.mark.parametrize(
    ("model", "n_votes"),
    [
        (islay.TreeClassifier(max_depth=3), None),
        (islay.KNNClassifier(n_neighbors=7), 7),
        (islay.RandomForestClassifier(n_estimators=9), 9),
    ],
)
def test_smoothing_adds_votes_in_the_proportions_of_the_classes(rng, model, n_votes):
    X, y = rng.normal(size=(90, 2)), np.repeat([0, 1, 2], [50, 30, 10])
    X += y[:, None]
    plain, smooth = clone(model).fit(X, y), clone(model).set_params(smoothing=0.5).fit(X, y)
    counts = np.reshape(n_votes or plain.nodes_.rows[plain.apply(X)].to_numpy(), (-1, 1))
    expected = (counts * plain.predict_proba(X) + 0.5 * np.array([5, 3, 1]) / 9) / (counts + 0.5)
    keeps_class = expected.argmax(axis=1) == plain.predict(X)
    assert_allclose(smooth.predict_proba(X), np.where(keeps_class[:, None], expected, plain.predict_proba(X)))
    heavy = clone(model).set_params(smoothing=1000).fit(X, y)
    assert heavy.predict_proba(X).argmax(axis=1).tolist() == plain.predict(X).tolist()


@pytest.mark.parametrize("cv", ["loo", 10])
def test_f1_and_the_pr_auc_do_not_depend_on_the_size_of_the_folds(cv):
    table = r_table("MASS", "Pima.tr")
    result = islay.cross_validate(islay.LDA("type ~ ."), table, cv=cv)
    probability = result.predictions.probability_Yes
    assert_allclose(result.metrics["pr_auc"], average_precision_score(table.type == "Yes", probability))
    assert_allclose(result.metrics["f1"], f1_score(table.type == "Yes", probability > 0.5))


def test_a_leak_shows_on_a_short_table():
    cars = r_table("datasets", "mtcars")
    result = islay.compare("mpg ~ .", cars.assign(kpl=0.425 * cars.mpg), models=["tree"])
    assert result.notes[0].startswith("Likely leak: 'kpl' alone")


def test_the_ranking_the_tuning_figure_and_the_saved_model_have_one_setting(mixed):
    for name in ("knn", "forest", "svm"):
        result = islay.compare("z ~ a + b + g", mixed, models=[name], cv=3)
        settings = result.tunings[name].best_params
        assert result.best.get_params() | settings == result.best.get_params()
        assert result.table.settings[0] == ", ".join(f"{option}={value:g}" for option, value in settings.items())


def test_a_default_grid_is_extended_past_a_best_value_at_its_end(rng):
    X = rng.uniform(-1, 1, (400, 1))
    y = np.sin(18 * X[:, 0]) + rng.normal(size=400) / 10
    result = islay.compare(None, X, y, models=["svm"], cv=3)
    assert result.best.gamma > 4
    assert result.table.error[0] < 0.15


@pytest.mark.parametrize(
    ("response", "disguise"),
    [
        ("y", lambda table: table.y.map({"Yes": "closed", "No": "open"})),
        ("y", lambda table: table.b.where(table.y == "Yes")),
        ("y", lambda table: table.z),
        ("z", lambda table: np.exp(table.z)),
    ],
)
def test_the_response_in_disguise_is_named_as_a_likely_leak(mixed, response, disguise):
    table = mixed.assign(status=disguise(mixed))
    (note,) = (
        note
        for note in islay.compare(f"{response} ~ a + g + status", table, models=["tree"], cv=3).notes
        if "leak" in note
    )
    assert "'status' alone predicts" in note
    assert "leak" not in str(islay.compare(f"{response} ~ a + g", table, models=["tree"], cv=3))


@pytest.mark.parametrize("model", ["svc", "svm", "margin", islay.SVMClassifier(kernel="linear")], ids=str)
def test_every_model_that_is_returned_gives_probabilities(iris, model):
    rows = iris[:100]
    best = islay.compare("species ~ .", rows, models=[model], metric="error", cv=3).best
    assert (best.predict_proba(rows).argmax(axis=1) == (rows.species == "versicolor")).all()
    assert_allclose(best.predict_proba(rows).sum(axis=1), 1)
