"""Successes in trials whose chance varies from row to row; the weights are the trials."""

# ruff: noqa: D102 (the methods are documented on Joint)

import numpy as np
from scipy.special import gammaln

from selreport.arrays import Array
from selreport.errors import DataError
from selreport.families.beta import Beta, inside
from selreport.families.binomial import Binomial
from selreport.families.distribution import Distribution, Weights, count_below
from selreport.families.joint import Eta, Expansion, Training, positive
from selreport.families.log_gamma import log_rising, rising_slopes

_SUMMED_UP_TO = 2000  # trials; beyond, a tail is that of the beta with the same variance
_VANISHED = np.log(1e-3)


class BetaBinomial(Beta):
    """A binomial whose chance is beta, so that two trials have the correlation phi / (1 + phi)."""

    name, kind = "beta_binomial", "discrete"

    @property
    def likelihood(self) -> Distribution:
        """The binomial, whose kind of response it has."""
        return Binomial()

    def check(self, y: Array, weights: Weights, column: str) -> None:
        if weights is None:
            raise DataError(
                f"The beta_binomial family needs the trials behind {column!r}. Write "
                "cbind(successes, failures), or use family='binomial' or 'beta'."
            )
        Binomial().check(y, weights, column)

    def _density(self, y: Array, eta: Eta, weights: Weights) -> Array:
        assert weights is not None
        n, mu, phi = np.rint(weights), self.mean(eta), positive(eta[1])
        k, rest = np.rint(y * n), 1 - mu
        choose = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        rising = log_rising(phi / mu, k) + log_rising(phi / rest, n - k) - log_rising(phi, n)
        return choose + k * np.log(mu) + (n - k) * np.log(rest) + rising

    def _slopes(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        assert weights is not None
        curve = self.link.expand(eta[0])
        n, mu, phi = np.rint(weights), inside(next(curve)), positive(eta[1])
        k, rest = np.rint(y * n), 1 - mu
        wins, losses = rising_slopes(phi / mu, k), rising_slopes(phi / rest, n - k)
        both = rising_slopes(phi, n)
        first, second, slope = next(wins), next(losses), next(curve)
        up, down = slope / mu, slope / rest
        in_mu = (k - first) / mu - (n - k - second) / rest
        yield [in_mu * slope, first + second - next(both)]
        bend, other = next(wins), next(losses)
        own = (k - first - bend) * up * up + (n - k - second - other) * down * down
        yield {
            (0, 0): own - in_mu * next(curve),
            (0, 1): bend * up - other * down,
            (1, 1): next(both) - bend - other,
        }

    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        mu, between = super().moments(eta, None)
        return mu, between + (mu * (1 - mu) - between) / (1 if weights is None else weights)

    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        assert weights is not None
        n, (a, b) = np.rint(weights), self.shapes(eta)
        k, mu = count_below(q, n), self.mean(eta)
        log_mass, mass = next(self.expand(0 * n, eta, n)), np.zeros(np.broadcast(a, k).shape)
        for j in range(int(n.max(initial=0, where=n <= _SUMMED_UP_TO)) + 1):
            mass += np.where((j <= n) & ((j > k) == upper), np.exp(log_mass), 0)
            log_mass = log_mass + np.log((n - j) * (a + j) / ((j + 1) * (b + (n - j - 1))))
        share = self.moments(eta, n)[1] / (mu * (1 - mu))
        smooth = super().tail((k + 0.5) / n, [eta[0], np.log(share / (1 - share))], None, upper)
        return np.where(n <= _SUMMED_UP_TO, np.log(mass.clip(max=1)), smooth)

    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        assert weights is not None
        return (
            rng.binomial(np.rint(weights).astype(np.int64), super().draw(rng, eta, None)) / weights
        )

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        assert weights is not None
        mean = training.average(y).clip(1e-6, 1 - 1e-6)
        eta = training.regress(self.link.link((y * weights + 2 * mean) / (weights + 2)))
        mu, least = self.mean([eta]), 0.1 / training.average(weights)
        excess = training.average((y - mu) ** 2 / (mu * (1 - mu)) - 1 / weights)
        return [eta, np.log(np.clip(excess, least, 2))]

    def bounded(self, eta: Eta, least: float) -> list[Array]:
        ends = self.link.link(np.array([least, 1 - least]))
        return [np.clip(eta[0], *ends), np.minimum(eta[1], -np.log(least))]

    def limits(self, eta: Eta) -> dict[str, tuple[Array, str]]:
        meaning = "The dispersion is 0: the successes vary no more than a binomial's"
        return {"dispersion": (eta[1] < _VANISHED, meaning)}
