"""The table, its response and its weights, read and checked once for the many fits of a cross-validation.

Rows have two numberings. A row's *position* counts all the rows of the user's table. Its *index* counts only the rows
that are used, which leaves out those that are dropped as incomplete and those of weight 0. Folds are made of indices,
and ``training.positions[index]`` is the position.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from islay.data.columns import Factor
from islay.data.subsets import TableSubset
from islay.data.table import InputTable, as_table, dicts_to_frame
from islay.design.cells import with_divided_cells
from islay.design.coding import Coding
from islay.design.groups import hidden_columns
from islay.design.handling import Handling
from islay.design.preparing import prepare
from islay.design.response import Classes
from islay.design.training import Training
from islay.design.weights import PRECISION, SAMPLING, read_weights
from islay.errors import IslayError, OptionError, counted
from islay.formula.grammar import parse_formula
from islay.runtime.job import Job

# This coding refuses nothing that some model could take. Each model checks the table again with its own.
_PERMISSIVE_CODING = Coding(levels_as_codes=True, allows_missing=True, takes_smooths=True)
_NO_PREDICTORS = "~ 1"


@dataclass(frozen=True, eq=False)
class FitArguments:
    """The arguments of `fit` as the user gave them, and how to read them."""

    X: Any
    y: Any
    sample_weight: Any
    formulas: list[str | None]  # those of all the models
    is_classification: bool
    missing: str
    weight_type: str | None
    # Other libraries' models may take input that islay cannot read, such as documents. This is true if only they run.
    allows_unreadable: bool
    is_binomial: bool = False  # whether the response is read as a proportion of successes
    success: Any = None  # the label that counts as one
    offset_columns: tuple[str, ...] = ()  # under missing="impute", a row that lacks one of these is left out
    cluster: str | None = None  # the column of a single model's clusters, which `.` leaves out

    def table(self) -> InputTable:
        """Return `X` as a table. Unreadable input, where allowed, gives a placeholder with the same number of rows."""
        try:
            return as_table(self.X)
        except IslayError:
            if not self.allows_unreadable or not hasattr(self.X, "__len__") or isinstance(self.X, str):
                raise
            return as_table(np.zeros((len(self.X), 1)))


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that every model is fitted to and tested on. `table` has all rows, and `training` has the used ones."""

    arguments: FitArguments
    table: TableSubset
    training: Training

    @classmethod
    def read(cls, arguments: FitArguments, fold_keys: list[Any], job: Job) -> "Dataset":
        """Read the table. `fold_keys` are the values of the options `groups` and `ordered`."""
        arguments = replace(arguments, X=dicts_to_frame(arguments.X))
        table = arguments.table()
        try:
            return cls._read(arguments, table, fold_keys, job)
        except IslayError:
            if not arguments.allows_unreadable:
                raise
            return cls._read(replace(arguments, formulas=[_NO_PREDICTORS]), table, fold_keys, job)

    @classmethod
    def _read(cls, arguments: FitArguments, whole: InputTable, fold_keys: list[Any], job: Job) -> "Dataset":
        formulas, classify = arguments.formulas, arguments.is_classification
        if len({parse_formula(text).response for text in formulas if text is not None} - {None}) > 1:
            raise OptionError("Models can be compared only on one response, and these formulas have several.")
        table = TableSubset(whole, hidden_columns(whole, formulas, fold_keys, arguments.sample_weight))
        handling = Handling(
            arguments.missing,
            weight_type=arguments.weight_type,
            positive=arguments.success,
            has_scale=not classify,
            is_binomial=arguments.is_binomial,
            cluster=arguments.cluster,
        )

        def prepared(formula: str | None, weights: Any) -> Training:
            return prepare(
                formula,
                table,
                arguments.y,
                weights,
                job,
                classify=classify,
                handling=handling,
                coding=_PERMISSIVE_CODING,
            )

        training = prepared(formulas[0], arguments.sample_weight)
        notes = training.notes
        if arguments.missing == "impute" and arguments.offset_columns:
            # An offset has no coefficient that could make up for an imputed value, so such a row gets a weight of 0.
            lacks_offset = ~table.read_as_typed(arguments.offset_columns).complete_rows()
            if n_rows := int(lacks_offset[training.positions].sum()):
                weights = read_weights(arguments.sample_weight, table, may_be_missing=True)
                arguments = replace(arguments, sample_weight=np.where(lacks_offset, 0.0, weights))
                training = prepared(formulas[0], arguments.sample_weight)
                notes = (*training.notes, f"{counted(n_rows, 'row')} had no offset, and had to be left out.")
        if arguments.missing == "drop" and len(set(formulas)) > 1:
            # All models must have the same rows, so a row that one formula drops gets a weight of 0 for the next.
            # The first formula comes again at the end, since its columns are the ones that are kept.
            for formula in [*formulas[1:], formulas[0]]:
                weights = read_weights(arguments.sample_weight, table, may_be_missing=True)
                kept = training.positions
                arguments = replace(arguments, sample_weight=np.bincount(kept, weights[kept], whole.n_rows))
                training = prepared(formula, arguments.sample_weight)
        return cls(arguments, table, replace(training, notes=notes))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def y(self) -> np.ndarray:
        """Each used row's value, or the index of its class."""
        return self.training.y

    @property
    def weights(self) -> np.ndarray:
        return self.training.weights

    @property
    def mean_response(self) -> float:
        return float(np.average(self.y, weights=self.weights))

    @property
    def classes(self) -> Classes | None:
        return self.training.design.response.classes

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def response_name(self) -> str:
        return self.training.design.response.name

    @property
    def has_only_response(self) -> bool:
        """Whether no predictor was read, which is how unreadable input is passed on to another library's model."""
        return self.arguments.formulas == [_NO_PREDICTORS]

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @property
    def weight_type(self) -> str | None:
        """The type of the weights. The whole table decides it, since a fold alone might suggest another."""
        weighting = self.training.counts.weighting
        return weighting.type if weighting and not self.training.counts.has_trial_weights else None

    def with_divided_cells(self) -> "Dataset":
        """Return the dataset in which folds can part the cells of a table of counts. Positions then repeat."""
        if (training := with_divided_cells(self.training)) is self.training:
            return self
        note = "The rows are cells of a table of counts, so each count is divided among the folds."
        return replace(self, training=replace(training, notes=(*training.notes, note)))

    def without_scale(self) -> "Dataset":
        """Return the dataset for a family that fixes the variance, where fractional weights are sampling weights."""
        counts = self.training.counts
        if self.arguments.weight_type or counts.weighting is None or counts.weighting.type != PRECISION:
            return self
        counts = replace(counts, weighting=replace(counts.weighting, type=SAMPLING, needs_sandwich=True))
        return replace(self, training=replace(self.training, counts=counts))

    @property
    def level_counts(self) -> dict[str, int]:
        """The number of levels of each factor."""
        return {name: len(choices.levels) for name, choices in self.training.design.inputs.factor_levels.items()}

    def rows(self, indices: np.ndarray) -> TableSubset:
        return self.table.of(self.training.positions[indices])

    def subset(self, indices: np.ndarray) -> tuple[TableSubset, np.ndarray | Factor, np.ndarray | None]:
        """Return the `X`, `y` and `sample_weight` with which one of islay's models is fitted to those rows."""
        weights = self.weights[indices] if self.is_weighted else None
        if self.classes is None:
            return self.rows(indices), self.y[indices], weights
        # The levels keep a categorical's order, which decides the class whose probability is modelled.
        order = list(self.classes.display_order)
        return self.rows(indices), Factor(np.argsort(order)[self.y[indices]], self.classes.array[order]), weights
