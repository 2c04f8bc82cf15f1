"""Residual sums of squares for many subsets of one least-squares problem.

Each training set is a (p + 1, r) array of vectors, the response's last, whose inner products are
those of its weighted columns. Unlike the Gram matrix, they don't square the conditioning.
"""

import numpy as np
from scipy.linalg import solve_triangular

from selreport.arrays import Array
from selreport.solver.matrix import TILE, pieces
from selreport.solver.problem import Problem, dot, times

_ALIASED = 1e-9  # the length that a column must keep, where it has length 1 on all rows
_EMPTY = 1e-12  # the share of a direction's sum of squares that training rows must hold


def compress(problem: Problem, counts: Array) -> Array:
    """Return the (B, p + 1, r) vectors for each row of counts."""
    matrix, coordinates = problem.matrix, problem.basis.coordinates
    weights = counts * (1.0 if problem.weights is None else problem.weights)
    weights /= weights.sum(axis=1, keepdims=True)
    y = np.where(counts > 0, problem.y - (0 if problem.offset is None else problem.offset), 0)
    if problem.basis.intercept:
        y -= dot(weights, y)[:, None]
    if matrix.width == matrix.n:  # nothing to gain
        columns = matrix.predictor(coordinates.T)
        columns = np.broadcast_to(columns, (len(counts), *columns.shape))
        return np.concatenate([columns, y[:, None]], axis=1) * np.sqrt(weights)[:, None]

    values, axes = np.linalg.eigh(matrix.gram(weights))
    held = values > _EMPTY * values[:, -1:]
    roots = np.sqrt(np.where(held, values, 1))
    along = times(axes.transpose(0, 2, 1), matrix.project(weights * y)) / roots * held
    residual = y - matrix.predictor(times(axes, along / roots))
    vectors = np.zeros((len(counts), coordinates.shape[1] + 1, matrix.width + 1))
    vectors[:, :-1, :-1] = coordinates.T @ axes * (roots * held)[:, None]
    vectors[:, -1, :-1], vectors[:, -1, -1] = along, np.sqrt(dot(weights, residual**2))
    return vectors


def residual_squares(vectors: Array, masks: Array, split: Array) -> tuple[Array, Array]:
    """Return the residual sum of squares and the rank of (R, p) masks, each on its split."""
    squares, rank = np.empty(len(masks)), np.zeros(len(masks))
    widths = masks.sum(axis=1)
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for piece in pieces(len(alike), 4 * TILE / ((width + 1) * vectors.shape[2])):
            some = alike[piece]
            columns = masks[some].nonzero()[1].reshape(len(some), width)
            rest = vectors[split[some, None], np.c_[columns, np.full(len(some), -1)]]
            for _ in range(width):
                axis, rest = rest[:, 0], rest[:, 1:]
                size = dot(axis, axis)
                live = size > _ALIASED**2
                slopes = times(rest, axis) / np.where(live, size, np.inf)[:, None]
                rest -= slopes[..., None] * axis[:, None]
                rank[some] += live
            squares[some] = dot(rest[:, 0], rest[:, 0])
    return squares, rank


def toggled(vectors: Array, mask: Array, columns: Array) -> tuple[Array, Array] | None:
    """Return the residual sum of squares and the rank once each column enters or leaves `mask`.

    There is no answer if the columns of `mask` are dependent, as one may then replace another.
    """
    width = int(mask.sum())
    if not 0 < width < vectors.shape[1]:
        return None
    axes, triangle = np.linalg.qr(vectors[:-1][mask].T)
    if np.abs(triangle.diagonal()).min() <= _ALIASED:
        return None
    along = vectors[-1] @ axes
    residual = vectors[-1] - axes @ along
    squares, rank, inside = np.empty(len(columns)), np.full(len(columns), width - 1), mask[columns]
    if inside.any():
        inverse = solve_triangular(triangle, np.eye(width), check_finite=False)
        rows = inverse[mask.cumsum()[columns[inside]] - 1]
        squares[inside] = residual @ residual + (rows @ along) ** 2 / dot(rows, rows)
    new = vectors[columns[~inside]]
    new -= new @ axes @ axes.T
    size = dot(new, new)
    live = size > _ALIASED**2
    new *= (new @ residual / np.where(live, size, np.inf))[:, None]
    new -= residual
    squares[~inside], rank[~inside] = dot(new, new), width + live
    return squares, rank
