"""Starts for the other peaks of a zero-inflated likelihood, which weak inflation leaves it.

Such a peak inflates only the rows far out in some direction, so each start is a ramp of log odds.
A climb from one may instead steepen without end, into a cut that makes a few zeros certain and
inflates no other row. That is no peak, but degenerate, like a mixture's component on one point.
"""

from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from selreport.arrays import ALL, Array, Rows, dot, pieces
from selreport.families.joint import Expansion
from selreport.families.zero_inflated import ZeroInflated
from selreport.solver.batch import on_training
from selreport.solver.inverse import invert
from selreport.solver.joint_layout import ByLevel
from selreport.solver.joint_problem import JointProblem
from selreport.solver.matrix import TILE
from selreport.solver.problem import times


class _Ramp(NamedTuple):
    slope: float  # in log odds for each standard deviation
    edges: tuple[float, ...]  # where it may cross even odds, in standard deviations
    factor: float  # by which the forecast of its peak may fall short,
    slack: float  # and the log-likelihood by which it may besides


class _Rim(NamedTuple):
    """A ramp that crosses even odds at one of the outermost positive counts."""

    passed: int  # those that lie beyond it: with none its climb runs to a cut, and else can't
    slope: float
    most: int  # of such ramps
    slack: float  # the log-likelihood by which the surprise beyond it may trail the best peak's


_RIMS = _Rim(0, 100, 4, 6), _Rim(2, 16, 4, 3)  # set against climbs from 100 more ramps
_TURNS, _PARENTS, _OFFSPRING = (0.4, 0.2, 0.1, 0.05), 16, 8  # of the search for a cut's direction
_SAME_RIM = 0.95  # the cosine between two rims, from which one will do
_TIED, _FARTHEST = 1e-4, 100  # in standard deviations: only rounding, and behind every row
_GENTLE = _Ramp(4, (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2), 2, 3)
_STEEP = _Ramp(16, (1, 1.5, 2, 2.5, 3), 1, 2)  # for a few far rows; its climb stays near its start
_DIRECTIONS, _MOST = 48, 256  # to survey, for each dimension after the first, and in all
_BIN = 0.25  # standard deviations, of which every edge is a multiple
_ALIKE = 0.5  # the cosine between two ramps, from which one will do
_BUNCHED = 3.0  # standard deviations of a chi-square
_SURE = 5.0  # log odds that leave under 1% of doubt
_CONSTANT = 1e-5  # the variance of a whitened direction that is only rounding


class Uninflated(JointProblem):
    """A zero-inflated likelihood's count alone, which is far cheaper to climb.

    The zero part stays at its start, as it has a curvature and no slope.
    """

    @classmethod
    def of(cls, problem: JointProblem) -> "Uninflated":
        """Return it on the same rows and columns."""
        return cls(**{each.name: getattr(problem, each.name) for each in fields(problem)})

    def expand(self, theta: Array, rows: Rows = ALL) -> Expansion:
        """Yield the rows' log densities, scores and curvatures."""
        assert isinstance(self.joint, ZeroInflated)
        *eta, _ = self.predictors(theta, rows)
        count, last = self.joint.base.expand(self.y[rows], eta, None), len(eta)
        yield next(count)
        yield [*next(count), np.zeros(1)]
        yield {**next(count), (last, last): np.ones(1)}


def are_bunched(chi_square: Array, df: Array | int) -> Array:
    """Say whether the extra zeros lie together along the count's columns, from a score test."""
    return np.asarray(chi_square > df + _BUNCHED * np.sqrt(2 * df))


def inflation_test(
    problem: JointProblem, theta: Array, counts: Array, axes: Array | None, pinned: Array | None
) -> Array:
    """Return Wald's chi-square for the mean inflation, and zero where there is none."""
    own, at = problem.matrix.parts[-1], problem.matrix.slices[-1]
    hessian = problem.derivatives(theta, counts, np.zeros((1, 1)), float32_hessian=True).hessian
    extra = on_training(expit(own.predictor(theta[:, at])), counts)
    slope = own.project(extra) / extra.sum(axis=1, keepdims=True)
    inverse = invert(hessian, axes, pinned=pinned)[0][:, at, at]
    return np.nan_to_num(1 / np.abs(dot(times(inverse, slope), slope)))


def is_cut(problem: JointProblem, theta: Array, counts: Array) -> Array:
    """Mark the fits that are sure of every training row, and that some are extra zeros."""
    odds = np.where(counts > 0, problem.predictors(theta)[-1], -np.inf)
    return np.asarray((np.abs(odds) > _SURE).all(axis=1) & (odds > 0).any(axis=1))


def ramps(
    problem: JointProblem,
    layout: ByLevel | None,
    counts: Array,
    plain: Array,
    inverse: Array,
    lead: Array,
    most: Array,
    brief: bool,
    at_cut: Array,
) -> Iterator[tuple[Array, Array]]:
    """Yield some fits, with (B, n) log odds across a half-space that is rich in unexplained zeros.

    Parameters
    ----------
    problem, layout, counts
    plain : (B, r) array
        The fits without inflation.
    inverse : (B, q, q) array
        Of the zero part's Gram matrix, within each fit's subspace.
    lead : (B,) array
        The log-likelihood by which the best peak so far beats `plain`.
    most : (B,) array
        The gentle ramps for each fit. If there are several, it gets as many steep ones, but for
        those that promise far less than `lead`.
    brief : bool
        Whether to leave out such gentle ones too. The forecast overlooks what a factor's
        levels can gain, which matters on few rows. There, rims stand in for the steep ones.
    at_cut : (B,) array of bool
        The fits whose best end so far is a cut, which alone seek a higher one.
    """
    joint, zero = problem.joint, problem.y == 0
    assert isinstance(joint, ZeroInflated)
    density = next(joint.base.expand(np.zeros(1), problem.predictors(plain)[:-1], None))
    surprise = on_training(-density, (counts > 0) & zero)
    gains = np.full(counts.shape, -np.log(2))  # of an even chance of a zero
    gains[:, zero] += np.logaddexp(0, surprise[:, zero])
    gains *= counts
    x = _axes(problem, layout, counts, inverse, counts * surprise)
    dimensions = x.any(axis=2).sum(axis=1)
    for d in set(dimensions.tolist()) - {0}:
        i = np.flatnonzero(dimensions == d)
        survey = _survey(own := x[i, :d], gains[i])
        for ramp, allowed in (_GENTLE, most[i]), (_STEEP, most[i] * (most[i] > 1) * brief):
            found = _half_spaces(own, survey, ramp.edges)
            for k, (gain, beyond) in enumerate(islice(found, allowed.max())):
                hopeful = ramp.factor * gain + ramp.slack > lead[i]
                hopeful |= ramp is _GENTLE and not brief
                if len(j := np.flatnonzero(hopeful & (k < allowed))):
                    yield i[j], ramp.slope * beyond[j]
        for rim in () if brief else _RIMS:
            if len(j := i[at_cut[i] | (rim.passed > 0)]):
                found = _rims(x[j, :d], counts[j], surprise[j], zero, rim.passed)
                for gain, beyond in islice(found, rim.most):
                    if (hopeful := gain + rim.slack > lead[j]).any():
                        yield j[hopeful], rim.slope * beyond[hopeful]


def _rims(
    x: Array, counts: Array, surprise: Array, zero: Array, passed: int
) -> Iterator[tuple[Array, Array]]:
    """Do as `_half_spaces`, with each edge on the positive count that has `passed` beyond it.

    A climb can't turn a cut to take in more zeros, so for cuts the best directions are varied.
    """
    (count, d, _), rng = x.shape, np.random.RandomState(0)
    fit, gains = np.arange(count)[:, None], (counts * surprise)[:, zero]
    x = x.astype(np.float32)
    zeros, others = x[..., zero], x[..., ~zero]
    held_out = np.where(counts[:, ~zero, None] > 0, 0, -np.inf).astype(np.float32)

    def judge(normals: Array) -> Array:
        """Return the (B, M, d) normals with two more columns: the edge, and the sum beyond it."""
        found = np.empty((*normals.shape[:2], 2))
        for j in pieces(count, TILE / normals.shape[1] / len(zero)):
            ways = normals[j].astype(np.float32).swapaxes(1, 2)
            along = others[j].swapaxes(1, 2) @ ways + held_out[j]
            edge = along.max(axis=1, keepdims=True, initial=-_FARTHEST)
            for _ in range(passed):
                along[along >= edge - _TIED] = -np.inf
                edge = along.max(axis=1, keepdims=True, initial=-_FARTHEST)
            beyond = zeros[j].swapaxes(1, 2) @ ways > edge + _TIED
            found[j, :, 0], found[j, :, 1] = edge[:, 0], (gains[j, None] @ beyond)[:, 0]
        return np.dstack([normals, found.round(6)])  # so that rounding breaks no tie

    seen = judge(np.tile(_directions(d), (count, 1, 1)))
    for turn in _TURNS if d > 1 and not passed else ():
        top = np.argsort(-seen[..., -1], kind="stable")[:, :_PARENTS]
        drawn = seen[fit, top.repeat(_OFFSPRING, axis=1), :d]
        drawn += turn * rng.randn(*drawn.shape[1:])
        seen = np.hstack([judge(drawn / np.linalg.norm(drawn, axis=2, keepdims=True)), seen])
    while True:
        best = seen[fit[:, 0], seen[..., -1].argmax(axis=1)]
        yield best[:, -1], (best[:, None, :d] @ x)[:, 0] - best[:, d, None]
        seen[seen[..., -1] == best[:, -1:], -1] = -np.inf
        seen[times(seen[..., :d], best[:, :d]) > _SAME_RIM, -1] = -np.inf


def _survey(x: Array, gains: Array) -> dict[float, Array]:
    """Map each edge to the (B, M) sums of the gains beyond it, in each direction.

    One histogram serves every edge, and two opposite directions.
    """
    normals, edges = _directions(x.shape[1]), sorted({*_GENTLE.edges, *_STEEP.edges})
    normals, last = normals[: len(normals) // 2] / _BIN, round(edges[-1] / _BIN)
    normals, x, bins = normals.astype(np.float32), x.astype(np.float32), 2 * last + 1
    sums, n = np.zeros((len(x), len(normals), bins)), x.shape[2]
    for j in pieces(len(x), TILE / len(normals) / n):
        middles = np.arange(last, (own := sums[j]).size, bins).reshape(-1, 1, len(normals))
        for rows in pieces(n, 4 * TILE / len(normals)):
            along = x[j, :, rows].swapaxes(1, 2) @ normals.T
            place = along.clip(-last, last, out=along).astype(np.intp)  # rounded toward zero
            place += middles
            weights = gains[j, rows].repeat(len(normals))
            own += np.bincount(place.ravel(), weights, own.size).reshape(own.shape)
    # Single precision, so that half-spaces with the same rows tie.
    beyond = np.hstack([sums[..., ::-1], sums]).cumsum(axis=2).astype(np.float32)
    return {edge: beyond[..., last - round(edge / _BIN)] for edge in edges}


def _half_spaces(
    x: Array, survey: dict[float, Array], edges: tuple[float, ...]
) -> Iterator[tuple[Array, Array]]:
    """Yield each fit's greatest sum of gains in a new direction, and its rows' signed distances."""
    normals, fit = _directions(x.shape[1]), np.arange(len(x))
    sums = np.array([survey[edge] for edge in edges])
    best, level = sums.max(axis=0), np.take(edges, sums.argmax(axis=0))
    for _ in normals:
        top = best.argmax(axis=1)
        yield best[fit, top], (normals[top, None] @ x)[:, 0] - level[fit, top, None]
        best[normals[top] @ normals.T > _ALIKE] = -np.inf


def _axes(
    problem: JointProblem, layout: ByLevel | None, counts: Array, inverse: Array, surprise: Array
) -> Array:
    """Return the zero part's (B, d, n) standardised columns, on axes that no coding sets.

    The directions that don't vary over a fit's training rows come last, as zeros.
    """
    own, rows = problem.matrix.parts[-1], counts.sum(axis=1, keepdims=True)
    if layout is not None and len(problem.joint.parts) - 1 in layout.place:
        border = layout.columns[-1][1:, np.argsort(layout.order)]
        return np.broadcast_to(border, (len(counts), *border.shape))
    values, vectors = np.linalg.eigh(inverse * rows[..., None])
    whiten = (vectors * np.sqrt(values.clip(0))[:, None]).swapaxes(1, 2)
    x = whiten @ own.predictor(np.eye(own.width))
    x -= x @ (counts / rows)[..., None]
    values, vectors = np.linalg.eigh(x * ((counts + surprise) / rows)[:, None] @ x.swapaxes(1, 2))
    x = (vectors * (values > _CONSTANT)[:, None]).swapaxes(1, 2)[:, ::-1] @ x
    return np.asarray(x * np.copysign(1, x @ surprise[..., None]))


@cache
def _directions(d: int) -> Array:
    """Return (M, d) unit vectors that point every way, and are always the same."""
    normals = np.random.RandomState(0).randn(min(_DIRECTIONS * (d - 1), _MOST) // 2 + 1, d)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return np.vstack([normals, -normals])
