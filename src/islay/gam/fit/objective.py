"""One pass over the rows, from a GAM's coefficients to its working model: the loss, its score and its information.

The loss is half the deviance, without the smoothing penalty. An equation is one linear predictor eta, and only a
response of more than two classes has several. For each row, u is minus the derivative of the loss in eta, and W is the
second derivative, the IRLS weight. A curve is a smooth, or one level of a smooth with `by`. Whitened columns have been
made orthonormal. Three sets of coordinates meet here.

- The fitted coefficients `beta` are flat. Each equation in turn has `basis.size` of them: those of the whitened
  parametric columns, and then those of the curves' Demmler-Reinsch functions, in which the penalty is diagonal. Those
  columns are dense.
- The banded design B has a column of 1, the whitened parametric columns, and the curves' local spline bases. A row has
  few non-zeros, so sums over rows are cheap. With T = `basis.matrix`, the fitted columns are B T. So an equation's
  `banded_coef` is T beta, its score is T' B' u, and its information T' B' W B T (compare Wood, Goude and Shaw 2015).
- Whitening would fill in parametric columns that are mostly 0. Then the pass uses a sparse design A that leaves them as
  they are, with B = A M, and converts its sums to those of B.

REML also needs the gradient of log det H in beta, where H is the penalised information, with the inverse V. This is
the sum over rows of z (dW / d eta) z' V z, for the fitted row z. The leverage z' V z is b' (T V T') b for the banded
row b, so T V T' is passed along as a quadratic form. Where there are several equations, W and the forms have a part for
each pair of equations a <= b.

Absorbed random effects, which `islay.gam.covariance` describes, are in none of those designs. Their coefficients follow
the others in beta, and their sums are made by group.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islay.design.rows import Block, Result, Rows, add_each
from islay.gam.covariance import AbsorbedInformation, Covariance
from islay.gam.design.banded import BandedDesign, ParametricEntries
from islay.gam.design.groups import GroupedDesign
from islay.gam.design.sparse import SparseDesign
from islay.gam.smooths.basis import Reparameterisation
from islay.gam.smooths.terms import AdditiveTerms
from islay.glm.families import Family
from islay.glm.irls import WorkingModel
from islay.glm.whitening import Whitening

# Each block returns a square matrix of sums. Where that is large, fewer blocks of more rows are cheaper.
_MAX_COLUMNS_FOR_SHORT_BLOCKS, _TALL_BLOCK_SCALE = 1000, 4
_EMPTY = np.empty(0)


class BandedSums(NamedTuple):
    """Sums over rows in the banded design B.

    The first n_equations rows of `vectors` are the scores B' u. After them come the gradient of log det H for each
    equation, or in the first pass the column totals, or nothing. For each pair of equations, `half_grams` holds a
    matrix G with G + G' = B' W B. The other fields are for absorbed effects: the same vectors, their blocks of the
    information, and their cross products with B, of shape (n_effects, n_groups, n_columns).
    """

    loss: float
    vectors: np.ndarray
    half_grams: np.ndarray
    group_vectors: np.ndarray = _EMPTY
    group_blocks: np.ndarray = _EMPTY
    group_cross: np.ndarray = _EMPTY


class BandedCoefficients(NamedTuple):
    """Each equation's coefficients of B, and any absorbed effects', of shape (n_effects, n_groups)."""

    banded: np.ndarray
    absorbed: np.ndarray | None = None


class LeverageForms(NamedTuple):
    """V, arranged to give the leverage of a row b of B whose absorbed effects have the values r.

    That is b' `banded` b, and with absorbed effects also r' (`cross` b + `blocks` r), at the row's group.
    """

    banded: np.ndarray
    cross: np.ndarray | None = None
    blocks: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class BandedRows:
    """The training rows, seen through the banded design.

    `has_precisions` says that the rows' weights are inverse variances, and not frequencies or sampling weights.
    """

    rows: Rows
    structure: AdditiveTerms
    family: Family
    whitening: Whitening
    banded: BandedDesign
    sparse: SparseDesign | None
    has_precisions: bool

    def parametric_entries(self, block: Block) -> ParametricEntries:
        """Return B's parametric columns, with the rows along the last axis. The 1 is there even with no intercept."""
        whitening = self.whitening
        slopes = whitening.matrix.T[whitening.has_intercept :]  # the intercept's whitened column is that 1
        values = np.ones((1 + len(slopes), len(block.X)))
        if len(slopes):
            values[1:] = whitening.centred(block.X[:, : len(whitening.center)]).times(slopes)
        return ParametricEntries(values)

    def sums(
        self,
        coef: BandedCoefficients,
        forms: LeverageForms | None = None,
        is_first_pass: bool = False,
        with_information: bool = True,
    ) -> BandedSums:
        """Make a pass. With `forms`, it also sums the gradient of log det H.

        The information is most of a pass's time. Without it, there are no `half_grams`.

        In the first pass the curves are not yet defined, so `coef` covers the parametric columns only. That pass also
        sums B's columns, whose means will centre the curves.
        """
        family, sparse, n_equations = self.family, self.sparse, self.family.n_equations
        design, structure = self._design_in_use
        banded_coef = self._coef_in_use(coef.banded)
        if sparse is not None and forms is not None:
            cross = None if forms.cross is None else sparse.unwhitened(forms.cross)
            symmetric = np.ascontiguousarray(sparse.unwhitened(sparse.unwhitened(forms.banded).mT))
            forms = LeverageForms(symmetric, cross, forms.blocks)

        def block_sums(block: Block) -> BandedSums:
            X, entries, grouped = self._read(block)
            if is_first_pass and sparse is None:
                values = np.dot(banded_coef, entries.values)
            else:
                values = design.evaluate(X, entries, banded_coef, None if forms is None else forms.banded)
            eta, leverage = values[:n_equations], None if forms is None else values[n_equations:]
            if structure.offsets:
                eta += structure.offset(X)
            if grouped is not None and coef.absorbed is not None:
                eta += grouped.times(coef.absorbed)
            if grouped is not None and forms is not None and forms.cross is not None and forms.blocks is not None:
                cross = design.evaluate_by_group(X, entries, grouped.groups, forms.cross)
                leverage += (cross * grouped.values).sum(axis=0) + grouped.quadratic_forms(forms.blocks)
            with np.errstate(all="ignore"):  # a step that overshoots has an infinite loss, and is halved
                terms = family.terms(eta, block.y, leverage)
                extra = terms.log_det_gradient
                if is_first_pass:
                    # As in mgcv, precisions do not count in a curve's mean, so the weighting below is undone.
                    ones = entries.values[:1]
                    extra = ones / block.weighted(ones) if self.has_precisions else ones
                vectors = block.weighted(terms.score if extra is None else np.concatenate([terms.score, extra]))
                weights = block.weighted(terms.irls_weight)
                sums = design.accumulate(X, entries, vectors, weights if with_information else weights[:0])
                by_group: tuple[np.ndarray, ...] = ()
                if grouped is not None:
                    weighted = weights * grouped.values
                    cross = design.accumulate_by_group(X, entries, grouped.groups, grouped.n_groups, weighted)
                    by_group = grouped.sums(vectors), grouped.sums(weighted), cross
                return BandedSums(block.weighted(terms.loss).sum(), *sums, *by_group)

        if sparse is not None:
            sums = BandedSums(*self.rows.as_sparse().fold(block_sums, add_each))
            cross = sparse.whitened(sums.group_cross) if sums.group_cross.size else _EMPTY
            half_grams = sparse.whitened(sparse.whitened(sums.half_grams).mT)  # A transposed half is a half too.
            return sums._replace(vectors=sparse.whitened(sums.vectors), half_grams=half_grams, group_cross=cross)
        is_large = design.size > _MAX_COLUMNS_FOR_SHORT_BLOCKS or (
            structure.absorbed and structure.absorbed[0].n_coefficients > _MAX_COLUMNS_FOR_SHORT_BLOCKS
        )
        return BandedSums(*self.rows.fold(block_sums, add_each, scale=_TALL_BLOCK_SCALE if is_large else 1))

    def fold_eta(
        self,
        coef: BandedCoefficients,
        function: Callable[[np.ndarray, Block], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """Make a cheaper pass, which merges a `function` of each block of rows and its eta, offset included."""
        design, structure = self._design_in_use
        banded_coef = self._coef_in_use(coef.banded)

        def of_block(block: Block) -> Result:
            X, entries, grouped = self._read(block)
            with np.errstate(over="ignore", invalid="ignore"):
                eta = design.evaluate(X, entries, banded_coef) + structure.offset(X)
                return function(
                    eta if grouped is None or coef.absorbed is None else eta + grouped.times(coef.absorbed), block
                )

        return (self.rows if self.sparse is None else self.rows.as_sparse()).fold(of_block, merge)

    @property
    def _design_in_use(self) -> tuple[BandedDesign, AdditiveTerms]:
        """A if there is one and otherwise B, with the layout that locates the offsets in what `_read` returns."""
        return (self.banded, self.structure) if self.sparse is None else (self.sparse.banded, self.sparse.structure)

    def _coef_in_use(self, banded_coef: np.ndarray) -> np.ndarray:
        if self.sparse is None:
            return banded_coef
        return self.sparse.unwhitened(np.pad(banded_coef, [(0, 0), (0, self.banded.size - banded_coef.shape[1])]))

    def _read(self, block: Block) -> tuple[np.ndarray, ParametricEntries, GroupedDesign | None]:
        """Return a matrix that holds the smooths' covariates, the parametric entries and the absorbed effects'."""
        X, entries = (block.X, self.parametric_entries(block)) if self.sparse is None else self.sparse.read(block.X)
        if not self.structure.absorbed:
            return X, entries, None
        first_column = 0 if self.sparse is None else self.structure.n_parametric
        return X, entries, GroupedDesign.of(self.structure.absorbed, X, first_column)


@dataclass(frozen=True, eq=False)
class GamObjective:
    """The loss as a function of beta.

    `ridge` is a fixed matrix R that keeps the information invertible in the directions that aliasing or separation
    leaves undetermined. beta' R beta / 2 counts as part of the loss, so the choice of smoothing need not know of it.
    The columns of `separated` span the directions of separation, if any have been found.
    """

    source: BandedRows
    basis: Reparameterisation
    ridge: np.ndarray | None = None
    separated: np.ndarray | None = None

    def at(self, beta: np.ndarray, covariance: Covariance | None = None) -> WorkingModel:
        """Return the working model at beta. Its gradient of log det H needs V as `covariance`, and is 0 without it."""
        forms = None if covariance is None else self.leverage_forms(covariance)
        return self.from_sums(beta, self.source.sums(self.banded_coef(beta), forms))

    def loss_and_score(self, beta: np.ndarray) -> tuple[float, np.ndarray]:
        """Return those parts of the working model at beta, from a much quicker pass."""
        sums = self.source.sums(self.banded_coef(beta), with_information=False)
        with np.errstate(over="ignore", invalid="ignore"):
            score = np.append(sums.vectors @ self.basis.matrix, sums.group_vectors)
            if self.ridge is not None:
                score[: self._n_dense] -= self.ridge @ beta[: self._n_dense]
            return float(sums.loss) + self.ridge_loss(beta), score

    def from_sums(self, beta: np.ndarray, sums: BandedSums) -> WorkingModel:
        """Convert a pass's sums to the fitted coordinates, and add the ridge."""
        size, T = self._n_dense, self.basis.matrix
        information, absorbed = np.empty((size, size)), None
        with np.errstate(over="ignore", invalid="ignore"):
            vectors = (sums.vectors @ T).reshape(-1, size)
            for (first, second), half in zip(self._equation_pairs, self.basis.reduced(sums.half_grams), strict=True):
                information[first, second] = information[second, first] = half + half.T
            if self.source.structure.absorbed:
                vectors = np.hstack([vectors, sums.group_vectors[: len(vectors)].reshape(len(vectors), -1)])
                absorbed = AbsorbedInformation(sums.group_blocks, sums.group_cross.reshape(-1, len(T)) @ T)
        log_det_gradient = vectors[1] if len(vectors) > 1 else np.zeros(len(beta))
        model = WorkingModel(beta, float(sums.loss), vectors[0], information, log_det_gradient, absorbed)
        return model if self.ridge is None else add_ridge(model, self.ridge)

    @cached_property
    def _n_dense(self) -> int:
        return self.basis.size * self.source.family.n_equations

    def banded_coef(self, beta: np.ndarray) -> BandedCoefficients:
        n_effects = len(self.source.structure.absorbed)
        banded = beta[: self._n_dense].reshape(-1, self.basis.size) @ self.basis.matrix.T
        return BandedCoefficients(banded, beta[self._n_dense :].reshape(n_effects, -1) if n_effects else None)

    def leverage_forms(self, covariance: Covariance) -> LeverageForms:
        """The banded forms are T V T', made symmetric, for the block of V of each pair of equations."""
        V, E = covariance.dense, covariance.conditional
        banded = self.basis.expanded(np.array([V[a, b] + V[b, a] for a, b in self._equation_pairs]) / 2)
        if E is None:
            return LeverageForms(banded)
        C, F = covariance.factor[: len(V)], covariance.factor[len(V) :].reshape(*E.shape[1:], -1)
        return LeverageForms(banded, F @ (2 * self.basis.matrix @ C).T, E + np.einsum("jgc,kgc->jkg", F, F))

    def ridge_loss(self, beta: np.ndarray) -> float:
        """Return the part of the loss at beta that is due to the ridge."""
        return 0.0 if self.ridge is None else beta[: self._n_dense] @ self.ridge @ beta[: self._n_dense] / 2

    def with_ridge(self, ridge: np.ndarray) -> "GamObjective":
        return replace(self, ridge=ridge if self.ridge is None else ridge + self.ridge)

    def on_rows(self, rows: Rows) -> "GamObjective":
        return replace(self, source=replace(self.source, rows=rows))

    def with_family(self, family: Family) -> "GamObjective":
        return replace(self, source=replace(self.source, family=family))

    @cached_property
    def _equation_pairs(self) -> list[tuple[slice, slice]]:
        """The stretches of beta for each pair of equations a <= b, in the order in which a family gives W."""
        size = self.basis.size
        spans = [slice(index * size, (index + 1) * size) for index in range(self.source.family.n_equations)]
        return [(first, second) for index, first in enumerate(spans) for second in spans[index:]]


def add_ridge(model: WorkingModel, ridge: np.ndarray) -> WorkingModel:
    """Return the working model of the loss plus beta' ridge beta / 2."""
    gradient = np.zeros(len(model.beta))
    gradient[: len(ridge)] = ridge @ model.beta[: len(ridge)]
    loss = model.loss + gradient @ model.beta / 2
    return model._replace(loss=loss, score=model.score - gradient, information=model.information + ridge)
