"""The Bayesian covariance of a fit with smooths or random effects: phi (X'WX + S)^-1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError
from selreport.procedures.additive import FittedAdditive
from selreport.procedures.covariance import Covariance, WithIndependent, coefficient_maps
from selreport.procedures.separation import diverging_directions, moved_by
from selreport.solver.bordered import Inverse, Layout

KIND = "bayesian"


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


def posterior(fit: FittedAdditive, kind: str, scale: float) -> Posterior:
    """Return the covariance of one fit to all rows, at a dispersion."""
    if kind not in (KIND, "nonrobust"):
        raise ArgumentError(
            f"A fit with smooths or random effects has only the {KIND!r} covariance, not "
            f"{kind!r:.40}: a sandwich would leave out the bias of shrinking. Model dependence "
            "within groups by (1 | g), or use ns(x, 4) for a curve without a penalty."
        )
    inverse, layout = fit.posterior(), fit.penalised.layout
    df = fit.counts.sum() - fit.df[0] if fit.model.family.distribution.pearson_scale else np.inf
    free = scale * inverse.head[0, layout.free, layout.free]
    to_beta, directions = coefficient_maps(fit.unpenalised)[0].T, diverging_directions(fit)
    return Posterior(free, to_beta, moved_by(directions), directions, df, inverse, layout, scale)
