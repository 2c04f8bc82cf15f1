"""What the families of a categorical response share."""

# ruff: noqa: D102 (the methods are documented on Joint)

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from selreport.arrays import Array
from selreport.errors import DataError, LimitError
from selreport.families.distribution import Kind, Weights
from selreport.families.joint import Eta, Joint, Training
from selreport.families.support import fractional, refuse
from selreport.findings import counted

MAX_LEVELS = 50  # each has a predictor, and the work grows with their square


@dataclass(frozen=True)
class Categorical(Joint):
    """A response that is one of some levels.

    Attributes
    ----------
    levels : tuple
        Their labels, in order; empty until `of` has seen the response.
    values : tuple of float
        The rising numbers by which the response gives them.
    """

    levels: tuple[Any, ...] = ()
    values: tuple[float, ...] = ()

    kind: ClassVar[Kind] = "discrete"

    def of(self, y: Array, labels: tuple[Any, ...], column: str) -> Self:
        """Return the family with the levels of a response: its `labels`, or its whole numbers."""
        problem = f"The {self.name} family needs labels or whole numbers, but {column!r} has others"
        refuse(fractional(y), y, problem, "Cut it into classes, or use family='gaussian'.")
        values = np.unique(y).tolist()
        if len(values) < 2:
            raise DataError(f"{column!r} has one level in the rows used, and needs two or more.")
        if len(values) > MAX_LEVELS:
            raise LimitError(
                f"{column!r} has {counted(len(values), 'level')}, and the limit for the "
                f"{self.name} family is {MAX_LEVELS}. Merge levels, or model it as a number."
            )
        levels = (labels[round(value)] if labels else round(value) for value in values)
        return replace(self, levels=tuple(levels), values=tuple(values))

    def codes(self, y: Array) -> Array:
        """Return the position of each response's level."""
        return np.searchsorted(self.values[:-1], y)

    @abstractmethod
    def probabilities(self, eta: Eta) -> Array:
        """Return the (levels, B, m) probabilities."""

    @abstractmethod
    def predictors(self, probabilities: Array) -> list[Array]:
        """Return predictors that give these probabilities."""

    def check(self, y: Array, weights: Weights, column: str) -> None:
        problem = f"{column!r} has values that are not among the fitted levels"
        refuse(~np.isin(y, self.values), y, problem, "Leave those rows out.")

    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        return (np.full(eta[0].shape, np.nan),) * 2

    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        each = zip(self.values, self.probabilities(eta), strict=True)
        return np.log(np.minimum(sum(p * ((value > q) == upper) for value, p in each), 1))

    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        below = self.probabilities(eta).cumsum(axis=0)[:-1]
        return np.array(self.values)[(below < rng.random_sample(below.shape[1:])).sum(axis=0)]

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        shares = np.array([training.average(y == value) for value in self.values]) + 1e-6
        return self.predictors(shares / shares.sum(axis=0))

    def bounded(self, eta: Eta, least: float) -> list[Array]:
        return self.predictors(self.probabilities(eta) * (1 - least * len(self.values)) + least)
