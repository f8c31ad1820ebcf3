"""Finding the directions of theta in which the likelihood of classes has no maximum (Albert and Anderson 1984).

Each row and each rival class give a margin: the row's eta for its observed class less that for the rival, where class
0 has an eta of 0. A margin is linear in the flattened theta, a . theta, and its vector a is called a constraint. A
direction d separates if a . d >= 0 for every constraint and a . d > 0 for some, since the likelihood then rises for
ever along d. The separating directions span the null space of the constraints that none of them makes positive.

The fit at hand most often tells which constraints those are. Its score is the sum of w p a over the constraints, where
p is the rival's probability and w the row's weight, and is about 0. If some constraints have a sum of exactly 0 with
positive multipliers, no separating direction raises any of them (Stiemke's lemma). So the search is confined to the
null space of the constraints whose rivals still have a fair probability, which is most often empty. If the fit itself
gives a direction in that space that raises all the other margins, the search is over. Otherwise a linear programme
decides.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import linalg, sparse

from islay.design.rows import Block, Rows, add_each
from islay.glm.families import Family
from islay.glm.predictor import LinearPredictor
from islay.glm.whitening import Whitening
from islay.linalg import triangular
from islay.runtime.job import Job, slices

# A rival is in doubt if its log probability is at least the first of these, provided that the fit proves that their
# margins are bounded. Failing that, the second serves, or in a small table every constraint goes to the programme.
_PROVEN_DOUBT, _PRESUMED_DOUBT = np.log(1e-6), np.log(1e-4)
_FEW_CONSTRAINTS = 4000
_MIN_RECIPROCAL_CONDITION = 1e-6  # of a Cholesky factor with unit columns, for a solution to keep about four digits
_MAX_PROGRAMME_CONSTRAINTS = 20_000
_MAX_LEAST_SQUARES, _DAMPING = 12, 1e-8  # the rounds, and a ridge for columns of unit length
_VALUES_PER_CHUNK = 500_000
_CANCELLATION = 1e-9  # a sum under this fraction of its terms' sizes counts as 0
_MIN_POSITIVE_MARGIN = 1e-6  # on the programme's scale, where positive margins are at least 1


def complete_separation_loss(rows: Rows) -> float:
    """Return a loss under which every row gives its own class a probability above a half, even the lightest row."""
    return np.log(2) * min(rows.min_weight, 1)


def as_classes(family: Family, block: Block) -> Block:
    """Turn counts or proportions into rows of two classes that the same directions separate.

    A response of 0 is fitted ever better as the mean falls, as a row of class 0 is, and a proportion of 1 as it rises,
    if the link allows that. Any other response holds eta from both sides, as two equal rows of different classes do.
    """
    has_upper_limit = family.mean_range[1] == 1 and family.link.is_infinite_at(1.0)
    in_class_0 = np.flatnonzero(block.y < (1 if has_upper_limit else np.inf))
    rows = np.append(in_class_0, np.flatnonzero(block.y))
    return block.take(rows)._replace(y=1 * (np.arange(len(rows)) >= len(in_class_0)))


def totals_of_classes(rows: Rows, n_classes: int) -> np.ndarray:
    return rows.fold(lambda block: np.bincount(block.y, block.weights, n_classes).astype(float))


@dataclass(frozen=True)
class _Constraints:
    """The constraints in the columns that are not aliased, parted by whether the rival is in doubt at theta."""

    rows: Rows
    family: Family
    whitening: Whitening
    theta: np.ndarray
    min_log_probability: float

    @property
    def size(self) -> int:
        return len(self.theta) * len(self.whitening.kept)

    def chunks(self, block: Block, in_doubt: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some of the constraints that are, or are not, in doubt, with their multipliers w p."""
        Z = self.whitening.centred(block.X)
        log_probabilities = self.family.log_probabilities(Z.times(self.theta))
        is_wanted = (log_probabilities >= self.min_log_probability) == in_doubt
        is_wanted[block.y, np.arange(len(block.y))] = False
        rival, row = np.nonzero(is_wanted)
        multipliers = block.weighted(np.exp(log_probabilities))[rival, row]
        indicators = np.eye(len(self.theta) + 1)[:, 1:]
        for chunk in slices(len(row), max(4 * self.size, _VALUES_PER_CHUNK // self.size)):
            signs = indicators[block.y[row[chunk]]] - indicators[rival[chunk]]
            design = self.whitening.centred(block.X[row[chunk]]).full()
            design = design[:, self.whitening.kept] if len(self.whitening.aliased) else design
            yield (signs[:, :, None] * design[:, None]).reshape(len(signs), -1), multipliers[chunk]

    def null_space_in_doubt(self) -> tuple[np.ndarray, bool]:
        """Return the directions that move no margin in doubt, and whether the fit proves those margins bounded."""
        size = self.size

        def sums(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[float]]:
            """The least multiplier is in a list, so that adding the blocks' results collects them."""
            gram, weighted_gram, score, least = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size), np.inf
            for A, multipliers in self.chunks(block, True):
                columns = triangular.AugmentedMatrix(A, np.zeros(size), False)
                gram += columns.gram(None)
                weighted_gram += columns.gram(multipliers)
                score += multipliers @ A
                least = min(least, multipliers.min())
            return gram, weighted_gram, score, [least]

        def squared_norms(directions: np.ndarray) -> np.ndarray:
            def of_block(block: Block) -> np.ndarray:
                with np.errstate(over="ignore", invalid="ignore"):
                    parts = (np.square(A @ directions).sum(axis=0) for A, _ in self.chunks(block, True))
                    return sum(parts, np.zeros(directions.shape[1]))

            return self.rows.fold(of_block)

        def qr_factor(block: Block) -> np.ndarray:
            factors = [triangular.qr_factor(A) for A, _ in self.chunks(block, True)]
            return factors[0] if len(factors) == 1 else triangular.qr_factor(np.vstack([np.zeros((1, size)), *factors]))

        gram, weighted_gram, score, least = self.rows.fold(sums, add_each)
        if triangular.well_conditioned_cholesky(gram) is not None:
            return np.empty((size, 0)), _is_balanced(weighted_gram, score, min(least))
        if (r_factor := triangular.aliased_cholesky(gram, squared_norms)) is None:
            r_factor = self.rows.fold(qr_factor, triangular.merge_factors)
        null_space = triangular.null_space(r_factor, np.zeros(size))
        # The last entry of a null vector that is not 0 belongs to its aliased column.
        kept = np.delete(np.arange(size), size - 1 - (null_space[::-1] != 0).argmax(axis=0))
        return null_space, _is_balanced(weighted_gram[kept][:, kept], score[kept], min(least))


def _is_balanced(gram: np.ndarray, score: np.ndarray, least_multiplier: float) -> bool:
    """Whether constraints a with multipliers m would sum to exactly 0 under slightly different, positive multipliers.

    `score` is g, the sum of m a, and `gram` is G, the sum of m a a'. With u = G^-1 g, the multipliers m (1 - a . u)
    give a sum of 0. They are positive if g . u is below the least m, because g . u is the sum of m (a . u)^2.
    """
    if not len(score):
        return True
    norms = np.sqrt(gram.diagonal())
    if not (np.isfinite(gram).all() and norms.all()):
        return False
    r_factor, failed = linalg.lapack.dpotrf(gram / norms / norms[:, None])
    if failed or linalg.lapack.dtrcon(r_factor)[0] < _MIN_RECIPROCAL_CONDITION:
        return False
    whitened = linalg.lapack.dtrtrs(r_factor, score / norms, trans=1)[0]
    return bool(whitened @ whitened < least_multiplier / 4)


def find_separation_directions(rows: Rows, family: Family, whitening: Whitening, theta: np.ndarray) -> np.ndarray:
    """Return columns that span the separating directions of the flattened theta, given where IRLS ended.

    theta has the shape (n_classes - 1, n_columns). Aliased columns take no part, and are 0 in the result.
    """
    n_equations, n_columns = theta.shape
    indices = (n_columns * np.arange(n_equations)[:, None] + whitening.kept).ravel()
    constraints = _Constraints(rows, family, whitening, theta, _PROVEN_DOUBT)
    candidates, is_proven = constraints.null_space_in_doubt()
    if not is_proven:
        threshold = np.inf if rows.count * n_equations <= _FEW_CONSTRAINTS else _PRESUMED_DOUBT
        constraints = _Constraints(rows, family, whitening, theta, threshold)
        candidates, _ = constraints.null_space_in_doubt()
    if candidates.size:

        def projected(block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
            """Return the other constraints in the candidate directions, and their margins at theta."""
            return [(_project(A, candidates), A @ theta.ravel()[indices]) for A, _ in constraints.chunks(block, False)]

        def separating_combinations(chunks: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
            n_candidates = candidates.shape[1]
            matrix = np.vstack([np.empty((0, n_candidates)), *(chunk[0] for chunk in chunks)])
            margins = np.concatenate([np.empty(0), *(chunk[1] for chunk in chunks)])
            can_change = matrix.any(axis=1)
            matrix, margins = matrix[can_change], margins[can_change]
            always_zero = matrix[~_can_be_positive(matrix, margins, rows.job)]
            if not len(always_zero):
                return np.eye(n_candidates)
            return triangular.null_space(triangular.qr_factor(always_zero), np.zeros(n_candidates))

        candidates = _project(candidates, rows.fold(projected, finish=separating_combinations))
    directions = np.zeros((theta.size, candidates.shape[1]))
    directions[indices] = candidates
    return directions


def unbounded_sides(rows: Rows, family: Family, predictor: LinearPredictor, changes: np.ndarray) -> tuple[bool, bool]:
    """Return whether some separating direction lowers a contrast, and whether some raises it.

    `changes` says how the contrast changes along each of the predictor's `separation_directions`.
    """
    directions, indicators = predictor.separation_directions, np.eye(family.n_equations + 1)[:, 1:]

    def constraints(block: Block) -> list[np.ndarray]:
        block = block if family.is_categorical else as_classes(family, block)
        design = predictor.rows(block.X[:, : len(predictor.center)]).full()
        by_rival = ((indicators[block.y] - rival)[:, :, None] * design[:, None] for rival in indicators)
        return [np.unique(_project(part.reshape(len(design), -1), directions), axis=0) for part in by_rival]

    margins = np.vstack(rows.fold(constraints))
    margins = margins[margins.any(axis=1)]
    units = np.abs(margins).max(axis=0)
    margins, gains = margins / units, changes / units
    margins /= np.abs(margins).max(axis=1, keepdims=True)

    def can_move(side: int) -> bool:
        costs = -side * gains / np.abs(gains).max()
        result = scipy.optimize.linprog(costs, -margins, np.zeros(len(margins)), bounds=(-1, 1))
        return result.x is not None and bool(-result.fun > _MIN_POSITIVE_MARGIN)

    return can_move(-1), can_move(1)


def _project(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return vectors @ directions, with an exact 0 wherever the terms cancel."""
    projected = vectors @ directions
    projected[np.abs(projected) <= _CANCELLATION * (np.abs(vectors) @ np.abs(directions))] = 0
    return projected


def _raises_all(constraints: np.ndarray, fitted_margins: np.ndarray) -> bool:
    """Whether a direction that makes every constraint positive is found by least squares on the fitted margins.

    A margin that exceeds its target does no harm, so each round fits only the margins that fell short in the last. That
    is Newton's method for the squared hinge loss.
    """
    norms = triangular.column_norms(constraints)
    scaled = constraints / norms
    direction, targets, is_short = np.zeros(len(norms)), fitted_margins, np.ones(len(scaled), bool)
    for _ in range(_MAX_LEAST_SQUARES):
        short = scaled[is_short]
        r_factor = triangular.ridged_cholesky(short.T @ short + _DAMPING * np.eye(len(norms)), 1.0)
        direction += linalg.lapack.dpotrs(r_factor, (targets[is_short] - short @ direction) @ short)[0]
        margins = scaled @ direction
        if (margins > _CANCELLATION * (np.abs(scaled) @ np.abs(direction))).all():
            return True
        targets = np.minimum(fitted_margins, -_PROVEN_DOUBT)
        is_short = margins < targets
    return False


def _can_be_positive(constraints: np.ndarray, margins: np.ndarray, job: Job) -> np.ndarray:
    """Return for each constraint whether some direction makes it positive while it leaves none negative.

    `margins` are the constraints' margins in the fit.
    """
    if _raises_all(constraints, margins):
        return np.ones(len(constraints), bool)
    # The columns are scaled by their medians, so that one far row does not shrink the others to rounding error.
    scaled = constraints / np.ma.median(np.ma.masked_equal(np.abs(constraints), 0), axis=0).filled(1)
    scaled /= np.abs(scaled).max(axis=1, keepdims=True)
    tightest = np.argsort(margins)[:_MAX_PROGRAMME_CONSTRAINTS]
    n_constraints, n_directions = len(tightest), constraints.shape[1]
    # Maximise the sum of t over d and t, with 0 <= t <= min(1, a . d). As d can be scaled up, each t ends at 0 or 1.
    result = scipy.optimize.linprog(
        np.r_[np.zeros(n_directions), -np.ones(n_constraints)],
        sparse.hstack([sparse.csr_array(-scaled[tightest]), sparse.eye_array(n_constraints)]),
        np.zeros(n_constraints),
        bounds=[(None, None)] * n_directions + [(0, 1)] * n_constraints,
        options={"time_limit": job.seconds_left},
    )
    job.report()
    if result.x is None:
        return np.zeros(len(constraints), bool)
    is_positive = scaled @ result.x[:n_directions] > _MIN_POSITIVE_MARGIN
    is_positive[tightest] = result.x[n_directions:] > 0.5
    return is_positive
