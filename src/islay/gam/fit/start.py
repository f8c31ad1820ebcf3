"""The first pass over the rows, at the constant fit. It fixes the fitted coordinates and gives the first working model.

The constant fit is the null model, and a working model is half the deviance with its score and information. An equation
is one linear predictor, a curve is a smooth or one level of a smooth with `by`, and whitened columns are orthonormal.

Sums over rows are made in the banded design: a column of 1, the whitened parametric columns, and each curve's local
spline basis. The model is fitted in other coordinates, beta. For each equation these are the coefficients of the
whitened parametric columns, and then of each curve's Demmler-Reinsch functions, which are centred to average 0 over the
rows. Centring needs the means of the banded columns, so beta is not defined until a pass has been made. But at the
constant fit every curve is 0, so one pass can give both those means and the loss, score and information there.
"""

from dataclasses import dataclass, replace

import numpy as np

from islay.design.rows import Block, add_each
from islay.design.training import StreamingTraining
from islay.errors import DataError
from islay.gam.design.banded import BandedDesign
from islay.gam.design.sparse import SparseDesign
from islay.gam.fit import columns
from islay.gam.fit.columns import Aliasing
from islay.gam.fit.objective import BandedCoefficients, BandedRows, GamObjective
from islay.gam.smooths.basis import DemmlerReinschBasis, Reparameterisation, curves_of, demmler_reinsch_basis
from islay.gam.smooths.terms import AdditiveTerms
from islay.glm.families import Family
from islay.glm.irls import WorkingModel, irls
from islay.glm.whitening import learn_whitening
from islay.linalg import newton, triangular
from islay.runtime.job import Job

_MIN_LOSS_SCALE = 1e-300  # IRLS's tolerance is relative to the starting loss, which may be 0
_MAX_SPARSE_BAND_FRACTION = 0.75  # of the dense design's bands, for many passes to repay finding the non-zeros


@dataclass(frozen=True, eq=False)
class FirstPass:
    objective: GamObjective
    null_model: WorkingModel  # at the constant fit
    bases: tuple[DemmlerReinschBasis, ...]  # each smooth's centred Demmler-Reinsch basis
    parametric_means: np.ndarray  # of the parametric columns as they were encoded, before centring and whitening
    # The curves' unpenalised coefficients that are not aliased, counted from the first coefficient of the first curve.
    null_indices: np.ndarray
    aliasing: Aliasing  # the curves' unpenalised functions that earlier columns explain, as in x + s(x)


def first_pass(
    training: StreamingTraining, structure: AdditiveTerms, family: Family, select: bool, total_weight: float, job: Job
) -> FirstPass:
    """Make the pass, centre the curves, and find aliasing. `select` penalises the curves' null spaces too."""
    source = _banded_rows(training, structure, family, total_weight, job)
    whitening, banded, n_intercepts = source.whitening, source.banded, int(source.whitening.has_intercept)
    parametric_coef = _constant_fit(source, family.constant_fit(*training.totals), total_weight)
    sums = source.sums(BandedCoefficients(parametric_coef), is_first_pass=True)
    if not (np.isfinite(sums.loss) and np.isfinite(sums.vectors).all()):
        raise triangular.overflow_error()
    column_means = sums.vectors[-1] / total_weight
    sums = sums._replace(vectors=sums.vectors[:-1])

    bases = tuple(
        demmler_reinsch_basis(smooth, column_means[start : start + smooth.n_levels * smooth.n_columns])
        for smooth, start in zip(structure.smooths, banded.starts, strict=True)
    )
    # The banded design's column of 1 is fitted only if the model has an intercept.
    parametric = slice(1 - n_intercepts, parametric_coef.shape[1])
    basis = Reparameterisation(banded, parametric, curves_of(structure.smooths, bases, banded))
    if not basis.size:
        raise DataError("Every column is 0, so there is nothing to fit.")
    beta = np.zeros((family.n_equations, basis.size + sum(effect.n_coefficients for effect in structure.absorbed)))
    beta[:, : basis.first_smooth] = parametric_coef[:, parametric]
    objective = GamObjective(source, basis)
    null_model = objective.from_sums(beta.ravel(), sums)

    null_indices = columns.null_space_indices(basis, select)
    aliasing = columns.find_aliasing(basis, null_indices, null_model.information)
    if len(aliasing.indices):
        # An aliased coefficient keeps its place in beta. Its column becomes 0, and a ridge of 1 holds it at 0.
        basis.matrix[:, aliasing.indices] = 0
        is_aliased = np.isin(np.arange(basis.size), aliasing.indices)
        objective = objective.with_ridge(np.diag(np.tile(1.0 * is_aliased, family.n_equations)))
        null_model = objective.from_sums(beta.ravel(), sums)
        null_indices = np.setdiff1d(null_indices, aliasing.indices - basis.first_smooth)

    parametric_means = (column_means[parametric] @ whitening.inverse)[n_intercepts:] + whitening.center
    return FirstPass(objective, null_model, bases, parametric_means, null_indices, aliasing)


def null_loss(first: FirstPass, family: Family, training: StreamingTraining) -> float:
    """Return half the null deviance under the fitted family. As in R, eta is the offset if there is no intercept."""
    source = replace(first.objective.source, family=family)
    if not source.whitening.has_intercept:
        return _constant_model(source, np.zeros(family.n_equations)).loss
    if family == first.objective.source.family:
        return first.null_model.loss
    intercept = _intercept_beside_offset(source, family.constant_fit(*training.totals), training.fingerprint[0])
    return _constant_model(source, intercept).loss


def _banded_rows(
    training: StreamingTraining, structure: AdditiveTerms, family: Family, total_weight: float, job: Job
) -> BandedRows:
    """Whiten the parametric columns, and lay out the banded design and, if it would help, a sparse equivalent."""
    rows, encoding, counts = training.rows(job), training.design.encoding, training.counts
    whitening = learn_whitening(rows, structure.n_parametric, training.design.has_intercept, total_weight)
    banded = BandedDesign(structure.smooths, 1 + len(whitening.kept) - whitening.has_intercept)
    sparse = None
    if encoding is not None:
        n_nonzeros = encoding.nonzeros_per_row - (encoding.width - structure.n_parametric)  # in the parametric columns
        # A pass takes time for each pair of bands. A band holds four dense columns, or one sparse entry.
        n_sparse_bands = banded.n_bands - banded.first_smooth_column // 4 + 1 + n_nonzeros
        has_few_bands = n_sparse_bands < _MAX_SPARSE_BAND_FRACTION * banded.n_bands
        if rows.has_sparse_blocks or (has_few_bands and not family.is_least_squares):
            sparse = SparseDesign.of(structure, whitening, banded, n_nonzeros)
    if not family.is_least_squares:
        (banded if sparse is None else sparse.banded).keep_dense_columns()
    has_precisions = not (counts.has_frequencies or counts.needs_sandwich)
    return BandedRows(rows, structure, family, whitening, banded, sparse, has_precisions)


def _constant_fit(source: BandedRows, eta_without_offset: np.ndarray, total_weight: float) -> np.ndarray:
    """Return the constant fit as each equation's coefficients of the 1 and of the other whitened parametric columns."""
    whitening = source.whitening
    eta = _intercept_beside_offset(source, eta_without_offset, total_weight)
    coef = np.zeros((len(eta), 1 + len(whitening.kept) - whitening.has_intercept))
    if whitening.has_intercept:
        coef[:, 0] = eta
    else:
        # Project the constant on the columns, which are orthonormal. A factor's levels reproduce it exactly.
        totals = source.rows.fold(lambda block: block.weighted(source.parametric_entries(block).values[1:]).sum(axis=1))
        coef[:, 1:] = eta[:, None] * totals / total_weight
    return coef


def _intercept_beside_offset(source: BandedRows, eta_without_offset: np.ndarray, total_weight: float) -> np.ndarray:
    """With an offset the constant fit has no closed form, so IRLS finds it. Such a model has one equation."""
    if not source.structure.offsets:
        return eta_without_offset
    total_offset = source.rows.fold(lambda block: block.weighted(np.asarray(source.structure.offset(block.X))).sum())
    start = _constant_model(source, eta_without_offset - total_offset / total_weight)
    if not np.isfinite(start.loss):
        raise DataError("The offset is too large to compute with. For an exposure t, write offset(log(t)).")
    options = newton.NewtonOptions(start.loss + _MIN_LOSS_SCALE)
    return irls(lambda intercept, _: _constant_model(source, intercept), start, options).model.beta


def _constant_model(source: BandedRows, intercept: np.ndarray) -> WorkingModel:
    """Return the working model of an intercept and the offset. Its information is meant for one equation only."""

    def block_sums(block: Block) -> tuple:
        eta = intercept[:, None] + np.zeros(len(block.y)) + source.structure.offset(block.X)
        with np.errstate(over="ignore", invalid="ignore"):
            loss, score, irls_weight, _ = source.family.terms(eta, block.y, None)
            return tuple(block.weighted(term).sum(axis=-1) for term in (loss, score, irls_weight))

    loss, score, information = source.rows.fold(block_sums, add_each)
    return WorkingModel(intercept, float(loss), score, information[None])
