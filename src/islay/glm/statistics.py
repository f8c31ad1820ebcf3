"""What is said of a fitted GLM besides its coefficients: the null deviance, Pearson's statistic and the likelihood."""

from dataclasses import dataclass

import numpy as np

from islay.design.rows import Block, Rows
from islay.glm.families import Family, UnivariateFamily
from islay.glm.fitting import GlmSolution, fit_glm
from islay.glm.objective import block_scale
from islay.glm.p_values import chi_squared_p_value
from islay.linalg import triangular

# Overdispersion is reported if it is both this large and this significant.
_NOTABLE_DISPERSION, _DISPERSION_P_VALUE = 1.3, 1e-3
_EXACT_FIT = 1e-26  # Pearson's statistic, relative to the sum of w mu^2 / V(mu)
_EDGE = 1e-7  # a mean is at an end of its range if it is so near, relative to the distance of the mean response
_WHOLE = 1e-3  # a count may be so far from a whole number, as in R
_FEW_EXPECTED = 5


@dataclass(frozen=True)
class GlmStatistics:
    null_deviance: float | None  # None if the null model has a mean out of range
    pearson: float
    log_likelihood: float | None
    is_exact: bool  # whether the residuals are only rounding error
    is_at_edge: bool  # whether the link has let some fitted mean reach an end of its range
    has_fractional_counts: bool
    is_grouped: bool  # whether some binomial row has several trials
    sparse_share: float  # the share of such rows that expect few successes or few failures


def glm_statistics(
    rows: Rows, family: UnivariateFamily, solution: GlmSolution, totals: tuple[np.ndarray, np.ndarray], n_offsets: int
) -> GlmStatistics:
    """Make one pass over the rows, and with offsets fit the null model too."""
    predictor, total_weight = solution.predictor, float(totals[1].sum())
    overall_mean = float(totals[1] @ totals[0]) / total_weight
    is_offset = 1.0 * (np.arange(rows.width) >= rows.width - n_offsets)
    edges = [end for end in family.mean_range if np.isfinite(end) and not family.link.is_infinite_at(end)]
    max_mean = np.nextafter(family.mean_range[1], 0)  # a probability may round to 1, where the variance is 0
    needs_whole_counts = family.has_likelihood and not family.has_scale
    # As in R, the null model without an intercept has the offset as its linear predictor.
    null_eta = family.link.apply(np.array([overall_mean])) if predictor.has_intercept else np.zeros(1)

    def block_sums(block: Block) -> np.ndarray:
        y, trials = block.y, block.trials
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            mean = family.mean(predictor.values(block.X)[0])
            variance = np.maximum(family.variance(np.minimum(mean, max_mean))[0], np.finfo(float).tiny)
            eta = null_eta + (block.X @ is_offset if n_offsets else np.zeros(len(y)))
            null_loss = (
                0.0 if n_offsets and predictor.has_intercept else family.weighted_terms(eta[None], y, block.weights)[0]
            )
            counts = y if trials is None else y * trials
            return np.array(
                [
                    block.weighted(np.square(y - mean) / variance).sum(),
                    block.weighted(np.square(mean) / variance).sum() if family.has_scale else 0,
                    null_loss,
                    family.saturated_log_likelihood(block) if family.has_term_in_response else 0,
                    any((np.abs(mean - end) < _EDGE * abs(overall_mean - end)).any() for end in edges),
                    needs_whole_counts and (np.abs(counts - np.rint(counts)) > _WHOLE).any(),
                    trials is not None and (trials > 1).any(),
                    0 if trials is None else np.count_nonzero(trials * np.minimum(mean, 1 - mean) < _FEW_EXPECTED),
                ]
            )

    sums = rows.as_sparse().fold(block_sums, scale=block_scale(rows))
    pearson, magnitude, null_loss, saturated, at_edge, fractional, grouped, n_sparse = sums
    if not np.isfinite([pearson, solution.deviance]).all():
        raise triangular.overflow_error()
    if n_offsets and predictor.has_intercept:
        offsets = rows.mapped(lambda block: block._replace(X=block.X[:, -n_offsets:]), n_offsets)
        null_loss = fit_glm(offsets, family, True, totals, n_offsets=n_offsets).deviance / 2

    if family.mean_range[1] == 1:  # where mu^2 / V(mu) is unbounded
        magnitude = total_weight
    is_exact = family.has_scale and not (pearson > _EXACT_FIT * magnitude and solution.deviance > 0)
    log_likelihood = None
    if family.has_likelihood and not (is_exact or fractional):
        # As in R, the likelihood is taken at a scale of the mean deviance.
        precision = total_weight / solution.deviance if family.has_scale else 1.0
        in_scale = total_weight * family.log_likelihood_in_scale(precision)[0]
        log_likelihood = float(saturated + in_scale - precision * solution.deviance / 2)
    return GlmStatistics(
        null_deviance=max(2 * float(null_loss), 0.0) if np.isfinite(null_loss) else None,
        pearson=float(pearson),
        log_likelihood=log_likelihood,
        is_exact=bool(is_exact),
        is_at_edge=bool(at_edge),
        has_fractional_counts=bool(fractional),
        is_grouped=bool(grouped),
        sparse_share=float(n_sparse / rows.count),
    )


def overdispersion_note(family: Family, pearson: float, df: float) -> str | None:
    """Return a caution if counts, or successes in several trials, clearly vary more than the family allows."""
    if not family.remedy_for_overdispersion or df < 1 or pearson <= _NOTABLE_DISPERSION * df:
        return None
    if chi_squared_p_value(pearson, df) >= _DISPERSION_P_VALUE:
        return None
    return (
        f"The dispersion is {pearson / df:.3g}, so the counts are overdispersed: they vary more than a "
        f"{'Poisson' if family.is_count else family.name}'s. The errors and p-values are then too small. "
        f"Use {family.remedy_for_overdispersion}."
    )
