"""Two-part models: whether the response is zero, and if not, how large it is."""

# ruff: noqa: D102 (the methods are documented on Joint)

import numpy as np
from scipy.special import logit

from selreport.arrays import Array
from selreport.families.dispersed import DispersedGamma, LogNormal
from selreport.families.distribution import Weights
from selreport.families.joint import ZERO, Eta, Expansion, Part, Training, softplus
from selreport.families.truncated import TruncatedNegbin, TruncatedPoisson
from selreport.families.zeros import WithZeros


class Hurdle(WithZeros):
    """P(0) = p, and a positive y has the density (1 - p) f(y)."""

    @property
    def parts(self) -> tuple[Part, ...]:
        return *(part._replace(positive_only=True) for part in super().parts[:-1]), ZERO

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        zero, last = (y == 0) * 1.0, len(eta) - 1
        size, (scale, p, rest) = self.base.expand(y + zero, eta[:-1], None), softplus(eta[-1])

        def if_positive(values: Array) -> Array:
            product = values * (1 - zero)
            return product if np.isfinite(product.sum()) else np.where(zero, 0, values)

        yield if_positive(next(size)) + zero * eta[-1] - scale
        yield [*map(if_positive, next(size)), zero - p]
        yield {**{pair: if_positive(c) for pair, c in next(size).items()}, (last, last): p * rest}

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        size = self.base.start(y + (y == 0), None, training.among(y > 0))
        return [*size, logit(training.average(y == 0).clip(0.01, 0.99))]


class HurdlePoisson(Hurdle):
    """A positive count is a truncated Poisson."""

    name, kind, base = "hurdle_poisson", "discrete", TruncatedPoisson()


class HurdleNegbin(Hurdle):
    """A positive count is a truncated negative binomial."""

    name, kind, base = "hurdle_negbin", "discrete", TruncatedNegbin()


class HurdleGamma(Hurdle):
    """A positive amount is gamma."""

    name, kind, base = "hurdle_gamma", "mixed", DispersedGamma()


class HurdleLogNormal(Hurdle):
    """A positive amount is log-normal."""

    name, kind, base = "hurdle_lognormal", "mixed", LogNormal()
