"""The second and third terms of each row's leave-one-out series, from tensors that all rows share.

With u = H^-1/2 z, and T and Q the log-likelihood's third and fourth derivatives in those
coordinates, the coefficients of force^2 and force^3 in the move of the row's own eta are
T[u, u, u] / 2 and |T[u, u]|^2 / 2 + Q[u, u, u, u] / 6. Where only some rows need the last,
it is quicker to sum it over their pairs with all rows.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from selreport.arrays import Array, pieces, row_pieces
from selreport.solver.cell_cubes import cubes, cubes_cost
from selreport.solver.dense_cubes import cubic, cubic_gram
from selreport.solver.matrix import LEAST_ROWS, TILE, Matrix, pairs_of, triangle
from selreport.solver.sparse import SparseMatrix

_PAIRED_ROWS = 1024  # in a tile

# Costs are in products of single precision for each row.
_BANDS_FROM = 24  # columns, from which one fit at a time gains by the symmetry of its tensor
_PRODUCTS_PER_PAIR = 30  # in the time that it takes to form a pair of columns
_PER_PAIR_OF_ROWS = 15  # to take the powers of their product
_PER_FIT, _PER_COLUMN = 5e6, 100  # and to set that up


def terms_cost(matrix: Matrix, rank: int, order: int) -> float:
    """Return the products that each row needs for a series of some order."""
    return min(dense_cost(rank, order), _sparse_cost(matrix, order))


def dense_cost(rank: int, order: int) -> float:
    """Return the same for dense columns."""
    pairs = rank * (rank + 1) / 2
    return pairs * ((order > 1) * (rank + _PRODUCTS_PER_PAIR) + (order > 2) * pairs)


def pairs_cost(n: int, rank: int, rows: float) -> float:
    """Return the same for `terms_by_pairs`."""
    return rows * (rank + _PER_PAIR_OF_ROWS) + rank * (rank + _PER_COLUMN) + _PER_FIT / n


def _sparse_cost(matrix: Matrix, order: int) -> float:
    return cubes_cost(matrix) if order == 2 and isinstance(matrix, SparseMatrix) else np.inf


def series_terms(
    matrix: Matrix, inverse: Array, rank: int, bends: Sequence[Array], variance: Array, order: int
) -> tuple[Array, Array]:
    """Return the two (R, n) coefficients; the last is zero at `order` 2.

    Parameters
    ----------
    matrix : Matrix
    inverse : (R, r, r) array
        H^-1, of at most some `rank`.
    bends : two (R, n) arrays
        The second and third derivatives of each row's score, times its count.
    variance : (R, n) array
        |u|^2.
    """
    inverse = np.nan_to_num(inverse)
    if _sparse_cost(matrix, order) >= dense_cost(rank, order):
        return _from_dense(matrix, inverse, rank, bends, variance, order)
    assert isinstance(matrix, SparseMatrix)
    second = np.array([cubes(matrix, *fit) for fit in zip(inverse, bends[0], strict=True)]) / 2
    return second, np.zeros(second.shape)


def terms_by_pairs(
    matrix: Matrix, inverse: Array, rank: int, bends: Array, variance: Array, rows: Array
) -> Array:
    """Return both coefficients for some rows of one fit, from their products with every row.

    Also returns a size, which times the ratio of successive terms bounds the fourth coefficient.
    The (3, n) `bends` are those of `series_terms`, and a bound on all the higher derivatives.
    """
    (root,), unit = _roots(inverse, rank, variance)
    units = unit ** np.array([[3], [4], [4]])
    bends = (bends * units).astype(np.float32)
    own = np.ascontiguousarray(matrix.predictor(root, rows).T, np.float32)
    pulls, sums = np.zeros(own.shape), np.zeros((len(rows), 2))
    for tile in pieces(matrix.n, _PAIRED_ROWS):
        u = matrix.predictor(root, tile).astype(np.float32)
        weighted = (u * bends[0, tile]).T
        for some in pieces(len(rows), 4 * TILE / _PAIRED_ROWS):
            powers = own[some] @ u
            pulls[some] += np.square(powers, out=powers) @ weighted
            sums[some] += np.square(powers, out=powers) @ bends[1:, tile].T
    pull, (quartic, most) = np.einsum("ij,ij->i", pulls, pulls), sums.T
    # With v = T[u, u], by Cauchy-Schwarz for T[u, v, v], Q[u, u, u, v] and the fifth derivative.
    size = 5 / 8 * pull + 5 / 12 * np.sqrt(pull * most) + most / 24
    second = np.einsum("ij,ij->i", pulls, own) / 2
    return np.array([second, pull / 2 + quartic / 6, size]) * units


def _roots(inverse: Array, rank: int, variance: Array) -> tuple[Array, Array]:
    """Return the (R, rank, r) maps from z to u, and the (R, 1) usual lengths that are u's unit."""
    unit = np.sqrt(variance.mean(axis=1, keepdims=True))
    values, vectors = np.linalg.eigh(inverse)
    roots = vectors * np.sqrt(np.abs(values) / unit**2)[:, None]
    return roots.transpose(0, 2, 1)[:, -rank:], unit


def _by_bands(matrix: Matrix, root: Array, bend: Array) -> Array:
    """Return T[u, u, u] for one fit."""
    tiles = list(row_pieces(matrix.n, len(root)))

    @lru_cache(1)
    def u(tile: int) -> Array:
        return matrix.predictor(root, tiles[tile]).astype(np.float32)

    tensor = reduce(np.add, (cubic_gram(u(i), bend[:, rows]) for i, rows in enumerate(tiles)))
    return np.concatenate([cubic(u(i), tensor)[0] for i in range(len(tiles))])


def _from_dense(
    matrix: Matrix, inverse: Array, rank: int, bends: Sequence[Array], variance: Array, order: int
) -> tuple[Array, Array]:
    """Work in single precision, which is enough for small corrections."""
    count, n = variance.shape
    roots, unit = _roots(inverse, rank, variance)
    bends = [
        (bend * unit**power).astype(np.float32)[:, None] for power, bend in enumerate(bends, 3)
    ]
    if order == 2 and rank >= _BANDS_FROM:
        second = np.empty(variance.shape)
        for fit, root in enumerate(roots):
            second[fit] = _by_bands(matrix, root, bends[0][fit]) / 2
        return second * unit**3, np.zeros(second.shape)
    left, right, _ = triangle(rank)
    twice = np.where(left == right, 1, 2).astype(np.float32)
    tiles = list(pieces(n, max(8 * TILE / len(left), LEAST_ROWS)))

    def products(fits: slice, rows: slice) -> tuple[Array, Array]:
        u = matrix.predictor(roots[fits].reshape(-1, matrix.width), rows).astype(np.float32)
        u = u.reshape(-1, rank, u.shape[1])
        return u, pairs_of(u)

    second, third = np.zeros((2, count, n))
    for fits in pieces(count, 8 * TILE / (len(left) * max(n, len(left)))):
        triples = quartic = np.zeros((), np.float32)
        for rows in tiles:
            u, pairs = products(fits, rows)
            triples = triples + (u * bends[0][fits, :, rows]) @ pairs.transpose(0, 2, 1)
            if order > 2:
                quartic = quartic + (pairs * bends[1][fits, :, rows]) @ pairs.transpose(0, 2, 1)
        triples *= twice
        quartic = quartic * twice * twice[:, None] if order > 2 else quartic
        for rows in tiles:
            if len(tiles) > 1:
                u, pairs = products(fits, rows)
            pull = triples @ pairs
            second[fits, rows] = np.einsum("bij,bij->bj", pull, u) / 2
            if order > 2:
                third[fits, rows] = np.einsum("bij,bij->bj", pull, pull) / 2
                third[fits, rows] += np.einsum("bij,bij->bj", quartic @ pairs, pairs) / 6
    return second * unit**3, third * unit**4
