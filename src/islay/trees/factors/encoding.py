"""The columns that a model's trees see, where they differ from those of its design."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from islay.design.design import Design
from islay.design.rows import QueryRows
from islay.design.terms.variables import AVERAGE
from islay.records import Floats, Integers, are_indices, require
from islay.trees.core.layout import Trees, level_counts

UNSEEN, MISSING, FIRST_LEVEL = range(3)
"""The entries of a lookup table. The design gives an unseen level the code `AVERAGE`, and a missing value NaN."""


def level_indices(codes: np.ndarray) -> np.ndarray:
    """Return the entry of a lookup table for each of a factor's codes."""
    return np.where(codes >= 0, codes + FIRST_LEVEL, codes != AVERAGE).astype(np.intp)


@dataclass(frozen=True)
class FactorEncoding:
    """Each column that the trees see is a column of the design as it is, or is looked up by a factor's level.

    Attributes
    ----------
    sources : ndarray of shape (n_columns,)
        The design's column that each is made from. A factor may give several, or none.
    n_levels : ndarray of shape (n_columns,)
        The number of each column's levels, and 0 for one that is split as a number.
    table_starts : ndarray of shape (n_columns + 1,)
        Where each column's lookup table starts in `tables`. A column that is taken as it is has an empty one.
    tables : ndarray
        The tables, end to end. One holds either the levels' shrunken means, or their codes once the rare ones are
        pooled. There, -1 stands for a missing value.
    """

    sources: Integers
    n_levels: Integers
    table_starts: Integers
    tables: Floats

    def check(self, design: Design) -> None:
        part = "encoding of factors"
        require(are_indices(self.sources, design.width) and self.n_levels.shape == self.sources.shape, part)
        require(self.table_starts.shape == (len(self.sources) + 1,) and self.table_starts[0] == 0, part)
        require(self.tables.shape == (self.table_starts[-1],) and np.isfinite(self.tables).all(), part)
        design_levels, lengths = level_counts(design)[self.sources], np.diff(self.table_starts)
        is_lookup = (design_levels > 0) & (lengths == design_levels + FIRST_LEVEL)
        require(np.where(lengths, is_lookup, self.n_levels == design_levels).all(), part)
        require(((self.n_levels >= 0) & (self.n_levels <= design_levels + 1)).all(), part)
        for column, table in self.lookups.items():
            require(not self.n_levels[column] or np.nanmax(table, initial=0) < self.n_levels[column], part)

    @cached_property
    def lookups(self) -> dict[int, np.ndarray]:
        """The lookup table of each column that has one, with NaN for a missing value."""
        tables = np.split(self.tables, self.table_starts[1:-1])
        return {
            column: np.where(table < 0, np.nan, table) if self.n_levels[column] else table
            for column, table in enumerate(tables)
            if len(table)
        }

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the columns that the trees see, from dense rows of the design matrix."""
        transformed = X.T[self.sources].T  # This is column-major, as the design matrix is.
        indices = {}
        for column, table in self.lookups.items():
            source = self.sources[column]
            if source not in indices:
                indices[source] = level_indices(X[:, source])
            transformed[:, column] = table[indices[source]]
        return transformed


def with_unseen_codes(design: Design, encoding: FactorEncoding | None) -> Design:
    """Return the design, changed to give an unseen level its own code in each factor that has a lookup table."""
    if encoding is None or (terms := design.encoding) is None:
        return design
    term_of_column = np.repeat(np.arange(len(terms.terms)), terms.term_widths)
    variables = list(terms.variables)
    for term in term_of_column[encoding.sources[list(encoding.lookups)]]:
        index = terms.terms[term].variables[0]
        variables[index] = replace(variables[index], fallback_code=AVERAGE)
    return replace(design, encoding=replace(terms, variables=tuple(variables)))


def encoded_queries(queries: QueryRows, encoding: FactorEncoding | None) -> QueryRows:
    """Return rows of the design matrix as the trees see them."""
    return queries if encoding is None else QueryRows(queries.size, lambda rows: encoding.transform(queries.read(rows)))


def by_source(values: np.ndarray, encoding: FactorEncoding | None, width: int) -> np.ndarray:
    """Add up an amount for each of the trees' columns into one for each of the design's `width` columns."""
    return values if encoding is None else np.bincount(encoding.sources, values, width)


def tree_level_counts(design: Design, encoding: FactorEncoding | None) -> np.ndarray:
    """Check a loaded encoding, and return the numbers of levels of the columns that the trees see."""
    if encoding is None:
        return level_counts(design)
    encoding.check(design)
    return encoding.n_levels


def source_columns(trees: Trees, encoding: FactorEncoding | None) -> np.ndarray:
    """Return the design's column that each node splits, or -1 in a leaf."""
    return trees.split_columns if encoding is None else np.append(encoding.sources, -1)[trees.split_columns]
