"""Shortening a command's imports, which are most of its time on a small file."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


@contextmanager
def _postponed(name: str) -> Iterator[None]:
    """Let `import name` do nothing in this block, unless the module is then used.

    `importlib.util.LazyLoader` does not serve, because in Python 3.11 a second import statement sets it off.
    """

    def load_attribute(attribute: str) -> object:
        if sys.modules.get(name) is placeholder:
            del sys.modules[name]
        return getattr(import_module(name), attribute)

    placeholder = ModuleType(name)
    vars(placeholder)["__getattr__"] = load_attribute
    sys.modules.setdefault(name, placeholder)
    try:
        yield
    finally:
        if sys.modules.get(name) is placeholder:
            del sys.modules[name]


def import_sklearn() -> None:
    """Import scikit-learn without `scipy.stats`, which is most of its time and which SciPy loads at its first use."""
    with _postponed("scipy.stats"):
        import_module("sklearn.base")
