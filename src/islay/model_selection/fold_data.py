"""One fold's training and test rows, with what the fits to that fold share.

The training rows may lack a rare class. A model that is fitted to them then numbers its classes differently from the
dataset, and has fewer columns of scores. The ``from_`` methods convert its output to the dataset's classes.
"""

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from islay.data.subsets import TableSubset
from islay.design.training import Training
from islay.evaluation.predictions import Predictions
from islay.model_selection.dataset import Dataset
from islay.model_selection.folds import TrainTestSplit


class FoldData:
    """One split, for the fits of one kind of model. Unless it `needs_scores`, a classifier may give only its labels."""

    def __init__(self, dataset: Dataset, split: TrainTestSplit, needs_scores: bool) -> None:
        self.dataset = dataset
        self.train = split.train
        self.test = split.test
        self.needs_scores = needs_scores
        # The encoded training rows, by the formula and the options that decide the encoding.
        self.training_cache: dict[Hashable, Training] = {}

    @cached_property
    def test_rows(self) -> TableSubset:
        return self.dataset.rows(self.test)

    @cached_property
    def _training_classes(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.dataset.y[self.train]))

    @property
    def has_one_class(self) -> bool:
        return self.dataset.classes is not None and len(self._training_classes) == 1

    def from_labels(self, indices: np.ndarray) -> Predictions:
        """Convert indices among the classes of the training rows."""
        return Predictions(self._training_classes[indices])

    def from_scores(self, scores: np.ndarray, are_probabilities: bool = False) -> Predictions:
        """Convert scores with a column for each class of the training rows. Any other class is never predicted."""
        assert self.dataset.classes is not None
        n_classes = len(self.dataset.classes)
        all_scores = scores
        if len(self._training_classes) < n_classes:
            all_scores = np.full((len(scores), n_classes), 0.0 if are_probabilities else -np.inf)
            all_scores[:, self._training_classes] = scores
        return Predictions(self._training_classes[scores.argmax(axis=1)], all_scores, are_probabilities)

    def from_outputs(self, outputs: np.ndarray) -> Predictions:
        """Convert a regressor's predictions or a classifier's probabilities."""
        if self.dataset.classes is None:
            return Predictions(outputs)
        return self.from_scores(outputs, are_probabilities=True)
