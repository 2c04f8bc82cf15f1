"""A response that is zero with a chance of its own, and otherwise comes from another family."""

# ruff: noqa: D102 (the methods are documented on Joint)

from abc import abstractmethod

import numpy as np
from scipy.special import expit, log_expit, logit

from selreport.arrays import Array
from selreport.families.distribution import Weights
from selreport.families.joint import Eta, Expansion, Joint, Part, logistic
from selreport.families.poisson import check_counts
from selreport.families.support import check_not_negative

_VANISHED = logit(1e-3)


class WithZeros(Joint):
    """The last predictor is the log odds of that chance, and the others are those of `base`."""

    link_gives_mean = False

    @property
    @abstractmethod
    def base(self) -> Joint:
        """The family of the other responses."""

    @property
    def point(self) -> float:
        """The response that has that chance: 0, or for a proportion it may be 1."""
        return 0.0

    @property
    def parts(self) -> tuple[Part, ...]:
        first, *others = self.base.parts
        first = first._replace(name="count" if self.kind == "discrete" else "amount")
        return first, *others, Part("one" if self.point else "zero", "zero")

    @property
    def is_truncated(self) -> bool:
        return self.base.is_truncated

    @property
    def reading(self) -> str:
        which = "a zero" if self.parts[0].blind_to else "an extra zero"
        return f"The zero part is the log odds of {which}. {super().reading}".strip()

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        way = self._with_zeros if self.point in y else self._without_zeros
        return way(y, eta, weights, density=True)

    def derivatives(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        way = self._with_zeros if self.point in y else self._without_zeros
        return way(y, eta, weights, density=False)

    def _without_zeros(self, y: Array, eta: Eta, weights: Weights, density: bool) -> Expansion:
        """Add the zero part's terms to those of `base`."""
        own = (self.base.expand if density else self.base.derivatives)(y, eta[:-1], weights)
        p, rest, beyond = logistic(eta[-1])
        if density:
            yield next(own) + (np.log(rest) - beyond)
        last = len(scores := next(own))
        yield [*scores, np.zeros(y.shape) - p]
        yield {**next(own), (last, last): p * rest}

    @abstractmethod
    def _with_zeros(self, y: Array, eta: Eta, weights: Weights, density: bool) -> Expansion:
        """Do as `expand`, or else `derivatives`, where some rows are at the point."""

    def check(self, y: Array, weights: Weights, column: str) -> None:
        if self.kind == "discrete":
            check_counts(self, y, weights, column)
        check_not_negative(f"The {self.name} family needs amounts from zero up", y, column)

    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        (mu, variance), rest = self.base.moments(eta[:-1], weights), expit(-eta[-1])
        gap = mu - self.point
        return self.point + rest * gap, rest * (variance + (1 - rest) * gap**2)

    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        rest = log_expit(-eta[-1]) + self.base.tail(np.maximum(q, 0), eta[:-1], weights, upper)
        if (holds_point := (self.point > q) == upper).any():
            rest = np.where(holds_point, np.logaddexp(log_expit(eta[-1]), rest).clip(max=0), rest)
        return np.where(q < 0, 0 if upper else -np.inf, rest)

    def between(self, low: Array, high: Array, eta: Eta, weights: Weights) -> Array:
        # The point's chance is in both lower tails, where it would swamp a narrow interval's.
        ends = np.maximum(low, 0), np.maximum(high, 0)
        rest = log_expit(-eta[-1]) + self.base.between(*ends, eta[:-1], weights)
        holds_point = (low < self.point) & (self.point <= high)
        return np.where(holds_point, np.logaddexp(log_expit(eta[-1]), rest).clip(max=0), rest)

    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        drawn = self.base.draw(rng, eta[:-1], weights)
        return np.where(rng.random_sample(drawn.shape) < expit(eta[-1]), self.point, drawn)

    def bounded(self, eta: Eta, least: float) -> list[Array]:
        return [*self.base.bounded(eta[:-1], least), np.clip(eta[-1], logit(least), -logit(least))]

    def limits(self, eta: Eta) -> dict[str, tuple[Array, str]]:
        name = self.parts[-1].name
        meaning = f"There are no {name}s"
        if not self.parts[0].blind_to:
            meaning = f"There are no extra zeros: the {self.base.name} expects as many as occur"
        return {**self.base.limits(eta[:-1]), name: (eta[-1] < _VANISHED, meaning)}
