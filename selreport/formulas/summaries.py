"""Statistics of a column in which each row stands for some copies, or for one if those are None."""

import numpy as np

from selreport.arrays import Array, rows_at_ranks


def size(values: Array, copies: Array | None) -> float:
    """Return the number of observations."""
    return len(values) if copies is None else float(copies.sum(dtype=float))


def summed(values: Array, copies: Array | None) -> float:
    """Return their sum."""
    return float(values.sum() if copies is None else values @ copies)


def mean(values: Array, copies: Array | None) -> float:
    """Return their mean."""
    return summed(values, copies) / size(values, copies)


def variance(values: Array, copies: Array | None, ddof: int = 1) -> float:
    """Return their sum of squares about the mean, over n - ddof."""
    return summed((values - mean(values, copies)) ** 2, copies) / (size(values, copies) - ddof)


def quantiles(values: Array, copies: Array | None, shares: Array) -> Array:
    """Return R's default quantiles, which interpolate between two order statistics."""
    if copies is None:
        return np.asarray(np.quantile(values, shares))
    ranks = np.asarray(shares) * (size(values, copies) - 1)
    low, high = values[rows_at_ranks(copies, np.array([np.floor(ranks), np.ceil(ranks)]), values)]
    return np.asarray(low + (ranks % 1) * (high - low))
