"""Rows in the order of their predictions: calibration by bin, and the Lorenz curve."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.families.distribution import weigh
from selreport.inference.fit import Fit

BINS = 10


@dataclass(frozen=True, eq=False)
class Rates:
    """Responses and predictions per unit of exposure, for the rows that have a prediction.

    Attributes
    ----------
    observed, predicted : ndarray
    weight : ndarray
        Exposure times variance weight, or trials, over all copies of the row.
    variance : ndarray
        That of `weight` * `observed`.
    """

    observed: Array
    predicted: Array
    weight: Array
    variance: Array


def exposure_of(fit: Fit) -> Array:
    """Return the exposure: the one given, or else the offset of a log link, as a multiplier."""
    model = fit.model
    if (given := fit.footing.sample.exposure) is not None:
        return given
    multiplies = model.family.log_response or (model.family.link.name == "log" and not model.scale)
    if multiplies and model.rows.offset is not None:
        return np.exp(model.rows.offset)
    return np.ones(len(model.counts))


def rates(fit: Fit, mu: Array, per_exposure: bool) -> Rates:
    """Put predicted means, and the responses, on the scale of rates."""
    model, exposure = fit.model, exposure_of(fit) if per_exposure else 1.0
    observed, weights = model.rows.observed, model.rows.weights
    if model.scale is None:
        unit = model.family.distribution.variance(mu, fit.nuisance.shape, weights)
        variance = weigh(fit.scale * np.maximum(unit, 0), weights)
    else:  # a back-transformed variance need not exist
        variance = weigh(observed - mu, weights) ** 2
    counts = model.counts.astype(float)
    arrays = (
        observed / exposure,
        mu / exposure,
        weigh(counts * exposure, weights),
        counts * variance,
    )
    return Rates(*(values[np.isfinite(mu)] for values in arrays))


def ranks(values: Array) -> Array:
    """Return dense ranks from 0, in which values that differ only by rounding are tied."""
    order = np.argsort(values)
    ordered = values[order]
    result = np.empty(len(values), dtype=np.intp)
    result[order] = np.r_[0, np.cumsum(np.diff(ordered) > 1e-13 * np.abs(ordered[1:]))]
    return result


def equal_bins(values: Array, weight: Array, bins: int) -> Array:
    """Return each row's bin, of rising value and about equal weight. Ties share a bin."""
    rank = ranks(values)
    mass = np.bincount(rank, weight)
    middle = (mass.cumsum() - mass / 2) / mass.sum()
    return np.unique(np.minimum(middle * bins // 1, bins - 1), return_inverse=True)[1][rank]


def calibration(rows: Rates) -> pd.DataFrame:
    """Return the mean predicted and observed rate in each bin."""
    bins = equal_bins(rows.predicted, rows.weight, BINS)
    weight = np.bincount(bins, rows.weight)
    columns = {
        "predicted": np.bincount(bins, rows.weight * rows.predicted) / weight,
        "observed": np.bincount(bins, rows.weight * rows.observed) / weight,
        "se": np.sqrt(np.bincount(bins, rows.variance)) / weight,
        "weight": weight,
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(weight) + 1, name="bin"))


def lorenz_curve(rows: Rates) -> tuple[Array, Array]:
    """Return the cumulative shares of exposure and of response, from the lowest prediction up."""
    rank = ranks(rows.predicted)
    exposure, response = (
        np.r_[0, np.bincount(rank, amount).cumsum()]
        for amount in (rows.weight, rows.weight * rows.observed)
    )
    return exposure / exposure[-1], response / response[-1]


def gini(exposure: Array, response: Array) -> float:
    """Return twice the area between the diagonal and a Lorenz curve."""
    return float(1 - np.diff(exposure) @ (response[1:] + response[:-1]))


def lift(exposure: Array, response: Array) -> float:
    """Return the rate in the top tenth of the exposure over the overall rate."""
    return float((1 - np.interp(0.9, exposure, response)) / 0.1)
