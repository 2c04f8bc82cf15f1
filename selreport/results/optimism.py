"""Harrell's bootstrap: how much better a chosen model looks on its own rows than on others."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import logit

from selreport.arrays import Array, total
from selreport.assessment.losses import brier, squared_error
from selreport.assessment.metrics import auc
from selreport.families.likelihood import Distributions
from selreport.procedures.calibration import calibration_slopes
from selreport.procedures.safeguards import BOUND
from selreport.results.choice import Winners
from selreport.results.estimate import estimate_of
from selreport.results.results import Results

_FOR_BINARY = ("auc", "brier", "calibration_slope")
_FOR_OTHERS = ("rmse", "r2")


def optimisms(results: Results, winners: Winners) -> Iterator[Array]:
    """Yield each winner's measures on its resample, minus those on the original rows."""
    for i in range(len(winners.fitted)):
        fit = winners.fitted[[i]]
        counts = np.vstack([fit.counts, fit.model.counts])
        predictive = fit.predict() if fit.usable[0] else None
        own, original = _measures(results, predictive, fit.procedure.penalised, counts).T
        yield own - original


def optimism_table(results: Results, differences: Array) -> pd.DataFrame:
    """Return the apparent, optimism and corrected columns, from a row of `optimisms` a resample."""
    chosen = estimate_of(results, results.choice)
    apparent = _measures(results, chosen.predictive, chosen.penalised, chosen.fitted.counts)[:, 0]
    optimism = np.nansum(differences, axis=0) / (~np.isnan(differences)).sum(axis=0)

    loss, others = results.plan.loss, _FOR_BINARY if _is_binary(results) else _FOR_OTHERS
    name = f"{loss.name} (loss)" if loss.own and loss.name in others else loss.name
    table = pd.DataFrame(
        {"apparent": apparent, "optimism": optimism, "corrected": apparent - optimism},
        pd.Index([name, *others], name="metric"),
    )
    return table[~table.index.duplicated()]


def _is_binary(results: Results) -> bool:
    return results.common_scale.event is not None or all(
        procedure.model.family.distribution.likelihood.name == "binomial"
        for procedure in results.plan.procedures
    )


def _measures(
    results: Results, predictive: Distributions | None, penalised: bool, counts: Array
) -> Array:
    """Score one fit under each row of counts, the first being those that it was fitted to."""
    binary = _is_binary(results)
    measures = np.full((1 + len(_FOR_BINARY if binary else _FOR_OTHERS), len(counts)), np.nan)
    if predictive is None:  # a failed refit must not make the choice look better
        measures[0, 0], measures[0, 1:] = 0, np.inf
        return measures
    rows, losses = predictive.rows, results.plan.loss(predictive)
    weights = counts if rows.importance is None else counts * rows.importance
    # A loss on the mean carries the rows' importance, which in a resample need not average 1.
    size = (counts if results.plan.loss.function is None else weights).sum(axis=1)
    measures[0] = total(np.where(np.isnan(losses), np.inf, losses), counts) / size
    if not predictive.likelihood.has_mean:
        return measures

    y, mu = rows.observed, predictive.mean[0]
    if binary:
        log_odds = logit(np.where((mu > 0) & (mu < 1), mu, mu.clip(BOUND, 1 - BOUND)))
        ranked = mu.round(11)  # rounding error must not order predictions that are equal
        measures[1] = [auc(y, ranked, each) for each in weights]
        measures[2] = _mean(brier(y, mu)[None], weights)
        measures[3] = slopes = calibration_slopes(y, log_odds, rows.importance, counts)
        if np.isinf(slopes[0]) and not penalised:
            measures[3, 0] = 1  # maximum likelihood is calibrated on its own rows, however steep
        measures[3, np.isinf(measures[3])] = np.nan
    else:
        mse = _mean(squared_error(y, mu)[None], weights)
        variance = _mean(squared_error(y, _mean(y[None], weights)[:, None]), weights)
        measures[1:] = np.sqrt(mse), np.where(variance > 0, 1 - mse / variance, np.nan)
    return measures


def _mean(values: Array, weights: Array) -> Array:
    return total(values, weights) / weights.sum(axis=1)
