"""Two-part models: whether the response is zero, and if not, how large it is."""

# ruff: noqa: D102 (the methods are documented on Joint)

from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import logit

from selreport.arrays import Array
from selreport.families.dispersed import DispersedGamma, LogNormal
from selreport.families.distribution import Weights
from selreport.families.joint import Eta, Expansion, Part, Training, logistic
from selreport.families.truncated import TruncatedNegbin, TruncatedPoisson
from selreport.families.zeros import WithZeros

_MOSTLY = 0.8  # the share of rows from which picking them out costs more than it saves


class Hurdle(WithZeros):
    """P(0) = p, and any other y has the density (1 - p) f(y)."""

    stand_in: ClassVar[float] = 1.0  # a response that `base` can take, in the rows that it ignores

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        *others, own = super().parts
        return *(part._replace(blind_to=(*part.blind_to, self.point)) for part in others), own

    def _with_zeros(self, y: Array, eta: Eta, weights: Weights, density: bool) -> Expansion:
        (p, rest, beyond), last, zero = logistic(eta[-1]), len(eta) - 1, y == self.point
        if zero.all():
            nothing = np.zeros(np.broadcast(y, *eta).shape)
            if density:
                yield nothing + eta[-1] + (np.log(rest) - beyond)
            yield [*[nothing] * last, nothing + rest]
            yield {(last, last): p * rest}
            return
        # The size is worked out only where it counts, as most responses may be zero.
        wanted = np.asarray(~zero.reshape(-1, y.shape[-1]).all(axis=0))
        some, back, zero = np.flatnonzero(wanted), wanted.cumsum() - 1, zero * 1.0
        pays = len(some) < _MOSTLY * len(wanted)

        def at(values: Array, rows: Array) -> Array:
            return values.take(rows, axis=-1) if pays and values.shape[-1] > 1 else values

        own, certain = [at(each, some) for each in eta[:-1]], at(zero, some)
        given = np.where(certain, self.stand_in, at(y, some))
        expand = self.base.expand if density else self.base.derivatives
        size = expand(given, own, None if weights is None else at(weights, some))

        def if_positive(values: Array) -> Array:
            product = at(values, back) * (1 - zero)
            return product if np.isfinite(product.sum()) else np.where(zero, 0, at(values, back))

        if density:
            yield if_positive(next(size)) + zero * eta[-1] + (np.log(rest) - beyond)
        yield [*map(if_positive, next(size)), zero - p]
        yield {**{pair: if_positive(c) for pair, c in next(size).items()}, (last, last): p * rest}

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        zero = y == self.point
        size = self.base.start(np.where(zero, self.stand_in, y), weights, training.among(~zero))
        return [*size, logit(training.average(zero).clip(0.01, 0.99))]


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
