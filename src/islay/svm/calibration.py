"""Probabilities from a machine's values: fitted out of fold (after Platt 1999), and coupled across pairs."""

import numpy as np
from scipy import optimize
from scipy.special import expit, log_softmax

from islay.svm.multiclass import Scheme

FOLDS = 5
_MADE_UP_ROWS = 5
_FLATTEST_SLOPE = 1e-6
_SUREST_PAIR = 1e-12


def repeats_of(weights: np.ndarray) -> np.ndarray:
    return np.floor(np.clip(weights, 1, 1e9)).astype(np.int64)


def held_out_shares(y: np.ndarray, weights: np.ndarray, generator: np.random.RandomState) -> np.ndarray:
    """Folds x rows: how much of each row a fold holds out.

    Each class is dealt out from the first fold on, a repeat at a time. So every fold leaves some of a class that
    has two, and small classes are thinned together, which keeps a machine from leaning against the row left out.
    The only row of a class is never held out, since no machine can be fitted without it.
    """
    shuffled = generator.permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    repeats = repeats_of(weights)[order]
    first = np.cumsum(repeats) - repeats
    first -= first[np.searchsorted(y[order], y[order])]
    turns = (np.arange(FOLDS)[:, None] - first) % FOLDS
    shares = np.empty((FOLDS, len(y)))
    shares[:, order] = (repeats - turns + FOLDS - 1) // FOLDS / repeats
    shares[:, np.bincount(y, repeats_of(weights))[y] < 2] = 0
    return shares[shares.any(axis=1)]


def calibrate(values: np.ndarray, y: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`fit_lines`, with a few made-up rows of each class on its margin.

    They speak for the machine's own boundary where the rows are too few to find a better one.
    """
    classes = max(len(values), 2)
    on_margin = 2.0 * np.eye(len(values), classes) - 1
    sizes = np.maximum(np.bincount(y, counts, classes), np.bincount(y, minlength=classes))
    usual_weight = weights.sum() / sizes.sum() if len(y) else 1.0
    class_weights = np.divide(
        np.bincount(y, weights, classes), sizes, out=np.full(classes, usual_weight), where=sizes > 0
    )
    made_up = _MADE_UP_ROWS * class_weights
    parts = (values, on_margin), (y, np.arange(classes)), (counts, np.zeros(classes)), (weights, made_up)
    return fit_lines(*(np.concatenate(part, axis=-1) for part in parts))


def fit_lines(values: np.ndarray, y: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A slope and an intercept for each machine, so that a softmax of the lines fits the classes.

    `values` is machines x rows. Machine k speaks for class k; a lone machine is set against a class 1 whose
    line is 0, which is Platt's sigmoid. Slopes are positive, since probability must rise with the value.
    `counts` say how much evidence a row is, and `weights` how much it matters.
    """
    machines, classes = len(values), max(len(values), 2)
    # Platt's targets stop short of 0 and 1, which keeps the fit finite when the values separate the classes.
    doubt = 1 / (np.bincount(y, counts)[y] + 2)
    target = np.where(y == np.arange(classes)[:, None], 1 - doubt, doubt / (classes - 1))
    weights = weights / weights.sum()
    center = values @ weights
    spread = np.sqrt((values - center[:, None]) ** 2 @ weights)
    spread = np.where(spread > 1e-9 * np.abs(center), spread, 1.0)
    scaled = (values - center[:, None]) / spread[:, None]

    def loss_and_slope(lines: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.zeros_like(target)
        scores[:machines] = lines[:machines, None] * scaled + lines[machines:, None]
        log_chance = log_softmax(scores, axis=0)
        excess = (np.exp(log_chance) - target)[:machines]
        return -(target * log_chance).sum(axis=0) @ weights, np.r_[(excess * scaled) @ weights, excess @ weights]

    bounds = [(_FLATTEST_SLOPE, None)] * machines + [(None, None)] * machines
    start, precision = np.repeat([1.0, 0.0], machines), {"ftol": 1e-15, "gtol": 1e-9}
    lines = optimize.minimize(loss_and_slope, start, jac=True, bounds=bounds, method="L-BFGS-B", options=precision).x
    slopes = lines[:machines] / spread
    return np.column_stack([slopes, lines[machines:] - slopes * center])


def log_probabilities(lines: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Classes x rows, from the calibrated values of more than two classes' machines."""
    return np.log(_couple(expit(lines), scheme)) if scheme.is_pairwise else log_softmax(lines, axis=0)


def _couple(pairwise: np.ndarray, scheme: Scheme) -> np.ndarray:
    """The p that minimises the sum of (r_ji p_i - r_ij p_j)^2 and adds up to 1 (Wu, Lin and Weng 2004)."""
    classes, (first, second) = scheme.classes, np.array(scheme.sides).T
    wins = np.zeros((pairwise.shape[1], classes, classes))
    wins[:, first, second] = np.clip(pairwise.T, _SUREST_PAIR, 1 - _SUREST_PAIR)
    wins[:, second, first] = 1 - wins[:, first, second]
    system = -wins * wins.transpose(0, 2, 1)
    system[:, range(classes), range(classes)] = (wins**2).sum(axis=1)
    # Adding 1 1' changes the quadratic by a constant where p adds up to 1, and makes it definite.
    chances = np.linalg.solve(system + 1, np.ones((classes, 1)))[..., 0]
    chances = np.maximum(chances / chances.sum(axis=1, keepdims=True), 1e-16)
    return (chances / chances.sum(axis=1, keepdims=True)).T
