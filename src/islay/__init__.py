"""The methods of An Introduction to Statistical Learning: R's answers behind scikit-learn's interface."""

from importlib import import_module

from islay.catalog import ESTIMATORS

# Names load on first use, so that `import islay` and `islay --help` stay quick. __init__.pyi lists them for tools.
_HOMES = {
    **ESTIMATORS,
    "load": "islay.catalog",
    "read_table": "islay.data.files",
    **dict.fromkeys(
        [
            "ConvergenceWarning",
            "DataError",
            "FormulaError",
            "InputTypeError",
            "IslayError",
            "IslayWarning",
            "ModelFileError",
            "NotSeparableError",
            "OptionError",
            "WriteError",
        ],
        "islay.errors",
    ),
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("islay")
    if name not in _HOMES:
        raise AttributeError(f"module 'islay' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
