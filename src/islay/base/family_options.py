"""The options `family`, `link`, `theta` and `power`, which GLMs and GAMs share, and the responses that they allow."""

import math
from typing import TYPE_CHECKING, Any, cast

from islay.base import options
from islay.base.options import Rule
from islay.design.binomial import is_cbind
from islay.design.training import StreamingTraining
from islay.errors import DataError, OptionError
from islay.glm.families import REGRESSION_FAMILIES, BinomialProportion, Family, UnivariateFamily, named_family
from islay.glm.links import LINKS

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel

FAMILY_RULES = {
    "family": options.one_of(*REGRESSION_FAMILIES),
    "link": options.one_of(*LINKS) | options.NONE,
    "theta": options.POSITIVE | options.NONE,
    "power": Rule("above 1 and below 2", lambda value: options.NUMBER.accepts(value) and 1 < value < 2) | options.NONE,
}


class FamilyOptions:
    """A mixin for a regressor that has these options. Its properties also answer before the options are checked."""

    family: str
    link: str | None
    theta: float | None
    power: float | None
    positive: Any

    @property
    def _usual_family(self) -> UnivariateFamily:
        return REGRESSION_FAMILIES[self.family if FAMILY_RULES["family"].accepts(self.family) else "gaussian"]

    @property
    def _chosen_family(self) -> UnivariateFamily:
        """The family that the options describe. A parameter that is to be estimated has its starting value."""
        return named_family(self.family, self.link, theta=self.theta, power=self.power)

    @property
    def _estimated_parameters(self) -> list[str]:
        return [name for name in self._usual_family.parameters if getattr(self, name) is None]

    @property
    def _has_scale(self) -> bool:
        return self._usual_family.has_scale

    @property
    def _is_binomial(self) -> bool:
        return isinstance(self._usual_family, BinomialProportion)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.positive_only = self._usual_family.mean_range[0] == 0
        return tags

    def _require_suitable_response(self, training: StreamingTraining, family: UnivariateFamily) -> None:
        response = training.design.response
        if self.positive is not None and response.outcomes is None:
            raise OptionError("positive names one of two labels of a binomial response, and this response has none.")
        if family.is_least_squares:
            return
        name, (low, high) = response.name, family.mean_range
        minimum, where = (low, "") if response.is_binomial else training.min_response
        if minimum < low or (minimum == 0 and not family.takes_zero):
            wanted = "from 0 up" if family.takes_zero else "above 0"
            advice = " For amounts that may be 0, use family='tweedie'." if minimum == 0 else ""
            raise DataError(
                f"The {family.name} family needs a response {wanted}, but {name!r} is {minimum:g} {where}.{advice}"
            )
        y, weights = training.totals
        mean = float(weights @ y / weights.sum())
        if mean == low or (response.is_binomial and (y == high).all()):
            consequence = (
                "its mean has no logarithm" if family.link.name == "log" and not mean else "there is nothing to fit"
            )
            raise DataError(f"The response {name!r} is {mean:g} in every row, so {consequence}.")
        if mean <= 0 and family.link.name != "identity":
            raise DataError(f"The {family.link.name} link needs a mean above 0, and that of {name!r} is {mean:g}.")
        lacks_trials = response.is_binomial and training.counts.weighting is None and not is_cbind(response.node)
        if lacks_trials and not family.has_scale and training.response_sum(lambda y: y * (1 - y)) > 0:
            raise DataError(
                f"{name!r} is a proportion, so the binomial family needs its numbers of trials. Give them as "
                "sample_weight (--weights), or write cbind(successes, failures). If there are no trials, use "
                "family='quasibinomial'."
            )


class FamilyParameters(FamilyOptions):
    """The same mixin for a regressor that also fits the families that have a theta or a power."""

    def _require_family(self, name: str, attribute: str) -> Family:
        """Return the fitted family, if it is the one that has this attribute."""
        model = cast("LikelihoodModel", self)
        if model._fitted.options["family"] != name:
            raise AttributeError(f"{attribute} exists only after a fit with family={name!r}.")
        return model._family

    @property
    def theta_(self) -> float:
        """The negative binomial's theta. It is infinite if the counts are not overdispersed."""
        return self._require_family("negative_binomial", "theta_").parameters.get("theta", math.inf)

    @property
    def power_(self) -> float:
        """The Tweedie's power."""
        return self._require_family("tweedie", "power_").parameters["power"]
