"""Leave-one-out beside a large factor, in time that is linear in the rows.

Leaving out a row moves its own level far and all else little, so no one series suits both. Write
eta_j = a_level + u_j'b, with u centred within the levels and whitened, which makes the Hessian
diagonal. Under a force f on row i, with b at its best, the log-likelihood gains

    P(a) + f (a + R(a)) + f^2 (k - Q(a)) / 2 + f^3 T / 6,

where a is the move of the row's level and k = |u_i|^2. With sums over that level's rows of the
changes in their scores s and curvatures w, and m = sum(s_j u_j):

    P = the integral of sum(s_j) + |m|^2 / 2,    R = u_i'm,    Q = sum(w_j (u_i'u_j)^2).

T is the third derivative of the whole log-likelihood along u_i. So b is expanded in a series, while
a is not: P, R and Q are interpolated between a few moves that all of a level's rows share.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from selreport.arrays import Array, part, pieces
from selreport.solver.matrix import LEAST_ROWS, TILE, pairs_of, triangle
from selreport.solver.problem import Problem

_NODES = chebyshev.chebpts2(12)  # enough for a logistic level that moves by `_FARTHEST`
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_NODES, len(_NODES) - 1))
_SLOPE, _INTEGRAL = (  # of a polynomial's coefficients, which keep their number
    np.diag(np.arange(1.0, len(_NODES)), 1),
    np.diag(1 / np.arange(1.0, len(_NODES) + 1), -1)[:, :-1],
)

# The range of a level's moves, relative to the scale of eta:
_NEAREST, _FARTHEST = 0.01, 1.2
_TO_EDGE = 0.4  # the farthest where the scale is the distance to a pole or an edge
_MARGIN = 1.6  # times Newton's step, which falls short of the true move

_SPARE_PROBES = 4  # random directions beyond those needed, so that they are well conditioned
_SAME_VARIANCE = 1e-6  # relative: rounding, where the levels are in the fit's span
_MOST_STEPS, _LAST_STEP = 10, 1e-8


class Fit(NamedTuple):
    """One fit's (n,) arrays, as `Expansion` names them."""

    counts: Array
    eta: Array
    score: Array
    curvature: Array
    variance: Array
    force: Array
    scale: Array
    second: Array
    bend: Array


class _Sums(NamedTuple):
    """Sums over the rows of each of L levels, at each of G nodes."""

    scores: Array  # (L, G): the changes in the scores
    pulls: Array  # (L, G, q): those times u
    squares: Array  # (L, G + 1, pairs): the changes in curvature times u u', and last the largest
    cubic: Array  # (q, pairs): the third derivatives in b, over all rows
    stiffening: Array  # (L,): the largest changes times k, which bound that of the Hessian of b
    widest: Array  # (L,): the mean of k, weighted by the terms of that sum


def solve_by_level(
    problem: Problem, fit: Fit, shape: Array, axes: Array | None, codes: Array
) -> Array:
    """Return each row's move in eta, the loss in log-likelihood, and a bound on the move's error.

    They are a (3, n) array, with NaN where the method fails: in every row, if the (r, q) `axes`
    can't move each level of the (n,) `codes` on its own.
    """
    result = np.full((3, len(codes)), np.nan)
    rows = np.flatnonzero(fit.counts)
    rows = rows[np.argsort(codes[rows].astype(np.min_scalar_type(codes.max())), kind="stable")]
    starts = np.flatnonzero(np.diff(codes[rows], prepend=-1))
    levels = _Levels(problem, Fit(*(each[rows] for each in fit)), shape, axes, rows, starts)
    if levels.are_free():
        result[:, rows] = levels.solve()
    return result


@dataclass(frozen=True, eq=False)
class _Levels:
    """A fit whose `rows` are sorted by level, each level beginning at one of `starts`."""

    problem: Problem
    fit: Fit
    shape: Array
    axes: Array | None
    rows: Array
    starts: Array

    def are_free(self) -> bool:
        """Say whether the levels and u account for the variance of every row's eta."""
        if not (np.isfinite(self.fit.variance).all() and (self.information > 0).all()):
            return False
        variance = self.k + 1 / self.information[self.level]
        return bool((np.abs(variance / self.fit.variance - 1) < _SAME_VARIANCE).all())

    @cached_property
    def level(self) -> Array:
        return np.arange(len(self.starts)).repeat(np.diff(self.starts, append=len(self.rows)))

    @cached_property
    def information(self) -> Array:
        return np.add.reduceat(self.fit.counts * self.fit.curvature, self.starts)

    @cached_property
    def u(self) -> Array:
        """The (q, n) other columns, found as random ones with the levels' means taken out."""
        matrix, weights = self.problem.matrix, self.fit.counts * self.fit.curvature
        axes = self.axes if self.axes is None else self.axes[:, self.axes.any(axis=0)]
        rank = matrix.width if axes is None else axes.shape[1]
        others = max(rank - len(self.starts), 0)
        probes = np.random.RandomState(0).standard_normal((others + _SPARE_PROBES, rank))
        x = matrix.predictor(probes if axes is None else probes @ axes.T, self.rows)
        x -= (np.add.reduceat(x * weights, self.starts, 1) / self.information).take(self.level, 1)
        values, vectors = np.linalg.eigh((x * weights) @ x.T)
        return (vectors / np.sqrt(values))[:, _SPARE_PROBES:].T @ x

    @cached_property
    def k(self) -> Array:
        return _dots(self.u, self.u)

    @cached_property
    def unit(self) -> float:
        """The usual length of u."""
        return float(np.sqrt(self.k.mean())) or 1.0

    @cached_property
    def reach(self) -> Array:
        """Each level's a at the last node. Polynomials are in a over this."""
        problem, fit = self.problem, self.fit
        scale = np.minimum.reduceat(fit.scale, self.starts)
        newton = np.fmax.reduceat(np.abs(fit.force), self.starts) / self.information
        farthest = _FARTHEST if problem.unitless and problem.family.unbounded else _TO_EDGE
        return scale * np.clip(_MARGIN * newton / scale, _NEAREST, farthest)

    def solve(self) -> Array:
        """Do the work of `solve_by_level`."""
        fit, u, sums = self.fit, self.u, self._sums()
        gains = np.pad(0.5 * (sums.pulls**2).sum(axis=2) @ _TO_POWERS.T, ((0, 0), (0, 1)))
        gains += self.reach[:, None] * sums.scores @ (_INTEGRAL @ _TO_POWERS).T
        pulls, squares = _TO_POWERS @ sums.pulls, _TO_POWERS @ sums.squares[:, :-1]
        squares = np.concatenate([squares, sums.squares[:, -1:]], axis=1).astype(np.float32)
        cubic = sums.cubic.astype(np.float32)
        force, place, move, gain, spare, bent, twist = found = np.empty((7, len(self.rows)))
        for tile, runs in self._tiles():
            own, pairs = u[:, tile], pairs_of(self._rough(u[:, tile], -1))
            r, q = (np.empty((each.shape[1], own.shape[1])) for each in (pulls, squares))
            for level, run in runs:
                r[:, run], q[:, run] = pulls[level] @ own[:, run], squares[level] @ pairs[:, run]
            q, pushes = q * self.unit**2, (cubic @ pairs).astype(float) * self.unit**2
            p, third = gains.T.take(self.level[tile], 1), _dots(pushes, own)
            found[:5, tile] = self._balance(tile, p, r, q[:-1], third)
            bent[tile], twist[tile] = np.abs(q[-1]), np.sqrt(_dots(pushes, pushes))

        # What the gain leaves out, by Cauchy-Schwarz: m in the terms of Q and T, Q's second-order
        # effect, and the change in T. All are of order f^4 or f^5, and the move is their slope.
        f, length, place = np.abs(force), np.sqrt(self.k), np.abs(place)
        m = np.linalg.norm(sums.pulls, axis=2).max(axis=1)[self.level] * place**2
        stiffening = sums.stiffening[self.level] * place
        by_force, by_m = f * np.sqrt(bent * place), m * np.sqrt(stiffening)
        widest = np.sqrt(sums.widest)[self.level] / fit.scale
        missed = by_m * (by_force + by_m / 2)
        missed += (by_force + by_m) ** 2 * (stiffening / 2 + (f * length + m) * widest / 6)
        missed += m * (f**2 * twist + np.linalg.norm(sums.cubic) * m * (f * length + m)) / 2
        error = 5 * missed / f.clip(np.finfo(float).tiny)
        # The next term in b alone is bounded as in `Expansion`.
        spread = (u * (fit.bend * fit.counts * self.k)) @ u.T
        error += f**3 * self.k * _dots(spread @ u, u) / 3
        # So is the interpolation's, by the last two Chebyshev terms, as one may vanish by symmetry.
        last = np.abs(sums.scores @ _TO_POWERS[-2:].T).sum(axis=1) / 2 ** (len(_NODES) - 2)
        error += (last / self.information)[self.level]
        return np.array([move, force * move - gain, error / spare])

    def _tiles(self) -> Iterator[tuple[slice, list[tuple[int, slice]]]]:
        """Yield ranges of rows, with each level that is there and its place in the range."""
        for tile in pieces(len(self.rows), max(4 * TILE / (len(self.u) ** 2 / 8 + 32), LEAST_ROWS)):
            first, last = self.level[tile.start], self.level[tile.stop - 1]
            cuts = [0, *(self.starts[first + 1 : last + 1] - tile.start).tolist(), None]
            yield tile, list(enumerate((slice(*ends) for ends in pairwise(cuts)), first))

    def _sums(self) -> _Sums:
        fit, u, count, nodes = self.fit, self.u, len(self.starts), len(_NODES)
        left, right, _ = triangle(len(u))
        scores, pulls = np.zeros((count, nodes)), np.zeros((count, nodes, len(u)))
        squares, cubic = np.zeros((count, nodes + 1, len(left))), np.zeros((len(u), len(left)))
        shares = np.empty(len(self.rows))
        for tile, runs in self._tiles():
            own, counts = u[:, tile], fit.counts[tile]
            pairs = pairs_of(self._rough(own, -1))
            s, w = self._derivatives(tile, _NODES[:, None] * self.reach[self.level[tile]])
            s, w = (s - fit.score[tile]) * counts, (w - fit.curvature[tile]) * counts
            w = np.vstack([w, np.abs(w).max(axis=0)])
            shares[tile], w = w[-1] * self.k[tile], self._rough(w, 2)
            for level, run in runs:
                scores[level] += s[:, run].sum(axis=1)
                pulls[level] += s[:, run] @ own[:, run].T
                squares[level] += w[:, run] @ pairs[:, run].T
            cubic += self._rough(own * (fit.second[tile] * counts), 2) @ pairs.T
        twice, stiffening = 2 - (left == right), np.add.reduceat(shares, self.starts)
        widest = np.add.reduceat(shares * self.k, self.starts) / (stiffening + np.finfo(float).tiny)
        return _Sums(scores, pulls, squares * twice, cubic * twice, stiffening, widest)

    def _balance(self, tile: slice, p: Array, r: Array, q: Array, third: Array) -> Array:
        """Find a and f by Newton's method, f being minus the row's score where it ends.

        `p`, `r` and `q` have the coefficients of each row's polynomials in a column. Returns f, a
        over the reach, the move in eta, the gain, and a share of the information that is left.
        """
        level, k, force = self.level[tile], self.k[tile], self.fit.force[tile]
        reach, information = self.reach[level], self.information[level]
        slope = np.arange(1, len(p))[:, None] * p[1:]
        curves = np.array([slope, _SLOPE @ slope, r, _SLOPE @ r, q, _SLOPE @ q])
        place, powers = force / information / reach, np.ones(p.shape)
        allowed = _LAST_STEP * self.fit.scale[tile]
        for turn in range(_MOST_STEPS):
            place[np.abs(place) > 1] = np.nan
            for j in range(1, len(p)):
                np.multiply(powers[j - 1], place, out=powers[j])
            dp, ddp, r, dr, q, dq = np.einsum("cij,ij->cj", curves, powers[:-1])
            level_move = place * reach + r
            move = level_move + force * (k - q + force * third / 2)
            score, curvature = self._derivatives(tile, move[None])
            give = -(reach**2) / ddp
            drift = give * (force + (dp + force * (dr - force * dq / 2)) / reach)
            spare = 1 - curvature[0] * (give + k)
            more = (curvature[0] * drift - force - score[0]) / spare
            step = drift + give * more
            unsettled = np.abs(step) + np.abs(k * more) > allowed
            if turn == _MOST_STEPS - 1 or not unsettled.any():
                break
            force, place = force + more, place + step / reach
        gain = _dots(p, powers)
        gain += force * (level_move + force * ((k - q) / 2 + force * third / 6))
        spare *= np.minimum(1 / (give * information), 1)
        spare[unsettled | ~(give > 0) | ~(spare > 0)] = np.nan
        return np.array([force, place, move, gain, spare])

    def _rough(self, values: Array, power: int) -> Array:
        """Return values for the small terms in single precision, times a power of u's length."""
        return (values * self.unit**power).astype(np.float32)

    def _derivatives(self, tile: slice, move: Array) -> tuple[Array, Array]:
        problem, rows = self.problem, self.rows[tile]
        given = problem.y[rows], self.fit.eta[tile] + move, self.shape, part(problem.weights, rows)
        return problem.family.derivatives(*given)


def _dots(first: Array, second: Array) -> Array:
    """Return the inner products of the columns."""
    return np.einsum("ij,ij->j", first, second)
