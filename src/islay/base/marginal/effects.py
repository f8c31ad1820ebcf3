"""Average marginal effects: how the mean response changes with one predictor, on average over a table's rows.

Each row is evaluated at two values of the predictor. Those are a level and the baseline, or for a slope two numbers
just either side of the row's own. The gradient of the average in the coefficients gives the delta method's error.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from islay.base.marginal.predictors import (
    Sample,
    as_list,
    factor_levels,
    grouping_names,
    is_factor,
    predictor_name,
    variables_reading,
    with_column,
)
from islay.base.marginal.tables import (
    Caption,
    EstimateFrame,
    changes_along,
    class_column,
    contrast_label,
    df_column,
    errors_and_status,
    estimate_frame,
    scale_text,
)
from islay.data.columns import Columns, is_missing
from islay.data.vectors import Vector
from islay.design.inputs import require_columns
from islay.errors import DataError, OptionError, listing
from islay.glm.logit import log_class_probabilities
from islay.glm.multiplicity import adjusted_tests
from islay.runtime.job import slices

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel

_BLOCK_VALUES = 500_000
_MAX_GROUPS = 1000
_RELATIVE_STEP = 1e-5  # near the cube root of the precision, which balances truncation against rounding
_MIN_STEP_SCALE = 1e-4  # of the column's range
_MAX_SLOPE_CHANGE = 0.01  # when the step is halved; across a jump the slope doubles
_NEGLIGIBLE_DERIVATIVE = 1e-6
_NO_SLOPE = "not differentiable"


class _Point(NamedTuple):
    """The model at some rows. There is one mean, or a probability for each of three or more classes."""

    Z: np.ndarray
    means: np.ndarray  # (n_means, n_samples)
    jacobian: np.ndarray  # (n_means, n_equations, n_samples): the means' derivatives in eta


@dataclass(frozen=True)
class AverageEffects:
    """`groups` has each row's index among the groups of `by`, or -1, and `keys` has the groups' levels by column."""

    model: "LikelihoodModel"
    sample: Sample
    groups: np.ndarray
    keys: dict[str, np.ndarray]

    @classmethod
    def of(cls, model: "LikelihoodModel", sample: Sample, by: Any) -> "AverageEffects":
        found = dict(_grouping(model, sample, name) for name in as_list(by))
        if not found:
            return cls(model, sample, np.zeros(len(sample.weights), np.intp), {})
        codes = np.column_stack([codes for codes, _ in found.values()])
        is_known = (codes >= 0).all(axis=1)
        distinct, inverse = np.unique(codes[is_known], axis=0, return_inverse=True)
        if not 0 < len(distinct) <= _MAX_GROUPS:
            raise OptionError(
                f"by must make 1 to {_MAX_GROUPS:,} groups, and {listing(found)} makes {len(distinct):,}."
            )
        groups = np.full(len(codes), -1)
        groups[is_known] = inverse.ravel()
        keys = {name: labels[used] for (name, (_, labels)), used in zip(found.items(), distinct.T, strict=True)}
        return cls(model, sample, groups, keys)

    def table(self, name: Any, level: float) -> EstimateFrame:
        model, design = self.model, self.model._fitted.design
        groupings = grouping_names(design)
        names = design.inputs.all_names if name is None else [predictor_name(design, name)]
        names = [column for column in names if column not in groupings]
        effects = [(column, *effect) for column in names for effect in self._effects_of(column)]
        if not effects:
            raise OptionError("The model has no predictor that varies, so it has no effects.")
        terms, contrasts, *parts = zip(*effects, strict=True)
        estimates, errors, status = (np.concatenate(part) for part in parts)
        statistics = estimates / np.where(errors > 0, errors, np.nan)
        p_values, critical_value = adjusted_tests(statistics, model._reference, "none", level)
        _, groups, means = np.unravel_index(np.arange(len(estimates)), (len(effects), *self._shape))
        columns = {
            **class_column(model, means),
            "term": np.repeat(terms, np.prod(self._shape)),
            "contrast": np.repeat(contrasts, np.prod(self._shape)),
            "estimate": estimates,
            "std_error": errors,
            **df_column(model),
            "statistic": statistics,
            "p_value": p_values,
            "lower": estimates - critical_value * errors,
            "upper": estimates + critical_value * errors,
            "status": status,
        }
        words = f"change in the {scale_text(model, 'identity')}"
        note = "A slope is for one unit of its predictor." if "slope" in contrasts else ""
        if groupings:
            note = f"{note} The random effects are 0.".strip()
        caption = Caption("Average marginal effects", words, note, ["term", "contrast"], list(self.keys), 0.0)
        return estimate_frame(
            model, level, {key: labels[groups] for key, labels in self.keys.items()}, columns, caption
        )

    @property
    def _shape(self) -> tuple[int, int]:
        """The numbers of groups and of means."""
        n_equations = len(self.model._predictor.theta)
        return int(self.groups.max()) + 1, n_equations + (n_equations > 1)

    def _effects_of(self, name: str) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the label of each of a predictor's effects, with its estimates, errors and statuses by group."""
        design, columns = self.model._fitted.design, self.sample.columns
        used = np.flatnonzero((self.groups >= 0) & ~is_missing(columns[name]))
        if is_factor(design, name):
            levels = factor_levels(design, columns, name)
            baseline = np.full(len(used), levels.values[0])
            for label, value in zip(levels.labels[1:], levels.values[1:], strict=True):
                effect = self._average(name, used, baseline, np.full(len(used), value), np.ones(len(used)))
                yield contrast_label(label, "-", levels.labels[0]), *effect
            return
        x, index = np.asarray(columns[name], float)[used], columns.number_indices[name]
        spread = design.inputs.high[index] - design.inputs.low[index] or 1.0
        # A step in proportion to the value suits log(x) and 1 / x, however skewed the column is.
        step = _RELATIVE_STEP * np.clip(np.abs(x), _MIN_STEP_SCALE * spread, spread)
        step = np.maximum(step, 4 * np.spacing(np.abs(x)))
        if self._has_slope(name, used, x, step):
            yield "slope", *self._average(name, used, x - step, x + step, (x + step) - (x - step))
        else:
            blank = np.full(np.prod(self._shape), np.nan)
            yield "slope", blank, blank, np.full(len(blank), _NO_SLOPE)

    def _blocks(self, used: np.ndarray) -> Iterator[tuple[slice, Columns]]:
        for block in slices(len(used), _BLOCK_VALUES // self.model._predictor.theta.size):
            yield block, self.sample.columns.window(used[block])

    def _encoded(self, rows: Columns, name: str, values: np.ndarray) -> np.ndarray:
        design = self.model._fitted.design
        return design.matrix(with_column(design, rows, name, values))

    def _has_slope(self, name: str, used: np.ndarray, x: np.ndarray, step: np.ndarray) -> bool:
        """Return whether the model is defined on both sides of each row, and moves with the column without jumps."""
        variables = variables_reading(self.model._fitted.design, name)
        if any(variable.levels is not None for variable in variables):
            return False
        if all(variable.is_bare_number for variable in variables):
            return True
        change = size = 0.0
        for block, rows in self._blocks(used):
            slopes = []
            for h in (step[block], step[block] / 2):
                ends = x[block] - h, x[block] + h
                try:
                    low, high = (self._encoded(rows, name, end) for end in ends)
                except DataError:
                    return False
                slopes.append((high - low) / (ends[1] - ends[0])[:, None])
            change, size = change + np.abs(slopes[0] - slopes[1]).sum(axis=0), size + np.abs(slopes[0]).sum(axis=0)
        return bool(np.all(change <= _MAX_SLOPE_CHANGE * size) and (np.any(size) or not len(used)))

    def _point(self, rows: Columns, name: str, values: np.ndarray) -> _Point:
        X, family = self.model._at_population(self._encoded(rows, name, values)), self.model._family
        Z, eta = self.model._model_matrix(X), self.model._eta(X)
        if len(eta) > 1:
            p = np.exp(log_class_probabilities(eta))
            return _Point(Z, p, p[:, None] * (np.eye(len(p))[:, 1:, None] - p[1:]))
        with np.errstate(all="ignore"):
            means, derivatives = family.link.inverse(eta), family.link.inverse_derivatives(eta)[0]
        is_defined = (family.link.eta_range[0] <= eta) & np.isfinite(means + derivatives)
        return _Point(Z, np.where(is_defined, means, np.nan), np.where(is_defined, derivatives, 0)[None])

    def _is_saturated(self, low: _Point, high: _Point) -> np.ndarray:
        """Mark the rows that separation holds at an end of the mean's range at both points. Their effect is 0."""
        directions = self.model._predictor.separation_directions
        if len(low.means) > 1 or not directions.size:
            return np.zeros(len(low.Z), bool)
        is_flat = np.maximum(np.abs(low.jacobian), np.abs(high.jacobian))[0, 0] < _NEGLIGIBLE_DERIVATIVE
        return is_flat & changes_along(low.Z, directions) & ~changes_along(high.Z - low.Z, directions)

    def _average(
        self, name: str, used: np.ndarray, starts: np.ndarray, ends: np.ndarray, divisors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Average the change in the means between two values of a column, over the `divisors`, in each group."""
        (n_groups, n_means), theta = self._shape, self.model._predictor.theta
        groups, weights = self.groups[used], self.sample.weights[used]
        totals = np.bincount(groups, weights, n_groups)
        weights = weights / totals[groups] / divisors
        estimates, gradients = np.zeros((n_groups, n_means)), np.zeros((n_groups, n_means, *theta.shape))
        n_moving = np.zeros(n_groups)
        for block, rows in self._blocks(used):
            low, high = self._point(rows, name, starts[block]), self._point(rows, name, ends[block])
            is_moving = ~self._is_saturated(low, high)
            n_moving += np.bincount(groups[block], is_moving, n_groups)
            entries = weights[block] * is_moving, (groups[block], np.arange(len(rows)))
            averaging = sparse.csr_array(entries, (n_groups, len(rows)))
            estimates += averaging @ (high.means - low.means).T
            # J1 Z1 - J0 Z0 is rearranged, so that columns that the predictor leaves alone add no rounding error.
            for jacobian, Z in ((high.jacobian - low.jacobian, high.Z), (low.jacobian, high.Z - low.Z)):
                for mean, equation in np.ndindex(jacobian.shape[:2]):
                    gradients[:, mean, equation] += averaging @ (jacobian[mean, equation][:, None] * Z)
        errors, status = errors_and_status(self.model, gradients.reshape(-1, theta.size))
        causes = [np.repeat(totals == 0, n_means), np.repeat(n_moving == 0, n_means), np.isnan(estimates.ravel())]
        status = np.select(causes, ["no rows", "separated", "out of range"], status)
        return np.where(status == "", estimates.ravel(), np.nan), np.where(status == "", errors, np.nan), status


def _grouping(model: "LikelihoodModel", sample: Sample, name: Any) -> tuple[str, tuple[np.ndarray, np.ndarray]]:
    """Return a column's name, with its rows' codes and their labels. It need not be one of the model's."""
    design = model._fitted.design
    if isinstance(name, str) and name not in design.inputs.all_names:
        require_columns([name], sample.table, OptionError, "by names")
        factor = sample.table.vector(name).factor()[sample.columns.positions]
    elif (name := predictor_name(design, name)) in design.inputs.factor_levels:
        levels = factor_levels(design, sample.columns, name)
        assert levels.codes is not None
        return name, (levels.codes, np.array(levels.labels, object))
    else:
        factor = Vector(name, np.asarray(sample.columns[name])).factor()
        if name in design.inputs.dates:
            return name, (factor.codes, np.array(design.inputs.dates[name].labels(factor.labels), object))
    return name, (factor.codes, np.array(factor.levels, object))
