"""From the training rows to a fitted GAM."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from islay.base.likelihood import fingerprint
from islay.design.rows import Block, Rows, add_each
from islay.design.training import Training
from islay.errors import DataError, FormulaError, counted
from islay.gam import columns, separation, validation
from islay.gam.basis import Basis, centred_shapes, curves_of
from islay.gam.compact import Compact
from islay.gam.families import Family
from islay.gam.irls import Irls, Outcome
from islay.gam.objective import Objective, Source, Working
from islay.gam.penalties import Penalties, Solved
from islay.gam.records import AdditiveFit, Figures
from islay.gam.reml import Reml
from islay.gam.separation import Separation
from islay.gam.terms import Structure, learn_structure
from islay.glm import factor, newton
from islay.runtime.job import Job

MOST_COEFFICIENTS = 4000
_MOST_SUMS = 100_000_000


def fit_additive(training: Training, family: Family, method: str, select: bool, job: Job) -> AdditiveFit:
    structure = learn_structure(training, job)
    _check_size(structure, family)
    return _Fitting(training, structure, family, select, job).fit(method)


def _check_size(structure: Structure, family: Family) -> None:
    smooths, equations = structure.smooths, family.equations
    if structure.offsets and equations > 1:
        raise FormulaError("An offset shifts the log odds of two classes, and this response has more.")
    size = equations * (structure.plain + sum(own.copies * own.compact_size >> len(own.margins) for own in smooths))
    compact = structure.plain + sum(own.copies * own.compact_size for own in smooths)
    if size > MOST_COEFFICIENTS or compact**2 * equations * (equations + 1) // 2 > _MOST_SUMS:
        raise DataError(
            f"The model needs about {size:,} coefficients. The limit is {MOST_COEFFICIENTS:,}, or about half that "
            "with te(). Lower k, merge levels or classes, or name some columns as plain terms."
        )


class _Fitting:
    """It starts with a pass at the constant fit, which gives the smooths' centres and the first working model."""

    def __init__(self, training: Training, structure: Structure, family: Family, select: bool, job: Job) -> None:
        self.training, self.structure, self.family, self.select, self.job = training, structure, family, select, job
        self.fingerprint, design, rows = fingerprint(training), training.design, training.rows(job)
        self.total, first = float(self.fingerprint[0]), int(design.has_intercept)
        self.plain = plain = columns.learn_plain(rows, structure.plain, design.has_intercept, self.total)
        compact = Compact(structure.smooths, 1 + len(plain.kept) - first)
        source = Source(rows, structure, family, plain.center, design.has_intercept, plain.whitening.T[first:], compact)
        constant = self._constant(rows) if first else np.zeros(family.equations)
        sums = source.sums(constant[:, None], is_first=True)
        if not (np.isfinite(sums.loss) and np.isfinite(sums.factors).all()):
            raise factor.too_large()

        means = sums.factors[-1] / self.total
        self.shapes = tuple(
            centred_shapes(smooth, means[start : start + smooth.copies * smooth.compact_size])
            for smooth, start in zip(structure.smooths, compact.starts, strict=True)
        )
        curves = curves_of(structure.smooths, self.shapes, compact)
        self.basis = basis = Basis(compact, slice(1 - first, 1 + len(source.whitening)), curves)
        if not basis.size:
            raise DataError("Every column is 0, so there is nothing to fit.")
        self.plain_means = (means[basis.plain] @ plain.inverse)[first:] + plain.center
        beta = np.zeros((family.equations, basis.size))
        beta[:, 0] = constant
        self.objective = Objective(source, basis)
        self.null = self.objective.working(beta.ravel(), sums._replace(factors=sums.factors[:-1]))
        straight = columns.straight_parts(basis, select)
        self.aliased, self.relations = columns.aliased_straight(basis, straight, self.null.information)
        self.straight = np.setdiff1d(straight, self.aliased - basis.first_smooth) if len(self.aliased) else straight
        if len(self.aliased):
            basis.matrix[:, self.aliased] = 0
            pinned = np.tile(np.isin(np.arange(basis.size), self.aliased), family.equations)
            self.objective = Objective(source, basis, np.diag(1.0 * pinned))
            self.null = self.objective.working(beta.ravel(), sums._replace(factors=sums.factors[:-1]))

    def _constant(self, rows: Rows) -> np.ndarray:
        """The intercept of the null model."""
        family, structure, total = self.family, self.structure, self.total
        constant = family.constant_fit(self.training.y, self.training.weights)
        if not structure.offsets:
            return constant

        def evaluate(at: np.ndarray, _: bool) -> newton.Point:
            def sums(block: Block) -> tuple:
                with np.errstate(over="ignore", invalid="ignore"):
                    terms = family.terms(at[:, None] + structure.offset(block.X), block.y, None)
                    return tuple(block.weighted(part).sum(axis=-1) for part in terms[:3])

            loss, pull, curvature = rows.fold(sums, add_each)
            if not (np.isfinite(loss) or (at != start).any()):
                raise DataError("The offset is too large to compute with. For an exposure t, write offset(log(t)).")
            return newton.Point(at, loss, pull, curvature[None])

        start = constant - rows.fold(lambda block: block.weighted(np.asarray(structure.offset(block.X))).sum()) / total
        return newton.minimise(evaluate, start, newton.Plan(evaluate(start, True).loss + 1e-300)).point.at

    @cached_property
    def reml(self) -> Reml:
        family, flat = self.family, self.basis.first_smooth + len(self.straight)
        if family.has_scale and self.total <= flat:
            raise DataError(
                f"The rows count for {self.total:.3g} sample{'s' * (self.total != 1)}, which leaves no degrees of "
                f"freedom beside {counted(flat, 'unpenalised coefficient')}. Use fewer terms, or more rows or weight."
            )
        size = 2 * self.null.loss + self.fingerprint[1] ** 2 / self.total if family.link == "identity" else self.total
        penalties = Penalties.of(self.basis, family.equations, self.select, self.null.information)
        return Reml(penalties, family, self.total, flat * family.equations, 1e-28 * size + 1e-280, self.job)

    @cached_property
    def separation(self) -> Separation | None:
        design, plain = self.training.design, self.structure.plain
        terms = [term for term in design.term_columns() if term[1].start < plain]
        classes = design.response.classes and design.response.classes.names
        if self.family.has_scale or not plain + len(self.straight):
            return None
        naming = separation.Naming(terms, list(design.column_names())[:plain], classes or None)
        return separation.find_separation(self.objective, self.straight, self.plain.inverse, naming)

    def fit(self, method: str) -> AdditiveFit:
        penalties = self.reml.penalties
        rho = penalties.with_fixed(penalties.start, self.null, self.basis, is_strict=True)
        outcome = self._gaussian(rho) if self.family.link == "identity" else self._iterated(rho)
        working, fit, hessian = outcome.working, outcome.choice.best.fit, outcome.choice.hessian
        fixed_part = self.family.fixed_part(self.training.y, self.training.weights)
        # REML's value depends on the unpenalised columns' units, so it is given for the columns as they are.
        units = np.log(np.abs(self.plain.whitening[self.plain.kept].diagonal())).sum() * self.family.equations
        score = outcome.choice.best.criterion - units - fixed_part - self.reml.flat * np.log(2 * np.pi) / 2
        if method != "reml":
            scoring = (
                validation.generalised(working, self.total)
                if method == "gcv"
                else validation.leave_one_out(self.objective, self.total)
            )
            fit, score = validation.minimise_score(scoring, penalties, working, fit.rho, self.total)
            hessian = np.empty((0, 0))
        return self._record(outcome, fit, hessian, float(score), fixed_part)

    def _gaussian(self, rho: np.ndarray) -> Outcome:
        """The working model is exact, but for rounding where the fit leaves next to nothing."""
        reml, working = self.reml, self.null
        choice = reml.choose(working, reml.judge(working, rho), reml.penalties.high)
        if choice.best.fit.loss < 1e-5 * working.loss:
            working = self.objective.at(choice.best.fit.beta)
            choice = reml.choose(working, reml.judge(working, choice.best.fit.rho), reml.penalties.high)
        return Outcome(self.objective, working, choice, choice.converged)

    @cached_property
    def all_right(self) -> float:
        """A loss under log 2 for the lightest row means that every row is on its own side."""
        return np.log(2) * min(self.objective.source.rows.lightest, 1) if self.family.link == "logit" else -np.inf

    def _iterated(self, rho: np.ndarray) -> Outcome:
        def anchor() -> np.ndarray | None:
            return None if self.separation is None else self.separation.anchor(self.null.information)

        working, rows = self.null, self.objective.source.rows
        if (count := max(rows.count // 16, 40 * len(working.at), 4000)) <= rows.count / 5:
            working, rho = self._start_from(Rows.of_block(rows.sample(min(count, 100_000)), self.job), rho)
        return Irls(self.reml, self.null, anchor, self.all_right / 1e3).run(self.objective, working, rho)

    def _start_from(self, sample: Rows, rho: np.ndarray) -> tuple[Working, np.ndarray]:
        """A sample's fit, unless the rest of the table gives it the lie, as when the sample is separated."""
        objective = replace(self.objective, source=replace(self.objective.source, rows=sample))
        null, share = objective.at(self.null.at), sample.count / self.objective.source.rows.count
        reml = replace(self.reml, total=max(self.total * share, 2.0 * self.reml.flat))
        rough = Irls(reml, null, lambda: None, -np.inf, tolerance=1e-3 * null.loss, most_rounds=8, is_rough=True)
        fit = rough.run(objective, null, rho).choice.best.fit
        working = self.objective.at(fit.beta)
        is_firm = working.loss < self.null.loss and not reml.penalties.is_weak(working, self.null)
        return (working, np.minimum(fit.rho, reml.penalties.ceiling)) if is_firm else (self.null, rho)

    def _record(
        self, outcome: Outcome, fit: Solved, hessian: np.ndarray, score: float, fixed_part: float
    ) -> AdditiveFit:
        family, basis, working, anchor = self.family, self.basis, outcome.working, outcome.objective.anchor
        loss = pearson = max(fit.loss - (0 if anchor is None else fit.beta @ anchor @ fit.beta / 2), 0.0)
        root = fit.root
        if family.expected is not family:
            working = replace(outcome.objective, source=replace(self.objective.source, family=family.expected)).at(
                fit.beta
            )
            pearson, root = working.loss, self.reml.penalties.solve(working, fit.rho).root
        found = self.separation if loss < self.all_right else vars(self).get("separation")
        note = found.note if found else separation.BY_SMOOTHS if loss < self.all_right else None
        predictor = columns.as_predictor(self.plain, self.aliased, self.relations, family.to_baseline, fit.beta, root)
        if found:
            predictor = replace(predictor, loose=found.loose)
        smooth = np.flatnonzero(np.arange(len(fit.beta)) % basis.size >= basis.first_smooth)
        has_errors = self.all_right <= loss and (not family.has_scale or loss > self.reml.noise)
        score = score if has_errors else 0.0
        # As in mgcv, the likelihood is at its own best scale for a Gaussian, and at REML's for a gamma.
        precision = (
            self.total / 2 / (loss + self.reml.noise) if family.link == "identity" else outcome.choice.best.precision
        )
        log_likelihood = fixed_part + self.total * family.saturated(precision)[0] - precision * loss
        figures = Figures(2 * float(loss), 2 * self.null.loss, 2 * float(pearson), float(log_likelihood), score)
        if not np.isfinite([*vars(figures).values(), predictor.theta.sum(), predictor.root.sum()]).all():
            raise factor.too_large()
        return AdditiveFit(
            family=family.name,
            structure=self.structure,
            shapes=self.shapes,
            select=self.select,
            predictor=predictor,
            plain_means=self.plain_means,
            information=working.information[smooth[:, None], smooth],
            rho=fit.rho,
            rho_hessian=hessian,
            figures=figures,
            fingerprint=self.fingerprint,
            separation=note,
            has_errors=bool(has_errors),
            converged=bool(outcome.converged),
        )
