"""Which way each numeric option makes a model simpler, and how far a default grid may be extended along it.

The one-standard-error rule needs the direction, and so does the choice between equal errors. The names are
scikit-learn's, so the table serves its estimators too.
"""

import math
from typing import NamedTuple


class Hyperparameter(NamedTuple):
    is_simpler_when_larger: bool
    bounds: tuple[float, float] | None = None  # without them, a grid is never extended along this option

    def within(self, lower: float, upper: float) -> "Hyperparameter":
        return self._replace(bounds=(lower, upper))


_PENALTY = Hyperparameter(is_simpler_when_larger=True)
_CAPACITY = Hyperparameter(is_simpler_when_larger=False)
HYPERPARAMETERS = {
    "alpha": _PENALTY.within(0, 1e6),
    "alpha_min_ratio": _PENALTY,
    "l1_ratio": _PENALTY,  # the lasso keeps fewer columns than ridge regression
    "budget": _PENALTY,
    "ccp_alpha": _PENALTY,  # its default grid already runs from the whole tree to the root
    "epsilon": _PENALTY,
    "min_impurity_decrease": _PENALTY,
    "min_samples_leaf": _PENALTY.within(1, 1000),
    "min_samples_split": _PENALTY,
    "min_weight_fraction_leaf": _PENALTY,
    "n_neighbors": _PENALTY.within(1, 1000),
    "select": _PENALTY,
    "firth": _PENALTY,
    "shrinkage": _PENALTY.within(0, 1),
    "smoothing": _PENALTY,
    "span": _PENALTY.within(0.02, 5),
    "laplace": _PENALTY,
    "theta": _PENALTY,  # the negative binomial tends to the Poisson
    "tol": _PENALTY,
    "l2_regularization": _PENALTY,
    "reg_param": _PENALTY,
    "C": _CAPACITY.within(1e-6, 1e4),
    "alphas": _CAPACITY,
    "coef0": _CAPACITY,
    "degree": _CAPACITY,
    "gamma": _CAPACITY.within(0, math.inf),
    "learning_rate": _CAPACITY,
    "max_bins": _CAPACITY,
    "max_components": _CAPACITY,
    "max_depth": _CAPACITY.within(1, 12),
    "max_features": _CAPACITY.within(1, math.inf),
    "max_iter": _CAPACITY,
    "max_leaf_nodes": _CAPACITY,
    "max_levels": _CAPACITY,
    "max_samples": _CAPACITY,
    "max_size": _CAPACITY,
    "n_components": _CAPACITY,
    "n_estimators": _CAPACITY.within(1, 2500),
    "n_iter_no_change": _CAPACITY,
    "n_leaves": _CAPACITY,
    "size": _CAPACITY,
    "subsample": _CAPACITY,
    "validation_fraction": _PENALTY,
}


def hyperparameter(name: str) -> Hyperparameter:
    """Look up an option, without any prefix of a Pipeline's step. An unknown one is taken to add flexibility."""
    return HYPERPARAMETERS.get(name.rpartition("__")[2], _CAPACITY)
