"""A GLM's loss, score and information, summed over the rows in one pass.

The loss is half the deviance. An equation is one linear predictor: K classes have K - 1, and any other response has
one. Whitened columns are orthonormal under the rows' weights.

There are two sets of coordinates. theta, of the shape (n_equations, n_columns), multiplies Z = [1, X - center]. IRLS
works on the flat vector gamma, which multiplies the whitened columns Z T; for each equation, theta = T gamma. The sums
are normally taken over Z, which needs no copy of the rows, and multiplied by T afterwards. Where Z is ill conditioned
that would lose digits, so each block is whitened first.

An offset is a column of Z whose coefficient is held at 1, so dense and sparse blocks are read as they are.

The information is Fisher's, as in R's glm, unless the observed one is asked for. Firth's (1993) penalty is counted with
the loss, and a ridge is not.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from islay.design.rows import Block, Rows, RowsInMemory, add_each
from islay.glm.families import Family
from islay.glm.irls import NOT_COMPUTED, WorkingModel
from islay.glm.logit import LikelihoodSums, firth_terms, multinomial_sums
from islay.glm.whitening import Whitening
from islay.linalg import triangular
from islay.linalg.triangular import AugmentedMatrix

_VANISHED_INFORMATION = 1e-11  # a squared Cholesky pivot, relative to the information's largest diagonal entry
_MAX_COLUMN_NORM = 1e100  # products of larger columns may overflow, and those of columns under its inverse underflow
# With one equation and more rows than this, a pass asks for blocks of _TALL_BLOCK_SCALE times as many rows.
_MIN_ROWS_FOR_TALL_BLOCKS = 200_000
_TALL_BLOCK_SCALE = 4
_MAX_COPIED_VALUES = 4_000_000  # a table with no more is centred or whitened once, and not again in each pass


def block_scale(rows: Rows) -> int:
    """Return the `scale` for a pass that does little with each row, and would otherwise be slowed by Python."""
    return _TALL_BLOCK_SCALE if rows.count > _MIN_ROWS_FOR_TALL_BLOCKS else 1


def likelihood_sums(
    family: Family,
    Z: AugmentedMatrix,
    block: Block,
    theta: np.ndarray,
    with_information: bool,
    is_observed: bool = False,
) -> LikelihoodSums:
    """Return one block's sums. Several equations are the log odds of the later classes against class 0."""
    if family.n_equations > 1:
        return multinomial_sums(Z, block, theta, with_information)
    loss, scores, irls_weights = family.weighted_terms(Z.times(theta), block.y, block.weights, is_observed)
    return LikelihoodSums(loss, Z.sums(scores), Z.gram(irls_weights) if with_information else 0.0)


@dataclass(frozen=True)
class GlmObjective:
    """What a GLM minimises. T is `whitening.matrix`. Firth's penalty is for the logit link only."""

    rows: Rows
    family: Family
    whitening: Whitening
    total_weight: float
    ridge: float
    uses_firth: bool
    uses_observed_information: bool = False

    @cached_property
    def penalty(self) -> np.ndarray | None:
        """The matrix S for which gamma' S gamma is the ridge times the sum of the squared slopes in theta."""
        if not self.ridge:
            return None
        n_equations = self.family.n_equations
        between_equations = np.eye(n_equations)
        if n_equations > 1:  # penalise all K classes' slopes about their mean, so that the baseline has no effect
            between_equations -= 1 / (n_equations + 1)
        slopes = self.whitening.matrix[self.whitening.has_intercept :]
        return np.kron(between_equations, self.ridge * slopes.T @ slopes)

    def hessian(self, model: WorkingModel) -> np.ndarray:
        """Return the information with the ridge added."""
        return model.information if self.penalty is None else model.information + self.penalty

    def theta(self, gamma: np.ndarray) -> np.ndarray:
        return gamma.reshape(self.family.n_equations, -1) @ self.whitening.matrix.T + self.whitening.fixed_theta

    def working_model(self, gamma: np.ndarray, with_information: bool) -> WorkingModel:
        """Return the loss, score and perhaps information at gamma, from one pass, or two with Firth's penalty.

        With that penalty, `information` is a stand-in for the Hessian, and `unpenalised` gives the true one.
        """
        if self.uses_firth:
            return self._with_firth(self.unpenalised(gamma, True), with_information)
        return self.unpenalised(gamma, with_information)

    def unpenalised(self, gamma: np.ndarray, with_information: bool) -> WorkingModel:
        """Return the working model of the likelihood alone."""
        family, transform, coefficients = self.family, self._transform_of_sums, self._coefficients(gamma)

        def block_sums(block: Block) -> tuple:
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                Z = self._summed_columns(block)
                return likelihood_sums(family, Z, block, coefficients, with_information, self.uses_observed_information)

        rows = self._summed_rows.as_sparse()
        loss, score, information = rows.fold(block_sums, add_each, block_scale(rows) if family.n_equations == 1 else 1)
        if not np.isfinite(score).all():
            if family.is_categorical:  # whose residuals are bounded, so the columns are at fault
                raise triangular.overflow_error()
            loss = np.inf  # the step was too long
        information = self._in_gamma(information) if with_information else NOT_COMPUTED
        return WorkingModel(gamma, float(loss), (score @ transform).ravel(), information)

    def _coefficients(self, gamma: np.ndarray) -> np.ndarray:
        """Return the coefficients of the summed columns."""
        return gamma.reshape(self.family.n_equations, -1) @ self._transform_of_sums.T + self._fixed_coefficients

    def _in_gamma(self, information: np.ndarray) -> np.ndarray:
        transform, n_equations = self._transform_of_sums, self.family.n_equations
        return each_equation(transform.T, each_equation(transform.T, information, n_equations).T, n_equations)

    def regression_on_response(self, mean: float) -> np.ndarray:
        """Return gamma after one step of IRLS from means that lie between the responses and their `mean`.

        This is the textbooks' start. It needs no coefficients to begin with, so it allows for offsets, and for a model
        that has no intercept.
        """
        family, transform = self.family.expected, self._transform_of_sums

        def block_sums(block: Block) -> tuple:
            Z, means = self._summed_columns(block), (block.y + mean) / 2
            eta = family.link.apply(np.where(means * mean > 0, means, mean))[None]
            _, scores, irls_weights = family.weighted_terms(eta, block.y, block.weights)
            return Z.sums(irls_weights * (eta - Z.times(self._fixed_coefficients[None])) + scores), Z.gram(irls_weights)

        sums, gram = self._summed_rows.as_sparse().fold(block_sums, add_each)
        if not (np.isfinite(sums).all() and np.isfinite(gram).all()):
            raise triangular.overflow_error()
        return np.linalg.lstsq(transform.T @ gram @ transform, (sums @ transform).ravel())[0]

    def _with_firth(self, model: WorkingModel, with_hessian: bool) -> WorkingModel:
        """Subtract (log det information) / 2 from the loss.

        The Hessian is approximated by the information of rows with the weights that the penalty in effect adds. That is
        exact for a level with a coefficient of its own, where the plain information may be half the Hessian or less.
        """
        r_factor, failed = linalg.lapack.dpotrf(model.information)
        # After too long a step the information in some direction is mere rounding error. Its logarithm would hide how
        # much worse the point is, and give no way back.
        if failed or r_factor.diagonal().min() ** 2 < _VANISHED_INFORMATION * model.information.diagonal().max():
            return model._replace(loss=np.inf)
        transform, coefficients = self._transform_of_sums, self._coefficients(model.beta)
        factor = each_equation(transform, triangular.inverse(r_factor), self.family.n_equations)

        def block_sums(block: Block) -> tuple:
            Z = self._summed_columns(block)
            score, added_weights = firth_terms(Z, block, coefficients, factor)
            if not with_hessian:
                return score, 0.0
            added_rows = block._replace(weights=added_weights)
            return score, likelihood_sums(self.family, Z, added_rows, coefficients, True).information

        rows = self._summed_rows.as_sparse() if self.family.n_equations == 1 else self._summed_rows
        score, added = rows.fold(block_sums, add_each)
        return WorkingModel(
            model.beta,
            float(model.loss - np.log(r_factor.diagonal()).sum()),
            model.score + (score @ transform).ravel(),
            model.information + self._in_gamma(added) if with_hessian else NOT_COMPUTED,
        )

    def rewhitened(self, gamma: np.ndarray) -> "tuple[GlmObjective, np.ndarray] | None":
        """Whiten for the rows whose class is in doubt at gamma, and return gamma in the new coordinates too.

        Each row is weighted by the probability of its second likeliest class, which is about its IRLS weight. The
        result is None if the columns are dependent under those weights.
        """
        theta = self.theta(gamma)

        def weighted_by_doubt(block: Block) -> Block:
            log_probabilities = self.family.log_probabilities(self.whitening.centred(block.X).times(theta))
            return block._replace(weights=block.weighted(np.exp(np.partition(log_probabilities, -2, axis=0)[-2])))

        whitening = self.whitening.reweighted(self.rows.mapped(weighted_by_doubt), self.total_weight, self.ridge)
        if whitening is None:
            return None
        return replace(self, whitening=whitening), (theta @ whitening.inverse.T).ravel()

    @cached_property
    def _whitens_sums(self) -> bool:
        """Whether T can safely be applied to the sums, and need not be applied to the rows."""
        r_factor = self.whitening.r_factor
        norms = triangular.column_norms(r_factor) * np.sqrt(self.total_weight)
        return bool(
            triangular.is_well_conditioned(r_factor)
            and norms.min() > 1 / _MAX_COLUMN_NORM
            and norms.max() < _MAX_COLUMN_NORM
        )

    @cached_property
    def _summed_rows(self) -> Rows:
        """The rows for a pass, whose columns are X, X - center, or Z T if T cannot be applied to the sums."""
        whitening, rows = self.whitening, self.rows
        if self._reads_rows_as_they_are:
            return rows
        if self._whitens_sums:
            rows = rows.mapped(lambda block: block._replace(X=whitening.centred(block.X).X))
        else:
            columns = whitening.matrix.T
            if whitening.n_offsets:  # their sum is one more column
                columns = np.vstack([columns, whitening.fixed_theta])
            rows = rows.mapped(
                lambda block: block._replace(X=whitening.centred(block.X).times(columns).T), len(columns)
            )
        if not self._is_small:
            return rows
        assert isinstance(rows, RowsInMemory)
        return RowsInMemory.of_block(rows.read(slice(None)), rows.job)

    @property
    def _is_small(self) -> bool:
        return isinstance(self.rows, RowsInMemory) and self.rows.count * self.rows.width <= _MAX_COPIED_VALUES

    @cached_property
    def _reads_rows_as_they_are(self) -> bool:
        """Whether a centred copy is needless or too large, or would make sparse blocks dense."""
        gains_by_copy = self.whitening.center.any() and self._is_small and not self.rows.has_sparse_blocks
        return self._whitens_sums and not gains_by_copy

    def _summed_columns(self, block: Block) -> AugmentedMatrix:
        """Return Z if T is applied to the sums, and otherwise Z T, for a block of `_summed_rows`."""
        if self._reads_rows_as_they_are:
            return self.whitening.centred(block.X)
        return AugmentedMatrix(block.X, np.zeros(block.X.shape[1]), self._whitens_sums and self.whitening.has_intercept)

    @cached_property
    def _transform_of_sums(self) -> np.ndarray:
        """The matrix from gamma to the coefficients of the summed columns: T, or else the identity."""
        n_kept = len(self.whitening.kept)
        return self.whitening.matrix if self._whitens_sums else np.eye(n_kept + bool(self.whitening.n_offsets), n_kept)

    @cached_property
    def _fixed_coefficients(self) -> np.ndarray:
        """The coefficients of the summed columns at a gamma of 0."""
        if self._whitens_sums:
            return self.whitening.fixed_theta
        return 1.0 * (np.arange(len(self._transform_of_sums)) >= len(self.whitening.kept))


def each_equation(matrix: np.ndarray, stacked: np.ndarray, n_equations: int) -> np.ndarray:
    """Return (I kron matrix) @ stacked, which applies `matrix` to each equation's rows of `stacked`."""
    if n_equations == 1:
        return matrix @ stacked
    n_columns = stacked.shape[1]
    product = matrix @ stacked.reshape(n_equations, matrix.shape[1], n_columns)
    return product.reshape(n_equations * len(matrix), n_columns)
