"""The result of compare: the ranking, the choice, and what they suggest."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from islay.catalog import LINEAR, SHAPES
from islay.errors import OptionError, suggestion
from islay.results.charts import Boxes, Charts
from islay.results.summary import Reported, Summary, Table, number
from islay.results.text import Cell
from islay.selection.assessment import Assessment, heading
from islay.selection.entrants import BASELINE, Entrant, bends
from islay.selection.search import simplest_within
from islay.selection.setting import Setting
from islay.selection.tuning import Tuning
from islay.selection.validation import CrossValidation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Record:
    """How a model did, or the reason why it did not. `settings` are those that most folds chose."""

    entrant: Entrant
    validation: CrossValidation | None = None
    fold_notes: list[str] = field(default_factory=list)
    tuning: Tuning | None = None
    settings: str = ""
    reason: str = ""
    seconds: float = 0.0

    @property
    def name(self) -> str:
        return self.entrant.name

    @property
    def error(self) -> float:
        return np.nan if self.validation is None else self.validation.error


@dataclass(frozen=True, eq=False)
class Standings:
    setting: Setting
    records: list[Record]

    @cached_property
    def ranked(self) -> list[Record]:
        """Those that ran, from the least error. Of equal errors the simpler comes first."""
        ran = (record for record in self.records if record.validation)
        return sorted(ran, key=lambda record: (float(f"{record.error:.12g}"), record.entrant.complexity))

    @property
    def validations(self) -> dict[str, CrossValidation]:
        return {record.name: record.validation for record in self.ranked if record.validation}

    @property
    def bound(self) -> float:
        """One standard error above the least error."""
        least = self.validations[self.ranked[0].name]
        return least.error + float(np.nan_to_num(least.standard_error))

    @cached_property
    def chosen(self) -> Record:
        """The baseline must be near fold by fold too, since rows that every model misses swell the bound."""
        errors, complexity = np.array([(record.error, record.entrant.complexity) for record in self.ranked]).T
        excess, spread, _ = self._paired(self.validations[BASELINE])
        errors[(complexity == 0) & (excess > spread)] = np.inf
        return self.ranked[simplest_within(errors, complexity, self.bound)]

    def _paired(self, validation: CrossValidation) -> tuple[float, float, int]:
        """The excess over the least error, its standard error with the folds' overlap allowed for, and the folds."""
        judge, excess = self.setting.judge, validation.fold_errors - self.validations[self.ranked[0].name].fold_errors
        count = int(np.count_nonzero(~np.isnan(excess)))
        return (
            float(judge.mean(excess)),
            float(np.sqrt(judge.variance(excess) * (1 / count + self.setting.folds.overlap))),
            count,
        )

    def difference(self, validation: CrossValidation) -> tuple[float, float, float]:
        """From the least error, with its 95% interval."""
        excess, spread, count = self._paired(validation)
        half = stats.t.isf(0.025, count - 1) * spread
        return excess, excess - half, excess + half

    def _is_near(self, name: str) -> bool:
        return not self.difference(self.validations[name])[1] > 0

    def verdict(self, shape: str | None) -> str:
        """`shape` is the chosen model's."""
        chosen, least, ran = self.chosen, self.ranked[0], {record.entrant.shape for record in self.ranked}
        subject = "relationship" if self.setting.study.classes is None else "boundary"
        if shape is None:
            return f"No model can be told from the baseline, so these rows show no {subject} by this metric."
        if self._is_near(BASELINE):
            return f"{least.name} leads the baseline by no more than the folds' noise, so there may be no {subject}."
        if shape != chosen.entrant.shape:
            return f"The {subject} looks {shape}: {chosen.name} could have curved, but its smooths came out straight."
        place = SHAPES.index(shape)
        simpler, richer = ran & set(SHAPES[:place]), ran & set(SHAPES[place + 1 :])
        if not simpler | richer:
            return f"Only models for a {shape} {subject} were run, so this says nothing of its shape."
        reasons = [f"no simpler model comes within a standard error of {least.name}"] * bool(simpler)
        reasons += [f"no more flexible model beats {chosen.name} by a standard error"] * bool(richer)
        caveat = "" if simpler or place == 0 else " at most"
        caveat = caveat if richer or place == len(SHAPES) - 1 else " at least"
        sentence = f"The {subject} looks{caveat} {shape}: {', and '.join(reasons)}."
        rivals = (
            own for own in sorted(self.ranked, key=lambda own: own.entrant.complexity) if own.entrant.shape in simpler
        )
        if near := next((own for own in rivals if self._is_near(own.name)), None):
            return f"{sentence} But {near.name} is within the folds' noise of it, so it may be {near.entrant.shape}."
        return sentence


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reported):
    """`best` is the simplest model within one standard error of the least error, tuned and fitted on all rows."""

    formula: str | None
    _standings: Standings
    best: Any

    @property
    def best_name(self) -> str:
        return self._standings.chosen.name

    @property
    def shape(self) -> str | None:
        """What `best` draws: "linear", "moderately curved" or "complicated", or None for the baseline."""
        entrant = self._standings.chosen.entrant
        is_straight = entrant.kind == "gam" and self.best._is_straight and not bends(self.best.formula)
        return LINEAR if is_straight else entrant.shape

    @property
    def verdict(self) -> str:
        """What the result suggests about the boundary, in a sentence."""
        return self._standings.verdict(self.shape)

    @property
    def left_out(self) -> dict[str, str]:
        """The models that could not be fitted, or ran out of time, each with the reason."""
        return {record.name: record.reason for record in self._standings.records if record.reason}

    @property
    def validations(self) -> dict[str, CrossValidation]:
        """Each model's held-out errors and predictions, best first."""
        return self._standings.validations

    @property
    def tunings(self) -> dict[str, Tuning]:
        """Each tuned model's inner errors, averaged over the folds."""
        return {record.name: record.tuning for record in self._standings.ranked if record.tuning}

    def assessment(self, model: str | None = None) -> Assessment:
        """Of a model's held-out predictions; by default those of `best_name`."""
        if (name := self.best_name if model is None else model) not in self.validations:
            raise OptionError(f"No model {name!r} was run. {suggestion(str(name), self.validations, 'models')}")
        return self.validations[name].assessment

    @property
    def table(self) -> pd.DataFrame:
        """A row a model, best first. One that was left out has a `note` in place of its figures.

        `difference` is from the least `error`, on the same folds, and `lower` and `upper` are its 95% interval.
        """
        standings, rows = self._standings, []
        for record in [*standings.ranked, *(own for own in standings.records if own.reason)]:
            row: dict[str, Any] = {"model": record.name}
            if (own := record.validation) is not None:
                row |= {"error": own.error, "standard_error": own.standard_error}
                row |= dict(zip(("difference", "lower", "upper"), standings.difference(own), strict=True)) | own.metrics
            rows.append(row | {"seconds": record.seconds, "settings": record.settings, "note": record.reason})
        return pd.DataFrame(rows)

    @property
    def _rarity_note(self) -> str | None:
        leader = next((name for name in self.validations if name != BASELINE), None)
        name = leader if self.best_name == BASELINE else self.best_name
        return None if name is None else self.assessment(name)._rarity_note(name)

    @property
    def _choice_note(self) -> str:
        least, chosen = self._standings.ranked[0].name, self.best_name
        if least == chosen:
            return f"{chosen} has the least error, and no simpler model is close enough to take its place."
        return f"{least} has the least error. {chosen} is the simplest model within one standard error of it."

    @property
    def _notes(self) -> list[str]:
        ranked = self._standings.ranked
        notes = [f"{name} was left out. {reason}" for name, reason in self.left_out.items()]
        notes += dict.fromkeys(note for record in ranked for note in record.fold_notes)
        return notes + [f"{name}: {note}" for name, own in self.validations.items() for note in own.notes]

    def _ranking(self, columns: list[str]) -> Table:
        def cell(value: Any) -> Cell:
            return value if isinstance(value, str) else number(value)

        rows = [tuple(map(cell, row)) for row in self.table.query("note == ''")[columns].to_numpy()]
        return Table("Ranking", tuple(map(heading, columns)), rows)

    def summary(self) -> Summary:
        facts = {"Formula": self.formula, **self._standings.setting.facts, "Best": self.best_name}
        facts |= {"Shape": self.shape, "Left out": ", ".join(self.left_out) or None}
        others = [name for name in ("auc", "r_squared") if name in self.table]
        table = self._ranking(
            ["model", "error", "standard_error", "difference", "lower", "upper", *others, "seconds", "settings"]
        )
        notes = [f"{self._choice_note} {self.verdict}", self._rarity_note, *self._notes]
        return Summary("Comparison", facts, (replace(table, digits=3),), tuple(filter(None, notes)))

    def _boxes(self) -> Charts:
        standings, found = self._standings, self.validations
        boxes = Boxes(
            f"{standings.setting.study.response}: error on each fold",
            standings.setting.metric.words,
            list(found),
            [own.fold_errors[~np.isnan(own.fold_errors)] for own in found.values()],
            np.array([own.error for own in found.values()]),
            list(found).index(self.best_name),
            standings.bound,
        )
        return Charts("", (boxes,))

    def plot(self) -> "Figure":
        """Box plots of the folds' errors."""
        from islay.plots import draw

        return draw(self._boxes())

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that needs nothing else. Its figures show the table's rows."""
        from islay.selection.page import write_page

        write_page(self, path)
