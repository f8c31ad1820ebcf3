"""The second process that compiles for a first comparison: when it starts, what it leaves, and that it always ends."""

import os
import subprocess
import sys

import numba
import pytest

from islay.jit.background import compiling_in_background

LOOPS = """
import time
import numpy as np
from islay.jit.decorators import compiled

@compiled
def first(values):
    return values[0]

@compiled
def last(values):
    return values[-1]

def compile_last_and_stay():
    last(np.ones(1))
    with open("pipe", "w") as pipe:
        print("compiled", file=pipe, flush=True)
        time.sleep(600)
"""
SCRIPT = """
import os, sys
import numpy as np
import loops
from numba.core import event
from islay.jit.background import compiling_in_background

with compiling_in_background(2, loops.compile_last_and_stay):
    loops.first(np.ones(1))
    sys.stdin.readline()
    with event.install_recorder("numba:compile") as recorder:
        loops.last(np.ones(1))
    print(len(recorder.buffer), flush=True)
    if sys.argv[1] == "crash":
        os._exit(1)
"""


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="The test watches the second process through a named pipe.")
@pytest.mark.parametrize("ending", ["return", "crash"])
def test_the_second_process_fills_the_cache_and_ends_with_the_first(tmp_path, ending):
    (tmp_path / "loops.py").write_text(LOOPS)
    os.mkfifo(tmp_path / "pipe")
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}, "text": True}
    command = [sys.executable, "-c", SCRIPT, ending]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as first,
        (tmp_path / "pipe").open() as pipe,
    ):
        assert pipe.readline() == "compiled\n"
        assert first.communicate("\n")[0] == "0\n"
        assert pipe.read() == ""  # which returns only once the second process has gone


@pytest.mark.parametrize(("threads", "compiles", "n_started"), [(2, True, 1), (1, True, 0), (2, False, 0)])
def test_it_starts_only_if_there_is_compiling_to_do_and_a_second_core(monkeypatch, threads, compiles, n_started):
    attempts = []

    def refuse(command, **_):
        attempts.append(command)
        raise OSError

    monkeypatch.setattr(subprocess, "Popen", refuse)
    with compiling_in_background(threads, print):
        for _ in range(2 * compiles):
            assert numba.njit(lambda: 1)() == 1
    assert len(attempts) == n_started
