"""Past each stated limit the refusal comes in a process with little memory and processor time."""

import os
import resource
import subprocess
import sys
import zipfile

SCRIPT = """
import numpy as np, pandas as pd, islay

def refusal(call, *arguments):
    try:
        call(*arguments)
    except islay.IslayError as error:
        print(error)

table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 60))).add_prefix("x").assign(y=range(200))
for side in [
    "x1 + " * 10**6, "(" * 50_000 + "x1" + ")" * 50_000, "I(" + "-" * 50_000 + "x1)", ".^60",
    ":".join(f"poly(x{place}, 25)" for place in range(9)), "bs(x1, df=1e9)",
]:
    refusal(islay.LinearRegression("y ~ " + side).fit, table)
refusal(islay.GAMRegressor("y ~ te(x1, x2, k=1000)").fit, table)
def dense(formula, **options):  # a kernel function gets dense dummies
    return islay.SVMRegressor(formula, kernel=np.inner, **options)

rows = np.arange(450_000)
for model, levels in [(islay.LinearRegression, 150_000), (islay.LDA, 50_000), (dense, 50_000)]:
    refusal(model("y ~ g").fit, pd.DataFrame({"g": (rows % levels).astype(str), "y": rows % 2}))
wide = pd.DataFrame({"x": rows % 7, "g": (rows % 9000).astype(str), "y": rows % 2})[:200_000]
for model in [dense("y ~ x + g"), dense("y ~ g + x"), islay.TreeRegressor("y ~ x:g")]:
    refusal(model.fit, wide)
refusal(dense("y ~ g", max_levels=400).fit, wide)
for model in [islay.LinearRegression, islay.QDA]:
    refusal(model("y ~ x + g").fit, wide)
refusal(islay.RandomForestClassifier().fit, rows[:, None], rows // 2)
refusal(islay.load, "bomb.islay")
"""
MESSAGES = [
    "characters, and the limit is 200,000",
    "nested more than 50",
    "nested more than 50",
    "more than 100,000 interactions",
    "the limit is 100,000 beyond",
    "from 3 to 1000",
    "The limit is 4,000",
    "the limit is 100,000 beyond",
    "takes at most 10,000",
    "the limit is 2,000,000,000 values",
    "The widest term is 'g', with 8,999 columns. Pool its rare levels with max_levels=",
    "200,000 rows of 9,000 columns, which need at least",
    "The widest term is 'x:g'",
    "GB of memory, and there is room for",  # the machine has room for this one, but the process has not
    "need at least 2.6 GB",
    "need at least 2.6 GB",
    "the limit is 1,000",
    "unpacks to more than",
]


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def test_refusals_need_little_memory_and_time(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.islay", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        bomb.writestr("model.json", "{}")
        with bomb.open("0.npy", "w") as member:
            member.writelines([bytes(1 << 20)] * 400)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # each thread reserves memory
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, preexec_fn=cap, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for message, line in zip(MESSAGES, done.stdout.splitlines(), strict=True):
        assert message in line
