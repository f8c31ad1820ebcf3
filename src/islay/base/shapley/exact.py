"""Exact Shapley values, for a function that is a sum of terms of a few predictors each.

Such a function is known from its values on rows in which only one term's predictors differ from a reference row r. By
inclusion and exclusion, f(x) = sum_U c_U f(x_U, r), where U runs over the subsets of the terms and each c_U is an
integer. Shapley values are linear in f, and those of f(x_U, r) come from the subsets of U alone. A function of few
predictors is the case of one term.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from islay.base.shapley.game import Game, order_probability
from islay.runtime.job import slices

Predictors = tuple[int, ...]
_BLOCK_VALUES = 1_000_000


def _subsets(predictors: Predictors) -> Iterator[Predictors]:
    return (subset for size in range(len(predictors) + 1) for subset in combinations(predictors, size))


def _multipliers(terms: Collection[Predictors]) -> dict[Predictors, int]:
    """Return each c_U that is not 0. The empty set is left out, since a constant has no Shapley values."""
    multipliers: Counter[Predictors] = Counter()
    for whole in {subset for term in terms for subset in _subsets(term)}:
        for part in _subsets(whole):
            multipliers[part] += (-1) ** (len(whole) - len(part))
    return {part: multipliers[part] for part in sorted(multipliers) if part and multipliers[part]}


class _Representatives(NamedTuple):
    """A few rows of the pool. `spread` turns a function's values on them into its values on many rows."""

    rows: np.ndarray
    spread: sparse.csr_array


class TermSums:
    """Evaluates f(x_U, r) on as few rows as it can. The function is a straight line in each of `linear_predictors`."""

    def __init__(self, game: Game, linear_predictors: Collection[int] = ()) -> None:
        self._game = game
        self._linear_predictors = linear_predictors
        self._rows = np.arange(game.n_rows)
        self._background = np.arange(game.n_rows, len(game.pool))

    def shapley_values(self, terms: Iterable[Predictors]) -> np.ndarray:
        """Return the values, of shape (n_rows, n_predictors)."""
        game = self._game
        values = np.zeros((game.n_rows, game.n_predictors))
        multipliers = _multipliers(set(terms))
        n_subsets, n_done = sum(2 ** len(term) for term in multipliers), 0
        for term, multiplier in multipliers.items():
            if len(term) == 1:  # the commonest case needs only one call of the function
                effect = multiplier * self.main_effect(term[0])
                values[:, term[0]] += effect[: game.n_rows] - game.weights @ effect[game.n_rows :]
                game.job.report((n_done := n_done + 2) / n_subsets)
                continue
            baseline = self._mean_over_background((), term)
            for known in _subsets(term):
                others = tuple(predictor for predictor in term if predictor not in known)
                if known:
                    gain = multiplier * (self._mean_over_background(known, others) - baseline)[:, None]
                    values[:, known] += order_probability(len(known) - 1, len(others)) * gain
                    if others:
                        values[:, others] -= order_probability(len(known), len(others) - 1) * gain
                game.job.report((n_done := n_done + 1) / n_subsets)
        return values

    def main_effect(self, predictor: int) -> np.ndarray:
        """Return f(x_j, r) - f(r) for each row of the pool."""
        chosen = self._representatives((predictor,), np.arange(len(self._game.pool)))
        return chosen.spread @ self._on_pairs((predictor,), chosen.rows, (), self._background[:1])[:, 0]

    def _mean_over_background(self, known: Predictors, others: Predictors) -> np.ndarray:
        """Return the mean of f(x_known, z_others, r) - f(r) over the background rows z, for each row x."""
        rows, background = self._representatives(known, self._rows), self._representatives(others, self._background)
        weights = background.spread.T @ self._game.weights
        means = [
            self._on_pairs(known, rows.rows[block], others, background.rows) @ weights
            for block in slices(len(rows.rows), _BLOCK_VALUES // len(weights))
        ]
        return rows.spread @ np.concatenate(means)

    def _on_pairs(self, known: Predictors, rows: np.ndarray, others: Predictors, background: np.ndarray) -> np.ndarray:
        game = self._game

        def sources_of(pairs: np.ndarray) -> np.ndarray:
            sources = np.full((len(pairs), game.n_predictors), game.n_rows)  # r is the first row of the background
            pairs = pairs[pairs < len(rows) * len(background)]  # r itself comes after the pairs
            sources[: len(pairs), known] = rows[pairs // len(background), None]
            sources[: len(pairs), others] = background[pairs % len(background), None]
            return sources

        # Less f(r), the outputs are exactly 0 for a predictor that has no effect, and stay so when they are averaged.
        outputs = game.mixed_outputs(len(rows) * len(background) + 1, sources_of)
        return (outputs[:-1] - outputs[-1]).reshape(len(rows), -1)

    def _representatives(self, predictors: Predictors, rows: np.ndarray) -> _Representatives:
        """Return one of the rows for each combination of those predictors' values, or the two ends of a line."""
        if len(predictors) == 1 and predictors[0] in self._linear_predictors:
            x = self._game.column(predictors[0])[rows]
            is_missing = np.isnan(x)
            if not is_missing.all() and (low := np.nanmin(x)) < (high := np.nanmax(x)):
                ends = [np.argmax(x == low), np.argmax(x == high), np.argmax(is_missing)]
                fractions = np.nan_to_num((x - low) / (high - low))
                shares = np.column_stack([1 - fractions - is_missing, fractions, is_missing])
                return _Representatives(rows[ends], sparse.csr_array(shares))
        firsts, groups = np.zeros(1, np.intp), np.zeros(len(rows), np.intp)
        for predictor in predictors:
            codes = np.unique(self._game.column(predictor)[rows], return_inverse=True)[1]
            _, firsts, groups = np.unique(groups * len(rows) + codes, return_index=True, return_inverse=True)
        return _Representatives(rows[firsts], sparse.csr_array((np.ones(len(rows)), groups, np.arange(len(rows) + 1))))


def product_values(game: Game, linear_predictors: Collection[int]) -> np.ndarray:
    """Return the Shapley values of exp(f), where f is the game's function and has main effects only.

    Against one background row z, predictor j multiplies exp(f(z)) by a ratio a_j. Its value is then exp(f(z)) (a_j - 1)
    times the integral of prod_{k != j} (1 - t + t a_k) over t from 0 to 1, as in Owen (1972), Multilinear extensions of
    games. That is a polynomial of degree p - 1, for which Gauss-Legendre quadrature on p / 2 points is exact.
    """
    sums, n_rows = TermSums(game, linear_predictors), game.n_rows
    effects = np.column_stack([sums.main_effect(predictor) for predictor in range(game.n_predictors)])
    is_used = effects.any(axis=0)
    effects = effects[:, is_used]
    points, point_weights = np.polynomial.legendre.leggauss(effects.shape[1] // 2 + 1)
    starts = game.weights * np.exp(game.outputs[n_rows:])

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")  # the caller refuses values that do not add up
    def of_block(rows: slice) -> np.ndarray:
        steps = np.expm1(effects[rows, None] - effects[n_rows:])
        totals = np.zeros((len(steps), effects.shape[1]))
        for point, weight in zip((points + 1) / 2, point_weights / 2, strict=True):
            game.job.report()
            factors = 1 + point * steps
            totals += np.einsum("xz,xzj->xj", weight * starts * factors.prod(axis=2), steps / factors)
        return totals

    values = np.zeros((n_rows, game.n_predictors))
    blocks = slices(n_rows, _BLOCK_VALUES // 10 // max(effects[n_rows:].size, 1))
    values[:, is_used] = np.concatenate(game.job.map(of_block, blocks))
    return values
