"""The Tweedie distribution with a power between 1 and 2: positive amounts and exact zeros."""

# ruff: noqa: D102 (the methods are documented on Distribution)

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError
from selreport.families.batch import tiles
from selreport.families.distribution import (
    Distribution,
    Nuisance,
    Parameter,
    Start,
    Weights,
    row_dispersion,
)
from selreport.families.kernel import Kernel
from selreport.families.links import Link
from selreport.families.special import LOG_2PI, finite_exp, log1mexp, log_gamma_tail, stirling_error
from selreport.families.support import check_not_negative
from selreport.families.tweedie_fit import (
    POWER_RANGE,
    Likelihood,
    estimate_both,
    estimate_dispersion,
    log_rate,
)
from selreport.families.tweedie_series import (
    gamma_shape,
    half_deviance,
    log_poisson_sum,
    log_series,
)

_VAST = 1e150  # a mean, or its inverse, short of where a far predictor makes it infinite


@dataclass(frozen=True)
class Tweedie(Distribution):
    """Variance mu^power: the sum of a Poisson number of gamma amounts.

    Attributes
    ----------
    power : float or None
        None to estimate it.
    """

    power: float | None = None

    name, kind, statsmodels_name = "tweedie", "mixed", "Tweedie"
    shape_name, statsmodels_shape, default_shape = "power", "var_power", 1.5
    has_dispersion, resolution = True, 1e-6

    def __post_init__(self) -> None:
        if self.power is not None and not 1.001 <= self.power <= 1.999:
            raise ArgumentError(
                f"The Tweedie power must be from 1.001 to 1.999, not {self.power:.10g}. Write "
                "'tweedie' to estimate it; for power 0, 1, 2 or 3 use 'gaussian', 'poisson', "
                "'gamma' or 'inverse_gaussian'."
            )

    def check(self, y: Array, weights: Weights, column: str) -> None:
        check_not_negative("The tweedie family needs amounts from zero up", y, column)

    def variance(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return mu**shape

    def variance_slope(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return shape * mu ** (shape - 1)

    def canonical(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return mu ** (1 - shape) / (1 - shape)

    def deviance(self, y: Array, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        log_mu = np.log(mu)
        return np.where(
            y > 0, _unit_deviance(np.log(y), log_mu, shape), _zero_deviance(log_mu, shape)
        )

    def log_saturated(self, y: Array, nuisance: Nuisance, weights: Weights) -> Array:
        power = np.asarray(nuisance.shape, float)
        log_y = np.log(np.where(y > 0, y, 1.0), dtype=float)
        s = log_rate(log_y, power, np.log(nuisance.dispersion))
        s = s if weights is None else s + np.log(weights)
        # The series takes one power for each row of a matrix.
        per_fit = power.shape[-1:] in ((), (1,))
        matrix = s.reshape(-1, s.shape[-1] if per_fit else 1) if s.size else s.reshape(0, 1)
        powers = np.broadcast_to(power, s.shape).reshape(matrix.shape)[:, 0]
        needed = np.flatnonzero(np.broadcast_to(y > 0, s.shape).reshape(matrix.shape).any(axis=0))
        matrix[:, needed] = log_series(matrix.take(needed, axis=1), powers)[0]
        return (matrix.reshape(s.shape) - log_y) * (y > 0)

    def log_tail(
        self, q: Array, mu: Array, nuisance: Nuisance, weights: Weights, upper: bool
    ) -> Array:
        given = np.broadcast_arrays(q, mu, row_dispersion(nuisance, weights), nuisance.shape)
        q, mu, dispersion, power = (np.asarray(values, float).ravel() for values in given)
        no_amount = -_zero_deviance(np.log(mu), power) / (2 * dispersion)
        below = np.where(q < 0, -np.inf, np.where(q == 0, no_amount, np.where(q > 0, 0, np.nan)))
        below[np.isnan(no_amount)] = np.nan
        tail = log1mexp(below) if upper else below
        inside = np.flatnonzero((q > 0) & (q < np.inf) & np.isfinite(no_amount))
        for tile in tiles(len(inside), 10):
            i = inside[tile]
            tail[i] = _log_tail(q[i], mu[i], dispersion[i], power[i], upper)
        return tail.reshape(given[0].shape)

    def sample(
        self, rng: np.random.RandomState, mu: Array, nuisance: Nuisance, weights: Weights
    ) -> Array:
        power = np.asarray(nuisance.shape)
        rate = np.exp(log_rate(np.log(mu), power, np.log(row_dispersion(nuisance, weights))))
        a = gamma_shape(power)
        return rng.gamma(rng.poisson(rate) * a, mu / (rate * a))

    def kernel(self, link: Link) -> Kernel:
        return (_LogTweedie if link.name == "log" else Kernel)(self, link)

    def _at_edge(self, shape: Array) -> Array:
        return (shape < POWER_RANGE[0] + 1e-9) | (shape > POWER_RANGE[1] - 1e-9)

    def _maximise(
        self, y: Array, mu: Array, weights: Weights, counts: Array, start: Start | None
    ) -> Nuisance:
        likelihood = Likelihood.of(y, mu, weights, counts, self.resolution)
        # Zeros alone have no maximum, so such fits keep these values.
        dispersion, power = np.ones(len(mu)), np.full(len(mu), self.initial_shape)
        fits = np.flatnonzero(likelihood.counts.any(axis=1))
        if fits.size and self.power is None:
            dispersion[fits], power[fits] = estimate_both(likelihood, fits, start)
        elif fits.size:
            dispersion[fits] = estimate_dispersion(likelihood, self.initial_shape, fits)
        return Nuisance(dispersion, power)


def _log_tail(q: Array, mu: Array, dispersion: Array, power: Array, upper: bool) -> Array:
    """Sum gamma tails over the number of amounts, on whichever side of q is the rarer."""
    mu = mu.clip(1 / _VAST, _VAST)
    a, s = gamma_shape(power), log_rate(np.log(mu), power, np.log(dispersion))
    rate = np.exp(s)
    x = q * rate * a / mu
    above = (q > mu) | (rate < 0.7)

    def log_term(j: Array, i: Array) -> Array:
        term = -half_deviance(j, s[i]) - stirling_error(j) - (LOG_2PI + np.log(j)) / 2
        for side in True, False:
            rows = above[i] == side
            term[rows] += log_gamma_tail(j[rows] * a[i[rows]], x[i[rows]], side)
        return term

    tail = log_poisson_sum(log_term, rate * (q / mu) ** (2 - power), a, 40.0)
    tail = np.minimum(np.where(above, tail, np.logaddexp(tail, -rate)), 0)
    return np.where(above == upper, tail, log1mexp(tail))


class _LogTweedie(Kernel):
    """The log link, with p the power.

    score = y mu^(1-p) - mu^(2-p)
    observed information = (p-1) y mu^(1-p) + (2-p) mu^(2-p), expected information = mu^(2-p)
    deviance = 2 (y^(2-p) / ((1-p) (2-p)) - y mu^(1-p) / (1-p) + mu^(2-p) / (2-p))
    """

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        score, fitted = _terms(y, eta, shape)
        score -= fitted
        return score

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        observed, fitted = _terms(y, eta, shape)
        score = observed - fitted
        observed *= shape - 1
        fitted *= 2 - shape
        observed += fitted
        return score, observed

    def information(self, eta: Array, shape: Array, weights: Weights) -> Array:
        return np.exp((2 - shape) * eta)

    def deviance(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        deviance, fitted = _terms(y, eta, shape)
        deviance *= 2 / (shape - 1)
        fitted *= 2 / (2 - shape)
        deviance += fitted
        power = shape.flat[0] if shape.size and (shape == shape.flat[0]).all() else shape
        saturated = np.exp((2 - power) * np.log(y + (y == 0))) * (y > 0)
        saturated *= 2 / ((power - 1) * (2 - power))
        deviance -= saturated
        return deviance


def _terms(y: Array, eta: Array, power: Array) -> tuple[Array, Array]:
    """Return y mu^(1 - power) and mu^(2 - power)."""
    observed, fitted = finite_exp((1 - power) * eta), (2 - power) * eta
    observed *= y
    return observed, np.exp(fitted, out=fitted)


def _unit_deviance(log_y: Array, log_mu: Array, power: Array) -> Array:
    """Return the unit deviance of a positive y, in a form that keeps its digits near mu."""
    log_ratio, rise, fall = log_mu - log_y, 2 - power, 1 - power
    deviance = np.expm1(rise * log_ratio) * (2 / rise)
    deviance -= np.expm1(fall * log_ratio) * (2 / fall)
    deviance *= np.exp(rise * log_y)
    return deviance


def _zero_deviance(log_mu: Array, power: Array) -> Array:
    """Return the unit deviance of y = 0."""
    return np.exp((2 - power) * log_mu) * (2 / (2 - power))
