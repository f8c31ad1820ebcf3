"""What linear and logistic regression have in common."""

from abc import abstractmethod
from typing import Any

from islay.base.likelihood import FitT, LikelihoodModel
from islay.design.coding import Coding
from islay.results.figures import Diagnostics


class LinearModel(LikelihoodModel[FitT]):
    _coding = Coding(notices_gaps=True, takes_sparse=True)
    _most_columns = 10_000

    @abstractmethod
    def _diagnostics(self, X: Any, y: Any) -> Diagnostics: ...

    def plot_diagnostics(self, X: Any, y: Any = None) -> Any:
        """R's four residual plots for the training rows, as a matplotlib Figure."""
        from islay.plots import draw

        return draw(self._diagnostics(X, y))
