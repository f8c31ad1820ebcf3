"""One budget of cores, shared between islay's threads, BLAS and outer joblib workers."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
import scipy.linalg  # noqa: F401 - loads the BLAS that compiled functions call, so that threadpoolctl sees it
from threadpoolctl import ThreadpoolController

from islay.runtime.locks import fork_safe_lock


@cache
def _no_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api=[])


@cache
def _blas_libraries(per_thread: bool) -> list[Any]:
    """Return the libraries whose limit applies to the calling thread, or those whose limit applies to the process."""
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if _has_limit_per_thread(library) == per_thread]


def _has_limit_per_thread(library: Any) -> bool:
    """These are the cases that threadpoolctl lists under "Semantics of thread limiting"."""
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp" and sys.platform != "win32"
    return library.internal_api == "mkl"


class _BlasLimit:
    """The first borrower limits some libraries to one thread, and the last one restores them."""

    def __init__(self, per_thread: bool) -> None:
        self.per_thread = per_thread
        self.n_borrowers = 0
        self.original_threads: list[int] = []

    def acquire(self) -> None:
        if not self.n_borrowers and (libraries := _blas_libraries(self.per_thread)):
            self.original_threads = [library.num_threads for library in libraries]
            self._set(is_limited=True)
        self.n_borrowers += 1

    def release(self, n_borrowers: int = 1) -> None:
        self.n_borrowers -= n_borrowers
        if n_borrowers and not self.n_borrowers and self.original_threads:
            self._set(is_limited=False)

    def _set(self, is_limited: bool) -> None:
        if max(self.original_threads) == 1:
            return
        # The last borrower need not be the first, but threadpoolctl ignores every other thread until the one that set
        # OpenBLAS's limit leaves a `limit` block. This block is of no library, so leaving it restores nothing.
        with _no_libraries().limit():
            for library, threads in zip(_blas_libraries(self.per_thread), self.original_threads, strict=True):
                library.set_num_threads(1 if is_limited else threads)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.limit = _BlasLimit(per_thread=True)


def _forget_other_threads() -> None:
    """In a forked child, the parent's other threads will never give back what they borrowed."""
    _process_limit.release(_process_limit.n_borrowers - _this_thread.limit.n_borrowers)


_process_limit, _this_thread = _BlasLimit(per_thread=False), _ThreadState()
_lock = fork_safe_lock(in_child=_forget_other_threads)


@cache
def usable_cores() -> int:
    return joblib.cpu_count()


def _thread_count(n_jobs: int | None, blas_threads: list[int]) -> int:
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    # joblib gives each worker process its share through this variable and through BLAS.
    share = os.environ.get("OMP_NUM_THREADS", "")
    budget = min([usable_cores(), *blas_threads, *([int(share)] if share.isdigit() else [])])
    return max(1, budget + 1 + (n_jobs or -1))


@contextmanager
def borrow_cores(n_jobs: int | None) -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many threads islay may run in its place.

    Some libraries have a limit for each thread, so every thread that does part of the work must call this.
    """
    thread_limit = _this_thread.limit
    with _lock:
        _process_limit.acquire()
        thread_limit.acquire()
    try:
        yield _thread_count(n_jobs, _process_limit.original_threads + thread_limit.original_threads)
    finally:
        with _lock:
            thread_limit.release()
            _process_limit.release()
