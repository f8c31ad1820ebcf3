"""The models that a GAM's fit can take on, and which of their random effects it absorbs."""

from islay.design.training import StreamingTraining
from islay.errors import DataError, FormulaError
from islay.gam.smooths.terms import AdditiveTerms
from islay.glm.families import Family

MAX_COEFFICIENTS = 4000
_MAX_BANDED_SUMS = 100_000_000  # entries in the cross-product matrices that a pass adds up
_MAX_ABSORBED_SUMS = 50_000_000  # likewise, between the absorbed effects and the other columns


def feasible_terms(
    structure: AdditiveTerms, training: StreamingTraining, family: Family, method: str, has_sandwich: bool
) -> AdditiveTerms:
    """Return the terms with their largest random effects absorbed, if that is possible, or refuse the model."""
    n_equations, counts = family.n_equations, training.counts
    if structure.offsets and n_equations > 1:
        raise FormulaError("An offset shifts the log odds of two classes, and this response has more.")
    if n_equations > 1 and any(smooth.is_monotone for smooth in structure.smooths):
        raise FormulaError("A monotone smooth orders the log odds of two classes, and this response has more.")
    for effect in structure.random_effects:
        n_observations = counts.n_observations if counts.has_frequencies else counts.used
        is_plain = effect.multiplier is None and (counts.has_frequencies or counts.needs_sandwich)
        if family.is_least_squares and is_plain and effect.n_coefficients >= n_observations:
            raise DataError(
                f"{effect.label} has a group for each row, so its variance cannot be told from the residual variance. "
                "Leave the term out."
            )

    obstacle = None
    if n_equations > 1:
        obstacle = "a response of at most two classes"
    elif method != "reml":
        obstacle = "method='reml'"
    elif has_sandwich:
        obstacle = "the model's own covariance, without covariance, cluster or sampling weights"
    absorbed = structure.with_absorbed()
    if obstacle is None and (absorbed.smooths or structure.n_parametric or training.design.has_intercept):
        structure = absorbed
    advice = f" Thousands of random effects need {obstacle}." if obstacle and absorbed.absorbed else ""
    _check_size(structure, n_equations, advice)
    return structure


def _check_size(structure: AdditiveTerms, n_equations: int, advice: str) -> None:
    # Sums over rows are made in a local spline basis, the banded design. Along each margin of a smooth it has two
    # columns for each knot (a value and a curvature), where the model has about one coefficient.
    smooths = structure.smooths
    n_coefficients = n_equations * (structure.n_parametric + sum(each.n_curves * each.dimension for each in smooths))
    n_banded = structure.n_parametric + sum(smooth.n_levels * smooth.n_columns for smooth in smooths)
    n_equation_pairs = n_equations * (n_equations + 1) // 2
    if n_coefficients > MAX_COEFFICIENTS or n_banded**2 * n_equation_pairs > _MAX_BANDED_SUMS:
        beside = ", beside its largest random effects" if structure.absorbed else ""
        raise DataError(
            f"The model needs about {n_coefficients:,} coefficients{beside}. The limit is {MAX_COEFFICIENTS:,}, or "
            f"about half that with te(). Lower k, merge levels or classes, or name some columns as plain terms.{advice}"
        )
    n_absorbed = sum(effect.n_coefficients for effect in structure.absorbed)
    if n_absorbed * n_banded > _MAX_ABSORBED_SUMS:
        raise DataError(
            f"The model has {n_absorbed:,} random effects and {n_banded:,} other columns. Their product may be at most "
            f"{_MAX_ABSORBED_SUMS:,}. Use fewer terms or groups."
        )
