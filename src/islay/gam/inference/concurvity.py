"""Concurvity: how much of a term the other terms could reproduce, from 0 for none to 1 for all.

A term with the columns A and the coefficients b is the function f = A b. Let P project onto the other terms' columns.
Each of mgcv's measures is a fraction |P f|^2 / |f|^2:

    worst       the largest, over all b
    observed    at the fitted b
    estimate    with each of the two sums taken over the columns of A

Only lengths and angles matter, so the R factor of the model matrix stands in for its rows.
"""

from typing import NamedTuple

import numpy as np

from islay.linalg.triangular import column_norms

MEASURES = "worst", "observed", "estimate"
_RANK_TOLERANCE = 1e-9  # of a singular value, where the columns have length 1


class TermSpace(NamedTuple):
    """An orthonormal `basis` of a term's columns. In that basis, those are `columns` and its fit is `fitted`."""

    basis: np.ndarray
    columns: np.ndarray
    fitted: np.ndarray  # with a column for each equation

    @classmethod
    def of(cls, columns: np.ndarray, fitted: np.ndarray) -> "TermSpace":
        norms = column_norms(columns)
        vectors, values, _ = np.linalg.svd(columns / np.where(norms > 0, norms, 1), full_matrices=False)
        basis = vectors[:, values > _RANK_TOLERANCE]
        return cls(basis, basis.T @ columns, basis.T @ fitted)

    def measures(self, projection: np.ndarray) -> tuple[float, float, float]:
        """Return the three measures, given P in the term's basis. One is NaN if it is a fraction of nothing."""

        def fraction(functions: np.ndarray) -> float:
            if not (size := np.abs(functions).max(initial=0)):
                return np.nan
            functions = functions / size
            return np.vdot(functions, projection @ functions) / np.vdot(functions, functions)

        worst = np.linalg.eigvalsh(projection)[-1] if len(projection) else np.nan
        return tuple(np.clip([worst, fraction(self.fitted), fraction(self.columns)], 0, 1))


def with_all_others(terms: list[TermSpace]) -> np.ndarray:
    """Return a row of measures for each term, against all the others together.

    With G the Gram matrix of all the bases, a term's diagonal block of G^-1 is the inverse of its I - P. So one SVD
    serves every term. A floor under the singular values gives an exact dependence the measure 1.
    """
    bases = np.hstack([term.basis for term in terms])
    _, values, vectors = np.linalg.svd(bases, full_matrices=False)
    inverse_factor = vectors.T / np.maximum(values, _RANK_TOLERANCE)
    ends = np.cumsum([term.basis.shape[1] for term in terms])
    measures = []
    for term, block in zip(terms, np.split(inverse_factor, ends[:-1]), strict=True):
        directions, sizes, _ = np.linalg.svd(block, full_matrices=False)
        measures.append(term.measures((directions * (1 - sizes**-2.0)) @ directions.T))
    return np.array(measures)


def with_one_other(term: TermSpace, other: TermSpace) -> tuple[float, float, float]:
    cosines = other.basis.T @ term.basis
    return term.measures(cosines.T @ cosines)
