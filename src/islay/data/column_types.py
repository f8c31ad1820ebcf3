"""Conversions for the column types of Arrow and Polars that Narwhals, pandas or NumPy cannot take as they are."""

from typing import Any

import narwhals as nw
import pandas as pd

_WITHOUT_NUMPY_TYPE = (nw.Int128, nw.UInt128, nw.List, nw.Array, nw.Struct)


def in_plain_type(series: nw.Series) -> nw.Series:
    """Return the same values without Arrow's view types or run-end encoding, which few of its functions take."""
    native = series.to_native()
    is_wrapped = isinstance(getattr(native, "dtype", None), pd.ArrowDtype)
    if not (is_wrapped or series.implementation.is_pyarrow()):
        return series
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.compute as pc  # type: ignore[import-untyped]

    # pandas converts only some of the Arrow types that it can hold.
    column = native.array.__arrow_array__() if is_wrapped else native
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    view_replacements = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    if pa.types.is_dictionary(column.type) and column.type.value_type in view_replacements:
        value_type = view_replacements[column.type.value_type]
        column = column.cast(pa.dictionary(column.type.index_type, value_type, column.type.ordered))
    elif column.type in view_replacements:
        column = column.cast(view_replacements[column.type])
    return nw.from_native(column, series_only=True)


def lacks_numpy_type(series: nw.Series) -> bool:
    """Whether `to_numpy` would fail, or would give more than one value a row."""
    if series.implementation.is_pyarrow():
        import pyarrow as pa

        return pa.types.is_nested(series.to_native().type)
    return series.implementation.is_polars() and series.dtype in _WITHOUT_NUMPY_TYPE


def is_numpy_number(dtype: nw.dtypes.DType) -> bool:
    return dtype.is_numeric() and dtype not in _WITHOUT_NUMPY_TYPE


def without_dictionary(series: nw.Series) -> nw.Series:
    """Decode an Arrow dictionary, whose `to_numpy` would give the last level in place of each null."""
    if not (series.implementation.is_pyarrow() and series.dtype == nw.Categorical):
        return series
    native = series.to_native()
    return nw.from_native(native.cast(native.type.value_type), series_only=True)


def has_ordered_levels(series: nw.Series) -> bool:
    """Whether it is an ordered pandas categorical, a Polars Enum or an ordered Arrow dictionary.

    Narwhals shows the first two as an Enum, but does not tell Arrow's two kinds of dictionary apart.
    """
    if series.implementation.is_pyarrow():
        return series.dtype == nw.Categorical and series.to_native().type.ordered
    return isinstance(series.dtype, nw.Enum)


def categories_of(series: nw.Series) -> list[Any] | None:
    """Return the order of levels that a categorical declares, or None.

    Narwhals gives it for an Enum only, and a Polars Categorical has none.
    """
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return list(dtype.categories)
    if not isinstance(dtype, nw.Categorical) or series.implementation.is_polars():
        return None
    return series.to_arrow().dictionary.to_pylist()
