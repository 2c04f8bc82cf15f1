"""A penalised likelihood whose maximum may lie on the domain's edge.

From a margin inside the edge, each row's likelihood goes on as a steep parabola: a wall. So a step
may overshoot the edge, and Newton's method finds the binding rows by itself. This is the quadratic
penalty method of Nocedal and Wright, Numerical Optimization, chapter 17.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selreport.arrays import Array, total
from selreport.families.distribution import weigh
from selreport.solver.batch import on_training, training_mean
from selreport.solver.bordered import Gram
from selreport.solver.edge import CLEAR, STIFFEST, margin_of, widening
from selreport.solver.smoothing.penalised import PenalisedProblem

# A wall's curvature, over a typical row's. REML works at the first, as it takes a wall for data:
# a stiff one charges each binding row the log of its stiffness, and shrinks the variances to a
# third of the truth. The df are counted at the second, before rounding swamps their traces. The
# last keeps the rows inside; at a stiffer one, steps could not land on it.
STIFFNESSES = 4.0, 1e3, 1e6, 1e10
_MARGINS = 1e3  # of `edge.py`'s, so that the last wall stops a push of a thousand rows
_OUTWEIGHS = 20  # Tweedie zeros, whose pull toward the edge grows with their information
_VANISHED, _HELD = 1e-8, 0.1  # a separated row's information, and what it gets, over a typical one
_COUNTED = 1e-3  # and what it has in the df, whose trace would otherwise be rounding error
_DAMPING = 1e-14  # of the information's diagonal: more than the rounding that a wall leaves there


@dataclass(frozen=True)
class Walled(PenalisedProblem):
    """The same problem, with walls at its edges, which stiffen if the coefficients are `wanted`."""

    stiffness: float = STIFFNESSES[0]
    wanted: bool = True

    def sum_rows(self, theta: Array, counts: Array, shape: Array) -> tuple[Array, Array, Array]:
        """Return the misfit, the gradient, and the rows' weights in the information."""
        problem, family = self.problem, self.problem.family
        at, beyond = self._split(theta, counts, shape)
        given = problem.y, at, shape, problem.weights
        score, curvature = family.derivatives(*given)
        if not family.is_concave:
            curvature = family.information(*given[1:]) * np.where(beyond, _OUTWEIGHS, 1)
        typical = self._typical(counts, shape)
        curvature += weigh((beyond != 0) * (self.stiffness * typical), problem.weights)
        if self.stiffness > STIFFNESSES[1]:  # beside which a separated level's would be rounded off
            vanished = family.information(at, shape, None) < _VANISHED * typical
            curvature += weigh(vanished * (_HELD * typical), problem.weights)
        push = curvature * beyond
        misfit = total(family.misfit(*given) + (push - 2 * score) * beyond, counts)
        misfit[self._outside(at + beyond, counts * self._keeps_off)] = np.inf
        gradient = self.matrix.project(on_training(score - push, counts))
        return misfit, gradient, on_training(curvature, counts)

    def expected_weights(self, theta: Array, counts: Array, shape: Array) -> Array | None:
        """Return the rows' weights in the df, with enough for a separated level to be counted."""
        if (weights := super().expected_weights(theta, counts, shape)) is None:
            return None
        usual = weigh(counts * self._typical(counts, shape), self.problem.weights)
        return np.where(weights < _VANISHED * usual, _COUNTED * usual, weights)

    def gram(self, weights: Array) -> Gram:
        """Return the information."""
        gram = self.matrix.gram(weights)
        np.einsum("bii->bi", gram.head)[...] *= 1 + _DAMPING
        return gram

    def drift(
        self, theta: Array, counts: Array, shape: Array, weights: Array, variance: Array
    ) -> Array:
        """Return zero, as at an edge that slope is unbounded and Laplace's term means nothing."""
        return np.zeros(theta.shape)

    def inside(self, theta: Array, counts: Array, shape: Array) -> tuple[Array, Array]:
        """Return eta stopped at the walls, and the counts less any Tweedie zeros made certain."""
        at, beyond = self._split(theta, counts, shape)
        if self.problem.family.distribution.kind == "mixed":
            counts = counts * ((beyond == 0) | (self.problem.y > 0))
        return at, counts

    def leans(self, theta: Array, counts: Array, shape: Array) -> Array:
        """Return which fits have a training row beyond a wall."""
        return np.asarray(self._split(theta, counts, shape)[1].any(axis=1))

    def outside(self, theta: Array, counts: Array) -> Array:
        """Return which fits give a training row a mean that the family can't have."""
        return self._outside(self.problem.eta(theta), counts)

    def misfit_on_edge(self, theta: Array, counts: Array, shape: Array) -> Array:
        """Return the misfit with the binding rows on the edge itself, by which peaks compare."""
        problem, (eta, counts) = self.problem, self.inside(theta, counts, shape)
        return total(problem.family.misfit(problem.y, eta, shape, problem.weights), counts)

    def _typical(self, counts: Array, shape: Array) -> Array:
        """Return the information of a row at the mean response."""
        family, mean = self.problem.family, training_mean(self.problem, counts)
        return family.information(family.link.link(mean), shape, None)

    def _outside(self, eta: Array, counts: Array) -> Array:
        return np.asarray((~self.problem.family.valid(eta) & (counts > 0)).any(axis=1))

    @cached_property
    def _keeps_off(self) -> Array:
        """The responses that no mean on an edge can give, from whose walls the way back is slow."""
        family, y = self.problem.family, self.problem.y
        on_edge = np.isin(y, family.link.inverse(family.edges[0]))
        return ~on_edge & (family.distribution.kind != "continuous")

    def _split(self, theta: Array, counts: Array, shape: Array) -> tuple[Array, Array]:
        """Return eta stopped at the walls, and how far beyond them each training row is."""
        at = eta = self.problem.eta(theta)
        # A steep Tweedie zero's wall closes in, and ends where `edge.held_at_zero` will find it.
        steepest = STIFFEST ** (np.log(self.stiffness) / np.log(STIFFNESSES[-1]))
        least = np.where(widening(self.problem, shape) > 1, CLEAR, _MARGINS)
        margins = np.maximum(widening(self.problem, shape, steepest), least)
        margin = (margin_of(self.problem, counts)[0] * margins)[:, None]
        for edge, inward in zip(*self.problem.family.edges, strict=True):
            at = (np.maximum if inward > 0 else np.minimum)(at, edge + inward * margin)
        return at, np.where(counts > 0, eta - at, 0)
