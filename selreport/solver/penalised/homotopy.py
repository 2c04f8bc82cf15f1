"""The least-squares lasso, from knot to knot (Osborne et al. 2000).

Between the knots, where a column enters or leaves, everything is linear in t = 1 / alpha. The
scaled coefficients t theta move at the rate of the active columns' least-squares fit. Each other
column's pull, which is its gradient over its penalty, moves at the rate of that fit's gradient. So
a knot costs one update of rank one, and no solve.
"""

import numpy as np
from scipy.linalg.blas import dger

from selreport.arrays import Array
from selreport.solver.penalised.hessians import RowWeights
from selreport.solver.penalised.newton import Newton

_TIED = 1e-7  # the relative gap within which two columns enter at the same knot
_BREACH = 1e-9  # of the optimality conditions, relative to the penalty, that rounding may leave
_MOST_KNOTS = 8  # times the columns that can be active; fewer than 2 is usual
_DELAYED = 64  # sweeps, which are then applied as one matrix product


class _Swept:
    """B regressions by the sweep operator (Goodnight 1979), with a slot for each column."""

    def __init__(self, gram: Array, gradient: Array) -> None:
        count, p = gradient.shape
        diagonal = np.einsum("bii->bi", gram)
        self.scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
        self.table = gram * self.scale[:, None] * self.scale[..., None]
        self.last = gradient * self.scale  # a coefficient where swept, and a gradient elsewhere
        self.swept, self.beta = np.zeros((2, count, p))
        self.rows, self.divided = np.zeros((2, count, min(_DELAYED, p), p))
        self.delayed = 0

    def gradient(self) -> Array:
        """Return the (B, p) gradient at the fits, which is right only for columns not in use."""
        return self.last / self.scale

    def pivot(self, fits: Array, slots: Array, _: Array, enters: Array) -> None:
        """In each of some fits, fill a slot with a column or empty it."""
        k, sign, each = self.delayed, 2.0 * enters - 1, np.arange(len(fits))
        weights = np.zeros((len(self.table), 1, k))
        weights[fits, 0] = self.divided[fits, :k, slots]
        row = self.table[fits, slots] - (weights @ self.rows[:, :k])[fits, 0]
        pivot = row[each, slots, None]
        row[each, slots] -= sign  # so that, but for its pivot, a sweep is an update of rank one
        self.table[fits, slots, slots] -= 2 * sign
        self.rows[fits, k], self.divided[:, k] = row, 0
        self.divided[fits, k] = row = row / pivot
        self.last[fits] -= self.last[fits, slots, None] * row
        self.swept[fits, slots] = enters * self.scale[fits, slots]
        self.beta, self.delayed = self.last * self.swept, (k + 1) % self.rows.shape[1]
        if not self.delayed:
            self.table -= self.rows.transpose(0, 2, 1) @ self.divided


class _PseudoInverse:
    """The same as `_Swept` for (p, n) columns that outnumber the rows, with n + 1 slots."""

    def __init__(self, x: Array, weights: Array, y: Array) -> None:
        count, n = y.shape
        self.x, self.root = x, np.sqrt(weights)
        self.residual, self.beta = self.root * y, np.zeros((count, n + 1))
        self.columns, self.inverse = np.zeros((2, count, n + 1, n))
        self.top = 1  # no later slot has been used

    def gradient(self) -> Array:
        return (self.root * self.residual) @ self.x.T

    def pivot(self, fits: Array, slots: Array, columns: Array, enters: Array) -> None:
        for b, i, j, adds in np.array([fits, slots, columns, enters]).T.tolist():
            if adds:
                self._add(b, i, self.root[b] * self.x[j])
            else:
                self._drop(b, i)

    def _add(self, fit: int, slot: int, column: Array) -> None:
        """Put a column in an empty slot, by Greville's (1960) update."""
        top = self.top = max(self.top, slot + 1)
        slopes = self.inverse[fit, :top] @ column
        axis = column - slopes @ self.columns[fit, :top]
        self.columns[fit, slot], slopes[slot] = column, -1
        length = axis @ axis
        amount = axis @ self.residual[fit] / length
        self.residual[fit] -= amount * axis
        self._update(fit, slopes, axis, length, amount)

    def _drop(self, fit: int, slot: int) -> None:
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


def lasso_by_knots(newton: Newton, splits: Array, alphas: Array) -> tuple[Array, Array]:
    """Follow the paths of some training sets.

    Returns
    -------
    theta : (M, B, p) array
    solved : (B,) array of bool
        False where columns tie, so that the lasso has many solutions, or rounding has built up.
    """
    refits, form, problem = newton.refits, newton.form, newton.refits.problem
    null, spread, first = refits.null[splits], refits.spread[splits], refits.gradient[splits]
    hessian, fit = newton.expected(null.theta, null.shape, splits), np.arange(len(splits))
    active = (
        _PseudoInverse(form.matrix.columns, hessian, problem.y - problem.eta(null.theta))
        if isinstance(form, RowWeights)
        else _Swept(np.array(list(hessian)), first)
    )
    column: Array = np.full(active.beta.shape, -1)  # in each slot
    for free in range(problem.free):
        b = refits.live[splits, free].nonzero()[0]
        column[b, free] = free
        active.pivot(b, column[b, free], column[b, free], np.ones(len(b), dtype=bool))

    scale, times = 1 / np.where(spread > 0, spread, np.inf), 1 / alphas[:, None]
    waiting, pull = scale.copy(), np.zeros(scale.shape)  # both are zero for an active column
    t, scaled, signs = np.zeros(len(fit)), *np.zeros((2, *column.shape))
    solved, going = np.ones(len(fit), dtype=bool), np.ones(len(fit), dtype=bool)
    slope, entries = np.empty((2, *scale.shape))
    theta = np.zeros((len(alphas), len(fit), scale.shape[1] + 1))  # empty slots write to the last
    pending = np.ones(theta.shape[:2], dtype=bool)
    for _ in range(_MOST_KNOTS * column.shape[1]):
        np.multiply(active.gradient(), waiting, out=slope)
        # One over the time until a column's pull reaches 1 or -1, or its coefficient 0.
        np.subtract(np.copysign(1, slope, out=entries), pull, out=entries)
        entering = np.divide(slope, entries, out=entries).argmax(axis=1)
        exits = np.where(active.beta * signs < 0, np.abs(active.beta / scaled), 0)
        leaving = exits.argmax(axis=1)
        entry, exit_, left = entries[fit, entering], exits[fit, leaving], times[-1] - t
        wait = np.minimum(1 / np.maximum(entry, exit_), left)
        entries[fit, entering] = 0
        solved &= entries.max(axis=1) * wait < 1 - _TIED
        going &= solved & (wait < left)
        m, b = (pending & (times <= np.where(going, t + wait, np.inf))).nonzero()
        if len(m):
            values = (scaled[b] + (times[m] - t[b, None]) * active.beta[b]) / times[m]
            theta[m[:, None], b[:, None], column[b]], pending[m, b] = values, False
        t, scaled = t + wait, scaled + wait[:, None] * active.beta
        slope *= wait[:, None]
        pull += slope
        if not len(b := going.nonzero()[0]):
            break
        enters = (entry > exit_)[b]
        vacant = entering if isinstance(active, _Swept) else column.argmin(axis=1)
        i = np.where(enters, vacant[b], leaving[b])
        j = np.where(enters, entering[b], column[b, i])
        signs[b, i], pull[b, j] = pull[b, j], signs[b, i]
        column[b, i], scaled[b, i] = np.where(enters, j, -1), 0
        waiting[b, j] = scale[b, j] * ~enters
        active.pivot(b, i, j, enters)

    end = theta[-1, :, :-1]
    gradient = first - form.times(hessian, end)
    breach = np.where(end != 0, np.sign(end), pull) - times[-1] * gradient * scale
    solved &= ~going & (np.abs(breach * (spread > 0)).max(axis=1) < _BREACH)
    theta[..., : problem.free] += null.theta[:, : problem.free]
    return theta[..., :-1], solved
