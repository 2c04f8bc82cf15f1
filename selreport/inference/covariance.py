"""The covariance of a fit's coefficients: model-based, or by the sandwich."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from selreport.arrays import Array, dot
from selreport.assessment.procedure import Procedure
from selreport.assessment.takeuchi import group_outer
from selreport.errors import ArgumentError, unknown
from selreport.inference.clusters import Clusters, clusters
from selreport.solver.glm import Fits
from selreport.solver.matrix import pieces

KINDS = ("nonrobust", "HC0", "HC1", "HC3", "cluster", "CR2")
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
    df : float
        The degrees of freedom of a Wald test, infinite for the normal distribution.
    """

    of_theta: Array
    to_beta: Array
    unknowable: Array
    df: float

    @cached_property
    def df_of_beta(self) -> Array:
        """The (p,) degrees of freedom of the coefficients' tests."""
        return np.full(len(self.unknowable), self.df)

    def df_of_eta(self, design: Any) -> Array:
        """Return the degrees of freedom for each row of an (n, p) matrix."""
        return np.full(design.shape[0], self.df)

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


@dataclass(frozen=True, eq=False)
class ClusteredCovariance(Covariance):
    """CR2, under which each contrast has degrees of freedom of its own."""

    clusters: Clusters
    diverging: Array

    @cached_property
    def df_of_beta(self) -> Array:
        """The (p,) degrees of freedom of the coefficients' tests."""
        df = np.full(len(self.unknowable), np.nan)
        df[~self.unknowable] = self.clusters.df(self.to_beta.T[~self.unknowable])
        return df

    def df_of_eta(self, design: Any) -> Array:
        """Return the degrees of freedom for each row of an (n, p) matrix."""
        return np.concatenate([[], *self.clusters.df_of_many(self._contrasts(design))])

    def of_eta(self, design: Any) -> Array:
        """Return each row's variance, which may be known though its coefficients' are not."""
        variances = [
            np.where(self.clusters.unknowable(rows), np.nan, dot(rows @ self.of_theta, rows))
            for rows in self._contrasts(design)
        ]
        return np.where(abs(design) @ self.diverging > 0, np.nan, np.concatenate([[], *variances]))

    def _contrasts(self, design: Any) -> Iterator[Array]:
        for rows in pieces(design.shape[0], 2**22 / max(len(self.of_theta), 1)):
            yield design[rows] @ self.to_beta.T


def covariance(
    procedure: Procedure, fit: Fits, kind: str, scale: float, groups: Array | None, diverging: Array
) -> Covariance:
    """Return the covariance of one unpenalised fit to all rows.

    Parameters
    ----------
    procedure : Procedure
    fit : Fits
    kind : str
        One of `KINDS`, defined as in R's sandwich package.
    scale : float
        The dispersion.
    groups : ndarray or None
        For "cluster" and "CR2".
    diverging : (p,) array of bool
    """
    if kind not in KINDS:
        raise unknown("kind of covariance", kind, KINDS)
    problem, counts = procedure.problem, procedure.model.counts[None]
    family, eta, n = problem.family, problem.eta(fit.theta), counts.sum(dtype=float)
    information = family.information(eta, fit.shape, problem.weights)
    bread = procedure.inverse_information(fit, counts, information)[0]
    score = family.score(problem.y, eta, fit.shape, problem.weights)
    to_beta, unknowable = coefficient_maps(procedure, fit)[0].T, diverging
    df = n - fit.df[0] if family.distribution.pearson_scale else np.inf
    if kind == "nonrobust":
        return Covariance(scale * bread, to_beta, unknowable, df)
    if kind == "CR2":
        if groups is None:
            raise ArgumentError("The CR2 covariance needs groups. Give groups= to compare().")
        sums = (information * counts)[0], (score * counts)[0]
        parts = clusters(problem.matrix, bread, *sums, groups, scale)
        unknowable = diverging | parts.unknowable(to_beta.T)
        return ClusteredCovariance(parts.sandwich, to_beta, unknowable, np.nan, parts, diverging)

    if kind == "HC3":
        leverage = procedure.leverage(fit, counts, information)
        whole = leverage > _WHOLE
        score = np.where(whole, 0, score / (1 - leverage))
        if whole.any():  # such a row's term is 0 / 0, which spoils the coefficients it moves
            moves = to_beta.T @ bread
            own = dot(moves @ problem.matrix.gram(information * whole)[0], moves)
            unknowable = diverging | (own > 1e-10 * dot(moves, to_beta.T))
    if kind == "cluster":
        if groups is None or groups.max() == 0:
            raise ArgumentError(
                "A cluster covariance needs two or more groups. Give groups= to compare()."
            )
        count = groups.max() + 1
        meat = group_outer(problem, groups, (score * counts)[0])[1]
        adjustment = count / (count - 1)
    else:
        meat = problem.matrix.gram(score**2 * counts)[0]
        adjustment = n / (n - fit.df[0]) if kind == "HC1" else 1
    return Covariance(bread @ meat @ bread * adjustment, to_beta, unknowable, df)


def coefficient_maps(procedure: Procedure, fits: Fits) -> Array:
    """Return the (R, p, r) matrices that take each fit's theta to its coefficients."""
    basis, width = procedure.problem.basis, procedure.problem.matrix.width
    identities = np.broadcast_to(np.eye(width), (len(fits), width, width))
    maps = basis.standardised(identities, procedure.span(fits)) / basis.scale[:, None]
    maps[:, :1] -= (basis.centre @ maps)[:, None]
    return maps
