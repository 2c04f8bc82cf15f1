"""Which coefficients diverge in a fit with no finite maximum."""

import numpy as np

from selreport.arrays import Array
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.fitted_joint import FittedJoint
from selreport.solver.basis import axes_of
from selreport.solver.undetermined import pin_undetermined

_NO_INFORMATION = 1e-5
_SLIGHT = 1e-4  # the share of a direction by which an eigenvector may miss it


def diverging_columns(fitted: FittedRegression) -> Array:
    """Mark the columns of one fit that the rows not fitted perfectly leave undetermined."""
    whole, fitted = fitted, fitted.unpenalised
    lacking = isinstance(fitted, FittedJoint) and not fitted.fits.complete[0]  # as with no amounts
    if not (fitted.separated[0] or lacking) or fitted.procedure.penalised:
        return np.zeros(fitted.model.design.shape[1], dtype=bool)
    basis = fitted.problem.basis
    null = whole.flat_directions() if isinstance(whole, FittedJoint) else _undetermined(fitted)
    directions = basis.standardised(null, fitted.span)[0]
    directions[0] -= (basis.centre / basis.scale) @ directions
    size = np.abs(directions)
    return (size > (_SLIGHT if isinstance(fitted, FittedJoint) else 1e-6) * size.max(axis=0)).any(
        axis=1
    )


def _undetermined(fitted: FittedRegression) -> Array:
    problem, span, fit = fitted.problem, fitted.span, fitted.with_dispersion().fits
    matrix = problem.matrix
    information = problem.family.information(problem.eta(fit.theta), fit.shape, problem.weights)
    informative = information / fit.dispersion > _NO_INFORMATION * (
        1 if problem.unitless else 1 / np.mean(problem.eta(fit.theta) ** 2)
    )
    axes = np.eye(matrix.width)[None] if span is None else span.axes
    return (
        pin_undetermined(matrix.gram(informative), axes_of(span))[2] if informative.any() else axes
    )
