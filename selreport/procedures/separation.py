"""Which coefficients diverge in a fit with no finite maximum."""

import numpy as np

from selreport.arrays import Array
from selreport.procedures.fitted import FittedRegression
from selreport.solver.basis import axes_of
from selreport.solver.undetermined import pin_undetermined

_NO_INFORMATION = 1e-5


def diverging_columns(fitted: FittedRegression) -> Array:
    """Mark the columns of one fit that the rows not fitted perfectly leave undetermined."""
    fitted = fitted.unpenalised
    if not fitted.separated[0] or fitted.procedure.penalised:
        return np.zeros(fitted.model.design.shape[1], dtype=bool)
    problem, span, fit = fitted.problem, fitted.span, fitted.with_dispersion().fits
    matrix, basis = problem.matrix, problem.basis
    information = problem.family.information(problem.eta(fit.theta), fit.shape, problem.weights)
    informative = information / fit.dispersion > _NO_INFORMATION * (
        1 if problem.unitless else 1 / np.mean(problem.eta(fit.theta) ** 2)
    )
    axes = np.eye(matrix.width)[None] if span is None else span.axes
    null = (
        pin_undetermined(matrix.gram(informative), axes_of(span))[2] if informative.any() else axes
    )
    directions = basis.standardised(null, span)[0]
    directions[0] -= (basis.centre / basis.scale) @ directions
    size = np.abs(directions)
    return (size > 1e-6 * size.max(axis=0)).any(axis=1)
