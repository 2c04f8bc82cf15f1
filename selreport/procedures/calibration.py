"""The calibration slope of predicted probabilities."""

import numpy as np

from selreport.arrays import Array, dot
from selreport.families import parse_family
from selreport.solver.basis import dense_basis
from selreport.solver.glm import solve
from selreport.solver.problem import Problem, Status

_CONSTANT = 1e-7  # a range of log odds that is only the solver's error
_LAST_STEP = 1e-4  # in any row's eta; the error that it leaves is about its square
_MOST_STEPS = 8
_LOGISTIC = parse_family("binomial")


def calibration_slopes(y: Array, log_odds: Array, weights: Array | None, counts: Array) -> Array:
    """Return the slopes of logistic regressions of the response on (R, n) predicted log odds.

    A slope is infinite where the predictions separate the outcomes of its row of `counts`.
    """
    # Newton's method from perfect calibration, which is near, on log odds that each step centres.
    eta, slopes, spread = log_odds.copy(), np.ones(len(counts)), np.ptp(log_odds, axis=1)
    for _ in range(_MOST_STEPS):
        score, curvature = (x * counts for x in _LOGISTIC.derivatives(y, eta, 0, weights))
        information = curvature.sum(axis=1)
        x = log_odds - (dot(curvature, log_odds) / information)[:, None]
        shift, turn = score.sum(axis=1) / information, dot(score, x) / dot(curvature * x, x)
        slopes += turn
        step = np.where(spread > _CONSTANT, np.abs(shift) + np.abs(turn) * spread, 0)
        if not (step > _LAST_STEP).any():
            break
        eta += shift[:, None] + turn[:, None] * x
    for fit in np.flatnonzero(~(step <= _LAST_STEP)):
        slopes[fit] = _safe_slope(y, log_odds[fit], weights, counts[fit])
    return np.where(spread > _CONSTANT, slopes, np.nan)


def _safe_slope(y: Array, log_odds: Array, weights: Array | None, counts: Array) -> float:
    beta, status = _logistic(y, [log_odds], None, weights, counts)
    return np.inf if status == Status.SEPARATED else float(beta[1])


def calibration_line(
    y: Array, log_odds: Array | None, weights: Array, offset: Array | None = None
) -> Array:
    """Return a logistic regression's intercept, and its slope in any log odds; NaN if infinite."""
    predictors = [] if log_odds is None else [log_odds]
    return _logistic(y, predictors, offset, weights, np.ones(len(y), np.uint8))[0]


def _logistic(
    y: Array, predictors: list[Array], offset: Array | None, weights: Array | None, counts: Array
) -> tuple[Array, int]:
    """Return the coefficients, which are NaN unless the fit converged, and its status."""
    basis, matrix = dense_basis(np.array([np.ones(len(y)), *predictors]), True)
    fits = solve(Problem(basis, matrix, _LOGISTIC, y, offset, weights), counts[None])
    status = int(fits.status[0])
    return np.where(status == Status.CONVERGED, basis.coefficients(fits.theta)[0], np.nan), status
