"""Which of a design's columns are smoothed, which only shift the surface, and how they are scaled."""

from dataclasses import dataclass

import numpy as np

from islay.design.design import Design
from islay.errors import DataError, listing
from islay.linalg.triangular import overflow_error
from islay.loess.local import MAX_DIMS
from islay.loess.statistics import trimmed_std
from islay.records import Floats, Integers, are_indices, require

_MAX_DUMMIES = 100
_MAX_COORDINATE = 1e30  # its fourth power, times any weight, is still a number


@dataclass(frozen=True)
class Predictors:
    """The design's columns that the fit reads: `n_dims` numeric predictors, and then the dummies."""

    columns: Integers
    n_dims: int
    origins: Floats
    scales: Floats

    def check(self, width: int) -> None:
        require(are_indices(self.columns, width), "list of predictors")
        require(self.origins.shape == self.scales.shape == self.columns.shape, "list of predictors")
        require((self.scales > 0).all(), "list of predictors")

    def points(self, X: np.ndarray) -> np.ndarray:
        """Return encoded rows as scaled points, of shape (n_predictors, n_samples)."""
        points = np.empty((len(self.columns), len(X)))
        with np.errstate(over="ignore", invalid="ignore"):
            for point, column, origin, scale in zip(points, self.columns, self.origins, self.scales, strict=True):
                np.subtract(X[:, column], origin, out=point)
                point /= scale
        if not -_MAX_COORDINATE < points.min() <= points.max() < _MAX_COORDINATE:
            raise overflow_error()
        return points


def column_roles(design: Design) -> tuple[list[int], list[int]]:
    """Return the numeric columns, and those that come from factors and from indicators of missing values.

    A local polynomial has its own interactions, so a product of numeric predictors is left out, as in R.
    """
    encoding = design.encoding
    if encoding is None:
        return list(range(design.width)), []
    numbers: list[int] = []
    dummies: list[int] = []
    main_effects = {term.variables[0] for term in encoding.terms if len(term.variables) == 1}
    for term, (_, columns, _) in zip(encoding.terms, encoding.term_columns(), strict=True):
        variables = [encoding.variables[index] for index in term.variables]
        if any(variable.has_dummies or variable.is_indicator for variable in variables):
            dummies += range(columns.start, columns.stop)
        elif len(variables) == 1 or not main_effects.issuperset(term.variables):
            numbers += range(columns.start, columns.stop)
    return numbers, dummies


def require_few_predictors(design: Design) -> None:
    numbers, dummies = column_roles(design)
    if not numbers:
        raise DataError("Loess needs a numeric predictor. For factors alone, use LinearRegression (--model linear).")
    if len(numbers) > MAX_DIMS:
        names = design.column_names()
        raise DataError(
            f"Loess takes at most {MAX_DIMS} numeric predictors, and there are {len(numbers):,}: "
            f"{listing([names[index] for index in numbers])}. Name fewer in the formula, or use a GAM (--model gam)."
        )
    if len(dummies) > _MAX_DUMMIES:
        raise DataError(
            f"The factors have {len(dummies):,} dummies, and Loess takes at most {_MAX_DUMMIES}. Leave some out, or "
            "pool rare levels with max_levels."
        )


def learn_predictors(design: Design, X: np.ndarray, counts: np.ndarray, normalize: bool) -> Predictors:
    """Leave out the constant columns, and scale the others by their trimmed standard deviations, or all alike."""
    numbers, dummies = column_roles(design)
    with np.errstate(over="ignore"):
        ranges = {column: np.ptp(X[:, column]) for column in numbers}
    if not np.isfinite(largest := max(ranges.values())):
        raise overflow_error()
    numbers = [column for column in numbers if ranges[column] > 0] or numbers[:1]
    is_scaled_apart = normalize and len(numbers) > 1
    scales = [trimmed_std(X[:, column], counts) if is_scaled_apart else largest or 1.0 for column in numbers]
    origins = [X[:, column].min() for column in numbers]
    return Predictors(
        np.array(numbers + dummies, np.int64),
        len(numbers),
        np.array(origins + [0.0] * len(dummies)),
        np.array(scales + [1.0] * len(dummies)),
    )
