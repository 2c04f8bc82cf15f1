"""Likelihoods with several linear predictors, which are fitted jointly."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError
from selreport.families.distribution import Distribution, Weights
from selreport.families.links import LINKS, Link
from selreport.families.special import log_difference

Eta: TypeAlias = Sequence[Array]  # each (B, m), or (B, 1) where it has only an intercept
Expansion: TypeAlias = Iterator[Any]
Role: TypeAlias = Literal["threshold", "mean", "zero", "dispersion", "shape"]

LARGEST_EXPONENT = 600.0  # short of overflow, with room for a product
_LOG_RANGE = -80, 80  # of a dispersion or shape, in which its formulas stay finite
POSITIVE_RANGE = np.exp(_LOG_RANGE).tolist()


class Part(NamedTuple):
    """A linear predictor.

    Attributes
    ----------
    name : str
        What its coefficients are labelled by.
    role : str
        Whose terms it has: the formula's, those of `zero=` or `dispersion=`, or else none.
    blind_to : tuple of float
        The responses that say nothing about it, as a hurdle takes them.
    """

    name: str
    role: Role
    blind_to: tuple[float, ...] = ()


MEAN, DISPERSION = Part("mean", "mean"), Part("dispersion", "dispersion")


class Training(NamedTuple):
    """What a start may know of B training sets.

    Attributes
    ----------
    average : callable
        Takes values for the rows to their (B, 1) means.
    regress : callable
        Takes them to their (B, n) least-squares fit by the mean's predictor, with its offset.
    floor : (B, 1) array
        The least value that the shape may take, in a family that `has_floor`.
    """

    average: Callable[[Array], Array]
    regress: Callable[[Array], Array]
    floor: Array

    def among(self, rows: Array) -> "Training":
        """Return the same, with averages over some rows alone."""
        share = self.average(rows) + 1e-300
        return self._replace(average=lambda values: self.average(np.where(rows, values, 0)) / share)


@dataclass(frozen=True)
class Joint(Distribution):
    """A distribution whose parameters each have a linear predictor, the mean's first.

    Attributes
    ----------
    link : Link
        That of the mean. A dispersion or shape has the log, and a zero part the logit.
    one_peak : bool
        Whether, with a constant dispersion, a climb from any start ends at the same maximum.
    has_floor : bool
        Whether the last predictor is the log of a shape that may not fall below 1.
    suits_float32 : bool
        Whether single precision can steer a refit. It would lose a dispersion that is near zero.
    """

    link: Link = LINKS["log"]

    links: ClassVar[tuple[str, ...]] = ("log",)
    one_peak: ClassVar[bool] = True
    has_deviance: ClassVar[bool] = False
    has_floor: ClassVar[bool] = False
    suits_float32: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False

    @property
    @abstractmethod
    def parts(self) -> tuple[Part, ...]:
        """The linear predictors."""

    @abstractmethod
    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        """Yield each row's log density, then its score, then its curvature, as far as is asked.

        The score is a list with a derivative for each predictor. The curvature maps each pair
        j <= k to minus the second derivative, and leaves out those that are zero.
        """

    def derivatives(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        """Do as `expand` does, without the density, which a family may then save the cost of."""
        next(expansion := self.expand(y, eta, weights))
        return expansion

    @abstractmethod
    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        """Return the mean and the variance of the response."""

    @abstractmethod
    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        """Return log P(Y > q) if `upper`, else log P(Y <= q)."""

    def between(self, low: Array, high: Array, eta: Eta, weights: Weights) -> Array:
        """Return log P(low < Y <= high), from the smaller pair of tails, which don't cancel."""
        (over_low, over_high), (under_low, under_high) = (
            [self.tail(q, eta, weights, upper) for q in (low, high)] for upper in (True, False)
        )
        pairs = (over_low, over_high), (under_high, under_low)
        return log_difference(*np.where(over_low < under_high, *pairs))

    @abstractmethod
    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        """Draw a response for each row; the predictors all have one shape."""

    @abstractmethod
    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        """Return rough values of the predictors, made from the training rows alone."""

    def restarts(self, start: list[Array], y: Array, training: Training) -> list[list[Array]]:
        """Return starts that may lead to other peaks than `start` does."""
        return []

    def bounded(self, eta: Eta, least: float) -> list[Array]:
        """Move diverging predictors to where no outcome is much less likely than `least`."""
        return list(eta)

    def limits(self, eta: Eta) -> dict[str, tuple[Array, str]]:
        """Map a part to the rows where it has all but vanished, and to what that means.

        The bounds are loose, as the likelihood is flat well short of the limit.
        """
        return {}

    @property
    def reading(self) -> str:
        """Sentences that say which way the coefficients run."""
        sentence = "The dispersion is on the log scale, and rises with the spread."
        return sentence if self.has("dispersion") else ""

    @property
    def is_concave(self) -> bool:
        """Whether the log density is concave in the predictors. A dispersion spoils that."""
        return self.one_peak and not self.has("dispersion")

    @property
    def is_truncated(self) -> bool:
        """Whether its counts are given to be positive, so that a mean can fall as alpha rises."""
        return False

    def has(self, role: str) -> bool:
        """Say whether some predictor has this role."""
        return any(part.role == role for part in self.parts)

    @property
    def extra_parameters(self) -> int:
        """The intercepts of the dispersion and the shape, which `df` does not count."""
        return self.has("dispersion") + self.has("shape")

    @property
    def pearson_scale(self) -> bool:
        """False, as standard errors come from the joint likelihood."""
        return False

    @property
    def variance_key(self) -> None:
        """None, as the variance is no fixed function of the mean."""
        return None

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ArgumentError(
            f"This needs a deviance, and {self.name} has none where its parameters are fitted "
            "jointly. Use a plain family, such as 'gaussian', 'poisson' or 'negbin'."
        )

    variance = variance_slope = canonical = deviance = _refuse
    log_saturated = log_tail = sample = kernel = _refuse


def logistic(x: Array) -> tuple[Array, Array, Array | float]:
    """Return p and 1 - p for some log odds, and what was taken off those to prevent overflow."""
    capped = x if x.max(initial=0) < LARGEST_EXPONENT else np.minimum(x, LARGEST_EXPONENT)
    odds = np.exp(capped)
    complement = 1 / (1 + odds)
    odds *= complement
    return odds, complement, 0.0 if capped is x else x - capped


def straight_beyond(expansion: Expansion, j: int, excess: Array) -> Expansion:
    """Extend a log density along its slope, by the `excess` of predictor j over where it is held.

    Were it flat there, a fit could give up a row with far predictors at a fraction of the cost.
    """
    if not excess.any():
        return expansion
    density, scores = next(expansion), next(expansion)
    return chain([density + np.where(excess, scores[j] * excess, 0), scores], expansion)


def too_dispersed(eta: Eta) -> Array:
    """Return the excess of a log dispersion over the most that `positive` allows."""
    return np.maximum(eta[1] - _LOG_RANGE[1], 0)


def positive(log_value: Array) -> Array:
    """Return a dispersion or shape from its log, held where its formulas stay finite."""
    return np.exp(np.minimum(np.maximum(log_value, _LOG_RANGE[0]), _LOG_RANGE[1]))
