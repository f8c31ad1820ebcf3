"""Sets of positions in a text, as masks with one bit for each byte.

Bit i of word w stands for byte 64 w + i, so NumPy treats 64 bytes in one step. The method is that of Langdale and
Lemire (2019), "Parsing gigabytes of JSON per second", section 3.1.
"""

from functools import reduce

import numpy as np

WORD = np.dtype("<u8")
WORD_BITS = 64
CACHED_BYTES = 1 << 18  # are searched at a time, so that the steps of a search find them in the processor's cache


def find_word(content: bytes, word: bytes, start: int) -> int:
    """Do as `content.find(word, start)`, which for a short word is several times slower."""
    while (start := content.find(word[:1], start)) >= 0:  # many files have no capital letters at all
        data = np.frombuffer(content, np.uint8)[start : start + CACHED_BYTES + len(word) - 1]
        n_starts = max(len(data) - len(word) + 1, 0)
        is_match = reduce(np.logical_and, (data[i : i + n_starts] == byte for i, byte in enumerate(word)))
        if is_match.any():
            return start + int(is_match.argmax())
        start += CACHED_BYTES
    return -1


def mask_of(is_set: np.ndarray) -> np.ndarray:
    """Pack booleans into words. The last word is filled up with zeros."""
    packed = np.packbits(is_set, bitorder="little")
    return np.concatenate([packed, np.zeros(-len(packed) % WORD.itemsize, np.uint8)]).view(WORD)


def positions(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little").view(bool))


def count_before(mask: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return how many bits are set before each offset."""
    words, bits = offsets >> 6, (offsets & 63).astype(WORD)
    return np.cumsum(np.bitwise_count(mask), dtype=np.int64)[words] - np.bitwise_count(mask[words] >> bits)


def running_parity(mask: np.ndarray) -> np.ndarray:
    """Return the positions up to and including which an odd number of bits are set."""
    parity = mask.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= parity << shift
    parity[1:] ^= -np.bitwise_xor.accumulate(parity[:-1] >> 63)  # the negative of 1 has every bit set
    return parity


def following(mask: np.ndarray) -> np.ndarray:
    """Return the positions just after those of the mask."""
    moved = mask << 1
    moved[1:] |= mask[:-1] >> 63
    return moved
