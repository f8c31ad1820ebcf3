"""One contender on one workload, in a process of its own so that the peak memory is its own."""

import multiprocessing
import resource
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter

import joblib

from benchmarks.in_r import RPeer

SECONDS_OF_REPEATS = 1.0
SLOW_SECONDS = 4.0
MOST_REPEATS = 20


@dataclass(frozen=True)
class Measurement:
    fit: float
    predict: float
    loss: float
    peak_mb: float
    added_mb: float


def _best_time(call):
    """The quickest of as many calls as fit in the allowance. A second call is spared only after a very slow first."""
    times = []
    while sum(times) < (SECONDS_OF_REPEATS if len(times) > 1 else SLOW_SECONDS) and len(times) < MOST_REPEATS:
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return min(times), result


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def _warm_up(estimator, data):
    rows = slice(max(3000, len(data["y"]) // 50))
    with suppress(ValueError):  # so few rows may lack a rare level, and be singular
        estimator.fit(data["X"][rows], data["y"][rows]).predict(data["X_test"][:1200])


def measure(make, workload, data_file, is_lazy, name):
    data = joblib.load(data_file)
    estimator = make(workload, workload.width(data["X"]))
    if isinstance(estimator, RPeer):
        repeats = {"seconds": SECONDS_OF_REPEATS, "slow_seconds": SLOW_SECONDS, "repeats": MOST_REPEATS}
        fit, predict, peak, before, prediction = estimator.run(data, threads=joblib.cpu_count(), **repeats)
        return Measurement(fit, predict, workload.loss(data["y_test"], prediction), peak, peak - before)
    estimator = estimator if name == "islay" else workload.for_peer(name, estimator)
    warnings.filterwarnings("ignore", module="sklearn|glum|islay|benchmarks")
    _warm_up(estimator, data)
    before = _peak_megabytes()

    def fit_once():
        estimator.fit(data["X"], data["y"])
        if is_lazy:
            estimator.predict(data["X_test"])

    fit, _ = _best_time(fit_once)
    predict, prediction = _best_time(lambda: estimator.predict(data["X_test"]))
    peak = _peak_megabytes()
    for worker in multiprocessing.active_children():  # joblib's idle workers would hold this process for minutes
        worker.terminate()
    return Measurement(fit, predict, workload.loss(data["y_test"], prediction), peak, peak - before)


def first_use(make, workload, data_file):
    """Seconds that a first fit and prediction take beyond a second one."""
    data = joblib.load(data_file)
    estimator = make(workload, workload.width(data["X"]))
    times = []
    for _ in range(2):
        start = perf_counter()
        _warm_up(estimator, data)
        times.append(perf_counter() - start)
    return times[0] - times[1]
