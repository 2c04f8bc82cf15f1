"""Newton's method with step halving, for a batch of fits that each go at their own pace."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from selreport.arrays import Array, dot, part
from selreport.solver.batch import Batch, PerFit
from selreport.solver.inverse import is_definite
from selreport.solver.problem import Problem, Status, times

MOST_STEPS = 300
MOST_HALVINGS = 40  # by then a step has lost 12 of its 16 digits
SUM_ROUNDING = 1e-11  # the relative error of a misfit summed over many rows

# The Newton decrement is twice the gain in log-likelihood that is left, times the dispersion.
DECREMENT = 1e-8  # one more step squares it, which leaves only rounding
_SCORING_DECREMENT = 1e-12  # Fisher scoring converges linearly, so it must go further
_STUCK_DECREMENT = 1e-4  # enough where rounding lets no step succeed

# Fisher scoring is the safer far from the top, and Newton's method the quicker near it.
_SCORING_STEPS = 6
_NEAR = 0.01  # the share of the misfit that is left to gain

# On a far climb:
_TOO_SHORT = 1.24  # a step's gain over its promise, which down an exponential wall is 2 - 2 / e
_REFLECTED = 0.1  # the share of a row's negative curvature that counts as positive

# Near a finite maximum the steps shrink fast. Toward one at infinity they do not.
_SLOW_SHRINKAGE = 0.1  # of a step's sum of squares in eta, from one step to the next
_LONG_MOVE = 1e-4  # a sum of squares in eta too large to be rounding
_FLAT = 1e-13  # the relative curvature along a step, below which rounding would steer it

# Relative to the sum of squares of the standardised response:
_EXACT_FIT = 1e-20  # the misfit that an error of 1e-10 in eta leaves
_TERM_ROUNDING = 1e-16  # the rounding in the terms of the misfit
_DIVERGING_SCALE = 1e-2  # stands in for a deviance that divergence takes to zero

# Relative to the largest curvature:
_FIRST_RIDGE, _LAST_RIDGE, _RIDGE_GROWTH = 1e-14, 1e-6, 100


@dataclass
class Ascent(PerFit):
    """The state of the fits that are still climbing."""

    theta: Array  # the last point accepted
    misfit: Array


State = TypeVar("State", bound=Ascent)


@dataclass
class _Climb(Ascent):
    step: Array  # the next step to try
    decrement: Array
    move: Array  # the step's sum of squares in eta
    diverging: Array
    halvings: Array
    scoring: Array  # whether to use the expected information next
    ridge: Array
    stride: Array  # the multiple of Newton's step that a far climb takes


def climb(
    problem: Problem, batch: Batch, start: Array, far: bool = False
) -> tuple[Array, Array, Array]:
    """Climb from `start` to the nearest peak, which must not be on the domain's edge.

    With `far`, for a GLM whose start is no estimate at all, the steps suit steep walls and
    regions that are not concave, where Fisher scoring would overshoot or crawl.

    Returns
    -------
    theta : (B, r) array
    status, misfit : (B,) arrays
    """
    count = len(start)
    state = _Climb(
        theta=start.copy(),
        step=np.zeros(start.shape),
        misfit=np.full(count, np.inf),
        decrement=np.full(count, np.inf),
        move=np.full(count, np.inf),
        diverging=np.zeros(count, dtype=bool),
        halvings=np.zeros(count, dtype=int),
        scoring=np.ones(count, dtype=bool),
        ridge=np.full(count, _FIRST_RIDGE),
        stride=np.ones(count),
    )
    return iterate(lambda some, s, turn: _advance(problem, some, s, turn, far), batch, state)


def iterate(
    advance: Callable[[Batch, State, int], tuple[Array, Array]], batch: Batch, state: State
) -> tuple[Array, Array, Array]:
    """Advance the fits until each has ended, and return theta, the status and the misfit.

    `advance` takes one step in place, and returns which fits have ended, and with what status.
    """
    theta, misfit, going = state.theta.copy(), state.misfit.copy(), np.arange(len(state.theta))
    status = np.full(len(going), Status.NOT_CONVERGED, dtype=np.int8)
    for turn in range(MOST_STEPS):
        ended, outcome = advance(batch, state, turn)
        if ended.any() or turn == MOST_STEPS - 1:
            theta[going], misfit[going] = state.theta, state.misfit
            status[going[ended]] = outcome[ended]
            if ended.all():
                break
            batch, state, going = batch[~ended], state[~ended], going[~ended]
    theta[status == Status.FAILED] = np.nan
    return theta, status, misfit


def dispersion_of(problem: Problem, batch: Batch, misfit: Array, least: Array | float) -> Any:
    """Return the unit of each fit's misfit, taken to be at least `least` of the response's size."""
    if not problem.has_scale:
        return 1.0
    return np.where(batch.size > 0, (np.abs(misfit) + least * batch.size) / batch.rows, 1)


def is_no_worse(batch: Batch, trial: Array, misfit: Array) -> Array:
    """Return where `trial` is finite, and exceeds `misfit` by no more than rounding."""
    rounding = SUM_ROUNDING * np.abs(misfit) + _TERM_ROUNDING * batch.size
    return np.isfinite(trial) & (trial <= misfit + rounding)


def _advance(
    problem: Problem, batch: Batch, s: _Climb, turn: int, far: bool
) -> tuple[Array, Array]:
    """Try each fit's step, and choose its next; return which fits have ended, and how."""
    accepted, gradient, hessian = (_try_far if far else _try)(problem, batch, s)
    uphill = _aim(problem, batch, s, accepted, gradient, hessian)
    converged, stuck = _stopping_rule(problem, batch, s, uphill, hessian)
    near = (turn >= _SCORING_STEPS) | (s.decrement < _NEAR * np.abs(s.misfit))
    s.scoring = ~near | (accepted & ~uphill)
    if far:  # no step goes much farther than theta is long, as the means would only overflow
        longest = (1 + problem.norm(s.theta)) / problem.norm(s.step)
        s.step *= np.where(uphill & ~converged, np.minimum(s.stride, longest), 1)[:, None]

    failed = np.isinf(s.misfit)
    ended = converged | stuck | failed
    if not ended.any():
        return ended, ended
    s.theta += np.where((converged & uphill & ~s.diverging)[:, None], s.step, 0)
    outcome = np.where(s.diverging & batch.separable, Status.SEPARATED, Status.CONVERGED)
    outcome[~converged] = Status.NOT_CONVERGED
    outcome[failed] = Status.FAILED
    return ended, outcome


def _try(problem: Problem, batch: Batch, s: _Climb) -> tuple[Array, Array, Array]:
    """Return which steps were taken, and the gradient and the information at their ends."""
    trial, gradient, hessian = problem.derivatives(
        s.theta + s.step, batch.counts, batch.shape, expected=s.scoring, with_misfit=True
    )
    return _accept_or_halve(batch, s, trial), gradient, hessian


def _try_far(problem: Problem, batch: Batch, s: _Climb) -> tuple[Array, Array, Array]:
    """Do as `_try`, with the observed information, made definite where it is not."""
    trial, gradient, curvatures = problem.sum_rows(
        s.theta + s.step, batch.counts, batch.shape, with_misfit=True
    )
    s.stride = np.where(s.misfit - trial > _TOO_SHORT * s.decrement, 2 * s.stride, 1)
    accepted = _accept_or_halve(batch, s, trial)
    s.step /= 2  # a second time, as these steps miss by more
    hessian, s.scoring = batch.gram.copy(), np.zeros_like(accepted)
    if len(i := np.flatnonzero(accepted)):
        hessian[i] = problem.matrix.gram(curvatures[i])
        s.scoring[i] = ~is_definite(hessian[i], part(batch.axes, i), batch.pinned[i])
    if s.scoring.any():
        bent = curvatures[s.scoring]
        hessian[s.scoring] = problem.matrix.gram(np.maximum(bent, -_REFLECTED * bent))
    return accepted, gradient, hessian


def _accept_or_halve(batch: Batch, s: _Climb, trial: Array) -> Array:
    """Take the steps that do no harm, and halve the others; return which were taken."""
    accepted = is_no_worse(batch, trial, s.misfit)
    s.theta += np.where(accepted[:, None], s.step, 0)
    s.misfit = np.where(accepted, trial, s.misfit)
    s.step = s.step / 2 * ~accepted[:, None]
    s.halvings = (s.halvings + 1) * ~accepted
    return accepted


def _aim(
    problem: Problem, batch: Batch, s: _Climb, accepted: Array, gradient: Array, hessian: Array
) -> Array:
    """Give the fits that moved their Newton steps, and return which of those point uphill."""
    newton = batch.solve(hessian, gradient, s.ridge[:, None])
    decrement = dot(gradient, newton)
    uphill = accepted & (decrement >= 0)
    s.step = np.where(uphill[:, None], newton, s.step)
    s.decrement = np.where(uphill, decrement, s.decrement)
    # The expected information points downhill only by rounding, which a larger ridge outweighs.
    s.ridge[accepted & ~uphill & s.scoring] *= _RIDGE_GROWTH

    before, s.move = s.move, np.where(uphill, dot(times(batch.gram, s.step), s.step), s.move)
    unit = 1 if problem.unitless else dot(times(batch.gram, s.theta), s.theta) / batch.rows
    s.diverging = (s.move > _SLOW_SHRINKAGE * before) & (s.move > _LONG_MOVE * unit)
    return uphill


def _stopping_rule(
    problem: Problem, batch: Batch, s: _Climb, uphill: Array, hessian: Array
) -> tuple[Array, Array]:
    """Return which fits have nothing left to gain, and which can find no step."""
    separating = s.diverging & batch.separable
    least = np.where(separating, _DIVERGING_SCALE, _EXACT_FIT * batch.rows)
    dispersion = dispersion_of(problem, batch, s.misfit, least)
    enough = np.where(separating | ~(s.scoring | s.diverging), DECREMENT, _SCORING_DECREMENT)
    flat = _FLAT * s.move * np.einsum("bii->b", hessian) / np.einsum("bii->b", batch.gram)
    stuck = (s.halvings > MOST_HALVINGS) | (s.ridge > _LAST_RIDGE)
    converged = uphill & (s.decrement <= enough * dispersion + flat)
    return converged | (stuck & (s.decrement < _STUCK_DECREMENT * dispersion)), stuck
