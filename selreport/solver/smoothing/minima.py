"""Further starts where REML, or the penalised likelihood, may have several minima."""

from dataclasses import replace

import numpy as np

from selreport.arrays import Array, nan_as_inf
from selreport.solver.glm import Fits
from selreport.solver.joint_ramps import Uninflated
from selreport.solver.problem import Status
from selreport.solver.smoothing.absences import bare_stretches, lowered
from selreport.solver.smoothing.highest import higher_peaks
from selreport.solver.smoothing.joint import PenalisedJoint
from selreport.solver.smoothing.passes import SETTLED_AVERAGED, Outcome, settle
from selreport.solver.smoothing.penalised import PenalisedProblem
from selreport.solver.smoothing.starts import moved_to
from selreport.solver.smoothing.state import State

_LOWERINGS = 3  # of levels with only zeros: all together, and then those that gain alone
_SUPPLE = 2.0, 5.0  # rises in t from the start, which let a curve fall steeply
_TIED = 0.02  # the misfit by which two climbs to one peak may differ


def choose(penalised: PenalisedProblem, s: State, enough: float) -> Outcome:
    """Choose the variances, at a finite minimum if one is found.

    Where curves can separate the responses, REML falls without bound as their variances grow. A
    fit that goes that way starts again from variances of zero.
    """
    chosen = settle(penalised, s, enough, choosing=True)
    if not penalised.may_be_indefinite and (lost := chosen.status == Status.SEPARATED).any():
        s = s[lost]
        again = settle(penalised, replace(s, t=s.t * (s.highest == 0)), enough, choosing=True)
        finite = again.status == Status.CONVERGED
        chosen[np.flatnonzero(lost)[finite]] = again[finite]
    return chosen


def better(penalised: PenalisedProblem, s: State, found: Outcome, owner: Array) -> Array:
    """Return each fit's better end."""
    score, best = _score(penalised, s, found), np.arange(owner.max() + 1)
    second = np.arange(len(best), len(owner))
    wins = second[score[second] < score[owner[second]] - _TIED]
    best[owner[wins]] = wins
    return best


def on_highest(
    penalised: PenalisedProblem, s: State, found: Outcome, enough: float, choosing: bool
) -> Outcome:
    """Move each fit to the highest peak at its penalties, in place.

    The variances are chosen again from a higher peak. If that too ends on a lower one, the first
    variances are held.
    """
    if isinstance(penalised, PenalisedJoint):
        return _past_absences(penalised, s, found, enough, choosing)
    if penalised.problem.family.is_concave:
        return found
    moved, start = _higher(penalised, s, found)
    if choosing and len(moved):
        again = settle(penalised, start, enough, choosing)
        good = again.status == Status.CONVERGED
        good[_higher(penalised, start, again)[0]] = False
        found[moved[good]] = again[good]
        moved, start = moved[~good], start[~good]
    if len(moved):
        start.highest = start.model.highest = 0 * start.highest
        held = settle(penalised, start, enough, choosing)
        found[moved] = replace(held, estimation_df=found.estimation_df[moved])
    return found


def _higher(penalised: PenalisedProblem, s: State, found: Outcome) -> tuple[Array, State]:
    """Return the fits that have a higher peak than the one found, and starts on those peaks."""
    # The search for peaks can't climb along an edge.
    on_edge = penalised.leans(s.origin + found.theta, s.counts, found.shape)
    i = np.flatnonzero((found.status == Status.CONVERGED) & ~on_edge)
    s, found = replace(s[i], t=found.t[i], shape=found.shape[i]), found[i]
    fits = Fits(s.origin + found.theta, found.scale[:, None], s.shape, found.status, s.rank, i >= 0)
    if not len(i) or not len(j := higher_peaks(penalised, s, fits, found.strength)):
        return i[:0], s
    return i[j], moved_to(penalised, s[j], (fits.theta - s.origin)[j], found.strength[j])


def _past_absences(
    penalised: PenalisedJoint, s: State, found: Outcome, enough: float, choosing: bool
) -> Outcome:
    """Fit again with the count far down where there are only zeros, and keep what is better."""

    def again(fits: Array, start: State) -> Array:
        if choosing:  # away from a peak, REML's working model may throw the variances back
            start = moved_to(penalised, start, *_near_peak(penalised, start))
        end = settle(penalised, start, enough, choosing)
        gains = _score(penalised, start, end) < _score(penalised, start, found[fits]) - _TIED
        found[fits[gains]] = end[gains]
        return gains

    if not len(ended := np.flatnonzero(found.status < Status.NOT_CONVERGED)):
        return found
    if choosing and penalised.curves:
        bunched, bare = bare_stretches(penalised, s, found.theta)
        for rise in _SUPPLE if len(i := ended[bunched[ended]]) else ():
            again(i, _fallen(penalised, s[i], found[i], bare[i], rise))
    for j in penalised.intercepts:
        todo = ended
        for turn in range(_LOWERINGS):
            was, together = found[todo], turn == 0
            i, low = lowered(
                penalised, j, replace(s[todo], t=was.t), was.theta, was.strength, together
            )
            if low is None:
                break
            gains = again(todo[i], low)
            if not len(todo := todo[i[gains | together]]):
                break
    return found


def _fallen(penalised: PenalisedJoint, s: State, found: Outcome, bare: Array, rise: float) -> State:
    """Return starts from the count alone, fitted to the positive counts and the `bare` zeros."""
    plain = replace(penalised, problem=Uninflated.of(penalised.problem))
    supple = replace(s, t=s.t + rise * (s.highest > 0))
    own = replace(supple, counts=s.counts * (bare | (penalised.problem.y > 0)))
    near = _near_peak(plain, moved_to(plain, own, found.theta, found.strength))
    return moved_to(penalised, supple, *near)


def _near_peak(penalised: PenalisedProblem, s: State) -> tuple[Array, Array]:
    """Climb with the variances held, and return theta and the penalties."""
    near = settle(penalised, s, SETTLED_AVERAGED, choosing=False)
    return near.theta, near.strength


def _score(penalised: PenalisedProblem, s: State, found: Outcome) -> Array:
    """Return Laplace's criterion, by which to compare the ends of different climbs."""
    score = penalised.marginal_misfit(s.origin, found.theta, s.counts, found.shape, found.strength)
    return np.where(found.status < Status.NOT_CONVERGED, nan_as_inf(score), np.inf)
