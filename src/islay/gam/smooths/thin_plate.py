"""The thin plate regression spline (mgcv's bs="tp"), of one covariate or of two that share their units.

`islay.splines.thin_plate` has the mathematics. As in mgcv, the knots are the distinct values or locations of the
training rows, if there are at most 2,000. Otherwise they are a sample that is spread evenly over the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from islay.design.design import Design
from islay.design.rows import Block
from islay.design.terms.basis_terms import whole_number
from islay.errors import DataError
from islay.gam.smooths.call import SmoothCall
from islay.gam.smooths.dense import DenseSmooth
from islay.records import Floats, require
from islay.splines.knots import knots_among
from islay.splines.thin_plate import as_complex, radial_coefficients, radial_sums

_DEFAULT_K = 10, 30  # for one covariate and for two
_FUNCTIONS_PER_DF = 4
_MAX_K = 500
_MAX_KNOTS = 2000
_MIN_SAMPLED_KNOTS = 80, 400  # likewise
_KNOTS_PER_FUNCTION = 8, 12
_CANDIDATES_PER_KNOT = 4
_MIN_RELATIVE_WIDTH = 1e-8  # of the locations across their main direction
_UNEQUAL_RANGES = 20.0


@dataclass(frozen=True, kw_only=True)
class ThinPlateSmooth(DenseSmooth):
    """The basis is in coordinates (x - center) / unit. Its last functions are 1 and each coordinate over its `spread`.

    `requested_k` is the dimension that was asked for.
    """

    columns: tuple[int, ...]
    center: Floats
    unit: float
    spread: Floats
    locations: Floats  # the knots, of shape (n_knots, n_covariates), in the covariates' own units
    deltas: Floats
    penalty: Floats
    requested_k: int

    @property
    def covariates(self) -> tuple[int, ...]:
        return self.columns

    @property
    def n_columns(self) -> int:
        return len(self.penalty) + 1 + len(self.columns)

    def basis(self, x: np.ndarray) -> np.ndarray:
        points = (x - self.center) / self.unit
        # The design takes each function's values together, so they are laid out that way.
        functions = [self._radial_sums(points).T, np.ones((1, len(x))), (points / self.spread).T]
        return np.concatenate(functions, out=np.empty((self.n_columns, len(x)))).T

    @cached_property
    def _radial_sums(self) -> Callable[[np.ndarray], np.ndarray]:
        return radial_sums((self.locations - self.center) / self.unit, self.deltas)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached function, which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_radial_sums"}

    def penalties(self) -> list[np.ndarray]:
        return [linalg.block_diag(self.penalty, np.zeros((1 + len(self.columns),) * 2))]

    @property
    def log_penalty_scales(self) -> tuple[float, ...]:
        return ((4 - len(self.columns)) * np.log(self.unit),)

    @property
    def can_raise_k(self) -> bool:
        return self.n_columns < len(self.locations)

    def notes(self) -> list[str]:
        notes = []
        if self.n_columns < self.requested_k:
            notes.append(
                f"{self.label} has k = {self.n_columns}, reduced from {self.requested_k}, for lack of different values."
            )
        if self.spread.max() > _UNEQUAL_RANGES * self.spread.min():
            notes.append(
                f"{self.label} is equally smooth in every direction, but one column varies far more than the other. "
                "Unless they share their units, use te()."
            )
        return notes

    def check(self, design: Design, n_parametric: int) -> None:
        super().check(design, n_parametric)
        n_covariates = len(self.columns)
        require(n_covariates in (1, 2) and all(design.column_levels()[i] is None for i in self.columns), "smooth")
        require(self.center.shape == self.spread.shape == (n_covariates,), "smooth")
        require(self.unit > 0 and (self.spread > 0).all() and self.deltas.ndim == 2, "smooth")
        n_knots, n_functions = self.deltas.shape
        require(self.locations.shape == (n_knots, n_covariates) and 0 < n_functions < n_knots <= _MAX_KNOTS, "basis")
        require((np.diff(self.locations[:, 0]) >= 0).all(), "list of knots")
        require(self.penalty.shape == (n_functions, n_functions), "penalty")


def thin_plate_smooth(request: SmoothCall) -> ThinPlateSmooth:
    """Build the smooth that a call asks for, with knots from the training rows."""
    call, n_covariates = request.call, len(request.nodes)
    if "knots" in request.options:
        raise call.misuse('places its knots at the data. For knots of your own, use bs="cr"')
    if "winsorize" in request.options:
        raise call.misuse('can be winsorized only with bs="cr"')
    k = max(_DEFAULT_K[n_covariates - 1], min(int(_FUNCTIONS_PER_DF * (request.df or 0)), _MAX_K))
    k = whole_number(call, "k", request.options.get("k", k), n_covariates + 2, _MAX_K)
    columns = [request.index.numeric_column(call, node) for node in request.nodes]
    n_sampled = min(max(_MIN_SAMPLED_KNOTS[n_covariates - 1], _KNOTS_PER_FUNCTION[n_covariates - 1] * k), _MAX_KNOTS)
    if n_covariates == 1:
        distinct = request.numeric_covariate(request.nodes[0])[1].distinct
        locations = knots_among(distinct, _MAX_KNOTS if len(distinct) <= _MAX_KNOTS else n_sampled)[:, None]
    else:
        locations = _locations_on_a_plane(request, columns, n_sampled)
    if len(locations) < n_covariates + 2:
        raise DataError(f"{call.node.text!r} needs at least {n_covariates + 2} different values, and has fewer.")
    unit = float(np.ptp(locations, axis=0).max())
    center, spread = _means_and_deviations(request, columns, locations[0], unit)
    knots = (locations - center) / unit
    if np.linalg.matrix_rank(knots - knots[0], rtol=_MIN_RELATIVE_WIDTH) < n_covariates:
        raise DataError(f"The points of {call.node.text!r} lie along a line. Smooth one of the columns, or use te().")
    deltas, penalty = radial_coefficients(knots, min(k, len(knots)), unit)
    if request.df is not None and not n_covariates <= request.df <= len(penalty) + n_covariates:
        raise DataError(f"{call.node.text!r} can have a df from {n_covariates} to {len(penalty) + n_covariates}.")
    return ThinPlateSmooth(
        columns=tuple(columns),
        center=center,
        unit=unit,
        spread=spread / unit,
        locations=locations,
        deltas=deltas,
        penalty=penalty,
        requested_k=k,
        **request.common_fields(),
    )


def _means_and_deviations(
    request: SmoothCall, columns: list[int], origin: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Standardising the linear functions as mgcv does gives its REML score, and its penalty under `select`."""
    has_frequencies = request.index.training.counts.has_frequencies

    def block_sums(block: Block) -> np.ndarray:
        x = (block.X[:, columns] - origin).T / unit
        powers = np.array([np.ones_like(x), x, x * x])
        return (block.weighted(powers) if has_frequencies else powers).sum(axis=2)

    count, total, squares = request.index.training.rows(request.index.job).fold(block_sums)
    return origin + unit * total / count, unit * np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))


def _locations_on_a_plane(request: SmoothCall, columns: list[int], n_sampled: int) -> np.ndarray:
    """Return the sorted distinct locations, or `n_sampled` of them if there are too many."""
    rows = request.index.training.rows(request.index.job)

    def distinct(block: Block) -> np.ndarray:
        return np.unique(as_complex(block.X[:, columns]))

    def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Once there are too many, the rest of the rows are not needed."""
        return first if len(first) > _MAX_KNOTS else np.union1d(first, second)

    locations = rows.sample(_CANDIDATES_PER_KNOT * _MAX_KNOTS).fold(distinct, np.union1d)
    if len(locations) <= _MAX_KNOTS and rows.count > _CANDIDATES_PER_KNOT * _MAX_KNOTS:
        locations = np.union1d(locations, rows.fold(distinct, merged))
    if len(locations) > _MAX_KNOTS:
        # The sorted locations are cut into strips, and each strip is sampled evenly along its length.
        strips = np.arange(len(locations)) * int(n_sampled**0.5) // len(locations)
        order = np.lexsort((locations.imag, strips))
        locations = np.sort(locations[order[(2 * np.arange(n_sampled) + 1) * len(order) // (2 * n_sampled)]])
    return np.column_stack([locations.real, locations.imag])
