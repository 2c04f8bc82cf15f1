"""The binomial distribution of a proportion, whose weights are the trials."""

# ruff: noqa: D102 (the methods are documented on Distribution)

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from selreport.arrays import Array
from selreport.families.distribution import (
    Distribution,
    Kind,
    Nuisance,
    Parameter,
    Weights,
    count_below,
)
from selreport.families.kernel import Kernel
from selreport.families.links import Link, TailLink
from selreport.families.special import (
    LOG_2PI,
    finite_exp,
    log1p,
    log_probability,
    log_tail_outside,
    stirling_error,
    xlogx,
)
from selreport.families.support import fractional, refuse

_NO_OVERFLOW = 80  # an exponent that single precision can take


class Binomial(Distribution):
    """Variance mu (1 - mu)."""

    name, statsmodels_name = "binomial", "Binomial"
    kind: ClassVar[Kind] = "discrete"
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    mean_range = (0.0, 1.0)

    def check(self, y: Array, weights: Weights, column: str) -> None:
        refuse(
            ~((y >= 0) & (y <= 1)),
            y,
            f"The {self.name} family needs a response from 0 to 1, but {column!r} has other values",
            "Code two outcomes as 0 and 1, write counts as cbind(successes, failures), "
            "or use family='poisson' for counts with no upper limit.",
        )
        if self.kind == "quasi":
            return
        if weights is None:
            refuse(
                fractional(y),
                y,
                f"Response {column!r} has proportions with no number of trials",
                "Write cbind(successes, failures), give the trials as var_weights, "
                "or use family='beta' or 'quasibinomial'.",
            )
            return
        remedy = "Give whole numbers of successes and trials, or use family='quasibinomial'."
        refuse(
            fractional(weights),
            weights,
            f"The trials of {column!r} aren't all whole numbers",
            remedy,
        )
        successes = y * weights
        refuse(
            fractional(successes),
            successes,
            f"Response {column!r} times its trials gives successes that aren't whole numbers",
            remedy,
        )

    def variance(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return mu * (1 - mu)

    def variance_slope(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return 1 - 2 * mu

    def canonical(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return special.logit(mu)

    def deviance(self, y: Array, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        # 2 (y log(y / mu) + (1 - y) log((1 - y) / (1 - mu)))
        # Adding 1 where a term's coefficient is 0 keeps 0 log 0 at 0.
        fitted = y * np.log(mu + (y == 0)) + (1 - y) * np.log1p((y == 1) - mu)
        return 2 * (_negative_entropy(y) - fitted)

    def log_saturated(self, y: Array, nuisance: Nuisance, weights: Weights) -> Array:
        # log(choose(n, n p) p^(n p) (1 - p)^(n - n p)), in Stirling's form
        y, trials = np.broadcast_arrays(y, 1.0 if weights is None else weights)
        saturated = np.zeros(y.shape)
        if not (inside := (y > 0) & (y < 1)).any():
            return saturated
        p, n = y[inside], trials[inside]
        saturated[inside] = (
            stirling_error(n)
            - stirling_error(n * p)
            - stirling_error(n * (1 - p))
            - (LOG_2PI + np.log(n * p * (1 - p))) / 2
        )
        return saturated

    def log_tail(
        self, q: Array, mu: Array, nuisance: Nuisance, weights: Weights, upper: bool
    ) -> Array:
        k, trials = count_below(q, weights), 1.0 if weights is None else weights
        above = special.betainc(k + 1, trials - k, mu)
        below = special.betainc(trials - k, k + 1, 1 - mu)
        tail = log_probability(above, below) if upper else log_probability(below, above)
        return np.where((k < 0) | (k >= trials), log_tail_outside(k < 0, upper), tail)

    def sample(
        self, rng: np.random.RandomState, mu: Array, nuisance: Nuisance, weights: Weights
    ) -> Array:
        trials = 1 if weights is None else np.maximum(np.rint(weights), 1).astype(np.int64)
        return rng.binomial(trials, mu) / trials

    def kernel(self, link: Link) -> Kernel:
        if own := {"logit": _Logistic, "log": _LogBinomial}.get(link.name):
            return own(self, link)
        return _FromTails(self, link) if isinstance(link, TailLink) else Kernel(self, link)


class QuasiBinomial(Binomial):
    """The binomial's variance function times a dispersion, for any proportion."""

    name, kind = "quasibinomial", "quasi"

    @property
    def likelihood(self) -> Distribution:
        return Binomial()


def _is_binary(y: Array) -> bool:
    return not (y * (1 - y)).any()


def _negative_entropy(y: Array) -> Array:
    return xlogx(y) + xlogx(1 - y)


class _Logistic(Kernel):
    """The logit link.

    score = y - mu, written y (1 - mu) - (1 - y) mu to keep its digits in both tails
    information = mu (1 - mu)
    """

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        odds = finite_exp(eta)
        score = odds * (y - 1)
        score += y
        odds += 1
        score /= odds
        return score

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        odds = finite_exp(eta)
        complement = odds + 1
        np.divide(1, complement, out=complement)  # quicker than np.reciprocal
        score = odds * (y - 1)
        score += y
        score *= complement
        odds *= complement
        odds *= complement
        return score, odds

    def information(self, eta: Array, shape: Array, weights: Weights) -> Array:
        return self.link.slope(eta)

    def deviance(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        binary, deviance = _is_binary(y), eta * (1 - 2 * y)
        if binary and deviance.max(initial=0) < _NO_OVERFLOW:
            deviance = log1p(np.exp(deviance, out=deviance))
            deviance *= 2
            return deviance
        # log(1 + exp(eta)) - y eta = log(1 + exp(-|eta|)) + |eta| / 2 + (1/2 - y) eta
        work = np.abs(eta)
        deviance += work
        np.negative(work, out=work)
        work = log1p(np.exp(work, out=work))
        work *= 2
        deviance += work
        if not binary:
            deviance += 2 * _negative_entropy(y)
        return deviance


class _LogBinomial(Kernel):
    """The log link, in forms that keep their digits as mu nears 1.

    score = y - (1 - y) mu / (1 - mu), observed information = (1 - y) mu / (1 - mu)^2
    """

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        return y - (1 - y) / _odds_against(eta)

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        odds = 1 / _odds_against(eta)
        fall = (1 - y) * odds
        return y - fall, fall * (1 + odds)

    def misfit(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        misfit = np.log(-np.expm1(eta))
        misfit *= 2 * (y - 1)
        misfit -= 2 * y * eta
        return misfit + 2 * _negative_entropy(y)


def _odds_against(eta: Array) -> Array:
    """Return (1 - mu) / mu. In single precision, eta has already lost what expm1 would keep."""
    return np.exp(-eta) - 1 if eta.dtype == np.float32 else np.expm1(-eta)


@dataclass(frozen=True)
class _FromTails(Kernel):
    """The log-likelihood as y log mu + (1 - y) log(1 - mu), each term by itself."""

    link: TailLink

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        return self.derivatives(y, eta, shape, weights)[0]

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        if self.link.symmetric and _is_binary(y):
            slope, curvature = self.link.log_mean_slopes((2 * y - 1) * eta)
            return (2 * y - 1) * slope, curvature
        rise, rise_curvature = self.link.log_mean_slopes(eta)
        fall, fall_curvature = self.link.log_complement_slopes(eta)
        return y * rise - (1 - y) * fall, y * rise_curvature + (1 - y) * fall_curvature

    def information(self, eta: Array, shape: Array, weights: Weights) -> Array:
        return self.link.log_mean_slopes(eta)[0] * self.link.log_complement_slopes(eta)[0]

    def deviance(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        if self.link.symmetric and _is_binary(y):
            return -2 * self.link.log_mean((2 * y - 1) * eta)
        fitted = y * self.link.log_mean(eta) + (1 - y) * self.link.log_complement(eta)
        return 2 * (_negative_entropy(y) - fitted)
