"""The distributions that a fit with several linear predictors gives to some rows."""

# ruff: noqa: D102 (the methods are documented on Distributions)

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.families.categorical import Categorical
from selreport.families.dispersed import Dispersed
from selreport.families.hurdle import HurdleLogNormal
from selreport.families.joint import Eta, Joint
from selreport.families.likelihood import Distributions, Likelihood
from selreport.families.predictive import Observations


@dataclass(frozen=True, eq=False)
class JointDistributions(Distributions):
    """`eta` is the first predictor, and `further` has the others, each (R, m) or (R, 1)."""

    further: tuple[Array, ...]

    @classmethod
    def of(cls, likelihood: Likelihood, rows: Observations, eta: Eta) -> "JointDistributions":
        """Return the distributions at some predictors."""
        # Any shape and dispersion are among the predictors, so those fields hold placeholders.
        return cls(likelihood, rows, eta[0], 0.0, float, tuple(eta[1:]))

    @property
    def joint(self) -> Joint:
        """The distribution."""
        assert isinstance(self.family.distribution, Joint)
        return self.family.distribution

    @property
    def predictors(self) -> list[Array]:
        """All the linear predictors."""
        return [self.eta, *self.further]

    def __getitem__(self, rows: Any) -> "JointDistributions":
        further = (each[..., rows] if each.shape[-1] > 1 else each for each in self.further)
        return self.of(self.likelihood, self.rows[rows], [self.eta[..., rows], *further])

    def of_fit(self, fit: int) -> "JointDistributions":
        return self.of(self.likelihood, self.rows, [x[fit : fit + 1] for x in self.predictors])

    @cached_property
    def own_mean(self) -> Array:
        return self._moments[0]

    @property
    def mean(self) -> Array:
        if (scale := self.likelihood.scale) is None:
            return self.own_mean
        if scale.is_affine:
            return scale.back(self.own_mean)
        joint = self.joint
        assert isinstance(joint, Dispersed)  # as no other has a mean
        return scale.mean(
            joint.family, self.eta, joint.nuisance(self.further[0]), self.rows.weights
        )

    @property
    def expected(self) -> Array:
        if isinstance(self.joint, Categorical):
            return self.joint.probabilities(self.predictors)
        return self.mean[None]

    def parts(self) -> dict[str, Array]:
        """Return each part on its own scale: a mean, a probability, a dispersion or a shape."""
        inverse = {"mean": self.family.link.inverse, "zero": lambda x: 1 / (1 + np.exp(-x))}
        found = {
            part.name: np.broadcast_to(inverse.get(part.role, np.exp)(eta), self.eta.shape)
            for part, eta in zip(self.joint.parts, self.predictors, strict=True)
        }
        if isinstance(self.joint, HurdleLogNormal):  # the mean, where the link gives the median
            found["amount"] = self.joint.base.moments(self.predictors[:-1], None)[0]
        return found

    def mean_within(self, half: Array) -> tuple[Array, Array]:
        centre = self.family.link.link(self.own_mean)
        return Distributions.mean_within(replace(self, eta=centre), half)

    def variance(self) -> Array:
        return self._moments[1]

    def own_log_density(self) -> Array:
        # What all rows share, as where one prediction meets many responses, is worked out once.
        eta = [each if each.strides[-1] else each[..., :1] for each in self.predictors]
        density = next(self.joint.expand(self.rows.y, eta, self.rows.weights))
        return np.asarray(density)

    def outside(self) -> Array | None:
        if not isinstance(joint := self.joint, Dispersed) or joint.family.unbounded:
            return None
        return ~joint.family.valid(self.eta)

    def log_tail(self, q: Array, upper: bool) -> Array:
        return self.joint.tail(q, self.predictors, self.rows.weights, upper)

    def sample(self, rng: np.random.RandomState) -> Array:
        eta = [each[0] for each in np.broadcast_arrays(*self.predictors)]
        return np.asarray(self.joint.draw(rng, eta, self.rows.weights), dtype=float)

    def paired(self, source: Distributions, rows: Array) -> "JointDistributions":
        assert isinstance(source, JointDistributions)
        further = tuple(x[0, rows] if x.shape[-1] > 1 else x for x in source.further)
        eta = super().paired(source, rows).eta
        if self.rows.offset is None and rows.shape[-1] == 1:
            eta = np.broadcast_to(eta[..., :1], eta.shape)
        return replace(self, eta=eta, further=further)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return self.joint.moments(self.predictors, self.rows.weights)

    def _log_probability(self, first: Array, last: Array) -> Array:
        ends = self.likelihood.interval(first, last)
        return self.joint.between(*ends, self.predictors, self.rows.weights)
