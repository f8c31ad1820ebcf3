"""Descriptions that many public docstrings share, so that each is written once.

A line such as ``{missing}`` in the docstring of a decorated class or function is replaced by the text of that name.
"""

import re
from collections.abc import Callable
from textwrap import dedent, indent
from typing import TypeVar

Documented = TypeVar("Documented")

_SHARED = {
    "formula": """
        formula : str, default=None
            An R formula, such as ``"y ~ x1 + log(x2)"``. Without one, every column is a predictor.""",
    "missing": """
        missing : {"raise", "impute", "drop"}, default="raise"
            What to do with missing values. "impute" gives a number the training rows' median and an indicator, and
            gives a factor a level for them. "drop" leaves out incomplete rows.""",
    "unseen": """
        unseen : {"raise", "average"}, default="raise"
            What `predict` does with a level that the fit did not see. "average" counts it as the average level.""",
    "max_levels": """
        max_levels : int, default=None
            The most levels that a factor keeps. Its rarer levels are pooled into one.""",
    "weight_type": """
        weight_type : {"frequency", "precision", "sampling"}, default=None
            What `sample_weight` means. By default whole numbers count repeated rows, and other numbers are precisions
            for a quantity and sampling weights for classes and counts.""",
    "covariance": """
        covariance : {"HC0", "HC1", "HC2", "HC3"}, default=None
            A covariance that is robust to unequal variances, as sandwich's vcovHC, for every test and interval.""",
    "cluster": """
        cluster : str, default=None
            The column whose values mark clusters of correlated rows, for the covariance of sandwich's vcovCL. Its type
            is `covariance`, or by default "HC1" in `LinearRegression` and "HC0" elsewhere. ``.`` leaves it out.""",
    "positive": """
        positive : str, number or bool, default=None
            The class that thresholds, rates and tables speak of. By default it is the later of two levels.""",
    "n_jobs": """
        n_jobs : int, default=None
            The number of threads. By default it is every usable core. Results do not depend on it.""",
    "input_attributes": """
        n_features_in_ : int
            The number of columns that the model reads.
        feature_names_in_ : ndarray of shape (n_features,)
            Their names, after a fit to a table that has names.
        design_names_ : ndarray of shape (n_columns,)
            The names of the columns after encoding, as R gives them.""",
    "classes_": """
        classes_ : ndarray of shape (n_classes,)
            The labels of the classes, sorted.""",
    "X": """
        X : table, array or sparse matrix of shape (n_samples, n_features)
            The rows. A table's columns are picked by name, and an array's by position. A dict is one row.""",
    "y": """
        y : array-like of shape (n_samples,), default=None
            The response. Without it, the left side of the formula gives the response.""",
    "ax": """
        ax : matplotlib.axes.Axes or array of them, default=None
            Where to draw, with axes for each panel. What they hold stays. By default a new figure is made.""",
    "legend_label": """
        label : str, default=None
            The name of the curve or the boundary in the legend.""",
    "sample_weight": """
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The rows' weights, or the name of the column that holds them. A row of weight 0 is left out.""",
}


def fill_docstring(**descriptions: str) -> Callable[[Documented], Documented]:
    """Return a decorator that fills in a docstring. `descriptions` add to the shared ones, or replace them."""
    known = _SHARED | descriptions

    def description(placeholder: re.Match[str]) -> str:
        return indent(dedent(known[placeholder["name"]]).strip("\n").rstrip(), placeholder["margin"])

    def decorate(documented: Documented) -> Documented:
        if documented.__doc__ is not None:  # python -OO drops docstrings
            documented.__doc__ = re.sub(r"(?m)^(?P<margin> *)\{(?P<name>\w+)\}$", description, documented.__doc__)
        return documented

    return decorate
