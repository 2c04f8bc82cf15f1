"""Rows in the order of their held-out predictions: calibration by bin, and the Lorenz curve.

Predictions of different refits can't be ranked together: a fold with high responses leaves a low
training mean, so that even a constant would look worse than chance. Each is ranked among its own
refit's predictions for a common set of rows instead, which takes none of the held-out responses.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Array, pieces
from selreport.assessment.held_out import predictions
from selreport.assessment.losses import brier
from selreport.data.sample import Sample
from selreport.errors import LimitError
from selreport.families.distribution import weigh
from selreport.families.predictive import Observations
from selreport.procedures.additive import FittedAdditive
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.posterior import nested_levels
from selreport.results.diagnostics.residuals import some_rows
from selreport.results.estimate import Estimate
from selreport.results.results import Results
from selreport.splits.folds import REUSABLE_FOLDS
from selreport.splits.scheme import Block, Splits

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


class _Fold(NamedTuple):
    """A refit's test rows and common rows: which are which, their means, and what to rank by."""

    rows: Array
    common: Array
    test: Array
    means: Array
    order: Array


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
    for known, common, test, means, order in _refit_means(fit, folds):
        share = mid_shares(order / exposure[known], weight[known] * common)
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


def within_strata(
    fit: Estimate, folds: Splits, exposure: Array, strata: Array, scale: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Set each held-out prediction against its refit's predictions for its own stratum alone.

    Among all rows, a stratum's level moves up in just those folds that hold its low responses out.

    Returns
    -------
    ranks, gaps : ndarray
        Each row's rank, and its distance on a `scale` from the average. Strata count from 0.
    """
    weight = weigh(fit.model.counts * exposure, fit.model.rows.weights)
    shares, gaps, copies = np.zeros((3, len(strata)))
    for known, _, test, means, order in _refit_means(fit, folds):
        own, among = strata[known], weight[known]
        level = np.bincount(own, among * scale(order)) / np.bincount(own, among)
        gaps[known] += test * (scale(means) - level[own])
        tied = pd.Series(among).groupby([own, ranks(order / exposure[known])])
        mass = tied.sum()
        stratum = mass.groupby(level=0)
        share = ((stratum.cumsum() - mass / 2) / stratum.transform("sum")).to_numpy()
        shares[known] += test * share[tied.ngroup()]
        copies[known] += test
    return ranks(shares / copies.clip(1)), gaps / copies.clip(1)


def _refit_means(fit: Estimate, folds: Splits) -> Iterator[_Fold]:
    """Yield each fold's predictions, without any that are not finite or whose refit failed."""
    common = np.zeros(fit.model.design.n, dtype=bool)
    common[some_rows(fit.model.counts, _MOST_COMMON)] = True
    for piece in pieces(len(folds), fit.procedure.batch):
        block = folds.block(piece.start, piece.stop)
        fitted, wanted = fit.procedure.fit(block.train), (block.test > 0) | common
        alike = _as_new_groups(fitted, block, fit.common_scale.sample.groups)
        means = _means(fitted, wanted)
        orders = means if alike is fitted else _means(alike, wanted)
        for test, own, order in zip(block.test, means, orders, strict=True):
            if len(rows := np.flatnonzero(np.isfinite(own + order))):
                yield _Fold(rows, common[rows], test[rows], own[rows], order[rows])


def _means(fitted: FittedRegression, wanted: Array) -> Array:
    """Return the refits' means where a (folds, n) mask wants them, and NaN elsewhere."""
    means, every = np.full(wanted.shape, np.nan), np.arange(wanted.shape[1])
    for part in predictions(fitted, wanted):
        found = np.where(part.copies, part.values(attrgetter("mean")), np.nan)
        means[part.split, every[part.rows]] = found
    return means


def _as_new_groups(
    fitted: FittedRegression, block: Block, groups: Array | None
) -> FittedRegression:
    """Take away the training groups' own effects, which a held-out group's rows can't match."""
    if groups is None or not isinstance(fitted, FittedAdditive):
        return fitted
    is_seen = np.isin(groups[block.test[0] > 0], groups[block.train[0] > 0]).any()
    places = nested_levels(fitted, groups)[0]
    return fitted if is_seen or not len(places) else fitted.without_effects(places)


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
