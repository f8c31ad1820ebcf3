"""Deciding how each factor reaches the trees, and encoding the training rows.

A factor of a few well-filled levels is split by sets of levels, as in rpart. Any other factor that passes the
`screening` gives:

- a factor of its well-filled levels, in which the rare and the unseen ones are pooled, and which is split by sets;
- if many rows have rare levels, a numeric column of each level's mean response, shrunk towards the overall mean. This
  is the target encoding of Micci-Barreca (2001), "A preprocessing scheme for high-cardinality categorical attributes in
  classification and prediction problems". With three classes or more, there is such a column for each class.

A row's own response must not be in its encoding, or the trees would learn to read it there. So the means of the
training rows are cross-fitted: the rows are cut into folds, and each fold gets the means of the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from islay.runtime.job import Job
from islay.trees.core.sample import TrainingSample
from islay.trees.factors.anova import shrunken_means
from islay.trees.factors.encoding import FIRST_LEVEL, MISSING, FactorEncoding, level_indices
from islay.trees.factors.screening import MAX_MODERATE_LEVELS, Evidence, FactorScreen

MAX_FEW_LEVELS = 6
_MIN_ROWS_OF_MODERATE_FACTOR = 20  # in each level, for a factor of a few more levels to be taken as it is too

# A level is well filled if its rows are so many times the prior size, which makes its mean nine tenths signal.
_ROWS_PER_PRIOR_ROW = 10
_MIN_ROWS_TO_KEEP, _ENOUGH_ROWS_TO_KEEP = 5, 100
_MAX_KEPT_LEVELS = 253  # With the pooled level and missing values, their bins fit in a byte.
_MAX_POOLED_FRACTION = 0.9  # With more of the rows in rare levels, the other levels are not worth a column.
_MIN_FRACTION_FOR_MEANS = 0.02
_MAX_TARGETS = 32
_N_FOLDS = 5
# A tree that knew both a row's level and its cross-fitted mean could work out the mean of the row's own fold. So beside
# such means, a level is kept only if it has several rows in each fold.
_MIN_ROWS_TO_KEEP_BESIDE_MEANS = 25


class _LevelMeans(NamedTuple):
    """A factor's target encoding, before any rows are chosen to learn it from."""

    levels: np.ndarray  # each training row's entry in a lookup table
    n_entries: int
    targets: np.ndarray
    prior_size: float

    def learned_from(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return a table of shape (n_entries, n_targets)."""
        return shrunken_means(self.levels[rows], self.targets[rows], weights[rows], self.n_entries, self.prior_size)


class _Column(NamedTuple):
    """A column that the trees see. `table` is empty if it is the design's own, or is yet to be filled with means."""

    source: int
    n_levels: int
    table: np.ndarray = np.empty(0)


@dataclass(frozen=True)
class FactorEncoder:
    """The columns that the trees will see. The means are the last of them, in the order of `means`."""

    sample: TrainingSample
    columns: list[_Column]
    means: list[_LevelMeans]

    def encoding(self, rows: np.ndarray | None = None) -> FactorEncoding | None:
        """Return the encoding whose means come from those rows, by default all, or None if no column changes."""
        sources, n_levels, tables = map(list, zip(*self.columns, strict=True))
        if sources == list(range(len(self.sample.n_levels))) and not (self.means or any(map(len, tables))):
            return None
        rows = np.arange(len(self.sample)) if rows is None else rows
        learned = [table for means in self.means for table in means.learned_from(rows, self.sample.weights).T]
        tables[len(tables) - len(learned) :] = learned
        starts = np.cumsum([0, *map(len, tables)])
        return FactorEncoding(np.array(sources, np.int64), np.array(n_levels, np.int64), starts, np.concatenate(tables))

    def cross_fitted(self, seed: int, rows: np.ndarray | None = None) -> tuple[TrainingSample, FactorEncoding | None]:
        """Return those training rows, by default all, as the trees see them, and the encoding for any other rows."""
        encoding = self.encoding(rows)
        sample = encode_sample(self.sample if rows is None else self.sample.take(rows), encoding)
        if not self.means:
            return sample, encoding
        rows = np.arange(len(sample)) if rows is None else rows
        units = np.arange(len(rows)) if sample.groups is None else np.unique(sample.groups, return_inverse=True)[1]
        folds = np.random.default_rng(seed).permutation(units.max() + 1)[units] % _N_FOLDS
        for fold in np.unique(folds):
            inside, outside = np.flatnonzero(folds == fold), rows[folds != fold]
            if len(outside):
                values = np.hstack(
                    [
                        means.learned_from(outside, self.sample.weights)[means.levels[rows[inside]]]
                        for means in self.means
                    ]
                )
                sample.X[inside, -values.shape[1] :] = values
        return sample, encoding


def encode_factors(sample: TrainingSample, job: Job) -> tuple[TrainingSample, FactorEncoding | None]:
    """Return all the rows as a tree or a forest sees them, and the encoding for new rows.

    The folds are always the same, so that a tree needs no seed, and a forest's training rows can be rebuilt.
    """
    return plan_encoding(sample, job.part(0)).cross_fitted(seed=0)


def encode_sample(sample: TrainingSample, encoding: FactorEncoding | None) -> TrainingSample:
    return sample if encoding is None else replace(sample, X=encoding.transform(sample.X), n_levels=encoding.n_levels)


def response_targets(sample: TrainingSample) -> np.ndarray:
    """Return the response as a column, or the indicators of three classes or more.

    Very many classes would give too many columns, so each then gets a random code of 0s and 1s, which still tells it
    from the others.
    """
    if sample.n_outputs == 1:
        return sample.y[:, None]
    codes: np.ndarray = np.eye(sample.n_classes)
    if sample.n_classes > _MAX_TARGETS:
        codes = 1.0 * np.random.default_rng(0).integers(2, size=(sample.n_classes, _MAX_TARGETS))
    return codes[sample.y.astype(np.intp)]


def plan_encoding(
    sample: TrainingSample,
    job: Job,
    targets_of: Callable[[TrainingSample], np.ndarray] = response_targets,
    n_offsets: int = 0,
) -> FactorEncoder:
    """Screen the large factors, and choose the columns. The design's last `n_offsets` columns are left out."""
    n_levels = sample.n_levels[: len(sample.n_levels) - n_offsets].tolist()
    columns: list[_Column | None] = [_Column(source, count) for source, count in enumerate(n_levels)]
    mean_columns, all_means = [], []
    screen = None
    for source in (source for source, count in enumerate(n_levels) if count > MAX_FEW_LEVELS):
        job.report()
        levels = level_indices(np.asarray(sample.X[:, source]))
        # A row's weight is no evidence for it, except in a table of counts. That may be a row for each level.
        is_row_per_level = len(n_levels) == 1 and len(sample) <= n_levels[0] + 1
        are_counts = sample.rows_are_cells or (sample.has_frequencies and is_row_per_level)
        sizes = np.bincount(levels, sample.weights if are_counts else None, n_levels[source] + FIRST_LEVEL)
        if n_levels[source] <= MAX_MODERATE_LEVELS and sizes[FIRST_LEVEL:].min() >= _MIN_ROWS_OF_MODERATE_FACTOR:
            continue
        screen = screen or FactorScreen(sample, targets_of(sample), len(n_levels), are_counts, job)
        needs_means = not are_counts and _pooled_fraction(sizes, _ENOUGH_ROWS_TO_KEEP) > _MIN_FRACTION_FOR_MEANS
        evidence = screen.evidence(source, levels, needs_means)
        columns[source], has_means = _plan_factor(source, sizes, evidence, needs_means) if evidence else (None, False)
        if has_means and evidence and evidence.targets is not None:
            all_means.append(_LevelMeans(levels, len(sizes), evidence.targets, evidence.prior_size))
            mean_columns += [_Column(source, 0)] * evidence.targets.shape[1]
    chosen = [*filter(None, columns), *mean_columns]
    # The trees need some column, so if none is left they get a constant.
    return FactorEncoder(sample, chosen or [_Column(0, 0, np.zeros(n_levels[0] + FIRST_LEVEL))], all_means)


def _plan_factor(
    source: int, sizes: np.ndarray, evidence: Evidence, may_have_means: bool
) -> tuple[_Column | None, bool]:
    """Return the column of a factor's well-filled levels, if it has one, and whether it needs means too."""
    min_size = float(np.clip(_ROWS_PER_PRIOR_ROW * evidence.prior_size, _MIN_ROWS_TO_KEEP, _ENOUGH_ROWS_TO_KEEP))
    fraction = _pooled_fraction(sizes, min_size)
    if fraction == 0:
        return _Column(source, len(sizes) - FIRST_LEVEL), False
    if fraction <= _MIN_FRACTION_FOR_MEANS or not may_have_means or evidence.targets is None:
        return _pooled_column(source, _is_kept(sizes, min_size)), False
    min_size = max(min_size, _MIN_ROWS_TO_KEEP_BESIDE_MEANS)
    if _pooled_fraction(sizes, min_size) > _MAX_POOLED_FRACTION:
        return None, True
    return _pooled_column(source, _is_kept(sizes, min_size)), True


def _is_kept(sizes: np.ndarray, min_size: float) -> np.ndarray:
    is_largest = np.zeros(len(sizes), bool)
    is_largest[np.argsort(-sizes, kind="stable")[:_MAX_KEPT_LEVELS]] = True
    return is_largest & (sizes >= min_size)


def _pooled_fraction(sizes: np.ndarray, min_size: float) -> float:
    return sizes[~_is_kept(sizes, min_size)].sum() / sizes.sum()


def _pooled_column(source: int, is_kept: np.ndarray) -> _Column:
    """Number the kept levels from 0, and give all the others the next code. A missing value may be kept as such."""
    kept_levels = np.flatnonzero(is_kept[FIRST_LEVEL:]) + FIRST_LEVEL
    codes = np.full(len(is_kept), float(len(kept_levels)))
    codes[kept_levels] = np.arange(len(kept_levels))
    if is_kept[MISSING]:
        codes[MISSING] = -1
    return _Column(source, len(kept_levels) + 1, codes)
