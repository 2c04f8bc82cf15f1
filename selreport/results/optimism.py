"""Harrell's bootstrap: how much better a chosen model looks on its own rows than on others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from selreport.arrays import Array, nan_as_inf, total
from selreport.assessment.losses import Loss, brier, loss_of_levels, squared_error
from selreport.assessment.metrics import aucs
from selreport.assessment.plan import Plan
from selreport.assessment.run import ProcedureTask
from selreport.families.joint_predictive import JointDistributions
from selreport.families.likelihood import Distributions
from selreport.procedures.calibration import calibration_slopes
from selreport.procedures.safeguards import finite_logit
from selreport.results.choice import Winners
from selreport.results.diagnostics.candidate import diagnostics_of
from selreport.results.estimate import estimate_of
from selreport.results.results import Results
from selreport.splits.scheme import Splits

Names: TypeAlias = tuple[str, ...]

_OF_EVENTS, _OF_LEVELS = ("auc", "brier", "calibration_slope"), ("brier", "zero_one")
_PER_ROW = {False: 3, True: 15}  # a task's cost for one fit, by whether the response is binary
_DIGITS = 11  # of a prediction, as rounding error must not order those that are equal


@dataclass(frozen=True)
class _Optimisms(ProcedureTask):
    """Some winners' (W, measures) measures on their resamples, minus those on the original rows."""

    winners: Winners

    def run(self, shared: tuple[Plan, Splits, Names]) -> Array:
        plan, resamples, names = shared
        fitted = self.winners.fitted(plan, resamples.take(self.winners.splits).train)
        differences = np.full((len(fitted), 1 + len(names)), np.nan)
        differences[:, 0] = -np.inf  # a failed refit must not make the choice look better
        usable = np.flatnonzero(fitted.usable)
        for some in fitted[usable].batches():
            batch = fitted[usable[some]]
            counts = np.array(np.broadcast_arrays(batch.counts, batch.model.counts))
            penalised = batch.procedure.penalised
            own, original = _measures(plan.loss, names, batch.predict(), penalised, counts)
            differences[usable[some]] = own - original
        return differences


def optimism_table(results: Results, resamples: Splits, winners: Sequence[Winners]) -> pd.DataFrame:
    """Return the apparent, optimism and corrected columns, given the winner of each resample."""
    plan, n = results.plan, results.common_scale.sample.size
    binary = diagnostics_of(results, results.choice).is_binomial
    names: Names = _OF_EVENTS if binary else ("rmse", "r2")
    if (chosen := estimate_of(results, results.choice)).model.likelihood.levels:
        names = _OF_LEVELS
    tasks = [_Optimisms(x.position, _PER_ROW[binary] * n * len(x.splits), x) for x in winners]
    done = results.workers.map(tasks, (plan, resamples, names), "Measuring", plan.cells)
    differences = np.vstack(list(done))
    optimism = np.nansum(differences, axis=0) / (~np.isnan(differences)).sum(axis=0)
    loss, counts = plan.loss, chosen.fitted.counts[None]
    apparent = _measures(loss, names, chosen.apparent, chosen.penalised, counts)[0, 0]

    name = f"{loss.name} (loss)" if loss.own and loss.name in names else loss.name
    table = pd.DataFrame(
        {"apparent": apparent, "optimism": optimism, "corrected": apparent - optimism},
        pd.Index([name, *names], name="metric"),
    )
    return table[~table.index.duplicated()]


def _measures(
    loss: Loss, names: Names, predictive: Distributions, penalised: bool, counts: Array
) -> Array:
    """Return (T, R, measures) for R fits under (T, R, n) counts, the first being their own."""
    measures = np.full((*counts.shape[:2], 1 + len(names)), np.nan)
    rows, losses = predictive.rows, nan_as_inf(loss(predictive))
    weights = counts if rows.importance is None else counts * rows.importance
    # A loss on the mean carries the rows' importance, which in a resample need not average 1.
    size = (counts if loss.function is None else weights).sum(axis=2)
    measures[..., 0] = [total(losses, each) for each in counts] / size
    if names == _OF_LEVELS and predictive.likelihood.levels:
        assert isinstance(predictive, JointDistributions)
        for j, name in enumerate(names, 1):
            measures[..., j] = _means(loss_of_levels(name, predictive), weights)
    if names == _OF_LEVELS or not predictive.likelihood.has_mean:
        return measures

    y, mu = rows.observed, predictive.mean
    if names == _OF_EVENTS:
        log_odds = finite_logit(mu)
        for fit, ranked in enumerate(mu.round(_DIGITS)):
            measures[:, fit, 1] = aucs(y, ranked, weights[:, fit])
        measures[..., 2] = _means(brier(y, mu), weights)
        slopes = np.array([calibration_slopes(y, log_odds, rows.importance, x) for x in counts])
        if not penalised:  # maximum likelihood is calibrated on its own rows, however steep
            slopes[0, np.isinf(slopes[0])] = 1
        measures[..., 3] = np.where(np.isinf(slopes), np.nan, slopes)
    else:
        mse, centres = _means(squared_error(y, mu), weights), _means(y[None], weights)
        variance = _means(squared_error(y, centres[..., None]), weights)
        measures[..., 1] = np.sqrt(mse)
        measures[..., 2] = np.where(variance > 0, 1 - mse / variance, np.nan)
    return measures


def _means(values: Array, weights: Array) -> Array:
    pairs = zip(np.broadcast_to(values, weights.shape), weights, strict=True)
    return np.array([total(*pair) for pair in pairs]) / weights.sum(axis=2)
