"""What every response distribution provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from selreport.arrays import Array, total
from selreport.families.kernel import Kernel
from selreport.families.links import Link
from selreport.families.support import fractional

Kind: TypeAlias = Literal["discrete", "continuous", "mixed", "quasi"]
ShapeStep: TypeAlias = Callable[[Array, Array], Array]
Weights: TypeAlias = Array | None
Parameter: TypeAlias = Any  # a number, or an array that broadcasts against the means

POSITIVE_LINKS = ("log", "identity", "inverse", "inverse_squared", "sqrt")
_LEAST_DEVIANCE = 1e-150  # of a response that is all zero; its square is still a float


@dataclass(frozen=True)
class Nuisance:
    """The parameters of a batch of fits other than the mean.

    Attributes
    ----------
    dispersion : ndarray of shape (B, 1), or anything that broadcasts against eta
        1 where it is not free.
    shape : ndarray of shape (B, 1), or anything that broadcasts against eta
        The negative binomial's alpha or the Tweedie power, else 0.
    """

    dispersion: Parameter = 1.0
    shape: Parameter = 0.0


@dataclass(frozen=True)
class Start(Nuisance):
    """Values near the estimates.

    Attributes
    ----------
    slack : (B,) array
        A shape that moves by more than this will be estimated again, so the search for other
        peaks can wait.
    """

    slack: Parameter = np.inf


def weigh(values: Array, weights: Weights) -> Array:
    """Return values * weights, where None means 1."""
    return values if weights is None else values * weights


def row_dispersion(nuisance: Nuisance, weights: Weights) -> Array:
    """Return each row's own dispersion, phi / w."""
    return np.asarray(nuisance.dispersion if weights is None else nuisance.dispersion / weights)


def count_below(q: Array, weights: Weights) -> Array:
    """Return the largest count whose rate is at most `q`, up to rounding."""
    count = weigh(np.asarray(q, float), weights)
    return np.where(fractional(count), np.floor(count), np.rint(count))


@dataclass(frozen=True)
class Distribution(ABC):
    """An exponential dispersion model, with Var y = dispersion * variance(mu) / w.

    Its log density is `log_saturated` - w * `deviance` / (2 * dispersion). Responses and
    weights have shape (n,), means (n,) or (B, n), and weights of None are 1.

    Attributes
    ----------
    name : str
    kind : {"discrete", "continuous", "mixed", "quasi"}
    links : tuple of str
        The links that suit it, the default first.
    mean_range : tuple of float
    has_dispersion : bool
        Whether the likelihood has a dispersion to estimate.
    shape_name : str or None
        The name of its shape parameter, which is also the field that holds a fixed value.
    statsmodels_name, statsmodels_shape : str or None
        The same family's class in statsmodels, if it has one, and that class's shape argument.
    default_shape : float
        Where the search for a free shape starts.
    takes_weights, takes_offset : bool
        Whether `var_weights`, and an offset, have a meaning.
    steps_shape : bool
        Whether `shape_steps` moves the shape.
    has_deviance : bool
        Whether it has one, and with it a variance function and one score and weight for each row.
    link_gives_mean : bool
        False where the link gives only the mean of a part, such as a hurdle's amounts.
    """

    name: ClassVar[str]
    kind: ClassVar[Kind]
    statsmodels_name: ClassVar[str | None] = None
    links: ClassVar[tuple[str, ...]] = POSITIVE_LINKS
    mean_range: ClassVar[tuple[float, float]] = (0.0, np.inf)
    has_dispersion: ClassVar[bool] = False
    shape_name: ClassVar[str | None] = None
    statsmodels_shape: ClassVar[str | None] = None
    default_shape: ClassVar[float] = 0.0
    takes_weights: ClassVar[bool] = True
    takes_offset: ClassVar[bool] = True
    steps_shape: ClassVar[bool] = False
    has_deviance: ClassVar[bool] = True
    link_gives_mean: ClassVar[bool] = True
    resolution: ClassVar[float] = 4e-15  # relative residuals below this are rounding error

    @property
    def parts(self) -> tuple[Any, ...]:
        """The linear predictors of a `Joint`; none where the mean's is the only one."""
        return ()

    @property
    def reading(self) -> str:
        """Sentences that say which way the coefficients run, where that is not plain."""
        return ""

    @property
    def atoms(self) -> tuple[float, ...]:
        """The responses that have a probability, where all others have a density."""
        return (0.0,) if self.kind == "mixed" else ()

    @property
    def fixed_shape(self) -> float | None:
        """The shape, where the user gave it."""
        return getattr(self, self.shape_name) if self.shape_name else None

    @property
    def free(self) -> tuple[str, ...]:
        """The fields of `Nuisance` that are estimated by maximum likelihood."""
        free_shape = self.shape_name is not None and self.fixed_shape is None
        return ("dispersion",) * self.has_dispersion + ("shape",) * free_shape

    @property
    def extra_parameters(self) -> int:
        """What `k` counts beside the mean: the free parameters, or a quasi family's dispersion."""
        return len(self.free) + (self.kind == "quasi")

    @property
    def initial_shape(self) -> float:
        """The fixed shape, or else a value to start from."""
        return self.default_shape if self.fixed_shape is None else self.fixed_shape

    @property
    def pearson_scale(self) -> bool:
        """Whether standard errors use the Pearson dispersion."""
        return self.kind != "discrete"

    @property
    def variance_key(self) -> Hashable:
        """A value shared by distributions with one fixed variance function, or else None."""
        return None if "shape" in self.free else (self.likelihood.name, self.fixed_shape)

    @property
    def likelihood(self) -> Distribution:
        """The distribution whose log density stands for this one's."""
        return self

    @property
    def has_trials(self) -> bool:
        """Whether the response is a share of successes, whose weights are the trials."""
        return self.likelihood.name == "binomial"

    @abstractmethod
    def check(self, y: Array, weights: Weights, column: str) -> None:
        """Raise a DataError if the response is outside the support."""

    @abstractmethod
    def variance(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        """Return the variance function."""

    @abstractmethod
    def variance_slope(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        """Return the derivative of the variance function."""

    @abstractmethod
    def canonical(self, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        """Return the canonical parameter theta, up to a constant."""

    @abstractmethod
    def deviance(self, y: Array, mu: Array, shape: Parameter, weights: Weights = None) -> Array:
        """Return the unit deviance, not multiplied by the weights."""

    @abstractmethod
    def log_saturated(self, y: Array, nuisance: Nuisance, weights: Weights) -> Array:
        """Return the log density of y where its mean is y."""

    @abstractmethod
    def log_tail(
        self, q: Array, mu: Array, nuisance: Nuisance, weights: Weights, upper: bool
    ) -> Array:
        """Return log P(Y > q) if `upper`, else log P(Y <= q)."""

    @abstractmethod
    def sample(
        self, rng: np.random.RandomState, mu: Array, nuisance: Nuisance, weights: Weights
    ) -> Array:
        """Draw a response for each mean."""

    def kernel(self, link: Link) -> Kernel:
        """Return the quickest accurate form of the per-row functions of eta."""
        return Kernel(self, link)

    def estimate(
        self,
        y: Array,
        mu: Array,
        weights: Weights,
        counts: Array,
        start: Nuisance | None = None,
        slack: Parameter = np.inf,
    ) -> Nuisance:
        """Estimate the free parameters of each fit by maximum likelihood, given its means.

        Parameters
        ----------
        y, weights : ndarray of shape (n,)
        mu : ndarray of shape (B, n)
            Rows that a fit doesn't count may hold anything.
        counts : ndarray of shape (B, n)
            How many times each row is in each fit's training set.
        start : Nuisance, optional
            Nearby values, which save time.
        slack : float or ndarray of shape (B, 1)
            As in `Start`.

        Returns
        -------
        Nuisance
            With fields of shape (B, 1).
        """
        mu, counts = np.broadcast_arrays(np.atleast_2d(mu), counts)
        found = Nuisance(1.0, self.initial_shape)
        size = len(mu)
        if self.free and size:
            near = None
            if start is not None:
                near = Start(*(_per_fit(x, size) for x in (start.dispersion, start.shape, slack)))
            y, mu, counts = (np.asarray(values, float) for values in (y, mu, counts))
            found = self._maximise(y, mu, weights, counts, near)
        dispersion, shape = _per_fit(found.dispersion, size), _per_fit(found.shape, size)
        return Nuisance(dispersion[:, None], shape[:, None])

    def shape_steps(self, y: Array, weights: Weights, counts: Array) -> ShapeStep:
        """Return a cheap step toward `estimate`, from (B, n) means and (B, 1) shapes."""
        return lambda _, shape: shape

    def at_boundary(self, nuisance: Nuisance) -> Array:
        """Return, for each fit, whether an estimated shape is at the edge of its range."""
        shape = np.broadcast_arrays(nuisance.shape, nuisance.dispersion)[0].ravel()
        return self._at_edge(shape) & ("shape" in self.free)

    def _at_edge(self, shape: Array) -> Array:
        return np.zeros(len(shape), bool)

    def _maximise(
        self, y: Array, mu: Array, weights: Weights, counts: Array, start: Start | None
    ) -> Nuisance:
        """Do the work of `estimate`, with parameters of shape (B,).

        The mean deviance is exact for the Gaussian and the inverse Gaussian.
        """
        return Nuisance(self._mean_deviance(y, mu, weights, counts))

    def _mean_deviance(self, y: Array, mu: Array, weights: Weights, counts: Array) -> Array:
        """Return each fit's mean deviance, which for an exact fit is that of rounding error."""
        shape = self.initial_shape
        sums = total(weigh(self.deviance(y, mu, shape), weights), counts)
        size = weigh(np.where(y == 0, 0, y**2 / self.variance(y, shape)), weights)
        least = np.maximum(self.resolution**2 * (counts @ size), _LEAST_DEVIANCE)
        return np.maximum(sums, least) / counts.sum(axis=1)


def _per_fit(value: Parameter, size: int) -> Array:
    return np.full(size, np.ravel(value), float)
