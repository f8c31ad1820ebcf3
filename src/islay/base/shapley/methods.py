"""The public method `explain`, which reads the rows and chooses how to compute their Shapley values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from islay.base import options
from islay.base.dependence.figures import quantity_name
from islay.base.estimator import Estimator
from islay.base.fitted import SolutionT
from islay.base.folds import seed_of
from islay.base.lazy import row_wise_method
from islay.base.shapley.exact import TermSums, product_values
from islay.base.shapley.frame import Explanation, ShapleyFrame
from islay.base.shapley.game import Game, ReadTable, stacked
from islay.base.shapley.sampling import N_BATCHES, sampled_values, systematic_draws
from islay.data.columns import Columns
from islay.data.table import as_table
from islay.design.weights import read_weights
from islay.docstrings import fill_docstring
from islay.errors import DataError, OptionError, counted
from islay.runtime.job import start_job

MAX_VALUES = 200_000_000  # in the rows and the background together, which are held as dense arrays
MAX_SAMPLED_PREDICTORS = 2000
_MAX_TERM_PREDICTORS = 8
# All the subsets of the predictors are tried if they are this few, and make no more mixed rows than this for each row.
_MAX_ENUMERATED_PREDICTORS = 10
_MAX_ENUMERATED_ROWS = 1 << 15
_SUM_TOLERANCE = 1e-6
_RULES = {
    "scale": options.one_of("response", "link") | options.NONE,
    "positive": options.LABEL | options.NONE,
    "max_background": options.COUNT | options.NONE,
    "n_permutations": options.whole_number(2 * N_BATCHES, 100_000),
    "random_state": options.SEED,
}


@dataclass(frozen=True)
class _Output:
    """What is explained. It is the model's score if `is_score`, and otherwise what the inverse link makes of that."""

    function: Callable[[Columns], np.ndarray]
    label: str
    is_score: bool


class _Background(NamedTuple):
    columns: Columns
    weights: np.ndarray
    notes: tuple[str, ...]

    def sample(self, n_rows: int | None, seed: int) -> "_Background":
        if n_rows is None or len(self.columns) <= n_rows:
            return self
        generator = np.random.default_rng(seed)
        shuffled = generator.permutation(len(self.columns))
        drawn = shuffled[systematic_draws(self.weights[shuffled], n_rows, generator)]
        rows, counts = np.unique(drawn, return_counts=True)
        note = f"The background is a sample of {n_rows:,} of {len(self.columns):,} rows, as max_background asks."
        return _Background(self.columns.window(rows), counts / n_rows, (*self.notes, note))


class ShapleyMixin(Estimator[SolutionT]):
    """Gives a model `explain`. The family's `ScoreForm` decides whether the values can be exact."""

    @row_wise_method
    @fill_docstring()
    def explain(
        self,
        X: Any,
        background: Any = None,
        *,
        scale: str | None = None,
        positive: Any = None,
        sample_weight: Any = None,
        max_background: int | None = 1000,
        n_permutations: int = 512,
        random_state: int | np.random.RandomState | None = 0,
    ) -> ShapleyFrame:
        """Split each row's prediction among the predictors, by interventional Shapley values.

        A predictor is a column of the table, however many terms the formula makes of it. The values are exact for
        linear and additive models, for trees and their ensembles, and for any model of few predictors. Otherwise they
        are sampled, and have standard errors.

        Parameters
        ----------
        {X}
        background : table or array of shape (n_background, n_features)
            The rows that those of `X` are compared with, usually the training rows. It must be given.
        scale : {"response", "link"}, default=None
            "response" explains the prediction or the probability, and "link" the linear predictor or
            `decision_function`. By default it is the prediction of a quantity. For classes it is `decision_function`,
            or the probability if the model has no such method.
        positive : str, number or bool, default=None
            The class whose score is explained. By default it is the model's positive class, or if there is none among
            three classes or more, each row's predicted class.
        sample_weight : array-like of shape (n_background,) or str, default=None
            The background rows' weights. By default they are the column that gave the fit frequencies or sampling
            weights, if the background has it.
        max_background : int or None, default=1000
            A longer background is represented by a random sample of this many rows, and a note says so. A sum of main
            effects always uses every row.
        n_permutations : int, default=512
            The number of random orders of the predictors, where the values are sampled. Four times as many halve the
            standard errors.
        random_state : int, RandomState or None, default=0
            Seeds both kinds of sampling.

        Returns
        -------
        ShapleyFrame
            A DataFrame with a column for each predictor, and ``baseline``, the mean over the background. A row adds up
            to what is explained. It has `std_errors`, `notes` and `plot`.
        """
        given = locals()
        for name, rule in _RULES.items():
            rule.enforce(name, given[name])
        design, seed = self._fitted.design, seed_of(random_state)
        names = design.inputs.all_names
        rows, reference = self._columns(X), self._background(background, sample_weight)
        design.require_usable(rows)
        output = self._output(scale)
        if not (output.is_score and self._has_main_effects_only):
            reference = reference.sample(max_background, seed)
        if (len(rows) + len(reference.columns)) * len(names) > MAX_VALUES:
            raise DataError(
                f"{len(rows):,} rows and a background of {len(reference.columns):,}, with {len(names):,} predictors, "
                f"make more than {MAX_VALUES:,} values. Explain fewer rows at a time, or give a shorter background."
            )
        rows, reference_rows = rows.window(slice(None)), reference.columns.window(slice(None))
        values, errors = np.zeros((len(rows), len(names) + 1)), np.zeros((len(rows), len(names)))
        is_exact = True
        self._rules["n_jobs"].enforce("n_jobs", self.n_jobs)
        with start_job("Explaining", self.n_jobs) as job, job.hosting():
            targets = self._explained_classes(rows, positive)
            for target in [None] if targets is None else np.unique(targets).tolist():
                members = np.arange(len(rows)) if targets is None else np.flatnonzero(targets == target)
                pool, part = stacked(rows.window(members), reference_rows), job.part(len(members) / len(rows))
                game = Game(pool, names, reference.weights, _for_class(output.function, target), part)
                values[members, -1] = game.baseline
                if (exact := self._exact_values(game, output, target)) is not None:
                    values[members, :-1] = exact
                else:
                    is_exact = False
                    values[members, :-1], errors[members] = self._sampled_values(game, n_permutations, seed)
                if not output.is_score:
                    _require_sums(values[members], game)
        explanation = Explanation(design, rows, output.label, targets, errors, is_exact, reference.notes)
        return ShapleyFrame.of(values, explanation)

    @property
    def _has_main_effects_only(self) -> bool:
        additivity = self._additivity
        return additivity is not None and all(len(term) < 2 for term in additivity.terms(self._fitted.design))

    def _background(self, background: Any, sample_weight: Any) -> _Background:
        """Read the background. Its incomplete rows are treated as in the fit."""
        if background is None:
            raise OptionError(
                "explain needs rows to compare with, and a model does not keep its training rows. "
                "Give them as background=table."
            )
        fitted, table = self._fitted, as_table(background)
        weighting, notes = fitted.counts.weighting, []
        if sample_weight is None and weighting and weighting.type != "precision" and weighting.column in table.names:
            sample_weight = weighting.column
            notes.append(f"The background is weighted by {sample_weight!r}.")
        weights = read_weights(sample_weight, table, may_be_missing=fitted.options["missing"] != "raise")
        columns, keep = self._read(table), weights > 0
        if fitted.options["missing"] == "drop" and not (is_complete := columns.complete_rows()).all():
            keep &= is_complete
            notes.append(f"The background leaves out {counted(int((~is_complete).sum()), 'incomplete row')}.")
        if not keep.any():
            raise DataError("No row of the background is left: each is incomplete or has a weight of 0.")
        columns = columns.take(keep)
        try:
            fitted.design.screen_levels(columns, fitted.options["unseen"], table.warns_of_unseen)
            columns.require_usable("Leave those rows out, or fit with missing='impute' (--missing impute).")
        except DataError as error:
            raise DataError(f"In the background: {error}") from None
        return _Background(columns, weights[keep] / weights[keep].sum(), tuple(notes))

    def _output(self, scale: str | None) -> _Output:
        design, model = self._fitted.design, self

        def calling(method: str) -> Callable[[Columns], np.ndarray]:
            return lambda columns: getattr(model, method)(ReadTable(columns, design))

        if not self._classifies:
            if scale == "link" and self._link_name != "identity":
                label = f"{design.response.name}, on the scale of the {self._link_name} link"
                return _Output(self._link_values, label, True)
            return _Output(calling("predict"), quantity_name(design.response), self._link_name == "identity")
        has_scores = hasattr(self, "decision_function")
        if has_scores and scale != "response":
            usual_name = "log odds" if len(design.response.classes or ()) == 2 else "score"
            return _Output(calling("decision_function"), self._score_name or usual_name, True)
        if scale == "link":
            raise OptionError(f"{type(self).__name__} has no link: its scores are its probabilities. Leave scale out.")
        if not hasattr(self, "predict_proba"):
            raise OptionError("scale='response' needs probabilities. Fit with probability=True, or leave scale out.")
        return _Output(calling("predict_proba"), "probability", not has_scores)

    def _explained_classes(self, rows: Columns, positive: Any) -> np.ndarray | None:
        """Return the index of the class that is explained in each row, or None in regression."""
        classes = self._fitted.design.response.classes
        if classes is None:
            if positive is not None:
                raise OptionError("positive names a class, and this model predicts a quantity.")
            return None
        index = classes.positive_index(self._fitted.options["positive"] if positive is None else positive)
        if index is None:
            return self._predict(rows)
        return np.full(len(rows), index)

    def _exact_values(self, game: Game, output: _Output, class_index: int | None) -> np.ndarray | None:
        design, n_predictors = self._fitted.design, game.n_predictors
        if output.is_score and (values := self._exact_shapley_values(game, class_index)) is not None:
            return values
        if not n_predictors:
            return np.empty((game.n_rows, 0))
        if (additivity := self._additivity) is not None:
            terms, linear = additivity.terms(design), additivity.linear_predictors(design)
            if output.is_score and max(map(len, terms), default=0) <= _MAX_TERM_PREDICTORS:
                return TermSums(game, linear).shapley_values(terms)
            if not self._classifies and self._link_name == "log" and self._has_main_effects_only:
                return product_values(replace(game, function=self._output("link").function), linear)
        if (
            n_predictors > _MAX_ENUMERATED_PREDICTORS
            or (2**n_predictors - 2) * len(game.weights) > _MAX_ENUMERATED_ROWS
        ):
            return None
        return TermSums(game).shapley_values([tuple(range(n_predictors))])

    def _sampled_values(self, game: Game, n_permutations: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        if game.n_predictors > MAX_SAMPLED_PREDICTORS:
            raise DataError(
                f"These Shapley values would have to be sampled, which takes at most {MAX_SAMPLED_PREDICTORS:,} "
                f"predictors, and the model has {game.n_predictors:,}. Those of a linear model's score or of trees "
                "have no such limit."
            )
        return sampled_values(game, n_permutations, seed)


def _require_sums(values: np.ndarray, game: Game) -> None:
    """Refuse values that are lost in rounding, as where a link turns large coefficients into enormous predictions."""
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.abs(values.sum(axis=1) - game.outputs[: game.n_rows])
    if not (gaps <= _SUM_TOLERANCE * np.abs(game.outputs).max()).all():
        raise DataError(
            "On rows that mix the predictors of two rows, the predictions are too large to compute with. Nearly "
            "collinear predictors or separation can cause this. Use scale='link' (--scale link)."
        )


def _for_class(function: Callable[[Columns], np.ndarray], index: int | None) -> Callable[[Columns], np.ndarray]:
    """Return the function that gives one class's score. Two classes may share one, which counts against the first."""

    def of_class(columns: Columns) -> np.ndarray:
        scores = function(columns)
        return scores[:, index] if scores.ndim > 1 else scores if index else -scores

    return function if index is None else of_class
