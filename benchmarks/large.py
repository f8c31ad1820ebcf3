"""Fit Parquet that is larger than a worker's memory, on one worker and on two: python -m benchmarks.large."""

import argparse
import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.special import expit

import islay
from benchmarks.runner import in_new_process

FILE_ROWS = 1_000_000
MODELS = {
    "QDA": lambda: islay.QDA("y ~ ."),
    "logistic": lambda: islay.LogisticRegression("y ~ ."),
    "GAM": lambda: islay.GAMClassifier("y ~ s(x0) + s(x1) + s(x2) + ."),
}


def write_file(path, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(FILE_ROWS, 3))
    levels = generator.integers(0, 5, (FILE_ROWS, 5)).astype(float)  # too few values to smooth
    eta = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 - X[:, 2] + (levels - 2) @ np.linspace(-0.2, 0.2, 5) - 0.5
    table = pd.DataFrame(np.hstack([X, levels]), columns=[f"x{place}" for place in range(8)])
    table.assign(y=generator.random(FILE_ROWS) < expit(eta)).to_parquet(path)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(files, runs, workers):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": "2GB"}
    with LocalCluster(n_workers=workers, **settings) as cluster, Client(cluster) as client:
        for name, make in MODELS.items():
            make().fit(dd.read_parquet(files[:workers]))  # compiles on each worker
            for count in runs:
                frame, start = dd.read_parquet(files[:count]), perf_counter()
                make().fit(frame)
                seconds, peak = perf_counter() - start, max(client.run(peak_megabytes).values())
                print(
                    f"| {name} | {count * FILE_ROWS:,} | {workers} | {seconds:.1f} | {seconds / count:.2f} "
                    f"| {peak:,.0f} | {peak_megabytes():,.0f} |",
                    flush=True,
                )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large", description=__doc__)
    parser.add_argument("--millions", type=int, default=50, help="of rows")
    count = parser.parse_args().millions
    print("| Model | Rows | Workers | Fit, s | s a million rows | Worker's peak MB | Client's peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        files = [str(Path(folder) / f"{place}.parquet") for place in range(count)]
        for seed, path in enumerate(files):
            write_file(path, seed)
        in_new_process(measure, files, sorted({max(count // 5, 1), count}), 2)
        in_new_process(measure, files, [count], 1)


if __name__ == "__main__":
    main()
