"""The least-squares lasso on more columns than rows, from knot to knot (Osborne et al. 2000).

Between the knots, where a column enters or leaves, everything is linear in t = 1 / alpha. The
scaled coefficients t theta move at the rate of the active columns' least-squares fit. Each other
column's pull, which is its gradient over its penalty, moves at the rate of that fit's gradient. So
a knot costs one update of rank one, and no solve.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.blas import dger

from selreport.arrays import Array
from selreport.families.distribution import weigh
from selreport.solver.matrix import DenseMatrix
from selreport.solver.penalised.refits import Refits

_TIED = 1e-7  # the relative gap within which two columns enter at the same knot
_BREACH = 1e-9  # of the optimality conditions, relative to the penalty, that rounding may leave
_MOST_KNOTS = 8  # times the rows; fewer than 2 is usual


class _LeastSquares:
    """B regressions of (B, n) responses, whose columns come and go in numbered slots."""

    def __init__(self, y: Array) -> None:
        count, n = y.shape
        self.residual, self.beta = y, np.zeros((count, n + 1))
        self.columns, self.inverse = np.zeros((2, count, n + 1, n))  # the pseudo-inverse
        self.top = 1  # no later slot has been used

    def add(self, fit: int, slot: int, column: Array) -> None:
        """Put a column in an empty slot, by Greville's (1960) update."""
        top = self.top = max(self.top, slot + 1)
        slopes = self.inverse[fit, :top] @ column
        axis = column - slopes @ self.columns[fit, :top]
        self.columns[fit, slot], slopes[slot] = column, -1
        length = axis @ axis
        amount = axis @ self.residual[fit] / length
        self.residual[fit] -= amount * axis
        self._update(fit, slopes, axis, length, amount)

    def drop(self, fit: int, slot: int) -> None:
        """Empty a slot."""
        axis = self.inverse[fit, slot].copy()
        slopes = self.inverse[fit, : self.top] @ axis
        amount = self.beta[fit, slot] / slopes[slot]
        self.residual[fit] += amount * axis
        self._update(fit, slopes, axis, slopes[slot], amount)
        self.beta[fit, slot] = self.inverse[fit, slot] = 0

    def _update(self, fit: int, slopes: Array, axis: Array, length: float, amount: float) -> None:
        self.beta[fit, : self.top] -= amount * slopes
        dger(-1 / length, axis, slopes, 1, 1, self.inverse[fit, : self.top].T, 1, 1, 1)  # in place


def lasso_by_knots(refits: Refits, splits: Array, alphas: Array) -> tuple[Array, Array]:
    """Follow the paths of some training sets.

    Returns
    -------
    theta : (M, B, p) array
    solved : (B,) array of bool
        False where columns tie, so that the lasso has many solutions, or rounding has built up.
    """
    problem, null, spread = refits.problem, refits.null.theta[splits], refits.spread[splits]
    assert isinstance(problem.matrix, DenseMatrix)
    x, fit, end = problem.matrix.columns, np.arange(len(splits)), 1 / alphas[-1]
    root = np.sqrt(weigh(refits.shares(splits), problem.weights))
    active = _LeastSquares(root * (problem.y - problem.eta(null)))
    column = np.full(active.beta.shape, -1)  # in each slot
    column[:, : problem.free] = np.arange(problem.free)
    for b, j in zip(*refits.live[splits, : problem.free].nonzero(), strict=True):
        active.add(b, j, root[b] * x[j])

    scale = 1 / np.where(spread > 0, spread, np.inf)
    waiting, pull = scale.copy(), np.zeros(scale.shape)  # both are zero for an active column
    t, scaled, signs = np.zeros(len(fit)), *np.zeros((2, *column.shape))
    solved, going, knots = np.ones(len(fit), dtype=bool), np.ones(len(fit), dtype=bool), []
    slope, entries = np.empty((2, *scale.shape))
    for _ in range(_MOST_KNOTS * problem.matrix.n):
        knots.append((t, scaled, active.beta.copy(), column.copy()))
        np.multiply((x @ (root * active.residual).T).T, waiting, out=slope)
        # One over the time until a column's pull reaches 1 or -1, or its coefficient 0.
        np.subtract(np.copysign(1, slope, out=entries), pull, out=entries)
        entering = np.divide(slope, entries, out=entries).argmax(axis=1)
        exits = np.where(active.beta * signs < 0, np.abs(active.beta / scaled), 0)
        leaving = exits.argmax(axis=1)
        entry = entries[fit, entering]
        wait = np.minimum(1 / np.maximum(entry, exits[fit, leaving]), end - t)
        going &= wait < end - t
        entries[fit, entering] = 0
        solved &= entries.max(axis=1) * wait < 1 - _TIED
        going &= solved
        t, scaled = t + wait, scaled + wait[:, None] * active.beta
        slope *= wait[:, None]
        pull += slope
        if not going.any():
            break
        for b in going.nonzero()[0].tolist():
            if entry[b] > exits[b, i := leaving[b]]:
                i, j = column[b].argmin(), entering[b]
                column[b, i], signs[b, i], pull[b, j], waiting[b, j] = j, pull[b, j], 0, 0
                active.add(b, i, root[b] * x[j])
            else:
                j = column[b, i]
                pull[b, j], waiting[b, j] = signs[b, i], scale[b, j]
                column[b, i], signs[b, i], scaled[b, i] = -1, 0, 0
                active.drop(b, i)

    theta = _at_alphas(knots, alphas, null)
    gradient = problem.matrix.project(root**2 * (problem.y - problem.eta(theta[-1])))
    breach = np.where(theta[-1] != 0, np.sign(theta[-1]), pull) - end * gradient * scale
    return theta, solved & ~going & (np.abs(breach * (spread > 0)).max(axis=1) < _BREACH)


def _at_alphas(knots: Sequence[tuple[Array, ...]], alphas: Array, null: Array) -> Array:
    """Return the (M, B, p) theta, each from the last knot before its penalty."""
    theta, times = np.tile(null, (len(alphas), 1, 1)), np.array([knot[0] for knot in knots])
    for b, t in enumerate(times.T):
        last = np.searchsorted(t, 1 / alphas) - 1
        scaled, beta, column = (np.array([knots[k][i][b] for k in last]) for i in (1, 2, 3))
        values = alphas[:, None] * scaled + (1 - alphas * t[last])[:, None] * beta
        used = column >= 0
        theta[used.nonzero()[0], b, column[used]] += values[used]
    return theta
