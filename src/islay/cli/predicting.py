"""`islay predict`, which works through a table a piece at a time, so that memory does not grow with its rows.

A model may be able to predict rows that have missing values or unseen levels. The output can then flag those rows in
two columns, "missing" and "unseen", which name the predictors concerned. The option --marks controls this.
"""

import pickle
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.tasks import thresholded
from islay.cli.arguments import ReadingArguments
from islay.cli.dask_support import map_on_cluster
from islay.cli.fitted_model import FittedModel, HasIntervals, HasTerms
from islay.cli.reading import columns_for_model, read_pieces
from islay.cli.terminal import say
from islay.data.table import InputTable, as_table, without
from islay.design.inputs import require_columns
from islay.design.terms.unseen import averaged_message, find_unseen
from islay.errors import DataError, OptionError, UnseenLevelWarning, counted, listing
from islay.io.sources.pieces import Piece
from islay.runtime.job import slices

if TYPE_CHECKING:
    from distributed import Client

_FLAGS = ["missing", "unseen"]
_MAX_BUFFERED_BYTES = 64 << 20  # of results that wait for their header; more go to a temporary file
_MAX_PARSED_BYTES = 256 << 20  # pieces beyond this are parsed twice: for their types, and for their predictions
_PIECES_PER_THREAD = 4  # that are sent to a cluster at once, so that finished ones do not pile up
_MIN_ROWS_TO_EXPECT_TWO_CLASSES = 50


class PredictedPiece(NamedTuple):
    """A piece's output columns, its columns of flags, and each predictor's unseen levels."""

    table: pd.DataFrame
    flags: dict[str, np.ndarray]
    unseen_levels: dict[str, tuple[str, ...]]

    def n_flagged(self, flag: str) -> int:
        return int(np.count_nonzero(self.flags[flag] != ""))

    def output(self, with_flags: bool) -> pd.DataFrame:
        if with_flags and (clashes := [name for name in _FLAGS if name in self.table]):
            raise OptionError(f"--keep names {listing(clashes)}, which is also a column of marks. Give --no-marks.")
        return self.table.assign(**self.flags) if with_flags else self.table


@dataclass(frozen=True)
class PredictionRequest:
    """A model and the options of `islay predict`, which are checked against it."""

    model: FittedModel
    proba: bool
    terms: bool
    interval: dict[str, Any] | None  # the arguments of `predict_interval`
    keep: tuple[str, ...]
    threshold: float | None
    positive: str | None
    marks: bool | None  # None adds the flags only if some row needs them

    def __post_init__(self) -> None:
        model = self.model
        if (self.proba or self.threshold is not None) and not model.has_probabilities:
            remedy = " Fit it with --set probability=True." if "probability" in model.estimator.get_params() else ""
            raise OptionError(f"This {model.name} gives no probabilities.{remedy}")
        if self.interval is not None and not isinstance(model.estimator, HasIntervals):
            raise OptionError(
                f"This {model.name} gives no intervals. Linear and logistic models, GAMs, loess and regression "
                "forests do."
            )
        if self.interval is not None and "kind" in self.interval and model.classes is not None:
            raise OptionError("--prediction is for a regression. A class has an interval for its probability only.")
        if self.terms and not isinstance(model.estimator, HasTerms):
            raise OptionError("--terms is for a GAM.")
        if self.positive is not None and self.threshold is None:
            raise OptionError("--positive names the class that --threshold is for. Give a threshold too.")
        (options.PROBABILITY | options.NONE).enforce("--threshold", self.threshold)

    @property
    def may_need_flags(self) -> bool:
        return self.model.accepts_missing or self.model.accepts_unseen_levels

    def predict(self, frame: pd.DataFrame, first_row: int = 0) -> PredictedPiece:
        """Predict one piece. `first_row` is the number of rows before it, for messages."""
        predictors = frame if self.model.design.inputs.by_name else frame.drop(columns=list(self.keep))
        flags = {name: np.full(len(frame), "", object) for name in _FLAGS}
        unseen_levels = {}
        if not len(frame):
            outputs = self._output_columns(predictors, predictors)
        else:
            table = _quiet_table(predictors, first_row)
            outputs = self._output_columns(table, predictors)
            if self.may_need_flags:
                columns = self.model.read_predictors(table)
                unseen = find_unseen(self.model.design.encoding, columns)
                unseen_levels = {column.label: column.levels for column in unseen}
                _add_flags(flags["missing"], columns.missing_rows())
                _add_flags(flags["unseen"], ((column.label, column.positions - first_row) for column in unseen))
        if clashes := [name for name in self.keep if name in outputs]:
            raise OptionError(f"--keep names {listing(clashes)}, as the results do a column of their own. Rename it.")
        kept = {name: frame[name].array for name in self.keep}
        return PredictedPiece(pd.DataFrame(kept | outputs, copy=False), flags, unseen_levels)

    def _output_columns(self, table: InputTable | pd.DataFrame, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        model = self.model
        estimator, classes = model.estimator, model.classes
        columns = {}
        if classes is None or not (self.proba or self.threshold is not None):
            columns["prediction"] = estimator.predict(table)
        else:
            probabilities = model.probabilities(table)
            if self.threshold is None:
                columns["prediction"] = self._likeliest_classes(probabilities, frame)
            else:
                indices = thresholded(probabilities, model.positive_index(self.positive), self.threshold)
                columns["prediction"] = estimator.classes_[indices]
            if self.proba:
                columns |= {f"probability_{classes.names[k]}": probabilities[:, k] for k in classes.display_order}
        if self.interval is not None:
            intervals = estimator.predict_interval(table, **self.interval)
            if classes is None:  # these columns would repeat the prediction
                repeated = ["fit", "link"] if model.has_identity_link else ["fit"]
                intervals = intervals.drop(columns=repeated, errors="ignore")
            columns |= {name: values.to_numpy() for name, values in intervals.items()}
        if self.terms:
            columns |= {f"term_{name}": values.to_numpy() for name, values in estimator.predict_terms(table).items()}
        return columns

    def _likeliest_classes(self, probabilities: np.ndarray, frame: pd.DataFrame) -> np.ndarray:
        """Return what `predict` would. It runs only on rows whose probabilities tie, perhaps just by rounding."""
        estimator = self.model.estimator
        best = probabilities.argmax(axis=1)
        labels: np.ndarray = estimator.classes_[best]
        last_best = probabilities.shape[1] - 1 - probabilities[:, ::-1].argmax(axis=1)
        if len(tied := np.flatnonzero(best != last_best)):
            labels[tied] = estimator.predict(_quiet_table(frame.iloc[tied]))
        return labels


def _quiet_table(frame: pd.DataFrame, first_row: int = 0) -> InputTable:
    table = as_table(frame)
    table.first_row = first_row
    table.warns_of_unseen = False  # one warning is given at the end, for all the pieces
    return table


def _add_flags(flags: np.ndarray, rows_by_predictor: Iterable[tuple[str, np.ndarray]]) -> None:
    """Append each predictor's name to the flags of its rows."""
    for name, rows in rows_by_predictor:
        flags[rows] += np.where(flags[rows] == "", name, f", {name}").astype(object)


def predict_pieces(
    request: PredictionRequest, data: str, reading: ReadingArguments, client: "Client | None"
) -> Iterator[pd.DataFrame]:
    """Yield the output a piece at a time. A column of --keep is copied as it is written."""
    model = request.model
    if request.threshold is not None and model.classes is not None:
        positive = model.classes.names[model.positive_index(request.positive)]
        say(f"Predicting {positive!r} where its probability is above {request.threshold:g}.")
    may_hide_rare_classes = model.has_probabilities and not request.proba and request.threshold is None
    pieces = _with_final_messages(_read_and_predict(request, data, reading, client), may_hide_rare_classes)
    if request.may_need_flags and request.marks is None:
        return _with_flags_if_needed(pieces)
    return (piece.output(bool(request.marks)) for piece in pieces)


def _read_and_predict(
    request: PredictionRequest, data: str, reading: ReadingArguments, client: "Client | None"
) -> Iterator[PredictedPiece]:
    """Predict every piece here, or with a `client` the first here and the others on its cluster."""
    design = request.model.design
    typed = [*(design.inputs.names or ()), *reading.get("numeric", ()), *reading.get("text", ())]
    reading = {
        "totals": "keep",  # a total gets a result like any other row, so that the results line up with the file
        **reading,
        "copied": without(request.keep, typed),
        # A spreadsheet may leave empty rows below a table. They must not stop a model that cannot take them.
        "empty_rows": "all" if request.model.accepts_missing else "within",
    }
    keep_parsed = None if client else lambda n_bytes, _: n_bytes <= _MAX_PARSED_BYTES
    pieces = read_pieces(data, *columns_for_model(design, reading, request.keep), keep_parsed)
    require_columns(request.keep, as_table(pieces.first.reindex([0])), OptionError, "--keep names")
    n_rows = 0
    for frame in pieces if client is None else [pieces.first]:
        if len(frame) or not n_rows:
            yield request.predict(frame, n_rows)
        n_rows += len(frame)
    if client is None:
        return
    types = pieces.types
    remaining = pieces.pieces[1:]

    def predict_on_worker(piece: Piece) -> PredictedPiece | None:
        frame = piece.read(types)
        try:
            return request.predict(frame) if len(frame) else None
        except DataError as error:
            raise piece.options.error(f"in a piece of it: {error}") from None

    for batch in slices(len(remaining), _PIECES_PER_THREAD * sum(client.nthreads().values())):
        yield from filter(None, map_on_cluster(client, predict_on_worker, remaining[batch]))


def _with_final_messages(pieces: Iterator[PredictedPiece], may_hide_rare_classes: bool) -> Iterator[PredictedPiece]:
    """Pass the pieces on, and after the last report their missing values and unseen levels, once for them all."""
    n_rows = 0
    n_flagged = dict.fromkeys(_FLAGS, 0)
    unseen_levels: dict[str, Any] = {}
    predicted_classes = set()
    for piece in pieces:
        if may_hide_rare_classes:
            predicted_classes.update(piece.table["prediction"].unique())
        n_rows += len(piece.table)
        for flag in _FLAGS:
            n_flagged[flag] += piece.n_flagged(flag)
        for predictor, levels in piece.unseen_levels.items():
            unseen_levels.setdefault(predictor, {}).update(dict.fromkeys(levels))
        yield piece
    if n_flagged["missing"]:
        say(f"{counted(n_flagged['missing'], 'row')} had a missing value, and still got a prediction.")
    if len(predicted_classes) == 1 and n_rows >= _MIN_ROWS_TO_EXPECT_TWO_CLASSES:
        only_class = listing(predicted_classes)
        say(f"{only_class} is the likeliest class in every row. --proba and --threshold find the rarer ones.")
    if unseen_levels:
        warnings.warn(averaged_message(unseen_levels, n_flagged["unseen"]), UnseenLevelWarning, stacklevel=1)


def _with_flags_if_needed(pieces: Iterator[PredictedPiece]) -> Iterator[pd.DataFrame]:
    """Add the flags only if some row has one. The header depends on that, so pieces are buffered until it is known."""
    # Pickle is safe here, unlike in a model file: the buffer has no name, and only this process writes and reads it.
    with SpooledTemporaryFile(_MAX_BUFFERED_BYTES) as buffer:
        n_buffered = 0
        has_flags = False
        for piece in pieces:
            pickle.dump(piece, buffer)
            n_buffered += 1
            if has_flags := any(map(piece.n_flagged, _FLAGS)):
                break
        buffer.seek(0)
        for piece in chain((pickle.load(buffer) for _ in range(n_buffered)), pieces):
            yield piece.output(has_flags)
