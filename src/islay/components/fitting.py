"""Fitting PCR or PLS, choosing the number of components, and the record of the fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from islay.components.directions import Directions, Products
from islay.design.design import Design
from islay.design.folds import InnerFolds
from islay.design.rows import Rows
from islay.design.training import RowCounts
from islay.glm.predictor import LinearPredictor
from islay.glm.scatter import Scatter, reciprocals, scatter_by_fold
from islay.glm.size_validation import ValidationCurve, validate_sizes
from islay.records import Floats, require
from islay.runtime.job import Job

FindDirections = Callable[[Products, int, Job], Directions]
_TIE = 1e-9  # between the sizes of two loadings


class Settings(NamedTuple):
    """With folds, the number of components is chosen from up to `n_components`."""

    find_directions: FindDirections
    n_components: int
    standardize: bool
    within_standard_error: bool


@dataclass(frozen=True)
class ComponentFit:
    """The solution of `PCR` and `PLS`.

    A row's scores are ((x - means) / scales) @ rotations.T. `rotations` and `loadings` have a row for each component
    that is used. The shares of variance are those of every component that was tried.
    """

    predictor: LinearPredictor
    means: Floats
    scales: Floats
    rotations: Floats
    loadings: Floats
    x_shares: Floats
    y_shares: Floats
    curve: ValidationCurve | None

    def check(self, design: Design, counts: RowCounts) -> None:
        self.predictor.check(1, design.width)
        require(self.predictor.has_intercept, "coefficients")
        require(self.means.shape == self.scales.shape == (design.width,) and (self.scales > 0).all(), "scaling")
        require(self.rotations.shape == self.loadings.shape, "list of components")
        require(self.rotations.shape[1:] == (design.width,), "list of components")
        require(self.x_shares.shape == self.y_shares.shape == (self.x_shares.size,), "list of components")
        require(self.n_components <= self.x_shares.size, "list of components")
        if self.curve is not None:
            self.curve.check(self.x_shares.size + 1)

    @property
    def n_components(self) -> int:
        return len(self.rotations)


def fit_components(rows: Rows, settings: Settings, folds: InnerFolds | None, job: Job) -> ComponentFit:
    """Fit all the rows and, with `folds`, the rows outside each fold, which are centred and scaled afresh."""
    scatters = scatter_by_fold(rows, folds, has_intercept=True, needs_all_digits=False)
    whole, share = scatters.scatter(), 1 / (1 if folds is None else folds.count + 1)
    directions, slopes = _fit(whole, settings, job.part(share))
    chosen, curve = len(directions.effects), None
    if folds is not None:
        in_folds = settings._replace(n_components=max(chosen, 1))

        def fit_slopes(scatter: Scatter, part: Job) -> np.ndarray:
            return _fit(scatter, in_folds, part)[1]

        curve = validate_sizes(scatters, folds.count, whole, fit_slopes, chosen + 1, job.part(1 - share))
        chosen = curve.best_size(settings.within_standard_error, smallest=min(chosen, 1))

    norms = whole.norms[:-1]
    deviations = norms / np.sqrt(whole.total_weight - 1 if whole.total_weight > 1 else whole.total_weight)
    rotations, loadings = directions.rotations[:chosen], directions.loadings[:chosen]
    signs = _signs(rotations) if directions.rotations is directions.loadings else np.ones((chosen, 1))
    loading_squares = np.einsum("ij,ij->i", directions.loadings, directions.loadings)
    return ComponentFit(
        predictor=scatters.predictor(whole.in_units(slopes[[chosen]])[0]),
        means=scatters.center[:-1] + whole.means[:-1],
        scales=np.where((norms > 0) & settings.standardize, deviations, 1.0),
        rotations=signs * rotations * (norms > 0),
        loadings=signs * loadings * (norms > 0),
        x_shares=directions.squares * loading_squares / directions.total_square,
        y_shares=directions.squares * np.square(directions.effects),
        curve=curve,
    )


def _fit(scatter: Scatter, settings: Settings, job: Job) -> tuple[Directions, np.ndarray]:
    """Return the directions, and the slopes of the scatter's own columns for each number of components."""
    norms = scatter.norms[:-1]
    sizes = None if settings.standardize else norms * reciprocals(norms.max(keepdims=True))
    directions = settings.find_directions(Products(scatter, sizes), settings.n_components, job)
    return directions, directions.slopes() if sizes is None else directions.slopes() * sizes


def _signs(eigenvectors: np.ndarray) -> np.ndarray:
    """An eigenvector's sign is arbitrary, so return the one that makes its first largest entry positive."""
    sizes = np.abs(eigenvectors)
    largest = np.argmax(sizes >= sizes.max(axis=1, keepdims=True) - _TIE, axis=1)
    return np.sign(np.take_along_axis(eigenvectors, largest[:, None], axis=1))
