"""The array type, and the small operations on arrays that every part shares."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = slice | Array
ALL = slice(None)

_TEMPORARY = 2**22  # numbers: 32 MB, yet enough that a loop over such arrays costs nothing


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


def nan_as_inf(values: Array) -> Array:
    """Return losses or misfits in which an undefined one is the worst."""
    return np.where(np.isnan(values), np.inf, values)


def rows_at_ranks(counts: Array, ranks: Array, by: Array | None = None) -> Array:
    """Return the rows at some ranks from 0, when each is repeated as often as it counts.

    They are ranked `by` some values, or else as they stand.
    """
    if by is None:
        return np.searchsorted(counts.cumsum(dtype=float), ranks, "right")
    order = np.argsort(by)
    return order[rows_at_ranks(counts[order], ranks)]


def evenly_spaced(counts: Array, size: float, by: Array | None = None) -> Array:
    """Return the rows of `size` copies that are evenly spaced in rank."""
    middles = (np.arange(size) + 0.5) * (counts.sum(dtype=float) / size)
    return rows_at_ranks(counts, np.ceil(middles) - 1, by)


def pieces(count: int, size: float) -> Iterator[slice]:
    """Cut range(count) into even slices no longer than `size`."""
    step = -(-count // -(-count // max(int(size), 1))) if count else 1
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def in_memory(numbers: float) -> float:
    """Return how many things of so many numbers one temporary array may hold."""
    return _TEMPORARY / max(numbers, 1)


def row_pieces(count: int, width: int) -> Iterator[slice]:
    """Cut `count` rows into slices whose temporary arrays, `width` numbers a row, stay small."""
    return pieces(count, in_memory(width))


def dense(values: Any) -> Array:
    """Return a sparse matrix as an array, and an array as it is."""
    return values if isinstance(values, np.ndarray) else values.toarray()


def part(values: Any, index: Any) -> Any:
    """Return values[index], or None for None."""
    return None if values is None else values[index]


def same(first: Array | None, second: Array | None) -> bool:
    """Say whether two optional arrays are equal."""
    if first is None or second is None:
        return first is second
    return first is second or np.array_equal(first, second)


def take_least(values: Array, count: int) -> Array:
    """Return the places of each row's least `values`, which are overwritten."""
    order = np.empty((len(values), count), dtype=np.intp)
    for column in order.T:  # for so few, quicker than a partition
        column[:] = values.argmin(axis=1)
        values[np.arange(len(values)), column] = np.inf
    return order
