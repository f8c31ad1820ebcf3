"""Compiling on first use: the announcement, the cache, and `islay warmup`."""

import json
import os
import subprocess
import sys

import pytest

from islay.jit.options import USES_PRIVATE_NUMBA
from islay.svm.kernels import tile_loops
from islay.svm.solvers.smo_loops import optimise
from islay.trees.core.binning_loops import find_bins
from islay.trees.predict.level_wise_loops import add_leaves_level_wise

COUNT_VERSIONS = """
import importlib, json, pkgutil
import islay
from islay.cli.warming import warm_up
from islay.jit.decorators import compiled

warm_up()
counts = {}
for module in pkgutil.walk_packages(islay.__path__, "islay."):
    if not module.name.endswith(("__main__", "private_numba")):
        for name, value in vars(importlib.import_module(module.name)).items():
            if isinstance(value, compiled) and value.__module__ == module.name:
                counts[f"{module.name}.{name}"] = len(value._versions)
print(json.dumps(counts))
"""


def full_name(function):
    return f"{function.__module__}.{function._function.__name__}"


def test_warmup_reaches_every_compiled_function_in_every_dtype():
    printed = subprocess.check_output([sys.executable, "-c", COUNT_VERSIONS], text=True)
    counts = json.loads(printed.splitlines()[-1])
    expected = {name: 2 if name.startswith(f"{tile_loops.__name__}.") else 1 for name in counts}
    expected |= {full_name(optimise): 2, full_name(find_bins): 3, full_name(add_leaves_level_wise): 2}
    expected[full_name(tile_loops.add_sparse_product)] = 1
    assert counts == expected


SCRIPT = """
import numpy as np
from islay.jit.decorators import compiled

@compiled
def first(values):
    return values[0]

print(first(np.ones(1)) + first(np.ones(1, np.float32)))
"""


@pytest.fixture
def count_announcements(tmp_path):
    """Return a function that runs a small script in a new process, and counts how often it says that it compiles."""
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)

    def run(**variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        result = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment)
        assert result.stdout == "2.0\n", result.stderr
        return result.stderr.count("compiling")

    return run


def test_compiling_is_announced_once_and_a_damaged_cache_is_replaced(count_announcements, tmp_path):
    assert [count_announcements(), count_announcements()] == [1, 0]
    for file in tmp_path.rglob("*.nb[ic]"):
        file.write_bytes(file.read_bytes()[:20])
    assert [count_announcements(), count_announcements()] == [1, 0]


def test_compiled_functions_run_where_nothing_can_be_cached(count_announcements, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.write_text("a file, so that no folder can be made here or below")
    assert count_announcements(NUMBA_CACHE_DIR=str(blocked), XDG_CACHE_HOME=str(blocked), HOME=str(blocked)) == 1


@pytest.mark.skipif(not USES_PRIVATE_NUMBA, reason="Only the public route is in use.")
def test_the_public_and_private_routes_have_separate_caches(count_announcements):
    assert [count_announcements(ISLAY_PUBLIC_NUMBA=value) for value in "0101"] == [1, 1, 0, 0]
