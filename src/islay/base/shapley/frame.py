"""The table that `explain` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.shapley import figures
from islay.data.columns import Columns
from islay.design.design import Design
from islay.errors import OptionError
from islay.reporting.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_DRAWN_PREDICTORS = 200


@dataclass(frozen=True)
class Explanation:
    """What a table of Shapley values is about. `targets` has the index of each row's explained class."""

    design: Design
    rows: Columns
    scale: str
    targets: np.ndarray | None
    std_errors: np.ndarray
    is_exact: bool
    notes: tuple[str, ...]

    def quantity(self, rows: slice = slice(None)) -> str:
        """Return the name of what those rows add up to."""
        classes = self.design.response.classes
        if classes is None or self.targets is None:
            return self.scale
        targets = np.unique(self.targets[rows])
        if len(targets) > 1:
            return f"{self.scale} of the predicted class"
        return f"{self.scale} of {self.design.response.name} = {classes.names[targets[0]]}"


class ShapleyFrame(pd.DataFrame):
    """A DataFrame of Shapley values, which can draw itself. What is computed from it is a plain DataFrame."""

    _metadata = ["_explanation"]  # noqa: RUF012  # pandas pickles the attributes that are named here
    _explanation: Explanation

    @classmethod
    def of(cls, values: np.ndarray, explanation: Explanation) -> "ShapleyFrame":
        names, baseline = list(explanation.design.inputs.all_names), "baseline"
        while baseline in names:
            baseline = f"({baseline})"
        frame = cls(values + 0.0, columns=[*names, baseline])  # adding 0 turns -0 into 0
        frame._explanation = explanation
        return frame

    @property
    def is_exact(self) -> bool:
        """Whether the values are exact for the background that was used, and not sampled."""
        return self._explanation.is_exact

    @property
    def std_errors(self) -> pd.DataFrame:
        """The standard error of each value that is due to the random orders. It is 0 where the values are exact."""
        names = list(self._explanation.design.inputs.all_names)
        return pd.DataFrame(self._checked.std_errors, self.index, names, copy=True)

    @property
    def explained_class(self) -> pd.Series | None:
        """The class whose score each row adds up to, or None for a quantity."""
        classes, targets = self._explanation.design.response.classes, self._checked.targets
        return None if classes is None else pd.Series(classes.array[targets], self.index, name="class")

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what the rows add up to, on the values' precision and on the background."""
        explanation, errors = self._explanation, self._explanation.std_errors
        precision = "The values are exact."
        if not explanation.is_exact:
            precision = (
                f"The values are sampled, with standard errors of {errors.mean():.2g} on average and "
                f"{errors.max():.2g} at most."
            )
        return f"Each row adds up to the model's {self._described()}.", precision, *explanation.notes

    def _described(self) -> str:
        quantity = self._explanation.quantity()
        return f"prediction of {quantity}" if self._explanation.targets is None else quantity

    @property
    def _checked(self) -> Explanation:
        if self.shape[0] != len(self._explanation.rows):
            raise OptionError("Rows were added to this table or dropped from it. Call explain on the rows you want.")
        return self._explanation

    def _update_inplace(self, result: pd.DataFrame) -> None:
        """Refuse to sort or drop rows in place, which would part them from their predictors and standard errors."""
        if not result.index.equals(self.index):
            raise OptionError("The rows of a table of Shapley values cannot be moved in place. Leave inplace out.")
        super()._update_inplace(result)

    def __repr__(self) -> str:
        return "\n\n".join([super().__repr__(), printable(" ".join(self.notes))])

    def plot(self, row: int | None = None, *, max_predictors: int = 12, ax: Any = None) -> "Figure":
        """Draw one row's steps from the baseline to its prediction, or a dot for each value of many rows.

        Parameters
        ----------
        row : int, default=None
            The position of the row to draw, counting from 0. By default all the rows are drawn.
        max_predictors : int, default=12
            How many predictors get a line of their own. The others, whose values are smaller, are summed in one.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw in. By default a new figure is made.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, with the predictors in order of the size of their values.
        """
        from islay.plots import draw

        explanation = self._checked
        (options.whole_number(0, len(self) - 1) | options.NONE).enforce("row", row)
        options.whole_number(1, _MAX_DRAWN_PREDICTORS).enforce("max_predictors", max_predictors)
        n_predictors = explanation.std_errors.shape[1]
        values, note = self.iloc[:, : n_predictors + 1].to_numpy(float), " ".join(self.notes[1:])
        if not n_predictors:
            raise OptionError("The model has no predictor to draw.")
        if row is None and len(self) > 1:
            return draw(figures.swarm(explanation, values[:, :-1], max_predictors, note), ax)
        row = row or 0
        return draw(figures.waterfall(explanation, values[row], row, str(self.index[row]), max_predictors, note), ax)
