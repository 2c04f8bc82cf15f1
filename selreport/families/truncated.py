"""Counts that can't be zero."""

# ruff: noqa: D102 (the methods are documented on Joint)

from typing import ClassVar

import numpy as np

from selreport.arrays import Array
from selreport.families.counts import Counts, Negbin2, PoissonCounts
from selreport.families.distribution import Kind, Weights
from selreport.families.joint import Eta, Expansion, Joint, Part, Training
from selreport.families.poisson import check_counts
from selreport.families.special import expm1, log1mexp
from selreport.families.support import refuse

_LEAST_ETA = -200.0  # where a count of 1 is certain, whatever alpha, and nothing underflows


class Truncated(Joint):
    """A count, given that it is positive. The predictors are those of the count itself."""

    kind: ClassVar[Kind] = "discrete"
    base: ClassVar[Counts]
    link_gives_mean = False

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.base.parts

    @property
    def is_truncated(self) -> bool:
        return True

    def check(self, y: Array, weights: Weights, column: str) -> None:
        check_counts(self, y, weights, column)
        problem = f"The {self.name} family needs counts from 1 up, but {column!r} has others"
        refuse(y == 0, y, problem, f"Use family='hurdle_{self.base.name}', which models the zeros.")

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        return self._expand(y, eta, density=True)

    def derivatives(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        return self._expand(y, eta, density=False)

    def _expand(self, y: Array, eta: Eta, density: bool) -> Expansion:
        held = np.maximum(eta[0], _LEAST_ETA)  # below, the density goes on straight
        count, zero = self.base.with_zero(y, [held, *eta[1:]], density)
        chance = -expm1(next(zero))  # of a positive count
        if density:
            yield next(count) - np.log(chance) + (y - 1) * (eta[0] - held)
        odds, slopes = (1 - chance) / chance, next(zero)
        pulls = [odds * slope for slope in slopes]
        yield [score + pull for score, pull in zip(next(count), pulls, strict=True)]
        bends, slopes = next(zero), [slope / chance for slope in slopes]
        yield {
            (j, k): own + odds * bends[j, k] - pulls[j] * slopes[k]
            for (j, k), own in next(count).items()
        }

    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        held = [np.maximum(eta[0], _LEAST_ETA), *eta[1:]]
        mu, variance = self.base.moments(held, None)
        mean = mu / -np.expm1(next(self.base.expand_zero(held)))
        mean = np.where(eta[0] == -np.inf, 0, mean)  # no exposure, no events
        return mean, mean * np.maximum(variance / mu + mu - mean, 0)

    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        q, zero = np.maximum(q, 0), next(self.base.expand_zero(eta))
        above = np.where(
            q < 1, 0, np.minimum(self.base.tail(q, eta, None, True) - log1mexp(zero), 0)
        )
        if upper:
            return above
        below = self.base.tail(q, eta, None, False)
        small = below + log1mexp(np.minimum(zero - below, 0)) - log1mexp(zero)
        return np.where((below < -1) & (q >= 1), small, log1mexp(above))

    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        # By bisection on the tail, as drawing until a count is positive may never end.
        level = np.log(rng.random_sample(eta[0].shape))
        low, high = np.zeros(level.shape), np.ones(level.shape)
        while (short := self.tail(high, eta, None, True) > level).any():
            low, high = np.where(short, high, low), np.where(short, 2 * high, high)
        for _ in range(int(np.log2(high.max()))):
            short = self.tail(middle := (low + high) // 2, eta, None, True) > level
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return high

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        return self.base.start(y - 1 / y, None, training)  # about the mean that gives a mean of y

    def bounded(self, eta: Eta, least: float) -> list[Array]:
        # A count of 2 has about mu (1 + alpha) / 2 of the probability, however small mu is.
        return [np.maximum(eta[0], np.log(least / (1 + self.base.alpha(eta)))), *eta[1:]]

    def limits(self, eta: Eta) -> dict[str, tuple[Array, str]]:
        return self.base.limits(eta)


class TruncatedPoisson(Truncated):
    """A Poisson count, given that it is positive."""

    name, base = "truncated_poisson", PoissonCounts()


class TruncatedNegbin(Truncated):
    """A negative binomial count, given that it is positive."""

    name, base = "truncated_negbin", Negbin2()
