"""Each model beside its fastest peer on many real tables, to find the kinds of input on which islay is the slower.

Every table is fitted, and its rows predicted, twice: as a standardised array of numbers and dummies, and as a data
frame. A peer that takes only numbers is then charged its time on the array and the time of encoding the frame. A ratio
is the fastest peer's time over islay's, and it is a tie if both are under 2 ms.
"""

import argparse
import sys
import time
import warnings
from contextlib import suppress
from functools import cache, partial
from statistics import geometric_mean
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd

from benchmarks.cliff_models import MODELS
from benchmarks.cliff_tables import TABLES, complete_rows, standardised
from benchmarks.in_r import RPeer
from benchmarks.workload import Workload

TIE_SECONDS = 0.002
SECONDS_OF_REPEATS, MOST_REPEATS = 0.02, 20
HOPELESS = 2  # a call that first takes this many times the time to beat is not repeated
N_WORST = 25
STEPS = ("fit", "predict")
HEADING = (
    "| Ratio | Model | Table | Rows x columns | Input | Step | islay, ms | Peer, ms |\n"
    "|--:|---|---|---|---|---|--:|--:|"
)


class Result(NamedTuple):
    ratio: float
    model: str
    table: str
    shape: tuple[int, int]
    form: str
    step: str
    ours: float
    peer: float

    @property
    def is_timed(self):
        """Whether islay fits the table, and the result is no tie."""
        return TIE_SECONDS < max(self.ours, self.peer) < np.inf

    def __str__(self):
        return (
            f"| {self.ratio:.2f} | {self.model} | {self.table} | {self.shape[0]:,} x {self.shape[1]} | {self.form} "
            f"| {self.step} | {1000 * self.ours:.1f} | {1000 * self.peer:.1f} |"
        )


def quickest(call, clock, to_beat=np.inf):
    times = []
    while sum(times[1:]) < SECONDS_OF_REPEATS and len(times) < MOST_REPEATS:
        start = clock()
        call()
        times.append(clock() - start)
        if times[0] > HOPELESS * to_beat:
            break
    return min(times)


def seconds(estimator, X, y, is_lazy, clock, to_beat):
    """Return the times to fit and to predict. If the work may fall in either call, the first is that of both."""
    if isinstance(estimator, RPeer):
        repeats = {"seconds": SECONDS_OF_REPEATS, "slow_seconds": 1, "repeats": MOST_REPEATS}
        return estimator.run({"X": X, "y": y, "X_test": X}, threads=joblib.cpu_count(), **repeats)[:2]
    if is_lazy:
        return quickest(lambda: estimator.fit(X, y).predict(X), clock, to_beat[0]), np.inf
    fit = quickest(partial(estimator.fit, X, y), clock, to_beat[0])
    return fit, quickest(partial(estimator.predict, X), clock, to_beat[1])


def best_seconds(model, names, X, y, clock, to_beat=(np.inf, np.inf)):
    """Return the quickest fit and the quickest prediction of some contenders, or infinity if all refuse the table."""
    workload = Workload("", None, len(y), model.settings, regression=y.dtype.kind == "f")
    n_columns = X.shape[1] if model.peers_take_frames else pd.get_dummies(pd.DataFrame(X[:1]), drop_first=True).shape[1]
    best = np.full(len(STEPS), np.inf)
    for name in names:
        # A singular matrix is a ValueError, or for gamrs a RuntimeError. A peer that is not installed is left out.
        with suppress(ValueError, RuntimeError, ModuleNotFoundError):
            estimator = model.family.contenders[name](workload, n_columns)
            best = np.fmin(best, seconds(estimator, X, y, model.family.is_lazy, clock, np.fmin(best, to_beat)))
    return best


@cache
def _rows(table, max_rows):
    return complete_rows(*table.read(), max_rows)


def survey(model, table, clock):
    frame, response = _rows(table, model.max_rows)
    frame, y = model.predictors(frame), model.response(response)
    if y is None or frame.empty:
        return
    array = standardised(frame)
    codes = y.to_numpy() if y.dtype.kind == "f" else pd.factorize(y, sort=True)[0]
    ours = {"array": best_seconds(model, ["islay"], array, codes, clock)}
    ours["frame"] = best_seconds(model, ["islay"], frame, y, clock)
    peers = {"array": best_seconds(model, model.peers, array, codes, clock, ours["array"])}
    if model.peers_take_frames:
        peers["frame"] = best_seconds(model, model.peers, frame, codes, clock, ours["frame"])
    else:
        n_encodings = 2 if model.family.is_lazy else 1
        peers["frame"] = peers["array"] + n_encodings * quickest(partial(standardised, frame), clock)
    for form in ours:
        for step, our_time, peer_time in zip(STEPS, ours[form], peers[form], strict=True):
            if np.isfinite(peer_time):
                yield Result(peer_time / our_time, model.name, table.name, array.shape, form, step, our_time, peer_time)


def report(results, models):
    timed = sorted(result for result in results if result.is_timed)
    print("\nThe worst ratios:\n", HEADING, *timed[:N_WORST], sep="\n")
    print("\n| Model | Step | Calls that are not ties | Under 1x | Worst | Geometric mean |\n|---|---|--:|--:|--:|--:|")
    for model in models:
        for step in STEPS:
            if ratios := [result.ratio for result in timed if (result.model, result.step) == (model.name, step)]:
                counts = f"{len(ratios)} | {sum(ratio < 1 for ratio in ratios)}"
                print(f"| {model.name} | {step} | {counts} | {ratios[0]:.2f} | {geometric_mean(ratios):.2f} |")
    if refused := sorted({f"{result.model} on {result.table}" for result in results if np.isinf(result.ours)}):
        print(f"\nOnly a peer fits {', '.join(refused)}.")
    if alone := [model.name for model in models if all(result.model != model.name for result in results)]:
        print(f"\nNo peer ran for {', '.join(alone)}.")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=[model.name for model in MODELS], help="run just these models")
    parser.add_argument("--only", nargs="+", choices=TABLES, metavar="TABLE", help="run just these tables")
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, which suits a busy machine")
    parser.add_argument("--under", type=float, default=1, help="print each ratio under this as soon as it is measured")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    models = [model for model in MODELS if arguments.models is None or model.name in arguments.models]
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print(HEADING, flush=True)
    results = []
    for model in models:
        start = clock()
        for name in arguments.only or TABLES:
            for result in survey(model, TABLES[name], clock):
                results.append(result)
                if result.is_timed and result.ratio < arguments.under:
                    print(result, flush=True)
        print(f"{model.name} took {clock() - start:.0f} s.", file=sys.stderr)
    report(results, models)


if __name__ == "__main__":
    main()
