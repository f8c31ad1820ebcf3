"""What more threads than cores, and a busy machine, cost islay and its peers.

Each contender fits one workload of its family in a process of its own. On the busy machine, other processes spin on
every core, so a fair share of the cores would make a fit twice as slow. A time is the mean of repeated fits, since the
quickest would hide the fits that were held up.
"""

import argparse
import multiprocessing
import os
import warnings
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter

import joblib

from benchmarks.families import FAMILIES
from benchmarks.runner import in_new_process

SECONDS_OF_REPEATS = 0.7
CORES = joblib.cpu_count()
CONDITIONS = [(CORES, False), (4 * CORES, False), (8 * CORES, False), (CORES, True)]  # threads, and whether it is busy

# For each family: a workload, how many of its rows to fit, the settings that shorten it, and the contenders.
CASES = {
    "boosting": ("diamond-price", 40_000, {"n_estimators": 30}, ("islay", "LightGBM", "XGBoost")),
    "forests": ("diamond-cut", 20_000, {"n_estimators": 32}, ("islay", "oneDAL")),
    "svm": ("flights", 8_000, {}, ("islay", "oneDAL")),
    "knn": ("64-columns", 10_000, {}, ("islay", "oneDAL", "faiss")),
    "gam": ("binomial-50000-4", 50_000, {}, ("islay", "gamrs, fREML")),
}


def _spin():
    while True:
        pass


@contextmanager
def other_work(n_processes):
    processes = [multiprocessing.get_context("fork").Process(target=_spin, daemon=True) for _ in range(n_processes)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.terminate()


def mean_seconds(family_name, contender, data, threads):
    # A peer that has no option for its threads reads one of these when it is imported.
    os.environ.update(OMP_NUM_THREADS=str(threads), RAYON_NUM_THREADS=str(threads))
    warnings.simplefilter("ignore")
    family = FAMILIES[family_name]
    estimator = family.contenders[contender](_workload(family_name), data["X"].shape[1])
    getattr(estimator, "estimator", estimator).n_jobs = threads  # The forests' peer is wrapped.
    times = []
    while sum(times[1:]) < SECONDS_OF_REPEATS:
        start = perf_counter()
        estimator.fit(data["X"], data["y"])
        if family.is_lazy:
            estimator.predict(data["X_test"])
        times.append(perf_counter() - start)
    return sum(times[1:]) / len(times[1:])  # The first fit loads the compiled code.


def _workload(family_name):
    name, n_rows, settings, _ = CASES[family_name]
    workload = next(workload for workload in FAMILIES[family_name].workloads if workload.name == name)
    return replace(workload, train_rows=n_rows, settings=workload.settings | settings, test_rows=n_rows // 2)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.contention", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, metavar="FAMILY", help="run just these families")
    arguments = parser.parse_args()
    multiprocessing.set_forkserver_preload(["benchmarks.families"])
    labels = [f"{threads} threads" + ", busy" * is_busy for threads, is_busy in CONDITIONS]
    print("Each time after the first is followed by its ratio to the first.\n")
    print(f"| Family | Contender | {', ms | '.join(labels)}, ms |\n|---|---|{'--:|' * len(labels)}")
    for family_name in arguments.only or CASES:
        data = _workload(family_name).split()
        for contender in CASES[family_name][-1]:
            times = []
            for threads, is_busy in CONDITIONS:
                with other_work(CORES if is_busy else 0):
                    times.append(in_new_process(mean_seconds, family_name, contender, data, threads))
            later = " | ".join(f"{1000 * seconds:.0f}, {seconds / times[0]:.1f}x" for seconds in times[1:])
            print(f"| {family_name} | {contender} | {1000 * times[0]:.0f} | {later} |", flush=True)


if __name__ == "__main__":
    main()
