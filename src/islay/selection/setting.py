"""What cross_validate, tune and compare all start from: the rows, the folds and the metric."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from islay.base.estimator import Estimator
from islay.data.table import as_table
from islay.errors import InputTypeError, IslayWarning, OptionError, counted
from islay.results.text import Cell
from islay.runtime.job import Job
from islay.selection import search
from islay.selection.folds import Folding, Folds, Split
from islay.selection.grids import Grid
from islay.selection.metrics import Judge, Metric, metric_named
from islay.selection.study import Study
from islay.selection.trials import with_settings


@dataclass(frozen=True, eq=False)
class Setting:
    study: Study
    folds: Folds
    metric: Metric

    @classmethod
    def of(
        cls,
        model: Any,
        formulas: Sequence[str | None],
        data: tuple[Any, ...],
        folding: Folding,
        metric: str | None,
        job: Job,
    ) -> "Setting":
        """`model` says what the task is and whether to drop incomplete rows. `data` are the arguments of `fit`."""
        chosen, table, is_dropping = metric_named(metric, model._classifies), as_table(data[0]), model.missing == "drop"
        study = Study.of(
            list(formulas),
            table,
            data[1],
            data[2],
            job,
            classify=model._classifies,
            drop_missing=is_dropping,
            keys=folding.keys,
        )
        return cls(study, folding.apply(study, table), chosen)

    @cached_property
    def tests(self) -> list[np.ndarray]:
        return [split.test for split in self.folds.splits]

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.metric, self.study.y, self.study.weights, self.tests)

    @property
    def facts(self) -> dict[str, Cell]:
        counts = self.study.training.counts
        return {
            "Task": "regression" if self.study.classes is None else "classification",
            "Response": self.study.response,
            "Rows": counts.used,
            "Rows left out": counts.given - counts.used or None,
            "Folds": self.folds.words,
            "Metric": self.metric.words,
        }

    def usual_grid(self, model: Any, job: Job, share: float = 1.0) -> Grid:
        """`share` is how much of a fold's training rows the tuning will fit to."""
        study = self.study
        width = model._prepare(study.table, study.given_y, study.given_weights, job).design.width
        rows = share * min(study.weights[split.train].sum() for split in self.folds.splits[:50])
        usual, defaults = model._usual_grid(study.training, width, rows), type(model)().get_params()
        # An option that the user has set stays as it is.
        return Grid.of({name: own for name, own in usual.items() if getattr(model, name) == defaults[name]}, model)

    def uses_bags(self, model: Any, grid: Grid) -> bool:
        """A heavy row is in nearly every bag, and rows of a group or a time would vouch for each other."""
        study = self.study
        is_free = self.folds.dealer.has_free_rows and not study.is_weighted
        return is_free and search.can_use_bags(model, grid) and len(study) >= 20

    def search(self, model: Any, grid: Grid, splits: Sequence[Split], with_bags: bool, job: Job) -> search.Search:
        has_classes = self.study.classes is None or len(np.unique(self.study.y[splits[0].among])) > 1
        run = search.by_bags if with_bags and has_classes else search.by_folds
        return run(model, grid, self.study, splits, self.metric, job)


def require_estimator(model: Any) -> None:
    if not isinstance(model, Estimator):
        raise InputTypeError(
            f"The model must be one of islay's, such as islay.LDA('y ~ .'), not a {type(model).__name__}. "
            "scikit-learn's own functions take other estimators, and islay's too."
        )


def usable(model: Any) -> Any:
    """An unfitted copy, with a seed in place of a generator that threads would race for."""
    require_estimator(model)
    if (options := model._checked_options()).get("kernel") == "precomputed":
        raise OptionError("A precomputed kernel cannot be cut into folds here. Use scikit-learn's GridSearchCV.")
    state = options.get("random_state")
    return with_settings(
        model, {"random_state": state.randint(2**31)} if isinstance(state, np.random.RandomState) else {}
    )


@contextmanager
def noted_warnings(notes: list[str]) -> Iterator[None]:
    """Many fits would give the same warning, so one of each kind becomes a note."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", IslayWarning)
        yield
    for kind in dict.fromkeys(warning.category for warning in caught):
        own = [warning for warning in caught if warning.category is kind]
        if issubclass(kind, IslayWarning):
            notes.append(f"{counted(len(own), 'fit')} warned: {min(str(warning.message) for warning in own)}")
        else:
            warnings.warn(own[0].message, stacklevel=4)
