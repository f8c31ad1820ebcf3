"""CSV and other delimited text, from bytes to a grid: the encoding and the separator are detected here."""

import re
from collections import Counter
from itertools import islice

from islay.io.csv.whitespace import is_blank_separated, single_spaced
from islay.io.grid import HEAD_ROWS, CellGrid, normalize_text
from islay.io.layout.footnotes import has_note_label
from islay.io.options import BLANK, ReadOptions, option

SEPARATORS = "\t;|,"  # A tie goes to the one that is least likely to be part of a value.
_is_prose = re.compile(r"[^\t;|,]*[^\W\d] [^\W\d]+ [^\t;|,]*(?:[;,] [^\t;|,]*)*").fullmatch


def delimited_grid(content: bytes, options: ReadOptions) -> CellGrid:
    """Decode the bytes and find the rows. Titles and short lines are kept, for the search for the header to judge."""
    skip = options.skip or 0
    *above, text = normalize_text(_decode(content, options)).split("\n", min(skip, len(content)))
    if len(above) < skip or not text or text.isspace():
        raise options.error(f"nothing is left after {option('skip', skip)}." if skip else "the file is empty.")
    separator = options.sep or _separator([line[0] for line in islice(re.finditer(".+", text), HEAD_ROWS)], options)
    return (
        CellGrid.of(single_spaced(text), " ", options) if separator == BLANK else CellGrid.of(text, separator, options)
    )


def _decode(content: bytes, options: ReadOptions) -> str:
    if options.encoding:
        return _decode_as(content, options.encoding, options)
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text, used = decoded.unicode_markup, decoded.original_encoding
    if text is None or decoded.contains_replacement_characters or "\0" in text:
        raise options.error(
            "this is not CSV, Excel or Parquet, or its encoding is unusual. "
            f"If it is text, name the encoding, as in {option('encoding', 'utf-16-le')}."
        )
    if not str(used).startswith("utf"):
        options.warn(
            f"the text is not UTF-8, so {str(used).title()} was assumed. "
            f"If letters look wrong, name the encoding, as in {option('encoding', 'cp1250')}."
        )
    return text


def _decode_as(content: bytes, encoding: str, options: ReadOptions) -> str:
    try:
        text = content.decode(encoding)
    except UnicodeError:
        text = None
    # UTF-16 in the wrong byte order decodes without an error, but its line ends become other characters.
    if text is None or "\0" in text or (b"\n" in content and "\n" not in text and "\r" not in text):
        hint = " Without a byte-order mark, UTF-16 is 'utf-16-le' or 'utf-16-be'." if b"\0" in content else ""
        raise options.error(f"the text is not valid {encoding!r}. Correct --encoding (encoding=).{hint}")
    return text.removeprefix("\ufeff")


def _separator(lines: list[str], options: ReadOptions) -> str:
    """Return the mark that gives the header and the most lines with it the same number of fields."""
    lines = _above_notes(lines)
    unquoted = re.sub(r'"(?<![^\t;|,\n ]")(?:[^"]|"")*"', "", "\n".join(lines)).split("\n")

    def agreeing_lines(mark: str) -> int:
        return max(Counter(line.count(mark) for line in unquoted if mark in line).values(), default=0)

    best = max(SEPARATORS, key=agreeing_lines)
    counts = [line.count(best) for line in unquoted]
    return BLANK if is_blank_separated(lines, counts, options.named) else best


def _above_notes(lines: list[str]) -> list[str]:
    """Drop the notes below a short table, whose commas could outnumber its separators."""
    end = len(lines)
    while end and (_is_prose(lines[end - 1]) or has_note_label(lines[end - 1])):
        end -= 1
    return lines[:end] if end > 1 else lines
