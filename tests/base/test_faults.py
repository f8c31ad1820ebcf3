"""Interrupts, full disks, kills and closed pipes, with real signals and processes."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import islay
from islay.catalog import ESTIMATORS, estimator_class
from islay.runtime.progress import Progress

ISLAY = [sys.executable, "-m", "islay"]


def interrupt_at_first_progress(monkeypatch):
    """Returns the shares of the work that are reported."""
    shares = []

    def advance(_, share):
        shares.append(share)
        if len(shares) == 3:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(Progress, "advance", advance)
    return shares


@pytest.mark.parametrize("name", ESTIMATORS)
def test_ctrl_c_stops_every_fit_and_keeps_the_last_one(name, rng, monkeypatch):
    model, X = estimator_class(name)(n_jobs=2), rng.normal(size=(100_000, 4 if name == "Loess" else 12))
    X[:, 0] += np.sign(X[:, 0])
    y = X[:, 0] + (name != "MaximalMarginClassifier") * 2 * rng.normal(size=len(X))
    y = y > 0 if is_classifier(model) else y
    before = model.fit(X[:300, :2], y[:300]).predict(X[:50, :2])
    if hasattr(model, "n_neighbors"):
        model.n_neighbors = "auto"  # with a given k there is nothing to solve
    solve, reports, n_finished = model._solve, [], [0]

    def interrupted_solve(training, job):
        reports.append(interrupt_at_first_progress(monkeypatch))
        solution = solve(training, job)
        n_finished[0] += 1
        return solution

    monkeypatch.setattr(model, "_solve", interrupted_solve)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert n_finished == [0]  # the solver itself stopped, and not only the fit around it
    assert sum(reports[0]) < 0.5
    assert (model.predict(X[:50, :2]) == before).all()


def test_ctrl_c_stops_a_comparison(mixed, monkeypatch):
    shares = interrupt_at_first_progress(monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        islay.compare("y ~ a + b", mixed)
    assert sum(shares) < 0.5


@pytest.fixture
def predict(tmp_path, monkeypatch, rng):
    """A command with far more to write than a pipe holds."""
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(rng.normal(size=(30_000, 2)), columns=["x", "y"])
    table.to_csv("t.csv", index=False)
    islay.LinearRegression("y ~ x").fit(table).save("m.islay")
    Path("old.csv").write_text("old")
    return ["predict", "m.islay", "t.csv"]


def with_little_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


@pytest.mark.parametrize(("arguments", "unbuffered"), [(["-o", "old.csv"], ""), ([], ""), ([], "1")])
def test_a_full_disk_is_one_message(predict, arguments, unbuffered):
    with Path("out").open("w") as out:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run(
            [*ISLAY, *predict, *arguments],
            stdout=out,
            stderr=subprocess.PIPE,
            preexec_fn=with_little_room,
            env=environment,
        )
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"File too large" in done.stderr
    assert Path("old.csv").read_text() == "old"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_kill_during_a_write_leaves_the_old_file(predict, number):
    code = f"import os, islay.cli; os.fsync = lambda _: os.kill(os.getpid(), {number:d}); islay.cli.main()"
    done = subprocess.run([sys.executable, "-c", code, *predict, "-o", "old.csv"], capture_output=True)
    assert done.returncode in (128 + number, -number)
    assert b"Traceback" not in done.stderr
    assert Path("old.csv").read_text() == "old"
    assert number == signal.SIGKILL or not list(Path().glob(".islay*"))


def test_a_closed_pipe_ends_the_command_quietly(predict):
    with subprocess.Popen([*ISLAY, *predict], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as command:
        assert command.stdout.readline() == b"prediction\n"
        command.stdout.close()
        assert command.stderr.read() == b""


def test_names_with_markup_or_control_characters_stay_text(run, mixed):
    odd = "[bold]\x1b[2J\u202e"
    table = mixed.assign(g=mixed.g + odd, y=mixed.y + odd).rename(columns={"b": "b" + odd})
    table.to_csv("data.csv", index=False)
    commands = [f"fit data.csv 'y ~ . - z' -m {name} -o m.islay" for name in ("logistic", "gam", "tree", "lda")]
    commands += ["assess m.islay data.csv", "compare data.csv 'y ~ . - z' --models lda --cv 3"]
    for printed in [*map(run, commands), run("fit data.csv 'y ~ q' -m lda", status=2)]:
        assert not {"\x1b", "\u202e"} & set(printed.out + printed.err)
        assert "[bold]\\x1b[2J" in printed.out + printed.err


def test_labels_stay_text_in_a_spreadsheet(run):
    labels = ["=A1", "+A1", "-A1", "@SUM(1)", "-2.5", "-"]
    pd.DataFrame({"x": range(6), "y": labels}).to_csv("t.csv", index=False)
    run("fit t.csv 'y ~ x' -m tree --text y -o m.islay")
    run("predict m.islay t.csv --proba -o out.csv")
    written = pd.read_csv("out.csv", dtype=str)
    assert written.prediction.tolist() == ["'=A1", "'+A1", "'-A1", "'@SUM(1)", "-2.5", "-"]
    assert all(name[0].isalpha() for name in written)
