"""The terms that a search chooses among."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from islay.design.design import Design


@dataclass(frozen=True)
class Terms:
    """Each term's columns run from its entry of `starts` to the next.

    Each row of `margins` is an interaction and a term that it contains, without which it may not be chosen.
    """

    starts: np.ndarray
    margins: np.ndarray

    @classmethod
    def of(cls, design: Design, keeps_margins: bool) -> "Terms":
        """Return the design's terms, without any that has no column."""
        if design.encoding is None:
            return cls(np.arange(design.width + 1), np.empty((0, 2), np.int64))
        widths = design.encoding.term_widths
        variables = [set(term.variables) for term, width in zip(design.encoding.terms, widths, strict=True) if width]
        margins = [
            (term, margin)
            for term, members in enumerate(variables)
            if keeps_margins and len(members) > 1
            for margin, other in enumerate(variables)
            if other < members
        ]
        return cls(np.cumsum([0, *filter(None, widths)]), np.array(margins, np.int64).reshape(-1, 2))

    def only(self, is_kept: np.ndarray) -> "Terms":
        """Return some of the terms, which must include all those of `margins`."""
        return Terms(np.append(0, self.widths[is_kept].cumsum()), (is_kept.cumsum() - 1)[self.margins])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def of_column(self) -> np.ndarray:
        """The term of each column."""
        return np.repeat(np.arange(len(self)), self.widths)


def term_labels(design: Design) -> list[str]:
    """Return the labels of the terms that `Terms.of` returns."""
    return [label for label, span, _ in design.term_columns() if span.stop > span.start]
