"""One budget of cores, shared between islay's threads, BLAS and outer joblib workers."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
import scipy.linalg  # noqa: F401 - loads the BLAS that kernels call, so that threadpoolctl sees it
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_borrowers = 0
_blas_threads: list[int] = []


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _usable_cores() -> int:
    return joblib.cpu_count()


def _thread_count(n_jobs: int | None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    # joblib gives each worker process its share through this variable and through BLAS.
    share = os.environ.get("OMP_NUM_THREADS", "")
    budget = min([_usable_cores(), *_blas_threads, *([int(share)] if share.isdigit() else [])])
    return max(1, budget + 1 + (n_jobs or -1))


@contextmanager
def borrow_cores(n_jobs: int | None) -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many threads islay may run in its place.

    The limit is process-wide, so the first borrower sets it and the last one lifts it.
    """
    global _borrowers
    with _lock:
        if _borrowers == 0:
            _blas_threads[:] = [library.num_threads for library in _blas_libraries()]
            for library in _blas_libraries():
                library.set_num_threads(1)
        _borrowers += 1
    try:
        yield _thread_count(n_jobs)
    finally:
        with _lock:
            _borrowers -= 1
            if _borrowers == 0:
                for library, threads in zip(_blas_libraries(), _blas_threads, strict=True):
                    library.set_num_threads(threads)
