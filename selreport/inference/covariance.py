"""The covariance of a fit's coefficients: model-based, or by the sandwich."""

import numpy as np

from selreport.arrays import Array
from selreport.assessment.procedure import Procedure
from selreport.assessment.takeuchi import group_outer
from selreport.errors import ArgumentError, unknown

KINDS = ("nonrobust", "HC0", "HC1", "HC3", "cluster")
_WHOLE = 1 - 1e-8  # the leverage at which one row determines a parameter


def covariance(procedure: Procedure, kind: str, scale: float, groups: Array | None) -> Array:
    """Return the (p, p) covariance of the full fit of a procedure with one member.

    Parameters
    ----------
    procedure : Procedure
    kind : str
        One of `KINDS`, defined as in R's sandwich package.
    scale : float
        The dispersion, for "nonrobust".
    groups : ndarray or None
        For "cluster".
    """
    if kind not in KINDS:
        raise unknown("kind of covariance", kind, KINDS)
    problem, fit, counts = procedure.problem, procedure.full, procedure.model.counts[None]
    family, eta, n = problem.family, problem.eta(fit.theta), counts.sum(dtype=float)
    information = family.information(eta, fit.shape, problem.weights)
    bread = procedure.inverse_information(fit, counts, information)[0]
    score = family.score(problem.y, eta, fit.shape, problem.weights)
    to_beta = problem.basis.coefficients(np.eye(len(bread)))
    unknowable = np.zeros(to_beta.shape[1], dtype=bool)
    if kind == "nonrobust":
        inner = scale * bread
    elif kind == "cluster":
        if groups is None or groups.max() == 0:
            raise ArgumentError(
                "A cluster covariance needs two or more groups. Give groups= to compare()."
            )
        clusters = groups.max() + 1
        meat = group_outer(problem, groups, (score * counts)[0])[1]
        inner = bread @ meat @ bread * clusters / (clusters - 1)
    else:
        if kind == "HC3":
            leverage = procedure.leverage(fit, counts, information)
            whole = leverage > _WHOLE
            score = np.where(whole, 0, score / (1 - leverage))
            if whole.any():  # such a row's term is 0 / 0, which spoils the coefficients it moves
                moves = to_beta.T @ bread
                own = ((moves @ problem.matrix.gram(information * whole)[0]) * moves).sum(axis=1)
                unknowable = own > 1e-10 * (moves * to_beta.T).sum(axis=1)
        inner = bread @ problem.matrix.gram(score**2 * counts)[0] @ bread
        if kind == "HC1":
            inner *= n / (n - fit.df[0])
    values = to_beta.T @ inner @ to_beta
    values[unknowable] = values[:, unknowable] = np.nan
    return values
