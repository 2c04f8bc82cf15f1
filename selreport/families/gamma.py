"""The gamma distribution."""

# ruff: noqa: D102 (the methods are documented on Distribution)

import numpy as np

from selreport.arrays import Array, dot
from selreport.families.batch import by_distinct, condense, maximise, tally
from selreport.families.distribution import (
    Distribution,
    Nuisance,
    Parameter,
    Weights,
    row_dispersion,
)
from selreport.families.kernel import Kernel
from selreport.families.links import Link
from selreport.families.special import LOG_2PI, log_gamma_tail, stirling_error, stirling_slopes
from selreport.families.support import check_positive


class Gamma(Distribution):
    """Variance mu^2: a constant coefficient of variation."""

    name, kind, statsmodels_name = "gamma", "continuous", "Gamma"
    has_dispersion = True

    def check(self, y: Array, weights: Weights, column: str) -> None:
        check_positive(self.name, y, column)

    def variance(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return mu**2

    def variance_slope(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return 2 * mu

    def canonical(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return -1 / mu

    def deviance(self, y: Array, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        # 2 ((y - mu) / mu - log(y / mu))
        ratio = y / mu
        log_ratio = np.log(ratio)
        ratio -= 1
        ratio -= log_ratio
        ratio *= 2
        return ratio

    def log_saturated(self, y: Array, nuisance: Nuisance, weights: Weights) -> Array:
        # log(nu^nu exp(-nu) / (Gamma(nu) y)) for the shape nu = w / phi, in Stirling's form
        def normaliser(w: Array, dispersion: Array) -> Array:
            return (np.log(w / dispersion) - LOG_2PI) / 2 - stirling_error(w / dispersion)

        w = np.ones(1) if weights is None else weights
        return by_distinct(normaliser, w, nuisance.dispersion) - np.log(y)

    def log_tail(
        self, q: Array, mu: Array, nuisance: Nuisance, weights: Weights, upper: bool
    ) -> Array:
        nu = 1 / row_dispersion(nuisance, weights)
        return log_gamma_tail(nu, nu * np.maximum(q, 0) / mu, upper)

    def sample(
        self, rng: np.random.RandomState, mu: Array, nuisance: Nuisance, weights: Weights
    ) -> Array:
        dispersion = row_dispersion(nuisance, weights)
        return rng.gamma(1 / dispersion, mu * dispersion)

    def kernel(self, link: Link) -> Kernel:
        return (_LogGamma if link.name == "log" else Kernel)(self, link)

    def _maximise(
        self, y: Array, mu: Array, weights: Weights, counts: Array, start: Nuisance | None
    ) -> Nuisance:
        mean_deviance = self._mean_deviance(y, mu, weights, counts)
        n = counts.sum(axis=1)
        w, tallies = (np.ones(1), n[:, None]) if weights is None else tally(weights, counts)
        log_w, tallies = condense(np.log(w), tallies, width=0.5)
        w = np.exp(log_w)

        def slopes(log_dispersion: Array, fits: Array) -> tuple[Array, Array]:
            precision = np.exp(-log_dispersion)
            nu = precision[:, None] * w
            first, second = stirling_slopes(nu)
            misfit = n[fits] * mean_deviance[fits] * precision / 2
            return (
                misfit - n[fits] / 2 + dot(tallies[fits], nu * first),
                -misfit - dot(tallies[fits], nu * (first + nu * second)),
            )

        # 1 / (2 nu) < log nu - digamma(nu) < 1 / nu, so phi lies between half of this and all.
        top = np.log(mean_deviance)
        guess = top - np.log1p(mean_deviance / (6 * tallies @ w / n + 2 * mean_deviance))
        return Nuisance(np.exp(maximise(slopes, guess, top - 1, top + 1)))


class _LogGamma(Kernel):
    """The log link.

    score = y / mu - 1, observed information = y / mu, expected information = 1
    """

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        score = _ratio(y, eta)
        score -= 1
        return score

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        ratio = _ratio(y, eta)
        return ratio - 1, ratio

    def information(self, eta: Array, shape: Array, weights: Weights) -> Array:
        return np.ones_like(eta)

    def deviance(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        log_ratio = np.log(y) - eta
        deviance = np.expm1(log_ratio)
        deviance -= log_ratio
        deviance *= 2
        return deviance


def _ratio(y: Array, eta: Array) -> Array:
    mu = np.exp(eta)
    return np.divide(y, mu, out=mu)
