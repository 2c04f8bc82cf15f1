"""The maximum-likelihood estimate of the negative binomial's alpha, given the means.

The likelihood can have several peaks: one large count that is fitted closely makes a peak at
zero, however overdispersed the others are. So a coarse grid finds the peaks, Newton's method
climbs each, and the highest wins.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from selreport.arrays import Array, dot
from selreport.families.batch import maximise, tally, tiles
from selreport.families.special import log1p, stirling_error, stirling_slopes, x_minus_log1p

_GRID_RATIO = 4.0
_FLOAT32_FROM = 2**14  # means, with fewer of which single precision saves nothing
_TILE_BYTES = 16  # for each element of a usual tile: few arrays are alive, so they can be longer
_TRUSTED_STEP = 2.0  # in log alpha
_ABOVE_POLE = -1 + 1e-15  # of log(1 + x), which a zero count with a vast mean would reach
_TINY = 1e-3  # alpha times a count, below which x - log(1 + x) cancels
_SMALLEST, _LARGEST = 1e-24, 1e8


def estimate_alpha(k: Array, m: Array, counts: Array, start: Array | None) -> Array:
    """Return alpha, (B,), for counts `k`, (n,), with means `m` and multiplicities, (B, n)."""
    if not (m.min() >= 0 and m.max() < 1e100):  # a held-out row may hold anything
        m = np.where(counts > 0, m, 0)
    likelihood = _Likelihood(k, m, counts, *_tally(k, counts))

    # Below the grid, alpha k is so small that the likelihood is nearly quadratic.
    lowest = np.floor(np.log(0.25 / max(k.max(), 1)) / np.log(_GRID_RATIO))
    grid = np.r_[_SMALLEST, _GRID_RATIO ** np.arange(lowest, 3)]
    heights = likelihood.ranked(grid[None, :])
    rises = np.pad(np.diff(heights, axis=1) > 0, ((0, 0), (1, 1)), constant_values=(True, False))
    fits, peak = np.nonzero(rises[:, :-1] & ~rises[:, 1:])
    edges = np.log(np.r_[_SMALLEST, grid, _LARGEST])
    low, high = edges[peak], edges[peak + 2]
    guess = np.where(peak > 0, edges[peak + 1], high - 1)
    if start is not None:
        near = np.log(start[fits])
        guess = np.where((low < near) & (near < high), near, guess)

    poisson = likelihood.tallies[fits] @ likelihood.distinct == 0  # zeros say nothing of alpha
    edge = fits[peak == 0]
    poisson[peak == 0] |= dot(counts[edge], (k - m[edge]) ** 2 - k) <= 0
    guess[poisson] = np.nan
    found = np.exp(maximise(lambda t, i: likelihood.slopes(np.exp(t), fits[i]), guess, low, high))
    found[poisson] = 0

    order = np.arange(len(fits))
    if len(fits) > len(m):
        order = np.argsort(-likelihood.values(np.maximum(found, _SMALLEST)[:, None], fits)[:, 0])
    highest = order[np.unique(fits[order], return_index=True)[1]]
    return np.where(np.isnan(heights[:, 0]), np.nan, found[highest])


def alpha_steps(k: Array, counts: Array) -> Callable[[Array, Array], Array]:
    """Return a function of the means and alpha, which takes one Newton step in log alpha."""
    tallied = _tally(k, counts)

    def nearer(m: Array, alpha: Array) -> Array:
        if not alpha.any():
            return alpha
        first, second = _Likelihood(k, m, counts, *tallied).slopes(alpha, np.arange(len(m)))
        step = -first / second
        return alpha * np.exp(np.where((second < 0) & (np.abs(step) < _TRUSTED_STEP), step, 0))

    return nearer


def _tally(k: Array, counts: Array) -> tuple[Array, Array]:
    distinct, tallies = tally(k.astype(np.min_scalar_type(int(k.max()))), counts)
    return distinct.astype(float), tallies


@dataclass(frozen=True)
class _Likelihood:
    """Each fit's log-likelihood in alpha, with gamma functions only of the distinct counts."""

    k: Array
    m: Array
    counts: Array
    distinct: Array
    tallies: Array

    def ranked(self, grid: Array) -> Array:
        """Return `values` for all fits, exact enough to tell the higher of any two neighbours."""
        doubtful = everyone = np.arange(len(self.m))
        values = self._by_count(grid, everyone)
        sums = np.empty(values.shape)
        sums[:, 0] = dot(self.m, self.counts)  # the limit, as the grid starts at zero
        if self.m.size >= _FLOAT32_FROM:
            sums[:, 1:] = self._by_mean(grid[:, 1:], everyone, np.float32)
            # The rounding of the sums, and then that of 1 + alpha m in each row.
            rounding = (10 + np.sqrt(len(self.k))) * sums
            rounding[:, 1:] += self.tallies @ (self.distinct[:, None] + 1 / grid[:, 1:])
            rounding *= np.finfo(np.float32).eps
            clear = np.abs(np.diff(values - sums)) > rounding[:, 1:] + rounding[:, :-1]
            doubtful = everyone[~clear.all(axis=1)]
        sums[doubtful, 1:] = self._by_mean(grid[:, 1:], doubtful)
        return values - sums

    def values(self, alpha: Array, fits: Array) -> Array:
        """Return it, up to a constant, at each column of `alpha`, (1, G) or (len(fits), G)."""
        return self._by_count(alpha, fits) - self._by_mean(alpha, fits)

    def _by_count(self, alpha: Array, fits: Array) -> Array:
        """Sum log(1 + j alpha) over j < k, and over the rows."""
        a, k = alpha[:, :, None], self.distinct
        r = 1 / a
        rising = (k + r - 0.5) * np.log1p(a * k) - k + stirling_error(k + r) - stirling_error(r)
        return (rising @ self.tallies[fits, :, None])[:, :, 0]

    def _by_mean(self, alpha: Array, fits: Array, dtype: Any = float) -> Array:
        """Sum (k + 1 / alpha) log(1 + alpha m) over the rows."""
        sums, k = np.empty((len(fits), alpha.shape[1])), self.k.astype(dtype)
        alpha = np.broadcast_to(alpha.astype(dtype), sums.shape)
        for tile, m, counts in self._tiles(fits, dtype):
            events = counts * k
            for column, at in enumerate(alpha[tile].T):
                work = m * at[:, None]
                work = log1p(work) if dtype is float else np.log(np.add(work, 1, work), work)
                sums[tile, column] = dot(work, events) + dot(work, counts) / at
        return sums

    def _tiles(self, fits: Array, dtype: Any) -> Iterator[tuple[slice, Array, Array]]:
        """Yield runs of `fits` that stay in the cache, with their means and multiplicities."""
        everyone = np.array_equal(fits, np.arange(len(self.m)))  # then nothing need be copied
        for tile in tiles(len(fits), len(self.k) * np.dtype(dtype).itemsize // _TILE_BYTES):
            own = tile if everyone else fits[tile]
            yield tile, np.asarray(self.m[own], dtype), np.asarray(self.counts[own], dtype)

    def slopes(self, alpha: Array, fits: Array) -> tuple[Array, Array]:
        """Return its first two derivatives in log alpha."""
        a, k = alpha[:, None], self.distinct
        r, share = 1 / a, a * k / (1 + a * k)
        # The saturated part; k = 0 contributes nothing, and supplies the terms in r alone.
        slope, bend = (d[:, 1:] - d[:, :1] for d in stirling_slopes(np.r_[0, k] + r))
        first = -dot(self.tallies[fits], share / 2 + r * slope)
        second = dot(self.tallies[fits], r * (slope + r * bend) - share * (1 - share) / 2)
        for tile, m, counts in self._tiles(fits, self.m.dtype):
            r_tile = r[tile].astype(m.dtype)
            size, ratio = self.k + r_tile, m + r_tile
            np.divide(size, ratio, out=ratio)
            v = ratio - 1  # (k - m) / (m + r), whose rounding cancels with that of the log
            excess = np.subtract(v, np.log(ratio, out=ratio), out=ratio)
            if (tiny := alpha[tile] * k[-1] < _TINY).any():
                v[tiny] = np.maximum((self.k - m[tiny]) / (m[tiny] + r_tile[tiny]), _ABOVE_POLE)
                excess[tiny] = x_minus_log1p(v[tiny])
            misfit = dot(excess, counts) * r_tile[:, 0]
            v *= v
            v /= size
            first[tile] += misfit
            second[tile] += dot(v, counts) * r_tile[:, 0] ** 2 - misfit
        # Near zero it is a parabola in alpha itself, so give the curvature that steps to its top.
        step = np.log1p(first / (first - second))
        near_zero = (alpha * k[-1] < 1) & (second < first) & np.isfinite(step) & (step != 0)
        return first, np.where(near_zero, -first / step, second)
