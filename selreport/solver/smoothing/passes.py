"""The passes that take a penalised fit from a start to the nearest minimum of Laplace's REML.

Each pass over the rows makes a quadratic model of the log-likelihood, `reml` moves the variances
on that model, and theta takes its Newton step. Where neither moves, the criterion is stationary.
"""

from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Array, Rows, dot
from selreport.solver.batch import PerFit
from selreport.solver.iteration import iterate
from selreport.solver.problem import Status
from selreport.solver.smoothing import reml
from selreport.solver.smoothing.nuisance import measure_scale, update_shape
from selreport.solver.smoothing.penalised import PenalisedProblem
from selreport.solver.smoothing.starts import moved_to
from selreport.solver.smoothing.state import State
from selreport.solver.smoothing.steps import Descent, keep_definite, laplace_terms, relax
from selreport.solver.smoothing.walled import STIFFNESSES, Walled

_MOST_PASSES = 200
_EXACT_PASSES = 2  # of least squares, after which no more rounding can be won back
# Decrements, which are squared distances in standard errors:
SETTLED_AVERAGED = 1e-3  # where only a mean over hundreds of refits is shown
_INSIDE = 1e-6  # far less than a row past the edge adds at the stiffest wall
_INEXACT = 1e-2  # the share of a pass's decrement that REML may leave to the next pass
_HOVERING = 10.0  # the decrement, overstated at a kink, within which such a fit may stop
_NEARLY_SETTLED = 1e-4  # enough for a fit that can go no further, as at the edge of the domain
_FLAT = 1e-4  # the anchor's share of the information, in a direction that diverges
_EMPTIED = 1e-4  # the share of a block's first information that is left once it separates its rows
_DAMPED = 1.2  # a dispersion's curvature is a small difference, whose exact steps can swing
_MOSTLY = 1e-4  # of a deviance, below which what is left of it is worked out afresh


@dataclass
class Outcome(PerFit):
    """Where some fits have ended: `t` is as in `reml`, and the rest as in `PenalisedFits`."""

    theta: Array
    shape: Array
    status: Array
    t: Array
    strength: Array
    edf: Array
    scale: Array
    dispersion: Array
    estimation_df: Array


def settle(
    penalised: PenalisedProblem, s: State, enough: float, choosing: bool, stuck: Array | None = None
) -> Outcome:
    """Fit with the variances either chosen or held, and stiffen any walls that the fits lean on."""
    found = _pass(penalised, s, enough, choosing, stuck)
    if not (isinstance(penalised, Walled) and penalised.wanted):
        return found
    held = replace(s, highest=0 * s.highest, model=replace(s.model, highest=0 * s.highest))

    def again(wanted: Array, theta: Array, stiffness: float, enough: float) -> None:
        if len(i := np.flatnonzero(wanted & (found.status < Status.NOT_CONVERGED))):
            stiffer, was = replace(penalised, stiffness=stiffness), found[i]
            start = replace(held[i], t=was.t, shape=was.shape)
            now = _pass(stiffer, moved_to(stiffer, start, theta[i], was.strength), enough, choosing)
            status = np.maximum(was.status, now.status)
            edf = now.edf if stiffness == firm else was.edf
            found[i] = replace(now, status=status, edf=edf, estimation_df=was.estimation_df)

    _, firm, firmer, last = STIFFNESSES
    leaning = penalised.leans(s.origin + found.theta, s.counts, found.shape)
    again(leaning, found.theta, firm, max(enough, _INSIDE))
    again(leaning, found.theta, firmer, SETTLED_AVERAGED)
    again(leaning, found.theta, last, enough := min(enough, _INSIDE))
    if not penalised.problem.family.is_concave:  # the unpenalised fit may be on a higher peak
        misfit = replace(penalised, stiffness=last).misfit_on_edge
        plain, curved = (misfit(s.origin + x, s.counts, found.shape) for x in (0, found.theta))
        excess = curved + dot(found.strength * found.theta, found.theta) - plain
        again(excess > _NEARLY_SETTLED * found.scale, 0 * found.theta, last, enough)
    outside = penalised.outside(s.origin + found.theta, s.counts)
    found.status = np.maximum(found.status, outside * Status.NOT_CONVERGED)
    return found


def _pass(
    penalised: PenalisedProblem, s: State, enough: float, choosing: bool, stuck: Array | None = None
) -> Outcome:
    """Take passes until nothing moves."""
    passes = _Passes(penalised, replace(s, model=replace(s.model)), enough, choosing)
    if stuck is not None:
        passes.stuck = stuck
    return Outcome(*iterate(passes, _MOST_PASSES))


@dataclass
class _Passes(Descent):
    """Newton's steps for theta, before each of which REML moves any variances that it chooses."""

    enough: float
    choosing: bool
    moved: Array | float = 0.0  # the decrement of the last change in a shape
    variance: Array | None = None  # each row's z'Vz

    def aim(self, turn: int) -> tuple[Array, Array | float]:
        """Solve the working model, and return the decrement of all that it moves."""
        penalised, s, model, blocks = self.penalised, self.s, self.s.model, self.penalised.blocks
        laplace, moved = self.choosing and not penalised.problem.is_quadratic, self.moved
        if penalised.may_be_indefinite:
            if laplace:
                given = s.origin + model.theta, s.counts, s.shape
                strength = reml.penalty_at(model, blocks, s.t)[1]
                model.gram = penalised.with_laplace(model.gram, *given, strength, _DAMPED)
            keep_definite(s, blocks)
        at = reml.solution(model, blocks, s.t.copy())
        if laplace:
            at, self.variance = laplace_terms(penalised, s, at, turn)
        if self.choosing and len(blocks):
            rough = _INEXACT * laplace * _decrement(model, at)
            moved = moved + reml.minimise(model, blocks, at, np.maximum(self.enough, rough))
        if laplace and len(blocks):
            factor = relax(s, blocks, at, turn, kinked=isinstance(penalised, Walled))
            moved = moved * np.where(moved < _HOVERING, factor, 1)
        self.at, s.t = at, at.t
        if penalised.problem.is_quadratic:  # one pass is exact, unless it cancels the deviance
            return 1.0 * (at.deviance < _MOSTLY * model.deviance) * (turn < _EXACT_PASSES), 0.0
        allowed = np.where(self.stuck | (turn == _MOST_PASSES - 1), _NEARLY_SETTLED, self.enough)
        return np.fmax(moved + _decrement(model, at), 0), allowed

    def advance(self) -> None:
        """Step, and make the working model anew."""
        super().advance()
        penalised, s = self.penalised, self.s
        if self.variance is not None and "shape" in penalised.problem.family.distribution.free:
            self.moved = update_shape(penalised, s, self.at, self.variance)
        elif self.choosing:
            measure_scale(penalised, s, s.penalty(self.at))
        s.model.gram = penalised.gram(s.weights)

    def finish(self, some: Rows, status: Array) -> tuple[Array, ...]:
        """Return the fields of an `Outcome`."""
        return _outcome(self.penalised, self.s[some], self.at[some], status, self.choosing)


def _decrement(model: reml.Working, at: reml.Solution) -> Array:
    uphill = model.gradient - at.strength * model.theta
    return np.abs(dot(uphill, at.theta - model.theta)) / at.scale


def _outcome(
    penalised: PenalisedProblem, s: State, at: reml.Solution, status: Array, choosing: bool
) -> tuple[Array, ...]:
    """Sum up some fits that have ended."""
    problem, model, blocks = penalised.problem, s.model, penalised.blocks
    if isinstance(penalised, Walled):  # the last step is unchecked, and may miss a wall
        over = penalised.outside(s.origin + at.theta, s.counts)
        at = replace(at, theta=np.where(over[:, None], model.theta, at.theta))
    extra, done = np.zeros(len(status)), status == Status.CONVERGED
    if choosing and len(blocks):
        extra = reml.estimation_df(model, at, reml.slopes(model, blocks, at))
    inverse, gram = at.inverse, model.gram
    if (weights := penalised.expected_weights(s.origin + at.theta, s.counts, s.shape)) is not None:
        gram = penalised.gram(weights)
        inverse = gram.inverse(at.strength, model.excluded)
    if choosing and penalised.may_be_indefinite:  # once the effects are in, a part may vanish
        anchored = np.einsum("bii->bi", inverse.head) * model.fixed[:, : inverse.head.shape[1]]
        status[done & (anchored[:, penalised.layout.free] > _FLAT).any(axis=1)] = Status.SEPARATED
    elif choosing and not problem.has_scale:
        left = (model.gram.diagonal[:, None] * blocks).max(axis=2, initial=0) * model.unit
        status[((left < _EMPTIED) & (s.highest > 0)).any(axis=1)] = Status.SEPARATED
    collapsed = penalised.collapsed(s.origin + model.theta, s.counts, at.strength)
    status[collapsed | ~np.isfinite(at.criterion)] = Status.FAILED
    # Maximum likelihood, unlike REML, spends no rows on the unpenalised columns.
    dispersion = at.deviance / (model.spare + s.rank)
    if not problem.family.distribution.has_dispersion:
        dispersion = np.ones(len(done))
    edf = reml.influence(gram, inverse, at.strength)
    return at.theta, s.shape, status, at.t, at.strength, edf, at.scale, dispersion, extra
