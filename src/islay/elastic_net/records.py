"""What an elastic net keeps: its coefficients, their path and the error curve, and none of its rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from islay.design.design import Design
from islay.design.offsets import offset_names
from islay.design.training import RowCounts
from islay.elastic_net.solver.losses import FAMILIES
from islay.records import Floats, require


@dataclass(frozen=True)
class CrossValidatedErrors:
    """The mean held-out deviance and its standard error, with a row for each alpha and a column for each gamma."""

    n_folds: int
    gammas: Floats
    errors: Floats
    standard_errors: Floats


@dataclass(frozen=True)
class ElasticNetFit:
    """The solution of `ElasticNetRegressor` and `ElasticNetClassifier`.

    A row of coefficients has the intercept first. There is one for each class of a multinomial response, and otherwise
    one in all. With two classes it gives the log odds of the second in sorted order.
    """

    family: str
    coefficients: Floats  # (n_equations, 1 + n_columns)
    deviations: Floats  # each column's standard deviation
    alphas: Floats
    path: sparse.csr_array  # the rows of coefficients at each alpha, one alpha after another
    deviance_ratios: Floats  # the share of the null deviance that is explained at each alpha
    chosen: int
    gamma: float
    validation: CrossValidatedErrors | None
    null_deviance: float
    deviance: float
    optimality_residual: float
    converged: bool

    def check(self, design: Design, counts: RowCounts) -> None:
        n_classes, width = len(design.response.classes or ()), design.width - len(offset_names(design))
        require(self.family in FAMILIES and (self.family == "multinomial") == (n_classes > 2), "family")
        require(n_classes != 2 or self.family == "binomial", "family")
        n_equations = n_classes if n_classes > 2 else 1
        require(self.coefficients.shape == (n_equations, 1 + width), "table of coefficients")
        require(self.deviations.shape == (width,), "scaling")
        require(self.alphas.ndim == 1 and self.alphas.shape == self.deviance_ratios.shape, "path")
        require(self.path.shape == (len(self.alphas) * n_equations, 1 + width), "path")
        require(0 <= self.chosen < len(self.alphas) and (self.alphas >= 0).all() and 0 <= self.gamma <= 1, "penalty")
        if (curve := self.validation) is not None:
            require(curve.gammas.ndim == 1 and self.gamma in curve.gammas, "error curve")
            shape = len(self.alphas), len(curve.gammas)
            require(curve.errors.shape == curve.standard_errors.shape == shape, "error curve")
            require((curve.standard_errors >= 0).all(), "error curve")

    @property
    def n_nonzero(self) -> np.ndarray:
        """At each alpha, the number of columns that have a coefficient other than 0 in some equation."""
        entries, width = self.path[:, 1:].tocoo(), self.path.shape[1]
        pairs = np.unique(entries.row.astype(np.int64) // len(self.coefficients) * width + entries.col)
        return np.bincount(pairs // width, minlength=len(self.alphas))

    @property
    def error_curve(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The errors and their standard errors at the chosen gamma."""
        if (curve := self.validation) is None:
            return None
        index = curve.gammas.tolist().index(self.gamma)
        return curve.errors[:, index], curve.standard_errors[:, index]
