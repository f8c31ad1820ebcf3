"""Variations of machines with the radial kernel, for partial dependence and permutation importance.

That kernel is a product over the columns: K(x, s) = K_own(x, s) K_others(x, s). A predictor's own factor is computed
once for each point and the other once for each row, and the decision values of all their pairs are a matrix product.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from islay.base.dependence.additive import AdditiveVariations
from islay.base.dependence.variations import Variations
from islay.data.columns import Columns
from islay.runtime.job import slices
from islay.svm.expansion import KernelExpansion
from islay.svm.kernels.feature_map import FeatureMap

_BLOCK_VALUES = 500_000
_MAX_DENSIFIED = 1 << 24  # values of the support vectors, if the fit kept a table's dummies sparse
_MAX_TABULATED_VALUES = 64  # a predictor with more, times the machines, is shuffled row by row


def machine_variations(
    plain: Variations, expansion: KernelExpansion, finish: Callable[[np.ndarray], np.ndarray]
) -> Variations:
    """Return the quickest variations for a kernel. `finish` takes values of shape (n_rows, n_machines) to outputs."""
    feature_map, common = expansion.feature_map, (plain.design, plain.rows, plain.predict, plain.job)
    if expansion.coef is not None:

        def values(X: np.ndarray) -> np.ndarray:
            return expansion.evaluator.map(X, np.transpose, plain.job.part(0))

        return AdditiveVariations(*common, values, finish, (expansion.coef * feature_map.scaling.multiplier).T)
    is_small_table = plain.design.encoding is not None and len(expansion.support) * plain.design.width <= _MAX_DENSIFIED
    is_dense = is_small_table or not sparse.issparse(expansion.support_vectors)
    if feature_map.kernel.name == "radial" and is_dense and not feature_map.uses_distances and len(expansion.support):
        return RadialVariations(*common, expansion, finish)
    return plain


@dataclass(frozen=True)
class RadialVariations(Variations):
    expansion: KernelExpansion
    finish: Callable[[np.ndarray], np.ndarray]

    def at(self, names: Sequence[str], points: Columns) -> np.ndarray:
        if (own := self.own_columns(names)) is None:
            return super().at(names, points)
        expansion, (rows, support) = self.expansion, self._coordinates
        at_points = self._dense_map.coordinates(self.encoded_points(names, points))
        is_own = np.isin(np.arange(rows.shape[1]), own)
        values = np.empty((len(points), len(rows), len(expansion.intercepts)))
        of_points = self._kernel(at_points, support, is_own)

        def fill(block: slice) -> None:
            of_rows = self._kernel(rows[block], support, ~is_own)
            for machine in range(values.shape[2]):
                dual_coef = expansion.dual_coef[[machine]]
                used = slice(None) if values.shape[2] == 1 and dual_coef.nnz == len(support) else dual_coef.indices
                values[:, block, machine] = (of_points[:, used] * dual_coef.toarray()[0, used]) @ of_rows[:, used].T

        self.job.map(fill, slices(len(rows), _BLOCK_VALUES // len(support)))
        values += expansion.intercepts
        return self.finish(values.reshape(-1, values.shape[2])).reshape(*values.shape[:2], -1)

    def _shuffled(self, name: str, donors: np.ndarray) -> np.ndarray:
        """If the predictor has few values, look each row up in a table of its outputs at all of them."""
        holders, codes = self.distinct_values(name)
        n_values = len(holders) * len(self.expansion.intercepts)
        if not 2 < n_values <= _MAX_TABULATED_VALUES or self.own_columns([name]) is None:
            return super()._shuffled(name, donors)
        return self.at([name], self.rows.window(holders))[codes[donors], np.arange(len(codes))]

    @cached_property
    def _dense_map(self) -> FeatureMap:
        """The feature map, with dense coordinates even if the fit kept the table's dummies sparse."""
        return replace(self.expansion.feature_map, is_sparse=False)

    @cached_property
    def _coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the support vectors as the kernel takes them."""
        coordinates = self._dense_map.coordinates
        return coordinates(self.encoded), coordinates(self.expansion.support_vectors)

    def _kernel(self, rows: np.ndarray, support: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        """Return the kernel's factor for some of the columns, of the shape (n_rows, n_support_vectors)."""
        if not is_used.any():
            return np.ones((len(rows), len(support)))
        kernel = self.expansion.feature_map.kernel
        first, second = (
            kernel.definition.matrix(kernel, np.ascontiguousarray(X[:, is_used]), None) for X in (rows, support)
        )
        return second.cross(first)
