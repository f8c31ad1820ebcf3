"""Which rows a fit uses. A row is left out if it has a weight of 0 or no trials, or if it is incomplete."""

import warnings
from typing import NamedTuple

import numpy as np

from islay.data.columns import Columns
from islay.design.handling import Handling
from islay.design.response import RawResponse
from islay.errors import DataError, IslayWarning, counted, listing

_NOTABLE_DROPPED_FRACTION = 0.1
_MAX_NAMED_COLUMNS = 5
_STACK_LEVEL_OF_FIT = 6  # makes the warning point at the user's call of `fit`


class RowTally(NamedTuple):
    """The numbers of rows that were given, that have a weight of 0, and that are used.

    `n_missing` counts each column's missing values. It is filled in only under missing="drop", where they cost rows.
    """

    n_given: int
    n_zero_weight: int
    n_used: int
    n_missing: dict[str, int]

    @property
    def n_incomplete(self) -> int:
        return self.n_given - self.n_zero_weight - self.n_used

    def merge(self, other: "RowTally") -> "RowTally":
        """Return the tally of two partitions together."""
        names = self.n_missing | other.n_missing
        return RowTally(
            self.n_given + other.n_given,
            self.n_zero_weight + other.n_zero_weight,
            self.n_used + other.n_used,
            {name: self.n_missing.get(name, 0) + other.n_missing.get(name, 0) for name in names},
        )

    def require_rows(self) -> None:
        """Raise an error that gives the cause if no row is left."""
        if self.n_used:
            return
        if self.n_missing:
            raise DataError(f"With missing='drop' no row is left of {self.n_incomplete:,}. {self._advice()}")
        raise DataError("No row is left: in every one the response is missing, or the weight is missing or 0.")

    def dropped_rows_notes(self, warns: bool) -> tuple[str, ...]:
        """Return a note for the summary if missing="drop" cost many rows, and warn if it cost most of them."""
        n_rows = self.n_used + self.n_incomplete
        if not self.n_missing or self.n_incomplete <= _NOTABLE_DROPPED_FRACTION * n_rows:
            return ()
        note = (
            f"missing='drop' kept only {self.n_used:,} of {counted(n_rows, 'row')} ({self.n_used / n_rows:.0%}). "
            f"{self._advice()}"
        )
        if warns and self.n_incomplete > self.n_used:
            warnings.warn(note, IslayWarning, stacklevel=_STACK_LEVEL_OF_FIT)
        return (note,)

    def _advice(self) -> str:
        names = sorted(self.n_missing, key=lambda name: -self.n_missing[name])[:_MAX_NAMED_COLUMNS]
        emptiest = ", ".join(f"{listing([name])} ({self.n_missing[name]:,} missing)" for name in names)
        return f"The emptiest columns are {emptiest}. Leave them out, or use missing='impute' (--missing impute)."


def select_rows(
    columns: Columns, response: RawResponse, weights: np.ndarray, handling: Handling
) -> tuple[np.ndarray, RowTally]:
    """Return a mask of the rows to use, and their tally.

    Under missing="raise" an incomplete row is kept, so that the caller can report it as an error.
    """
    keep = has_weight = weights != 0 if response.trials is None else (weights != 0) & (response.trials != 0)
    n_used = n_weighted = int(np.count_nonzero(has_weight))
    n_missing = {}
    if handling.missing != "raise":
        keep = has_weight & handling.complete_rows(columns, response.complete_rows() & ~np.isnan(weights))
        n_used = int(np.count_nonzero(keep))
        if handling.missing == "drop" and n_used < n_weighted:
            n_missing = {name: len(rows) for name, rows in columns.take(has_weight).missing_rows()}
    return keep, RowTally(len(keep), len(keep) - n_weighted, n_used, n_missing)
