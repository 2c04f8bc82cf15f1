"""The plain continuous families, with a predictor for the log of the dispersion."""

# ruff: noqa: D102 (the methods are documented on Joint)

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from selreport.arrays import Array
from selreport.families.distribution import Distribution, Kind, Nuisance, Weights
from selreport.families.family import Family
from selreport.families.gamma import Gamma
from selreport.families.gaussian import Gaussian
from selreport.families.inverse_gaussian import InverseGaussian
from selreport.families.joint import DISPERSION, MEAN, Eta, Expansion, Joint, Part, Training
from selreport.families.links import LINKS, Link
from selreport.families.tweedie import Tweedie

_STEP = 1e-4  # in the log of the dispersion; it leaves errors of 1e-9 in a central difference


class Dispersed(Joint):
    """The log density is log_saturated(phi) - w deviance / (2 phi)."""

    kind: ClassVar[Kind] = "continuous"
    takes_weights = True
    plain: ClassVar[type[Distribution]]

    @cached_property
    def family(self) -> Family:
        """The family with a constant dispersion."""
        shape = [] if self.fixed_shape is None else [self.fixed_shape]
        return Family(self.plain(*shape), self.link)

    def nuisance(self, log_dispersion: Array) -> Nuisance:
        """Return the plain family's parameters."""
        return Nuisance(np.exp(log_dispersion), self.initial_shape)

    def normaliser(self, y: Array, log_dispersion: Array, weights: Weights) -> Expansion:
        """Yield the saturated log density, and its two derivatives in the log dispersion."""
        saturated = self.family.distribution.log_saturated
        yield (here := saturated(y, self.nuisance(log_dispersion), weights))
        up, down = (
            saturated(y, self.nuisance(log_dispersion + h), weights) for h in (_STEP, -_STEP)
        )
        yield (up - down) / (2 * _STEP)
        yield (up + down - 2 * here) / _STEP**2

    @property
    def parts(self) -> tuple[Part, ...]:
        return MEAN, DISPERSION

    def check(self, y: Array, weights: Weights, column: str) -> None:
        self.family.distribution.check(y, weights, column)

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        given, precision = (y, eta[0], self.initial_shape, weights), np.exp(-eta[1])
        misfit = self.family.deviance(*given) * (precision / 2)
        normaliser = self.normaliser(y, eta[1], weights)
        yield next(normaliser) - misfit
        score, curvature = (each * precision for each in self.family.derivatives(*given))
        yield [score, misfit + next(normaliser)]
        yield {(0, 0): curvature, (0, 1): score, (1, 1): misfit - next(normaliser)}

    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        mu = self.link.inverse(eta[0])
        variance = np.exp(eta[1]) * self.family.distribution.variance(mu, self.initial_shape)
        return mu, variance if weights is None else variance / weights

    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        mu, nuisance = self.link.inverse(eta[0]), self.nuisance(eta[1])
        return self.family.distribution.log_tail(q, mu, nuisance, weights, upper)

    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        mu, nuisance = self.link.inverse(eta[0]), self.nuisance(eta[1])
        return self.family.distribution.sample(rng, mu, nuisance, weights)

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        mean = training.average(y)
        eta = training.regress(self.link.link((y + mean) / 2))
        if self.family.is_least_squares:
            eta = training.regress(y + 0 * mean)
        deviance = training.average(self.family.deviance(y, eta, self.initial_shape, weights))
        if not np.isfinite(deviance).all():  # some mean is out of range, which a constant is not
            eta = np.where(np.isfinite(deviance), eta, self.link.link(mean))
            deviance = training.average(self.family.deviance(y, eta, self.initial_shape, weights))
        return [eta, np.log(deviance)]


class DispersedGaussian(Dispersed):
    """The dispersion is the variance."""

    name, plain, links, mean_range = "gaussian", Gaussian, Gaussian.links, Gaussian.mean_range


class DispersedGamma(Dispersed):
    """The dispersion is the squared coefficient of variation."""

    name, plain, links = "gamma", Gamma, Gamma.links


class DispersedInverseGaussian(Dispersed):
    """The variance is the dispersion times mu^3."""

    name, plain, links = "inverse_gaussian", InverseGaussian, InverseGaussian.links


@dataclass(frozen=True)
class DispersedTweedie(Dispersed):
    """The variance is the dispersion times mu^power, for a fixed power."""

    power: float = 1.5

    name, kind, plain, links, shape_name = "tweedie", "mixed", Tweedie, Tweedie.links, "power"


@dataclass(frozen=True)
class LogNormal(DispersedGaussian):
    """An amount whose log is Gaussian, as the positive part of a hurdle."""

    link: Link = LINKS["identity"]

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        of_log = super().expand(np.log(y), eta, weights)
        yield next(of_log) - np.log(y)
        yield from of_log

    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        centre, spread = super().moments(eta, weights)
        mean = np.exp(centre + spread / 2)
        return mean, mean**2 * np.expm1(spread)

    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        return super().tail(np.log(q), eta, weights, upper)

    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        return np.exp(super().draw(rng, eta, weights))

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        return super().start(np.log(y), weights, training)
