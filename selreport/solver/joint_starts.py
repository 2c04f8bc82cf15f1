"""Starts for several linear predictors, made of each fit's training rows alone."""

from functools import cached_property

import numpy as np

from selreport.arrays import ALL, Array, Rows, part, total
from selreport.families.joint import Training
from selreport.solver.basis import Span
from selreport.solver.batch import on_training
from selreport.solver.joint_problem import JointProblem
from selreport.solver.joint_steps import LONGEST, JointBatch, frame_of
from selreport.solver.problem import times
from selreport.solver.undetermined import least_norm, pin_where_needed


class TrainingSets:
    """Least squares on the rows of (B, n) counts, given any floors on the shape and subspaces."""

    def __init__(
        self, problem: JointProblem, counts: Array, floor: Array, axes: Array | None
    ) -> None:
        self.problem, self.counts, self.floor, self.axes = problem, counts, floor, axes
        self.weights = counts.astype(float)
        self.rows, self.gram = self.weights.sum(axis=1), problem.matrix.gram(self.weights)
        self.pinned, self.inverse, self.null, self.singular = pin_where_needed(self.gram, axes)
        self._offset = 0 if problem.offset is None else problem.offset

    @property
    def training(self) -> Training:
        """What the family may know of them."""
        return Training(self._average, self._with_offset, np.exp(self.floor))

    @cached_property
    def rough(self) -> list[Array]:
        """The family's first guess at each predictor."""
        return self.problem.joint.start(self.problem.y, self.problem.weights, self.training)

    def regress(self, values: Array) -> Array:
        """Return the (B, n) fit of some values on the mean's columns."""
        own, at = self.problem.matrix.parts[0], self.problem.matrix.slices[0]
        moments = own.project(on_training(values, self._weights_of_mean))
        return own.predictor(times(self.inverse[:, at, at], moments))

    def nearest(self, eta: list[Array], some: Rows = ALL) -> Array:
        """Return the theta of some fits that comes nearest to a guess at all fits' predictors."""
        return self.nearest_of(some, [each if len(each) == 1 else each[some] for each in eta])

    def nearest_of(self, some: Rows, eta: list[Array]) -> Array:
        """Do the same, given a guess for those fits alone."""
        first, *rest = eta
        moments = self.problem.matrix.regress([first - self._offset, *rest], self.weights[some])
        return times(self.inverse[some], moments)

    def at_least_norm(self, theta: Array, span: Span | None) -> Array:
        """Settle, in place, what the `singular` fits' rows leave undetermined."""
        if len(i := self.singular):
            given = self.null, self.counts[i], self.gram[i], part(span, i)
            theta[i] = least_norm(self.problem, theta[i], *given)
        return theta

    def batch(self, start: Array, framed: bool) -> JointBatch:
        """Return what climbs from near `start` need to know of each fit."""
        problem, rows, y, gram = self.problem, self.rows, self.problem.y, self.gram
        unit = problem.unit(start, self.weights)
        size = self.weights @ np.abs(y * np.log1p(np.abs(y))) * (problem.joint.kind == "discrete")
        return JointBatch(
            counts=self.counts,
            shape=self.floor,
            axes=self.axes,
            pinned=self.pinned,
            gram=gram / unit[:, None] / unit[..., None],
            mean=self.floor,
            rows=rows,
            size=size + rows,
            separable=problem.separable(self.counts),
            unit=unit,
            longest=np.full(self.floor.shape, LONGEST),
            lone=np.broadcast_to(problem.matrix.lone & (self.axes is None), start.shape),
            frame=frame_of(gram / rows[:, None, None], self.axes, self.pinned) if framed else None,
        )

    def without(self, fits: Array, rows: Array) -> "TrainingSets":
        """Return some of the sets, each less the rows that a mask marks."""
        counts = self.counts[fits] * ~rows
        return TrainingSets(self.problem, counts, self.floor[fits], part(self.axes, fits))

    def _average(self, values: Array) -> Array:
        return (total(np.atleast_2d(values * 1.0), self.weights) / self.rows)[:, None]

    def _with_offset(self, values: Array) -> Array:
        return self.regress(values - self._offset) + self._offset

    @cached_property
    def _weights_of_mean(self) -> Array:
        return self.weights * self.problem.matrix.metric[0, 0]
