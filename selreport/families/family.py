"""A distribution together with a link."""

import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError
from selreport.families.distribution import Distribution, Nuisance, Parameter, Weights
from selreport.families.intervals import log_interval
from selreport.families.joint import Joint
from selreport.families.kernel import Kernel
from selreport.families.links import Link
from selreport.families.poisson import Poisson

_FEW = 5000  # linear predictors, whose means take less time than a few more calls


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

    @cached_property
    def is_joint(self) -> bool:
        """Whether it has several linear predictors, and so none of the per-row functions here."""
        return isinstance(self.distribution, Joint)

    @cached_property
    def is_least_squares(self) -> bool:
        """Whether it is Gaussian with the identity link and a constant variance."""
        gaussian = self.distribution.name == "gaussian" and not self.is_joint
        return gaussian and self.link.name == "identity"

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

    @property
    def may_run_away(self) -> bool:
        """Whether a peak can give up on some rows, which it can't where no row's pull fades."""
        return not (self.is_joint or self.is_concave)

    @cached_property
    def cheap_side(self) -> int:
        """1 if a row's pull fades as its mean grows far too large, -1 if too small, or else 0."""
        if self.is_concave or self.distribution.mean_range[1] == 1:
            return 0
        y, eta = np.array([1e-9, 1e9]), self.link.link(np.ones(2))
        curvature = self.derivatives(y, eta, self.distribution.initial_shape, None)[1]
        return 1 if curvature[0] < curvature[1] else -1

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """The finite ends of the range of valid eta, and the sign of the way inward from each."""
        ends = np.array([-np.inf, np.inf])
        if self.link.needs_positive_eta:
            ends[0] = 0
        elif not self.unbounded and self.distribution.mean_range[0] == 0:
            with np.errstate(divide="ignore"):
                ends = np.sort(self.link.link(np.array(self.distribution.mean_range)))
        finite = np.isfinite(ends)
        return ends[finite], np.array([1.0, -1.0])[finite]

    @cached_property
    def reaches_edge(self) -> bool:
        """Whether some response's likelihood stays positive at an edge, so a peak can be there."""
        edges, inward = self.edges
        if not len(edges):
            return False
        y, shape = np.array([0.0, 1.0]), self.distribution.initial_shape
        with np.errstate(all="ignore"):
            near, nearer = (
                self.deviance(y, (edges + gap * inward)[:, None], shape, None)
                for gap in (1e-12, 1e-15)
            )
            # The slowest deviance to grow without bound, -2 log(gap), rises by 14.
            return bool((nearer - near < 1).any())

    @cached_property
    def _kernel(self) -> Kernel:
        return self.distribution.kernel(self.link)

    def valid(self, eta: Array) -> Array:
        """Return where the mean is inside the distribution's domain."""
        if self.unbounded:
            return np.isfinite(eta)
        # Between edges the valid eta form an interval, so the extremes can vouch for the rest.
        many = np.size(eta) > _FEW and len(self.edges[0])
        if many and self.valid(np.array([eta.min(), eta.max()])).all():
            return np.ones(eta.shape, dtype=bool)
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
        return self._inside(self._kernel.deviance(*_aligned(y, eta, shape, weights)), eta, weights)

    def misfit(self, y: Array, eta: Array, shape: Parameter, weights: Weights) -> Array:
        """Return what the solver minimises: the deviance, up to a term in y alone."""
        return self._inside(self._kernel.misfit(*_aligned(y, eta, shape, weights)), eta, weights)

    def _inside(self, deviance: Array, eta: Array, weights: Weights) -> Array:
        deviance = _scaled(deviance, weights)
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
        return log_interval(self, lower, upper, eta, nuisance, weights)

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
        if distribution.statsmodels_name is None:
            raise ArgumentError(
                f"statsmodels has no {distribution.name} family. Use the fit's own methods."
            )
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
    if "shape" in family.distribution.free:
        shape *= 1.3  # a free Tweedie power may near 2, where the curvature can turn negative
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
