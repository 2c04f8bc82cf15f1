"""A likelihood with a diagonal penalty, as the passes of `fit.py` see it."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from selreport.arrays import ALL, Array, part
from selreport.solver.batch import on_training
from selreport.solver.bordered import Bordered, Gram, Inverse, Layout
from selreport.solver.problem import Problem

NUDGE = 1e-6  # in eta, for the slope of the working weights
CERTAIN = 1e100  # a penalty that takes a coefficient as known


@dataclass(frozen=True)
class PenalisedProblem:
    """A problem on bordered storage. Its methods take (B, r) theta and (B, n) counts.

    Attributes
    ----------
    problem : Problem
    matrix : Bordered
    layout : Layout
    blocks : (J, r) array of 0 and 1
        The coordinates that share each smoothing parameter. The matrix's tail is within one block,
        or none.
    float32 : bool
        Whether single precision will do for the information, as in a resample.
    """

    problem: Problem
    matrix: Bordered
    layout: Layout
    blocks: Array
    float32: bool = field(default=False, kw_only=True)

    may_be_indefinite: ClassVar[bool] = False

    @property
    def nuisance(self) -> Array:
        """Mark the coordinates that stand for a dispersion or a shape."""
        return np.zeros(self.matrix.width, dtype=bool)

    def excluded(self, masks: Array | None) -> Array | None:
        """Return (B, q, q) projections on what the unpenalised columns outside some masks add."""
        if masks is None:
            return None
        layout, q = self.layout, self.matrix.head.width
        axes = layout.basis.span(masks[:, : len(layout.basis.scale)]).axes
        excluded = np.zeros((len(masks), q, q))
        within = axes @ axes.transpose(0, 2, 1)
        excluded[:, layout.free, layout.free] = np.eye(axes.shape[1]) - within
        return excluded

    def sum_rows(self, theta: Array, counts: Array, shape: Array) -> tuple[Array, Array, Array]:
        """Return the misfit, the gradient, and the rows' weights in the information.

        Where the observed information can be negative, the expected stands in.
        """
        expected = np.full(len(counts), not self.problem.family.is_concave)
        return self.problem.sum_rows(theta, counts, shape, ALL, expected, True)

    def inside(self, theta: Array, counts: Array, shape: Array) -> tuple[Array, Array]:
        """Return the eta and the counts at which to estimate a dispersion or a shape."""
        return self.problem.eta(theta), counts

    def leans(self, theta: Array, counts: Array, shape: Array) -> Array:
        """Return which fits are held back by the domain's edge."""
        return np.zeros(len(theta), dtype=bool)

    def gram(self, weights: Array) -> Gram:
        """Return the information."""
        return (self.matrix.float32 if self.float32 else self.matrix).gram(weights)

    def marginal_misfit(
        self, origin: Array, theta: Array, counts: Array, shape: Array, strength: Array
    ) -> Array:
        """Return the misfit with the penalised coordinates integrated out, at a scale of 1."""
        misfit, _, weights = self.sum_rows(origin + theta, counts, shape)
        shrunk = self.blocks.any(axis=0)
        log_det = self.gram(weights).inverse(np.where(shrunk, strength, CERTAIN)).log_det
        return misfit + log_det + (strength * theta**2 - np.log(strength))[:, shrunk].sum(axis=1)

    def with_laplace(
        self, gram: Gram, theta: Array, counts: Array, shape: Array, strength: Array, times: float
    ) -> Gram:
        """Add some `times` what log|H + S| adds to the information on any dispersion's terms."""
        return gram

    def collapsed(self, theta: Array, counts: Array, strength: Array) -> Array:
        """Mark the fits whose density grows without bound, as such a dispersion falls to zero."""
        return np.zeros(len(theta), dtype=bool)

    def units(self, theta: Array, counts: Array, gram: Gram, loose: Array) -> Array:
        """Return a usual information for the free coordinates of the `loose` fits, and else 0."""
        if not loose.any():
            return np.zeros((len(theta), 1))
        usual = gram.diagonal[:, self.layout.free].mean(axis=1, keepdims=True)
        return np.maximum(usual, not self.problem.has_scale) * loose[:, None]

    def variance(self, gram: Gram, strength: Array, inverse: Inverse) -> Array:
        """Return z'Vz for each row."""
        return (self.matrix.float32 if self.float32 else self.matrix).quadratic(inverse)

    def drift(
        self, theta: Array, counts: Array, shape: Array, weights: Array, variance: Array
    ) -> Array:
        """Return d log|H + S| / d theta, the sum over rows of z'Vz dw/d eta z."""
        return self._slope_sum(theta, counts, shape, weights, variance, means_follow=True)

    def skew(
        self, theta: Array, counts: Array, shape: Array, weights: Array, variance: Array
    ) -> Array:
        """Return the same sum for the observed curvature, or its mean where it can be negative."""
        return self._slope_sum(theta, counts, shape, weights, variance, means_follow=False)

    def expected_weights(self, theta: Array, counts: Array, shape: Array) -> Array | None:
        """Return the weights of the expected information, if those of `sum_rows` differ."""
        problem, family = self.problem, self.problem.family
        if family.is_canonical or not family.is_concave:
            return None
        eta = self.inside(theta, counts, shape)[0]
        return on_training(family.information(eta, shape, problem.weights), counts)

    def _slope_sum(
        self,
        theta: Array,
        counts: Array,
        shape: Array,
        weights: Array,
        variance: Array,
        means_follow: bool,
    ) -> Array:
        """Nudge eta. An expected curvature is that at y = mu, which may follow the nudge or not."""
        problem, family, result = self.problem, self.problem.family, np.zeros(theta.shape)
        for rows in self.matrix.tiles(len(theta)):
            eta, own = problem.eta(theta, rows), part(problem.weights, rows)
            nudge = NUDGE if problem.unitless else NUDGE * eta
            y = problem.y[rows]
            if not family.is_concave:
                y = family.link.inverse(eta + nudge * means_follow)
            nudged = on_training(family.derivatives(y, eta + nudge, shape, own)[1], counts[:, rows])
            slope = on_training((nudged - weights[:, rows]) / nudge, counts[:, rows] > 0)
            result += self.matrix.project(slope * variance[:, rows], rows)
        return result
