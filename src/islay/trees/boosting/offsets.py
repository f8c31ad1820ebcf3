"""The offsets of a formula: known parts of each row's score, such as the logarithm of its exposure.

The design delivers each offset's expression as one of its last columns, and the trees do not see those.
"""

import numpy as np

from islay.design.design import Design
from islay.design.offsets import offset_names, require_logarithmic_range, require_numeric_offsets
from islay.errors import DataError, FormulaError


def read_offsets(X: np.ndarray, n_offsets: int) -> np.ndarray:
    """Return the sum of the offsets in each row of a design matrix."""
    offsets = X[:, -n_offsets:].sum(axis=1)
    if np.isnan(offsets).any():
        raise DataError("The offset is missing in some rows, and every row needs one. Fill it in, or leave them out.")
    return offsets


def require_usable_offsets(design: Design) -> None:
    n_offsets = len(offset_names(design))
    if len(design.response.classes or ()) > 2:
        raise FormulaError("An offset shifts the log odds of two classes, and this response has more.")
    if design.width == n_offsets:
        raise FormulaError("There is no predictor to fit with, besides the offset.")
    require_numeric_offsets(design)


def require_logarithms(offsets: np.ndarray) -> None:
    """Refuse offsets that cannot be on the scale of a log or logit link."""
    require_logarithmic_range(offsets.min(), offsets.max())
