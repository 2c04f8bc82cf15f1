"""The Gaussian distribution."""

# ruff: noqa: D102 (the methods are documented on Distribution)

import numpy as np
from scipy import special

from selreport.arrays import Array
from selreport.families.distribution import (
    Distribution,
    Nuisance,
    Parameter,
    Weights,
    row_dispersion,
)
from selreport.families.kernel import Kernel
from selreport.families.links import Link
from selreport.families.special import LOG_2PI
from selreport.families.support import refuse


class Gaussian(Distribution):
    """Constant variance."""

    name, kind, statsmodels_name = "gaussian", "continuous", "Gaussian"
    links = ("identity", "log", "inverse", "inverse_squared", "sqrt")
    mean_range = (-np.inf, np.inf)
    has_dispersion = True

    def check(self, y: Array, weights: Weights, column: str) -> None:
        refuse(
            ~np.isfinite(y),
            y,
            f"Response {column!r} has values that aren't finite",
            "Correct or drop those rows.",
        )

    def variance(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return np.ones_like(mu)

    def variance_slope(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return np.zeros_like(mu)

    def canonical(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        return mu * 1.0

    def deviance(self, y: Array, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        # (y - mu)^2
        residual = y - mu
        residual *= residual
        return residual

    def log_saturated(self, y: Array, nuisance: Nuisance, weights: Weights) -> Array:
        return -(LOG_2PI + np.log(row_dispersion(nuisance, weights))) / 2

    def log_tail(
        self, q: Array, mu: Array, nuisance: Nuisance, weights: Weights, upper: bool
    ) -> Array:
        z = (q - mu) / np.sqrt(row_dispersion(nuisance, weights))
        return special.log_ndtr(-z if upper else z)

    def sample(
        self, rng: np.random.RandomState, mu: Array, nuisance: Nuisance, weights: Weights
    ) -> Array:
        return rng.normal(mu, np.sqrt(row_dispersion(nuisance, weights)))

    def kernel(self, link: Link) -> Kernel:
        return (_LeastSquares if link.name == "identity" else Kernel)(self, link)


class _LeastSquares(Kernel):
    """The identity link.

    score = y - mu, information = 1
    """

    def score(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        return y - eta

    def derivatives(
        self, y: Array, eta: Array, shape: Array, weights: Weights
    ) -> tuple[Array, Array]:
        return y - eta, np.ones_like(eta)

    def information(self, eta: Array, shape: Array, weights: Weights) -> Array:
        return np.ones_like(eta)

    def deviance(self, y: Array, eta: Array, shape: Array, weights: Weights) -> Array:
        return self.distribution.deviance(y, eta, shape)
