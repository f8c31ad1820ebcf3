"""The survey of `cliffs` through the command line: each job from a CSV file to a file, beside the same as a script.

The script reads the file with pandas, and fits a scikit-learn pipeline. Since a job takes about a second, the models
take turns, and each table is given to one or a few of them. GAMs, loess and subsets are not in scikit-learn.
"""

import argparse
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks.cliff_models import classes, counts, either, numbers
from benchmarks.cliff_tables import TABLES, complete_rows
from benchmarks.cliffs import HEADING, STEPS, Result, report

MAX_ROWS = 10_000
FIT_SCRIPT = """
import joblib, pandas as pd
from sklearn import compose, pipeline, preprocessing, {module}
table = pd.read_csv("table.csv")
y = table.pop("response")
dummies = preprocessing.OneHotEncoder(drop="first", sparse_output=False), list(table.select_dtypes(exclude="number"))
columns = compose.make_column_transformer(dummies, remainder=preprocessing.StandardScaler())
joblib.dump(pipeline.make_pipeline(columns, {estimator}).fit(table, y), "peer.joblib")
"""
PREDICT_SCRIPT = """
import joblib, pandas as pd
pd.Series(joblib.load("peer.joblib").predict(pd.read_csv("table.csv")).ravel()).to_csv("peer.csv", index=False)
"""


class Command(NamedTuple):
    name: str
    response: object  # as in `cliff_models.Model`
    estimator: str  # scikit-learn's, in which {task} is Classifier or Regressor, and {letter} its first letter
    options: str = ""  # of `islay fit`


_TREES = "--set n_estimators=100"
COMMANDS = [
    Command("linear", numbers, "linear_model.LinearRegression()"),
    Command("logistic", classes, "linear_model.LogisticRegression(C=float('inf'))"),
    Command("glm", counts, "linear_model.PoissonRegressor(alpha=0, solver='newton-cholesky')", "--family poisson"),
    Command("lasso", numbers, "linear_model.LassoCV(cv=10, n_jobs=-1)"),
    Command("pls", numbers, "cross_decomposition.PLSRegression(2)", "--set n_components=2"),
    Command("lda", classes, "discriminant_analysis.LinearDiscriminantAnalysis()"),
    Command("qda", classes, "discriminant_analysis.QuadraticDiscriminantAnalysis()"),
    Command("naive_bayes", classes, "naive_bayes.GaussianNB()"),
    Command("knn", either, "neighbors.KNeighbors{task}(n_jobs=-1)"),
    Command("tree", either, "tree.DecisionTree{task}()"),
    Command(
        "forest",
        either,
        "ensemble.RandomForest{task}(max_features=0.33, n_jobs=-1)",
        f"{_TREES} --set max_features=0.33",
    ),
    Command(
        "boosting",
        either,
        "ensemble.HistGradientBoosting{task}(early_stopping=False)",
        f"{_TREES} --set learning_rate=0.1 --set max_leaf_nodes=31 --set max_depth=8 --set early_stopping=false",
    ),
    Command("svc", classes, "svm.SVC(kernel='linear')"),
    Command("svm", either, "svm.SV{letter}()"),
]


def seconds(folder, *arguments):
    """Return the time of one run of Python, or infinity if it refuses the table."""
    start = perf_counter()
    result = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=False)
    return np.inf if result.returncode else perf_counter() - start


def survey(command, name, frame, y, folder):
    task = "Regressor" if y.dtype.kind == "f" else "Classifier"
    frame.assign(response=y).to_csv(folder / "table.csv", index=False)
    estimator = command.estimator.format(task=task, letter=task[0])
    scripts = FIT_SCRIPT.format(module=estimator.partition(".")[0], estimator=estimator), PREDICT_SCRIPT
    options = ["--task", "regression" if task == "Regressor" else "classification", *command.options.split()]
    jobs = (
        ["fit", "table.csv", "response ~ .", "-m", command.name, "-o", "model.islay", *options],
        ["predict", "model.islay", "table.csv", "-o", "islay.csv"],
    )
    for step, script, job in zip(STEPS, scripts, jobs, strict=True):
        if np.isinf(peer := seconds(folder, "-c", script)):
            return
        ours = seconds(folder, "-m", "islay", *job)
        yield Result(peer / ours, command.name, name, frame.shape, "command", step, ours, peer)
        if np.isinf(ours):
            return


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cliff_commands", description=__doc__)
    parser.add_argument("--turns", type=int, default=1, help="give each table to so many models")
    parser.add_argument("--only", nargs="+", choices=TABLES, metavar="TABLE", help="run just these tables")
    arguments = parser.parse_args()
    print(HEADING, flush=True)
    results, turns = [], cycle(COMMANDS)
    with TemporaryDirectory() as folder:
        for name in arguments.only or TABLES:
            frame, response = complete_rows(*TABLES[name].read(), MAX_ROWS)
            suited = ((command, y) for command in turns if (y := command.response(response)) is not None)
            for command, y in islice(suited, arguments.turns):
                for result in survey(command, name, frame, y, Path(folder)):
                    results.append(result)
                    print(result, flush=True)
    report(results, COMMANDS)


if __name__ == "__main__":
    main()
