"""What `cross_validate`, `tune` and `compare` all start from: the dataset, its folds and the metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from islay.base import options
from islay.base.family_options import FamilyOptions
from islay.base.protocols import SupervisedEstimator
from islay.design.terms.variables import Variable
from islay.design.weights import WEIGHT_TYPES
from islay.errors import OptionError, counted, listing
from islay.evaluation.metrics import Metric, available_metrics, deviance_metric, metric_named
from islay.glm.families import REGRESSION_FAMILIES, UnivariateFamily
from islay.model_selection.dataset import Dataset, FitArguments
from islay.model_selection.evaluation.scoring import Scorer
from islay.model_selection.folds import FoldOptions, Folds
from islay.model_selection.learners.base import Learner, deviance_family, weight_type_params
from islay.reporting.summary import number
from islay.reporting.text import Cell
from islay.runtime.job import Job


@dataclass(frozen=True, eq=False)
class Experiment:
    """The conditions under which models are measured. `metric` gives the error, and all the `metrics` are reported."""

    dataset: Dataset
    folds: Folds
    metrics: dict[str, Metric]
    metric: Metric
    family_name: str | None = None  # the family that a comparison fits, unless it is the Gaussian

    @classmethod
    def create(
        cls,
        arguments: FitArguments,
        fold_options: FoldOptions,
        metric_name: str,
        positive: Any,
        learners: Sequence[Learner],
        job: Job,
    ) -> "Experiment":
        """Read the table and make the folds. The `learners`' family decides a regression's deviance."""
        if any(isinstance(each.model, FamilyOptions) and each.model._is_binomial for each in learners):
            # The response is read as a proportion, so from here on it has no classes.
            arguments, positive = replace(arguments, is_binomial=True, success=positive), None
        dataset = Dataset.read(arguments, fold_options.keys, job)
        metrics = available_metrics(dataset.classes, positive, _measuring_family(learners, dataset), dataset.y)
        metric = metric_named(metric_name, metrics)
        if fold_options.draws_rows_at_random:
            dataset = dataset.with_divided_cells()
        folds = fold_options.make_folds(dataset)
        dataset = replace(dataset, training=replace(dataset.training, groups=folds.splitter.groups))
        return cls(dataset, folds, metrics, metric)

    @classmethod
    def for_learner(
        cls,
        learner: Learner,
        data: Sequence[Any],
        formulas: list[str | None],
        fold_options: FoldOptions,
        metric_name: str,
        positive: Any,
        weight_type: str | None,
        job: Job,
    ) -> "Experiment":
        """Create the experiment for a single model, whose options supply the defaults.

        `data` holds `X`, `y`, `sample_weight`, `groups` and `ordered`, in memory.
        """
        X, y, sample_weight, groups, ordered = data
        arguments = FitArguments(
            X,
            y,
            sample_weight,
            formulas,
            is_classification=is_classifier(learner.model),
            missing=learner.missing,
            weight_type=shared_weight_type(weight_type, [learner.model]),
            allows_unreadable=learner.kind is None,
            cluster=learner.cluster,
        )
        if positive is None:
            positive = learner.positive
        return cls.create(arguments, fold_options.with_keys(groups, ordered), metric_name, positive, [learner], job)

    def with_family(self, name: str, learners: Sequence[Learner], metric_name: str) -> "Experiment":
        """Return the experiment for a family whose range holds the response. The `learners` have that family."""
        dataset = self.dataset if REGRESSION_FAMILIES[name].has_scale else self.dataset.without_scale()
        deviance = deviance_metric(_measuring_family(learners, dataset), dataset.mean_response)
        metrics = self.metrics | {"deviance": deviance}
        return Experiment(dataset, self.folds, metrics, metric_named(metric_name, metrics), name)

    @cached_property
    def scorer(self) -> Scorer:
        return self.scorer_for(self.folds.tests)

    def scorer_for(self, tests: Sequence[np.ndarray]) -> Scorer:
        """Return a scorer for other sets of test rows, such as the inner folds'."""
        return Scorer(self.metric, self.dataset.y, self.dataset.weights, tests)

    @property
    def facts(self) -> dict[str, Cell]:
        """The facts that every summary of this experiment has."""
        dataset, positive = self.dataset, self.metric.positive
        counts = dataset.training.counts
        return {
            "task": dataset.task,
            "response": dataset.response_name,
            **({"family": self.family_name} if self.family_name else {}),
            "positive_class": None if dataset.classes is None or positive is None else dataset.classes.names[positive],
            "rows": counts.used,
            "rows_left_out": counts.given - counts.used or None,
            "weight_type": dataset.weight_type,
            "total_weight": number(counts.weighting.total, whole=True) if counts.weighting else None,
            "folds": self.folds.description,
            "metric": self.metric.description,
        }

    @cached_property
    def notes(self) -> list[str]:
        """What was done with the table and the folds, whatever the model."""
        notes = [self._missing_response_note(), self._unseen_level_note(), self._unseen_class_note()]
        return [*self.dataset.training.notes, *self.folds.notes, *filter(None, notes)]

    def _missing_response_note(self) -> str | None:
        n_rows = self.dataset.training.counts.incomplete
        if self.dataset.arguments.missing != "impute" or not n_rows:
            return None
        lacking = "response or weight" if self.dataset.is_weighted else "response"
        return f"{counted(n_rows, 'row')} had no {lacking}, and had to be left out."

    def _unseen_level_note(self) -> str | None:
        encoding = self.dataset.training.design.encoding
        counts = {
            variable.node.label: n_rows
            for variable in (encoding.variables if encoding else ())
            if variable.may_have_unseen_levels and (n_rows := self._n_rows_with_unseen_level(variable))
        }
        if not counts:
            return None
        cases = ", ".join(f"{counted(n_rows, 'row')} had a level of {label!r}" for label, n_rows in counts.items())
        return f"{cases} that the fold's training rows lacked. Such a level counts as the average level."

    def _n_rows_with_unseen_level(self, variable: Variable) -> int:
        """Count the rows that are tested with a level that their fold's training rows lack."""
        training = self.dataset.training
        assert training.design.encoding is not None
        codes, is_missing = variable.read(training.columns, training.design.encoding.constants, None)
        codes = codes.astype(np.intp)
        if is_missing is not None:
            codes[is_missing] = -1
        is_unseen = np.zeros(len(codes), bool)
        for split in self.folds.splits:
            is_level_seen = np.zeros(len(variable.levels or ()) + 1, bool)
            is_level_seen[codes[split.train]] = True
            is_level_seen[-1] = True  # a missing value is not a new level
            is_unseen[split.test] |= ~is_level_seen[codes[split.test]]
        return int(is_unseen.sum())

    def _unseen_class_note(self) -> str | None:
        if self.dataset.classes is None:
            return None
        y = self.dataset.y
        n_folds = sum(not np.isin(y[split.test], y[split.train]).all() for split in self.folds.splits)
        if not n_folds:
            return None
        return f"{counted(n_folds, 'fold')} tested a class that the training rows lacked. Every model misses it."


def _measuring_family(learners: Sequence[Learner], dataset: Dataset) -> UnivariateFamily:
    """Deviances are comparable only at one theta or power, so a fit to all the rows estimates it."""
    return deviance_family(
        [
            each.fit_to_all(dataset)
            if isinstance(each.model, FamilyOptions) and each.model._estimated_parameters
            else each.model
            for each in learners
        ]
    )


def shared_weight_type(weight_type: str | None, models: Sequence[SupervisedEstimator]) -> str | None:
    """Return the weight type that the user asked for, or else the one that the models' options name."""
    (options.one_of(*WEIGHT_TYPES) | options.NONE).enforce("weight_type", weight_type)
    named = sorted({value for model in models for value in weight_type_params(model).values() if value})
    if weight_type is None and len(named) > 1:
        raise OptionError(f"The models take the weights as {listing(named)}. Give one weight_type for them all.")
    return weight_type or next(iter(named), None)
