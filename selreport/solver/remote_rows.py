"""Fits that stall short of their maximum, as a row with a remote predictor is fitted perfectly.

A mistyped value or a code for a missing one can hold all but 10^-16 of a direction, and the more so
under a polynomial. Once that row's mean is at the end of its range, the climb takes the direction
for a diverging one, and what the other rows say of it is lost in rounding. So the fit is made again
with the row pulled in toward the origin, which keeps the sign of its linear predictor.
"""

from collections.abc import Callable

import numpy as np

from selreport.arrays import Array, nan_as_inf, part
from selreport.solver.basis import Span, axes_of, live_axes
from selreport.solver.inverse import SINGULAR, invert
from selreport.solver.problem import NO_FITS, Problem, Status

_VANISHED = 1e-4  # the curvature of a row that is fitted perfectly
# In standard deviations of the other rows. The first leaves them enough digits to be separated,
# and the second lets the row vanish under a slight slope.
_REACHES = 1e2, 1e4
_STEEP = 1e5  # theta from which rounding may have ended a climb, whatever its status
_ROUNDING = 1e-6  # in a misfit
_FLAT = 100 * SINGULAR  # the condition number from which no standard error survives rounding


def past_remote_rows(
    problem: Problem,
    counts: Array,
    shape: Array,
    span: Span | None,
    ends: tuple[Array, Array],
    solve: Callable[[Problem, Array, Array], tuple[Array, ...]],
) -> None:
    """Replace, in place, the theta and status in `ends` that such rows have held back.

    `solve` is given a problem with some counts and shapes, and returns their theta and status.
    A direction that stays flat to rounding has no standard errors, so its fit counts as separated.
    """
    theta, status = ends
    doubtful = (status != Status.CONVERGED) | (np.abs(theta).max(axis=1, initial=0) > _STEEP)
    fits = np.flatnonzero(doubtful & (status != Status.FAILED))
    if not (len(fits) and len(problem.remote_rows)):
        return
    vanished = _vanished(problem, theta[fits], counts[fits], shape[fits])
    # Fits share new columns if the same rows vanish, and none leaves a direction undetermined.
    alone = (fits + 1) * _is_flat(problem, counts[fits], part(span, fits))
    kinds = [vanished.reshape(len(fits), -1), alone[:, None]]
    kinds += [] if span is None else [(span.columns[fits] + 1) * span.live[fits]]
    _, firsts, kind = np.unique(np.hstack(kinds), axis=0, return_index=True, return_inverse=True)
    for each, first in enumerate(firsts.tolist()):
        if not (pulled := _on_all_rows(problem, vanished[first])).any():
            continue
        i = fits[kind.ravel() == each]
        axes, given = live_axes(part(span, i), theta.shape[1]), (counts[i], shape[i])
        is_flat = _is_flat(problem, counts[i] * ~pulled.any(axis=0), part(span, i))
        rows = counts[i] if alone[first] else np.ones((1, problem.matrix.n))
        least = _misfit(problem, theta[i], *given)
        for reach in _REACHES:
            own, back, null = problem.on_own_rows(rows, axes, np.where(pulled, reach, np.inf))
            end, ended, *_ = solve(own, *given)
            end = end @ back + theta[i] @ null @ null.T
            misfit = _misfit(problem, end, *given)
            kept = (ended < Status.NOT_CONVERGED) & (misfit < least + _ROUNDING)
            least[kept], theta[i[kept]] = misfit[kept], end[kept]
            status[i[kept]] = np.where(is_flat, Status.SEPARATED, ended)[kept]


def flattening_rows(
    problem: Problem, theta: Array, counts: Array, shape: Array, span: Span | None
) -> Array:
    """Mark the remote rows that leave one fit flat in a direction which the others do determine."""
    if not len(problem.remote_rows):
        return np.zeros(problem.matrix.n, dtype=bool)
    pulled = _on_all_rows(problem, _vanished(problem, theta, counts, shape)[0])
    rows, axes = np.asarray(pulled.any(axis=0)), live_axes(span, theta.shape[1])
    if not (rows.any() and _is_flat(problem, counts * ~rows, span)[0]):
        return rows & False
    return rows & (problem.on_own_rows(counts, axes, np.where(pulled, 1, np.inf))[2].size == 0)


def _vanished(problem: Problem, theta: Array, counts: Array, shape: Array) -> Array:
    """Return a (B, K, m) mask of the remote rows that tell the fits nothing of each predictor."""
    curvatures = np.abs(problem.curvatures(theta, shape, rows := problem.remote_rows))
    return np.asarray((curvatures < _VANISHED) & (counts[:, rows] > 0)).swapaxes(0, 1)


def _on_all_rows(problem: Problem, vanished: Array) -> Array:
    found = np.zeros((len(vanished), problem.matrix.n), dtype=bool)
    found[:, problem.remote_rows] = vanished
    return found


def _is_flat(problem: Problem, counts: Array, span: Span | None) -> Array:
    return ~(invert(problem.matrix.gram(counts), axes_of(span))[1] < _FLAT)


def _misfit(problem: Problem, theta: Array, counts: Array, shape: Array) -> Array:
    return nan_as_inf(problem.derivatives(theta, counts, shape, NO_FITS, with_misfit=True).misfit)
