"""Threads, interrupts and the compile cache."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import islay
from islay.runtime.cores import borrow_cores
from islay.runtime.job import start_job


def test_nested_maps_keep_order_and_the_budget():
    running, most, lock = set(), [0], threading.Lock()

    def leaf(number):
        with lock:
            running.add(threading.get_ident())
            most[0] = max(most[0], len(running))
        np.linalg.qr(np.ones((60, 60)))
        with lock:
            running.discard(threading.get_ident())
        return number

    with start_job("Testing", 3) as job:
        found = job.map(lambda outer: job.map(leaf, range(outer, outer + 40)), range(7))
    assert found == [list(range(outer, outer + 40)) for outer in range(7)]
    assert 1 <= most[0] <= 3


def test_a_failure_stops_the_other_threads():
    def work(number):
        if number:
            raise islay.DataError("the cause")
        while True:
            job.report()

    with pytest.raises(islay.DataError, match="the cause"), start_job("Testing", 2) as job:
        job.map(work, [0, 1])


def test_the_budget_is_shared_with_blas_and_joblib(monkeypatch):
    def blas():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = blas()
    with borrow_cores(None), borrow_cores(4) as threads:
        assert (threads, set(blas())) == (4, {1})
    assert blas() == before
    with threadpool_limits(1), borrow_cores(None) as threads:
        assert threads == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with borrow_cores(-1) as threads:
        assert threads == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_ctrl_c_stops_a_fit(rng, classes):
    def kernel(A, B):
        if len(calls) == 3:
            os.kill(os.getpid(), signal.SIGINT)
        calls.append(None)
        return np.exp(-((A - B.T) ** 2))

    calls, X, y = [], rng.normal(size=(60_000, 1)), rng.integers(0, classes, 60_000)
    model = islay.SVMClassifier(kernel=kernel, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(calls) < 500  # the whole fit takes tens of thousands
    assert not hasattr(model, "support_")


def fit_and_predict(X):
    models = [islay.SVMRegressor(), islay.LinearRegression(), islay.KNNRegressor(), islay.GAMRegressor()]
    models += [islay.RandomForestRegressor(n_estimators=20), islay.BoostingRegressor(n_estimators=20)]
    y = X[:, 0] + X[:, 1] ** 2 + np.sin(50 * X[:, 2])
    return [model.set_params(n_jobs=2).fit(X, y).predict(X) for model in models]


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_fits_from_several_threads_and_after_fork(rng):
    X = rng.normal(size=(6000, 6))
    expected = fit_and_predict(X)
    with ThreadPoolExecutor(3) as threads, multiprocessing.get_context("fork").Pool(1) as child:
        assert_array_equal(child.apply_async(fit_and_predict, [X]).get(120), expected)
        assert_array_equal(list(threads.map(fit_and_predict, [X] * 3)), [expected] * 3)


COMPILED = """
import pkgutil, importlib, islay.cli.warming, islay.runtime.jit
islay.cli.warming.warm_up()
for module in pkgutil.walk_packages(islay.__path__, "islay."):
    if module.name.endswith("_loops"):
        for name, own in vars(importlib.import_module(module.name)).items():
            if isinstance(own, islay.runtime.jit.kernel) and own.__module__ == module.name:
                print(module.name.removeprefix("islay.") + "." + name, len(own._versions))
"""


def test_warmup_reaches_every_kernel_in_every_type():
    printed = subprocess.check_output([sys.executable, "-c", COMPILED], text=True)
    versions = {name: int(count) for name, count in map(str.split, printed.splitlines())}
    several = {name: 2 for name in versions if name.startswith("svm.tile_loops") or name.endswith(".optimise")}
    several |= {"trees.code_loops.rank_values": 3, "trees.sweep_loops.sweep": 2}
    assert versions == dict.fromkeys(versions, 1) | several


KERNEL = """
import numpy as np
from islay.runtime.jit import kernel

@kernel
def first(values):
    return values[0]

print(first(np.ones(1)) + first(np.ones(1, np.float32)))
"""


def compiles(script, **environment):
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, env=os.environ | environment)
    assert result.stdout == "2.0\n", result.stderr
    return result.stderr.count("compiling")


def test_compiling_is_announced_once_cached_and_mended(tmp_path):
    (script := tmp_path / "script.py").write_text(KERNEL)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert [compiles(script, **cache), compiles(script, **cache)] == [1, 0]
    for file in tmp_path.rglob("*.nb[ic]"):
        file.write_bytes(file.read_bytes()[:20])
    assert [compiles(script, **cache), compiles(script, **cache)] == [1, 0]


def test_kernels_run_where_nothing_can_be_cached(tmp_path):
    (script := tmp_path / "script.py").write_text(KERNEL)
    (blocked := tmp_path / "__pycache__").write_text("a file, so that no folder can be made here or below")
    assert compiles(script, NUMBA_CACHE_DIR=str(blocked), XDG_CACHE_HOME=str(blocked), HOME=str(blocked)) == 1
