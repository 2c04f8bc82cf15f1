"""Penalised fits in batches, with the smoothing parameters chosen by Laplace's REML.

Each pass over the rows makes a quadratic model of the log-likelihood, `reml` moves the variances
on that model, and theta takes its Newton step. Where neither moves, the Laplace criterion is
stationary. It may have several minima, so every fit starts from its own training rows alone: from
the ordinary fit of the unpenalised columns, which also says whether the maximum is finite, and
where that may mislead, from a second start too.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from selreport.arrays import Array, Rows, dot, in_memory, nan_as_inf, part, pieces
from selreport.solver.batch import PerFit
from selreport.solver.costs import batch_size
from selreport.solver.glm import TIGHT, Fits
from selreport.solver.iteration import iterate
from selreport.solver.problem import Status
from selreport.solver.smoothing import reml
from selreport.solver.smoothing.empty_levels import lowered
from selreport.solver.smoothing.highest import higher_peaks
from selreport.solver.smoothing.joint import PenalisedJoint
from selreport.solver.smoothing.nuisance import measure_scale, update_shape
from selreport.solver.smoothing.penalised import PenalisedProblem
from selreport.solver.smoothing.starts import begin, moved_to, with_copies
from selreport.solver.smoothing.state import State
from selreport.solver.smoothing.steps import Descent, keep_definite, laplace_terms, relax
from selreport.solver.smoothing.walled import STIFFNESSES, Walled

_MOST_PASSES = 200
_LOWERINGS = 3  # of levels with only zeros: all together, and then those that gain alone
_EXACT_PASSES = 2  # of least squares, after which no more rounding can be won back
# Decrements, which are squared distances in standard errors:
_SETTLED = 1e-11
_SETTLED_AVERAGED = 1e-3  # where only a mean over hundreds of refits is shown
_INSIDE = 1e-6  # far less than a row past the edge adds at the stiffest wall
_INEXACT = 1e-2  # the share of a pass's decrement that REML may leave to the next pass
_HOVERING = 10.0  # the decrement, overstated at a kink, within which such a fit may stop
_NEARLY_SETTLED = 1e-4  # enough for a fit that can go no further, as at the edge of the domain
_TIED = 0.02  # the misfit by which two climbs to one peak may differ
_FLAT = 1e-4  # the anchor's share of the information, in a direction that diverges
_EMPTIED = 1e-4  # the share of a block's first information that is left once it separates its rows
_DAMPED = 1.2  # a dispersion's curvature is a small difference, whose exact steps can swing
_MANY_ROWS = 2_000  # from which single precision pays
_MOSTLY = 1e-4  # of a deviance, below which what is left of it is worked out afresh


@dataclass(frozen=True)
class PenalisedFits(Fits):
    """Fits whose `df` is the trace of F = (H + S)^-1 H.

    Attributes
    ----------
    strength : (R, r) array
        The diagonal of S.
    edf : (R, r) array
        The diagonal of F.
    variances : (R, J) array
        Of each block's coefficients.
    estimation_df : (R,) array
        What having estimated those adds to `df`.
    scale : (R, 1) array
        The posterior covariance is this times (H + S)^-1.
    """

    strength: Array = field(kw_only=True)
    edf: Array = field(kw_only=True)
    variances: Array = field(kw_only=True)
    estimation_df: Array = field(kw_only=True)
    scale: Array = field(kw_only=True)


@dataclass
class _Outcome(PerFit):
    theta: Array
    shape: Array
    status: Array
    t: Array
    strength: Array
    edf: Array
    scale: Array
    dispersion: Array
    estimation_df: Array


def solve_penalised(
    penalised: PenalisedProblem,
    counts: Array,
    start: Fits,
    second: Array,
    held: Array,
    distinct: Array | None = None,
    tolerance: float = TIGHT,
) -> PenalisedFits:
    """Fit each row of (B, n) counts.

    Parameters
    ----------
    penalised : PenalisedProblem
    counts : (B, n) array
    start : Fits
        The B fits of the unpenalised columns, with the masks of any that they leave out.
    second : (B, q) array
        Other values of those columns to start from as well, or NaN.
    held : (B, J) array
        Each block's smoothing parameter, on the scale of the deviance: NaN to estimate it, or
        infinity to leave the block out.
    distinct : (B, n) array, optional
        For resamples, the observations among the copies. REML would take a repeat for
        confirmation, so it sees only these, and the penalty then grows with the counts.
    tolerance : float
    """
    matrix, batches = penalised.matrix, []
    q = matrix.head.width
    size = min(batch_size(matrix.n, q), in_memory((q + len(penalised.blocks)) * matrix.width + 1))
    enough = _SETTLED if tolerance <= TIGHT else _SETTLED_AVERAGED
    if tolerance > TIGHT and matrix.n >= _MANY_ROWS and penalised.problem.unitless:
        regular = start.complete.all() and not start.status.any()
        penalised = replace(penalised, float32=bool(regular))
    first, family = penalised, penalised.problem.family
    if isinstance(first, Walled) and distinct is not None and not family.distribution.free:
        first = replace(first, wanted=not family.is_concave)  # only its variances are used
    for i in pieces(len(counts), size):
        own = counts[i].astype(float)
        seen = own if distinct is None else distinct[i].astype(float)
        growth = own.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)
        starts, owner = _both(start[i], second[i])
        s = begin(penalised, seen[owner], starts, (held[i] / growth)[owner])
        chosen = _on_highest(first, s, _choose(first, s, enough), enough, True)
        # Separation and failure carry over, but a start need not have converged.
        inherited = starts.status * (starts.status != Status.NOT_CONVERGED)
        if len(owner) > len(seen):
            best = _better(penalised, s, chosen, owner)
            s, chosen, inherited = s[best], chosen[best], inherited[best]
        found, unit, origin = chosen, s.model.unit, s.origin
        if distinct is not None:
            s = replace(s, t=chosen.t, shape=chosen.shape)
            s = with_copies(penalised, s, chosen.theta, own, growth)
            lost = chosen.status >= Status.NOT_CONVERGED  # whose further passes would go unused
            found, origin = _settle(penalised, s, enough, choosing=False, stuck=lost), s.origin
            found = _on_highest(penalised, s, found, enough, choosing=False)
        shrunk = found.edf[:, penalised.layout.place].sum(axis=1)
        batches.append(
            PenalisedFits(
                origin + found.theta,
                chosen.dispersion[:, None],
                chosen.shape,
                np.max([found.status, chosen.status, inherited], axis=0),
                start.df[i] + shrunk,
                start.complete[i],
                part(start.masks, i),
                strength=found.strength,
                edf=found.edf,
                variances=chosen.scale[:, None] * unit * np.expm1(chosen.t),
                estimation_df=chosen.estimation_df,
                scale=chosen.scale[:, None] * growth,
            )
        )
    return PenalisedFits.join(batches)


def _both(start: Fits, second: Array) -> tuple[Fits, Array]:
    """Return every fit's first start and then the second ones, and the fit that each is for."""
    twice = np.isfinite(second).any(axis=1)
    start = replace(start, status=start.status * ~twice)  # only their own ends can show separation
    other = replace(start[twice], theta=second[twice])
    return Fits.join([start, other]), np.r_[np.arange(len(start)), np.flatnonzero(twice)]


def _better(penalised: PenalisedProblem, s: State, found: _Outcome, owner: Array) -> Array:
    """Return each fit's better end."""
    score, best = _score(penalised, s, found), np.arange(owner.max() + 1)
    second = np.arange(len(best), len(owner))
    wins = second[score[second] < score[owner[second]] - _TIED]
    best[owner[wins]] = wins
    return best


def _score(penalised: PenalisedProblem, s: State, found: _Outcome) -> Array:
    """Return Laplace's criterion, by which to compare the ends of different climbs."""
    score = penalised.marginal_misfit(s.origin, found.theta, s.counts, found.shape, found.strength)
    return np.where(found.status < Status.NOT_CONVERGED, nan_as_inf(score), np.inf)


def _choose(penalised: PenalisedProblem, s: State, enough: float) -> _Outcome:
    """Choose the variances, at a finite minimum if one is found.

    Where curves can separate the responses, REML falls without bound as their variances grow. A
    fit that goes that way starts again from variances of zero.
    """
    chosen = _settle(penalised, s, enough, choosing=True)
    if not penalised.may_be_indefinite and (lost := chosen.status == Status.SEPARATED).any():
        s = s[lost]
        again = _settle(penalised, replace(s, t=s.t * (s.highest == 0)), enough, choosing=True)
        finite = again.status == Status.CONVERGED
        chosen[np.flatnonzero(lost)[finite]] = again[finite]
    return chosen


def _on_highest(
    penalised: PenalisedProblem, s: State, found: _Outcome, enough: float, choosing: bool
) -> _Outcome:
    """Move each fit to the highest peak at its penalties, in place.

    The variances are chosen again from a higher peak. If that too ends on a lower one, the first
    variances are held.
    """
    if isinstance(penalised, PenalisedJoint):
        return _with_empty_levels_low(penalised, s, found, enough, choosing)
    if penalised.problem.family.is_concave:
        return found
    moved, start = _higher(penalised, s, found)
    if choosing and len(moved):
        again = _settle(penalised, start, enough, choosing)
        good = again.status == Status.CONVERGED
        good[_higher(penalised, start, again)[0]] = False
        found[moved[good]] = again[good]
        moved, start = moved[~good], start[~good]
    if len(moved):
        start.highest = start.model.highest = 0 * start.highest
        held = _settle(penalised, start, enough, choosing)
        found[moved] = replace(held, estimation_df=found.estimation_df[moved])
    return found


def _with_empty_levels_low(
    penalised: PenalisedJoint, s: State, found: _Outcome, enough: float, choosing: bool
) -> _Outcome:
    """Fit again from the lower peaks of levels that have only zeros, and keep what is better."""
    for j in penalised.inflated:
        todo = np.flatnonzero(found.status < Status.NOT_CONVERGED)
        for turn in range(_LOWERINGS):
            was = found[todo]
            here = replace(s[todo], t=was.t)
            i, start = lowered(penalised, j, here, was.theta, was.strength, together=not turn)
            if start is None:
                break
            if choosing:  # away from a peak, REML's working model may throw the variance back
                near = _settle(penalised, start, _SETTLED_AVERAGED, choosing=False)
                start = moved_to(penalised, start, near.theta, near.strength)
            again = _settle(penalised, start, enough, choosing)
            gains = _score(penalised, start, again) < _score(penalised, start, was[i]) - _TIED
            found[todo[i[gains]]] = again[gains]
            if not len(todo := todo[i[gains | (not turn)]]):
                break
    return found


def _higher(penalised: PenalisedProblem, s: State, found: _Outcome) -> tuple[Array, State]:
    """Return the fits that have a higher peak than the one found, and starts on those peaks."""
    # The search for peaks can't climb along an edge.
    on_edge = penalised.leans(s.origin + found.theta, s.counts, found.shape)
    i = np.flatnonzero((found.status == Status.CONVERGED) & ~on_edge)
    s, found = replace(s[i], t=found.t[i], shape=found.shape[i]), found[i]
    fits = Fits(s.origin + found.theta, found.scale[:, None], s.shape, found.status, s.rank, i >= 0)
    if not len(i) or not len(j := higher_peaks(penalised, s, fits, found.strength)):
        return i[:0], s
    return i[j], moved_to(penalised, s[j], (fits.theta - s.origin)[j], found.strength[j])


def _settle(
    penalised: PenalisedProblem, s: State, enough: float, choosing: bool, stuck: Array | None = None
) -> _Outcome:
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
    again(leaning, found.theta, firmer, _SETTLED_AVERAGED)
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
) -> _Outcome:
    """Take passes until nothing moves."""
    passes = _Passes(penalised, replace(s, model=replace(s.model)), enough, choosing)
    if stuck is not None:
        passes.stuck = stuck
    return _Outcome(*iterate(passes, _MOST_PASSES))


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
        """Return the fields of an `_Outcome`."""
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
