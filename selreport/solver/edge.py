"""A primal-dual interior-point method, for a maximum that may lie on the domain's edge.

Each training row's eta must stay inside the family's range, which is a linear constraint. The
method maximises loglik + barrier * sum(log slack) while the barrier's weight falls to nothing.
See Nocedal and Wright, Numerical Optimization, chapter 19.
"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Array, dot, pieces, total
from selreport.solver import costs, newton
from selreport.solver.batch import Batch, PerFit, on_training
from selreport.solver.inverse import SINGULAR, invert, is_definite
from selreport.solver.problem import Problem, Status

# The barrier's weight, relative to the dispersion:
_FIRST_BARRIER, _LAST_BARRIER = 1e-2, 1e-13
_FASTEST_FALL = 0.02  # the factor by which it falls after a full step
_CENTRED = 10  # it falls only once the decrement is within this many duality gaps

_TO_EDGE = 0.995  # the share of the way to the nearest edge that one step may go
_MARGIN = 1e-10  # the least slack, relative to eta: far above rounding, so the mean stays valid
_SETTLED = 0.1  # at the end no slack changes by more, so no multiplier would turn negative
_LEAST_MULTIPLIER = 0.1  # relative to its value on the central path
_RIDGE = 1e-15  # relative to the largest curvature, which is that of a binding constraint
_EXACT_FIT = 1e-10  # the least dispersion, relative to the response's size
_RUNNING = 0.5  # Newton's method lowers a log mean that tends to -infinity by 1 in each step
_VANISHED = 1e-4  # the deviance below which a row may be on its way to eta = -infinity
# A Tweedie zero's likelihood can rise so steeply into the edge that this much of it lies within
# the margin. No valid mean then comes near the supremum, and the fit has not converged.
_CUSP = 1e-6


@dataclass
class _Path(PerFit):
    """The state of the fits that are still on their way."""

    fit: Array  # the position in the batch
    theta: Array
    eta: Array
    misfit: Array
    barrier: Array
    margin: Array
    guarded: Array  # (B, n) counts of the rows that have a constraint
    multiplier: Array  # (B, edges, n)


def climb_inside(problem: Problem, batch: Batch, start: Array) -> tuple[Array, Array, Array]:
    """Climb from a `start` inside the domain to a peak inside it or on its edge.

    Returns
    -------
    theta : (B, r) array
    status, misfit : (B,) arrays
    """
    # A few fits at a time keep the many arrays of rows in the cache.
    some = pieces(len(start), costs.in_cache(problem.matrix.n))
    parts = zip(*(_follow_path(problem, batch[i], start[i]) for i in some), strict=True)
    theta, status, misfit = (np.concatenate(values) for values in parts)
    status[(status == Status.CONVERGED) & _separated(problem, batch, theta)] = Status.SEPARATED
    return theta, status, misfit


def slacks(problem: Problem, eta: Array) -> Array:
    """Return the distance inward from each edge: (B, n) to (B, edges, n)."""
    edges, inward = problem.family.edges
    return (eta[:, None] - edges[:, None]) * inward[:, None]


def is_well_inside(problem: Problem, counts: Array, theta: Array) -> Array:
    """Return which fits keep every training row clear of the edges."""
    eta = problem.eta(theta)
    near = slacks(problem, eta).min(axis=1) < _margin(problem, counts, eta)[:, None]
    return ~(near & (counts > 0)).any(axis=1)


def _margin(problem: Problem, counts: Array, eta: Array) -> Array:
    if problem.unitless:
        return np.full(len(eta), _MARGIN)
    return _MARGIN * total(np.abs(eta), counts) / counts.sum(axis=1)


def _runs_off(problem: Problem) -> Array:
    """Return the rows that gain without end by leaving the edge, which a barrier would push on."""
    return ~np.isfinite(problem.family.link.link(problem.y)) & problem.unitless


def _follow_path(problem: Problem, batch: Batch, start: Array) -> tuple[Array, Array, Array]:
    eta = problem.eta(start)
    theta, misfit = start.copy(), batch.misfit(problem, eta)
    status = np.where(np.isfinite(misfit), Status.NOT_CONVERGED, Status.FAILED).astype(np.int8)
    barrier = _FIRST_BARRIER * newton.dispersion_of(problem, batch, misfit, _EXACT_FIT)
    barrier = barrier * np.ones(len(start))
    guarded = batch.counts * ~_runs_off(problem) * 1.0
    margin = _margin(problem, batch.counts, eta)
    multiplier = barrier[:, None, None] / _guarded_slacks(problem, eta, guarded)
    path = _Path(
        np.arange(len(start)),
        start.copy(),
        eta,
        misfit.copy(),
        barrier,
        margin,
        guarded,
        multiplier,
    )
    ended = status == Status.FAILED
    theta[ended] = np.nan
    for _ in range(newton.MOST_STEPS):
        if ended.all():
            break
        if ended.any():
            batch, path = batch[~ended], path[~ended]
        converged, stuck = _advance(problem, batch, path)
        theta[path.fit], misfit[path.fit] = path.theta, path.misfit
        status[path.fit[converged]] = Status.CONVERGED
        ended = converged | stuck
    return theta, status, misfit


def _advance(problem: Problem, batch: Batch, p: _Path) -> tuple[Array, Array]:
    """Take one step in theta and the multipliers; return which fits converged, and which stuck."""
    slack = _guarded_slacks(problem, p.eta, p.guarded)
    # A binding row keeps enough of a barrier to hold it at the margin.
    weight = np.maximum(p.barrier[:, None, None], p.multiplier * p.margin[:, None, None])
    score, curvature = (
        on_training(values, batch.counts)
        for values in problem.family.derivatives(problem.y, p.eta, batch.shape, problem.weights)
    )
    step, decrement = _newton_step(problem, batch, p, score, curvature, weight, slack)
    move = problem.matrix.predictor(step) * (batch.counts > 0)
    change = move[:, None] * problem.family.edges[1][:, None] * (p.guarded > 0)[:, None] / slack
    length = _line_search(problem, batch, p, step, change, weight)

    on_path = weight / (slack * (1 + length[:, None, None] * change))
    p.multiplier = np.maximum(weight / slack - p.multiplier * change, _LEAST_MULTIPLIER * on_path)

    dispersion = newton.dispersion_of(problem, batch, p.misfit, _EXACT_FIT)
    enough, last = newton.DECREMENT * dispersion, _LAST_BARRIER * dispersion
    settled = np.abs(change).max(axis=(1, 2)) < _SETTLED
    converged = (p.barrier <= 2 * last) & (np.abs(decrement) <= enough) & settled
    # Rows that are running off must get there first, as binding constraints would swamp them.
    running = ((np.abs(move) > _RUNNING) & (p.guarded == 0)).any(axis=1)
    centred = decrement <= _CENTRED * p.barrier * batch.rows * ~running + enough
    fall = np.where(centred, np.maximum((1 - length) ** 2, _FASTEST_FALL), 1)
    p.barrier = np.maximum(p.barrier * fall, last)
    cusp = -curvature.min(axis=1) * p.margin**2 > _CUSP * dispersion
    return converged & ~cusp, (length == 0) | cusp


def _newton_step(
    problem: Problem,
    batch: Batch,
    p: _Path,
    score: Array,
    curvature: Array,
    weight: Array,
    slack: Array,
) -> tuple[Array, Array]:
    """Return the step and its decrement, for the likelihood and the barrier together."""
    family, matrix = problem.family, problem.matrix
    push = np.einsum("ben,e->bn", weight / slack, family.edges[1])
    gradient = matrix.project(score + p.guarded * push)
    stiffness = p.guarded * (p.multiplier / slack).sum(axis=1)
    if not family.is_concave:  # at the margin, a row's own negative curvature would overshoot it
        binding = weight.max(axis=1) > p.barrier[:, None]
        curvature = np.where(binding, np.maximum(curvature, 0), curvature)
    hessian = matrix.gram(curvature + stiffness)
    if not family.is_concave:
        bent = np.flatnonzero(~is_definite(hessian, batch.axes, batch.pinned))
        if len(bent):
            hessian[bent] = matrix.gram(np.maximum(curvature[bent], 0) + stiffness[bent])
    step = batch.solve(hessian, gradient, _RIDGE)
    return step, dot(gradient, step)


def _line_search(
    problem: Problem, batch: Batch, p: _Path, step: Array, change: Array, weight: Array
) -> Array:
    """Move as far along `step` as stays inside and gains; return the lengths, 0 for no move."""
    length = _TO_EDGE / np.maximum(-change.min(axis=(1, 2)), _TO_EDGE)
    todo = np.arange(len(step))
    for _ in range(newton.MOST_HALVINGS):
        some = batch if len(todo) == len(step) else batch[todo]
        theta = p.theta[todo] + length[todo, None] * step[todo]
        eta = problem.eta(theta)
        misfit = some.misfit(problem, eta)
        eased = (weight[todo] * np.log1p(length[todo, None, None] * change[todo])).sum(axis=1)
        good = newton.is_no_worse(some, misfit - 2 * dot(eased, p.guarded[todo]), p.misfit[todo])
        moved, todo = todo[good], todo[~good]
        p.theta[moved], p.eta[moved], p.misfit[moved] = theta[good], eta[good], misfit[good]
        if not len(todo):
            break
        length[todo] /= 2
    length[todo] = 0
    return length


def _guarded_slacks(problem: Problem, eta: Array, guarded: Array) -> Array:
    return np.where(guarded[:, None] > 0, slacks(problem, eta), 1)


def _separated(problem: Problem, batch: Batch, theta: Array) -> Array:
    """Return the fits in which only rows that have run off determine some direction."""
    runs_off = _runs_off(problem)
    if not runs_off.any():
        return np.zeros(len(theta), dtype=bool)
    deviance = problem.family.deviance(problem.y, problem.eta(theta), batch.shape, None)
    others = batch.counts * ~(runs_off & (deviance < _VANISHED))
    condition = invert(problem.matrix.gram(others), batch.axes, pinned=batch.pinned)[1]
    return ~(condition < SINGULAR) | ~others.any(axis=1)
