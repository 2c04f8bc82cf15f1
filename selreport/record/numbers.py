"""Numbers in strict JSON, where null stands for NaN, and "inf" and "-inf" for the infinities."""

from collections.abc import Sequence
from math import isfinite, isnan
from typing import Any

import numpy as np

from selreport.arrays import Array

HUGE = 1e300  # stands in for infinity, so that differences and multiples are still numbers


def write_number(value: Any) -> float | str | None:
    """Return a number as JSON holds it."""
    value = float(value)
    return value if isfinite(value) else None if isnan(value) else str(value)


def read_number(value: Any) -> float:
    """Return the number that a JSON value stands for."""
    return np.nan if value is None else float(value)


def read_numbers(values: Sequence[Any] | Array) -> Array:
    """Return the numbers that a list of them stands for."""
    return np.array([read_number(value) for value in values])


def cell(value: Any, digits: int = 12) -> Any:
    """Write a float to some significant digits, and leave any other value as it is."""
    return write_number(f"{value:.{digits}g}") if isinstance(value, float) else value


def apart(old: Sequence[Any] | Array, new: Sequence[Any] | Array, allowed: Array | float) -> Array:
    """Mark the cells that differ by more than is allowed; an empty cell equals only another."""
    a, b = read_numbers(old), read_numbers(new)
    with np.errstate(invalid="ignore", over="ignore"):
        return ~((a == b) | (np.isnan(a) & np.isnan(b)) | (abs(a - b) <= allowed))
