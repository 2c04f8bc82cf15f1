"""Symmetric tensors of three dense columns: summed over the rows, or evaluated at each.

Only the entries i <= j <= k are worked out, in bands of j, which halves the products.
"""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Array, pieces
from selreport.solver.matrix import LEAST_ROWS, TILE

_BAND = 12  # columns: fewer would waste fewer products, but make them slower


def cubic_gram(columns: Array, weights: Array) -> Array:
    """Return the (B, p, p, p) sums of (B, n) weights times z z z, for (p, n) columns."""
    width, count = len(columns), len(weights)
    sums = np.zeros((width * count, width * (width + 1) // 2))
    for rows in _tiles(columns, count):
        z = columns[:, rows]
        weighted = (z[:, None] * weights[:, rows]).reshape(width * count, -1)
        for first, at, pairs in _bands(z):
            sums[first * count :, at] += weighted[first * count :] @ pairs.T
    last, pair = _places(width)
    return sums.reshape(width, count, -1).transpose(1, 0, 2)[:, last, pair]


def cubic(columns: Array, tensors: Array) -> Array:
    """Return the (B, n) values of symmetric (B, p, p, p) tensors at each row, three times."""
    width, count = len(columns), len(tensors)
    j, i = np.tril_indices(width)
    k = np.arange(width)[:, None]
    orders = (k >= j) * np.array([6, 3, 1])[1 * (i == j) + (j == k)]
    packed = (tensors[:, :, j, i] * orders).transpose(1, 0, 2).reshape(width * count, -1)
    packed, result = packed.astype(columns.dtype), np.empty((count, columns.shape[1]))
    for rows in _tiles(columns, count):
        z = columns[:, rows]
        pulls = np.zeros((width * count, z.shape[1]), columns.dtype)
        for first, at, pairs in _bands(z):
            pulls[first * count :] += packed[first * count :, at] @ pairs
        result[:, rows] = np.einsum("kbn,kn->bn", pulls.reshape(width, count, -1), z)
    return result


def _tiles(columns: Array, count: int) -> Iterator[slice]:
    width, n = columns.shape
    return pieces(n, max(16 * TILE / (width * (min(width, _BAND) + count)), LEAST_ROWS))


def _bands(z: Array) -> Iterator[tuple[int, slice, Array]]:
    """Yield a band's first j, the places of its pairs i <= j, and their products."""
    z = np.ascontiguousarray(z)
    for band in pieces(len(z), _BAND):
        start, stop = (j * (j + 1) // 2 for j in (band.start, band.stop))
        pairs = np.empty((stop - start, z.shape[1]), z.dtype)
        for j in range(band.start, band.stop):
            np.multiply(z[: j + 1], z[j], out=pairs[j * (j + 1) // 2 - start :][: j + 1])
        yield band.start, slice(start, stop), pairs


def _places(width: int) -> tuple[Array, Array]:
    """Return each entry's largest index, and the place of the pair of its other two."""
    a, b, c = np.ogrid[:width, :width, :width]
    i, k = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    j = a + b + c - i - k
    return k, j * (j + 1) // 2 + i
