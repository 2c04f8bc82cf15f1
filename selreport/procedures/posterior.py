"""The covariance of a fit with smooths or random effects.

The Bayesian one, phi V with V = (X'WX + S)^-1, is the variance phi V X'WX V plus phi V S V for the
bias of shrinking. With groups, a cluster sandwich takes the first term's place.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, identity, vstack

from selreport.arrays import Array, dense
from selreport.errors import ArgumentError
from selreport.formulas import Design
from selreport.procedures.additive import FittedAdditive
from selreport.procedures.clusters import decomposed
from selreport.procedures.covariance import (
    Covariance,
    clustered,
    coefficient_maps,
    edge_terms,
    row_terms,
)
from selreport.procedures.fitted_joint import NO_INFORMATION, FittedJoint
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

    def diverges(self, design: Any) -> Array:
        """Mark the rows that move along a diverging direction, which no penalised column is in."""
        return super().diverges(design[:, : len(self.directions)])

    def of_all_columns(self) -> Covariance:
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
        given = self.scale * head, to_head.T, unknowable, directions, self.df
        return Covariance(*given, independent=self.scale * alone)


def has_group_intercepts(design: Design, groups: Array) -> bool:
    """Say whether a design has a random intercept for each of the groups."""
    for codes in (design.data[x.variable] for x in design.penalties if x.random and x.by is None):
        level = np.zeros(groups.max() + 1, dtype=codes.dtype)
        level[groups] = codes
        if (level[groups] == codes).all() and len(np.unique(level)) == len(level):
            return True
    return False


def default_kind(design: Design, groups: Array | None) -> str:
    """Return the kind of covariance behind the tests and intervals of a fit to some design."""
    if not design.penalties:
        return "nonrobust" if groups is None else "CR2"
    return KIND if groups is None or groups.max() + 1 == design.n else "CR2"


def posterior(fit: FittedAdditive, kind: str, scale: float, groups: Array | None) -> Covariance:
    """Return the covariance of one fit to all rows; a clustered one has all the columns."""
    by_groups = groups is not None and kind in ("cluster", "CR2")
    if not (by_groups or kind in (KIND, "nonrobust")):
        raise ArgumentError(
            f"A fit with smooths or random effects has only the {KIND!r} covariance, not "
            f"{kind!r:.40}, or with groups a clustered one. For other sandwiches, use ns(x, 4) "
            "for a curve without a penalty."
        )
    inverse, layout = fit.posterior(edge_terms(fit)[0]), fit.penalised.layout
    df = fit.counts.sum() - fit.df[0] if fit.model.family.distribution.pearson_scale else np.inf
    free = scale * inverse.head[0, layout.free, layout.free]
    to_beta, directions = coefficient_maps(fit.unpenalised)[0].T, diverging_directions(fit)
    own = Posterior(free, to_beta, moved_by(directions), directions, df, inverse, layout, scale)
    if groups is None or not by_groups:
        return own
    if clustered_columns(fit, groups) > MAX_CLUSTERED:
        return replace(own, unknowable=np.ones_like(own.unknowable))
    return _by_groups(fit, own, groups, kind)


def clustered_columns(fit: FittedAdditive, groups: Array) -> int:
    """Count the columns in the sandwich, which are all but those that it eliminates."""
    matrix, places = fit.penalised.matrix, nested_levels(fit, groups)[0]
    return matrix.width - int(np.count_nonzero(places >= matrix.head.width))


def _by_groups(fit: FittedAdditive, own: Posterior, groups: Array, kind: str) -> Covariance:
    layout, strength = own.layout, fit.fits.strength[0]
    places, owners = nested_levels(fit, groups)
    kept, to_theta, alone = _eliminated(own.inverse, places)
    units = dense(identity(len(strength), format="csc")[:, kept])
    bread = own.inverse.times(units[None])[0, kept]
    first, shrunk = len(own.unknowable), len(layout.place)
    to_beta = dense(to_theta[layout.free]).T @ own.to_beta, dense(to_theta[layout.place]).T
    directions = np.pad(own.directions, ((0, shrunk), (0, 0)))
    independent = np.r_[np.zeros(first), own.scale * alone[layout.place]] if alone.any() else None

    if isinstance(fit, FittedJoint):  # each part of a row is a row
        groups = np.tile(groups, len(fit.columns))
    rows, totals, binding = _rows_and_scores(fit, groups)
    unseen = strength.copy()  # the information whose variance no residual shows
    # The effects of a group's own levels may be alike, so their priors count as rows of the group.
    if len(places):
        priors = np.sqrt(strength[places]), (np.arange(len(places)), places)
        rows = vstack([rows, csr_array(priors, (len(places), len(strength)))], "csr") @ to_theta
        pulls = (strength * fit.fits.theta[0])[places], (owners, places)
        totals, groups = (totals - csr_array(pulls, totals.shape))[:, kept], np.r_[groups, owners]
        unseen[places] = 0
    unseen = np.diag(unseen[kept])
    working = _working_bread(rows, unseen, bread) if isinstance(fit, FittedJoint) else bread
    parts = decomposed(rows, totals, groups, working, bread, own.scale)
    if len(places):
        unseen += dense(parts.private.T @ parts.private)
        parts = replace(parts, private=parts.private[:0])
    unseen += dense(rows[binding].T @ rows[binding])
    rest = own.scale * bread @ unseen @ bread
    if kind == "CR2":
        parts = replace(parts, sandwich=parts.sandwich + rest)
        free = clustered(parts, to_beta[0], own.directions)
        # A shrunken coefficient has no test of its own.
        found: Covariance = replace(free, unknowable=np.r_[free.unknowable, np.ones(shrunk, bool)])
    else:
        sandwich = bread @ dense(totals.T @ totals) @ bread * (1 + 1 / max(groups.max(), 1))
        found = Covariance(sandwich + rest, bread, moved_by(directions), directions, own.df)
    return replace(
        found, to_beta=np.hstack(to_beta), directions=directions, independent=independent
    )


def _eliminated(inverse: Inverse, nested: Array) -> tuple[Array, Any, Array]:
    """Take the largest factor's levels that lie in one group out of theta's r coordinates.

    Returns
    -------
    kept : (q,) array
    to_theta : (r, q) sparse array
        Theta's posterior mean, given the kept coordinates.
    variances : (r,) array
        Its posterior variances, given those, at dispersion 1.
    """
    head, slope = inverse.head.shape[1], inverse.slope[0]
    gone = np.isin(np.arange(head + slope.shape[1]), nested[nested >= head])
    kept, moved = np.flatnonzero(~gone), csr_array(-slope.T * gone[head:, None]).tocoo()
    where = np.r_[kept, head + moved.row], np.r_[np.arange(len(kept)), moved.col]
    to_theta = csr_array((np.r_[np.ones(len(kept)), moved.data], where), (len(gone), len(kept)))
    return kept, to_theta, np.r_[np.zeros(head), inverse.tail[0]] * gone


def _rows_and_scores(fit: FittedAdditive, groups: Array) -> tuple[Any, Any, Array]:
    """Return the `rows` and the `scores` for `decomposed`, and which rows bind on an edge."""
    matrix, counts, binds = fit.penalised.matrix, fit.counts[0], None
    each_row = np.arange(len(groups))  # at the top of the design, where any parts are stacked

    def sums(labels: Array, values: Any) -> Any:
        shape = labels.max() + 1, matrix.n
        return matrix.grouped(csr_array((values.ravel(), (labels, each_row)), shape))

    if isinstance(fit, FittedJoint):
        scores = np.vstack(np.broadcast_arrays(*next(fit.problem.slopes(fit.fits.theta))))
        roots = fit.information_roots()
    else:
        information, scores, binds = row_terms(fit)
        roots = np.sqrt(information * counts)
    binding = each_row[:0] if binds is None else each_row[binds[0]]
    return sums(each_row, roots), sums(groups, scores * counts), binding


def _working_bread(rows: Any, penalty: Array, bread: Array) -> Array:
    """Invert the rows' outer products plus a penalty; the `bread` gives the coordinates' scales."""
    scales = np.sqrt(np.abs(bread.diagonal()))
    scales = np.outer(scales, scales)
    outer = (dense(rows.T @ rows) + penalty) * scales
    return np.asarray(np.linalg.pinv(outer, NO_INFORMATION, hermitian=True) * scales)


def nested_levels(fit: FittedAdditive, groups: Array) -> tuple[Array, Array]:
    """Return the places in theta of the random effects that lie in one group, and those groups."""
    design, layout, found = fit.model.design, fit.penalised.layout, [np.empty((2, 0), np.intp)]
    for penalty in (each for each in design.penalties if each.random):
        levels, owners = np.unique([design.data[penalty.variable], groups], axis=1)
        alone = np.bincount(levels)[levels] == 1
        places = layout.place[penalty.columns[levels] - len(layout.basis.scale)]
        found.append(np.array([places, owners])[:, alone])
    places, owners = np.hstack(found)
    return places, owners
