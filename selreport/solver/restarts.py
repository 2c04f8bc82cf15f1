"""Starts from which to climb to other peaks of a likelihood that is not concave.

Most such likelihoods charge steeply for a mean on one side of its response, and little on the
other. Each row is then a wall in the space of coefficients, and the peaks lie near the corners
where walls meet: fits that pass through a few rows and clear all the others.

The draws are fixed, and are laid along axes that the training rows define. So a start depends on
neither the basis, the order of the rows, nor any held-out row.
"""

from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np

from selreport.arrays import ALL, Array, Rows, dot, nan_as_inf, pieces, take_least, total
from selreport.families.distribution import weigh
from selreport.solver import costs
from selreport.solver.batch import Batch, on_training
from selreport.solver.inverse import invert
from selreport.solver.level_profile import AXES, LevelProfile
from selreport.solver.problem import Problem, times
from selreport.solver.starts import design_rows, is_valid, own_eta, regress

_WALLS = 8  # at most, that meet at a corner
_DEPENDENT = 1e-7  # the share of its length below which a vector lies in the span of others
_UNBIASED = 1e-5  # the relative error of a cell's mean in a fit that has converged
_FREQUENCY = 7.3  # of the sines that scramble the rows; any large number would do

# The ranges of the draws, set against an optimiser with thousands of starts:
_FRESH = 0.2, 30  # the size of a new slope, in root mean square residuals of eta
_STRETCH = 0.75, 4  # the factor on a known peak's slopes
_TURN = 0.1, 1  # the change in those slopes, relative to their size
_RANK = 3  # the mean rank of the peak that is varied
_GIVE = 0, 0.1  # what a row loses at its wall, as a share of the most that any row can gain
_CLEARANCE = 0.3  # of the walls before the moves to a corner, in root mean square residuals

_LEAST_WALL = 0.01  # relative to the mean response, for responses of zero or less
_SWING = 6  # how far an outlying row is moved, in root mean square residuals of eta
_RETREATS = 12  # halvings of the way from an invalid start to a valid one
_INWARD = 0.01  # and a last share of that way, as an interior-point method can't start at an edge


class Restarts:
    """Makes (B, starts, r) arrays of starts from the training rows and the best peaks so far."""

    def __init__(self, problem: Problem, batch: Batch, theta: Array) -> None:
        self.problem, self.batch, self.theta = problem, batch, theta
        self.eta, self.own = problem.eta(theta), own_eta(problem, batch.mean)
        self.deviance = problem.family.deviance(problem.y, self.eta, batch.shape, problem.weights)
        self.inverse_gram = invert(batch.gram, batch.axes, pinned=batch.pinned)[0]
        self.leverage = problem.matrix.quadratic(self.inverse_gram)
        self.centred = self.own - (total(self.own, batch.counts) / batch.rows)[:, None]
        self.spread = np.minimum(*map(self._root_mean_square, (self.own - self.eta, self.centred)))

    def at_cell_means(self) -> Array:
        """Mark the fits that have a coefficient for each distinct row, and give it its own mean.

        No fit can do better. Any function of eta then lies in the span of the columns.
        """
        problem, batch = self.problem, self.batch
        eta = self.eta - (total(self.eta, batch.counts) / batch.rows)[:, None]
        probe = np.cos(_FREQUENCY * eta / self._root_mean_square(eta))
        misses = weigh(problem.y / problem.family.link.inverse(self.eta) - 1, problem.weights)
        spanned, biases = (
            problem.matrix.predictor(self._least_squares(x, ALL)) for x in (probe, misses)
        )
        free = self._root_mean_square(spanned - probe) < _DEPENDENT
        return np.asarray(free & (self._root_mean_square(biases) < _UNBIASED))[:, 0]

    def by_rows(self, rows: int) -> Array:
        """Start from mu = y as R's glm does, and from moves of the most influential rows."""
        saturated = regress(self.problem, self.batch, self.own, self._information(self.own))
        return np.stack([saturated, *self._captures(rows), *self._swings(rows)], axis=1)

    def drawn(self, size: int, turn: int, peaks: Array, known: Array) -> tuple[Array, Array, Array]:
        """Draw points, half afresh and half by varying the first `known` of (B, k, r) `peaks`.

        Returns
        -------
        points : (B, size, r) array
        misfit, corner : (B, size) arrays
            `corner` is a number that is the same for points at which the same walls meet.
        """
        rng, frame = np.random.RandomState(turn), self._axes[0]
        fresh, rank, stretch, length, turned = _draws(rng, size)
        rank = rank % known[:, None]
        parents = np.take_along_axis(peaks, rank[..., None], 1) * (stretch * ~fresh)
        slopes = parents @ self.batch.gram @ frame[:, 1:].transpose(0, 2, 1)
        slopes = np.linalg.norm(slopes, axis=2, keepdims=True) / self.batch.rows[:, None, None]
        length = np.where(fresh, length * self.spread[..., None], turned * slopes)
        live = frame.any(axis=2).sum(axis=1)[:, None, None]
        points = parents + length / np.sqrt(live) * (self._normal(turn, 0, size) @ frame)
        if not self.problem.family.cheap_side:  # with no walls, a steep point's misfit says little
            return points, np.zeros(points.shape[:2]), np.tile(stretch.T, (len(points), 1))
        problem, clearance, (walls, side) = (
            self.problem,
            rng.random_sample((size, 1)),
            self._walls(),
        )
        misfit, corner = np.empty((2, *points.shape[:2]))
        for i in pieces(len(points), costs.in_cache(problem.matrix.n * size)):
            eta, corner[i] = self._to_corners(i, points[i], walls[i], side[i], turn, clearance)
            counts, shape = self.batch.counts[i], self.batch.shape[i, None]
            each = problem.family.misfit(problem.y, eta, shape, problem.weights)
            misfit[i] = (np.where(counts[:, None] > 0, each, 0) @ counts[..., None])[..., 0]
        return points, nan_as_inf(misfit), corner

    def beside_levels(self, count: int, turn: int, peaks: Array, known: Array) -> Array:
        """Return `count` starts in which a factor's levels fit themselves, or else NaN."""
        points = np.full((len(peaks), count, peaks.shape[2]), np.nan)
        for i, profile in self._profiles if self.problem.factors else ():
            seen = self.problem.matrix.predictor(peaks[i, : known[i]])
            if len(profile.sizes) > 1 and len(eta := profile.starts(seen, count, turn)):
                points[i, : len(eta)] = self._least_squares(eta, slice(i, i + 1))
        return points

    def room(self) -> Array:
        """Return the most deviance that a steep peak could save; infinite where that is unknown."""
        least = np.full(len(self.eta), -np.inf)
        for i, profile in self._profiles:
            least[i] = profile.least_at_corners()
        return total(self.deviance, self.batch.counts) - least

    def worth_climbing(self, points: Array, safe: Array, hopeless: Array) -> tuple[Array, Array]:
        """Return the fit behind each start that loses less than `hopeless`, and it, made valid."""
        problem, family = self.problem, self.problem.family
        given = np.isfinite(points.sum(axis=2))
        owners = given.nonzero()[0]
        batch, safe = self.batch[owners], safe[owners]
        points = batch.confined(points[given])
        invalid = np.arange(len(points))
        for _ in range(_RETREATS):
            invalid = invalid[~is_valid(problem, batch.counts[invalid], points[invalid])]
            if not len(invalid):
                break
            points[invalid] = (points[invalid] + safe[invalid]) / 2
        if family.reaches_edge:
            points += _INWARD * (safe - points)
        # The rows that still pull hard will be fitted again, so they are taken to lose nothing.
        arguments = problem.y, problem.eta(points), batch.shape, problem.weights
        loss = family.deviance(*arguments) - self.deviance[owners]
        pulling = family.derivatives(*arguments)[1] > 0
        loss = total(np.where(pulling, np.minimum(loss, 0), loss), batch.counts)
        hopeful = loss < hopeless[owners]
        return owners[hopeful], points[hopeful]

    def _to_corners(
        self, i: slice, points: Array, walls: Array, side: Array, turn: int, clearance: Array
    ) -> tuple[Array, Array]:
        """Move some fits' points to corners, in place; return the corners' eta and numbers."""
        (frame, rows), (count, size, width) = (each[i] for each in self._axes), points.shape
        eta = self.problem.eta(points.reshape(-1, width)).reshape(count, size, -1)
        give, scrambled = np.arange(size) % len(_GIVE), np.rint(self._scrambled[i] / _DEPENDENT)
        slack = np.where(self.batch.counts[i, None] > 0, side * (eta - walls[:, give]), np.inf)
        lift = _CLEARANCE * clearance * self.spread[i, None] - slack.min(axis=2, keepdims=True)
        slack += lift * rows[:, :1]
        slack[~(slack > 0)] = np.inf  # without an intercept, a lift may not clear them all
        # Moves are (q, B, size), as NumPy is slow along a short last axis.
        moved, met = lift[..., 0] * (np.arange(frame.shape[1]) == 0)[:, None, None], list[Array]()
        fits, corner = np.arange(count)[:, None], np.tile(give / len(_GIVE), (count, 1))
        live = np.abs(frame).sum(axis=2).T.copy()[..., None] > 0
        rate: Array = np.empty_like(slack)
        first = np.arange(0, rate.size, rate.shape[2]).reshape(count, size)
        by_axis, steps = rows.transpose(1, 0, 2).reshape(len(live), -1), min(_WALLS, len(live))
        # Each move is along the walls already met, forward or back, whichever goes the farther.
        for step in range(steps):
            way = _unit_remainder(self._normal(turn, 1 + step, size).T.copy()[:, None] * live, met)
            np.matmul(way.transpose(1, 2, 0), rows, out=rate)
            rate /= slack
            ahead, behind = rate.argmin(axis=2), rate.argmax(axis=2)
            closing, opening = rate.take(first + ahead), rate.take(first + behind)
            least = _DEPENDENT * (opening - closing)
            back = (opening > least) & ((opening < -closing) | (-closing < least))
            wall, speed = np.where(back, behind, ahead), np.where(back, opening, closing)
            distance = np.where(speed != 0, -1 / speed, 0)
            moved += distance * way
            corner += scrambled[fits, wall] * (speed != 0)
            if step < steps - 1:
                rate *= distance[..., None]
                rate += 1  # the share of each slack that is left
                slack *= rate
                slack[~(rate > _DEPENDENT)] = np.inf
                met.append(_unit_remainder(by_axis.take(fits * rate.shape[2] + wall, 1), met))
        moved = side * moved.transpose(1, 2, 0)
        points += moved @ frame
        return eta + moved @ rows, corner

    def _walls(self) -> tuple[Array, Array]:
        """Return the eta at which each row has lost each `_GIVE`, and the way clear of it."""
        problem, batch, family = self.problem, self.batch, self.problem.family
        y = np.where(problem.y * np.sign(batch.mean) > 0, problem.y, _LEAST_WALL * batch.mean)
        gain = y**2 / family.distribution.variance(y, batch.shape, problem.weights)
        gain = on_training(gain * (1 if problem.weights is None else problem.weights), batch.counts)
        gain = np.where(gain > 0, gain / batch.counts, 0)
        ratio = 1 + np.sqrt(np.c_[list(_GIVE)] * (gain.max(axis=1, keepdims=True) / gain)[:, None])
        walls = family.link.link(
            y[:, None] / ratio if family.cheap_side > 0 else y[:, None] * ratio
        )
        side = np.sign(family.link.slope(family.link.link(batch.mean)) * batch.mean)
        return walls, family.cheap_side * side[..., None]

    @cached_property
    def _profiles(self) -> list[tuple[int, LevelProfile]]:
        """Under the log link, fits' profiles over their largest factor, or else their intercept."""
        problem, family, found = self.problem, self.problem.family, dict[int, LevelProfile]()
        factors = *sorted(problem.factors, key=np.max, reverse=True), np.zeros(len(problem.y), int)
        for codes in factors if family.link.name == "log" and family.cheap_side else ():
            probe = np.cos(_FREQUENCY * codes)
            fitted = problem.matrix.predictor(self._least_squares(probe, ALL))
            among_terms = self._root_mean_square(fitted - probe)[:, 0] < _DEPENDENT
            for i in set(np.flatnonzero(among_terms).tolist()) - found.keys():
                given = self.batch.counts[i], self.own[i], self.spread[i, 0], self._axes[1][i]
                found[i] = LevelProfile(problem, codes, *given)
        return list(found.items())

    @cached_property
    def _scrambled(self) -> Array:
        """A (B, n) number for each row, made of its response and its leverage."""
        standard = np.nan_to_num(self.centred / self._root_mean_square(self.centred))
        return standard + np.sqrt(np.abs(self.leverage) * self.batch.rows[:, None])

    @cached_property
    def _axes(self) -> tuple[Array, Array]:
        """Axes that are orthonormal on the training rows, the first constant, and their eta.

        They are (B, q, r) and (B, q, n). Those beyond a fit's rank are zero.
        """
        batch, matrix = self.batch, self.problem.matrix
        metric = batch.gram / batch.rows[:, None, None]
        axes = np.zeros((len(metric), min(matrix.width, AXES), matrix.width))
        for k in range(axes.shape[1]):
            axis = self._least_squares(np.cos(k * _FREQUENCY * self._scrambled), ALL)
            least = _DEPENDENT**2 * dot(axis, times(metric, axis))
            for _ in range(2):  # Gram-Schmidt needs a second pass to be exact
                axis = axis - times(axes.swapaxes(1, 2), times(axes, times(metric, axis)))
            squared = dot(axis, times(metric, axis))
            axes[:, k] = axis * np.where(squared > least, squared**-0.5, 0)[:, None]
        rows = matrix.predictor(axes.reshape(-1, matrix.width)).reshape(*axes.shape[:2], -1)
        return axes, np.where(batch.counts[:, None] > 0, rows, 0)

    def _normal(self, turn: int, step: int, size: int) -> Array:
        """Draw a coordinate for each axis, the same however many axes there are."""
        return _normal_draws(turn, step, size)[:, : self._axes[0].shape[1]]

    def _captures(self, rows: int) -> Iterator[Array]:
        """Fit one badly fitted row exactly, at the least cost to the others."""
        batch, matrix = self.batch, self.problem.matrix
        information = matrix.gram(on_training(self._information(self.eta), batch.counts))
        inverse = invert(information, batch.axes, pinned=batch.pinned)[0]
        for row in self._top(self.deviance * self.leverage * batch.counts, rows):
            gap = np.take_along_axis(self.own - self.eta, row, 1)
            yield self.theta + gap * self._lever(inverse, row)

    def _swings(self, rows: int) -> Iterator[Array]:
        """Move one outlying row's eta far up, and far down."""
        for row in self._top(self.leverage, rows):
            swing = _SWING * self.spread * self._lever(self.inverse_gram, row)
            yield from (self.theta + swing, self.theta - swing)

    def _top(self, values: Array, count: int) -> Array:
        """Return the training rows with the largest values, as `count` (B, 1) arrays."""
        values = np.where((self.batch.counts > 0) & ~np.isnan(values), -values, np.inf)
        order = take_least(values, min(count, values.shape[1]))
        trained = np.take_along_axis(self.batch.counts, order, 1) > 0
        return np.where(trained, order, order[:, :1]).T[..., None]

    def _lever(self, inverse: Array, row: Array) -> Array:
        """Return the shortest move that adds 1 to a row's eta, given the inverse of a metric."""
        z = design_rows(self.problem, row)
        direction = times(inverse, z)
        return direction / dot(direction, z)[:, None]

    def _least_squares(self, eta: Array, fits: Rows) -> Array:
        """Return the theta whose predictor, less the offset, is nearest on the training rows."""
        moments = self.problem.matrix.project(on_training(eta, self.batch.counts[fits]))
        return times(self.inverse_gram[fits], moments)

    def _information(self, eta: Array) -> Array:
        return self.problem.family.information(eta, self.batch.shape, self.problem.weights)

    def _root_mean_square(self, values: Array) -> Array:
        return np.sqrt(total(values**2, self.batch.counts) / self.batch.rows)[:, None]


def _draws(rng: np.random.RandomState, size: int) -> list[Array]:
    """Return which draws are fresh, and each one's parent's rank, stretch, length and turn."""
    fresh = np.arange(size)[:, None] // len(_GIVE) % 2 == 0
    rank = rng.exponential(_RANK, size).astype(int)
    ranges = _STRETCH, _FRESH, _TURN
    return [fresh, rank, *(low * (high / low) ** rng.rand(size, 1) for low, high in ranges)]


@cache
def _normal_draws(turn: int, step: int, size: int) -> Array:
    return np.random.RandomState([turn, step]).standard_normal((size, AXES))


def _unit_remainder(vectors: Array, others: list[Array]) -> Array:
    """Return (q, B, k) unit vectors along what orthonormal `others` leave, or else zeros."""
    least = _DEPENDENT**2 * np.einsum("ibk,ibk->bk", vectors, vectors)
    for other in others:
        vectors = vectors - np.einsum("ibk,ibk->bk", vectors, other) * other
    squared = np.einsum("ibk,ibk->bk", vectors, vectors)
    return vectors * np.where(squared > least, squared**-0.5, 0)
