"""The command, called as a shell would call it."""

import html
import io
import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import typer.core
from numpy.testing import assert_allclose

import islay
from islay.catalog import MODELS, estimator_class


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.csv", lambda table, name: table.to_csv(name)),
        ("t.tsv", lambda table, name: table.to_csv(name, sep="\t", index=False)),
        ("t.xlsx", lambda table, name: table.to_excel(name, index=False)),
        ("t.parquet", lambda table, name: table.to_parquet(name)),
    ],
)
def test_every_format_gives_the_librarys_answers(run, mixed, name, write):
    write(mixed, name)
    fitted = run(f"fit {name} 'y ~ . - z' --model svm --set C=10 probability=true --set gamma=0.1 -o m.islay")
    expected = islay.SVMClassifier("y ~ . - z", C=10, gamma=0.1, probability=True).fit(mixed)

    assert "Task: classification" in fitted.err
    assert "g (3 levels)" in fitted.err
    assert run("summary m.islay").out == fitted.out
    for data in (name, "data.csv"):
        predictions = pd.read_csv(io.StringIO(run(f"predict m.islay {data} --proba").out))
        assert list(predictions) == ["prediction", "probability_No", "probability_Yes"]
        assert predictions.prediction.tolist() == expected.predict(mixed).tolist()
        assert_allclose(predictions.iloc[:, 1:], expected.predict_proba(mixed), atol=1e-6)
    run(f"plot m.islay {name} -o m.png --axis a --axis g")
    assert Path("m.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "task"),
    [
        ("'z ~ a'", "regression"),
        ("'y01 ~ a'", "classification"),
        ("'y01 ~ a' --task regression", "regression"),
        ("'k ~ a'", "regression"),
        ("'factor(k) ~ a'", "classification"),
        ("'I(z > 1) ~ a'", "classification"),
    ],
)
def test_the_task_is_printed(run, mixed, arguments, task):
    mixed.assign(y01=(mixed.y == "Yes").astype(int)).to_csv("data.csv", index=False)
    result = run(f"fit data.csv {arguments} --model svm --json")
    assert f"Task: {task}" in result.err
    assert json.loads(result.out)["task"] == task


def test_regression_predictions_are_written_in_full(run, mixed):
    run("fit data.csv 'z ~ . - y' -m svm --weights k -o m.islay --plot m.svg")
    assert run("predict m.islay data.csv -o out.csv").out == ""
    expected = islay.SVMRegressor("z ~ . - y - k").fit(mixed, sample_weight=mixed.k).predict(mixed).tolist()
    assert_allclose(pd.read_csv("out.csv").prediction, expected, rtol=1e-12)
    assert_allclose(json.loads(run("predict m.islay data.csv --json").out)["prediction"], expected, rtol=1e-12)


def test_the_books_classifiers(run):
    summary = json.loads(run("fit data.csv 'y ~ a + log(b)' -m svc --set budget=60 --json").out)
    assert summary["budget"] == pytest.approx(60)
    assert sum(side["rows"] for side in summary["tables"]["sides"]) == 120
    assert "Margin" in run("fit example:wine 'cultivar ~ .' -m margin").out


@pytest.mark.parametrize(
    ("name", "response"), [("linear", "z"), ("logistic", "y"), ("lda", "g"), ("qda", "y"), ("knn", "y"), ("knn", "z")]
)
def test_every_model_fits_predicts_and_draws(run, mixed, name, response):
    formula = f"{response} ~ ns(a, df=2) + b"
    fitted = run(f"fit data.csv '{formula}' -m {name} -o m.islay --plot fit.png --json")
    estimator = estimator_class(vars(MODELS[name])[json.loads(fitted.out)["task"]])(formula).fit(mixed)
    predicted = json.loads(run("predict m.islay data.csv --json").out)["prediction"]
    assert predicted == pytest.approx(estimator.predict(mixed).tolist())
    run("plot m.islay -o bare.png --axis a --axis b")
    assert Path("fit.png").read_bytes() != Path("bare.png").read_bytes()


def test_intervals_residuals_and_anova(run, mixed):
    run("fit data.csv 'z ~ a' -m linear -o small.islay")
    run("fit data.csv 'z ~ a + g' -m linear -o large.islay")
    small, large = (islay.LinearRegression(formula).fit(mixed) for formula in ("z ~ a", "z ~ a + g"))
    for option, kind in [("--interval", "confidence"), ("--prediction", "prediction")]:
        written = pd.read_csv(io.StringIO(run(f"predict large.islay data.csv {option} --level 0.9").out))
        assert list(written) == ["prediction", "lower", "upper", "link_se"]
        assert_allclose(written, large.predict_interval(mixed, 0.9, kind).drop(columns="link"))
    tested = json.loads(run("anova large.islay small.islay --json").out)["tables"]["models"][1]
    assert tested["p_value"] == pytest.approx(islay.anova(small, large).p_value[1])
    assert "Saved the figure" in run("plot large.islay data.csv --residuals -o r.png").err


def test_a_file_is_read_with_the_models_types(run):
    Path("train.csv").write_text("code,y\n" + "007,-1\n7,=1+1\nA,007\n8,-\n" * 3)
    Path("new.csv").write_text("note,code\n1,7\n1.5,8\nbad,007\n")
    run("fit train.csv 'y ~ code' -m svm --text code --text y --set C=100 -o m.islay")
    assert run("predict m.islay new.csv").out == "prediction\n'=1+1\n-\n-1\n"


def test_a_model_of_arrays_takes_columns_by_position(run, mixed):
    model = islay.SVMClassifier().fit(mixed[["a", "b"]].to_numpy(), mixed.y)
    model.save("m.islay")
    mixed[["a", "b"]].to_csv("two.csv", index=False)
    assert run("predict m.islay two.csv").out.split()[1:] == model.predict(mixed[["a", "b"]]).tolist()


def test_warnings_are_one_line(run):
    assert "\nWarning: The solver did not converge" in run("fit data.csv 'y ~ a' -m svm --set max_iter=1").err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv 'y ~ a' -m svm -o m.islay", "absent.csv"),
        ("fit empty.csv 'y ~ a' -m svm -o m.islay", "no rows"),
        ("fit one.csv 'y ~ a' -m svm -o m.islay", "one class"),
        ("fit gap.csv 'y ~ a' -m svm -o m.islay", "--missing drop"),
        ("fit data.csv 'y ~ aa' -m svm -o m.islay", "lacks: 'aa'"),
        ("fit data.csv 'p ~ q' -m svm -o m.islay", "'flag'"),
        ("fit data.csv '~ a' -m svm -o m.islay", "needs the response"),
        ("fit data.csv y '~' a -m svm -o m.islay", "needs quotes"),
        ("fit data.csv 'y ~ a' -m svn -o m.islay", "no model 'svn'"),
        ("fit data.csv 'y ~ a' -m svm --set cost=1 -o m.islay", "no option 'cost'"),
        ("fit data.csv 'y ~ a' -m svm --set C=high -o m.islay", "C must be"),
        ("fit data.csv 'y ~ a' -m svm --colour -o m.islay", "--colour"),
        ("fit data.csv 'y ~ a' -m svm --weights w -o m.islay", "lacks: 'w'"),
        ("fit data.csv 'y ~ a' -m margin -o m.islay", "--model svc"),
        ("fit data.csv 'z ~ a' -m svc --task regression -o m.islay", "classification only"),
        ("fit data.csv 'y ~ b' -m svm -o m.islay --plot m.png --axis q", "no predictor 'q'"),
        ("fit data.csv 'y ~ b' -m svm -o m.islay --plot m.txt", "End the name in .png"),
        ("fit data.csv 'y ~ a' -m svm -o ./data.csv", "would overwrite"),
        ("fit data.csv 'y ~ a' -m svm -o no/m.islay", "folder does not exist"),
        ("predict m.islay data.csv -o m.islay", "written as CSV"),
        ("predict m.islay data.csv -o link.csv", "would overwrite"),
        ("predict m.islay data.csv --proba -o one.csv", "probability=True"),
        ("predict m.islay level.csv -o one.csv", "not seen: 'q'"),
        ("predict m.islay gap.csv -o one.csv", "lacks: 'g'"),
        ("predict data.csv data.csv", "not an islay model"),
        ("plot m.islay level.csv -o m.png", "lacks: 'y'"),
        ("fit data.csv 'y ~ a' -m svm -o one.csv", "End the name in .islay"),
        ("predict m.islay data.csv --interval", "gives no intervals"),
        ("anova m.islay m.islay", "linear or logistic regressions, GLMs or GAMs"),
        ("summary absent.islay", "No such file"),
    ],
)
def test_a_mistake_is_one_message_and_harms_no_file(run, command, message):
    texts = {"empty": "y,a\n", "one": "y,a\nu,1\nu,2\n", "gap": "y,a\nu,1\nv,\n", "level": "a,g\n1,q\n"}
    for name, text in texts.items():
        Path(f"{name}.csv").write_text(text)
    Path("link.csv").symlink_to("data.csv")
    run("fit data.csv 'y ~ a + g' -m svm -o m.islay")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    result = run(command, status=2)
    assert result.out == ""
    assert message in result.err.split("Error: ")[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_in_a_terminal_only(is_terminal, tmp_path):
    pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), columns=["x", "y"]).to_csv(tmp_path / "t.csv")
    code = "import islay.cli, islay.runtime.progress as p; p.SECONDS_BEFORE_SHOWING = 0; islay.cli.main()"
    reader, writer = pty.openpty() if is_terminal else os.pipe()
    command = [sys.executable, "-c", code, "fit", tmp_path / "t.csv", "y ~ x", "-m", "svm"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=writer, env=os.environ | {"TERM": "xterm"}) as fit:
        os.close(writer)
        shown = b""
        try:
            while chunk := os.read(reader, 4096):
                shown += chunk
        except OSError:  # how a terminal says that its writer has gone
            pass
    os.close(reader)
    assert fit.returncode == 0
    assert (b"Fitting" in shown, b"\x1b" in shown) == (is_terminal, is_terminal)


def test_a_gam_from_fit_to_plot(run, mixed):
    formula = "k ~ s(a) + g + offset(log(b))"
    fitted = run(f"fit data.csv '{formula}' --model gam --set family=poisson -o m.islay --plot m.png --json")
    model = islay.GAMRegressor(formula, family="poisson").fit(mixed)
    tables = json.loads(fitted.out)["tables"]
    assert tables["smooths"][0]["edf"] == pytest.approx(model.edf_.item())
    assert tables["residual_pattern_along_each_smooth"][0]["p_value"] == pytest.approx(model.check_k(mixed).p_value[0])
    printed = pd.read_csv(io.StringIO(run("predict m.islay data.csv --interval --terms").out))
    assert_allclose(printed[["prediction", "lower", "upper", "link", "link_se"]], model.predict_interval(mixed))
    assert_allclose(printed["term_s(a)"], model.predict_terms(mixed)["s(a)"])
    run("plot m.islay data.csv --residuals -o r.png")
    run("plot m.islay --scale response -o s.png")
    assert Path("r.png").read_bytes() != Path("s.png").read_bytes()


def test_compare_with_a_family(run, mixed):
    formula = "k ~ a + offset(log(b))"
    printed = run(f"compare data.csv '{formula}' --family quasipoisson --models glm --cv 3 -o m.islay --json")
    result = islay.compare(formula, mixed, family="quasipoisson", models="glm", cv=3)
    assert_allclose([row["error"] for row in json.loads(printed.out)["tables"]["ranking"]], result.table.error)
    assert islay.load("m.islay").family == "quasipoisson"


def test_compare_tune_and_assess(run, mixed):
    printed = run("compare data.csv 'y ~ a + b' --models lda,knn --cv 4 --seed 3 -o m.islay --report r.html --json")
    result = islay.compare("y ~ a + b", mixed, models=["lda", "knn"], cv=4, random_state=3)
    assert [row["error"] for row in json.loads(printed.out)["tables"]["ranking"]] == result.table.error.tolist()
    assert result.verdict in html.unescape(Path("r.html").read_text())

    judged = json.loads(run("assess m.islay data.csv --threshold 0.2 --plot roc.png --json").out)
    wanted = islay.assess(result.best, mixed).confusion(0.2)
    assert [row["predicted Yes"] for row in judged["tables"]["confusion"]] == wanted["Yes"].tolist()

    run("tune data.csv 'z ~ a' -m knn --grid n_neighbors=1,9 --groups k --cv loo -o t.islay --plot t.png")
    assert islay.load("t.islay").n_neighbors == 9
    run("tune data.csv 'z ~ a' -m linear --grid 'formula=z ~ a' --grid 'formula=z ~ poly(a, 2) + b' -o t.islay")
    assert islay.load("t.islay").formula == "z ~ poly(a, 2) + b"
    assert "End the name in .html" in run("compare data.csv 'y ~ a' --report data.csv", status=2).err


def test_a_parquet_files_levels_are_the_same_in_fit_and_predict(run):
    pd.DataFrame({"g": ["a ", "Ko\u0308ln"] * 2, "y": [1.5, 2.5] * 2}).to_parquet("t.parquet")
    run("fit t.parquet 'y ~ g' -m tree --set min_samples_split=2 -o m.islay")
    assert run("predict m.islay t.parquet").out.split()[1:] == ["1.5", "2.5"] * 2


def in_shell(arguments):
    return subprocess.run(
        f"{shlex.quote(sys.executable)} -m islay {arguments}", shell=True, capture_output=True, text=True
    )


@pytest.mark.parametrize("output", ["/dev/stdout >>", "link.csv >>", "/dev/fd/3 3>>"])
def test_an_output_that_the_shell_opened_for_appending_is_appended_to(run, output):
    run("fit data.csv 'z ~ a' -m linear -o m.islay")
    Path("all.csv").write_text("earlier\n")
    Path("link.csv").symlink_to("/dev/stdout")
    assert in_shell(f"predict m.islay data.csv -o {output} all.csv").returncode == 0
    assert Path("all.csv").read_text() == "earlier\n" + run("predict m.islay data.csv").out


def test_closed_streams(run):
    fitted = in_shell("fit data.csv 'z ~ a' -m linear -o m.islay 2>&-")
    assert (fitted.returncode, fitted.stdout) == (0, run("summary m.islay").out)
    lost = in_shell("predict m.islay data.csv >&-")
    assert (lost.returncode, lost.stderr) == (2, "Error: standard output is not open for writing.\n")
    assert in_shell("predict m.islay data.csv -o out.csv >&- 2>&-").returncode == 0
    assert Path("out.csv").read_text() == run("predict m.islay data.csv").out


def test_windows_does_not_expand_a_formula_or_a_pattern(run, mixed, monkeypatch):
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    mixed.to_csv("data2.csv", index=False)
    Path("z~a+b").touch()
    result = run("fit data*.csv z~a*b -m linear")
    assert "Read 240 rows" in result.err
    assert "a:b" in result.out


def test_a_tree_is_pruned_to_a_size_and_one_tree_of_a_forest_is_drawn(run):
    run("fit example:iris 'species ~ .' --model tree --set n_leaves=3 criterion=entropy -o tree.islay")
    assert islay.load("tree.islay").n_leaves_ == 3
    run("fit example:iris 'species ~ .' --model bagging --set n_estimators=4 -o bagging.islay")
    run("plot bagging.islay --tree 3 -o tree.png")
    assert Path("tree.png").read_bytes().startswith(b"\x89PNG")
    assert "from 0 to 3" in run("plot bagging.islay --tree 4 -o no.png", status=2).err
    assert "random forest" in run("plot tree.islay --tree 0 -o no.png", status=2).err
    assert "no DATA" in run("plot bagging.islay example:iris --tree 0 -o no.png", status=2).err
