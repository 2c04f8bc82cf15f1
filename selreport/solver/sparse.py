"""A design that is mostly factors, stored by its cells: the distinct rows of its sparse part."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf

from selreport.arrays import ALL, Array, Rows, part, pieces
from selreport.solver.basis import ALIASED, Basis, dense_basis
from selreport.solver.matrix import LEAST_ROWS, TILE, DenseMatrix, Matrix

_AT_ONCE = 2**20  # sums within the cells, for a Gram matrix
_TILES = 4  # dense ones in a sparse tile, as each call of SciPy's costs more
_ROWS_PER_ENTRY = 4  # of the cells
_OFF_CENTRE = 0.2  # the relative spread of a column's entries, below which centring them pays
_NEARLY_CONSTANT = 1e3 * ALIASED  # and below which dense storage must judge what is aliased
_ROUNDING = 1e-8  # relative, in a relation among columns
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
    dtype: Any = np.dtype(np.float64)

    def __init__(self, dense: Array, cells: Any, cell: Array) -> None:
        self.dense, self.cells, self.cell = DenseMatrix(dense), cells.tocsr(), cell
        self._transposed, self.split = self.cells.T, len(dense)
        self.n, self.width = len(cell), self.split + cells.shape[1]
        self._quick = self.dense, self.cells, self._transposed

    @cached_property
    def float32(self) -> "SparseMatrix":
        """The same with `predictor` and `project` in single precision.

        The columns are not orthogonal, so a Gram matrix needs double precision to show its rank.
        """
        other, cells = copy(self), self.cells.astype(np.float32)
        other.dtype, other._quick = cells.dtype, (self.dense.float32, cells, cells.T)
        return other

    def tiles(self, batch: int) -> Iterator[slice]:
        """Return row ranges long enough that each can afford a pass over all cells."""
        cached = np.clip(_TILES * TILE * 8 / self.dtype.itemsize / batch, LEAST_ROWS, TILE)
        return pieces(self.n, max(cached, _ROWS_PER_ENTRY * self.cells.nnz))

    def predictor(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return Z theta."""
        dense, cells, _ = self._quick
        result = dense.predictor(theta[:, : self.split], rows)
        effects = (cells @ theta[:, self.split :].T).T
        result += effects.take(self.cell[rows], axis=1, mode="wrap")  # which skips a check
        return result

    def project(self, values: Array, rows: Rows = ALL) -> Array:
        """Return Z' values."""
        (dense, _, transposed), adder = self._quick, self._adder(rows, self.dtype)
        return np.hstack([dense.project(values, rows), (transposed @ (adder @ values.T)).T])

    def gram(self, weights: Array, factor: Array | None = None) -> Array:
        """Return Z' diag(weights * factor) Z."""
        q, ones, (pairs, first, second) = self.split, self._intercept, self._pairs
        result = np.zeros((len(weights), self.width, self.width))
        count, columns = self.cells.shape[0], self.dense.columns[ones:]
        for some in pieces(len(weights), _AT_ONCE / count / (1 + len(columns))):
            squares = result[some]
            sums = np.zeros((1 + len(columns), count, len(squares)))
            for rows in self.tiles(len(squares)):
                adder, w = self._adder(rows), np.array(weights[some, rows].T, float, order="C")
                if factor is not None:
                    w *= factor[rows, None]
                for total, column in zip(sums, [adder.data, *columns[:, rows]], strict=True):
                    adder.data = column
                    total += adder @ w
                if len(columns):
                    own = weights[some, rows], part(factor, rows)
                    squares[:, ones:q, ones:q] += DenseMatrix(columns[:, rows]).gram(*own)
            squares[:, first, second] = squares[:, second, first] = (pairs.T @ sums[0]).T
            for j, total in enumerate(sums[1 - ones :]):
                squares[:, j, q:] = squares[:, q:, j] = (self._transposed @ total).T
            if ones:
                squares[:, 0, :q] = squares[:, :q, 0] = sums.sum(axis=1).T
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

    def cubic_gram(self, weights: Array) -> Array:
        """Return the sum of weights times z z z, as an (r, r, r) array."""
        q, (pairs, first, second) = self.split, self._pairs
        tensor = np.zeros((self.width,) * 3)
        sums = np.bincount(self.cell, weights, self.cells.shape[0])
        triples = (pairs.T @ sparse.csr_array(self.cells.multiply(sums[:, None]))).toarray()
        tensor[first, second, q:] = tensor[second, first, q:] = triples
        tensor[:q] = squares = self.gram(self.dense.columns * weights)
        tensor[:, :q], tensor[..., :q] = squares.transpose(1, 0, 2), squares.transpose(1, 2, 0)
        return tensor

    def cubic(self, tensor: Array) -> Array:
        """Return tensor[z, z, z] for each row z, the (r, r, r) tensor being symmetric."""
        q, (pairs, first, second) = self.split, self._pairs
        is_dense = 1 * (np.arange(self.width) < q)
        # Of the three places in a product, only those of dense columns are taken as the first.
        places = 3 / (1 + is_dense + is_dense[:, None])
        result = np.einsum("ij,ij->j", self.dense.columns, self.quadratic(tensor[:q] * places))
        triples = tensor[first, second, q:] * (2 - (first == second))[:, None]
        by_cell = np.empty(self.cells.shape[0])
        for some in pieces(len(by_cell), _AT_ONCE / self.width):
            by_cell[some] = self.cells[some].multiply(pairs[some] @ triples).sum(axis=1).ravel()
        return result + by_cell.take(self.cell)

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

    def _adder(self, rows: Rows, dtype: Any = float) -> Any:
        """Return the matrix that adds up some rows within the cells."""
        cell = self.cell[rows]
        entries = np.ones(len(cell), dtype), cell, np.arange(len(cell) + 1)
        return sparse.csc_array(entries, (self.cells.shape[0], len(cell)))

    @cached_property
    def _intercept(self) -> int:
        """1 if the first column is all ones, whose sums within the cells are the plain ones."""
        return int(self.split > 0 and (self.dense.columns[0] == 1).all())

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
    """Factorise a design without mixing its sparse columns, so that they stay sparse.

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
    cells, shifts = _centred(matrix.columns, sparse.csc_array(cells), cell)
    cells, scale = _scaled(cells, cell)
    whole = SparseMatrix(matrix.columns, cells, cell)
    if (found := _dependence(whole)) is None:
        return None
    live, coordinates = found
    if not live.all():
        whole = SparseMatrix(matrix.columns, cells[:, np.flatnonzero(live[rank:])], cell)
    coordinates[:, rank:] += coordinates[:, : len(shifts)] @ (shifts / scale)
    coordinates = np.hstack([coordinates[:, :rank] @ head.coordinates, coordinates[:, rank:]])
    back, kept = np.argsort(order), np.r_[head.kept, q + np.flatnonzero(live[rank:])]
    basis = Basis(
        np.r_[head.centre, np.zeros(others)][back],
        np.r_[head.scale, scale][back],
        coordinates[:, back],
        _earliest(coordinates[:, back], order[kept]),
        np.r_[head.tolerance, np.full(others, _ALIASED)][back],
        intercept,
    )
    return basis, whole


def _earliest(coordinates: Array, kept: Array) -> Array:
    """Exchange kept columns for aliased ones, until each follows the columns that it is made of.

    The dense columns are factorised first, wherever they stand in the design.
    """
    lost = np.setdiff1d(np.arange(coordinates.shape[1]), kept)
    if not (len(lost) and len(kept)):
        return kept
    relations = solve_triangular(coordinates[:, kept], coordinates[:, lost]).T
    for column, relation in zip(lost, relations, strict=True):
        last = (kept * (np.abs(relation) > _ROUNDING * np.abs(relation).max())).argmax()
        if relation[last] and kept[last] > column:
            kept[last], shares = column, relations[:, last] / relation[last]
            relations -= np.outer(shares, relation)
            relations[:, last] = shares
    return kept


def _scaled(cells: Any, cell: Array) -> tuple[Any, Array]:
    """Return the sparse columns with a root mean square of 1, and what they were divided by."""
    scale = np.sqrt(np.bincount(cell) @ cells.power(2) / len(cell))
    scale[scale == 0] = 1
    return sparse.csc_array(cells.multiply(1 / scale)), scale


def _centred(dense: Array, cells: Any, cell: Array) -> tuple[Any, Array]:
    """Centre the columns whose entries are all of nearly one size, as in date * site.

    Such a column is nearly aliased with its pattern of signs. Taking that out keeps it sparse, and
    keeps the span if earlier columns add up to the pattern.

    Returns
    -------
    cells : (c, s) sparse array
    shifts : (k, s) array
        What was taken out of each column, in multiples of the first k, dense and then scaled.
    """
    count, unchanged = cells.shape[1], (cells, np.zeros((0, cells.shape[1])))
    lengths, sizes = np.diff(cells.indptr), np.abs(cells.data)
    column = np.arange(count).repeat(lengths)
    mean = np.bincount(column, sizes, count) / lengths.clip(1)
    spread = np.sqrt(np.bincount(column, (sizes - mean[column]) ** 2, count) / lengths.clip(1))
    off_centre = (_NEARLY_CONSTANT * mean < spread) & (spread < _OFF_CENTRE * mean)
    if not len(some := np.flatnonzero(off_centre)):
        return unchanged
    first = len(dense) + some[0]
    both, scale = _scaled(sparse.hstack([cells[:, : some[0]], cells[:, some].sign()]), cell)
    found = _dependence(SparseMatrix(dense, both, cell))
    if found is None or found[0][first:].any():
        return unchanged
    live, coordinates = found
    shifts = np.zeros((first, count))
    shifts[np.ix_(live[:first], some)] = coordinates[:, first:] * (mean[some] * scale[some[0] :])
    cells = cells.copy()
    cells.data -= np.sign(cells.data) * (mean * off_centre)[column]
    return cells, shifts


def _dependence(matrix: SparseMatrix) -> tuple[Array, Array] | None:
    """Return which columns are independent of earlier ones, and all columns in terms of those.

    Returns None if some column is nearly aliased, but not quite.
    """
    gram = matrix.metric
    live = _independent(gram)
    coordinates = np.eye(len(gram))[live]
    if live.all():
        return live, coordinates
    coordinates[:, ~live] = np.linalg.solve(gram[np.ix_(live, live)], gram[np.ix_(live, ~live)])
    mixture = np.random.RandomState(0).standard_normal(len(gram)) * ~live
    mixture[live] -= coordinates @ mixture
    left = np.sqrt(np.mean(matrix.predictor(mixture[None]) ** 2) / (~live).sum())
    return (live, coordinates) if left <= 10 * ALIASED else None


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
