"""Polars and Arrow data as pandas holds it, with no digit lost and no level order made up.

A table's columns stay in Arrow's memory until one is asked for, so the others can be of any type.
"""

from typing import Any

import numpy as np
import pandas as pd


def library(value: Any) -> str:
    """Return the package that a value's class comes from, without importing any."""
    return type(value).__module__.partition(".")[0]


def from_table(table: Any) -> pd.DataFrame:
    """Return an Arrow table or record batch as a frame of Arrow columns."""
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    # A table made from a pandas frame remembers its index, and whose level order was chosen.
    made_from = table.schema.pandas_metadata or {"index_columns": [], "columns": []}
    if index := [name for name in table.column_names if name in made_from["index_columns"]]:
        frame.index = table.select(index).to_pandas().index
    chosen = {
        column["field_name"]
        for column in made_from["columns"]
        if column["pandas_type"] == "categorical" and column["numpy_type"].startswith("int")
    }
    for position, name in enumerate(name for name in table.column_names if name not in index):
        if name in chosen:
            frame.isetitem(position, table[name].to_pandas().array)
    return frame


def from_polars(series: Any) -> Any:
    """Return a Polars Series as a pandas array."""
    import polars as pl

    if series.dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, series.dtype.categories.to_list(), ordered=True)
    if series.dtype == pl.Object or "Int128" in str(series.dtype):  # Arrow has no such types
        return np.fromiter(series.to_list(), object, len(series))
    if series.dtype == pl.Date:
        series = series.cast(pl.Datetime("ms"))
    return pd.arrays.ArrowExtensionArray(series.to_arrow())


def to_native(series: pd.Series) -> pd.Series:
    """Return an Arrow-backed series in pandas' own types, and any other as it is."""
    if not isinstance(series.dtype, pd.ArrowDtype):
        return series
    import pyarrow as pa

    values = pa.array(series.array)
    values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    array: Any
    if pa.types.is_dictionary(values.type):
        array = _categorical(values)
    elif pa.types.is_integer(values.type) and values.null_count:
        array = pd.arrays.IntegerArray(values.fill_null(0).to_numpy(), values.is_null().to_numpy())
    else:
        array = values.to_pandas().array
    return pd.Series(array, series.index, name=series.name, copy=False)


def _categorical(values: Any) -> pd.Categorical:
    """Decode a dictionary. An unordered one lists its labels as they were met, so sort them."""
    import pyarrow as pa

    entries = pa.chunked_array([x.dictionary for x in values.chunks], values.type.value_type)
    labels = to_native(pd.Series(pd.arrays.ArrowExtensionArray(entries)))
    code_of, levels = pd.factorize(labels, sort=not values.type.ordered)
    codes, start = [np.empty(0, np.intp)], 0
    for chunk in values.chunks:  # each has a dictionary of its own
        own = np.append(code_of[start : start + len(chunk.dictionary)], -1)
        codes.append(own[chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()])
        start += len(chunk.dictionary)
    return pd.Categorical.from_codes(np.concatenate(codes), levels, ordered=values.type.ordered)
