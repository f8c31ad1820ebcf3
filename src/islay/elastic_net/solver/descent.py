"""Running the compiled coordinate descent: its scratch space, its threads, and a limit that lets Ctrl-C through."""

import threading

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.elastic_net.solver import descent_loops
from islay.elastic_net.solver.active_set_loops import MAX_HELD, Factor
from islay.elastic_net.solver.penalty_loops import Penalty
from islay.elastic_net.solver.quadratic_loops import DENSE, HESSIAN, SPARSE, Quadratic, Work
from islay.runtime.job import Job

_NO_INDICES, _NO_STARTS = np.empty(0, np.int32), np.empty(0, np.int64)
_MAX_FACTORED = 1500  # coordinates
_MAX_VALUES_READ = 2e9  # by one call for one fit, which takes about a second
_MIN_SWEEPS, _MAX_SWEEPS = 8, 1000
_MIN_VALUES_FOR_THREADS = 20_000


def of_hessians(hessians: np.ndarray, multipliers: np.ndarray) -> Quadratic:
    """Return the quadratics whose Hessians are ``multipliers[f] * hessians[f]``."""
    return Quadratic(HESSIAN, 1, hessians.shape[1], hessians.reshape(-1), _NO_INDICES, _NO_STARTS, multipliers)


def of_columns(columns: Matrix, weights: np.ndarray) -> Quadratic:
    """Return the quadratics of Z' W Z. `columns` is Z', and `weights` are of (n_fits, n_classes, n_samples)."""
    _, n_classes, n_samples = weights.shape
    if sparse.issparse(columns):
        indices, indptr = columns.indices.astype(np.int32, copy=False), columns.indptr.astype(np.int64)
        return Quadratic(SPARSE, n_classes, n_samples, columns.data, indices, indptr, weights.reshape(-1))
    return Quadratic(DENSE, n_classes, n_samples, columns.reshape(-1), _NO_INDICES, _NO_STARTS, weights.reshape(-1))


class Descent:
    """Minimises penalised quadratics. Each thread keeps its scratch space from call to call."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._by_thread: dict[int, tuple[Work, Factor]] = {}
        self.n_sweeps = 0

    def run(
        self,
        quadratic: Quadratic,
        penalty: Penalty,
        coefs: np.ndarray,
        slopes: np.ndarray,
        start: np.ndarray,
        fits: np.ndarray,
        tolerances: np.ndarray,
    ) -> None:
        """Overwrite those rows of `coefs` with the minima, or with what a limited number of sweeps reaches."""
        size = coefs.shape[1]
        n_values = size * size if quadratic.storage == HESSIAN else len(quadratic.values) * quadratic.n_classes
        max_sweeps = int(min(max(_MAX_VALUES_READ / max(n_values, 1), _MIN_SWEEPS), _MAX_SWEEPS))

        def descend(some: np.ndarray) -> int:
            scratch = self._scratch(quadratic, size)
            return descent_loops.descend(
                coefs, slopes, start, some, tolerances, quadratic, penalty, *scratch, max_sweeps
            )

        if n_values < _MIN_VALUES_FOR_THREADS:
            self._job.report()
            self.n_sweeps += descend(fits)
        else:
            self.n_sweeps += sum(self._job.map(descend, list(fits[:, None])))

    def _scratch(self, quadratic: Quadratic, size: int) -> tuple[Work, Factor]:
        thread = threading.get_ident()
        if thread not in self._by_thread or len(self._by_thread[thread][0].target) < size:
            size *= 1 if quadratic.storage == HESSIAN else 2  # the working set of columns grows along the path
            states = np.empty((3, (quadratic.n_classes + 1) * quadratic.length))
            history = np.empty((descent_loops.MEMORY + 1) * size)
            work = Work(*states, history, *np.empty((3, size)), *np.empty((2, size), np.int64))
            capacity = 0 if quadratic.storage == SPARSE else min(size, _MAX_FACTORED)
            vectors = np.empty((MAX_HELD + 2) * max(capacity, descent_loops.MEMORY))
            factor = Factor(capacity, np.empty(capacity**2), vectors, *np.empty((2, capacity), np.int64))
            self._by_thread[thread] = work, factor
        return self._by_thread[thread]
