import numpy as np
import pytest

from islay.io.csv import masks


@pytest.mark.parametrize("length", [1, 63, 64, 65, 1000])
def test_masks_agree_with_arrays_of_booleans(length):
    is_set = np.random.default_rng(length).random(length) < 0.3
    mask = masks.mask_of(is_set)

    def within(mask):
        return [position for position in masks.positions(mask) if position < length]

    assert masks.positions(mask).tolist() == np.flatnonzero(is_set).tolist()
    assert masks.count_before(mask, np.arange(length)).tolist() == (np.cumsum(is_set) - is_set).tolist()
    assert within(masks.running_parity(mask)) == np.flatnonzero(np.cumsum(is_set) % 2).tolist()
    assert within(masks.following(mask)) == (np.flatnonzero(is_set[:-1]) + 1).tolist()


def test_a_word_is_found_across_the_edges_of_blocks(monkeypatch):
    monkeypatch.setattr(masks, "CACHED_BYTES", 5)
    content = np.random.default_rng(0).choice(np.frombuffer(b"Al,", np.uint8), 300).tobytes() + b"Al"
    for start in range(len(content)):
        assert masks.find_word(content, b"All", start) == content.find(b"All", start)
