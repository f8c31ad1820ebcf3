"""A model's predictions for some rows, in the one form that every metric takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Predictions(NamedTuple):
    values: np.ndarray  # (n_samples,): predicted numbers, or the indices of the predicted classes
    scores: np.ndarray | None = None  # (n_samples, n_classes), higher for a likelier class
    has_probabilities: bool = False  # whether the scores are probabilities
    is_constant: bool = False  # whether the model ignores the predictors

    @classmethod
    def concatenate(cls, parts: Sequence["Predictions"]) -> "Predictions":
        values, scores, has_probabilities, is_constant = zip(*parts, strict=True)
        all_scores = None if any(part is None for part in scores) else np.concatenate(scores)
        return cls(np.concatenate(values), all_scores, all(has_probabilities), all(is_constant))

    def take(self, rows: np.ndarray) -> "Predictions":
        return self._replace(values=self.values[rows], scores=None if self.scores is None else self.scores[rows])
