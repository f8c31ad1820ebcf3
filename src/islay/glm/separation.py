"""Finding the directions of theta in which the likelihood of classes has no maximum (Albert and Anderson 1984).

Each row and each rival class give a margin: the row's eta for its observed class less that for the rival, where class
0 has an eta of 0. A margin is linear in the flattened theta, a . theta, and its vector a is called a constraint. A
direction d separates if a . d >= 0 for every constraint and a . d > 0 for some, since the likelihood then rises for
ever along d. The separating directions span the null space of the constraints that none of them makes positive.

A linear programme tells which constraints those are, and the fit at hand keeps it small. If a rival still has a fair
probability after IRLS has run, no separating direction raises that margin. So the search is confined to the null space
of those constraints, which is most often empty.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, sparse

from islay.design.rows import Block, Rows
from islay.glm.families import Family
from islay.glm.predictor import LinearPredictor
from islay.glm.whitening import Whitening
from islay.linalg import triangular
from islay.runtime.job import Job, slices

_RULED_OUT = np.log(1e-4)  # the log probability below which a rival's margin may be running away
_FEW_CONSTRAINTS = 4000  # with no more than these, the fit is not relied on, and all go to the programme
_MAX_PROGRAMME_CONSTRAINTS = 20_000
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


def find_separation_directions(rows: Rows, family: Family, whitening: Whitening, theta: np.ndarray) -> np.ndarray:
    """Return columns that span the separating directions of the flattened theta, given where IRLS ended.

    theta has the shape (n_classes - 1, n_columns). Aliased columns take no part, and are 0 in the result.
    """
    n_equations, n_columns = theta.shape
    indices = (n_columns * np.arange(n_equations)[:, None] + whitening.kept).ravel()
    size = len(indices)
    threshold = np.inf if rows.count * n_equations <= _FEW_CONSTRAINTS else _RULED_OUT

    def constraints(block: Block, ruled_out: bool, reduce: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        """Build the constraints of the rivals that are, or are not, ruled out, and reduce them chunk by chunk."""
        Z = whitening.centred(block.X)
        is_wanted = (family.log_probabilities(Z.times(theta)) < threshold) == ruled_out
        is_wanted[block.y, np.arange(len(block.y))] = False
        rival, row = np.nonzero(is_wanted)
        design, indicators = Z.full()[:, whitening.kept], np.eye(n_equations + 1)[:, 1:]
        chunks = []
        for chunk in slices(len(row), max(4 * size, _VALUES_PER_CHUNK // size)):
            signs = indicators[block.y[row[chunk]]] - indicators[rival[chunk]]
            chunks.append(reduce((signs[:, :, None] * design[row[chunk], None]).reshape(len(signs), -1)))
        return chunks

    def factor_in_doubt(block: Block) -> np.ndarray:
        return triangular.qr_factor(np.vstack([np.zeros((1, size)), *constraints(block, False, triangular.qr_factor)]))

    candidates = triangular.null_space(rows.fold(factor_in_doubt, triangular.merge_factors), np.zeros(size))
    if candidates.size:

        def projected(block: Block) -> list[np.ndarray]:
            return constraints(block, True, lambda chunk: _project(chunk, candidates))

        def separating_combinations(chunks: list[np.ndarray]) -> np.ndarray:
            n_candidates = candidates.shape[1]
            matrix = np.vstack([np.empty((0, n_candidates)), *chunks])
            fitted_direction = np.linalg.lstsq(candidates, theta.ravel()[indices])[0]
            always_zero = matrix[~_can_be_positive(matrix, fitted_direction, rows.job)]
            return triangular.null_space(triangular.qr_factor(always_zero), np.zeros(n_candidates))

        candidates = candidates @ rows.fold(projected, finish=separating_combinations)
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
    units = np.abs(margins).max(axis=0)
    margins, gains = margins / units, changes / units
    margins /= np.abs(margins).max(axis=1, keepdims=True)

    def can_move(side: int) -> bool:
        costs = -side * gains / np.abs(gains).max()
        result = optimize.linprog(costs, -margins, np.zeros(len(margins)), bounds=(-1, 1))
        return result.x is not None and bool(-result.fun > _MIN_POSITIVE_MARGIN)

    return can_move(-1), can_move(1)


def _project(constraints: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Express constraints in the candidate directions, and drop those that none of the candidates changes."""
    projected = constraints @ candidates
    projected[np.abs(projected) <= _CANCELLATION * (np.abs(constraints) @ np.abs(candidates))] = 0
    return projected[projected.any(axis=1)]


def _can_be_positive(constraints: np.ndarray, fitted_direction: np.ndarray, job: Job) -> np.ndarray:
    """Return for each constraint whether some direction makes it positive while it leaves none negative."""
    margins = constraints @ fitted_direction
    if (margins > _CANCELLATION * (np.abs(constraints) @ np.abs(fitted_direction))).all():
        return np.ones(len(constraints), bool)
    # The columns are scaled by their medians, so that one far row does not shrink the others to rounding error.
    scaled = constraints / np.ma.median(np.ma.masked_equal(np.abs(constraints), 0), axis=0).filled(1)
    scaled /= np.abs(scaled).max(axis=1, keepdims=True)
    tightest = np.argsort(margins)[:_MAX_PROGRAMME_CONSTRAINTS]
    n_constraints, n_directions = len(tightest), constraints.shape[1]
    # Maximise the sum of t over d and t, with 0 <= t <= min(1, a . d). As d can be scaled up, each t ends at 0 or 1.
    result = optimize.linprog(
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
