"""Ordered categories, by the cumulative link model."""

# ruff: noqa: D102 (the methods are documented on Joint)

from functools import cached_property
from itertools import pairwise

import numpy as np

from selreport.arrays import Array
from selreport.families.categorical import Categorical
from selreport.families.distribution import Weights
from selreport.families.joint import MEAN, Eta, Expansion, Part

_FAR = 300.0  # stands for infinity, beyond the first and the last level


class Ordinal(Categorical):
    """link P(Y <= level) = threshold - eta, so a greater eta means a higher level."""

    name, links = "ordinal", ("logit", "probit", "cloglog")

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return MEAN, *(Part(f"{low}|{high}", "threshold") for low, high in pairwise(self.levels))

    @property
    def reading(self) -> str:
        return "A positive coefficient makes the higher levels more likely."

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        code, last = self.codes(y), len(eta) - 1
        low = np.where(code == 0, -_FAR, _pick(eta[1:], (code - 1).clip(0)) - eta[0])
        high = np.where(code == last, _FAR, _pick(eta[1:], code.clip(max=last - 1)) - eta[0])
        between = self._between(low, high)
        yield np.log(chance := next(between))
        down, up = (slope / chance for slope in next(between))
        at = [(code == level) * 1.0 for level in range(last + 1)]
        yield [down - up, *(up * under - down * over for under, over in pairwise(at))]
        at_low, at_high = (bend / chance for bend in next(between))
        of_low, of_high, both = down * down + at_low, up * up - at_high, up * down
        with_high, with_low = both - of_high, both - of_low
        curvature = {(0, 0): -with_high - with_low}
        for j, (under, over) in enumerate(pairwise(at), start=1):
            curvature[0, j] = with_high * under + with_low * over
            curvature[j, j] = of_high * under + of_low * over
            if j < last:
                curvature[j, j + 1] = both * -over
        yield curvature

    def probabilities(self, eta: Eta) -> Array:
        far = np.full(np.broadcast(*eta[:2]).shape, _FAR)
        ends = -far, *(threshold - eta[0] for threshold in eta[1:]), far
        return np.array([next(self._between(low, high)) for low, high in pairwise(ends)])

    def predictors(self, probabilities: Array) -> list[Array]:
        return [0 * probabilities[0], *self.link.link(probabilities.cumsum(axis=0)[:-1])]

    def _between(self, low: Array, high: Array) -> Expansion:
        """Yield F(high) - F(low), and then F's slopes at both ends, and its bends.

        The difference is taken in the tail where the two don't cancel.
        """
        link = self.link
        if link.name == "cloglog":
            yield np.fmax(np.exp(-np.exp(low)) * -np.expm1(np.exp(low) - np.exp(high)), 0)
            yield from ((each(low), each(high)) for each in (link.slope, link.bend))
            return
        side = np.copysign(1, -low)
        below, above = link.expand(side * low), link.expand(side * high)
        yield np.fmax(side * (next(above) - next(below)), 0)
        yield next(below), next(above)
        yield side * next(below), side * next(above)


def _pick(thresholds: Eta, which: Array) -> Array:
    """Return one of the thresholds for each row."""
    if thresholds[0].shape[-1] == 1:
        return np.concatenate(thresholds, axis=-1).take(which, axis=-1)
    return sum((each * (which == j) for j, each in enumerate(thresholds)), np.zeros(1))
