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
    contrast_label,
    df_column,
    errors_and_status,
    estimate_frame,
    scale_text,
)
from islay.errors import OptionError, listing
from islay.glm.intervals import wald_intervals
from islay.glm.links import LINKS
from islay.glm.multiplicity import adjusted_tests
from islay.runtime.job import slices

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel

_RATIOS = {"log": "ratio", "logit": "odds ratio"}
_MAX_CONTRASTS = 50_000
_BLOCK_VALUES = 2_000_000
_ROUNDING = 1e-12  # two averages that differ by less than this fraction are the same


@dataclass(frozen=True)
class AdjustedMeans:
    """Each cell's row Z of the model matrix and its linear predictor. The factor is the grid's last kept column."""

    model: "LikelihoodModel"
    grid: ReferenceGrid
    Z: np.ndarray
    eta: np.ndarray

    @classmethod
    def of(cls, model: "LikelihoodModel", sample: Sample, name: Any, by: Any, at: Any, weights: str) -> "AdjustedMeans":
        design = model._fitted.design
        if len(model._predictor.theta) > 1:
            raise OptionError(
                "Adjusted means and their contrasts are for a response of two classes, and this one has more. "
                "marginal_effects gives the differences in each class's probability."
            )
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
        return cls(model, grid, *grid.average(model))

    def _keys(self, cells: np.ndarray) -> dict[str, list[Any]]:
        """Return the levels of some cells, by column."""
        labels = list(product(*(self.grid.levels[name].labels for name in self.grid.kept)))
        return {name: [labels[cell][index] for cell in cells] for index, name in enumerate(self.grid.kept)}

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
        return " ".join(sentences + [f"Held at {listing(held)}."] * bool(held))

    def table(self, scale: str, level: float) -> EstimateFrame:
        model, reference = self.model, self.model._reference
        *by, name = self.grid.kept
        link = model._family.link if scale == "response" else LINKS["identity"]
        errors, status = errors_and_status(model, self.Z)
        with np.errstate(all="ignore"):
            if scale == "response":
                is_in_range = model._family.is_in_range(self.eta, link.inverse(self.eta))
                status = np.where((status == "") & ~is_in_range, "out of range", status)
            eta = np.where(status == "", self.eta, np.nan)
            sigma = reference.scale if reference.can_test else np.nan
            intervals = wald_intervals(model._predictor, link, self.Z, eta[None], model._critical_value(level), sigma)
            errors = np.where(status == "", errors * np.abs(link.inverse_derivatives(eta)[0]), np.nan)
        columns = {
            "estimate": intervals[:, 0],
            "std_error": errors,
            **df_column(model),
            "lower": intervals[:, 1],
            "upper": intervals[:, 2],
            "status": status,
        }
        keys = self._keys(np.arange(len(eta)))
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
        if scale == "response" and link in _RATIOS:
            with np.errstate(over="ignore"):
                estimates, lower, upper = np.exp([estimates, lower, upper])
            errors = errors * estimates
            words, sign, null = f"{_RATIOS[link]} for the {scale_text(model, 'identity')}", "/", 1.0
        keys = self._keys(first)
        names = zip(keys.pop(name), self._keys(second)[name], strict=True)
        columns = {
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
