"""Variations of a model whose scores are a sum over its terms, such as a GLM or a GAM.

If a predictor shares no term with another, the scores are f(x_j) + g(x_others). A new value of x_j then only swaps one
f for another, so f is computed once for each row or point, and not once for each pair of them.
"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from islay.base.dependence.variations import Variations
from islay.data.columns import Columns
from islay.glm.predictor import LinearPredictor


@dataclass(frozen=True)
class AdditiveVariations(Variations):
    """`score` takes encoded rows to scores of the shape (n_rows, n_scores), and `inverse_link` those to outputs.

    If the scores are linear in the encoded columns, `slopes` has the shape (n_columns, n_scores). `coupled` lists
    the sets of encoded columns that the model itself joins in one term, as a GAM does in s(x, z).
    """

    score: Callable[[np.ndarray], np.ndarray]
    inverse_link: Callable[[np.ndarray], np.ndarray]
    slopes: np.ndarray | None = None
    coupled: Sequence[Set[int]] = ()

    def own_columns(self, names: Sequence[str]) -> np.ndarray | None:
        if (own := super().own_columns(names)) is None:
            return None
        columns = set(own.tolist())
        return own if all(term <= columns or term.isdisjoint(columns) for term in self.coupled) else None

    def at(self, names: Sequence[str], points: Columns) -> np.ndarray:
        scores = self.scores_at(names, points)
        return super().at(names, points) if scores is None else self._outputs_of(scores)

    def scores_at(self, names: Sequence[str], points: Columns) -> np.ndarray | None:
        """Return the scores from which `at` has its outputs, or None if the predictors share a term with others."""
        if (own := self.own_columns(names)) is None:
            return None
        others = self._scores - self._contributions(self.encoded, own)
        return others + self._contributions(self.encoded_points(names, points), own)[:, None]

    def _shuffled(self, name: str, donors: np.ndarray) -> np.ndarray:
        if (own := self.own_columns([name])) is None:
            return super()._shuffled(name, donors)
        contributions = self._contributions(self.encoded, own)
        scores = contributions.take(donors, axis=0)
        scores -= contributions  # first, so that a row whose contribution stays keeps its score to the last bit
        scores += self._scores
        return self._outputs_of(scores)

    @cached_property
    def _scores(self) -> np.ndarray:
        return self.score(self.encoded)

    def _contributions(self, X: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return f for some encoded rows, up to a constant. The first row stands in for the other columns."""
        first = self.encoded[0]
        if self.slopes is not None:
            return np.dot(X[:, own] - first[own], self.slopes[own])
        probes = np.empty(X.shape, order="F")
        probes[:] = first
        probes[:, own] = X[:, own]
        return self.score(probes)

    def _outputs_of(self, scores: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.inverse_link(scores.reshape(-1, scores.shape[2])).reshape(*scores.shape[:2], -1)


def slopes_of(predictor: LinearPredictor) -> np.ndarray:
    """Return the `slopes` of a linear predictor, all of whose columns but the intercept are encoded columns."""
    return predictor.theta[:, int(predictor.has_intercept) :].T
