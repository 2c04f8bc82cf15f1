"""The covariance of a fit's coefficients: model-based, or by the sandwich."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from selreport.arrays import Array, dot, part, row_pieces
from selreport.errors import ArgumentError, unknown
from selreport.families.distribution import weigh
from selreport.procedures.clusters import Clusters, clusters
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.fitted_joint import FittedJoint
from selreport.procedures.separation import diverging_columns, diverging_directions, moved_by
from selreport.procedures.takeuchi import WHOLE, group_outer
from selreport.solver.basis import axes_of
from selreport.solver.stiff import is_stiff, stiff_inverse

KINDS = ("nonrobust", "HC0", "HC1", "HC3", "cluster", "CR2")
_MOVED = 1e-10  # a share of a coefficient's variance that is more than rounding error
_UNBOUNDED = 100  # times the median information, which a square-root link's never is
_CANCELS = 1e-6  # the share of its terms' sizes below which a sum is zero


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
    directions : (p, d) array
        Those in which beta diverges, whose coefficients are among the `unknowable`.
    df : float
        The degrees of freedom of a Wald test, infinite for the normal distribution.
    independent : (p,) array or None
        Variances to add, as of the levels of a large random effect once theta is known.
    """

    of_theta: Array
    to_beta: Array
    unknowable: Array
    directions: Array
    df: float
    independent: Array | None = field(default=None, kw_only=True)

    @property
    def diverging(self) -> Array:
        """The (p,) mask of the coefficients that diverge."""
        return moved_by(self.directions)

    def diverges(self, design: Any) -> Array:
        """Mark the rows of an (n, p) matrix that move along one of the `directions`.

        Where a reference level diverges, so do all coefficients of its factor, but they cancel in
        the other levels.
        """
        sizes = abs(design) @ np.abs(self.directions)
        return np.asarray((np.abs(design @ self.directions) > _CANCELS * sizes).any(axis=1))

    @cached_property
    def df_of_beta(self) -> Array:
        """The (p,) degrees of freedom of the coefficients' tests."""
        return np.full(len(self.unknowable), self.df)

    def df_of_eta(self, design: Any) -> Array:
        """Return the degrees of freedom for each row of an (n, p) matrix."""
        return np.full(design.shape[0], self.df)

    def of_beta(self, count: int | None = None) -> Array:
        """Return the covariance of the first `count` coefficients, which are not shrunk."""
        to_beta, unknowable = self.to_beta[:, :count], self.unknowable[:count]
        values = to_beta.T @ self.of_theta @ to_beta
        values[unknowable] = values[:, unknowable] = np.nan
        return values

    def of_eta(self, design: Any) -> Array:
        """Return the variance x'Vx for each row x of an (n, p) matrix, dense or sparse."""
        # V itself is never formed: for a raw polynomial in years, x'Vx would cancel every digit.
        half, variance = self.to_beta.T @ self.of_theta, np.empty(design.shape[0])
        for rows in row_pieces(len(variance), len(self.of_theta)):
            variance[rows] = dot(design[rows] @ half, design[rows] @ self.to_beta.T)
        lacks = self.diverges(design) | (abs(design) @ (self.unknowable & ~self.diverging) > 0)
        return np.where(lacks, np.nan, np.maximum(variance, 0) + self._independent_of(design))

    def _independent_of(self, design: Any) -> Array | float:
        return 0.0 if self.independent is None else (design * design) @ self.independent


@dataclass(frozen=True, eq=False)
class ClusteredCovariance(Covariance):
    """CR2, under which each contrast has degrees of freedom of its own."""

    clusters: Clusters

    @cached_property
    def df_of_beta(self) -> Array:
        """The (p,) degrees of freedom of the coefficients' tests."""
        df = np.full(len(self.unknowable), np.nan)
        df[~self.unknowable] = self.clusters.df(self.to_beta.T[~self.unknowable])
        return df

    def df_of_eta(self, design: Any) -> Array:
        """Return the degrees of freedom for each row of an (n, p) matrix."""
        df = np.concatenate([[], *self.clusters.df_of_many(self._contrasts(design))])
        if self.independent is None:
            return df
        # Satterthwaite's rule for a sum, of which only the sandwich's share is in doubt.
        share = 1 - self._independent_of(design) / self.of_eta(design)
        return np.asarray(df / np.maximum(share, _CANCELS) ** 2)

    def of_eta(self, design: Any) -> Array:
        """Return each row's variance, which may be known though its coefficients' are not."""
        variances = [
            np.where(self.clusters.unknowable(rows), np.nan, dot(rows @ self.of_theta, rows))
            for rows in self._contrasts(design)
        ]
        variance = np.concatenate([[], *variances]) + self._independent_of(design)
        return np.where(self.diverges(design), np.nan, variance)

    def _contrasts(self, design: Any) -> Iterator[Array]:
        for rows in row_pieces(design.shape[0], len(self.of_theta)):
            yield design[rows] @ self.to_beta.T


def covariance(fit: FittedRegression, kind: str, scale: float, groups: Array | None) -> Covariance:
    """Return the covariance of one unpenalised fit to all rows.

    Parameters
    ----------
    fit : FittedRegression
    kind : str
        One of `KINDS`, defined as in R's sandwich package.
    scale : float
        The dispersion.
    groups : ndarray or None
        For "cluster" and "CR2".
    """
    if kind not in KINDS:
        raise unknown("kind of covariance", kind, KINDS)
    if kind == "CR2" and groups is None:
        raise ArgumentError("The CR2 covariance needs groups. Give groups= to compare().")
    if kind == "cluster" and (groups is None or groups.max() == 0):
        raise ArgumentError(
            "A cluster covariance needs two or more groups. Give groups= to compare()."
        )
    groups = groups if kind in ("cluster", "CR2") else None
    if isinstance(fit, FittedJoint):
        return _joint_covariance(fit, kind, groups)
    problem, counts = fit.problem, fit.counts
    family, n, directions = problem.family, counts.sum(), diverging_directions(fit)
    information, score, binds = row_terms(fit)
    bread = _bread(fit, information)
    to_beta, unknowable = coefficient_maps(fit)[0].T, moved_by(directions)
    df = n - fit.df[0] if family.distribution.pearson_scale else np.inf
    if kind == "nonrobust":
        return Covariance(scale * bread, to_beta, unknowable, directions, df)
    unseen = 0.0
    if binds is not None:
        unseen = scale * bread @ problem.matrix.gram(information * binds * counts)[0] @ bread
    if kind == "CR2" and groups is not None:
        sums = (information * counts)[0], (score * counts)[0]
        parts = clusters(problem.matrix, bread, *sums, groups, scale)
        return clustered(replace(parts, sandwich=parts.sandwich + unseen), to_beta, directions)

    if kind == "HC3":
        # On an edge, the observed information can give one event nearly all the leverage.
        leverage = np.fmin(fit.leverage(information), fit.hat_values(fit.in_sample()))
        whole = leverage > WHOLE
        score = np.where(whole, 0, score / (1 - leverage))
        if whole.any():  # such a row's term is 0 / 0, which spoils the coefficients it moves
            moves = to_beta.T @ bread
            own = dot(moves @ problem.matrix.gram(information * whole)[0], moves)
            unknowable |= own > _MOVED * dot(moves, to_beta.T)
    if groups is None:
        meat = problem.matrix.gram(score**2 * counts)[0]
    else:
        meat = group_outer(problem, groups, (score * counts)[0])[1]
    sandwich = bread @ meat @ bread * _correction(fit, kind, groups) + unseen
    return Covariance(sandwich, to_beta, unknowable, directions, df)


def _bread(fit: FittedRegression, information: Array) -> Array:
    """Return one fit's inverse information, even where one row's is 10^15 times the others'."""
    if is_stiff(information, fit.counts > 0)[0] and not fit.separated[0] and fit.fits.complete[0]:
        axes = part(axes_of(fit.span), 0)
        return stiff_inverse(fit.problem.matrix, (fit.counts * information)[0], axes)
    return np.asarray(fit.inverse_information(information)[0])


def edge_terms(fit: FittedRegression) -> tuple[Array, Array] | tuple[None, None]:
    """Return the rows' information and scores for one fit on an edge, unless the usual ones serve.

    The expected information grows without bound there, as if the nearest rows fixed a combination
    of the coefficients. So the observed one is taken. A binding row has no residual, so no score.
    """
    if isinstance(fit, FittedJoint) or not fit.at_edge()[0]:
        return None, None
    fitted, rows = fit.in_sample(), fit.model.rows
    family, binds = fitted.family, fit.binding_rows()
    expected = np.broadcast_to(family.information(fitted.eta, fitted.shape, None), binds.shape)
    usual = np.full(binds.shape, np.median(expected[~binds]) if not binds.all() else 1)
    if (expected < _UNBOUNDED * usual).all():
        return None, None
    score, observed = family.derivatives(rows.y, fitted.eta, fitted.shape, rows.weights)
    if family.distribution.kind == "mixed":  # a Tweedie zero's score is infinite too
        held = weigh(usual, rows.weights)
    else:
        held = _held_by_slope(fit, np.abs(score) * binds)
    return np.where(binds, held, observed.clip(0)), np.where(binds, 0, score)


def _held_by_slope(fit: FittedRegression, slopes: Array) -> Array:
    """Return the information with which identical binding rows get their likelihood's interval.

    That falls along a line, by their summed slope s. So its 95% limit is 1.92 / s away, as Wald's
    is with an information of about s^2.
    """
    matrix = fit.problem.matrix
    probe = matrix.predictor(np.cos(np.arange(matrix.width))[None])[0].astype(np.float32)
    same = np.unique(probe, return_inverse=True)[1]
    scale = fit.pearson(fit.in_sample()) if fit.model.family.distribution.pearson_scale else 1
    return np.asarray(slopes * np.bincount(same, (slopes * fit.counts)[0])[same] / scale)


def row_terms(fit: FittedRegression) -> tuple[Array, Array, Array | None]:
    """Return the rows' information and scores, and a mask of any that bind on an edge.

    No residual shows the variance of those, so a sandwich takes it from their information.
    """
    information, score = edge_terms(fit)
    if information is None or score is None:
        fitted = fit.in_sample()
        return fitted.information(), fitted.score(), None
    return information, score, fit.binding_rows()


def _correction(fit: FittedRegression, kind: str, groups: Array | None) -> float:
    """Return a sandwich's small-sample factor: G / (G - 1) for groups, and n / (n - p) for HC1."""
    if groups is not None:
        return float((groups.max() + 1) / groups.max())
    n = fit.counts.sum()
    return float(n / (n - fit.fits.df[0])) if kind == "HC1" else 1.0


def clustered(parts: Clusters, to_beta: Array, directions: Array) -> ClusteredCovariance:
    """Return the CR2 covariance of some clusters."""
    unknowable = moved_by(directions) | parts.unknowable(to_beta.T)
    return ClusteredCovariance(parts.sandwich, to_beta, unknowable, directions, np.nan, parts)


def _joint_covariance(fit: FittedJoint, kind: str, groups: Array | None) -> Covariance:
    """Return the inverse of the observed information, or a sandwich with that for its bread."""
    if kind == "HC3":
        raise ArgumentError(
            f"HC3 needs the hat matrix of one linear predictor, which {fit.model.family.label} "
            "lacks here. Use 'HC1', or 'CR2' with groups."
        )
    to_beta, directions = coefficient_maps(fit)[0].T, diverging_directions(fit)
    if kind == "CR2" and groups is not None:
        return clustered(fit.clusters(groups), to_beta, directions)
    values = bread = fit.inverse_information()[0]
    if kind != "nonrobust":
        values = bread @ fit.meat(groups)[0] @ bread * _correction(fit, kind, groups)
    return Covariance(values, to_beta, moved_by(directions), directions, np.inf)


def variances(fits: FittedRegression, scale: Array, groups: Array | None) -> tuple[Array, Array]:
    """Return the (R, p) variances of fits to all rows, clustered by any groups, and their df.

    A variance is 0 where the coefficient is absent or aliased, and NaN where it has none.
    """
    found, df = np.empty((2, len(fits), fits.model.design.shape[1]))
    df[:] = fits.train.sum(dtype=float) - fits.df[:, None]
    if fits.procedure.penalised:
        return np.where(fits.coefficients() == 0, 0, np.nan), df
    if groups is None and not (isinstance(fits, FittedJoint) or fits.at_edge().any()):
        for some in fits.batches():
            batch = fits[some]
            inverse = batch.inverse_information(batch.in_sample().information())
            maps = coefficient_maps(batch)
            found[some] = np.einsum("bij,bij->bi", maps @ inverse, maps) * scale[some, None]
        for i in np.flatnonzero(fits.separated).tolist():
            found[i, diverging_columns(fits[[i]])] = np.nan
    else:
        for i in range(len(fits)):
            own = covariance(fits[[i]], "nonrobust" if groups is None else "CR2", scale[i], groups)
            found[i], df[i] = own.of_beta().diagonal(), own.df_of_beta
    return found, df


def coefficient_maps(fits: FittedRegression) -> Array:
    """Return the (R, p, r) matrices that take each fit's theta to its coefficients."""
    basis, width = fits.problem.basis, fits.problem.matrix.width
    identities = np.broadcast_to(np.eye(width), (len(fits), width, width))
    maps = basis.standardised(identities, fits.span) / basis.scale[:, None]
    maps[:, :1] -= (basis.centre @ maps)[:, None]
    return maps
