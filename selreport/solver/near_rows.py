"""Leave-one-out for a row in several small levels, from the rows that share one with it.

Those *near* rows move far, and are treated exactly. With K = Z H^-1 Z', their moves solve d = K p,
where p holds what each row's score gains beyond its tangent, and the force f on the row left out.
The far rows barely move, so they add only their share of the series' second term.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from selreport.arrays import Array, part
from selreport.solver.by_level import Fit, Others
from selreport.solver.problem import Problem

_LEAST_SHARE = 0.1  # of a row's variance, from which a level of its own counts as small
_MOST_NEAR = 0.1  # of all rows, beyond which passes over them all are about as quick
_AT_ONCE = 2**15  # near rows
_MOST_STEPS, _LAST_STEP = 10, 1e-7  # each step leaves under a tenth of itself
_RIDGE = 1e-6  # relative, as the levels may span a row's whole step
_IS_FREE = 1e-6  # rounding, where a level is in the fit's span
_FAR_RADIUS = 0.5  # the bound on a far row's move, beyond which its series is no guide


def solve_by_near_rows(
    problem: Problem, fit: Fit, shape: Array, others: Others, spread: Array, wanted: Array
) -> Array:
    """Return what `solve_by_level` does, given each row's `spread` as `Expansion` has it."""
    result, rows = np.full((3, len(wanted)), np.nan), np.flatnonzero(wanted & (fit.counts > 0))
    codes, weights = np.array(problem.factors), fit.counts * fit.curvature
    counted = np.flatnonzero(fit.counts)
    information = np.array([np.bincount(x, weights)[x[rows]] for x in codes])
    sizes = np.array([np.bincount(x[counted], None, x.max() + 1)[x[rows]] for x in codes])
    sizes *= (information > 0) & (information * fit.variance[rows] * _LEAST_SHARE < 1)
    total = sizes.sum(axis=0)
    some = np.flatnonzero((total > 0) & (total < _MOST_NEAR * len(wanted)))
    if not len(some):
        return result
    # Rows that move alike take as many steps.
    some = some[np.argsort(np.abs(fit.force * fit.variance)[rows[some]])]
    z = problem.matrix.grouped(sparse.csr_array(sparse.identity(len(wanted))))
    by_level = [counted[np.argsort(x[counted], kind="stable")] for x in codes]
    starts = [np.searchsorted(x[order], x[rows]) for x, order in zip(codes, by_level, strict=True)]
    for i in np.split(some, np.flatnonzero(np.diff(total[some].cumsum() // _AT_ONCE)) + 1):
        levels = np.where(sizes[:, i] > 0, codes[:, rows[i]], -1)
        runs = [(x, at[i], size[i]) for x, at, size in zip(by_level, starts, sizes, strict=True)]
        owner, near, shared = _near(codes, levels, runs)
        given = problem, fit, shape, others, z, rows[i], owner, near, shared
        result[:, rows[i]] = _Batch(*given).solve(spread[rows[i]])
    return result


def _near(
    codes: Array, levels: Array, runs: list[tuple[Array, Array, Array]]
) -> tuple[Array, Array, Array]:
    """List the rows in the (F, m) `levels`, each a run of some sorted rows with a start and a size.

    Returns which of the m each of N rows is near, that row, and the (F, N) levels that they share.
    """
    owners, nears = [], []
    for factor, (order, start, size) in enumerate(runs):
        owner = np.arange(len(size)).repeat(size)
        near = order[np.arange(len(owner)) + (start - size.cumsum() + size).repeat(size)]
        new = (codes[:factor].take(near, 1) != levels[:factor].take(owner, 1)).all(axis=0)
        owners.append(owner[new])
        nears.append(near[new])
    order = np.argsort(owner := np.concatenate(owners), kind="stable")
    owner, near = owner[order], np.concatenate(nears)[order]
    return owner, near, codes.take(near, 1) == levels.take(owner, 1)


@dataclass(frozen=True, eq=False)
class _Batch:
    """Some m `rows` to leave out, with the results of `_near`, and the sparse design `z`."""

    problem: Problem
    fit: Fit
    shape: Array
    others: Others
    z: Any
    rows: Array
    owner: Array
    near: Array
    shared: Array

    def solve(self, spread: Array) -> Array:
        """Return the (3, m) moves, losses and bounds."""
        fit, near, own, kernel = self.fit, self.near, self._own, self._kernel
        assert self.others.second is not None
        far = self.others.second[self.rows] - self._sum(self._counted(fit.second) * kernel**3) / 2
        force, moves, pushes, spare = self._balance(far)
        loss = self._sum(pushes * moves) / 2 + 2 / 3 * far * force**3
        if self.problem.family.distribution.free:  # nothing else reads the loss
            after, before = (self.problem.family.deviance(*self._at(x))[0] for x in (moves, 0))
            gained = (before - after) / 2 - moves * (
                fit.score[near] - fit.curvature[near] * moves / 2
            )
            loss -= self._sum(fit.counts[near] * gained)

        # In a far row, K is what the small levels leave of it, which Cauchy-Schwarz bounds.
        rest, f = self._rest(), np.abs(force)
        spread = spread - self._sum(self._counted(fit.bend * fit.variance) * kernel**2)
        twist, widest = np.sqrt(np.abs(rest * spread)), np.sqrt((fit.variance / fit.scale**2).max())
        # The far rows also feel the near ones' departure from Newton's step.
        beyond = moves - force[self.owner] * kernel
        felt = self._sum(beyond * (pushes - self._weights * beyond)) - force * beyond[own]
        felt = np.sqrt(np.abs(felt))
        farthest = widest * (f * np.sqrt(rest) + 2 * felt)
        error = f * twist * (2 / 3 * f**2 * twist + 2 * felt) + felt**2 * farthest / f.clip(1e-300)
        error = np.where(farthest < _FAR_RADIUS, error / spare / (1 - farthest), np.nan)
        return np.array(
            [moves[own] + far * force**2, loss, error + _LAST_STEP / 10 * fit.scale[self.rows]]
        )

    def _balance(self, far: Array) -> tuple[Array, Array, Array, Array]:
        """Return f, d, p, and a share of the information that is left, or NaN without a solution.

        The steps are Newton's in the directions of the levels and of the row, and plain elsewhere.
        """
        fit, near, own, owner = self.fit, self.near, self._own, self.owner
        counts, score, curvature = fit.counts[near], fit.score[near], fit.curvature[near]
        basis = np.vstack([self._kernel, self.shared])
        before, diagonal = self._gram(basis, self._weights), np.arange(len(basis))
        before[:, 0, 0] = fit.variance[self.rows]
        scale = before[:, diagonal, diagonal]
        scale[scale == 0] = 1
        before[:, diagonal, diagonal] = scale * (1 + _RIDGE)
        force = fit.force[self.rows]
        moves = force[owner] * self._kernel
        for _ in range(_MOST_STEPS):
            now, bent = (x[0] for x in self.problem.family.derivatives(*self._at(moves)))
            force = -now[own] + bent[own] * far * force**2
            pushes = counts * (now - score + curvature * moves)
            change = counts * (bent - curvature)
            pushes[own] += force
            change[own] -= bent[own]
            step = self._times_kernel(pushes) - moves
            after = np.nan_to_num(before + self._gram(basis, change), posinf=0, neginf=0)
            spare = (after[:, diagonal, diagonal] / scale).min(axis=1).clip(None, 1)
            after[~(spare > 0)] = np.eye(len(basis))
            along = np.linalg.solve(after, self._sum(basis * (change * step)).T[..., None])
            step -= np.einsum("in,in->n", basis, along[..., 0].T.take(owner, 1))
            moves = moves + step
            size = np.maximum.reduceat(np.abs(step) / fit.scale[near], self._starts)
            if not ((size > _LAST_STEP) & (spare > 0)).any():
                break
        force, pushes = force + bent[own] * step[own], pushes - change * step
        return force, moves, pushes, np.where((size <= _LAST_STEP) & (spare > 0), spare, np.nan)

    def _rest(self) -> Array:
        """Return each row's variance, less what those of its small levels that are free explain."""
        information, variance = self._sum(self.shared * self._weights), self.fit.variance[self.rows]
        free = np.abs(self._sum(self.shared * (self._weights * self._kernel)) - 1) < _IS_FREE
        shares = np.where(free, 1 / information, 0)
        explained = (self.shared * shares.take(self.owner, 1)).sum(axis=0)
        rest = variance - 2 * shares.sum(axis=0) + self._sum(self._weights * explained**2)
        return np.minimum(np.abs(rest), variance)

    @cached_property
    def _starts(self) -> Array:
        return np.searchsorted(self.owner, np.arange(len(self.rows)))

    @cached_property
    def _own(self) -> Array:
        """The places of the m rows among the near ones."""
        return np.flatnonzero(self.near == self.rows[self.owner])

    @cached_property
    def _weights(self) -> Array:
        return self._counted(self.fit.curvature)

    @cached_property
    def _blocks(self) -> Any:
        """The near rows' z, with columns of its own for each of the m."""
        z, width = self.z[self.near], self.z.shape[1]
        columns = z.indices + (self.owner * width).astype(np.int32).repeat(np.diff(z.indptr))
        return sparse.csr_array(
            (z.data, columns, z.indptr), (len(self.near), len(self.rows) * width)
        )

    @cached_property
    def _kernel(self) -> Array:
        """K between each of the m and its near rows."""
        return self._blocks @ (self.z[self.rows] @ self.others.inverse).ravel()

    def _times_kernel(self, values: Array) -> Array:
        sums = (self._blocks.T @ values).reshape(len(self.rows), -1)
        return self._blocks @ (sums @ self.others.inverse).ravel()

    def _counted(self, values: Array) -> Array:
        return values[self.near] * self.fit.counts[self.near]

    def _sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts, axis=-1)

    def _gram(self, basis: Array, weights: Array) -> Array:
        squares = np.empty((len(self.rows), len(basis), len(basis)))
        for j, row in enumerate(basis):
            squares[:, j, j:] = squares[:, j:, j] = self._sum(basis[j:] * (row * weights)).T
        return squares

    def _at(self, moves: Array | float) -> tuple[Array, Array, Array, Array | None]:
        problem, near = self.problem, self.near
        return (
            problem.y[near],
            (self.fit.eta[near] + moves)[None],
            self.shape,
            part(problem.weights, near),
        )
