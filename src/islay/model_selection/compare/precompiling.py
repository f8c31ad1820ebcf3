"""On a new machine, a second core compiles the models that a comparison runs last."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from islay.catalog import MODELS, estimator_class
from islay.jit.background import compiling_in_background
from islay.model_selection.compare.candidates import Candidate
from islay.model_selection.learners.base import Params
from islay.runtime.job import Job

# These models make up about half of the compiling of a default comparison, which needs them in this order. Each has the
# options of some quick fits. An SVM works in single precision, and goes on in double if that does not converge.
_BACKGROUND_FITS: dict[str, list[Params]] = {
    "boosting": [{"n_estimators": 30, "max_bins": 255}],
    "knn": [{}],
    "svm": [{}, {"tol": 1e-9}],
}
# A table of this shape takes the routes through the compiled code that most real tables do.
_N_ROWS = 3000
_N_COLUMNS = 30


def precompiling(candidates: Sequence[Candidate], task: str, job: Job) -> AbstractContextManager[None]:
    """Return the context in which to run the candidates. This process starts on the first after the baseline."""
    later = {candidate.learner.short_name for candidate in candidates[2:]}
    names = [name for name in _BACKGROUND_FITS if name in later]
    return compiling_in_background(job.threads, fit_models, task, *names) if names else nullcontext()


def fit_models(task: str, *names: str) -> None:
    X = np.random.default_rng(0).normal(size=(_N_ROWS, _N_COLUMNS))
    y = X[:, 0] > 0 if task == "classification" else X[:, 0]
    for name in names:
        for params in _BACKGROUND_FITS[name]:
            estimator_class(MODELS[name].by_task[task])(**params).fit(X, y).predict(X)
