"""Each row's sum of weights_j (z_i' W z_j)^3 over all rows j, for a design stored by its cells.

That is a tensor of r^3 entries, turned by W along each axis, at z_i three times. A cell has few
entries, so only a few slices of the turned tensor are ever read, and a wide design makes no others.
"""

from itertools import combinations
from math import comb
from typing import Any

import numpy as np
from scipy import sparse

from selreport.arrays import Array, pieces
from selreport.solver.matrix import TILE
from selreport.solver.sparse import SparseMatrix

_WHOLE_UP_TO = 64  # columns, whose whole tensor is quicker than its slices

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


def turned(tensor: Array, square: Array) -> Array:
    """Multiply each axis of an (r, r, r) tensor by a symmetric matrix."""
    for _ in range(3):  # each turn takes the first axis to the last
        tensor = (tensor.reshape(len(square), -1).T @ square).reshape(tensor.shape)
    return tensor


def cubes(matrix: SparseMatrix, inverse: Array, weights: Array) -> Array:
    """Return the (n,) sums, for a symmetric (r, r) W and (n,) weights."""
    if matrix.width <= _WHOLE_UP_TO:
        return matrix.cubic(turned(matrix.cubic_gram(weights), inverse))
    q, dense = matrix.split, matrix.dense.columns
    is_dense = 1 * (np.arange(matrix.width) < q)
    # Of the three places in a product, only those of dense columns are taken as the first.
    places = 3 / (1 + is_dense + is_dense[:, None])
    by_cell = _Cells(matrix, inverse[q:], np.bincount(matrix.cell, weights, matrix.cells.shape[0]))
    result = by_cell.cubes().take(matrix.cell)
    for j, square in enumerate(matrix.gram(dense * weights)):
        # The products with a dense column of row j, and the others with one of row i.
        squares = np.array([inverse @ (square * places) @ inverse, by_cell.slices([j])[0] * places])
        theirs, ours = matrix.quadratic(squares)
        result += matrix.predictor(inverse[[j]])[0] * theirs + dense[j] * ours
    return result


class _Cells:
    """The turned tensor of the cells alone: the sum of weights times v v v, where v = cell W."""

    def __init__(self, matrix: SparseMatrix, turn: Array, weights: Array) -> None:
        self.cells, self.split, self.turn, self.weights = matrix.cells, matrix.split, turn, weights
        self.alone = SparseMatrix(np.empty((0, len(weights))), self.cells, np.arange(len(weights)))

    def slices(self, columns: list[int]) -> Array:
        """Return the (B, r, r) entries whose first index is each of some columns of the design."""
        weights = self.weights * (self.cells @ self.turn[:, columns]).T
        return self.turn.T @ self.alone.gram(weights) @ self.turn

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
        leads = np.where(values[2:] != 0, columns[:-2], -1)  # the entries that two others follow
        firsts = np.setdiff1d(leads, [-1])
        for some in pieces(len(firsts), 4 * TILE / len(self.turn) ** 2):
            squares, own = self.slices((q + firsts[some]).tolist())[:, q:, q:], firsts[some]
            for j, lead in enumerate(leads):
                i = np.flatnonzero((own[0] <= lead) & (lead <= own[-1]))
                a, b = np.array(list(combinations(range(j + 1, len(columns)), 2))).T
                at, x = columns.take(i, 1), values.take(i, 1)
                entries = squares[np.searchsorted(own, lead[i]), at[a], at[b]]
                total[i] += x[j] * (entries * x[a] * x[b]).sum(axis=0)
        return total


def _entries(cells: Any) -> tuple[Array, Array]:
    """Return the (m, c) columns and values of the cells' entries, and zeros to fill up.

    They are in the order, by commonness or by position, in which fewer columns lead a triple.
    """
    cells = sparse.csr_array(cells, copy=True)
    cells.eliminate_zeros()
    cells.sort_indices()
    lengths, order = np.diff(cells.indptr), np.arange(cells.nnz)
    cell = np.arange(len(lengths)).repeat(lengths)
    place = order - cells.indptr[cell]
    if (leads := place < lengths[cell] - 2).any():
        commonest = np.lexsort((-np.bincount(cells.indices)[cells.indices], cell))
        order = min(order, commonest, key=lambda x: len(np.unique(cells.indices[x[leads]])))
    values = np.zeros((lengths.max(initial=1), len(lengths)))
    columns = np.zeros(values.shape, np.intp)
    columns[place, cell], values[place, cell] = cells.indices[order], cells.data[order]
    return columns, values
