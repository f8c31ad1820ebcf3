"""A model's outputs for some rows, after one or two of their columns are given other values.

The values are set in the table's own columns, before a formula encodes them, so every term that uses a predictor moves
with it. A model's outputs are its mean response, its probabilities or, if it has none, its scores of the classes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from islay.data.columns import Columns, Factor
from islay.design.design import Design
from islay.runtime.job import Job, slices

_BLOCK_VALUES = 1_000_000
_MAX_BLOCK_ROWS = 50_000
_MAX_ENCODED_VALUES = 50_000_000  # a larger design matrix is not held whole


@dataclass(frozen=True)
class Variations:
    """Predicts each changed row afresh, which suits any model. Subclasses use what they know of theirs.

    `predict` gives the outputs of some rows, of the shape (n_rows, n_outputs).
    """

    design: Design
    rows: Columns
    predict: Callable[[Columns], np.ndarray]
    job: Job

    @cached_property
    def outputs(self) -> np.ndarray:
        """The outputs of the rows as they are."""
        return self._predicted(self.rows)

    def at(self, names: Sequence[str], points: Columns) -> np.ndarray:
        """Give every row the named values of each point, and return outputs of shape (n_points, n_rows, n_outputs)."""
        donors, rows = np.divmod(np.arange(len(points) * len(self.rows)), len(self.rows))
        return self._of_pairs(names, rows, points, donors).reshape(len(points), len(self.rows), -1)

    def shuffled(self, names: Sequence[str], donors: np.ndarray) -> list[np.ndarray]:
        """Return outputs of shape (n_repeats, n_rows, n_outputs) for each predictor in turn.

        In repeat r, row i takes that predictor's value from the row ``donors[r, i]``.
        """
        return self.job.map(lambda name: self._shuffled(name, donors), names)

    def _shuffled(self, name: str, donors: np.ndarray) -> np.ndarray:
        """A row that keeps its value is not predicted again, and one that gets a value twice is predicted once."""
        holders, codes = self.distinct_values(name)
        outputs = np.tile(self.outputs, (len(donors), 1, 1))
        repeats, rows = np.nonzero(codes[donors] != codes)
        if len(rows):
            pairs, pair_of = np.unique(rows * len(holders) + codes[donors[repeats, rows]], return_inverse=True)
            changed, new_codes = np.divmod(pairs, len(holders))
            outputs[repeats, rows] = self._of_pairs([name], changed, self.rows, holders[new_codes])[pair_of]
        return outputs

    def distinct_values(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a row that holds each of a predictor's values, and the index of each row's value among them."""
        values = self.rows[name]
        return np.unique(
            values.codes if isinstance(values, Factor) else values, return_index=True, return_inverse=True
        )[1:]

    def _of_pairs(self, names: Sequence[str], rows: np.ndarray, source: Columns, donors: np.ndarray) -> np.ndarray:
        def of_block(block: slice) -> np.ndarray:
            return self._predicted(with_values(self.rows, rows[block], names, source, donors[block]))

        n_columns = max(self.design.width, len(self.design.inputs.all_names))
        blocks = slices(len(rows), min(_BLOCK_VALUES // n_columns, _MAX_BLOCK_ROWS))
        return np.concatenate(self.job.map(of_block, blocks))

    def _predicted(self, rows: Columns) -> np.ndarray:
        with self.job.hosting():
            return self.predict(rows)

    @cached_property
    def encoded(self) -> np.ndarray:
        """The rows' design matrix."""
        return self.design.matrix(self.rows.window(slice(None)))

    def encoded_points(self, names: Sequence[str], points: Columns) -> np.ndarray:
        """Return the design matrix of the first row, as it takes the named values of each point."""
        indices = np.arange(len(points))
        return self.design.matrix(with_values(self.rows, np.zeros_like(indices), names, points, indices))

    def own_columns(self, names: Sequence[str]) -> np.ndarray | None:
        """Return the columns of `encoded` that the predictors make, if those can be changed without encoding again.

        They cannot if another predictor has a part in one of them, as in an interaction. The result is then None.
        """
        if len(self.rows) * self.design.width > _MAX_ENCODED_VALUES:
            return None
        if self.design.encoding is None:
            return np.array([self.rows.number_indices[name] for name in names], np.intp)
        used = [(column, sources) for name in names for column, sources in self._columns_using.get(name, ())]
        if any(source not in names for _, sources in used for source in sources):
            return None
        return np.unique(np.array([column for column, _ in used], np.intp))

    @cached_property
    def _columns_using(self) -> dict[str, list[tuple[int, list[str]]]]:
        """For each predictor, the encoded columns that use it, each with all the predictors that it uses."""
        assert self.design.encoding is not None
        found: dict[str, list[tuple[int, list[str]]]] = {}
        for column, sources in enumerate(self.design.encoding.column_sources()):
            for name in sources:
                found.setdefault(name, []).append((column, sources))
        return found


def with_values(table: Columns, rows: np.ndarray, names: Sequence[str], source: Columns, donors: np.ndarray) -> Columns:
    """Return a copy of some rows of a table, each with the named values of its donor, which is a row of `source`."""
    varied = table.window(rows)
    factors = dict(varied.factors)
    for name in names:
        if name in factors:
            factors[name] = source.factors[name][donors]
        else:
            varied.numbers[:, varied.number_indices[name]] = source[name][donors]
    return replace(varied, factors=factors)
