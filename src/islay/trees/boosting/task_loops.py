"""The kinds of step in growing a boosted tree, and how threads share each step's tasks.

One thread, the leader (thread 0), runs the algorithm in `boost_loops`. Whatever has to pass over many rows or bins is
a step, which the leader announces on a shared array, the barrier. A step consists of independent tasks, which the
leader and the other threads, the workers, claim one by one. The leader goes on when all are finished.

A task covers one shard, which is a fixed run of consecutive rows, except where the table says otherwise. The
residuals are the loss's negative gradient, and a bin is a small integer that stands for a column's value.

=============  ===================  ================================================================================
Step           Argument             What a task does
=============  ===================  ================================================================================
RESIDUALS      none                 Computes the loss's negative gradient, once in each round.
START_TREE     0, the root          Turns the residuals into integers, draws the subsample, and lists the root's rows.
SEARCH         a new node           For a run of columns, builds the histograms of the node and its sibling, and finds
                                    each column's best gain. A histogram sums the weights and residuals by bin.
PARTITION      the child to be      Divides the rows of the node ``barrier[PARENT]`` between its two children.
               searched next, or -1
LEAF_SUMS      the number of nodes  Sums what each leaf's value needs. If that is a quantile, it finds those of some
                                    of the leaves instead, over all the shards.
UPDATE_SCORES  the number of nodes  Adds each leaf's value to the scores of its rows.
PAUSE          none                 There are no tasks. The leader is returning to Python, and so should the workers.
=============  ===================  ================================================================================

The model does not depend on the number of threads, or on which of them does what. Floats are summed by shard, the
shards depend only on the number of rows, and histograms hold integers, whose sums are the same in any order.
"""

from islay.jit.linking import inline_helper, noinline_helper
from islay.jit.pointers import Pointer
from islay.trees.boosting import shard_loops
from islay.trees.boosting.barrier_loops import (
    ARGUMENT,
    N_STEP_KINDS,
    PARENT,
    TREE,
    await_step,
    await_tasks,
    claim_task,
    finish_task,
    post_step,
)
from islay.trees.boosting.histogram_loops import add_to_thread_histogram, search_columns
from islay.trees.boosting.leaf_loops import find_leaf_quantiles
from islay.trees.boosting.loss_loops import HUBER, QUANTILE
from islay.trees.boosting.state_loops import BoostingInputs, BoostingWorkspace

RESIDUALS, START_TREE, SEARCH, PARTITION, LEAF_SUMS, UPDATE_SCORES, PAUSE = range(7)
LEADER = 0


@inline_helper
def lead_step(inputs: BoostingInputs, workspace: BoostingWorkspace, kind: int, argument: int, scratch: Pointer) -> None:
    """Announce a step, take part in it, and return when it is complete."""
    _do_tasks(inputs, workspace, post_step(workspace.barrier, kind, argument), LEADER, scratch)


@inline_helper
def follow_steps(inputs: BoostingInputs, workspace: BoostingWorkspace, thread: int, scratch: Pointer) -> int:
    """As a worker, take part in steps until the leader pauses or falls silent. Return the number of steps seen.

    If the first step seen is a PAUSE, it is left over from the leader's last call, so the worker waits for the next.
    """
    last_step = 0  # `await_step` returns this again if no new step comes soon.
    n_steps = 0
    while True:
        step = await_step(workspace.barrier, last_step)
        is_pause = step % N_STEP_KINDS == PAUSE
        if step == last_step or (is_pause and n_steps > 0):
            return n_steps
        if not is_pause:
            _do_tasks(inputs, workspace, step, thread, scratch)
        last_step = step
        n_steps += 1


@noinline_helper
def _do_tasks(inputs: BoostingInputs, workspace: BoostingWorkspace, step: int, thread: int, scratch: Pointer) -> None:
    """Do those of a step's tasks that no other thread has claimed. `scratch` belongs to this thread."""
    barrier = workspace.barrier
    kind = step % N_STEP_KINDS
    serial = step // N_STEP_KINDS  # This counts the steps from 1.
    n_tasks = inputs.n_search_tasks if kind == SEARCH else inputs.n_shards
    # A thread starts at the same task in every step, because that task's data are likely to be in its cache.
    first_task = thread * n_tasks // inputs.n_threads
    for offset in range(n_tasks):
        task = (first_task + offset) % n_tasks
        if not claim_task(barrier, task, step):
            continue
        # These are safe to read only now: the leader cannot move on while a claimed task is unfinished.
        argument = barrier[ARGUMENT]
        tree = barrier[TREE]
        if kind == SEARCH:
            search_columns(inputs, workspace, task, argument, serial, scratch)
        elif kind == PARTITION:
            shard_loops.partition(inputs, workspace, task, barrier[PARENT])
        elif kind == RESIDUALS:
            shard_loops.compute_residuals(inputs, workspace, task, scratch)
        elif kind == START_TREE:
            shard_loops.pack_rows(inputs, workspace, task, tree)
            shard_loops.list_root_rows(inputs, workspace, task, tree)
        elif kind == UPDATE_SCORES:
            shard_loops.update_scores(inputs, workspace, task, argument, tree)
        elif inputs.loss in (QUANTILE, HUBER):  # Only LEAF_SUMS is left.
            find_leaf_quantiles(inputs, workspace, task, argument)
        else:
            shard_loops.sum_leaves(inputs, workspace, task, argument, tree)
        # With `fills_by_shard`, which is for tall tables, the rows that were just listed for the next SEARCH are summed
        # by bin at once, while they are in the cache. That step then only has to add up the threads' histograms.
        if inputs.fills_by_shard and kind in (START_TREE, PARTITION) and argument >= 0:
            add_to_thread_histogram(inputs, workspace, task, argument, serial, thread)
        finish_task(barrier, task, step)
    if thread == LEADER:
        await_tasks(barrier, n_tasks, step)
