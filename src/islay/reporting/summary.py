"""What `summary()` returns: text in a terminal, HTML in a notebook, plain data for programs.

Facts, tables and columns are known by keys in snake case. Programs read these from `to_dict`, so a key never changes.
People see labels, which may change freely, and rounded numbers. `labels` and `digits` have the rules for those.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from islay.errors import OptionError, suggestion
from islay.reporting.digits import formatted
from islay.reporting.labels import label_of, scale_of_estimates
from islay.reporting.markup import NumberText, TextTable, html_text, latex_text, markdown_paragraph, markdown_text
from islay.reporting.table import SummaryTable
from islay.reporting.text import Cell, printable

if TYPE_CHECKING:
    import pandas as pd


def number(value: float, whole: bool = False) -> Cell:
    """Return a cell, which is empty unless the value is finite. With `whole`, a whole number shows as a count."""
    if not math.isfinite(value):
        return None
    return int(value) if whole and float(value).is_integer() else float(value)


@dataclass(frozen=True, repr=False)
class Summary:
    """The facts, tables and notes that describe a fitted model or another result.

    It shows as text in a terminal and as HTML in a notebook. Long tables are cut when they are shown, and never when
    they are exported. `to_dict` and `to_pandas` have every digit, and the other forms are rounded.

    Attributes
    ----------
    title : str
        What is summarised.
    facts : dict
        Single values, such as the number of rows, by their keys.
    tables : tuple of SummaryTable
        The tables, such as that of the coefficients.
    notes : tuple of str
        What the reader should know of the fit.
    labels : dict
        The words that are shown for those keys of `facts` that need them.
    headline : tuple of str
        Paragraphs that are shown first, such as a comparison's conclusions. A note that is among them is shown once.

    Examples
    --------
    >>> import islay
    >>> islay.LDA("species ~ .").fit(islay.read_table("example:iris")).summary().to_dict()["rows"]
    150
    """

    title: str
    facts: dict[str, Cell]
    tables: tuple[SummaryTable, ...] = ()
    notes: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)  # for the facts' keys
    headline: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as data that is ready for JSON.

        Returns
        -------
        dict
            The `title`, each fact under its key, the `tables` as lists of rows, the `notes` and any `headline`. The
            keys stay the same in later releases, even where the words that are shown change.
        """
        tables = {table.key: table.records() for table in self.tables}
        headline = {"headline": list(self.headline)} if self.headline else {}
        return {"title": self.title, **headline, **self.facts, "tables": tables, "notes": list(self.notes)}

    def table(self, name: str) -> SummaryTable:
        """Return one of the tables.

        Parameters
        ----------
        name : str
            Its key in `to_dict`, such as "coefficients", or the title that is shown above it.

        Returns
        -------
        SummaryTable
            The table, which has `to_pandas`, `to_markdown` and `to_latex`.
        """
        for table in self.tables:
            if name in (table.key, table.title):
                return table
        keys = [table.key for table in self.tables]
        advice = suggestion(str(name), keys, "tables") if keys else "It has no tables."
        raise OptionError(f"The summary has no table {name!r}. {advice}")

    def to_pandas(self) -> dict[str, "pd.DataFrame"]:
        """Return the facts and the tables as DataFrames, at full precision.

        Returns
        -------
        dict of str to DataFrame
            Each table under its key, and under "facts" one row with a column for each fact.
        """
        facts = SummaryTable("facts", tuple(self.facts), [tuple(self.facts.values())], labels=self.labels)
        return {table.key: table.to_pandas() for table in (facts, *self.tables)}

    def to_markdown(self) -> str:
        """Write the whole summary as Markdown.

        Returns
        -------
        str
            A heading, the facts and the tables as pipe tables, and the notes.
        """
        parts = [f"### {markdown_text(printable(self.title))}", *map(markdown_paragraph, self._shown_headline)]
        parts.append(self._shown_facts().as_markdown())
        for table in self.tables:
            parts += [f"#### {markdown_text(printable(table.title))}", table.to_markdown()]
        return _paragraphs([*parts, *map(markdown_paragraph, self._shown_notes)])

    def to_latex(self) -> str:
        """Write the whole summary as LaTeX.

        Returns
        -------
        str
            A part of a document, with unnumbered headings. It needs the package booktabs.
        """
        parts = [rf"\subsection*{{{latex_text(printable(self.title))}}}", *map(latex_text, self._shown_headline)]
        parts.append(self._shown_facts().as_latex())
        for table in self.tables:
            parts += [rf"\subsubsection*{{{latex_text(printable(table.title))}}}", table.to_latex()]
        notes = [rf"\medskip\noindent {latex_text(note)}" for note in self._shown_notes]
        return _paragraphs([*parts, *notes])

    @property
    def _shown_headline(self) -> list[str]:
        return list(map(printable, self.headline))

    @property
    def _shown_notes(self) -> list[str]:
        return [printable(note) for note in self.notes if note not in self.headline]

    def _shown_facts(self, hidden: Collection[str] = ()) -> TextTable:
        rows = []
        for key, value in self.facts.items():
            if value is not None and key not in hidden:
                text = formatted(key, value)
                rows.append([label_of(key, self.labels), text if isinstance(value, str) else NumberText(text)])
                if key == "link":
                    rows.append(["Scale of estimates", printable(scale_of_estimates(self.facts))])
        return TextTable([], rows, [False, False] if rows else [])

    def __repr__(self) -> str:
        body = [self._shown_facts().as_text(), *map(str, self.tables)]
        return _paragraphs([self.title, *self._shown_headline, *body, *self._shown_notes])

    def _repr_html_(self) -> str:
        tables = "".join(table._repr_html_() for table in self.tables)
        headline, notes = (
            "".join(f"<p>{html_text(text)}</p>" for text in texts)
            for texts in (self._shown_headline, self._shown_notes)
        )
        return f"<div><h3>{html_text(self.title)}</h3>{headline}{self._shown_facts().as_html()}{tables}{notes}</div>"


def _paragraphs(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts))


class Reported(ABC):
    """A result that shows as its summary."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
