"""The Poisson distribution of a rate, whose weights are the exposures."""

# ruff: noqa: D102 (the methods are documented on Distribution)

from typing import ClassVar

import numpy as np

from selreport.arrays import Array
from selreport.families.batch import small_counts
from selreport.families.distribution import (
    Distribution,
    Kind,
    Nuisance,
    Parameter,
    Weights,
    count_below,
    weigh,
)
from selreport.families.kernel import Kernel
from selreport.families.links import Link
from selreport.families.special import LOG_2PI, log_gamma_tail, log_tail_outside, stirling_error
from selreport.families.support import check_not_negative, fractional, refuse


class Poisson(Distribution):
    """Variance mu."""

    name, statsmodels_name = "poisson", "Poisson"
    kind: ClassVar[Kind] = "discrete"

    def check(self, y: Array, weights: Weights, column: str) -> None:
        check_counts(self, y, weights, column)

    def variance(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return mu * 1.0

    def variance_slope(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return np.ones_like(mu)

    def canonical(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return np.log(mu)

    def deviance(self, y: Array, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        # 2 (y log(y / mu) - (y - mu)), with 0 log 0 = 0
        zero = y == 0
        return 2 * (y * np.log((y + zero) / (mu + zero)) - (y - mu))

    def log_saturated(self, y: Array, nuisance: Nuisance, weights: Weights) -> Array:
        # log(k^k exp(-k) / k!), in Stirling's form, which doesn't cancel for a large k
        k = weigh(y, weights)
        k, position = small_counts(k) or (k, ...)
        return np.where(k > 0, -(LOG_2PI + np.log(k)) / 2 - stirling_error(k), 0)[position]

    def log_tail(
        self, q: Array, mu: Array, nuisance: Nuisance, weights: Weights, upper: bool
    ) -> Array:
        k = count_below(q, weights)
        tail = log_gamma_tail(k + 1, weigh(mu, weights), not upper)
        return np.where((k < 0) | (k == np.inf), log_tail_outside(k < 0, upper), tail)

    def sample(
        self, rng: np.random.RandomState, mu: Array, nuisance: Nuisance, weights: Weights
    ) -> Array:
        return rng.poisson(weigh(mu, weights)) / (1.0 if weights is None else weights)

    def kernel(self, link: Link) -> Kernel:
        return (_LogLinear if link.name == "log" else Kernel)(self, link)


class QuasiPoisson(Poisson):
    """The Poisson's variance function times a dispersion, for any non-negative response."""

    name, kind = "quasipoisson", "quasi"

    @property
    def likelihood(self) -> Distribution:
        return Poisson()


def check_counts(distribution: Distribution, y: Array, weights: Weights, column: str) -> None:
    """Raise a DataError unless y, times any weights, is a count."""
    needs = f"The {distribution.name} family needs counts"
    check_not_negative(needs, y, column)
    if distribution.kind != "quasi":
        k = weigh(y, weights)
        weighted = "" if weights is None else " times var_weights"
        refuse(
            fractional(k),
            k,
            f"{needs}, but {column!r}{weighted} has fractions",
            "For a rate, model the count and give its exposure; for an amount, "
            "use family='quasipoisson', 'tweedie' or 'gamma'.",
        )


class _LogLinear(Kernel):
    """The log link.

    score = y - mu, information = mu
    deviance = 2 (y log(y / mu) - (y - mu))
    """

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        mu = np.exp(eta)
        return np.subtract(y, mu, out=mu)

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        mu = np.exp(eta)
        return y - mu, mu

    def information(self, eta: Array, shape: Array, weights: Weights) -> Array:
        return np.exp(eta)

    def deviance(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        deviance = eta - np.log(y + (y == 0))
        deviance *= y
        deviance += y
        np.subtract(np.exp(eta), deviance, out=deviance)
        deviance *= 2
        return deviance
