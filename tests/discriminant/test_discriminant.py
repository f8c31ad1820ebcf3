"""LDA and QDA against MASS, and against the book's formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import confusion_matrix, roc_auc_score

import islay
from tests.reference import Case, case_names

BOTH = pytest.mark.parametrize("estimator", [islay.LDA, islay.QDA])
EVERY = slice(None)
SETUPS = {
    "default": ("default ~ balance + student", EVERY, EVERY, None),
    "default_p1": ("default ~ balance", EVERY, EVERY, None),
    "smarket": ("Direction ~ Lag1 + Lag2", slice(998), slice(998, None), None),
    "iris": ("Species ~ .", EVERY, EVERY, None),
    "iris_priors": ("Species ~ .", slice(125), EVERY, [0.2, 0.1, 0.7]),
    "fgl": ("type ~ .", EVERY, EVERY, None),
}


@pytest.mark.parametrize("name", [name for name in case_names("lda_") + case_names("qda_") if "loo" not in name])
def test_against_mass(name):
    case, (formula, train, test, priors) = Case(name), SETUPS[name[4:]]
    table, values = case.in_level_order(), case.values
    model = getattr(islay, name[:3].upper())(formula, priors=priors).fit(table[train])
    rows, truth = table.iloc[values["at_rows"]], table[formula.split()[0]]
    in_formula_order = np.argsort([formula.find(name.split("1 ")[0]) for name in model.design_names_], kind="stable")
    case.check(prior=model.priors_, means=model.means_[:, in_formula_order], posterior=model.predict_proba(rows))
    case.check(confusion=confusion_matrix(model.predict(table[test]), truth[test]))
    if name.startswith("lda"):
        scalings = model.scalings_[in_formula_order]
        signs = np.sign(scalings[0] * values["scaling"][0])
        case.check(scaling=scalings * signs, scores=model.transform(rows) * signs)
        case.check(proportion_of_trace=model.explained_variance_ratio_)
    else:
        case.check(log_det=np.linalg.slogdet(model.covariance_)[1])
    if "auc" in values:
        posterior, is_yes = model.predict_proba(table)[:, 1], truth == model.classes_[1]
        case.check(
            auc=roc_auc_score(is_yes, posterior),
            **{"confusion_threshold_0.2": confusion_matrix(posterior > 0.2, is_yes)},
        )
    if "boundary" in values:
        case.check(boundary=optimize.brentq(lambda balance: model.decision_function([[balance]])[0], 1000, 2600))


@pytest.mark.parametrize("name", ["lda_iris_loo", "qda_iris_loo"])
def test_leave_one_out_against_mass(name):
    case = Case(name)
    model = getattr(islay, name[:3].upper())("Species ~ .").fit(case.table)
    posteriors = model.leave_one_out_proba(case.table)
    predicted = model.classes_[posteriors.argmax(axis=1)]
    case.check(posterior=posteriors[case.values["at_rows"]], confusion=confusion_matrix(predicted, case.table.Species))
    case.check(wrong_rows=np.flatnonzero(predicted != case.table.Species))
    with pytest.raises(islay.DataError, match="the very rows"):
        model.leave_one_out_proba(case.table[1:])


@BOTH
@pytest.mark.parametrize("shrinkage", [None, 0.3])
def test_leave_one_out_equals_refitting(rng, estimator, shrinkage):
    X, y, weights = rng.normal(size=(30, 3)), np.arange(30) % 3, rng.integers(1, 3, 30)
    model = estimator(shrinkage=shrinkage).fit(X, y, weights)
    amount, target = shrinkage or 0, estimator().fit(X, y, weights).covariance_ * np.eye(3)
    for row in range(5):
        refit = estimator().fit(X, y, weights - (np.arange(30) == row))
        covariances = np.broadcast_to((1 - amount) * refit.covariance_ + amount * target, (3, 3, 3))
        densities = [
            stats.multivariate_normal.logpdf(X[row], *normal) for normal in zip(refit.means_, covariances, strict=True)
        ]
        assert_allclose(model.leave_one_out_proba(X, y, weights)[row], softmax(densities + np.log(model.priors_)))


def test_the_books_divisors():
    X, y = [[0], [2], [4], [5], [7]], [0, 0, 0, 1, 1]
    lda, skewed = islay.LDA().fit(X, y), islay.LDA(priors=pd.Series({1: 0.9, 0: 0.1})).fit(X, y)
    assert_allclose([lda.covariance_[0, 0], lda.coef_[0, 0], skewed.coef_[0, 0]], [10 / 3, 1.2, 1.2])
    posteriors = [model.predict_proba([[5]])[0, 1] for model in (lda, islay.QDA().fit(X, y), skewed)]
    assert_allclose(posteriors, [0.6888042, 0.6934097, 0.9676177], rtol=1e-7)
    assert_allclose(lda.decision_function([[5]]), 5 * lda.coef_[0] + lda.intercept_)


@BOTH
def test_the_scores_are_the_books(iris, estimator):
    X = iris.drop(columns="species").to_numpy()
    model = estimator().fit(X, iris.species)
    for k, (mean, prior) in enumerate(zip(model.means_, model.priors_, strict=True)):
        if estimator is islay.LDA:
            expected = (X - mean / 2) @ np.linalg.solve(model.covariance_, mean)
        else:
            expected = stats.multivariate_normal.logpdf(X, mean, model.covariance_[k]) + 2 * np.log(2 * np.pi)
        assert_allclose(model.discriminant_scores(X)[:, k], expected + np.log(prior), atol=1e-9)


def test_a_near_tie_is_not_random():
    model = islay.LDA().fit([[0], [2], [4], [6]], [0, 0, 1, 1])
    assert model.predict(np.full((200, 1), 3 + 1e-6)).all()


@pytest.mark.parametrize(
    "X", [[[3], [3], [8], [8]], np.c_[[0, 0, 0, 1, 1, 1], [1, 2, 4, 1, 3, 4]], [[0.1]] * 3 + [[0.7]] * 3]
)
def test_a_column_that_is_constant_within_classes(X):
    y = np.arange(len(X)) >= len(X) / 2
    with pytest.warns(islay.IslayWarning, match="tell classes apart without error: 'x0'"):
        assert islay.LDA().fit(X, y).score(X, y) == 1
    assert islay.LDA(shrinkage="auto").fit(X, y).score(X, y) == 1


def test_a_singular_covariance_names_the_class_and_columns(iris):
    with pytest.raises(
        islay.DataError, match=r"class 'Tabl' is singular. It has 9 of the 10 rows.*constant there: 'K'"
    ):
        islay.QDA("type ~ .").fit(Case("lda_fgl").table)
    with pytest.raises(islay.DataError, match="explained by earlier columns: 'total'"):
        islay.QDA("species ~ .").fit(iris.assign(total=iris.petal_width + iris.sepal_width))
    with pytest.raises(islay.DataError, match=r"class 'virginica' is singular. It has 1 of"):
        islay.QDA("species ~ .").fit(iris[:101])


def test_collinear_columns_against_mass(iris, tmp_path):
    """MASS 7.3-66: `predict(lda(Species ~ ., table), new)`. The new rows' totals are not their sums."""
    table = iris.assign(total=iris.petal_width + iris.sepal_width)
    islay.LDA("species ~ .").fit(table).save(tmp_path / "lda.islay")
    model, new = islay.load(tmp_path / "lda.islay"), table.assign(total=table.total + 0.5).iloc[[70, 133]]
    assert_allclose(model.predict_proba(new)[:, 1], [0.201930524816, 0.667903235740], rtol=1e-9)
    assert_allclose(np.abs(model.scalings_[-1]), [0.156208189868, 0.970285979839], rtol=1e-9)
    assert "'total'" in str(model.summary())
    without_total = islay.LDA("species ~ .").fit(iris)
    assert_allclose(model.leave_one_out_proba(table), without_total.leave_one_out_proba(iris), atol=1e-9)


def test_more_columns_than_rows_take_the_pseudo_inverse(rng):
    X, y = rng.normal(size=(12, 20)) * np.geomspace(0.01, 100, 20), np.arange(12) % 2
    with pytest.warns(islay.IslayWarning, match="ignores directions in which the classes differ"):
        model = islay.LDA().fit(X, y)
    means = np.array([X[y == k].mean(axis=0) for k in (0, 1)])
    covariance = np.cov(X - means[y], rowvar=False, ddof=2)
    std = np.sqrt(covariance.diagonal())
    inverse = np.linalg.pinv(covariance / std / std[:, None], rcond=1e-10)
    assert_allclose(model.coef_[0], inverse @ ((means[1] - means[0]) / std) / std, rtol=1e-8)


@BOTH
def test_nearly_collinear_columns_keep_their_digits(rng, estimator):
    """Posteriors do not change if the columns are replaced by combinations of them."""
    y = np.arange(600) % 3
    X = rng.normal(size=(600, 5)) + y[:, None]
    mixed = np.c_[X[:, 0], X[:, 0] + 1e-6 * X[:, 1], X[:, 2:]]
    expected = estimator().fit(X, y).predict_proba(X)
    assert_allclose(estimator().fit(mixed, y).predict_proba(mixed), expected, atol=1e-7)


@BOTH
def test_shrinkage_copes_with_more_columns_than_rows(rng, estimator):
    y = np.arange(2030) % 2
    X = (rng.normal(size=(2030, 60)) + 0.7 * y[:, None]) * np.geomspace(1e-6, 1e6, 60)
    X[:, 5] = 4
    model = estimator(shrinkage="auto").fit(X[:30], y[:30])
    assert np.min(model.shrinkage_) > 0.5
    assert model.score(X[30:], y[30:]) > 0.9


@BOTH
@pytest.mark.parametrize("shrinkage", [None, "auto"])
@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1e9, 0), (1e-170, 0), (1e170, 0), (1, 1e9)])
def test_units_do_not_matter(iris, estimator, shrinkage, unit, shift):
    X, model = (10 * iris.drop(columns="species").to_numpy()).round(), estimator(shrinkage=shrinkage)
    changed = X * [unit, 1, 1, 1] + [shift, 0, 0, 0]
    assert_allclose(
        clone(model).fit(changed, iris.species).predict_proba(changed),
        model.fit(X, iris.species).predict_proba(X),
        atol=1e-6,
    )


@BOTH
@pytest.mark.parametrize(("classes", "spread"), [(3, 0.5), (20, 1e5)])
def test_many_blocks_give_numpys_moments(rng, estimator, classes, spread):
    y = np.sort(rng.integers(0, classes, 60_000))
    X, weights = rng.normal(size=(60_000, 12)) + spread * rng.normal(size=(classes, 12))[y], rng.integers(1, 4, 60_000)
    one, two = (estimator(n_jobs=jobs).fit(X, y, weights) for jobs in (1, 2))
    covariances = [np.cov(X[y == k].T, fweights=weights[y == k]) for k in range(classes)]
    pooled = np.average(covariances, axis=0, weights=np.bincount(y, weights) - 1)
    assert_allclose(one.covariance_, pooled if estimator is islay.LDA else covariances, atol=1e-10)
    assert_array_equal(one.covariance_, two.covariance_)


@pytest.mark.parametrize("priors", [[0.5, 0.5], [0.5, 0.6, 0.1], {"setosa": 1}, "equal"])
def test_wrong_priors(iris, priors):
    with pytest.raises(islay.OptionError, match="priors must"):
        islay.LDA("species ~ .", priors=priors).fit(iris)


@BOTH
def test_the_three_figures(iris, estimator):
    model = estimator("species ~ petal_length").fit(iris)
    x, density = model.plot(iris).axes[0].lines[0].get_data()
    assert_allclose(density, stats.norm.pdf(x, model.means_[0, 0], model.covariance_.ravel()[0] ** 0.5) / 3)

    model = estimator("species ~ petal_length + petal_width").fit(iris)
    offsets = model.plot().axes[0].lines[2].get_xydata() - model.means_[2]
    covariance = np.broadcast_to(model.covariance_, (3, 2, 2))[2]
    assert_allclose((offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1), stats.chi2.ppf(0.95, 2))

    axes = estimator("species ~ .").fit(iris).plot(iris).axes[0]
    assert axes.get_xlabel() == "LD1 (99.1% of trace)"
    assert_allclose(axes.collections[-1].get_offsets(), islay.LDA("species ~ .").fit_transform(iris))
