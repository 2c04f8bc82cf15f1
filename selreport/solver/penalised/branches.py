"""The highest peak at each penalty, where the likelihood is not concave.

A peak moves along a branch as the penalty changes, and a path from the null model can stay on one
that another has overtaken. So the search of `solver.peaks` is made at some of the penalties, and
the peaks that it finds are carried to the others for as long as they could be the highest.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from selreport.arrays import ALL, Array, in_memory, nan_as_inf, pieces
from selreport.solver import costs
from selreport.solver.batch import Batch, training_mean
from selreport.solver.glm import Fits
from selreport.solver.matrix import DenseMatrix
from selreport.solver.peaks import Peaks, Seen, resolution, search, stands_alone
from selreport.solver.penalised.hessians import Squares
from selreport.solver.penalised.newton import Newton
from selreport.solver.penalised.storage import columns_of
from selreport.solver.problem import Problem, Status
from selreport.solver.undetermined import pin_where_needed

# The ratio between the penalties that are searched: at first, and once a path has shown two peaks.
_COARSE, _FINE = 30, 2.5
_EXPLORING = 1e-6  # the error in eta that is small enough to tell peaks apart
_MOVED = 32  # the columns of a wide design that starts move,
_WIDE_ROUNDS = 2  # and its rounds of starts, as each climb there costs as much as a path
_HELD = 50  # vectors of coefficients, for each fit


def raise_to_highest(newton: Newton, fits: Fits, splits: Array, alphas: Array) -> Array:
    """Give some paths' `fits` the theta of any higher peak, in place; return which have moved."""
    places, moved = np.arange(len(fits)).reshape(len(alphas), -1), np.zeros(len(fits), dtype=bool)
    for some in pieces(len(splits), in_memory(_HELD * len(alphas) * fits.theta.shape[1])):
        own = places[:, some].ravel()
        branches = _Branches(newton, fits[own], splits[some], alphas)
        higher = branches.explore()
        fits.theta[own[higher]], moved[own[higher]] = branches.seen.theta[higher, 0], True
    return np.flatnonzero(moved)


class _View(NamedTuple):
    """Some fits, as a problem in the `columns` that starts may move, with the others held."""

    fits: Array
    problem: Problem
    columns: Array


class _Branches:
    """The peaks known at M penalties of B paths, each fit being a position in the (M, B) `grid`.

    Objectives are on the scale of the deviance.
    """

    def __init__(self, newton: Newton, fits: Fits, splits: Array, alphas: Array) -> None:
        self.newton = replace(newton, tolerance=_EXPLORING, searching=True)
        self.refits, self.given, self.alphas = newton.refits, fits, alphas
        self.grid = np.arange(len(fits)).reshape(len(alphas), -1)
        self.split, self.alpha = np.tile(splits, len(alphas)), alphas.repeat(len(splits))
        self.first, self.distinct = np.full((2, len(fits)), np.inf)
        self.seen = Seen(Peaks(fits.theta, fits.status, self.first))

    def explore(self) -> Array:
        """Return the fits for which a higher peak was found than the one given."""
        coarse = _spaced(self.alphas, _COARSE)
        doubtful = self._doubtful(self.grid[coarse].ravel())
        grid = self.grid[:, np.isin(self.split[self.grid[0]], self.split[doubtful])]
        if not grid.size:
            return doubtful
        self._enter(grid.ravel())
        self._search(doubtful)
        known = np.union1d(coarse, _spaced(self.alphas, _FINE))
        shared = self._share(grid[known], np.full(self.seen.misfit.shape, np.inf))
        rest = self._doubtful(grid[np.setdiff1d(known, coarse)].ravel())
        several = self.split[grid[0, (self.seen.count[grid] != 1).any(axis=0)]]
        self._search(rest[np.isin(self.split[rest], several)])
        self._share(grid[known], shared)
        unsure = self.seen.count != 1
        unsure[doubtful] = unsure[rest] = True
        while len(gaps := np.flatnonzero(np.diff(known) > 1)):
            halves = (known[gaps] + known[gaps + 1]) // 2
            above, middle, below = (grid[x].ravel() for x in (known[gaps], halves, known[gaps + 1]))
            unsure[middle] = i = unsure[above] | unsure[below]
            if i.any():
                self._fill(above[i], middle[i], below[i])
            known = np.union1d(known, halves)
        margin = np.where(self.given.usable, self.distinct, -self.distinct)
        return np.flatnonzero(self.first - self.seen.misfit[:, 0] > margin)

    def _doubtful(self, fits: Array) -> Array:
        """Return those of some fits whose peak may not be the highest."""
        alone = np.zeros(len(self.given), dtype=bool)
        for some, problem, columns in self._views(fits):
            split, theta = self.split[some], self.seen.theta[some, 0][:, columns]
            counts, live = self.refits.counts[split], self.refits.live[split][:, columns]
            ridge = self.refits.penalty(split, self.alpha[some]).ridge * self.refits.size[split]
            penalty = ridge[:, columns, None] * np.eye(len(columns))
            given = counts, theta, self.given.shape[some], training_mean(problem, counts)
            alone[some] = stands_alone(problem.float32, *given, _axes(live), None, penalty)
        return fits[~(alone & self.given.usable)[fits]]

    def _enter(self, fits: Array) -> None:
        """Take in the peaks that some fits were given."""
        theta, problem = self.given.theta[fits], self.refits.problem
        self.first[fits] = self._objective(fits, theta)
        for i in pieces(len(fits), costs.batch_size(problem.matrix.n, 1)):
            some, none = fits[i], np.empty((len(fits[i]), 0))
            given = self.refits.counts[self.split[some]], self.given.shape[some], None, none, none
            self.distinct[some] = resolution(problem, Batch.of(problem, *given), self.first[some])
        status = np.where(self.given.usable[fits], Status.CONVERGED, Status.NOT_CONVERGED)
        self.seen.add(Peaks(theta, status, self.first[fits]), fits, self.distinct)

    def _search(self, fits: Array) -> None:
        """Climb from the starts that a fit without a penalty would take."""
        for view in self._views(fits):
            some, problem, columns = view
            split, theta = self.split[some], self.seen.theta[some, 0]
            counts, live = self.refits.counts[split], self.refits.live[split][:, columns]
            gram, axes = problem.matrix.gram(counts), _axes(live)
            pinned = pin_where_needed(gram, axes)[0]
            batch = Batch.of(problem, counts, self.given.shape[some], axes, pinned, gram)
            status = np.where(self.seen.count[some], Status.CONVERGED, Status.NOT_CONVERGED)
            best = Peaks(theta[:, columns], status, self._objective(some, theta))
            given = problem, batch, best, np.ones(len(some), dtype=bool), theta[:, columns]
            rounds = None if problem is self.refits.problem else _WIDE_ROUNDS
            search(*given, partial(self._climb_in, view, theta), rounds)

    def _share(self, grid: Array, shared: Array) -> Array:
        """Carry each peak to the next rows of `grid`, and on for as long as it is new there.

        `shared` holds the objectives of the peaks that have been carried, and is returned anew.
        """
        while True:
            now = self.seen.misfit.copy()
            gap = np.abs(now[grid][..., None] - shared[grid][..., None, :])
            new = np.isfinite(now[grid]) & ~(gap <= self.distinct[grid][..., None, None]).any(-1)
            if not new.any():
                return now
            row, path, rank = np.tile(new.nonzero(), 2)
            to = row + np.repeat([-1, 1], len(row) // 2)
            i = np.flatnonzero((to >= 0) & (to < len(grid)))
            self._climb(grid[to[i], path[i]], self.seen.theta[grid[row[i], path[i]], rank[i]])
            shared = now

    def _fill(self, above: Array, middle: Array, below: Array) -> None:
        """Climb at the `middle` penalties from the peaks on either side that could win there.

        A branch's objective is concave in the penalty, so it stays above its chord. The least
        objective stays under the tangents at its ends, which are within `room` of its own chord.
        """
        split = self.split[middle]
        penalty = self.refits.penalty(split, self.alpha[above] - self.alpha[below])
        shrunk, grown = (penalty.value(self.seen.theta[x, 0]) for x in (above, below))
        room = 2 * self.refits.size[split, 0] * np.abs(grown - shrunk) + self.distinct[middle]
        ends, misfit = np.c_[above, below], self.seen.misfit
        hopeful = misfit[ends] - misfit[ends, :1] < room[:, None, None]
        gap, side, rank = hopeful.nonzero()
        self._climb(middle[gap], self.seen.theta[ends[gap, side], rank])

    def _climb_in(self, view: _View, held: Array, owners: Array, points: Array) -> Peaks:
        """Climb in all columns, from and to points in a view's."""
        theta = held[owners]
        theta[:, view.columns] = points
        found = self._climb(view.fits[owners], theta)
        return replace(found, theta=found.theta[:, view.columns])

    def _climb(self, fits: Array, theta: Array) -> Peaks:
        """Climb from a point for each fit, and take in the peaks."""
        found = Peaks(theta.copy(), np.empty(len(fits), np.int8), np.empty(len(fits)))
        for i in pieces(len(fits), in_memory(self.newton.form.cells)):
            split, some = self.split[fits[i]], fits[i]
            start = replace(self.given[some], theta=theta[i] * self.refits.live[split])
            points = self.newton.at(start, split)
            penalty = self.refits.penalty(split, self.alpha[some])
            self.newton.solve_mean(points, ALL, split, penalty)
            found[i] = Peaks(points.theta, points.status, self._objective(some, points.theta))
        self.seen.add(found, fits, self.distinct)
        return found

    def _objective(self, fits: Array, theta: Array) -> Array:
        split = self.split[fits]
        penalty = self.refits.penalty(split, self.alpha[fits])
        value = self.newton.objective(theta, self.given.shape[fits], split, penalty)
        return nan_as_inf(value)

    def _views(self, fits: Array) -> Iterator[_View]:
        """Yield batches of fits with all columns, or if wide, single fits with their largest."""
        problem = self.refits.problem
        n, width = problem.matrix.n, problem.matrix.width
        if type(self.newton.form) is Squares:
            for i in pieces(len(fits), costs.batch_size(n, width)):
                yield _View(fits[i], problem, np.arange(width))
            return
        for fit in fits:
            theta, split = self.seen.theta[fit, 0].copy(), self.split[fit]
            spread = self.refits.spread[split]
            pull = np.abs(self.refits.gradient[split]) / np.where(spread > 0, spread, np.inf)
            order = np.lexsort((pull, np.abs(theta) * spread, np.arange(width) < problem.free))
            columns = np.sort(order[-_MOVED:])
            theta[columns] = 0
            matrix = DenseMatrix(columns_of(problem.matrix, columns))
            held = replace(problem, matrix=matrix, offset=problem.eta(theta[None])[0])
            yield _View(np.array([fit]), held, columns)


def _axes(live: Array) -> Array | None:
    """Return the subspaces of (B, p) live columns, as `invert` takes them."""
    return None if live.all() else live[:, None] * np.eye(live.shape[1])


def _spaced(alphas: Array, ratio: float) -> Array:
    """Return the positions of the first and last penalties, and of others about `ratio` apart."""
    steps = np.floor(np.log(alphas[0] / alphas) / np.log(ratio))
    return np.union1d(np.unique(steps, return_index=True)[1], len(alphas) - 1)
