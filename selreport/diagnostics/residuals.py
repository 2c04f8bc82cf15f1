"""The responses set against their fitted distributions: quantile residuals, zeros, rootogram."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from selreport.arrays import Array
from selreport.families.distribution import weigh
from selreport.inference.fit import Fit
from selreport.model import Model
from selreport.solver.matrix import ALL
from selreport.solver.problem import part

ROOTOGRAM_ROWS = 40
_MOST_DISTRIBUTIONS = 20_000  # summed in a rootogram
_STREAM = 0xD1A6  # keeps these draws apart from the folds' and the resamples'


class Zeros(NamedTuple):
    """The number of zero responses, its expectation under the fit, and its standard deviation."""

    observed: int
    expected: float
    se: float


class Tails(NamedTuple):
    """Log probabilities of being at or below, and above, both ends of each response's interval.

    Each is a (2, n) array. The ends coincide where the response has a density.
    """

    below: Array
    above: Array


def is_count(model: Model) -> bool:
    """Say whether the model gives probabilities to counts that can exceed one."""
    distribution, weights = model.family.distribution, model.rows.weights
    if distribution.name == "binomial":
        return weights is not None and weights.max() > 1
    return distribution.kind == "discrete" or model.by_interval


def tails(fit: Fit, some: Array | slice = ALL) -> Tails:
    """Return where each response falls in its fitted distribution, on the comparison's scale."""
    model, rows = fit.model, fit.model.rows[some]
    y, weights, distribution = rows.y, rows.weights, model.family.distribution
    if model.by_interval:
        ends = _interval(model, rows.observed, rows.observed)
    elif distribution.kind == "discrete":
        ends = y - (1 if weights is None else 1 / weights), y
    else:
        ends = np.where((y == 0) & (distribution.kind == "mixed"), -np.inf, y), y
        if model.tail_at_zero:
            low, high = model.interval(np.array([-np.inf]), np.zeros(1))
            ends = np.where(rows.observed == 0, low, y), np.where(rows.observed == 0, high, y)
    mu, wide = model.family.link.inverse(fit.eta[some]), ends[0] < ends[1]

    def both_ends(upper: bool) -> Array:
        values = np.tile(distribution.log_tail(ends[1], mu, fit.nuisance, weights, upper), (2, 1))
        if wide.any():
            given = ends[0][wide], mu[wide], fit.nuisance, part(weights, wide)
            values[0, wide] = distribution.log_tail(*given, upper)
        return values

    below, above = both_ends(False), both_ends(True)
    if model.scale is not None and not model.scale.increasing:
        return Tails(above[::-1], below[::-1])
    return Tails(below, above)


def quantile_residuals(where: Tails, seed: int) -> Array:
    """Return Dunn and Smyth's residuals, each worked out in the smaller tail."""
    uniform = np.random.RandomState(np.random.PCG64([seed, _STREAM])).random_sample
    share = uniform(where.below.shape[1])
    mixture = np.log([1 - share, share])
    below, above = (np.logaddexp(*(tail + mixture)) for tail in where)
    return np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))


def uniform_distance(where: Tails, counts: Array) -> float:
    """Return Kolmogorov's distance of the residuals from their ideal, averaged over the draws."""
    low, high = np.exp(where.below)
    width, share = np.maximum(high - low, 1e-300), counts / counts.sum(dtype=float)
    levels = np.arange(0.025, 1, 0.025)
    return float(max(abs(np.clip((u - low) / width, 0, 1) @ share - u) for u in levels))


def zeros(fit: Fit) -> Zeros | None:
    """Count the zeros, where the model gives zero a probability that its mean does not fix."""
    model = fit.model
    if not (is_count(model) or model.family.distribution.kind == "mixed"):
        return None
    chance, counts = _at_most(fit, 0, ALL), model.counts.astype(float)
    response = model.rows.observed if model.by_interval else model.rows.y
    variance = counts @ (chance * (1 - chance))
    return Zeros(int(counts @ (response == 0)), float(counts @ chance), float(np.sqrt(variance)))


def rootogram(fit: Fit) -> pd.DataFrame | None:
    """Tabulate the observed and expected frequencies of the counts."""
    model = fit.model
    if not is_count(model):
        return None
    rows, counts = model.rows, model.counts.astype(float)
    observed = rows.observed if model.by_interval else np.rint(weigh(rows.y, rows.weights))
    starts = _classes(observed, counts)
    classes = np.maximum(np.searchsorted(starts, observed, side="right") - 1, 0)

    some, copies = np.arange(len(counts)), counts
    if len(counts) > _MOST_DISTRIBUTIONS:  # evenly spaced quantiles of the means stand for all
        means = weigh(model.family.link.inverse(fit.eta), rows.weights)
        step = fit.nobs / _MOST_DISTRIBUTIONS
        marks = (np.arange(_MOST_DISTRIBUTIONS) + 0.5) * step
        some = _rows_at_ranks(means, counts, marks)
        copies = np.full(len(some), step)
    cumulative = [0, *(copies @ _at_most(fit, start - 1, some) for start in starts[1:]), fit.nobs]
    columns = {
        "observed": np.bincount(classes, counts, len(starts)),
        "expected": np.maximum(np.diff(cumulative), 0),
        "last": np.r_[starts[1:] - 1, np.inf],
    }
    return pd.DataFrame(columns, pd.Index(starts.astype(np.int64), name="count"))


def _rows_at_ranks(values: Array, counts: Array, ranks: Array) -> Array:
    """Return the rows that stand at some ranks, when each is repeated as often as it counts."""
    order = np.argsort(values, kind="stable")
    return order[np.searchsorted(counts[order].cumsum(), ranks)]


def _classes(observed: Array, counts: Array) -> Array:
    """Return the first count of each class; a long upper tail goes into the last."""
    low, high = observed.min(), observed.max()
    if high >= ROOTOGRAM_ROWS:
        top = observed[_rows_at_ranks(observed, counts, 0.98 * counts.sum())]
        high = min(high, max(top, low + ROOTOGRAM_ROWS - 1))
    if low > 0 and high < ROOTOGRAM_ROWS:
        low = 0
    return np.arange(low, high + 1, np.ceil((high - low + 1) / ROOTOGRAM_ROWS))


def _interval(model: Model, first: Array, last: Array) -> tuple[Array, Array]:
    """Return the values that round to the counts `first` to `last`, on the model's scale."""
    return model.interval(np.where(first == 0, -np.inf, first - 0.5), last + 0.5)


def _at_most(fit: Fit, count: float, rows: Array | slice) -> Array:
    """Return each row's probability of a count no greater than this."""
    model, eta, weights = fit.model, fit.eta[rows], part(fit.model.rows.weights, rows)
    family = model.family
    if model.by_interval:
        ends = _interval(model, np.array([-np.inf]), np.array([count], dtype=float))
        return np.exp(family.log_interval(*ends, eta, fit.nuisance, weights))
    rate = np.full(len(eta), count) / (1 if weights is None else weights)
    mu = family.link.inverse(eta)
    return np.exp(family.distribution.log_cdf(rate, mu, fit.nuisance, weights))
