"""The calibration slope of predicted probabilities."""

import numpy as np

from selreport.arrays import Array
from selreport.families import parse_family
from selreport.solver.basis import dense_basis
from selreport.solver.glm import AVERAGED, solve
from selreport.solver.problem import Problem, Status

_CONSTANT = 1e-7  # a range of log odds that is only the solver's error


def calibration_slopes(y: Array, log_odds: Array, weights: Array | None, counts: Array) -> Array:
    """Return the slopes of logistic regressions of the response on the predicted log odds.

    A slope is infinite where the predictions separate the outcomes.
    """
    if not np.ptp(log_odds) > _CONSTANT:
        return np.full(len(counts), np.nan)
    basis, matrix = dense_basis(np.array([np.ones(len(y)), log_odds]), True)
    problem = Problem(basis, matrix, parse_family("binomial"), y, None, weights)
    fits = solve(problem, counts, tolerance=AVERAGED)
    slopes = np.where(fits.status == Status.CONVERGED, basis.coefficients(fits.theta)[:, 1], np.nan)
    return np.where(fits.status == Status.SEPARATED, np.inf, slopes)


def calibration_line(
    y: Array, log_odds: Array | None, weights: Array, offset: Array | None = None
) -> Array:
    """Return a logistic regression's intercept, and its slope in any log odds; NaN if infinite."""
    columns = np.array([np.ones(len(y))] + ([] if log_odds is None else [log_odds]))
    basis, matrix = dense_basis(columns, True)
    problem = Problem(basis, matrix, parse_family("binomial"), y, offset, weights)
    fits = solve(problem, np.ones((1, len(y)), np.uint8))
    return np.where(fits.status[0] == Status.CONVERGED, basis.coefficients(fits.theta)[0], np.nan)
