"""The exact minimum of a penalised quadratic, by an active-set method on a batch."""

from typing import NamedTuple, TypeAlias

import numpy as np

from selreport.arrays import Array, dot
from selreport.solver.penalised.hessians import BATCHED_UP_TO, Form

_ROUNDING = 1e-13  # relative, in a slope that meets its penalty
_MOST_TURNS = 20  # for each column; a few in all is usual
_BOLD_TURNS, _BOLD_COLUMNS = 4, 6  # turns that drop and add together, and the most that each adds
_NEW_COLUMNS, _GROWTH = 10, 0.25  # may enter in a later turn: this many, plus this share in use

# The (R, p) theta + d, NaN where none was found, and the gradient - Hd that is left there.
Minima: TypeAlias = tuple[Array, Array]


class Penalty(NamedTuple):
    """sum(lasso * |theta| + ridge * theta^2 / 2), with theta zero where not live: (R, p) arrays."""

    lasso: Array
    ridge: Array
    live: Array

    def of(self, fits: Array | slice) -> "Penalty":
        """Return the penalties of some of the fits."""
        return Penalty(*(values[fits] for values in self))

    def value(self, theta: Array) -> Array:
        """Return the penalty at each theta."""
        return dot(self.lasso, np.abs(theta)) + dot(self.ridge, theta**2) / 2

    def minimise(self, form: Form, hessian: Array, theta: Array, slope: Array) -> Minima:
        """Minimise d'Hd / 2 - slope'd + penalty(theta + d) over steps d from theta.

        Given the coefficients' signs, the minimum solves a linear system. Coefficients that it
        would take through zero are dropped; once there are none, columns that break the optimality
        (KKT) conditions are added. The objective never rises, so no signs are settled on twice.
        The first few turns are bolder, and drop and add together, which is quicker but could cycle.
        """
        result, going = np.full(theta.shape, np.nan), np.arange(len(theta))
        lasso, ridge, live = self
        unsigned = live & (lasso == 0)
        bound = np.where(live & ~unsigned, lasso * (1 + _ROUNDING), np.inf)
        gradient, slope = slope.copy(), slope - ridge * theta
        signs = np.sign(theta) * ~unsigned
        _enter(slope, bound, signs)
        settled, bold = np.full(theta.shape, np.nan), True
        for turn in range(_MOST_TURNS * (theta.shape[1] + 5)):
            pull = slope - lasso * signs
            step = form.solve(hessian, unsigned | (signs != 0), ridge, pull)
            crossing = (theta + step) * signs < 0
            blocked = crossing.any(axis=1)
            i = blocked.nonzero()[0]
            if bold:  # the signs of a step longer than theta say little, as near a singular system
                bold = turn < _BOLD_TURNS and not (dot(step, step) > dot(theta, theta))[i].any()
            if bold:
                aimed = slope - form.times(hessian, step) - ridge * step
                done = ~(blocked | _enter(aimed, bound, signs))
                if len(i):
                    step[i] = -theta[i] * crossing[i]
                    aimed[i] = slope[i] - form.times(hessian[i], step[i]) - ridge[i] * step[i]
                slope, signs[crossing] = aimed, 0
            else:
                if len(i):
                    held = np.where(crossing[i], -theta[i], step[i])
                    gain = dot(held, pull[i] - (form.times(hessian[i], held) + ridge[i] * held) / 2)
                    given = theta[i], step[i], pull[i], crossing[i]
                    step[i], crossing[i] = _within_signs(*given, gain)
                    signs[crossing] = 0
                slope -= form.times(hessian, step) + ridge * step
                # Only rounding can lead back to the same signs.
                open_ = ~blocked & (signs != settled).any(axis=1)
                np.copyto(settled, signs, where=open_[:, None])
                entered = _enter(slope, bound, signs, open_[:, None], _NEW_COLUMNS, _GROWTH)
                done = ~(blocked | entered)
            theta = theta + step
            result[going[done]], gradient[going[done]] = theta[done], (slope + ridge * theta)[done]
            if done.all():
                break
            if done.any():
                state = going, hessian, theta, slope, signs, settled, lasso, ridge, unsigned, bound
                going, hessian, theta, slope, signs, settled, lasso, ridge, unsigned, bound = (
                    values[~done] for values in state
                )
        return result, gradient


def _enter(
    slope: Array,
    bound: Array,
    signs: Array,
    fits: Array | bool = True,
    least: int = _BOLD_COLUMNS,
    growth: float = 0,
) -> Array:
    """Give signs to some fits' unused columns that are too steep, and say which fits had any."""
    entering = (np.abs(slope) > bound) & (signs == 0) & fits
    found = entering.any(axis=1)
    # Of many, few would stay, so take the steepest.
    if slope.shape[1] > BATCHED_UP_TO and found.any():
        for i in np.flatnonzero(entering.sum(axis=1) > least):
            most = least + int(growth * np.count_nonzero(signs[i]))
            columns = entering[i].nonzero()[0]
            excess = np.abs(slope[i, columns]) / bound[i, columns]
            entering[i, columns[excess.argsort()[:-most]]] = False
    signs[entering] = np.sign(slope[entering])
    return found


def _within_signs(
    theta: Array, step: Array, pull: Array, crossing: Array, gain: Array
) -> tuple[Array, Array]:
    """Stop at the first zero, unless the `gain` from holding all that cross at zero is more.

    Returns the step, and the coefficients that it takes to zero.
    """
    reach = np.where(crossing, -theta / step, np.inf)
    length = reach.min(axis=1)
    hold = gain > (length - length**2 / 2) * dot(step, pull)
    dropped = np.where(hold[:, None], crossing, reach <= length[:, None])
    return np.where(dropped, -theta, step * np.where(hold, 1, length)[:, None]), dropped
