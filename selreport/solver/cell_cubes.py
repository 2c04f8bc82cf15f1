"""Each row's sum of weights_j (z_i' W z_j)^3 over all rows j, for a design stored by its cells.

That is a tensor of r^3 entries, turned by W along each axis, at z_i three times. A cell has few
entries, so only a few slices of the turned tensor are ever read, and only those are made.
"""

from itertools import combinations
from math import comb
from typing import Any

import numpy as np
from scipy import sparse

from selreport.arrays import Array, pieces
from selreport.solver.matrix import TILE
from selreport.solver.sparse import SparseMatrix

# Products of single precision, in the time that it takes:
_PER_DENSE_COLUMN = 1500  # for each row, to pass over the rows
_PER_SLICE = 4  # times r^3, to turn one in double precision
_PER_ENTRY = 100  # of the cells, for each column
_PER_TRIPLE = 500  # of a cell's entries


def cubes_cost(matrix: SparseMatrix) -> float:
    """Return at most the products for each row."""
    cells, width = matrix.cells, matrix.width
    most = int(np.diff(cells.indptr).max())
    slices = 2 * matrix.split + 1 + width * max(most - 2, 0) / max(most, 1)
    shared = _PER_SLICE * slices * width**3 + _PER_ENTRY * cells.nnz * width
    shared += _PER_TRIPLE * comb(most, 3) * cells.shape[0]
    return _PER_DENSE_COLUMN * (matrix.split + 2) + shared / matrix.n


def cubes(matrix: SparseMatrix, inverse: Array, weights: Array) -> Array:
    """Return the (n,) sums, for a symmetric (r, r) W and (n,) weights."""
    q, dense = matrix.split, matrix.dense.columns
    is_dense = 1 * (np.arange(matrix.width) < q)
    # Of the three places in a product, only those of dense columns are taken as the first.
    places = 3 / (1 + is_dense + is_dense[:, None])
    by_cell = _Cells(matrix, inverse[q:], np.bincount(matrix.cell, weights, matrix.cells.shape[0]))
    result = by_cell.cubes().take(matrix.cell)
    for j, square in enumerate(matrix.gram(dense * weights)):
        # The products with a dense column of row j, and the others with one of row i.
        squares = np.array([inverse @ (square * places) @ inverse, by_cell.slice(j) * places])
        theirs, ours = matrix.quadratic(squares)
        result += matrix.predictor(inverse[[j]])[0] * theirs + dense[j] * ours
    return result


class _Cells:
    """The turned tensor of the cells alone: the sum of weights times v v v, where v = cell W."""

    def __init__(self, matrix: SparseMatrix, turn: Array, weights: Array) -> None:
        self.cells, self.split, self.turn, self.weights = matrix.cells, matrix.split, turn, weights
        self.alone = SparseMatrix(np.empty((0, len(weights))), self.cells, np.arange(len(weights)))

    def slice(self, column: int) -> Array:
        """Return the (r, r) entries that have some column of the design as their first index."""
        weights = self.weights * (self.cells @ self.turn[:, column])
        return self.turn.T @ self.alone.gram(weights[None])[0] @ self.turn

    def cubes(self) -> Array:
        """Return the tensor at each cell, three times."""
        cells, turn = self.cells, self.turn[:, self.split :]
        twice = np.empty(turn.shape)  # the entries [p, p, s], at [s, p]
        weighted = sparse.csr_array(cells.multiply(self.weights[:, None]).T)
        for some in pieces(len(turn), max(4 * TILE / cells.shape[0], 8)):
            twice[:, some] = weighted @ (cells @ turn[:, some]) ** 2
        twice = turn @ twice * (3 - 2 * np.eye(len(turn)))
        columns, values = _entries(cells)
        total = np.zeros(cells.shape[0])
        for column, value in zip(columns, values, strict=True):
            total += value**2 * (twice[columns, column] * values).sum(axis=0)
        return total + 6 * self._distinct(columns, values)

    def _distinct(self, columns: Array, values: Array) -> Array:
        """Return each cell's sum over its triples of different columns."""
        total, q = np.zeros(columns.shape[1]), self.split
        leads = values[2:] != 0  # the entries that two others follow
        for first in np.unique(columns[:-2][leads]).tolist():
            square = self.slice(q + first)[q:, q:]
            for j, here in enumerate((columns[:-2] == first) & leads):
                if len(i := np.flatnonzero(here)):
                    a, b = np.array(list(combinations(range(j + 1, len(columns)), 2))).T
                    at, own = columns.take(i, 1), values.take(i, 1)
                    total[i] += own[j] * (square[at[a], at[b]] * own[a] * own[b]).sum(axis=0)
        return total


def _entries(cells: Any) -> tuple[Array, Array]:
    """Return the (m, c) columns and values of the cells' entries, and zeros to fill up.

    The commonest columns come first, so that few columns lead a triple.
    """
    cells = sparse.coo_array(cells)
    cells.eliminate_zeros()
    order = np.lexsort((-np.bincount(cells.col)[cells.col], cells.row))
    cell = cells.row[order]
    place = np.arange(len(cell)) - np.searchsorted(cell, cell)
    values = np.zeros((place.max(initial=0) + 1, cells.shape[0]))
    columns = np.zeros(values.shape, np.intp)
    columns[place, cell], values[place, cell] = cells.col[order], cells.data[order]
    return columns, values
