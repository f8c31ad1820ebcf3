"""The penalised linear models in a comparison, and the models that a wide table leaves out."""

import numpy as np
import pandas as pd
import pytest

import islay
from islay.model_selection.compare import compare_models


def test_the_lasso_wins_on_a_wide_table_with_few_real_effects(rng):
    X = rng.normal(size=(60, 250))
    y = 3 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=60)
    result = islay.compare(None, X, y, cv=3)
    assert result.best_name == "lasso"
    assert set(np.argsort(-abs(result.best.coef_))[:2]) == {0, 1}
    assert result.left_out.keys() == {"linear", "gam", "bagging"}
    assert "250 predictor columns for 60 rows" in result.left_out["linear"]
    assert "did not finish" not in result.verdict


class StartedError(Exception):
    """Carries the names of the models that a comparison was about to run."""


@pytest.fixture
def models_run(monkeypatch):
    def stop(_, candidates, job):
        raise StartedError({candidate.name for candidate in candidates})

    def names(*arguments, **options):
        with pytest.raises(StartedError) as raised:
            islay.compare(*arguments, **options)
        return raised.value.args[0]

    monkeypatch.setattr(compare_models.Scheduler, "run", stop)
    return names


def test_what_counts_as_wide(models_run, rng):
    X, y = rng.normal(size=(61, 1200)), np.arange(61) % 2
    assert {"logistic", "qda", "gam", "lasso", "ridge"} <= models_run(None, X[:, :30], y)
    nearly_square = models_run(None, X[:60, :30], y[:60])
    assert nearly_square.isdisjoint({"logistic", "qda", "gam"})
    assert {"lda", "boosting", "lasso", "ridge"} <= nearly_square
    assert models_run(None, X, y).isdisjoint({"lda", "boosting", "tree", "knn"})
    assert "logistic" in models_run(None, X[:60, :30], y[:60], np.full(60, 5))  # each row stands for five
    factors = pd.DataFrame(rng.integers(0, 12, (60, 3)), columns=list("abc")).astype(str).assign(y=y[:60])
    assert "logistic" not in models_run("y ~ .", factors)


def test_a_model_that_is_asked_for_runs_on_a_wide_table(models_run, rng):
    X, y = rng.normal(size=(40, 30)), np.arange(40) % 2
    assert models_run(None, X, y, models=["logistic", "lasso"]) == {"baseline", "logistic", "lasso"}
    assert "qda" in models_run(None, X, y, grids={"qda": {"shrinkage": [0.5]}})


def test_estimators_are_named_by_their_penalty(mixed):
    models = [islay.ElasticNetRegressor(alpha=0.1, l1_ratio=ratio) for ratio in (1, 0, 0.2)]
    result = islay.compare("z ~ a + b", mixed, models=models, cv=3)
    assert result.validations.keys() == {"lasso", "ridge", "elastic_net", "baseline"}


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_the_penalised_models_take_the_family_and_the_offset(family, mixed, rng):
    table = mixed.assign(n=rng.poisson(mixed.b * np.exp(mixed.a / 2) * rng.gamma(5, 0.2, len(mixed))))
    result = islay.compare("n ~ a + offset(log(b))", table, family=family, models=["ridge"], cv=3)
    assert (result.best.family, result.best.l1_ratio) == ("poisson", 0)
    one, two = result.best.predict(pd.DataFrame({"a": [0, 0], "b": [1, 2]}))
    assert two == pytest.approx(2 * one)
