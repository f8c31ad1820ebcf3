"""Threads, forks and interrupts."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import islay
from islay.jit import decorators
from islay.runtime import cores
from islay.runtime.cores import borrow_cores
from islay.runtime.job import start_job
from islay.runtime.warning_capture import recorded_warnings


@pytest.mark.parametrize("n_outer", [1, 2, 7])
def test_nested_maps_keep_their_order_and_use_exactly_the_budget_of_threads(n_outer):
    budget = 3
    running = set()
    counts = []
    lock = threading.Lock()
    is_full = threading.Event()

    def task(number):
        with lock:
            running.add(threading.get_ident())
            counts.append(len(running))
            if len(running) == budget:
                is_full.set()
        assert is_full.wait(30), "Some threads of the budget were never used."
        time.sleep(0.002)  # Any thread beyond the budget would come in meanwhile, however few cores there are.
        with lock:
            running.remove(threading.get_ident())
        return number

    with start_job("Testing", budget) as job:
        results = job.map(lambda outer: job.map(task, range(outer, outer + 20)), range(n_outer))
    assert results == [list(range(outer, outer + 20)) for outer in range(n_outer)]
    assert max(counts) == budget


def test_a_failure_stops_the_other_threads():
    def work(number):
        if number:
            raise islay.DataError("the cause")
        while True:
            job.report()

    with pytest.raises(islay.DataError, match="the cause"), start_job("Testing", 2) as job:
        job.map(work, [0, 1])


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_the_budget_is_shared_with_blas_and_joblib(monkeypatch):
    before = blas_threads()
    with borrow_cores(None), borrow_cores(4) as threads:
        assert (threads, set(blas_threads())) == (4, {1})
    assert blas_threads() == before
    with threadpool_limits(1), borrow_cores(None) as threads:
        assert threads == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with borrow_cores(-1) as threads:
        assert threads == 1


@pytest.fixture
def two_blas_threads():
    """Set the limit, and leave no thread in control of it."""
    before = blas_threads()

    def set_limits(counts):
        with threadpool_limits():  # leaving it gives up this thread's control
            pass
        with ThreadPoolExecutor(1) as thread:
            libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            thread.submit(lambda: [each.set_num_threads(n) for each, n in zip(libraries, counts, strict=True)]).result()

    set_limits([2] * len(before))
    yield
    set_limits(before)


def test_blas_is_restored_when_the_last_borrower_is_not_the_first(two_blas_threads):
    first, second = borrow_cores(None), borrow_cores(None)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert set(blas_threads()) == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert set(blas_threads()) == {2}
        with threadpool_limits(1):  # no thread of islay's has kept control
            assert set(blas_threads()) == {1}


def test_a_blas_with_a_limit_for_each_thread_is_limited_in_each(monkeypatch):
    class PerThread(threading.local):
        internal_api, num_threads = "mkl", 8

        def set_num_threads(self, count):
            self.num_threads = count

    library, both = PerThread(), threading.Barrier(2, timeout=60)
    monkeypatch.setattr(cores, "_blas_libraries", lambda per_thread: [library] * per_thread)
    monkeypatch.setattr(cores, "_process_limit", cores._BlasLimit(per_thread=False))
    monkeypatch.setattr(cores, "_this_thread", cores._ThreadState())
    with start_job("Testing", 2) as job:
        assert job.map(lambda _: (both.wait(), library.num_threads)[1], [0, 1]) == [1, 1]
    assert library.num_threads == 8


def borrow_and_compile():
    with decorators._compiling, borrow_cores(None):
        pass
    sys.exit(set(blas_threads()) != {2})


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("lock", [cores._lock, decorators._compiling], ids=["cores", "compiling"])
def test_a_child_inherits_no_held_lock_and_no_borrowed_cores(lock, two_blas_threads, monkeypatch):
    is_held, is_forking, has_forked, fork = threading.Event(), threading.Event(), threading.Event(), os.fork

    def hold():
        with borrow_cores(None):
            with lock:
                is_held.set()
                is_forking.wait()
                has_forked.wait(0.2)  # a fork that does not wait for the lock happens meanwhile
            has_forked.wait()

    monkeypatch.setattr(os, "fork", lambda: (is_forking.set(), fork())[1])
    (holder := threading.Thread(target=hold, daemon=True)).start()
    is_held.wait()
    child = multiprocessing.get_context("fork").Process(target=borrow_and_compile, daemon=True)
    child.start()
    has_forked.set()
    holder.join()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_threads_record_only_their_own_warnings():
    def warn(text):
        warnings.warn(text, islay.IslayWarning, stacklevel=1)

    first, second, before = recorded_warnings(), recorded_warnings(), (warnings.filters[:], warnings.showwarning)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        caught = [one.submit(first.__enter__).result(), other.submit(second.__enter__).result()]
        one.submit(warn, "one").result()
        with pytest.raises(islay.IslayWarning):  # as this project's filters ask
            warn("not recorded")
        one.submit(first.__exit__, None, None, None).result()
        for _ in range(2):
            other.submit(warn, "other").result()
        other.submit(second.__exit__, None, None, None).result()
    assert [list(map(str, messages)) for messages in caught] == [["one"], ["other", "other"]]
    assert (warnings.filters, warnings.showwarning) == before

    both = threading.Barrier(2, timeout=60)
    with recorded_warnings() as messages, start_job("Testing", 2) as job:
        job.map(lambda text: (both.wait(), warn(text)), ["a", "b"])
    assert sorted(map(str, messages)) == ["a", "b"]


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
