"""Model files: whole after a round trip, and refused when damaged."""

import io
import json
import os
import subprocess
import sys
import zipfile
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.model_selection import KFold, LeaveOneOut

import islay
from islay.catalog import ESTIMATORS, estimator_class
from islay.persistence.archive import open_archive
from tests.persistence.kept import outputs

FORMULA = " ~ scale(a) * g + log(b) + factor(k) + flag"
MODELS = {
    "radial": islay.SVMClassifier("y" + FORMULA, probability=True, class_weight={"No": np.float32(2)}, C=np.int64(3)),
    "pairs": islay.SVMClassifier("k ~ a + z + g", kernel="poly", degree=2, probability=True, class_weight={1: 2}),
    "regression": islay.SVMRegressor("exp(z / 3)" + FORMULA, kernel="linear"),
    "margin": islay.MaximalMarginClassifier("I(a > 0) ~ I(a^3) + b"),
    "linear": islay.LinearRegression("z ~ bs(a, df=5) * flag + poly(b, 2) + b + cut(k, 2) + g"),
    "logistic": islay.LogisticRegression("g ~ ns(a, 2) + piecewise(b, knots=5, degree=1) + step(z, bins=2)"),
    "lda": islay.LDA("g ~ a + b + z", priors=np.array([0.2, 0.3, 0.5]), shrinkage="auto"),
    "qda": islay.QDA("y ~ a + b", priors={"Yes": 0.4, "No": 0.6}),
    "naive-bayes": islay.NaiveBayes("y ~ a + log(b) + g + flag", density="kernel", laplace=1),
    "loess": islay.Loess("z ~ a + b + g", robust=True),
    "knn": islay.KNNClassifier("y ~ k + g + flag", n_neighbors="auto"),
    "knn-regression": islay.KNNRegressor("z ~ a + b", weights="distance"),
    "gam": islay.GAMRegressor("exp(z) ~ s(a, by=g, k=5) + te(a, b, k=3) + g + offset(log(k))", family="gamma"),
    "gam-classes": islay.GAMClassifier('g ~ s(a, df=2) + s(b, bs="cc", k=5) + flag', select=True),
    "budget": islay.SupportVectorClassifier("y" + FORMULA, budget=50, missing="drop"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_saved_one(name, mixed, tmp_path):
    model = MODELS[name].fit(mixed)
    model.save(tmp_path / "m.islay")
    loaded = islay.load(tmp_path / "m.islay")

    assert type(loaded) is type(model)
    assert_equal(loaded.get_params(), model.get_params())
    assert outputs(loaded, mixed) == outputs(model, mixed)
    assert loaded.summary().to_dict() == model.summary().to_dict()
    for attribute in (name for name in dir(type(model)) if name.endswith("_") and not name.startswith("_")):
        if attribute == "tables_":  # the summary has the same numbers
            continue
        same = assert_equal if attribute == "knots_" else assert_array_equal
        same(getattr(loaded, attribute, None), getattr(model, attribute, None))
    loaded.save(tmp_path / "again.islay")
    assert (tmp_path / "again.islay").read_bytes() == (tmp_path / "m.islay").read_bytes()


@pytest.mark.parametrize("form", ["fortran", "sparse", "precomputed"])
def test_models_of_arrays(form, rng, tmp_path):
    X, y = rng.normal(size=(40, 3)), rng.integers(0, 3, 40).astype(np.int16)
    X = {"fortran": np.asfortranarray(X), "sparse": sparse.csr_array(X * (X > 0)), "precomputed": X @ X.T}[form]
    model = islay.SVMClassifier(kernel=form if form == "precomputed" else "radial").fit(X, y)
    model.save(tmp_path / "m")
    assert outputs(islay.load(tmp_path / "m"), X) == outputs(model, X)
    assert islay.load(tmp_path / "m").classes_.dtype == np.int16


def test_a_new_process_needs_no_training_rows(mixed, tmp_path):
    model = MODELS["regression"].fit(mixed)
    model.save(tmp_path / "m")
    code = (
        "import islay, pandas, sys; row = dict(a=[0.5], g=['w'], b=[2], k=[3], flag=[True]);"
        "print(islay.load(sys.argv[1]).predict(pandas.DataFrame(row))[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "m"], text=True)
    assert float(printed) == model.predict(pd.DataFrame({"a": [0.5], "g": "w", "b": 2, "k": 3, "flag": True}))[0]


@pytest.fixture
def saved(mixed, tmp_path):
    MODELS["pairs"].fit(mixed).save(tmp_path / "m.islay")
    return tmp_path / "m.islay"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, content, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in content.items():
            archive.writestr(name, data)


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: {"model.json": m["model.json"].replace(b'"version": 2', b'"version": 99')}, "version 99.*Upgrade"),
        (lambda m: {"model.json": m["model.json"].replace(b"SVMClassifier", b"os.system")}, "'os.system'"),
        (lambda m: {"model.json": b"[" * 100_000}, "damaged"),
        (lambda m: {"0.npy": npy(np.array([print], dtype=object))}, "not what its header says"),
        (lambda m: {"0.npy": m["0.npy"].replace(b"(2,), }          ", b"(99999999999,), }")}, "not what its header"),
        (lambda m: {"0.npy": npy(np.array([np.nan, 1]))}, "not finite"),
        (lambda m: {"big.npy": bytes(200_000_000)}, "unpacks to more"),
    ],
)
def test_altered_files(saved, change, message):
    content = members(saved)
    rewrite(saved, content | change(content), zipfile.ZIP_DEFLATED)
    with pytest.raises(islay.ModelFileError, match=message):
        islay.load(saved)


def test_files_that_are_not_models(saved, tmp_path):
    with pytest.raises(islay.ModelFileError, match="No such file"):
        islay.load(tmp_path / "absent")
    for content in (b"", b"y,x\n1,2\n", saved.read_bytes()[:-30]):
        saved.write_bytes(content)
        with pytest.raises(islay.ModelFileError, match=r"m\.islay.* is damaged or is not an islay model"):
            islay.load(saved)


def test_a_flipped_bit_is_caught_or_harmless(saved, mixed, rng):
    whole, expected, caught = saved.read_bytes(), outputs(islay.load(saved), mixed[:5]), 0
    for place in rng.choice(len(whole), 400):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :])
        try:
            assert outputs(islay.load(saved), mixed[:5]) == expected
        except islay.ModelFileError:
            caught += 1
    assert caught > 300


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from slots(data[key])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MODELS)
def test_edited_content_works_or_is_refused(name, mixed, rng, tmp_path):
    """The checksum cannot catch these, so every index and shape has to be checked."""
    path = tmp_path / "m"
    MODELS[name].fit(mixed).save(path)
    whole, refused = members(path), 0
    for _ in range(150):
        content, manifest = dict(whole), json.loads(whole["model.json"])
        if rng.random() < 0.6:
            everywhere = list(slots(manifest))
            holder, key = everywhere[rng.integers(len(everywhere))]
            holder[key] = [None, -1, 0, 7, 10**12, -2.5, "x", "log(", True, [], {}, {"array": "1.npy"}][
                rng.integers(12)
            ]
            content["model.json"] = json.dumps(manifest)
        else:
            member = rng.choice([member for member in whole if member.endswith(".npy")])
            array = np.load(io.BytesIO(whole[member]))
            changes = [array[1:], array + 10**6, -array, array[None], array * 0, array[::-1], np.array(1, array.dtype)]
            content[member] = npy(changes[rng.integers(len(changes))])
        rewrite(path, content)
        try:
            model = islay.load(path)
            assert len(outputs(model, mixed)["predict"]) == len(mixed)
            assert str(model.summary())
        except islay.IslayError:
            refused += 1
    assert refused > 70


def test_a_failed_save_harms_nothing(saved, mixed, monkeypatch):
    before = saved.read_bytes()
    with pytest.raises(islay.OptionError, match="cannot hold the function given as kernel"):
        islay.SVMClassifier("y ~ a", kernel=lambda A, B: A @ B.T).fit(mixed).save(saved)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(islay.WriteError, match="No space left"):
        MODELS["radial"].fit(mixed).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_again_keeps_a_private_file_private(saved):
    saved.chmod(0o600)
    islay.load(saved).save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600


def option_values(rows):
    """Values of the types that users have at hand. Each option takes a few of them."""
    folds = np.arange(rows) % 3
    numbers = [kind(value) for kind in (int, float, np.int64, np.uint32, np.float32, np.longdouble) for value in (1, 2)]
    scalars = [*numbers, np.float32(0.1), np.longdouble(0.3), np.True_, np.False_, np.random.RandomState(0)]
    words = [np.str_(word) for word in ("auto", "balanced", "sqrt", "impute", "average", "gcv", "linear", "distance")]
    containers = (list, tuple, np.array, pd.Series, pd.Index, pl.Series)
    lists = [container(values) for container in containers for values in (folds, [0.25, 0.75])]
    series = [pd.Series(folds, pd.date_range("2020", periods=rows)), pd.Series(folds, dtype="Int64"), range(rows)]
    mappings = [{np.int8(0): np.float32(0.5), Decimal(1): Fraction(1, 2)}, pd.Series([0.25, 0.75], ["1", "0"]), {}]
    splits = [KFold(np.int64(3)), LeaveOneOut(), list(KFold(2).split(folds))]
    return [*scalars, *words, *lists, *series, *mappings, *splits]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_whatever_fits_saves_and_loads(name, rng, tmp_path):
    estimator, X = estimator_class(name), rng.normal(size=(30, 2))
    y = 1 * (X[:, 0] > 0) if estimator._classifies else X[:, 0] + X[:, 1] ** 2
    usual = {"n_estimators": 3, "ccp_alpha": "cv"}
    names, n_saved = sorted(estimator().get_params()), 0
    for option in names:
        accepted = [value for value in option_values(len(y)) if estimator._rules[option].accepts(value)]
        # Every container is tried, and a seeded few of the scalars.
        few = rng.permutation(len(accepted))[:2]
        for value in (value for place, value in enumerate(accepted) if place in few or not np.isscalar(value)):
            model = estimator(**{key: usual[key] for key in usual if key in names} | {option: value})
            try:
                model.fit(X, y)
            except islay.IslayError:
                continue
            model.save(tmp_path / "m")
            loaded, n_saved = islay.load(tmp_path / "m"), n_saved + 1
            assert_array_equal(loaded.predict(X), model.predict(X), f"{option}={value!r}")
            assert loaded.summary().to_dict() == model.summary().to_dict(), f"{option}={value!r}"
    assert n_saved >= 5


def test_folds_given_as_a_series_are_loaded_in_row_order(mixed, tmp_path):
    folds = mixed.k[::-1]
    islay.TreeRegressor("z ~ a", ccp_alpha="cv", cv=folds).fit(mixed[::-1]).save(tmp_path / "m")
    assert islay.load(tmp_path / "m").cv == folds.tolist()


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (islay.LinearRegression("z ~ a + g"), 2),
        (islay.QDA("y ~ a + b"), 2),
        (islay.GAMRegressor("z ~ s(a)"), 2),
        (islay.GAMRegressor('z ~ s(a, k="all")'), 120),
        (islay.SVMClassifier("y ~ a + b"), None),
    ],
)
def test_how_many_values_of_a_column_a_file_holds(model, count, mixed, tmp_path):
    """As docs/limits.md says: the least and the greatest, a smoothing spline's knots, and the support vectors."""
    model.fit(mixed).save(tmp_path / "m")
    with open_archive(tmp_path / "m") as (_, arrays):
        held = set(mixed.a) & {value for array in arrays.values() for value in array.ravel().tolist()}
    assert held >= {mixed.a.min(), mixed.a.max()}
    assert len(held) == count if count else held >= set(mixed.a[model.support_])
