"""Harrell's bootstrap: how much better a chosen model looks on its own rows than on others."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import logit

from selreport.arrays import Array, total
from selreport.assessment.held_out import BOUND, predictions
from selreport.assessment.losses import brier, squared_error
from selreport.assessment.metrics import auc
from selreport.assessment.procedure import Procedure
from selreport.families import Nuisance, parse_family
from selreport.inference.choice import Winners
from selreport.results import Results
from selreport.solver.basis import dense_basis
from selreport.solver.glm import AVERAGED, Fits, solve
from selreport.solver.problem import Problem, Status

_FOR_BINARY = ("auc", "brier", "calibration_slope")
_FOR_OTHERS = ("rmse", "r2")


def predict_all(procedure: Procedure, fits: Fits, train: Array) -> Array:
    """Return the (B, n) linear predictors of a fit to each training set; NaN where it failed."""
    eta = np.full(train.shape, np.nan)
    for some, rows, values in predictions(procedure, fits, train, np.ones_like(train)):
        eta[np.ix_(some, np.arange(train.shape[1])[rows])] = values
    return eta


def optimisms(results: Results, winners: Winners) -> Iterator[Array]:
    """Yield each winner's measures on its resample, minus those on the original rows."""
    procedure, fits = winners.procedure, winners.fits
    for i, eta in enumerate(predict_all(procedure, fits, winners.train)):
        counts = np.array([winners.train[i], procedure.model.counts], dtype=float)
        own, original = _measures(results, procedure, eta, fits[i : i + 1].nuisance, counts).T
        yield own - original


def optimism_table(results: Results, differences: Array) -> pd.DataFrame:
    """Return the apparent, optimism and corrected columns, from a row of `optimisms` a resample."""
    procedure, member = results.locate(results.choice)
    model, fit = procedure.model, procedure.full[member : member + 1]
    eta, counts = procedure.problem.eta(fit.theta)[0], model.counts[None].astype(float)
    apparent = _measures(results, procedure, eta, fit.nuisance, counts)[:, 0]
    optimism = np.nansum(differences, axis=0) / (~np.isnan(differences)).sum(axis=0)

    loss, others = results.plan.loss, _FOR_BINARY if _is_binary(results) else _FOR_OTHERS
    name = f"{loss.name} (loss)" if loss.own and loss.name in others else loss.name
    table = pd.DataFrame(
        {"apparent": apparent, "optimism": optimism, "corrected": apparent - optimism},
        pd.Index([name, *others], name="metric"),
    )
    return table[~table.index.duplicated()]


def _is_binary(results: Results) -> bool:
    return results.footing.event is not None or all(
        procedure.model.family.distribution.likelihood.name == "binomial"
        for procedure in results.plan.procedures
    )


def _measures(
    results: Results, procedure: Procedure, eta: Array, nuisance: Nuisance, counts: Array
) -> Array:
    """Score one fit under each row of counts, the first being those that it was fitted to."""
    model, rows, binary = procedure.model, procedure.model.rows, _is_binary(results)
    measures = np.full((1 + len(_FOR_BINARY if binary else _FOR_OTHERS), len(counts)), np.nan)
    if np.isnan(eta).all():  # a failed refit must not make the choice look better
        measures[0, 0], measures[0, 1:] = 0, np.inf
        return measures
    losses = results.plan.loss(model, rows, eta[None], nuisance)
    weights = counts if rows.importance is None else counts * rows.importance
    # A loss on the mean carries the rows' importance, which in a resample need not average 1.
    size = (counts if results.plan.loss.function is None else weights).sum(axis=1)
    measures[0] = total(np.where(np.isnan(losses), np.inf, losses), counts) / size
    if not model.has_mean:
        return measures

    y, mu = rows.observed, model.mean(eta[None], nuisance, rows.weights)[0]
    if binary:
        log_odds = logit(np.where((mu > 0) & (mu < 1), mu, mu.clip(BOUND, 1 - BOUND)))
        ranked = mu.round(11)  # rounding error must not order predictions that are equal
        measures[1] = [auc(y, ranked, each) for each in weights]
        measures[2] = _mean(brier(y, mu)[None], weights)
        measures[3] = slopes = _calibration_slopes(y, log_odds, rows.importance, counts)
        if np.isinf(slopes[0]) and procedure.alphas is None:
            measures[3, 0] = 1  # maximum likelihood is calibrated on its own rows, however steep
        measures[3, np.isinf(measures[3])] = np.nan
    else:
        mse = _mean(squared_error(y, mu)[None], weights)
        variance = _mean(squared_error(y, _mean(y[None], weights)[:, None]), weights)
        measures[1:] = np.sqrt(mse), np.where(variance > 0, 1 - mse / variance, np.nan)
    return measures


def _mean(values: Array, weights: Array) -> Array:
    return total(values, weights) / weights.sum(axis=1)


def _calibration_slopes(y: Array, log_odds: Array, weights: Array | None, counts: Array) -> Array:
    """Return the slopes of logistic regressions of the response on the predicted log odds.

    A slope is infinite where the predictions separate the outcomes.
    """
    if not np.ptp(log_odds) > 1e-7:
        return np.full(len(counts), np.nan)
    basis, matrix = dense_basis(np.array([np.ones(len(y)), log_odds]), True)
    problem = Problem(basis, matrix, parse_family("binomial"), y, None, weights)
    fits = solve(problem, counts, tolerance=AVERAGED)
    slopes = np.where(fits.status == Status.CONVERGED, basis.coefficients(fits.theta)[:, 1], np.nan)
    return np.where(fits.status == Status.SEPARATED, np.inf, slopes)
