"""The interface through which a GAM is fitted, tested and drawn, whatever kind of smooth it has.

A smooth is a function f(x) = z(x) . theta of one or more covariates, and has three parts:

- a basis z(x), which gives the smooth's columns in the design;
- penalties theta' S_j theta, each with a smoothing parameter of its own;
- a constraint C theta = 0, which usually makes f average 0, so that it is not confounded with the intercept.

The fit sees the last two only through `diagonalise`, which absorbs the constraint and makes every penalty diagonal.
`DenseSmooth` does that for any smooth that states the three as matrices. `CubicSmooth` is the fast case: it has a
banded basis, which compiled functions evaluate, and it finds its diagonal form without forming the penalties. A
`RandomEffect` has one nonzero in a row, and is diagonal already.

Reference: Wood (2017), Generalized Additive Models, second edition, chapter 5.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from islay.design.design import Design
from islay.records import Floats, require, stored


@dataclass(frozen=True, kw_only=True)
class Smooth(ABC):
    """A smooth term. It is a stored record, so a subclass keeps what it learned from the rows as plain fields.

    Attributes
    ----------
    label : str
        Its name in results, such as "s(age)".
    df : float or None
        The degrees of freedom that fix its smoothing parameter, or None if the fit chooses that.
    by : int or None
        The index in an encoded row of a factor's codes. The smooth then has a curve for each level.
    by_name, levels : str, and tuple of str
        That factor's name and levels. A `multiplier` has a name and no levels.
    shares : ndarray of shape (n_levels,) or None
        The levels' proportions among the training rows, if an unseen level is to count as the average one.
    first_level : int
        The code of the first level that has a curve. It is 1 where the curves are differences from level 0.
    multiplier : int or None
        The index in an encoded row of a number that multiplies z(x). Such a smooth is not centred.
    """

    is_random: ClassVar[bool] = False

    label: str
    df: float | None
    by: int | None
    by_name: str
    levels: tuple[str, ...]
    shares: Floats | None = stored(default=None)
    first_level: int = stored(default=0)
    multiplier: int | None = stored(default=None)

    @property
    @abstractmethod
    def covariates(self) -> tuple[int, ...]:
        """The indices of its covariates in an encoded row."""

    @property
    @abstractmethod
    def n_columns(self) -> int:
        """The length of z(x), which is the number of columns that one curve has in the design."""

    @property
    @abstractmethod
    def n_coefficients(self) -> int:
        """The number of coefficients that one curve has, once the constraint is absorbed."""

    @property
    @abstractmethod
    def n_penalties(self) -> int: ...

    @abstractmethod
    def diagonalise(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return functions that satisfy the constraint, and the penalties' diagonals in terms of them.

        `means` is the mean of z(x) over the training rows. The functions are the columns of a matrix F, of shape
        (n_columns, n_coefficients), so that theta = F beta. The second array has a row diag(F' S_j F) for each penalty.
        It must be exactly 0 for a function in that penalty's null space.
        """

    @property
    def dimension(self) -> int:
        """The dimension of its space of functions before the constraint, which is mgcv's k."""
        return self.n_columns

    @property
    def marginal_dimensions(self) -> tuple[float, ...]:
        """How that dimension divides among the covariates, as factors."""
        return (self.dimension ** (1 / len(self.covariates)),) * len(self.covariates)

    def standard_coefficients(self, functions: np.ndarray) -> np.ndarray:
        """Return the `dimension` coefficients that mgcv would give each function, from the columns of F."""
        return functions

    @property
    def log_penalty_scales(self) -> tuple[float, ...]:
        """For each penalty, what is added to the fit's log smoothing parameter to give it in the covariate's units."""
        return (0.0,) * self.n_penalties

    @property
    def knots(self) -> tuple[np.ndarray, ...]:
        """The knots to show to the user, for each covariate, if it has any."""
        return ()

    @property
    def can_raise_k(self) -> bool:
        """Whether a larger k would give it a larger basis."""
        return True

    @property
    def is_skewed(self) -> bool:
        """Whether its functions differ so much in scale that the smoothing criterion may have several minima."""
        return False

    @property
    def log_collinearity(self) -> float:
        """How much lower a log smoothing parameter may still matter than the sizes of the functions suggest."""
        return 0.0

    @property
    def is_clipped(self) -> bool:
        """Whether it is winsorized, and some training rows lay beyond its limits."""
        return False

    @property
    def is_monotone(self) -> bool:
        return False

    def monotone_constraints(self, functions: np.ndarray) -> np.ndarray:
        """Return a matrix A such that F beta is monotone wherever A beta >= 0, if it has to be."""
        return functions[:0]

    def notes(self) -> list[str]:
        """Return what the summary should say about its basis."""
        return []

    @property
    def n_levels(self) -> int:
        """How many times its columns occur in the design. A level with no curve has them too, for the centring."""
        return len(self.levels) or 1

    @property
    def n_curves(self) -> int:
        return self.n_levels - self.first_level

    def curve_label(self, level: int) -> str:
        return f"{self.label}:{self.by_name}{self.levels[level] if self.levels else ''}" if self.by_name else self.label

    def without_by(self) -> Self:
        """Return the same smooth with one curve for all rows."""
        return replace(self, by=None, levels=(), shares=None, first_level=0)

    def level_weights(self, X: np.ndarray, first_column: int = 0) -> np.ndarray:
        """Return what multiplies each level's curve in each row, as an array of shape (n_levels, n_samples).

        X holds encoded rows from `first_column` on. A code of NaN is the average level, which gets the mean curve.
        """
        assert self.by is not None
        codes = X[:, self.by - first_column]
        is_level = codes == np.arange(self.n_levels)[:, None]
        return is_level if self.shares is None else np.where(np.isnan(codes), self.shares[:, None], is_level)

    def check(self, design: Design, n_parametric: int) -> None:
        """Refuse a loaded smooth that does not fit the design, whose covariates follow its parametric columns."""
        require(self.df is None or self.df >= 1, "smooth")
        require(all(n_parametric <= column < design.width for column in self.covariates), "smooth")
        require(self.shares is None or self.shares.shape == (len(self.levels),), "smooth")
        require(self.first_level in (0, 1) and self.n_curves > 0, "smooth")
        if self.multiplier is not None:
            require(n_parametric <= self.multiplier < design.width, "smooth")
            require(design.column_levels()[self.multiplier] is None, "smooth")
        if self.by is None:
            require(not self.levels, "smooth")
        else:
            require(n_parametric <= self.by < design.width and design.column_levels()[self.by] == self.levels, "smooth")
