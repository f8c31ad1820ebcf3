import time
from itertools import combinations, pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import islay
from islay.subsets import best
from tests.reference import Case, case_names

METHODS = ["best", "forward", "backward"]


@pytest.mark.parametrize("name", case_names("subset_"))
def test_leaps(name):
    case = Case(name)
    values, table = case.values, case.table.dropna()
    model = islay.SubsetRegression(values["formula"], method=values["method"], cv=np.arange(len(table)) % 5)
    path = model.fit(table, sample_weight=values["weights"]).path_table()[1:]
    case.check(coef=model.coefficient_path()[values["names"]][1:])
    case.check(**{key: path[key] for key in ("r_squared", "adjusted_r_squared", "cp", "bic", "cv_error")})
    assert model.size_ == np.argmin(values["cv_error"]) + 1
    for criterion, losses in (("cp", path.cp), ("bic", path.bic), ("adjr2", -path.adjusted_r_squared)):
        assert (
            model.set_params(criterion=criterion).fit(table, sample_weight=values["weights"]).size_ == losses.idxmin()
        )


@pytest.fixture
def table(rng):
    """Correlated numbers, of which `e` is the sum of two others, and two factors."""
    numbers = rng.normal(size=(90, 4)) @ (np.eye(4) + 0.6 * rng.normal(size=(4, 4)))
    table = pd.DataFrame(numbers, columns=list("abcd")).eval("e = a + c")
    table = table.assign(g=rng.choice(list("uvw"), 90), h=rng.choice(list("pqrs"), 90))
    return table.assign(y=table.a * (table.g == "v") + table.b * table.c + 0.3 * table.d + rng.normal(size=90))


FORMULA = "y ~ a * g + b * c + ns(d, df=3) + e + h + I(a^2) + b:h"


def rss_of_terms(model, table):
    """Return a function that gives the RSS of some of the model's terms, and the labels of all."""
    X = islay.FormulaTransformer(model.formula).fit_transform(table)
    spans = {label: span for label, span, _ in model._fitted.design.term_columns()}

    def rss(terms):
        Z = np.column_stack([np.ones(len(X)), *(X[:, spans[term]] for term in terms)])
        return np.square(table.y.to_numpy() - Z @ np.linalg.lstsq(Z, table.y.to_numpy())[0]).sum()

    return rss, list(spans)


def has_margins(terms):
    return all(part in terms for term in terms for part in term.split(":"))


@pytest.mark.parametrize("hierarchical", [True, False])
def test_no_subset_of_terms_beats_the_best(table, hierarchical):
    model = islay.SubsetRegression(FORMULA, criterion="bic", hierarchical=hierarchical).fit(table)
    rss, labels = rss_of_terms(model, table)
    lowest = [
        min(rss(terms) for terms in combinations(labels, size) if has_margins(terms) or not hierarchical)
        for size in range(len(labels) + 1)
    ]
    assert_allclose(model.path_table().rss, lowest)
    assert_allclose(model.path_table().terms.map(rss), lowest)
    assert model.path_table().terms.map(has_margins).all() == hierarchical
    for limit in (1, 2, 6):
        assert_allclose(model.set_params(max_size=limit).fit(table).path_table().rss, lowest[: limit + 1])


@pytest.mark.parametrize("method", METHODS[1:])
def test_each_step_is_the_best_one(table, method):
    model = islay.SubsetRegression(FORMULA, method=method, criterion="aic").fit(table)
    (rss, labels), subsets = rss_of_terms(model, table), [set(terms) for terms in model.path_table().terms]
    subsets = subsets if method == "forward" else subsets[::-1]
    for before, after in pairwise(subsets):
        steps = [step for label in labels if len(step := before ^ {label}) == len(after) and has_margins(step)]
        assert after in steps
        assert rss(after) == pytest.approx(min(map(rss, steps)))


def test_nearly_dependent_columns_are_dropped_in_the_order_of_their_t_values(rng):
    X, y = rng.normal(size=(60, 1)) + 4e-7 * rng.normal(size=(60, 25)), rng.normal(size=60)
    subsets = islay.SubsetRegression(method="backward", criterion="aic").fit(X, y).path_table().terms
    table = pd.DataFrame(X).add_prefix("x")
    for smaller, larger in pairwise(subsets):
        tests = islay.LinearRegression().fit(table[list(larger)], y).coefficient_table()[1:]
        assert set(larger) - set(smaller) == {tests.term[tests.p_value.idxmax()]}


def test_copies_of_columns_come_last_and_do_not_slow_the_search(rng, monkeypatch):
    X, y = rng.normal(size=(200, 20)), rng.normal(size=200)
    expected = islay.SubsetRegression(criterion="cp").fit(X, y).path_table()
    monkeypatch.setattr(best, "_MAX_OPERATIONS", best._OPERATIONS_PER_CALL)
    found = islay.SubsetRegression(criterion="cp").fit(np.c_[X, 5 - 2 * X, np.ones(200)], y).path_table()
    assert found.terms[:21].equals(expected.terms)
    assert found.terms.map(len).tolist() == list(range(42))
    assert_allclose(found.rss, expected.rss[np.minimum(np.arange(42), 20)])


def test_a_search_that_is_paused_often_finds_the_same_subsets(rng, monkeypatch):
    X, y = rng.normal(size=(80, 18)).cumsum(axis=1), rng.normal(size=80)
    expected = islay.SubsetRegression(criterion="cp").fit(X, y).path_table()
    monkeypatch.setattr(best, "_OPERATIONS_PER_CALL", 500)
    assert islay.SubsetRegression(criterion="cp").fit(X, y).path_table().equals(expected)
    monkeypatch.setattr(best, "_MAX_OPERATIONS", 5000)
    with pytest.raises(islay.DataError, match="would take too long"):
        islay.SubsetRegression().fit(X, y)


def test_a_hopeless_search_is_refused_long_before_its_limit(rng, monkeypatch):
    X, budgets, search = rng.normal(size=(500, 45)), [], best.search_loops.search_subsets
    monkeypatch.setattr(best.search_loops, "search_subsets", lambda *given: budgets.append(given[-1]) or search(*given))
    monkeypatch.setattr(best, "_OPERATIONS_BEFORE_FORECAST", 0)
    monkeypatch.setattr(best, "_MAX_OPERATIONS", 2e9)
    with pytest.raises(islay.DataError, match="would take too long"):
        islay.SubsetRegression().fit(X, X.sum(axis=1) + rng.normal(size=500))
    assert sum(budgets) < best._MAX_OPERATIONS / 10


@pytest.mark.parametrize("max_size", [6, None])
def test_a_forecast_leaves_a_feasible_search_as_it_was(rng, monkeypatch, max_size):
    table = pd.DataFrame(rng.normal(size=(150, 6)), columns=list("abcdey")).assign(g=rng.choice(list("uvw"), 150))
    model = islay.SubsetRegression("y ~ (a + b + c + d + e + g)^2", criterion="cp", max_size=max_size)
    expected = model.fit(table).path_table()
    monkeypatch.setattr(best, "_OPERATIONS_BEFORE_FORECAST", 0)
    monkeypatch.setattr(best, "_OPERATIONS_PER_CALL", 5000)
    assert model.fit(table).path_table().equals(expected)


@pytest.mark.parametrize("formula", ["y ~ a + g + h", "y ~ 0 + a + b + g", "y ~ poly(I(a + 100), 3, raw=TRUE) + b"])
@pytest.mark.parametrize("method", METHODS)
def test_all_the_terms_are_least_squares(table, rng, formula, method):
    weights = rng.uniform(0.5, 2, len(table))
    line = islay.LinearRegression(formula).fit(table, sample_weight=weights)
    model = islay.SubsetRegression(formula, method=method, size=len(line.term_tests())).fit(
        table, sample_weight=weights
    )
    assert_allclose(model.predict(table), line.predict(table), atol=1e-7)
    assert_allclose([model.intercept_, *model.coef_], [line.intercept_, *line.coef_], 1e-6)


def test_the_error_curve_is_that_of_selecting_without_each_fold(table):
    folds, formula = np.arange(len(table)) % 3, "y ~ a * g + b * c + h"
    model = islay.SubsetRegression(formula, cv=folds, criterion="1se").fit(table)
    by_fold = [
        [
            np.square(out.y - islay.SubsetRegression(formula, size=size).fit(table.drop(out.index)).predict(out)).mean()
            for size in range(8)
        ]
        for _, out in table.groupby(folds)
    ]
    errors, standard_errors = np.mean(by_fold, axis=0), np.std(by_fold, axis=0, ddof=1) / np.sqrt(3)
    assert_allclose(model.path_table()[["cv_error", "cv_standard_error"]].T, [errors, standard_errors])
    assert model.size_ == np.argmax(errors <= errors.min() + standard_errors[errors.argmin()])


def test_noise_in_a_wide_table_is_not_taken_for_signal(rng):
    X, responses = rng.normal(size=(40, 300)), rng.normal(size=(5, 40))
    model = islay.SubsetRegression(method="forward")
    means = sum(model.fit(X, y).path_table()[["r_squared", "cv_error"]] for y in responses) / 5
    assert means.r_squared[10] > 0.9
    assert means.cv_error[10] > 1.3 * means.cv_error[0]
    y = responses[0] + 4 * X[:, 7] - 4 * X[:, 200]
    assert model.set_params(method="best", max_size=2).fit(sparse.csr_array(X), y).terms_.tolist() == ["x7", "x200"]


def test_copies_of_a_row_are_held_out_together(rng):
    X, y = np.tile(rng.normal(size=(40, 25)), (3, 1)), np.tile(rng.normal(size=40), 3)
    errors = islay.SubsetRegression(method="forward").fit(X, y).path_table().cv_error
    assert errors[15] > 1.5 * errors[0]


def test_the_groups_of_outer_folds_stay_together_in_the_inner_ones(rng):
    groups = np.arange(120) % 40
    X, y = rng.normal(size=(40, 25))[groups] + rng.normal(size=(120, 25)) / 100, rng.normal(size=40)[groups]
    model = islay.SubsetRegression(method="forward")
    assert model.fit(X, y).size_ > 10
    assert islay.tune(model, X, y, grid={"criterion": ["1se"]}, groups=groups, cv=2).best.size_ < 3


@pytest.mark.parametrize("criterion", ["cv", "cp", "bic", "adjr2"])
@pytest.mark.parametrize("method", METHODS)
def test_an_exact_fit_has_only_its_own_terms_and_the_first_of_two_copies(rng, method, criterion):
    X = rng.normal(size=(70, 30))
    X[:, 9], X[:, 5] = 3 * X[:, 2], 7
    model = islay.SubsetRegression(method=method, criterion=criterion, cv=3).fit(X, X[:, 2] - X[:, 20])
    assert model.terms_.tolist() == ["x2", "x20"]


@pytest.mark.parametrize("formula", ["y ~ a + b + g + h", "y ~ a + c + e + g"], ids=["grams", "roots"])
def test_partitions_give_the_fit_in_memory(table, formula):
    expected = islay.SubsetRegression(formula).fit(table)
    found = islay.SubsetRegression(formula).fit(dd.from_pandas(table, npartitions=4))
    assert_allclose(found.path_table().cv_error, expected.path_table().cv_error)
    assert_allclose(found.coef_, expected.coef_)


def test_too_many_predictors_are_refused_at_once(rng):
    X, y = rng.normal(size=(500, 120)), rng.normal(size=500)
    start = time.process_time()
    with pytest.raises(islay.DataError, match=r"too many predictors.*120 terms.*method='forward'.*max_size=4"):
        islay.SubsetRegression().fit(X, y)
    assert time.process_time() - start < 1


def test_with_few_rows_only_small_subsets_are_searched(rng):
    X = rng.normal(size=(20, 40))
    model = islay.SubsetRegression(cv=2).fit(X, X[:, 3] + rng.normal(size=20) / 10)
    assert "the search stopped at 5 terms" in str(model.summary())
    with pytest.raises(islay.DataError, match="too many predictors"):
        model.set_params(max_size=12).fit(X, X[:, 3])


@pytest.mark.parametrize(
    ("options", "n_rows", "message"),
    [
        ({"method": "backward"}, 8, "Backward selection needs more rows"),
        ({"criterion": "cp", "max_size": 2}, 8, "needs more rows than coefficients"),
        ({"criterion": "bic"}, 8, "or give a max_size"),
        ({"size": 8}, 90, "only 7 terms"),
        ({"size": 3, "max_size": 2}, 90, "above max_size"),
        ({"criterion": "aic", "weight_type": "sampling"}, 90, "no meaning with sampling weights"),
    ],
)
def test_what_cannot_apply_is_refused(table, options, n_rows, message):
    with pytest.raises(islay.IslayError, match=message):
        islay.SubsetRegression("y ~ .", **options).fit(table[:n_rows], sample_weight=np.ones(n_rows))


def test_the_summary_and_the_plot(table):
    model = islay.SubsetRegression(FORMULA).fit(table)
    summary = model.summary().to_dict()
    assert [set(row) for row in summary["tables"]["coefficients"]] == [{"term", "estimate"}] * (
        model.support_.sum() + 1
    )
    assert "p_value" not in str(summary)
    assert "p-values would overstate" in summary["notes"][0]
    curve, inclusion = model.plot().axes
    assert_allclose(curve.lines[0].get_ydata().astype(float), model.path_table().cv_error)
    is_chosen = inclusion.images[0].get_array()[:, model.size_] > 0
    assert {label.get_text() for label in np.array(inclusion.get_yticklabels())[is_chosen]} == set(model.terms_)
    assert model.plot(table, axes="a").axes[0].get_xlabel() == "a"


def test_they_are_compared_only_if_listed(table):
    names = ["subset", "pcr", "pls"]
    assert {*islay.compare("y ~ a + b + g", table, models=names, cv=3).table.model} > {*names}
    assert all(islay.catalog.MODELS[name].run_order is None for name in names)
