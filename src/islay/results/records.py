"""The vocabulary of the frozen records that make up a fitted model, and so a model file."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np

from islay.errors import ModelFileError

Floats = Annotated[np.ndarray, np.float64]
Integers = Annotated[np.ndarray, np.int64]


class Packable(ABC):
    """Is saved as another record, of `packed_type`, whose `unpacked()` gives it back."""

    packed_type: ClassVar[type]

    @abstractmethod
    def packed(self) -> Any: ...


def require(holds: object, part: str) -> None:
    """Used by each record's `check`, which runs on a loaded model before anything computes with it."""
    if not holds:
        raise ModelFileError(f"its {part} does not fit the rest")


def are_indices(values: np.ndarray, limit: int) -> bool:
    return values.ndim == 1 and bool(((values >= 0) & (values < limit)).all())
