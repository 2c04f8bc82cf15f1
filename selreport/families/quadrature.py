"""The mean of a function of a continuous response, by quadrature."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from selreport.arrays import Array
from selreport.families.batch import tiles
from selreport.families.distribution import Distribution, Nuisance

_NODES = 96
_REACH = 144.0  # the scaled deviance at the ends of the range: 12 standard deviations
_GRID_MEANS = 129
_WORTH_A_GRID = 4000  # rows
_TOLERANCE = 1e-6
_UNBOUNDED = 1e100  # a limit where f is this large stands for infinity


def expectation(
    f: Callable[[Array], Array],
    limits: tuple[float, float],
    distribution: Distribution,
    mu: Array,
    dispersion: Array,
) -> Array:
    """Return E f(Y) for a monotone f that is constant beyond `limits`.

    The answer is smooth in the mean and the dispersion, so for a large batch it is interpolated
    from a grid, provided that the interpolation passes a check between the nodes.
    """
    integrate = partial(_integrate, f, limits, distribution)
    mu, dispersion = np.broadcast_arrays(mu, dispersion)
    result = np.full(mu.shape, np.nan)
    low, high = distribution.mean_range
    pending = (low < mu) & (mu < high) & (dispersion > 0)
    if np.count_nonzero(pending) > _WORTH_A_GRID:
        warp, unwarp = (np.log, np.exp) if low == 0 else (np.positive, np.positive)
        result[pending] = _interpolate(
            lambda x, t: integrate(unwarp(x), np.exp(t)),
            warp(mu[pending]),
            np.log(dispersion[pending]),
        )
        pending &= np.isnan(result)
    result[pending] = integrate(mu[pending], dispersion[pending])
    return result


def _interpolate(exact: Callable[[Array, Array], Array], x: Array, t: Array) -> Array:
    """Return exact(x, t) by a spline, with NaN for outlying points or if the spline is poor."""
    from scipy.interpolate import RectBivariateSpline

    def on_grid(xs: Array, ts: Array) -> Array:
        return exact(np.repeat(xs, len(ts)), np.tile(ts, len(xs))).reshape(len(xs), len(ts))

    result = np.full(len(x), np.nan)
    (x0, x1), (t0, t1) = np.quantile(x, [1e-4, 1 - 1e-4]), np.quantile(t, [1e-4, 1 - 1e-4])
    xs = np.linspace(x0, x1 + 1e-6 * (abs(x1) or 1), _GRID_MEANS)
    ts = np.linspace(t0, t1 + 1e-6, 6 + int(8 * min(t1 - t0, 20)))
    values = on_grid(xs, ts)
    if np.isfinite(values).all():
        spline = RectBivariateSpline(xs, ts, values, kx=5, ky=5)
        between = (xs[1:] + xs[:-1]) / 2, (ts[1:] + ts[:-1])[[0, len(ts) // 2, -1]] / 2
        truth = on_grid(*between)
        allowed = _TOLERANCE * (np.abs(truth) + 1e-3 * np.median(np.abs(truth)))
        if (np.abs(spline(*between) - truth) <= allowed).all():
            inside = (x0 <= x) & (x <= x1) & (t0 <= t) & (t <= t1)
            result[inside] = spline.ev(x[inside], t[inside])
    return result


def _integrate(
    f: Callable[[Array], Array],
    limits: tuple[float, float],
    distribution: Distribution,
    mus: Array,
    dispersions: Array,
) -> Array:
    """Apply the Gauss-Legendre rule to each row, in asinh(log(y / mu)) where y is positive."""
    nodes, node_weights = special.roots_legendre(_NODES)
    positive = distribution.mean_range[0] == 0
    at_limits = f(np.array(limits))
    result = np.empty(len(mus))
    for tile in tiles(len(mus), _NODES // 4):
        mu, nuisance = mus[tile, None], Nuisance(dispersions[tile, None])
        bulk = _bulk(distribution, mu, nuisance.dispersion)
        ends = np.clip(bulk, *limits)
        cut = (ends != bulk) & (np.abs(at_limits) < _UNBOUNDED)
        start, stop = np.hsplit(np.arcsinh(np.log(ends / mu)) if positive else ends, 2)
        y = x = start + (stop - start) * (nodes + 1) / 2
        widths = node_weights * (stop - start) / 2
        if positive:
            y = mu * np.exp(np.sinh(x))
            widths *= y * np.cosh(x)
        misfit = distribution.deviance(y, mu, 0.0) / (2 * nuisance.dispersion)
        terms = f(y) * np.exp(distribution.log_saturated(y, nuisance, None) - misfit) * widths
        total, size = terms.sum(axis=1), np.abs(terms).sum(axis=1)
        for side, upper in (0, False), (1, True):
            beyond = np.exp(
                distribution.log_tail(np.array(limits[side]), mu, nuisance, None, upper)
            )
            total += np.where(cut[:, side], at_limits[side] * beyond[:, 0], 0)
            # An integrand that hasn't died away by the end of the range is diverging.
            last = terms[:, -side]
            diverges = ~cut[:, side] & (np.abs(last) > 1e-7 * size)
            total[diverges] = np.copysign(np.inf, last[diverges])
        result[tile] = total
    return result


def _bulk(distribution: Distribution, mu: Array, dispersion: Array) -> Array:
    """Return the two values of y, (m, 2), where the scaled deviance is `_REACH`, by bisection."""
    positive = distribution.mean_range[0] == 0
    spread = np.sqrt(dispersion * distribution.variance(mu, 0.0)) * [-1, 1]
    log_distance, step = np.zeros(spread.shape), 8.0
    for _ in range(24):
        shift = spread * np.exp(log_distance)
        y = mu * np.exp(np.clip(shift / mu, -300, 300)) if positive else mu + shift
        log_distance += np.where(
            distribution.deviance(y, mu, 0.0) < _REACH * dispersion, step, -step
        )
        step /= 2
    return y
