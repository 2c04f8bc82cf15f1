"""Predictions for rows whose linear predictor has a normal part that is not known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, roots_hermitenorm

from selreport.arrays import Array, pieces
from selreport.families.likelihood import Distributions

_NODES, _WEIGHTS = roots_hermitenorm(24)  # Gauss-Hermite: exact to 1e-6 for a log link up to sd 3
_NODES, _LOG_WEIGHTS = _NODES[:, None], np.log(_WEIGHTS / _WEIGHTS.sum())[:, None]
_AT_ONCE = 4096  # rows
_MODE_STEPS = 30
_NEAR_MODE = 1e-3  # in standard deviations; the nodes need only be near it


@dataclass(frozen=True, eq=False)
class Integrated(Distributions):
    """Distributions averaged over a random effect's levels, for rows whose level is new.

    `eta` is the link of the averaged mean, so deviances are those of that mean.

    Attributes
    ----------
    centre, spread : (R, m) arrays
        The mean and the standard deviation of the linear predictor; the latter is 0 if it is known.
    """

    centre: Array
    spread: Array

    def __getitem__(self, rows: Any) -> Distributions:
        return self._with(super().__getitem__(rows), (..., rows))

    def of_fit(self, fit: int) -> Distributions:
        """Return the distributions that one of the fits gives."""
        return self._with(super().of_fit(fit), slice(fit, fit + 1))

    @property
    def mean(self) -> Array:
        """The mean response, on the comparison's scale."""
        if self.likelihood.scale is None:
            return self.own_mean
        mean = np.array(super().mean)
        for where, given, spread in self._unknown():
            nodes = replace(given, eta=given.eta + spread * _NODES)
            mean[where] = _average(nodes, nodes.mean)
        return mean

    def mean_within(self, half: Array) -> tuple[Array, Array]:
        """Return the ends of an interval that is centred on an effect of zero."""
        return self._plain(self.centre).mean_within(half)

    def log_density(self) -> Array:
        """Return the log of each response's averaged density, by adaptive quadrature."""
        density = self._plain(self.centre).log_density()
        for where, given, spread in self._unknown():
            mode, width = _peak(given, spread)
            z = mode + width * _NODES
            terms = replace(given, eta=given.eta + spread * z).log_density()
            terms += _LOG_WEIGHTS + (_NODES**2 - z**2) / 2 + np.log(width)
            density[where] = logsumexp(np.where(np.isnan(terms), -np.inf, terms), axis=0)
        return density

    def with_linear(self, linear: Array) -> Distributions:
        """Return the distributions of the same rows at other predictions, taken as known."""
        return self._plain(self.eta).with_linear(linear)

    def _with(self, plain: Distributions, index: Any) -> "Integrated":
        return Integrated(*_fields(plain), self.centre[index], self.spread[index])

    def _plain(self, eta: Array) -> Distributions:
        return Distributions(self.likelihood, self.rows, eta, self.shape, self.dispersion)

    def _unknown(self) -> Iterator[tuple[tuple[Array, Array], Distributions, Array]]:
        """Yield cells that have a spread, their distributions at the centre, and the spread."""
        fits, rows = self.spread.nonzero()
        for some in pieces(len(fits), _AT_ONCE):
            where = fits[some], rows[some]

            def of_cells(values: Any, where: Any = where) -> Array:
                return np.broadcast_to(values, self.eta.shape)[where][None]

            centre, shape = of_cells(self.centre), of_cells(self.shape)
            dispersion = lambda cells=of_cells: cells(self.dispersion())  # noqa: E731
            given = Distributions(self.likelihood, self.rows[where[1]], centre, shape, dispersion)
            yield where, given, self.spread[where]


def integrated(given: Distributions, variance: Array) -> Distributions:
    """Average over a normal effect of mean zero and (R, m) variances in the linear predictor."""
    if not variance.any():
        return given
    result = Integrated(
        *_fields(replace(given, eta=given.eta.copy())), given.eta, np.sqrt(variance)
    )
    link = given.family.link
    if link.name == "log":
        result.eta[...] += variance / 2
    elif link.name != "identity":
        for where, centred, spread in result._unknown():
            nodes = replace(centred, eta=centred.eta + spread * _NODES)
            result.eta[where] = link.link(_average(nodes, nodes.own_mean))
    return result


def _fields(x: Distributions) -> tuple[Any, Any, Array, Any, Any]:
    return x.likelihood, x.rows, x.eta, x.shape, x.dispersion


def _average(nodes: Distributions, values: Array) -> Array:
    """Average over the nodes at which the family has a mean."""
    valid = nodes.family.valid(nodes.eta)
    weights = np.exp(_LOG_WEIGHTS) * valid
    return (weights * np.where(valid, values, 0)).sum(axis=0) / weights.sum(axis=0)


def _peak(given: Distributions, spread: Array) -> tuple[Array, Array]:
    """Return the mode and the width of the standardised effect, given each row's response."""
    family, rows, dispersion = given.family, given.rows, given.dispersion()

    def height(z: Array) -> Array:
        misfit = family.misfit(rows.y, given.eta + spread * z, given.shape, rows.weights)
        return -misfit / dispersion - z**2

    z, reach = np.zeros(given.eta.shape), np.ones(given.eta.shape)
    best = height(z)
    for _ in range(_MODE_STEPS):
        at = rows.y, given.eta + spread * z, given.shape, rows.weights
        score, curvature = family.derivatives(*at)
        precision = 1 + spread**2 * np.maximum(curvature, 0) / dispersion
        step = np.nan_to_num((spread * score / dispersion - z) / precision) * reach
        if not (step**2 * precision > _NEAR_MODE**2).any():
            break
        better = (trial := height(z + step)) >= best
        z, best = np.where(better, z + step, z), np.where(better, trial, best)
        reach = np.where(better, np.minimum(2 * reach, 1), reach / 4)
    return z, np.nan_to_num(precision**-0.5, nan=1.0)
