"""The fitted model of LDA and QDA, a normal distribution for each class, and its discriminant functions.

Class k has prior pi_k, mean mu_k and covariance S_k. LDA pools one covariance S for all K classes. A row x goes to the
class with the largest discriminant function (ISL section 4.4), and the softmax of those functions is its posterior::

    LDA:  delta_k(x) = x' S^-1 mu_k - mu_k' S^-1 mu_k / 2 + log pi_k
    QDA:  delta_k(x) = -(x - mu_k)' S_k^-1 (x - mu_k) / 2 - log det S_k / 2 + log pi_k

A covariance is held as its upper triangular Cholesky factor R, with S = R'R. The whitening matrix W = R^-1 has
S^-1 = W W', so a squared Mahalanobis distance is the squared length of the row vector (x - mu_k) W. If LDA's
columns are collinear, W has fewer columns, and W W' is the pseudo-inverse of S in units of the standard deviations, as
in MASS (Venables and Ripley 2002, section 12.1).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islay.design.design import Design
from islay.design.training import RowCounts
from islay.linalg import triangular
from islay.records import Floats, require, stored

_MAX_UNCENTRED_DEVIATIONS = 100  # data this near to 0, in standard deviations, lose few digits if they are not centred
_NEGLIGIBLE_DIFFERENCE = 1e-4  # between class means, in standard deviations


class DiscriminantDirections(NamedTuple):
    """Fisher's linear discriminants, best first."""

    scalings: np.ndarray  # (n_features, n_directions), each column with within-class variance 1
    proportion_of_trace: np.ndarray  # (n_directions,), each one's part of the between-class variance


@dataclass(frozen=True)
class GaussianClasses:
    """What LDA and QDA save. The number of covariances is 1 for LDA, and the number of classes for QDA.

    Covariance g is ``(1 - shrinkages[g]) * estimate + shrinkages[g] * diag(target_std[g] ** 2)``.
    """

    class_totals: Floats = stored("totals")  # (n_classes,): the sums of the rows' weights
    priors: Floats = stored()  # (n_classes,)
    means: Floats = stored()  # (n_classes, n_features)
    cholesky_factors: Floats = stored("triangles")  # (n_covariances, n_features, n_features)
    shrinkages: Floats = stored()  # (n_covariances,)
    target_std: Floats = stored("deviations")  # (n_covariances, n_features)
    collinear: tuple[int, ...] = stored(default=())  # LDA's columns that earlier ones explain within the classes

    def check(self, design: Design, counts: RowCounts) -> None:
        n_classes = len(design.response.classes or ())
        n_features = design.width
        n_covariances = self.shrinkages.size
        require(self.class_totals.shape == self.priors.shape == (n_classes,), "means")
        require(self.means.shape == (n_classes, n_features), "means")
        require(min(self.class_totals.min(), self.priors.min()) > 0, "list of classes")
        require(n_covariances in (1, n_classes), "list of classes")
        require(self.cholesky_factors.shape == (n_covariances, n_features, n_features), "covariance")
        require(self.target_std.shape == (n_covariances, n_features), "covariance")
        require(self.shrinkages.ndim == 1, "covariance")
        if self.collinear:
            require(self.is_pooled and set(self.collinear) < set(range(n_features)), "list of collinear columns")
            require((self.target_std > 0).all() and not self.shrinkages.any(), "covariance")
        else:
            require((self._factor_diagonals != 0).all(), "covariance")

    @property
    def is_pooled(self) -> bool:
        return len(self.cholesky_factors) == 1

    @property
    def covariances(self) -> np.ndarray:
        return self.cholesky_factors.transpose(0, 2, 1) @ self.cholesky_factors

    @property
    def dfs(self) -> np.ndarray:
        return covariance_dfs(self.class_totals, self.is_pooled)

    @property
    def _factor_diagonals(self) -> np.ndarray:
        return np.diagonal(self.cholesky_factors, axis1=1, axis2=2)

    @property
    def log_determinants(self) -> np.ndarray:
        return 2 * np.log(np.abs(self._factor_diagonals)).sum(axis=1)

    @cached_property
    def whitenings(self) -> np.ndarray:
        if not self.collinear:
            return np.array([triangular.inverse(factor) for factor in self.cholesky_factors])
        # The correlation matrix is Q T T' Q', so its pseudo-inverse is the square of Q T^-T.
        Q, T = self._correlation_range
        return (Q @ triangular.inverse(T).T / self.target_std.T)[None]

    @cached_property
    def _correlation_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The QR decomposition of B', where B has a row for each column that is not collinear, and B'B = S scaled."""
        factor = self.cholesky_factors[0] / self.target_std
        order = np.append(np.delete(np.arange(len(factor)), self.collinear), self.collinear)
        root = triangular.qr_factor(factor[:, order])[: len(factor) - len(self.collinear), np.argsort(order)]
        return np.linalg.qr(root.T)

    @property
    def ignores_differences(self) -> bool:
        """Whether the class means differ in a direction that has no variance, and that the pseudo-inverse ignores."""
        if not self.collinear:
            return False
        Q, differences = self._correlation_range[0], (self.means - self.center) / self.target_std
        return bool(np.abs(differences - differences @ Q @ Q.T).max() > _NEGLIGIBLE_DIFFERENCE)

    @cached_property
    def center(self) -> np.ndarray:
        """The mean of the class means, weighted by the priors."""
        return self.means[0] + self.priors @ (self.means - self.means[0])

    @cached_property
    def _origin(self) -> np.ndarray:
        """What is subtracted from rows before they are scored: the centre, or 0 where that is safe and saves a copy."""
        spreads = self.target_std if self.collinear else np.abs(self._factor_diagonals)
        is_near_zero = (np.abs(self.center) < _MAX_UNCENTRED_DEVIATIONS * spreads).all()
        return np.zeros_like(self.center) if is_near_zero else self.center

    @cached_property
    def _linear_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """LDA's slopes and intercepts for ``x - origin``, or with two classes those of the log odds.

        They are those of delta_k with x and the means measured from the centre, which keeps digits. That changes
        delta_k by a term that is the same for every class.
        """
        whitened_means = (self.means - self.center) @ self.whitenings[0]
        slopes = self.whitenings[0] @ whitened_means.T
        intercepts = np.log(self.priors) - np.square(whitened_means).sum(axis=1) / 2
        intercepts += (self._origin - self.center) @ slopes
        if len(self.means) == 2:
            return slopes[:, 1] - slopes[:, 0], intercepts[1] - intercepts[0]
        return slopes, intercepts

    @cached_property
    def _quadratic_scores(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """QDA's whitening matrices and whitened means, side by side for one matrix product, and delta_k's constants."""
        whitened_means = ((self.means - self._origin)[:, None] @ self.whitenings).ravel()
        return np.hstack(list(self.whitenings)), whitened_means, np.log(self.priors) - self.log_determinants / 2

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Return delta_k up to a constant for each row, or with two classes the log odds of the second."""
        if self.is_pooled:
            slopes, intercepts = self._linear_scores
            scores = triangular.centred(X, self._origin) @ slopes
            scores += intercepts
            return scores
        scores = self.discriminant_functions(X)
        return scores[:, 1] - scores[:, 0] if len(self.means) == 2 else scores

    def discriminant_functions(self, X: np.ndarray) -> np.ndarray:
        """Return delta_k itself, with shape (n_samples, n_classes)."""
        if self.is_pooled:
            slopes, intercepts = self.discriminant_coefficients()
            return X @ slopes.T + intercepts
        whitenings, whitened_means, constants = self._quadratic_scores
        whitened = triangular.centred(X, self._origin) @ whitenings
        whitened -= whitened_means
        by_class = whitened.reshape(len(whitened), len(self.means), -1)
        return constants - np.einsum("ikj,ikj->ik", by_class, by_class) / 2

    def discriminant_coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the slopes, of shape (n_classes, n_features), and the intercepts of LDA's delta_k."""
        whitened_means = self.means @ self.whitenings[0]
        return whitened_means @ self.whitenings[0].T, np.log(self.priors) - np.square(whitened_means).sum(axis=1) / 2

    def log_odds_coefficients(self) -> tuple[np.ndarray, float]:
        """Return the slopes and the intercept of LDA's log odds, for two classes."""
        slopes, intercept = self._linear_scores
        return slopes, float(intercept - self._origin @ slopes)

    @cached_property
    def directions(self) -> DiscriminantDirections:
        """The directions that maximise the ratio of between-class to within-class variance.

        They are the principal components of the whitened class means, weighted by the priors (The Elements of
        Statistical Learning, section 4.3.3). QDA needs them only to be drawn, and averages its covariances for that.
        """
        if self.is_pooled:
            whitening = self.whitenings[0]
        else:
            root_proportions = np.sqrt(self.class_totals / self.class_totals.sum())
            stacked = np.vstack(list(self.cholesky_factors * root_proportions[:, None, None]))
            whitening = triangular.inverse(triangular.qr_factor(stacked))
        whitened_means = (self.means - self.center) @ whitening
        weighted_means = whitened_means * np.sqrt(self.priors)[:, None]
        _, singular_values, components = np.linalg.svd(weighted_means, full_matrices=False)
        variances = singular_values**2
        n_directions = min(len(self.means) - 1, len(variances))
        components = components[:n_directions]
        signs = np.where(components @ whitened_means[-1] < 0, -1, 1)  # the last class is on the positive side
        trace = max(variances.sum(), np.finfo(float).tiny)
        return DiscriminantDirections(whitening @ (components.T * signs), variances[:n_directions] / trace)


def covariance_dfs(class_totals: np.ndarray, is_pooled: bool) -> np.ndarray:
    """Return each covariance's degrees of freedom, which is its divisor: n - K if it is pooled, and else n_k - 1."""
    return np.array([class_totals.sum() - len(class_totals)]) if is_pooled else class_totals - 1
