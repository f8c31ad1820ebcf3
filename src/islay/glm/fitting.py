"""Fitting a GLM by maximum likelihood, with a ridge, or by Firth's method. Logistic regression is one case.

The loss is half the deviance, and a working model is the loss with its score and information at given coefficients,
which it calls `beta`. An equation is one linear predictor: K classes have K - 1, and any other response has one.

1. The columns Z = [1, X - center] are whitened, which makes them orthonormal. The coefficients of Z are theta, of the
   shape (n_equations, n_columns), and those of the whitened columns are the flat vector gamma, on which IRLS works. In
   gamma, the information per unit of weight is about the rows' mean IRLS weight in every direction, so thresholds on it
   are free of units.
2. IRLS starts from the constant fit (the null model), or in a long table from the fit to a subsample.
3. If classes are separated, the likelihood has no maximum (Albert and Anderson 1984). The sign of this is information
   that vanishes in some direction. `separation` then finds the directions in which theta runs away, and the
   covariance is given for the other directions only. Firth's (1993) penalty or a ridge prevents separation.
4. Counts and proportions are separated if, say, all the counts of a level are 0. The sign is the same, and the
   directions are those of a logistic regression on classes that stand for the responses.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from islay.design.rows import Rows
from islay.errors import DataError
from islay.glm import irls
from islay.glm.families import BaselineMultinomial, Binomial, Family, UnivariateFamily
from islay.glm.irls import IrlsResult, Subsample, WorkingModel
from islay.glm.links import LOG
from islay.glm.objective import GlmObjective, each_equation
from islay.glm.predictor import LinearPredictor
from islay.glm.separation import as_classes, complete_separation_loss, find_separation_directions, totals_of_classes
from islay.glm.starting import MIN_LONG_ROWS, information_exceeds, starting_point, warm_start_rows
from islay.glm.whitening import learn_whitening
from islay.linalg import newton, triangular
from islay.records import stored

MAX_COEFFICIENTS = 10_000
_MAX_WHITENINGS = 5  # runs of IRLS in a fit of classes, with the columns whitened afresh between them

# Information, per unit of the rows' weight.
_CLEAR_INFORMATION = 1e-5  # at a clear maximum there is at least so much in every direction
_MIN_INFORMATION = 1e-18  # a floor that keeps variances finite

# A Hessian is reused while each step cuts the Newton decrement to at most this fraction of the last. With many
# coefficients a new Hessian is costly, so slower progress is accepted.
_PATIENCE, _PATIENCE_IF_LARGE = 0.1, 0.5
_MIN_LARGE_COEFFICIENTS = 100
# The first such Hessian also waits for about as many steps as it costs, which often suffice for complete separation.
_COEFFICIENTS_PER_BFGS_STEP, _MAX_BFGS_STEPS = 10, 50
_CHEAP_HESSIAN_PRODUCTS = 3e6  # if rows times coefficients squared is less, every step gets its own Hessian

# In a long table each pass is costly. So IRLS stops at this decrement, and the last step is taken without a pass, which
# leaves the standard errors with about seven digits.
_TOLERANCE_IF_LONG = 1e-13

# These two are fractions of the loss below which separation is certainly complete. IRLS stops at the first, and gamma
# is then scaled up until the loss reaches the second, or an entry of gamma reaches _MAX_GAMMA.
_SEPARATED_LOSS, _NEGLIGIBLE_LOSS = 1e-3, 1e-10
_MAX_GAMMA = 1e100
# A numeric response's loss is judged against at least this fraction of sum(w mu^2 / V(mu)), so that an exact fit ends.
_MIN_RELATIVE_LOSS = 1e-10
# For classes, IRLS's tolerance is relative to the total weight. That is capped at this multiple of the lightest row's
# weight, but never cut below this fraction of itself.
_MAX_LOSS_SCALE_IN_LIGHTEST_ROWS, _MIN_RELATIVE_LOSS_SCALE = 1e5, 1e-11


@dataclass(frozen=True)
class GlmSolution:
    """A fitted GLM, whose covariance is for a scale of 1. Under a ridge, `n_parameters` is the effective number."""

    predictor: LinearPredictor
    deviance: float
    n_parameters: float = stored("parameters")
    n_steps: int = stored("steps")
    converged: bool = stored()
    fell_back_on_firth: bool = stored(default=False)


class _FlatLikelihoodError(Exception):
    """The classes are separated, or nearly so."""


def fit_logistic(
    rows: Rows, has_intercept: bool, class_totals: np.ndarray, ridge: float, firth: bool | str
) -> GlmSolution:
    """Fit the log odds of each later class against class 0. `class_totals` holds each class's weight.

    With `firth` "auto", Firth's method is used only if the likelihood has no clear maximum.
    """
    n_classes, n_columns = len(class_totals), rows.width + has_intercept
    if (n_coefficients := (n_classes - 1) * n_columns) > MAX_COEFFICIENTS:
        raise DataError(
            f"{n_classes} classes and {n_columns:,} columns need {n_coefficients:,} coefficients, and the limit is "
            f"{MAX_COEFFICIENTS:,}. Merge classes or leave columns out."
        )
    family = Binomial() if n_classes == 2 else BaselineMultinomial(n_equations=n_classes - 1)
    fit = partial(fit_glm, rows, family, has_intercept, (np.arange(n_classes), class_totals))
    try:
        return fit(ridge=ridge, uses_firth=firth is True, stops_if_flat=firth == "auto" and not ridge)
    except _FlatLikelihoodError:
        return replace(fit(uses_firth=True), fell_back_on_firth=True)


def fit_glm(
    rows: Rows,
    family: Family,
    has_intercept: bool,
    totals: tuple[np.ndarray, np.ndarray],
    *,
    n_offsets: int = 0,
    earlier: LinearPredictor | None = None,
    ridge: float = 0.0,
    uses_firth: bool = False,
    stops_if_flat: bool = False,
) -> GlmSolution:
    """Fit any family with any link.

    `totals` is a pair of responses and weights that stands in for the rows in the constant fit. It has the same total
    weight and mean response as they have, or the same total weight in each class.

    For a numeric response, the rows' last `n_offsets` columns are offsets, and have a coefficient of 1 in the result.
    `earlier` is a fit to the same rows under a like family, from which this one starts.

    More than two classes need a `BaselineMultinomial`, and Firth's method needs the logit link.
    `stops_if_flat` abandons a categorical fit at the first sign of separation, for `fit_logistic` to catch.
    """
    total_weight = float(totals[1].sum())
    sample = None if uses_firth else warm_start_rows(rows, family.n_equations, rows.width + has_intercept)
    n_features, sampled_rows = rows.width - n_offsets, sample.rows if sample else None
    whitening = learn_whitening(rows, n_features, has_intercept, total_weight, ridge, sampled_rows).with_offsets(
        n_offsets
    )
    if not len(whitening.kept):
        raise DataError("Every column is 0, so there is nothing to fit.")
    objective = GlmObjective(rows, family, whitening, total_weight, ridge, uses_firth)
    if not family.is_categorical:
        return _fit_numbers(objective, totals, sample, earlier)
    start, hessian_guess = starting_point(objective, totals, sample)
    return _solution(*_fit_classes(objective, start, hessian_guess, stops_if_flat))


def fit_to_rows(rows: Rows, family: Family, has_intercept: bool, n_offsets: int = 0) -> GlmSolution:
    """Fit by maximum likelihood to rows whose totals are not known, such as those of a model with a term left out."""
    if family.is_categorical:
        totals = np.arange(family.n_equations + 1), totals_of_classes(rows, family.n_equations + 1)
    else:
        sums = rows.fold(lambda block: block.weighted(np.array([np.ones(len(block.y)), block.y])).sum(axis=1))
        totals = sums[1:] / sums[0], sums[:1]
    return fit_glm(rows, family, has_intercept, totals, n_offsets=n_offsets)


def _fit_numbers(
    objective: GlmObjective,
    totals: tuple[np.ndarray, np.ndarray],
    sample: Subsample | None,
    earlier: LinearPredictor | None,
) -> GlmSolution:
    """Fit a family whose response is a number."""
    family, total_weight = objective.family, objective.total_weight
    mean = np.array([totals[1] @ totals[0] / total_weight])
    # Fisher scoring converges slowly where rows lie far from their means, so Newton's method is used where it is safe.
    by_fisher = objective
    objective = replace(objective, uses_observed_information=family.is_convex_in_log_mean and family.link == LOG)
    if earlier is None:
        start, hessian_guess = starting_point(objective, (mean, np.array([total_weight])), sample)
    else:
        start, hessian_guess = objective.working_model(objective.whitening.inverse @ earlier.theta[0], True), None
    unit = _loss_unit(objective, mean, start.loss)
    options = replace(
        _newton_options(objective, total_weight), ends_with_hessian=not objective.uses_observed_information
    )
    if is_long := objective.rows.count >= MIN_LONG_ROWS:
        options = replace(options, tolerance=_TOLERANCE_IF_LONG)
    model, n_steps, converged = irls.irls(
        lambda gamma, with_information: objective.working_model(gamma, with_information).in_units_of(unit),
        start.in_units_of(unit),
        options,
        None if objective.penalty is None else objective.penalty / unit,
        None if hessian_guess is None else hessian_guess / unit,
    )
    model = (
        by_fisher.working_model(model.beta, True)
        if objective.uses_observed_information
        else model.in_units_of(1 / unit)
    )

    separated = _separation_of_numbers(objective, mean, model) if earlier is None else earlier.separation_directions
    if (
        is_long
        and converged
        and not (separated.size or objective.ridge)
        and irls.is_positive_definite(model.information)
    ):
        model = model._replace(beta=model.beta + np.linalg.solve(model.information, model.score))
    is_complete = separated.shape[1] == len(model.beta)
    return _solution(objective, IrlsResult(model, n_steps, converged or is_complete), separated)


def _loss_unit(objective: GlmObjective, mean: np.ndarray, starting_loss: float) -> float:
    """The loss has the units of the response, and Newton's method wants one of about the rows' total weight."""
    family, total_weight = objective.family, objective.total_weight
    assert isinstance(family, UnivariateFamily)
    with np.errstate(over="ignore"):
        magnitude = total_weight * float((mean * (mean / family.variance(mean)[0]))[0])
    loss_scale = max(starting_loss, 0) + _MIN_RELATIVE_LOSS * magnitude
    if not np.isfinite(loss_scale):
        raise triangular.overflow_error()
    return loss_scale / total_weight or 1.0


def _separation_of_numbers(objective: GlmObjective, mean: np.ndarray, model: WorkingModel) -> np.ndarray:
    """Return columns that span the directions of theta in which counts or proportions are fitted ever better."""
    family, whitening = objective.family, objective.whitening
    if not family.can_separate or not family.link.is_infinite_at(0.0) or objective.ridge:
        return np.empty((whitening.n_columns, 0))
    constant = family.expected.terms(family.link.apply(mean)[None], mean, None).irls_weight[0, 0]
    if information_exceeds(model.information, _CLEAR_INFORMATION * objective.total_weight * constant):
        return np.empty((whitening.n_columns, 0))
    n_features = len(whitening.center) - whitening.n_offsets
    rows = objective.rows.mapped(
        lambda block: as_classes(objective.family, block._replace(X=block.X[:, :n_features])), n_features
    )
    logistic = fit_logistic(rows, whitening.has_intercept, totals_of_classes(rows, 2), 0.0, False).predictor
    directions = np.pad(logistic.separation_directions, ((0, whitening.n_offsets), (0, 0)))
    if whitening.has_intercept:  # the two fits centre their columns differently, which changes the intercept
        directions[0] += (whitening.center[:n_features] - logistic.center) @ logistic.separation_directions[1:]
    return directions


def _newton_options(objective: GlmObjective, loss_scale: float, low_enough: float = -np.inf) -> newton.NewtonOptions:
    n_coefficients = objective.family.n_equations * len(objective.whitening.kept)
    patience = _PATIENCE if n_coefficients < _MIN_LARGE_COEFFICIENTS else _PATIENCE_IF_LARGE
    if objective.rows.count * n_coefficients**2 < _CHEAP_HESSIAN_PRODUCTS:
        patience = 0
    is_hessian_approximate = objective.uses_firth or not (
        objective.family.has_canonical_link or objective.uses_observed_information
    )
    searches_lines = objective.family.can_separate and objective.family.has_canonical_link
    is_costly = n_coefficients >= _MIN_LARGE_COEFFICIENTS and not objective.rows.has_sparse_blocks
    n_bfgs_steps = min(n_coefficients // _COEFFICIENTS_PER_BFGS_STEP, _MAX_BFGS_STEPS)
    return newton.NewtonOptions(
        loss_scale,
        patience,
        is_hessian_approximate,
        target_loss=low_enough,
        searches_lines=searches_lines,
        n_bfgs_steps=n_bfgs_steps if is_costly and not is_hessian_approximate else 0,
    )


def _fit_classes(
    objective: GlmObjective, start: WorkingModel, hessian_guess: np.ndarray | None, stops_if_flat: bool
) -> tuple[GlmObjective, IrlsResult, np.ndarray]:
    """Run IRLS, and find out why if it ends with too little information in some direction.

    The cause is either separation, or that few rows carry the information, as in a steep fit or beside a far row.
    Whitening for those rows mends the second. Returns the objective in its last coordinates, the result in those, and
    columns that span the separated directions of the flattened theta.
    """
    rows, family, total_weight = objective.rows, objective.family, objective.total_weight
    is_unpenalised = not (objective.ridge or objective.uses_firth)
    separation_loss = complete_separation_loss(rows) if is_unpenalised else -np.inf
    # The tolerance is relative to this. However heavy the table, one light row that is separated must have its
    # probability driven to 0.
    loss_scale = min(total_weight, _MAX_LOSS_SCALE_IN_LIGHTEST_ROWS * rows.min_weight)
    loss_scale = max(loss_scale, _MIN_RELATIVE_LOSS_SCALE * total_weight)
    options = _newton_options(objective, loss_scale, _SEPARATED_LOSS * separation_loss)
    options = replace(options, ends_with_hessian=not objective.uses_firth)

    n_steps, separated = 0, None
    for _ in range(_MAX_WHITENINGS):
        working_model_at = partial(_unless_flat, objective) if stops_if_flat else objective.working_model
        model, n_more, converged = irls.irls(working_model_at, start, options, objective.penalty, hessian_guess)
        n_steps += n_more
        if objective.uses_firth:
            model = objective.unpenalised(model.beta, True)
        is_clear = converged and information_exceeds(objective.hessian(model), _CLEAR_INFORMATION * total_weight)
        if stops_if_flat and (model.loss < separation_loss or not is_clear):
            raise _FlatLikelihoodError
        if model.loss < separation_loss and model.beta.any():
            # Every row is on its own side, so scaling gamma up takes the fit to its limit. No direction is determined.
            while model.loss > _NEGLIGIBLE_LOSS * separation_loss and np.abs(model.beta).max() < _MAX_GAMMA:
                model = objective.working_model(4 * model.beta, False)
            kept_axes = np.eye(objective.whitening.n_columns)[:, objective.whitening.kept]
            return objective, IrlsResult(model, n_steps, True), np.kron(np.eye(family.n_equations), kept_axes)
        if is_clear:
            break
        # Beside a far row, the other rows may begin to separate only once the columns have been whitened afresh.
        if is_unpenalised and (separated is None or not separated.size):
            separated = find_separation_directions(rows, family, objective.whitening, objective.theta(model.beta))
        if converged and separated is not None and separated.size:
            break
        if (rewhitened := objective.rewhitened(model.beta)) is None:
            break
        objective, gamma = rewhitened
        start = objective.working_model(gamma, True)
        model = objective.unpenalised(gamma, True) if objective.uses_firth else start
        hessian_guess = None
    if separated is None:
        separated = np.empty((family.n_equations * objective.whitening.n_columns, 0))
    return objective, IrlsResult(model, n_steps, converged), separated


def _unless_flat(objective: GlmObjective, gamma: np.ndarray, with_information: bool) -> WorkingModel:
    """Return the working model at gamma, but raise if its information has all but vanished in some direction.

    Under separation that information only falls, so there is no need to wait for convergence. A fit that is no better
    than equal probabilities for all classes comes of too long a step, and is not judged.
    """
    model = objective.working_model(gamma, with_information)
    has_overshot = not model.loss < objective.total_weight * np.log(objective.family.n_equations + 1)
    min_information = _CLEAR_INFORMATION * objective.total_weight
    if model.information.size and not has_overshot and not information_exceeds(model.information, min_information):
        raise _FlatLikelihoodError
    return model


def _solution(objective: GlmObjective, result: IrlsResult, separated: np.ndarray) -> GlmSolution:
    """Express the fit in theta, and take the penalty out of its deviance and its count of parameters."""
    model, whitening = result.model, objective.whitening
    factor = _covariance_factor(objective, model, separated)
    predictor = LinearPredictor(
        whitening.center,
        whitening.has_intercept,
        objective.theta(model.beta),
        whitening.aliased,
        whitening.null_space,
        each_equation(whitening.matrix, factor, objective.family.n_equations),
        separated,
    )
    n_parameters = float(len(model.beta))
    if objective.penalty is not None:
        n_parameters -= float(np.trace(np.linalg.lstsq(objective.hessian(model), objective.penalty)[0]))
    return GlmSolution(predictor, max(2 * model.loss, 0.0), n_parameters, result.n_steps, result.converged)


def _covariance_factor(objective: GlmObjective, model: WorkingModel, separated: np.ndarray) -> np.ndarray:
    """Return C such that C C' is the covariance of gamma, in the directions orthogonal to the separated ones."""
    n_coefficients, n_separated = len(model.beta), separated.shape[1]
    if n_separated == n_coefficients:
        return np.empty((n_coefficients, 0))
    hessian = objective.hessian(model)
    r_factor, failed = linalg.lapack.dpotrf(hessian)
    if not failed and not n_separated:
        return triangular.inverse(r_factor)
    in_gamma = each_equation(objective.whitening.inverse, separated, objective.family.n_equations)
    determined = np.linalg.qr(in_gamma, mode="complete")[0][:, n_separated:]
    eigenvalues, eigenvectors = np.linalg.eigh(determined.T @ hessian @ determined)
    return determined @ eigenvectors / np.sqrt(np.maximum(eigenvalues, _MIN_INFORMATION * objective.total_weight))
