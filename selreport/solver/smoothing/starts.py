"""Where a penalised fit starts: from its unpenalised columns, or its distinct rows."""

from dataclasses import replace

import numpy as np

from selreport.arrays import Array, dot
from selreport.solver.basis import axes_of
from selreport.solver.glm import Fits
from selreport.solver.joint_problem import JointProblem
from selreport.solver.joint_starts import TrainingSets
from selreport.solver.problem import Problem, Status
from selreport.solver.smoothing import reml
from selreport.solver.smoothing.nuisance import measure_scale
from selreport.solver.smoothing.penalised import PenalisedProblem
from selreport.solver.smoothing.state import Move, State

_ANCHOR = 1e-9  # of the mean information: holds what the rows leave free or send to infinity
_UNSHRUNK = 20.0  # in t beyond the start, where a typical column is shrunk by 2e-9
_FIRST_REACH = 8.0  # the longest first move in t


def second_starts(free: Problem, counts: Array, start: Fits) -> Array:
    """Return the family's first guess where the unpenalised fits may mislead, and else NaN.

    Variation that the penalised terms would explain can hide zero inflation or heavy tails, or send
    a dispersion to infinity. A part that has vanished has no slope by which to come back.
    """
    theta = np.full(start.theta.shape, np.nan)
    if isinstance(free, JointProblem) and not free.joint.is_concave:
        doubtful = start.searched | (start.status != Status.CONVERGED)
        if len(i := np.flatnonzero(doubtful & (start.status != Status.FAILED))):
            span = None if start.masks is None else free.basis.span(start.masks[i])
            sets = TrainingSets(free, counts[i], start.shape[i], axes_of(span))
            theta[i] = sets.at_least_norm(sets.nearest(sets.rough), span)
    return theta


def begin(penalised: PenalisedProblem, counts: Array, start: Fits, held: Array) -> State:
    """Start at the unpenalised fit, with variances that shrink a typical column by half."""
    blocks, free, count = penalised.blocks, penalised.layout.free, len(counts)
    origin, theta, drift, fixed = np.zeros((4, count, penalised.matrix.width))
    origin[:, free] = start.theta
    misfit, gradient, weights = penalised.sum_rows(origin, counts, start.shape)
    gram = penalised.gram(weights)
    information = gram.diagonal
    known, most = information > 0, (information[:, None] * blocks).max(axis=2, initial=0)
    unit = 1 / np.where(most > 0, most, 1)
    typical = np.log(np.where(known, information, 1)) @ blocks.T / (known @ blocks.T)
    estimated = (most > 0) & np.isnan(held)
    t = np.log1p(np.where(estimated, np.exp(-typical), np.nan_to_num(1 / held)) / unit)
    highest = np.where(estimated, t + _UNSHRUNK, 0)

    loose = (start.status == Status.SEPARATED) | ~start.complete
    fixed[:, free] = _ANCHOR * penalised.units(origin, counts, gram, loose)
    excluded, ones = penalised.excluded(start.masks), np.ones(count)
    model = reml.Working(
        theta, gradient, gram, drift, misfit, ones, ones, fixed, unit, highest, excluded
    )
    s = State(
        counts,
        origin,
        start.df,
        start.shape,
        model,
        misfit,
        weights,
        0 * theta,
        t,
        highest,
        Move(0 * t, 0 * t, _FIRST_REACH * ones),
    )
    measure_scale(penalised, s, 0 * ones)
    return s


def moved_to(penalised: PenalisedProblem, s: State, theta: Array, strength: Array) -> State:
    """Return a start at another theta, whose penalties are `strength`."""
    misfit, gradient, weights = penalised.sum_rows(s.origin + theta, s.counts, s.shape)
    model = replace(s.model, theta=theta, gradient=gradient, gram=penalised.gram(weights))
    s = replace(s, model=model, misfit=misfit, weights=weights)
    measure_scale(penalised, s, dot(strength * theta, theta))
    return s


def with_copies(
    penalised: PenalisedProblem, s: State, theta: Array, counts: Array, growth: Array
) -> State:
    """Return a start on all of a resample's copies, with the variances and dispersion held."""
    held, model = penalised.nuisance, s.model
    origin, theta = s.origin + theta * held, theta * ~held
    misfit, gradient, weights = penalised.sum_rows(origin + theta, counts, s.shape)
    fixed = model.fixed * growth + held * counts.sum(axis=1, keepdims=True) / _ANCHOR
    model = replace(model, theta=theta, gradient=gradient, gram=penalised.gram(weights))
    model = replace(model, fixed=fixed, unit=model.unit / growth)
    s = replace(s, counts=counts, origin=origin, model=model, highest=0 * s.highest)
    return replace(s, misfit=misfit, weights=weights)
