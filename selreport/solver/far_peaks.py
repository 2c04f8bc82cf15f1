"""The peaks that rows with far predictors make, as a mistyped value or a missing-value code does.

A fit can pass through such rows, which flattens a slope, or give them up: to a t's tails, to a
vast dispersion or to zero inflation. Each choice of rows to give up may have a peak of its own.
"""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Array, nan_as_inf, part, total
from selreport.solver.basis import editable_axes
from selreport.solver.far_rows import FarRows
from selreport.solver.joint_climbs import Climbs, Starts
from selreport.solver.joint_problem import JointProblem
from selreport.solver.joint_starts import TrainingSets
from selreport.solver.problem import NO_FITS, Status, times

_CHEAP = 4.0  # the misfit that far rows may cost a fit, which giving them up would not save
_TIED = 1e-3  # the misfit by which a climb may stop short of its peak
_RISES = 4.0, 8.0, 16.0  # in a log dispersion or the log odds of a zero, to excuse a row
_MISSED = 1.0  # scales, from which a t has given a row up
_ROUNDS, _PASSES = 3, 8  # of passing through such rows one at a time, and the rows to try in each


def climb_past_far_rows(climbs: Climbs, sets: TrainingSets) -> Array:
    """Climb from starts that give up some far rows, and mark the fits that have any."""
    problem = sets.problem
    # A plain family's rows pull on its mean without fail, unless their dispersion excuses them.
    parts = problem.matrix.parts[problem.plain is not None :]
    found = FarRows(dict.fromkeys(own.stored for own in parts if own.stored), sets.weights)
    if not len(fits := np.flatnonzero(has_far := found.far.any(axis=1))):
        return np.asarray(has_far)
    theta, costly = _without(climbs, sets, fits, found.far[fits])
    if costly.any():
        climbs.again(list(_giving_up(sets, found, fits[costly], theta[costly])))
    if (spread := problem.varying_spread) is not None:
        _beat_constant_spread(climbs, sets, fits, problem.matrix.slices[spread])
    for _ in range(_ROUNDS if problem.joint.has("shape") else 0):
        if not (len(fits) and (starts := _through_each(climbs, sets, found.remote, fits))):
            break
        before = climbs.best.misfit[fits]
        climbs.again(starts)
        fits = fits[climbs.best.misfit[fits] < before]
    return np.asarray(has_far)


def _without(climbs: Climbs, sets: TrainingSets, fits: Array, far: Array) -> tuple[Array, Array]:
    """Return the other rows' maximum, and mark the fits to which the far rows are costly.

    No peak can do much better than that maximum with the far rows fitted as well as the rest, or
    as well as they are now.
    """
    rest, best = sets.without(fits, far), climbs.best
    finite = (best.status[fits] == Status.CONVERGED)[:, None]
    start = np.where(finite, best.theta[fits], rest.nearest(rest.rough))
    theta, _, misfit = Climbs(sets.problem, climbs.layout, rest.batch(start, False)).begin(start)
    given = best.theta[fits], rest.counts, rest.floor
    pull = sets.problem.derivatives(*given, NO_FITS, with_misfit=True).misfit - misfit
    cost = best.misfit[fits] - misfit * sets.rows[fits] / rest.rows
    return theta, ~(np.maximum(cost, pull) < _CHEAP)


def _giving_up(
    sets: TrainingSets, found: FarRows, fits: Array, rest: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield starts that give up all the far rows, all but in the mean, and each set of them."""
    through, at = rest.copy(), sets.problem.matrix.slices[0]
    through[:, at] = sets.nearest(sets.rough, fits)[:, at]
    yield from ((fits, rest), (fits, through))
    for some, rows in found.sets:
        if (wanted := np.isin(some, fits)).any():
            i, aside = some[wanted], rows[wanted]
            yield i, sets.nearest_of(i, _excused(sets.problem, sets.without(i, aside).rough, aside))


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


def _beat_constant_spread(climbs: Climbs, sets: TrainingSets, fits: Array, at: slice) -> None:
    """Climb from the maximum with one dispersion where that is higher, and fail if it stays so.

    That climb is then degenerate, and a peak below a nested model's is no estimate.
    """
    problem, best = sets.problem, climbs.best
    axes = editable_axes(part(sets.axes, fits), len(fits), problem.matrix.width)
    axes[:, at.start + 1 : at.stop] = 0
    nested = TrainingSets(problem, sets.counts[fits], sets.floor[fits], axes)
    start = nested.nearest(nested.rough)
    theta, _, misfit = Climbs(problem, None, nested.batch(start, False)).begin(start)
    if (below := misfit < best.misfit[fits] - _TIED).any():
        climbs.again([(fits[below], theta[below])])
        lost = fits[misfit < best.misfit[fits] - _TIED]
        best.status[lost], best.misfit[lost] = Status.FAILED, np.inf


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
