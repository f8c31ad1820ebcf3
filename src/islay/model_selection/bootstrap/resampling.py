"""Drawing the rows of the bootstrap's resamples and of the jackknife."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islay.errors import DataError
from islay.model_selection.dataset import Dataset

# With m blocks the acceleration has an error of about 0.4 / m, which moves a limit far less than the resampling does.
MAX_JACKKNIFE_FITS = 250


class Resample(NamedTuple):
    """The indices of some of a dataset's rows, which may repeat, with their weights and any groups."""

    rows: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None


@dataclass(frozen=True)
class Resampler:
    """Draws units, which are groups if there are any, and otherwise observations.

    If the weights `are_frequencies`, a row stands for that many observations. A resample then has each row once, with a
    new frequency, so its cost does not grow with their total.
    """

    weights: np.ndarray
    are_frequencies: bool
    groups: np.ndarray | None  # numbered from 0

    @classmethod
    def of(cls, dataset: Dataset, groups: np.ndarray | None) -> "Resampler":
        weights = dataset.training.case_weights  # a binomial row is drawn whole, with all of its trials
        are_frequencies = groups is None and bool((weights != 1).any()) and dataset.training.counts.has_frequencies
        if are_frequencies and (weights != np.rint(weights)).any():
            raise DataError("Frequencies must be whole numbers to be resampled. Give another weight_type.")
        resampler = cls(weights, are_frequencies, groups)
        if resampler.n_units < 2:
            raise DataError(f"There is only one {resampler.unit}, so every resample would be the same.")
        return resampler

    @property
    def unit(self) -> str:
        return "group" if self.groups is not None else "observation" if self.are_frequencies else "row"

    @cached_property
    def _frequencies(self) -> np.ndarray:
        """How often each group or row occurs in the sample."""
        if self.are_frequencies:
            return self.weights.astype(np.int64)
        return np.ones(len(self.weights) if self.groups is None else self.groups.max() + 1, np.int64)

    @property
    def n_units(self) -> int:
        return int(self._frequencies.sum())

    def whole(self) -> Resample:
        return self._with_counts(self._frequencies)

    def draw(self, rng: np.random.Generator) -> Resample:
        """Draw as many units as the sample has, with replacement."""
        n_units = self.n_units
        if self.are_frequencies:
            return self._with_counts(rng.multinomial(n_units, self._frequencies / n_units))
        return self._with_counts(np.bincount(rng.integers(n_units, size=n_units), minlength=n_units))

    @property
    def has_exact_jackknife(self) -> bool:
        return len(self._frequencies) <= MAX_JACKKNIFE_FITS

    @property
    def jackknife_weights(self) -> np.ndarray:
        """For each of the jackknife's fits, how many it stands for. A row's observations all give the same fit."""
        return self._frequencies if self.has_exact_jackknife else np.ones(MAX_JACKKNIFE_FITS, np.int64)

    def leave_out(self, index: int, seed: int) -> Resample:
        """Leave out one unit or, if there are many, one random block of them.

        The acceleration is a ratio of cumulants of the influence values. Those add over a block's units, so blocks
        estimate the same ratio as single units do.
        """
        if self.are_frequencies and not self.has_exact_jackknife:
            left_out = np.random.default_rng([seed, index]).binomial(self._frequencies, 1 / MAX_JACKKNIFE_FITS)
        else:
            units = np.arange(len(self._frequencies))
            blocks = units if self.has_exact_jackknife else np.random.default_rng(seed).permutation(units)
            left_out = blocks % MAX_JACKKNIFE_FITS == index
        return self._with_counts(self._frequencies - left_out)

    def _with_counts(self, counts: np.ndarray) -> Resample:
        """Return the resample that has each group or row so many times."""
        if self.are_frequencies:
            rows = np.flatnonzero(counts)
            return Resample(rows, counts[rows].astype(float))
        by_row = counts if self.groups is None else counts[self.groups]
        rows = np.repeat(np.arange(len(by_row)), by_row)
        if self.groups is None:
            return Resample(rows, self.weights[rows])
        # Each copy of a group is a group of its own.
        copies = np.arange(len(rows)) - (np.cumsum(by_row) - by_row)[rows]
        return Resample(rows, self.weights[rows], (np.cumsum(counts) - counts)[self.groups[rows]] + copies)
