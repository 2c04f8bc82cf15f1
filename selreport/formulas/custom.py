"""Calling the functions that a user supplies in the namespace."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.formulas.values import Categories, Misuse, Numbers, Value, look_up, per_row

_STEP = np.finfo(float).eps ** (1 / 3)  # balances the two errors of a central difference
# Vectorised code may round a row differently by its place in the array.
_RELATIVE, _OF_LARGEST = 1e-9, 1e-12


def call_custom(function: Callable[..., Any], arguments: list[Value]) -> Value:
    """Call a function on arrays. It returns a number, a label or a row of numbers for each row."""
    inputs = [_to_array(x) if per_row(x) else x for x in arguments]
    raw = _run(function, inputs)
    lengths = [len(given) for given, x in zip(inputs, arguments, strict=True) if per_row(x)]
    result = np.asarray(raw)
    if not lengths:
        return tuple(result.ravel().tolist()) if result.ndim else result.item()
    if result.ndim not in (1, 2) or len(result) != lengths[0] or not result.size:
        raise Misuse(
            f"it must return a value for each of the {lengths[0]} rows, but returned shape "
            f"{result.shape}"
        )
    if isinstance(getattr(raw, "dtype", None), pd.CategoricalDtype):
        labels = pd.Categorical(raw)
        return Categories(tuple(labels.categories.tolist()), labels.codes.astype(np.intp))
    if result.dtype == object and result.ndim == 1:
        result = pd.Series(result).infer_objects().to_numpy()
    if result.dtype.kind in "OU" and result.ndim == 1:
        codes, levels = pd.factorize(result, sort=True)
        return Categories(tuple(levels.tolist()), codes)
    if result.dtype.kind not in "biuf":
        raise Misuse(f"it must return real numbers or labels, but returned {result.dtype}")
    values = result.astype(float).T
    values = values[0] if values.shape[:-1] == (1,) else values
    if result.dtype.kind != "f" or values.ndim == 2:
        return Numbers(values, result.dtype.kind == "b" and values.ndim == 1, True)
    return Numbers(values, slope=_slope(function, arguments, inputs))


def is_rowwise(function: Callable[..., Any], arguments: list[Value], result: Value) -> bool:
    """Tell whether each half of the rows gives the same values without the other."""
    if not per_row(result):
        return True
    whole = _to_array(result)
    halves = np.array_split(np.arange(len(whole)), min(len(whole), 2))
    try:
        parts = [call_custom(function, [_take(x, rows) for x in arguments]) for rows in halves]
        joined = np.concatenate([_to_array(part) for part in parts])
    except (Misuse, ValueError):
        return False
    if joined.shape != whole.shape or joined.dtype != whole.dtype:
        return False
    if isinstance(result, Categories):
        return np.array_equal(joined, whole)
    rounding = _OF_LARGEST * np.max(abs(whole), initial=0, where=np.isfinite(whole))
    return np.allclose(joined, whole, rtol=_RELATIVE, atol=rounding, equal_nan=True)


def _take(x: Value, rows: Array) -> Value:
    if isinstance(x, Categories):
        return replace(x, codes=x.codes[rows])
    return Numbers(x.values[..., rows]) if isinstance(x, Numbers) else x


def _to_array(x: Numbers | Categories) -> Array:
    if isinstance(x, Numbers):
        return x.values.T
    return look_up(np.fromiter(x.levels, dtype=object), x.codes, None)


def _run(function: Callable[..., Any], inputs: list[Any]) -> Any:
    try:
        # Copies, as the function may write to its arguments.
        result = function(*(x.copy() if isinstance(x, np.ndarray) else x for x in inputs))
        np.shape(result)  # A ragged result fails here.
    except Exception as error:
        raise Misuse(f"it raised {type(error).__name__}: {error}") from error
    return result


def _slope(function: Callable[..., Any], arguments: list[Value], inputs: list[Any]) -> Array | None:
    """Return the chain rule's sum, with central differences for the partial derivatives."""
    slope = None
    for i, x in enumerate(arguments):
        if isinstance(x, Numbers) and x.slope is not None:
            step = _STEP * np.where(x.values == 0, 1, abs(x.values))
            below, at, above = (
                np.ravel(_run(function, [*inputs[:i], x.values + h, *inputs[i + 1 :]]))
                for h in (-step, 0, step)
            )
            # At the edge of its domain, only one side exists.
            one_sided = np.where(np.isnan(below), above - at, at - below)
            change = np.where(np.isnan(above - below), one_sided, (above - below) / 2)
            slope = change / step * x.slope + (0 if slope is None else slope)
    return slope
