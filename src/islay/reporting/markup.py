"""Writing a table's text for a terminal, as HTML, as Markdown and as LaTeX. Users' text stays text in each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from rich.cells import cell_len

# A number as `digits` writes it. Such a cell needs no escapes, and LaTeX sets it as mathematics.
_NUMBER = re.compile(r"(?P<mantissa><?-?[\d,.]+)(?:e(?P<exponent>[+-]\d+))?")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]|~$#^@]")
_MARKDOWN_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?=\s|-|$)")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would be read as arguments of the line break before it.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "≤": r"$\le$",
        "≥": r"$\ge$",
    }
)


@dataclass(frozen=True)
class TextTable:
    """A table's cells as printable text. A summary's facts have no `headings`."""

    headings: list[str]
    rows: list[list[str]]
    is_numeric: list[bool]

    def take(self, columns: list[int]) -> "TextTable":
        headings, *rows = ([row[index] for index in columns] for row in [self.headings, *self.rows])
        return TextTable(headings, rows, [self.is_numeric[index] for index in columns])

    def as_text(self) -> str:
        rows = [self.headings, *self.rows] if self.headings else self.rows
        return "\n".join("  ".join(row).rstrip() for row in self._padded(rows))

    def as_html(self) -> str:
        def row_of(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html_text(cell)}</{tag}>" for cell in cells) + "</tr>"

        head = f"<thead>{row_of(self.headings, 'th')}</thead>" if self.headings else ""
        return f"<table>{head}<tbody>{''.join(row_of(row, 'td') for row in self.rows)}</tbody></table>"

    def as_markdown(self) -> str:
        if not self.is_numeric:
            return ""
        headings = list(map(markdown_text, self.headings)) or [""] * len(self.is_numeric)
        body = [
            [cell if is_number else markdown_text(cell) for cell, is_number in self._marked(row)] for row in self.rows
        ]
        head, rule, *body = self._padded([headings, ["---"] * len(headings), *body])
        dashes = ["-" * (len(cell) - 1) for cell in rule]
        rule = [f"{line}:" if right else f":{line}" for line, right in zip(dashes, self.is_numeric, strict=True)]
        return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body])

    def as_latex(self) -> str:
        if not self.is_numeric:
            return ""
        rows = [
            [_latex_number(cell) if is_number else latex_text(cell) for cell, is_number in self._marked(row)]
            for row in self.rows
        ]
        if self.headings:
            rows.insert(0, list(map(latex_text, self.headings)))
        lines = [" & ".join(row) + r" \\" for row in self._padded(rows)]
        if self.headings:
            lines.insert(1, r"\midrule")
        alignment = "".join("r" if right else "l" for right in self.is_numeric)
        return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", *lines, r"\bottomrule", r"\end{tabular}"])

    def _marked(self, row: list[str]) -> Iterator[tuple[str, bool]]:
        """Yield each cell, and whether it is a number. In a column of text, a level such as 1e5 is not one."""
        for cell, is_numeric in zip(row, self.is_numeric, strict=True):
            yield cell, (is_numeric or isinstance(cell, NumberText)) and bool(_NUMBER.fullmatch(cell))

    def _padded(self, rows: list[list[str]]) -> list[list[str]]:
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

        def pad(text: str, width: int, right: bool) -> str:
            spaces = " " * (width - cell_len(text))
            return spaces + text if right else text + spaces

        return [list(map(pad, row, widths, self.is_numeric)) for row in rows]


class NumberText(str):
    """The text of a number that stands in a column of text, as a summary's facts do."""


def _with_indent(text: str, space: str) -> str:
    """Keep leading spaces, by which a tree's table shows the depth of each node."""
    stripped = text.lstrip(" ")
    return space * (len(text) - len(stripped)) + stripped


def html_text(text: str) -> str:
    # Notebooks typeset what stands between two dollar signs, unless an element parts them.
    return escape(text).replace("$", "<span>$</span>")


def markdown_text(text: str) -> str:
    return _with_indent(_MARKDOWN_SPECIAL.sub(r"\\\g<0>", escape(text, quote=False)), "&nbsp;")


def markdown_paragraph(text: str) -> str:
    return _MARKDOWN_LIST_MARKER.sub(r"\1\\\2", markdown_text(text))


def latex_text(text: str) -> str:
    without_ligatures = re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(_LATEX_ESCAPES))
    return _with_indent(without_ligatures, "~")


def _latex_number(text: str) -> str:
    mantissa, _, exponent = text.replace(",", "{,}").partition("e")
    return rf"${mantissa} \times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"
