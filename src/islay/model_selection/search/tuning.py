"""`tune`, and its result: the error of each setting, and the model with the chosen one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from islay.base import options
from islay.base.lazy import gathered
from islay.base.protocols import SupervisedEstimator
from islay.errors import OptionError, counted
from islay.evaluation.metrics import ranking_metric_name
from islay.model_selection.descriptions import fill_selection_docstring
from islay.model_selection.experiment import Experiment
from islay.model_selection.fit_warnings import collect_warnings, warning_notes
from islay.model_selection.folds import CVOption, FoldOptions, Seed
from islay.model_selection.learners.base import Learner, Params
from islay.model_selection.learners.external import make_learner
from islay.model_selection.learners.native import NativeLearner
from islay.model_selection.search.grid_search import GridSearch, can_use_out_of_bag
from islay.model_selection.search.grids import TuningGrid
from islay.model_selection.search.search_result import SearchResult
from islay.reporting.charts import ChartRow, ErrorCurve, HeatMap
from islay.reporting.summary import Reported, Summary, SummaryTable, number
from islay.reporting.text import Cell
from islay.runtime.job import start_job

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SEARCH_SHARE = 0.95  # of the progress bar; the rest is for the final fit


@fill_selection_docstring
def tune(
    model: SupervisedEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    grid: Mapping[str, Any] | None = None,
    rule: str = "min",
    metric: str | None = None,
    positive: Any = None,
    weight_type: str | None = None,
    unseen: str = "average",
    cv: CVOption = None,
    repeats: int = 1,
    stratify: bool = True,
    groups: Any = None,
    ordered: Any = False,
    random_state: Seed = 0,
) -> "Tuning":
    """Choose a model's options by cross-validation, and fit it to all rows with them.

    Settings share work where they can. One neighbour search gives every k of KNN, an SVM's costs share kernel values
    and warm starts, one tree is pruned along its path, and one boosted model gives every number of trees. Unless `cv`
    is given, a forest is measured by its out-of-bag error.

    Parameters
    ----------
    {model}
    {X}
    {y}
    {sample_weight}
    grid : dict, default=None
        The values to try for each option, in every combination. `formula` may be one of the options. List values that
        are not numbers from the simplest. Without a grid the model's default grid is used, and is extended where the
        best value is at an end.
    rule : {"min", "1se"}, default="min"
        Whether to choose the lowest error, or the simplest setting within one standard error of it.
    {ranking_metric}
    {positive}
    {weight_type}
    {unseen}
    {folds}
    {random_state}

    Returns
    -------
    Tuning
        The error of each setting, and the model that is fitted with the chosen one.

    References
    ----------
    James, Witten, Hastie and Tibshirani (2013). An Introduction to Statistical Learning, sections 5.1 and 6.1.3.

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")
    >>> tuned = islay.tune(islay.KNNClassifier("species ~ ."), iris, grid={"n_neighbors": [5, 100]})
    >>> tuned.best_params, tuned.best.n_neighbors_
    ({'n_neighbors': 5}, 5)
    """
    learner = original = make_learner(model)
    is_native = isinstance(learner, NativeLearner)
    options.one_of("min", "1se").enforce("rule", rule)
    options.HANDLING["unseen"].enforce("unseen", unseen)
    user_grid = None if grid is None else TuningGrid.from_user(grid, learner)
    formulas = [learner.formula]
    if is_native and user_grid is not None:
        formulas = user_grid.values.get("formula", formulas)
    metric = ranking_metric_name(metric, is_classifier(model))
    fold_options = FoldOptions(cv, repeats, stratify, groups, ordered, random_state)
    warnings: list[Warning] = []
    with (
        start_job("Tuning", learner.n_jobs) as job,
        gathered("tune", (X, y, sample_weight), formulas, job, fold_options.keys, [learner.cluster]) as data,
    ):
        with collect_warnings(warnings):
            experiment = Experiment.for_learner(
                learner, data, formulas, fold_options, metric, positive, weight_type, job
            )
            if is_native:
                learner = learner.with_params({"unseen": unseen})
                if positive is not None:
                    learner = learner.with_params({"positive": positive})
                for formula in formulas:  # a mistake in any of them is an error, and not a setting that failed
                    learner.with_params({"formula": formula}).adapted_to(experiment.dataset, job)
            else:
                learner = learner.adapted_to(experiment.dataset, job)
            adjustments = learner.params_for_metric(experiment.metric, has_default_grid=user_grid is None)
            learner = learner.with_params(adjustments)

            search_grid = user_grid or TuningGrid.default(learner, experiment, job)
            if not search_grid.values:
                example = ", such as one of formulas" if is_native else ""
                raise OptionError(f"This {learner.name} has nothing to tune. Give a grid{example}.")
            is_out_of_bag = cv is None and repeats == 1 and can_use_out_of_bag(experiment, learner, search_grid)
            search = GridSearch(learner, experiment, experiment.folds.splits, is_out_of_bag)
            result = search.run(search_grid, job.part(_SEARCH_SHARE))

        # The search calibrated the scores of a model that has no probabilities, so the final model must do so too.
        # Otherwise the setting that ranks the rows best might still put them all in one class.
        if experiment.metric.needs == "probabilities":
            learner = learner.with_probabilities()
        with job.hosting():
            best = learner.with_params(result.grid.settings[result.chosen_index(rule)]).fit_to_all(experiment.dataset)

    facts = experiment.facts | ({"folds": "out of bag"} if is_out_of_bag else {})
    notes = _adjustment_notes(original, learner, search_grid) if is_native else []
    notes += [*learner.notes, *warning_notes(warnings), *experiment.notes]
    return Tuning(learner.name, replace(result, best_model=None), rule, facts, notes, best)


def _adjustment_notes(original: Learner, adjusted: Learner, grid: TuningGrid) -> list[str]:
    """Name the options that were changed to suit the metric, other than those that the grid sets."""
    before, after = original.model.get_params(), adjusted.model.get_params()
    changes = {
        name: after[name]
        for name in ("prune_by", "smoothing", "probability")
        if after.get(name) != before.get(name) and name not in grid.values
    }
    return [f"To suit the metric, the model also has {params_text(changes)}."] if changes else []


def _value_text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def params_text(params: Params) -> str:
    """Write a setting as it appears in summaries, such as ``gamma=0.015, C=2``."""
    return ", ".join(f"{name}={_value_text(value)}" for name, value in params.items())


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Reported):
    """The error of each setting of a model and the choice among them, as `tune` returns them.

    Attributes
    ----------
    name : str
        The name of the model.
    best : estimator or None
        The model with `best_params`, fitted to all rows. It is None in the `tunings` of a comparison.
    best_params : dict
        The chosen value of each option that was tuned.
    error : float
        The cross-validated error of `best_params`. It is a little optimistic, since they were chosen by it.
    table : DataFrame
        A row for each setting that was tried, with its options, its `error` and `standard_error`, whether it is
        `chosen`, and a `note` if it could not be fitted.
    notes : list of str
        What was done with the model, the table and the folds, and any warnings of the fits.

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")
    >>> tuned = islay.tune(islay.KNNClassifier("species ~ ."), iris, grid={"n_neighbors": [5, 100]})
    >>> tuned.table[["n_neighbors", "chosen"]]
       n_neighbors  chosen
    0            5    True
    1          100   False
    """

    name: str
    _result: SearchResult
    _rule: str
    _facts: dict[str, Cell]  # those of the experiment
    notes: list[str]
    best: Any = None

    @property
    def _chosen_index(self) -> int:
        return self._result.chosen_index(self._rule)

    @property
    def best_params(self) -> Params:
        return dict(self._result.grid.settings[self._chosen_index])

    @property
    def error(self) -> float:
        return float(self._result.errors[self._chosen_index])

    @property
    def table(self) -> pd.DataFrame:
        result = self._result
        indices = np.arange(len(result.errors))
        table = pd.DataFrame(result.grid.settings).assign(
            error=result.errors,
            standard_error=result.standard_errors,
            chosen=indices == self._chosen_index,
            note=[result.failures.get(index, "") for index in indices.tolist()],
        )
        return table[result.is_tried].reset_index(drop=True)

    @fill_selection_docstring
    def summary(self) -> Summary:
        """Summarise the chosen setting and the errors of all settings.

        Returns
        -------
        {summary}
        """
        result = self._result
        facts = {
            "model": self.name,
            **self._facts,
            "rule": self._rule,
            "chosen": params_text(self.best_params),
            "error": number(self.error),
            "standard_error": number(result.standard_errors[self._chosen_index]),
        }
        notes = ["The chosen setting's error is a little optimistic, since it was chosen by it. compare's is not."]
        at_an_end = [name for name, value in self.best_params.items() if _is_at_an_end(value, result.grid.values[name])]
        if at_an_end:
            verb = "lies" if len(at_an_end) == 1 else "lie"
            notes.append(f"{' and '.join(at_an_end)} {verb} at an end of the grid, so a wider one may do better.")
        if result.failures:
            first_reason = next(iter(result.failures.values()))
            notes.append(f"{counted(len(result.failures), 'setting')} could not be fitted: {first_reason}")
        return Summary("Tuning", facts, (self._settings_table(),), (*notes, *self.notes))

    def _settings_table(self) -> SummaryTable:
        result = self._result
        order = np.lexsort((result.grid.complexity, result.errors))
        rows: list[tuple[Cell, ...]] = []
        for index in order[result.is_tried[order]].tolist():
            values = result.grid.settings[index].values()
            cells = (value if isinstance(value, str | int | float) else str(value) for value in values)
            rows.append((*cells, number(result.errors[index]), number(result.standard_errors[index])))
        # A key is in lower case, but people see an option as they would type it.
        option_keys = [name.lower().strip("_") for name in result.grid.values]
        labels = dict(zip(option_keys, result.grid.values, strict=True))
        labels["settings_best_first"] = "Settings, best first"
        return SummaryTable("settings_best_first", (*option_keys, "error", "standard_error"), rows, labels=labels)

    def _chart(self, title: str) -> ErrorCurve | HeatMap:
        """Return the errors over the first one or two options that vary, with the others at their chosen values."""
        result = self._result
        grid = result.grid
        names, values = list(grid.values), list(grid.values.values())
        chosen = [int(coordinate) for coordinate in np.unravel_index(self._chosen_index, grid.shape)]
        axes = [axis for axis, n_values in enumerate(grid.shape) if n_values > 1][:2] or [0]
        section = tuple(slice(None) if axis in axes else coordinate for axis, coordinate in enumerate(chosen))
        errors = result.errors.reshape(grid.shape)[section]
        ticks = [list(map(_value_text, values[axis])) for axis in axes]
        metric = str(self._facts["metric"])
        if len(axes) == 2:
            first, second = axes
            position = chosen[first], chosen[second]
            return HeatMap(title, (names[first], names[second]), (ticks[0], ticks[1]), metric, errors, position)
        (axis,) = axes
        standard_errors = result.standard_errors.reshape(grid.shape)[section]
        one_se_bound = float(result.errors[result.best_index] + result.standard_errors[result.best_index])
        return ErrorCurve(title, names[axis], ticks[0], metric, errors, standard_errors, chosen[axis], one_se_bound)

    @fill_selection_docstring
    def plot(self, *, ax: Any = None, label: str | None = None) -> "Figure":
        """Draw the error curve over one option, or a heat map over two.

        Parameters
        ----------
        {ax}
        {legend_label}

        Returns
        -------
        {figure}
        """
        from islay.plots import draw

        chart = self._chart(f"{self._facts['response']}: {self.name}")
        if label is not None and isinstance(chart, ErrorCurve):
            chart = replace(chart, label=str(label))
        return draw(ChartRow("", (chart,)), ax)


def _is_at_an_end(value: Any, values: list[Any]) -> bool:
    """Return whether a wider grid could go beyond a value. Most options cannot go below 0, or counts below 1."""
    if len(values) < 3 or not all(isinstance(each, Real) for each in values):
        return False
    is_natural_minimum = value == 0 or (type(value) is int and value == 1)
    return value == max(values) or (value == min(values) and not is_natural_minimum)
