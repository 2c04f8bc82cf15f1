"""Ways to hold a batch of Hessians Z'WZ: as matrices, in blocks, or as the weights W alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy.linalg.blas import dsymv, dtrmm
from scipy.linalg.lapack import dpotrf, dpotrs, dpstrf, dtrtri

from selreport.arrays import Array
from selreport.solver.bordered import Bordered, Gram, Inverse
from selreport.solver.bordered import product as sparse_product
from selreport.solver.inverse import is_definite, solve
from selreport.solver.problem import Problem, times

BATCHED_UP_TO = 32  # columns; wider systems are quicker to solve one by one
COPIED_UP_TO = 64  # columns; wider Hessians are quicker to share and multiply one by one
_WIDEST_SQUARE = 2000  # columns; beyond that a path's Hessians would not fit in memory
_SHUT = 1e100  # a ridge that holds a column at zero
_DEPENDENT = 1e-11  # the share of a column's sum of squares that the others leave unexplained

# The move in eta that a Hessian outlasts, from timings on 5 to 120 columns:
_STALE_PER_CELL, _LEAST_STALE, _MOST_STALE = 6e-6, 0.002, 0.05

_ROUGH_FROM = 1000  # rows, from which single precision saves more than its check costs
_WELL_APART = 1e-4  # the least eigenvalue of the columns' correlations that it may be used for
_CLEARLY_APART = 1e-3  # the root of that share, from which no pivoting is needed to be sure
_DUAL_FROM = 1.5  # active columns for each row, from which a system in the rows is the quicker
_ROUNDING = 1e-13  # relative, on a diagonal

Solver: TypeAlias = Callable[[Array], Array]  # takes a target to (H + ridge)^-1 target


@dataclass(frozen=True)
class Form(ABC):
    """The algebra of R Hessians on their active columns.

    `active` is an (R, p) mask, and `ridge` an (R, p) addition to the diagonal. The first `free`
    columns have no penalty.
    """

    matrix: Any
    free: int
    stride: ClassVar[int]  # between the penalties that are solved in turn

    @property
    @abstractmethod
    def stale_above(self) -> float:
        """The move in eta after which a new Hessian saves time."""

    @property
    def cells(self) -> int:
        """The numbers that one Hessian takes."""
        return int(self.matrix.width**2)

    @abstractmethod
    def build(self, weights: Array) -> Array:
        """Return the Hessians for (R, n) weights."""

    def build_roughly(self, weights: Array) -> Array:
        """Return Hessians that are good enough to steer by."""
        return self.build(weights)

    @abstractmethod
    def times(self, hessians: Array, vectors: Array) -> Array:
        """Multiply each Hessian by its row of (R, p) vectors."""

    @abstractmethod
    def block(self, hessian: Array, columns: Array) -> Array:
        """Return a new matrix of one Hessian's rows and columns at these positions."""

    def blocks(self, hessians: Array, columns: Array) -> Gram:
        """Return every Hessian's `block`, bordered by any factor that is stored apart."""
        return unbordered(np.array([self.block(hessian, columns) for hessian in hessians]))

    def solve(self, hessians: Array, active: Array, ridge: Array, targets: Array) -> Array:
        """Return (H + ridge)^-1 targets on the active columns; NaN where that is singular."""
        (count, p), cells = active.shape, np.flatnonzero(active)
        columns, ridge, values = cells % p, ridge.take(cells), targets.take(cells)
        ends = cells.searchsorted(p * np.arange(count + 1)).tolist()
        for hessian, own in zip(hessians, map(slice, ends, ends[1:]), strict=True):
            if own.start < own.stop:
                values[own] = self._solver(hessian, columns[own], ridge[own])(values[own])
        result = np.zeros(targets.shape)
        result.put(cells, values)
        return result

    def trace(self, hessians: Array, active: Array, ridge: Array) -> Array:
        """Return the trace of (H + ridge)^-1 H on the active columns."""
        result = np.zeros(len(active))
        for i in np.flatnonzero(active.any(axis=1)):
            columns = active[i].nonzero()[0]
            result[i] = self._trace(hessians[i], columns, ridge[i, columns])
        return result

    def is_definite(self, hessians: Array, active: Array, ridge: Array) -> Array:
        """Return where H + ridge is positive definite on the active columns."""
        squares = self.blocks(hessians, np.arange(self.matrix.width)).head
        return is_definite(padded(squares, active, ridge), None)

    def rank(self, hessian: Array, columns: Array) -> int:
        """Return the rank of some columns, none of which is zero."""
        if len(columns) < 2:
            return len(columns)
        square = self.block(hessian, columns)
        length = np.sqrt(square.diagonal())
        square /= length * length[:, None]
        triangle, failed = dpotrf(square.T, lower=True, clean=False)
        if not failed and triangle.diagonal().min() > _CLEARLY_APART:
            return len(columns)
        return int(dpstrf(square.T, tol=_DEPENDENT, overwrite_a=True)[2])

    def _solver(self, hessian: Array, columns: Array, ridge: Array) -> Solver:
        return _cholesky_solver(self.block(hessian, columns), ridge)

    def _trace(self, hessian: Array, columns: Array, ridge: Array) -> float:
        root = inverse_root(self.block(hessian, columns), ridge)
        return float(len(columns) - np.einsum("ij,ij->j", root, root) @ ridge)


class Squares(Form):
    """Hessians as an (R, p, p) array, for more rows than columns."""

    stride = 16

    @property
    def stale_above(self) -> float:
        """The move in eta, which is the less the fewer passes over the rows a Hessian costs."""
        return min(max(_STALE_PER_CELL * self.cells, _LEAST_STALE), _MOST_STALE)

    def build(self, weights: Array) -> Array:
        """Return the Hessians for (R, n) weights."""
        return self._held(self.matrix.gram(weights))

    def build_roughly(self, weights: Array) -> Array:
        """Return them in single precision, where rounding is far below every eigenvalue."""
        if self.matrix.n < _ROUGH_FROM:
            return self.build(weights)
        squares = self.matrix.float32.gram(weights)
        diagonal = np.einsum("bii->bi", squares)
        lowered = padded(squares, diagonal != 0, -_WELL_APART * diagonal)
        if len(i := np.flatnonzero(~is_definite(lowered, None))):
            squares[i] = self.matrix.gram(weights[i])
        return self._held(squares)

    def _held(self, squares: Array) -> Array:
        return squares

    def times(self, hessians: Array, vectors: Array) -> Array:
        """Multiply each Hessian by its vector."""
        return times(hessians, vectors)

    def block(self, hessian: Array, columns: Array) -> Array:
        """Return one Hessian's rows and columns at these positions."""
        return np.asarray(hessian).take(columns, 0).take(columns, 1)

    def blocks(self, hessians: Array, columns: Array) -> Gram:
        """Return every Hessian's `block`."""
        return unbordered(hessians.take(columns, 1).take(columns, 2))

    def solve(self, hessians: Array, active: Array, ridge: Array, targets: Array) -> Array:
        """Return (H + ridge)^-1 targets on the active columns."""
        if self.matrix.width > BATCHED_UP_TO:
            return super().solve(hessians, active, ridge, targets)
        squares = padded(hessians, active, ridge)
        steps = solve(squares, targets * active)
        if len(i := np.flatnonzero(np.isnan(steps).any(axis=1))):
            steps[i] = super().solve(hessians[i], active[i], ridge[i], targets[i])
        return steps


class _Hessian(np.ndarray):
    """A Hessian that is never changed, and so can keep what was worked out from it."""

    system, solver = b"", None  # the last system's columns and ridge, and its `Solver`
    columns, square = np.empty(0, np.intp), np.empty((0, 0))  # the last block of row weights


class _Keeping(Form):
    """Hessians as an (R,) array of `_Hessian`s, each with the factor of its last system."""

    def _held(self, hessians: Array) -> Array:
        return np.fromiter(hessians.view(_Hessian), object)

    def _solver(self, hessian: Any, columns: Array, ridge: Array) -> Solver:
        if hessian.system != (system := columns.tobytes() + ridge.tobytes()):
            hessian.system, hessian.solver = system, super()._solver(hessian, columns, ridge)
        return hessian.solver


class LargeSquares(_Keeping, Squares):
    """Squares that points share, in place of copying them."""

    stride = 8
    blocks = Form.blocks

    def times(self, hessians: Array, vectors: Array) -> Array:
        """Multiply each Hessian by its vector."""
        products = [dsymv(1, each.T, x) for each, x in zip(hessians, vectors, strict=True)]
        return np.reshape(products, vectors.shape)


class Borders(Form):
    """Hessians on `Bordered` storage, each with its three blocks end to end."""

    stale_above, stride = 0.02, 8

    @property
    def cells(self) -> int:
        """The numbers that one Hessian takes."""
        return int(self.matrix.head.width * self.matrix.width + self.matrix.levels)

    def build(self, weights: Array) -> Array:
        """Return the Hessians for (R, n) weights."""
        blocks = vars(self.matrix.gram(weights)).values()
        return np.hstack([each.reshape(len(weights), -1) for each in blocks])

    def times(self, hessians: Array, vectors: Array) -> Array:
        """Multiply each Hessian by its vector."""
        return product(self._gram(hessians), vectors[..., None])[..., 0]

    def block(self, hessian: Array, columns: Array) -> Array:
        """Return one Hessian's rows and columns at these positions, which rise."""
        gram, q = self._gram(hessian[None])[0], self.matrix.head.width
        first, last = columns[columns < q], columns[columns >= q] - q
        head, cross = gram.head[np.ix_(first, first)], gram.cross[np.ix_(first, last)]
        return np.block([[head, cross], [cross.T, np.diag(gram.tail[last])]])

    def blocks(self, hessians: Array, columns: Array) -> Gram:
        """Return the Hessians on some columns of the head, and all of the tail."""
        gram = self._gram(hessians)
        return Gram(gram.head[:, columns[:, None], columns], gram.cross[:, columns], gram.tail)

    def diagonal(self, hessians: Array) -> Array:
        """Return the (R, p) diagonals."""
        return self._gram(hessians).diagonal

    def inverse(self, hessians: Array, active: Array, ridge: Array) -> Inverse:
        """Return (H + ridge)^-1, which is next to zero outside the active columns."""
        return self._gram(hessians).inverse(np.where(active, ridge, _SHUT))

    def solve(self, hessians: Array, active: Array, ridge: Array, targets: Array) -> Array:
        """Return (H + ridge)^-1 targets on the active columns."""
        gram, q = self._gram(hessians), self.matrix.head.width
        tail = 1 / np.where(active[:, q:], gram.tail + ridge[:, q:], np.inf)
        slope, last = gram.cross * tail[:, None], targets[:, q:]
        schur = gram.head - sparse_product(slope, gram.cross.transpose(0, 2, 1))
        first = targets[:, :q] - times(slope, last)
        first = Squares(self.matrix.head, 0).solve(schur, active[:, :q], ridge[:, :q], first)
        return np.hstack([first, tail * last - (first[:, None] @ slope)[:, 0]])

    def trace(self, hessians: Array, active: Array, ridge: Array) -> Array:
        """Return the trace of (H + ridge)^-1 H on the active columns."""
        return (1 - ridge * self.inverse(hessians, active, ridge).diagonal()).sum(1, where=active)

    def is_definite(self, hessians: Array, active: Array, ridge: Array) -> Array:
        """Return where H + ridge is positive definite on the active columns."""
        return np.isfinite(self.inverse(hessians, active, ridge).log_det)

    def _gram(self, hessians: Array) -> Gram:
        count, q, levels = len(hessians), self.matrix.head.width, self.matrix.levels
        head, cross, tail = np.hsplit(hessians, [q * q, q * (q + levels)])
        return Gram(head.reshape(count, q, q), cross.reshape(count, q, levels), tail)


class RowWeights(Form):
    """Hessians as their (R, n) weights, so that only the active columns are ever multiplied."""

    stale_above, stride = 0.0, 8

    @property
    def cells(self) -> int:
        """The numbers that one Hessian takes."""
        return int(self.matrix.n)

    def build(self, weights: Array) -> Array:
        """Return the weights themselves."""
        return weights

    def times(self, hessians: Array, vectors: Array) -> Array:
        """Multiply each Hessian by its vector."""
        return self.matrix.project(hessians * self.matrix.predictor(vectors))

    def block(self, hessian: Array, columns: Array) -> Array:
        """Return one Hessian's rows and columns at these positions."""
        weighted = self.matrix.columns.take(columns, 0)
        weighted *= np.sqrt(hessian)
        return weighted @ weighted.T

    def leverage(self, weights: Array, columns: Array, ridge: Array) -> Array:
        """Return z'(H + ridge)^-1 z for each row z of some columns."""
        if not self._is_dual(weights, columns):
            root = inverse_root(self.block(weights, columns), ridge)
            z = dtrmm(1, root, self.matrix.columns[columns].T, 1, 1, 1, overwrite_b=True)
            return np.einsum("ij,ij->i", z, z)
        z, _, first = self._residuals(weights, columns)
        scaled = z / np.sqrt(ridge[len(first) :, None])
        values, vectors = np.linalg.eigh((scaled.T @ scaled) * np.sqrt(np.outer(weights, weights)))
        hat = vectors**2 @ (values / (1 + values)) / np.where(weights > 0, weights, np.inf)
        return hat + np.square(first @ self.matrix.columns[columns[: len(first)]]).sum(axis=0)

    def _is_dual(self, weights: Array, columns: Array) -> bool:
        """Say whether a system in the rows is much smaller than one in the columns."""
        rows = int(np.count_nonzero(weights))  # none, where every mean has underflowed
        return rows > 0 and len(columns) > _DUAL_FROM * rows + 1

    def _residuals(self, weights: Array, columns: Array) -> tuple[Array, Array, Array]:
        """Regress the penalised columns on the free ones.

        Returns the residuals, the slopes, and the `inverse_root` of the free columns' block.
        """
        first = columns[columns < self.free]
        z, free = self.matrix.columns.take(columns[len(first) :], 0), self.matrix.columns[first]
        root = inverse_root(self.block(weights, first), 0.0) if len(first) else np.eye(0)
        slopes = z @ (free * weights).T @ root.T @ root
        z -= np.dot(slopes, free)
        return z, slopes, root

    def _dual(self, weights: Array, columns: Array, ridge: Array) -> tuple[Array, ...]:
        """Return `_residuals` on the training rows, scaled to a ridge of 1, and then the scales."""
        z, slopes, root = self._residuals(weights, columns)
        scale, rows = 1 / np.sqrt(ridge[len(root) :]), weights.nonzero()[0]
        return z.take(rows, 1) * np.sqrt(weights[rows]) * scale[:, None], slopes, root, scale

    def _solver(self, hessian: Array, columns: Array, ridge: Array) -> Solver:
        if not self._is_dual(weights := np.asarray(hessian), columns):
            return super()._solver(hessian, columns, ridge)
        z, slopes, root, scale = self._dual(weights, columns, ridge)
        in_rows = _cholesky_solver(z.T @ z, 1.0)

        def solver(target: Array) -> Array:
            first, rest = target[: len(root)], target[len(root) :]
            rest = (rest - slopes @ first) * scale
            rest = scale * (rest - z @ in_rows(rest @ z))
            return np.concatenate([root.T @ (root @ first) - rest @ slopes, rest])

        return solver

    def _trace(self, hessian: Array, columns: Array, ridge: Array) -> float:
        if not self._is_dual(hessian, columns):
            return super()._trace(hessian, columns, ridge)
        z, _, root, _ = self._dual(hessian, columns, ridge)
        return float(len(root) + z.shape[1] - np.square(inverse_root(z.T @ z, 1.0)).sum())


class KeptWeights(_Keeping, RowWeights):
    """Row weights that keep their last block, for the few steps of one descent."""

    stale_above = _MOST_STALE

    def build(self, weights: Array) -> Array:
        """Return the weights, each fit's as an object."""
        return self._held(weights)

    def times(self, hessians: Array, vectors: Array) -> Array:
        """Multiply each Hessian by its vector."""
        return super().times(self.weights(hessians), vectors)

    def weights(self, hessians: Array) -> Array:
        """Return the (R, n) weights alone."""
        return np.array(list(hessians))

    def block(self, hessian: Any, columns: Array) -> Array:
        """Return one Hessian's rows and columns at these positions, which rise."""
        if not isinstance(hessian, _Hessian):
            return super().block(hessian, columns)
        if len(columns) <= len(known := hessian.columns):
            places = known.searchsorted(columns)
            if known.take(places, mode="clip").tobytes() == columns.tobytes():
                return hessian.square.take(places, 0).take(places, 1)
        hessian.columns = columns.copy()
        hessian.square = super().block(np.asarray(hessian), columns)
        return hessian.square.copy()


def form_of(problem: Problem, free: int) -> Form:
    """Return the cheaper form for a problem's shape."""
    matrix = problem.matrix
    if isinstance(matrix, Bordered):
        return Borders(matrix, free)
    if matrix.width > max(min(matrix.n + 1, _WIDEST_SQUARE), BATCHED_UP_TO):
        return RowWeights(matrix, free)
    return (LargeSquares if matrix.width > COPIED_UP_TO else Squares)(matrix, free)


def product(gram: Gram, vectors: Array) -> Array:
    """Multiply by (R, r, J) vectors."""
    if not gram.tail.shape[1]:
        return gram.head @ vectors
    first, last = vectors[:, : gram.head.shape[1]], vectors[:, gram.head.shape[1] :]
    across = gram.cross.transpose(0, 2, 1) @ first + gram.tail[..., None] * last
    return np.concatenate([gram.head @ first + gram.cross @ last, across], axis=1)


def unbordered(squares: Array) -> Gram:
    """Return (R, p, p) squares as matrices with no tail."""
    return Gram(squares, squares[..., :0], np.empty((len(squares), 0)))


def padded(squares: Array, active: Array, ridge: Array) -> Array:
    """Return (R, p, p) squares plus the ridge, with the identity on columns that aren't active."""
    result = squares * (active[:, None] & active[..., None])
    np.einsum("bii->bi", result)[...] += np.where(active, ridge, 1)
    return result


def inverse_root(square: Array, ridge: Array | float) -> Array:
    """Return L with L'L = (square + ridge)^-1, overwriting the square."""
    return dtrtri(_factor(square, ridge), lower=True, overwrite_c=True)[0]


def _cholesky_solver(square: Array, ridge: Array | float) -> Solver:
    triangle = _factor(square, ridge)
    return lambda target: dpotrs(triangle, target, True)[0]


def _factor(square: Array, ridge: Array | float) -> Array:
    """Add the ridge in place, and return the lower Cholesky factor, or NaN if there is none."""
    square.flat[:: len(square) + 1] += ridge
    triangle, failed = dpotrf(square.T, lower=True)
    if failed:  # rounding in a vast diagonal has swamped the ridge
        square.flat[:: len(square) + 1] *= 1 + _ROUNDING
        triangle, failed = dpotrf(square.T, lower=True)
    return np.nan * square if failed else triangle
