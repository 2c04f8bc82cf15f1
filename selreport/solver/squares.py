"""Residual sums of squares for many subsets of one least-squares problem.

Each training set is a (p + 1, r) array of vectors, the response's last, whose inner products are
those of its weighted columns. Unlike the Gram matrix, they don't square the conditioning.
"""

import numpy as np
from scipy.linalg import solve_triangular

from selreport.arrays import Array, dot, pieces
from selreport.solver.matrix import TILE
from selreport.solver.problem import Problem, times

_ALIASED = 1e-9  # the length that a column must keep, where it has length 1 on all rows
_EMPTY = 1e-12  # the share of a direction's sum of squares that training rows must hold
_CANCELLED = 1e-5  # the share of a sum of squares from which a subtraction has lost too much


def weigh_rows(problem: Problem, counts: Array, columns: Array) -> Array:
    """Return the (B, p + 1, n) vectors for each row of counts, from standardised columns."""
    weights, y = _response(problem, counts)
    vectors = np.empty((len(counts), len(columns) + 1, len(problem.y)))
    vectors[:, :-1], vectors[:, -1] = columns, y
    vectors *= np.sqrt(weights)[:, None]
    return vectors


def _response(problem: Problem, counts: Array) -> tuple[Array, Array]:
    """Return weights that sum to 1, and the response less its offset and any mean."""
    weights = counts * (1.0 if problem.weights is None else problem.weights)
    weights /= weights.sum(axis=1, keepdims=True)
    y = np.where(counts > 0, problem.y - (0 if problem.offset is None else problem.offset), 0)
    return weights, y - dot(weights, y)[:, None] * problem.basis.intercept


def compress(problem: Problem, counts: Array) -> Array:
    """Return (B, p + 1, r + 1) vectors for each row of counts, r being the design's rank."""
    matrix, coordinates = problem.matrix, problem.basis.coordinates
    weights, y = _response(problem, counts)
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


class Neighbours:
    """The fits that are one column away from a subset, for one training set's vectors.

    The subset's QR factorisation is kept, so that adding a column costs one pass over the rest.
    """

    def __init__(self, vectors: Array) -> None:
        self.x, self.y = vectors[:-1], vectors[-1]
        self.lengths = dot(self.x, self.x)
        self.order, self.axes, self.left = np.arange(0), self.x[:0], self.lengths

    def toggled(self, mask: Array, columns: Array) -> tuple[Array, Array] | None:
        """Return the residual sum of squares and the rank once each column enters or leaves.

        There is no answer if the columns of `mask` are dependent, as one may replace another.
        """
        width, inside = int(mask.sum()), mask[columns]
        if width >= len(self.y) or not self._factorise(mask):
            return None
        along = self.axes @ self.y
        residual = self._beyond(self.y - along @ self.axes)
        squares, rank = np.full(len(columns), residual @ residual), np.full(len(columns), width - 1)
        if inside.any():
            triangle = self.axes @ self.x[self.order].T
            inverse = solve_triangular(triangle, np.eye(width), check_finite=False)
            rows = inverse[np.argsort(self.order)[mask.cumsum()[columns[inside]] - 1]]
            squares[inside] += (rows @ along) ** 2 / dot(rows, rows)
        if not inside.all():
            squares[~inside], live = self._added(columns[~inside], residual)
            rank[~inside] = width + live
        return squares, rank

    def _added(self, columns: Array, residual: Array) -> tuple[Array, Array]:
        left, before = self.left[columns], residual @ residual
        after, live = before - (self.x @ residual)[columns] ** 2 / left, np.ones(len(left), bool)
        # Where either subtraction cancels, work from the vectors themselves.
        least = _CANCELLED * self.lengths[columns] + _ALIASED**2
        close = ~((left > least) & (after > _CANCELLED * before))
        new = self._beyond(self.x[columns[close]])
        size = dot(new, new)
        live[close] = size > _ALIASED**2
        new *= (new @ residual / np.where(live[close], size, np.inf))[:, None]
        after[close] = dot(residual - new, residual - new)
        return after, live

    def _factorise(self, mask: Array) -> bool:
        """Bring the factorisation up to `mask`, unless its columns are dependent."""
        if not mask[self.order].all():
            self.order, self.axes, self.left = np.arange(0), self.x[:0], self.lengths
        new = np.setdiff1d(np.flatnonzero(mask), self.order, assume_unique=True)
        if len(new):
            axes, triangle = np.linalg.qr(self._beyond(self._beyond(self.x[new])).T)
            if np.abs(triangle.diagonal()).min() <= _ALIASED:
                return False
            along = self.x @ axes
            self.order, self.axes = np.r_[self.order, new], np.vstack([self.axes, axes.T])
            self.left = self.left - dot(along, along)
        return True

    def _beyond(self, vectors: Array) -> Array:
        """Return what the subset's columns leave unexplained."""
        return vectors - vectors @ self.axes.T @ self.axes
