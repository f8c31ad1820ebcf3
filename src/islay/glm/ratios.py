"""What an exponentiated coefficient means."""

import numpy as np

from islay.design.response import Response
from islay.errors import OptionError
from islay.glm.families import Family


def ratio_name(family: Family, response: Response) -> str:
    """Return the name of exp(coefficient), or refuse a model in which that is no ratio."""
    link, node = family.link.name, response.node
    if link == "logit":
        return "Odds ratio"
    if link == "cloglog":
        return "Hazard ratio"
    if link == "log":
        if family.mean_range[1] == 1:
            return "Risk ratio"
        return "Rate ratio" if family.takes_zero and family.mean_range == (0, np.inf) else "Ratio of means"
    if link != "identity" or not family.is_least_squares:
        remedy = "link='logit' for odds ratios" if family.mean_range[1] == 1 else "link='log' for ratios of means"
        raise OptionError(f"Under the {link} link an exponentiated coefficient is no ratio. Fit with {remedy}.")
    if node is not None and (node.kind, node.value, len(node.operands)) == ("call", "log", 1):
        return "Ratio of geometric means"
    raise OptionError(
        f"The coefficients are differences in {response.name!r}, so their exponentials are no ratios. For ratios, "
        "write the formula's response as log(y), or fit a GLM with link='log'."
    )
