"""The likelihood with each level of a factor at its own peak, from which to pick starts.

Under the log link, for a variance that is a power of the mean, that peak has a closed form given
the other terms. A search need then draw only those terms' slopes, however many levels there are.
"""

import numpy as np

from selreport.arrays import Array, nan_as_inf, part, pieces
from selreport.solver import costs
from selreport.solver.problem import Problem

_CONSTANT = 1e-9  # the share of an axis's variance within levels, below which it is the factor's
_LEAST_RATIO = 1e-9  # by which a level's means fall, if its responses are zero or less on average


class LevelProfile:
    """One fit's training rows, in the order of a factor's levels.

    Methods take and return linear predictors less the offset, as (k, training rows) arrays.
    """

    def __init__(self, problem: Problem, codes: Array, counts: Array, shape: Array) -> None:
        rows = np.flatnonzero(counts)
        self.rows = rows = rows[np.argsort(codes[rows], kind="stable")]
        _, self.first, self.sizes = np.unique(codes[rows], return_index=True, return_counts=True)
        self.family, self.shape, self.counts = problem.family, shape[None], counts[rows]
        self.y, self.weights = problem.y[rows], part(problem.weights, rows)
        self.offset = 0.0 if problem.offset is None else problem.offset[rows]

    def centred(self, eta: Array) -> Array:
        """Take off each level's mean."""
        return eta - self._sum(eta) / self._sum(np.ones((1, len(self.rows))))

    def whitened(self, axes: Array) -> Array:
        """Return axes whose standard normal mixtures vary within levels alike in all directions.

        Their mean square is 1 on average. They are zero if nothing varies within levels.
        """
        axes = self.centred(axes)
        variances, vectors = np.linalg.eigh(axes * self.counts @ axes.T / self.counts.sum())
        live = variances > _CONSTANT
        vectors, scales = vectors[:, live], np.sqrt(variances[live] * live.sum())
        return vectors / scales @ vectors.T @ axes

    def size(self, eta: Array) -> Array:
        """Return each predictor's root mean square: (k, 1)."""
        return np.sqrt(eta**2 @ self.counts / self.counts.sum())[:, None]

    def best_new(self, drawn: Array, peaks: Array, count: int) -> Array:
        """Return the likeliest new draw in each of `count` bands of steepness, levelled.

        Without the bands, the wide basin of a gentle peak would take every place. Near a steep
        peak one row carries each level, so a draw is new if those rows are not those of a likelier
        draw, or of one of the `peaks`.
        """
        band = self.size(drawn)[:, 0].argsort(kind="stable").argsort() * count // len(drawn)
        eta = np.vstack([peaks, drawn])
        misfit, carrying = np.empty(len(eta)), np.empty(eta.shape, dtype=bool)
        for i in pieces(len(eta), costs.in_cache(len(self.rows))):
            eta[i], misfit[i], carrying[i] = self._levelled(eta[i])
        misfit[: len(peaks)] = -np.inf
        likeliest: dict[bytes, int] = {}
        for draw in np.argsort(misfit, kind="stable").tolist():
            likeliest.setdefault(carrying[draw].tobytes(), draw)
        new = np.array(list(likeliest.values()))
        new = new[np.isfinite(misfit[new])]
        return eta[new[np.unique(band[new - len(peaks)], return_index=True)[1]]]

    def _levelled(self, eta: Array) -> tuple[Array, Array, Array]:
        """Return eta with the levels at their peaks, its misfit, and the rows that carry them."""
        eta, side = eta + self.offset, self.family.cheap_side
        # Measured from its level's most informative row, no information overflows.
        eta -= side * np.minimum.reduceat(side * eta, self.first, 1).repeat(self.sizes, 1)
        information = self.family.information(eta, self.shape, self.weights)
        score = self._sum(self.family.score(self.y, eta, self.shape, self.weights))
        whole = self._sum(information)
        eta += np.log(np.maximum(1 + score / whole, _LEAST_RATIO))
        misfit = self.family.misfit(self.y, eta, self.shape, self.weights) @ self.counts
        return eta - self.offset, nan_as_inf(misfit), information * self.counts > whole / 2

    def _sum(self, values: Array) -> Array:
        """Give each row its level's total."""
        return np.add.reduceat(values * self.counts, self.first, 1).repeat(self.sizes, 1)
