"""Running the compiled coordinate descent: its scratch space, its threads, and a limit that lets Ctrl-C through."""

import threading

import numpy as np

from islay.elastic_net.solver import descent_loops
from islay.elastic_net.solver.active_set_loops import MAX_HELD, Factor
from islay.elastic_net.solver.penalty_loops import Penalty
from islay.elastic_net.solver.quadratic_loops import HESSIAN, SPARSE, Quadratic, Work
from islay.runtime.job import Job, slices

_NO_COLUMNS = np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64)
_MAX_FACTORED = 1500  # coordinates
_MAX_VALUES_READ = 2e9  # by one call for one fit, which takes about a second
_MIN_SWEEPS, _MAX_SWEEPS = 8, 1000
_MIN_VALUES_FOR_THREADS, _VALUES_PER_CALL = 20_000, 500_000


def of_hessians(hessians: np.ndarray, multipliers: np.ndarray) -> Quadratic:
    """Return the quadratics whose Hessians are ``multipliers[f] * hessians[f]``."""
    return Quadratic(HESSIAN, 1, hessians.shape[1], hessians.reshape(-1), *_NO_COLUMNS, multipliers)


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
        n_values: int,
    ) -> None:
        """Overwrite those rows of `coefs` with the minima, or with what a limited number of sweeps reaches.

        A sweep reads up to `n_values` numbers.
        """
        size = coefs.shape[1]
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
            fits_at_once = max(_VALUES_PER_CALL // n_values, 1)
            size_of_part = min(fits_at_once, -(-len(fits) // self._job.threads))
            self.n_sweeps += sum(self._job.map(descend, [fits[some] for some in slices(len(fits), size_of_part)]))

    def _scratch(self, quadratic: Quadratic, size: int) -> tuple[Work, Factor]:
        thread = threading.get_ident()
        if thread not in self._by_thread or len(self._by_thread[thread][0].target) < size:
            size *= 1 if quadratic.storage == HESSIAN else 2  # the working set of columns grows along the path
            states = np.empty((3, (quadratic.n_classes + 1) * quadratic.length))
            history = np.empty((descent_loops.MEMORY + 1) * size)
            work = Work._make([*states, history, *np.empty((3, size)), *np.empty((2, size), np.int64)])
            capacity = 0 if quadratic.storage == SPARSE else min(size, _MAX_FACTORED)
            vectors = np.empty((MAX_HELD + 2) * max(capacity, descent_loops.MEMORY))
            factor = Factor(capacity, np.empty(capacity**2), vectors, *np.empty((2, capacity), np.int64))
            self._by_thread[thread] = work, factor
        return self._by_thread[thread]
