"""Fitting a model to resamples, with the encoding that was learned from the whole table.

Levels, knots, centres and polynomial bases are learned once. A coefficient then means the same in every resample.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.frozen import FrozenEstimator

from islay.base.protocols import SupervisedEstimator
from islay.base.transformer import FormulaTransformer
from islay.design.coding import MODEL_MATRIX
from islay.design.handling import Handling
from islay.design.training import RowCounts, Training
from islay.design.weights import WeightSummary, with_trials
from islay.model_selection.bootstrap.resampling import Resample
from islay.model_selection.dataset import Dataset
from islay.model_selection.learners.base import Learner
from islay.model_selection.learners.external import ExternalLearner
from islay.model_selection.learners.native import NativeLearner
from islay.runtime.job import Job


class Refitter(ABC):
    """Fits copies of one model to resamples of one dataset."""

    column_names: Sequence[str] | None = None  # of the model matrix, where another library's model gets one

    def __init__(self, learner: Learner, dataset: Dataset, training: Training) -> None:
        self.learner = learner
        self.dataset = dataset
        self.training = training
        self.notes = list(training.notes)
        self._unseeded = [
            name
            for name, value in learner.model.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        self._level_codes = _level_codes(training)

    @staticmethod
    def of(learner: Learner, dataset: Dataset, job: Job) -> "Refitter":
        if isinstance(learner, NativeLearner):
            return _NativeRefitter(learner, dataset, learner._prepare_all_rows(dataset, job))
        assert isinstance(learner, ExternalLearner)
        return _ExternalRefitter(learner.adapted_to(dataset, job), dataset)

    @abstractmethod
    def fit(self, resample: Resample, seed: int) -> SupervisedEstimator:
        """Fit a copy of the model. `seed` takes the place of any `random_state` that is None."""

    def _seeds(self, seed: int) -> dict[str, int]:
        return dict.fromkeys(self._unseeded, seed)

    def lacks_class(self, resample: Resample) -> bool:
        classes = self.dataset.classes
        return classes is not None and not np.bincount(self.dataset.y[resample.rows], minlength=len(classes)).all()

    def factors_lacking_level(self, resample: Resample) -> tuple[str, ...]:
        return tuple(
            name for name, codes in self._level_codes.items() if len(np.unique(codes[resample.rows])) <= codes.max()
        )


def _level_codes(training: Training) -> dict[str, np.ndarray]:
    """Return the codes of each factor among the terms, with its levels numbered from 0 without gaps."""
    encoding, found = training.design.encoding, {}
    if encoding is None:
        return {}
    imputed = training.design.inputs.imputed(training.columns)
    for variable in encoding.variables:
        if variable.levels is not None:
            codes, is_missing = variable.read(training.columns, encoding.constants, imputed)
            codes = codes if is_missing is None else np.where(is_missing, -1, codes)
            found[variable.node.label] = np.unique(codes, return_inverse=True)[1]
    return found


class _NativeRefitter(Refitter):
    learner: NativeLearner

    def fit(self, resample: Resample, seed: int) -> SupervisedEstimator:
        model = self.learner.with_params({"weight_type": self.dataset.weight_type, **self._seeds(seed)}).model
        whole, (rows, weights, groups) = self.training, resample
        if (weighting := whole.counts.weighting) is not None:
            # The weights are scaled afresh, as in a fit to a table of these rows.
            weights = weights * (weighting.total / weighting.scaled_total)
            coding = getattr(model, "_coding", MODEL_MATRIX)
            summary = WeightSummary.of(weights, has_proportions=whole.counts.has_trial_weights)
            weighting = summary.weighting(Handling.of(model), coding, weighting.column, lambda: True)
            weights = weighting.scaled(weights)
        trials = None if whole.trials is None else whole.trials[rows]
        training = replace(
            whole,
            columns=whole.columns.window(rows, keeps_sparse=True),
            y=whole.y[rows],
            weights=with_trials(weights, trials),
            trials=trials,
            clusters=None if whole.clusters is None else _clusters_of_copies(whole.clusters, rows),
            counts=RowCounts(len(rows), 0, 0, weighting),
            # A model's own folds must not test a row on its copies.
            groups=groups if groups is not None else _copies(rows),
        )
        with model._job() as job:
            return model._fit_to(training, model._checked_options(), job)


def _clusters_of_copies(clusters: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the clusters of sorted rows that may repeat. Each copy of a cluster is a cluster of its own."""
    copy_numbers = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return np.unique(clusters[rows], return_inverse=True)[1] + len(rows) * copy_numbers


def _copies(rows: np.ndarray) -> np.ndarray | None:
    """Return a number for each row that its copies share, or None if no row is repeated."""
    distinct, numbers = np.unique(rows, return_inverse=True)
    return numbers if len(distinct) < len(rows) else None


class _ExternalRefitter(Refitter):
    learner: ExternalLearner

    def __init__(self, learner: ExternalLearner, dataset: Dataset) -> None:
        notes = learner.notes
        if isinstance(learner.preprocessor, FormulaTransformer):
            encoder = learner.fit_to_all(dataset).named_steps["columns"]  # type: ignore[attr-defined]
            self.column_names = list(encoder.get_feature_names_out())
            learner = replace(learner, preprocessor=FrozenEstimator(encoder))
        super().__init__(learner, dataset, dataset.training)
        self.notes = [*notes, *dataset.training.notes]

    def fit(self, resample: Resample, seed: int) -> SupervisedEstimator:
        weights = self.dataset.weights.copy()
        weights[resample.rows] = resample.weights
        dataset = replace(self.dataset, training=replace(self.training, weights=weights))
        fitted = self.learner.with_params(self._seeds(seed))._fit(dataset, resample.rows)
        # The statistic was written for the user's model, and not for a Pipeline around it.
        return fitted if self.learner.preprocessor is None else fitted.named_steps["model"]  # type: ignore[attr-defined]
