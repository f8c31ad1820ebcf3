"""The information and the covariance of a GAM's coefficients, where thousands of them may be random effects.

A row belongs to one group, so the information of random effects that share their groups is block diagonal, with a small
block for each group. Such effects are absorbed (Henderson 1984): they are eliminated from the equations, and the
remaining coefficients, which are here called dense, are solved for alone. With the dense coefficients first, the
penalised information and its inverse are

    H = [A  B']      V = F F' + [0  0   ]      F = [ C       ]
        [B  D ],                [0  D^-1],         [-D^-1 B C],

where C C' is the inverse of the Schur complement A - B' D^-1 B. So time and memory grow only in proportion to the
number of groups. D^-1 is the covariance of the absorbed effects given the dense coefficients.

In a vector of all the coefficients, the absorbed ones come last, with one effect after another. A block diagonal matrix
is held as an array of shape (n_effects, n_effects, n_groups).

Reference: Henderson (1984), Applications of Linear Models in Animal Breeding.
"""

from typing import NamedTuple

import numpy as np


def blocks_times(blocks: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the product of a block diagonal matrix with a vector or a matrix, in the shape of `values`."""
    by_effect = values.reshape(*blocks.shape[1:], -1)
    return np.einsum("jkg,kgc->jgc", blocks, by_effect).reshape(values.shape)


class AbsorbedInformation(NamedTuple):
    """The rows' part of D, without the penalty, and B."""

    blocks: np.ndarray
    cross: np.ndarray

    @property
    def diagonal(self) -> np.ndarray:
        return np.einsum("jjg->jg", self.blocks).ravel()

    def absorption(self, penalty: np.ndarray) -> "Absorption":
        """Eliminate the effects under the diagonal penalty that each of them has."""
        n_effects = len(self.blocks)
        D = self.blocks + np.eye(n_effects)[..., None] * penalty.reshape(n_effects, -1)
        if n_effects == 1:
            inverse, log_det = 1 / D, np.log(np.abs(D)).sum()
        else:
            inverse, log_det = np.linalg.inv(D.T).T, np.linalg.slogdet(D.T).logabsdet.sum()
        return Absorption(inverse, blocks_times(inverse, self.cross), (log_det - np.log(penalty).sum()) / 2)


class Absorption(NamedTuple):
    """D^-1, the matrix D^-1 B, and half the log of D's determinant over that of its penalty."""

    conditional_covariance: np.ndarray
    regression: np.ndarray
    half_log_det_ratio: float


class Covariance(NamedTuple):
    """V, as the factor F and as D^-1, which is None if nothing is absorbed."""

    factor: np.ndarray
    conditional: np.ndarray | None = None

    @property
    def n_dense(self) -> int:
        return len(self.factor) - (0 if self.conditional is None else self.conditional[0].size)

    @property
    def dense(self) -> np.ndarray:
        """The block of V for the dense coefficients."""
        factor = self.factor[: self.n_dense]
        return factor @ factor.T

    @property
    def conditional_variances(self) -> np.ndarray:
        """The diagonal of V - F F'."""
        absorbed = () if self.conditional is None else np.einsum("jjg->jg", self.conditional)
        return np.append(np.zeros(self.n_dense), absorbed)

    @property
    def variances(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.factor, self.factor) + self.conditional_variances

    def without_blocks(self) -> "Covariance":
        """Return the same V with D^-1 taken into the factor, which then has a column for each coefficient."""
        if self.conditional is None:
            return self
        roots = np.linalg.cholesky(self.conditional.T).transpose(1, 2, 0)
        n_absorbed = roots[0].size
        columns = np.vstack([np.zeros((self.n_dense, n_absorbed)), blocks_times(roots, np.eye(n_absorbed))])
        return Covariance(np.hstack([self.factor, columns]))

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        product = self.factor @ (self.factor.T @ values)
        if self.conditional is not None:
            product[self.n_dense :] += blocks_times(self.conditional, values[self.n_dense :])
        return product

    def traces(self, diagonals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return trace(V S_k) and trace(V S_k V S_m), for diagonal matrices S_k that are given as rows.

        Each must be constant over the groups of an absorbed effect.
        """
        n_dense, V = self.n_dense, self.dense
        of_dense = diagonals[:, :n_dense]
        single, paired = of_dense @ V.diagonal(), of_dense @ (V * V) @ of_dense.T
        if self.conditional is None:
            return single, paired
        E, (n_effects, _, n_groups) = self.conditional, self.conditional.shape
        C, F = self.factor[:n_dense], self.factor[n_dense:].reshape(n_effects, n_groups, -1)
        of_effects = diagonals[:, n_dense::n_groups]
        grams = np.array([part.T @ part for part in F])
        # These are sums of squares of V's entries: for each effect and dense coefficient, and for each pair of effects.
        with_dense = np.einsum("jic,ic->ji", C @ grams, C)
        with_effects = np.einsum("jab,kab->jk", grams, grams)
        with_effects += (E * (E + 2 * np.einsum("jgc,kgc->jkg", F, F))).sum(axis=2)
        mixed = of_effects @ with_dense @ of_dense.T
        single += of_effects @ (np.einsum("jaa->j", grams) + np.einsum("jjg->j", E))
        return single, paired + mixed + mixed.T + of_effects @ with_effects @ of_effects.T
