"""Penalised fits in batches, with the smoothing parameters chosen by Laplace's REML.

Each pass over the rows makes a quadratic model of the log-likelihood, `reml` moves the variances
on that model, and theta takes its Newton step. Where neither moves, the Laplace criterion is
stationary. It may have several minima, so every fit starts from its own training rows alone: from
the ordinary fit of the unpenalised columns, which also says whether the maximum is finite.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from selreport.arrays import ALL, Array, dot, part, pieces, total
from selreport.families import Nuisance
from selreport.solver.batch import PerFit, on_training
from selreport.solver.costs import batch_size
from selreport.solver.glm import TIGHT, Fits
from selreport.solver.newton import MOST_HALVINGS, SUM_ROUNDING
from selreport.solver.problem import Problem, Status
from selreport.solver.smoothing import reml
from selreport.solver.smoothing.bordered import Bordered, Layout

_MOST_PASSES = 200
# Decrements, which are squared distances in standard errors:
_SETTLED = 1e-11
_SETTLED_AVERAGED = 1e-3  # where only a mean over hundreds of refits is shown
_INEXACT = 1e-2  # the share of a pass's decrement that REML may leave to the next pass
_ANCHOR = 1e-9  # of the mean information: holds what the rows leave free or send to infinity
_NUDGE = 1e-6  # in eta, for the slope of the working weights
_MOSTLY = 1e-4  # of a deviance, below which what is left of it is worked out afresh
_LEAST_SPARE = 1e-3  # rows, where the unpenalised columns use up all of them
_EXACT_FIT = 1e-26  # the deviance that rounding leaves, relative to the responses' squares


@dataclass(frozen=True)
class Penalised:
    """A problem on bordered storage, with a diagonal penalty.

    Attributes
    ----------
    problem : Problem
    matrix : Bordered
        The problem's.
    layout : Layout
    blocks : (J, r) array of 0 and 1
        The coordinates that share each smoothing parameter. The matrix's tail is within one block,
        or none.
    """

    problem: Problem
    matrix: Bordered
    layout: Layout
    blocks: Array

    @property
    def by_scoring(self) -> bool:
        """Whether the observed information is unfit for Laplace's approximation."""
        family = self.problem.family
        return family.reaches_edge or not family.is_concave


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
    """

    strength: Array = field(kw_only=True)
    edf: Array = field(kw_only=True)
    variances: Array = field(kw_only=True)
    estimation_df: Array = field(kw_only=True)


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
    t: Array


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
    penalised: Penalised,
    counts: Array,
    start: Fits,
    held: Array,
    distinct: Array | None = None,
    fixed: Array | None = None,
    tolerance: float = TIGHT,
) -> PenalisedFits:
    """Fit each row of (B, n) counts.

    Parameters
    ----------
    penalised : Penalised
    counts : (B, n) array
    start : Fits
        The B fits of the unpenalised columns, with the masks of any that they leave out.
    held : (B, J) array
        Each block's smoothing parameter: NaN to estimate it, or infinity to leave the block out.
    distinct : (B, n) array, optional
        For resamples, the observations among the copies. REML would take a repeat for
        confirmation, so it sees only these, and the penalty then grows with the counts.
    fixed : (B, r) array, optional
        A further diagonal penalty. Like `held`, it is on the scale of the deviance.
    tolerance : float
    """
    matrix, batches = penalised.matrix, []
    q = matrix.head.width
    size = min(batch_size(matrix.n, q), 2**22 / ((q + len(penalised.blocks)) * matrix.width + 1))
    enough = _SETTLED if tolerance <= TIGHT else _SETTLED_AVERAGED
    for i in pieces(len(counts), size):
        own = counts[i].astype(float)
        seen = own if distinct is None else distinct[i].astype(float)
        growth = own.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)
        given = np.zeros((len(own), matrix.width)) if fixed is None else fixed[i] / growth
        s = _begin(penalised, seen, start[i], held[i] / growth, given)
        unit, origin, anchored = s.model.unit, s.origin, s.model.fixed
        found = chosen = _settle(penalised, s, enough, choosing=True)
        if distinct is not None:
            model = replace(
                s.model, theta=found.theta.copy(), fixed=anchored * growth, unit=unit / growth
            )
            s = replace(s, counts=own, shape=found.shape, model=model, t=found.t)
            _evaluate(penalised, s)
            found = _settle(penalised, s, enough, choosing=False)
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
            )
        )
    return PenalisedFits.join(batches)


def _inherited(status: Array) -> Array:
    """Keep separation and failure; a start need not have converged."""
    return np.where(status == Status.NOT_CONVERGED, Status.CONVERGED, status)


def excluded_by(penalised: Penalised, masks: Array | None) -> Array | None:
    """Return (B, q, q) projections on what the unpenalised columns outside some masks add."""
    if masks is None:
        return None
    layout, q = penalised.layout, penalised.matrix.head.width
    axes = layout.basis.span(masks[:, : len(layout.basis.scale)]).axes
    excluded = np.zeros((len(masks), q, q))
    excluded[:, layout.free, layout.free] = np.eye(axes.shape[1]) - axes @ axes.transpose(0, 2, 1)
    return excluded


def _begin(penalised: Penalised, counts: Array, start: Fits, held: Array, fixed: Array) -> _State:
    """Start at the unpenalised fit, with variances that shrink a typical column by half."""
    blocks, free, count = penalised.blocks, penalised.layout.free, len(counts)
    origin, theta, drift = np.zeros((3, count, penalised.matrix.width))
    origin[:, free] = start.theta
    misfit, gradient, weights = _sum_rows(penalised, origin, counts, start.shape)
    gram = penalised.matrix.gram(weights)
    information = gram.diagonal
    known, most = information > 0, (information[:, None] * blocks).max(axis=2, initial=0)
    unit = 1 / np.where(most > 0, most, 1)
    typical = np.log(np.where(known, information, 1)) @ blocks.T / (known @ blocks.T)
    estimated = (most > 0) & np.isnan(held)
    t = np.log1p(np.where(estimated, np.exp(-typical), np.nan_to_num(1 / held)) / unit)

    if (loose := (start.status == Status.SEPARATED) | ~start.complete).any():
        usual = information[loose, free].mean(axis=1, keepdims=True)
        fixed[loose, free] = _ANCHOR * np.maximum(usual, not penalised.problem.has_scale)
    excluded, unknown = excluded_by(penalised, start.masks), np.full(count, np.nan)
    model = reml.Working(
        theta, gradient, gram, drift, misfit, unknown, fixed, unit, estimated, excluded
    )
    s = _State(counts, origin, start.df, start.shape, model, misfit, weights, t)
    _measure_scale(penalised.problem, s)
    return s


def _settle(penalised: Penalised, s: _State, enough: float, choosing: bool) -> _Outcome:
    """Take passes until nothing moves, with the variances either chosen or held."""
    problem, blocks, matrix = penalised.problem, penalised.blocks, penalised.matrix
    laplace = choosing and not problem.is_quadratic
    s, active = replace(s, model=replace(s.model)), np.arange(len(s.t))
    moved, stuck, result = np.zeros(len(active)), np.zeros(len(active), dtype=bool), None
    for turn in range(_MOST_PASSES):
        model = s.model
        at, variance = reml.solution(model, blocks, s.t), None
        if laplace:
            variance = matrix.quadratic(at.inverse)
            drift = _drift(penalised, s, variance)
            at.criterion += dot(drift - model.drift, at.theta - model.theta)
            model.drift = drift
        if choosing and len(blocks):
            rough = _INEXACT * laplace * _decrement(model, at)
            moved += reml.minimise(model, blocks, at, np.maximum(enough, rough))
        if problem.is_quadratic:  # one pass is exact, unless rounding took most of the deviance
            done = ~(at.deviance < _MOSTLY * model.deviance) | (turn > 1)
        else:
            done = ~(moved + _decrement(model, at) > enough)
        s.t, ended = at.t, done | stuck | (turn == _MOST_PASSES - 1)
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
            _measure_scale(problem, s)
        s.model.gram = matrix.gram(s.weights)
    assert result is not None
    return result


def _decrement(model: reml.Working, at: reml.Solution) -> Array:
    uphill = model.gradient - at.strength * model.theta
    return np.abs(dot(uphill, at.theta - model.theta)) / at.scale


def _sum_rows(
    penalised: Penalised, theta: Array, counts: Array, shape: Array
) -> tuple[Array, Array, Array]:
    """Return the misfit, the gradient, and the rows' weights in the information."""
    expected = np.full(len(counts), penalised.by_scoring)
    return penalised.problem.sum_rows(theta, counts, shape, ALL, expected, True)


def _evaluate(penalised: Penalised, s: _State) -> None:
    """Make the working model anew, for a fit whose variances are held."""
    theta = s.origin + s.model.theta
    s.misfit, s.model.gradient, s.weights = _sum_rows(penalised, theta, s.counts, s.shape)
    s.model.gram = penalised.matrix.gram(s.weights)


def _advance(penalised: Penalised, s: _State, at: reml.Solution) -> Array:
    """Step toward `at`, halving until the penalised misfit is no worse; return who is stuck."""
    model, step = s.model, at.theta - s.model.theta
    limit = s.misfit + dot(at.strength * model.theta, model.theta)
    limit += SUM_ROUNDING * (np.abs(limit) + at.scale * s.counts.sum(axis=1))
    theta = model.theta + step
    misfit, gradient, weights = _sum_rows(penalised, s.origin + theta, s.counts, s.shape)
    for halvings in range(MOST_HALVINGS + 1):
        worse = ~(misfit + dot(at.strength * theta, theta) <= limit)
        if not len(i := np.flatnonzero(worse)):
            break
        step[i] *= 0.5 * (halvings < MOST_HALVINGS)
        theta[i] = model.theta[i] + step[i]
        trial = _sum_rows(penalised, s.origin[i] + theta[i], s.counts[i], s.shape[i])
        misfit[i], gradient[i], weights[i] = trial
    model.theta, model.gradient, s.misfit, s.weights = theta, gradient, misfit, weights
    return worse


def _drift(penalised: Penalised, s: _State, variance: Array) -> Array:
    """Return d log|H + S| / d theta, the sum over rows of z'Vz dw/d eta z."""
    problem, theta = penalised.problem, s.origin + s.model.theta
    family, drift = problem.family, np.zeros(theta.shape)
    for rows in penalised.matrix.tiles(len(theta)):
        eta, weights = problem.eta(theta, rows), part(problem.weights, rows)
        nudge = _NUDGE if problem.unitless else _NUDGE * eta
        eta += nudge
        if penalised.by_scoring:
            slope = family.information(eta, s.shape, weights)
        else:
            slope = family.derivatives(problem.y[rows], eta, s.shape, weights)[1]
        slope = (on_training(slope, s.counts[:, rows]) - s.weights[:, rows]) / nudge
        drift += penalised.matrix.project(slope * variance[:, rows], rows)
    return drift


def _measure_scale(problem: Problem, s: _State) -> None:
    """Give the working model its deviance, and the number that divides it into a dispersion."""
    if not problem.has_scale:
        return
    family, y, weights, rows = problem.family, problem.y, problem.weights, s.counts.sum(axis=1)
    if problem.is_quadratic:
        squares = y**2 if weights is None else y**2 * weights
        s.model.deviance = s.misfit + _EXACT_FIT * (s.counts @ squares) + 1e-150
    else:
        eta = problem.eta(s.origin + s.model.theta)
        s.model.deviance = total(family.deviance(y, eta, s.shape, weights), s.counts) + 1e-150
        mu, distribution = family.link.inverse(eta), family.distribution
        if distribution.kind == "quasi":  # the mean deviance of sparse counts is far too small
            squares = (y - mu) ** 2 / distribution.variance(mu, s.shape, weights)
            rows = rows * s.model.deviance / total(squares, s.counts, weights)
        elif "shape" not in distribution.free:
            rows = (
                s.model.deviance / distribution.estimate(y, mu, weights, s.counts).dispersion[:, 0]
            )
    s.model.spare = np.maximum(rows - s.rank, _LEAST_SPARE)


def _update_shape(penalised: Penalised, s: _State, at: reml.Solution, variance: Array) -> Array:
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
    s.misfit, model.gradient, s.weights = _sum_rows(penalised, theta, s.counts, s.shape)
    if problem.has_scale:
        _measure_scale(problem, s)
        rows = total(family.deviance(y, ends, s.shape, weights), counts) / found.dispersion[:, 0]
        model.spare = np.maximum(rows - s.rank, _LEAST_SPARE)
    return moved**2 * s.counts.sum(axis=1)


def _outcome(
    penalised: Penalised, s: _State, at: reml.Solution, done: Array, choosing: bool
) -> _Outcome:
    """Sum up some fits that have ended."""
    problem, model, blocks = penalised.problem, s.model, penalised.blocks
    extra = np.zeros(len(done))
    if choosing and len(blocks):
        extra = reml.estimation_df(model, at, reml.slopes(model, blocks, at))
    inverse, gram = at.inverse, model.gram
    if not (problem.family.is_canonical or penalised.by_scoring):  # df use the expected information
        eta = problem.eta(s.origin + at.theta)
        information = problem.family.information(eta, s.shape, problem.weights)
        gram = penalised.matrix.gram(on_training(information, s.counts))
        inverse = gram.inverse(at.strength, model.excluded)
    status = np.where(done, Status.CONVERGED, Status.NOT_CONVERGED)
    status[~np.isfinite(at.criterion)] = Status.FAILED
    # Maximum likelihood, unlike REML, spends no rows on the unpenalised columns.
    dispersion = at.deviance / (model.spare + s.rank)
    if not problem.family.distribution.has_dispersion:
        dispersion = np.ones(len(done))
    edf = reml.influence(gram, inverse, at.strength)
    return _Outcome(at.theta, s.shape, status, at.t, at.strength, edf, at.scale, dispersion, extra)
