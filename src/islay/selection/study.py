"""A table and its response, read once for many fits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from islay.catalog import MODELS, short_name
from islay.data.columns import Factor
from islay.data.parts import Part
from islay.data.table import Table
from islay.design.coding import Coding
from islay.design.inputs import require_columns
from islay.design.preparing import prepare
from islay.design.response import Classes
from islay.design.training import Training
from islay.errors import OptionError
from islay.formula.grammar import parse_formula
from islay.runtime.job import Job

_ANY_MODEL = Coding(levels_as_codes=True, allows_missing=True, takes_smooths=True)


@dataclass(frozen=True, eq=False)
class Study:
    """Rows are known by their places among those that are used, which leaves out dropped and weightless ones."""

    table: Part
    given_y: Any
    given_weights: Any
    training: Training

    @classmethod
    def of(
        cls,
        formulas: list[str | None],
        table: Table,
        y: Any,
        sample_weight: Any,
        job: Job,
        *,
        classify: bool,
        drop_missing: bool,
        keys: list[Any],
    ) -> "Study":
        """`keys` are what the folds go by. Those that name columns are predictors only if a formula names them too.

        Every formula has the same rows, so with `drop_missing` a row goes if any of them cannot use it.
        """
        parsed = [parse_formula(formula) for formula in formulas if formula is not None]
        if len({formula.response for formula in parsed if formula.response}) > 1:
            raise OptionError("Models can be compared only on one response, and these formulas have several.")
        names = [key for key in keys if isinstance(key, str)]
        require_columns(names, table, OptionError, "The folds need")
        named = {
            name
            for formula in parsed
            for node in (formula.response, formula.predictors)
            if node
            for name in node.names()
        }
        part = Part(table, set(names) - named)

        def prepared(formula: str | None, weights: Any) -> Training:
            return prepare(
                formula, part, y, weights, job, classify=classify, drop_missing=drop_missing, coding=_ANY_MODEL
            )

        training = prepared(formulas[0], sample_weight)
        for formula in [*formulas[1:], formulas[0]] if drop_missing and len(set(formulas)) > 1 else []:
            sample_weight = np.bincount(training.positions, training.weights, table.n_rows)
            training = prepared(formula, sample_weight)
        return cls(part, y, sample_weight, training)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def y(self) -> np.ndarray:
        return self.training.y

    @property
    def weights(self) -> np.ndarray:
        return self.training.weights

    @property
    def classes(self) -> Classes | None:
        return self.training.design.response.classes

    @property
    def response(self) -> str:
        return self.training.design.response.name

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def arguments(self, rows: np.ndarray) -> tuple[Part, Any, np.ndarray | None]:
        """Those of `fit`, for some rows."""
        y = self.y[rows] if self.classes is None else Factor(self.y[rows], self.classes.array)
        return self.table.of(self.training.positions[rows]), y, self.weights[rows] if self.is_weighted else None

    def threads_for(self, model: Any) -> int:
        """How many fits to run at once. Small, quick ones spend their time in Python, where threads only queue."""
        values = len(self) * (self.training.design.width + 1)
        return 1 if values < MODELS[short_name(type(model))].threads_from else 1024

    def fit_to_all(self, model: Any) -> Any:
        """As the user would have, so that the model knows its response and what was dropped."""
        return model.fit(self.table, self.given_y, self.given_weights)

    def require_suits(self, model: Any, job: Job) -> None:
        """Names a fault by its row in the whole table, before a fold meets it."""
        model._prepare(self.table, self.given_y, self.given_weights, job).require_usable()
