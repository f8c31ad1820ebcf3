"""Fitting a GAM, from the training rows to the record that is stored (Wood 2011; Wood 2017, chapter 6).

The fit minimises loss(beta) + beta' S beta / 2. The loss is half the deviance, and the penalty S has a log smoothing
parameter rho_k for each of its parts. A rho is free, unless the user has fixed it by giving its smooth a df. A working
model is a quadratic approximation to the loss, from one pass over the rows. An equation is one linear predictor eta:
K classes have K - 1, and any other response has one. A curve is a smooth, or one level of a smooth with `by`.

1. A first pass fixes the coordinates, and gives the working model of the constant fit (the null model).
2. Under least squares that working model is exact, so rho is chosen with no further pass. Otherwise IRLS steps and
   REML's choice of rho alternate. If cross-validation is asked for, it starts from REML's choice. An outer
   search finds any theta or Tweedie power, and monotone smooths are constrained last.
3. The result is converted for inference and storage.

Steps 1 and 2 use the fitted coordinates beta. For each equation in turn, these are the coefficients of the whitened
(orthonormalised) parametric columns, and then of the curves, in bases that make S diagonal. With more than two classes,
the equations are contrasts of the classes. Step 3 gives the reported coordinates theta, where the parametric columns
are not whitened and the equations of classes are log odds against class 0. The unpenalised coefficients are the
parametric ones and those of the curves' null spaces. A covariance V is held as a factor C, with V = C C'.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from islay.design.rows import Block
from islay.design.training import StreamingTraining
from islay.errors import DataError, counted
from islay.gam.covariance import Covariance
from islay.gam.fit import columns, monotone, separation, validation
from islay.gam.fit.curvature import with_exact_curvature
from islay.gam.fit.family_parameter import ParameterSearch
from islay.gam.fit.iteration import RemlIteration, SmoothingResult
from islay.gam.fit.limits import feasible_terms
from islay.gam.fit.penalties import PenalisedFit, Penalties, penalty_diagonals
from islay.gam.fit.reml import RemlCriterion
from islay.gam.fit.separation import Separation
from islay.gam.fit.start import first_pass, null_loss
from islay.gam.fit.statistics import ChosenSmoothing, fit_statistics
from islay.gam.records import AbsorbedFit, AdditiveFit
from islay.gam.smooths.basis import absorbed_curves
from islay.gam.smooths.terms import AdditiveTerms, learn_terms
from islay.glm import irls
from islay.glm.families import Family, Tweedie
from islay.glm.irls import Subsample, WorkingModel
from islay.glm.sandwich import SandwichOptions, SandwichTerms, with_sandwich
from islay.glm.separation import complete_separation_loss
from islay.linalg import triangular
from islay.runtime.job import Job

# A fit interpolates if its smooths take more than this fraction of the df that the unpenalised coefficients leave.
_MAX_SMOOTH_DF_FRACTION = 0.8
# While it does, it is refitted with the lower bound of each rho raised to its starting value plus the next of these.
_LOWER_BOUND_SHIFTS = 3, 6, np.inf

# These set the loss that counts as mere rounding error. The first is a relative error of 1e-14, squared.
_RELATIVE_ROUNDING_LOSS, _MIN_ROUNDING_LOSS = 1e-28, 1e-280
_NEARLY_EXACT_LOSS = 1e-5  # a least squares fit with less than this fraction of the constant fit's loss is refined
_MAX_SEPARATED_LOSS = 0.05  # a fit with more than this fraction of it is not tested for complete separation
_STOPPING_LOSS = 1e-3  # IRLS stops at this fraction of the loss below which separation is certainly complete

# The size of the subsample whose fit gives starting values.
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COEFFICIENT = 4000, 100_000, 40
_MIN_SAMPLING_INTERVAL = 5  # there is no warm start if it would need more than one row in so many


class FitOptions(NamedTuple):
    """`method` is "reml", or under least squares "gcv" or "loocv". `select` penalises null spaces too.

    `estimates_parameter` says that the family's theta or power is only a starting value.
    """

    method: str
    select: bool
    estimates_parameter: bool
    sandwich: SandwichOptions | None


def fit_additive(training: StreamingTraining, family: Family, options: FitOptions, job: Job) -> AdditiveFit:
    """Fit a GAM."""
    sandwich = options.sandwich
    structure = feasible_terms(learn_terms(training, job), training, family, options.method, sandwich is not None)
    fit = _AdditiveFitter(training, structure, family, options, job).fit()
    if not (sandwich and fit.has_errors and fit.scale > 0):
        return fit
    # The sandwich allows for the bias of smoothing through C' S C, where C is the model-based covariance factor.
    scaled = fit.effective_df.covariance.factor * np.sqrt(fit.effective_df.penalty)[:, None]
    rows, terms_of = training.rows(job), partial(_sandwich_terms, fit)
    predictor = with_sandwich(fit.predictor, rows, terms_of, sandwich, fit.effective_df.total, scaled.T @ scaled)
    return replace(fit, predictor=predictor)


def _sandwich_terms(fit: AdditiveFit, block: Block) -> SandwichTerms:
    """Return the design, the scores and Fisher's weights for a block of rows.

    The stored fit has the reported equations, but the family works in the fitted ones. `to_baseline` maps the fitted to
    the reported, so eta is converted by its inverse, and the scores are converted back.
    """
    family = fit.family.expected
    terms = family.terms(np.linalg.solve(family.to_baseline, fit.eta(block.X)), block.y, None)
    scores = np.linalg.solve(family.to_baseline.T, terms.score) / np.sqrt(fit.scale)
    return SandwichTerms(fit.design(block.X), scores, terms.irls_weight[0])


class _AdditiveFitter:
    """The state of one fit. Making it runs the first pass."""

    def __init__(
        self, training: StreamingTraining, structure: AdditiveTerms, family: Family, options: FitOptions, job: Job
    ) -> None:
        self.training = training
        self.structure = structure
        self.family = family
        self.options = options
        self.fingerprint = training.fingerprint  # it begins with the total weight and the response's weighted sum
        self.total_weight = float(self.fingerprint[0])
        self.is_proportion = training.design.response.is_binomial
        self.n_observations = float(training.counts.n_observations) if self.is_proportion else self.total_weight
        self.first_pass = first_pass(training, structure, family, options.select, self.total_weight, job)
        self.objective = self.first_pass.objective
        self.null_model = self.first_pass.null_model
        self.reml = self._reml_criterion(job)
        # The search for separation is costly, and is made only when the fit shows a sign of it.
        self.separation: Separation | None = None
        self.has_sought_separation = False

    def _reml_criterion(self, job: Job) -> RemlCriterion:
        family, basis, total_weight = self.family, self.objective.basis, self.n_observations
        n_unpenalised = basis.first_smooth + len(self.first_pass.null_indices)  # in each equation
        if family.has_scale and total_weight <= n_unpenalised:
            raise DataError(
                f"The rows count for {total_weight:.3g} {'sample' if total_weight == 1 else 'samples'}, which leaves "
                f"no degrees of freedom beside {counted(n_unpenalised, 'unpenalised coefficient')}. Use fewer terms, "
                "or more rows or weight."
            )
        # An exact fit's loss is rounding error, which under least squares is relative to the sum of the squared y.
        loss_magnitude = total_weight
        if family.is_least_squares:
            response_sum = self.fingerprint[1]
            loss_magnitude = 2 * self.null_model.loss + response_sum / total_weight * response_sum
        rounding_loss = _RELATIVE_ROUNDING_LOSS * loss_magnitude + _MIN_ROUNDING_LOSS
        curves = basis.curves + absorbed_curves(self.structure.absorbed, basis.curves)
        penalties = Penalties.of(curves, basis.first_smooth, family.n_equations, self.options.select, self.null_model)
        return RemlCriterion(penalties, family, total_weight, n_unpenalised * family.n_equations, rounding_loss, job)

    def fit(self) -> AdditiveFit:
        """Choose the smoothing, and return the record of the fit."""
        penalties = self.reml.penalties
        start = penalties.with_fixed_df(penalties.start, self.null_model, self.objective.basis, is_strict=True)

        def choose_above(low: np.ndarray) -> ChosenSmoothing:
            return self._choose_smoothing(np.where(penalties.is_free, np.maximum(start, low), start))

        chosen, has_bounded_smoothing = choose_above(penalties.low), False
        # With about as many coefficients as rows, a criterion may prefer a curve through every row. Then the lower
        # bounds of rho are raised, until some residual degrees of freedom are left.
        for shift in _LOWER_BOUND_SHIFTS:
            if not self._interpolates(chosen.fit):
                break
            low = np.clip(penalties.start + shift, penalties.low, penalties.high)
            self.reml = replace(self.reml, penalties=replace(penalties, low=low))
            chosen, has_bounded_smoothing = choose_above(low), True
        if self.structure.random_effects and not self.family.is_least_squares and self.separation is None:
            with np.errstate(over="ignore", invalid="ignore"):
                chosen = chosen._replace(result=with_exact_curvature(chosen.result, chosen.reml, self._random_rho()))
        constraints = monotone.constraint_matrix(self.objective.basis)
        if len(constraints) and (constraints @ chosen.fit.beta[: constraints.shape[1]] < 0).any():
            with np.errstate(over="ignore", invalid="ignore"):
                result, fit = monotone.constrained(chosen.result, chosen.fit, penalties, constraints)
            chosen = chosen._replace(result=result, fit=fit)
        return self._record(chosen, has_bounded_smoothing)

    def _random_rho(self) -> list[int]:
        """Return the indices in rho of the random effects."""
        curves = self.objective.basis.curves
        curves = curves + absorbed_curves(self.structure.absorbed, curves)
        owners = penalty_diagonals(curves, self.options.select)[1]
        return [index for index, owner in enumerate(owners) if curves[owner].smooth.is_random]

    def _interpolates(self, fit: PenalisedFit) -> bool:
        """Whether the smooths leave too few residual df. Only a model with a scale and many coefficients is tested.

        Random effects are exempt, since many small groups rightly take most of the df.
        """
        if not self.family.has_scale or len(fit.beta) < self.n_observations / 2 or self.structure.random_effects:
            return False
        n_unpenalised = self.reml.n_unpenalised
        return bool(fit.edf - n_unpenalised > _MAX_SMOOTH_DF_FRACTION * (self.n_observations - n_unpenalised))

    def _choose_smoothing(self, rho: np.ndarray) -> ChosenSmoothing:
        method = self.options.method
        result, reml = (
            (self._fit_least_squares(rho), self.reml) if self.family.is_least_squares else self._fit_by_irls(rho)
        )
        best = result.minimum.best
        if method == "reml":
            return ChosenSmoothing(result, reml, method, best.fit, best.criterion)
        if method == "gcv":
            error_of = validation.generalised(result.model, self.total_weight)
        else:
            error_of = validation.leave_one_out(self.objective, self.total_weight, self.training.counts.has_frequencies)
        fit, error = validation.minimise_error(
            error_of, self.reml.penalties, result.model, best.fit.rho, self.total_weight
        )
        return ChosenSmoothing(result, reml, method, fit, error)

    def _fit_least_squares(self, rho: np.ndarray) -> SmoothingResult:
        model = self.null_model
        minimum = self.reml.minimise_exact(model, rho)
        if (fit := minimum.best.fit).loss < _NEARLY_EXACT_LOSS * model.loss:
            # So small a loss was found as a difference of large ones. A pass at the fit restores its digits.
            model = self.objective.at(fit.beta)
            minimum = self.reml.minimise_exact(model, fit.rho)
        return SmoothingResult(self.objective, model, minimum, minimum.converged)

    def _fit_by_irls(self, rho: np.ndarray) -> tuple[SmoothingResult, RemlCriterion]:
        """Return the fit and its criterion, whose family has any estimated parameter."""
        has_ridge = False

        def new_separation() -> Separation | None:
            nonlocal has_ridge
            self._seek_separation()
            if self.separation is None or has_ridge:
                return None
            has_ridge = True
            return self.separation

        stopping_loss = -np.inf
        if self.family.is_categorical:
            stopping_loss = _STOPPING_LOSS * complete_separation_loss(self.objective.source.rows)
        iteration = RemlIteration(self.reml, self.null_model, new_separation, stopping_loss)
        with np.errstate(over="ignore", invalid="ignore"):  # a step may overflow, and is then halved
            model, rho = self._warm_start(rho) or (self.null_model, rho)
            if not (self.options.estimates_parameter or isinstance(self.family, Tweedie)):
                return iteration.run(self.objective, model, rho), self.reml
            rough = replace(iteration, is_approximate=True).run(self.objective, model, rho)
            return ParameterSearch(self.training, iteration, self.options.estimates_parameter).run(rough)

    def _warm_start(self, rho: np.ndarray) -> tuple[WorkingModel, np.ndarray] | None:
        """Return the whole table's working model at a subsample's estimate, and the subsample's rho.

        The result is None if the table is short or is read as sparse, or if the estimate is no better than the constant
        fit, or leaves almost no information in some unpenalised direction, which is a sign of separation.
        """
        rows, penalties, null_model = self.objective.source.rows, self.reml.penalties, self.null_model
        n_rows = irls.sample_size(rows, max(_SAMPLE_ROWS_PER_COEFFICIENT * len(null_model.beta), _MIN_SAMPLE_ROWS))
        is_read_as_sparse = rows.has_sparse_blocks and self.objective.source.sparse is not None
        if n_rows > rows.count / _MIN_SAMPLING_INTERVAL or is_read_as_sparse:
            return None

        def fit_sample(sample: Subsample) -> tuple[np.ndarray, np.ndarray]:
            objective = self.objective.on_rows(sample.rows)
            start = objective.at(null_model.beta)
            # A scale can be estimated only if the rows outnumber the unpenalised coefficients.
            weight = max(self.n_observations * sample.fraction, 2.0 * self.reml.n_unpenalised)
            iteration = RemlIteration(replace(self.reml, total_weight=weight), start, is_approximate=True)
            fit = iteration.run(objective, start, rho).minimum.best.fit
            # REML is flat at a large rho, where the full fit might stay, so rho is capped not far above its start.
            return fit.beta, np.minimum(fit.rho, penalties.cautious_high)

        sample = irls.draw_subsample(rows, min(n_rows, _MAX_SAMPLE_ROWS))
        warm = irls.warm_start(sample, fit_sample, lambda beta, _: self.objective.at(beta), null_model.loss)
        return None if warm is None or penalties.has_weak_direction(warm[0], null_model) else warm

    def _seek_separation(self) -> None:
        """Search, at most once, for unpenalised directions in which the likelihood has no maximum."""
        design, null_indices = self.training.design, self.first_pass.null_indices
        if (
            not self.has_sought_separation
            and self.family.can_separate
            and self.family.link.is_infinite_at(0.0)
            and self.structure.n_parametric + len(null_indices)
        ):
            class_names = self.training.classes.names if self.family.is_categorical else None
            self.separation = separation.find_separation(self.objective, null_indices, design, class_names)
        self.has_sought_separation = True

    def _record(self, chosen: ChosenSmoothing, has_bounded_smoothing: bool) -> AdditiveFit:
        """Turn the optimiser's result into what is stored.

        The optimiser used the observed information, but inference uses the expected one. And its coordinates are beta,
        not theta.
        """
        family, basis, first = chosen.reml.family, self.objective.basis, self.first_pass
        result, fit, loss = chosen.result, chosen.fit, chosen.loss
        information, (factor, conditional) = self._expected_information(result, fit)
        n_dense = len(information)
        predictor = columns.reported_predictor(
            self.objective.source.whitening, first.aliasing, family.to_baseline, fit.beta[:n_dense], factor[:n_dense]
        )
        absorbed = None
        if conditional is not None:
            shape = conditional.shape[1:]
            absorbed = AbsorbedFit(fit.beta[n_dense:].reshape(shape), factor[n_dense:].reshape(*shape, -1), conditional)

        # Complete separation is put down to the smooths, unless the search finds unpenalised terms that separate.
        is_completely_separated = (
            family.is_categorical
            and loss < _MAX_SEPARATED_LOSS * self.null_model.loss
            and separation.is_complete(self.objective, fit.beta)
        )
        parametric_means, note = first.parametric_means, None
        if is_completely_separated:
            self._seek_separation()
            note = separation.BY_SMOOTHS
        if self.separation is not None:
            predictor = replace(predictor, separation_directions=self.separation.in_theta)
            note = self.separation.note
            if self.separation.parametric_means is not None:
                parametric_means = self.separation.parametric_means

        is_exact = family.has_scale and not loss > self.reml.rounding_loss
        has_errors = not (is_completely_separated or is_exact)  # whether there are standard errors
        statistics = fit_statistics(chosen, self.training, null_loss(first, family, self.training), has_errors)
        if not np.isfinite(
            [*vars(statistics).values(), predictor.theta.sum(), predictor.covariance_factor.sum()]
        ).all():
            raise triangular.overflow_error()
        smooth_indices = np.flatnonzero(np.arange(n_dense) % basis.size >= basis.first_smooth)
        return AdditiveFit(
            family_name=family.name,
            link_name=family.link.name,
            family_parameters=family.parameters,
            structure=self.structure,
            bases=first.bases,
            select=self.options.select,
            predictor=predictor,
            parametric_means=parametric_means,
            information=information[smooth_indices[:, None], smooth_indices],
            rho=fit.rho,
            rho_hessian=result.minimum.hessian if chosen.method == "reml" else np.empty((0, 0)),
            statistics=statistics,
            fingerprint=self.fingerprint,
            separation=note,
            has_errors=bool(has_errors),
            has_bounded_smoothing=has_bounded_smoothing,
            converged=bool(result.converged or is_completely_separated),
            n_observations=self.n_observations if self.is_proportion else None,
            is_grouped=self.is_proportion and self.total_weight > self.n_observations,
            absorbed=absorbed,
            has_estimated_parameter=self.options.estimates_parameter,
            tests_fitted_values=False,
        )

    def _expected_information(self, result: SmoothingResult, fit: PenalisedFit) -> tuple[np.ndarray, Covariance]:
        """Return Fisher's information at the fit and the covariance that it gives, as mgcv uses for inference.

        Under a canonical link that is the observed information. Otherwise it takes one more pass.
        """
        if self.family.has_canonical_link:
            return result.model.information, fit.covariance
        model = result.objective.with_family(result.objective.source.family.expected).at(fit.beta)
        return model.information, self.reml.penalties.solve(model, fit.rho).covariance
