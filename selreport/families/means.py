"""Predictions that are a mean and nothing more, and the one deviance that scores them all."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Array
from selreport.families.distribution import Nuisance, weigh
from selreport.families.likelihood import Distributions, Likelihood
from selreport.families.predictive import Observations, Predictive

_STEPS = 50  # a log takes one; a root takes a few, unless the mean is next to its least
_SETTLED = 1e-10  # of the mean


@dataclass(frozen=True, eq=False)
class FamilyDeviance:
    """A family's deviance with its shape held fixed, as deviances of two shapes don't compare."""

    likelihood: Likelihood
    nuisance: Nuisance

    def deviance(self, predictive: Predictive) -> Array:
        """Return the weight times the unit deviance, which is infinite for an impossible mean."""
        rows, distribution = predictive.rows, self.likelihood.family.distribution
        if isinstance(predictive, Distributions):
            mu = predictive.own_mean
        else:
            mu = self._own_mean(predictive.mean, rows)
        low, high = distribution.mean_range
        unit = distribution.deviance(rows.y, mu, self.nuisance.shape, rows.weights)
        unit = np.where((mu < low) | (mu > high) | np.isnan(unit), np.inf, unit)
        return weigh(np.where(np.clip(mu, low, high) == rows.y, 0, unit), rows.weights)

    def _own_mean(self, mean: Array, rows: Observations) -> Array:
        """Return the mean of the family's own response, such as log y, that gives y this mean.

        For a log-normal that is log(mean) - variance / 2. Where none does, it is the nearest found.
        """
        scale, family = self.likelihood.scale, self.likelihood.family
        if scale is None:
            return mean
        target = scale.curve.values(mean)  # NaN outside the transform's domain
        if not self.likelihood.has_mean:
            return target

        def gap(mu: Array) -> Array:
            eta = family.link.link(mu)
            implied = scale.mean(family, eta, self.nuisance, rows.weights)
            return target - scale.curve.values(implied)

        mu, step = target, gap(target)
        for _ in range(_STEPS):
            after = gap(mu + step)
            closer = (np.abs(after) < np.abs(step)) & (np.abs(step) > _SETTLED * np.abs(mu))
            if not closer.any():
                break
            mu, step = np.where(closer, mu + step, mu), np.where(closer, after, step)
        return mu


@dataclass(frozen=True, eq=False)
class Means(Predictive):
    """The (R, m) means of fits that have no likelihood of their own."""

    scorer: FamilyDeviance
    rows: Observations
    values: Array

    @property
    def mean(self) -> Array:
        """The mean response, on the comparison's scale."""
        return self.values

    def deviance(self) -> Array:
        """Return each response's weight times its unit deviance."""
        return self.scorer.deviance(self)
