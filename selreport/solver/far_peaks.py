"""The peaks that rows with far predictors make, as a mistyped value or a missing-value code does.

A fit can pass through such rows, which flattens a slope, or give them up: to a t's tails, to a
vast dispersion or to zero inflation. Each choice of rows to give up may have a peak of its own.
"""

import numpy as np

from selreport.arrays import Array, nan_as_inf, total
from selreport.solver.far_rows import FarRows
from selreport.solver.joint_climbs import Climbs, Starts
from selreport.solver.joint_problem import JointProblem
from selreport.solver.joint_starts import TrainingSets
from selreport.solver.problem import times

_RISES = 4.0, 8.0, 16.0  # in a log dispersion or the log odds of a zero, to excuse a row
_MISSED = 1.0  # scales, from which a t has given a row up
_ROUNDS, _PASSES = 3, 8  # of passing through such rows one at a time, and the rows to try in each


def climb_past_far_rows(climbs: Climbs, sets: TrainingSets) -> Array:
    """Climb from starts that give up some far rows, and mark the fits that have any."""
    problem, starts = sets.problem, []
    far, remote = np.zeros((2, *sets.counts.shape), dtype=bool)
    for matrix in dict.fromkeys(filter(None, (own.stored for own in problem.matrix.parts))):
        found = FarRows(matrix, sets.weights)
        far, remote = far | found.far, remote | found.remote
        for i, aside in found.sets:
            guess = _excused(problem, sets.without(i, aside).rough, aside)
            starts.append((i, sets.nearest_of(i, guess)))
    fits = np.flatnonzero(remote.any(axis=1))
    if len(fits) and any(own.stored for own in problem.matrix.parts[1:]):
        starts.append((fits, _through_with_mean_alone(climbs, sets, far, fits)))
    if starts:
        climbs.again(starts)
    for _ in range(_ROUNDS if problem.joint.has("shape") else 0):
        if not (len(fits) and (starts := _through_each(climbs, sets, remote, fits))):
            break
        before = climbs.best.misfit[fits]
        climbs.again(starts)
        fits = fits[climbs.best.misfit[fits] < before]
    return np.asarray(far.any(axis=1))


def _excused(problem: JointProblem, eta: list[Array], aside: Array) -> list[Array]:
    """Raise the dispersion or the inflation of the rows set `aside`, as far as they gain by it."""
    eta = list(eta)
    for j, (each, own) in enumerate(zip(problem.joint.parts, problem.matrix.parts, strict=True)):
        if each.role in ("dispersion", "zero") and own.stored:
            tried = [[*eta[:j], eta[j] + rise, *eta[j + 1 :]] for rise in (0.0, *_RISES)]
            losses = [-next(problem.joint.expand(problem.y, x, problem.weights)) for x in tried]
            best = np.argmin([nan_as_inf(each) for each in losses], axis=0)
            eta[j] = eta[j] + aside * np.take((0.0, *_RISES), best)
    return eta


def _through_with_mean_alone(climbs: Climbs, sets: TrainingSets, far: Array, fits: Array) -> Array:
    """Return starts whose mean passes through the far rows, while the other parts ignore them."""
    rest, at = sets.without(fits, far[fits]), sets.problem.matrix.slices[0]
    start = rest.nearest(rest.rough)
    theta = Climbs(sets.problem, climbs.layout, rest.batch(start, False)).begin(start).theta
    theta[:, at] = sets.nearest(sets.rough, fits)[:, at]
    return theta


def _through_each(climbs: Climbs, sets: TrainingSets, far: Array, fits: Array) -> Starts:
    """Return starts that move a t's best peak the least way to fit one more far row exactly."""
    problem, theta, starts = sets.problem, climbs.best.theta[fits], []
    own, at = problem.matrix.parts[0], problem.matrix.slices[0]
    centre, spread, _ = problem.predictors(theta)
    gap, inverse = problem.y - centre, sets.inverse[fits, at, at]
    missed = np.abs(gap) * np.exp(-spread / 2)
    missed[~(far[fits] & (missed > _MISSED))] = np.inf
    for nearest in np.argsort(missed, kind="stable").T[:_PASSES]:
        row = (np.arange(far.shape[1]) == nearest[:, None]) & np.isfinite(missed)
        if len(i := np.flatnonzero(row.any(axis=1))):
            way, start = times(inverse[i], own.project(1.0 * row[i])), theta[i]
            share = total(gap[i], row[i]) / total(own.predictor(way), row[i])
            start[:, at] += way * share[:, None]
            starts.append((fits[i], start))
    return starts
