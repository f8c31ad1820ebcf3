"""The methods of An Introduction to Statistical Learning: R's answers behind scikit-learn's interface."""

# Names load on first use, so that `import islay` is instant. __init__.pyi lists them for editors and type checkers.
from importlib import import_module as _import


def _homes() -> dict[str, str]:
    errors = vars(_import("islay.errors"))
    return {
        **_import("islay.catalog").ESTIMATORS,
        **{name: "islay.errors" for name in errors if name.endswith(("Error", "Warning"))},
        "FormulaTransformer": "islay.base.transformer",
        "NotFittedError": "islay.base.estimator",
        "Summary": "islay.reporting.summary",
        "SummaryTable": "islay.reporting.table",
        "to_latex": "islay.reporting.frames",
        "to_markdown": "islay.reporting.frames",
        "Assessment": "islay.model_selection.assessment",
        "Bootstrap": "islay.model_selection.bootstrap.result",
        "Comparison": "islay.model_selection.compare.result",
        "CrossValidation": "islay.model_selection.cross_validation",
        "Tuning": "islay.model_selection.search.tuning",
        "anova": "islay.inspection.anova",
        "assess": "islay.model_selection.assessing",
        "bootstrap": "islay.model_selection.bootstrap.run",
        "compare": "islay.model_selection.compare.compare_models",
        "cross_validate": "islay.model_selection.cross_validation",
        "tune": "islay.model_selection.search.tuning",
        "load": "islay.catalog",
        "read_table": "islay.io",
    }


def __getattr__(name: str) -> object:
    if name == "__version__":
        return _import("importlib.metadata").version("islay")
    if name == "__all__":
        return sorted(_homes())
    if name not in _homes():
        raise AttributeError(f"module 'islay' has no attribute {name!r}")
    globals()[name] = getattr(_import(_homes()[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_homes(), "__version__"]
