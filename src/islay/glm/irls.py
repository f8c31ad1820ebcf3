"""Penalised iteratively reweighted least squares (IRLS), and its warm start, for GLMs and GAMs alike.

IRLS minimises loss(beta) + beta' S beta / 2, where the loss is half the deviance and S is a fixed penalty: none, a
ridge, or a GAM's smoothing penalty. Near given coefficients the loss is about a quadratic, the working model, with the
score Z' u and the information Z' W Z. Here Z is the design, u holds minus the derivative of each row's loss in its
linear predictor, and W holds the IRLS weights. Minimising the working model is the weighted least squares problem of
the textbooks (Wood 2017, chapters 3 and 6), and is a step of Newton's method. Only those sums are kept, never a working
response, so a step costs one pass over the rows and no memory that grows with them.

The caller supplies the working models, and so decides the family, the design and the coordinates of beta.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import linalg

from islay.design.rows import Rows
from islay.linalg import newton

NOT_COMPUTED = np.empty(0)
_SAMPLING_INTERVAL = 16  # a warm start uses about one row in so many

Hint = TypeVar("Hint")


class WorkingModel(NamedTuple):
    """The loss at beta + step is about loss - score . step + step' information step / 2, without the penalty.

    `log_det_gradient` is the gradient in beta of log det(information + S), which is not 0 because the IRLS weights
    move with the fit. Only a GAM's REML criterion needs it. If a GAM has absorbed random effects, `information` is that
    of the other coefficients, which come first, and `absorbed` holds the rest of it.
    """

    beta: np.ndarray
    loss: float
    score: np.ndarray
    information: np.ndarray
    log_det_gradient: np.ndarray = NOT_COMPUTED
    absorbed: Any = None

    def in_units_of(self, unit: float) -> "WorkingModel":
        return self._replace(loss=self.loss / unit, score=self.score / unit, information=self.information / unit)


WorkingModelAt = Callable[[np.ndarray, bool], WorkingModel]
"""One pass over the rows, at given coefficients. If the second argument is false it may leave out the information."""


class IrlsResult(NamedTuple):
    model: WorkingModel  # at the last coefficients, and with its information unless the options spare it
    n_steps: int
    converged: bool


def irls(
    working_model_at: WorkingModelAt,
    start: WorkingModel,
    options: newton.NewtonOptions,
    penalty: np.ndarray | None = None,
    hessian_guess: np.ndarray | None = None,
) -> IrlsResult:
    """Minimise the penalised loss, shortening any step that does not lower it.

    `penalty` is S. A `hessian_guess`, which includes S, serves for the first steps if `start` has no information.
    """

    def evaluate(step: np.ndarray, with_hessian: bool) -> newton.Iterate:
        """Return the penalised loss and its derivatives at `step` from the start."""
        model = start
        if step.any() or (with_hessian and not start.information.size):
            model = working_model_at(start.beta + step, with_hessian)
        loss, score = model.loss, model.score
        hessian = model.information if model.information.size else None
        if penalty is not None:
            penalty_gradient = penalty @ model.beta
            loss, score = loss + penalty_gradient @ model.beta / 2, score - penalty_gradient
            hessian = None if hessian is None else hessian + penalty
        return newton.Iterate(step, loss, score, hessian, model)

    with np.errstate(over="ignore", invalid="ignore"):  # a step may overflow, and is then halved
        last, n_steps, converged = newton.minimise(evaluate, np.zeros(len(start.beta)), options, hessian_guess)
    return IrlsResult(last.extra, n_steps, bool(converged))


def is_positive_definite(matrix: np.ndarray) -> bool:
    """Whether Cholesky's method succeeds. For A - B, this says that A is more information than B in every direction."""
    return not linalg.lapack.dpotrf(matrix)[1]


class Subsample(NamedTuple):
    rows: Rows
    fraction: float  # of the table's rows


def sample_size(rows: Rows, min_rows: int) -> int:
    """Return how many rows a warm start should use, if its model needs `min_rows`."""
    return max(rows.count // _SAMPLING_INTERVAL, min_rows)


def draw_subsample(rows: Rows, n_rows: int) -> Subsample:
    sample = rows.sample(n_rows)
    return Subsample(sample, sample.count / rows.count)


def warm_start(
    sample: Subsample,
    fit_sample: Callable[[Subsample], tuple[np.ndarray, Hint] | None],
    working_model_at: WorkingModelAt,
    null_loss: float,
) -> tuple[WorkingModel, Hint] | None:
    """Return the whole table's working model at a subsample's estimate, which spares the first few passes.

    `fit_sample` gives the estimate and a hint for the full fit, such as a Hessian or smoothing parameters, or None if
    it fails. The estimate is also discarded if it fits the whole table no better than the null model, whose loss is
    `null_loss`. That happens when only the subsample is separated.
    """
    if (estimate := fit_sample(sample)) is None:
        return None
    beta, hint = estimate
    model = working_model_at(beta, False)
    return (model, hint) if model.loss < null_loss else None
