"""Observed against expected, the loss, and the measures that suit the response."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, stdtrit

from selreport.arrays import Array
from selreport.assessment.losses import brier
from selreport.assessment.metrics import auc_interval, ratio_interval, variance_of_sum
from selreport.procedures.calibration import calibration_line
from selreport.procedures.safeguards import finite_logit
from selreport.results.diagnostics.ranking import gini, lift, lorenz_curve
from selreport.results.performance.predicted import Predicted

_TOTALS = ("observed", "expected", "ratio", "ratio_lower", "ratio_upper")
_SLOPE = ("calibration_slope", "calibration_slope_lower", "calibration_slope_upper")
COLUMNS = {
    "events": ("auc", "auc_lower", "auc_upper", "brier", "calibration_intercept", *_SLOPE),
    "rates": ("exposure", "gini", "lift"),
    "amounts": ("rmse", "r2"),
    "categories": ("brier", "accuracy"),
    "no mean": (),
}
_SAME_LOG_ODDS, _TIED = 1e-7, 1e-9  # differences that are only the solver's rounding
_NONE_SEEN = -np.log(0.025)  # the Poisson mean under which no event has a chance of 2.5%


def measures(rows: Predicted, whole: Predicted | None = None) -> dict[str, float]:
    """Return a row of `Comparison.performance`, for `rows` that may be a part of a `whole`."""
    found = {"n": int(rows.counts.sum()), **dict.fromkeys(_TOTALS, np.nan)}
    found |= {key: getattr(rows, key).sum() / rows.size.sum() for key in ("loss", "null_loss")}
    found |= dict.fromkeys(COLUMNS[rows.kind], np.nan)
    if rows.kind == "categories":
        return found | _of_categories(rows)
    found["observed"] = rows.counts @ (rows.weights * rows.observed)
    if not rows.has_means:
        return found
    suited = {"events": _of_events, "rates": _of_rates, "amounts": _of_amounts}[rows.kind]
    return found | totals(rows, whole or rows) | suited(rows.independent)


def totals(rows: Predicted, whole: Predicted) -> dict[str, float]:
    """Return the observed and expected totals, and their ratio with its 95% interval."""
    rows = rows.independent
    observed, expected = rows.weights * rows.observed, rows.weights * rows.mean
    ratio, low, high = ratio_interval(observed, expected, rows.counts, rows.clusters)
    if not observed.any():  # Poisson's exact bound, for events of the usual size in the whole
        whole = whole.independent
        sizes = whole.weights * whole.observed
        size = whole.counts @ sizes**2 / (whole.counts @ sizes) if sizes.any() else 1.0
        low, high = 0.0, _NONE_SEEN * size / (rows.counts @ expected)
    values = rows.counts @ observed, rows.counts @ expected, ratio, low, high
    return dict(zip(_TOTALS, values, strict=True))


def _of_events(rows: Predicted) -> dict[str, float]:
    y, p, counts = rows.observed, rows.mean, rows.counts
    area = auc_interval(y, rows.rank, counts, rows.clusters)
    found = dict(zip(COLUMNS["events"][:3], area, strict=True))
    found["brier"] = float(np.average(brier(y, p), weights=counts))
    if 0 < counts @ y < counts.sum():
        log_odds = finite_logit(p)
        found["calibration_intercept"] = calibration_line(y, None, counts, log_odds)[0]
        varying = log_odds if rows.gap is None else rows.gap
        # A constant model has no slope: its predictions differ only from one fold to another.
        if np.ptp(rows.rank) and np.ptp(varying) > _SAME_LOG_ODDS:
            found |= zip(_SLOPE, _slope(rows, varying), strict=True)
    return found


def _slope(rows: Predicted, x: Array) -> tuple[float, float, float]:
    """Return the calibration slope in some log odds, with a 95% interval from a sandwich."""
    intercept, slope = calibration_line(rows.observed, x, rows.counts)
    p = expit(intercept + slope * x)
    information = rows.counts * p * (1 - p)
    centred = x - information @ x / information.sum()
    influence = centred * (rows.observed - p) / (information @ centred**2)
    variance, df = variance_of_sum(influence, rows.counts, rows.clusters)
    margin = stdtrit(df, 0.975) * np.sqrt(variance)
    return slope, slope - margin, slope + margin


def _of_rates(rows: Predicted) -> dict[str, float]:
    rates = rows.rates
    if rates.rank.max() >= len(rates.rank):  # a subgroup's ranks have gaps
        rates = replace(rates, rank=np.unique(rates.rank, return_inverse=True)[1])
    curve = lorenz_curve(rates)
    return {"exposure": rates.weight.sum(), "gini": gini(*curve), "lift": lift(*curve)}


def _of_amounts(rows: Predicted) -> dict[str, float]:
    y, weights = rows.observed, rows.counts * rows.weights
    error = np.average((y - rows.mean) ** 2, weights=weights)
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    return {"rmse": np.sqrt(error), "r2": 1 - error / variance if np.ptp(y) else np.nan}


def _of_categories(rows: Predicted) -> dict[str, float]:
    """Return the Brier score and the share that is right, as the losses define them."""
    y, p = rows.observed, rows.mean
    squares = ((y - p) ** 2).sum(axis=1) / (2 if p.shape[1] == 2 else 1)
    likeliest = (p > p.max(axis=1, keepdims=True) - _TIED).argmax(axis=1)
    right = np.where(np.isnan(squares), np.nan, y[np.arange(len(y)), likeliest])
    return {
        "brier": np.average(squares, weights=rows.counts),
        "accuracy": np.average(right, weights=rows.counts),
    }
