"""The contrasts that C(g, sum) and its like ask for, as R's contr.sum, contr.poly and contr.helmert define them.

A contrast matrix has a row for each of a factor's k levels and k - 1 columns. A row of the table is encoded as its
level's row. With the intercept, every such matrix spans the same space as dummies do, so only the coefficients differ.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from islay.design.terms.basis_terms import MAX_DEGREE
from islay.splines import polynomials

_MAX_LEVELS = 2000  # the matrix is dense, and so are the rows that it encodes
_FIRST_DEGREES = (".L", ".Q", ".C")


def _sum(n_levels: int) -> np.ndarray:
    """Compare each level but the last with the mean of all levels."""
    return np.vstack([np.eye(n_levels - 1), -np.ones(n_levels - 1)])


def _helmert(n_levels: int) -> np.ndarray:
    """Compare each level with the mean of those before it."""
    return (np.diag(np.arange(n_levels)) - np.triu(np.ones((n_levels, n_levels)), 1))[:, 1:]


def _polynomial(n_levels: int) -> np.ndarray:
    """Return the orthonormal polynomials of equally spaced levels."""
    scores = np.arange(float(n_levels))
    recurrence = polynomials.learn_recurrence(scores, np.ones(n_levels), n_levels - 1)
    return polynomials.orthonormal_polynomials(scores, recurrence)


def _degree_suffix(degree: int) -> str:
    return _FIRST_DEGREES[degree - 1] if degree <= len(_FIRST_DEGREES) else f"^{degree}"


class Contrast(NamedTuple):
    """One way to encode a factor."""

    matrix: Callable[[int], np.ndarray]  # from the number of levels
    suffix: Callable[[int], str] = str  # of a column's name, from its number, counting from 1
    max_levels: int = _MAX_LEVELS


CONTRASTS = {
    "sum": Contrast(_sum),
    "poly": Contrast(_polynomial, _degree_suffix, MAX_DEGREE + 1),
    "helmert": Contrast(_helmert),
}
TREATMENT = "treatment"
"""The default. It needs no matrix, since its columns are dummies."""
