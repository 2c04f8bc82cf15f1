"""Many GLMs on the same rows, each with the same few columns and one of its own.

A search makes thousands of these small calls. So this is a bare loop in eta, with none of the
safeguards of `newton.climb`, and a fit that it can't finish is left to the ordinary solver.
"""

import numpy as np

from selreport.arrays import Array, dot
from selreport.families import Family, Nuisance

_MOST_STEPS = 60
_DECREMENT = 1e-9  # twice the gain in log-likelihood that may be left
_ALIASED = 1e-9  # the share of a column's length that the others must leave
_SUM_ROUNDING = 1e-12  # relative, in a deviance
_SHAPE_SETTLED, _SMALL_SHAPE = 1e-6, 1e-3  # a relative change, and the least size that it is of
_RIDGE = 1e-13  # of the information, so that an aliased column takes no step


def add_each(
    family: Family,
    y: Array,
    weights: Array | None,
    counts: Array,
    shared: Array,
    own: Array,
    start: Array,
    shape: float,
) -> tuple[Array, Array, Array]:
    """Maximise each likelihood by Fisher scoring with step halving.

    Parameters
    ----------
    family : Family
    y, weights, counts : (n,) arrays
        Of the training rows alone.
    shared, own : (q, n) and (m, n) arrays
        Standardised columns.
    start : (n,) array
        The linear predictor of the fit to the shared columns.
    shape : float
        That fit's shape.

    Returns
    -------
    eta : (m, n) array
        NaN for a fit that did not converge.
    shape : (m, 1) array
    rank : (m,) array
    """
    count, n = own.shape
    _, values, axes = np.linalg.svd(shared, full_matrices=False)
    axes = axes[values > _ALIASED * np.sqrt(n)]
    own = own - own @ axes.T @ axes
    length = np.sqrt(dot(own, own))
    live = length > _ALIASED * np.sqrt(n)
    own /= np.where(live, length, np.inf)[:, None]
    pairs = (axes[:, None] * axes).reshape(-1, n)

    distribution = family.distribution
    result, shapes = np.full((count, n), np.nan), np.full((count, 1), shape)
    active, eta = np.arange(count), start[None]  # every fit shares the first step's arithmetic
    now, stride, shape_change = shapes[:1], np.ones(count), np.full(count, np.inf)
    deviance = family.deviance(y, eta, now, weights) @ counts
    rounding = _SUM_ROUNDING * deviance[0] + 1e-300
    for _ in range(_MOST_STEPS):
        score = family.score(y, eta, now, weights) * counts
        information = family.information(eta, now, weights) * counts
        move, decrement = _step(axes, pairs, own, score, information)
        unit = deviance / counts.sum() if distribution.pearson_scale else 1
        shape_settled = (shape_change <= _SHAPE_SETTLED) | ("shape" not in distribution.free)
        done = (decrement <= _DECREMENT * unit + rounding) & shape_settled
        eta, deviance = np.broadcast_to(eta, move.shape), np.broadcast_to(deviance, len(move))
        result[active[done]] = eta[done]
        going = ~done & np.isfinite(decrement)
        if not going.any():
            break
        if not going.all():
            active, own, stride, shape_change, eta, deviance, move = (
                each[going] for each in (active, own, stride, shape_change, eta, deviance, move)
            )
        now = shapes[active]
        move *= stride[:, None]
        move += eta
        trial = family.deviance(y, move, now, weights) @ counts
        worse = ~(trial <= deviance + rounding)
        move[worse] = eta[worse]
        eta, deviance = move, np.where(worse, deviance, trial)
        stride = np.where(worse, stride / 2, np.minimum(2 * stride, 1))
        if "shape" in distribution.free:
            known = Nuisance(1.0, now) if len(distribution.free) == 1 else None
            found = distribution.estimate(y, family.link.inverse(eta), weights, counts, known).shape
            shape_change = (np.abs(found - now) / (found + _SMALL_SHAPE))[:, 0]
            now = shapes[active] = found
            deviance = family.deviance(y, eta, now, weights) @ counts
    return result, shapes, len(axes) + live


def _step(
    axes: Array, pairs: Array, own: Array, score: Array, information: Array
) -> tuple[Array, Array]:
    """Return each fit's step in eta, and the fall in deviance that it promises."""
    q, weighted = len(axes), information * own
    gradient, hessian = np.empty((len(own), q + 1)), np.empty((len(own), q + 1, q + 1))
    gradient[:, :q], gradient[:, q] = score @ axes.T, dot(*np.broadcast_arrays(score, own))
    hessian[:, :q, :q] = (information @ pairs.T).reshape(len(information), q, q)
    hessian[:, q, :q] = hessian[:, :q, q] = weighted @ axes.T
    hessian[:, q, q] = dot(weighted, own)
    diagonal = np.einsum("bii->bi", hessian)
    diagonal += _RIDGE * diagonal.sum(axis=1, keepdims=True) + 1e-300
    step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
    move = own * step[:, q:]
    move += step[:, :q] @ axes
    return move, dot(gradient, step)
