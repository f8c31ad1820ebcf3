"""The user's options for missing values, unseen and rare levels, weights, clusters and the positive class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from islay.data.columns import Columns
from islay.design.coding import Coding

MISSING_REMEDY = (
    "Impute them with missing='impute' (--missing impute), or leave out incomplete rows with missing='drop' "
    "(--missing drop)."
)


@dataclass(frozen=True)
class Handling:
    """The options of an estimator that affect its design, under the estimator's names for them.

    `has_scale` says whether the model estimates a variance or another scale parameter. That decides the default type of
    fractional weights. `is_binomial` says that the response is a proportion, in any form of `design.binomial`.
    """

    missing: str = "raise"
    unseen: str = "raise"
    max_levels: int | None = None
    weight_type: str | None = None
    positive: Any = None
    has_scale: bool = True
    is_binomial: bool = False
    cluster: str | None = None

    @classmethod
    def of(cls, model: Any) -> "Handling":
        """Collect the options from an estimator or a transformer."""
        positive = getattr(model, "positive", None)
        has_scale = getattr(model, "_has_scale", True)
        is_binomial = getattr(model, "_is_binomial", False)
        shared = model.missing, model.unseen, model.max_levels, model.weight_type
        return cls(*shared, positive, has_scale, is_binomial, getattr(model, "cluster", None))

    @property
    def needs_level_totals(self) -> bool:
        """Whether the design must learn each level's total weight, to pool levels or to average over them."""
        return self.missing == "impute" or self.unseen == "average" or self.max_levels is not None

    def imputes_for(self, coding: Coding) -> bool:
        """Return whether missing values are filled in. Trees use them as they are, even under missing="impute"."""
        return self.missing == "impute" and not coding.allows_missing

    def keeps_incomplete_for(self, coding: Coding) -> bool:
        """Return whether a row with a missing predictor is used, whether it is imputed or not."""
        return self.missing == "impute" or (coding.allows_missing and self.missing != "drop")

    def complete_rows(self, columns: Columns, has_response: np.ndarray) -> np.ndarray:
        """Return the rows that are not left out as incomplete. A response is never imputed."""
        if self.missing == "drop":
            return columns.complete_rows() & has_response
        return has_response if self.missing == "impute" else np.ones(len(columns), bool)
