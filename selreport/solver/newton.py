"""The safe steps: Newton's method with step halving, from any start. It can tell separation."""

from typing import Any

import numpy as np

from selreport.arrays import Array, Rows, dot, part
from selreport.solver.batch import Batch
from selreport.solver.inverse import is_definite
from selreport.solver.iteration import GuardedSteps, iterate
from selreport.solver.problem import Problem, Status, times

MOST_STEPS = 300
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


def climb(
    problem: Problem, batch: Batch, start: Array, far: bool = False, steps: int = MOST_STEPS
) -> tuple[Array, Array, Array]:
    """Climb from `start` to the nearest peak, which must not be on the domain's edge.

    With `far`, for a GLM whose start is no estimate at all, the steps suit steep walls and
    regions that are not concave, where Fisher scoring would overshoot or crawl.

    Returns
    -------
    theta : (B, r) array
    status, misfit : (B,) arrays
    """
    theta, status, misfit = iterate((_FarClimb if far else Climb)(problem, batch, start), steps)
    return theta, status, misfit


def dispersion_of(problem: Problem, batch: Batch, misfit: Array, least: Array | float) -> Any:
    """Return the unit of each fit's misfit, taken to be at least `least` of the response's size."""
    if not problem.has_scale:
        return 1.0
    return np.where(batch.size > 0, (np.abs(misfit) + least * batch.size) / batch.rows, 1)


def reflected(curvatures: Array) -> Array:
    """Return the rows' curvatures with the negative ones made slightly positive."""
    return np.maximum(curvatures, -_REFLECTED * curvatures)


def is_no_worse(trial: Array, misfit: Array, size: Array | float) -> Array:
    """Return where `trial` is finite, and exceeds `misfit` by no more than rounding."""
    rounding = SUM_ROUNDING * np.abs(misfit) + _TERM_ROUNDING * size
    return np.isfinite(trial) & (trial <= misfit + rounding)


class Climb(GuardedSteps):
    """Steps that never raise the misfit, by the expected information until the top is near."""

    def __init__(self, problem: Problem, batch: Batch, start: Array) -> None:
        self.problem, self.batch, count = problem, batch, len(start)
        self.theta, self.step = start, np.zeros(start.shape)
        self.misfit, self.decrement = np.full((2, count), np.inf)
        self.move = np.full(count, np.inf)  # the step's sum of squares in eta
        self.scoring = np.ones(count, dtype=bool)  # whether the information is the expected
        self.ridge = np.full(count, _FIRST_RIDGE)
        self.advance()

    def aim(self, turn: int) -> tuple[Array, Array]:
        """Find Newton's steps, and return their decrements."""
        problem, batch, theta = self.problem, self.batch, self.theta
        step = batch.solve(self.hessian, self.gradient, self.ridge[:, None])
        decrement = dot(self.gradient, step)
        self.uphill = uphill = self.taken & (decrement >= 0)
        self.step = np.where(uphill[:, None], step, self.step * ~self.taken[:, None])
        self.decrement = np.where(uphill, decrement, self.decrement)
        # The expected information points downhill only by rounding, which a larger ridge outweighs.
        self.ridge[self.taken & ~uphill & self.scoring] *= _RIDGE_GROWTH
        self.stuck = self.stuck | (self.ridge > _LAST_RIDGE)

        move = np.where(uphill, dot(times(batch.gram, step), step), self.move)
        unit = 1 if problem.unitless else dot(times(batch.gram, theta), theta) / batch.rows
        self.diverging = (move > _SLOW_SHRINKAGE * self.move) & (move > _LONG_MOVE * unit)
        self.short = move < unit  # on a plateau, a step that promises nothing may go anywhere
        self.move, allowed = move, self._enough(move)
        near = (turn >= _SCORING_STEPS) | (self.decrement < _NEAR * np.abs(self.misfit))
        self.scoring = ~near | (self.taken & ~uphill)
        error = np.where(uphill | self.stuck, self.decrement, np.inf)
        return np.where(np.isinf(self.misfit), np.nan, error), allowed

    def attempt(self, some: Rows, share: Array) -> Array:
        """Take the steps that do no harm, and keep the derivatives at their ends."""
        theta, batch = self.theta + share[:, None] * self.step, self.batch
        misfit, self.gradient, self.hessian = self.problem.derivatives(
            theta, batch.counts, batch.shape, expected=self.scoring, with_misfit=True
        )
        return self._take(theta, misfit)

    def finish(self, some: Rows, status: Array) -> tuple[Array, Array, Array]:
        """Return theta, the status and the misfit."""
        converged, diverging = status == Status.CONVERGED, self.diverging[some]
        last = converged & self.uphill[some] & ~diverging & self.short[some]
        theta = self.theta[some] + np.where(last[:, None], self.step[some], 0)
        status[converged & diverging & self.batch.separable[some]] = Status.SEPARATED
        failed = np.isinf(misfit := self.misfit[some])
        theta[failed], status[failed] = np.nan, Status.FAILED
        return theta, status, misfit

    def _enough(self, move: Array) -> Array:
        """Return the decrement at which each fit has nothing left to gain."""
        batch, separating = self.batch, self.diverging & self.batch.separable
        least = np.where(separating, _DIVERGING_SCALE, _EXACT_FIT * batch.rows)
        quadratic = separating | ~(self.scoring | self.diverging)
        enough = np.where(quadratic, DECREMENT, _SCORING_DECREMENT)
        dispersion = dispersion_of(self.problem, batch, self.misfit, least)
        flat = _FLAT * move * np.einsum("bii->b", self.hessian) / np.einsum("bii->b", batch.gram)
        flat = np.where(self.taken, flat, 0)  # a refused step's Hessian may be infinite
        return np.where(self.stuck, _STUCK_DECREMENT * dispersion, enough * dispersion + flat)

    def _take(self, theta: Array, misfit: Array) -> Array:
        taken = is_no_worse(misfit, self.misfit, self.batch.size)
        self.theta = np.where(taken[:, None], theta, self.theta)
        self.misfit = np.where(taken, misfit, self.misfit)
        return taken


class _FarClimb(Climb):
    """Steps by the observed information, made definite where it is not, and stretched if short."""

    def __init__(self, problem: Problem, batch: Batch, start: Array) -> None:
        self.stride = np.ones(len(start))  # the multiple of Newton's step to take
        super().__init__(problem, batch, start)

    def attempt(self, some: Rows, share: Array) -> Array:
        """Try steps that go little farther than theta is long, as the means would overflow."""
        problem, batch = self.problem, self.batch
        longest = (1 + problem.norm(self.theta)) / problem.norm(self.step)
        self.step *= np.where(self.taken, np.fmin(self.stride, longest), 1)[:, None]
        theta = self.theta + share[:, None] ** 2 * self.step  # as these steps miss by more
        misfit, self.gradient, curvatures = problem.sum_rows(
            theta, batch.counts, batch.shape, with_misfit=True
        )
        short = self.misfit - misfit > _TOO_SHORT * self.decrement
        self.stride, taken = np.where(short, 2 * self.stride, 1), self._take(theta, misfit)
        self.hessian, self.scoring = batch.gram.copy(), np.zeros_like(taken)
        if len(i := np.flatnonzero(taken)):
            self.hessian[i] = problem.matrix.gram(curvatures[i])
            self.scoring[i] = ~is_definite(self.hessian[i], part(batch.axes, i), batch.pinned[i])
        if len(bent := curvatures[self.scoring]):
            self.hessian[self.scoring] = problem.matrix.gram(reflected(bent))
        return taken
