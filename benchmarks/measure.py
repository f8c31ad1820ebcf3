"""One contender on one workload, in a process of its own so that the peak memory is its own."""

import resource
import sys
import warnings
from dataclasses import dataclass
from time import perf_counter

import joblib

SECONDS_OF_REPEATS = 2.0
MOST_REPEATS = 20


@dataclass(frozen=True)
class Measurement:
    fit: float
    predict: float
    loss: float
    peak_mb: float


def _best_time(call):
    """The quickest of as many calls as fit in the allowance; a slow call runs once."""
    times = []
    while sum(times) < SECONDS_OF_REPEATS and len(times) < MOST_REPEATS:
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return min(times), result


def _warm_up(estimator, data):
    return estimator.fit(data["X"][:1200], data["y"][:1200]).predict(data["X_test"][:1200])


def measure(make, workload, data_file):
    data = joblib.load(data_file)
    estimator = make(workload, data["X"].shape[1])
    warnings.filterwarnings("ignore", module="sklearn")
    _warm_up(estimator, data)
    fit, _ = _best_time(lambda: estimator.fit(data["X"], data["y"]))
    predict, prediction = _best_time(lambda: estimator.predict(data["X_test"]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Measurement(fit, predict, workload.loss(data["y_test"], prediction), peak)


def first_use(make, workload, data_file):
    """Seconds that a first fit and prediction take beyond a second one."""
    data = joblib.load(data_file)
    estimator = make(workload, data["X"].shape[1])
    times = []
    for _ in range(2):
        start = perf_counter()
        _warm_up(estimator, data)
        times.append(perf_counter() - start)
    return times[0] - times[1]
