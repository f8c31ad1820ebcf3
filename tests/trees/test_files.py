"""Model files, figures and the command line."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import islay
from tests.trees.obvious import awkward_table

MODELS = [
    islay.TreeClassifier("kind ~ . - y", ccp_alpha="cv", class_weight="balanced"),
    islay.TreeRegressor("y ~ . - kind", max_depth=5),
    islay.RandomForestClassifier("kind ~ . - y", n_estimators=12, min_samples_leaf=4, importance=True),
    islay.BaggingRegressor("y ~ . - kind", n_estimators=12, missing="drop"),
    islay.BoostingClassifier("kind ~ . - y", n_estimators=9, early_stopping=True),
    islay.BoostingRegressor("y ~ . - kind", n_estimators=9, loss="absolute_error"),
]


@pytest.fixture(scope="module")
def table():
    X, y, _ = awkward_table(0, rows=1400)
    many = np.arange(1400) % np.where(np.arange(1400) < 400, 8, 500)  # a few well-filled levels, and many rare ones
    y = y + 3 * (many % 2)
    return X.assign(many=many.astype(str), y=y, kind=pd.qcut(y, 3, labels=["low", "middle", "high"]))


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def model(request, table):
    formula = request.param.formula + " - many" * (request.param.missing == "drop")
    return clone(request.param).set_params(formula=formula).fit(table)


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def test_a_loaded_model_is_the_saved_one(model, table, tmp_path):
    model.save(tmp_path / "m")
    loaded = islay.load(tmp_path / "m")
    assert_array_equal(outputs(loaded, table), outputs(model, table))
    assert loaded.summary().to_dict() == model.summary().to_dict()
    for name in (name for name in dir(type(model)) if name.endswith("_") and not name.startswith("_")):
        assert repr(getattr(loaded, name, None)) == repr(getattr(model, name, None))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()


def test_a_saved_forest_is_compact(rng, tmp_path):
    X = rng.normal(size=(2000, 5))
    for forest, y, bytes_per_leaf in [
        (islay.BaggingRegressor(), X.sum(1), 20),
        (islay.BaggingClassifier(), rng.random(2000) < 0.5, 13),
    ]:
        forest.set_params(n_estimators=200).fit(X, y).save(tmp_path / "m")
        assert (tmp_path / "m").stat().st_size / (200 * forest.summary().to_dict()["mean_leaves"]) < bytes_per_leaf + 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_edited_arrays_work_or_are_refused(model, table, rng, tmp_path):
    """Otherwise compiled code would silently read out of bounds, or never end."""
    model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        whole = {name: archive.read(name) for name in archive.namelist()}
    arrays = {name: np.load(io.BytesIO(data)) for name, data in whole.items() if name.endswith(".npy")}
    refused = 0
    for name, array in arrays.items():
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        is_chosen = rng.random(array.shape) < 3 / max(array.size, 1)
        edits = [np.where(is_chosen, value, array) for value in (0, -1, 10**6, -(10**12), array + 1, array + 2)]
        for edited in [array[1:], array[None], array[::-1], -array, np.array(1, array.dtype), *edits]:
            with zipfile.ZipFile(tmp_path / "m", "w") as archive:
                for other in whole.keys() - {name}:
                    archive.writestr(other, whole[other])
                with archive.open(name, "w") as member:
                    np.save(member, edited)
            try:
                loaded = islay.load(tmp_path / "m")
                assert len(outputs(loaded, table[:200])) == 200
                assert str(loaded.summary())
            except islay.IslayError:
                refused += 1
    assert refused > 3 * len(arrays)


@pytest.mark.parametrize("axes", [None, "gappy", ["smooth", "group"]])
def test_figures(model, table, axes):
    figure = model.plot(table, axes=axes)
    if axes is None and not isinstance(model, islay.TreeClassifier | islay.TreeRegressor):
        titles = [panel.get_title("left") for panel in figure.axes]
        assert sum(title == "Partial dependence" or "commonest of 500 levels" in title for title in titles) >= 4
    elif axes == "gappy":
        wanted = model.partial_dependence(table.dropna() if model.missing == "drop" else table, axes, max_rows=500)
        assert_allclose(figure.axes[0].lines[0].get_ydata(), wanted["low" if is_classifier(model) else "prediction"])
    elif axes and not is_classifier(model):  # a line for each level
        assert (figure.axes[0].get_xlabel(), figure.legends[0].get_title().get_text()) == tuple(axes)
    elif axes:
        assert figure.axes[0].get_xlabel() == "smooth"
        assert len(figure.axes[0].lines) == table.group.nunique()
    assert model.plot(axes=axes).axes


def test_the_command_line(table, tmp_path):
    def run(*words):
        return subprocess.run(
            [sys.executable, "-m", "islay", *words], cwd=tmp_path, capture_output=True, check=True
        ).stdout

    table.drop(columns=["kind", "many"]).to_csv(tmp_path / "t.csv", index=False)
    settings = ["--set", "n_estimators=30", "importance=True"]
    summary = json.loads(
        run("fit", "t.csv", "y ~ .", "-m", "forest", *settings, "-o", "m", "--plot", "m.png", "--json")
    )
    assert summary["tables"]["importance"][-1]["predictor"] == "few"
    found = pd.read_csv(io.BytesIO(run("predict", "m", "t.csv", "--prediction")))
    assert found.columns.tolist() == ["prediction", "lower", "upper", "missing", "unseen"]
    assert_allclose(found.prediction, islay.load(tmp_path / "m").predict(islay.read_table(tmp_path / "t.csv")))


def test_the_command_holds_out_groups_or_a_validation_table(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "islay", "fit", "training.csv", "y ~ .", "-o", "m", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    X, y, _ = awkward_table(0, rows=300)
    table = X.round(3).assign(y=y.round(3), site=np.arange(300) % 10)
    table[:200].to_csv(tmp_path / "training.csv", index=False)
    table[200:].to_csv(tmp_path / "validation.csv", index=False)
    for option, arguments in (
        ("--groups=site", {"groups": "site"}),
        ("--validation=validation.csv", {"X_val": table[200:]}),
    ):
        assert run("-m", "boosting", option).returncode == 0
        expected = islay.BoostingRegressor("y ~ .").fit(table[:200], **arguments)
        assert_allclose(islay.load(tmp_path / "m").validation_losses_, expected.validation_losses_)
    assert "are for boosting" in run("-m", "forest", "--groups=site").stderr
