"""Counts whose dispersion has a predictor, and the parts from which others are built."""

# ruff: noqa: D102 (the methods are documented on Joint)

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from selreport.arrays import Array
from selreport.families.distribution import Kind, Nuisance, Weights
from selreport.families.joint import (
    DISPERSION,
    MEAN,
    POSITIVE_RANGE,
    Eta,
    Expansion,
    Joint,
    Part,
    Training,
    positive,
    straight_beyond,
    too_dispersed,
)
from selreport.families.log_gamma import log_rising, rising_slopes
from selreport.families.negbin import NegativeBinomial
from selreport.families.poisson import check_counts
from selreport.families.special import log1p

_PLAIN_LOG_FROM = 0.01  # x, from which log(1 + x) keeps 14 digits
_MOST_ETA = 200.0  # beyond, a mean would overflow in products, though its row may be an extra zero
_VANISHED = 5e-3  # the share of the variance that is beyond the Poisson's


class Counts(Joint):
    """A gamma mixture of Poissons, with variance mu + alpha mu^2 in each row."""

    kind: ClassVar[Kind] = "discrete"

    @abstractmethod
    def alpha(self, eta: Eta) -> Array:
        """Return each row's alpha."""

    @property
    def parts(self) -> tuple[Part, ...]:
        return MEAN, DISPERSION

    def expand_zero(self, eta: Eta) -> Expansion:
        """Do as `expand` does, for a count of zero."""
        return self.expand(np.zeros(1), eta, None)

    def with_zero(self, y: Array, eta: Eta, density: bool) -> tuple[Expansion, Expansion]:
        """Return `expand`, or else `derivatives`, and `expand_zero`, which may share work."""
        return (self.expand if density else self.derivatives)(y, eta, None), self.expand_zero(eta)

    def check(self, y: Array, weights: Weights, column: str) -> None:
        check_counts(self, y, weights, column)

    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        mu = np.exp(eta[0])
        return mu, mu * (1 + self.alpha(eta) * mu)

    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        nuisance = Nuisance(shape=self.alpha(eta))
        return NegativeBinomial().log_tail(q, np.exp(eta[0]), nuisance, None, upper)

    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        return NegativeBinomial().sample(rng, np.exp(eta[0]), Nuisance(shape=self.alpha(eta)), None)

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        mean = training.average(y) + 1e-3
        eta = training.regress(np.log((y + mean) / 2))
        eta += np.log(mean / training.average(np.exp(eta)))
        if len(self.parts) == 1:
            return [eta]
        mu, unit = self.moments([eta, np.zeros((1, 1))], None)
        excess = training.average((y - mu) ** 2 - mu) / training.average(unit - mu)
        return [eta, np.log(np.fmax(excess, 0.1 * mean / training.average(unit - mu)))]

    def bounded(self, eta: Eta, least: float) -> list[Array]:
        return [np.maximum(eta[0], np.log(least)), *eta[1:]]

    def limits(self, eta: Eta) -> dict[str, tuple[Array, str]]:
        vanished = self.alpha(eta) * np.exp(eta[0]) < _VANISHED
        meaning = "The dispersion alpha is 0: the counts vary no more than a Poisson's"
        return {"dispersion": (vanished, meaning)} if len(eta) > 1 else {}


class PoissonCounts(Counts):
    """Variance mu."""

    name = "poisson"

    @property
    def parts(self) -> tuple[Part, ...]:
        return (MEAN,)

    def alpha(self, eta: Eta) -> Array:
        return np.zeros((1, 1))

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        mu = np.exp(np.minimum(eta[0], _MOST_ETA))
        yield y * eta[0] - mu - gammaln(y + 1)
        yield [y - mu]
        yield {(0, 0): mu}


class Negbin2(Counts):
    """Variance mu + alpha mu^2."""

    name = "negbin"

    def alpha(self, eta: Eta) -> Array:
        return positive(eta[1])

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        return straight_beyond(_Mixture(eta).expand(y), 1, too_dispersed(eta))

    def derivatives(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        return _Mixture(eta).derivatives(y)

    def expand_zero(self, eta: Eta) -> Expansion:
        return _Mixture(eta).expand_zero()

    def with_zero(self, y: Array, eta: Eta, density: bool) -> tuple[Expansion, Expansion]:
        shared = _Mixture(eta)
        return shared.expand(y) if density else shared.derivatives(y), shared.expand_zero()


class _Mixture:
    """The terms of `Negbin2` that are the same for any count, and hold all its exp and log."""

    def __init__(self, eta: Eta) -> None:
        held = np.minimum(eta[0], _MOST_ETA)
        self.eta, self.mu, self.alpha = eta[0], np.exp(held), positive(eta[1])
        self.excess = self.alpha * self.mu
        self.ratio = 1 + self.excess
        is_large = self.excess.min(initial=1) > _PLAIN_LOG_FROM
        self.log_ratio = np.log(self.ratio) if is_large else log1p(self.excess)
        self.log_ratio += eta[0] - held
        self.log_zero = self.log_ratio * (-1 / self.alpha)

    def expand(self, y: Array) -> Expansion:
        rising = log_rising(self.alpha, y)
        yield y * (self.eta - self.log_ratio) + self.log_zero + rising - gammaln(y + 1)
        yield from self.derivatives(y)

    def derivatives(self, y: Array) -> Expansion:
        rising, shrink = rising_slopes(self.alpha, y), 1 / self.ratio
        score, share, shrunk = (y - self.mu) * shrink, self.excess * shrink, self.mu * shrink
        gap = self.log_zero + shrunk
        yield [score, next(rising) - gap - y * share]
        cross = score * share
        yield {(0, 0): shrunk + cross, (0, 1): cross, (1, 1): cross - gap - next(rising)}

    def expand_zero(self) -> Expansion:
        yield self.log_zero
        shrink = 1 / self.ratio
        score = -self.mu * shrink
        yield [score, gap := score - self.log_zero]
        cross = score * self.excess * shrink
        yield {(0, 0): cross - score, (0, 1): cross, (1, 1): gap + cross}


class Negbin1(Counts):
    """Variance mu (1 + alpha): the quasi-Poisson's, with a likelihood."""

    name = "negbin1"

    def alpha(self, eta: Eta) -> Array:
        return self._parameters(eta)[2]

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        held = np.maximum(eta[0], np.log(positive(eta[1]) / POSITIVE_RANGE[1]))  # as `by_row` is
        expansion = straight_beyond(self._expand(y, [held, eta[1]]), 0, eta[0] - held)
        return straight_beyond(expansion, 1, too_dispersed(eta))

    def _expand(self, y: Array, eta: Eta) -> Expansion:
        mu, alpha, by_row = self._parameters(eta)
        log_ratio, rising = log1p(alpha), log_rising(by_row, y)
        yield rising + y * (eta[0] - log_ratio) - mu * (log_ratio / alpha) - gammaln(y + 1)
        yield from self._slopes(y, mu, alpha, by_row)

    def derivatives(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        return self._slopes(y, *self._parameters(eta))

    def _parameters(self, eta: Eta) -> tuple[Array, Array, Array]:
        """Return mu, this family's alpha, and each row's, which then needs no exp of its own."""
        mu, alpha = np.exp(eta[0]), positive(eta[1])
        return mu, alpha, (alpha / mu).clip(*POSITIVE_RANGE)

    def _slopes(self, y: Array, mu: Array, alpha: Array, by_row: Array) -> Expansion:
        share, rate, rising = alpha / (1 + alpha), log1p(alpha) / alpha, rising_slopes(by_row, y)
        first, minus_log_zero, slope = next(rising), mu * rate, mu * (1 - share - rate)
        yield [y - first - minus_log_zero, first - y * share - slope]
        second = next(rising)
        cross = second + slope
        yield {
            (0, 0): minus_log_zero - second,
            (0, 1): cross,
            (1, 1): (y - mu) * (share * (1 - share)) - cross,
        }
