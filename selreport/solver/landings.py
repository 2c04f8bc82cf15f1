"""Starts at which a Tweedie zero's mean has just been brought down to the edge.

The zero's likelihood rises into the edge with an infinite slope. So every zero that can lie there
has a peak of its own, whose basin is too narrow for any other start to hit.
"""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Array, dot, total
from selreport.solver.batch import Batch, on_training
from selreport.solver.edge import held_at_zero
from selreport.solver.inverse import invert
from selreport.solver.problem import Problem, times
from selreport.solver.starts import design_rows, is_valid

_ROWS = 4  # zeros to try, for each row that may leave the edge and for none
_MOST_RELEASED = 4  # such rows
_HOPEFUL = 0.2  # of the cost to the other rows, by a quadratic forecast, that a zero must gain
_STIFF = 1e8  # times the others' information, for a row that is to stay on the edge
_DETOURS, _DETOUR = 8, 0.8  # tries at a way down, and the share of a row's variance that each takes
_LEFT = 0.01  # of the average mean
_INWARD = 1e-4  # of the way to a safe point: clear of the edge, but well within the basin


def landings(
    problem: Problem, batch: Batch, theta: Array, safe: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield some fits and their starts, given their peaks and a point well inside the edge."""
    matrix, family, fit = problem.matrix, problem.family, np.arange(len(theta))
    held = held_at_zero(problem, problem.eta(theta), batch.counts, batch.shape)
    assert held is not None
    theta = theta + _INWARD * (safe - theta)
    eta, free = problem.eta(theta), batch.counts * ~held
    information = on_training(family.information(eta, batch.shape, problem.weights), free)
    worth = on_training(family.deviance(problem.y, eta, batch.shape, problem.weights), free)
    typical = np.nanmedian(np.where(free > 0, information, np.nan), axis=1, keepdims=True)
    worth, stiff = worth * (problem.y == 0), _STIFF * typical
    number = held.cumsum(axis=1) * held
    for released in range(min(number.max(), _MOST_RELEASED) + 1):
        staying = held & (number != released)
        gram = matrix.gram(information * (problem.y > 0) + stiff * staying)
        inverse = invert(gram, batch.axes, pinned=batch.pinned)[0]
        promise = np.nan_to_num(worth * matrix.quadratic(inverse) / eta**2)
        promise[number.max(axis=1) < released] = 0
        moving = (batch.counts > 0) & ~staying
        for row in np.argsort(-promise, axis=1, kind="stable").T[:_ROWS]:
            if len(i := np.flatnonzero(promise[fit, row] > _HOPEFUL)):
                step = _down_to_edge(problem, eta[i], moving[i], inverse[i], row[i])
                start = (1 - _INWARD) * (theta[i] + step) + _INWARD * safe[i]
                # Where the rows that stay leave no freedom, a step only takes every mean to zero.
                left = total(problem.eta(start), free[i]) / total(eta[i], free[i])
                if (good := is_valid(problem, batch.counts[i], start) & (left > _LEFT)).any():
                    yield i[good], start[good]


def _down_to_edge(problem: Problem, eta: Array, moving: Array, inverse: Array, row: Array) -> Array:
    """Return the cheapest steps that lower a row until some zero is on the edge, or else NaN."""
    matrix, steps = problem.matrix, np.full(inverse.shape[:2], np.nan)
    z = design_rows(problem, row)
    for _ in range(_DETOURS):
        step = -times(inverse, z)
        closing = np.where(moving, -matrix.predictor(step) / eta, 0)
        first = closing.argmax(axis=1)
        new = (problem.y[first] == 0) & np.isnan(steps[:, 0])
        steps[new] = (step / closing.max(axis=1, keepdims=True))[new]
        if np.isfinite(steps).all():
            break
        # An amount is in the way, so it is given more weight.
        lever = times(inverse, blocking := design_rows(problem, first))
        shrink = _DETOUR / dot(lever, blocking)
        inverse = inverse - shrink[:, None, None] * lever[:, None] * lever[..., None]
    return steps
