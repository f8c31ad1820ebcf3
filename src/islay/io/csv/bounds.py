"""Where each row starts, and its number of fields. pandas reports neither, and silently pads a short row."""

import re
from dataclasses import dataclass

import numpy as np

from islay.io.csv import masks
from islay.io.options import ReadOptions, option
from islay.runtime.job import start_job

_QUOTE, _LINE_END = b'"\n'
_BLOCK_WORDS = 1 << 14  # of a mask, so that the bytes which they stand for stay in the cache


@dataclass(frozen=True)
class RowBounds:
    starts: np.ndarray  # (n_rows + 1,): byte offsets, with the end of the last row as well
    widths: np.ndarray  # (n_rows,): numbers of fields
    separators: np.ndarray  # the mask of the separators that stand outside quotes

    def locate(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and the column in which each byte stands. `offsets` must rise, and not be empty."""
        rows = np.searchsorted(self.starts, offsets, "right") - 1
        first_word = self.starts[rows[0]] // masks.WORD_BITS
        within, origin = self.separators[first_word : offsets[-1] // masks.WORD_BITS + 1], first_word * masks.WORD_BITS
        before, before_row = (masks.count_before(within, each - origin) for each in (offsets, self.starts[rows]))
        return rows, before - before_row


def find_bounds(content: bytes, separator: str, options: ReadOptions) -> RowBounds:
    """Find the line ends and separators that stand outside quotes. `content` must end in a line end.

    A byte is outside quotes if an even number of field quotes come before it.
    """
    data = np.frombuffer(content, np.uint8)
    size = _BLOCK_WORDS * masks.WORD_BITS
    starts = range(0, len(data), size)
    with start_job("Reading", None) as job:

        def mask_of(byte: int) -> np.ndarray:
            return np.concatenate(job.map(lambda start: masks.mask_of(data[start : start + size] == byte), starts))

        ends, separators = mask_of(_LINE_END), mask_of(ord(separator))
        if _QUOTE in content:
            quotes = mask_of(_QUOTE)
            quoted = masks.running_parity(quotes)
            if not _are_field_quotes(quotes, quoted, ends | separators):
                quoted = masks.running_parity(_field_quotes(content, separator, options))
            ends, separators = ends & ~quoted, separators & ~quoted

        def scan(start: int) -> tuple[np.ndarray, np.ndarray, int]:
            """Return the rows' ends in a block, its count of separators before each, and its count in all."""
            words = slice(start // masks.WORD_BITS, (start + size) // masks.WORD_BITS)
            offsets, within = masks.positions(ends[words]), separators[words]
            return start + offsets, masks.count_before(within, offsets), int(np.bitwise_count(within).sum())

        offsets, before, n_separators = zip(*job.map(scan, starts), strict=True)
    counts = np.concatenate(
        [within + earlier for within, earlier in zip(before, np.cumsum([0, *n_separators]), strict=False)]
    )
    return RowBounds(np.concatenate([[-1], *offsets]) + 1, np.diff(counts, prepend=0) + 1, separators)


def _are_field_quotes(quotes: np.ndarray, quoted: np.ndarray, field_ends: np.ndarray) -> bool:
    """Whether the quotes pair up, and each stands at the edge of a field or beside another quote."""
    edges = field_ends | quotes
    may_open = masks.following(edges)
    may_open[0] |= 1
    is_closed = not quoted[-1] >> 63
    return is_closed and not ((quotes & quoted & ~may_open) | (masks.following(quotes & ~quoted) & ~edges)).any()


def _field_quotes(content: bytes, separator: str, options: ReadOptions) -> np.ndarray:
    """Return the mask of the quotes that open and close fields. The quote in 5'2" does neither."""
    mark = re.escape(separator)
    offsets = []
    spaces = f"(?:(?!{mark}) )*+"
    for field in re.finditer(
        f'(?<![^{mark}\n]){spaces}(")(?:[^"]++|"")*+(?:("){spaces}(?=[{mark}\n]))?'.encode(), content
    ):
        if not field[2]:
            line = options.line(content.count(b"\n", 0, field.start()))
            raise options.error(
                f"a quote on line {line} is never closed, or not at the end of its field. Mend it, "
                f"or give {option('sep', ';')} or {option('skip', 1)} if the separator or a title is the cause."
            )
        offsets += [field.start(1), field.start(2)]
    is_field_quote = np.zeros(len(content), bool)
    is_field_quote[offsets] = True
    return masks.mask_of(is_field_quote)
