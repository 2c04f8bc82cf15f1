"""A design that is mostly factors, stored by its cells: the distinct rows of its sparse part."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf

from selreport.arrays import ALL, Array, Rows, pieces
from selreport.solver.basis import ALIASED, Basis, dense_basis
from selreport.solver.matrix import TILE, DenseMatrix, Matrix

_AT_ONCE = 2**19  # weights, which stay in the cache while each dense column reads them
_ALIASED = 1e-4  # the least share of a column left unexplained that a Gram matrix can work with


class SparseMatrix:
    """Z = [dense', cells[cell]]: a few dense columns beside many sparse ones.

    Parameters
    ----------
    dense : (q, n) array
    cells : (c, s) sparse array
    cell : (n,) array
        The row of `cells` for each row.
    """

    condition_limit = 1e10
    dtype = np.dtype(np.float64)

    def __init__(self, dense: Array, cells: Any, cell: Array) -> None:
        self.dense, self.cells, self.cell = DenseMatrix(dense), cells.tocsr(), cell
        self._transposed, self.split = self.cells.T, len(dense)
        self.n, self.width = len(cell), self.split + cells.shape[1]

    @property
    def float32(self) -> "SparseMatrix":
        """The matrix itself: single precision would gain little."""
        return self

    def tiles(self, batch: int) -> Iterator[slice]:
        """Return row ranges long enough that each can afford a pass over all cells."""
        return pieces(self.n, max(TILE, 2 * self.cells.nnz))

    def predictor(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return Z theta."""
        result = self.dense.predictor(theta[:, : self.split], rows)
        result += (self.cells @ theta[:, self.split :].T).T.take(self.cell[rows], axis=1)
        return result

    def project(self, values: Array, rows: Rows = ALL) -> Array:
        """Return Z' values."""
        cell, count = self.cell[rows], self.cells.shape[0]
        sums = np.array([np.bincount(cell, vector, count) for vector in values])
        return np.hstack([self.dense.project(values, rows), (self._transposed @ sums.T).T])

    def gram(self, weights: Array, factor: Array | None = None) -> Array:
        """Return Z' diag(weights * factor) Z."""
        q, (pairs, first, second) = self.split, self._pairs
        result = np.zeros((len(weights), self.width, self.width))
        result[:, :q, :q] = self.dense.gram(weights, factor)
        for some in pieces(len(weights), _AT_ONCE / self.n):
            squares, w = result[some], np.array(weights[some].T, float, order="C")
            if factor is not None:
                w *= factor[:, None]
            sums = (adder @ w for adder in self._adders)
            squares[:, first, second] = squares[:, second, first] = (pairs.T @ next(sums)).T
            for j, each in enumerate(sums):
                squares[:, j, q:] = squares[:, q:, j] = (self._transposed @ each).T
        return result

    def quadratic(self, inner: Array) -> Array:
        """Return the diagonal of Z inner Z'."""
        q, (pairs, first, second) = self.split, self._pairs
        result = self.dense.quadratic(inner[:, :q, :q])
        for total, square in zip(result, inner, strict=True):
            total += (pairs @ (square[first, second] * (2 - (first == second)))).take(self.cell)
            for column, cross in zip(self.dense.columns, square[:q, q:], strict=True):
                total += column * (self.cells @ (2 * cross)).take(self.cell)
        return result

    def grouped(self, membership: Any) -> Any:
        """Return membership @ Z, still sparse."""
        parts = [
            sparse.csr_array(self.dense.grouped(membership)),
            membership @ self.cells[self.cell],
        ]
        return sparse.csr_array(sparse.hstack(parts))

    def norm(self, theta: Array) -> Array:
        """Return the root mean square of Z theta."""
        return np.sqrt(np.abs(np.einsum("ij,ij->i", theta @ self.metric, theta)))

    @cached_property
    def metric(self) -> Array:
        """Z'Z / n."""
        return self.gram(np.ones((1, self.n)))[0] / self.n

    @cached_property
    def _adders(self) -> list[Any]:
        """Matrices that add up a vector within the cells: plain, and times each dense column."""
        where, shape = (self.cell, np.arange(self.n + 1)), (self.cells.shape[0], self.n)
        return [
            sparse.csc_array((x, *where), shape) for x in (np.ones(self.n), *self.dense.columns)
        ]

    @cached_property
    def _pairs(self) -> tuple[Any, Array, Array]:
        """The cells' products of columns i <= j, for the pairs that occur, with those i and j."""
        cells = self.cells.sorted_indices()
        entries = np.arange(cells.nnz)
        partners = np.repeat(cells.indptr[1:], np.diff(cells.indptr)) - entries
        ends = np.r_[0, partners.cumsum()]
        i = np.repeat(entries, partners)
        j = i + np.arange(len(i)) - ends[i]
        code = cells.indices[i].astype(np.int64) * cells.shape[1] + cells.indices[j]
        occurs = np.zeros(cells.shape[1] ** 2, dtype=bool)
        occurs[code] = True
        present = np.flatnonzero(occurs)
        products = cells.data[i] * cells.data[j], np.searchsorted(present, code), ends[cells.indptr]
        first, second = np.divmod(present, cells.shape[1])
        pairs = sparse.csr_array(products, shape=(cells.shape[0], len(present)))
        return pairs, self.split + first, self.split + second


def sparse_basis(
    dense: Array, cells: Any, cell: Array, order: Array, intercept: bool
) -> tuple[Basis, Matrix] | None:
    """Factorise a design whose sparse columns are only scaled, so that they stay sparse.

    Returns None where some column is so nearly aliased that its Gram matrix can't be trusted.

    Parameters
    ----------
    dense : (q, n) array
        Columns that are overwritten.
    cells, cell
        As `SparseMatrix` has them.
    order : (p,) array
        The position in the design of each dense column, then of each sparse one.
    intercept : bool
    """
    head, matrix = dense_basis(dense, intercept)
    assert isinstance(matrix, DenseMatrix)
    q, rank, others = len(head.scale), matrix.width, cells.shape[1]
    scale = np.sqrt(np.bincount(cell) @ cells.power(2) / len(cell))
    scale[scale == 0] = 1
    cells = cells.multiply(1 / scale).tocsc()
    whole = SparseMatrix(matrix.columns, cells, cell)
    gram = whole.metric
    live = _independent(gram)
    coordinates = np.eye(len(gram))[live]
    if not live.all():
        coordinates[:, ~live] = np.linalg.solve(gram[np.ix_(live, live)], gram[np.ix_(live, ~live)])
        mixture = np.random.RandomState(0).standard_normal(len(gram)) * ~live
        mixture[live] -= coordinates @ mixture
        if np.sqrt(np.mean(whole.predictor(mixture[None]) ** 2)) > 10 * ALIASED * np.sqrt(
            (~live).sum()
        ):
            return None
        whole = SparseMatrix(matrix.columns, cells[:, np.flatnonzero(live[rank:])], cell)
    coordinates = np.hstack([coordinates[:, :rank] @ head.coordinates, coordinates[:, rank:]])
    back = np.argsort(order)
    basis = Basis(
        np.r_[head.centre, np.zeros(others)][back],
        np.r_[head.scale, scale][back],
        coordinates[:, back],
        order[np.r_[head.kept, q + np.flatnonzero(live[rank:])]],
        np.r_[head.tolerance, np.full(others, _ALIASED)][back],
        intercept,
    )
    return basis, whole


def _independent(gram: Array) -> Array:
    """Return which columns of a Gram matrix are independent of the earlier ones."""
    triangle, failed = dpotrf(gram)
    if not failed and triangle.diagonal().min() > _ALIASED:
        return np.ones(len(gram), dtype=bool)
    lower = np.zeros(gram.shape)
    for j in range(len(gram)):
        rest = gram[j:, j] - lower[j:, :j] @ lower[j, :j]
        if rest[0] > _ALIASED**2:
            lower[j:, j] = rest / np.sqrt(rest[0])
    return lower.diagonal() > 0
