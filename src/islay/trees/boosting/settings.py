"""The settings that a fit may choose for itself, and the candidates among which it chooses.

The candidates were chosen on the development tables of benchmarks/accuracy_tables.py. Shallow trees suit a response
that is nearly additive, random cuts a smooth one, and deep trees one with strong interactions.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from islay.base.options import rounded, storable

DEFAULT_N_ROUNDS = 100

# A longer table supports more rounds, and each costs more. So its learning rate is higher.
_MAX_ROWS_FOR_LOWEST_RATE = 4_000
_RATE_EXPONENT = 0.25
_MAX_RATE_MULTIPLE = 3.0
_MIN_LEAVES = 8  # that a short table must have room for, whatever size of leaf its loss asks for


@dataclass(frozen=True)
class TreeSettings:
    """The estimators' options of these names. By default they are those of a fit that chooses nothing."""

    learning_rate: float = 0.1
    max_depth: int | None = 3
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 10
    l2_regularization: float = 0.0
    subsample: float = 1.0
    max_features: int | float | str = 1.0
    splitter: str = "best"

    def overridden(self, options: Mapping[str, Any]) -> "TreeSettings":
        """Return the settings with the options that the user gave. A limit on the leaves lifts that on the depth."""
        given: dict[str, Any] = {
            field.name: options[field.name] for field in fields(self) if options[field.name] is not None
        }
        given = {name: storable(name, value) for name, value in given.items()}
        return replace(replace(self, max_depth=None) if "max_leaf_nodes" in given else self, **given)


# Their penalties are in rows. The last is taken if the user limits the trees' size.
_CANDIDATES = (
    TreeSettings(0.05, 4, None, min_samples_leaf=3, l2_regularization=2, max_features=0.7, splitter="random"),
    TreeSettings(0.1, 2, None, min_samples_leaf=5, subsample=0.7, max_features=0.3),
    TreeSettings(0.05, 6, None, min_samples_leaf=5, l2_regularization=2, subsample=0.7, max_features=0.5),
)


def candidate_settings(
    options: Mapping[str, Any], n_samples: int, penalty_per_row: float, min_leaf_rows: int
) -> list[TreeSettings]:
    """Return the different settings to try, each with the options that the user gave."""
    multiple = min(max(n_samples / _MAX_ROWS_FOR_LOWEST_RATE, 1) ** _RATE_EXPONENT, _MAX_RATE_MULTIPLE)
    has_size = options["max_depth"] is not None or options["max_leaf_nodes"] is not None
    settings = []
    for candidate in _CANDIDATES[-1:] if has_size else _CANDIDATES:
        learning_rate, penalty = rounded(
            [candidate.learning_rate * multiple, candidate.l2_regularization * penalty_per_row]
        )
        leaf_rows = max(candidate.min_samples_leaf, min(min_leaf_rows, n_samples // _MIN_LEAVES))
        adapted = replace(candidate, learning_rate=learning_rate, min_samples_leaf=leaf_rows, l2_regularization=penalty)
        settings.append(adapted.overridden(options))
    return settings
