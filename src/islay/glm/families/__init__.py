"""Response distributions, and finding one by its name. `base` has the interface, and says how to add a family."""

from collections.abc import Mapping
from dataclasses import replace

from islay.errors import OptionError, listing
from islay.glm.families.base import FAMILIES, Family, UnivariateFamily
from islay.glm.families.classes import BaselineMultinomial, Binomial, BinomialProportion, Multinomial, QuasiBinomial
from islay.glm.families.numeric import (
    Gamma,
    Gaussian,
    InverseGaussian,
    NegativeBinomial,
    Poisson,
    QuasiPoisson,
    Tweedie,
)
from islay.glm.links import LINKS
from islay.records import require

__all__ = [
    "REGRESSION_FAMILIES", "BaselineMultinomial", "Binomial", "BinomialProportion", "Family", "Gamma", "Gaussian",
    "InverseGaussian", "Multinomial", "NegativeBinomial", "Poisson", "QuasiBinomial", "QuasiPoisson", "Tweedie",
    "UnivariateFamily", "family_for", "named_family", "restore_family",
]  # fmt: skip

REGRESSION_FAMILIES: dict[str, UnivariateFamily] = {
    family.name: family()
    for family in (
        Gaussian, BinomialProportion, QuasiBinomial, Poisson, QuasiPoisson, NegativeBinomial, Gamma, InverseGaussian,
        Tweedie,
    )
}  # fmt: skip
"""The families that users can name for a numeric response, each with its usual link."""


def named_family(name: str, link_name: str | None, **parameters: float | None) -> UnivariateFamily:
    """Return the family that an estimator's options describe. An option that is None keeps the family's default."""
    family = REGRESSION_FAMILIES[name]
    given = {key: float(value) for key, value in parameters.items() if value is not None}
    for key in given.keys() - family.parameters.keys():
        owner = next(other.name for other in REGRESSION_FAMILIES.values() if key in other.parameters)
        raise OptionError(f"{key} is an option of the {owner} family, and the family is {name!r}.")
    if link_name is not None and link_name not in family.link_names:
        raise OptionError(
            f"The {link_name} link does not suit the {name} family, whose links are {listing(family.link_names)}."
        )
    return replace(family, link=family.link if link_name is None else LINKS[link_name], **given)  # type: ignore[arg-type]


def family_for(name: str | None, n_classes: int) -> Family:
    """Return a regression's family by its name, or without one the logit family for so many classes."""
    if name:
        return REGRESSION_FAMILIES[name]
    return Binomial() if n_classes == 2 else Multinomial(n_equations=n_classes - 1)


def restore_family(
    name: str, link_name: str | None, parameters: Mapping[str, float], n_equations: int, is_numeric: bool = False
) -> Family:
    """Return the family that a model stores. Without a `link_name` it has its usual link.

    `is_numeric` tells a binomial proportion from two classes.
    """
    require(name in FAMILIES and (link_name is None or link_name in LINKS), "family")
    kind = BinomialProportion if is_numeric and name == Binomial.name else FAMILIES[name]
    family = kind(n_equations=n_equations)
    require(parameters.keys() == family.parameters.keys(), "family")
    require(parameters.get("theta", 1) > 0 and 1 < parameters.get("power", 1.5) < 2, "family")
    require(isinstance(family, UnivariateFamily) == (n_equations == 1), "family")
    link = family.link if link_name is None else LINKS[link_name]
    return replace(family, link=link, **parameters)  # type: ignore[arg-type]
