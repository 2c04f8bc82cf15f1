"""The four products that fitting needs from a design, and their dense form."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, Protocol

import numpy as np

from selreport.arrays import ALL, Array, Rows, pieces

TILE = 2**15  # elements in a piece of a (B, n) array that stays in the cache
LEAST_ROWS = 256  # in a tile, below which the time goes to NumPy's calls
_TINY = 2**14  # fits times rows times columns, up to which the fewest calls are the quickest
_PAIR_ROWS = 1024  # at most, in a tile of column pairs
_NARROW, _LONG = 8, 2000  # columns and rows, for which BLAS is quicker a column at a time
_PAIRS_UP_TO = 96  # columns
_SYMMETRIC_FROM = 48  # columns, from which it pays to work out only half of a Gram matrix
_FEW_FITS = 8  # below which a product for each fit beats one for all, or for all column pairs


class Matrix(Protocol):
    """An n x r matrix Z, multiplied by B vectors at a time."""

    n: int
    width: int
    condition_limit: float  # up to which a Gram matrix of `float32` can steer Newton's method

    @property
    def float32(self) -> "Matrix":
        """The same matrix in a faster precision, if it has one."""

    @property
    def dtype(self) -> Any:
        """The precision of the products."""

    def tiles(self, batch: int) -> Iterator[slice]:
        """Return the row ranges in which to work through a batch."""

    def predictor(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return Z theta: (B, r) to (B, rows)."""

    def project(self, values: Array, rows: Rows = ALL) -> Array:
        """Return Z' values: (B, rows) to (B, r)."""

    def gram(self, weights: Array, factor: Array | None = None) -> Array:
        """Return Z' diag(weights * factor) Z in double precision: (B, n), (n,) to (B, r, r)."""

    def quadratic(self, inner: Array) -> Array:
        """Return the diagonal of Z inner Z': (B, r, r) to (B, n)."""

    def grouped(self, membership: Any) -> Any:
        """Return membership @ Z, for a sparse (G, n) membership."""

    def norm(self, theta: Array) -> Array:
        """Return the root mean square of Z theta: (B, r) to (B,)."""


@cache
def triangle(width: int) -> tuple[Array, Array, Array]:
    """Return the column pairs i <= j by diagonals, and the pair that each cell of a square has."""
    gap, last = np.triu_indices(width)
    first, second = last - gap, last
    cell = np.empty((width, width), dtype=np.intp)
    cell[first, second] = cell[second, first] = np.arange(len(first))
    return first, second, cell


def pairs_of(columns: Array) -> Array:
    """Return the products of (..., q, n) columns i <= j, in the order of `triangle`."""
    *batch, width, n = columns.shape
    pairs, end = np.empty((*batch, width * (width + 1) // 2, n), columns.dtype), 0
    columns = np.ascontiguousarray(columns)  # so that a diagonal is one flat loop for NumPy
    for gap in range(width):
        start, end = end, end + width - gap
        first, second = columns[..., : width - gap, :], columns[..., gap:, :]
        np.multiply(first, second, out=pairs[..., start:end, :])
    return pairs


class DenseMatrix:
    """A matrix whose columns have a root mean square of 1, stored as an (r, n) array."""

    condition_limit = 1e5

    def __init__(self, columns: Array) -> None:
        self.columns = columns
        self.width, self.n = columns.shape
        self.dtype = columns.dtype

    @cached_property
    def float32(self) -> "DenseMatrix":
        """The same matrix in single precision."""
        return DenseMatrix(self.columns.astype(np.float32))

    def tiles(self, batch: int) -> Iterator[slice]:
        """Return the row ranges in which to work through a batch."""
        elements = TILE * 8 // self.dtype.itemsize
        return pieces(self.n, max(LEAST_ROWS, elements / max(batch, self.width / 4)))

    def predictor(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return Z theta."""
        columns = self.columns[:, rows]
        return np.dot(theta, columns) if self.width == 1 else theta @ columns  # @ would skip BLAS

    def project(self, values: Array, rows: Rows = ALL) -> Array:
        """Return Z' values."""
        columns = self.columns[:, rows]
        if len(values) < _FEW_FITS and self.width <= _NARROW and columns.shape[1] >= _LONG:
            return (columns @ values[..., None])[..., 0]
        return values @ columns.T

    def gram(self, weights: Array, factor: Array | None = None) -> Array:
        """Return Z' diag(weights * factor) Z."""
        if factor is None and weights.size * self.width <= _TINY:
            weighted = weights.astype(self.dtype, copy=False)[:, None] * self.columns
            return np.asarray(weighted @ self.columns.T, float)
        by_pairs = self._by_pairs(len(weights))
        total: Any = np.float64(0)
        for rows in self._gram_tiles(by_pairs):
            z, w = self.columns[:, rows], weights[:, rows].astype(self.dtype, copy=False)
            if factor is not None:
                w = w * factor[rows]
            if by_pairs:
                part = w @ pairs_of(z).T
            elif self.width <= _NARROW and z.shape[1] >= _LONG:
                part = np.array([(z @ (z * v)[..., None])[..., 0] for v in w])
            elif self.width >= _SYMMETRIC_FROM and (w >= 0).all():
                part = np.array([(u := z * v) @ u.T for v in np.sqrt(w)])
            else:
                part = np.array([(z * v) @ z.T for v in w])
            total = total + part.astype(np.float64, copy=False)
        return total[:, triangle(self.width)[2]] if by_pairs else total

    def quadratic(self, inner: Array) -> Array:
        """Return the diagonal of Z inner Z'."""
        result = np.empty((len(inner), self.n))
        by_pairs = self._by_pairs(len(inner))
        if by_pairs:
            first, second, _ = triangle(self.width)
            inner = inner[:, first, second] * np.where(first == second, 1, 2)
        inner = inner.astype(self.dtype, copy=False)
        for rows in self._gram_tiles(by_pairs):
            z = self.columns[:, rows]
            if by_pairs:
                result[:, rows] = inner @ pairs_of(z)
            else:
                result[:, rows] = [np.einsum("ij,ij->j", square @ z, z) for square in inner]
        return result

    def grouped(self, membership: Any) -> Array:
        """Return membership @ Z."""
        sums = [membership @ column for column in self.columns]
        return np.reshape(sums, (self.width, membership.shape[0])).T

    def norm(self, theta: Array) -> Array:
        """Return the root mean square of Z theta, the columns being orthogonal."""
        return np.sqrt(np.einsum("ij,ij->i", theta, theta))

    def _by_pairs(self, batch: int) -> bool:
        """Say whether one product with all pairs of columns beats a product for each fit."""
        return batch >= min(max(self.width - 1, 3), _FEW_FITS) and self.width <= _PAIRS_UP_TO

    def _gram_tiles(self, by_pairs: bool) -> Iterator[slice]:
        height = self.width**2 / 2 if by_pairs else self.width
        cached = max(LEAST_ROWS, 2 * TILE / max(height, 1))
        return pieces(self.n, min(cached, _PAIR_ROWS if by_pairs else TILE))
