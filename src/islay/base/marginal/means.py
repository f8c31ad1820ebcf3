"""Adjusted means, and the contrasts between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from islay.base.marginal.grid import ReferenceGrid
from islay.base.marginal.predictors import Sample, as_list, predictor_name, reference_levels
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
from islay.errors import OptionError, listing
from islay.glm.intervals import COLUMNS, interval_columns, wald_intervals
from islay.glm.links import LINKS
from islay.glm.multiplicity import adjusted_tests
from islay.runtime.job import slices

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel

_LINKS_WITH_RATIOS = ("log", "logit")
_MAX_HELD_VALUES_NAMED = 6
_MAX_CONTRASTS = 50_000
_BLOCK_VALUES = 2_000_000
_ROUNDING = 1e-12  # two averages that differ by less than this fraction are the same


@dataclass(frozen=True)
class AdjustedMeans:
    """Each cell's row Z of the model matrix and its linear predictor. The factor is the grid's last kept column.

    With several equations, `eta` has all the cells of each in turn, and `Z` has their gradients in the flattened theta.
    """

    model: "LikelihoodModel"
    grid: ReferenceGrid
    Z: np.ndarray
    eta: np.ndarray

    @classmethod
    def of(cls, model: "LikelihoodModel", sample: Sample, name: Any, by: Any, at: Any, weights: str) -> "AdjustedMeans":
        design = model._fitted.design
        if not isinstance(at, Mapping | None):
            raise OptionError(f"at must be a dict from predictors to their values, not a {type(at).__name__}.")
        kept = [predictor_name(design, column) for column in (*as_list(by), name)]
        if len(set(kept)) < len(kept):
            raise OptionError(f"The factor and by must be different predictors, and they are {listing(kept)}.")
        chosen = {predictor_name(design, column): values for column, values in (at or {}).items()}
        levels = reference_levels(design, sample, chosen)
        for column in kept:
            if levels[column].codes is None and column not in chosen:
                raise OptionError(
                    f"{column!r} is a number and has no levels. Give its values in at (--at), or put it inside "
                    "factor() in the formula. marginal_effects gives its slope."
                )
        grid = ReferenceGrid(design, levels, kept, sample.weights if weights == "proportional" else None)
        Z, eta = grid.average(model)
        return cls(model, grid, np.kron(np.eye(len(eta)), Z), eta.ravel())

    def _keys(self, cells: np.ndarray) -> dict[str, list[Any]]:
        """Return the levels of some cells, by column."""
        labels = list(product(*(self.grid.levels[name].labels for name in self.grid.kept)))
        return {
            name: [labels[cell % len(labels)][index] for cell in cells] for index, name in enumerate(self.grid.kept)
        }

    def _class_column(self, cells: np.ndarray, has_baseline: bool = False) -> dict[str, np.ndarray]:
        return class_column(self.model, cells // self.grid.n_cells + (not has_baseline))

    @property
    def _note(self) -> str:
        others = {name: levels for name, levels in self.grid.levels.items() if name not in self.grid.kept}
        shares = "equal" if self.grid.row_weights is None else "proportional"
        averaged = [name for name, levels in others.items() if len(levels) > 1]
        held = [
            f"{name} = {levels.labels[0]:{'.6g' if isinstance(levels.labels[0], float) else ''}}"
            for name, levels in others.items()
            if len(levels) == 1
        ]
        sentences = [f"Averaged over {listing(averaged)} with {shares} weights."] * bool(averaged)
        if len(held) > _MAX_HELD_VALUES_NAMED:
            return " ".join([*sentences, f"Another {len(held):,} predictors are held at their means or given values."])
        return " ".join(sentences + [f"Held at {', '.join(held)}."] * bool(held))

    def _means(self, scale: str, critical_value: float) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of the estimate, its error and its limits for each cell, and the cells' statuses."""
        family = self.model._family
        link = family.link if scale == "response" else LINKS["identity"]
        errors, status = errors_and_status(self.model, self.Z)
        if scale == "response":
            is_in_range = family.is_in_range(self.eta, link.inverse(self.eta))
            status = np.where((status == "") & ~is_in_range, "out of range", status)
        means, lower, upper = interval_columns(link, self.eta, errors, critical_value * errors).T[:3]
        return np.column_stack([means, errors * np.abs(link.inverse_derivatives(self.eta)[0]), lower, upper]), status

    def _probabilities(self, critical_value: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the same for each of three or more classes, with intervals as in `predict_interval`."""
        predictor, n_cells = self.model._predictor, self.grid.n_cells
        Z = self.Z[:n_cells, : predictor.theta.shape[1]]
        intervals = wald_intervals(predictor, self.model._family.link, Z, self.eta.reshape(-1, n_cells), critical_value)
        p, lower, upper, _, errors = intervals.reshape(n_cells, -1, len(COLUMNS)).T.reshape(len(COLUMNS), -1)
        is_aliased = np.resize(changes_along(Z, predictor.null_space), len(p))
        numbers = np.column_stack([p, p * (1 - p) * errors, lower, upper])
        if not self.model._reference.can_test:
            numbers[:, 1:] = np.nan
        return numbers, np.select([is_aliased, np.isinf(errors)], ["aliased", "separated"], "")

    def table(self, scale: str, level: float) -> EstimateFrame:
        model, critical_value = self.model, self.model._critical_value(level)
        *by, name = self.grid.kept
        has_all_classes = scale == "response" and len(self.eta) > self.grid.n_cells
        with np.errstate(all="ignore"):
            numbers, status = (
                self._probabilities(critical_value) if has_all_classes else self._means(scale, critical_value)
            )
        estimates, errors, lower, upper = np.where(status == "", numbers.T, np.nan)
        cells = np.arange(len(estimates))
        columns = {
            **self._class_column(cells, has_all_classes),
            "estimate": estimates,
            "std_error": errors,
            **df_column(model),
            "lower": lower,
            "upper": upper,
            "status": status,
        }
        keys = self._keys(cells)
        words = scale_text(model, "identity" if scale == "response" else model._family.link.name)
        caption = Caption(f"Adjusted means by {name}", words, self._note, [name], by)
        return estimate_frame(model, level, {name: keys[name]} | keys, columns, caption)

    def _pairs(self, reference: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells that are compared, as two arrays with a row for each level of `by`."""
        name = self.grid.kept[-1]
        levels = self.grid.levels[name]
        n_levels = len(levels)
        if n_levels < 2:
            raise OptionError(f"{name!r} has one level here, so there is nothing to compare.")
        if reference is not None:
            first = np.delete(np.arange(n_levels), index := levels.index_of(reference, name))
            second = np.full(len(first), index)
        elif (n_pairs := len(self.eta) * (n_levels - 1) // 2) > _MAX_CONTRASTS:
            raise OptionError(
                f"The levels of {name!r} make {n_pairs:,} pairs, and the limit is {_MAX_CONTRASTS:,}. Compare them "
                "with a reference, or choose some with at."
            )
        else:
            first, second = np.triu_indices(n_levels, 1)
        starts = np.arange(0, len(self.eta), n_levels)[:, None]
        return starts + first, starts + second

    def _errors_of_differences(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        for block in slices(len(first), _BLOCK_VALUES // self.Z.shape[1]):
            left, right = self.Z[first[block]], self.Z[second[block]]
            # Rounding error in an aliased column must not make a difference look undetermined.
            parts.append(
                errors_and_status(self.model, np.where(np.isclose(left, right, _ROUNDING, 0), 0, left - right))
            )
        errors, status = map(np.concatenate, zip(*parts, strict=True))
        return errors, status

    def contrasts(self, reference: Any, adjust: str, scale: str, level: float) -> EstimateFrame:
        model, link = self.model, self.model._family.link.name
        *by, name = self.grid.kept
        pairs = self._pairs(reference)
        first, second = pairs[0].ravel(), pairs[1].ravel()
        errors, status = self._errors_of_differences(first, second)
        estimates = np.where(status == "", self.eta[first] - self.eta[second], np.nan)
        statistics = estimates / np.where(errors > 0, errors, np.nan)
        families = [adjusted_tests(row, model._reference, adjust, level) for row in statistics.reshape(pairs[0].shape)]
        half_widths = errors * np.repeat([critical_value for _, critical_value in families], pairs[0].shape[1])
        lower, upper = estimates - half_widths, estimates + half_widths
        words, sign, null = f"difference in the {scale_text(model, link)}", "-", 0.0
        if scale == "response" and link in _LINKS_WITH_RATIOS:
            with np.errstate(over="ignore"):
                estimates, lower, upper = np.exp([estimates, lower, upper])
            errors = errors * estimates
            mean = scale_text(model, "identity" if link == "log" else link).removeprefix("log ")
            words, sign, null = f"ratio of the {mean}", "/", 1.0
        keys = self._keys(first)
        names = zip(keys.pop(name), self._keys(second)[name], strict=True)
        columns = {
            **self._class_column(first),
            "contrast": [contrast_label(left, sign, right) for left, right in names],
            "estimate": estimates,
            "std_error": errors,
            **df_column(model),
            "statistic": statistics,
            "p_value": np.concatenate([p_values for p_values, _ in families]),
            "lower": lower,
            "upper": upper,
            "status": status,
        }
        note = f"{self._note} Adjustment for multiple tests: {adjust if adjust == 'none' else adjust.title()}."
        caption = Caption(f"Contrasts of {name}", words, note, ["contrast"], by, null)
        return estimate_frame(model, level, keys, columns, caption)
