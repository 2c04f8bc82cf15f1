"""Penalised fits in batches, with the smoothing parameters chosen by Laplace's REML.

Each pass over the rows makes a quadratic model of the log-likelihood, `reml` moves the variances
on that model, and theta takes its Newton step. Where neither moves, the Laplace criterion is
stationary. It may have several minima, so every fit starts from its own training rows alone: from
the ordinary fit of the unpenalised columns, which also says whether the maximum is finite.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from selreport.arrays import Array, dot, part, pieces, total
from selreport.families import Nuisance
from selreport.families.distribution import weigh
from selreport.solver.batch import PerFit
from selreport.solver.costs import batch_size
from selreport.solver.glm import TIGHT, Fits
from selreport.solver.newton import MOST_HALVINGS, SUM_ROUNDING
from selreport.solver.problem import Problem, Status
from selreport.solver.smoothing import reml
from selreport.solver.smoothing.penalised import PenalisedProblem

_MOST_PASSES = 200
# Decrements, which are squared distances in standard errors:
_SETTLED = 1e-11
_SETTLED_AVERAGED = 1e-3  # where only a mean over hundreds of refits is shown
_INEXACT = 1e-2  # the share of a pass's decrement that REML may leave to the next pass
_ANCHOR = 1e-9  # of the mean information: holds what the rows leave free or send to infinity
_UNSHRUNK = 20.0  # in t beyond the start, where a typical column is shrunk by 2e-9
_FIRST_REACH = 8.0  # in t
_PATIENT_PASSES = 40
_HOVERING = 10.0  # the decrement, overstated at a kink, within which such a fit may stop
_MOST_GAIN = 4.0
_OVERSHOT = 0.5  # the slope at the end of a step, against the one at its start
_NEARLY_SETTLED = 1e-4  # enough for a fit that can go no further, as at the edge of the domain
_ROOMS = (4.0, 1.5, 0.5)  # in t
_FLAT = 1e-4  # the anchor's share of the information, in a direction that diverges
_EMPTIED = 1e-4  # the share of a block's first information that is left once it separates its rows
_LONGEST = 1.0  # step in a log dispersion, over which its tilt holds
_MANY_ROWS = 2_000  # from which single precision pays
_MOSTLY = 1e-4  # of a deviance, below which what is left of it is worked out afresh
_LEAST_SPARE = 1e-3  # rows, where the unpenalised columns use up all of them
_EXACT_FIT = 1e-26  # the deviance that rounding leaves, relative to the responses' squares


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
class _State(PerFit):
    """The fits that are still moving."""

    counts: Array
    origin: Array  # the unpenalised fit, from which `model.theta` is measured
    rank: Array  # of the unpenalised columns
    shape: Array
    model: reml.Working
    misfit: Array
    weights: Array  # of the rows in `model.gram`
    tilt: Array  # what has been taken from `model.gradient`
    t: Array
    highest: Array
    last: "_Move"


@dataclass
class _Move(PerFit):
    """The last change in t: as REML asked for it, as it was made, and the most allowed next."""

    asked: Array
    made: Array
    reach: Array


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
    size = min(batch_size(matrix.n, q), 2**22 / ((q + len(penalised.blocks)) * matrix.width + 1))
    enough = _SETTLED if tolerance <= TIGHT else _SETTLED_AVERAGED
    if tolerance > TIGHT and matrix.n >= _MANY_ROWS and penalised.problem.unitless:
        penalised = replace(
            penalised, float32=bool(start.complete.all() and not start.status.any())
        )
    for i in pieces(len(counts), size):
        own = counts[i].astype(float)
        seen = own if distinct is None else distinct[i].astype(float)
        growth = own.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)
        s = _begin(penalised, seen, start[i], held[i] / growth)
        unit, origin = s.model.unit, s.origin
        found = chosen = _choose(penalised, s, enough)
        if distinct is not None:
            s = _with_copies(penalised, s, chosen, own, growth)
            found, origin = _settle(penalised, s, enough, choosing=False), s.origin
        shrunk = found.edf[:, penalised.layout.place].sum(axis=1)
        batches.append(
            PenalisedFits(
                origin + found.theta,
                chosen.dispersion[:, None],
                chosen.shape,
                np.max([found.status, chosen.status, _inherited(start.status[i])], axis=0),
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


def _inherited(status: Array) -> Array:
    """Keep separation and failure; a start need not have converged."""
    return np.where(status == Status.NOT_CONVERGED, Status.CONVERGED, status)


def excluded_by(penalised: PenalisedProblem, masks: Array | None) -> Array | None:
    """Return (B, q, q) projections on what the unpenalised columns outside some masks add."""
    if masks is None:
        return None
    layout, q = penalised.layout, penalised.matrix.head.width
    axes = layout.basis.span(masks[:, : len(layout.basis.scale)]).axes
    excluded = np.zeros((len(masks), q, q))
    excluded[:, layout.free, layout.free] = np.eye(axes.shape[1]) - axes @ axes.transpose(0, 2, 1)
    return excluded


def _begin(penalised: PenalisedProblem, counts: Array, start: Fits, held: Array) -> _State:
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
    excluded, ones = excluded_by(penalised, start.masks), np.ones(count)
    model = reml.Working(
        theta, gradient, gram, drift, misfit, ones, ones, fixed, unit, highest, excluded
    )
    s = _State(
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
        _Move(0 * t, 0 * t, _FIRST_REACH * ones),
    )
    _measure_scale(penalised.problem, s, 0 * ones)
    return s


def _choose(penalised: PenalisedProblem, s: _State, enough: float) -> _Outcome:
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


def _settle(penalised: PenalisedProblem, s: _State, enough: float, choosing: bool) -> _Outcome:
    """Take passes until nothing moves, with the variances either chosen or held."""
    problem, blocks, nuisance = penalised.problem, penalised.blocks, penalised.nuisance
    laplace = choosing and not problem.is_quadratic
    s, active = replace(s, model=replace(s.model)), np.arange(len(s.t))
    moved, stuck, result = np.zeros(len(active)), np.zeros(len(active), dtype=bool), None
    for turn in range(_MOST_PASSES):
        model = s.model
        if penalised.may_be_indefinite:
            _keep_definite(s, blocks)
        at, variance = reml.solution(model, blocks, s.t.copy()), None
        if laplace:
            variance = penalised.variance(model.gram, at.strength, at.inverse)
            drift = penalised.drift(s.origin + model.theta, s.counts, s.shape, s.weights, variance)
            # A dispersion among the coefficients minimises Laplace's criterion, as variances do.
            s.tilt = s.tilt + _patience(turn) * (drift * nuisance / 2 - s.tilt)
            drift *= ~nuisance
            at.criterion += dot(drift - model.drift, at.theta - model.theta)
            model.drift, model.gradient = drift, model.gradient - s.tilt
            if nuisance.any():
                at = reml.solution(model, blocks, at.t)
        if choosing and len(blocks):
            rough = _INEXACT * laplace * _decrement(model, at)
            moved += reml.minimise(model, blocks, at, np.maximum(enough, rough))
        if laplace and len(blocks):
            moved *= np.where(moved < _HOVERING, _relax(s, blocks, at, turn), 1)
        stuck |= turn == _MOST_PASSES - 1
        if problem.is_quadratic:  # one pass is exact, unless rounding took most of the deviance
            done = ~(at.deviance < _MOSTLY * model.deviance) | (turn > 1)
        else:
            done = ~(moved + _decrement(model, at) > np.where(stuck, _NEARLY_SETTLED, enough))
        s.t, ended = at.t, done | stuck
        if ended.any():
            found = _outcome(penalised, s[ended], at[ended], done[ended], choosing)
            result = found[np.zeros(len(active), int)] if result is None else result
            result[active[ended]] = found
            if ended.all():
                break
            s, at, active, variance = s[~ended], at[~ended], active[~ended], part(variance, ~ended)
        stuck, moved = _advance(penalised, s, at), np.zeros(len(active))
        if variance is not None and "shape" in problem.family.distribution.free:
            moved = _update_shape(penalised, s, at, variance)
        elif choosing:
            _measure_scale(problem, s, _penalty(s, at))
        s.model.gram = penalised.gram(s.weights)
    assert result is not None
    return result


def _relax(s: _State, blocks: Array, at: reml.Solution, turn: int) -> Array:
    """Stretch or shorten REML's move to `at`, and return the factor on its decrement.

    The working weights follow the variances a pass behind, so plain passes may creep or swing.
    The secant through the last two moves corrects that, and each swing halves the reach.
    """
    asked, last = at.t - s.t, s.last
    change, size = asked - last.asked, np.linalg.norm(asked, axis=1)
    gain = -dot(last.made, change) / dot(change, change)
    gain = np.where((gain > 0) & (turn > 1), np.minimum(gain, _MOST_GAIN), 1)
    swung = dot(asked, last.made) < 0
    before = np.linalg.norm(last.made, axis=1)
    reach = np.where(swung & (size > before / 2) & (turn > 3), before / 2, 1.5 * last.reach)
    gain = np.minimum(gain, reach / (size + 1e-300)) * _patience(turn)
    gain[np.abs(gain - 1) < 0.05] = 1  # not worth another factorisation
    if len(i := np.flatnonzero(gain != 1)):
        t = reml.within(s.model, s.t + gain[:, None] * asked)
        at[i] = reml.solution(s.model[i], blocks, t[i])
    s.last = _Move(asked, at.t - s.t, reach)
    return np.minimum(gain, 1) ** 2


def _patience(turn: int) -> float:
    """Return the share of its moves that a fit makes, which fades so that hovering ends."""
    return 0.7 ** max(turn - _PATIENT_PASSES, 0)


def _penalty(s: _State, at: reml.Solution) -> Array:
    return dot(at.strength * s.model.theta, s.model.theta)


def _decrement(model: reml.Working, at: reml.Solution) -> Array:
    uphill = model.gradient - at.strength * model.theta
    return np.abs(dot(uphill, at.theta - model.theta)) / at.scale


def _with_copies(
    penalised: PenalisedProblem, s: _State, chosen: _Outcome, counts: Array, growth: Array
) -> _State:
    """Return a start on all of a resample's copies, with the variances and dispersion held."""
    held, model = penalised.nuisance, s.model
    origin, theta = s.origin + chosen.theta * held, chosen.theta * ~held
    misfit, gradient, weights = penalised.sum_rows(origin + theta, counts, chosen.shape)
    fixed = model.fixed * growth + held * counts.sum(axis=1, keepdims=True) / _ANCHOR
    model = replace(model, theta=theta, gradient=gradient, gram=penalised.gram(weights))
    model = replace(model, fixed=fixed, unit=model.unit / growth)
    s = replace(s, counts=counts, origin=origin, shape=chosen.shape, model=model, t=chosen.t)
    return replace(s, misfit=misfit, weights=weights, highest=0 * s.highest)


def _keep_definite(s: _State, blocks: Array) -> None:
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


def _advance(penalised: PenalisedProblem, s: _State, at: reml.Solution) -> Array:
    """Step toward `at`, halving until the penalised misfit is no worse; return who is stuck."""
    model, step = s.model, at.theta - s.model.theta
    step /= np.abs(step[:, penalised.nuisance] / _LONGEST).max(axis=1, initial=1, keepdims=True)
    limit = s.misfit + _penalty(s, at)
    slope = dot(model.gradient - at.strength * model.theta, step)
    limit += SUM_ROUNDING * (np.abs(limit) + at.scale * s.counts.sum(axis=1))
    theta = model.theta + step
    misfit, gradient, weights = penalised.sum_rows(s.origin + theta, s.counts, s.shape)
    for halvings in range(MOST_HALVINGS + 1):
        worse = ~(misfit + dot(at.strength * theta, theta) + 2 * dot(s.tilt, step) <= limit)
        # Rounding hides an overshoot from the misfit, but not from the slope.
        back = np.nan_to_num(-dot(gradient - s.tilt - at.strength * theta, step) / slope)
        overshot = ~worse & (back > _OVERSHOT) & (halvings == 0)
        if not len(i := np.flatnonzero(worse | overshot)):
            break
        step[i] *= np.where(worse, 0.5 * (halvings < MOST_HALVINGS), 1 / (1 + back))[i, None]
        theta[i] = model.theta[i] + step[i]
        trial = penalised.sum_rows(s.origin[i] + theta[i], s.counts[i], s.shape[i])
        misfit[i], gradient[i], weights[i] = trial
    model.theta, model.gradient, s.misfit, s.weights = theta, gradient, misfit, weights
    return worse


def _measure_scale(problem: Problem, s: _State, penalty: Array, rows: Array | None = None) -> None:
    """Estimate any dispersion: the penalised deviance, over `rows` less the unpenalised columns.

    `rows` is what divides the plain deviance into its own estimate, which is n for the Gaussian.
    """
    if not problem.has_scale:
        return
    family, y, weights, model = problem.family, problem.y, problem.weights, s.model
    distribution, n = family.distribution, s.counts.sum(axis=1)
    if problem.is_quadratic:  # the working model is exact, so REML can profile the dispersion out
        model.deviance = s.misfit + _EXACT_FIT * (s.counts @ weigh(y**2, weights)) + 1e-150
        model.spare, model.scale = np.maximum(n - s.rank, _LEAST_SPARE), np.nan * n
        return
    eta = problem.eta(s.origin + model.theta)
    deviance = np.maximum(
        total(family.deviance(y, eta, s.shape, weights), s.counts), _EXACT_FIT * n
    )
    if distribution.kind == "quasi":  # the mean deviance of sparse counts is far too small
        mu = family.link.inverse(eta)
        squares = total(
            (y - mu) ** 2 / distribution.variance(mu, s.shape, weights), s.counts, weights
        )
        rows = n * deviance / np.maximum(squares, _EXACT_FIT * n)
    elif rows is None and "shape" not in distribution.free:
        found = distribution.estimate(y, family.link.inverse(eta), weights, s.counts)
        rows = deviance / found.dispersion[:, 0]
    model.deviance, model.spare = (
        deviance,
        np.maximum((n if rows is None else rows) - s.rank, _LEAST_SPARE),
    )
    model.scale = (deviance + penalty) / model.spare


def _update_shape(
    penalised: PenalisedProblem, s: _State, at: reml.Solution, variance: Array
) -> Array:
    """Take an EM step for a free shape, and return how far it moved, as a decrement.

    At the fitted means, the effects would have taken up some of the spread. So the likelihood is
    averaged over each eta's posterior, by the two points that have its mean and variance.
    """
    problem, model, scale = penalised.problem, s.model, at.scale[:, None]
    family, theta = problem.family, s.origin + model.theta
    eta = problem.eta(theta - scale / 2 * at.inverse.times(model.drift[..., None])[..., 0])
    spread = np.sqrt(scale * np.abs(variance))
    ends = np.hstack([eta - spread, eta + spread])
    if not family.unbounded:
        ends = np.where(family.valid(ends), ends, np.tile(problem.eta(theta), 2))
    y, counts = np.tile(problem.y, 2), np.tile(s.counts / 2, 2)
    weights = None if problem.weights is None else np.tile(problem.weights, 2)
    near = Nuisance(scale, s.shape)
    found = family.distribution.estimate(y, family.link.inverse(ends), weights, counts, near)
    moved, s.shape = (found.shape - s.shape)[:, 0] / (1 + s.shape[:, 0]), found.shape
    s.misfit, model.gradient, s.weights = penalised.sum_rows(theta, s.counts, s.shape)
    if problem.has_scale:
        rows = total(family.deviance(y, ends, s.shape, weights), counts) / found.dispersion[:, 0]
        _measure_scale(problem, s, _penalty(s, at), rows)
    return moved**2 * s.counts.sum(axis=1)


def _outcome(
    penalised: PenalisedProblem, s: _State, at: reml.Solution, done: Array, choosing: bool
) -> _Outcome:
    """Sum up some fits that have ended."""
    problem, model, blocks = penalised.problem, s.model, penalised.blocks
    extra = np.zeros(len(done))
    if choosing and len(blocks):
        extra = reml.estimation_df(model, at, reml.slopes(model, blocks, at))
    inverse, gram = at.inverse, model.gram
    if (weights := penalised.expected_weights(s.origin + at.theta, s.counts, s.shape)) is not None:
        gram = penalised.gram(weights)
        inverse = gram.inverse(at.strength, model.excluded)
    status = np.where(done, Status.CONVERGED, Status.NOT_CONVERGED)
    if choosing and penalised.may_be_indefinite:  # once the effects are in, a part may vanish
        anchored = np.einsum("bii->bi", inverse.head) * model.fixed[:, : inverse.head.shape[1]]
        status[done & (anchored[:, penalised.layout.free] > _FLAT).any(axis=1)] = Status.SEPARATED
    elif choosing and not problem.has_scale:
        left = (model.gram.diagonal[:, None] * blocks).max(axis=2, initial=0) * model.unit
        status[((left < _EMPTIED) & (s.highest > 0)).any(axis=1)] = Status.SEPARATED
    status[~np.isfinite(at.criterion)] = Status.FAILED
    # Maximum likelihood, unlike REML, spends no rows on the unpenalised columns.
    dispersion = at.deviance / (model.spare + s.rank)
    if not problem.family.distribution.has_dispersion:
        dispersion = np.ones(len(done))
    edf = reml.influence(gram, inverse, at.strength)
    return _Outcome(at.theta, s.shape, status, at.t, at.strength, edf, at.scale, dispersion, extra)
