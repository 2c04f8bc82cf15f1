"""The mean of losses over rows, with its standard error and its interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from selreport.arrays import Array, rows_at_ranks
from selreport.splits.independent import Independent

# A sample that lacks the rare large losses has both a low mean and a low standard error. These
# are set so that 95% intervals cover on real tables; see docs/evidence.md.
_WIDENING = 1.1
_PER_SKEWNESS = 3.0
_LEAST_SKEWNESS = 10.0  # over the units, as a few groups can be alike by chance and show none
_UNSEEN = 12.0  # for tables with a few vast values


@dataclass(frozen=True, eq=False)
class Spread:
    """The scatter of held-out losses among independent units.

    Attributes
    ----------
    units : Independent
    sizes : (units,) array
        The weight that each unit has in a mean loss, over all its copies.
    """

    units: Independent
    sizes: Array

    @classmethod
    def of(cls, units: Independent, tested: Array, importance: Array | None) -> "Spread":
        """Describe the units, given how often each row is tested and any weights of its losses."""
        if importance is not None:  # the mean is then a ratio, whose denominator varies too
            tested = tested * importance / np.average(importance, weights=tested)
        return cls(units, units.sums(tested.astype(float)))

    def residuals(self, losses: Array) -> Array:
        """Return what one copy of each unit adds to the mean of (..., n) summed losses."""
        sums, total = self.units.sums(losses), self.sizes.sum()
        return (sums - sums.sum(axis=-1, keepdims=True) / total * self.sizes) / (
            total * self.units.copies
        )

    @property
    def count(self) -> int:
        """The number of units that were tested."""
        return int(self.units.copies[self.sizes > 0].sum())

    def standard_error(self, losses: Array) -> Array:
        """Return the standard error of the mean of (..., n) summed losses."""
        squares = self.residuals(losses) ** 2 @ self.units.copies
        variance = squares * (self.count / (self.count - 1) if self.count > 1 else np.nan)
        return np.where(np.isinf(losses.sum(axis=-1)), np.inf, np.sqrt(variance))

    def margins(self, losses: Array, fit_error: float) -> Array:
        """Return how far a 95% interval reaches below and above the mean of (n,) summed losses."""
        residuals, copies = self.residuals(losses), self.units.copies
        squares = residuals**2 @ copies
        skewness = residuals**3 @ copies / squares**1.5 if squares > 0 else 0
        t, least = _WIDENING * stdtrit(self.count - 1, 0.975), _LEAST_SKEWNESS / self.count
        widths = t + _PER_SKEWNESS * np.maximum([-skewness, skewness], [0, least])
        return np.hypot(self.standard_error(losses), fit_error) * widths

    def unseen_tail(self, losses: Array) -> float:
        """Return what losses too rare for this sample may add to the mean of (n,) summed ones.

        The largest of m squared normal errors is about 2 log m times their mean. Whatever the
        largest loss has beyond that hints at larger ones.
        """
        residuals, copies = self.residuals(losses), self.units.copies * (self.sizes > 0)
        ranks = np.array([self.count // 2, self.count - 1])
        median, largest = residuals[rows_at_ranks(copies, ranks, residuals)]
        light = 2 * np.log(self.count) * np.average(np.abs(residuals - median), weights=copies)
        return _UNSEEN * max(float(largest - median - light), 0)


@dataclass(frozen=True, eq=False)
class RowMeans:
    """Averages (R, n) losses, taking rows or else whole groups as independent.

    Attributes
    ----------
    counts : (n,) array
        The copies of each row.
    tested : (n,) array
        How often those copies are scored, in all. Scoring one again adds no information.
    groups : (n,) array or None
    importance : (n,) array or None
        Any weights that the losses have been multiplied by.
    """

    counts: Array
    tested: Array
    groups: Array | None
    importance: Array | None

    def mean(self, losses: Array) -> Array:
        """Return the mean loss."""
        return losses @ (self.tested / self.tested.sum(dtype=float))

    def standard_error(self, losses: Array) -> Array:
        """Return the standard error of `mean`."""
        units = Independent.rows(self.counts, self.groups)
        return Spread.of(units, self.tested, self.importance).standard_error(losses * self.tested)
