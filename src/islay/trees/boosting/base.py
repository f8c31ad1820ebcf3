"""What `BoostingClassifier` and `BoostingRegressor` share: the fit, the stages, the figure and the fitted attributes.

The fitted model gives each row a score: the prediction or its logarithm in regression, the log odds for two classes,
and one score for each class, whose softmax gives the probabilities, for more. A stage is the model after some rounds.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from islay.base import options
from islay.base.options import Rule
from islay.base.tasks import probabilities
from islay.data.columns import Columns
from islay.design.coding import Coding
from islay.design.offsets import offset_names
from islay.design.rows import QueryRows
from islay.design.training import Training
from islay.errors import OptionError
from islay.reporting.summary import Summary
from islay.reporting.tree_figures import ErrorTracePanel, ImportancePanel
from islay.runtime.job import Job, slices
from islay.trees.base import MAX_FEATURES, PROPORTION, TREE_COUNT, TreeModel, normalized_importances
from islay.trees.boosting.constraints import DIRECTIONS
from islay.trees.boosting.ensemble import BoostedTrees
from islay.trees.boosting.fitting import BoostingProblem
from islay.trees.boosting.losses import REGRESSION_LOSSES, Loss, loss_of
from islay.trees.boosting.planning import chooses_settings, fit_by_options, max_bins_for
from islay.trees.boosting.report import boosting_summary
from islay.trees.boosting.samples import ValidationTable, validation_sample, with_offsets
from islay.trees.boosting.settings import TreeSettings
from islay.trees.core.sample import in_squared_units
from islay.trees.dependence import LeafSums
from islay.trees.factors.encoder import plan_encoding
from islay.trees.factors.encoding import with_unseen_codes
from islay.trees.shapley import TreeSum

_MAX_STAGED_SCORES = 4_000_000  # that are held in memory at once
_MAX_ROWS_FOR_SMALL_GRID = 10_000
_TWEEDIE_POWER = Rule("a number from 1 to 2", lambda value: options.NUMBER.accepts(value) and 1 <= value <= 2)


class BoostingModel(TreeModel[BoostedTrees]):
    _solution_type = BoostedTrees
    _kind = "boosting"
    _coding = Coding(levels_as_codes=True, allows_missing=True, takes_offsets=True)
    _rules: ClassVar[dict[str, Rule]] = TreeModel._rules | {
        "loss": options.one_of(*REGRESSION_LOSSES),
        "quantile": options.FRACTION | options.NONE,
        "tweedie_power": _TWEEDIE_POWER,
        "n_estimators": TREE_COUNT | options.one_of("cv") | options.NONE,
        "learning_rate": PROPORTION | options.NONE,
        "max_leaf_nodes": options.whole_number(2, 65_536) | options.NONE,
        "min_samples_leaf": options.COUNT | options.NONE,
        "l2_regularization": options.NOT_NEGATIVE | options.NONE,
        "subsample": PROPORTION | options.NONE,
        "max_features": MAX_FEATURES,
        "splitter": options.one_of("best", "random") | options.NONE,
        "monotonic_cst": DIRECTIONS | options.NONE,
        "max_bins": options.whole_number(2, 65_535) | options.one_of("auto") | options.NONE,
        "early_stopping": options.BOOLEAN | options.one_of("auto"),
        "validation_fraction": options.FRACTION,
        "n_iter_no_change": options.COUNT,
    }
    n_estimators: int | str | None
    early_stopping: bool | str

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table, Dask DataFrame, array or sparse matrix of shape (n_samples, n_features)
            A formula picks its columns by name; without one, every column is a predictor.
        y : array-like of shape (n_samples,), default=None
            The response, used as it is. Without it, the formula's left side gives the response.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The rows' weights, which mean what `weight_type` says. ``.`` leaves out a column that is named here.
        groups : array-like of shape (n_samples,) or str, default=None
            Each row's group, such as its patient. A group's rows are held out together, so that the rounds suit new
            groups. ``.`` leaves out a column that is named here.
        X_val : table, array or sparse matrix of shape (n_validation_samples, n_features), default=None
            A validation table, which takes the place of any held-out rows. All the rows of `X` are then fitted.
        y_val : array-like of shape (n_validation_samples,), default=None
            Its response, if the formula's left side does not give it.
        sample_weight_val : array-like of shape (n_validation_samples,) or str, default=None
            Its weights. If `sample_weight` names a column, they are that column by default.

        Returns
        -------
        self
            The fitted estimator.
        """
        if X_val is None and (y_val is not None or sample_weight_val is not None):
            raise OptionError("y_val and sample_weight_val belong to a validation table. Give it as X_val.")
        if y is not None and X_val is not None and y_val is None and self.formula is None:
            raise OptionError("The validation table needs its response. Give it as y_val.")
        if sample_weight_val is None and isinstance(sample_weight, str):
            sample_weight_val = sample_weight
        if X_val is None:
            return self._fit_with_groups(X, y, sample_weight, groups)
        table = ValidationTable(X_val, y_val, sample_weight_val)
        return self._fit_with_groups(X, y, sample_weight, groups, validation_table=table)

    def _checked_options(self) -> dict[str, Any]:
        checked = super()._checked_options()
        if checked.get("quantile") is not None and checked["loss"] not in ("quantile", "huber"):
            raise OptionError(f"The {checked['loss']} loss has no quantile. To predict one, set loss='quantile'.")
        if self.n_estimators == "cv" and self.early_stopping != "auto":
            raise OptionError("n_estimators='cv' and early_stopping both say how to choose the rounds. Give only one.")
        return checked

    def _solve(self, training: Training, job: Job, validation_table: ValidationTable | None = None) -> BoostedTrees:
        chosen, design = vars(self), training.design
        sample = self._training_sample(training, chosen)
        loss = loss_of(sample.n_classes, chosen)
        loss.require_valid(sample.y, chosen.get("loss", ""))
        sample = with_offsets(sample, design, loss)
        if chooses_settings(chosen) or self.early_stopping not in (False, "auto") or training.groups is not None:
            sample = replace(sample, groups=training.fold_groups)
        n_offsets = len(offset_names(design))
        encoder = plan_encoding(sample, job.part(0), loss.targets, n_offsets)
        validation = None
        if validation_table is not None:
            reading_design = with_unseen_codes(design, encoder.encoding())
            validation = validation_sample(validation_table, reading_design, sample, loss, chosen)
        problem = BoostingProblem(encoder, loss, max_bins_for(chosen, len(sample), design.width), self._seed())
        return replace(fit_by_options(problem, chosen, design, validation, job), n_offsets=n_offsets)

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        """Return the settings that tuning tries by default. A large table can support deeper and more trees."""
        n_rounds = [5, 10, 20, 35, 50, 75, 100, 150, 200, 300]
        if rows > _MAX_ROWS_FOR_SMALL_GRID:
            return {"max_depth": [2, 4, 6], "n_estimators": [*n_rounds, 500, 1000]}
        return {"max_depth": [1, 2, 4], "n_estimators": n_rounds}

    def _tree_sum(self, class_index: int | None) -> TreeSum:
        ensemble, trees = self._solution, self._solution.trees
        if ensemble.n_outputs > 1:
            return TreeSum(trees, trees.roots[class_index :: ensemble.n_outputs], trees.values)
        sign, unit = -1 if class_index == 0 else 1, 1.0 if ensemble.has_log_link else ensemble.response_scale
        return TreeSum(trees, trees.roots, trees.values, sign * unit, ensemble.n_offsets, sign)

    @property
    def _link_name(self) -> str:
        return "log" if self._solution.has_log_link else "identity"

    def _link_values(self, columns: Columns) -> np.ndarray:
        return np.log(self._predict_response(columns))

    def _leaf_sums(self) -> LeafSums:
        ensemble = self._solution

        def finish(totals: np.ndarray) -> np.ndarray:
            outputs = ensemble.outputs(totals + ensemble.initial_scores)
            return probabilities(outputs) if self._classifies else outputs[:, None]

        def offsets(X: np.ndarray) -> np.ndarray:
            return ensemble.first_scores(QueryRows.of(X), slice(0, len(X))) - ensemble.initial_scores

        return LeafSums(ensemble.trees, ensemble.n_outputs, False, finish, offsets if ensemble.n_offsets else None)

    def _staged_scores(self, X: Any, stages: Iterable[int] | None) -> Iterator[np.ndarray]:
        """Return an iterator over the stages' scores. This is no generator itself, so that bad input raises at once."""
        ensemble = self._solution
        columns = self._columns(X)
        n_rounds = ensemble.n_rounds
        if stages is not None and not isinstance(stages, Iterable):
            raise OptionError(f"stages must be a list of numbers of rounds, such as [1, {n_rounds}].")
        stages = list(range(1, n_rounds + 1) if stages is None else stages)
        if not all(map(options.whole_number(0, n_rounds).accepts, stages)) or any(a > b for a, b in pairwise(stages)):
            raise OptionError(f"stages must be whole numbers from 0 to {n_rounds:,}, in rising order.")
        self._fitted.design.require_usable(columns)
        return self._generate_stages(ensemble, columns, stages)

    def _generate_stages(self, ensemble: BoostedTrees, columns: Columns, stages: list[int]) -> Iterator[np.ndarray]:
        """Compute a few stages at a time, to bound the memory, and carry on from the last of them."""
        last_stage, last_scores = 0, None
        for part in slices(len(stages), _MAX_STAGED_SCORES // (len(columns) * ensemble.n_outputs)):
            score = partial(ensemble.staged_scores, stages=[last_stage, *stages[part]], first_scores=last_scores)
            staged = self._run_on_rows(columns, score)
            last_stage, last_scores = stages[part][-1], staged[-1]
            yield from map(ensemble.outputs, staged)

    @property
    def _loss(self) -> Loss:
        return loss_of(len(self._fitted.design.response.classes or ()), self._fitted.options)

    def _in_response_units(self, losses: np.ndarray | float) -> np.ndarray:
        """Undo, in some losses, the scaling of the response that the fit applied."""
        return in_squared_units(losses, self._solution.response_scale ** (self._loss.degree / 2))

    @property
    def _settings(self) -> TreeSettings:
        return self._solution.chosen or TreeSettings().overridden(self._fitted.options)

    def _report(self) -> Summary:
        validation_losses = self._in_response_units(self._solution.validation_losses)
        return boosting_summary(self._fitted, self._settings, self._loss, self.training_loss_, validation_losses)

    def _figure(self, X: Any, y: Any, axes: Any) -> Any:
        if axes is not None:
            return self._dependence_figure(X, y, axes)
        ensemble, design = self._solution, self._fitted.design
        trace = None
        if len(ensemble.validation_losses):
            losses = self._in_response_units(ensemble.validation_losses)
            rounds = np.arange(1, len(losses) + 1)
            trace = ErrorTracePanel("Held-out loss", "rounds", self._loss.measure, rounds, losses, ensemble.n_rounds)
        influence = normalized_importances(ensemble.impurity_decrease)[: design.width - ensemble.n_offsets]
        bars = ImportancePanel("Impurity importance", "relative influence", design.column_names(), influence)
        return self._ensemble_picture(trace, bars, X, y)

    @property
    def best_params_(self) -> dict[str, Any]:
        """The settings of the fit, whether they were given or chosen."""
        return {"n_estimators": self.n_estimators_} | asdict(self._settings)

    @property
    def n_models_(self) -> int:
        """The number of models, each fitted without one fold, whose scores are averaged."""
        return self._solution.n_models

    @property
    def n_estimators_(self) -> int:
        """The number of rounds that were kept."""
        return self._solution.n_rounds

    @property
    def training_loss_(self) -> float:
        """The mean loss of the rows that were fitted."""
        return float(self._in_response_units(self._solution.training_loss))

    @property
    def validation_losses_(self) -> np.ndarray:
        """The mean loss of the held-out rows after each round that was tried."""
        if not len(self._solution.validation_losses):
            raise AttributeError(
                "This fit held out no rows, since its options did not ask for that or the rows were too few."
            )
        return self._in_response_units(self._solution.validation_losses)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The relative influence of each column: its fraction of the decrease in the residuals' sum of squares."""
        return self._in_input_order(normalized_importances(self._solution.impurity_decrease))
