"""The families' losses on a block of rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from islay.elastic_net.solver import loss_loops
from islay.elastic_net.solver.loss_loops import Responses

_CODES = {
    "gaussian": loss_loops.GAUSSIAN,
    "binomial": loss_loops.BINOMIAL,
    "poisson": loss_loops.POISSON,
    "multinomial": loss_loops.MULTINOMIAL,
}
FAMILIES = tuple(_CODES)


@dataclass(frozen=True)
class Loss:
    """Half the deviance of a family. `n_classes` counts the linear predictors, of which two classes need one."""

    family: str
    n_classes: int = 1

    def responses(self, y: np.ndarray, weights: np.ndarray | None, folds: np.ndarray | None) -> Responses:
        y, saturated = np.array(y, float), np.zeros(len(y))
        if self.family == "poisson":
            saturated = special.xlogy(y, y) - y
        elif self.family == "binomial":
            saturated = -special.entr(y) - special.entr(1 - y)
        weights = np.ones(len(y)) if weights is None else np.array(weights, float)
        return Responses(y, weights, np.full(len(y), -1, np.int64) if folds is None else folds + np.int64(1), saturated)

    def terms(
        self, eta: np.ndarray, rows: Responses, fits: np.ndarray, totals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores in the shape of `eta`, the IRLS weights, and the sums of `loss_loops.row_terms`."""
        scores = np.ascontiguousarray(eta).reshape(len(fits), self.n_classes, -1)
        curvature, sums = np.empty_like(scores), np.empty((3, len(fits)))
        loss_loops.row_terms(scores, rows, _CODES[self.family], fits, totals, curvature, sums)
        return scores.reshape(eta.shape), curvature, sums

    def by_class(self, coefs: np.ndarray) -> np.ndarray:
        """Rearrange rows of coordinates as a row of columns for each fit and class."""
        if self.n_classes == 1:
            return coefs
        return coefs.reshape(len(coefs), -1, self.n_classes).swapaxes(1, 2).reshape(len(coefs) * self.n_classes, -1)

    def by_fit(self, values: np.ndarray) -> np.ndarray:
        """Undo `by_class`."""
        if self.n_classes > 1:
            n_fits = len(values) // self.n_classes
            values = values.reshape(n_fits, self.n_classes, -1).swapaxes(1, 2).reshape(n_fits, -1)
        return np.ascontiguousarray(values)
