"""The inverse Gaussian distribution."""

# ruff: noqa: D102 (the methods are documented on Distribution)

import numpy as np
from scipy import special

from selreport.arrays import Array
from selreport.families.distribution import (
    Distribution,
    Nuisance,
    Parameter,
    Weights,
    row_dispersion,
)
from selreport.families.kernel import Kernel
from selreport.families.links import Link
from selreport.families.special import LOG_2PI, log1mexp, log_tail_outside
from selreport.families.support import check_positive

_ROOT_PI = np.pi**0.5


class InverseGaussian(Distribution):
    """Variance mu^3."""

    name, kind, statsmodels_name = "inverse_gaussian", "continuous", "InverseGaussian"
    has_dispersion = True

    def check(self, y: Array, weights: Weights, column: str) -> None:
        check_positive(self.name, y, column)

    def variance(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return mu**2 * mu

    def variance_slope(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return 3 * mu**2

    def canonical(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return -0.5 / mu**2

    def deviance(self, y: Array, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        # (y - mu)^2 / (mu^2 y)
        deviance = y / mu
        deviance -= 1
        deviance *= deviance
        deviance /= y
        return deviance

    def log_saturated(self, y: Array, nuisance: Nuisance, weights: Weights) -> Array:
        # -log(2 pi phi y^3 / w) / 2
        log_variance = 3 * np.log(y) - (0 if weights is None else np.log(weights))
        return -(LOG_2PI + np.log(nuisance.dispersion)) / 2 - log_variance / 2

    def log_tail(
        self, q: Array, mu: Array, nuisance: Nuisance, weights: Weights, upper: bool
    ) -> Array:
        # With erfcx(x) = exp(x^2) erfc(x), the tails are exp(-u^2) (erfcx(-+u) +- erfcx(v)) / 2.
        root = 1 / np.sqrt(2 * row_dispersion(nuisance, weights) * q)
        u, v = root * (q / mu - 1), root * (q / mu + 1)
        below = np.log((special.erfcx(-u) + special.erfcx(v)) / 2) - u**2
        above = np.log(_erfcx_drop(u, 2 * root) / 2) - u**2
        from_below = (u < 0) & (below < -0.7)
        smaller = np.where(from_below, below, above)
        tail = np.where(from_below != upper, smaller, log1mexp(smaller))
        return np.where((q <= 0) | (q == np.inf), log_tail_outside(q <= 0, upper), tail)

    def sample(
        self, rng: np.random.RandomState, mu: Array, nuisance: Nuisance, weights: Weights
    ) -> Array:
        # Michael, Schucany and Haas (1976), from the larger root, which doesn't cancel.
        skew = mu * row_dispersion(nuisance, weights)
        half = skew * rng.standard_normal(skew.shape) ** 2 / 2
        root = 1 + half + np.sqrt(half * (half + 2))
        return mu * np.where(rng.random_sample(skew.shape) * (1 + root) < 1, root, 1 / root)

    def kernel(self, link: Link) -> Kernel:
        return (_LogInverseGaussian if link.name == "log" else _AnyLink)(self, link)


def _erfcx_drop(x: Array, gap: Array) -> Array:
    """Return erfcx(x) - erfcx(x + gap), also where the two nearly cancel."""
    x, gap = np.broadcast_arrays(x, gap)
    drop = np.asarray(special.erfcx(x) - special.erfcx(x + gap))
    close, far = gap < 1e-5 * np.maximum(x, 1), x > 1e4
    middle = x[close] + gap[close] / 2
    drop[close] = 2 * gap[close] * (1 / _ROOT_PI - middle * special.erfcx(middle))
    drop[far] = gap[far] / (_ROOT_PI * x[far] * (x[far] + gap[far]))
    return drop


class _AnyLink(Kernel):
    """The deviance is y / mu^2 - 2 / mu + 1 / y, and a tiny response makes the last term huge."""

    def misfit(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        mu = self.link.inverse(eta)
        return (y / mu - 2) / mu


class _LogInverseGaussian(_AnyLink):
    """The log link.

    score = (y - mu) / mu^2
    observed information = (2 y - mu) / mu^2, expected information = 1 / mu
    """

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        inverse = self.information(eta, shape, weights)
        score = y * inverse
        score -= 1
        score *= inverse
        return score

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        inverse = self.information(eta, shape, weights)
        score = y * inverse
        score -= 1
        score *= inverse
        inverse += score
        inverse += score
        return score, inverse

    def information(self, eta: Array, shape: Array, weights: Weights) -> Array:
        inverse = np.negative(eta)
        return np.exp(inverse, out=inverse)

    def deviance(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        deviance = self.information(eta, shape, weights)
        deviance *= y
        deviance -= 1
        deviance *= deviance
        deviance *= 1 / y
        return deviance
