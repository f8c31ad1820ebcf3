"""Cubic splines, which are mgcv's bs="cr", "cc" (cyclic) and "ps" (the P-spline), and tensor products of two.

The design has two columns for each knot, whose coefficients are the spline's value and its second derivative, or
curvature, at that knot. A row then depends only on the knots on either side of it, and so has four adjacent nonzeros.
A tensor product's columns are the Kronecker product of its two margins' columns, with sixteen nonzeros to a row.

There are twice as many columns as a spline has coefficients, because the values fix the curvatures. The functions that
`diagonalise` returns respect that, so it is absorbed along with the constraint that the smooth averages 0.

Each margin has one penalty: the integral of the squared second derivative along its covariate, which is scaled so
that the knots span 0 to 1. A P-spline sums the squared second differences of its coefficients instead. In a tensor
product, each penalty is summed over the other margin's coefficients. A tensor interaction, ti, is the product of
margins that are each centred first, so that it holds no function of one covariate alone.

Reference: Wood (2017), Generalized Additive Models, second edition, sections 5.3 and 5.6.
"""

import math
from dataclasses import dataclass

import numpy as np

from islay.design.design import Design
from islay.design.terms.basis_terms import sorted_numbers, whole_number
from islay.errors import DataError
from islay.formula.syntax import Node
from islay.gam.smooths.call import MAX_DIMENSION, SmoothCall
from islay.gam.smooths.smooth import Smooth
from islay.gam.smooths.winsorizing import winsorizing
from islay.records import Floats, require, stored
from islay.splines import cubic
from islay.splines.cubic import CubicSplineBasis
from islay.splines.knots import knots_among, skew_ratio, width_ratio

_DEFAULT_K = 10
_DEFAULT_TENSOR_K = 5
# With a fixed df, there are knots enough for the fit to be nearly the smoothing spline.
_MIN_K_WITH_DF = 80
_KNOTS_PER_DF = 4
_P_SPLINE_PADDING = 0.001  # of the range, which mgcv adds at each end
_DIRECTIONS = {"mpi": 1, "mpd": -1}  # the monotone P-splines, as the package scam names them
# Beyond these, the knots' range or the reciprocal of an interval would overflow.
_MAX_RANGE = 1e300
_MIN_INTERVAL = 1e-300

# A covariate is skewed above this skew ratio. A million normal values reach about 15. Between 20 and 50, a search for
# other minima doubles a small fit's time, and in simulation lowers the criterion in 3 fits of 1,000, by less than 1.
_SKEWED_RATIO = 50.0
# Beyond these, functions that are orthonormal at the knots lose too many digits in the sums of their products.
_MAX_CURVE_SKEW = 100.0
_MAX_TENSOR_SKEW = 1e5
_MAX_WIDTH_RATIO = 1e8


@dataclass(frozen=True)
class Margin:
    """The spline of one covariate, whose index in an encoded row is `column`.

    `requested_k` is the k that was asked for, or 0 where any number would do. The spline is constant beyond any
    `limits`, and `is_clipped` says that some training rows lay there.
    """

    column: int
    knots: Floats
    is_cyclic: bool
    requested_k: int = stored("asked")
    is_p_spline: bool = stored(default=False)
    limits: Floats | None = stored(default=None)
    is_clipped: bool = stored(default=False)

    @property
    def k(self) -> int:
        return len(self.knots) + 2 * self.is_p_spline

    @property
    def n_functions(self) -> int:
        """A cyclic spline's last knot repeats its first, and so adds no function."""
        return self.k - self.is_cyclic

    def basis(self, is_orthonormal_at_knots: bool) -> CubicSplineBasis:
        if self.is_p_spline:
            return cubic.p_spline_demmler_reinsch(len(self.knots))
        basis_on = cubic.demmler_reinsch if is_orthonormal_at_knots else cubic.b_spline_demmler_reinsch
        return basis_on(self.knots, self.is_cyclic)

    def standard_coefficients(self, at_knots: np.ndarray) -> np.ndarray:
        """Return mgcv's coefficients along the first axis: a P-spline's own, or else the values at distinct knots."""
        return cubic.p_spline_coefficients(at_knots) if self.is_p_spline else at_knots[: 2 * self.n_functions : 2]


@dataclass(frozen=True, kw_only=True)
class CubicSmooth(Smooth):
    """A cubic spline with one margin, or a tensor product with two.

    `is_interaction` marks ti() of two. `direction` is 1 if the curve must rise, -1 if it must fall, and otherwise 0.
    """

    margins: tuple[Margin, ...]
    is_interaction: bool = stored(default=False)
    direction: int = stored(default=0)

    @property
    def covariates(self) -> tuple[int, ...]:
        return tuple(margin.column for margin in self.margins)

    @property
    def n_columns(self) -> int:
        return math.prod(2 * len(margin.knots) for margin in self.margins)

    @property
    def n_coefficients(self) -> int:
        n_functions = math.prod(margin.n_functions - self.is_interaction for margin in self.margins)
        return n_functions - self._is_centred_as_a_whole

    @property
    def _is_centred_as_a_whole(self) -> bool:
        return self.multiplier is None and not self.is_interaction

    @property
    def n_penalties(self) -> int:
        return len(self.margins)

    @property
    def dimension(self) -> int:
        return math.prod(margin.k for margin in self.margins)

    @property
    def marginal_dimensions(self) -> tuple[float, ...]:
        return tuple(margin.k for margin in self.margins)

    def diagonalise(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, *others = (margin.basis(self._is_orthonormal_at_knots) for margin in self.margins)
        if self.is_interaction:  # A function of one covariate is its product with the other margin's constant.
            averages = first.at_knots.T @ means.reshape(len(first.at_knots), -1) @ others[0].at_knots
            first, others = cubic.centred(first, averages[:, 0]), [cubic.centred(others[0], averages[0])]
        functions = first.at_knots
        penalties = first.roughness[None]
        if others:  # The penalties are S_1 x I and I x S_2, which the Kronecker product keeps diagonal.
            (second,) = others
            functions = np.kron(functions, second.at_knots)
            penalties = np.array(
                [np.repeat(first.roughness, len(second.roughness)), np.tile(second.roughness, len(first.roughness))]
            )
        if not self._is_centred_as_a_whole:
            return functions, penalties
        # The first function is the constant. It has no roughness, so using it to centre the others changes no penalty.
        averages = means @ functions
        functions = functions[:, 1:] - functions[:, :1] * (averages[1:] / averages[0])
        penalties = penalties[:, 1:]
        # Nor does adding the other unpenalised functions. As in mgcv, a Gram-Schmidt step makes each of those have
        # length 1 at the knots, and be orthogonal there to all the rest. The REML score's constant depends on this.
        for index in (penalties.sum(axis=0) == 0).nonzero()[0].tolist():
            values = self.standard_coefficients(functions)
            products = values[:, index] @ values
            multiples = products / products[index]
            multiples[index] -= products[index] ** -0.5
            functions -= functions[:, index, None] * multiples
        return functions, penalties

    def standard_coefficients(self, functions: np.ndarray) -> np.ndarray:
        first, *others = self.margins
        coefficients = first.standard_coefficients(functions.reshape(2 * len(first.knots), -1, functions.shape[1]))
        for second in others:
            coefficients = second.standard_coefficients(coefficients.swapaxes(0, 1)).swapaxes(0, 1)
        return coefficients.reshape(-1, functions.shape[1])

    @property
    def is_monotone(self) -> bool:
        return bool(self.direction)

    def monotone_constraints(self, functions: np.ndarray) -> np.ndarray:
        # A spline rises wherever its B-spline coefficients do.
        return self.direction * np.diff(self.standard_coefficients(functions), axis=0)

    @property
    def _skew(self) -> float:
        """The product of the margins' skew ratios, which is 1 for evenly spaced knots."""
        return math.prod(skew_ratio(margin.knots) for margin in self.margins)

    @property
    def _is_orthonormal_at_knots(self) -> bool:
        """Whether the margins' functions are orthonormal at the knots, or else in their B-spline coefficients.

        One margin gives the same fit either way. A tensor product does not, since the second choice sums each penalty
        over the other margin's B-spline coefficients. So it keeps to the first, which is mgcv's, for as long as it can.
        """
        max_skew = _MAX_CURVE_SKEW if len(self.margins) == 1 else _MAX_TENSOR_SKEW
        return self._skew <= max_skew and all(width_ratio(margin.knots) <= _MAX_WIDTH_RATIO for margin in self.margins)

    @property
    def is_skewed(self) -> bool:
        return self._skew > _SKEWED_RATIO

    @property
    def log_collinearity(self) -> float:
        # On uneven knots, functions that are orthonormal at the knots are large and much alike in the widest intervals.
        return 2 * np.log(self._skew) if self.is_skewed and self._is_orthonormal_at_knots else 0.0

    @property
    def log_penalty_scales(self) -> tuple[float, ...]:
        # Stretching x by a factor divides the integral of the squared second derivative by the factor's cube.
        return tuple(0 if margin.is_p_spline else 3 * np.log(np.ptp(margin.knots)) for margin in self.margins)

    @property
    def knots(self) -> tuple[np.ndarray, ...]:
        return tuple(margin.knots for margin in self.margins)

    @property
    def can_raise_k(self) -> bool:
        return any(0 < margin.requested_k == margin.k for margin in self.margins)

    @property
    def is_clipped(self) -> bool:
        return self.margins[0].is_clipped

    def notes(self) -> list[str]:
        directions = [""] if len(self.margins) == 1 else [" along its first column", " along its second column"]
        return [
            f"{self.label} has {len(margin.knots)} knots{direction}, reduced from {margin.requested_k}, "
            "for lack of different values."
            for margin, direction in zip(self.margins, directions, strict=True)
            if margin.k < margin.requested_k
        ]

    def check(self, design: Design, n_parametric: int) -> None:
        super().check(design, n_parametric)
        require(len(self.margins) in (1, 2) and self.is_interaction < len(self.margins), "smooth")
        require(not self.direction or (abs(self.direction) == len(self.margins) == 1), "smooth")
        levels = design.column_levels()
        for margin in self.margins:
            require(levels[margin.column] is None and not (margin.is_cyclic and margin.is_p_spline), "smooth")
            knots = margin.knots
            is_list = knots.ndim == 1 and 2 <= len(knots) <= MAX_DIMENSION
            require(is_list and (np.diff(knots) > 0).all(), "list of knots")
            if (limits := margin.limits) is not None:
                require(limits.shape == (2,) and not margin.is_cyclic, "smooth")
                require(limits[0] <= knots[0] and knots[-1] <= limits[1], "smooth")


def cubic_smooth(request: SmoothCall) -> CubicSmooth:
    """Build the smooth that a call asks for, with knots from the training rows."""
    per_margin = zip(request.nodes, request.per_covariate("k"), request.per_covariate("bs"), strict=True)
    margins = tuple(
        _p_spline_margin(request, node, k) if bs in ("ps", *_DIRECTIONS) else _margin(request, node, k, bs == "cc")
        for node, k, bs in per_margin
    )
    directions = [_DIRECTIONS.get(str(bs), 0) for bs in request.per_covariate("bs")]
    fields = request.common_fields()
    is_interaction = request.call.node.value == "ti" and len(margins) > 1
    if any(directions) and len(margins) > 1:
        raise request.call.misuse("cannot be monotone, since only a smooth of one column can")
    if is_interaction and "multiplier" in fields:
        raise request.call.misuse("cannot take a numeric by. Use te()")
    max_df = margins[0].n_functions - 1
    if request.df is not None and request.df > max_df:
        raise DataError(f"{request.call.node.text!r} has knots for a df of {max_df} at most. Lower df, or raise k.")
    return CubicSmooth(margins=margins, is_interaction=is_interaction, direction=directions[0], **fields)


def _n_knots(request: SmoothCall, k: object) -> int:
    if k == "all":
        return MAX_DIMENSION
    if k is not None:
        return whole_number(request.call, "k", k, 3, MAX_DIMENSION)
    if request.call.node.value != "s":
        return _DEFAULT_TENSOR_K
    if request.df is None:
        return _DEFAULT_K
    return min(max(_MIN_K_WITH_DF, int(_KNOTS_PER_DF * request.df)), MAX_DIMENSION)


def _margin(request: SmoothCall, node: Node, k: object, is_cyclic: bool) -> Margin:
    call = request.call
    n_knots = _n_knots(request, k)
    requested_k = 0 if k == "all" or (k is None and request.df is not None) else n_knots
    column, values = request.numeric_covariate(node)
    candidates, limits, is_clipped = values.distinct, None, False
    if call.logical("winsorize", request.options.get("winsorize", False)):
        if is_cyclic or "knots" in request.options:
            raise call.misuse("can be winsorized only if it is not cyclic and has no given knots")
        candidates, limits = winsorizing(values)
        is_clipped = len(candidates) < len(values.distinct)
        requested_k = 0 if is_clipped and len(candidates) < n_knots else requested_k
    if k == "all" and len(candidates) > MAX_DIMENSION:
        raise DataError(
            f"{call.node.text!r} would have more knots than the limit of {MAX_DIMENSION:,}. "
            "A few hundred, as with k=200, give nearly the same curve."
        )
    if "knots" in request.options:
        given = np.unique(sorted_numbers(call, "knots", request.options["knots"]))
        if not np.isfinite(given).all() or len(given) < 2 or (len(given) > 2 and k is not None):
            raise call.misuse("needs knots to be the two ends, or else every knot in place of k")
        if len(given) == 2:
            candidates = np.union1d(candidates[(candidates > given[0]) & (candidates < given[1])], given)
        else:
            candidates = given
            n_knots = len(given)
            requested_k = 0
    knots = knots_among(candidates, n_knots)
    _check_knots(request, node, knots, 2 + is_cyclic)
    return Margin(column, knots, is_cyclic, requested_k, limits=limits, is_clipped=is_clipped)


def _p_spline_margin(request: SmoothCall, node: Node, k: object) -> Margin:
    call = request.call
    n_functions = whole_number(call, "k", _n_knots(request, None) if k is None else k, 4, MAX_DIMENSION)
    if "winsorize" in request.options:
        raise call.misuse('can be winsorized only with bs="cr"')
    column, (distinct, _, _) = request.numeric_covariate(node)
    ends = distinct[[0, -1]] + _P_SPLINE_PADDING * (distinct[-1] - distinct[0]) * np.array([-1, 1])
    if "knots" in request.options:
        ends = sorted_numbers(call, "knots", request.options["knots"])
        if len(ends) != 2 or not np.isfinite(ends).all():
            raise call.misuse("has evenly spaced knots, so needs knots to be the two ends")
    _check_knots(request, node, distinct[[0, -1]][: len(distinct)], 2)
    knots = np.linspace(ends[0], ends[1], n_functions - 2)
    _check_knots(request, node, knots, 2)
    return Margin(column, knots, False, n_functions, is_p_spline=True)


def _check_knots(request: SmoothCall, node: Node, knots: np.ndarray, min_knots: int) -> None:
    call = request.call
    if len(knots) < min_knots:
        raise DataError(f"{call.node.text!r} needs a column that varies, but {node.label!r} has too few values.")
    if not knots[-1] - knots[0] < _MAX_RANGE or (knots[1:] - knots[:-1]).min() < _MIN_INTERVAL:
        raise DataError(f"The values of {node.label!r} are too large or small to compute with. Change their units.")
