"""A family on the comparison's common scale, and the distribution that it gives to a row."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import Array, part
from selreport.families.categorical import Categorical
from selreport.families.dispersed import Dispersed
from selreport.families.distribution import Nuisance, Parameter
from selreport.families.family import Family
from selreport.families.predictive import Observations, Predictive
from selreport.families.scale import Scale


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A family, and how its density is put on the scale that all candidates share.

    Attributes
    ----------
    family : Family
    scale : Scale or None
        How the family's response is made from the comparison's, where they differ.
    by_interval : bool
        Whether a continuous family is scored by the probability of rounding to the count.
    tail_at_zero, tail_at_one : bool
        Whether it scores a zero by its whole lower tail, or a 1 by its whole upper tail, beside a
        family that gives that response a probability.
    step : float
        The distance between the values to which it rounds, as 10 for ratings of 10, 20 and 30.
    """

    family: Family
    scale: Scale | None = None
    by_interval: bool = False
    tail_at_zero: bool = False
    tail_at_one: bool = False
    step: float = 1.0

    @property
    def is_quasi(self) -> bool:
        """Whether the density is only that of a parent family, for QAIC."""
        return self.family.distribution.kind == "quasi"

    @property
    def is_rounded(self) -> bool:
        """Whether any response is scored by a probability in place of the family's density."""
        return self.by_interval or self.tail_at_zero or self.tail_at_one

    def by_tail(self, observed: Array) -> Array:
        """Mark the responses that are scored by a whole tail."""
        return ((observed == 0) & self.tail_at_zero) | ((observed == 1) & self.tail_at_one)

    @property
    def has_mean(self) -> bool:
        """Whether the response has a mean on the comparison's scale."""
        family, scale = self.family, self.scale
        if isinstance(family.distribution, Dispersed):
            family = family.distribution.family
        if scale is None or scale.is_affine:
            return not self.levels
        return not family.is_joint and scale.has_mean(family)

    @property
    def mean_needs_spread(self) -> bool:
        """Whether the mean is transformed back, like a log-normal's, and so rests on the errors."""
        return self.scale is not None and not self.scale.is_affine

    @property
    def levels(self) -> tuple[Any, ...]:
        """The levels of a categorical response, in order; none for any other."""
        distribution = self.family.distribution
        return distribution.levels if isinstance(distribution, Categorical) else ()

    def interval(self, first: Array, last: Array) -> tuple[Array, Array]:
        """Return the values, on the family's scale, that count as `first` to `last`."""
        half = self.step / 2 * self.by_interval
        top = np.where(last >= 1, np.inf, last) if self.tail_at_one else last + half
        ends = np.where(first <= 0, -np.inf, first - half), top
        return ends if self.scale is None else self.scale.interval(*ends)

    def predict(self, rows: Observations, eta: Array, nuisance: Nuisance) -> "Distributions":
        """Return the distributions at (R, m) linear predictors."""
        return Distributions(
            self, rows, eta, nuisance.shape, partial(np.asarray, nuisance.dispersion)
        )


class Tails(NamedTuple):
    """Log probabilities of being at or below, and above, both ends of each response's interval.

    Each is a (2, m) array. The ends coincide where the response has a density.
    """

    below: Array
    above: Array


@dataclass(frozen=True, eq=False)
class Distributions(Predictive):
    """The predictions of fits that have a likelihood.

    Attributes
    ----------
    likelihood : Likelihood
    rows : Observations
    eta : (R, m) array
        The linear predictors, with the offset.
    shape : (R, 1) or (R, m) array, or a number
    dispersion : callable
        Returns it, in any of those forms. Most losses need none, so a refit need not estimate it.
    certain : (R, m) array of bool, optional
        The zero responses whose mean stands for exactly 0, on the edge of its range.
    """

    likelihood: Likelihood
    rows: Observations
    eta: Array
    shape: Parameter
    dispersion: Callable[[], Parameter]
    certain: Array | None = field(default=None, kw_only=True)

    def __getitem__(self, rows: Any) -> "Distributions":
        """Return the distributions of some of the rows."""

        def of_rows(values: Parameter) -> Parameter:
            return values[..., rows] if np.shape(values)[-1:] > (1,) else values

        shape, eta = of_rows(self.shape), self.eta[..., rows]
        given = self.rows[rows], eta, shape, lambda: of_rows(self.dispersion())
        return Distributions(self.likelihood, *given, certain=part(self.certain, (..., rows)))

    def of_fit(self, fit: int) -> "Distributions":
        """Return the distributions that one of the fits gives."""
        one = slice(fit, fit + 1)
        dispersion = lambda: self.dispersion()[one]  # noqa: E731
        given = self.rows, self.eta[one], self.shape[one], dispersion
        return Distributions(self.likelihood, *given, certain=part(self.certain, one))

    @property
    def family(self) -> Family:
        """The family."""
        return self.likelihood.family

    @property
    def nuisance(self) -> Nuisance:
        """The dispersion and the shape."""
        return Nuisance(self.dispersion(), self.shape)

    @cached_property
    def own_mean(self) -> Array:
        """The mean of the family's own response, such as log y."""
        return self.family.link.inverse(self.eta)

    @property
    def mean(self) -> Array:
        """The mean response, on the comparison's scale."""
        if (scale := self.likelihood.scale) is None:
            return self.own_mean
        nuisance = Nuisance(shape=self.shape) if scale.is_affine else self.nuisance
        return scale.mean(self.family, self.eta, nuisance, self.rows.weights)

    @cached_property
    def linear(self) -> Array:
        """The part of the predictions that the predictors give, without the offset."""
        return self.eta if self.rows.offset is None else self.eta - self.rows.offset

    def parts(self) -> dict[str, Array]:
        """Return each linear predictor's part on its own scale, where there are several."""
        return {}

    def mean_within(self, half: Array) -> tuple[Array, Array]:
        """Return the least and the greatest own mean for linear predictors within eta +- half."""
        link, ends = self.family.link, np.array([self.eta - half, self.eta + half])
        if link.image is None:  # a power link is monotone only on one side of zero
            ends = np.where(ends * self.eta < 0, np.copysign(0, self.eta), ends)
        means = link.inverse(ends)
        return means.min(axis=0), means.max(axis=0)

    def variance(self) -> Array:
        """Return the variance of the family's own response, at dispersion 1."""
        weights = self.rows.weights
        variance = self.family.distribution.variance(self.own_mean, self.shape, weights)
        return variance if weights is None else variance / weights

    def squared_pearson(self) -> Array:
        """Return the squares of Pearson's residuals."""
        variance = self.variance() + 1e-300
        return np.where(variance == np.inf, 0, (self.rows.y - self.own_mean) ** 2 / variance)

    def score(self) -> Array:
        """Return the slope of each row's log-likelihood in its prediction, at dispersion 1."""
        return self.family.score(self.rows.y, self.eta, self.shape, self.rows.weights)

    def information(self) -> Array:
        """Return the variance of the score: each row's working weight."""
        return self.family.information(self.eta, self.shape, self.rows.weights)

    def deviance(self) -> Array:
        """Return each response's weight times its unit deviance."""
        y, weights = self.rows.y, self.rows.weights
        return self._scored(lambda eta: self.family.deviance(y, eta, self.shape, weights))

    def own_log_density(self) -> Array:
        """Return the log density that fitting maximises, of the family's own response."""
        y, weights = self.rows.y, self.rows.weights
        return self._scored(lambda eta: self.family.log_density(y, eta, self.nuisance, weights))

    def log_density(self) -> Array:
        """Return each response's log probability or density, on the comparison's scale."""
        likelihood, rows, kind = self.likelihood, self.rows, self.family.distribution.kind
        if likelihood.by_interval:
            return self._log_probability(rows.observed, rows.observed)
        density, ends = self.own_log_density(), likelihood.by_tail(rows.observed)
        if likelihood.scale is not None and kind in ("continuous", "mixed"):
            has_density = ~(ends | np.isin(rows.y, self.family.distribution.atoms))
            density[..., has_density] += likelihood.scale.log_jacobian(rows.observed[has_density])
        if ends.any():
            density[..., ends] = self[ends]._log_probability(*[rows.observed[ends]] * 2)
        return density

    def outside(self) -> Array | None:
        """Mark the means that the family can't have, or return None if there are none."""
        if self.family.unbounded or (valid := self.family.valid(self.eta)).all():
            return None
        return ~valid

    def ruled_out(self) -> Array | None:
        """Mark those of them that leave the response no probability."""
        return None if (outside := self.outside()) is None else outside & ~self._past_own_edge

    @cached_property
    def _past_own_edge(self) -> Any:
        """Mark the responses that lie on an edge which their prediction has passed.

        A row that holds a fit on the edge is always such a one when it is left out.
        """
        family, past = self.family, np.False_
        if family.is_joint or family.distribution.kind == "continuous" or self.outside() is None:
            return past
        for edge, inward in zip(*family.edges, strict=True):
            on_edge = self.rows.y == family.link.inverse(edge)
            past = past | on_edge & ((self.eta - edge) * inward <= 0)
        return past

    def _scored(self, measure: Callable[[Array], Array]) -> Array:
        """Return a measure of eta that is 0 for a response of probability 1."""
        eta, past = self.eta, self._past_own_edge
        sure = past if self.certain is None else past | self.certain
        if not sure.any():
            return measure(eta)
        if self.family.link.name == "sqrt":  # past the edge, its mean comes back into the range
            eta, sure = np.where(past, -eta, eta), sure & ~(past & (eta < 0))
        return np.where(sure, 0, measure(eta))

    def cdf(self, count: float) -> Array:
        """Return each row's probability of a count no greater than this."""
        if self.likelihood.by_interval:
            last = count - (count - np.rint(self.rows.observed[:1])) % self.likelihood.step
            return np.exp(self._log_probability(np.zeros(1), last))
        weights = self.rows.weights
        rate = np.full(self.eta.shape, count) / (1 if weights is None else weights)
        return np.exp(self.log_tail(rate, upper=False))

    def log_tail(self, q: Array, upper: bool) -> Array:
        """Return log P(Y > q) if `upper`, else log P(Y <= q), for the family's own response."""
        given = self.own_mean, self.nuisance, self.rows.weights
        return self.family.distribution.log_tail(q, *given, upper)

    def tails(self) -> Tails:
        """Return where each response falls in the distribution that a single fit gives it."""
        rows, distribution, scale = self.rows, self.family.distribution, self.likelihood.scale
        y, weights = rows.y, rows.weights
        if distribution.kind == "discrete":
            low, high = y - (1 if weights is None else 1 / weights), y
        else:
            under = np.where(y == 0, -np.inf, np.nextafter(y, 0))
            low, high = np.where(np.isin(y, distribution.atoms), under, y), y
        if self.likelihood.is_rounded:
            rounded = self.likelihood.by_interval | self.likelihood.by_tail(rows.observed)
            ends = self.likelihood.interval(*[rows.observed] * 2)
            low, high = np.where(rounded, ends, (low, high))
        wide = np.flatnonzero(low < high)

        def both_ends(upper: bool) -> Array:
            values = np.tile(self.log_tail(high, upper), (2, 1))
            if len(wide):
                values[:1, wide] = self[wide].log_tail(low[wide], upper)
            return values

        below, above = both_ends(False), both_ends(True)
        falling = scale is not None and not scale.increasing
        return Tails(above[::-1], below[::-1]) if falling else Tails(below, above)

    def sample(self, rng: np.random.RandomState) -> Array:
        """Draw the family's own response for each row, from a single fit."""
        nuisance = Nuisance(*(np.asarray(x).item() for x in vars(self.nuisance).values()))
        drawn = self.family.distribution.sample(rng, self.own_mean[0], nuisance, self.rows.weights)
        return np.asarray(drawn, dtype=float)

    def with_linear(self, linear: Array) -> "Distributions":
        """Return the distributions of the same rows, offsets included, at other predictions."""
        offset = np.zeros(len(self.rows.y)) if self.rows.offset is None else self.rows.offset
        return replace(self, eta=linear + offset)

    def paired(self, source: "Distributions", rows: Array) -> "Distributions":
        """Return the same, at the predictions that a single fit makes for other rows."""
        return self.with_linear(source.linear[0].take(rows))

    def _log_probability(self, first: Array, last: Array) -> Array:
        ends = self.likelihood.interval(first, last)
        return self.family.log_interval(*ends, self.eta, self.nuisance, self.rows.weights)
