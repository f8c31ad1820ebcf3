"""The decorators with which islay compiles a hot loop: `compiled` for its entry point, and `helper` for the rest."""

import gc
import inspect
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Annotated, Any, get_args, get_origin

import numba
import numpy as np
from numba import types
from numba.core import event  # documented, as Numba's "Event API"
from numba.extending import overload

from islay.jit.options import JIT_OPTIONS, TARGET, USES_PRIVATE_NUMBA
from islay.runtime import clock, progress
from islay.runtime.locks import fork_safe_lock

if USES_PRIVATE_NUMBA:
    from islay.jit import private_numba

AnyLayout = Annotated[np.ndarray, "any strides, and read only"]
"""Annotates an argument of a compiled function that may be a user's array, with any strides."""
ReadOnly = Annotated[np.ndarray, "contiguous, and read only"]
"""Annotates a contiguous argument that may be read-only. Every other array must be contiguous and writable."""

Decorator = Callable[[Callable[..., Any]], Any]

_DAMAGED_CACHE_ERRORS = (UnpicklingError, EOFError)
_UNWRITABLE_CACHE_ERRORS = (RuntimeError, OSError)
_OBJECTS_PER_COLLECTION = 500_000
_compiling = fork_safe_lock()


def register_helper(function: Callable[..., Any], *, inline: bool) -> Any:
    """Let compiled functions call `function`. As an overload, it is spared the wrapper that Python would call."""
    options = JIT_OPTIONS | {"forceinline": inline}
    overload(function, jit_options=options, strict=False)(lambda *_, **__: function)
    return function


def helper(function: Callable[..., Any]) -> Any:
    """Decorate a function that only compiled functions call. It is inlined into each of them."""
    if USES_PRIVATE_NUMBA:
        return numba.njit(function, forceinline=True, **JIT_OPTIONS, **private_numba.NO_WRAPPERS)
    return register_helper(function, inline=True)


class compiled:
    """Decorate a function of arrays and numbers, which is compiled at its first call, cached, and run without the GIL.

    There is one version for each dtype of the first argument, and that dtype must fix the types of the other
    arguments.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._versions: dict[np.dtype, Callable[..., Any]] = {}
        self.__module__ = function.__module__

    def __reduce__(self) -> str:
        """Pickle by name, so that a closure that refers to this function can be sent to another process."""
        return self._function.__name__

    def __call__(self, *arguments: Any) -> Any:
        dtype = arguments[0].dtype
        if dtype not in self._versions:
            with _compiling, clock.paused(), _announced(), _fewer_collections():
                if dtype not in self._versions:
                    signature = self._signature(arguments)
                    self._versions[dtype] = _compile(self._renamed_for(signature), signature)
        return self._versions[dtype](*arguments)

    def _signature(self, arguments: tuple[Any, ...]) -> tuple[types.Type, ...]:
        annotations = [parameter.annotation for parameter in inspect.signature(self._function).parameters.values()]
        pairs = zip(map(numba.typeof, arguments), annotations, strict=True)
        return tuple(_generalised(numba_type, annotation) for numba_type, annotation in pairs)

    def _renamed_for(self, signature: tuple[types.Type, ...]) -> Callable[..., Any]:
        """Return a copy of the function under a name that says all that its machine code depends on.

        Numba names a cache file after the function, and notices edits only to the function's own source file. It
        also numbers a function's versions without a lock, so two processes can give one number to different code. With
        a name for each version, they can only replace a file by an equivalent one, which Numba does atomically.
        """
        digest = zlib.crc32(f"{signature} {TARGET}".encode(), _source_digest(_package_of(self._function)))
        copy = FunctionType(self._function.__code__, self._function.__globals__)
        copy.__qualname__ = f"{self._function.__qualname__}_{digest:08x}"
        return copy


def _compile(function: Callable[..., Any], signature: tuple[types.Type, ...]) -> Callable[..., Any]:
    """Compile a function for one signature only, or load it from the cache."""
    options = JIT_OPTIONS | {"nogil": True} | (private_numba.NO_C_WRAPPER if USES_PRIVATE_NUMBA else {})
    compile_with_cache = numba.njit([signature], cache=True, **options)
    try:
        try:
            return compile_with_cache(function)
        except _DAMAGED_CACHE_ERRORS:
            numba.njit(function, cache=True, **options).recompile()  # With no signature yet, this empties the cache.
            return compile_with_cache(function)
    except _UNWRITABLE_CACHE_ERRORS + _DAMAGED_CACHE_ERRORS:
        return numba.njit([signature], **options)(function)


def _generalised(numba_type: types.Type, annotation: object) -> types.Type:
    """Widen the type of an argument to cover every array that its annotation allows, so that one version serves all."""
    if get_origin(annotation) is tuple and ReadOnly in get_args(annotation):
        return types.Tuple(list(map(_generalised, numba_type, get_args(annotation))))
    if annotation in (AnyLayout, ReadOnly):
        layout = "A" if annotation is AnyLayout else "C"
        return types.Array(numba_type.dtype, numba_type.ndim, layout, readonly=True, aligned=numba_type.aligned)
    return numba_type


def _package_of(function: Callable[..., Any]) -> Path:
    """Return the folder directly under islay that defines a function, or the function's own folder outside islay."""
    folder = Path(function.__code__.co_filename).parent
    islay_folder = Path(__file__).parents[1]
    return next((parent for parent in folder.parents if parent.parent == islay_folder), folder)


@cache
def _source_digest(package: Path) -> int:
    """Return a checksum of the files that a package's compiled functions may call into: its own, and those of jit."""
    files = [file for folder in (package, Path(__file__).parent) for file in sorted(folder.rglob("*.py"))]
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Numba makes millions of objects that live long, and searching them for cycles takes an eighth of its time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def _announced() -> Iterator[None]:
    try:
        with event.install_listener("numba:compile", _Announcer()):
            yield
    finally:
        progress.COMPILING.clear()


class _Announcer(event.Listener):
    """Tells the user why a call is slow. Numba sends no event when it loads a function from the cache."""

    def on_start(self, _: event.Event) -> None:
        _announce_once()
        progress.COMPILING.set()

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _announce_once() -> None:
    print(
        "islay: compiling for this machine, once. One kind of model takes up to about 12 seconds, and a comparison of "
        "them all up to about half a minute.",
        file=sys.stderr,
    )
