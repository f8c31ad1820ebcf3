"""SciPy's compressed sparse matrices in compiled code, and the inner products of their rows."""

from typing import Any

import numpy as np

from islay.jit.decorators import helper

CompressedMatrix = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The ``data``, ``indices`` and ``indptr`` of a matrix in CSR or CSC form, with sorted and distinct indices."""


def compressed_arrays(matrix: Any) -> CompressedMatrix:
    """Return the matrix's arrays with unsigned indices, which spare compiled code its test for negative ones."""
    data = np.require(matrix.data, requirements=["C", "W"])
    return data, matrix.indices.astype(np.uint32), matrix.indptr.astype(np.uint64)


@helper
def inner_products(matrix_csc: CompressedMatrix, others_csr: CompressedMatrix, other: int, out: np.ndarray) -> None:
    """Write to `out` the inner product of each row of the matrix with the row `other` of the others.

    Only the columns in which that row has a non-zero are visited.
    """
    values, row_indices, column_starts = matrix_csc
    other_values, other_columns, other_starts = others_csr
    for i in range(len(out)):
        out[i] = 0
    for other_entry in range(other_starts[other], other_starts[other + 1]):
        column = np.int64(other_columns[other_entry])
        other_value = other_values[other_entry]
        start, stop = column_starts[column], column_starts[column + 1]
        if np.int64(stop - start) == len(out):  # A full column, such as a number's, needs no indices and vectorises.
            for i in range(len(out)):
                out[i] += other_value * values[start + np.uint64(i)]
        else:
            for entry in range(start, stop):
                out[row_indices[entry]] += other_value * values[entry]
