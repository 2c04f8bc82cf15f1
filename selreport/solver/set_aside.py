"""Warm refits in spite of levels that have no events, or no rows, in the training set.

Such a level's rows say nothing of the other coefficients, so they are set aside. The rest has a
finite maximum, and the level then goes as far toward its end of the range as rounding can tell.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from selreport.arrays import ALL, Array, Rows, part, pieces
from selreport.solver import costs
from selreport.solver.active_set import refine_within_edges
from selreport.solver.batch import on_training, training_mean
from selreport.solver.levels import RareLevels
from selreport.solver.problem import Problem
from selreport.solver.warm import shared_step

_VANISHED = 1e-12  # the distance of a separated mean from its end, relative to the mean response
_OWN_STEPS = 3  # that leave a level about as near its answer as the shared step leaves the rest
_LONGEST = 2  # a level's step in eta. It is Halley's method for a count that has to grow


@dataclass(frozen=True)
class _Pinned(Problem):
    """A problem whose `shape` is followed by masks of the levels that are held, and that move."""

    levels: RareLevels

    @property
    def has_fixed_curvature(self) -> bool:
        """False, as `sum_rows` adds to it."""
        return False

    def sum_rows(
        self,
        theta: Array,
        counts: Array,
        shape: Array,
        curved: Rows = ALL,
        *rest: Any,
        **named: Any,
    ) -> tuple[Array, Array, Array]:
        """Add curvature that holds some levels still, and keeps the others from overshooting."""
        found = super().sum_rows(theta, counts, shape[:, :1], curved, *rest, **named)
        misfit, gradient, curvatures = found
        if not len(curvatures):
            return found
        levels, (held, moves) = self.levels, np.hsplit(shape[curved, 1:], 2)
        if not np.isfinite(usual := curvatures.mean(axis=1)).all():  # from a held-out row
            usual = (curvatures := np.where(counts[curved] > 0, curvatures, 0)).mean(axis=1)
        own = curvatures[:, levels.involved]
        if self.unitless:  # a resample can move a small level a long way
            sums = (levels.rows @ own.T).T
            slopes = np.abs(gradient[curved] @ levels.directions.T)
            steps = slopes / np.where(sums > 0, sums, np.inf)
            own *= 1 + (moves * steps / _LONGEST) @ levels.rows
        # One row for each held level, so that no other direction gains any curvature.
        np.add.at(own.T, levels.examples, held.T * usual)
        curvatures[:, levels.involved] = own
        return misfit, gradient, curvatures


def refine_apart(
    problem: Problem, counts: Array, start: Array, shape: Array, axes: Array | None, within: float
) -> tuple[Array, Array, Array, Array] | None:
    """Do as `refine`, or return None if no fit has a level to set aside.

    Returns
    -------
    theta : (B, r) array
    solved, separated : (B,) arrays of bool
    unseen : (B,) array
        How many levels' coefficients the training rows leave undetermined.
    """
    if (levels := problem.rare_levels) is None:
        return None
    above, below = levels.sides(own := counts[:, levels.involved])
    if (finite := above & below).all():
        return None
    free = levels.free_in(axes)
    if not (held := free & ~finite).any():
        return None
    sign = held * (1.0 * above - below)
    aside, pull = np.abs(sign) @ levels.rows, sign @ levels.rows
    given = {field.name: getattr(problem, field.name) for field in fields(Problem)}
    shapes = np.hstack([np.broadcast_to(shape, (len(counts), 1)), held, free & ~held])
    rest = counts.copy()
    rest[:, levels.involved] = own * (aside == 0)
    starts = np.broadcast_to(start, (len(counts), start.shape[1]))
    if len(start) == len(shape) == 1 and axes is None and problem.unitless:
        starts = start + shared_step(problem.float32, rest, start, shape)
        starts += (
            _own_moves(problem.float32, levels, rest, starts, shape, free & ~held)
            @ levels.directions
        )
    pinned = _Pinned(**given, levels=levels)
    # A level that an edge holds back keeps its slope, so its damping would never fade.
    on_edge = start, np.hstack([shapes[:, : -held.shape[1]], np.zeros(held.shape)])
    theta, solved = refine_within_edges(pinned, rest, starts, shapes, axes, within, on_edge)
    # The limit is not unique where a row is pulled both ways, or others cover all of a level.
    covered = (levels.rows @ (own * (aside == 1)).T).T == 0
    solved &= (np.abs(pull) == aside).all(axis=1) & ~(covered & (sign != 0)).any(axis=1)
    if sign.any():
        link, mean = problem.family.link.link, training_mean(problem, counts)
        low, high = link(_VANISHED * mean), link(np.array(1 - _VANISHED))
        if problem.family.distribution.kind == "mixed":  # a Tweedie zero costs mu^(2 - power)
            low = link(mean) + (low - link(mean)) / (2 - shape)
        eta = problem.eta(theta, levels.involved)
        to_go = levels.largest(np.where(pull > 0, high - eta, eta - low))
        theta += (sign * to_go.clip(min=0)) @ levels.directions
    return theta, solved, np.asarray(sign.any(axis=1)), (held & (sign == 0)).sum(axis=1)


def _own_moves(
    problem: Problem, levels: RareLevels, counts: Array, theta: Array, shape: Array, moves: Array
) -> Array:
    """Return the (B, L) moves that fit each level's own rows, which spare passes over all rows."""
    rows, total, dtype = levels.involved, np.zeros(moves.shape), problem.matrix.dtype
    y, weights, member = problem.y[rows], part(problem.weights, rows), levels.rows.astype(dtype)
    for i in pieces(len(theta), costs.shapes_at_once(len(rows))):
        eta, own = problem.eta(theta[i].astype(dtype), rows), counts[i][:, rows].astype(dtype)
        for _ in range(_OWN_STEPS):
            score, curvature = (
                (member @ on_training(each, own).T).T
                for each in problem.family.derivatives(y, eta, shape, weights)
            )
            step = np.where(moves[i], score / (curvature + np.abs(score) / _LONGEST), 0)
            total[i] += step
            eta += step @ member
    return total
