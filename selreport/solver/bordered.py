"""A design whose largest penalised factor is kept apart, as its block of Z'WZ is diagonal.

Eliminating that block leaves a Schur complement the size of the other columns, so the work and the
memory of a step are linear in the factor's levels.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from selreport.arrays import ALL, Array, Rows, pieces
from selreport.formulas import Design
from selreport.solver.basis import Basis
from selreport.solver.batch import PerFit
from selreport.solver.inverse import invert, or_nan
from selreport.solver.matrix import DenseMatrix, Matrix
from selreport.solver.sparse import SparseMatrix

_WELL_APART = 1e-2  # the least eigenvalue of the columns' correlations
_THIN = 0.05  # the share of rows in which a thin column is not zero
_MANY_THIN = 60  # columns, from which sparse storage is the quicker
_WIDE, _SPARSE = 200, 0.02  # the least size and the most fill for a sparse product to pay


@dataclass(frozen=True)
class Gram(PerFit):
    """Z'WZ = [[head, cross], [cross', diag(tail)]], of shapes (B, q, q), (B, q, L) and (B, L)."""

    head: Array
    cross: Array
    tail: Array

    @property
    def diagonal(self) -> Array:
        """The (B, r) diagonals."""
        return np.hstack([np.einsum("bii->bi", self.head), self.tail])

    def inverse(self, strength: Array, excluded: Array | None = None) -> "Inverse":
        """Return (Z'WZ + S)^-1, for a (B, r) diagonal S, outside any (B, q, q) projections."""
        q = self.head.shape[1]
        tail = 1 / (self.tail + strength[:, q:])
        slope = self.cross * tail[:, None]
        schur = (
            self.head - product(slope, self.cross.transpose(0, 2, 1)) if tail.size else self.head
        )
        square = schur.copy()
        diagonal = np.einsum("bii->bi", square)
        diagonal += strength[:, :q]
        if excluded is not None:  # those directions get a usual curvature, and no coupling
            usual = np.abs(np.einsum("bii->bi", self.head) * np.einsum("bii->bi", excluded))
            usual = np.where(usual.any(axis=1), usual.max(axis=1, initial=0), 1)[:, None, None]
            square -= excluded @ square
            square += usual * excluded - square @ excluded
        scale = 1 / np.sqrt(diagonal)  # as penalties differ by many orders
        scales = scale[:, None] * scale[..., None]
        head, log_det = _inverse(square * scales)
        head *= scales
        if excluded is not None:
            head -= excluded @ head
        log_det -= 2 * np.log(scale).sum(axis=1) + np.log(tail).sum(axis=1)
        return Inverse(head, slope, tail, schur, log_det)


@dataclass(frozen=True)
class Inverse(PerFit):
    """V = [I, -slope]' head [I, -slope] + diag(0, tail), with the log determinant of V^-1.

    `schur` is the Schur complement of the last block, without its own penalty.
    """

    head: Array
    slope: Array
    tail: Array
    schur: Array
    log_det: Array

    @property
    def across(self) -> Array:
        """The (B, q, L) product of `head` and `slope`, which is minus that block of V."""
        return product(self.head, self.slope)

    def times(self, vectors: Array) -> Array:
        """Multiply by (B, r, J) vectors."""
        first, last = np.split(vectors, [self.head.shape[1]], axis=1)
        first = self.head @ (first - self.slope @ last)
        last = self.tail[..., None] * last - self.slope.transpose(0, 2, 1) @ first
        return np.concatenate([first, last], axis=1)

    def diagonal(self) -> Array:
        """Return the (B, r) diagonals."""
        last = self.tail + np.einsum("bil,bil->bl", self.across, self.slope)
        return np.hstack([np.einsum("bii->bi", self.head), last])


def product(left: Array, right: Array) -> Array:
    """Multiply batches of matrices, sparsely if the second is as a border of two factors is."""
    if (
        min(left.shape[1], *right.shape[1:]) < _WIDE
        or np.count_nonzero(right) > _SPARSE * right.size
    ):
        return left @ right
    result = np.empty((len(left), left.shape[1], right.shape[2]))
    for out, first, second in zip(result, left, right, strict=True):
        where = np.divmod(np.flatnonzero(second != 0), second.shape[1])
        out[:] = first @ sparse.csc_array((second[where], where), second.shape)
    return result


def _inverse(squares: Array) -> tuple[Array, Array]:
    """Return the inverses and the log determinants, which are NaN unless positive definite."""
    roots = np.einsum("bii->bi", or_nan(np.linalg.cholesky, squares))
    return invert(squares)[0], np.log(roots**2).sum(axis=1)


class Bordered:
    """Z = [head, tail]: ordinary storage, and then columns of which a row has at most one.

    Parameters
    ----------
    head : Matrix
    tail : (n, L) sparse array
    """

    dtype = np.dtype(np.float64)

    def __init__(self, head: Matrix, tail: Any) -> None:
        self.head, self.levels = head, tail.shape[1]
        self.n, self.width = head.n, head.width + self.levels
        entries, self.level, self.value = tail.tocoo(), np.zeros(self.n, int), np.zeros(self.n)
        self.level[entries.row], self.value[entries.row] = entries.col, entries.data
        self._indicators = bool((self.value == 1).all())

    @cached_property
    def float32(self) -> "Bordered":
        """A matrix for `gram` and `quadratic` in single precision, if they can bear it."""
        other = copy(self)
        if isinstance(self.head, DenseMatrix) and not self.levels:
            square = self.head.gram(np.ones((1, self.n)))[0]
            scale = np.sqrt(square.diagonal()) + 1e-150
            if np.linalg.eigvalsh(square / scale / scale[:, None]).min(initial=1) > _WELL_APART:
                other.head = self.head.float32
        return other

    def tiles(self, batch: int) -> Iterator[slice]:
        """Return the row ranges in which to work through a batch."""
        tiles = list(self.head.tiles(batch))
        longest = 4 * self.levels  # so that each can afford a pass over the levels
        return iter(tiles) if tiles[0].stop >= longest else pieces(self.n, longest)

    def predictor(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return Z theta."""
        eta = self.head.predictor(theta[:, : self.head.width], rows)
        if self.levels:
            effects = theta[:, self.head.width :].take(self.level[rows], axis=1)
            eta += effects if self._indicators else effects * self.value[rows]
        return eta

    def project(self, values: Array, rows: Rows = ALL) -> Array:
        """Return Z' values."""
        first = self.head.project(values, rows)
        if not self.levels:
            return first
        level = self.level[rows]
        entries = self.value[rows], level, np.arange(len(level) + 1)
        return np.hstack(
            [first, (sparse.csc_array(entries, (self.levels, len(level))) @ values.T).T]
        )

    def gram(self, weights: Array) -> Gram:
        """Return Z' diag(weights) Z, for (B, n) weights."""
        shape = len(weights), self.head.width + 1, self.levels
        sums = (self._products.T @ weights.T).T.reshape(shape) if self.levels else np.empty(shape)
        sums = np.ascontiguousarray(sums)
        return Gram(self.head.gram(weights), sums[:, :-1], sums[:, -1])

    def quadratic(self, inner: Inverse) -> Array:
        """Return the (B, n) diagonal of Z inner Z'."""
        result = self.head.quadratic(inner.head)
        if self.levels:
            last = inner.diagonal()[:, None, self.head.width :]
            border = np.concatenate([-2 * inner.across, last], axis=1)
            result += (self._products @ border.reshape(len(border), -1).T).T
        return result

    def grouped(self, membership: Any) -> Any:
        """Return membership @ Z."""
        first = self.head.grouped(membership)
        if not self.levels:
            return first
        entries = self.value, self.level, np.arange(self.n + 1)
        last = membership @ sparse.csr_array(entries, (self.n, self.levels))
        return sparse.csr_array(sparse.hstack([sparse.csr_array(first), last]))

    @cached_property
    def _products(self) -> Any:
        """Each row's entry in the tail times its row of the head, and times itself."""
        head = sparse.csr_array(self.head.grouped(sparse.identity(self.n, format="csr")))
        both = sparse.hstack([head, sparse.csr_array(self.value[:, None])], format="csr")
        entries = np.diff(both.indptr)
        values = both.data * self.value.repeat(entries)
        where = both.indices.astype(np.int64) * self.levels + self.level.repeat(entries)
        return sparse.csr_array((values, where, both.indptr), (self.n, both.shape[1] * self.levels))


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a design's columns are in theta.

    Attributes
    ----------
    basis : Basis
        Of the unpenalised columns, which are the design's first.
    free : slice
        Where their coordinates are.
    place : (penalised columns,) array
        Where the other columns are. Those keep their own coefficients.
    """

    basis: Basis
    free: slice
    place: Array

    def coefficients(self, theta: Array, span: Any = None) -> Array:
        """Return the coefficients of the design's columns: (B, r) to (B, p)."""
        return np.hstack([self.basis.coefficients(theta[:, self.free], span), theta[:, self.place]])


def thin_columns(design: Design, columns: Array, least: int = _MANY_THIN) -> Array:
    """Mark those of some columns that are mostly zero, if there are enough to store apart."""
    thin = design.nonzeros[columns] < _THIN * design.n
    return thin & (thin.sum() >= least)


def bordered(design: Design, basis: Basis, free: Matrix, tail: Array) -> tuple[Layout, Bordered]:
    """Store a design, given its unpenalised columns' storage, and the columns for the tail."""
    n, p = design.shape
    first = len(basis.scale)
    rest = np.setdiff1d(np.arange(first, p), tail)
    thin = thin_columns(design, rest, 1 if isinstance(free, SparseMatrix) else _MANY_THIN)
    own = free.dense if isinstance(free, SparseMatrix) else free
    assert isinstance(own, DenseMatrix)
    dense = np.vstack([design.dense(rest[~thin]).T, own.columns])
    head: Matrix = DenseMatrix(dense)
    if thin.any():
        fixed = [free.cells[free.cell]] if isinstance(free, SparseMatrix) else []
        head = SparseMatrix(dense, sparse.hstack([*fixed, design.sparse(rest[thin])]), np.arange(n))
    elif isinstance(free, SparseMatrix):
        head = SparseMatrix(dense, free.cells, free.cell)
    start = len(dense) - own.width
    place = np.argsort(np.r_[rest[~thin], rest[thin], tail])
    place[place >= start] += free.width
    return Layout(basis, slice(start, start + free.width), place), Bordered(
        head, design.sparse(tail)
    )
