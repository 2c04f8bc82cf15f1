"""The maximum-likelihood estimate of the negative binomial's alpha, given the means.

The likelihood can have several peaks: one large count that is fitted closely makes a peak at
zero, however overdispersed the others are. So a coarse grid finds the peaks, Newton's method
climbs each, and the highest wins.
"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Array, dot
from selreport.families.batch import maximise, tally, tiles
from selreport.families.special import stirling_error, stirling_slopes, x_minus_log1p

_GRID_RATIO = 4.0
_SMALLEST, _LARGEST = 1e-24, 1e8


def estimate_alpha(k: Array, m: Array, counts: Array, start: Array | None) -> Array:
    """Return alpha, (B,), for counts `k`, (n,), with means `m` and multiplicities, (B, n)."""
    if not (m.min() >= 0 and m.max() < 1e100):
        m = np.where(counts > 0, m, 0)
    likelihood = _Likelihood(k, m, counts, *tally(k, counts))
    everyone = np.arange(len(m))

    # Below the grid, alpha k is so small that the likelihood is nearly quadratic.
    lowest = np.floor(np.log(0.25 / max(k.max(), 1)) / np.log(_GRID_RATIO))
    grid = np.r_[_SMALLEST, _GRID_RATIO ** np.arange(lowest, 3)]
    heights = likelihood.values(grid[None, :], everyone)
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


@dataclass(frozen=True)
class _Likelihood:
    """Each fit's log-likelihood in alpha, with gamma functions only of the distinct counts."""

    k: Array
    m: Array
    counts: Array
    distinct: Array
    tallies: Array

    def values(self, alpha: Array, fits: Array) -> Array:
        """Return it, up to a constant, at each column of `alpha`, (1, G) or (len(fits), G)."""
        a, k = alpha[:, :, None], self.distinct
        r = 1 / a
        # The sum of log(1 + j alpha) over j < k.
        rising = (k + r - 0.5) * np.log1p(a * k) - k + stirling_error(k + r) - stirling_error(r)
        values = (rising @ self.tallies[fits, :, None])[:, :, 0]
        alpha = np.broadcast_to(alpha, values.shape)
        for tile in tiles(len(fits), len(self.k)):
            m, counts = self.m[fits[tile]], self.counts[fits[tile]]
            events, work = counts * self.k, np.empty_like(m)
            for column, at in enumerate(alpha[tile].T):
                np.log1p(np.multiply(m, at[:, None], out=work), out=work)
                values[tile, column] -= dot(work, events) + dot(work, counts) / at
        return values

    def slopes(self, alpha: Array, fits: Array) -> tuple[Array, Array]:
        """Return its first two derivatives in log alpha."""
        a, k = alpha[:, None], self.distinct
        r, share = 1 / a, a * k / (1 + a * k)
        # The saturated part; k = 0 contributes nothing, and supplies the terms in r alone.
        slope, bend = (d[:, 1:] - d[:, :1] for d in stirling_slopes(np.r_[0, k] + r))
        first = -dot(self.tallies[fits], share / 2 + r * slope)
        second = dot(self.tallies[fits], r * (slope + r * bend) - share * (1 - share) / 2)
        for tile in tiles(len(fits), len(self.k)):
            m, counts, r_tile = self.m[fits[tile]], self.counts[fits[tile]], r[tile]
            v = self.k - m
            m += r_tile
            v /= m
            np.maximum(v, -1 + 1e-15, out=v)
            excess = v - np.log1p(v)
            tiny = alpha[tile] * k[-1] < 1e-3
            if tiny.any():
                excess[tiny] = x_minus_log1p(v[tiny])
            misfit = dot(excess, counts) * r_tile[:, 0]
            v *= v
            v /= np.add(self.k, r_tile, out=m)
            first[tile] += misfit
            second[tile] += dot(v, counts) * r_tile[:, 0] ** 2 - misfit
        return first, second
