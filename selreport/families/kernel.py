"""How a distribution combines with a link."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from selreport.arrays import Array
from selreport.families.links import Link

if TYPE_CHECKING:
    from selreport.families.distribution import Distribution, Weights


@dataclass(frozen=True)
class Kernel:
    """The per-row functions of eta for one distribution and link, by the chain rule.

    Subclasses give shorter forms. All are at dispersion 1, and are not yet multiplied by the
    weights. `eta` has the shape and type of the results, which are new arrays.
    """

    distribution: Distribution
    link: Link

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        """Return d loglik / d eta = (y - mu) mu' / V(mu)."""
        mu = self.link.inverse(eta)
        return (y - mu) * (self.link.slope(eta) / self.distribution.variance(mu, shape, weights))

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        """Return the score and the observed information, which is minus the score's slope."""
        mu, slope = self.link.inverse(eta), self.link.slope(eta)
        variance = self.distribution.variance(mu, shape, weights)
        gain = slope / variance
        variance_slope = self.distribution.variance_slope(mu, shape, weights)
        gain_slope = self.link.bend(eta) / variance - gain**2 * variance_slope
        residual = y - mu
        return residual * gain, slope * gain - residual * gain_slope

    def information(self, eta: Array, shape: Array, weights: Weights) -> Array:
        """Return the expected information, mu'^2 / V(mu)."""
        slope = self.link.slope(eta)
        return slope * (slope / self.distribution.variance(self.link.inverse(eta), shape, weights))

    def deviance(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        """Return the unit deviance."""
        return self.distribution.deviance(y, self.link.inverse(eta), shape, weights)

    def misfit(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        """Return the unit deviance, less any term in y alone that could swamp the rest."""
        return self.deviance(y, eta, shape, weights)
