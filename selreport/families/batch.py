"""Sums and one-parameter maximisation over a batch of fits."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from selreport.arrays import Array

_TOLERANCE = 1e-5  # Newton's method converges quadratically: this step leaves about 1e-10
_MAX_STEPS = 200
_ROWS_PER_COUNT = 16  # from which it pays to evaluate every count up to the largest
_TILE = 32_000  # elements of an array that stays in the cache

# Interpolation on a cell from -1/2 to 1/2. The nodes include its ends, so that neighbours join.
CELL_NODES = chebyshev.chebpts2(8) / 2
TO_POWERS = np.linalg.inv(polynomial.polyvander(CELL_NODES, len(CELL_NODES) - 1))


def tiles(fits: int, rows: int) -> list[slice]:
    """Split a batch into runs of fits that stay in the cache."""
    size = max(_TILE // max(rows, 1), 1)
    return [slice(first, first + size) for first in range(0, fits, size)]


def tally(values: Array, counts: Array) -> tuple[Array, Array]:
    """Return the distinct `values`, (U,), and how often each fit counts them, (B, U)."""
    order = np.argsort(values, kind="stable" if values.itemsize <= 2 else None)  # a radix sort
    values = values[order]
    first = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    return values[first], np.add.reduceat(counts.take(order, axis=1), first, 1, float)


def condense(x: Array, counts: Array, width: float) -> tuple[Array, Array]:
    """Return fewer points and counts that give the same sums of any smooth function of x.

    Smooth means as good as a polynomial over `width`. Each count is shared among the nodes of
    its cell as interpolation dictates, so some shares are negative.
    """
    order = np.argsort(x)
    place = x[order] / width
    cells, first = np.unique(np.rint(place), return_index=True)
    if 2 * len(cells) * len(CELL_NODES) > len(x):
        return x, counts
    shares = polynomial.polyvander(place - np.rint(place), len(CELL_NODES) - 1) @ TO_POWERS
    by_cell = np.split(counts.take(order, axis=1), first[1:], axis=1)
    shared = [c @ share for c, share in zip(by_cell, np.split(shares, first[1:]), strict=True)]
    return (cells[:, None] + CELL_NODES).ravel() * width, np.hstack(shared)


def small_counts(values: Array) -> tuple[Array, Array] | None:
    """Return 0, 1, ... and the place of each value among them, if they are few and hold all."""
    if values.size and values.min() >= 0 and (most := values.max()) < values.size / _ROWS_PER_COUNT:
        position = values.astype(np.intp)
        if (position == values).all():
            return np.arange(most + 1.0), position
    return None


def by_distinct(f: Callable[[Array, Array], Array], values: Array, parameter: Array) -> Array:
    """Return f(values, parameter), evaluating each distinct value once for each fit."""
    if np.ndim(values) != 1 or np.shape(parameter)[-1:] not in ((), (1,)):
        return f(values, parameter)
    distinct, position = small_counts(values) or np.unique(values, return_inverse=True)
    return f(distinct, parameter).take(position, axis=-1)


def maximise(
    slopes: Callable[[Array, Array], tuple[Array, Array]],
    start: Array,
    low: Array,
    high: Array,
    longest_step: float = 2.0,
) -> Array:
    """Maximise a batch of functions of one variable by Newton's method, kept in a bracket.

    Parameters
    ----------
    slopes : callable
        `slopes(x, which)` gives the first and second derivatives at `x` of the functions
        whose positions are `which`.
    start, low, high : ndarray of shape (B,)
    longest_step : float
    """
    x, bounds = np.clip(start, low, high), np.array([low, high])
    low, high = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)  # so each can be tried once
    active = np.flatnonzero(np.isfinite(x))
    for _ in range(_MAX_STEPS):
        if not active.size:
            break
        at = x[active]
        first, second = slopes(at, active)
        low[active] = below = np.where(first > 0, at, low[active])
        high[active] = above = np.where(first < 0, at, high[active])
        step = np.where(second < 0, -first / second, np.sign(first) * longest_step)
        trial = np.clip(at + np.clip(step, -longest_step, longest_step), *bounds[:, active])
        converged = np.abs(step) < _TOLERANCE
        inside = (below < trial) & (trial < above)
        x[active] = np.where(inside | converged, trial, (below + above) / 2)
        active = active[~converged & (above - below > _TOLERANCE**2) & ~np.isnan(first)]
    return np.clip(x, *bounds)
