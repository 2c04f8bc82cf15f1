"""Measures of a set of predictions that are not a mean of losses over the rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from selreport.arrays import Array


def auc(y: Array, mu: Array, weights: Array | None = None) -> float:
    """Return the area under the ROC curve: the chance that an event outranks a non-event.

    Parameters
    ----------
    y : (n,) array
        Zeros and ones, or the proportion of events in each row.
    mu : (n,) array
        Predictions, or anything that rises with them. A tie counts one half.
    weights : (n,) array, optional
        The trials that each row stands for.

    Returns
    -------
    float
        NaN without both outcomes, or where a prediction is missing.
    """
    y = np.asarray(y, dtype=float)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
    return float(aucs(y, mu, weights[None])[0])


def aucs(y: Array, mu: Array, weights: Array) -> Array:
    """Return the `auc` under each row of (T, n) weights, sorting only once."""
    levels, level = np.unique(mu, return_inverse=True)
    areas = np.full(len(weights), np.nan)
    for t, each in enumerate(weights):
        events = np.bincount(level, each * y, len(levels))
        others = np.bincount(level, each * (1 - y), len(levels))
        if (pairs := events.sum() * others.sum()) > 0 and not np.isnan(levels[-1]):
            areas[t] = events @ (np.cumsum(others) - others / 2) / pairs
    return areas


class Groups(NamedTuple):
    """Each row's group, and how many independent copies of that group its counts add up."""

    labels: Array
    copies: Array | float = 1.0

    def sums(self, values: Array) -> Array:
        """Return sums by group, scaled so that their squares add up as those of the copies do."""
        return np.bincount(self.labels, values / np.sqrt(self.copies))

    def number(self, counts: Array) -> float:
        """Return the number of independent groups that have any counts."""
        plain, copied = (np.bincount(self.labels, x) for x in (counts, counts * self.copies))
        return float((copied[plain > 0] / plain[plain > 0]).sum())


def variance_of_sum(residuals: Array, counts: Array, groups: Groups | None) -> tuple[float, float]:
    """Return the variance of `counts` @ `residuals`, and its degrees of freedom.

    The residuals add up to zero. Each copy of a row is independent, or else each group.
    """
    if groups is None:
        units, squares = counts.sum(dtype=float), counts @ residuals**2
    else:
        units, squares = groups.number(counts), (groups.sums(counts * residuals) ** 2).sum()
    return (float(squares * units / (units - 1)), units - 1) if units > 1 else (np.nan, np.nan)


def ratio_interval(
    observed: Array, expected: Array, counts: Array, groups: Groups | None, level: float = 0.95
) -> tuple[float, float, float]:
    """Return the observed total over the expected one, and the ends of its interval.

    The variance is that of a ratio estimator, from the residuals, and so holds whatever the family.
    The interval is symmetric in the log of the ratio, unless some response is negative.
    """
    total = counts @ expected
    ratio = counts @ observed / total
    variance, df = variance_of_sum(observed - ratio * expected, counts, groups)
    margin = stdtrit(df, (1 + level) / 2) * np.sqrt(variance) / abs(total)
    if ratio > 0 and observed.min() >= 0:
        return ratio, ratio * np.exp(-margin / ratio), ratio * np.exp(margin / ratio)
    return ratio, ratio - margin, ratio + margin


def auc_interval(
    y: Array, mu: Array, counts: Array, groups: Groups | None
) -> tuple[float, float, float]:
    """Return the AUC and DeLong's 95% interval; with groups, Obuchowski's form of it."""
    level = np.unique(mu, return_inverse=True)[1]
    events, others = counts * y, counts * (1 - y)
    if not (pairs := events.sum() * others.sum()) > 0:
        return np.nan, np.nan, np.nan

    def share_below(weights: Array) -> Array:
        mass = np.bincount(level, weights)
        return ((mass.cumsum() - mass / 2) / mass.sum())[level]

    # DeLong's placement values: the share of the other outcome that a row is ranked rightly
    # against, as an event and as a non-event. The area is the mean of either.
    placed = share_below(others), 1 - share_below(events)
    area = events @ placed[0] * others.sum() / pairs
    sides = [
        (x, (place - area) / x.sum()) for x, place in zip((events, others), placed, strict=True)
    ]
    variance, df = sum(variance_of_sum(own, x, groups)[0] for x, own in sides), np.inf
    if groups is not None:
        first, second = (groups.sums(x * own) for x, own in sides)
        df = groups.number(counts) - 1
        variance += float(2 * (first @ second) * (df + 1) / df)
    margin = (ndtri(0.975) if groups is None else stdtrit(df, 0.975)) * np.sqrt(variance)
    return area, np.maximum(area - margin, 0), np.minimum(area + margin, 1)
