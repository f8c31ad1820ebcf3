import gc
import shlex
import signal
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import islay
from islay.cli import main

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def iris():
    return islay.read_table("example:iris")


@pytest.fixture
def mixed(rng):
    """A table with every usual kind of column; `y` is a class and `z` a quantity."""
    rows = 120
    table = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "b": rng.uniform(1, 9, rows),
            "k": rng.integers(1, 4, rows),
            "g": rng.choice(["u", "v", "w"], rows),
            "flag": rng.random(rows) < 0.4,
        }
    )
    z = table.a + np.log(table.b) + (table.g == "v") + 0.3 * rng.normal(size=rows)
    return table.assign(z=z, y=np.where(z > z.median(), "Yes", "No"))


@pytest.fixture
def run(mixed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    mixed.to_csv("data.csv", index=False)

    def run(command, status=0):
        monkeypatch.setattr(sys, "argv", ["islay", *shlex.split(command)])
        with warnings.catch_warnings(action="default"), pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return SimpleNamespace(out=printed.out, err=printed.err)

    return run


def pytest_collection_finish():
    """Spare the garbage collector from searching the libraries' objects and the tests' again and again."""
    gc.freeze()
    gc.set_threshold(100_000)
