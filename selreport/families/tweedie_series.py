"""The series in the Tweedie density, summed exactly and tabulated.

A Tweedie variable is the sum of a Poisson number of gamma amounts with shape
a = (2 - p) / (p - 1). At mu = y > 0 the Poisson mean is lambda = y^(2 - p) / ((2 - p) phi), and
y f(y) depends only on s = log lambda and a. Its log is interpolated to about 1e-11 on fixed
cells in (s, log a), which are filled when first needed. So no result depends on the batch.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from selreport.arrays import Array
from selreport.families.batch import CELL_NODES, TO_POWERS, tiles
from selreport.families.special import LOG_2PI, stirling_error, x_minus_log1p

_PANEL = 0.5  # the width of a cell in log a
_BLOCK = 32  # the cells in s that are filled together
_SADDLEPOINT = 30.0  # beyond this s, the log series is s / 2 plus a constant
_A_NODES = chebyshev.chebpts2(11)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_A_NODES, len(_A_NODES) - 1))


def gamma_shape(power: Array) -> Array:
    """Return the shape of each of the amounts that a Tweedie variable sums."""
    return (2 - power) / (power - 1)


def log_poisson_sum(
    log_term: Callable[[Array, Array], Array], peak: Array, a: Array, reach: Array | float
) -> Array:
    """Return the log of sums over j >= 1 whose terms fall at least as a Poisson's do.

    `log_term(j, i)` is term j of sum i. Terms are kept while a Poisson log probability with
    mean `peak` is within `reach` of its top. Where many matter they are smooth in j, and a
    stride of 2/3 of a standard deviation gives the same sum to double precision.
    """
    half_width = np.sqrt(2 * reach * peak) + 2
    first = np.maximum(np.floor(peak - half_width), 1)
    stride = np.where(first > 1, np.maximum(np.floor(np.sqrt(peak / (1 + a)) / 1.5), 1), 1)
    sizes = (np.minimum(peak - first, half_width + 1) + half_width + reach) // stride + 2
    i = np.repeat(np.arange(len(peak)), sizes.astype(int))
    starts = (np.cumsum(sizes) - sizes).astype(int)
    terms = log_term(first[i] + stride[i] * (np.arange(len(i)) - starts[i]), i)
    top = np.maximum(np.maximum.reduceat(terms, starts), -1e300)
    return top + np.log(stride * np.add.reduceat(np.exp(terms - top[i]), starts))


def half_deviance(j: Array, log_mean: Array) -> Array:
    """Return j log(j / mean) - j + mean, without cancellation for a large mean."""
    excess = (np.exp(log_mean) - j) / j
    return j * np.where(excess > -0.5, x_minus_log1p(excess), excess + np.log(j) - log_mean)


def exact_series(s: Array, a: Array) -> Array:
    """Return log(y f(y)) at mu = y by summing the series, each term in Stirling's form."""

    def log_term(j: Array, i: Array) -> Array:
        return -(1 + a[i]) * half_deviance(j, s[i]) - stirling_error(j) - stirling_error(j * a[i])

    return log_poisson_sum(log_term, np.exp(s), a, 36 / (1 + a)) + np.log(a) / 2 - LOG_2PI


def _panel(power: Array) -> tuple[Array, Array]:
    """Return the panel of log a that holds each power, and the place in it, from -1 to 1."""
    position = np.log(gamma_shape(power)) / _PANEL
    panel = np.rint(position)
    return panel, 2 * (position - panel)


def _cell_width(panel: float) -> float:
    # As the power nears 1 the density grows a spike at each whole lambda.
    return 0.4 / (1 + np.exp((panel + 0.5) * _PANEL))


def cell_width(power: float) -> float:
    """Return a width in s over which the log series is as good as a polynomial."""
    return _cell_width(float(_panel(np.asarray(power))[0]))


@lru_cache(maxsize=1024)
def _block(panel: float, block: int) -> Array:
    """Return coefficients of the log series less s / 2: (in s, in log a, cell)."""
    cells = block * _BLOCK + np.arange(_BLOCK)
    s, a = np.broadcast_arrays(
        (cells + CELL_NODES[:, None, None]) * _cell_width(panel),
        np.exp((panel + _A_NODES[:, None] / 2) * _PANEL),
    )
    values = exact_series(s.ravel(), a.ravel()).reshape(s.shape) - s / 2
    # Taking out the level keeps rounding error out of the higher coefficients.
    level = values[0]
    coefficients = np.tensordot(TO_POWERS, values - level, 1)
    coefficients[0] += level
    return _TO_CHEBYSHEV @ coefficients


def log_series(s: Array, power: Array, order: int = 0) -> Array:
    """Return log(y f(y)) at mu = y, and its derivatives in s up to `order`.

    `s` has shape (B, m), `power` (B,), and the result (order + 1, B, m).
    """
    result = np.full((order + 1, *s.shape), np.nan)
    panels, place = _panel(power)
    usable = np.isfinite(s.sum(axis=1) + place) & (s.size > 0)
    for panel in np.unique(panels[usable]):
        members = np.flatnonzero(usable & (panels == panel))
        for tile in tiles(len(members), s.shape[1]):
            fits = members[tile]
            result[:, fits] = _interpolate(s[fits], float(panel), place[fits], order)
    return result


def _interpolate(s: Array, panel: float, place: Array, order: int) -> Array:
    width = _cell_width(panel)
    x = np.minimum(s, _SADDLEPOINT) / width
    nearest = np.rint(x)
    x -= nearest
    lowest = int(nearest.min() // _BLOCK)
    cell = nearest.astype(np.intp) - lowest * _BLOCK
    blocks = np.arange(cell.max() // _BLOCK + 1)
    if len(blocks) > 8:  # fill only those that hold a value
        used = np.bincount(cell.ravel() // _BLOCK) > 0
        cell -= (np.cumsum(~used) * _BLOCK)[cell // _BLOCK]
        blocks = blocks[used]
    table = np.concatenate([_block(panel, lowest + int(block)) for block in blocks], axis=2)

    places, which = np.unique(place, return_inverse=True)
    cell += which[:, None] * table.shape[2]
    table = np.cos(np.arccos(places)[:, None] * np.arange(len(_A_NODES))) @ table

    # Horner's rule; result[k] gathers the k-th derivative over k factorial.
    result = np.empty((order + 1, *s.shape))
    result[:] = table[-1].take(cell, mode="wrap")  # which skips a check
    for done, coefficient in enumerate(table[-2::-1]):
        for k in range(min(order, done), -1, -1):
            result[k] *= x
            result[k] += result[k - 1] if k else coefficient.take(cell, mode="wrap")
    result[0] += s / 2
    if order:
        result[1:] *= np.cumprod(np.arange(1, order + 1) / width)[:, None, None]
        result[1] += 0.5
    return result
