"""The negative binomial distribution of a rate, whose weights are the exposures."""

# ruff: noqa: D102 (the methods are documented on Distribution)

from dataclasses import dataclass

import numpy as np
from scipy import special

from selreport.arrays import Array
from selreport.errors import ArgumentError
from selreport.families.batch import by_distinct
from selreport.families.distribution import (
    Distribution,
    Nuisance,
    Parameter,
    ShapeStep,
    Weights,
    count_below,
    weigh,
)
from selreport.families.kernel import Kernel
from selreport.families.links import Link
from selreport.families.negbin_alpha import alpha_steps, estimate_alpha
from selreport.families.poisson import Poisson, check_counts
from selreport.families.special import finite_exp, log1p, log_probability, stirling_error
from selreport.families.support import refuse

_LARGE_COUNT = 1e5  # beyond this, the short form of the deviance loses too many digits
_LARGEST_COUNT = 1e13  # and beyond this, rounding hides the likelihood's peak in alpha


@dataclass(frozen=True)
class NegativeBinomial(Distribution):
    """The count w y has mean m = w mu and variance m + alpha m^2.

    Attributes
    ----------
    alpha : float or None
        None to estimate it.
    """

    alpha: float | None = None

    name, kind, statsmodels_name = "negbin", "discrete", "NegativeBinomial"
    shape_name, statsmodels_shape, default_shape = "alpha", "alpha", 0.1
    steps_shape = True

    def __post_init__(self) -> None:
        if self.alpha is not None and not 0 < self.alpha < np.inf:
            raise ArgumentError(
                f"The negative binomial's alpha must be positive and finite, not {self.alpha:g}. "
                "Leave it out to estimate it, or use family='poisson' for alpha = 0."
            )

    def check(self, y: Array, weights: Weights, column: str) -> None:
        check_counts(self, y, weights, column)
        k = weigh(y, weights)
        refuse(
            k > _LARGEST_COUNT,
            k,
            f"The negbin family takes counts up to {_LARGEST_COUNT:g}, but {column!r} has more",
            "Use family='gamma', which it equals at this size, or 'tweedie' if there are zeros.",
        )

    def variance(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return mu * (1 + weigh(shape, weights) * mu)

    def variance_slope(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return 1 + 2 * weigh(shape, weights) * mu

    def canonical(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return np.log(mu) - np.log1p(weigh(shape, weights) * mu)

    def deviance(self, y: Array, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        # y log(y / mu) - (y + 1/a) log((1 + a y) / (1 + a mu)), regrouped by y and by 1/a.
        a = _positive(weigh(shape, weights), np.result_type(y, mu, 1.0))
        gap, at_y, at_mu = y - mu, 1 + a * y, 1 + a * mu
        first = np.where(y > 0, y * _log_ratio(y * at_mu, mu * at_y, gap), 0)
        return 2 * (first - _log_ratio(at_y, at_mu, a * gap) / a)

    def log_saturated(self, y: Array, nuisance: Nuisance, weights: Weights) -> Array:
        # log(Gamma(k + r) / (Gamma(r) k!) r^r k^k / (k + r)^(k + r)), relative to the Poisson's
        def saturated(k: Array, alpha: Array) -> Array:
            r = np.divide(1, alpha)
            excess = stirling_error(k + r) - stirling_error(r) - np.log1p(alpha * k) / 2
            return Poisson().log_saturated(k, nuisance, None) + excess

        return by_distinct(saturated, np.rint(weigh(y, weights)), nuisance.shape)

    def log_tail(
        self, q: Array, mu: Array, nuisance: Nuisance, weights: Weights, upper: bool
    ) -> Array:
        k, m, alpha = count_below(q, weights), weigh(mu, weights), np.asarray(nuisance.shape)
        above = special.betainc(k + 1, 1 / alpha, alpha * m / (1 + alpha * m))
        below = special.betainc(1 / alpha, k + 1, 1 / (1 + alpha * m))
        tail = log_probability(above, below) if upper else log_probability(below, above)
        # Here 1 + alpha m has lost more digits than the Poisson limit is wrong by.
        limit = (alpha * (1 + m) < 1e-8) | (k < 0) | (k == np.inf)
        return np.where(limit, Poisson().log_tail(q, mu, nuisance, weights, upper), tail)

    def sample(
        self, rng: np.random.RandomState, mu: Array, nuisance: Nuisance, weights: Weights
    ) -> Array:
        alpha = _positive(nuisance.shape, np.dtype(float))
        return Poisson().sample(rng, rng.gamma(1 / alpha, alpha * mu), nuisance, weights)

    def kernel(self, link: Link) -> Kernel:
        return (_LogNegativeBinomial if link.name == "log" else Kernel)(self, link)

    def shape_steps(self, y: Array, weights: Weights, counts: Array) -> ShapeStep:
        nearer = alpha_steps(np.rint(weigh(y, weights)), counts)
        return lambda mu, shape: nearer(weigh(mu, weights), shape[:, 0])[:, None]

    def _at_edge(self, shape: Array) -> Array:
        return shape == 0

    def _maximise(
        self, y: Array, mu: Array, weights: Weights, counts: Array, start: Nuisance | None
    ) -> Nuisance:
        k, m = np.rint(weigh(y, weights)), weigh(mu, weights)
        return Nuisance(shape=estimate_alpha(k, m, counts, None if start is None else start.shape))


def _positive(alpha: Parameter, dtype: np.dtype) -> Array:
    """Replace 0 by an alpha so small that the formulas give their Poisson limits exactly."""
    return np.maximum(np.asarray(alpha, dtype), np.sqrt(np.finfo(dtype).tiny))


def _log_ratio(top: Array, bottom: Array, difference: Array) -> Array:
    return np.copysign(np.log1p(np.abs(difference) / np.minimum(top, bottom)), difference)


class _LogNegativeBinomial(Kernel):
    """The log link, with a = w alpha.

    score = (y - mu) / (1 + a mu)
    observed information = mu (1 + a y) / (1 + a mu)^2, expected information = mu / (1 + a mu)
    deviance = 2 (y log(y / mu) - (y + 1/a) log((y + 1/a) / (mu + 1/a)))
    """

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        mu = finite_exp(eta)
        score = y - mu
        mu *= weigh(shape, weights)
        mu += 1
        score /= mu
        return score

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        a, mu = weigh(shape, weights), finite_exp(eta)
        shrink = a * mu
        shrink += 1
        np.reciprocal(shrink, out=shrink)
        score = y - mu
        score *= shrink
        mu *= shrink
        shrink *= 1 + a * y
        mu *= shrink
        return score, mu

    def information(self, eta: Array, shape: Array, weights: Weights) -> Array:
        mu = finite_exp(eta)
        return mu / (1 + weigh(shape, weights) * mu)

    def deviance(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        a = _positive(weigh(shape, weights), eta.dtype)
        if weigh(y, weights).max(initial=0) > _LARGE_COUNT:
            return self.distribution.deviance(y, finite_exp(eta), a)
        size = y + 1 / a
        deviance = np.exp(eta)
        deviance -= y
        deviance /= size
        deviance = log1p(deviance)
        deviance *= size
        work = np.log(y + (y == 0)) - eta
        work *= y
        deviance += work
        deviance *= 2
        return deviance
