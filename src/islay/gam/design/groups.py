"""Products with the columns of the absorbed random effects, which are never built.

Those effects share their groups. A row has one value for each of them, which is 1 for an intercept and the covariate
for a slope, and it multiplies the coefficient of the row's own group. Coefficients have the shape
(n_effects, n_groups), and a symmetric matrix for each group has the shape (n_effects, n_effects, n_groups).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from islay.gam.smooths.random_effect import RandomEffect


class GroupedDesign(NamedTuple):
    """Each row's group, and its values as an array of shape (n_effects, n_samples)."""

    groups: np.ndarray
    values: np.ndarray
    n_groups: int

    @classmethod
    def of(cls, effects: Sequence[RandomEffect], X: np.ndarray, first_column: int = 0) -> "GroupedDesign":
        """Read encoded rows, of which X holds the columns from `first_column` on."""
        grouped = [effect.grouped(X, first_column) for effect in effects]
        return cls(grouped[0].groups, np.array([rows.values for rows in grouped]), effects[0].n_coefficients)

    def times(self, coef: np.ndarray) -> np.ndarray:
        """Return each row's product with its group's coefficients. Any further axes of `coef` follow the rows'."""
        return np.einsum("ji,ji...->i...", self.values, coef.take(self.groups, axis=1))

    def quadratic_forms(self, matrices: np.ndarray) -> np.ndarray:
        return np.einsum("ji,jki,ki->i", self.values, matrices.take(self.groups, axis=2), self.values)

    def sums(self, vectors: np.ndarray) -> np.ndarray:
        """Return the columns' products with each row of `vectors`, as (n_vectors, n_effects, n_groups)."""
        return np.array(
            [[np.bincount(self.groups, vector * values, self.n_groups) for values in self.values] for vector in vectors]
        )
