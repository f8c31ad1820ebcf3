"""Run a family's workloads and print time, ratio, test loss and peak memory as Markdown."""

import argparse
import multiprocessing
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import joblib
import numpy as np

from benchmarks import unusual
from benchmarks.families import FAMILIES
from benchmarks.measure import first_use, measure

TIE_SECONDS = 0.002


def in_new_process(function, *arguments):
    # A forked child would inherit this process's peak memory; the fork server has none to pass on.
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def save_split(workload, data_file):
    data = workload.split()
    joblib.dump(data, data_file)
    return data["X"].shape


def ratio(ours, peers):
    best = min(peers)
    return 1.0 if max(ours, best) < TIE_SECONDS else best / ours


def run_workload(family, workload, contenders, data_file):
    """Print a line for each contender; return islay's fit and predict ratios if a peer ran."""
    rows, columns = in_new_process(save_split, workload, data_file)
    results = {}
    for name in contenders:
        if name not in workload.left_out:
            try:
                arguments = family.contenders[name], workload, data_file, family.is_lazy, name
                results[name] = in_new_process(measure, *arguments)
            except ModuleNotFoundError as error:
                print(f"| {workload.name} | | {name} | left out: {error.name} is not installed |")
            except (ValueError, TypeError, RuntimeError, np.linalg.LinAlgError) as error:
                print(f"| {workload.name} | | {name} | failed: {str(error)[:60]!r} |")
    peers = [result for name, result in results.items() if name not in ("islay", *family.not_compared)]
    ratios = None
    if peers and "islay" in results:
        ours = results["islay"]
        ratios = ratio(ours.fit, [p.fit for p in peers]), ratio(ours.predict, [p.predict for p in peers])
    for name, result in results.items():
        fit, predict = (f"{r:.1f}x" for r in ratios) if ratios and name == "islay" else ("", "")
        print(
            f"| {workload.name} | {rows:,} x {columns} | {name} | {result.fit:.4f} | {fit} "
            f"| {result.predict:.4f} | {predict} | {result.loss:.4f} "
            f"| {result.peak_mb:,.0f} | {result.added_mb:,.0f} |",
            flush=True,
        )
    return ratios


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD", help="run just these workloads")
    parser.add_argument("--contenders", nargs="+", metavar="NAME", help="run just these, such as islay")
    parser.add_argument("--unusual", action="store_true", help="run the family's second set of workloads")
    options = parser.parse_args()
    family = FAMILIES[options.family]
    if options.unusual:
        family = replace(family, workloads=unusual.WORKLOADS.get(options.family, []))
    workloads = [w for w in family.workloads if w.name in (options.only or [w.name])]
    contenders = [name for name in family.contenders if name in (options.contenders or [name])]
    if not workloads or not contenders:
        parser.error(f"choose from {[w.name for w in family.workloads]} and {list(family.contenders)}")

    # These pin OpenBLAS to a slow, old kernel on some machines. Child processes start without them.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    installed = {package.name: package.version for package in metadata.distributions()}
    shown = ("islay", "numpy", "numba", "scikit-learn", "scikit-learn-intelex", "glum", "faiss-cpu")
    shown += ("gamrs", "mgcv-rust", "lightgbm", "xgboost", "xgboost-cpu")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()},", end=" ")
    print(", ".join(f"{name} {installed[name]}" for name in shown if name in installed), end="\n\n")
    print("| Workload | Size | Contender | Fit, s | Ratio | Predict, s | Ratio | Test loss | Peak MB | Added MB |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        os.environ.setdefault("NUMBA_CACHE_DIR", folder)  # an empty one, for the time of compiling
        data_file = Path(folder) / "data"
        if "islay" in contenders:
            in_new_process(save_split, workloads[0], data_file)
            compiling = in_new_process(first_use, family.contenders["islay"], workloads[0], data_file)
        ratios = [r for w in workloads if (r := run_workload(family, w, contenders, data_file))]
    print()
    for step, values in zip(("Fit", "Predict"), zip(*ratios, strict=True), strict=False):
        print(f"{step}: {geometric_mean(values):.1f}x the fastest peer, at worst {min(values):.1f}x.")
    if "islay" in contenders:
        print(f"Compiling on first use: {compiling:.1f} s.")
