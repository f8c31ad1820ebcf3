"""Everything that a saved model can report, in the form in which the kept model files record it.

A release that defines a format writes each model's results beside it with `record`. Neither is ever rewritten.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import islay
from islay.trees.forest.members import ForestTrees

KEPT = Path(__file__).parents[1] / "models"
METHODS_OF_ROWS = ["predict_interval", "predict_terms", "discriminant_scores", "transform", "kneighbors", "apply"]
METHODS_OF_THE_FIT = ["coefficient_table", "smooth_table", "importances", "rules"]
LONGEST_ARRAY = 40


def outputs(model, X):
    methods = [name for name in ("predict", "decision_function", "predict_proba", "margins") if hasattr(model, name)]
    return {name: getattr(model, name)(X).tolist() for name in methods}


def rows_of(path):
    kept = json.loads(path.with_suffix(".json").read_text())
    return pd.DataFrame(kept["X"]).astype(dict.fromkeys(kept.get("dates", ()), "datetime64[us]"))


def results(model, X):
    """The options, the summary, the fitted attributes, and what the methods other than `outputs` return."""
    found = {"options": model.get_params(), "summary": model.summary().to_dict()}
    attributes = [name for name in dir(type(model)) if name.endswith("_") and not name.startswith("_")]
    found |= {name: getattr(model, name) for name in attributes if hasattr(model, name)}
    for name in (name for name in METHODS_OF_ROWS + METHODS_OF_THE_FIT if hasattr(model, name)):
        try:
            found[name] = getattr(model, name)(*[X] * (name in METHODS_OF_ROWS))
        except islay.IslayError as error:  # such as importances that the fit did not compute
            found[name] = type(error).__name__
    return _as_json(found)


def _as_json(value):
    if isinstance(value, ForestTrees):
        value = [tree.nodes_ for tree in value[:2]]
    if isinstance(value, pd.Series):
        value = value.to_frame("value")
    if isinstance(value, pd.DataFrame):
        value = {"index": value.index.tolist(), **{name: column.to_numpy() for name, column in value.items()}}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value[:LONGEST_ARRAY]]
    if isinstance(value, str):
        return value[: 100 * LONGEST_ARRAY]
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def record(path):
    found = results(islay.load(path), rows_of(path))
    with path.with_suffix(".results.json").open("x") as stream:
        stream.write(json.dumps(found, allow_nan=False) + "\n")
