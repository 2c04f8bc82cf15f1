"""The highest peak of a likelihood that is not concave.

In such a likelihood a row's pull weakens once its mean is far from its response, as in robust
regression, and each peak fits some rows and gives up on others. The search climbs from rounds of
further starts, and the more peaks it finds near the top, the longer it goes on.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from selreport.arrays import Array, part, pieces, total
from selreport.solver import costs, newton
from selreport.solver.batch import Batch, PerFit, has_own_eta, on_training
from selreport.solver.edge import is_steep
from selreport.solver.inverse import invert, is_definite
from selreport.solver.landings import landings
from selreport.solver.level_profile import AXES
from selreport.solver.problem import Problem, Status
from selreport.solver.restarts import Restarts
from selreport.solver.starts import by_level, own_eta
from selreport.solver.stiff import finish_stiff

Method: TypeAlias = Callable[[Problem, Batch, Array], tuple[Array, Array, Array]]

_REACH = 1.5  # standard errors around a lone peak, within which the likelihood must be concave
_PULL = 0.3  # the share of the abandoned rows' pull that it must withstand as well

# Small levels of a factor:
_MANY_ROWS, _LEVEL_ROWS = 1000, 8  # in all or a level: below both, a few levels can sway the rest
_BEYOND_LEVEL = 0.5  # the variance of a row's eta from other terms, relative to its level's
_LEVEL_ROUNDING = 0.01  # and it is less than the level's only where the level has no coefficient
_MOST_EXCUSED = 0.2  # of the rows

_ROWS, _MORE_ROWS = 4, 10  # influential rows that are moved at first, and around a rival peak
# Each round's climbs, and the points drawn for each. Against an optimiser with 1,500 starts on
# 3,000 very skewed samples, the ninth round was the last to find a higher peak.
_ROUNDS = (12, 4), (12, 16), *[(16, 16)] * 4, *[(32, 16)] * 6
# While most of a round's starts are new and could win, each peak seen earns further rounds.
_ROUNDS_PER_PEAK = 2
_BOTH_KINDS = 4  # rounds, after which only starts beside a factor's levels find higher peaks
_LANDINGS, _BASES = 12, 10  # rounds that bring a zero to the edge, and the peaks that they leave
_RIVAL = 2  # a peak earns starts if it trails by less than this times what a steep one could gain
_KEPT = AXES  # peaks of each fit, from which to draw starts

# In scaled deviance:
_HOPELESS = 80  # the loss on abandoned rows from which a start is not climbed,
_CLOSE = 10  # unless the highest peak so far leads another by less than this

_DISTINCT = 1e-6  # the change in deviance, over the dispersion, that tells two peaks apart
_ROUNDINGS = 10  # and a margin on the rounding in that change
_EXACT_FIT = 1e-10  # the least dispersion, relative to the response's size


@dataclass
class Peaks(PerFit):
    """Where some climbs ended."""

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
    penalty: Array | float = 0.0,
) -> Array:
    """Return which peaks leave no reason to look for another.

    The information must stay positive definite with each row at its least curvature within
    `_REACH` standard errors, and with part of the abandoned rows' pull taken off. That pull is the
    curvature of a parabola from a row's present deviance down to zero at its own eta.
    `penalty` is a (B, r, r) addition to the information.
    """
    family, matrix, y, weights = problem.family, problem.matrix, problem.y, problem.weights
    eta, deviance, weighted = np.empty((3, *counts.shape), matrix.dtype)
    theta, counts = theta.astype(matrix.dtype), counts.astype(matrix.dtype)
    tiles, curvatures = list(matrix.tiles(len(theta))), []
    for rows in tiles:
        eta[:, rows] = at = problem.eta(theta, rows)
        given = y[rows], at, shape, part(weights, rows)
        curvatures.append(family.derivatives(*given)[1])
        deviance[:, rows] = family.deviance(*given)
        weighted[:, rows] = on_training(curvatures[-1], counts[:, rows])
    inverse = invert(matrix.gram(weighted) + penalty, axes, pinned=pinned)[0]
    unscaled, own, at_peak = matrix.quadratic(inverse), own_eta(problem, mean), weighted.copy()
    dispersion = _dispersion(problem, deviance, counts)[:, None]
    may_abandon = has_own_eta(problem) | family.unbounded
    small = []
    for codes in problem.factors if family.link.name == "log" else ():
        if matrix.n < min(_MANY_ROWS, _LEVEL_ROWS * (int(codes.max()) + 1)):
            continue
        before, unscaled = unscaled, _beyond_level(codes, at_peak, unscaled)
        small.append((codes, unscaled != before))
    for rows, least in zip(tiles, curvatures, strict=True):
        variance = unscaled[:, rows].astype(matrix.dtype) * dispersion
        at, reach = eta[:, rows], _REACH * np.sqrt(np.abs(variance))
        abandoned = (least < 0) & may_abandon[rows]
        for moved in (at - reach, at + reach):
            there = family.derivatives(y[rows], moved, shape, part(weights, rows))[1]
            if not family.unbounded:
                there[~family.valid(moved)] = np.inf if family.reaches_edge else -np.inf
            least = np.minimum(least, there)
        gap = own[:, rows].astype(matrix.dtype) - at
        least -= np.where(abandoned, _PULL * deviance[:, rows] / gap**2, 0)
        weighted[:, rows] = on_training(least, counts[:, rows])
    for codes, marked in small:
        _excuse_loose_levels(codes, counts, at_peak, weighted, marked)
    return is_definite(matrix.gram(weighted) + penalty, axes, pinned)


def _beyond_level(codes: Array, at_peak: Array, variance: Array) -> Array:
    """Return the part of each row's variance that is not its level's; all, unless it is the lesser.

    Under the log link a level's own effect has one peak given the rest, concave or not. So its
    uncertainty is no reason to search.
    """
    own = (1 / by_level(codes, at_peak)).astype(variance.dtype).take(codes, axis=1)
    rest = variance - own
    return np.where((rest > -_LEVEL_ROUNDING * own) & (rest < _BEYOND_LEVEL * own), rest, variance)


def _excuse_loose_levels(
    codes: Array, counts: Array, at_peak: Array, least: Array, small: Array
) -> None:
    """Raise `least` to `at_peak` in `small` levels, if too few to move the other coefficients."""
    loose: Array = by_level(codes, least - at_peak / 2) < 0
    if not len(rows := np.flatnonzero(loose.sum(axis=0)[codes])):
        return
    excused = loose[:, codes[rows]] & small[:, rows]
    excused &= (total(1.0 * excused, counts[:, rows]) < _MOST_EXCUSED * counts.sum(axis=1))[:, None]
    least[:, rows] = np.where(excused, at_peak[:, rows], least[:, rows])


def highest_peak(
    problem: Problem, batch: Batch, start: Array, climb: Method
) -> tuple[Array, Array, Array]:
    """Climb from `start`, and from further starts wherever the peak may not be the highest.

    Returns
    -------
    theta : (B, r) array
    status : (B,) array
    lead : (B,) array
        The misfit by which the next peak that was found falls short; infinite if there was none.
    """
    best = Peaks(*climb(problem, batch, start))
    walled = problem.family.unbounded and problem.family.cheap_side
    explore: Method = partial(newton.climb, far=True) if walled else climb
    batch = replace(batch, counts=batch.counts.astype(float))
    alone = (best.status == Status.CONVERGED) & stands_alone(
        problem, batch.counts, best.theta, batch.shape, batch.mean, batch.axes, batch.pinned
    )
    doubtful = np.flatnonzero(~alone & (best.status == Status.CONVERGED))
    if len(doubtful) and problem.factors and problem.offset is None:
        alone[doubtful] = Restarts(problem, batch[doubtful], best.theta[doubtful]).at_cell_means()
    given = problem, batch, best, ~alone, start
    seen = search(*given, lambda i, at: Peaks(*explore(problem, batch[i], at)), penalised=False)
    if is_steep(problem):
        _land_zeros(problem, batch, best, seen, start, climb)
    lead = seen.misfit - best.misfit[:, None]
    rival = lead > resolution(problem, batch, best.misfit)[:, None]
    if not (problem.unitless or problem.family.reaches_edge):  # a binding row is stiff by design
        finish_stiff(
            problem,
            batch,
            (best.theta, best.status, best.misfit),
            problem.family.information(problem.eta(best.theta), batch.shape, problem.weights),
            lambda own, one, at: climb(replace(problem, matrix=own), one, at),
        )
    return best.theta, best.status, lead.min(1, where=rival, initial=np.inf)


def _land_zeros(
    problem: Problem, batch: Batch, best: Peaks, seen: "Seen", safe: Array, climb: Method
) -> None:
    """Bring Tweedie zeros to the edge from each of the highest peaks, until none is new."""
    distinct, done = resolution(problem, batch, best.misfit), np.empty((len(safe), 0))
    for _ in range(_LANDINGS):
        highest = seen.misfit[:, :_BASES]
        is_done = (np.abs(highest[..., None] - done[:, None]) <= distinct[:, None, None]).any(2)
        owners, rank = np.nonzero(np.isfinite(highest) & ~is_done)
        if not len(owners):
            break
        own, theta, done = batch[owners], seen.theta[owners, rank], np.hstack([done, highest])
        if made := list(landings(problem, own, theta, safe[owners])):
            some, points = map(np.concatenate, zip(*made, strict=True))
            found = Peaks(*climb(problem, batch[fits := owners[some]], points))
            _keep_higher(best, found, fits, distinct[fits])
            seen.add(found, fits, distinct)


def resolution(problem: Problem, batch: Batch, misfit: Array) -> Array:
    """Return the change in each misfit that tells two peaks apart."""
    distinct = _DISTINCT * newton.dispersion_of(problem, batch, misfit, _EXACT_FIT)
    return distinct + _ROUNDINGS * newton.SUM_ROUNDING * np.abs(misfit)


def search(
    problem: Problem,
    batch: Batch,
    best: Peaks,
    doubtful: Array,
    start: Array,
    explore: Callable[[Array, Array], Peaks],
    rounds: int | None = None,
    penalised: bool = True,
) -> "Seen":
    """Climb from rounds of starts, and raise the `doubtful` fits of `best` in place.

    `start` is a valid point for each fit. `explore` is given the positions of some fits and a point
    for each; the misfits that it returns include a penalty if `penalised`.

    Many rounds are needed only for steep peaks, whose basins are narrow. So a fit whose misfit is
    under their `floor` ends with the first round, unless that finds a higher peak.
    """
    distinct = resolution(problem, batch, best.misfit)
    perfect = np.abs(best.misfit) < distinct
    todo = np.flatnonzero(doubtful & ~perfect & (best.status != Status.FAILED))
    seen, n, done = Seen(best), problem.matrix.n, 0
    tried = np.full((len(start), sum(count for count, _ in _ROUNDS)), np.nan)
    unsettled, floor = np.ones(len(start), dtype=bool), np.full(len(start), -np.inf)
    for turn, (count, draws) in enumerate(_ROUNDS[:rounds]):
        if not len(todo):
            break
        made = []
        for some in (
            todo[i] for i in pieces(len(todo), costs.climbs(n * count, problem.matrix.width))
        ):
            around = Restarts(problem, batch[some], best.theta[some])
            known = turn, seen.theta[some], seen.count[some].clip(1)
            if not (turn or penalised):
                floor[some] = np.where(seen.count[some], best.misfit[some] - around.room(), -np.inf)
            both = (best.misfit > floor)[some] & (turn < _BOTH_KINDS)
            levelled = around.beside_levels(count // 2, *known)
            points = np.full((len(some), count, start.shape[1]), np.nan)
            if (i := both | np.isnan(levelled[..., 0]).all(axis=1)).any():
                new = _best_new(*around.drawn(count * draws, *known), tried[some, :done], count)
                points[i], tried[some[i], done : done + count] = (each[i] for each in new)
            if unsettled[some].any():
                moves = around.by_rows(_MORE_ROWS if turn else _ROWS)
                points = np.hstack([np.where(unsettled[some, None, None], moves, np.nan), points])
            points = np.hstack([points, levelled])
            offered = count if turn else points.shape[1]
            dispersion = _dispersion(problem, around.deviance, around.batch.counts)
            hopeless = _HOPELESS * dispersion
            hopeless[seen.lead[some] < _CLOSE * dispersion] = np.inf
            owners, points = around.worth_climbing(points, start[some], hopeless)
            made.append((some[owners], points))
        owners, points = map(np.concatenate, zip(*made, strict=True))
        before = best.misfit.copy()
        for piece in pieces(len(owners), costs.climbs(n, problem.matrix.width)):
            fits = owners[piece]
            found = explore(fits, points[piece])
            _keep_higher(best, found, fits, distinct[fits])
            seen.add(found, fits, distinct)
        done += count
        unsettled = best.misfit < before if turn else seen.count > 1
        floor[best.misfit < np.minimum(before, floor)] = -np.inf
        reach = best.misfit + _RIVAL * (best.misfit - floor)
        peaks = (seen.misfit < reach[:, None]).sum(axis=1)[todo]
        climbed = np.bincount(owners, minlength=len(start))[todo]
        unexplored = (2 * climbed > offered) & (turn < _ROUNDS_PER_PEAK * peaks.clip(1))
        todo = todo[((done < _enough(peaks)) | unexplored) & (best.misfit > floor)[todo]]
    return seen


def _best_new(
    points: Array, misfit: Array, corner: Array, tried: Array, count: int
) -> tuple[Array, Array]:
    """Return the best points at `count` corners not yet tried, or NaN, and those corners."""
    misfit, corner = np.c_[np.full(tried.shape, -np.inf), misfit], np.c_[tried, corner]
    fits, order = np.arange(len(points))[:, None], np.lexsort((misfit, corner))
    first = np.diff(corner[fits, order], prepend=np.inf) != 0
    misfit[fits, order] = np.where(first, misfit[fits, order], np.inf)
    misfit, corner = misfit[:, tried.shape[1] :], corner[:, tried.shape[1] :]
    best = np.argsort(misfit, kind="stable")[:, :count]
    new = np.isfinite(misfit[fits, best])
    return np.where(new[..., None], points[fits, best], np.nan), corner[fits, best]


def _enough(peaks: Array) -> Array:
    """Return the starts after which no unseen peak is likely, given how many have been seen.

    The Bayesian rule of Boender and Rinnooy Kan (1987) asks for about 2 w^2 + 3 w starts, given w
    peaks. The highest peak often has one of the smallest basins, so this is about twice that.
    """
    return 4 * peaks**2 + 8 * peaks


class Seen:
    """The distinct peaks of each fit, highest first, with an infinite misfit past the last."""

    def __init__(self, first: Peaks) -> None:
        self.theta = first.theta[:, None].repeat(_KEPT, axis=1)
        self.misfit = np.full(self.theta.shape[:2], np.inf)
        self.misfit[:, 0] = np.where(first.status == Status.CONVERGED, first.misfit, np.inf)

    @property
    def count(self) -> Array:
        """How many peaks each fit has."""
        return np.isfinite(self.misfit).sum(axis=1)

    @property
    def lead(self) -> Array:
        """The misfit by which each fit's second peak falls short."""
        return self.misfit[:, 1] - self.misfit[:, 0]

    def add(self, found: Peaks, owners: Array, distinct: Array) -> None:
        """Take in the new peaks among those that the fits `owners` have found."""
        old, new = np.isfinite(self.misfit).nonzero(), found.status == Status.CONVERGED
        fits, misfit = np.r_[old[0], owners[new]], np.r_[self.misfit[old], found.misfit[new]]
        order = np.lexsort((misfit, fits))
        apart = np.diff(misfit[order], prepend=np.inf) > distinct[fits[order]]
        order = order[apart | (np.diff(fits[order], prepend=-1) > 0)]
        rank = np.arange(len(order)) - np.searchsorted(fits[order], fits[order])
        order, rank = order[rank < _KEPT], rank[rank < _KEPT]
        self.theta[fits[order], rank] = np.vstack([self.theta[old], found.theta[new]])[order]
        self.misfit[:] = np.inf
        self.misfit[fits[order], rank] = misfit[order]


def _keep_higher(best: Peaks, found: Peaks, owners: Array, distinct: Array) -> None:
    """Put each fit's highest new point in `best` if it is higher.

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


def _dispersion(problem: Problem, deviance: Array, counts: Array) -> Array:
    if not problem.family.distribution.pearson_scale:
        return np.ones(len(counts))
    return on_training(deviance, counts).sum(axis=1) / counts.sum(axis=1)
