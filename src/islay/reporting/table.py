"""A table of a summary, and the ways to show and export it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from islay.errors import InputTypeError
from islay.reporting.digits import DIGITS, formatted_rows
from islay.reporting.labels import LABELS_ATTR, label_of
from islay.reporting.markup import TextTable, html_text
from islay.reporting.text import Cell, printable

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS_SHOWN = 50


@dataclass(frozen=True, repr=False)
class SummaryTable:
    """A table of a summary, as `Summary.table` returns it.

    It shows as text in a terminal and as HTML in a notebook. There, and in Markdown and LaTeX, numbers are rounded and
    empty columns are left out.

    Attributes
    ----------
    key : str
        The table's name in its summary.
    columns : tuple of str
        The columns' keys, up to `names_from`.
    rows : list of tuple
        The cells at full precision. An empty one is None.
    names_from : int or None
        The first column that is headed by a user's own name, such as a class.
    digits : int
        The significant digits that are shown. Numbers that are read by their differences get more.
    labels : dict
        The words that are shown for the table's key and its columns' keys.
    title : str
        The words that are shown above the table.
    headings : list of str
        The words that are shown above each column.

    Examples
    --------
    >>> import islay
    >>> summary = islay.LinearRegression("progression ~ bmi").fit(islay.read_table("example:diabetes")).summary()
    >>> summary.table("coefficients")
    Coefficients
    Term         Estimate  Std. error  t value   p-value    2.5%   97.5%
    (Intercept)    -117.8       18.02   -6.536  1.75e-10  -153.2  -82.36
    bmi             10.23      0.6738    15.19    <2e-16   8.909   11.56
    """

    key: str
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    names_from: int | None = None
    digits: int = DIGITS
    labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_pandas(cls, frame: "pd.DataFrame", labels: Mapping[str, str] | None = None) -> "SummaryTable":
        """Make a table from a DataFrame, such as that of `coefficient_table`.

        Parameters
        ----------
        frame : DataFrame
            The cells. Its index becomes the first columns, unless that is only the rows' numbers.
        labels : dict, default=None
            Headings, by the names of the columns.

        Returns
        -------
        SummaryTable
            The table, which has no title.
        """
        import pandas as pd

        if not isinstance(frame, pd.DataFrame):
            raise InputTypeError(f"The table must be a pandas DataFrame, not a {type(frame).__name__}.")
        index = frame.index
        is_numbering = index.names == [None] and pd.api.types.is_integer_dtype(index)
        levels = [] if is_numbering else [index.get_level_values(level) for level in range(index.nlevels)]
        columns = [*levels, *(column for _, column in frame.items())]
        names = ["" if column.name is None else _name(column.name) for column in columns]
        cells = [
            [None if is_missing else _cell(value) for value, is_missing in zip(column, column.isna(), strict=True)]
            for column in columns
        ]
        all_labels = {**frame.attrs.get(LABELS_ATTR, {}), **(labels or {})}
        return cls("", tuple(names), list(zip(*cells, strict=True)), labels=all_labels)

    @property
    def title(self) -> str:
        return label_of(self.key, self.labels)

    @property
    def headings(self) -> list[str]:
        keys = self.columns[: self.names_from]
        return [*(label_of(key, self.labels) for key in keys), *self.columns[len(keys) :]]

    def records(self) -> list[dict[str, Cell]]:
        """Return the rows as data that is ready for JSON.

        Returns
        -------
        list of dict
            Each row's cells, by their columns' keys.
        """
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def to_pandas(self) -> "pd.DataFrame":
        """Return every row and column, at full precision.

        Returns
        -------
        DataFrame
            The columns are named by their keys, and a number that is absent is NaN.
        """
        import pandas as pd

        rows = [[math.nan if cell is None else cell for cell in row] for row in self.rows]
        frame = pd.DataFrame(rows, columns=list(self.columns))
        frame.attrs[LABELS_ATTR] = dict(zip(self.columns, self.headings, strict=True))
        return frame

    def to_markdown(self) -> str:
        """Write every row as Markdown.

        Returns
        -------
        str
            A pipe table, as GitHub, Jupyter and Pandoc read it.
        """
        return self._text_table().as_markdown()

    def to_latex(self) -> str:
        """Write every row as LaTeX.

        Returns
        -------
        str
            A ``tabular`` environment, which needs the package booktabs.
        """
        return self._text_table().as_latex()

    def _text_table(self, max_rows: int | None = None) -> TextTable:
        rows, keys = self.rows[:max_rows], self.columns[: self.names_from]
        texts = formatted_rows([*keys, *[""] * (len(self.columns) - len(keys))], rows, self.digits)
        kept = [index for index in range(len(self.columns)) if not rows or any(row[index] for row in texts)]
        headings = self.headings
        return TextTable(
            [printable(headings[index]) for index in kept],
            [[row[index] for index in kept] for row in texts],
            [not any(isinstance(row[index], str) for row in rows) for index in kept],
        )

    def _shown(self) -> TextTable:
        return self._text_table(MAX_ROWS_SHOWN)

    def _caption(self) -> str:
        cut = f" (the first {MAX_ROWS_SHOWN} of {len(self.rows):,})" if len(self.rows) > MAX_ROWS_SHOWN else ""
        return printable(self.title + cut).strip()

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self._caption(), self._shown().as_text()]))

    def _repr_html_(self) -> str:
        caption = self._caption()
        return (f"<h4>{html_text(caption)}</h4>" if caption else "") + self._shown().as_html()


def _name(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def _cell(value: Any) -> Cell:
    import numpy as np

    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return str(value)
