"""The pieces of which a report's sections are made: paragraphs, tables, bars and images, ready for the template."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from islay.reporting.markup import TextTable
from islay.reporting.table import SummaryTable

_IMAGE_DPI = 160
_PIXELS_PER_INCH = 96
_MAX_PRINTED_WIDTH = 900  # a wider figure would shrink on paper until its labels were under 6 points

# A table that is wider than a printed page is cut into parts, each with the first column. Widths are in characters.
_PAGE_WIDTH = 88
_CELL_PADDING = 2
_MAX_WORD_WIDTH = 14  # a longer word may be broken
_MAX_PARTS = 3
_PHONE_WIDTH = 36


@dataclass(frozen=True)
class Paragraph:
    text: str
    kind = "paragraph"


@dataclass(frozen=True)
class Notes:
    title: str
    notes: Sequence[str]
    kind = "notes"


@dataclass(frozen=True)
class Facts:
    rows: Sequence[Sequence[str]]
    kind = "facts"


@dataclass(frozen=True)
class Bars:
    """Each bar has a name, the text of its value, and its length as a proportion of the longest."""

    title: str
    caption: str
    bars: Sequence[tuple[str, str, float]]
    kind = "bars"


@dataclass(frozen=True)
class Image:
    """A figure as a data URL. `width` is in CSS pixels."""

    title: str
    caption: str
    url: str
    width: int

    @property
    def is_legible_in_print(self) -> bool:
        return self.width <= _MAX_PRINTED_WIDTH

    @classmethod
    def of(cls, figure: Figure, title: str, caption: str = "") -> "Image":
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=_IMAGE_DPI)
        url = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
        return cls(title, caption, url, round(figure.get_figwidth() * _PIXELS_PER_INCH))


@dataclass(frozen=True)
class Images:
    """Figures side by side where there is room. One that `is_wide` scrolls, since it would be too small to read."""

    images: Sequence[Image]
    is_wide: bool = False
    kind = "images"


@dataclass(frozen=True)
class TablePart:
    cells: TextTable
    widths: list[int]

    @property
    def is_wider_than_a_phone(self) -> bool:
        return sum(self.widths) + _CELL_PADDING * len(self.widths) > _PHONE_WIDTH


@dataclass(frozen=True)
class Table:
    """`marked` is the index of a row to highlight, and `definitions` explain the headings."""

    title: str
    parts: list[TablePart]
    caption: str
    marked: int | None
    definitions: Mapping[str, str] = field(default_factory=dict)
    kind = "table"

    @classmethod
    def of(
        cls,
        table: SummaryTable,
        definitions: Mapping[str, str] | None = None,
        *,
        marked: int | None = None,
        max_rows: int = 30,
    ) -> "Table":
        """Round and cut a table. `definitions` are by the columns' keys, and those of other keys are passed over."""
        cells = table._text_table(max_rows)
        parts = _parts(cells)
        cuts = [f"{max_rows:,} of {len(table.rows):,} rows"] * (len(table.rows) > max_rows)
        if len(parts) > _MAX_PARTS:
            parts = parts[:_MAX_PARTS]
            cuts.append(f"{1 + sum(len(part.widths) - 1 for part in parts)} of {len(cells.headings):,} columns")
        defined = {
            heading: definitions[key]
            for key, heading in zip(table.columns, table.headings, strict=True)
            if definitions and key in definitions and heading in cells.headings
        }
        return cls(table.title, parts, f"These are the first {' and '.join(cuts)}." if cuts else "", marked, defined)


Block = Paragraph | Notes | Facts | Bars | Images | Table


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]


def _parts(cells: TextTable) -> list[TablePart]:
    widths = [_column_width(cells, index) for index in range(len(cells.headings))]
    groups = [[0]]
    for index in range(1, len(widths)):
        if sum(widths[each] + _CELL_PADDING for each in [*groups[-1], index]) > _PAGE_WIDTH:
            groups.append([0])
        groups[-1].append(index)
    return [TablePart(cells.take(group), [widths[index] for index in group]) for group in groups]


def _column_width(cells: TextTable, index: int) -> int:
    """Return the least width at which a column reads well. Text may wrap, and numbers may not."""
    # Capitals are wider than the digits by which a browser measures, and RMSE would be broken in two.
    longest_word = max((len(word) + 2 * word.isupper() for word in cells.headings[index].split()), default=0)
    longest_cell = max((len(row[index]) for row in cells.rows), default=0)
    if not cells.is_numeric[index]:
        longest_cell = min(longest_cell, _MAX_WORD_WIDTH + 2)
    return max(min(longest_word, _MAX_WORD_WIDTH), longest_cell)
