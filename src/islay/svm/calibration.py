"""Class probabilities from the machines' decision values.

Each machine's value f is mapped to a f + b. The slope a and the intercept b are its *Platt parameters*, and they are
fitted by maximum likelihood to values that were computed out of fold. With two classes, a f + b is the log odds. Under
one-versus-all, the probabilities are the softmax of all the machines' a f + b. Under one-versus-one, each machine gives
the odds within its pair, and pairwise coupling finds the probabilities that best agree with them all.

Platt (1999), "Probabilistic outputs for support vector machines and comparisons to regularized likelihood methods".
Wu, Lin and Weng (2004), "Probability estimates for multi-class classification by pairwise coupling", JMLR 5.
"""

import numpy as np
import scipy
from scipy.special import expit, log_softmax

from islay.data.stratification import stratified_order
from islay.svm.multiclass import MulticlassScheme

N_FOLDS = 5
_MAX_REPEATS = 1e9
_PSEUDO_OBSERVATIONS = 5  # of each class
_MIN_SLOPE = 1e-6  # for values of standard deviation 1
_MIN_RELATIVE_SPREAD = 1e-9  # Values that vary less than this fraction of their mean count as constant.
_OPTIMISER_TOLERANCES = {"ftol": 1e-15, "gtol": 1e-9}
_MIN_PAIRWISE_PROBABILITY = 1e-12
_MIN_PROBABILITY = 1e-16


def held_out_fractions(y: np.ndarray, counts: np.ndarray, generator: np.random.RandomState) -> np.ndarray:
    """Return the fraction of each row that each fold holds out, as an array of shape (n_folds, n_samples).

    A row stands for ``counts`` observations. Those of each class are shuffled by row and assigned to the folds in turn,
    always from the first fold. So every fold leaves some of any class that has two, and small classes lose rows in the
    same folds, which keeps a machine from being biased against the row that it lacks. The only observation of a class
    is never held out, since no machine can be fitted without it. Folds that hold out nothing are dropped.
    """
    repeats = np.floor(np.clip(counts, 1, _MAX_REPEATS)).astype(np.int64)
    shuffled = generator.permutation(len(y))
    order = stratified_order(shuffled, y)
    ordered_repeats = repeats[order]
    # Number the observations within each class. A row's are consecutive, and start at ``first``.
    first = np.cumsum(ordered_repeats) - ordered_repeats
    first -= first[np.searchsorted(y[order], y[order])]
    n_before_fold = (np.arange(N_FOLDS)[:, None] - first) % N_FOLDS
    n_in_fold = (ordered_repeats - n_before_fold + N_FOLDS - 1) // N_FOLDS
    fractions = np.empty((N_FOLDS, len(y)))
    fractions[:, order] = n_in_fold / ordered_repeats
    fractions[:, np.bincount(y, repeats)[y] < 2] = 0
    return fractions[fractions.any(axis=1)]


def fit_with_prior(values: np.ndarray, y: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Call ``fit_platt_parameters`` with a few pseudo-observations of each class added, on that class's margin.

    They keep the boundary near the machine's when the rows are too few to find a better one.
    """
    n_classes = max(len(values), 2)
    values_on_margin = 2.0 * np.eye(len(values), n_classes) - 1
    class_sizes = np.maximum(np.bincount(y, counts, n_classes), np.bincount(y, minlength=n_classes))
    mean_weight = weights.sum() / class_sizes.sum() if len(y) else 1.0
    class_mean_weights = np.divide(
        np.bincount(y, weights, n_classes), class_sizes, out=np.full(n_classes, mean_weight), where=class_sizes > 0
    )
    return fit_platt_parameters(
        np.concatenate([values, values_on_margin], axis=1),
        np.concatenate([y, np.arange(n_classes)]),
        np.concatenate([counts, np.zeros(n_classes)]),
        np.concatenate([weights, _PSEUDO_OBSERVATIONS * class_mean_weights]),
    )


def fit_platt_parameters(values: np.ndarray, y: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each machine's slope a and intercept b, in shape (n_machines, 2), so that softmax(a f + b) fits ``y``.

    ``values`` has shape (n_machines, n_samples), and machine k gives the score of class k. A single machine is compared
    with a class 1 whose score is 0, which gives Platt's sigmoid. The slopes are kept positive, since probability must
    rise with the value. ``counts`` say how many observations each row is, and ``weights`` multiply the rows' losses.
    """
    n_machines = len(values)
    n_classes = max(n_machines, 2)
    # Platt's targets stop short of 0 and 1, which keeps the fit finite when the values separate the classes.
    smoothing = 1 / (np.bincount(y, counts)[y] + 2)
    target = np.where(y == np.arange(n_classes)[:, None], 1 - smoothing, smoothing / (n_classes - 1))
    weights = weights / weights.sum()
    mean = values @ weights
    spread = np.sqrt((values - mean[:, None]) ** 2 @ weights)
    spread = np.where(spread > _MIN_RELATIVE_SPREAD * np.abs(mean), spread, 1.0)
    standardized = (values - mean[:, None]) / spread[:, None]

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the cross-entropy and its gradient. The parameters are all the slopes, and then all the intercepts."""
        scores = np.zeros_like(target)
        scores[:n_machines] = parameters[:n_machines, None] * standardized + parameters[n_machines:, None]
        log_probability = log_softmax(scores, axis=0)
        excess = (np.exp(log_probability) - target)[:n_machines]
        loss = -(target * log_probability).sum(axis=0) @ weights
        return loss, np.r_[(excess * standardized) @ weights, excess @ weights]

    bounds = [(_MIN_SLOPE, None)] * n_machines + [(None, None)] * n_machines
    start = np.repeat([1.0, 0.0], n_machines)
    parameters = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, bounds=bounds, method="L-BFGS-B", options=_OPTIMISER_TOLERANCES
    ).x
    slopes = parameters[:n_machines] / spread
    return np.column_stack([slopes, parameters[n_machines:] - slopes * mean])


def log_probabilities(calibrated: np.ndarray, scheme: MulticlassScheme) -> np.ndarray:
    """Turn the machines' a f + b into log probabilities of shape (n_classes, n_samples), for more than two classes."""
    if scheme.is_pairwise:
        return np.log(_pairwise_coupling(expit(calibrated), scheme))
    return log_softmax(calibrated, axis=0)


def _pairwise_coupling(pairwise: np.ndarray, scheme: MulticlassScheme) -> np.ndarray:
    """Return, for each row, the p that adds up to 1 and minimises the sum of (r_ji p_i - r_ij p_j)^2.

    Here r_ij is the probability of class i given that it is i or j. This is the second method of Wu, Lin and Weng. The
    sum is a quadratic form p' Q p, whose minimum under the constraint is proportional to the solution of Q p = 1.
    """
    n_classes = scheme.n_classes
    first, second = scheme.class_pairs.T
    r = np.zeros((pairwise.shape[1], n_classes, n_classes))
    r[:, first, second] = np.clip(pairwise.T, _MIN_PAIRWISE_PROBABILITY, 1 - _MIN_PAIRWISE_PROBABILITY)
    r[:, second, first] = 1 - r[:, first, second]
    Q = -r * r.transpose(0, 2, 1)
    Q[:, range(n_classes), range(n_classes)] = (r**2).sum(axis=1)
    # Adding 1 to every entry makes Q definite, and changes the form only by a constant where p adds up to 1.
    p = np.linalg.solve(Q + 1, np.ones((n_classes, 1)))[..., 0]
    p = np.maximum(p / p.sum(axis=1, keepdims=True), _MIN_PROBABILITY)
    return (p / p.sum(axis=1, keepdims=True)).T
