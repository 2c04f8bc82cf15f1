"""The mean of losses over rows, and its standard error."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from selreport.arrays import Array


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
        return losses @ self._shares

    def standard_error(self, losses: Array) -> Array:
        """Return the standard error of `mean`."""
        shares, groups, mean = self._shares, self.groups, self.mean(losses)
        # A weighted mean is a ratio, whose denominator varies with the rows as well.
        weights = 1 if self.importance is None else self.importance / self.mean(self.importance)
        residuals = losses - mean[:, None] * weights
        if groups is None:
            units = float(self.counts[shares > 0].sum())
            squares = residuals**2 @ (shares**2 / self.counts)
        else:
            membership = csr_array((shares, groups, np.arange(len(groups) + 1)))
            units = float(np.count_nonzero(np.bincount(groups, shares)))
            squares = ((residuals @ membership) ** 2).sum(axis=1)
        variance = squares * (units / (units - 1) if units > 1 else np.nan)
        return np.where(np.isinf(mean), np.inf, np.sqrt(variance))

    @property
    def _shares(self) -> Array:
        return self.tested / self.tested.sum(dtype=float)
