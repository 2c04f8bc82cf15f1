"""The safe path: Newton's method with step halving, from a start made of training rows alone.

The start, the steps and the stopping rule are all unchanged by a change of basis and by anything
in a held-out row. So the result is too, even where no finite or no unique maximum exists.
"""

import numpy as np

from selreport.arrays import Array
from selreport.solver.basis import Span, axes_of
from selreport.solver.inverse import invert
from selreport.solver.problem import Problem, Status, dot, part, times, total
from selreport.solver.undetermined import least_norm, pin_undetermined

MOST_STEPS = 300
_DECREMENT = 1e-8  # twice the gain in log-likelihood that is left, before one last step
_FLAT = 1e-13  # the mean curvature along a step, below which rounding would steer it
_MOST_HALVINGS = 40


def solve_cold(
    problem: Problem, counts: Array, shape: Array, span: Span | None
) -> tuple[Array, Array, Array]:
    """Solve a batch of fits with no help from any other.

    Parameters
    ----------
    problem : Problem
    counts : (B, n) array
    shape : (B, 1) array
    span : Span or None

    Returns
    -------
    theta : (B, r) array
    status, rank : (B,) arrays
    """
    axes = axes_of(span)
    gram = problem.matrix.gram(counts)
    inverse, condition = invert(gram, axes)
    rank = np.full(len(counts), problem.matrix.width) if span is None else span.live.sum(axis=1)
    doubtful = np.flatnonzero(~(condition < 1e10))
    pinned = np.zeros((len(counts), gram.shape[1] if axes is None else axes.shape[2]), dtype=bool)
    if len(doubtful):
        pinned[doubtful], inverse[doubtful], null = pin_undetermined(
            gram[doubtful], part(axes, doubtful)
        )

    start = _start(problem, counts, inverse)
    theta, status = _newton(problem, counts, start, shape, axes, pinned, gram)
    if len(doubtful):
        theta[doubtful] = least_norm(
            problem, theta[doubtful], null, counts[doubtful], gram[doubtful], part(span, doubtful)
        )
    return theta, status, rank - pinned.sum(axis=1)


def _start(problem: Problem, counts: Array, inverse_gram: Array) -> Array:
    """Regress the link of y, shrunk toward its training mean, until all means are valid."""
    family, y = problem.family, problem.y
    weights = counts * (1.0 if problem.weights is None else problem.weights)
    size = weights.sum(axis=1, keepdims=True)
    mean = (weights @ y)[:, None] / size
    low, high = family.distribution.mean_range
    mean = np.where(mean <= low, low + 0.25 / (size + 1), mean)
    mean = np.where(mean >= high, high - 0.25 / (size + 1), mean)
    if family.link.name != "identity":  # a Gaussian's mean may be outside its link's domain
        spread = (weights @ np.abs(y))[:, None] / size
        mean = np.where(np.isfinite(family.link.link(mean)), mean, spread)

    offset = 0.0 if problem.offset is None else problem.offset
    theta = np.full((len(counts), problem.matrix.width), np.nan)
    todo = np.arange(len(counts))
    for share, cancelled in ((0.5, offset), (0, offset), (0, np.min(offset))):
        target = family.link.link(mean[todo] + share * (y - mean[todo])) - cancelled
        trained = counts[todo] > 0
        moments = problem.matrix.project(np.where(trained, target * counts[todo], 0))
        theta[todo] = times(inverse_gram[todo], moments)
        invalid = ~np.isfinite(theta[todo]).all(axis=1)
        if not family.unbounded:
            invalid |= (trained & ~family.valid(problem.eta(theta[todo]))).any(axis=1)
        todo = todo[invalid]
        if not len(todo):
            break
    return theta


def _newton(
    problem: Problem,
    counts: Array,
    start: Array,
    shape: Array,
    axes: Array | None,
    pinned: Array,
    gram: Array,
) -> tuple[Array, Array]:
    """Climb from `start`: by Fisher scoring at first, by Newton's method near the top."""
    count = len(counts)
    result, status = start.copy(), np.full(count, Status.NOT_CONVERGED, dtype=np.int8)
    rows = counts.sum(axis=1, dtype=float)
    has_dispersion = problem.family.distribution.pearson_scale
    # Rounding in eta leaves this much deviance in an exact fit.
    noise = 1e-20 * total(problem.y**2 * _working_weights(problem, shape), counts)

    active, theta, step = np.arange(count), start.copy(), np.zeros(start.shape)
    deviance, decrement, move = np.full((3, count), np.inf)
    halvings = np.zeros(count, dtype=int)
    scoring, at_edge = np.ones(count, dtype=bool), np.zeros(count, dtype=bool)
    for iteration in range(MOST_STEPS):
        trial, gradient, hessian = _evaluate(problem, counts, theta + step, shape, scoring)
        accepted = np.isfinite(trial) & (trial <= deviance * (1 + 1e-11) + 1e4 * noise)
        # A step that keeps leaving the domain points to a maximum on its edge, where only the
        # expected information, which grows without bound there, gives usable steps.
        at_edge |= np.isinf(trial) & ~scoring & (halvings > 1) & (not problem.family.unbounded)
        halvings = (halvings + 1) * ~accepted

        newton = times(invert(hessian, axes, pinned=pinned)[0], gradient)
        gain = dot(gradient, newton)
        uphill = accepted & (gain >= 0)
        theta += np.where(accepted[:, None], step, 0)
        step = np.where(uphill[:, None], newton, step / 2 * ~accepted[:, None])
        deviance = np.where(accepted, trial, deviance)
        decrement = np.where(uphill, gain, decrement)
        before, move = move, np.where(uphill, dot(times(gram, step), step), move)

        dispersion = (deviance / rows + noise) if has_dispersion else 1
        size = 1 if problem.unitless else dot(times(gram, theta), theta) / rows
        # Near a finite maximum the steps shrink fast. Toward one at infinity they do not.
        diverging = (move > 0.1 * before) & (move > 1e-4 * size)
        enough = _DECREMENT * dispersion * np.where(scoring & ~diverging, 1e-4, 1)
        flat = _FLAT * move * np.einsum("bii->b", hessian) / np.einsum("bii->b", gram)
        converged = uphill & (decrement <= enough + flat)
        stuck = (halvings > _MOST_HALVINGS) | (accepted & ~uphill & scoring)
        converged |= stuck & (decrement < 1e-4 * dispersion)
        failed = np.isinf(deviance)
        near = (decrement < 0.01 * deviance) | (iteration >= 6)
        scoring = at_edge | ~near | (accepted & ~uphill)

        ended = converged | stuck | failed | (iteration == MOST_STEPS - 1)
        if ended.any():
            last = step * (converged & uphill & ~at_edge & ~diverging)[:, None]
            result[active[ended]] = (theta + last)[ended]
            status[active[converged]] = np.where(diverging, Status.SEPARATED, 0)[converged]
            status[active[failed]] = Status.FAILED
            if ended.all():
                break
            state = active, theta, step, deviance, decrement, move, halvings, scoring, at_edge
            active, theta, step, deviance, decrement, move, halvings, scoring, at_edge = (
                values[~ended] for values in state
            )
            counts, shape, axes, pinned, gram, rows, noise = (
                part(values, ~ended) for values in (counts, shape, axes, pinned, gram, rows, noise)
            )
    result[status == Status.FAILED] = np.nan
    return result, status


def _working_weights(problem: Problem, shape: Array) -> Array:
    """Return w / V(y), taken as zero where the variance vanishes."""
    variance = problem.family.distribution.variance(problem.y[None], shape[:1], problem.weights)
    weights = 1.0 if problem.weights is None else problem.weights
    return np.where(variance > 0, weights / variance, 0)


def _evaluate(
    problem: Problem, counts: Array, theta: Array, shape: Array, scoring: Array
) -> tuple[Array, Array, Array]:
    """Return the deviance, gradient and information: expected where `scoring`, else observed."""
    matrix, family = problem.matrix, problem.family
    deviance, gradient = np.zeros(len(counts)), np.zeros(theta.shape)
    curvatures = np.empty(counts.shape)
    for rows in matrix.tiles(len(counts)):
        y, weights, eta = problem.y[rows], part(problem.weights, rows), problem.eta(theta, rows)
        times_in = counts[:, rows].astype(float)
        if scoring.all():
            score = family.score(y, eta, shape, weights)
            curvature = family.information(eta, shape, weights)
        else:
            score, curvature = family.derivatives(y, eta, shape, weights)
            if scoring.any():
                expected = family.information(eta, shape, weights)
                curvature = np.where(scoring[:, None], expected, curvature)
        deviance += total(family.deviance(y, eta, shape, weights), times_in)
        score, curvature = score * times_in, curvature * times_in
        if not np.isfinite(dot(score, curvature)).all():  # a held-out row may hold anything
            score, curvature = np.where(times_in > 0, (score, curvature), 0)
        gradient += matrix.project(score, rows)
        curvatures[:, rows] = curvature
    return deviance, gradient, matrix.gram(curvatures)
