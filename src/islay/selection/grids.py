"""The settings to try for each model, and which of them are the simpler."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from islay.catalog import short_name
from islay.errors import OptionError
from islay.selection.study import Study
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


def _rounded(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.2g}") for value in values]


def usual_grid(model: Any, study: Study, width: int, rows: float) -> Settings:
    """For a fit to `width` columns, and to training rows of at least that total weight."""
    name, kernel = short_name(type(model)), getattr(model, "kernel", None)
    if name == "knn":
        counts = (1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 70, 100, 150)
        return {"n_neighbors": [count for count in counts if count <= max(rows / 2, 1)]}
    if name == "tree":  # as rpart's cp: shares of the error of the root
        return {"ccp_alpha": [*_rounded(_root_error(study) * np.geomspace(0.5, 0.5 / max(rows, 10), 16)), 0.0]}
    if name == "forest":
        usual = math.sqrt(width) if study.classes else width / 3
        return {"max_features": sorted({int(min(max(usual * share, 1), width)) for share in (0.5, 1, 2)})}
    if name == "boosting":
        stages = (5, 10, 20, 35, 50, 75, 100, 150, 200, 300, 500, 1000)
        depths = [2, 4, 6] if rows > 10_000 else [1, 2, 4]
        return {"max_depth": depths, "n_estimators": list(stages[: 12 if rows > 10_000 else 10])}
    if name == "svm" and kernel in ("radial", "rbf"):
        unit = width * (1 if model.standardize else _mean_variance(study))
        return {"gamma": _rounded(np.array([0.03, 0.2, 1, 4]) / unit), "C": [0.1, 0.5, 2.0, 10.0, 50.0]}
    if name == "svm" and kernel in ("polynomial", "poly"):
        return {"degree": [2, 3], "C": [1e-4, 1e-3, 0.01, 0.1, 1.0]}
    if name in ("svm", "svc"):
        return {} if getattr(model, "budget", None) is not None else {"C": [0.001, 0.01, 0.1, 1.0, 10.0]}
    others: dict[str, Settings] = {
        "logistic": {} if getattr(model, "firth", False) else {"alpha": [0.0, 0.01, 0.1, 1.0, 10.0, 100.0]},
        "lda": {"shrinkage": [0.0, 0.01, 0.1, 0.3, 0.7]},
        "qda": {"shrinkage": [0.0, 0.01, 0.1, 0.3, 0.7]},
        "gam": {"select": [False, True]},
        "bagging": {"min_samples_leaf": [1, 3, 10]},
    }
    return others.get(name, {})


def _root_error(study: Study) -> float:
    y, weights = study.y, study.weights
    if study.classes:
        return float(1 - np.bincount(y, weights).max() / weights.sum())
    return float(np.average(np.square(y - np.average(y, weights=weights)), weights=weights))


def _mean_variance(study: Study) -> float:
    numbers = study.training.columns.window(slice(None, None, len(study) // 1000 + 1)).numbers
    return float(np.nanvar(numbers, axis=0).mean() if numbers.size else 0) or 1.0
