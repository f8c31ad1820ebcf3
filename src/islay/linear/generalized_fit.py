"""Fitting a `GLM`: from the training rows to the record that is stored."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from islay.design.design import Design
from islay.design.offsets import offset_names, require_logarithmic_range, require_numeric_offsets
from islay.design.rows import Block, Rows
from islay.design.training import RowCounts, StreamingTraining
from islay.errors import FormulaError
from islay.glm import causes
from islay.glm.families import NegativeBinomial, Tweedie, UnivariateFamily, restore_family
from islay.glm.fitting import GlmSolution, fit_glm
from islay.glm.links import LOG, LOGIT
from islay.glm.negative_binomial import fit_with_theta
from islay.glm.predictor import LinearPredictor
from islay.glm.sandwich import SandwichOptions, SandwichTerms, with_sandwich
from islay.glm.separation import as_classes, totals_of_classes
from islay.glm.starting import offset_range
from islay.glm.statistics import GlmStatistics, glm_statistics
from islay.glm.tweedie import fit_with_power
from islay.records import Floats, require
from islay.runtime.job import Job


@dataclass(frozen=True, kw_only=True)
class GeneralizedFit:
    """The solution of `GLM`. The predictor's last columns are the offsets, with coefficients of 1 and no error."""

    family_name: str  # "poisson" for a negative binomial whose estimated theta is infinite
    link_name: str
    family_parameters: dict[str, float]
    has_estimated_parameter: bool  # whether theta or the power was estimated
    theta_error: float | None
    fit: GlmSolution
    statistics: GlmStatistics
    fingerprint: Floats
    n_observations: float
    separation: str | None  # the note that names it

    def check(self, design: Design, counts: RowCounts) -> None:
        self.predictor.check(1, design.width)
        require(not self.family.is_categorical and self.link_name in self.family.link_names, "family")
        require(self.fingerprint.shape == (4,) and min(self.fingerprint[0], self.n_observations) > 0, "count of rows")
        require(min(self.statistics.pearson, self.deviance) >= 0, "deviance")

    @cached_property
    def family(self) -> UnivariateFamily:
        family = restore_family(self.family_name, self.link_name, self.family_parameters, 1, is_numeric=True)
        assert isinstance(family, UnivariateFamily)
        return family

    @property
    def predictor(self) -> LinearPredictor:
        return self.fit.predictor

    @property
    def converged(self) -> bool:
        return self.fit.converged and not self.statistics.is_at_edge

    @property
    def deviance(self) -> float:
        return self.fit.deviance

    @property
    def df_residual(self) -> float:
        return max(self.n_observations - self.fit.n_parameters, 0.0)

    @property
    def dispersion(self) -> float:
        """Pearson's estimate, or 1 if the family fixes it."""
        if not self.family.has_scale:
            return 1.0
        return self.statistics.pearson / self.df_residual if self.df_residual else np.nan

    @property
    def can_test(self) -> bool:
        return self.converged and not self.statistics.is_exact and self.dispersion > 0

    @property
    def log_likelihood(self) -> float:
        return np.nan if self.statistics.log_likelihood is None else self.statistics.log_likelihood

    @property
    def n_likelihood_parameters(self) -> float:
        return self.fit.n_parameters + self.family.has_scale + self.has_estimated_parameter

    @property
    def aic(self) -> float:
        return 2 * (self.n_likelihood_parameters - self.log_likelihood)


def fit_generalized(
    training: StreamingTraining,
    family: UnivariateFamily,
    estimates_parameter: bool,
    sandwich: SandwichOptions | None,
    job: Job,
) -> GeneralizedFit:
    """Fit by maximum likelihood, and with `estimates_parameter` find the family's theta or power too."""
    rows, design, counts, totals = training.rows(job), training.design, training.counts, training.totals
    n_offsets = len(offset_names(design))
    if n_offsets:
        require_numeric_offsets(design)
        if design.width == n_offsets and not design.has_intercept:
            raise FormulaError("There is nothing to estimate, besides the offset. Keep the intercept, or add a term.")
        if family.link in (LOG, LOGIT):
            require_logarithmic_range(*offset_range(rows, n_offsets))

    def refit(family: UnivariateFamily, earlier: LinearPredictor | None) -> GlmSolution:
        return fit_glm(rows, family, design.has_intercept, totals, n_offsets=n_offsets, earlier=earlier)

    theta_error = log_likelihood = None
    if estimates_parameter and isinstance(family, NegativeBinomial):
        family, solution, theta_error = fit_with_theta(rows, family, refit)
    elif estimates_parameter and isinstance(family, Tweedie):
        weighting = None if counts.has_frequencies or counts.needs_sandwich else counts.weighting
        family, solution, log_likelihood = fit_with_power(rows, family, refit, has_precisions=weighting is not None)
        if weighting and log_likelihood is not None:  # `weighted_aic` adds this back
            log_likelihood -= counts.used * weighting.mean_log / 2
    else:
        solution = refit(family, None)

    statistics = glm_statistics(rows, family, solution, totals, n_offsets)
    fit = GeneralizedFit(
        family_name=family.name,
        link_name=family.link.name,
        family_parameters=family.parameters,
        has_estimated_parameter=estimates_parameter,
        theta_error=None if sandwich else theta_error,
        fit=solution,
        statistics=statistics if log_likelihood is None else replace(statistics, log_likelihood=log_likelihood),
        fingerprint=training.fingerprint,
        n_observations=float(counts.n_observations),
        separation=_separation_note(rows, design, family, solution.predictor),
    )
    if sandwich and fit.can_test:
        predictor = with_sandwich(
            solution.predictor, rows, partial(sandwich_terms, fit), sandwich, solution.n_parameters
        )
        fit = replace(fit, fit=replace(solution, predictor=predictor))
    return fit


def sandwich_terms(fit: GeneralizedFit, block: Block) -> SandwichTerms:
    with np.errstate(over="ignore", invalid="ignore"):
        terms = fit.family.expected.terms(fit.predictor.values(block.X), block.y, None)
    return SandwichTerms(
        fit.predictor.rows(block.X).full(), terms.score / np.sqrt(fit.dispersion), terms.irls_weight[0]
    )


def _separation_note(rows: Rows, design: Design, family: UnivariateFamily, predictor: LinearPredictor) -> str | None:
    if not predictor.separation_directions.size:
        return None
    rows, terms = rows.mapped(partial(as_classes, family)), design.term_columns()
    names = causes.outcome_names(family, design.response)
    found = causes.find_causes(rows, terms, design.column_names(), names, totals_of_classes(rows, 2), predictor)
    return f"{causes.separation_note(terms, predictor, found)} {causes.separation_remedy(family, found)}"
