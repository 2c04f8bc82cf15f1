"""Predictions for rows whose linear predictor has a normal part that is not known."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp, roots_hermitenorm

from selreport.arrays import Array, pieces
from selreport.families.distribution import weigh
from selreport.families.joint_predictive import JointDistributions
from selreport.families.likelihood import Distributions

# Gauss-Hermite nodes, by the greatest standard deviation on a log or logit scale that they serve.
_NODES = {0.1: 4, 0.3: 6, 0.6: 10, np.inf: 24}
_AT_ONCE = 4096  # rows
_MODE_STEPS = 30
_NEAR_MODE = 1e-3  # in standard deviations; the nodes need only be near it


@dataclass(frozen=True, eq=False)
class Mixture:
    """Distributions `given` an effect of zero, and its (R, m) standard deviations, often 0."""

    given: Distributions
    spread: Array

    def average(self, measure: Callable[[Distributions], Array]) -> Array:
        """Return the expectation of a (..., R, m) measure, over the effects that are valid."""
        result = np.array(measure(self.given))
        for (fits, rows), given, spread, (z, weights) in self._unknown():
            nodes = replace(given, eta=given.eta + spread * z)
            valid = np.full(nodes.eta.shape, True) if (out := nodes.outside()) is None else ~out
            sums = (weights * np.where(valid, measure(nodes), 0)).sum(axis=-2)
            result[..., fits, rows] = sums / (weights * valid).sum(axis=0)
        return result

    def log_density(self) -> Array:
        """Return the log of each response's averaged density, by adaptive quadrature."""
        density = self.given.log_density()
        for where, given, spread, (nodes, weights) in self._unknown():
            mode, width = _peak(given, spread)
            z = mode + width * nodes
            terms = replace(given, eta=given.eta + spread * z).log_density()
            terms += np.log(weights * width) + (nodes**2 - z**2) / 2
            density[where] = logsumexp(np.where(np.isnan(terms), -np.inf, terms), axis=0)
        return density

    def _unknown(self) -> Iterator[tuple[tuple[Array, Array], Distributions, Array, Array]]:
        """Yield where a spread is not 0, with the distributions, spreads and Gauss rule there."""
        least, link = 0.0, self.given.family.link
        for most, count in _NODES.items():
            if most == np.inf or link.name == "log" or link.image == (0, 1):
                fits, rows = ((least < self.spread) & (self.spread <= most)).nonzero()
                least = most
                for some in pieces(len(fits), _AT_ONCE):
                    where = fits[some], rows[some]
                    yield where, _cells(self.given, where), self.spread[where], _rule(count)


@cache
def _rule(count: int) -> Array:
    nodes, weights = roots_hermitenorm(count)
    return np.array([nodes, weights / weights.sum()])[..., None]


@dataclass(frozen=True, eq=False)
class _Averaged(Distributions):
    """Distributions averaged over a normal effect, as `integrated` makes them."""

    mixing: Callable[[], Mixture]
    moved: Array

    @cached_property
    def mixture(self) -> Mixture:
        return self.mixing()

    def __getitem__(self, rows: Any) -> Any:
        return self._part(super().__getitem__(rows), lambda x: x[rows], (..., rows))

    def of_fit(self, fit: int) -> Any:
        return self._part(super().of_fit(fit), lambda x: x.of_fit(fit), [fit])

    @cached_property
    def mean(self) -> Array:
        plain = self.likelihood.scale is None
        return self.own_mean if plain else self.mixture.average(lambda each: each.mean)

    def mean_within(self, half: Array) -> tuple[Array, Array]:
        centre = self.mixture.given
        return replace(centre, eta=np.where(self.moved, centre.eta, self.eta)).mean_within(half)

    def log_density(self) -> Array:
        return self.mixture.log_density()

    def with_linear(self, linear: Array) -> Distributions:
        return self.mixture.given.with_linear(linear)

    def _part(self, plain: Distributions, take: Callable[[Any], Any], cells: Any) -> Any:
        def mixing() -> Mixture:
            return Mixture(take(self.mixture.given), self.mixture.spread[cells])

        return type(self)(**_fields(plain), mixing=mixing, moved=self.moved[cells])


@dataclass(frozen=True, eq=False)
class _AveragedJoint(_Averaged, JointDistributions):
    @cached_property
    def own_mean(self) -> Array:
        return self.mixture.average(lambda each: each.own_mean)

    @property
    def expected(self) -> Array:
        return self.mixture.average(lambda each: each.expected)

    def parts(self) -> dict[str, Array]:
        stacked: Any = lambda each: np.array([*each.parts().values()])  # noqa: E731
        return dict(zip(super().parts(), self.mixture.average(stacked), strict=True))

    def paired(self, source: Distributions, rows: Array) -> Any:
        return self.mixture.given.paired(source, rows)


def integrated(given: Distributions, mixing: Callable[[], Mixture], moved: Any) -> Distributions:
    """Return distributions whose densities are a mixture's, as are the means of `moved` cells.

    With one predictor, `eta` becomes the link of the averaged mean, so deviances are that mean's.
    The mixture is made only if it is needed.
    """
    own, link, mixing = _fields(given), given.family.link, cache(mixing)
    moved = np.broadcast_to(moved, given.eta.shape)
    if isinstance(given, JointDistributions):
        return _AveragedJoint(**own, mixing=mixing, moved=moved)
    if moved.any():
        centre, spread = mixing().given, mixing().spread * moved
        eta = centre.eta + spread**2 / 2 if link.name == "log" else centre.eta
        if link.name not in ("log", "identity"):
            means = Mixture(centre, spread).average(lambda each: each.own_mean)
            eta = np.where(spread > 0, link.link(means), eta)
        own["eta"] = np.where(moved, eta, given.eta)
    return _Averaged(**own, mixing=mixing, moved=moved)


def widened(given: Distributions, variance: Callable[[], Array]) -> Distributions:
    """Return the same for least squares, where the effect's variance adds to the error's."""
    dispersion = cache(lambda: given.dispersion() + weigh(variance(), given.rows.weights))
    return replace(given, dispersion=dispersion)


def _fields(given: Distributions) -> dict[str, Any]:
    return {field.name: getattr(given, field.name) for field in fields(given)}


def _cells(given: Distributions, where: tuple[Array, Array]) -> Distributions:
    def at(values: Any) -> Array:
        return np.broadcast_to(values, given.eta.shape)[where][None]

    cells = replace(given, rows=given.rows[where[1]], eta=at(given.eta))
    if isinstance(cells, JointDistributions):
        return replace(cells, further=tuple(map(at, cells.further)))
    return replace(cells, shape=at(given.shape), dispersion=lambda: at(given.dispersion()))


def _expansion(given: Distributions, eta: Array) -> tuple[Array, Array, Array]:
    """Return each row's log density up to a constant, and its score and curvature in eta."""
    y, weights = given.rows.y, given.rows.weights
    if isinstance(given, JointDistributions):
        density, scores, curvature = given.joint.expand(y, [eta, *given.further], weights)
        return density, scores[0], curvature.get((0, 0), np.zeros(density.shape))
    at, dispersion = (y, eta, given.shape, weights), given.dispersion()
    score, curvature = given.family.derivatives(*at)
    return -given.family.misfit(*at) / (2 * dispersion), score / dispersion, curvature / dispersion


def _peak(given: Distributions, spread: Array) -> tuple[Array, Array]:
    """Return the mode and the width of the standardised effect, given each row's response."""

    def newton(z: Array) -> Array:
        density, score, curvature = _expansion(given, given.eta + spread * z)
        precision = 1 + spread**2 * np.maximum(curvature, 0)
        return np.array([z, density - z**2 / 2, (spread * score - z) / precision, precision])

    best, reach = newton(np.zeros(given.eta.shape)), np.ones(given.eta.shape)
    for _ in range(_MODE_STEPS):
        z, height, step, precision = best
        if not ((reach * step) ** 2 * precision > _NEAR_MODE**2).any():
            break
        better = (trial := newton(z + reach * step))[1] >= height
        best = np.where(better, trial, best)
        reach = np.where(better, np.minimum(2 * reach, 1), reach / 4)
    return best[0], np.nan_to_num(best[3] ** -0.5, nan=1.0)
