"""Climbs of a likelihood with several linear predictors, and the highest end of each fit's."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from selreport.arrays import Array, Rows, dot, part, pieces
from selreport.solver.inverse import is_definite
from selreport.solver.iteration import iterate
from selreport.solver.joint_layout import ByLevel
from selreport.solver.joint_levels import climb_by_level
from selreport.solver.joint_matrix import Columns
from selreport.solver.joint_problem import JointProblem
from selreport.solver.joint_ramps import is_cut
from selreport.solver.joint_steps import FLAT, JointBatch, Strides, is_sure
from selreport.solver.matrix import DenseMatrix
from selreport.solver.newton import MOST_STEPS, Climb
from selreport.solver.problem import Status, times
from selreport.solver.stiff import finish_stiff

_CAUTIOUS_STEPS = 25  # enough for most finite peaks, and to settle which cut any other fit runs to
# The longest steps of further climbs: a cut steepens for hundreds of units of eta, and a few far
# rows' eta can make up nearly all of a step's length.
_BOLDER = 16.0, 1e4
_HIGHER = 1e-6  # the gain in the misfit by which another peak wins
_DISTINCT = 1e-4  # and the difference that shows it to be another
_HOPELESS = 2.0  # the misfit by which a ramp may trail after the cautious steps, and go on
_DIVERGED = 50.0  # theta beyond this is stretched by far rows, and its information shrunk to match
# A climb is bound for a known end if the likelihood is concave there, and within all these:
_NEAR_TOP = 0.25  # its Newton decrement
_FORECAST = 0.25  # the relative error in that, as a forecast of the gain to the end
_MERGED = 0.05  # the squared standard errors by which its step misses the end
_CELLS, _FEWEST = 2**18, 12  # fits times rows, and fits, to start at once: a start has many passes

Starts: TypeAlias = list[tuple[Array, Array]]  # some fits, and a theta for each


class Ends(NamedTuple):
    """Where some climbs have got to."""

    theta: Array
    status: Array
    misfit: Array

    def put(self, at: Array, ends: "Ends | tuple[Array, ...]") -> None:
        """Overwrite some of them."""
        self.theta[at], self.status[at], self.misfit[at] = ends


def at_once(problem: JointProblem, count: int) -> list[slice]:
    """Divide some climbs into batches."""
    return list(pieces(count, max(_CELLS / problem.matrix.n, _FEWEST)))


@dataclass
class Climbs:
    """The best end so far for each fit of a batch. One that is no maximum has infinite misfit."""

    problem: JointProblem
    layout: ByLevel | None
    batch: JointBatch
    best: Ends = field(init=False)
    peaks: list[tuple[Array, Array]] = field(default_factory=list)  # fits, and their misfits

    def begin(self, start: Array) -> Ends:
        """Climb from each fit's first start. Later climbs update the arrays that this returns."""
        fits = np.arange(len(start))
        self.best = self._whole(fits, start)
        self._record(fits, self.best)
        return self.best

    def again(self, further: Starts, from_ramps: bool = False) -> Ends:
        """Climb from more starts, of which a fit may have several, and keep what ends higher."""
        fits, starts = map(np.concatenate, zip(*further, strict=True))
        way = self._from_ramps if from_ramps else self._whole
        found = [way(fits[some], starts[some]) for some in at_once(self.problem, len(fits))]
        ends = Ends(*map(np.concatenate, zip(*found, strict=True)))
        self._record(fits, ends)
        for j, fit in enumerate(fits.tolist()):
            if ends.misfit[j] < self.best.misfit[fit] - _HIGHER:
                self.best.put(fits[j], tuple(each[j] for each in ends))
        return ends

    def lead(self) -> Array:
        """Return the misfit by which each fit's next finite peak trails its best end."""
        fits, misfit = map(np.concatenate, zip(*self.peaks, strict=True))
        behind, lead = misfit - self.best.misfit[fits], np.full(len(self.best.misfit), np.inf)
        np.minimum.at(lead, fits[behind > _DISTINCT], behind[behind > _DISTINCT])
        return lead

    def _record(self, fits: Array, ends: Ends) -> None:
        found = (ends.status == Status.CONVERGED) & np.isfinite(ends.misfit)
        self.peaks.append((fits[found], ends.misfit[found]))

    def _from_ramps(self, fits: Array, start: Array) -> Ends:
        """Climb on only while there is hope. A cut that had to be sought displaces only a cut."""
        problem, counts = self.problem, self.batch.counts[fits]
        has_peak = ~is_cut(problem, self.best.theta[fits], counts)
        ends = self._cautious(fits, start, _CAUTIOUS_STEPS)
        hope = ends.misfit < self.best.misfit[fits] + _HOPELESS
        hope &= ~(has_peak & is_cut(problem, ends.theta, counts))
        if len(i := np.flatnonzero(hope & (ends.status == Status.NOT_CONVERGED))):
            ends.put(i, self._whole(fits[i], ends.theta[i]))
        hope &= ~(has_peak & is_cut(problem, ends.theta, counts))
        ends.misfit[~hope | (ends.status >= Status.NOT_CONVERGED)] = np.inf
        return ends

    def _whole(self, fits: Array, start: Array) -> Ends:
        ends = self._cautious(fits, start, MOST_STEPS if self.layout else _CAUTIOUS_STEPS)
        # With one peak, the course doesn't matter; a cut in a skewed predictor is far to go.
        for reach in _BOLDER[-1:] if self.problem.has_one_peak else _BOLDER:
            if len(i := np.flatnonzero(ends.status == Status.NOT_CONVERGED)):
                bolder = replace(self.batch[fits[i]], longest=np.full((len(i), 1), reach))
                ends.put(i, _climb(self.problem, bolder, ends.theta[i], MOST_STEPS))
        if (plain := self.problem.plain) and not plain.unitless:
            eta, spread = self.problem.predictors(ends.theta)
            each = plain.family.information(eta, self.problem.joint.initial_shape, plain.weights)
            finish_stiff(plain, self.batch[fits], ends, each / np.exp(spread), self._on_columns)
        # On the floor, only the dispersion is left to diverge.
        floored = self.problem.on_floor(ends.theta, self.batch.shape[fits])
        ends.status[floored & (ends.status != Status.CONVERGED)] = Status.FAILED
        ends.misfit[ends.status >= Status.NOT_CONVERGED] = np.inf
        return ends

    def _on_columns(self, own: DenseMatrix, batch: JointBatch, start: Array) -> Ends:
        """Climb with other columns for the mean, in whose units its information is 1 a row."""
        matrix = replace(self.problem.matrix, parts=(Columns(own), *self.problem.matrix.parts[1:]))
        batch = replace(batch, unit=np.ones(start.shape), lone=batch.lone & False, frame=None)
        return _climb(replace(self.problem, matrix=matrix, factors=()), batch, start, MOST_STEPS)

    def _cautious(self, fits: Array, start: Array, steps: int) -> Ends:
        if self.layout:
            return Ends(*climb_by_level(self.problem, self.layout, self.batch[fits], start, steps))
        if not self.peaks:  # as nothing has been recorded, this is the first climb
            return _climb(self.problem, self.batch[fits], start, steps)
        known = Ends(*(each[fits] for each in self.best))
        return Ends(*iterate(_Further(self.problem, self.batch[fits], start, known), steps))


def _climb(problem: JointProblem, batch: JointBatch, start: Array, steps: int) -> Ends:
    return Ends(*iterate(_Climb(problem, batch, start), steps))


class _Climb(Climb):
    """Safe steps, which stride down the tails."""

    batch: JointBatch

    def __init__(self, problem: JointProblem, batch: JointBatch, start: Array) -> None:
        self.strides = Strides.of(start)
        super().__init__(problem, batch, start)

    def aim(self, turn: int) -> tuple[Array, Array]:
        """Find the steps, and return their decrements."""
        self.gradient[~self.taken] = 0  # they need no new step
        error, allowed = super().aim(turn)
        left = np.where(self.uphill & (self.share == 1) & (error > allowed), error, 0)
        self.step = self.strides.lengthen(self.step, left, self.hessian, self.batch)
        return error, allowed

    def finish(self, some: Rows, status: Array) -> tuple[Array, Array, Array]:
        """Tell from the information at the end whether that is a finite maximum."""
        theta, status, misfit = super().finish(some, status)
        if len(i := np.flatnonzero(status == Status.CONVERGED)):
            fits = np.arange(len(self.theta))[some][i]
            at, hessian = self.batch[fits], self.hessian[fits]
            if len(j := np.flatnonzero(~self.taken[fits])):  # theirs is that of a refused step
                given = theta[i[j]], at.counts[j], at.shape[j]
                hessian[j] = self.problem.derivatives(*given).hessian
            flat = FLAT / np.maximum(np.abs(theta[i]) / at.unit / _DIVERGED, 1) ** 2
            curved = hessian * at.unit[:, None] * at.unit[..., None]
            np.einsum("bii->bi", curved)[...] -= flat
            status[i[at.separable & ~is_definite(curved, at.axes, at.pinned)]] = Status.SEPARATED
            status[i[at.collapsed(np.einsum("bii->b", curved))]] = Status.FAILED
        return theta, status, misfit

    def _take(self, theta: Array, misfit: Array) -> Array:
        sure = is_sure(self.step / self.batch.unit, self.decrement, misfit)
        self.misfit = np.where(sure, misfit, self.misfit)
        return super()._take(theta, misfit)


class _Further(_Climb):
    """A climb that takes its fit's best end for its own, once it is plainly bound there."""

    problem: JointProblem

    def __init__(self, problem: JointProblem, batch: JointBatch, start: Array, known: Ends) -> None:
        self.known_theta, self.known_status, self.known_misfit = known
        super().__init__(problem, batch, start)

    def aim(self, turn: int) -> tuple[Array, Array]:
        """Give up the climbs whose next step all but reaches the known end."""
        error, allowed = super().aim(turn)
        miss = self.known_theta - self.theta - self.strides.last
        forecast = error.copy()  # of what is left to gain
        if self.problem.joint.has_floor:  # infinite degrees of freedom end anywhere far out
            at = self.problem.matrix.slices[-1].start
            endless = (self.known_status == Status.SEPARATED) & (self.step[:, at] > 0)
            miss[endless, at] = 0
            forecast[endless] *= 2  # down an exponential tail
        self.merged = np.abs(self.misfit - self.known_misfit - forecast) < _FORECAST * forecast
        self.merged &= self.uphill & (error > allowed) & (error < _NEAR_TOP)
        if len(i := np.flatnonzero(self.merged)):
            batch, hessian, miss = self.batch, self.hessian[i], miss[i]
            apart = np.maximum(*(dot(times(x, miss), miss) for x in (batch.gram[i], hessian)))
            concave = is_definite(hessian, part(batch.axes, i), batch.pinned[i])
            self.merged[i] = concave & (apart < _MERGED)
        return np.where(self.merged, np.nan, error), allowed

    def finish(self, some: Rows, status: Array) -> tuple[Array, Array, Array]:
        """Return the known end for those."""
        ends, merged = Ends(*super().finish(some, status)), self.merged[some]
        known = self.known_theta, self.known_status, self.known_misfit
        ends.put(merged, tuple(each[some][merged] for each in known))
        return ends
