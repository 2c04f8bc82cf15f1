"""A model's terms as sets of columns: the fits without each, and Wald's test of each."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc, fdtrc

from selreport.arrays import Array
from selreport.formulas import Term
from selreport.procedures.additive import Additive
from selreport.procedures.covariance import ClusteredCovariance, Covariance
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.glm import Glm
from selreport.procedures.marginality import margins
from selreport.procedures.model import Model
from selreport.procedures.parts import PART_ARGUMENTS
from selreport.solver.glm import TIGHT, solve_all

_ROUNDING = 1e-9  # of the largest entry of a relation, or the largest variance of a contrast


def droppable_terms(model: Model) -> dict[str, tuple[Term, Array]]:
    """Map the label of each term that no interaction contains to it and a mask of its columns.

    A part with a formula of its own has terms of its own, such as "zero: x".
    """
    design, terms = model.design, model.formula.terms
    found = {terms[j].label: (terms[j], design.term_of == j) for j in _outermost(terms)}
    for part in PART_ARGUMENTS:
        if (side := getattr(model.formula, part, None)) is not None:
            for term in (side.terms[j] for j in _outermost(side.terms)):
                label = f"{part}: {term.label}"
                found[label] = term, np.array(model.column_terms) == label
    return found


def _outermost(terms: Sequence[Term]) -> Array:
    return np.flatnonzero(~margins(terms).any(axis=0))


def fit_without(model: Model, columns: Array) -> FittedRegression:
    """Fit a model to all rows without some of its columns."""
    counts, masks = model.counts[None], ~columns[None]
    if model.formula.penalised:
        additive = Additive(model)
        return additive.fitted(additive.solve(counts, TIGHT, masks), counts)
    fits = solve_all(model.problem, counts, None, np.zeros(1, np.intp), masks)
    return Glm(model).fitted(fits, counts).with_dispersion()


def wald_test(
    columns: Array, beta: Array, covariance: Covariance, relations: Array, diverging: Array
) -> tuple[float, float, float, float]:
    """Test that some unpenalised columns add nothing to the others.

    Parameters
    ----------
    columns : (p,) array of bool
    beta : (p,) array
    covariance : Covariance
    relations : (p, d) array
        Those among aliased columns. Only the contrasts that they leave determined are tested.
    diverging : (p,) array of bool

    Returns
    -------
    df, statistic, df_denom, pvalue : float
        The statistic is chi-square where `df_denom` is infinite, and otherwise F.
    """
    columns = np.flatnonzero(columns)  # as the covariance may have penalised ones too
    relations = relations / np.abs(relations).max(axis=0, initial=0)
    own = np.where(np.abs(relations[columns]) > _ROUNDING, relations[columns], 0)
    contrasts = null_space(own.T, _ROUNDING).T if own.any() else np.eye(len(own))
    df, clustered = len(contrasts), isinstance(covariance, ClusteredCovariance)
    if not df or (diverging if clustered else covariance.unknowable)[columns].any():
        return df, np.nan, np.nan, np.nan
    # Orthonormal contrasts of theta stay well conditioned for a raw polynomial in years.
    axes, triangle = np.linalg.qr(covariance.to_beta[:, columns] @ contrasts.T)
    estimates = np.linalg.lstsq(triangle.T, contrasts @ beta[columns], rcond=0)[0]
    if isinstance(covariance, ClusteredCovariance):
        return df, *covariance.clusters.test(axes.T, estimates)
    variances, directions = np.linalg.eigh(axes.T @ covariance.of_theta @ axes)
    if not variances[0] > _ROUNDING**1.5 * variances[-1]:  # as with fewer groups than columns
        return df, np.nan, np.nan, np.nan
    statistic = float(np.sum((estimates @ directions) ** 2 / variances))
    if np.isinf(covariance.df):
        return df, statistic, np.inf, chdtrc(df, statistic)
    return df, statistic / df, covariance.df, fdtrc(df, covariance.df, statistic / df)
