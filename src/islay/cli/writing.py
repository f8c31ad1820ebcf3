"""The files that commands write."""

import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from islay.cli.terminal import say
from islay.data.columns import level_text
from islay.data.files.pieces import files_in
from islay.data.output import whole_file
from islay.errors import OptionError
from islay.results.summary import number
from islay.results.text import printable

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_BINARY_DATA_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".gz")
_DATA_SUFFIXES = (".csv", ".tsv", ".txt", *_BINARY_DATA_SUFFIXES)
_PLAIN_NUMBER = re.compile(r"[+-][0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?")


def check_outputs(
    inputs: Sequence[str | Path],
    model: Path | None = None,
    figure: Path | None = None,
    table: Path | None = None,
    page: Path | None = None,
) -> None:
    """Refuse a mistaken path before any work is spent on it."""
    if figure is not None and figure.suffix.lower() not in _FIGURE_SUFFIXES:
        raise OptionError(f"Cannot draw to {str(figure)!r}. End the name in {', '.join(_FIGURE_SUFFIXES)}.")
    if page is not None and page.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"A report is a web page, and cannot be called {str(page)!r}. End the name in .html.")
    if table is not None and table.suffix.lower() in (*_BINARY_DATA_SUFFIXES, ".zip", ".islay"):
        raise OptionError(f"Predictions are written as CSV, not {table.suffix}. End the name in .csv or .tsv.")
    if model is not None and model.suffix.lower() in (*_DATA_SUFFIXES, *_FIGURE_SUFFIXES):
        raise OptionError(f"A model saved as {str(model)!r} would overwrite or pass for data. End the name in .islay.")
    taken = [file for path in inputs for file in files_in(str(path))]
    for output in filter(None, (model, figure, table, page)):
        try:
            is_taken = any(_same_file(output, other) for other in taken)
            is_writable = output.resolve().parent.is_dir() and not output.is_dir()
        except (OSError, RuntimeError) as error:
            raise OptionError(f"Cannot write {str(output)!r}: {error}.") from None
        if is_taken:
            raise OptionError(f"Writing {str(output)!r} would overwrite a file of this command. Choose another name.")
        if not is_writable:
            raise OptionError(f"Cannot write {str(output)!r}: it is a folder, or its folder does not exist.")
        taken.append(output)


def _same_file(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()


def render(figure: Any, path: Path) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower())
    return image.getvalue()


def write(path: Path, content: bytes, what: str) -> None:
    with whole_file(path) as stream:
        stream.write(content)
    say(f"Saved the {what} to {path}")


def write_results(model: Any, model_path: Path | None, draw: Callable[[], Any], figure_path: Path | None) -> None:
    """The figure is drawn first, so that a mistake in it leaves both files as they were."""
    image = None if figure_path is None else render(draw(), figure_path)
    if model_path is not None:
        model.save(model_path)
        say(f"Saved the model to {model_path}")
    if figure_path is not None and image is not None:
        write(figure_path, image, "figure")


def write_tables(parts: Iterator[dict[str, np.ndarray]], path: Path | None, as_json: bool) -> None:
    """Each part goes out as it comes. A file takes its place only once it is whole."""
    separator = "\t" if path is not None and path.suffix.lower() == ".tsv" else ","
    texts = [_json(parts)] if as_json else (_delimited(part, separator, not place) for place, part in enumerate(parts))
    if path is not None:
        with whole_file(path) as stream:
            stream.writelines(text.encode() for text in texts)
        say(f"Saved the predictions to {path}")
        return
    for text in texts:
        rest = memoryview(("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text).encode())
        while rest:  # an unbuffered stream may take only a part, and say nothing of why
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.flush()


def _json(parts: Iterator[dict[str, np.ndarray]]) -> str:
    columns: dict[str, list[Any]] = {}
    for part in parts:
        for name, values in part.items():
            columns.setdefault(name, []).extend(number(v) if isinstance(v, float) else v for v in values.tolist())
    return json.dumps(columns) + "\n"


def _delimited(columns: dict[str, np.ndarray], separator: str, with_header: bool) -> str:
    cells, text = [], io.StringIO()
    for values in columns.values():
        if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values == values.round()).all()):
            cells.append(
                (np.where(np.isnan(values), np.array(None), values) if np.isnan(values).any() else values).tolist()
            )
        else:
            codes, labels = pd.factorize(values)
            cells.append(np.array([_as_text(level_text(label)) for label in labels], dtype=object)[codes].tolist())
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows([columns] if with_header else [])
    writer.writerows(zip(*cells, strict=True))
    return text.getvalue()


def _as_text(label: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    is_formula = len(label) > 1 and label.lstrip().startswith(("=", "+", "-", "@"))
    return "'" + label if is_formula and not _PLAIN_NUMBER.fullmatch(label) else label
