"""The fast path: Newton's method from a nearby solution, without safeguards.

Its answer stands only where the maximum is finite and unique, so that the start leaves no trace.
Everything else is handed back for a cold start.
"""

import numpy as np

from selreport.arrays import Array
from selreport.solver.problem import Problem, invert, part, times

_MOST_STEPS = 25
_ROUGH_ABOVE = 3e-6  # steps longer than this lose nothing by single precision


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
    one_step = problem.family.is_least_squares
    rough = problem.roughened() if problem.unitless else problem
    unit = 1 if problem.unitless else np.sqrt(np.mean(problem.eta(start[:1]) ** 2))
    stale_above = _stale_above(matrix.n, matrix.width)

    gradient, hessian = _derivatives(rough, counts, start, shape, np.arange(count))
    inverse, condition = invert(hessian, axes, 1e-16 if rough is problem else 1e-9)
    step = times(inverse, gradient)
    theta, solved = start + step, np.zeros(count, dtype=bool)
    going = condition < matrix.condition_limit
    if one_step:
        return theta, going & np.isfinite(step).all(axis=1)

    active = np.arange(count)
    size = matrix.norm(step) / unit
    rate = np.minimum(size, 1)  # the factor by which the next step should be shorter
    for _ in range(_MOST_STEPS):
        going &= size < 10
        if not going.all():
            active, size, rate, inverse = active[going], size[going], rate[going], inverse[going]
            counts = counts[going]
        if not len(active):
            break
        exact = rough is problem or 2 * np.count_nonzero(size * rate > _ROUGH_ABOVE) <= len(active)
        stale = np.flatnonzero((rate > stale_above) & (size * rate > 30 * tolerance))
        gradient, hessian = _derivatives(
            problem if exact else rough,
            counts,
            theta[active],
            shape if len(shape) == 1 else shape[active],
            stale,
            rough,
        )
        going = np.ones(len(active), dtype=bool)
        if len(stale):
            inverse[stale], condition = invert(hessian, part(axes, active[stale]))
            going[stale] = condition < matrix.condition_limit
        step = times(inverse, gradient)
        theta[active] += step
        before, size = size, matrix.norm(step) / unit
        shrinkage = size / (before + 1e-300)
        rate = np.minimum(2 * shrinkage, 1)
        rate[stale] = np.minimum(shrinkage[stale] ** 2 * 4 + size[stale], 1)
        if exact:
            done = going & (size * rate < tolerance)
            solved[active[done]] = True
            going &= ~done
        going &= (shrinkage < 1.5) | (size < 1e-3)
    return theta, solved


def _stale_above(n: int, width: int) -> float:
    """Return the rate of convergence at which a new Hessian costs less than the steps it saves."""
    hessian = n * (1 + width**2 / 120) + 1000 + 25 * width**2  # nanoseconds, roughly
    step = n * (1.5 + width / 20) + 200 + width**2
    return min(0.03 * hessian / step, 0.25)


def _derivatives(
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

    if len(theta) == len(shape) == 1 and len(curved) == len(counts) > 1:  # all share one eta
        score, curvature = family.derivatives(problem.y, problem.eta(theta), shape, problem.weights)
        for rows in matrix.tiles(len(counts)):
            gradient += matrix.project(counts[:, rows] * score[:, rows], rows)
        return gradient, matrix.gram(counts, np.broadcast_to(curvature, score.shape)[0])

    curvatures = np.empty((len(curved), matrix.n), dtype=steer.dtype)
    which = slice(None) if len(curved) == len(counts) else curved
    for rows in matrix.tiles(len(counts)):
        y, weights, eta = problem.y[rows], part(problem.weights, rows), problem.eta(theta, rows)
        times_in = counts[:, rows].astype(matrix.dtype)
        if len(curved):
            score, curvature = family.derivatives(y, eta, shape, weights)
            curvature = np.broadcast_to(curvature, times_in.shape)
            np.multiply(curvature[which], times_in[which], out=curvatures[:, rows])
        else:
            score = family.score(y, eta, shape, weights)
        if not family.unbounded and not (valid := family.valid(eta)).all():
            score = np.where(valid, score, np.where(times_in > 0, np.nan, 0))
        times_in *= score
        gradient += matrix.project(times_in, rows)
    return gradient, steer.gram(curvatures) if len(curved) else curvatures
