"""Which predictors a model's score joins in one term, and in which of them it is a straight line."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from islay.base.shapley.game import Game
from islay.design.design import Design


def column_predictors(design: Design) -> list[tuple[int, ...]]:
    """Return, for each encoded column, the indices of the predictors that it is made from."""
    indices = {name: index for index, name in enumerate(design.inputs.all_names)}
    if design.encoding is None:
        return [(indices[name],) for name in design.column_names()]
    return [tuple(sorted(indices[name] for name in names)) for names in design.encoding.column_sources()]


@dataclass(frozen=True)
class Additivity:
    """Says that a score is a sum of functions of one encoded column each, and of the groups in `joint_columns`.

    With `is_linear`, each function is a straight line.
    """

    is_linear: bool
    joint_columns: Sequence[Sequence[int]] = ()

    def terms(self, design: Design) -> set[tuple[int, ...]]:
        """Return the predictors of each term."""
        by_column = column_predictors(design)
        joint = ({index for column in columns for index in by_column[column]} for columns in self.joint_columns)
        return {*by_column, *(tuple(sorted(predictors)) for predictors in joint)}

    def linear_predictors(self, design: Design) -> set[int]:
        """Return the predictors in whose known values the score is a straight line, while the others are held fixed."""
        if not self.is_linear:
            return set()
        curved = set(design.inputs.factor_names)
        if (encoding := design.encoding) is not None:
            for variable in encoding.variables:
                if not (variable.is_bare_number or variable.is_indicator):
                    curved.update(variable.names)
        return {index for index, name in enumerate(design.inputs.all_names) if name not in curved}


LINEAR = Additivity(is_linear=True)


class ScoreForm:
    """What a family can declare of its score, so that its Shapley values are exact. Every estimator has these."""

    @property
    def _additivity(self) -> Additivity | None:
        """The terms of the score, if it is a sum of terms."""
        return None

    @property
    def _link_name(self) -> str:
        """The link from a regression's prediction to its score. With any but the identity it has `_link_values`."""
        return "identity"

    @property
    def _score_name(self) -> str | None:
        """What a classifier's `decision_function` gives, unless that is the log odds."""
        return None

    def _exact_shapley_values(self, game: Game, class_index: int | None) -> np.ndarray | None:
        """Return the exact values of the score, if the family has an algorithm of its own."""
        return None
