"""DataFrames that are shown and exported by the rules of a summary's tables."""

import html
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from islay.errors import OptionError
from islay.reporting.digits import DIGITS
from islay.reporting.table import SummaryTable
from islay.reporting.text import printable

NOTES_ATTR = "islay_notes"
_MAX_DIGITS = 15


class ReportFrame(pd.DataFrame):
    """A DataFrame that shows and exports as a summary's table does. What is computed from it is a plain DataFrame."""

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences that are shown below the table."""
        return tuple(self.attrs.get(NOTES_ATTR, ()))

    def __repr__(self) -> str:
        return "\n\n".join([repr(SummaryTable.from_pandas(self)), *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        notes = (f"<p>{html.escape(note)}</p>" for note in self.notes)
        return "\n".join([SummaryTable.from_pandas(self)._repr_html_(), *notes])

    def to_markdown(self, *arguments: Any, **options: Any) -> Any:
        """Do as `islay.to_markdown`, or with any of pandas' arguments as pandas does."""
        return (
            super().to_markdown(*arguments, **options)
            if _are_for_pandas(arguments, options)
            else to_markdown(self, **options)
        )

    def to_latex(self, *arguments: Any, **options: Any) -> Any:
        """Do as `islay.to_latex`, or with any of pandas' arguments as pandas does."""
        return (
            super().to_latex(*arguments, **options)
            if _are_for_pandas(arguments, options)
            else to_latex(self, **options)
        )


def _are_for_pandas(arguments: tuple[Any, ...], options: Mapping[str, Any]) -> bool:
    return bool(arguments or options.keys() - {"digits", "labels"})


def _table(frame: pd.DataFrame, digits: int, labels: Mapping[str, str] | None) -> SummaryTable:
    if isinstance(digits, bool) or digits not in range(1, _MAX_DIGITS + 1):
        raise OptionError(f"digits must be a whole number from 1 to {_MAX_DIGITS}, not {digits!r}.")
    return replace(SummaryTable.from_pandas(frame, labels), digits=int(digits))


def to_markdown(frame: pd.DataFrame, *, digits: int = DIGITS, labels: Mapping[str, str] | None = None) -> str:
    """Write a DataFrame as Markdown, rounded and headed as in a summary.

    Parameters
    ----------
    frame : DataFrame
        A table, such as that of `coefficient_table` or `anova`. Its index is written too, unless that is only the
        rows' numbers.
    digits : int, default=4
        The significant digits. A column called `p_value` has three, and deviances and AICs have at least five.
    labels : dict, default=None
        Headings, by the names of the columns.

    Returns
    -------
    str
        A pipe table, without the columns that are empty.

    Examples
    --------
    >>> import islay, pandas
    >>> print(islay.to_markdown(pandas.DataFrame({"term": ["dose"], "estimate": [1.168981], "p_value": [0.0]})))
    | Term | Estimate | p-value |
    | :--- | -------: | ------: |
    | dose |    1.169 |  <2e-16 |
    """
    return _table(frame, digits, labels).to_markdown()


def to_latex(frame: pd.DataFrame, *, digits: int = DIGITS, labels: Mapping[str, str] | None = None) -> str:
    r"""Write a DataFrame as LaTeX, rounded and headed as in a summary.

    Parameters
    ----------
    frame : DataFrame
        A table, such as that of `coefficient_table` or `anova`. Its index is written too, unless that is only the
        rows' numbers.
    digits : int, default=4
        The significant digits. A column called `p_value` has three, and deviances and AICs have at least five.
    labels : dict, default=None
        Headings, by the names of the columns.

    Returns
    -------
    str
        A ``tabular`` environment, without the columns that are empty. It needs the package booktabs.

    Examples
    --------
    >>> import islay, pandas
    >>> print(islay.to_latex(pandas.DataFrame({"term": ["log_dose"], "estimate": [1.168981]})))
    \begin{tabular}{lr}
    \toprule
    Term      & Estimate \\
    \midrule
    log\_dose &  $1.169$ \\
    \bottomrule
    \end{tabular}
    """
    return _table(frame, digits, labels).to_latex()
