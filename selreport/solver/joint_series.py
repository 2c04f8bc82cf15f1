"""How several linear predictors respond to the loss of one row, to second order, for every row.

Leaving out a row pushes the fit with a force f, which is minus the row's own exact score where it
ends. With Z the row's designs and W = H^-1, its predictors move by V f + M[f, f] / 2, where
V = Z W Z', and M is the log-likelihood's third derivative T along the columns of W Z'. M comes
from one tensor that all rows share, and then a row has only as many unknowns as predictors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from selreport.arrays import ALL, Array, Rows, nan_as_inf, part, pieces
from selreport.families.joint import Expansion
from selreport.solver.cell_cubes import turned
from selreport.solver.joint_matrix import JointMatrix
from selreport.solver.joint_problem import Curvature, JointProblem
from selreport.solver.joint_tensors import Block, Tensors
from selreport.solver.problem import times

_PROBE = 0.01  # standard errors of a predictor: the step of the differences that give T
_ROUNDS = 12  # each multiplies what is left to solve by the row's leverage
_SETTLED = 1e-7  # what a further round may still change in a log density
_NULL = 1e-9  # the relative variance of a direction in which a row's predictors can't move
_REPAYS_FROM = 3e6  # rows times coefficients squared
# Products, in the time that a row spends on an entry of M, a pair of columns, or a block of H:
_PER_ENTRY, _PER_PAIR, _PER_BLOCK = 300, 100, 150
_TILE_ROWS, _TILE_CELLS = 2**15, 2**21


def repays(matrix: JointMatrix, coefficients: int) -> bool:
    """Say whether M is quicker than solving for each row's coefficients."""
    designs = sum(part.stored is not None for part in matrix.parts)
    narrow = coefficients * (coefficients * (coefficients + _PER_PAIR) + _PER_BLOCK * designs**2)
    is_large = matrix.n * coefficients**2 > _REPAYS_FROM
    return is_large and _PER_ENTRY * len(matrix.parts) ** 3 < narrow


def inverses(variance: Array) -> Array:
    """Invert (m, K, K) V's, whatever the predictors' units, though some may be unable to move."""
    diagonal = np.einsum("mjj->mj", variance)
    ridge = np.where(diagonal > 0, _NULL * diagonal, 1)
    return np.linalg.inv(variance + ridge[..., None] * np.eye(ridge.shape[1]))


class Moves(NamedTuple):
    """The series' answer for each row."""

    move: Array  # (K, n)
    error: Array  # (n,): as forecast for the log density
    length: Array  # (n,): f'V f, the square of the fit's move in standard errors


@dataclass(frozen=True, eq=False)
class JointSeries:
    """One fit, with an (r, q) `root` of W and the precision that is enough for T."""

    problem: JointProblem
    counts: Array
    theta: Array
    root: Array
    dtype: type

    @cached_property
    def eta(self) -> list[Array]:
        """The fitted predictors, each (1, n)."""
        return [x + np.zeros(self.counts.shape) for x in self.problem.predictors(self.theta)]

    @cached_property
    def inverse(self) -> Array:
        """W."""
        return self.root @ self.root.T

    @property
    def third(self) -> Array:
        """T, as an (r, r, r) array."""
        return self._sums[0]

    def solve(self) -> Moves:
        """Return the moves of all rows."""
        matrix, found = self.problem.matrix, []
        shared = self.inverse, self._turned(), self.inverse @ self._sums[1] @ self.inverse
        for rows in pieces(matrix.n, min(_TILE_ROWS, _TILE_CELLS / len(self.eta) ** 3)):
            tensors = Tensors(matrix, rows, self.dtype)
            found.append(self._balance(rows, *map(tensors.at_rows, shared)))
        return Moves(*(np.concatenate(each, axis=-1) for each in zip(*found, strict=True)))

    def derivatives(self, rows: Rows, move: Array) -> Expansion:
        """Yield some rows' scores and curvatures after (K, m) moves."""
        problem, eta = (
            self.problem,
            [x[:, rows] + own for x, own in zip(self.eta, move, strict=True)],
        )
        return problem.joint.derivatives(problem.y[rows], eta, part(problem.weights, rows))

    @cached_property
    def _sums(self) -> tuple[Array, Array]:
        """T, and a bound on the second derivative of H along any one standard error."""
        problem, matrix = self.problem, self.problem.matrix
        third, fourth = np.zeros((matrix.width,) * 3), np.zeros((1, matrix.width, matrix.width))
        bends = np.zeros((len(self.eta), matrix.n))
        for rows in pieces(matrix.n, min(_TILE_ROWS, _TILE_CELLS / len(bends) ** 2)):
            tensors, counts = Tensors(matrix, rows, self.dtype), self.counts[0, rows]
            errors = np.sqrt(np.abs(tensors.at_rows(self.inverse, diagonal=True)))
            eta = problem.predictors(self.theta, rows)
            slopes: dict[Block, Array] = {}
            here = self._curvature(rows, eta, 0, 0.0)
            for c, step in enumerate(_PROBE * errors.mean(axis=1)):
                up, down = (self._curvature(rows, eta, c, h) for h in (step, -step))
                for a, b in here if step else ():
                    if b <= c and (slope := np.ravel(down[a, b] - up[a, b])).any():
                        slopes[a, b, c] = slope * counts / (2 * step)
                    # By Cauchy-Schwarz, no row's predictor moves by more than its standard error.
                    bend = (
                        np.abs(up[a, b] + down[a, b] - 2 * here[a, b]).ravel()
                        * (errors[c] / step) ** 2
                    )
                    for j, k in {(a, b), (b, a)}:
                        bends[j, rows] += bend * _share(errors[k], errors[j])
                if c == len(eta) - 1 or len(slopes) * len(counts) > _TILE_CELLS:
                    tensors.summed(slopes, third)
                    slopes = {}
        matrix.add_grams(fourth, {(j, j): x * self.counts for j, x in enumerate(bends)})
        return third, fourth[0]

    def _turned(self) -> Array:
        """Return T along the columns of W."""
        unit = np.sqrt(self.inverse.diagonal()).clip(1e-100)  # for the range of single precision
        cube, turn = unit[:, None, None] * np.outer(unit, unit), self.inverse / np.outer(unit, unit)
        tensor = turned((self.third * cube).astype(self.dtype), turn.astype(self.dtype))
        return np.multiply(cube, tensor, out=cube)

    def _curvature(self, rows: slice, eta: list[Array], which: int, step: float) -> Curvature:
        problem, eta = self.problem, [x + step * (j == which) for j, x in enumerate(eta)]
        *_, curvature = problem.joint.derivatives(problem.y[rows], eta, part(problem.weights, rows))
        return curvature

    def _balance(self, rows: slice, variance: Array, third: Array, spread: Array) -> Moves:
        """Find some rows' forces by turns, given their V and M, and the same for the bound."""
        move, force, bent = np.zeros((3, *variance.shape[1:]))
        unsolved, every = np.zeros(move.shape[1]), np.arange(move.shape[1])
        going: Rows = ALL
        for turn in range(_ROUNDS):
            before, square = move[:, going].copy(), variance[..., going]
            push = own = -np.vstack(next(self.derivatives(rows.start + every[going], before)))
            if turn > 2:  # M acts on the whole move, which gives most of |T[u, u]|^2 / 2
                push = own + times(inverses(square.T), bent[:, going].T).T
            if turn:
                bent[:, going] = _along(_along(third[..., going], push), push) / 2
            move[:, going], force[:, going] = _along(square, own) + bent[:, going], own
            unsolved[going] = np.abs(own * (move[:, going] - before)).sum(axis=0)
            if turn == 2:
                going = np.flatnonzero(unsolved + _squared(variance, force, bent) > _SETTLED)
            elif turn > 2:
                going = np.flatnonzero(unsolved > _SETTLED)
            if not every[going].size:
                break
        length, fourth = ((_along(x, force) * force).sum(axis=0) for x in (variance, spread))
        error = length * fourth / 6 + _squared(variance, force, bent) + unsolved
        return Moves(move, nan_as_inf(error), length)


def _squared(variance: Array, force: Array, bent: Array) -> Array:
    """Return |T[u, u]|^2 / 2, as far as it shows in one predictor or along the force."""
    each = _share(bent**2, np.einsum("jjm->jm", variance)).max(axis=0)
    length = (_along(variance, force) * force).sum(axis=0)
    return 2 * np.maximum(each, _share((force * bent).sum(axis=0) ** 2, length))


def _along(tensors: Array, vectors: Array) -> Array:
    """Multiply (..., K, m) tensors by (K, m) vectors."""
    return np.einsum("...jm,jm->...m", tensors, vectors)


def _share(part: Array, whole: Array) -> Array:
    """Divide, with 0 for a predictor that has no coefficients to move."""
    return part / np.where(whole > 0, whole, np.inf)
