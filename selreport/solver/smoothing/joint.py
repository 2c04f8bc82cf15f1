"""Penalties for a likelihood with several linear predictors, whose designs are Z_1 to Z_K.

Since Z_j'WZ_k + Z_k'WZ_j = (Z_j + Z_k)'W(Z_j + Z_k) - Z_j'WZ_j - Z_k'WZ_k, the information is
the Gram matrix of one tall design: all the Z_j, and then the sums of their pairs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from selreport.arrays import ALL, Array, Rows, total
from selreport.formulas import Design
from selreport.formulas.limits import check_cells
from selreport.solver.batch import on_training
from selreport.solver.joint_problem import JointProblem
from selreport.solver.matrix import DenseMatrix, Matrix
from selreport.solver.smoothing.bordered import Bordered, Gram, Inverse, Layout, thin_columns
from selreport.solver.smoothing.penalised import CERTAIN, NUDGE, PenalisedProblem
from selreport.solver.sparse import SparseMatrix


class Predictors:
    """The top of a tall design, as `JointProblem` reads a matrix. The free coordinates lead."""

    def __init__(self, free: Any, tall: Bordered) -> None:
        self.parts, self.slices, self.n, self.tiles = free.parts, free.slices, free.n, free.tiles
        self.tall, self.width = tall, tall.width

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
    """Its rows' weights are those of the tall design, in which `pairs` follow the predictors."""

    problem: JointProblem
    pairs: tuple[tuple[int, int], ...]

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
        misfit, gradient = np.zeros(len(theta)), np.zeros(theta.shape)
        weights = np.empty((len(theta), self.matrix.n // counts.shape[1], counts.shape[1]))
        for rows, eta in self._tiles(theta):
            (density, scores, curvature), own = self._expand(eta, rows), counts[:, rows]
            misfit -= 2 * total(np.broadcast_to(density, own.shape), own)
            gradient += self.problem.matrix.project([on_training(x, own) for x in scores], rows)
            weights[..., rows] = self._stacked(curvature, own)
        return misfit, gradient, weights.reshape(len(theta), -1)

    def gram(self, weights: Array) -> Gram:
        """Return the information, in which no level of the tail counts for less than nothing."""
        gram = self.matrix.gram(weights)
        return replace(gram, tail=np.maximum(gram.tail, 0))

    def units(self, theta: Array, counts: Array, gram: Gram, loose: Array) -> Array:
        """Return one row's information for every free coordinate, as any part may vanish."""
        return self.problem.unit(theta, counts)[:, self.layout.free] ** -2

    def variance(self, gram: Gram, strength: Array, inverse: Inverse) -> Array:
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
        for rows, eta in self._tiles(theta):
            slopes = []
            for j, at in enumerate(self.problem.matrix.slices):
                nudge = nudges[:, at.start, None]
                *_, curvature = self._expand([*eta[:j], eta[j] + nudge, *eta[j + 1 :]], rows)
                change = self._stacked(curvature, counts[:, rows]) - weights[..., rows]
                slopes.append(np.einsum("bti,bti->bi", change, variance[..., rows]) / nudge)
            drift += self.problem.matrix.project(slopes, rows)
        return drift

    skew = drift  # as the weights are the observed information's

    def expected_weights(self, theta: Array, counts: Array, shape: Array) -> None:
        """Return None, as only the observed information is known."""

    def _tiles(self, theta: Array) -> Iterator[tuple[slice, list[Array]]]:
        for rows in self.problem.matrix.tiles(len(theta)):
            yield rows, self.problem.predictors(theta, rows)

    def _expand(self, eta: list[Array], rows: slice) -> Any:
        problem = self.problem
        weights = None if problem.weights is None else problem.weights[rows]
        return problem.joint.expand(problem.y[rows], eta, weights)

    def _stacked(self, curvature: dict[tuple[int, int], Array], counts: Array) -> Array:
        count = len(self.problem.matrix.parts)
        keys = [*((j, j) for j in range(count)), *self.pairs]
        weights = np.stack(
            [on_training(curvature.get(key, np.zeros(1)), counts) for key in keys], axis=1
        )
        for at, pair in enumerate(self.pairs, count):
            weights[:, list(pair)] -= weights[:, [at]]
        return weights


def stack(design: Design, free: JointProblem, tail: Array) -> tuple[Layout, Bordered, Any]:
    """Store a design of several predictors; also return the pairs that have a curvature."""
    (n, p), first, matrix = design.shape, len(free.basis.scale), free.matrix
    *_, curvature = free.expand(np.zeros((1, matrix.width)), slice(1))
    pairs = tuple(key for key in curvature if key[0] != key[1])
    sums = [*((j,) for j in range(len(matrix.parts))), *pairs]
    owner = np.zeros(p, int)
    for penalty in design.penalties:
        owner[penalty.columns] = penalty.predictor
    rest = np.setdiff1d(np.arange(first, p), tail)
    thin = thin_columns(design, rest)

    def tall(columns: Array) -> Any:
        own = design.sparse(columns)
        return sparse.vstack([own.multiply(np.isin(owner[columns], each)) for each in sums], "csr")

    width = matrix.width + np.count_nonzero(~thin)
    check_cells(len(sums) * n * int(width), "The design of all the predictors")
    dense, shrunk = np.zeros((width, len(sums), n)), design.dense(rest[~thin]).T
    for at, each in enumerate(sums):
        dense[matrix.width :, at] = shrunk * np.isin(owner[rest[~thin]], each)[:, None]
        for j in each:
            dense[matrix.slices[j], at] = matrix.parts[j].predictor(np.eye(matrix.parts[j].width))
    dense = dense.reshape(width, -1)
    head: Matrix = DenseMatrix(dense)
    if thin.any():
        head = SparseMatrix(dense, tall(rest[thin]), np.arange(dense.shape[1]))
    place = matrix.width + np.argsort(np.r_[rest[~thin], rest[thin], tail])
    return Layout(free.basis, slice(0, matrix.width), place), Bordered(head, tall(tail)), pairs
