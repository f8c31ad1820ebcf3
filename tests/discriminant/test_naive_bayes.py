"""Naive Bayes against e1071, and against its definition."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from sklearn.base import clone

import islay
from tests.reference import Case, case_names

DENSITIES = ["normal", "kernel"]


@pytest.fixture
def gaps(mixed, rng):
    return mixed.assign(a=mixed.a.mask(rng.random(120) < 0.2), g=mixed.g.mask(rng.random(120) < 0.2))


@pytest.mark.parametrize("name", case_names("bayes_"))
def test_tables_and_posteriors_are_those_of_e1071(name):
    case = Case(name)
    table = case.table.fillna({"AirBags": "None", "Exer": "None"})  # pandas reads this level as missing
    model = islay.NaiveBayes(case.values["formula"], laplace=case.values["laplace"])
    model.fit(table.dropna(subset=case.values["formula"].split()[0]))
    case.check(priors=model.priors_, posterior=model.predict_proba(table.iloc[case.values["at"]]))
    assert model.tables_.keys() == case.values["tables"].keys()
    case.check(case.values["tables"], **model.tables_)


def test_kernel_densities_have_rs_bandwidths():
    case = Case("kernel_bayes")
    model = islay.NaiveBayes("type ~ glu + ped + age", density="kernel").fit(case.table)
    bandwidths = [table.bandwidth for table in model.tables_.values()]
    case.check(bandwidths=bandwidths, posterior=model.predict_proba(case.table.iloc[case.values["at"]]))


def test_the_posterior_is_the_prior_times_each_known_predictors_density(gaps):
    model = islay.NaiveBayes("y ~ a + b + g", laplace=2, priors={"No": 0.9, "Yes": 0.1}).fit(gaps)
    scores = []
    for prior, (_, own) in zip([0.9, 0.1], gaps.groupby("y"), strict=True):
        logs = [stats.norm.logpdf(gaps[name], own[name].mean(), own[name].std()) for name in "ab"]
        logs.append(np.log(gaps.g.map((own.g.value_counts() + 2) / (own.g.count() + 6)).to_numpy(float)))
        scores.append(np.log(prior) + np.nansum(logs, axis=0))
    assert_allclose(model.predict_proba(gaps), softmax(scores, axis=0).T)


@pytest.mark.parametrize("density", DENSITIES)
def test_blanks_and_unseen_levels_leave_the_priors(gaps, density):
    model = islay.NaiveBayes("y ~ a + g", density=density, unseen="average", priors=[0.3, 0.7]).fit(gaps)
    with pytest.warns(islay.UnseenLevelWarning):
        assert_allclose(model.predict_proba(pd.DataFrame({"a": np.nan, "g": [None, "new"]})), [[0.3, 0.7]] * 2)
    with pytest.raises(islay.DataError, match="has not seen"):
        model.set_params(unseen="raise").fit(gaps).predict({"a": 0, "g": "new"})


@pytest.mark.parametrize("density", DENSITIES)
def test_dask_and_frequencies_give_the_fit_to_repeated_rows(gaps, density):
    model, table = islay.NaiveBayes("y ~ a + b + g + flag", density=density), gaps.sort_values("y")
    expected = clone(model).fit(table.loc[table.index.repeat(table.k)]).predict_proba(gaps)
    for rows in (table, dd.from_pandas(table, 4, sort=False)):
        assert_allclose(model.fit(rows, sample_weight="k").predict_proba(gaps), expected, rtol=1e-7)


@pytest.mark.parametrize("density", DENSITIES)
def test_units_and_the_scale_of_sampling_weights_do_not_matter(gaps, density):
    model = islay.NaiveBayes("y ~ a + c + g", density=density, laplace=1)
    table = gaps.assign(c=np.where(gaps.y == "Yes", 2.0, gaps.k))
    expected = model.fit(table, sample_weight=table.b).decision_function(table)
    rescaled = table.assign(a=table.a * 1e-9, c=table.c * 1e9 + 5e9)
    assert_allclose(model.fit(rescaled, sample_weight=table.b / 77).decision_function(rescaled), expected, rtol=1e-6)


@pytest.mark.parametrize("density", DENSITIES)
def test_a_class_with_too_few_values_borrows_from_all_the_rows(density):
    x = np.array([1, 2, 6, 4, 4, 9, np.nan])
    table = pd.DataFrame({"x": x, "same": 3.0, "g": [*"uvuuvu", None], "y": list("aaabbcd")})
    model = islay.NaiveBayes("y ~ x + same + g", density=density).fit(table)
    assert_allclose(model.tables_["x"]["mean"], [3, 4, 9, np.nanmean(x)])
    assert_allclose(model.tables_["x"]["std"], [np.sqrt(7), np.nanstd(x) / np.sqrt(2), np.nanstd(x), np.nanstd(x)])
    assert_allclose(model.tables_["g"].loc["d"], [4 / 6, 2 / 6])
    assert [note.split(": ")[1].split(".")[0] for note in model.summary().notes] == ["'same'", "'x'", "'g'"]
    assert model.predict_proba({"x": 40, "same": 3, "g": "u"})[0, 1] > 0.99  # only its density has a floor


def test_kernel_densities_find_two_peaks_and_keep_normal_tails(rng):
    y = np.arange(2000) % 2
    X = np.where(y, rng.choice([-2, 2], 2000) + rng.normal(0, 0.3, 2000), rng.normal(0, 2, 2000))[:, None]
    normal, kernel = (islay.NaiveBayes(density=density).fit(X, y) for density in DENSITIES)
    assert normal.score(X, y) < 0.6 < 0.75 < kernel.score(X, y)
    assert_allclose(kernel.decision_function([[-50], [1e6]]), normal.decision_function([[-50], [1e6]]))


def test_too_many_kernel_densities_are_refused(rng):
    with pytest.raises(islay.DataError, match="20,002 kernel densities"):
        islay.NaiveBayes(density="kernel").fit(rng.normal(size=(6, 10_001)), [0, 1] * 3)


def test_the_plot_shows_the_predictors_that_differ_most(gaps, rng):
    noise = pd.DataFrame(rng.normal(size=(120, 12))).add_prefix("noise")
    table = pd.concat([noise, gaps[["z", "y"]].assign(h=gaps.y + "!")], axis=1)
    figure = islay.NaiveBayes("y ~ .").fit(table).plot(table)
    assert [axes.get_xlabel() for axes in figure.axes][7:] == ["z", "h"]
    assert np.trapezoid(*figure.axes[7].lines[0].get_data()[::-1]) == pytest.approx(1, abs=0.01)


def test_the_command_fits_and_predicts(run, mixed):
    assert "Bandwidths" in run("fit data.csv 'y ~ a + g' --model naive_bayes --set density=kernel -o m.islay").out
    run("predict m.islay data.csv --proba -o out.csv")
    expected = islay.NaiveBayes("y ~ a + g", density="kernel").fit(mixed).predict_proba(mixed)
    assert_allclose(pd.read_csv("out.csv").iloc[:, -2:], expected)
