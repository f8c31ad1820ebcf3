"""Fitting an elastic net to training rows."""

import numpy as np
from scipy import sparse

from islay.design.folds import InnerFolds
from islay.design.training import StreamingTraining
from islay.elastic_net.path import PathFollower, Solution
from islay.elastic_net.records import CrossValidatedErrors, ElasticNetFit
from islay.elastic_net.settings import Objective, PathSettings
from islay.elastic_net.setup import Setup, set_up
from islay.linalg.triangular import overflow_error
from islay.runtime.job import Job, slices

_BLOCK_VALUES = 2_000_000


def fit_elastic_net(
    training: StreamingTraining, objective: Objective, settings: PathSettings, folds: InnerFolds | None, job: Job
) -> ElasticNetFit:
    """Follow the path, and return it with the chosen model. `folds` are None unless something is to be chosen."""
    setup = set_up(training, objective, folds, job)
    path, choice = PathFollower(setup, objective, settings, training.counts.used, job).follow()
    size = len(choice.coefs)

    def rows_of(solutions: list[Solution]) -> sparse.csr_array:
        return sparse.csr_array(_coefficients(np.vstack([each.dense(size) for each in solutions]), setup, objective))

    blocks = slices(len(path.solutions), _BLOCK_VALUES // ((1 + len(objective.factors)) * objective.loss.n_classes))
    validation = None
    if folds is not None:
        curves = np.array(settings.gammas), np.array(path.errors), np.array(path.standard_errors)
        validation = CrossValidatedErrors(folds.count, *curves)
    multiplier, total = setup.standardising.multiplier, float(setup.totals[0])
    coefficients = _coefficients(choice.coefs[None], setup, objective)
    if not (np.isfinite(coefficients).all() and np.isfinite(total * path.null_loss)):
        raise overflow_error()
    return ElasticNetFit(
        family=objective.loss.family,
        coefficients=coefficients,
        deviations=np.divide(1, multiplier, out=np.zeros(len(multiplier)), where=multiplier > 0),
        alphas=np.array(path.alphas),
        path=sparse.vstack([rows_of(path.solutions[block]) for block in blocks], "csr"),
        deviance_ratios=1 - np.array(path.losses) / path.null_loss if path.null_loss else np.zeros(len(path.losses)),
        chosen=choice.alpha_index,
        gamma=choice.gamma,
        validation=validation,
        null_deviance=2 * total * path.null_loss,
        deviance=2 * total * choice.loss,
        optimality_residual=float(choice.residual),
        converged=choice.converged,
    )


def _coefficients(coefs: np.ndarray, setup: Setup, objective: Objective) -> np.ndarray:
    """Return the intercepts and slopes in the design's units, with a row for each row of `coefs` and each class."""
    coefficients = setup.standardising.coefficients(objective.loss.by_class(coefs))
    coefficients[:, 0] += setup.y_center
    if (n_classes := objective.loss.n_classes) > 1:  # only the intercepts' differences matter, so they add up to 0
        coefficients[:, 0] -= np.repeat(coefficients[:, 0].reshape(-1, n_classes).mean(axis=1), n_classes)
    return coefficients
