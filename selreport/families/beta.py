"""The beta distribution of a proportion that has no number of trials."""

# ruff: noqa: D102 (the methods are documented on Joint)

from functools import cached_property
from typing import ClassVar, cast

import numpy as np
from scipy.special import betainc

from selreport.arrays import Array
from selreport.families.distribution import Kind, Weights, weigh
from selreport.families.joint import (
    DISPERSION,
    MEAN,
    Eta,
    Expansion,
    Joint,
    Part,
    Training,
    positive,
    straight_beyond,
    too_dispersed,
)
from selreport.families.links import TailLink
from selreport.families.log_gamma import log_gamma, polygamma
from selreport.families.special import log_probability
from selreport.families.support import refuse

_ENDS = 1e-30, 1 - 1e-11  # of the mean, within which mu and 1 - mu keep enough digits


class Beta(Joint):
    """The shapes are mu / phi and (1 - mu) / phi, so the precision is 1 / phi.

    A row's weight divides phi.
    """

    name, mean_range, takes_weights = "beta", (0.0, 1.0), True
    kind: ClassVar[Kind] = "continuous"
    links = ("logit", "probit", "cloglog", "cauchit")

    @property
    def parts(self) -> tuple[Part, ...]:
        return MEAN, DISPERSION

    def mean(self, eta: Eta) -> Array:
        """Return the mean."""
        return inside(self.link.inverse(eta[0]))

    def shapes(
        self, eta: Eta, weights: Weights = None, mu: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the two shape parameters, given any mean that is already known."""
        mu = self.mean(eta) if mu is None else inside(mu)
        precision = weigh(positive(-eta[1]), weights)
        return mu * precision, (1 - mu) * precision

    def check(self, y: Array, weights: Weights, column: str) -> None:
        problem = f"The beta family needs a response strictly between 0 and 1, but {column!r} has"
        remedy = "Divide percentages by 100, or use family='gamma' for amounts."
        refuse(~((y >= 0) & (y <= 1)), y, f"{problem} other values", remedy)
        remedy = (
            "Use family='hurdle_beta', which gives them a probability, or 'quasibinomial'; for "
            "counts, write cbind(successes, failures) with family='beta_binomial'."
        )
        refuse((y == 0) | (y == 1), y, f"{problem} an exact 0 or 1", remedy)

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        return straight_beyond(self._expand(y, eta, weights), 1, too_dispersed(eta))

    def _expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        if not self._is_beyond(eta[0]):
            yield self._density(y, eta, weights)
            yield from self._slopes(y, eta, weights)
            return
        # Beyond the ends, the density is a whole power of the smaller of mu and 1 - mu.
        held = [eta[0].clip(*self._ends), *eta[1:]]
        (score, spread), curvature = self._slopes(y, held, weights)
        (start, rate, _), (here, slope, bend) = self._log_tail(held[0]), self._log_tail(eta[0])
        power = np.where(eta[0] == held[0], 0, np.rint(score / rate))
        beyond = power != 0
        yield self._density(y, held, weights) + np.where(beyond, power * (here - start), 0)
        yield [np.where(beyond, power * slope, score), spread]
        yield {**curvature, (0, 0): np.where(beyond, power * bend, curvature[0, 0])}

    def derivatives(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        return (super().derivatives if self._is_beyond(eta[0]) else self._slopes)(y, eta, weights)

    def _is_beyond(self, eta: Array) -> bool:
        return bool(((eta < self._ends[0]) | (eta > self._ends[1])).any())

    @cached_property
    def _ends(self) -> Array:
        return self.link.link(np.array(_ENDS))

    def _log_tail(self, eta: Array) -> Array:
        """Return log mu for a negative eta, or else log(1 - mu), its slope, and minus its bend."""
        link = cast(TailLink, self.link)
        fall, bend = link.log_complement_slopes(eta)
        lower = link.log_mean(eta), *link.log_mean_slopes(eta)
        return np.where(eta < 0, lower, (link.log_complement(eta), -fall, bend))

    def _density(self, y: Array, eta: Eta, weights: Weights) -> Array:
        (a, b), total = self.shapes(eta, weights), weigh(positive(-eta[1]), weights)
        log_beta = log_gamma(a) + log_gamma(b) - log_gamma(total)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - log_beta

    def _slopes(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        curve, total = self.link.expand(eta[0]), weigh(positive(-eta[1]), weights)
        a, b = self.shapes(eta, weights, next(curve))
        of_a, of_b, of_total = polygamma(a), polygamma(b), polygamma(total)
        in_a, in_b = np.log(y) - next(of_a), np.log1p(-y) - next(of_b)
        gain = next(curve) * total
        gap, spread = in_a - in_b, -total * next(of_total) - a * in_a - b * in_b
        yield [gap * gain, spread]
        first, second = next(of_a), next(of_b)
        yield {
            (0, 0): gain * gain * (first + second) - gap * total * next(curve),
            (0, 1): gain * (gap - a * first + b * second),
            (1, 1): spread - total**2 * next(of_total) + a * a * first + b * b * second,
        }

    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        mu = self.mean(eta)
        return mu, mu * (1 - mu) / (1 + weigh(positive(-eta[1]), weights))

    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        (a, b), q = self.shapes(eta, weights), np.clip(q, 0, 1)
        below, above = betainc(a, b, q), betainc(b, a, 1 - q)
        return log_probability(above, below) if upper else log_probability(below, above)

    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        return rng.beta(*self.shapes(eta, weights))

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        eta = training.regress(self.link.link(0.9 * y + 0.1 * training.average(y).clip(0.01, 0.99)))
        mu = self.mean([eta])
        share = training.average(weigh((y - mu) ** 2, weights)) / training.average(mu * (1 - mu))
        return [eta, np.log(share / (1 - share.clip(max=0.9)))]


def inside(mu: Array) -> Array:
    """Hold a mean short of where rounding makes it 0 or 1."""
    return mu.clip(_ENDS[0], 1 - 1e-16)
