"""Rows in the order of their held-out predictions: calibration by bin, and the Lorenz curve.

Predictions of different refits can't be ranked together: a fold with high responses leaves a low
training mean, so that even a constant would look worse than chance. Each is ranked among its own
refit's predictions for a common set of rows instead, which takes none of the held-out responses.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np
import pandas as pd

from selreport.arrays import Array, pieces
from selreport.assessment.held_out import predictions
from selreport.assessment.losses import brier
from selreport.data.sample import Sample
from selreport.errors import LimitError
from selreport.families.distribution import weigh
from selreport.families.predictive import Observations
from selreport.results.diagnostics.residuals import some_rows
from selreport.results.estimate import Estimate
from selreport.results.results import Results
from selreport.splits.folds import REUSABLE_FOLDS
from selreport.splits.scheme import Splits

BINS = 10
_MOST_COMMON = 50_000  # rows to rank among; the ties that they leave move an AUC by under 1e-5
_ROUNDING = 1e-12  # relative difference, within which two predictions are tied


@dataclass(frozen=True, eq=False)
class Rates:
    """Responses and predictions per unit of exposure, for each row in each fold that tests it.

    Attributes
    ----------
    observed, predicted : ndarray
    weight : ndarray
        Exposure times variance weight, or trials, over the copies tested.
    variance : ndarray
        That of `weight` * `observed`, from the residual.
    rank : ndarray
        Of the prediction, comparable between folds.
    group : ndarray or None
    row : ndarray
        The position among the rows used.
    """

    observed: Array
    predicted: Array
    weight: Array
    variance: Array
    rank: Array
    group: Array | None
    row: Array


def exposure_of(
    fit: Estimate, sample: Sample | None = None, rows: Observations | None = None
) -> Array:
    """Return the exposure given, or else the offset of a log link; by default, of the rows used."""
    model, rows = fit.model, rows or fit.model.rows
    if (given := (sample or fit.common_scale.sample).exposure) is not None:
        return given
    multiplies = model.family.log_response or (model.family.link.name == "log" and not model.scale)
    if multiplies and rows.offset is not None:
        return np.exp(rows.offset)
    return np.ones(len(rows.y))


def ranking_folds(results: Results) -> Splits | None:
    """Return the comparison's folds, or ten fresh ones for leave-one-out and the like.

    Leaving out one row tilts a slope near zero away from that row's own response, so a useless
    predictor would rank the rows far worse than chance.
    """
    folds, counts = results.plan.folds, results.common_scale.sample.counts
    many = folds is not None and (folds.kind == "loo" or len(folds) > REUSABLE_FOLDS[-1])
    if folds and many and (folds.is_partition or folds.kind == "kfold"):
        with suppress(LimitError):  # with too many copies to deal into folds, one tilts nothing
            return results.derive("ranking_folds", partial(folds.within, counts, results.seed))
    return folds


def rates(fit: Estimate, folds: Splits, per_exposure: bool) -> Rates | None:
    """Put held-out means, and the responses, on the scale of rates; None if no refit predicts."""
    model, counts = fit.model, fit.model.counts.astype(float)
    exposure = exposure_of(fit) if per_exposure else np.ones(len(counts))
    weight, cells = weigh(counts * exposure, model.rows.weights), []
    common = np.zeros(len(counts), dtype=bool)
    common[some_rows(counts, _MOST_COMMON)] = True
    for known, test, means in _refit_means(fit, folds, common):
        share = mid_shares(means / exposure[known], weight[known] * common[known])
        tested = np.flatnonzero(test)
        cells.append((known[tested], test[tested], means[tested], share[tested]))
    if not any(len(row) for row, *_ in cells):
        return None
    row, copies, mu, share = map(np.concatenate, zip(*cells, strict=True))
    part = copies / np.bincount(row, copies)[row]  # a row counts once, however often it is tested
    rows, groups = model.rows[row], fit.common_scale.sample.groups
    if model.family.distribution.name == "binomial":  # each trial has a residual of its own
        variance = weigh(brier(rows.observed, mu), rows.weights)
    else:
        variance = weigh(rows.observed - mu, rows.weights) ** 2
    return Rates(
        observed=rows.observed / exposure[row],
        predicted=mu / exposure[row],
        weight=part * weight[row],
        variance=part * counts[row] * variance,
        rank=ranks(share),
        group=None if groups is None else groups[row],
        row=row,
    )


def _refit_means(fit: Estimate, folds: Splits, common: Array) -> Iterator[tuple[Array, ...]]:
    """Yield, for each fold, its test rows and the `common` ones, their test copies and means.

    Rows without a finite mean are left out, as are all those of a refit that failed.
    """
    every = np.arange(len(common))
    for piece in pieces(len(folds), fit.procedure.batch):
        block, found = folds.block(piece.start, piece.stop), defaultdict(list)
        for part in predictions(fit.procedure.fit(block.train), (block.test > 0) | common):
            means, rows = part.values(attrgetter("mean")), every[part.rows]
            known = np.isfinite(means) & part.copies
            for split, own, wanted in zip(part.split[:, 0].tolist(), means, known, strict=True):
                found[split].append((rows[wanted], own[wanted]))
        for split in sorted(found):
            rows, means = map(np.concatenate, zip(*found[split], strict=True))
            if len(rows):
                yield rows, block.test[split, rows], means


def ranks(values: Array) -> Array:
    """Return dense ranks from 0, in which values that differ only by rounding are tied."""
    order = np.argsort(values)
    ordered = values[order]
    result = np.empty(len(values), dtype=np.intp)
    result[order] = np.r_[0, np.cumsum(np.diff(ordered) > _ROUNDING * np.abs(ordered[1:]))]
    return result


def mid_shares(values: Array, weight: Array) -> Array:
    """Return the share of the weight below each value, with half of that tied with it."""
    rank = values if values.dtype.kind == "i" else ranks(values)  # ranks need no second sort
    mass = np.bincount(rank, weight)
    return ((mass.cumsum() - mass / 2) / mass.sum())[rank]


def equal_bins(values: Array, weight: Array, bins: int) -> Array:
    """Return each row's bin, of rising value and about equal weight. Ties share a bin."""
    place = np.minimum((mid_shares(values, weight) * bins).astype(np.intp), bins - 1)
    return (np.cumsum(np.bincount(place) > 0) - 1)[place]  # numbered without the empty ones


def calibration(rows: Rates, bins: Array | None = None) -> pd.DataFrame:
    """Return the mean predicted and observed rate in each bin: by default, of the prediction.

    The errors come from the residuals. A wrong model's own can be wide enough to hide its bias.
    """
    bins = equal_bins(rows.rank, rows.weight, BINS) if bins is None else bins
    expected, observed = (
        np.bincount(bins, rows.weight * x) for x in (rows.predicted, rows.observed)
    )
    weight, variance = np.bincount(bins, rows.weight), np.bincount(bins, rows.variance)
    if rows.group is not None:
        residuals = pd.Series(rows.weight * (rows.observed - rows.predicted))
        clustered = (residuals.groupby([bins, rows.group]).sum() ** 2).groupby(level=0).sum()
        variance = np.maximum(variance, clustered.to_numpy())  # a bin may have few groups
    if rows.observed.min() >= 0 and observed.any():
        # A bin with no event has no spread to measure, so it takes the overall variance per event.
        variance = np.where(observed > 0, variance, expected * variance.sum() / observed.sum())
    columns = {
        "predicted": expected / weight,
        "observed": observed / weight,
        "se": np.sqrt(variance) / weight,
        "weight": weight,
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(weight) + 1, name="bin"))


def lorenz_curve(rows: Rates) -> tuple[Array, Array]:
    """Return the cumulative shares of exposure and of response, from the lowest prediction up."""
    exposure, response = (
        np.r_[0, np.bincount(rows.rank, amount).cumsum()]
        for amount in (rows.weight, rows.weight * rows.observed)
    )
    return exposure / exposure[-1], response / response[-1]


def gini(exposure: Array, response: Array) -> float:
    """Return twice the area between the diagonal and a Lorenz curve."""
    return float(1 - np.diff(exposure) @ (response[1:] + response[:-1]))


def lift(exposure: Array, response: Array) -> float:
    """Return the rate in the top tenth of the exposure over the overall rate."""
    return float((1 - np.interp(0.9, exposure, response)) / 0.1)
