"""The covariance of a fit's coefficients: model-based, or by the sandwich."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selreport.arrays import Array, dot
from selreport.assessment.procedure import Procedure
from selreport.assessment.takeuchi import group_outer
from selreport.errors import ArgumentError, unknown
from selreport.solver.matrix import pieces

KINDS = ("nonrobust", "HC0", "HC1", "HC3", "cluster")
_WHOLE = 1 - 1e-8  # the leverage at which one row determines a parameter


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of theta, whose coordinates are well conditioned, and the way to beta.

    Attributes
    ----------
    of_theta : (r, r) array
    to_beta : (r, p) array
        beta = theta @ to_beta.
    unknowable : (p,) array of bool
        The coefficients that have no variance.
    """

    of_theta: Array
    to_beta: Array
    unknowable: Array

    def of_beta(self) -> Array:
        """Return the (p, p) covariance of the coefficients."""
        values = self.to_beta.T @ self.of_theta @ self.to_beta
        values[self.unknowable] = values[:, self.unknowable] = np.nan
        return values

    def of_eta(self, design: Any) -> Array:
        """Return the variance x'Vx for each row x of an (n, p) matrix, dense or sparse."""
        # V itself is never formed: for a raw polynomial in years, x'Vx would cancel every digit.
        half, variance = self.to_beta.T @ self.of_theta, np.empty(design.shape[0])
        for rows in pieces(len(variance), 2**22 / max(len(self.of_theta), 1)):
            variance[rows] = dot(design[rows] @ half, design[rows] @ self.to_beta.T)
        return np.where(abs(design) @ self.unknowable > 0, np.nan, np.maximum(variance, 0))


def covariance(procedure: Procedure, kind: str, scale: float, groups: Array | None) -> Covariance:
    """Return the covariance of the full fit of a procedure with one member.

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
        return Covariance(scale * bread, to_beta, unknowable)

    if kind == "HC3":
        leverage = procedure.leverage(fit, counts, information)
        whole = leverage > _WHOLE
        score = np.where(whole, 0, score / (1 - leverage))
        if whole.any():  # such a row's term is 0 / 0, which spoils the coefficients it moves
            moves = to_beta.T @ bread
            own = dot(moves @ problem.matrix.gram(information * whole)[0], moves)
            unknowable = own > 1e-10 * dot(moves, to_beta.T)
    if kind == "cluster":
        if groups is None or groups.max() == 0:
            raise ArgumentError(
                "A cluster covariance needs two or more groups. Give groups= to compare()."
            )
        clusters = groups.max() + 1
        meat = group_outer(problem, groups, (score * counts)[0])[1]
        adjustment = clusters / (clusters - 1)
    else:
        meat = problem.matrix.gram(score**2 * counts)[0]
        adjustment = n / (n - fit.df[0]) if kind == "HC1" else 1
    return Covariance(bread @ meat @ bread * adjustment, to_beta, unknowable)
