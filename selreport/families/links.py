"""Link functions: eta = link(mu)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from selreport.arrays import Array
from selreport.families.special import finite_exp


@dataclass(frozen=True)
class Link(ABC):
    """A link function, its inverse, and the derivatives of the inverse.

    Attributes
    ----------
    name : str
    statsmodels_name : str
        The name of the same link's class in statsmodels.
    image : tuple of float or None
        The range of the means that the real line maps to; None if some eta has no mean.
    needs_positive_eta : bool
    symmetric : bool
        Whether a model of a probability is also one of its complement.
    """

    name: ClassVar[str]
    statsmodels_name: ClassVar[str]
    image: ClassVar[tuple[float, float] | None] = None
    needs_positive_eta: ClassVar[bool] = False
    symmetric: ClassVar[bool] = False

    @abstractmethod
    def link(self, mu: Array) -> Array:
        """Return the linear predictor."""

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """Return the mean."""

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """Return d mu / d eta."""

    @abstractmethod
    def bend(self, eta: Array) -> Array:
        """Return the second derivative of mu in eta."""

    def expand(self, eta: Array) -> Iterator[Array]:
        """Yield the mean, its slope and its bend, as far as is asked. They may share work."""
        return (each(eta) for each in (self.inverse, self.slope, self.bend))


class _Identity(Link):
    name, statsmodels_name, image = "identity", "Identity", (-np.inf, np.inf)
    symmetric = True

    def link(self, mu: Array) -> Array:
        return mu * 1.0

    def inverse(self, eta: Array) -> Array:
        return eta * 1.0

    def slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def bend(self, eta: Array) -> Array:
        return np.zeros_like(eta)


class _Log(Link):
    name, statsmodels_name, image = "log", "Log", (0.0, np.inf)

    def link(self, mu: Array) -> Array:
        return np.log(mu)

    def inverse(self, eta: Array) -> Array:
        return np.exp(eta)

    slope = bend = inverse


class _Inverse(Link):
    name, statsmodels_name = "inverse", "InversePower"

    def link(self, mu: Array) -> Array:
        return 1 / mu

    def inverse(self, eta: Array) -> Array:
        return 1 / eta

    def slope(self, eta: Array) -> Array:
        return -1 / eta**2

    def bend(self, eta: Array) -> Array:
        return 2 / (eta**2 * eta)


class _InverseSquared(Link):
    name, statsmodels_name, needs_positive_eta = "inverse_squared", "InverseSquared", True

    def link(self, mu: Array) -> Array:
        return 1 / mu**2

    def inverse(self, eta: Array) -> Array:
        return 1 / np.sqrt(eta)

    def slope(self, eta: Array) -> Array:
        return -0.5 / (eta * np.sqrt(eta))

    def bend(self, eta: Array) -> Array:
        return 0.75 / (eta**2 * np.sqrt(eta))


class _Sqrt(Link):
    name, statsmodels_name, needs_positive_eta = "sqrt", "Sqrt", True

    def link(self, mu: Array) -> Array:
        return np.sqrt(mu)

    def inverse(self, eta: Array) -> Array:
        return eta**2

    def slope(self, eta: Array) -> Array:
        return 2 * eta

    def bend(self, eta: Array) -> Array:
        return np.full_like(eta, 2)


class TailLink(Link):
    """A link for probabilities that works with log mu and log(1 - mu), never with 1 - mu.

    The defaults suit the quantile function of a symmetric distribution.
    """

    image = (0.0, 1.0)
    symmetric: ClassVar[bool] = True

    @abstractmethod
    def log_mean(self, eta: Array) -> Array:
        """Return log mu."""

    @abstractmethod
    def log_mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        """Return the first derivative of log mu, and minus the second."""

    def log_complement(self, eta: Array) -> Array:
        """Return log(1 - mu)."""
        return self.log_mean(-eta)

    def log_complement_slopes(self, eta: Array) -> tuple[Array, Array]:
        """Return minus the first and minus the second derivative of log(1 - mu)."""
        return self.log_mean_slopes(-eta)


class _Logit(TailLink):
    name, statsmodels_name = "logit", "Logit"

    def link(self, mu: Array) -> Array:
        return special.logit(mu)

    def inverse(self, eta: Array) -> Array:
        odds = finite_exp(np.asarray(eta * 1.0))  # several times quicker than scipy's expit
        return odds / (1 + odds)

    def slope(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def bend(self, eta: Array) -> Array:
        return -self.slope(eta) * np.tanh(eta / 2)

    def expand(self, eta: Array) -> Iterator[Array]:
        odds = finite_exp(eta)
        total = 1 + odds
        yield (mu := odds / total)
        yield (slope := mu / total)
        yield slope * (1 - 2 * mu)

    def log_mean(self, eta: Array) -> Array:
        return special.log_expit(eta)

    def log_mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        return self.inverse(-eta), self.slope(eta)


class _Probit(TailLink):
    name, statsmodels_name = "probit", "Probit"

    def link(self, mu: Array) -> Array:
        return special.ndtri(mu)

    def inverse(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def slope(self, eta: Array) -> Array:
        return np.exp(-(eta**2) / 2) / (2 * np.pi) ** 0.5

    def bend(self, eta: Array) -> Array:
        return -eta * self.slope(eta)

    def log_mean(self, eta: Array) -> Array:
        return special.log_ndtr(eta)

    def log_mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        wide = np.asarray(eta, float)  # ratio + eta cancels in the lower tail
        # erfcx(-x) = 2 exp(x^2) - erfcx(x); scipy is much quicker on arguments of one sign.
        mills = np.copysign(special.erfcx(np.abs(wide) * 0.5**0.5), -wide)
        mills += 2 * finite_exp(wide**2 / 2) * ~np.signbit(wide)
        ratio = (2 / np.pi) ** 0.5 / mills
        second = ratio * (ratio + wide)
        far = wide < -1e3
        second[far] = 1 - 1 / wide[far] ** 2
        return ratio.astype(eta.dtype, copy=False), second.astype(eta.dtype, copy=False)


class _CLogLog(TailLink):
    name, statsmodels_name, symmetric = "cloglog", "CLogLog", False

    def link(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def inverse(self, eta: Array) -> Array:
        return -np.expm1(-np.exp(eta))

    def slope(self, eta: Array) -> Array:
        return np.exp(eta - np.exp(eta))

    def bend(self, eta: Array) -> Array:
        return self.slope(eta) - np.exp(2 * eta - np.exp(eta))

    def log_mean(self, eta: Array) -> Array:
        # Below -40, log mu is eta to double precision, though exp(eta) may underflow.
        near = np.maximum(eta, -40)
        return (eta - near) - np.log1p(1 / np.expm1(np.exp(near)))

    def log_mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        hazard = finite_exp(eta) + np.finfo(eta.dtype).tiny
        ratio = hazard / np.expm1(hazard)
        excess = np.where(hazard < 1e-3, hazard * (0.5 + hazard / 12), ratio + hazard - 1)
        return ratio, ratio * excess

    def log_complement(self, eta: Array) -> Array:
        return -finite_exp(eta)

    def log_complement_slopes(self, eta: Array) -> tuple[Array, Array]:
        hazard = finite_exp(eta)
        return hazard, hazard


class _Cauchit(TailLink):
    name, statsmodels_name = "cauchit", "Cauchy"

    def link(self, mu: Array) -> Array:
        return -1 / np.tan(np.pi * mu)

    def inverse(self, eta: Array) -> Array:
        return np.arctan2(1, -eta) / np.pi

    def slope(self, eta: Array) -> Array:
        return 1 / (np.pi * (1 + eta**2))

    def bend(self, eta: Array) -> Array:
        return -2 * eta / (np.pi * (1 + eta**2) ** 2)

    def log_mean(self, eta: Array) -> Array:
        tail = self.inverse(-np.abs(eta))
        return -np.log1p(np.where(eta > 0, tail / (1 - tail), (1 - tail) / tail))

    def log_mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        ratio = self.slope(eta) / self.inverse(eta)
        return ratio, ratio * (ratio + 2 * eta / (1 + eta**2))


_TYPES = _Identity, _Log, _Inverse, _InverseSquared, _Sqrt, _Logit, _Probit, _CLogLog, _Cauchit
LINKS: dict[str, Link] = {link.name: link() for link in _TYPES}
