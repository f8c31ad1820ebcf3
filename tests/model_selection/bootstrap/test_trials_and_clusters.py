"""The bootstrap of GLMs with trials and offsets, and of models with clusters."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin

import islay
from islay import GLM, LinearRegression
from islay.errors import DataError
from tests.reference import r_table


def everything(model):
    return np.r_[model.intercept_, model.coef_, np.diag(model.vcov()), model.deviance_, model.df_residual_, model.aic_]


def resampled_rows(table):
    """Return the rows of each of five resamples, which depend only on the seed and the number of rows."""
    n_rows = len(table)
    y = np.arange(n_rows)
    result = islay.bootstrap(RowCounter(n_rows), y[:, None], y, statistic=lambda fit: fit.counts_, n_resamples=5)
    return [np.repeat(np.arange(n_rows), counts) for counts in result.replicates.to_numpy(int)]


class RowCounter(RegressorMixin, BaseEstimator):
    def __init__(self, n_rows):
        self.n_rows = n_rows

    def fit(self, X, y):
        self.counts_ = np.bincount(np.asarray(y, int), minlength=self.n_rows)
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.parametrize(
    ("formula", "family", "weights"),
    [
        ("cbind(Menarche, Total - Menarche) ~ Age", "binomial", None),
        ("I(Menarche / Total) ~ Age", "binomial", "Total"),
        ("Menarche ~ Age + offset(log(Total))", "poisson", None),
        ("is_large ~ Age", "binomial", None),
    ],
)
def test_a_replicate_is_the_fit_to_the_resampled_rows(formula, family, weights):
    table = r_table("MASS", "menarche")
    table["is_large"] = np.where(table["Total"] > 105, "yes", "no")
    model = GLM(formula, family=family, positive="no" if "is_large" in formula else None)
    result = islay.bootstrap(model, table, sample_weight=weights, statistic=everything, n_resamples=5)
    wanted = [everything(model.fit(table.iloc[rows], sample_weight=weights)) for rows in resampled_rows(table)]
    assert_allclose(result.replicates, wanted, 1e-6)
    assert_allclose(everything(result.model), everything(model.fit(table, sample_weight=weights)), 1e-6)
    assert result.summary().facts["weight_type"] == ("trials" if weights else None)


def test_frequencies_of_grouped_rows_are_drawn_and_their_trials_are_not():
    table = r_table("MASS", "menarche").assign(n=np.arange(25) % 3 + 1)
    model = GLM("cbind(Menarche, Total - Menarche) ~ Age", family="binomial")
    result = islay.bootstrap(
        model, table, sample_weight="n", statistic=lambda fit: [fit.df_residual_, fit.intercept_], n_resamples=5
    )
    assert (result.replicates.iloc[:, 0] == table["n"].sum() - 2).all()
    assert_allclose(everything(result.model), everything(model.fit(table, sample_weight="n")), 1e-6)


def test_clusters_are_drawn_whole_and_each_copy_is_a_cluster():
    table, model = r_table("datasets", "ChickWeight"), LinearRegression("weight ~ Time", cluster="Chick")

    def statistic(fit):
        return [fit.coef_[0], fit.summary().facts["clusters"]]

    result = islay.bootstrap(model, dd.from_pandas(table, 2), statistic=statistic, n_resamples=20)
    by_groups = islay.bootstrap(LinearRegression("weight ~ Time"), table, groups="Chick", n_resamples=20)
    assert_allclose(result.replicates.iloc[:, 0], by_groups.replicates["Time"])
    assert (result.replicates.iloc[:, 1] == 50).all()
    with pytest.raises(DataError, match="needs a cluster"):
        islay.bootstrap(model, table.assign(Chick=table["Chick"].where(table.index > 0)))


def test_a_fitted_model_keeps_its_weights():
    diabetes = islay.read_table("example:diabetes").assign(w=lambda table: 1.5 + table.index % 3)
    model = islay.LinearRegression("progression ~ bmi").fit(diabetes, sample_weight="w")
    assert islay.bootstrap(model, diabetes, n_resamples=5).table.estimate[1] == pytest.approx(model.coef_[0])
    with pytest.raises(islay.DataError, match="same sample_weight"):
        islay.bootstrap(model.fit(diabetes, sample_weight=diabetes.w.to_numpy()), diabetes, n_resamples=5)
