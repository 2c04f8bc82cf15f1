"""Fingerprints of columns, which ignore dtypes and last-bit noise but no changed cell.

A hash of rounded numbers flips whenever noise carries one across a rounding boundary. So the
boundaries are placed where the column has no values, and are kept beside the hash. Numbers are
rounded as bit patterns, which makes the grid relative and the arithmetic exact.
"""

import datetime
import hashlib
import json
from collections.abc import Callable, Sequence
from itertools import count
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.data.columns import Column, exact_integers, read_column

NUMERIC_TYPES = ("number", "integer", "bool")
LABEL_TYPES: dict[str, Callable[[str], Any]] = {
    "text": str,
    "integer labels": int,
    "number labels": float,
    "timestamps": pd.Timestamp,
    "dates": lambda text: datetime.date.fromisoformat(text.removesuffix(" 00:00:00")),
    "durations": pd.Timedelta,
    "times": datetime.time.fromisoformat,
}
_LABEL_CLASSES = {
    "integer labels": Integral,
    "number labels": float,
    "timestamps": datetime.datetime,
    "dates": datetime.date,
    "durations": datetime.timedelta,
    "times": datetime.time,
}
MAX_BLOCKS = 32
_BLOCK_ROWS = 2_000  # fewer values leave wider gaps, and so allow a finer grid
_MARGIN = 13  # 2^13 units in the last place; a CSV reader that keeps 16 decimals loses 7,400
_WHOLE_MARGIN = 4  # whole numbers of up to 15 digits survive text exactly
_NAN = 0x7FF8 << 48  # one bit pattern for all the NaNs
_THROUGH_TEXT = 2e-12  # the relative error that `_MARGIN` allows


def fingerprint(column: Column) -> dict[str, Any]:
    """Return a column's type and digest, and the grid or level order that goes with them."""
    kind = _type(column)
    if kind in NUMERIC_TYPES:
        blocks = min(MAX_BLOCKS, ceil(column.values.size / _BLOCK_ROWS))
        grids = [_grid(block) for block in np.array_split(column.values, blocks)]
        found = {"type": kind, "sha256": _number_digest(column.values, grids), "grids": grids}
        return found if column.exact is None else found | {"exact": _exact_digest(column.exact)}
    return _label_fingerprint(column, kind)


def _label_fingerprint(column: Column, kind: str) -> dict[str, Any]:
    labels, codes, order = _sorted_labels(column, kind)
    found: dict[str, Any] = {
        "type": kind,
        "sha256": _label_digest(labels, codes),
        "order": None if order == list(range(len(labels))) else order,
    }
    if column.order:
        found["ranks"] = pd.Index(column.order).get_indexer(column.levels).tolist()
    return found


def restore(series: pd.Series, recorded: dict[str, Any]) -> tuple[pd.Series, bool]:
    """Return a column with its recorded type and level order, and whether its cells are the same.

    One that can't take that type is returned as it is.
    """
    try:
        column = read_column(str(series.name), series)
        convert = _as_numbers if recorded["type"] in NUMERIC_TYPES else _as_labels
        values, same = convert(column, recorded)
    except (ValueError, TypeError, OverflowError):
        return series, False
    return series if values is None else pd.Series(values, series.index, name=series.name), same


def _type(column: Column) -> str:
    if column.kind in ("number", "bool"):
        return "integer" if column.integer else column.kind
    kinds = {
        next((kind for kind, wanted in _LABEL_CLASSES.items() if issubclass(found, wanted)), "text")
        for found in set(map(type, column.levels))
    }
    return kinds.pop() if len(kinds) == 1 else "text"


def _bits(values: Array) -> Array:
    """Return IEEE 754 patterns, in which neighbouring numbers are neighbouring integers."""
    bits = (values + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    bits[np.isnan(values)] = _NAN
    return bits


def _grid(values: Array) -> list[int]:
    """Return [width, origin] of the finest cells whose edges keep a margin from every value."""
    whole = np.array_equal(values, np.rint(values).clip(-1e15, 1e15), equal_nan=True)
    margin = _WHOLE_MARGIN if whole else _MARGIN
    slots = (_bits(values) >> np.uint64(margin)).astype(np.int64)
    # Fold the slots into cells of 2^depth. An edge can go wherever two neighbours stay empty.
    for depth in count(2):
        taken = np.zeros(2**depth, dtype=bool)
        taken[slots & (2**depth - 1)] = True
        if not (blocked := taken | np.roll(taken, 1)).all():
            break
    return [margin + depth, int(blocked.argmin()) << margin]


def _number_digest(values: Array, grids: Sequence[Sequence[int]]) -> str:
    digest = hashlib.sha256()
    for block, (width, origin) in zip(np.array_split(values, len(grids)), grids, strict=True):
        cells = (_bits(block) - np.uint64(origin)) >> np.uint64(width)
        digest.update(cells.astype("<u8").tobytes())
    return digest.hexdigest()


def _exact_digest(integers: Array) -> str:
    return hashlib.sha256(str(integers.tolist()).encode()).hexdigest()


def _as_numbers(column: Column, recorded: dict[str, Any]) -> tuple[Any, bool]:
    """Return the values in the recorded type (None if they have it), and whether they match."""
    values, exact, kind = column.values, column.exact, recorded["type"]
    if column.kind in ("text", "date"):
        exact = exact_integers(column.levels, values)
        numbers = [{"True": 1, "False": 0}.get(level, level) for level in column.levels]
        values = np.array([*map(float, numbers), np.nan])[values]
    same = _number_digest(values, recorded["grids"]) == recorded["sha256"]
    if "exact" in recorded:
        same &= exact is not None and _exact_digest(exact) == recorded["exact"]
    elif not same and (single := _from_single_precision(values, recorded)) is not None:
        return single, True
    if _type(column) == kind:
        return None, same
    if kind == "number" or not same:
        return values, same
    if exact is not None:
        return np.where(np.isnan(values), np.array(None), exact.astype(object)), same
    return pd.array(np.rint(values), dtype="Int64" if kind == "integer" else "boolean"), same


def _from_single_precision(values: Array, recorded: dict[str, Any]) -> Array | None:
    """Return the recorded float32 numbers, if `values` are those as a text file spells them."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    if _number_digest(single.astype(float), recorded["grids"]) != recorded["sha256"]:
        return None
    spelt = single.astype(str).astype(float)
    return single if np.allclose(spelt, values, _THROUGH_TEXT, 0, equal_nan=True) else None


def _label_text(label: Any) -> str:
    if isinstance(label, float):
        return str(int(label)) if label.is_integer() else f"{label:.12g}"
    return str(label)


def _sorted_labels(column: Column, kind: str) -> tuple[list[Any], Array, list[int]]:
    """Return the labels as `kind` and sorted, the codes into them, and each level's position."""
    codes, levels = column.values, column.levels
    if column.exact is not None:
        codes, distinct = pd.factorize(np.where(column.missing, np.array(None), column.exact))
        levels = tuple(distinct.tolist())
    elif column.kind in ("number", "bool"):
        codes, distinct = pd.factorize(column.values)
        levels = tuple(distinct.astype(bool if column.kind == "bool" else float).tolist())
    converted = [
        level if kind == "number labels" and isinstance(level, float) else _convert(level, kind)
        for level in levels
    ]
    labels = sorted(set(converted))
    position = {label: at for at, label in enumerate(labels)}
    order = [position[label] for label in converted]
    return labels, np.array([*order, -1])[codes], order


def _convert(level: Any, kind: str) -> Any:
    return LABEL_TYPES[kind](_label_text(level))


def _label_digest(labels: Sequence[Any], codes: Array) -> str:
    text = json.dumps([_label_text(label) for label in labels], separators=(",", ":"))
    return hashlib.sha256(text.encode() + codes.astype("<i8").tobytes()).hexdigest()


def _as_labels(column: Column, recorded: dict[str, Any]) -> tuple[pd.Categorical | None, bool]:
    # Text would lose what these hold: intervals and dates name coefficients in their own way.
    rich = column.order or not all(isinstance(level, str) for level in column.levels)
    # Format 1 also allows dates and durations to be recorded as their text.
    own = "text" if column.kind == "date" and recorded["type"] == "text" else _type(column)
    expected = {key: recorded[key] for key in recorded if key != "name"}
    if rich and own == recorded["type"] and _label_fingerprint(column, own) == expected:
        return None, True
    labels, codes, _ = _sorted_labels(column, recorded["type"])
    values = pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))
    order = recorded["order"]
    if order is not None and len(order) == len(labels):
        values = values.reorder_categories(values.categories[order])
    if len(ranks := recorded.get("ranks", ())) == len(labels) > 0:
        level_at = dict(zip(ranks, values.categories, strict=True))
        scale = [level_at.get(rank, f"\0unused {rank}") for rank in range(ranks[-1] + 1)]
        values = values.set_categories(pd.Index(scale, dtype=object), ordered=True)
    return values, _label_digest(labels, codes) == recorded["sha256"]
