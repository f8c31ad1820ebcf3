"""A GAM's design Z, and the four products with it that fitting and prediction need.

For a block of rows z, `evaluate` gives linear predictors z . theta and quadratic forms z' V z, and `accumulate` gives
Z' v and Z' W Z. The columns of Z are the parametric ones, padded with zeros, and then each curve's basis in turn.

In a row, a cubic smooth is nonzero only in one or four bands of four adjacent columns. This module describes those
bands in the tables that the compiled functions of `banded_loops` read. A random effect has one nonzero, which is passed
to them as a sparse entry. They treat the columns of any other smooth as 0, and `DenseColumns` adds their part of each
product.

Absorbed random effects have no columns in Z. For them, `evaluate_by_group` and `accumulate_by_group` give each group of
rows a theta or a sum of its own.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy import sparse

from islay.gam.design import banded_loops as loops
from islay.gam.design.dense import DenseColumns
from islay.gam.smooths.cubic import CubicSmooth, Margin
from islay.gam.smooths.dense import DenseSmooth
from islay.gam.smooths.random_effect import RandomEffect
from islay.gam.smooths.smooth import Smooth

# Between knots that are h apart, with values g and curvatures c, and with t running from 0 to 1, a cubic spline is
#     (1 - t) g_left + ((1 - t)^3 - (1 - t)) h^2/6 c_left + t g_right + (t^3 - t) h^2/6 c_right.
# Row p holds the coefficients of t^p in those four weights, without the factor h^2/6.
_BETWEEN_KNOTS = np.array([[1, 0, 0, 0], [-1, -2, 1, -1], [0, 3, 0, 0], [0, -1, 0, 1]], float)
# Outside the knots the spline follows its tangent, and t is measured from the end knot.
_BEFORE_KNOTS = _BETWEEN_KNOTS * [[1], [1], [0], [0]]
_AFTER_KNOTS = np.array([[0, 0, 1, 0], [-1, 1, 1, 2], [0, 0, 0, 0], [0, 0, 0, 0]], float)
_NO_FORMS, _NO_VALUES, _NO_SHIFTS = np.empty((0, 0, 0)), np.empty((0, 0)), np.empty(0, np.int64)


class ParametricEntries(NamedTuple):
    """The parametric part of a block of rows, as arrays of shape (n_entries, n_samples).

    Without `indices`, the entries are the columns in order. With them, each entry belongs to the column at its index.
    """

    values: np.ndarray
    indices: np.ndarray = np.empty((0, 0), np.int32)


class BandedDesign:
    """The layout of Z for some smooths, after `n_parametric` parametric columns.

    If `n_entries` is not 0, the parametric part is sparse and has that many entries in each row. The arrays X that the
    methods take hold encoded rows from `first_column` on, and only their covariates are read.

    Attributes
    ----------
    size : int
        The number of columns of Z.
    n_bands : int
        The number of bands in a row.
    first_smooth_column : int
        The number of parametric columns, with their padding.
    starts : list of int
        Each smooth's first column.
    """

    def __init__(self, smooths: Sequence[Smooth], n_parametric: int, n_entries: int = 0, first_column: int = 0) -> None:
        if n_entries:  # Each entry has a band, which can move to any pair of parametric columns.
            origins = [0] * n_entries
            n_cells = [(n_parametric + 1) // 2] * n_entries
            self.size = 2 * n_cells[0] + 2
        else:  # Every four columns are a band that never moves.
            origins = list(range(0, n_parametric, 4))
            n_cells = [1] * len(origins)
            self.size = 4 * len(origins)
        self.first_smooth_column = self.size
        *self.starts, self.size = accumulate(
            (smooth.n_levels * smooth.n_columns for smooth in smooths), initial=self.size
        )
        placed = list(zip(smooths, self.starts, strict=True))
        self._first_column = first_column
        self._random_effects = [smooth for smooth in smooths if isinstance(smooth, RandomEffect)]
        origins += [start for smooth, start in placed if smooth.is_random]
        n_cells += [effect.n_levels * effect.n_columns // 2 - 1 for effect in self._random_effects]
        smooth_rows: list[tuple[int, ...]] = []
        margin_rows: list[tuple[int, ...]] = []
        pieces = [np.empty((0, loops.PIECE_SIZE))]
        n_pieces = 0
        for smooth, start in placed:
            if isinstance(smooth, CubicSmooth):
                by, multiplier = (-1 if at is None else at - first_column for at in (smooth.by, smooth.multiplier))
                smooth_rows.append(
                    (len(origins), len(margin_rows), len(smooth.margins), by, smooth.n_levels, multiplier)
                )
                for margin in smooth.margins:
                    pieces.append(_polynomial_pieces(margin))
                    column = margin.column - first_column
                    margin_rows.append((column, n_pieces, len(pieces[-1]), len(margin.knots), margin.is_cyclic))
                    n_pieces += len(pieces[-1])
                # A tensor product has a band for each of the first margin's four nonzeros.
                stride = 2 * len(smooth.margins[-1].knots)
                shifts = [0] if len(smooth.margins) == 1 else [0, stride, 2 * stride, 3 * stride]
                origins += [start + shift for shift in shifts]
                n_cells += [(smooth.n_levels * smooth.n_columns - shifts[-1]) // 2 - 1] * len(shifts)
        self.n_bands = len(origins)
        dense = [(smooth, start) for smooth, start in placed if isinstance(smooth, DenseSmooth)]
        self._dense = DenseColumns(dense, first_column) if dense else None
        self._layout = (
            np.array(smooth_rows, np.int64).reshape(-1, loops.N_SMOOTH_FIELDS),
            np.array(margin_rows, np.int64).reshape(-1, loops.N_MARGIN_FIELDS),
            np.concatenate(pieces),
            np.array(origins, np.int64),
            np.array(n_cells, np.int64),
        )

    def evaluate(
        self, X: np.ndarray, parametric: ParametricEntries, thetas: np.ndarray, forms: np.ndarray | None = None
    ) -> np.ndarray:
        """Return z . theta for each row of `thetas`, and then z' V z for each symmetric V in the stack `forms`.

        The result has shape (n_thetas + n_forms, n_samples).
        """
        forms = _NO_FORMS if forms is None else forms
        out = self._evaluate_bands(X, parametric, thetas, forms)
        if self._dense is not None:
            columns = self._dense.columns
            for rows, entries, D in _dense_chunks(self._dense, X, parametric):
                out[: len(thetas), rows] += thetas[:, columns] @ D
                for total, V in zip(out[len(thetas) :], forms, strict=True):
                    # With z = b + d for its banded and dense parts, z' V z = b' V b + d' (2 V b + V d).
                    cross = self._evaluate_bands(X[rows], entries, V[columns], _NO_FORMS)
                    total[rows] += np.einsum("ji,ji->i", D, 2 * cross + V[np.ix_(columns, columns)] @ D)
        return out

    def accumulate(
        self, X: np.ndarray, parametric: ParametricEntries, vectors: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return Z' v for each row of `vectors`, and for each row of `weights` a half H with H + H' = Z' W Z.

        The results have shapes (n_vectors, size) and (n_weights, size, size).
        """
        sums, halves = self._accumulate_bands(X, parametric, vectors, weights)
        if self._dense is not None:
            columns = self._dense.columns
            for rows, entries, D in _dense_chunks(self._dense, X, parametric):
                sums[:, columns] += vectors[:, rows] @ D.T
                for half, weight in zip(halves, weights, strict=True):
                    weighted = D * weight[rows]
                    products = self._accumulate_bands(X[rows], entries, weighted, weights[:0])[0]
                    products[:, columns] = weighted @ D.T / 2
                    half[columns] += products
        return sums, halves

    def evaluate_by_group(
        self, X: np.ndarray, parametric: ParametricEntries, groups: np.ndarray, thetas: np.ndarray
    ) -> np.ndarray:
        """Return z . theta of each row's own group, as (n_thetas, n_samples), for (n_thetas, n_groups, size) thetas."""
        out = self._evaluate_bands(X, parametric, thetas.reshape(len(thetas), -1), _NO_FORMS, groups * self.size)
        if self._dense is not None:
            for rows, _, D in _dense_chunks(self._dense, X, parametric):
                out[:, rows] += np.einsum("kij,ji->ki", thetas[:, groups[rows, None], self._dense.columns], D)
        return out

    def accumulate_by_group(
        self, X: np.ndarray, parametric: ParametricEntries, groups: np.ndarray, n_groups: int, vectors: np.ndarray
    ) -> np.ndarray:
        """Return Z' v over the rows of each group, for each row of `vectors`, as (n_vectors, n_groups, size)."""
        sums = np.zeros((len(vectors), n_groups, self.size))
        vectors, flat = np.ascontiguousarray(vectors), sums.reshape(len(vectors), -1)
        given = self._given_entries(X, parametric)
        loops.accumulate(X, given, self._layout, vectors, groups * self.size, _NO_VALUES, flat, _NO_FORMS)
        if self._dense is not None:
            D = np.hstack([chunk for _, _, chunk in _dense_chunks(self._dense, X, parametric)])
            for total, vector in zip(sums, vectors, strict=True):
                by_group = sparse.csc_array((vector, groups, np.arange(len(X) + 1)), (n_groups, len(X)))
                total[:, self._dense.columns] += by_group @ D.T
        return sums

    def keep_dense_columns(self) -> None:
        """Keep the dense columns of the rows that are read from now on, for a fit that makes many passes."""
        if self._dense is not None:
            self._dense.keeps_chunks = True

    def _given_entries(self, X: np.ndarray, parametric: ParametricEntries) -> tuple[np.ndarray, ...]:
        """Return the dense parametric columns, and the sparse entries with those of the random effects."""
        is_sparse = len(parametric.indices) > 0
        dense = _NO_VALUES if is_sparse else parametric.values
        if not self._random_effects:
            return dense, parametric.values if is_sparse else _NO_VALUES, parametric.indices
        values, indices = ([part] if is_sparse else [] for part in parametric)
        for effect in self._random_effects:
            groups, multipliers = effect.grouped(X, self._first_column)
            if effect.by is not None:
                groups += effect.n_columns * X[:, effect.by - self._first_column].astype(np.int64)
            values.append(multipliers[None])
            indices.append(groups[None])
        return dense, np.concatenate(values), np.concatenate(indices, dtype=np.int32)

    def _evaluate_bands(
        self,
        X: np.ndarray,
        parametric: ParametricEntries,
        thetas: np.ndarray,
        forms: np.ndarray,
        shifts: np.ndarray = _NO_SHIFTS,
    ) -> np.ndarray:
        out = np.empty((len(thetas) + len(forms), len(X)))
        given = self._given_entries(X, parametric)
        loops.evaluate(X, given, self._layout, np.ascontiguousarray(thetas), shifts, forms, out)
        return out

    def _accumulate_bands(
        self, X: np.ndarray, parametric: ParametricEntries, vectors: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sums = np.zeros((len(vectors), self.size))
        halves = np.zeros((len(weights), self.size, self.size))
        vectors, weights = np.ascontiguousarray(vectors), np.ascontiguousarray(weights)
        loops.accumulate(
            X, self._given_entries(X, parametric), self._layout, vectors, _NO_SHIFTS, weights, sums, halves
        )
        return sums, halves


def _dense_chunks(
    dense: DenseColumns, X: np.ndarray, parametric: ParametricEntries
) -> Iterator[tuple[slice, ParametricEntries, np.ndarray]]:
    """Yield chunks of the rows, with their parametric entries and their transposed dense columns."""
    for start in range(0, len(X), dense.chunk_size):
        rows = slice(start, start + dense.chunk_size)
        entries = ParametricEntries(*(np.ascontiguousarray(part[:, rows]) for part in parametric))
        yield rows, entries, dense.transposed(X[rows])


def _polynomial_pieces(margin: Margin) -> np.ndarray:
    """Return a margin's table of pieces: one before the first knot, and one from each knot on.

    A margin with limits also has a constant piece beyond each.

    Rows of NaN pad the table to a power of two, for the binary search.
    """
    knots = margin.knots
    n_knots = len(knots)
    cells = np.arange(-1, n_knots)
    cells[0], cells[-1] = 0, n_knots - 2  # The two outer pieces use the columns of the end intervals.
    widths = (knots[1:] - knots[:-1])[cells]
    n_level = 0 if margin.limits is None else 1  # at each end
    table = np.full((1 << (n_knots + 2 * n_level).bit_length(), loops.PIECE_SIZE), np.nan)
    pieces = table[n_level : n_level + n_knots + 1]
    pieces[1:, loops.LEFT_EDGE] = pieces[1:, loops.ANCHOR] = knots
    pieces[0, loops.ANCHOR] = knots[0]
    pieces[:, loops.INVERSE_WIDTH] = 1 / widths
    pieces[:, loops.CELL] = cells
    pieces[:, loops.POWERS :] = _BETWEEN_KNOTS.ravel()
    pieces[0, loops.POWERS :] = _BEFORE_KNOTS.ravel()
    pieces[-1, loops.POWERS :] = _AFTER_KNOTS.ravel()
    # The curvatures' weights take h^2/6, on the scale where the knots span 0 to 1.
    pieces[:, loops.POWERS + 1 :: 2] *= ((widths / (knots[-1] - knots[0])) ** 2 / 6)[:, None]
    if margin.limits is not None:
        level = pieces[[0, -1]]
        t = (margin.limits - level[:, loops.ANCHOR]) * level[:, loops.INVERSE_WIDTH]
        level[:, loops.POWERS : loops.POWERS + 4] += t[:, None] * level[:, loops.POWERS + 4 : loops.POWERS + 8]
        level[:, loops.INVERSE_WIDTH] = 0
        pieces[0, loops.LEFT_EDGE], level[1, loops.LEFT_EDGE] = margin.limits
        table[0], table[n_knots + 2] = level
    return table
