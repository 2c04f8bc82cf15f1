"""The fast path: Newton's method from a nearby solution, without safeguards.

Its answer stands only where the maximum is finite and unique, so that the start leaves no trace.
Everything else is handed back for a cold start.
"""

import numpy as np

from selreport.arrays import Array, part
from selreport.solver.inverse import invert
from selreport.solver.problem import Problem, times

_MOST_STEPS = 25
_ROUGH_ABOVE = 3e-6  # steps longer than this lose nothing by single precision
_ROUNDING = 2e-8  # of a row's eta and score in single precision, relative to 1 + |eta|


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
    matrix, count = problem.matrix, len(counts)
    if problem.family.is_least_squares:
        return _least_squares(problem, counts, start, axes)
    rough = problem.rough if problem.unitless else problem
    unit = 1 if problem.unitless else np.sqrt(np.mean(problem.eta(start[:1]) ** 2))
    stale_above = _stale_above(matrix.n, matrix.width)

    theta, size = np.broadcast_to(start, (count, matrix.width)).copy(), np.ones(count)
    if len(start) == len(shape) == 1 < count and axes is None:
        step = _shared_step(rough, counts, start, shape)
        theta += step
        size = matrix.norm(step) / unit

    # Each fit gets a Hessian of its own at least once, which shows whether its answer is unique.
    active = stale = np.arange(count)
    inverse, solved = np.empty((count, matrix.width, matrix.width)), np.zeros(count, dtype=bool)
    exact = rough is problem
    rounding, noise = _ROUNDING * (1 + matrix.norm(start[:1])[0]), np.empty(count)
    for turn in range(_MOST_STEPS):
        own_shape = shape if len(shape) == 1 else shape[active]
        here = problem if exact else rough
        at = theta[active].astype(here.matrix.dtype, copy=False)
        gradient, hessian = derivatives(here, counts, at, own_shape, stale, rough)
        going = np.ones(len(active), dtype=bool)
        if len(stale):
            inverse[stale], condition = invert(hessian, part(axes, active[stale]))
            going[stale] = condition < matrix.condition_limit
            # The part of the rounding that differs among the rows averages out over them.
            noise[active[stale]] = rounding * (1 + 10 * condition / np.sqrt(matrix.n))
        step = times(inverse, gradient)
        theta[active] = at + step

        before, size = size, matrix.norm(step) / unit
        shrinkage = size / (before + 1e-300)
        rate = 2 * shrinkage  # the factor by which the next step should be shorter
        rate[stale] = 3 * size[stale] + np.minimum(rate[stale] ** 2, 30 * size[stale])
        error = size * np.minimum(rate, 1)
        done = going & (error + (0 if exact else noise[active]) < tolerance)
        solved[active[done]] = True
        going &= ~done
        going &= (size < 1e-3) | ((shrinkage < 3) & (size < 10))
        if not going.all():
            if not going.any():
                break
            active, inverse, counts = active[going], inverse[going], counts[going]
            size, rate, error = size[going], rate[going], error[going]
        steerable = error > _ROUGH_ABOVE
        if turn < 3:
            steerable |= noise[active] < 0.7 * tolerance
        exact = rough is problem or 2 * int(np.count_nonzero(steerable)) <= len(active)
        stale = np.flatnonzero((rate > stale_above) & (error > 30 * tolerance))
    if axes is not None:  # rounding to single precision moved theta a little out of its subspace
        theta = times(axes, times(axes.transpose(0, 2, 1), theta))
    return theta, solved


def _least_squares(
    problem: Problem, counts: Array, start: Array, axes: Array | None
) -> tuple[Array, Array]:
    """Take the one Newton step that solves a least-squares problem."""
    matrix, residual = problem.matrix, problem.y - problem.eta(start)
    if problem.weights is not None:
        residual *= problem.weights
    inverse, condition = invert(matrix.gram(counts, problem.weights), axes)
    step = times(inverse, _weighted_gradient(problem, counts, residual))
    return start + step, (condition < matrix.condition_limit) & np.isfinite(step).all(axis=1)


def _shared_step(problem: Problem, counts: Array, start: Array, shape: Array) -> Array:
    """Step from the one start of all fits, whose residuals and Hessian they can share."""
    matrix = problem.matrix
    eta = problem.eta(start.astype(matrix.dtype))
    score, curvature = problem.family.derivatives(problem.y, eta, shape, problem.weights)
    typical = counts[:32].mean(axis=0, dtype=matrix.dtype)
    # Rows that these fits all leave out may be tested ones, whose curvature must not steer.
    inverse = invert(matrix.gram(curvature * typical), ridge=1e-6)[0]
    return _weighted_gradient(problem, counts, score) @ inverse[0]


def _weighted_gradient(problem: Problem, counts: Array, score: Array) -> Array:
    matrix = problem.matrix
    gradient = np.zeros((len(counts), matrix.width))
    for rows in matrix.tiles(len(counts)):
        weighted = counts[:, rows].astype(matrix.dtype)
        weighted *= score[:, rows]
        gradient += matrix.project(weighted, rows)
    return gradient


def _stale_above(n: int, width: int) -> float:
    """Return the rate of convergence at which a new Hessian costs less than the steps it saves."""
    hessian = n * (1 + width**2 / 120) + 1000 + 25 * width**2  # nanoseconds, roughly
    step = n * (1.5 + width / 20) + 200 + width**2
    return min(0.08 * hessian / step, 0.4)


def derivatives(
    problem: Problem,
    counts: Array,
    theta: Array,
    shape: Array,
    curved: Array,
    steering: Problem | None = None,
) -> tuple[Array, Array]:
    """Return every fit's gradient, and the Hessians of the fits `curved`, from `steering`."""
    matrix, family = problem.matrix, problem.family
    steer = (steering or problem).matrix
    theta, shape = theta.astype(matrix.dtype), shape.astype(matrix.dtype)
    gradient = np.zeros((len(counts), matrix.width))
    curvatures = np.empty((len(curved), matrix.n), dtype=steer.dtype)
    which = slice(None) if len(curved) == len(counts) else curved
    for rows in matrix.tiles(len(counts)):
        y, weights, eta = problem.y[rows], part(problem.weights, rows), problem.eta(theta, rows)
        times_in = counts[:, rows].astype(matrix.dtype)
        if len(curved):
            score, curvature = family.derivatives(y, eta, shape, weights)
            np.multiply(curvature[which], times_in[which], out=curvatures[:, rows])
        else:
            score = family.score(y, eta, shape, weights)
        if not family.unbounded and not (valid := family.valid(eta)).all():
            score = np.where(valid, score, np.where(times_in > 0, np.nan, 0))
        times_in *= score
        gradient += matrix.project(times_in, rows)
    return gradient, steer.gram(curvatures) if len(curved) else curvatures
