"""The covariance of a fit with smooths or random effects.

The Bayesian one, phi V with V = (X'WX + S)^-1, is the variance phi V X'WX V plus phi V S V for the
bias of shrinking. Where groups are not modelled, a cluster sandwich takes the first term's place.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from selreport.arrays import Array, dense
from selreport.errors import ArgumentError
from selreport.formulas import Design
from selreport.procedures.additive import FittedAdditive
from selreport.procedures.clusters import decomposed
from selreport.procedures.covariance import (
    Covariance,
    WithIndependent,
    clustered,
    coefficient_maps,
    finite_information,
)
from selreport.procedures.fitted_joint import NO_SCORE, FittedJoint
from selreport.procedures.separation import diverging_directions, moved_by
from selreport.solver.bordered import Inverse, Layout

KIND = "bayesian"
MAX_CLUSTERED = 2000  # columns, as the sandwich is a dense square


@dataclass(frozen=True, eq=False)
class Posterior(Covariance):
    """A covariance whose coefficients are the unpenalised ones, and whose rows use all columns.

    Attributes
    ----------
    inverse : Inverse
        Of the one fit, at dispersion 1.
    """

    inverse: Inverse
    layout: Layout
    scale: float

    def of_shrunk(self) -> Array:
        """Return the variances of the penalised coefficients."""
        return self.scale * self.inverse.diagonal()[0, self.layout.place]

    def of_eta(self, design: Any) -> Array:
        """Return the variance x'Vx for each row x of an (n, p) matrix, dense or sparse."""
        return self.of_all_columns().of_eta(design)

    def of_all_columns(self) -> WithIndependent:
        """Return the covariance of all the coefficients, the penalised ones too."""
        head, slope, tail = (
            x[0] for x in (self.inverse.head, self.inverse.slope, self.inverse.tail)
        )
        first, q, place = len(self.unknowable), len(head), self.layout.place
        to_head = np.zeros((first + len(place), q))
        to_head[:first, self.layout.free] = self.to_beta.T
        to_head[first:] = np.vstack([np.eye(q), -slope.T])[place]
        alone = np.r_[np.zeros(first), np.r_[np.zeros(q), tail][place]]
        unknowable = np.r_[self.unknowable, np.zeros(len(place), dtype=bool)]
        directions = np.pad(self.directions, ((0, len(place)), (0, 0)))
        return WithIndependent(
            self.scale * head, to_head.T, unknowable, directions, self.df, self.scale * alone
        )


def ignores_groups(design: Design, groups: Array | None) -> bool:
    """Say whether a design has penalties, but no random intercept for each of the groups."""
    if groups is None or not design.penalties or groups.max() + 1 == design.n:
        return False
    for codes in (design.data[x.variable] for x in design.penalties if x.random and x.by is None):
        level = np.zeros(groups.max() + 1, dtype=codes.dtype)
        level[groups] = codes
        if (level[groups] == codes).all() and len(np.unique(level)) == len(level):
            return False
    return True


def default_kind(design: Design, groups: Array | None) -> str:
    """Return the kind of covariance behind the tests and intervals of a fit to some design."""
    if not design.penalties:
        return "nonrobust" if groups is None else "CR2"
    return "CR2" if ignores_groups(design, groups) else KIND


def posterior(fit: FittedAdditive, kind: str, scale: float, groups: Array | None) -> Covariance:
    """Return the covariance of one fit to all rows; a clustered one has all the columns."""
    by_groups = groups is not None and kind in ("cluster", "CR2")
    if not (by_groups or kind in (KIND, "nonrobust")):
        raise ArgumentError(
            f"A fit with smooths or random effects has only the {KIND!r} covariance, not "
            f"{kind!r:.40}, or with groups a clustered one. For other sandwiches, use ns(x, 4) "
            "for a curve without a penalty."
        )
    inverse, layout = fit.posterior(), fit.penalised.layout
    df = fit.counts.sum() - fit.df[0] if fit.model.family.distribution.pearson_scale else np.inf
    free = scale * inverse.head[0, layout.free, layout.free]
    to_beta, directions = coefficient_maps(fit.unpenalised)[0].T, diverging_directions(fit)
    own = Posterior(free, to_beta, moved_by(directions), directions, df, inverse, layout, scale)
    if groups is None or not by_groups:
        return own
    if fit.model.design.shape[1] > MAX_CLUSTERED:
        return replace(own, unknowable=np.ones_like(own.unknowable))
    return _by_groups(fit, own, groups, kind)


def _by_groups(fit: FittedAdditive, own: Posterior, groups: Array, kind: str) -> Covariance:
    layout, strength = own.layout, fit.fits.strength[0]
    rows, totals, working, bread = _rows_and_scores(fit, groups)
    first, shrunk = len(own.unknowable), len(layout.place)
    to_beta = np.zeros((len(bread), first + shrunk))
    to_beta[layout.free, :first], to_beta[layout.place, first + np.arange(shrunk)] = own.to_beta, 1
    directions = np.pad(own.directions, ((0, shrunk), (0, 0)))

    # The effects of a group's own levels may be alike, so their priors count as rows of the group.
    places, owners = _nested_levels(fit.model.design, layout, groups)
    if len(places):
        priors = np.sqrt(strength[places]), (np.arange(len(places)), places)
        rows = vstack([rows, csr_array(priors, (len(places), len(bread)))], "csr")
        pulls = (strength * fit.fits.theta[0])[places], (owners, places)
        totals, groups = totals - csr_array(pulls, totals.shape), np.r_[groups, owners]
    parts = decomposed(rows, totals, groups, working, bread, own.scale)
    unseen = np.diag(strength)  # the information whose variance no residual shows
    if len(places):
        unseen[places, places] = 0
        unseen += dense(parts.private.T @ parts.private)
        parts = replace(parts, private=parts.private[:0])
    rest = own.scale * bread @ unseen @ bread
    if kind == "CR2":
        whole = clustered(replace(parts, sandwich=parts.sandwich + rest), to_beta, directions)
        whole.unknowable[first:] = True  # a shrunken coefficient has no test of its own
        return whole
    sandwich = bread @ dense(totals.T @ totals) @ bread * (1 + 1 / max(groups.max(), 1))
    return Covariance(sandwich + rest, to_beta, moved_by(directions), directions, own.df)


def _rows_and_scores(fit: FittedAdditive, groups: Array) -> tuple[Any, Any, Array, Array]:
    """Return the `rows`, the `scores` and the two breads for `decomposed`."""
    matrix, counts, each_row = fit.penalised.matrix, fit.counts[0], np.arange(len(groups))

    def sums(labels: Array, values: Any) -> Any:
        """Add up the design's rows, in which the parts are stacked, times (parts, n) values."""
        where = np.tile(labels, len(values)), np.arange(values.size)
        return matrix.grouped(csr_array((values.ravel(), where), (labels.max() + 1, matrix.n)))

    if not isinstance(fit, FittedJoint):
        bread = fit.inverse_information(information := finite_information(fit, groups))[0]
        rows = sums(each_row, np.sqrt(information * counts))
        return rows, sums(groups, fit.in_sample().score() * counts), bread, bread
    bread = fit.inverse_information()[0]
    # As in `FittedJoint.clusters`, the rows' scores stand in for their information.
    scores = np.vstack(np.broadcast_arrays(*next(fit.problem.slopes(fit.fits.theta))))
    rows, scales = sums(each_row, scores * np.sqrt(counts)), np.sqrt(np.abs(bread.diagonal()))
    scales = np.outer(scales, scales)
    outer = (dense(rows.T @ rows) + np.diag(fit.fits.strength[0])) * scales
    working = np.linalg.pinv(outer, NO_SCORE, hermitian=True) * scales
    return rows, sums(groups, scores * counts), working, bread


def _nested_levels(design: Design, layout: Layout, groups: Array) -> tuple[Array, Array]:
    """Return the places in theta of the random effects that lie in one group, and those groups."""
    found = [np.empty((2, 0), np.intp)]
    for penalty in (each for each in design.penalties if each.random):
        levels, owners = np.unique([design.data[penalty.variable], groups], axis=1)
        alone = np.bincount(levels)[levels] == 1
        places = layout.place[penalty.columns[levels] - len(layout.basis.scale)]
        found.append(np.array([places, owners])[:, alone])
    places, owners = np.hstack(found)
    return places, owners
