"""What the training rows of a batch of fits say, before any is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from selreport.arrays import Array, nan_as_inf, part, pieces, total
from selreport.solver.costs import shapes_at_once
from selreport.solver.inverse import invert
from selreport.solver.problem import Problem, times


class PerFit:
    """A dataclass whose arrays all have a row for each fit."""

    def __getitem__(self, fits: Any) -> Self:
        return type(self)(**{name: part(values, fits) for name, values in vars(self).items()})

    def __setitem__(self, fits: Any, other: Self) -> None:
        for name, values in vars(self).items():
            if values is not None:
                values[fits] = getattr(other, name)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """Put batches end to end."""
        if len(batches) == 1:
            return batches[0]
        parts = {name: [vars(each)[name] for each in batches] for name in vars(batches[0])}
        joined = {k: None if v[0] is None else np.concatenate(v) for k, v in parts.items()}
        return type(batches[0])(**joined)


@dataclass(frozen=True)
class Batch(PerFit):
    """What differs among B fits of one problem.

    Attributes
    ----------
    counts : (B, n) array
    shape : (B, 1) array
    axes, pinned
        The subspace of each fit, as `invert` takes it.
    gram : (B, r, r) array
        Z'Z over the training rows.
    mean : (B, 1) array
        The mean response, moved inside the domain.
    rows : (B,) array
        The number of training rows.
    size : (B,) array
        The sum of y^2 / V, to which rounding in the misfit is proportional.
    separable : (B,) array of bool
        Whether some response is a mean that no finite eta gives. If not, the maximum is finite.
    """

    counts: Array
    shape: Array
    axes: Array | None
    pinned: Array
    gram: Array
    mean: Array
    rows: Array
    size: Array
    separable: Array

    @staticmethod
    def of(
        problem: Problem,
        counts: Array,
        shape: Array,
        axes: Array | None,
        pinned: Array,
        gram: Array,
    ) -> "Batch":
        """Summarise the training rows."""
        family, y, mean = problem.family, problem.y, training_mean(problem, counts)
        times_in = counts.astype(float)
        squares = y**2 if problem.weights is None else y**2 * problem.weights
        variance = family.distribution.variance(y[None], shape, problem.weights)
        # A response near zero may have next to no variance, so the mean's sets a limit.
        size = np.minimum(
            total(np.where(variance > 0, squares / variance, 0), times_in),
            times_in @ squares / family.distribution.variance(mean, shape)[:, 0],
        )
        separable = is_separable(problem, times_in, mean)
        return Batch(counts, shape, axes, pinned, gram, mean, times_in.sum(axis=1), size, separable)

    def misfit(self, problem: Problem, eta: Array) -> Array:
        """Return each fit's misfit at a (B, n) eta; infinite outside the domain."""
        misfit = problem.family.misfit(problem.y, eta, self.shape, problem.weights)
        misfit = total(misfit, self.counts)
        return nan_as_inf(misfit)

    def solve(self, squares: Array, vectors: Array, ridge: Array | float = 1e-16) -> Array:
        """Solve each (r, r) system within its fit's subspace."""
        inverse = invert(squares, self.axes, ridge, self.pinned)[0]
        return self.confined(times(inverse, self.confined(vectors)))

    def confined(self, vectors: Array) -> Array:
        """Project on the subspaces, which rounding leaves where a system is nearly singular."""
        if self.axes is None:
            return vectors
        return times(self.axes, times(self.axes.transpose(0, 2, 1), vectors))


def training_mean(problem: Problem, counts: Array) -> Array:
    """Return the (B, 1) mean response, moved inside the domain of the family and the link."""
    family, y = problem.family, problem.y
    weights = np.ones(len(y)) if problem.weights is None else problem.weights
    columns, sums = np.array([weights, weights * y]).T, np.empty((len(counts), 2))
    for some in pieces(len(counts), shapes_at_once(len(y))):  # as the product casts the counts
        sums[some] = counts[some] @ columns
    size, mean = sums[:, :1], sums[:, 1:] / sums[:, :1]
    low, high = family.distribution.mean_range
    mean = np.where(mean <= low, low + 0.25 / (size + 1), mean)
    mean = np.where(mean >= high, high - 0.25 / (size + 1), mean)
    if not (linked := np.isfinite(family.link.link(mean))).all():
        mean = np.where(linked, mean, (counts @ np.abs(columns[:, 1:])) / size)
    return mean


def is_separable(problem: Problem, counts: Array, mean: Array) -> Array:
    """Mark the fits with a response that no finite eta gives, given their (B, 1) mean responses."""
    beyond = ~has_own_eta(problem)
    if problem.family.link.name == "inverse":  # the pole parts the responses by their sign
        beyond = beyond | (problem.y * mean < 0)
    return np.asarray((counts * beyond).sum(axis=1) > 0)


def has_own_eta(problem: Problem) -> Array:
    """Return the rows whose response is the mean at some valid eta."""
    family, y = problem.family, problem.y
    low, high = family.distribution.mean_range
    return (low < y) & (y < high) & np.isfinite(eta := family.link.link(y)) & family.valid(eta)


def on_training(values: Array, counts: Array) -> Array:
    """Return counts * values, and zero in a held-out row, which may hold anything."""
    product = values * counts
    return product if np.isfinite(product.sum()) else np.where(counts > 0, product, 0)
