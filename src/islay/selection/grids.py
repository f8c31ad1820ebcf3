"""Some settings to try, and which of them are the simpler."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from islay.errors import OptionError
from islay.selection.trials import Settings, with_settings

MOST_CANDIDATES = 100_000
# Any other number makes a model more flexible as it rises. Values that are not numbers are listed simplest first.
_SIMPLER_AS_IT_RISES = {
    *("n_neighbors", "ccp_alpha", "alpha", "shrinkage", "budget", "epsilon", "min_samples_leaf", "min_samples_split"),
    "select",
}


@dataclass(frozen=True, eq=False)
class Grid:
    values: dict[str, list[Any]]

    @classmethod
    def of(cls, given: Any, model: Any) -> "Grid":
        """Every value is checked now, so that a slip is not taken for a setting that cannot be fitted."""
        if not isinstance(given, Mapping):
            raise OptionError("A grid is a dict from each option to its values, such as {'C': [0.1, 1, 10]}.")
        grid = cls({str(name): _listed(name, values) for name, values in given.items()})
        if math.prod(map(len, grid.values.values())) > MOST_CANDIDATES:
            raise OptionError(f"The grid has more than {MOST_CANDIDATES:,} settings. Try fewer values.")
        for name, values in grid.values.items():
            if name in ("missing", "n_jobs"):
                raise OptionError(f"{name} is not an option to tune. Set it on the model.")
            for value in values:
                with_settings(model, {}).set_params(**{name: value})._checked_options()
        return grid

    @cached_property
    def candidates(self) -> list[Settings]:
        return [dict(zip(self.values, own, strict=True)) for own in product(*self.values.values())]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.values.values()))

    @cached_property
    def complexity(self) -> np.ndarray:
        """Of each candidate: the sum of its values' ranks, each from 0 to 1."""
        return np.array([sum(own) for own in product(*(_ranks(*item) for item in self.values.items()))])


def _listed(name: Any, values: Any) -> list[Any]:
    is_one = isinstance(values, str | Mapping) or not isinstance(values, Iterable)
    if not (listed := [values] if is_one else [own.item() if isinstance(own, np.generic) else own for own in values]):
        raise OptionError(f"The grid has no values for {name!r}.")
    return listed


def _ranks(name: str, values: list[Any]) -> np.ndarray:
    unset = -math.inf if name in _SIMPLER_AS_IT_RISES else math.inf  # None is no penalty, or no limit
    sizes = np.arange(len(values), dtype=float)
    if all(value is None or isinstance(value, Real) for value in values):
        sizes = np.array([unset if value is None else value for value in values], float) * math.copysign(1, unset)
    return np.argsort(np.argsort(sizes, kind="stable")) / max(len(values) - 1, 1)
