"""Shapley values of any function, estimated from random orders of the predictors.

Each order starts at a background row, and replaces its predictors one by one with those of the row to be explained. The
order is also taken in reverse, which cancels the noise from interactions of two predictors. The orders come in
independent batches, each spread evenly over the background, and the batches' scatter gives the standard errors.
"""

import numpy as np

from islay.base.shapley.game import Game
from islay.runtime.job import slices

N_BATCHES = 16
_BLOCK_VALUES = 200_000


def systematic_draws(weights: np.ndarray, n_draws: int, generator: np.random.Generator) -> np.ndarray:
    """Draw indices in proportion to the weights, at equal steps along their running total from a random start."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals[:-1], (np.arange(n_draws) + generator.random()) * totals[-1] / n_draws, "right")


def sampled_values(game: Game, n_permutations: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the estimates and their standard errors, each of shape (n_rows, n_predictors).

    Every row gets the same orders, so that its values do not depend on the rows that come with it.
    """
    n_rows, n_predictors, generator = game.n_rows, game.n_predictors, np.random.default_rng(seed)
    n_pairs = -(-n_permutations // (2 * N_BATCHES))
    by_output = np.argsort(game.outputs[n_rows:], kind="stable")
    draws = [systematic_draws(game.weights[by_output], n_pairs, generator) for _ in range(N_BATCHES)]
    starts = np.repeat(n_rows + by_output[np.concatenate(draws)], 2)
    forward = generator.permuted(np.tile(np.arange(n_predictors), (len(starts) // 2, 1)), axis=1)
    ranks = np.stack([forward, n_predictors - 1 - forward], axis=1).reshape(len(starts), n_predictors)

    values, errors = np.empty((2, n_rows, n_predictors))
    for block in slices(n_rows, _BLOCK_VALUES // ranks.size):
        gains = _gains(game, np.arange(block.start, block.stop), starts, ranks)
        batches = _adjusted_batch_means(gains, game.outputs[starts], game.baseline)
        values[block], errors[block] = batches.mean(axis=1), batches.std(axis=1, ddof=1) / np.sqrt(N_BATCHES)
        game.job.report(block.stop / n_rows)
    return values, errors


def _gains(game: Game, rows: np.ndarray, starts: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the change in the function as each predictor is replaced, of shape (n_rows, n_orders, n_predictors)."""
    shape = (len(rows), len(starts), game.n_predictors - 1)

    def sources_of(indices: np.ndarray) -> np.ndarray:
        row, order, step = np.unravel_index(indices, shape)
        return np.where(ranks[order] <= step[:, None], rows[row, None], starts[order, None])

    outputs = np.empty((len(rows), len(starts), game.n_predictors + 1))
    outputs[..., 0], outputs[..., -1] = game.outputs[starts], game.outputs[rows, None]
    outputs[..., 1:-1] = game.mixed_outputs(int(np.prod(shape)), sources_of).reshape(shape)
    return np.take_along_axis(np.diff(outputs, axis=2), ranks[None], axis=2)


def _adjusted_batch_means(gains: np.ndarray, start_outputs: np.ndarray, baseline: float) -> np.ndarray:
    """Return each batch's mean gains, with the function at the starting rows as a control variate.

    Its true mean is the baseline. The gains' slopes on it add up to -1, so the adjusted means add up exactly to the
    row's value less the baseline, and a predictor that the function ignores keeps its 0.
    """
    n_rows, _, n_predictors = gains.shape
    slopes = np.full((n_rows, n_predictors), -1 / n_predictors)
    if (spread := np.ptp(start_outputs)) > 1e-9 * np.abs(start_outputs).max():
        centred = (start_outputs - start_outputs.mean()) / spread
        slopes = centred @ (gains - gains.mean(axis=1, keepdims=True)) / (centred @ centred) / spread
    excess = start_outputs.reshape(N_BATCHES, -1).mean(axis=1) - baseline
    return gains.reshape(n_rows, N_BATCHES, -1, n_predictors).mean(axis=2) - excess[:, None] * slopes[:, None]
