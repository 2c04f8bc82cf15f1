"""The moves within a pass, with the safeguards that keep them going downhill."""

from dataclasses import dataclass, field

import numpy as np

from selreport.arrays import Array, Rows, dot
from selreport.solver.bordered import Inverse
from selreport.solver.iteration import GuardedSteps
from selreport.solver.newton import SUM_ROUNDING
from selreport.solver.smoothing import reml
from selreport.solver.smoothing.penalised import PenalisedProblem
from selreport.solver.smoothing.state import Move, State

_PATIENT_PASSES = 40  # after which a fit makes ever less of each move
_MOST_GAIN = 4.0  # the most that a move is stretched
_OVERSHOT = 0.5  # the slope at the end of a step, against the one at its start
_ROOMS = (4.0, 1.5, 0.5)  # in t: how far ahead the working model is tried for a maximum
_LONGEST = 1.0  # step in a log dispersion, over which its tilt holds
_FADE = 0.7  # a pass
_WIDEN = 1.5  # the growth of the reach in a pass without a swing
_BOLD_PASSES, _LATE_REACH = 10, 1.0  # later, a long move in t only restarts a cycle round a kink
_SLIGHT = 0.05  # a change to a move that is not worth another factorisation


def laplace_terms(
    penalised: PenalisedProblem, s: State, at: reml.Solution, turn: int
) -> tuple[reml.Solution, Array]:
    """Give the model the slope of log|H + S| in theta; return `at` anew, and each row's z'Vz."""
    model, nuisance = s.model, penalised.nuisance
    variance = penalised.variance(model.gram, at.strength, at.inverse)
    drift = penalised.drift(s.origin + model.theta, s.counts, s.shape, s.weights, variance)
    # A dispersion among the coefficients minimises Laplace's criterion, as variances do.
    slope = _profile_slope(at.inverse, drift, np.flatnonzero(nuisance))
    s.tilt = s.tilt + _patience(turn) * (slope / 2 - s.tilt)
    drift -= slope
    at.criterion += dot(drift - model.drift, at.theta - model.theta)
    model.drift, model.gradient = drift, model.gradient - s.tilt
    return reml.solution(model, penalised.blocks, at.t) if nuisance.any() else at, variance


def _profile_slope(inverse: Inverse, drift: Array, own: Array) -> Array:
    """Return the slope of log|H + S| in some coordinates, as the others follow to their maximum.

    A truncated count's intercept falls as its dispersion rises. With the intercept held, the
    slope would push them both along that ridge without end.
    """
    slope = np.zeros(drift.shape)
    if len(own):
        covariance = np.nan_to_num(inverse.head[:, own[:, None], own])
        moved = inverse.times(drift[..., None])[:, own]
        slope[:, own] = (np.linalg.pinv(covariance, hermitian=True) @ moved)[..., 0]
    return slope


def relax(s: State, blocks: Array, at: reml.Solution, turn: int, kinked: bool) -> Array:
    """Stretch or shorten REML's move to `at`, and return the factor on its decrement.

    The working weights follow the variances a pass behind, so plain passes may creep or swing.
    The secant through the last two moves corrects that, and each swing halves the reach.
    Walls make the criterion `kinked`.
    """
    asked, last = at.t - s.t, s.last
    change, size = asked - last.asked, np.linalg.norm(asked, axis=1)
    gain = -dot(last.made, change) / dot(change, change)
    gain = np.where((gain > 0) & (turn > 1), np.minimum(gain, _MOST_GAIN), 1)
    swung = dot(asked, last.made) < 0
    before = np.linalg.norm(last.made, axis=1)
    reach = np.where(swung & (size > before / 2) & (turn > 3), before / 2, _WIDEN * last.reach)
    reach = np.minimum(reach, _LATE_REACH if kinked and turn > _BOLD_PASSES else np.inf)
    gain = np.minimum(gain, reach / (size + 1e-300)) * _patience(turn)
    gain[np.abs(gain - 1) < _SLIGHT] = 1
    if len(i := np.flatnonzero(gain != 1)):
        t = reml.within(s.model, s.t + gain[:, None] * asked)
        at[i] = reml.solution(s.model[i], blocks, t[i])
    s.last = Move(asked, at.t - s.t, reach)
    # A pass that rests on a bound must not hide the swing that follows it.
    s.last[size == 0] = last[size == 0]
    return np.minimum(gain, 1) ** 2


def _patience(turn: int) -> float:
    """Return the share of its moves that a fit makes, which fades so that hovering ends."""
    return _FADE ** max(turn - _PATIENT_PASSES, 0)


def keep_definite(s: State, blocks: Array) -> None:
    """Keep REML well short of the variances at which an indefinite working model has no maximum.

    log|H + S| falls without bound there. Where that leaves no room, the offending directions'
    curvature is made positive.
    """
    model, room, i = s.model, np.empty(len(s.t)), np.arange(len(s.t))
    for each in _ROOMS:
        room[i] = each
        beyond = reml.solution(model[i], blocks, s.t[i] + each * (s.highest[i] > 0))
        if not (lost := np.isnan(beyond.inverse.log_det)).any():
            break
        i = i[lost]
    else:
        q = model.gram.head.shape[1]
        squares = beyond.inverse.schur[lost] + beyond.strength[lost, :q, None] * np.eye(q)
        scale = np.sqrt(np.abs(np.einsum("bii->bi", squares)))[..., None]
        values, axes = np.linalg.eigh(np.nan_to_num(squares / scale / scale.transpose(0, 2, 1)))
        axes *= scale
        model.gram.head[i] -= 2 * axes * np.minimum(values, 0)[:, None] @ axes.transpose(0, 2, 1)
    model.highest = np.minimum(s.highest, s.t + room[:, None] / 2)


@dataclass
class Descent(GuardedSteps):
    """Steps toward the maximum `at` of the working model, which lower the penalised misfit."""

    penalised: PenalisedProblem
    s: State
    at: reml.Solution = field(init=False)

    insists = True

    def advance(self) -> None:
        """Move the model's theta, with its misfit, gradient and weights."""
        s, at, model = self.s, self.at, self.s.model
        self.theta, step = model.theta, at.theta - model.theta
        longest = np.abs(step[:, self.penalised.nuisance] / _LONGEST).max(axis=1, initial=1)
        self.step, self.before = step / longest[:, None], s.misfit + s.penalty(at)
        self.slope = dot(model.gradient - at.strength * model.theta, self.step)
        self.rounding = SUM_ROUNDING * (np.abs(self.before) + at.scale * s.counts.sum(axis=1))
        arrays = model.theta, s.misfit, model.gradient, s.weights  # which the caller may share
        model.theta, s.misfit, model.gradient, s.weights = map(np.copy, arrays)
        super().advance()
        if len(i := np.flatnonzero(self.stuck)):
            self.attempt(i, np.zeros(len(i)))

    def attempt(self, some: Rows, share: Array) -> Array:
        """Move to the ends of some steps, and say which may stay there."""
        s, step = self.s, share[:, None] * self.step[some]
        s.model.theta[some] = theta = self.theta[some] + step
        found = self.penalised.sum_rows(s.origin[some] + theta, s.counts[some], s.shape[some])
        s.misfit[some], s.model.gradient[some], s.weights[some] = misfit, gradient, _ = found
        pull, tilt = self.at.strength[some] * theta, s.tilt[some]
        gain = self.before[some] - (misfit + dot(pull, theta) + 2 * dot(tilt, step))
        lower, ample = (
            gain >= -self.rounding[some],
            gain > self.rounding[some] + self.slope[some] / 2,
        )
        # Rounding hides an overshoot from the misfit, but not from the slope.
        back = np.nan_to_num(-dot(gradient - tilt - pull, step) / self.slope[some])
        overshot = lower & ~ample & (back > _OVERSHOT) & (share == 1)
        self.step[some] *= np.where(overshot, 2 / (1 + back), 1)[:, None]  # halved, it is a secant
        return lower & ~overshot
