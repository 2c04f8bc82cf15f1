"""The highest peak of a likelihood that is not concave.

In such a likelihood a row's pull weakens once its mean is far from its response, as in robust
regression, and each peak fits some rows and gives up on others. So further starts are made by
fitting one influential row exactly, or by leaving it far behind. No finite search is sure to find
the highest peak; the thresholds were set against an optimiser with 100 random starts.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from selreport.arrays import Array, pieces, total
from selreport.solver import costs, newton
from selreport.solver.batch import Batch, PerFit, has_own_eta, on_training
from selreport.solver.inverse import invert, is_definite
from selreport.solver.problem import Problem, Status, times
from selreport.solver.starts import is_valid, own_eta, regress

Method: TypeAlias = Callable[[Problem, Batch, Array], tuple[Array, Array, Array]]

_REACH = 1.5  # standard errors around a lone peak, within which the likelihood must be concave
_PULL = 0.3  # the share of the abandoned rows' pull that it must withstand as well

_NARROW, _WIDE = 4, 10  # rows tried in each kind of start, before and after a second peak is seen
_TILTS = 6, 20  # how far a start leaves other rows behind, in root mean square residuals of eta
_HOPELESS = 40  # the loss in log-likelihood on abandoned rows, from which a start is not climbed
_ABSURD = 1e4  # a deviance this many times the peak's takes Newton's method many steps to undo
_MOST_ROUNDS = 5  # of new starts around a higher peak; a third seldom finds one
_DISTINCT = 1e-6  # the change in deviance, over the dispersion, that tells two peaks apart
_ROUNDINGS = 10  # and a margin on the rounding in that change
_EXACT_FIT = 1e-10  # the least dispersion, relative to the response's size
_RETREATS = 12  # halvings of the way from an invalid start to a valid one
_INWARD = 0.1  # and a last share of that way, as an interior-point method can't start at an edge


@dataclass
class _Peaks(PerFit):
    theta: Array
    status: Array
    misfit: Array


def stands_alone(
    problem: Problem,
    counts: Array,
    theta: Array,
    shape: Array,
    mean: Array,
    axes: Array | None,
    pinned: Array | None = None,
) -> Array:
    """Return which peaks leave no reason to look for another.

    The information must stay positive definite with each row at its least curvature within
    `_REACH` standard errors, and with part of the abandoned rows' pull taken off. That pull is the
    curvature of a parabola from a row's present deviance down to zero at its own eta.
    """
    family, matrix, y, weights = problem.family, problem.matrix, problem.y, problem.weights
    eta = problem.eta(theta.astype(matrix.dtype))
    counts = counts.astype(matrix.dtype)
    curvature = family.derivatives(y, eta, shape, weights)[1]
    deviance = family.deviance(y, eta, shape, weights)
    inverse = invert(matrix.gram(on_training(curvature, counts)), axes, pinned=pinned)[0]
    inverse *= np.reshape(_dispersion(problem, deviance, counts), (-1, 1, 1))
    reach = _REACH * np.sqrt(np.abs(matrix.quadratic(inverse)), dtype=matrix.dtype)
    least = curvature
    for moved in (eta - reach, eta + reach):
        there = family.derivatives(y, moved, shape, weights)[1]
        if not family.unbounded:
            there[~family.valid(moved)] = np.inf if family.reaches_edge else -np.inf
        least = np.minimum(least, there)
    abandoned = (curvature < 0) & (has_own_eta(problem) | family.unbounded)
    least -= np.where(abandoned, _PULL * deviance / (own_eta(problem, mean) - eta) ** 2, 0)
    return is_definite(matrix.gram(on_training(least, counts)), axes, pinned)


def highest_peak(
    problem: Problem, batch: Batch, start: Array, climb: Method
) -> tuple[Array, Array]:
    """Climb from `start`, and from further starts wherever the peak may not be the highest.

    Returns
    -------
    theta : (B, r) array
    status : (B,) array
    """
    best = _Peaks(*climb(problem, batch, start))
    explore: Method = partial(newton.climb, far=True) if problem.family.unbounded else climb
    batch = replace(batch, counts=batch.counts.astype(float))
    alone = (best.status == Status.CONVERGED) & stands_alone(
        problem, batch.counts, best.theta, batch.shape, batch.mean, batch.axes, batch.pinned
    )
    distinct = _DISTINCT * newton.dispersion_of(problem, batch, best.misfit, _EXACT_FIT)
    distinct += _ROUNDINGS * newton.SUM_ROUNDING * np.abs(best.misfit)
    perfect = np.abs(best.misfit) < distinct
    todo = np.flatnonzero(~alone & ~perfect & (best.status != Status.FAILED))
    for turn in range(_MOST_ROUNDS):
        if not len(todo):
            break
        made = []
        for some in (todo[i] for i in pieces(len(todo), costs.in_cache(problem.matrix.n))):
            around = _Around(problem, batch[some], best.theta[some])
            owners, points = around.starts(_WIDE if turn else _NARROW, start[some])
            made.append((some[owners], points))
        (owners, points), before = map(np.concatenate, zip(*made, strict=True)), best.misfit.copy()
        again = np.zeros(len(start), dtype=bool)
        for piece in pieces(len(owners), costs.climbs(problem.matrix.n, problem.matrix.width)):
            fits = owners[piece]
            found = _Peaks(*explore(problem, batch[fits], points[piece]))
            again[_keep_higher(best, found, fits, distinct[fits])] = True
            if turn == 0:
                elsewhere = np.abs(found.misfit - before[fits]) > distinct[fits]
                again[fits[elsewhere & (found.status == Status.CONVERGED)]] = True
        todo = np.flatnonzero(again)
    return best.theta, best.status


def _keep_higher(best: _Peaks, found: _Peaks, owners: Array, distinct: Array) -> Array:
    """Put each fit's highest new point in `best` if it is higher, and return those fits.

    A climb that did not end counts too, as it shows that the best so far is not the maximum.
    """
    new, old = (
        peaks.misfit + 2 * distinct * (peaks.status >= Status.NOT_CONVERGED)
        for peaks in (found, best[owners])
    )
    higher = np.flatnonzero(new < old - distinct)
    higher = higher[np.argsort(new[higher], kind="stable")]
    fits, first = np.unique(owners[higher], return_index=True)
    best[fits] = found[higher[first]]
    return fits


def _dispersion(problem: Problem, deviance: Array, counts: Array) -> Array | float:
    if not problem.family.distribution.pearson_scale:
        return 1.0
    return total(deviance, counts) / counts.sum(axis=1)


class _Around:
    """Makes starts, each a (B, r) array, from the training rows and the best peaks so far."""

    def __init__(self, problem: Problem, batch: Batch, theta: Array) -> None:
        self.problem, self.batch, self.theta = problem, batch, theta
        self.eta, self.own = problem.eta(theta), own_eta(problem, batch.mean)
        self.deviance = problem.family.deviance(problem.y, self.eta, batch.shape, problem.weights)
        self.inverse_gram = invert(batch.gram, batch.axes, pinned=batch.pinned)[0]
        self.leverage = problem.matrix.quadratic(self.inverse_gram)
        self.centre = problem.matrix.project(batch.counts / batch.rows[:, None])
        self.constant = times(self.inverse_gram, self.centre) * batch.rows[:, None]  # eta = 1
        self.ones = problem.matrix.predictor(self.constant)
        self.total = total(self.deviance, batch.counts)
        self.dispersion = _dispersion(problem, self.deviance, batch.counts)
        self.held_out = np.where(batch.counts > 0, 0, np.nan)
        self.spread = np.sqrt(total((self.own - self.eta) ** 2, batch.counts) / batch.rows)[:, None]

    def starts(self, rows: int, safe: Array) -> tuple[Array, Array]:
        """Return the fit behind each start that is worth a climb, and the starts."""
        kinds = self.saturated(), *self.captures(rows), *self.swings(rows), *self.tilts(rows)
        points = np.array(
            [self.made_valid(self.lifted(self.batch.confined(x)), safe) for x in kinds]
        )
        hopeful = np.array([self.is_hopeful(each) for each in points])
        return hopeful.nonzero()[1], points[hopeful]

    def saturated(self) -> Array:
        """Take one step of weighted least squares from mu = y, as R's glm does."""
        return regress(self.problem, self.batch, self.own, self._information(self.own))

    def captures(self, rows: int) -> Iterator[Array]:
        """Fit one badly fitted row exactly, at the least cost to the others."""
        batch, matrix = self.batch, self.problem.matrix
        information = matrix.gram(on_training(self._information(self.eta), batch.counts))
        inverse = invert(information, batch.axes, pinned=batch.pinned)[0]
        for row in self._top(self.deviance * self.leverage * batch.counts, rows):
            gap = np.take_along_axis(self.own - self.eta, row, 1)
            yield self.theta + gap * self._lever(inverse, self._z(row))

    def swings(self, rows: int) -> Iterator[Array]:
        """Move one outlying row's eta far up, and far down."""
        for row in self._top(self.leverage, rows):
            swing = _TILTS[0] * self.spread * self._lever(self.inverse_gram, self._z(row))
            yield from (self.theta + swing, self.theta - swing)

    def tilts(self, rows: int) -> Iterator[Array]:
        """Fit one row that has much to gain, and slope steeply away from it past all the others."""
        problem, batch = self.problem, self.batch
        centre, constant = self.centre, self.constant
        outlying = self.leverage - 1 / batch.rows[:, None]
        for row in self._top(self._information(self.own) * outlying * batch.counts, rows):
            level = np.take_along_axis(self.own, row, 1)
            if problem.offset is not None:
                level = level - problem.offset[row]
            away = constant - self._lever(self.inverse_gram, self._z(row) - centre)
            for tilt in _TILTS:
                yield self._better(
                    *(level * constant + sign * tilt * self.spread * away for sign in (1, -1))
                )

    def lifted(self, points: Array) -> Array:
        """Shift each absurd start to clear all responses, or to fit its highest or lowest row."""
        problem, points = self.problem, points.copy()
        if not problem.family.unbounded:
            return points
        eta = problem.eta(points)
        misfit = self.batch.misfit(problem, eta)
        i = np.flatnonzero(~(misfit < _ABSURD * self.total))
        if not len(i):
            return points
        batch, eta, ones = self.batch[i], eta[i], self.ones[i]
        trained = eta + self.held_out[i]
        gap, each = self.own[i] - trained, np.arange(len(i))
        shifts, misfits = [np.zeros(len(i))], [misfit[i]]
        for end in (np.fmax.reduce, np.fmin.reduce):
            tip = trained == end(trained, axis=1, keepdims=True)
            for shift in end(gap, axis=1), end(gap, axis=1, where=tip, initial=np.nan):
                shifts.append(shift)
                misfits.append(batch.misfit(problem, eta + shift[:, None] * ones))
        points[i] += np.array(shifts)[np.argmin(misfits, axis=0), each, None] * self.constant[i]
        return points

    def made_valid(self, points: Array, safe: Array) -> Array:
        """Move each invalid point toward a `safe` one, until it is valid too."""
        for _ in range(_RETREATS):
            invalid = ~is_valid(self.problem, self.batch.counts, points)
            if not invalid.any():
                break
            points[invalid] = (points[invalid] + safe[invalid]) / 2
        return points + _INWARD * (safe - points) if self.problem.family.reaches_edge else points

    def is_hopeful(self, points: Array) -> Array:
        """Return which starts could win, were the rows that still pull hard to lose nothing."""
        problem, batch, eta = self.problem, self.batch, self.problem.eta(points)
        arguments = problem.y, eta, batch.shape, problem.weights
        loss = problem.family.deviance(*arguments) - self.deviance
        pulling = problem.family.derivatives(*arguments)[1] > 0
        loss = total(np.where(pulling, np.minimum(loss, 0), loss), batch.counts)
        return loss < 2 * _HOPELESS * self.dispersion

    def _top(self, values: Array, count: int) -> Array:
        """Return the training rows with the largest values, as `count` (B, 1) arrays."""
        values = np.where((self.batch.counts > 0) & ~np.isnan(values), -values, np.inf)
        order = np.empty((len(values), min(count, values.shape[1])), dtype=np.intp)
        for column in order.T:  # for so few, quicker than a sort
            column[:] = values.argmin(axis=1)
            values[np.arange(len(values)), column] = np.inf
        trained = np.take_along_axis(self.batch.counts, order, 1) > 0
        return np.where(trained, order, order[:, :1]).T[..., None]

    def _z(self, row: Array) -> Array:
        return self.problem.matrix.project((np.arange(self.problem.matrix.n) == row) * 1.0)

    def _lever(self, inverse: Array, z: Array) -> Array:
        """Return the shortest move that adds 1 to z'theta, given the inverse of a metric."""
        direction = times(inverse, z)
        return direction / (direction * z).sum(axis=1, keepdims=True)

    def _better(self, first: Array, second: Array) -> Array:
        old, new = (self.batch.misfit(self.problem, self.problem.eta(x)) for x in (first, second))
        return np.where((new < old)[:, None], second, first)

    def _information(self, eta: Array) -> Array:
        return self.problem.family.information(eta, self.batch.shape, self.problem.weights)
