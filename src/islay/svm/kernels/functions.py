"""The kernels by name (section 9.3.2 of the book), with their parameters, defaults and tuning grids.

    linear        K(x, z) = x . z
    polynomial    K(x, z) = (coef0 + gamma x . z) ** degree
    radial        K(x, z) = exp(-gamma |x - z|^2)

A ``Kernel`` records a name and its parameters, and is saved with a model. A ``KernelFunction`` holds the behaviour that
goes with a name; to add a kernel, subclass it and list it in ``KERNELS``.

Each kernel above is computed as g(u . v + offset(u) + offset(v)), where u and v are x and z multiplied by the kernel's
``input_scale``, and g is a power or the exponential to base 2.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from islay.base.options import ParamGrid, rounded
from islay.data.columns import Matrix
from islay.svm.kernels.inner_product import DenseKernelMatrix, SparseKernelMatrix, squared_norms
from islay.svm.kernels.matrix import CallableKernelMatrix, KernelCallable, KernelMatrix
from islay.svm.kernels.tile_loops import RADIAL

MAX_DEGREE = 50
DEFAULT_COST_GRID = (0.001, 0.01, 0.1, 1.0, 10.0)


@dataclass(frozen=True)
class Kernel:
    """A kernel's name and parameters."""

    name: str = "linear"  # a key of KERNELS, or "function" for a user's function
    gamma: float | None = None  # None asks for the default, which is filled in once the columns are known
    degree: int = 1
    coef0: float = 0.0
    function: KernelCallable | None = None

    @property
    def definition(self) -> "KernelFunction":
        return KERNELS[self.name] if self.function is None else KernelFunction()

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that this kernel uses, by name."""
        return {name: getattr(self, name) for name in self.definition.parameter_names}


class KernelFunction:
    """The behaviour of one kind of kernel. This base class serves for a user's function."""

    parameter_names: tuple[str, ...] = ()  # the fields of Kernel that it reads
    is_shift_invariant = False  # whether adding one vector to every row leaves a machine's predictions unchanged

    def default_gamma(self, n_varying_columns: int) -> float:
        return 1.0

    def input_scale(self, gamma: float) -> float:
        """Return the factor for the rows that absorbs gamma, and so spares a multiplication for each kernel value."""
        return 1.0

    def matrix(self, kernel: Kernel, coordinates: Matrix, center: np.ndarray | None) -> KernelMatrix:
        """Return the kernel matrix of rows that are already standardised and multiplied by ``input_scale``.

        Centring would make sparse rows dense, so they come with a ``center`` that has yet to be subtracted.
        """
        assert kernel.function is not None
        return CallableKernelMatrix(coordinates, kernel.function)

    def default_grid(self, total_variance: Callable[[], float]) -> ParamGrid:
        """Return what ``tune`` and ``compare`` try. The variance is summed over the columns as the kernel gets them."""
        return {"C": list(DEFAULT_COST_GRID)}


class LinearKernel(KernelFunction):
    is_shift_invariant = True  # The intercept absorbs a shift.

    def matrix(self, kernel: Kernel, coordinates: Matrix, center: np.ndarray | None) -> KernelMatrix:
        return _inner_product_matrix(coordinates, np.zeros(coordinates.shape[0]), 1)


class PolynomialKernel(KernelFunction):
    parameter_names = ("gamma", "degree", "coef0")

    def input_scale(self, gamma: float) -> float:
        return math.sqrt(gamma)

    def matrix(self, kernel: Kernel, coordinates: Matrix, center: np.ndarray | None) -> KernelMatrix:
        offsets = np.full(coordinates.shape[0], kernel.coef0 / 2)
        if center is not None:
            # (u - c) . (v - c) = u . v + (c . c / 2 - u . c) + (c . c / 2 - v . c)
            offsets += center @ center / 2 - coordinates @ center
        return _inner_product_matrix(coordinates, offsets, kernel.degree)

    def default_grid(self, total_variance: Callable[[], float]) -> ParamGrid:
        return {"degree": [2, 3], "C": [1e-4, 1e-3, 0.01, 0.1, 1.0]}


class RadialKernel(KernelFunction):
    parameter_names = ("gamma",)
    is_shift_invariant = True

    def default_gamma(self, n_varying_columns: int) -> float:
        return 1 / max(n_varying_columns, 1)

    def input_scale(self, gamma: float) -> float:
        """With this scale, exp(-gamma |x - z|^2) = 2 ** (-|u - v|^2 / 2)."""
        return math.sqrt(2 * gamma / math.log(2))

    def matrix(self, kernel: Kernel, coordinates: Matrix, center: np.ndarray | None) -> KernelMatrix:
        return _inner_product_matrix(coordinates, -squared_norms(coordinates) / 2, RADIAL)

    @staticmethod
    def from_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the same values more slowly, for rows so large that inner products lose a distance's digits."""
        return np.exp2(-scipy.spatial.distance.cdist(first, second, "sqeuclidean") / 2)

    def default_grid(self, total_variance: Callable[[], float]) -> ParamGrid:
        gammas = np.array([0.03, 0.2, 1, 4]) / total_variance()
        return {"gamma": rounded(gammas), "C": [0.1, 0.5, 2.0, 10.0, 50.0]}


def _inner_product_matrix(coordinates: Matrix, offsets: np.ndarray, degree: int) -> KernelMatrix:
    return (SparseKernelMatrix if sparse.issparse(coordinates) else DenseKernelMatrix).of(coordinates, offsets, degree)


KERNELS = {
    "linear": LinearKernel(),
    "polynomial": PolynomialKernel(),
    "radial": RadialKernel(),
    "precomputed": KernelFunction(),
}
KERNEL_ALIASES = {"rbf": "radial", "poly": "polynomial"}
"""scikit-learn's names for the same kernels."""
