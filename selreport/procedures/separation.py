"""Which coefficients diverge in a fit with no finite maximum."""

import numpy as np
from scipy.linalg import qr

from selreport.arrays import Array
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.fitted_joint import FittedJoint
from selreport.solver.basis import axes_of
from selreport.solver.problem import is_remote
from selreport.solver.remote_rows import flattening_rows
from selreport.solver.undetermined import pin_undetermined

_NO_INFORMATION = 1e-5  # a row with less, in the units of eta, is fitted perfectly
# The share of a direction's largest part below which a coefficient has no part in it.
_ROUNDING = 1e-6
_EIGENVECTOR_ERROR = 1e-4  # larger, as that direction is only nearly flat


def diverging_columns(fitted: FittedRegression) -> Array:
    """Mark the columns of one fit that the rows not fitted perfectly leave undetermined."""
    return moved_by(diverging_directions(fitted))


def harmless_columns(fitted: FittedRegression) -> Array:
    """Mark the columns of one fit that run to a limit which is a sound family in its own right."""
    marked = np.zeros(fitted.model.design.shape[1], dtype=bool)
    if isinstance(fitted, FittedJoint) and fitted.separated[0]:
        for j in fitted.vanished():
            marked[fitted.columns[j]] = True
        if fitted.is_log_series[0]:
            marked[[np.r_[at][0] for at in fitted.columns[:2]]] = True  # the intercepts
    return marked


def remote_values(fitted: FittedRegression) -> tuple[int, list[str]]:
    """Count the rows whose remote values make one fit look separated, and name those values."""
    if fitted.procedure.penalised:
        return 0, []
    free = fitted.unpenalised
    rows = flattening_rows(free.problem, free.fits.theta, free.counts, free.fits.shape, free.span)
    if not rows.any():
        return 0, []
    data = free.model.design.data.items()
    names = [name for name, x in data if x.ndim == 2 and (is_remote(x) & rows).any()]
    return int(free.counts[0, rows].sum()), names


def moved_by(directions: Array) -> Array:
    """Mark the coefficients that have a part in any of some (p, d) directions."""
    return np.asarray(directions.any(axis=1))


def diverging_directions(fitted: FittedRegression) -> Array:
    """Return the (p, d) changes in one fit's coefficients that those rows leave undetermined."""
    free = fitted.unpenalised
    none = np.zeros((free.model.design.shape[1], 0))
    if free.procedure.penalised:
        return none
    if isinstance(fitted, FittedJoint):
        # A part may also have no rows to learn from, as the amounts where every response is zero.
        flat = free.separated[0] or not free.fits.complete[0]
        return _in_beta(fitted.flat_directions(), free, _EIGENVECTOR_ERROR) if flat else none
    return _in_beta(_undetermined(free), free, _ROUNDING) if free.separated[0] else none


def _in_beta(directions: Array, fitted: FittedRegression, least: float) -> Array:
    """Turn (1, r, d) directions of theta into changes in beta, without any share under `least`."""
    basis = fitted.problem.basis
    moves = basis.standardised(directions, fitted.span)[0]
    moves[0] -= (basis.centre / basis.scale) @ moves  # the intercept of the uncentred columns
    if not (moves := moves[:, moves.any(axis=0)]).size:
        return np.asarray(moves)
    # In echelon form, each keeps to one level or one part if it can.
    pivots = qr(moves.T, mode="r", pivoting=True)[1][: moves.shape[1]]
    moves = moves @ np.linalg.pinv(moves[pivots])
    return np.where(np.abs(moves) > least, moves / basis.scale[:, None], 0)


def _undetermined(fitted: FittedRegression) -> Array:
    """Return the (1, r, d) directions of theta that no row with information constrains."""
    problem, span, fit = fitted.problem, fitted.span, fitted.with_dispersion().fits
    eta = problem.eta(fit.theta)
    information = problem.family.information(eta, fit.shape, problem.weights) / fit.dispersion
    informative = information > _NO_INFORMATION * (1 if problem.unitless else 1 / np.mean(eta**2))
    if not informative.any():
        return np.eye(problem.matrix.width)[None] if span is None else span.axes
    return pin_undetermined(problem.matrix.gram(informative), axes_of(span))[2]
