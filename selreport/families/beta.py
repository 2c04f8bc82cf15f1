"""The beta distribution of a proportion that has no number of trials."""

# ruff: noqa: D102 (the methods are documented on Joint)

from typing import ClassVar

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
)
from selreport.families.log_gamma import log_gamma, polygamma
from selreport.families.special import log_probability
from selreport.families.support import refuse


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
        (a, b), total = self.shapes(eta, weights), weigh(positive(-eta[1]), weights)
        log_beta = log_gamma(a) + log_gamma(b) - log_gamma(total)
        yield (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - log_beta
        yield from self.derivatives(y, eta, weights)

    def derivatives(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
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
    return mu.clip(1e-30, 1 - 1e-16)
