"""`islay predict`, a piece of the table at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from islay.cli.reading import read_pieces, wanted_by
from islay.data.files.pieces import Piece, conformed
from islay.data.table import as_table
from islay.errors import DataError, OptionError
from islay.runtime.cluster import results_on
from islay.runtime.job import lone_job, slices


@dataclass(frozen=True)
class Wanted:
    """`interval` holds the arguments of `predict_interval`."""

    estimator: Any
    proba: bool
    terms: bool
    interval: dict[str, Any] | None

    def __post_init__(self) -> None:
        estimator, name = self.estimator, type(self.estimator).__name__
        if self.proba and not hasattr(estimator, "predict_proba"):
            remedy = " Fit it with --set probability=True." if "probability" in estimator.get_params() else ""
            raise OptionError(f"This {name} gives no probabilities.{remedy}")
        if self.interval is not None and not hasattr(estimator, "predict_interval"):
            raise OptionError(
                f"This {name} gives no intervals. Linear and logistic models, GAMs and regression forests do."
            )
        if self.interval is not None and "kind" in self.interval and estimator._classifies:
            raise OptionError("--prediction is for a regression. A class has an interval for its probability only.")
        if self.terms and not hasattr(estimator, "predict_terms"):
            raise OptionError("--terms is for a GAM.")

    def of(self, frame: Any, first_row: int = 0) -> dict[str, np.ndarray]:
        """The result's columns by name."""
        estimator, classes, table = self.estimator, self.estimator._fitted.design.response.classes, as_table(frame)
        table.first_row = first_row
        columns = {"prediction": estimator.predict(table)}
        if self.proba and classes is not None:
            chances = estimator.predict_proba(table)
            columns |= {f"probability_{classes.names[k]}": chances[:, k] for k in classes.display_order}
        if self.interval is not None:
            bounds = estimator.predict_interval(table, **self.interval)
            if classes is None:  # the fit is the prediction, and so is the link unless it is a logarithm
                is_logged = estimator.get_params().get("family", "gaussian") != "gaussian"
                bounds = bounds.drop(columns=["fit"] if is_logged else ["fit", "link"], errors="ignore")
            columns |= {name: values.to_numpy() for name, values in bounds.items()}
        if self.terms:
            columns |= {f"term_{name}": values.to_numpy() for name, values in estimator.predict_terms(table).items()}
        return columns


def predict_pieces(wanted: Wanted, data: str, reading: dict[str, Any], client: Any) -> Iterator[dict[str, np.ndarray]]:
    pieces, rows = read_pieces(data, *wanted_by(wanted.estimator._fitted.design, reading)), 0
    for frame in pieces if client is None else [pieces.first]:
        if len(frame):
            yield wanted.of(frame, rows)
        rows += len(frame)
    if client is None:
        return
    outline, rest = pieces.first[:0], pieces.pieces[1:]

    def on_worker(piece: Piece) -> dict[str, np.ndarray] | None:
        with lone_job().hosting():
            frame = conformed(piece, outline)
            try:
                return wanted.of(frame) if len(frame) else None
            except DataError as error:
                raise piece.options.error(f"in a piece of it: {error}") from None

    # A few pieces a thread at once, so that finished ones do not pile up.
    for some in slices(len(rest), 4 * sum(client.nthreads().values())):
        yield from filter(None, results_on(client, on_worker, rest[some], lambda: None))
