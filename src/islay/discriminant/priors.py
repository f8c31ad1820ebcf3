"""The option `priors`, which LDA, QDA and naive Bayes share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from islay.base import options
from islay.base.options import Rule
from islay.design.response import Classes
from islay.errors import OptionError, listing

_PRIOR_SUM_TOLERANCE = 1e-5

PRIORS_DESCRIPTION = """
        priors : list or dict, default=None
            The classes' prior probabilities, as a list in the order of ``classes_`` or by class. By default they are
            the classes' proportions of the rows. A categorical whose levels are not in sorted order needs a dict."""


def _are_priors(value: Any) -> bool:
    values = list(dict(value).values()) if hasattr(value, "items") else value
    is_list = isinstance(values, list | tuple) or (hasattr(values, "ndim") and values.ndim == 1)
    return is_list and all(map(options.POSITIVE.accepts, values)) and abs(sum(values) - 1) < _PRIOR_SUM_TOLERANCE


PRIORS = Rule("a list or dict of positive numbers that add up to 1", _are_priors) | options.NONE


def given_priors(priors: Sequence[float] | Mapping[Any, float], classes: Classes) -> np.ndarray:
    """Return the option `priors` as an array in the order of the sorted classes."""
    # A pandas Series, such as value_counts gives, is matched by its labels too.
    by_label = dict(priors.items()) if hasattr(priors, "items") else None
    indices = np.arange(len(priors)) if by_label is None else classes.indices_of_keys(by_label)
    if sorted(indices) != list(range(len(classes))):
        raise OptionError(f"priors must give one number for each of the classes {listing(classes.names)}.")
    values = np.array(list(priors if by_label is None else by_label.values()), float)
    if by_label is None and (values != values[np.argsort(classes.display_order)]).any():
        levels = [classes.names[index] for index in classes.display_order]
        raise OptionError(
            f"A list of priors could follow the response's levels, {listing(levels)}, as in R, or the sorted "
            "classes, as in scikit-learn. Give a dict from each class to its prior."
        )
    return values[np.argsort(indices)]
