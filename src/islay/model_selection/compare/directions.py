"""A predictor's partial dependence in one sentence: which way the prediction moves, and how far."""

from collections.abc import Sequence

import numpy as np

from islay.base.dependence.figures import quantity_name
from islay.base.dependence.partial import Dependence
from islay.data.dates import date_labels
from islay.reporting.dependence import MAX_COMPACT_LEVELS
from islay.reporting.digits import formatted_together, percent
from islay.reporting.figures import PredictorAxis

_CENTRAL_QUANTILES = 0.1, 0.9
_MIN_CENTRAL_CHANGE = 0.5  # of the whole curve's range; with less, the whole curve is described
# A level that has neither this proportion of the rows nor this many is not named as the lowest or the highest.
_MIN_LEVEL_PROPORTION, _MIN_LEVEL_ROWS = 0.02, 20
_MIN_NET_CHANGE = 0.7  # of the curve's range, for it to count as rising or falling throughout
_MAX_TOTAL_VARIATION = 4  # in ranges of the curve; with more, its ends say nothing of a trend
_MIN_MEAN_CHANGE = 0.25  # of the single rows' changes, below which they count as cancelling


def direction(dependence: Dependence, positive: int | None) -> str:
    """Describe the mean response, the positive class's probability, or that of the class which changes most."""
    (axis,), response = dependence.axes, dependence.design.response
    described = described_points(dependence)
    output = int(np.ptp(dependence.means[described], axis=0).argmax()) if positive is None else positive
    curve = dependence.means[described, output]
    if response.classes is None:
        subject, values = f"the predicted {quantity_name(response)}", formatted_together(curve, 3, is_rounded=True)
    else:
        subject, values = f"the probability of {response.classes.names[output]!r}", [percent(p, 2) for p in curve]
    points = _point_labels(axis, described)

    assert dependence.individual is not None
    if np.ptp(curve) < _MIN_MEAN_CHANGE * np.ptp(dependence.individual[described, :, output], axis=0).mean():
        return f"{axis.label} raises {subject} in some rows and lowers it in others, depending on other predictors."
    lowest, highest = int(curve.argmin()), int(curve.argmax())
    if values[lowest] == values[highest]:
        return f"{axis.label} changes {subject} little, except at its rare values or where it is missing."
    if axis.levels:
        start = "By" if len(described) == len(axis.levels) else "Among the common levels of"
        return (
            f"{start} {axis.label}, {subject} ranges from {values[lowest]} for {points[lowest]!r} to {values[highest]} "
            f"for {points[highest]!r}."
        )
    return f"As {axis.label} goes from {points[0]} to {points[-1]}, {subject} {_course(curve, values, points)}."


def described_points(dependence: Dependence) -> np.ndarray:
    """Return the positions in the grid that the sentence covers."""
    (axis,) = dependence.axes
    return _common_levels(axis) if axis.levels else _central_points(axis, dependence.means)


def _course(curve: np.ndarray, values: Sequence[str], points: Sequence[str]) -> str:
    if np.abs(np.diff(curve)).sum() > _MAX_TOTAL_VARIATION * np.ptp(curve):
        return f"moves up and down between {values[int(curve.argmin())]} and {values[int(curve.argmax())]}"
    first, last = curve[0], curve[-1]
    if abs(last - first) >= _MIN_NET_CHANGE * np.ptp(curve):
        return f"{'rises' if last > first else 'falls'} from {values[0]} to {values[-1]}"
    if curve.max() - max(first, last) >= min(first, last) - curve.min():
        there, back, turn = "rises", "falls", int(curve.argmax())
    else:
        there, back, turn = "falls", "rises", int(curve.argmin())
    return f"{there} from {values[0]} to {values[turn]} at {points[turn]}, and then {back} to {values[-1]}"


def _central_points(axis: PredictorAxis, means: np.ndarray) -> np.ndarray:
    assert axis.points is not None
    low, high = np.nanquantile(axis.points, _CENTRAL_QUANTILES, method="inverted_cdf")
    central = np.flatnonzero((low <= axis.grid) & (axis.grid <= high))
    is_enough = np.ptp(means[central], axis=0).max() > _MIN_CENTRAL_CHANGE * np.ptp(means, axis=0).max()
    return central if is_enough else np.arange(len(axis.grid))


def _common_levels(axis: PredictorAxis) -> np.ndarray:
    """Return the commonest levels, with any that are as common. Rare ones are left out, unless too few remain."""
    assert axis.points is not None
    counts = np.bincount(axis.points[axis.points >= 0], minlength=len(axis.grid))
    is_leading = counts >= np.sort(counts)[-MAX_COMPACT_LEVELS:][0]
    is_common = is_leading & (counts >= min(_MIN_LEVEL_PROPORTION * counts.sum(), _MIN_LEVEL_ROWS))
    return np.flatnonzero(is_common if is_common.sum() > 1 else is_leading)


def _point_labels(axis: PredictorAxis, indices: np.ndarray) -> list[str]:
    if axis.levels:
        return [axis.levels[index] for index in indices]
    values = axis.grid[indices]
    return date_labels(values, "D" if np.ptp(values) > 7 else "m") if axis.is_date else formatted_together(values, 3)
