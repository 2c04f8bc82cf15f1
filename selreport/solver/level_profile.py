"""The likelihood with each level of a factor at its own peak, from which to pick starts.

Under the log link, a Gaussian's or an inverse Gaussian's deviance is a sum of worth * (1 - u)^2,
where u is mu / y or y / mu, and a row's worth, y^2 or 1 / y, is what it costs to give it up. A
level's effect multiplies its u, so a search need draw only the other terms' slopes.

At a steep peak one row carries each level, each slope fits one more row exactly, and the rest are
given up. Draws alone would never meet so narrow a corner, so each is moved to one, much as least
trimmed squares concentrates its starts. The likeliest corners are then the parents of new draws.
"""

import numpy as np

from selreport.arrays import Array, nan_as_inf, pieces, take_least
from selreport.solver import costs
from selreport.solver.inverse import solve
from selreport.solver.problem import Problem

_DIGITS = 6  # to which rows agree along the axes, if their predictors are the same
_CONSTANT = 1e-9  # the share of an axis's variance within levels, below which it is the factor's
_LEAST_RATIO = 1e-9  # by which a level's means fall, if its responses are zero or less on average
AXES = 24  # at most, along which starts are drawn; and as many peaks are kept
_TIES, _RIDGE = 8, 1e-8  # the most rows that a corner adds; and their columns may be dependent
_GIVEN_UP, _NIL = 4, 40  # the logs of the factors by which a row is missed, and counts for nothing

# Set against far longer searches. Sizes are in root mean square residuals of eta.
_FRESH, _STEEPEST = (2, 300), 1500  # the size of a new slope, and of any
_STRETCH, _TURN = (0.6, 2.5), (0.03, 1)  # the factor on a parent's slopes, and their change
_DRAWS, _PARENTS = 384, 48  # at most, in a generation; each parent gets a draw for each slope
_MANY_PEAKS = 8  # from which most rounds breed afresh, for as many generations as there are peaks
_EVERY, _GENERATIONS = 3, 3  # one round in so many still varies the peaks, for so long
_MOST_PLACES, _FRESH_PLACES = 4, 6  # of those 48, for one parent's draws, and kept for fresh ones
_BANDS = 6, 20, 60  # of size, which share the places, or a gentle peak's wide basin would take all


class LevelProfile:
    """One fit's distinct training rows, in the order of a factor's levels.

    `own` is the eta that fits each row, and `spread` the root mean square residual from it. The
    slopes move along the (q, n) `axes`.
    """

    def __init__(
        self, problem: Problem, codes: Array, counts: Array, own: Array, spread: float, axes: Array
    ) -> None:
        self.trained, self.side = counts > 0, problem.family.cheap_side
        target = own - (0 if problem.offset is None else problem.offset)
        rows = np.flatnonzero(counts)
        # Copies are merged, so that they fill no more of a corner than a count does.
        keys = np.array([target, problem.y, axes.sum(axis=0).round(_DIGITS), codes])[:, rows]
        order = np.lexsort(keys)
        differs = np.diff(keys[:, order], prepend=np.nan) != 0
        new = differs.any(axis=0)
        self.copies, self.rows = (new.cumsum() - 1)[order.argsort()], rows[order[new]]
        new_row, new_level = differs[2:, new]
        self.cells, self.first = np.flatnonzero(new_row | new_level), np.flatnonzero(new_level)
        self.level = new_level.cumsum() - 1
        self.sizes, self.spread = np.bincount(self.level), spread
        weights = counts * (1 if problem.weights is None else problem.weights)
        counts, weight = (np.bincount(self.copies, x[rows]) for x in (counts, weights))
        self.share, self.target, own = counts / counts.sum(), target[self.rows], own[self.rows]
        self.worth = weight * np.exp(-own if self.side > 0 else 2 * own)
        self.y = problem.y[self.rows] / np.exp(own)  # 1, unless no mean gives that response
        self.axes = self._centred(axes[:, self.rows])
        self.marks = np.rint(2**30 * np.cos(np.arange(len(own))))

    def least_at_corners(self) -> float:
        """Return the least deviance at a steep peak, unless more cells lie in line by chance."""
        slopes = (np.linalg.eigvalsh(self.axes * self.share @ self.axes.T) > _CONSTANT).sum()
        if slopes >= AXES - 1:  # the axes may have left some out
            return -np.inf
        u = np.exp(self.side * self.target)
        observed, squares = np.add.reduceat(self.worth * u * [self.y, u], self.cells, 1)
        gain = observed.clip(0) ** 2 / squares
        order = np.argsort(-gain)
        carriers = np.unique(self.level[self.cells[order]], return_index=True)[1]
        fitted = np.r_[order[carriers], np.delete(order, carriers)[:slopes]]
        return float(self.worth @ self.y**2 - gain[fitted].sum())

    def starts(self, peaks: Array, count: int, turn: int) -> Array:
        """Return up to `count` linear predictors at corners that none of the `peaks` is at.

        All are (k, n) and leave out the offset. The slopes also move along the peaks.
        """
        peaks, share = self._centred(peaks[:, self.rows]), self.share
        axes = np.vstack([peaks / np.sqrt(1 + peaks**2 @ share)[:, None], self.axes])
        variances, vectors = np.linalg.eigh(axes * share @ axes.T)
        if not (live := variances > _CONSTANT).any():
            return np.empty((0, 0))
        vectors, rng = vectors[:, live], np.random.RandomState(turn)
        x = (vectors / np.sqrt(variances[live])).T @ axes
        slopes = peaks * share @ x.T
        misfit, corner = self._judge(slopes @ x)
        known, many = corner, len(peaks) >= _MANY_PEAKS
        afresh = many and turn % _EVERY != _EVERY - 1
        if afresh:  # or the known peaks' offspring would crowd out any other line
            slopes, misfit, corner = 0 * slopes[:1], np.full(1, np.inf), corner[:1]
        generations = len(peaks) if afresh else _GENERATIONS if many else 1
        draws = min(_PARENTS * len(x), _DRAWS)
        for _ in range(min(generations, len(x) ** 2)):  # few slopes make few corners
            kept = self._likeliest(slopes, misfit, corner, _PARENTS)
            normal = rng.standard_normal((draws, 2 * AXES))[:, : len(axes)] @ vectors
            drawn = self._draw(rng, slopes[kept], normal / np.sqrt(len(x)))
            judged = np.empty((2, draws))
            for i in pieces(draws, costs.in_cache(len(self.rows))):
                drawn[i] = self._to_corners(drawn[i], x)
                judged[:, i] = self._judge(drawn[i] @ x)
            slopes = np.vstack([slopes[kept], drawn])
            misfit, corner = np.r_[misfit[kept], judged[0]], np.r_[corner[kept], judged[1]]
        misfit[np.isin(corner, known)] = np.inf
        best = self._likeliest(slopes, misfit, corner, count)
        slack, ratio, _ = self._levelled(slopes[best[np.isfinite(misfit[best])]] @ x)
        eta = self.target + self.side * (slack - np.log(ratio)[:, self.level])
        starts = np.zeros((len(eta), len(self.trained)))
        starts[:, self.trained] = eta[:, self.copies]
        return starts

    def _draw(self, rng: np.random.RandomState, parents: Array, normal: Array) -> Array:
        """Vary the parents' slopes, but for a share of fresh ones."""
        draws = len(normal)
        stretch, turn, fresh = (
            low * (high / low) ** rng.rand(draws, 1) for low, high in (_STRETCH, _TURN, _FRESH)
        )
        place = np.arange(draws) % _PARENTS
        varied = parents[place % len(parents)] * stretch
        varied += _size(varied)[:, None] * turn * normal
        is_fresh = place >= min(_MOST_PLACES * len(parents), _PARENTS - _FRESH_PLACES)
        return np.where(is_fresh[:, None], self.spread * fresh * normal, varied)

    def _to_corners(self, slopes: Array, x: Array) -> Array:
        """Fit exactly, by the least move, the rows that are nearest for what they can gain."""
        slack = self._slack(slopes @ x)
        carries, each = slack == 0, np.arange(len(slopes))[:, None]
        carrier = np.maximum.reduceat(
            carries * np.arange(x.shape[1], dtype=np.int32), self.first, 1
        )
        ties, distance = min(len(x), _TIES), slack / self.worth
        distance[carries] = np.inf
        rows = take_least(distance, ties)
        apart = self.side * (x.T[rows] - x.T[carrier[each, self.level[rows]]])
        pulls = solve(apart @ apart.swapaxes(1, 2) + _RIDGE * np.eye(ties), slack[each, rows])
        slopes = slopes - (pulls[:, None] @ apart)[:, 0]
        return slopes / np.maximum(_size(slopes) / (_STEEPEST * self.spread), 1)[:, None]

    def _likeliest(self, slopes: Array, misfit: Array, corner: Array, count: int) -> Array:
        """Return the places of the best draws at distinct corners, from each band in turn."""
        order = np.argsort(misfit, kind="stable")
        order = order[np.sort(np.unique(corner[order], return_index=True)[1])]
        band = np.searchsorted(_BANDS, _size(slopes[order]) / self.spread)
        member = band[:, None] == np.arange(len(_BANDS) + 1)
        rank = member.cumsum(axis=0)[member]
        return order[np.argsort(rank, kind="stable")[:count]]

    def _judge(self, eta: Array) -> tuple[Array, Array]:
        """Return what rises with the misfit, and a number for the set of rows not given up."""
        slack, _, gain = self._levelled(eta)
        return nan_as_inf(-gain.sum(axis=1)), (slack < _GIVEN_UP) @ self.marks

    def _levelled(self, eta: Array) -> tuple[Array, Array, Array]:
        """Return the slack, and each level's best factor on u and the deviance that it saves."""
        slack = self._slack(eta)
        u = np.exp(-np.minimum(slack, _NIL))
        observed, squares = self._sum(u * (self.worth * self.y)), self._sum(u * u * self.worth)
        ratio = np.maximum(observed / squares, _LEAST_RATIO)
        return slack, ratio, squares * ratio**2

    def _slack(self, eta: Array) -> Array:
        """Return -log u, less the least in each level, so that no u overflows."""
        gap = eta - self.target if self.side > 0 else self.target - eta
        gap -= np.minimum.reduceat(gap, self.first, 1).repeat(self.sizes, 1)
        return gap

    def _centred(self, eta: Array) -> Array:
        means = self._sum(eta * self.share) / self._sum(self.share[None])
        return eta - means[:, self.level]

    def _sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.first, 1)


def _size(slopes: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", slopes, slopes))
