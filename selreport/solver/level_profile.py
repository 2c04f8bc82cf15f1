"""The likelihood with each level of a factor at its own peak, from which to pick starts.

Under the log link, for a variance that is a power of the mean, that peak has a closed form given
the other terms. A search need then draw only those terms' slopes, however many levels there are.

At a steep peak one row carries each level, each slope fits one more row exactly, and the rest are
given up. Draws alone would never meet so narrow a corner, so each is moved to one, much as least
trimmed squares concentrates its starts. The likeliest corners are then the parents of new draws.
"""

import numpy as np

from selreport.arrays import Array, nan_as_inf, pieces
from selreport.solver import costs
from selreport.solver.inverse import solve
from selreport.solver.problem import Problem

_CONSTANT = 1e-9  # the share of an axis's variance within levels, below which it is the factor's
_LEAST_RATIO = 1e-9  # by which a level's means fall, if its responses are zero or less on average
_AXES = 48  # at most, as they are given
_TIES, _RIDGE = 8, 1e-8  # the most rows that a corner adds; and their columns may be dependent
_GIVEN_UP, _NIL = 4, 50  # the logs of the factors by which a row is missed, and counts for nothing

# Set against far longer searches. Sizes are in root mean square residuals of eta.
_FRESH, _STEEPEST = (2, 300), 1500  # the size of a new slope, and of any
_STRETCH, _TURN = (0.6, 2.5), (0.03, 1)  # the factor on a parent's slopes, and their change
_DRAWS, _PARENTS = 192, 48  # in a generation
_MANY_PEAKS = 8  # from which most rounds breed afresh, for as many generations as there are peaks
_EVERY, _GENERATIONS = 3, 3  # one round in so many still varies the peaks, for so long
_MOST_PLACES, _FRESH_PLACES = 4, 6  # of those 48, for one parent's draws, and kept for fresh ones
_BANDS = 6, 20, 60  # of size, which share the places, or a gentle peak's wide basin would take all


class LevelProfile:
    """One fit's distinct training rows, in the order of a factor's levels.

    `own` is the eta that fits each row, and `spread` the root mean square residual from it.
    """

    def __init__(
        self, problem: Problem, codes: Array, counts: Array, shape: Array, own: Array, spread: float
    ) -> None:
        self.trained = rows = np.flatnonzero(counts)
        offset = np.zeros(len(codes)) if problem.offset is None else problem.offset
        weights = counts * (1 if problem.weights is None else problem.weights)
        # Copies are merged, so that they fill no more of a corner than a count does.
        mark = problem.matrix.predictor(np.cos(np.arange(problem.matrix.width))[None])[0]
        keys = np.array([mark.astype(np.float32), offset, problem.y, codes])[:, rows]
        order = np.lexsort(keys)
        new = np.diff(keys[:, order], prepend=np.nan).any(axis=0)
        self.copies, self.rows = (new.cumsum() - 1)[order.argsort()], rows[order[new]]
        self.counts, self.weights = (np.bincount(self.copies, x[rows]) for x in (counts, weights))
        self.y, self.offset, self.own = (x[self.rows] for x in (problem.y, offset, own))
        self.level = np.unique(codes[self.rows], return_inverse=True)[1]
        self.sizes, self.spread = np.bincount(self.level), spread
        self.side = problem.family.cheap_side
        self.first = self.sizes.cumsum() - self.sizes
        self.power = np.log2(problem.family.distribution.variance(np.full(1, 2.0), shape)).item()
        self.marks = np.random.RandomState(0).randint(2**30, size=len(self.rows)).astype(float)

    def starts(self, peaks: Array, axes: Array, count: int, turn: int) -> Array:
        """Return up to `count` linear predictors at corners that none of the `peaks` is at.

        All are (k, n) and leave out the offset. The slopes move along the `axes` and the peaks.
        """
        peaks, axes = self._centred(peaks[:, self.rows]), self._centred(axes[:, self.rows])
        share = self.counts / self.counts.sum()
        axes = np.vstack([peaks / np.sqrt(1 + peaks**2 @ share)[:, None], axes])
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
        for _ in range(min(generations, len(x) ** 2)):  # few slopes make few corners
            kept = self._likeliest(slopes, misfit, corner, _PARENTS)
            normal = rng.standard_normal((_DRAWS, _AXES))[:, : len(axes)] @ vectors
            drawn = self._draw(rng, slopes[kept], normal / np.sqrt(len(x)))
            judged = np.empty((2, _DRAWS))
            for i in pieces(_DRAWS, costs.in_cache(len(self.rows))):
                drawn[i] = self._to_corners(drawn[i], x)
                judged[:, i] = self._judge(drawn[i] @ x)
            slopes = np.vstack([slopes[kept], drawn])
            misfit, corner = np.r_[misfit[kept], judged[0]], np.r_[corner[kept], judged[1]]
        misfit[np.isin(corner, known)] = np.inf
        best = self._likeliest(slopes, misfit, corner, count)
        eta, ratio, _ = self._levelled(slopes[best[np.isfinite(misfit[best])]] @ x)
        return (eta + np.log(ratio)[:, self.level] - self.offset)[:, self.copies]

    def _draw(self, rng: np.random.RandomState, parents: Array, normal: Array) -> Array:
        """Vary the parents' slopes, but for a share of fresh ones."""
        stretch, turn, fresh = (
            low * (high / low) ** rng.rand(_DRAWS, 1) for low, high in (_STRETCH, _TURN, _FRESH)
        )
        place = np.arange(_DRAWS) % _PARENTS
        varied = parents[place % len(parents)] * stretch
        varied += _size(varied)[:, None] * turn * normal
        is_fresh = place >= min(_MOST_PLACES * len(parents), _PARENTS - _FRESH_PLACES)
        return np.where(is_fresh[:, None], self.spread * fresh * normal, varied)

    def _to_corners(self, slopes: Array, x: Array) -> Array:
        """Fit exactly, by the least move, the rows that are nearest for what they can gain."""
        slack = self._above_least(self.side * (slopes @ x + self.offset - self.own))
        carries, each = slack == 0, np.arange(len(slopes))[:, None]
        carrier = np.maximum.reduceat(carries * np.arange(x.shape[1]), self.first, 1)
        worth = self.weights * np.exp((2 - self.power) * self.own)
        ties = min(len(x), _TIES)
        rows = np.where(carries, np.inf, slack / worth).argpartition(ties - 1)[:, :ties]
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
        eta, ratio, information = self._levelled(eta)
        misfit = -(information * ratio ** (2 - self.power)).sum(axis=1)
        return nan_as_inf(misfit), (self.side * eta < _GIVEN_UP) @ self.marks

    def _levelled(self, eta: Array) -> tuple[Array, Array, Array]:
        """Return eta with the offset, and each level's best factor on its means and information."""
        # Measured from its level's most informative row, no information overflows.
        eta = self.side * self._above_least(self.side * (eta + self.offset))
        observed, information = (
            self._sum(np.exp(np.maximum((k - self.power) * eta, -_NIL)) * weights)
            for k, weights in ((1, self.weights * self.y), (2, self.weights))
        )
        return eta, np.maximum(observed / information, _LEAST_RATIO), information

    def _above_least(self, values: Array) -> Array:
        return values - np.minimum.reduceat(values, self.first, 1).repeat(self.sizes, 1)

    def _centred(self, eta: Array) -> Array:
        means = self._sum(eta * self.counts) / self._sum(self.counts[None])
        return eta - means[:, self.level]

    def _sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.first, 1)


def _size(slopes: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", slopes, slopes))
