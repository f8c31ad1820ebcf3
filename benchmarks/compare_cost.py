"""The time of the default `compare` on about 10,000 rows, in default CatBoost fits, and what compiling adds to it.

The time includes the headline, with its importances. The loss is that of the chosen model on the table's other rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import islay
from benchmarks.accuracy import CONTENDERS, REFERENCE, row_losses
from benchmarks.accuracy_tables import DEVELOPMENT, REPORTED, Table
from islay.runtime import clock

N_ROWS = 10_000
MAX_TRAINING_FRACTION = 0.9
KNOWN = {table.name: table for table in [*DEVELOPMENT, *REPORTED]}
TABLES = [
    *(KNOWN[name] for name in ("lending_club", "deliveries", "hotel_rates", "diamonds", "flights", "taxi")),
    Table("Ecdat", "HI", "whrswk"),
    Table("DAAG", "nassCDS", "dead", "caseid injSeverity"),
]
FIRST_RUN_TABLE = KNOWN["mlc_churn"]


def first_and_second_run():
    """Return the seconds of `islay compare` with an empty cache, and then with the cache that this left."""
    X, y = FIRST_RUN_TABLE.read()
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "table.csv")
        X.assign(response=y).to_csv(file, index=False)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        for _ in range(2):
            start = time.perf_counter()
            command = [sys.executable, "-m", "islay", "compare", file, "response ~ ."]
            subprocess.run(command, env=environment, capture_output=True, check=True)
            seconds.append(time.perf_counter() - start)
    return seconds


def measure(table, now):
    """Return the training table's shape, the comparison, its seconds, CatBoost's, and the ratio of their losses."""
    X, y = table.read()
    n_rows = min(N_ROWS, int(MAX_TRAINING_FRACTION * len(y)))
    training, test = np.split(np.random.default_rng(0).permutation(len(y)), [n_rows])
    task = "Regressor" if y.dtype.kind == "f" else "Classifier"
    start = now()
    reference, prepare = CONTENDERS[REFERENCE](task, X.iloc[training], y.iloc[training])
    middle = now()
    result = islay.compare(None, X.iloc[training], y.iloc[training])
    result.summary()
    seconds = now() - middle
    loss = row_losses(result.best, X.iloc[test], y.iloc[test]).mean()
    reference_loss = row_losses(reference, prepare(X.iloc[test]), y.iloc[test]).mean()
    loss_ratio = (loss / reference_loss) ** (0.5 if task == "Regressor" else 1)
    return (n_rows, X.shape[1]), result, seconds, middle - start, loss_ratio


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare_cost", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", metavar="TABLE", help="run just these tables; 'compiling' is the first run"
    )
    parser.add_argument("--cpu-time", action="store_true", help="time the tables by CPU time, on a busy machine")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", islay.UnseenLevelWarning)
    if not arguments.only or "compiling" in arguments.only:
        first, second = first_and_second_run()
        print(
            f"The first run takes {first:.1f} s and the second {second:.1f} s: compiling adds {first - second:.1f} s.\n"
        )
    if not (tables := [table for table in TABLES if not arguments.only or table.name in arguments.only]):
        return
    print("| Table | Size | CatBoost, s | `compare`, s | In CatBoost fits | Chosen | Loss over CatBoost's |")
    print("|---|---|--:|--:|--:|---|--:|")
    costs, losses = [], []
    for table in tables:
        now = time.process_time if arguments.cpu_time else clock.now  # which stands still during any compiling
        (n_rows, n_columns), result, seconds, reference_seconds, loss = measure(table, now)
        costs.append(seconds / reference_seconds)
        losses.append(loss)
        print(
            f"| {table.name} | {n_rows:,} x {n_columns} | {reference_seconds:.1f} | {seconds:.1f} | {costs[-1]:.1f} | "
            f"{result.best_name} | {loss:.3f} |",
            flush=True,
        )
    print(f"| Geometric mean | | | | {geometric_mean(costs):.1f} | | {geometric_mean(losses):.3f} |")
    print(f"| Worst | | | | {max(costs):.1f} | | {max(losses):.3f} |")


if __name__ == "__main__":
    main()
