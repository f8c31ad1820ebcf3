"""Binary and multinomial logistic regression, plain, with a ridge, or by Firth's method.

The iteration runs in coordinates gamma, with theta = gamma T', in which the columns are orthonormal. So its
tolerances are free of units, and a raw cubic in year is as easy as any other design.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from islay.design.rows import Block, Rows, add_each
from islay.errors import DataError
from islay.glm import factor, newton
from islay.glm.factor import Augmented
from islay.glm.least_squares import SAMPLE_ROWS, centring_norms, design_factor
from islay.glm.likelihood import class_information, firth_score, likelihood_sums, log_chances
from islay.glm.newton import Plan, Point
from islay.glm.predictor import Predictor

MOST_COEFFICIENTS = 10_000
_CHEAP_HESSIAN = 3e6  # products
_CERTAIN = np.log(1e-8)


@dataclass(frozen=True)
class Logistic:
    predictor: Predictor
    deviance: float
    parameters: float  # effective, under a ridge
    steps: int
    converged: bool


@dataclass(frozen=True)
class _Model:
    """`whitening` is T. It is applied to the sums where the columns are tame, and else to the rows."""

    rows: Rows
    center: np.ndarray
    has_intercept: bool
    whitening: np.ndarray
    is_tame: bool
    equations: int
    penalty: np.ndarray | None = None
    is_firth: bool = False

    def design(self, block: Block) -> Augmented:
        Z = Augmented(block.X, self.center, self.has_intercept)
        return Z if self.is_tame else Augmented(Z.times(self.whitening.T).T, np.zeros(self.whitening.shape[1]), False)

    @property
    def _after(self) -> np.ndarray:
        return self.whitening if self.is_tame else np.eye(self.whitening.shape[1])

    def theta(self, gamma: np.ndarray) -> np.ndarray:
        """For the rows that `design` gives."""
        return gamma.reshape(self.equations, -1) @ self._after.T

    def whitened(self, information: np.ndarray) -> np.ndarray:
        half = _each_equation(self._after.T, information, self.equations)
        return _each_equation(self._after.T, half.T, self.equations)

    def evaluate(self, gamma: np.ndarray, with_hessian: bool) -> Point:
        theta, with_hessian = self.theta(gamma), with_hessian or self.is_firth

        def sums(block: Block) -> tuple:
            with np.errstate(over="ignore", invalid="ignore"):
                return likelihood_sums(self.design(block), block, theta, with_hessian)

        loss, score, information = self.rows.fold(sums, add_each, scale=2)
        if not np.isfinite(score).all():
            raise factor.too_large()
        hessian = self.whitened(information) if with_hessian else None
        if self.is_firth:
            triangle, failed = linalg.lapack.dpotrf(hessian)
            if failed:  # a step so long that the information has vanished
                return Point(gamma, np.inf, gamma, hessian)
            root = _each_equation(self._after, factor.inverse(triangle), self.equations)
            loss -= np.log(triangle.diagonal()).sum()
            score = score + self.rows.fold(lambda block: firth_score(self.design(block), block, theta, root))
        pull = (score @ self._after).ravel()
        if self.penalty is not None:
            loss, pull = loss + gamma @ self.penalty @ gamma / 2, pull - self.penalty @ gamma
            hessian = None if hessian is None else hessian + self.penalty
        return Point(gamma, float(loss), pull, hessian)


def _each_equation(matrix: np.ndarray, stacked: np.ndarray, equations: int) -> np.ndarray:
    """(I kron matrix) @ stacked."""
    columns = stacked.shape[1]
    return (matrix @ stacked.reshape(equations, matrix.shape[1], columns)).reshape(equations * len(matrix), columns)


def fit_logistic(rows: Rows, has_intercept: bool, class_totals: np.ndarray, ridge: float, is_firth: bool) -> Logistic:
    equations, size, total = len(class_totals) - 1, rows.width + has_intercept, float(class_totals.sum())
    if equations * size > MOST_COEFFICIENTS:
        raise DataError(
            f"{equations + 1} classes and {size:,} columns need {equations * size:,} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS:,}. Merge classes or leave columns out."
        )
    is_long = rows.count >= max(20_000, 300 * size * np.sqrt(equations)) and not is_firth
    sample = Rows.of_block(rows.sample(_sample_rows(rows, equations * size)), rows.job) if is_long else rows
    model, kept = _whiten(rows, sample, has_intercept, equations, total, ridge)
    model = replace(model, is_firth=is_firth)

    start, guess = np.zeros(equations * len(kept)), None
    if has_intercept:
        start[:: len(kept)] = np.log(class_totals[1:] / class_totals[0]) / model.whitening[0, 0]
    if is_long:
        start, guess = _start_from(sample, model, start, total)
    if guess is None and not ridge and not is_firth:
        # With no slopes every row has the same probabilities, so the Hessian needs no pass.
        shares = (class_totals / total if has_intercept else np.full(equations + 1, 1 / (equations + 1)))[1:]
        guess = np.kron(np.diag(shares) - np.outer(shares, shares), total * np.eye(len(kept)))
    is_cheap = rows.count * start.size**2 < _CHEAP_HESSIAN
    plan = Plan(total, 0 if is_cheap else _patience(start.size), is_firth)
    # A loss under log 2 for the lightest row means that every row is on its own side: complete separation.
    all_right = -np.inf if ridge or is_firth else np.log(2) * min(rows.lightest, 1)
    point, steps, converged = newton.minimise(model.evaluate, start, replace(plan, low_enough=all_right / 1e3), guess)
    if point.loss < all_right and point.at.any():
        while point.loss > 1e-10 * all_right and np.abs(point.at).max() < 1e100:
            point = model.evaluate(4 * point.at, False)
        root, loose, converged = np.empty((start.size, 0)), np.eye(start.size), True
    else:
        root, loose = _covariance(model, point, total)
    theta = point.at.reshape(equations, -1) @ model.whitening.T
    root_theta, loose_theta = (_each_equation(model.whitening, part, equations) for part in (root, loose))
    aliased = np.delete(np.arange(size), kept)
    predictor = Predictor(model.center, has_intercept, theta, aliased, root_theta, loose_theta)
    loss, parameters = point.loss, float(start.size)
    if is_firth and point.hessian is not None:
        loss += np.linalg.slogdet(point.hessian)[1] / 2
    if model.penalty is not None:
        loss -= point.at @ model.penalty @ point.at / 2
        parameters -= float((model.penalty @ root * root).sum())
    return Logistic(predictor, max(2 * float(loss), 0.0), parameters, steps, bool(converged))


def _patience(coefficients: int) -> float:
    """The larger the Hessian, the more steps it takes the time of."""
    return 0.1 if coefficients < 100 else 0.5


def _sample_rows(rows: Rows, coefficients: int) -> int:
    """Enough for a good Hessian, and at most a small part of the table's memory."""
    return min(max(rows.count // 16, 100 * coefficients), rows.count // 6, 4_000_000 // max(rows.width, 1))


def _whiten(
    rows: Rows, sample: Rows, has_intercept: bool, equations: int, total: float, ridge: float
) -> tuple[_Model, np.ndarray]:
    center = factor.center_for(rows.sample(SAMPLE_ROWS).X) * has_intercept
    is_penalised = np.arange(rows.width + has_intercept) >= has_intercept
    # A sample in which no column is near aliased shows that none is in the whole.
    for source in dict.fromkeys([sample, rows]):
        triangle = design_factor(source, center, has_intercept) * np.sqrt(rows.count / source.count)
        if ridge:
            triangle = factor.merge_factors(triangle, np.diag(np.sqrt(ridge) * is_penalised))
        kept, triangle = factor.drop_aliased(triangle, centring_norms(center, has_intercept, total))
        if len(kept) == len(is_penalised):
            break
    if not len(kept):
        raise DataError("Every column is 0, so there is nothing to fit.")
    whitening = np.zeros((len(is_penalised), len(kept)))
    whitening[kept] = factor.inverse(triangle) * np.sqrt(total)
    norms = factor.column_norms(triangle)
    is_tame = factor.is_tame(triangle) and norms.min() > 1e-100 and norms.max() < 1e100
    penalty = None
    if ridge:
        # With more classes, the penalty on K centred equations, so that the choice of baseline has no effect.
        between = np.eye(equations) - (equations > 1) / (equations + 1)
        penalty = np.kron(between, ridge * whitening[is_penalised].T @ whitening[is_penalised])
    return _Model(rows, center, has_intercept, whitening, is_tame, equations, penalty), kept


def _start_from(sample: Rows, model: _Model, start: np.ndarray, total: float) -> tuple[np.ndarray, np.ndarray | None]:
    """A sample's fit and Hessian, unless it is slow to come, as when the sample is separated."""
    share = sample.count / model.rows.count
    penalty = None if model.penalty is None else model.penalty * share
    plan = Plan(total * share, 0.02, tolerance=1e-6, most_steps=16)
    point, _, converged = newton.minimise(replace(model, rows=sample, penalty=penalty).evaluate, start, plan)
    assert point.hessian is not None
    is_firm = converged and not linalg.lapack.dpotrf(point.hessian - 1e-6 * plan.scale * np.eye(len(start)))[1]
    return (point.at, point.hessian / share) if is_firm else (start, None)


def _covariance(model: _Model, point: Point, total: float) -> tuple[np.ndarray, np.ndarray]:
    """The root of gamma's covariance, and the directions in which the likelihood has no maximum."""
    assert point.hessian is not None
    size = len(point.at)
    loose, firm = np.empty((size, 0)), np.eye(size)
    is_weak = linalg.lapack.dpotrf(point.hessian - 1e-8 * total * firm)[1]
    if not is_weak:
        return factor.inverse(linalg.lapack.dpotrf(point.hessian)[0]), loose
    if model.penalty is None and not model.is_firth:
        spectrum, basis = np.linalg.eigh(_contested(model, point) / total)
        loose, firm = basis[:, spectrum <= 1e-11], basis[:, spectrum > 1e-11]
    spectrum, basis = np.linalg.eigh(firm.T @ point.hessian @ firm)
    return firm @ basis / np.sqrt(np.maximum(spectrum, 1e-16 * total)), loose / np.sqrt(total)


def _contested(model: _Model, point: Point) -> np.ndarray:
    """The information if each row were evenly split between the classes that it has not ruled out.

    Its null space is the directions that move only probabilities that have already gone to 0.
    """
    theta = model.theta(point.at)

    def information(block: Block) -> np.ndarray:
        Z = model.design(block)
        is_possible = log_chances(Z.times(theta)) > _CERTAIN
        is_possible[block.y, np.arange(len(block.y))] = True
        return class_information(Z.full(), (is_possible / is_possible.sum(axis=0))[1:], block.weights)

    return model.whitened(model.rows.fold(information))
