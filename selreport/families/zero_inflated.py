"""Counts with extra zeros: a zero may be an extra one, or the count's own."""

# ruff: noqa: D102 (the methods are documented on Joint)

from typing import ClassVar

import numpy as np
from scipy.special import logit

from selreport.arrays import Array
from selreport.families.counts import Counts, Negbin2, PoissonCounts
from selreport.families.distribution import Kind, Weights
from selreport.families.joint import Eta, Expansion, Training, logistic
from selreport.families.zeros import WithZeros

_SURE = 500.0  # log odds that a zero is an extra one, beyond which nothing changes


class ZeroInflated(WithZeros):
    """P(0) = p + (1 - p) f(0), and P(y) = (1 - p) f(y)."""

    kind: ClassVar[Kind] = "discrete"
    base: ClassVar[Counts]
    one_peak = False

    def _with_zeros(self, y: Array, eta: Eta, weights: Weights, density: bool) -> Expansion:
        last, zero = len(eta) - 1, (y == 0) * 1.0
        count = self.base.expand(y, eta[:-1], None) if y.any() else self.base.expand_zero(eta[:-1])
        own, (p, rest, beyond) = next(count), logistic(eta[-1])
        log_odds = eta[-1] - own
        if not log_odds.max(initial=0) < _SURE:
            own = np.where(zero, np.maximum(own, eta[-1] - _SURE), own)
            log_odds = np.minimum(log_odds, _SURE)
        odds = np.exp(log_odds) * zero
        total = 1 + odds
        if density:
            yield own + (np.log(total * rest) - beyond)
        counted, slopes = 1 / total, next(count)  # the chance that the count gave this y
        extra, scores = odds * counted, [counted * slope for slope in slopes]
        yield [*scores, extra - p]
        cross = [extra * score for score in scores]
        yield {
            **{(j, k): counted * c - cross[j] * slopes[k] for (j, k), c in next(count).items()},
            **{(j, last): each for j, each in enumerate(cross)},
            (last, last): p * rest - extra * counted,
        }

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        eta = self.base.start(y, None, training)
        expected = training.average(np.exp(-np.exp(eta[0])))
        observed = training.average(y == 0)
        extra = np.clip((observed - expected) / (1 - expected), observed / 4, 0.95).clip(0.01)
        eta[0] -= np.log1p(-extra)
        return [eta[0], *(each - 0.7 for each in eta[1:]), logit(extra)]

    def restarts(self, start: list[Array], y: Array, training: Training) -> list[list[Array]]:
        # The zeros are put down to the count's own spread, and then to inflation alone.
        (mean, *spread, zero), share = start, training.average(y == 0).clip(0.01, 0.99)
        logistic = logit(share) + ((y == 0) - share) / (share * (1 - share))  # one step, as in IRLS
        return [
            [mean, *(each + 1.25 for each in spread), zero - 2.5],
            [mean, *(each - 1.25 for each in spread), logistic],
        ]

    def bounded(self, eta: Eta, least: float) -> list[Array]:
        # The count can give a zero, so the chance of an extra one may be nil.
        return [*self.base.bounded(eta[:-1], least), np.minimum(eta[-1], -logit(least))]


class ZeroInflatedPoisson(ZeroInflated):
    """A Poisson count with extra zeros."""

    name, base = "zi_poisson", PoissonCounts()


class ZeroInflatedNegbin(ZeroInflated):
    """A negative binomial count with extra zeros."""

    name, base = "zi_negbin", Negbin2()
