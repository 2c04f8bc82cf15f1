"""The fast path: Newton's method from a nearby solution, without safeguards.

Its answer stands only where the maximum is finite and unique, so that the start leaves no trace.
Everything else is handed back for a cold start.
"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import ALL, Array, part, pieces
from selreport.solver.costs import shapes_at_once
from selreport.solver.inverse import invert
from selreport.solver.iteration import WarmSteps, iterate
from selreport.solver.problem import NO_FITS, Problem, Status, times

# A fit is handed back when its steps, as root mean squares in eta, show that it started far away.
_MOST_STEPS = 25
_LONGEST, _MOST_GROWTH = 10, 3  # of a step, and of its ratio to the one before
_SHORT = 1e-3  # below which a step may grow by rounding alone

# The ratio of the next step to the last, with a margin of safety:
_LINEAR = 2  # times the last such ratio, under an old Hessian
_QUADRATIC, _MOST_QUADRATIC = 3, 30  # times the last step, under a new one
_STALE = 0.4  # from which a new Hessian costs less than the steps that it saves
_STALE_IF_CHEAP, _NARROW = 0.1, 16  # on so few columns it adds little to a pass in double precision

_FLOAT32_ABOVE = 3e-6  # steps longer than this lose nothing by single precision
_ROUNDING = 2e-8  # of a row's eta and score in single precision, relative to 1 + |eta|
_NOISE_GAIN = 10  # a margin on how far the condition number magnifies that rounding
_NOISE_SHARE = 0.7  # of the tolerance: with less rounding, single precision may also finish
_FLOAT32_TURNS = 3  # after which rounding is presumably what keeps it from finishing

_TYPICAL_OF = 32  # fits, whose mean counts are near enough to those of all
_ROUGH_TURNS = 2  # each of which gains about two digits on many rows
_SHARED_REACH = 1  # in eta: beyond it, the Hessian at the start is no guide
_SHARED_RIDGE = 1e-6  # above single precision's rounding, as those rows may be of low rank


def refine(
    problem: Problem,
    counts: Array,
    start: Array,
    shape: Array,
    axes: Array | None,
    tolerance: float,
) -> tuple[Array, Array]:
    """Solve a batch of fits from a start near their solutions.

    Parameters
    ----------
    problem : Problem
    counts : (B, n) array
    start : (B, r) or (1, r) array
    shape : (B, 1) or (1, 1) array
    axes : (B, r, q) array or None
        The subspace of each fit, which holds its start.
    tolerance : float
        The root mean square error allowed in eta.

    Returns
    -------
    theta : (B, r) array
    solved : (B,) array of bool
    """
    if problem.is_quadratic:
        _, gradient, hessian = problem.derivatives(start, counts, shape)
        inverse, condition = invert(hessian, axes)
        step = times(inverse, gradient)
        return start + step, (condition < problem.matrix.condition_limit) & np.isfinite(step).all(
            axis=1
        )
    theta, status = iterate(_Refits(problem, counts, start, shape, axes, tolerance), _MOST_STEPS)
    if axes is not None:  # rounding to single precision moved theta a little out of its subspace
        theta = times(axes, times(axes.transpose(0, 2, 1), theta))
    return theta, status == Status.CONVERGED


@dataclass
class _Refits(WarmSteps):
    """Whole steps, by a Hessian that is kept until it slows them, in single precision at first."""

    def __post_init__(self) -> None:
        problem, counts, start, shape = self.problem, self.counts, self.theta, self.shape
        count, width = len(counts), start.shape[1]
        self.unit = 1 if problem.unitless else np.sqrt(np.mean(problem.eta(start[:1]) ** 2))
        self.rounding = _ROUNDING * (1 + problem.norm(start[:1])[0])
        self.theta, self.size = np.broadcast_to(start, (count, width)).copy(), np.ones(count)
        if len(start) == len(shape) == 1 < count and self.axes is None:
            step = shared_step(problem.float32, counts, start, shape)
            self.theta += step
            self.size = problem.norm(step) / self.unit
        # Each fit gets a Hessian of its own at least once, to show that its answer is unique.
        self.rate, self.inverse = np.ones(count), np.empty((count, width, width))
        cheap = width <= _NARROW and problem.float32 is problem
        self.limit = _STALE_IF_CHEAP if cheap else _STALE
        self.noise = np.empty(count)  # the error that single precision leaves

    def aim(self, turn: int) -> tuple[Array, float]:
        """Find the steps, and return the error in eta that they should leave."""
        problem, count, exact = self.problem, len(self.theta), self._needs_double(turn)
        here, stale = problem if exact else problem.float32, np.flatnonzero(self.rate > self.limit)
        self.theta = self.theta.astype(here.matrix.dtype, copy=False)
        curved = ALL if len(stale) == count else stale
        _, gradient, hessian = here.derivatives(
            self.theta, self.counts, self.shape, curved, float32_hessian=exact
        )
        sound = np.ones(count, dtype=bool)
        if len(stale):
            self.inverse[stale], condition = invert(hessian, part(self.axes, stale))
            sound[stale] = condition < problem.matrix.condition_limit
            # The part of the rounding that differs among the rows averages out over them.
            gain = _NOISE_GAIN * condition / np.sqrt(problem.matrix.n)
            self.noise[stale] = self.rounding * (1 + gain)
        self.step = times(self.inverse, gradient)

        size = problem.norm(self.step) / self.unit
        shrinkage = size / (self.size + np.finfo(float).tiny)
        sound &= (size < _SHORT) | ((shrinkage < _MOST_GROWTH) & (size < _LONGEST))
        self.size, self.rate = size, _rate(size, shrinkage, stale)
        self.error = size * np.minimum(self.rate, 1)
        return np.where(sound, self.error + (0 if exact else self.noise), np.nan), self.tolerance

    def _needs_double(self, turn: int) -> bool:
        """Say whether single precision can neither steer nor finish most of the fits."""
        if self.problem.float32 is self.problem:
            return True
        if not turn:  # a shared step leaves about its square, which on many rows is very little
            nearly_there = self.size.mean() ** 2 < _QUADRATIC * _FLOAT32_ABOVE
            return bool(nearly_there and self.tolerance < self.rounding)
        steerable = self.error > np.maximum(_FLOAT32_ABOVE, self.noise)
        if turn <= _FLOAT32_TURNS:
            steerable |= self.noise < _NOISE_SHARE * self.tolerance
        return 2 * int(np.count_nonzero(steerable)) <= len(steerable)


def _rate(size: Array, shrinkage: Array, fresh: Array) -> Array:
    """Return a cautious guess at the ratio of each fit's next step to its last."""
    rate = _LINEAR * shrinkage
    size = size[fresh]
    rate[fresh] = _QUADRATIC * size + np.minimum(rate[fresh] ** 2, _MOST_QUADRATIC * size)
    return rate


def shared_step(problem: Problem, counts: Array, start: Array, shape: Array) -> Array:
    """Step from the one start of all fits, whose residuals and Hessian they can share."""
    inverse = _shared_inverse(problem, counts, start, shape)
    return problem.derivatives(start, counts, shape, NO_FITS).gradient @ inverse


def approach(
    problem: Problem, counts: Array, start: Array, shape: Array, inverse: Array | None = None
) -> tuple[Array, Array]:
    """Move many fits' means and free shapes from their starts, by rough steps in turn.

    Exact turns cost several times as much, and after these one is mostly enough. Without the
    (B, r, r) `inverse` of each fit's information, all have one start and share its Hessian.
    """
    problem, count, family = problem.float32, len(counts), problem.family
    if inverse is None:
        inverse = _shared_inverse(problem, counts, start, shape)
    batches = list(pieces(count, shapes_at_once(problem.matrix.n)))
    steps = [
        family.distribution.shape_steps(problem.y, problem.weights, counts[i]) for i in batches
    ]
    theta, shapes = start, shape
    for _ in range(_ROUGH_TURNS):
        theta = theta + times(inverse, problem.derivatives(theta, counts, shapes, NO_FITS).gradient)
        shapes = np.broadcast_to(shapes, (count, 1)).copy()
        for some, nearer in zip(batches, steps, strict=True):
            mu = family.link.inverse(problem.eta(theta[some].astype(problem.matrix.dtype)))
            shapes[some] = nearer(mu, shapes[some])
    astray = ~(problem.norm(theta - start) < _SHARED_REACH)[:, None]
    return np.where(astray, start, theta), np.where(astray, shape, shapes)


def _shared_inverse(problem: Problem, counts: Array, start: Array, shape: Array) -> Array:
    # Rows that these fits all leave out may be tested ones, whose curvature must not steer.
    typical = counts[:_TYPICAL_OF].mean(axis=0, dtype=problem.matrix.dtype, keepdims=True)
    return invert(problem.derivatives(start, typical, shape).hessian, ridge=_SHARED_RIDGE)[0][0]
