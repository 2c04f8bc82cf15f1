"""Newton's method with step halving, for a batch of fits that each go at their own pace."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from selreport.arrays import Array, dot, total
from selreport.solver.inverse import invert
from selreport.solver.problem import Problem, Status, part, times

MOST_STEPS = 300
_DECREMENT = 1e-8  # twice the gain in log-likelihood that is left, before one last step
_FLAT = 1e-13  # the mean curvature along a step, below which rounding would steer it
_MOST_HALVINGS = 40
_BARRIER = 0.03  # times the gain that is left: the weight of a barrier at eta = 0
_RIDGES = 1e-14, 1e-6  # relative to the largest curvature: at first, and at most


class _PerFit:
    def __getitem__(self, fits: Any) -> Self:
        return type(self)(*(part(values, fits) for values in vars(self).values()))


@dataclass(frozen=True)
class Batch(_PerFit):
    """What differs among B fits of one problem.

    Attributes
    ----------
    counts : (B, n) array
    shape : (B, 1) array
    axes, pinned
        The subspace of each fit, as `invert` takes it.
    gram : (B, r, r) array
        Z'Z over the training rows.
    """

    counts: Array
    shape: Array
    axes: Array | None
    pinned: Array
    gram: Array


@dataclass
class _Climb(_PerFit):
    """The state of the fits that are still climbing."""

    fit: Array  # the position in the batch
    theta: Array  # the last point accepted
    step: Array  # the next step to try
    rows: Array
    noise: Array  # the deviance that rounding in eta leaves in an exact fit
    deviance: Array
    decrement: Array
    move: Array  # the step's sum of squares in eta
    halvings: Array
    scoring: Array  # whether to use the expected information next
    at_edge: Array
    ridge: Array


def climb(problem: Problem, batch: Batch, start: Array) -> tuple[Array, Array, Array]:
    """Climb from `start`: by Fisher scoring at first, by Newton's method near the top.

    Returns
    -------
    theta : (B, r) array
    status, deviance : (B,) arrays
    """
    count = len(start)
    theta, deviance = start.copy(), np.full(count, np.inf)
    status = np.full(count, Status.NOT_CONVERGED, dtype=np.int8)
    variance = problem.family.distribution.variance(problem.y[None], batch.shape, problem.weights)
    size = np.where(variance > 0, problem.y**2 / variance, 0)
    state = _Climb(
        np.arange(count),
        start.copy(),
        np.zeros(start.shape),
        batch.counts.sum(axis=1, dtype=float),
        1e-20 * total(size if problem.weights is None else size * problem.weights, batch.counts),
        deviance=np.full(count, np.inf),
        decrement=np.full(count, np.inf),
        move=np.full(count, np.inf),
        halvings=np.zeros(count, dtype=int),
        scoring=np.ones(count, dtype=bool),
        at_edge=np.zeros(count, dtype=bool),
        ridge=np.full(count, _RIDGES[0]),
    )
    for iteration in range(MOST_STEPS):
        ended, outcome = _advance(problem, batch, state, late=iteration >= 6)
        if ended.any() or iteration == MOST_STEPS - 1:
            theta[state.fit], deviance[state.fit] = state.theta, state.deviance
            status[state.fit[ended]] = outcome[ended]
            if ended.all():
                break
            batch, state = batch[~ended], state[~ended]
    theta[status == Status.FAILED] = np.nan
    return theta, status, deviance


def _advance(problem: Problem, batch: Batch, s: _Climb, late: bool) -> tuple[Array, Array]:
    """Try each fit's step, and choose its next; return which fits have ended, and how."""
    trial, gradient, hessian = _evaluate(problem, batch, s)
    accepted = np.isfinite(trial) & (trial <= s.deviance * (1 + 1e-11) + 1e4 * s.noise)
    if not problem.family.unbounded:
        # A step that keeps leaving the domain points to a maximum on its edge. Usable steps then
        # need a curvature that grows without bound there: the expected one, or a barrier's.
        s.at_edge |= np.isinf(trial) & ~s.scoring & (s.halvings > 1)
    s.halvings = (s.halvings + 1) * ~accepted

    newton = times(invert(hessian, batch.axes, s.ridge[:, None], batch.pinned)[0], gradient)
    gain = dot(gradient, newton)
    uphill = accepted & (gain >= 0)
    s.theta += np.where(accepted[:, None], s.step, 0)
    s.step = np.where(uphill[:, None], newton, s.step / 2 * ~accepted[:, None])
    s.deviance = np.where(accepted, trial, s.deviance)
    s.decrement = np.where(uphill, gain, s.decrement)
    before, s.move = s.move, np.where(uphill, dot(times(batch.gram, s.step), s.step), s.move)

    # Near a finite maximum the steps shrink fast. Toward one at infinity they do not.
    unit = 1 if problem.unitless else dot(times(batch.gram, s.theta), s.theta) / s.rows
    diverging = (s.move > 0.1 * before) & (s.move > 1e-4 * unit)
    dispersion: Any = 1
    if problem.family.distribution.pearson_scale:
        # A fit that diverges may take the deviance to zero, and then the response sets the scale.
        least = s.noise * np.where(diverging, 1e18 / s.rows, 1)
        dispersion = np.where(s.noise > 0, s.deviance / s.rows + least, 1)
    enough = _DECREMENT * dispersion * np.where(s.scoring & ~diverging, 1e-4, 1)
    flat = _FLAT * s.move * np.einsum("bii->b", hessian) / np.einsum("bii->b", batch.gram)
    # The expected information points downhill only by rounding, which a larger ridge outweighs.
    s.ridge[accepted & ~uphill & s.scoring] *= 100
    stuck = (s.halvings > _MOST_HALVINGS) | (s.ridge > _RIDGES[1])
    converged = (uphill & (s.decrement <= enough + flat)) | (
        stuck & (s.decrement < 1e-4 * dispersion)
    )
    failed = np.isinf(s.deviance)
    near = late | (s.decrement < 0.01 * s.deviance)
    s.scoring = s.at_edge | ~near | (accepted & ~uphill)

    ended = converged | stuck | failed
    if not ended.any():
        return ended, ended
    s.theta += np.where((converged & uphill & ~s.at_edge & ~diverging)[:, None], s.step, 0)
    outcome = np.where(diverging, Status.SEPARATED, Status.CONVERGED)
    return ended, np.where(
        failed, Status.FAILED, np.where(converged, outcome, Status.NOT_CONVERGED)
    )


def _evaluate(problem: Problem, batch: Batch, s: _Climb) -> tuple[Array, Array, Array]:
    """Return the deviance, the gradient and the information at the end of each fit's step."""
    theta = s.theta + s.step
    matrix, family, counts, shape = problem.matrix, problem.family, batch.counts, batch.shape
    deviance, gradient = np.zeros(len(counts)), np.zeros(theta.shape)
    curvatures = np.empty(counts.shape)
    for rows in matrix.tiles(len(counts)):
        y, weights, eta = problem.y[rows], part(problem.weights, rows), problem.eta(theta, rows)
        times_in = counts[:, rows].astype(float)
        score, curvature = family.derivatives(y, eta, shape, weights)
        if not family.is_canonical and s.scoring.any():
            expected = family.information(eta, shape, weights)
            if s.at_edge.any():
                guarded = np.maximum(expected, curvature)
                if family.link.needs_positive_eta:
                    guarded += _BARRIER * s.decrement[:, None] / eta**2
                expected = np.where(s.at_edge[:, None], guarded, expected)
            curvature = np.where(s.scoring[:, None], expected, curvature)
        deviance += total(family.deviance(y, eta, shape, weights), times_in)
        score, curvature = score * times_in, curvature * times_in
        if not np.isfinite(dot(score, curvature)).all():  # a held-out row may hold anything
            score, curvature = np.where(times_in > 0, (score, curvature), 0)
        gradient += matrix.project(score, rows)
        curvatures[:, rows] = curvature
    return deviance, gradient, matrix.gram(curvatures)
