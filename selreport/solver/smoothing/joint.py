"""Penalties for a likelihood with several linear predictors, whose designs are Z_1 to Z_K.

Since Z_j'WZ_k + Z_k'WZ_j = (Z_j + Z_k)'W(Z_j + Z_k) - Z_j'WZ_j - Z_k'WZ_k, the information is
the Gram matrix of one tall design: all the Z_j, and then the sums of their pairs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from selreport.arrays import ALL, Array, Rows, part, pieces
from selreport.formulas import Design
from selreport.solver.batch import on_training
from selreport.solver.bordered import Bordered, Gram, Inverse, Layout, thin_columns
from selreport.solver.joint_problem import Curvature, JointProblem
from selreport.solver.matrix import DenseMatrix, Matrix
from selreport.solver.smoothing.penalised import CERTAIN, NUDGE, PenalisedProblem
from selreport.solver.sparse import SparseMatrix
from selreport.solver.storage import distinct_rows

_STEP = 1e-2  # in the log dispersion, for a second difference
_VANISHED = 1e-5  # a dispersion's share of the greatest, and what is left of its rows' residuals


class Predictors:
    """The top of a tall design, as `JointProblem` reads a matrix. The free coordinates lead."""

    def __init__(self, free: Any, tall: Bordered) -> None:
        self.parts, self.slices, self.n, self.tiles = free.parts, free.slices, free.n, free.tiles
        self.tall, self.width, self.dtype = tall, tall.width, np.dtype(float)

    def predictors(self, theta: Array, rows: Rows = ALL) -> list[Array]:
        """Return each part's Z theta, which for an intercept alone is (B, 1)."""
        return [
            theta[:, at].copy()
            if own.stored is None
            else self.tall.predictor(theta, self._of(j, rows))
            for j, (own, at) in enumerate(zip(self.parts, self.slices, strict=True))
        ]

    def project(self, values: Sequence[Array], rows: Rows = ALL) -> Any:
        """Return the sum of each part's Z' values."""
        return sum(self.tall.project(own, self._of(j, rows)) for j, own in enumerate(values))

    def _of(self, part: int, rows: Rows) -> Rows:
        if not isinstance(rows, slice):
            return rows + part * self.n
        start, stop, _ = rows.indices(self.n)
        return slice(start + part * self.n, stop + part * self.n)


@dataclass(frozen=True)
class PenalisedJoint(PenalisedProblem):
    """Its rows' weights are those of the tall design, in which `pairs` follow the predictors.

    `intercepts` and `curves` have the random intercepts' and the smooths' blocks in a zero-inflated
    count.
    """

    problem: JointProblem
    pairs: tuple[tuple[int, int], ...]
    intercepts: tuple[int, ...]
    curves: tuple[int, ...]

    may_be_indefinite = True

    @property
    def nuisance(self) -> Array:
        """Mark the unpenalised coordinates of the dispersion and the shape."""
        marked = np.zeros(self.matrix.width, dtype=bool)
        for each, at in zip(self.problem.joint.parts, self.problem.matrix.slices, strict=True):
            marked[at] = each.role in ("dispersion", "shape")
        return marked

    def sum_rows(self, theta: Array, counts: Array, shape: Array) -> tuple[Array, Array, Array]:
        """Return the misfit, the gradient, and the rows' weights in the information."""
        weights = np.empty((len(theta), self.matrix.n // counts.shape[1], counts.shape[1]))

        def keep(rows: slice, curvature: Curvature, times_in: Array) -> None:
            weights[..., rows] = self._stacked(curvature, times_in)

        floored = self.problem.floored(theta, shape)
        misfit, gradient = self.problem.sum_tiles(floored, counts, True, keep)
        if len(held := self.problem.hold(theta, counts, shape, gradient)):
            last = len(self.problem.matrix.parts) - 1  # a curvature of 1 a row, and none across
            for at, (j, k) in enumerate(self.pairs, last + 1):
                if k == last:
                    weights[held, j] += weights[held, at]
                    weights[held, at] = 0
            weights[held, last] = counts[held]
        return misfit, gradient, weights.reshape(len(theta), -1)

    def gram(self, weights: Array) -> Gram:
        """Return the information, in which no level of the tail counts for less than nothing."""
        gram = self.matrix.gram(weights)
        return replace(gram, tail=np.maximum(gram.tail, 0))

    def with_laplace(
        self, gram: Gram, theta: Array, counts: Array, shape: Array, strength: Array, times: float
    ) -> Gram:
        """Add half the curvature of log|H + S| in the coefficients of a dispersion.

        With few rows a level, random effects can fit those of one dispersion exactly as it falls to
        zero. The likelihood alone is then flat or convex in that direction. With G_a the slope of H
        in one coefficient, the curvature is tr(V d2H) - tr(V G_a V G_b).
        """
        # Without the mean's share of it, a truncated count's flat ridge would seem curved.
        if (j := self._varying_spread) is None or self.problem.joint.is_truncated:
            return gram
        matrix, own, n = self.matrix, self.problem.matrix.parts[j].stored, counts.shape[1]
        eta = self.problem.predictors(self.problem.floored(theta, shape))
        down, here, up = (
            self._weights([*eta[:j], eta[j] + nudge, *eta[j + 1 :]], counts)
            for nudge in (-_STEP, 0, _STEP)
        )
        slopes, variance = (up - down) / (2 * _STEP), self._variance_at(here, strength)
        curvature = own.gram(((up + down - 2 * here) * variance).sum(axis=1) / _STEP**2)
        if len(self.blocks) == 1:  # V is diagonal, so the second trace is a sum over the levels
            for square, slope in zip(curvature, (slopes * variance).sum(axis=1), strict=True):
                cells = slope, (matrix.level[:n], np.arange(n))
                sums = sparse.csr_array(own.grouped(sparse.csr_array(cells, (matrix.levels, n))))
                square -= (sums.T @ sums).toarray()
        else:
            for a, column in enumerate(own.predictor(np.eye(own.width))):
                change = self._variance_at(here + NUDGE * column * slopes, strength) - variance
                curvature[:, a] += own.project((slopes * change).sum(axis=1)) / NUDGE
        head, at = gram.head.copy(), self.problem.matrix.slices[j]
        head[:, at, at] += (curvature + curvature.swapaxes(1, 2)) * (times / 4)
        return replace(gram, head=head)

    def collapsed(self, theta: Array, counts: Array, strength: Array) -> Array:
        """Mark the fits whose effects pass through some rows, as their dispersion falls to zero."""
        if (j := self._varying_spread) is None or self.problem.joint.kind == "discrete":
            return np.zeros(len(theta), dtype=bool)
        weights = self._weights(eta := self.problem.predictors(theta), counts)
        exact = (weights * self._variance_at(weights, strength)).sum(axis=1) > 1 - _VANISHED
        widest = eta[j].max(axis=1, keepdims=True, where=counts > 0, initial=-np.inf)
        return np.asarray((exact & (eta[j] < widest + np.log(_VANISHED))).any(axis=1))

    @property
    def _varying_spread(self) -> int | None:
        """The dispersion's predictor, if it has terms and the matrix has a tail."""
        return self.problem.varying_spread if self.matrix.levels else None

    def _weights(self, eta: list[Array], counts: Array) -> Array:
        """Return the (B, blocks, n) weights of the tall design at some predictors."""
        *_, curvature = self.problem.joint.expand(self.problem.y, eta, self.problem.weights)
        return self._stacked(curvature, counts)

    def _variance_at(self, weights: Array, strength: Array) -> Array:
        gram = self.gram(weights.reshape(len(weights), -1))
        return self.variance(gram, strength, None).reshape(weights.shape)

    def units(self, theta: Array, counts: Array, gram: Gram, loose: Array) -> Array:
        """Return one row's information for every free coordinate, as any part may vanish."""
        return self.problem.unit(theta, counts)[:, self.layout.free] ** -2

    def variance(self, gram: Gram, strength: Array, inverse: Inverse | None) -> Array:
        """Return z'Vz given the free coordinates, whose own determinant would drive a part off."""
        strength = strength.copy()
        strength[:, self.layout.free] = CERTAIN
        return self.matrix.quadratic(gram.inverse(strength))

    def drift(
        self, theta: Array, counts: Array, shape: Array, weights: Array, variance: Array
    ) -> Array:
        """Return d log|H + S| / d theta."""
        by_block, drift = (len(theta), -1, counts.shape[1]), np.zeros(theta.shape)
        weights, variance = weights.reshape(by_block), variance.reshape(by_block)
        nudges = NUDGE * self.problem.unit(theta, counts)
        problem, floored = self.problem, self.problem.floored(theta, shape)
        for rows in problem.matrix.tiles(len(theta)):
            eta, slopes = problem.predictors(floored, rows), []
            for j, at in enumerate(self.problem.matrix.slices):
                nudge = nudges[:, at.start, None]
                nudged = [*eta[:j], eta[j] + nudge, *eta[j + 1 :]]
                given = problem.y[rows], nudged, part(problem.weights, rows)
                *_, curvature = problem.joint.expand(*given)
                change = self._stacked(curvature, counts[:, rows]) - weights[..., rows]
                slopes.append(np.einsum("bti,bti->bi", change, variance[..., rows]) / nudge)
            drift += self.problem.matrix.project(slopes, rows)
        drift[self.problem.on_floor(theta, shape), self.problem.matrix.slices[-1]] = 0
        return drift

    skew = drift  # as the weights are the observed information's

    def expected_weights(self, theta: Array, counts: Array, shape: Array) -> None:
        """Return None, as only the observed information is known."""

    def _stacked(self, curvature: Curvature, counts: Array) -> Array:
        count = len(self.problem.matrix.parts)
        keys = [*((j, j) for j in range(count)), *self.pairs]
        weights = np.stack(
            [on_training(curvature.get(key, np.zeros(1)), counts) for key in keys], axis=1
        )
        for at, pair in enumerate(self.pairs, count):
            weights[:, list(pair)] -= weights[:, [at]]
        return weights


class _Tall:
    """The tall design, which stores each column once, however many predictors have it.

    Parameters
    ----------
    stored : Matrix
        The distinct columns, on n rows.
    column, owner : (q,) arrays
        Each coordinate's stored column, and its predictor.
    sums : list of tuple
        The predictors in each block of n rows.
    constant : list of bool
        Which predictors have an intercept alone.
    """

    def __init__(
        self, stored: Matrix, column: Array, owner: Array, sums: list[Any], constant: list[bool]
    ) -> None:
        self.stored, self.sums, self.constant = stored, sums, constant
        self.n, self.width = stored.n * len(sums), len(column)
        self.own = [np.flatnonzero(owner == j) for j in range(len(constant))]
        self.columns = [column[at] for at in self.own]
        self.column, self.owner = column, owner
        # Each predictor with itself and then the pairs, with any constant second.
        self.keys = [sorted((each[0], each[-1]), key=constant.__getitem__) for each in sums]
        self.dear = [t for t, (_, k) in enumerate(self.keys) if not constant[k]]

    def tiles(self, batch: int) -> Iterator[slice]:
        """Return the blocks."""
        return pieces(self.n, self.stored.n)

    def predictor(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return Z theta, for all rows or some of one block."""
        if rows is ALL:
            return np.hstack([self.predictor(theta, block) for block in self.tiles(1)])
        (parts, rows), shared = self._within(rows), np.zeros((len(theta), self.stored.width))
        for j in parts:
            shared[:, self.columns[j]] += theta[:, self.own[j]]
        return self.stored.predictor(shared, rows)

    def project(self, values: Array, rows: Rows) -> Array:
        """Return Z' values, for some rows of one block."""
        parts, rows = self._within(rows)
        shared, result = self.stored.project(values, rows), np.zeros((len(values), self.width))
        for j in parts:
            result[:, self.own[j]] = shared[:, self.columns[j]]
        return result

    def gram(self, weights: Array) -> Array:
        """Return Z' diag(weights) Z."""
        count, stored = len(weights), self.stored
        weights = weights.reshape(count, len(self.sums), -1).swapaxes(0, 1).copy()
        for t in range(len(self.own), len(self.sums)):
            for j in self.sums[t]:
                weights[j] += weights[t]
        grams = stored.gram(weights[self.dear].reshape(-1, stored.n))
        dear = iter(grams.reshape(len(self.dear), count, stored.width, stored.width))
        result = np.zeros((count, self.width, self.width))
        for (j, k), own in zip(self.keys, weights, strict=True):
            block = (
                stored.project(own)[..., None]
                if self.constant[k]
                else next(dear)[..., self.columns[k]]
            )
            result[:, self.own[j][:, None], self.own[k]] = block = block[:, self.columns[j]]
            result[:, self.own[k][:, None], self.own[j]] = block.swapaxes(1, 2)
        return result

    def quadratic(self, inner: Array) -> Array:
        """Return the diagonal of Z inner Z'."""
        count, stored = len(inner), self.stored
        result = np.empty((len(self.sums), count, stored.n))
        squares = np.zeros((len(self.dear), count, stored.width, stored.width))
        for t, (j, k) in enumerate(self.keys):
            block, rows = inner[:, self.own[j][:, None], self.own[k]], self.columns[j]
            if self.constant[k]:
                theta = np.zeros((count, stored.width))
                theta[:, rows] = block[..., 0]
                result[t] = stored.predictor(theta)
            else:
                squares[self.dear.index(t)][:, rows[:, None], self.columns[k]] = block / 2
        symmetric = (squares + squares.swapaxes(2, 3)).reshape(
            len(squares) * count, *squares.shape[2:]
        )
        result[self.dear] = stored.quadratic(symmetric).reshape(-1, count, stored.n)
        for t in range(len(self.own), len(self.sums)):
            result[t] = 2 * result[t] + result[self.sums[t][0]] + result[self.sums[t][1]]
        return result.swapaxes(0, 1).reshape(count, -1)

    def grouped(self, membership: Any) -> Any:
        """Return membership @ Z."""
        membership, result = sparse.csc_array(membership), 0
        for rows, parts in zip(self.tiles(1), self.sums, strict=True):
            shared = sparse.csc_array(self.stored.grouped(membership[:, rows].tocsr()))
            result += shared[:, self.column] @ sparse.diags(np.isin(self.owner, parts) * 1.0)
        return result

    def _within(self, rows: Rows) -> tuple[Any, Rows]:
        """Return the predictors of the block that some rows are in, and their places in it."""
        if not isinstance(rows, slice):
            return self.sums[rows.max(initial=0) // self.stored.n], rows % self.stored.n
        block, start = divmod(rows.start, self.stored.n)
        return self.sums[block], slice(start, start + rows.stop - rows.start)


def stack(design: Design, free: JointProblem, tail: Array) -> tuple[Layout, Bordered, Any]:
    """Store a design of several predictors; also return the pairs that have a curvature."""
    (n, p), first, matrix = design.shape, len(free.basis.scale), free.matrix
    with np.errstate(all="ignore"):  # only the pairs are wanted, of which a zero has its own
        *_, curvature = free.expand(np.zeros((1, matrix.width)))
    pairs = tuple(key for key in curvature if key[0] != key[1])
    sums = [*((j,) for j in range(len(matrix.parts))), *pairs]
    part_of = np.zeros(p, int)
    for penalty in design.penalties:
        part_of[penalty.columns] = penalty.predictor
    rest = np.setdiff1d(np.arange(first, p), tail)
    thin, shrunk = thin_columns(design, rest), matrix.width + np.arange(len(rest))
    owner = np.r_[np.zeros(matrix.width, int), part_of[rest]]
    column, dense = np.empty(len(owner), int), dict[tuple[bytes, int], int]()

    def store(at: Array, values: Array) -> None:
        repeats = Counter[bytes]()  # within a predictor, equal columns must stay apart
        for i, key in zip(at, map(np.ndarray.tobytes, values), strict=True):
            column[i] = dense.setdefault((key, repeats[key]), len(dense))
            repeats[key] += 1

    # A part's factors stay in their cells, unless thin columns give each row a cell of its own.
    by_cell: dict[SparseMatrix, list[Array]] = {}
    for j, (own, at) in enumerate(zip(matrix.parts, matrix.slices, strict=True)):
        owner[at], places, split = j, np.r_[at], own.width
        if isinstance(own.stored, SparseMatrix):
            split = own.stored.split - own.first
            by_cell.setdefault(own.stored, []).append(places[split:])
        free_columns = own.predictor(np.eye(own.width)[:split]) + np.zeros(n)
        curves = (part_of[rest] == j) & ~thin
        store(
            np.r_[places[:split], shrunk[curves]],
            np.vstack([free_columns, design.dense(rest[curves]).T]),
        )
    columns = np.array([np.frombuffer(key) for key, _ in dense]).reshape(-1, n)
    stored: Matrix = DenseMatrix(columns)
    if by_cell or thin.any():
        codes = [np.arange(n)] if thin.any() else [each.cell for each in by_cell]
        examples, cell = cast(tuple[Array, Array], distinct_rows(codes, n))
        cells = [*(x.cells[x.cell[examples]] for x in by_cell), design.sparse(rest[thin])[examples]]
        stored, start = SparseMatrix(columns, sparse.hstack(cells), cell), len(columns)
        for users in [*by_cell.values(), [shrunk[thin]]]:
            column[np.array(users)] = np.arange(start, start := start + len(users[0]))
    constant = [own.stored is None and j not in part_of[rest] for j, own in enumerate(matrix.parts)]
    head: Any = _Tall(stored, column, owner, sums, constant)
    own = design.sparse(tail)
    last = sparse.vstack([own.multiply(np.isin(part_of[tail], each)) for each in sums], "csr")
    place = matrix.width + np.argsort(np.r_[rest, tail])
    return Layout(free.basis, slice(0, matrix.width), place), Bordered(head, last), pairs
