"""The Python side of boosting's compiled loop: calling it for some trees at a time, on a team of threads.

Boosted trees must be grown one after another, so the threads cooperate on each tree. All of them call the compiled
function `boost`, which releases the GIL. In thread 0, the leader, it grows trees, and posts each small step of the
work on a shared array, the barrier. In the other threads, the workers, it polls the barrier and takes on parts of each
step. The leader does whatever they do not, so workers change only the speed, and may come and go at any time.

A worker's call returns when the leader's does, or when no step has come for about half a millisecond. The worker can
then notice that the fit is over, or sleep instead of polling.
"""

import threading
from collections.abc import Callable

import numpy as np

from islay.runtime.job import Job
from islay.trees.boosting.barrier_loops import N_STEP_KINDS, STEP
from islay.trees.boosting.boost_loops import boost
from islay.trees.boosting.options import BoostingOptions
from islay.trees.boosting.preparation import (
    new_scratch,
    new_tree_buffer,
    new_workspace,
    prepare_inputs,
)
from islay.trees.boosting.state_loops import USED_NODES, USED_SET_WORDS
from islay.trees.boosting.task_loops import LEADER
from islay.trees.core.binning import BinnedColumns
from islay.trees.core.layout import Trees
from islay.trees.core.sample import TrainingSample

_MIN_SLEEP_SECONDS = 5e-5
_MAX_SLEEP_SECONDS = 0.02

# Work is counted in visits to one cell of the table or to one bin of a histogram. A call is one call of `boost`.
_WORK_PER_CALL = 30_000_000
_WORK_PER_ROW = 10  # for its residual and its score, besides its columns


class Booster:
    """Holds a fit in progress, and adds trees to it on request.

    The rows start with `initial_scores`, of shape (n_samples, n_outputs), and the trees take the outputs in turn.

    Attributes
    ----------
    n_trees : int
        The number of trees grown so far.
    """

    def __init__(
        self,
        sample: TrainingSample,
        binned: BinnedColumns,
        options: BoostingOptions,
        initial_scores: np.ndarray,
        max_threads: int,
        job: Job,
    ) -> None:
        self._job = job
        self._edges = binned.bin_edges
        self._inputs, self._weight_scale = prepare_inputs(sample, options, binned, max_threads, job)
        self._workspace = new_workspace(self._inputs, initial_scores)
        self._leader_scratch = new_scratch(self._inputs)
        self.n_trees = 0

    @property
    def scores(self) -> np.ndarray:
        """The training rows' current scores, of shape (n_samples, n_outputs)."""
        return self._workspace.scores.reshape(self._inputs.n_outputs, -1).T

    @property
    def trees_per_call(self) -> int:
        """How many trees to `grow` at a time, so that the compiled call, which cannot be interrupted, stays short."""
        inputs = self._inputs
        row_work = inputs.n_samples * (inputs.n_features + _WORK_PER_ROW)
        histogram_work = inputs.max_leaves * int(inputs.bin_offsets[-1])
        return _WORK_PER_CALL // (row_work + histogram_work) + 1

    def grow(self, n_trees: int) -> tuple[Trees, np.ndarray]:
        """Grow the next trees. Return them, and the decrease in the residuals' sum of squares by tree and column."""
        buffer = new_tree_buffer(self._inputs, self.n_trees, n_trees)
        boost(self._leader_scratch, self._inputs, self._workspace, self._edges, buffer, LEADER)
        self.n_trees += n_trees
        nodes = buffer.nodes[: buffer.n_used[USED_NODES]]
        level_sets = buffer.level_sets[: buffer.n_used[USED_SET_WORDS]]
        no_leaf_proportions = np.empty((0, 2))  # Only forests use these.
        trees = Trees(nodes, buffer.roots, level_sets, no_leaf_proportions, self._inputs.n_levels)
        # A gain is a squared sum divided by a weight. The weights were multiplied by this scale to make them integers,
        # which divided the gains by it.
        return trees, buffer.gains_by_column * self._weight_scale

    def run_with_workers(self, lead: Callable[[], None]) -> None:
        """Run a function that calls `grow`, while the job's spare threads serve as workers."""
        if self._inputs.n_threads == 1:
            lead()
            return
        self.grow(0)  # Compile now, before any thread starts to poll.
        is_over = threading.Event()

        def run(thread: int) -> None:
            if thread != LEADER:
                self._work_until(is_over, thread)
                return
            try:
                lead()
            finally:
                is_over.set()

        self._job.map(run, range(self._inputs.n_threads))

    def _work_until(self, is_over: threading.Event, thread: int) -> None:
        """Help the leader whenever it is posting steps, and sleep when it is not."""
        scratch = new_scratch(self._inputs)
        no_trees = new_tree_buffer(self._inputs, first_tree=0, n_trees=0)
        barrier = self._workspace.barrier
        sleep_seconds = _MIN_SLEEP_SECONDS
        while not is_over.is_set():
            self._job.report()  # This raises if the fit has failed or has been interrupted.
            n_steps_seen = boost(scratch, self._inputs, self._workspace, self._edges, no_trees, thread)
            if n_steps_seen > 1:  # The first may be an old one, so it takes two to show that the leader is running.
                sleep_seconds = _MIN_SLEEP_SECONDS
                continue
            step_before = barrier[STEP]
            is_over.wait(sleep_seconds)
            # `barrier[STEP]` rises by about N_STEP_KINDS with each step. A leader that stood still while this thread
            # polled, and moved while it slept, is sharing its core. Polling then only slows the leader down.
            if barrier[STEP] > step_before + N_STEP_KINDS:
                sleep_seconds = min(2 * sleep_seconds, _MAX_SLEEP_SECONDS)
