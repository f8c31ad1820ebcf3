"""What linear regression, logistic regression and GLMs have in common."""

from islay.base.likelihood import FitT, LikelihoodModel
from islay.base.shapley.structure import LINEAR, Additivity
from islay.design.coding import Coding


class LinearModel(LikelihoodModel[FitT]):
    _coding = Coding(takes_sparse=True, orders_classes=True)
    _max_columns = 10_000

    @property
    def _additivity(self) -> Additivity:
        return LINEAR
