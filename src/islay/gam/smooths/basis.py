"""The change of basis from the columns of the design to the coefficients that are fitted.

Sums over rows are cheapest on the design Z, whose columns are the parametric ones and then each curve's basis z(x). A
curve is a smooth, or one level of a smooth that has a `by` factor. The fit is simplest on coefficients beta for which
the constraints hold of themselves and every penalty is diagonal. A block diagonal matrix T links the two:

    model matrix X = Z T,    coefficients of the design theta = T beta.

T has an identity block for the parametric columns, and then a block for each curve: its Demmler-Reinsch basis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islay.gam.design.banded import BandedDesign
from islay.gam.smooths.smooth import Smooth
from islay.records import Floats, require

_MIN_GROUP_WIDTH = 24  # With fewer coefficients, a matrix product costs less than the call that makes it.


@dataclass(frozen=True)
class DemmlerReinschBasis:
    """Functions that satisfy a smooth's constraint, and in terms of which its penalties are diagonal.

    Attributes
    ----------
    functions : ndarray of shape (n_columns, n_coefficients)
        Each function's coefficients on the smooth's columns of the design.
    roughness : ndarray of shape (n_penalties, n_coefficients)
        The penalties' diagonals. The functions whose roughness is all 0 span the null space, such as a spline's line.
    """

    functions: Floats
    roughness: Floats

    def check(self, smooth: Smooth) -> None:
        n_coefficients = smooth.n_coefficients
        require(self.functions.shape == (smooth.n_columns, n_coefficients) and n_coefficients > 0, "basis")
        require(self.roughness.shape == (smooth.n_penalties, n_coefficients) and (self.roughness >= 0).all(), "penalty")


def demmler_reinsch_basis(smooth: Smooth, means: np.ndarray) -> DemmlerReinschBasis:
    """Return a smooth's basis, given the training rows' means of the columns of all its curves.

    As in mgcv, the levels of a `by` factor share one constraint, which is over all rows. A level's columns are 0 in the
    other levels' rows, so the mean of z(x) is the sum of the levels' means.
    """
    return DemmlerReinschBasis(*smooth.diagonalise(means.reshape(smooth.n_levels, -1).sum(axis=0)))


class SmoothCurve(NamedTuple):
    """A smooth, or one level of it.

    `banded` are its columns in the design Z. `span` are its coefficients, counted from the first curve's first.
    """

    label: str
    smooth: Smooth
    basis: DemmlerReinschBasis
    level: int
    banded: slice
    span: slice


def curves_of(
    smooths: Sequence[Smooth], bases: Sequence[DemmlerReinschBasis], design: BandedDesign
) -> list[SmoothCurve]:
    """Return the curves of the smooths, in the order of their coefficients."""
    curves = []
    first = 0
    for smooth, basis, start in zip(smooths, bases, design.starts, strict=True):
        n_columns, n_coefficients = basis.functions.shape
        for level in range(smooth.first_level, smooth.n_levels):
            columns = slice(start + level * n_columns, start + (level + 1) * n_columns)
            span = slice(first, first + n_coefficients)
            curves.append(SmoothCurve(smooth.curve_label(level), smooth, basis, level, columns, span))
            first += n_coefficients
    return curves


def absorbed_curves(effects: Sequence[Smooth], curves: Sequence[SmoothCurve]) -> list[SmoothCurve]:
    """Return curves for the absorbed random effects. They follow the other `curves`, and have no columns in Z."""
    first, absorbed = curves[-1].span.stop if curves else 0, []
    for effect in effects:
        n_groups = effect.n_coefficients
        basis = DemmlerReinschBasis(np.empty((0, n_groups)), np.ones((1, n_groups)))
        absorbed.append(SmoothCurve(effect.curve_label(0), effect, basis, 0, slice(0), slice(first, first + n_groups)))
        first += n_groups
    return absorbed


@dataclass(frozen=True, eq=False)
class Reparameterisation:
    """The matrix T, and products with it. `parametric_columns` are the columns of Z that are fitted as they are."""

    banded: BandedDesign
    parametric_columns: slice
    curves: list[SmoothCurve]

    @cached_property
    def first_smooth(self) -> int:
        """The index of the first curve's first coefficient, which is the number of parametric coefficients."""
        return self.parametric_columns.stop - self.parametric_columns.start

    @cached_property
    def size(self) -> int:
        """The number of coefficients, without those of absorbed random effects."""
        return self.first_smooth + (self.curves[-1].span.stop if self.curves else 0)

    @cached_property
    def matrix(self) -> np.ndarray:
        """T, with a row for each column of Z and a column for each coefficient."""
        first = self.first_smooth
        matrix = np.zeros((self.banded.size, self.size))
        matrix[self.parametric_columns, :first] = np.eye(first)
        for curve in self.curves:
            matrix[curve.banded, first:][:, curve.span] = curve.basis.functions
        return matrix

    @cached_property
    def _groups(self) -> list[tuple[slice, slice]]:
        """The rows and columns of runs of T's diagonal blocks. Products skip the zeros outside them."""
        groups = []
        row = column = 0
        for curve in self.curves[:-1]:
            stop = self.first_smooth + curve.span.stop
            if stop - column >= _MIN_GROUP_WIDTH:
                groups.append((slice(row, curve.banded.stop), slice(column, stop)))
                row, column = curve.banded.stop, stop
        return [*groups, (slice(row, self.banded.size), slice(column, self.size))]

    def reduced(self, stack: np.ndarray) -> np.ndarray:
        """Return T' A T for each A of a stack, which takes Z' W Z to X' W X."""
        for _ in range(2):  # Each round multiplies by T and transposes.
            parts = [stack[..., rows] @ self.matrix[rows, columns] for rows, columns in self._groups]
            stack = np.concatenate(parts, axis=-1).mT
        return stack

    def expanded(self, stack: np.ndarray) -> np.ndarray:
        """Return T A T' for each A of a stack, which takes the covariance of beta to that of theta."""
        for _ in range(2):  # Each round transposes and multiplies by T.
            parts = [self.matrix[rows, columns] @ stack.mT[:, columns] for rows, columns in self._groups]
            stack = np.concatenate(parts, axis=-2)
        return stack
