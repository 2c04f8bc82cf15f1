"""The array type, and the sums over a batch of fits, that every layer shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def dot(first: Array, second: Array) -> Array:
    """Return the inner products of the rows of two (B, m) arrays."""
    return (first[:, None] @ second[..., None])[:, 0, 0]


def total(values: Array, counts: Array, factor: Array | None = None) -> Array:
    """Sum counts * factor * values over rows; an uncounted row adds nothing, even if infinite."""
    if factor is None:
        sums = dot(values, counts.astype(float, copy=False))
    else:
        sums = (counts.astype(float, copy=False) * values) @ factor
    if np.isnan(sums).any():
        weights = counts if factor is None else counts * factor
        return np.where(weights > 0, values * weights, 0).sum(axis=1)
    return sums
