"""Held-out loss at default settings, over that of CatBoost's defaults, on real tables.

The loss is the log loss for classes and the root mean squared error for a quantity. Seconds are those of `fit`.
"""

import argparse
import time
import warnings
from importlib import import_module
from statistics import geometric_mean

import numpy as np

import islay
from benchmarks.accuracy_tables import DEVELOPMENT, REPORTED, splits

REFERENCE = "CatBoost"
MIN_PROBABILITY = 1e-15
MAX_SCIKIT_LEARN_LEVELS = 255
WARM_UP_ROWS = 400


def _catboost(task, X, y):
    """CatBoost takes a missing level only as a level of its own."""
    factors = list(X.select_dtypes("category"))
    model = getattr(import_module("catboost"), "CatBoost" + task)(
        cat_features=factors, verbose=False, allow_writing_files=False
    )

    def as_text(rows):
        return rows.assign(**{name: rows[name].cat.codes.astype(str) for name in factors})

    return model.fit(as_text(X), y), as_text


def _lightgbm(task, X, y):
    return getattr(import_module("lightgbm"), "LGBM" + task)(verbose=-1).fit(X, y), None


def _scikit_learn(task, X, y):
    """Its histogram boosting refuses a factor of very many levels, so it gets the codes of such a one."""
    large = [name for name in X.select_dtypes("category") if len(X[name].cat.categories) > MAX_SCIKIT_LEARN_LEVELS]

    def as_codes(rows):
        return rows.assign(**{name: rows[name].cat.codes for name in large})

    model = getattr(import_module("sklearn.ensemble"), "HistGradientBoosting" + task)(random_state=0)
    return model.fit(as_codes(X), y), as_codes


# Each returns a fitted model, and the function that prepares rows for it if it needs one.
CONTENDERS = {
    REFERENCE: _catboost,
    "boosting": lambda task, X, y: (getattr(islay, "Boosting" + task)().fit(X, y), None),
    "forest": lambda task, X, y: (getattr(islay, "RandomForest" + task)().fit(X, y), None),
    "compare": lambda task, X, y: (islay.compare(None, X, y).best, None),
    "LightGBM": _lightgbm,
    "scikit-learn": _scikit_learn,
}


def row_losses(model, X, y):
    if y.dtype.kind == "f":
        return np.square(y.to_numpy() - model.predict(X))
    is_true = y.to_numpy(str)[:, None] == np.asarray(model.classes_, str)
    return -np.log(np.maximum((model.predict_proba(X) * is_true).sum(axis=1), MIN_PROBABILITY))


def measure(contender, X, y):
    """Return the loss of all the held-out rows, and the mean seconds of a fit."""
    task = "Regressor" if y.dtype.kind == "f" else "Classifier"
    losses, seconds = [], []
    for training, test in splits(y):
        start = time.perf_counter()
        model, prepare = contender(task, X.iloc[training], y.iloc[training])
        seconds.append(time.perf_counter() - start)
        losses.append(row_losses(model, prepare(X.iloc[test]) if prepare else X.iloc[test], y.iloc[test]))
    return np.concatenate(losses).mean() ** (0.5 if task == "Regressor" else 1), np.mean(seconds)


def main():
    others = [name for name in CONTENDERS if name != REFERENCE]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--development", action="store_true", help="run the tables that the defaults were chosen on")
    parser.add_argument("--only", nargs="+", metavar="TABLE", help="run just these tables")
    parser.add_argument("--contenders", nargs="+", choices=others, default=others, help="run just these, with CatBoost")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", islay.UnseenLevelWarning)
    names = arguments.contenders
    print(
        f"| Table | Size | CatBoost's loss | Its seconds | {' | '.join(names)} |\n|---|---|{'--:|' * (len(names) + 2)}"
    )
    ratios = []
    for table in DEVELOPMENT if arguments.development else REPORTED:
        if arguments.only and table.name not in arguments.only:
            continue
        X, y = table.read()
        if not ratios:  # The first fit loads compiled code.
            for name in {"boosting", "forest"}.intersection(names):
                measure(CONTENDERS[name], X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
        reference_loss, reference_seconds = measure(CONTENDERS[REFERENCE], X, y)
        results = [measure(CONTENDERS[name], X, y) for name in names]
        ratios.append([(loss / reference_loss, reference_seconds / seconds) for loss, seconds in results])
        size = f"{len(X):,} x {X.shape[1]}"
        print(
            f"| {table.name} | {size} | {reference_loss:.4g} | {reference_seconds:.1f} | {_cells(ratios[-1])} |",
            flush=True,
        )
    by_contender = np.transpose(ratios, (1, 2, 0))
    means = [(geometric_mean(losses), geometric_mean(speeds)) for losses, speeds in by_contender]
    print(f"| Geometric mean | | | | {_cells(means)} |")
    print(f"| Worst | | | | {_cells((losses.max(), speeds.min()) for losses, speeds in by_contender)} |")


def _cells(ratios):
    return " | ".join(
        f"{loss:.3f}, {speed:.2g}x" if speed < 10 else f"{loss:.3f}, {speed:.0f}x" for loss, speed in ratios
    )


if __name__ == "__main__":
    main()
