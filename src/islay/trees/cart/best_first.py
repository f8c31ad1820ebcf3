"""Choosing some of a tree's splits in best-first order, to limit its leaves or to show only a part of it."""

import heapq

import numpy as np


def best_first_splits(left_children: np.ndarray, priorities: np.ndarray, max_leaves: int) -> np.ndarray:
    """Return a mask of the splits that are made if each step splits the leaf with the highest priority.

    It starts from the root alone, and stops at `max_leaves` leaves. Among equal priorities the earlier node goes first.
    """
    is_split = np.zeros(len(left_children), bool)
    n_leaves = 1
    heap = [(0.0, 0)]
    while heap and n_leaves < max_leaves:
        _, node = heapq.heappop(heap)
        if left := int(left_children[node]):
            is_split[node] = True
            n_leaves += 1
            for child in (left, left + 1):
                heapq.heappush(heap, (-float(priorities[child]), child))
    return is_split
