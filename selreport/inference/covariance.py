"""The covariance of a fit's coefficients: model-based, or by the sandwich."""

import numpy as np

from selreport.arrays import Array
from selreport.assessment.procedure import Procedure
from selreport.assessment.takeuchi import group_outer
from selreport.errors import ArgumentError, unknown

KINDS = ("nonrobust", "HC0", "HC1", "HC3", "cluster")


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
            score = score / (1 - procedure.leverage(fit, counts, information))
        inner = bread @ problem.matrix.gram(score**2 * counts)[0] @ bread
        if kind == "HC1":
            inner *= n / (n - fit.df[0])
    to_beta = problem.basis.coefficients(np.eye(len(inner)))
    return to_beta.T @ inner @ to_beta
