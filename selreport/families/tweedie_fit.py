"""Maximum-likelihood estimates of the Tweedie dispersion and power, given the means."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from selreport.arrays import Array, dot, total
from selreport.families.batch import condense, maximise, tiles
from selreport.families.distribution import Parameter, Start, Weights
from selreport.families.tweedie_series import cell_width, gamma_shape, log_series

POWER_RANGE = (1.01, 1.99)
_SPIKY = 1.2  # below this power the density, and so the likelihood, can have many peaks
_PAST_SPIKY = 1.19  # a climb that gets this far need not go on, as the grid takes over
_POWER_GRID = (1.01, 1.02, 1.035, 1.06, 1.1, 1.15, 1.25, 1.4, 1.6, 1.85)
_WINDOW = -2, 1  # of a grid in the log dispersion, around the saddlepoint estimate
_SPACING = 0.2  # of that grid, relative to the width of a spike, which is 1 / sqrt(a)
_MANY_FITS = 32  # from which it may pay to interpolate among their dispersions
_LOG_ZERO = -1e9  # of a separated mean: every power of it is 0, and so is that times its log
_STEP = 1e-4  # of central differences in log a


def log_rate(log_y: Array, power: Parameter, log_dispersion: Parameter) -> Array:
    """Return the log of the Poisson mean of a Tweedie variable whose mean is y."""
    return (2 - power) * log_y - (np.log(2 - power) + log_dispersion)


@dataclass(frozen=True)
class Likelihood:
    """Each fit's log-likelihood in t = log dispersion and the power, up to a constant.

    Fields that aren't named for the zeros hold the rows with a positive response. `condensed` keeps
    what `condense` made of their log y, by its width.
    """

    log_y: Array
    log_w: Array
    log_ratio: Array  # of mu to y
    counts: Array
    weighted: Array
    zero_log_mu: Array
    zero_weighted: Array
    resolution: float
    condensed: dict[float, tuple[Array, Array]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, y: Array, mu: Array, weights: Weights, counts: Array, resolution: float
    ) -> "Likelihood":
        """Split the rows by whether the response is zero."""
        w = np.ones(len(y)) if weights is None else weights
        log_mu, positive, zero = np.log(mu), np.flatnonzero(y > 0), np.flatnonzero(y == 0)
        log_y, kept = np.log(y[positive]), counts.take(positive, axis=1)
        return cls(
            log_y,
            np.log(w[positive]),
            log_mu.take(positive, axis=1) - log_y,
            kept,
            kept * w[positive],
            log_mu.take(zero, axis=1).clip(min=_LOG_ZERO),
            counts.take(zero, axis=1) * w[zero],
            resolution,
        )

    def deviance(self, power: Array, fits: Array, order: int = 0) -> Array:
        """Return each fit's deviance as a Taylor series of order 0 or 2, (order + 1, len(fits)).

        It is 2 A / (2 - p) - 2 B / (1 - p), for the sums A of w (mu^(2-p) - y^(2-p)) and B of
        w y (mu^(1-p) - y^(1-p)). The series is in -p, and of the deviance in units of a `typical`
        y, up to a constant factor. An exact fit gets the deviance of rounding error.
        """
        sums, least = np.empty((order + 1, 2, len(fits))), np.empty(len(fits))
        for tile in tiles(len(fits), len(self.log_y) + self.zero_log_mu.shape[1]):
            i, p = fits[tile], power[tile, None]
            p = p[:1] if (p == p[0]).all() else p
            ratio, zero, at_zero = self.log_ratio[i], self.zero_log_mu[i], self.zero_weighted[i]
            scaled = self.weighted[i] * np.exp((2 - p) * self.log_y)
            least[tile] = self.resolution**2 * scaled.sum(axis=1)
            a, b, z = np.expm1((2 - p) * ratio), np.expm1((1 - p) * ratio), np.exp((2 - p) * zero)
            sums[0, :, tile] = total(a, scaled) + total(z, at_zero), total(b, scaled)
            if order:
                log_y, zero = (each - self.typical[i, None] for each in (self.log_y, zero))
                log_mu = log_y + ratio
                for k, step in (1, ratio), (2, ratio * log_y):
                    a, b, z = a * log_mu + step, b * log_mu + step, z * zero
                    sums[k, :, tile] = total(a, scaled) + total(z, at_zero), total(b, scaled)
        for k in range(order + 1):  # divide the series by 2 - p and 1 - p
            sums[k] = (sums[k] / k - sums[k - 1] if k else sums[k]) / [2 - power, 1 - power]
        series = 2 * (sums[:, 0] - sums[:, 1])
        exact = series[0] < least
        series[0, exact], series[1:, exact] = least[exact], 0
        return series

    @cached_property
    def sizes(self) -> Array:
        """Each fit's number of positive responses."""
        return self.counts.sum(axis=1)

    @cached_property
    def typical(self) -> Array:
        """Each fit's mean log y."""
        return self.counts @ self.log_y / self.sizes

    def at_power(self, power: Array, fits: Array, deviance: Array | None = None) -> "_Slice":
        """Return the likelihood of `fits` as a function of t alone."""
        deviance = self.deviance(power, fits)[0] if deviance is None else deviance
        guess = np.log(deviance / self.sizes[fits])  # the saddlepoint approximation's estimate
        at = power[:1, None] if (power == power[0]).all() else power[:, None]
        width = cell_width(power.min())
        if not self.log_w.any():  # then the same few points serve any power
            if width not in self.condensed:
                self.condensed[width] = condense(self.log_y, self.counts, width)
            log_y, shares = self.condensed[width]
            s, counts = log_rate(log_y, at, 0), shares[fits]
        else:
            s, counts = log_rate(self.log_y, at, 0) + self.log_w, self.counts[fits]
            if len(s) == 1:
                s, counts = condense(s[0], counts, width)
        return _Slice(np.broadcast_to(s, counts.shape), counts, power, deviance, guess)


@dataclass(frozen=True)
class _Slice:
    """The log-likelihood at fixed powers: the log series at s - t, less deviance / (2 e^t)."""

    s: Array
    counts: Array
    power: Array
    deviance: Array
    guess: Array

    def derivatives(self, t: Array, fits: Array, order: int) -> Array:
        """Return the log-likelihood and its derivatives in t, (order + 1, len(fits))."""
        result, power, nodes = np.empty((order + 1, len(fits))), self.power[0], t
        if len(t) > _MANY_FITS and (self.power == power).all() and np.isfinite(t).all():
            nodes, shares = condense(t, np.eye(len(t)), cell_width(power))
        if len(nodes) < len(t):  # the fits share the series at a few points, and interpolate
            series = log_series(self.s[0] - nodes[:, None], power.repeat(len(nodes)), order)
            result[:] = [dot(self.counts[fits] @ values.T, shares) for values in series]
        else:
            for tile in tiles(len(fits), self.s.shape[1]):
                i = fits[tile]
                series = log_series(self.s[i] - t[tile, None], self.power[i], order)
                result[:, tile] = [dot(values, self.counts[i]) for values in series]
        result -= self.deviance[fits] * np.exp(-t) / 2
        result[1::2] *= -1
        return result

    def climb(self, t: Array) -> tuple[Array, Array]:
        """Return the log dispersion at the peak that is uphill from `t`.

        Also returns the last point tried, a short step away, stacked on its three `derivatives`.
        """
        last = np.full((4, len(t)), np.nan)

        def slopes(x: Array, i: Array) -> tuple[Array, Array]:
            last[:, i] = x, *self.derivatives(x, i, 2)
            return last[2, i], last[3, i]

        return maximise(slopes, t, self.guess - 30, self.guess + 10), last

    def best(self) -> tuple[Array, Array]:
        """Return about the best log dispersion and its height, where all fits have one power."""
        power, everyone = self.power[:1], np.arange(len(self.power))
        if power >= _SPIKY:
            t, last = self.climb(self.guess)
            return t, last[1]
        # On a grid that all fits share, the series is summed once for all of them.
        step = _SPACING / gamma_shape(power).item() ** 0.5
        window = np.arange(_WINDOW[0] // step, _WINDOW[1] // step)
        places = np.rint(np.nan_to_num(self.guess) / step)[:, None] + window
        grid, which = np.unique(places, return_inverse=True)
        sums = [
            self.counts @ log_series(self.s[0] - t[:, None], power.repeat(len(t)))[0].T
            for t in (step * grid[tile] for tile in tiles(len(grid), self.s.shape[1]))
        ]
        heights = np.take_along_axis(np.hstack(sums), which.reshape(places.shape), 1)
        heights -= self.deviance[:, None] * np.exp(-step * places) / 2
        top = heights.argmax(axis=1).clip(1, len(window) - 2)
        left, middle, right = (heights[everyone, top + i] for i in (-1, 0, 1))
        slope, bend = (right - left) / 2, left - 2 * middle + right
        shift = np.where(bend < 0, -slope / bend, 0).clip(-1, 1)  # to the top of the parabola
        return step * (places[everyone, top] + shift), middle + shift * (slope + shift * bend / 2)


def estimate_dispersion(likelihood: Likelihood, power: float, fits: Array) -> Array:
    """Return the dispersion of each of `fits` at a fixed power."""
    at = likelihood.at_power(np.full(len(fits), power), fits)
    return np.exp(at.climb(at.best()[0] if power < _SPIKY else at.guess)[0])


def estimate_both(likelihood: Likelihood, fits: Array, start: Start | None) -> tuple[Array, Array]:
    """Return the dispersion and the power of each of `fits`.

    The climb begins at `start`, or at power 1.5. If it ends where the likelihood can have
    several peaks, it is made again from 1.5 and then from the best point of a grid, so that the
    start leaves no trace. That search waits while the power moves by more than the start's slack.
    A peak at a higher power is kept, even if a few rows happen to lie near a lattice and so make
    a taller spike near power 1.
    """
    found, final = np.full((2, len(fits)), np.nan), np.ones(len(fits), dtype=bool)
    if start is not None:
        near = np.array([start.dispersion[fits], start.shape[fits]])
        if (warm := (near[0] > 0) & (near[1] > 1) & (near[1] < 2)).any():
            dispersion, power = near[:, warm]
            found[:, warm] = _profile(likelihood, fits[warm], dispersion, power, POWER_RANGE[0])
        final = ~(np.abs(found[1] - near[1]) > start.slack[fits])
    if len(i := np.flatnonzero(final & ~(found[1] > _SPIKY))):
        middle = _best_of(likelihood, fits[i], (1.5,))
        found[:, i] = _profile(likelihood, fits[i], *middle, _PAST_SPIKY)
    if len(i := np.flatnonzero(final & ~(found[1] > _SPIKY))):
        best = _best_of(likelihood, fits[i], _POWER_GRID)
        found[:, i] = _profile(likelihood, fits[i], *best, POWER_RANGE[0])
    return found[0], found[1]


def _best_of(likelihood: Likelihood, fits: Array, powers: tuple[float, ...]) -> tuple[Array, Array]:
    """Return the dispersion and the power that suit each fit best, among some fixed powers."""
    found = [likelihood.at_power(np.full(len(fits), power), fits).best() for power in powers]
    peaks, heights = np.swapaxes(found, 0, 1)
    best = heights.argmax(axis=0)
    return np.exp(peaks[best, np.arange(len(fits))]), np.array(powers)[best]


def _profile(
    likelihood: Likelihood, fits: Array, dispersion: Array, power: Array, least: float
) -> tuple[Array, Array]:
    """Maximise the profile likelihood over b = log a, carrying the best dispersion along.

    That is held as t = log(dispersion / y^(2 - power)) at a typical y, which is free of y's units.
    """
    typical = likelihood.typical[fits]
    t, last = np.log(dispersion) - (2 - power) * typical, np.log(gamma_shape(power))
    drift = np.zeros(len(fits))  # d t / d b along the profile

    def slopes(b: Array, i: Array) -> tuple[Array, Array]:
        powers = _power(b + np.array([[-_STEP], [0], [_STEP]]))
        fall, series = powers[1] - powers, likelihood.deviance(powers[1], fits[i], 2)
        deviances = np.exp(fall * typical[i]) * polyval(fall, series, tensor=False)
        below, at, above = map(likelihood.at_power, powers, [fits[i]] * 3, deviances)
        unit, everyone = (2 - at.power) * typical[i], np.arange(len(i))
        peak, (near, value, slope, bend) = at.climb(unit + t[i] + drift[i] * (b - last[i]))
        t[i] = peak - unit
        down, up = (
            side.derivatives(near + (at.power - side.power) * typical[i], everyone, 1)
            for side in (below, above)
        )
        in_b, cross = (up - down) / (2 * _STEP)
        drift[i], last[i] = -cross / bend, b
        in_b_twice = (up[0] - 2 * value + down[0]) / _STEP**2
        return in_b + drift[i] * slope, in_b_twice + drift[i] * cross

    ends = least, POWER_RANGE[1]
    high, low = (np.full(len(fits), np.log(gamma_shape(np.asarray(p)))) for p in ends)
    b = maximise(slopes, np.where(np.isnan(t), t, last), low, high, longest_step=0.7)
    power = np.clip(_power(b), *POWER_RANGE)
    return np.exp((2 - power) * typical + t + drift * (b - last)), power


def _power(log_a: Array) -> Array:
    return 1 + 1 / (1 + np.exp(log_a))
