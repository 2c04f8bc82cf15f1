"""A distribution together with a link."""

import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.families.distribution import (
    Distribution,
    Kernel,
    Nuisance,
    Parameter,
    Weights,
    row_dispersion,
)
from selreport.families.links import Link
from selreport.families.poisson import Poisson
from selreport.families.special import (
    log1mexp,
)

_NODES, _SHARES = np.polynomial.legendre.leggauss(7)
_CENTRAL_SHARE = _SHARES[3] / 2
_GAUSS_RULE = [(_NODES[i], _SHARES[i] / 2) for i in (6, 5, 4, 2, 1, 0)]


@dataclass(frozen=True)
class Family:
    """A response distribution and a link.

    The per-row functions take `y` and `weights` of shape (n,), and `eta` of shape (n,) or
    (B, n). They are multiplied by the weights, leave their inputs alone, and keep single
    precision. Those that take only a `shape` are at dispersion 1.

    Attributes
    ----------
    distribution : Distribution
    link : Link
    log_response : bool
        True for the log-normal: a Gaussian with the identity link, fitted to log y.
    """

    distribution: Distribution
    link: Link
    log_response: bool = False

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        """Text that names the family, its link and any fixed shape, and that parses back."""
        if self.log_response:
            return "lognormal(log)"
        distribution, shape = self.distribution, self.distribution.fixed_shape
        fixed = "" if shape is None else f", {distribution.shape_name}={shape}".removesuffix(".0")
        return f"{distribution.name}({self.link.name}{fixed})"

    @property
    def is_least_squares(self) -> bool:
        """Whether it is Gaussian with the identity link."""
        return self.distribution.name == "gaussian" and self.link.name == "identity"

    @cached_property
    def unbounded(self) -> bool:
        """Whether every real eta gives a valid mean."""
        (low, high), image = self.distribution.mean_range, self.link.image
        return image is not None and low <= image[0] and image[1] <= high

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information does not depend on the response."""
        return _curvature_traits(self)[0]

    @property
    def is_concave(self) -> bool:
        """Whether the log-likelihood is concave in eta for every response, and so has one peak."""
        return _curvature_traits(self)[1]

    @cached_property
    def _kernel(self) -> Kernel:
        return self.distribution.kernel(self.link)

    def valid(self, eta: Array) -> Array:
        """Return where the mean is inside the distribution's domain."""
        if self.unbounded:
            return np.isfinite(eta)
        (low, high), mu = self.distribution.mean_range, self.link.inverse(eta)
        inside = (low < mu) & (mu < high)
        return inside & (eta > 0) if self.link.needs_positive_eta else inside

    def score(self, y: Array, eta: Array, shape: Parameter, weights: Weights) -> Array:
        """Return the derivative of each row's log-likelihood in eta."""
        return _scaled(self._kernel.score(*_aligned(y, eta, shape, weights)), weights)

    def derivatives(
        self, y: Array, eta: Array, shape: Parameter, weights: Weights
    ) -> tuple[Array, Array]:
        """Return the score and the curvature: the observed information, which may be negative."""
        score, curvature = self._kernel.derivatives(*_aligned(y, eta, shape, weights))
        return _scaled(score, weights), _scaled(curvature, weights)

    def information(self, eta: Array, shape: Parameter, weights: Weights) -> Array:
        """Return the expected information in eta."""
        return _scaled(self._kernel.information(*_aligned(eta, eta, shape, weights)[1:]), weights)

    def deviance(self, y: Array, eta: Array, shape: Parameter, weights: Weights) -> Array:
        """Return the weight times the unit deviance, which is infinite where eta is not valid."""
        deviance = _scaled(self._kernel.deviance(*_aligned(y, eta, shape, weights)), weights)
        if not self.unbounded:
            np.copyto(deviance, np.inf, where=~self.valid(eta) | np.isnan(deviance))
        return deviance

    def log_density(self, y: Array, eta: Array, nuisance: Nuisance, weights: Weights) -> Array:
        """Return the log density with all its constants; -inf where eta is not valid."""
        likelihood = self.distribution.likelihood
        dispersion = nuisance.dispersion if likelihood.has_dispersion else 1.0
        misfit = self.deviance(y, eta, nuisance.shape, weights) * (-0.5 / dispersion)
        return misfit + likelihood.log_saturated(y, nuisance, weights)

    def log_interval(
        self, lower: Array, upper: Array, eta: Array, nuisance: Nuisance, weights: Weights
    ) -> Array:
        """Return log P(lower < Y <= upper) for a continuous Y; the bounds may be infinite."""
        result, accurate = self._integrate(lower, upper, eta, nuisance, weights)
        if not accurate.all():
            given = lower, upper, eta, row_dispersion(nuisance, weights), nuisance.shape
            rest = ~accurate
            result[rest] = self._subtract(*(np.broadcast_to(x, rest.shape)[rest] for x in given))
        return result

    def _integrate(
        self, lower: Array, upper: Array, eta: Array, nuisance: Nuisance, weights: Weights
    ) -> tuple[Array, Array]:
        """Integrate the density by Gauss's rule, and say where that is good to 1e-9.

        It is, where the log density is nearly level and zero is far off. This is the usual case,
        and the one in which tails are slowest and cancel.
        """
        distribution, half = self.distribution, (upper - lower) / 2
        middle = lower + half
        clear = np.isfinite(half) & (middle - distribution.mean_range[0] > 3.5 * half)
        middle, half = np.where(clear, middle, 1.0), np.where(clear, half, 0.0)
        centre = self.log_density(middle, eta, nuisance, weights)
        # Relative to the middle, the log density is linear in the canonical parameter.
        tilt = distribution.canonical(self.link.inverse(eta), nuisance.shape)
        tilt = tilt - distribution.canonical(middle, nuisance.shape)
        precision = 1 / row_dispersion(nuisance, weights)
        tilt = tilt * (half * precision)
        level = distribution.log_saturated(middle, nuisance, weights)
        total = np.full(centre.shape, _CENTRAL_SHARE)
        for node, share in _GAUSS_RULE:
            y = middle + node * half
            bend = distribution.deviance(y, middle, nuisance.shape) * (precision / 2)
            total += share * np.exp(
                node * tilt + (distribution.log_saturated(y, nuisance, weights) - level - bend)
            )
        if distribution.kind == "mixed":  # near power 1, the density has narrow spikes
            bend = bend / (nuisance.shape - 1)
        accurate = clear & (np.abs(tilt) < 1.2) & (bend < 0.2) & np.isfinite(centre)
        return centre + np.log(total * (2 * half)), accurate

    def _subtract(
        self, lower: Array, upper: Array, eta: Array, dispersion: Array, shape: Array
    ) -> Array:
        """Subtract the two tails on the interval's side of the mean, which are the small ones."""
        mu, valid = self.link.inverse(eta), self.valid(eta)
        result = np.full(eta.shape, -np.inf)
        for above, inner, outer in (True, lower, upper), (False, upper, lower):
            rows = valid & ((lower >= mu) == above)
            given = mu[rows], Nuisance(dispersion[rows], shape[rows]), None, above
            larger = self.distribution.log_tail(inner[rows], *given)
            gap = np.minimum(self.distribution.log_tail(outer[rows], *given) - larger, 0)
            result[rows] = np.where(larger == -np.inf, larger, larger + log1mexp(gap))
        return result

    def to_statsmodels(self, shape: Parameter = None) -> Any:
        """Return a new statsmodels family, with `shape` as its alpha or power."""
        from statsmodels.genmod import families

        distribution, options = self.distribution, {}
        if keyword := distribution.statsmodels_shape:
            value = distribution.initial_shape if shape is None else np.asarray(shape).item()
            if value == 0:  # statsmodels' negative binomial divides by alpha
                distribution = Poisson()
            else:
                options[keyword] = float(value)
        link = getattr(families.links, self.link.statsmodels_name)()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*does not respect the domain")
            return getattr(families, distribution.statsmodels_name)(
                link, check_link=False, **options
            )


@lru_cache(maxsize=256)
def _curvature_traits(family: Family) -> tuple[bool, bool]:
    """Look at the curvature, which is linear in y, for extreme responses and means."""
    bounded = family.distribution.mean_range[1] == 1
    mu = np.array([[1e-3], [0.3], [0.999 if bounded else 1e3]])
    y, shape = np.array([0.0, 1.0] if bounded else [1e-9, 1e9]), family.distribution.initial_shape
    eta = family.link.link(mu)
    ratio = family.derivatives(y, eta, shape, None)[1] / family.information(eta, shape, None)
    return bool(np.allclose(ratio, 1, rtol=1e-2)), bool(ratio.min() > -1e-2)


def _aligned(
    y: Array, eta: Array, shape: Parameter, weights: Weights
) -> tuple[Array, Array, Array, Weights]:
    """Give the arguments one float type, and eta the result's shape, so kernels work in place."""
    rows = (y, eta) if weights is None else (y, eta, weights)
    dtype = np.result_type(*rows, np.float32)
    y, eta, shape = np.asarray(y, dtype), np.asarray(eta, dtype), np.asarray(shape, dtype)
    full = np.broadcast(*rows, shape).shape or (1,)
    if eta.shape != full:
        eta = np.broadcast_to(eta, full)
    return y, eta, shape, None if weights is None else np.asarray(weights, dtype)


def _scaled(values: Array, weights: Weights) -> Array:
    if weights is not None:
        values *= weights
    return values
