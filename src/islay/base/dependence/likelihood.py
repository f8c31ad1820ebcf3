"""What the models with a linear predictor and a likelihood add to partial dependence: speed, and bands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from islay.base.dependence.additive import AdditiveVariations, slopes_of
from islay.base.dependence.bands import dependence_bands
from islay.base.dependence.variations import Variations
from islay.base.tasks import finite_results, probabilities, scores_against_first
from islay.data.columns import Columns
from islay.glm.families import UnivariateFamily
from islay.runtime.job import Job

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel


class LikelihoodDependence:
    def _variations(self, rows: Columns, job: Job) -> Variations:
        model = cast("LikelihoodModel", self)
        design, family = model._fitted.design, model._family

        def inverse_link(eta: np.ndarray) -> np.ndarray:
            if design.response.classes is not None:
                return probabilities(finite_results(scores_against_first(eta.T, design.response.classes)))
            assert isinstance(family, UnivariateFamily)
            return finite_results(family.mean(eta))

        additivity = model._additivity
        assert additivity is not None
        slopes = slopes_of(model._predictor) if additivity.is_linear else None
        joint = list(map(set, additivity.joint_columns))
        return AdditiveVariations(
            design, rows, model._outputs, job, lambda X: model._eta(X).T, inverse_link, slopes, joint
        )

    def _dependence_bands(
        self, variations: Variations, names: Sequence[str], points: Columns, shares: np.ndarray, level: float
    ) -> np.ndarray | None:
        model = cast("LikelihoodModel", self)
        assert isinstance(variations, AdditiveVariations)
        return dependence_bands(model, variations, names, points, shares, level) if model._reference.can_test else None

    @property
    def _has_absorbed_effects(self) -> bool:
        """Whether some coefficients are kept apart from the predictor's theta, as a GAM's random effects may be."""
        return False

    def _absorbed_variance(self, X: np.ndarray, derivatives: np.ndarray, gradient: np.ndarray) -> float:
        """Return the variance, for a scale of 1, of the sum of the `derivatives` times the rows' eta, in such a model.

        `gradient` is that sum's gradient in theta.
        """
        raise NotImplementedError
