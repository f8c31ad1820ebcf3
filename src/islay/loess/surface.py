"""A fitted surface: its values, their variances, and the trace of its smoother matrix.

Within the tree's box the local fits at the vertices are interpolated. Outside it, and everywhere if there is no tree,
each query gets a local fit of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from islay.loess import local_loops, tree_loops
from islay.loess.local import LocalFits, LocalRegression
from islay.loess.tree import CellTree
from islay.records import Floats, require
from islay.runtime.job import Job, slices

_BLOCK_VALUES = 1_000_000


class DirectFits(NamedTuple):
    """Local fits that are centred on the queries. `multipliers` turn their leading coefficients into values."""

    centres: np.ndarray
    radii: np.ndarray
    fits: LocalFits
    multipliers: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.multipliers, self.fits.coefficients)

    @property
    def contrasts(self) -> np.ndarray:
        """What multiplies X'KWy in each value."""
        return np.einsum("ij,ijk->ik", self.multipliers, self.fits.inverses)


@dataclass(frozen=True)
class VertexFits:
    """A tree, with the squared radius and the leading coefficients of the local fit at each vertex."""

    tree: CellTree
    radii: Floats
    coefficients: Floats

    def check(self, regression: LocalRegression) -> None:
        self.tree.check(regression.n_dims)
        n_vertices = len(self.tree.vertices)
        require(self.radii.shape == (n_vertices,) and (self.radii > 0).all(), "list of vertices")
        require(self.coefficients.shape == (n_vertices, regression.n_leading), "list of vertices")

    def values(self, queries: np.ndarray, job: Job) -> np.ndarray:
        values = np.empty(queries.shape[1])

        def fill(rows: slice) -> None:
            tree_loops.fill_values(self.coefficients, *self.tree.interpolation(queries[:, rows]), values[rows])

        job.map_with_progress(fill, self.tree.blocks(queries))
        return values

    def values_and_leverages(self, points: np.ndarray, inverses: np.ndarray, job: Job) -> tuple[np.ndarray, np.ndarray]:
        """Return the training rows' values, and the diagonal of the smoother matrix divided by their weights."""
        values, leverages = np.empty((2, points.shape[1]))

        def fill(rows: slice) -> None:
            block = np.ascontiguousarray(points[:, rows])
            interpolation = self.tree.interpolation(block)
            tree_loops.fill_values(self.coefficients, *interpolation, values[rows])
            local_loops.fill_leverages(block, self.tree.vertices, self.radii, inverses, *interpolation, leverages[rows])

        job.map_with_progress(fill, self.tree.blocks(points))
        return values, leverages

    def variances(
        self, queries: np.ndarray, regression: LocalRegression, weights: np.ndarray, scores: np.ndarray, job: Job
    ) -> np.ndarray:
        """Return the variances of the interpolated values. `scores` are the variances of the weighted responses.

        The queries of one leaf read few vertices, so the covariance of all the vertices is never formed.
        """
        tree, variances = self.tree, np.empty(queries.shape[1])
        sources = np.concatenate([tree.interpolation(queries[:, rows])[0] for rows in tree.blocks(queries)])
        order = np.argsort(sources[:, 0], kind="stable")  # the lowest corner identifies the leaf
        used = np.flatnonzero(np.bincount(sources.ravel()))
        inverses = np.zeros((len(tree.vertices), regression.n_leading, regression.n_terms))
        inverses[used] = regression.fit(tree.vertices[used], self.radii[used], weights, job.part(0.3)).inverses

        def fill(members: np.ndarray) -> None:
            read = np.flatnonzero(np.bincount(sources[members].ravel()))
            covariance = regression.covariance(tree.vertices[read], self.radii[read], inverses[read], scores, job)
            for rows in slices(len(members), _BLOCK_VALUES // len(covariance)):
                vertices, multipliers = tree.interpolation(queries[:, members[rows]])
                contrasts = np.zeros((len(vertices), len(read), regression.n_leading))
                for place, columns in enumerate(np.searchsorted(read, vertices.T)):
                    contrasts[np.arange(len(vertices)), columns] += multipliers[:, place]
                flat = contrasts.reshape(len(vertices), -1)
                variances[members[rows]] = np.einsum("ij,ij->i", flat @ covariance, flat)

        job.part(0.7).map_with_progress(fill, np.split(order, np.flatnonzero(np.diff(sources[order, 0])) + 1))
        return variances


@dataclass(frozen=True)
class Surface:
    """The local regression with the weights of its last iteration, and its vertices unless it is computed directly."""

    regression: LocalRegression
    weights: Floats
    vertex_fits: VertexFits | None

    def check(self) -> None:
        self.regression.check()
        require(self.weights.shape == self.regression.y.shape and (self.weights >= 0).all(), "list of weights")
        if self.vertex_fits is not None:
            self.vertex_fits.check(self.regression)

    def values(self, queries: np.ndarray, job: Job) -> np.ndarray:
        return self._by_region(
            queries,
            lambda fits, inside: fits.values(inside, job),
            lambda outside: direct_fits(self.regression, outside, self.weights, lambda direct: direct.values, job),
        )

    def variances(self, queries: np.ndarray, weights: np.ndarray, scores: np.ndarray, job: Job) -> np.ndarray:
        """Return the variances of the values that `weights` would give. `scores` are the variances of Wy."""
        regression = self.regression

        def of_direct_fits(direct: DirectFits) -> np.ndarray:
            return regression.variances(direct.centres, direct.radii, direct.contrasts, scores, job.part(0))

        variances = self._by_region(
            queries,
            lambda fits, inside: fits.variances(inside, regression, weights, scores, job),
            lambda outside: direct_fits(regression, outside, weights, of_direct_fits, job),
        )
        return np.maximum(variances, 0)

    def _by_region(
        self,
        queries: np.ndarray,
        interpolated: Callable[[VertexFits, np.ndarray], np.ndarray],
        direct: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        if self.vertex_fits is None or not (is_inside := self.vertex_fits.tree.contains(queries)).any():
            return direct(queries)
        if is_inside.all():
            return interpolated(self.vertex_fits, queries)
        results = np.empty(queries.shape[1])
        results[is_inside] = interpolated(self.vertex_fits, queries.compress(is_inside, axis=1))
        results[~is_inside] = direct(queries.compress(~is_inside, axis=1))
        return results


def direct_fits(
    regression: LocalRegression,
    queries: np.ndarray,
    weights: np.ndarray,
    output: Callable[[DirectFits], np.ndarray],
    job: Job,
) -> np.ndarray:
    """Fit around each query, a block at a time, and join the `output` of the blocks."""
    n_dims = regression.n_dims

    def of_block(rows: slice) -> np.ndarray:
        centres = np.ascontiguousarray(queries[:n_dims, rows].T)
        radii = regression.squared_radii(centres, job.part(0))
        multipliers = np.zeros((len(centres), regression.n_leading))
        multipliers[:, 0], multipliers[:, 1 + n_dims :] = 1, queries[n_dims:, rows].T
        return output(DirectFits(centres, radii, regression.fit(centres, radii, weights, job.part(0)), multipliers))

    return np.concatenate(job.map_with_progress(of_block, regression.tasks(queries.shape[1])))
