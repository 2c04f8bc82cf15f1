"""Leave-one-out beside a large factor, in time that is linear in the rows.

Leaving out a row moves its own level far and all else little, so no one series suits both. Write
eta_j = a_level + u_j'b, with u centred within the levels and whitened, which makes the Hessian
diagonal. Under a force f on row i, with b at its best, the log-likelihood gains

    P(a) + f (a + R(a)) + f^2 (k - Q(a)) / 2 + f^3 T / 6 + f^4 U / 4,

where a is the move of the row's level and k = |u_i|^2. With sums over that level's rows of the
changes in their scores s and curvatures w, and m = sum(s_j u_j):

    P = the integral of sum(s_j) + |m|^2 / 2,    R = u_i'm,    Q = sum(w_j (u_i'u_j)^2).

T is the third derivative of the whole log-likelihood along u_i, and U the part of the next term
that T gives away. So b is expanded in a series, while a is not: P, R and Q are interpolated between
a few moves that all of a level's rows share. Only T needs the other levels' rows, and it follows
from the plain series where that has been made.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from scipy import sparse

from selreport.arrays import Array, Rows, part, pieces
from selreport.solver.matrix import LEAST_ROWS, TILE, DenseMatrix, Matrix, pairs_of, triangle
from selreport.solver.problem import Problem
from selreport.solver.series_terms import dense_cost, series_terms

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
_LEAST_MULTIPLE = -1.5  # down to which `share` bounds the error in U on both sides
_MOST_STEPS, _LAST_STEP = 10, 1e-8

# Products of single precision, in the time that it takes:
_PER_FIT, _PER_LEVEL = 5e7, 1e6
_PER_ROW, _PER_COLUMN = 5000, 200  # of a level that is summed over
_PER_SOLVED_ROW = 10_000
_PER_PAIR = 45  # of columns or of rows, to form it and weigh it at each node

_Runs: TypeAlias = list[tuple[int, slice]]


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
    third: Array
    bend: Array


class Others(NamedTuple):
    """What is known of the coefficients as a whole."""

    inverse: Array  # (r, r): H^-1
    rank: int
    second: Array | None  # (n,): the second coefficient of the plain series


class _Spread(NamedTuple):
    """Sums over all rows of k u u', which by Cauchy-Schwarz bound those of (u_i'u_j)^4 / k_i.

    With s2 and s3 the score's second and third derivatives, their weights are s2^2 / w, what a
    multiple of that leaves of s3, and the bound on the higher derivatives.
    """

    sums: Array  # (3, q, q)
    multiple: float

    @classmethod
    def of(cls, matrix: Matrix, fit: Fit, k: Array, root: Array) -> "_Spread":
        squared, weights = np.fmin(fit.second**2 / np.abs(fit.curvature), fit.bend), fit.counts * k
        multiple = np.nan_to_num(fit.third @ weights / (squared @ weights))
        multiple = float(np.clip(multiple, _LEAST_MULTIPLE, 0))
        bends = np.array([squared, np.abs(fit.third - multiple * squared), fit.bend])
        return cls(root @ matrix.gram(bends * weights) @ root.T, multiple)

    @property
    def share(self) -> float:
        """U over T^2 / k, which is at most both |T[u, u]|^2 and the sum for s2^2 / w."""
        return 1 / 2 + self.multiple / 6


class _Sums(NamedTuple):
    """Sums over the rows of each of L levels, at each of G nodes.

    After the nodes, `scores`, `pulls` and `squares` have the same for the third derivatives.
    """

    scores: Array  # (L, G + 1): the changes in the scores
    pulls: Array  # (L, G + 1, q): those times u
    squares: Array  # (G + 2, m): each wanted row's Q, and last that for the largest changes
    stiffening: Array  # (L,): the largest changes times k, which bound that of the Hessian of b
    widest: Array  # (L,): the mean of k, weighted by the terms of that sum


def by_level_cost(codes: Array, wanted: Array, rank: int, has_series: bool) -> float:
    """Return the products for each row that it takes to solve some, given the (n,) `codes`."""
    sizes = np.bincount(codes)
    solved, others = np.bincount(codes[wanted], None, len(sizes)), max(rank - len(sizes), 0)
    summed = sizes * (solved > 0)
    cost = _PER_FIT + _PER_LEVEL * np.count_nonzero(solved) + _PER_SOLVED_ROW * solved.sum()
    cost += (_PER_ROW + _PER_COLUMN * others) * summed.sum()
    cost += min(_squares_costs(summed, solved, others))
    return float(cost / len(codes) + (0 if has_series else dense_cost(others, 2)))


def _squares_costs(sizes: Array, solved: Array, others: int) -> tuple[float, float]:
    """Return the products in Q by pairs of columns, and by pairs of a level's rows."""
    by_columns = _PER_PAIR * others * (others + 1) / 2 * (sizes.sum() + solved.sum())
    return by_columns, (_PER_PAIR + others) * float(sizes @ solved)


def solve_by_level(
    problem: Problem, fit: Fit, shape: Array, others: Others, codes: Array, wanted: Array
) -> Array:
    """Return each row's move in eta, the loss in log-likelihood, and a bound on the move's error.

    They are a (3, n) array, with NaN in the rows that are not `wanted` and where the method fails:
    in every row, if the fit can't move each level of the (n,) `codes` on its own.
    """
    result, counted = np.full((3, len(codes)), np.nan), fit.counts > 0
    weights = fit.counts * fit.curvature
    information = np.bincount(codes, weights)
    present = np.bincount(codes, counted) > 0
    sound = np.isfinite(fit.variance).all() and (information[present] > 0).all()
    if not (sound and (wanted := wanted & counted).any()):
        return result
    information[~present] = np.inf
    k = np.maximum(fit.variance - 1 / information[codes], 0)
    members = sparse.csc_array((weights, codes, np.arange(len(codes) + 1)))
    sums = problem.matrix.grouped(members)
    root = _root(others.inverse, sums, information, others.rank - int(present.sum()))

    rows = np.flatnonzero(counted & (np.bincount(codes, wanted) > 0)[codes])
    rows = rows[np.argsort(codes[rows].astype(np.min_scalar_type(codes.max())), kind="stable")]
    starts = np.flatnonzero(np.diff(codes[rows], prepend=-1))
    u, own = problem.matrix.predictor(root, rows), Fit(*(each[rows] for each in fit))
    levels = _Levels(problem, own, shape, u, rows, starts, np.flatnonzero(wanted[rows]))
    if not levels.are_free():
        return result
    solved = rows[levels.wanted]
    if others.second is not None:
        spread = _Spread.of(problem.matrix, fit, k, root)
        result[:, solved] = levels.solve(spread, 2 * others.second[solved], with_level=True)
        return result
    if len(rows) < np.count_nonzero(counted):
        rows = np.flatnonzero(counted)
        u, own = problem.matrix.predictor(root, rows), Fit(*(each[rows] for each in fit))
    third = np.zeros(len(codes))
    third[rows] = _cubes(u, own.second * own.counts)
    spread = _Spread.of(DenseMatrix(u), own, k[rows], np.eye(len(u)))
    result[:, solved] = levels.solve(spread, third[solved], with_level=False)
    return result


def _root(inverse: Array, sums: Array, information: Array, count: int) -> Array:
    """Return the (q, r) map from z to u, found from random directions less the levels' part.

    `sums` has each level's sum of z, weighted by the curvatures.
    """
    probes = np.random.RandomState(0).standard_normal((max(count, 0) + _SPARE_PROBES, len(inverse)))
    x = inverse @ probes.T
    x -= inverse @ (sums.T @ (sums @ x / information[:, None]))
    values, vectors = np.linalg.eigh(probes @ x)
    return (x @ (vectors / np.sqrt(values))[:, _SPARE_PROBES:]).T


def _cubes(u: Array, weights: Array) -> Array:
    """Return each row's T, from the (q, n) u of all rows and their third derivatives."""
    if not len(u):
        return np.zeros(len(weights))
    given = DenseMatrix(u), np.eye(len(u))[None], len(u), [weights[None]], _dots(u, u)[None]
    return 2 * series_terms(*given, 2)[0][0]


@dataclass(frozen=True, eq=False)
class _Levels:
    """A fit's `rows` in some levels, sorted by level, each level beginning at one of `starts`.

    `u` is (q, rows), and `wanted` has the positions among those rows of the m to solve.
    """

    problem: Problem
    fit: Fit
    shape: Array
    u: Array
    rows: Array
    starts: Array
    wanted: Array

    def are_free(self) -> bool:
        """Say whether the levels and u account for the variance of every row's eta."""
        variance = self.k + 1 / self.information[self.level]
        return bool((np.abs(variance / self.fit.variance - 1) < _SAME_VARIANCE).all())

    @cached_property
    def level(self) -> Array:
        return np.arange(len(self.starts)).repeat(np.diff(self.starts, append=len(self.rows)))

    @cached_property
    def information(self) -> Array:
        return np.add.reduceat(self.fit.counts * self.fit.curvature, self.starts)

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

    def solve(self, spread: _Spread, third: Array, with_level: bool) -> Array:
        """Return the (3, m) results of `solve_by_level`.

        `third` is T, or `with_level` the same along the whole of Newton's step.
        """
        fit, sums, nodes, wanted = self.fit, self._sums(), len(_NODES), self.wanted
        level, k, u = self.level[wanted], self.k[wanted], self._own
        scores, m = sums.scores[:, :nodes], np.linalg.norm(sums.pulls[:, :nodes], axis=2)
        gains = np.pad(0.5 * m**2 @ _TO_POWERS.T, ((0, 0), (0, 1)))
        gains += self.reach[:, None] * scores @ (_INTEGRAL @ _TO_POWERS).T
        force, place, move, gain, spare = found = np.empty((5, len(wanted)))
        rough, squares = self._rough(u, -1), self._rough(spread.sums, -2)
        most, rest, higher = (np.abs(_dots(x @ rough, rough)) * (k * self.unit**4) for x in squares)
        least = np.empty(len(wanted))  # T^2 / k, which is all rounding where k is near zero
        for tile, runs in _tiles(level, 4 * TILE / 32):
            own, r = u[:, tile], np.empty((nodes + 1, tile.stop - tile.start))
            for each, run in runs:
                r[:, run] = sums.pulls[each] @ own[:, run]
            q, t = sums.squares[:-1, tile].astype(float) * self.unit**2, third[tile]
            if with_level:
                a, cubed = 1 / self.information[level[tile]], sums.scores[level[tile], -1]
                t = t - a * (3 * q[-1] + a * (3 * r[-1] + a * cubed))
            p, r, q = gains.T.take(level[tile], 1), _TO_POWERS @ r[:-1], _TO_POWERS @ q[:-1]
            least[tile] = np.fmin(t**2 / k[tile], 2 * most[tile])
            found[:, tile] = self._balance(wanted[tile], p, r, q, t, spread.share * least[tile])

        # What the gain leaves out, by Cauchy-Schwarz: m in the terms of Q and T, Q's second-order
        # effect, and the change in T. All are of order f^4 or f^5, and the move is their slope.
        f, length, place = np.abs(force), np.sqrt(k), np.abs(place)
        m, bent = m.max(axis=1)[level] * place**2, np.abs(sums.squares[-1], dtype=float)
        stiffening = sums.stiffening[level] * place
        by_force, by_m = f * self.unit * np.sqrt(bent * place), m * np.sqrt(stiffening)
        widest = np.sqrt(sums.widest)[level] / fit.scale[wanted]
        twist, steepest = np.sqrt(most), np.sqrt(np.linalg.norm(spread.sums[0]))  # |T[u, u]|, |T|
        missed = by_m * (by_force + by_m / 2)
        missed += (by_force + by_m) ** 2 * (stiffening / 2 + (f * length + m) * widest / 6)
        missed += m * (f**2 * twist + steepest * m * (f * length + m)) / 2
        error = 5 * missed / f.clip(np.finfo(float).tiny)
        # In b alone there is what U lacks, and then the later terms, bounded as in `Expansion`.
        error += f**3 * (spread.share * np.abs(most - least) + rest / 6)
        error += f**4 * higher * np.sqrt(higher / k.clip(np.finfo(float).tiny)) / 2
        # The interpolation's is bounded by two Chebyshev terms, as one may vanish by symmetry.
        last = np.abs(scores @ _TO_POWERS[-2:].T).sum(axis=1) / 2 ** (nodes - 2)
        error += (last / self.information)[level]
        return np.array([move, force * move - gain, error / spare])

    @cached_property
    def _own(self) -> Array:
        """The (q, m) u of the wanted rows."""
        return self.u if len(self.wanted) == len(self.rows) else self.u.take(self.wanted, 1)

    def _sums(self) -> _Sums:
        fit, u, count, nodes = self.fit, self.u, len(self.starts), len(_NODES)
        scores, pulls = np.zeros((count, nodes + 1)), np.zeros((count, nodes + 1, len(u)))
        shares, level = np.empty(len(self.rows)), self.level[self.wanted]
        squares = _Squares(self._rough(self._own, -1), level, np.bincount(self.level))
        for tile, runs in _tiles(self.level, squares.rows_at_once):
            own, counts, second = u[:, tile], fit.counts[tile], fit.second[tile]
            s, w = self._derivatives(tile, _NODES[:, None] * self.reach[self.level[tile]])
            s, w = np.vstack([s - fit.score[tile], second]) * counts, w - fit.curvature[tile]
            w = np.vstack([w, second, np.abs(w).max(axis=0)]) * counts
            shares[tile] = w[-1] * self.k[tile]
            squares.add(self._rough(own, -1), self._rough(w, 2), runs)
            scores[runs[0][0] : runs[-1][0] + 1] += np.add.reduceat(
                s, [run.start for _, run in runs], axis=1
            ).T
            for each, run in runs:
                pulls[each] += s[:, run] @ own[:, run].T
        stiffening = np.add.reduceat(shares, self.starts)
        widest = np.add.reduceat(shares * self.k, self.starts) / (stiffening + np.finfo(float).tiny)
        return _Sums(scores, pulls, squares.result(), stiffening, widest)

    def _balance(
        self, tile: Array, p: Array, r: Array, q: Array, third: Array, fourth: Array
    ) -> Array:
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
            move = level_move + force * (k - q + force * (third / 2 + force * fourth))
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
        later = force * (third / 6 + force * fourth / 4)
        gain += force * (level_move + force * ((k - q) / 2 + later))
        spare *= np.minimum(1 / (give * information), 1)
        spare[unsettled | ~(give > 0) | ~(spare > 0)] = np.nan
        return np.array([force, place, move, gain, spare])

    def _rough(self, values: Array, power: int) -> Array:
        """Return values for the small terms in single precision, times a power of u's length."""
        return (values * self.unit**power).astype(np.float32)

    def _derivatives(self, tile: Rows, move: Array) -> tuple[Array, Array]:
        problem, rows = self.problem, self.rows[tile]
        given = problem.y[rows], self.fit.eta[tile] + move, self.shape, part(problem.weights, rows)
        return problem.family.derivatives(*given)


class _Squares:
    """The sums of w_j (u_i'u_j)^2 over the level of each wanted row i, for several weights w.

    They go by pairs of columns, or where that is quicker by pairs of rows.
    """

    def __init__(self, own: Array, level: Array, sizes: Array) -> None:
        self.own, self.level, solved = own, level, np.bincount(level)
        by_columns, by_rows = _squares_costs(sizes, solved, len(own))
        self.by_rows, self.ends = by_rows < by_columns, [0, *solved.cumsum().tolist()]
        left, right, _ = triangle(len(own))
        self.twice, kinds = 2 - (left == right), len(_NODES) + 2
        self.rows_at_once = 4 * TILE / (32 + (len(own) if self.by_rows else len(left) / 4))
        self.found = np.zeros((kinds, len(level)), np.float32)
        self.sums = np.zeros((len(sizes), kinds, 0 if self.by_rows else len(left)))

    def add(self, u: Array, w: Array, runs: _Runs) -> None:
        """Take in some rows."""
        pairs = u if self.by_rows else pairs_of(u)
        for level, run in runs:
            if self.by_rows:
                own = slice(self.ends[level], self.ends[level + 1])
                self.found[:, own] += w[:, run] @ np.square(u[:, run].T @ self.own[:, own])
            else:
                self.sums[level] += w[:, run] @ pairs[:, run].T

    def result(self) -> Array:
        """Return the sums, with a row for each kind of weight."""
        sums = (self.sums * self.twice[: self.sums.shape[2]]).astype(np.float32)
        for tile, runs in () if self.by_rows else _tiles(self.level, self.rows_at_once):
            pairs, found = pairs_of(self.own[:, tile]), self.found[:, tile]
            for level, run in runs:
                found[:, run] = sums[level] @ pairs[:, run]
        return self.found


def _tiles(level: Array, size: float) -> Iterator[tuple[slice, _Runs]]:
    """Yield ranges of rows, with each level that is there and its place in the range.

    The rows are sorted by `level`, which leaves out no number.
    """
    for tile in pieces(len(level), max(size, LEAST_ROWS)):
        cuts = [0, *(np.flatnonzero(np.diff(level[tile])) + 1).tolist(), None]
        yield tile, list(enumerate((slice(*ends) for ends in pairwise(cuts)), level[tile.start]))


def _dots(first: Array, second: Array) -> Array:
    """Return the inner products of the columns."""
    return np.einsum("ij,ij->j", first, second)
