"""REML for a quadratic model of the log-likelihood, by Newton's method (Wood 2011).

Block j of the coefficients has the variance phi tau_j, so its smoothing parameter is 1 / tau_j.
With H = Z'WZ, S the penalty and V = (H + S)^-1, the criterion to minimise is

    (D + theta'S theta) / phi + log|H + S| - log|S|.

Its derivatives in tau are sums over the blocks of r = S theta and R = S - SVS, which stay finite
as a variance goes to zero. The steps are taken in t = log(1 + tau / unit), which is bounded there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selreport.arrays import Array, dot
from selreport.solver.batch import PerFit
from selreport.solver.bordered import Gram, Inverse, product
from selreport.solver.problem import times

_ZERO = 1e-11  # the share of its unit that stands for a variance of zero, which keeps S finite
_LONGEST_STEP = 3.0
_TILT = 1e-7  # a slope in t, which takes a variance that the data say nothing about to zero
_FLAT = 1e-8  # the least curvature to step by
_SURE = 1e-3  # a decrement so small that the step needs no check, which rounding could fail
_CANCELLED = 1e-13  # the share of a deviance that is left when rounding takes the rest
_MOST_STEPS = 60


@dataclass
class Working(PerFit):
    """A quadratic model of each fit's log-likelihood about `theta`, and its penalty.

    Attributes
    ----------
    theta, gradient : (B, r) arrays
    gram : Gram
    drift : (B, r) array
        The slope of log|H + S| in theta, which is zero for least squares.
    deviance, spare, scale : (B,) arrays
        phi is `scale`, or where that is NaN, the penalised deviance over `spare`.
    fixed : (B, r) array
        The diagonal of the penalty that is not estimated.
    unit : (B, J) array
        The tau at which a block's best determined column is shrunk by half.
    highest : (B, J) array
        The greatest t, or 0 for a block whose t is held.
    excluded : (B, q, q) array or None
        Projects on the directions that a fit may not use.
    """

    theta: Array
    gradient: Array
    gram: Gram
    drift: Array
    deviance: Array
    spare: Array
    scale: Array
    fixed: Array
    unit: Array
    highest: Array
    excluded: Array | None


@dataclass
class Solution(PerFit):
    """The maximum of the working model at some t."""

    t: Array
    strength: Array
    inverse: Inverse
    theta: Array
    deviance: Array  # with the penalty
    scale: Array
    criterion: Array


def penalty_at(model: Working, blocks: Array, t: Array) -> tuple[Array, Array]:
    """Return each block's tau, and the diagonal of S."""
    tau = model.unit * (np.expm1(t) + _ZERO)
    return tau, model.fixed + (1 / tau) @ blocks


def solution(model: Working, blocks: Array, t: Array) -> Solution:
    """Solve the penalised model, given the (J, r) membership of the blocks."""
    tau, strength = penalty_at(model, blocks, t)
    inverse, pull = model.gram.inverse(strength, model.excluded), strength * model.theta
    step = inverse.times((model.gradient - pull)[..., None])[..., 0]
    theta = model.theta + step
    deviance = model.deviance - dot(model.gradient, step) + dot(pull, theta)
    known = ~np.isnan(model.scale)
    deviance = np.where(known, deviance, np.maximum(deviance, _CANCELLED * model.deviance))
    fit = np.where(known, deviance / model.scale, model.spare * np.log(deviance))
    criterion = fit + inverse.log_det + dot(model.drift, step) + np.log(tau) @ blocks.sum(axis=1)
    scale = np.where(known, model.scale, deviance / model.spare)
    return Solution(t, strength, inverse, theta, deviance, scale, criterion + _TILT * t.sum(axis=1))


def _is_worse(trial: Solution, here: Solution, decrement: Array) -> Array:
    lost = np.isnan(trial.criterion) & (decrement > _SURE**4)
    return lost | ((trial.criterion > here.criterion) & (decrement > _SURE))


def within(model: Working, t: Array) -> Array:
    """Keep the estimated t inside their bounds."""
    return np.where(model.highest > 0, np.clip(t, 0, model.highest), t)


def minimise(model: Working, blocks: Array, best: Solution, enough: Array) -> Array:
    """Move `best` until the next decrement should be below `enough`; return the first one."""
    active, here, first = np.arange(len(best.t)), best, None
    for _ in range(_MOST_STEPS):
        step, decrement = _newton(model, here, slopes(model, blocks, here))
        first = decrement if first is None else first
        trial = solution(model, blocks, within(model, here.t + step))
        while len(worse := np.flatnonzero(_is_worse(trial, here, decrement))):
            step[worse], decrement[worse] = step[worse] / 4, decrement[worse] / 4
            trial[worse] = solution(model[worse], blocks, within(model, here.t + step)[worse])
        best[active] = trial
        # Newton's method squares the error, once it is near.
        going = decrement * np.minimum(np.abs(step).max(axis=1) ** 2, 1) > enough[active]
        if not going.any():
            break
        active, model, here = active[going], model[going], trial[going]
    assert first is not None
    return first


class Slopes(NamedTuple):
    """Derivatives in t, and the traces that degrees of freedom are made of."""

    gradient: Array  # (B, J)
    hessian: Array  # (B, J, J)
    moves: Array  # (B, J, J): J'HJ, where J = d theta / dt
    traces: Array  # (B, J): tr R_jj
    squares: Array  # (B, J, J): tr R_jk R_kj


def influence(gram: Gram, inverse: Inverse, strength: Array) -> Array:
    """Return the (B, r) diagonal of F = VH: each coordinate's effective degrees of freedom."""
    low = np.einsum("bil,bil->bl", inverse.across, inverse.slope)
    last = gram.tail * inverse.tail - low * strength[:, inverse.head.shape[1] :]
    return np.hstack([np.einsum("bij,bij->bi", inverse.head, inverse.schur), last])


def slopes(model: Working, blocks: Array, at: Solution) -> Slopes:
    """Differentiate the criterion."""
    inverse, strength, q = at.inverse, at.strength, at.inverse.head.shape[1]
    first, last, own = strength[:, :q], strength[:, q:], np.eye(len(blocks))
    # R = SVH, which unlike S - SVS loses no digits. Its last block is a diagonal less a low rank.
    head = first[..., None] * product(inverse.head, inverse.schur)
    squares, diagonal = blocks[:, :q] @ head**2 @ blocks[:, :q].T, np.einsum("bii->bi", head)
    if last.size:
        member, pulled = blocks[:, q], inverse.slope * last[:, None]
        across = product(inverse.head, pulled)
        low, alone = np.einsum("bil,bil->bl", across, pulled), model.gram.tail * inverse.tail
        diagonal = np.hstack([diagonal, last * alone - low])
        mixed = ((first**2 * np.einsum("bil,bil->bi", across, across)) @ blocks[:, :q].T)[..., None]
        small = product(across, pulled.transpose(0, 2, 1))
        inner = dot(last * alone, last * alone - 2 * low) + np.einsum("bij,bji->b", small, small)
        squares += mixed * member + (mixed * member).transpose(0, 2, 1)
        squares += inner[:, None, None] * np.outer(member, member)
    traces = diagonal @ blocks.T

    r = strength * at.theta
    each, scale = r[..., None] * blocks.T, at.scale[:, None]
    solved = inverse.times(np.dstack([strength[..., None] * each, model.drift]))
    change, size = solved[..., :-1], r**2 @ blocks.T  # d theta / d tau, and -dD / d tau
    bent = strength[..., None] * (each - change)  # R r_j, which is H d theta / d tau
    lean = r / scale - strength * solved[..., -1]
    gradient = traces - (r * lean) @ blocks.T
    half = (lean[:, None] * blocks) @ bent
    hessian = half + half.transpose(0, 2, 1) - squares
    profiled = np.nan_to_num(1 / (at.scale * at.deviance)) * np.isnan(model.scale)
    hessian -= profiled[:, None, None] * size[..., None] * size[:, None]

    chain = model.unit * np.exp(at.t)
    gradient, chains = gradient * chain, chain[..., None] * chain[:, None]
    hessian = hessian * chains + gradient[..., None] * own
    moves = change.transpose(0, 2, 1) @ bent * chains
    return Slopes(gradient + _TILT, hessian, moves, traces, squares)


def _newton(model: Working, at: Solution, found: Slopes) -> tuple[Array, Array]:
    """Return a step downhill that leaves alone the variances held at an end, and its decrement."""
    t, gradient = at.t, found.gradient
    free = (model.highest > 0) & np.where(gradient > 0, t > 0, t < model.highest)
    gradient = np.nan_to_num(gradient * free)
    step = -times(_positive_inverse(found.hessian, free), gradient)
    # A variance that would pass zero stops there, which the others' steps must allow for.
    if (stops := free & (t + step < 0) & (gradient > 0)).any():
        rest, down = free & ~stops, -t * stops
        pull = np.nan_to_num(gradient + times(found.hessian, down)) * rest
        other = down - times(_positive_inverse(found.hessian, rest), pull)
        step = np.where(dot(other, gradient)[:, None] < 0, other, step)
    step *= free / np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
    return step, -dot(gradient, step)


def _positive_inverse(hessian: Array, free: Array) -> Array:
    """Invert within the free coordinates, with the eigenvalues made positive."""
    inside = free[:, None] & free[..., None]
    values, axes = np.linalg.eigh(np.nan_to_num(np.where(inside, hessian, np.eye(free.shape[1]))))
    return (axes / np.maximum(np.abs(values), _FLAT)[:, None]) @ axes.transpose(0, 2, 1) * inside


def estimation_df(model: Working, at: Solution, found: Slopes) -> Array:
    """Return what estimating the variances adds to the df (Wood, Pya and Säfken 2016).

    It is tr(J V_t J' H) / phi, where V_t is the covariance of t. As in mgcv, it is at most
    tr(F - FF) for F = VH, so it vanishes with the variances.
    """
    covariance = 2 * _positive_inverse(found.hessian, (model.highest > 0) & (at.t > 0))
    tau = model.unit * np.expm1(at.t)
    most = dot(tau, found.traces - times(found.squares, tau))
    return np.minimum(np.einsum("bjk,bjk->b", covariance, found.moves) / at.scale, most).clip(0)
