"""The result of `bootstrap`, with its table, its summary and its figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from islay.errors import OptionError, listing, suggestion
from islay.glm.coefficients import table_of
from islay.model_selection.bootstrap.intervals import infer
from islay.model_selection.descriptions import fill_selection_docstring
from islay.reporting.labels import LABELS_ATTR, interval_labels
from islay.reporting.replicates import ReplicatePanel, ReplicatePlot
from islay.reporting.summary import Reported, Summary
from islay.reporting.text import Cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PANELS = 12
_FEW_GROUPS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Reported):
    """The standard errors, bias and intervals of a model's statistic, as `bootstrap` returns them.

    Attributes
    ----------
    table : DataFrame
        A row for each `term`, with its `estimate` on the whole table, `bias`, `std_error`, `percentile_lower`,
        `percentile_upper`, `bca_lower` and `bca_upper`. `resamples` counts those that gave the term a finite value.
    replicates : DataFrame of shape (n_resamples, n_terms)
        Each resample's statistic, which is NaN where it could not be found.
    model : estimator
        The model, fitted to the whole table.
    level : float
        The confidence level of the intervals.
    problems : dict of str to int
        How many resamples `lacked_class`, `lacked_level`, were `separated`, `failed` or `warned`.
    notes : list of str
        What was done with the table and with those resamples.

    Examples
    --------
    >>> import islay
    >>> model, iris = islay.LDA("species ~ ."), islay.read_table("example:iris")
    >>> result = islay.bootstrap(model, iris, statistic=lambda fit: fit.score(iris, iris["species"]), n_resamples=50)
    >>> result.table["estimate"].tolist(), result.problems["failed"]
    ([0.98], 0)
    """

    model: Any
    replicates: pd.DataFrame
    level: float
    problems: dict[str, int]
    _estimates: np.ndarray
    _accelerations: np.ndarray
    _facts: dict[str, Cell]
    _notes: list[str]

    @cached_property
    def table(self) -> pd.DataFrame:
        by_term = zip(self._estimates, self.replicates.to_numpy().T, self._accelerations, strict=True)
        frame = pd.DataFrame([infer(estimate, values, a, self.level) for estimate, values, a in by_term])
        frame.insert(0, "term", self.replicates.columns)
        frame.insert(1, "estimate", self._estimates)
        frame["resamples"] = self.replicates.count().to_numpy()
        frame.attrs[LABELS_ATTR] = self._labels
        return frame

    @property
    def _labels(self) -> dict[str, str]:
        return {
            f"{method.lower()}_{side}": f"{method} {percent}"
            for method in ("Percentile", "BCa")
            for side, percent in interval_labels(self.level).items()
        }

    def _terms_where(self, mask: pd.Series) -> list[str]:
        return self.table["term"][mask].tolist()

    @property
    def _incomplete_notes(self) -> list[str]:
        table = self.table
        terms = self._terms_where(np.isfinite(table["estimate"]) & (table["resamples"] < len(self.replicates)))
        if not terms:
            return []
        return [f"Only the resamples with a finite value count for {listing(terms)}, so the spread may be too small."]

    @property
    def notes(self) -> list[str]:
        table, notes = self.table, [*self._notes, *self._incomplete_notes]
        if terms := self._terms_where(~np.isfinite(table["estimate"])):
            notes.append(f"The whole table gives no finite estimate of {listing(terms)}.")
        if terms := self._terms_where(table["std_error"].notna() & table["bca_lower"].isna()):
            notes.append(
                f"There is no BCa interval for {listing(terms)}: the replicates lie too far to one side of the "
                "estimate, or the jackknife failed."
            )
        if isinstance(n_groups := self._facts["groups"], int) and n_groups < _FEW_GROUPS:
            notes.append(f"With only {n_groups} groups, the errors and intervals tend to be too small.")
        return notes

    @fill_selection_docstring
    def summary(self) -> Summary:
        """Summarise the estimates, their errors and intervals, and any problems of the resamples.

        Returns
        -------
        {summary}
        """
        problems = {f"resamples_{key}": count or None for key, count in self.problems.items()}
        facts = {**self._facts, "resamples": len(self.replicates), "level": self.level, **problems}
        columns = {key: column.to_numpy() for key, column in self.table.items()}
        columns |= {key: columns[key].tolist() for key in ("term", "resamples")}
        labels = {f"resamples_lacked_{what}": f"Resamples lacking a {what}" for what in ("class", "level")}
        return Summary("Bootstrap", facts, (table_of("estimates", columns, self._labels),), tuple(self.notes), labels)

    @fill_selection_docstring
    def plot(self, terms: str | Sequence[str] | None = None, *, ax: Any = None) -> "Figure":
        """Draw a histogram of each term's replicates, with its estimate and both intervals.

        Parameters
        ----------
        terms : str or list of str, default=None
            The terms to draw. By default they are the first 12 that have intervals.
        {ax}

        Returns
        -------
        {figure}
        """
        from islay.plots import draw

        panels = [
            ReplicatePanel(
                row.term,
                self.replicates.iloc[:, index].dropna().to_numpy(),
                row.estimate,
                (row.percentile_lower, row.percentile_upper),
                (row.bca_lower, row.bca_upper),
            )
            for index, row in enumerate(self.table.itertuples())
            if np.isfinite(row.std_error)
        ]
        title = f"{len(self.replicates):,} bootstrap resamples"
        if terms is None:
            cut = f" (the first {_MAX_PANELS} of {len(panels):,} terms)" if len(panels) > _MAX_PANELS else ""
            return draw(ReplicatePlot(title + cut, self.level, panels[:_MAX_PANELS]), ax)
        by_term = {panel.term: panel for panel in panels}
        wanted = [terms] if isinstance(terms, str) else list(terms)
        for term in wanted or [""]:
            if term not in by_term:
                raise OptionError(f"There is no term {term!r} to draw. {suggestion(str(term), by_term, 'terms')}")
        return draw(ReplicatePlot(title, self.level, [by_term[term] for term in wanted]), ax)
