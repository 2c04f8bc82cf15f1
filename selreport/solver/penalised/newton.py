"""Proximal Newton's method for a batch of penalised GLMs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selreport.arrays import Array, dot, pieces
from selreport.families.distribution import weigh
from selreport.solver.glm import Fits, batch_size, with_nuisance
from selreport.solver.penalised.hessians import Form
from selreport.solver.penalised.quadratic import Penalty, minimise
from selreport.solver.penalised.refits import Refits
from selreport.solver.problem import NO_FITS, Status

_MOST_STEPS = 500
_MOST_FITS = 64  # at once, so that a tile still has some hundreds of rows
_MOST_ROUNDS = 200
_REACH = 0.004  # of a secant step, relative to the shape: it keeps a Tweedie power from 1 and 2


@dataclass
class Points:
    """R points, each with a quadratic model of its mean log-likelihood.

    Attributes
    ----------
    theta, gradient : (R, p) arrays
    hessian : array
        As a `Form` holds it.
    curvature : (R,) array
        The sum of the Hessian's row weights.
    drift : (R,) array
        The Hessian's likely relative error.
    dispersion, shape : (R, 1) arrays
    status : (R,) array of `Status`
    """

    theta: Array
    gradient: Array
    hessian: Array
    curvature: Array
    drift: Array
    dispersion: Array
    shape: Array
    status: Array

    def __getitem__(self, index: Any) -> "Points":
        return Points(*(values[index] for values in vars(self).values()))

    def __setitem__(self, index: Any, other: "Points") -> None:
        for values, new in zip(vars(self).values(), vars(other).values(), strict=True):
            values[index] = new

    def fits(self, index: Any, df: Array) -> Fits:
        """Return some of the points as fits, with these degrees of freedom."""
        theta, status, complete = self.theta[index], self.status[index], np.ones(len(df), bool)
        return Fits(theta, self.dispersion[index], self.shape[index], status, df, complete)


@dataclass(frozen=True)
class Newton:
    """A solver for the fits of some training sets; `split` says which set each fit has."""

    refits: Refits
    form: Form
    tolerance: float

    def start(self) -> Points:
        """Return each training set's null model."""
        refits, null = self.refits, self.refits.null
        hessian = self.expected(null.theta, null.shape, np.arange(len(null)))
        drift = np.ones(len(null))
        given = refits.gradient, hessian, refits.information, drift, null.dispersion, null.shape
        return Points(null.theta, *given, null.status)

    def expected(self, theta: Array, shape: Array, split: Array) -> Array:
        """Return the expected information of the mean log-likelihood."""
        chunks = self._batches(np.arange(len(split)))
        weights = (self._information(theta[i], shape[i], split[i]) for i in chunks)
        return np.concatenate([self.form.build(each) for each in weights])

    def solve(self, points: Points, split: Array, penalty: Penalty) -> None:
        """Move the points to their minima, with any free shape at its maximum likelihood."""
        family = self.refits.problem.family
        if family.is_least_squares:
            theta = minimise(self.form, points.hessian, points.theta, points.gradient, penalty)
            step, found = np.nan_to_num(theta - points.theta), np.isfinite(theta).all(axis=1)
            points.gradient -= self.form.times(points.hessian, step)
            points.theta += step
            points.status[:] = np.where(found, Status.CONVERGED, Status.NOT_CONVERGED)
            return
        self._solve_mean(points, np.arange(len(split)), split, penalty)
        if "shape" in family.distribution.free:
            self._solve_shape(points, split, penalty)

    def _solve_shape(self, points: Points, split: Array, penalty: Penalty) -> None:
        """Take turns at the shape and the mean."""
        going = np.flatnonzero(points.status == Status.CONVERGED)
        last_shape, last_change = np.full((2, *points.shape.shape), np.nan)
        for _ in range(_MOST_ROUNDS):
            if not len(going):
                break
            shape = points.shape[going]
            for piece in pieces(len(going), batch_size(self.refits.problem.matrix.n, 1)):
                i = going[piece]
                fits = points.fits(i, df=np.zeros(len(i)))
                found = with_nuisance(self.refits.problem, fits, self.refits.counts[split[i]])
                points.dispersion[i], points.shape[i] = found.dispersion, found.shape
            change = points.shape[going] - shape
            moved = np.abs(change) > 30 * self.tolerance * shape + 1e-9
            # The shape sets how hard the penalty bites, so turns alone are slow: use the secant.
            slope = (change - last_change[going]) / (shape - last_shape[going])
            further = np.where(moved & (slope < 0), -change / slope - change, 0)
            reach = _REACH * points.shape[going]
            points.shape[going] += np.clip(further, -reach, reach)
            last_shape[going], last_change[going] = shape, change
            going = going[moved[:, 0]]
            points.drift[going] += np.abs(change[moved])
            if len(going):
                self._solve_mean(points, going, split[going], penalty.of(going))
                going = going[points.status[going] == Status.CONVERGED]
        points.status[going] = Status.NOT_CONVERGED

    def _solve_mean(self, points: Points, going: Array, split: Array, penalty: Penalty) -> None:
        """Solve the fits `going` at their present shapes."""
        problem = self.refits.problem
        low, high = problem.family.distribution.mean_range
        inward = 1.0 * (problem.y == low) - (problem.y == high)
        if problem.family.unbounded or not inward.any():
            self._descend(points, going, split, penalty, self.form.stale_above)
            return
        self._descend(points, going, split, penalty, 0, shortest=0.01)
        # The minimum may lie where a mean reaches the end of its range. A response just inside the
        # range acts as a log barrier, so these are the stages of an interior-point method.
        if len(i := np.flatnonzero(points.status[going] != Status.CONVERGED)):
            going, split, penalty = going[i], split[i], penalty.of(i)
            points.theta[going] += 0.02 * (self.refits.null.theta[split] - points.theta[going])
            for barrier in 1e-2, 1e-4, 1e-6, 1e-8:
                refits = replace(
                    self.refits, problem=replace(problem, y=problem.y + barrier * inward)
                )
                replace(self, refits=refits)._descend(points, going, split, penalty, 0, stay=True)

    def _descend(
        self,
        points: Points,
        going: Array,
        split: Array,
        penalty: Penalty,
        stale_above: float,
        shortest: float = 1e-15,
        stay: bool = False,
    ) -> None:
        """Step to each model's minimum, halving a step along which the model proves too flat.

        A fit gives up at the `shortest` share of a step. With `stay`, the models that the points
        bring are not used.
        """
        form, at, count = self.form, points[going], len(going)
        at.status[:] = Status.NOT_CONVERGED
        step: Array = np.zeros(at.theta.shape)
        if not stay:
            step = minimise(form, at.hessian, at.theta, at.gradient, penalty) - at.theta
        bend = dot(step, form.times(at.hessian, step))
        length: Array = np.ones(count)
        guessed: Array = np.ones(count, dtype=bool)
        for _ in range(_MOST_STEPS):
            size = length * self._size(bend, at, split)
            trial = at.theta + length[:, None] * step
            fresh = np.flatnonzero(at.drift + size >= stale_above)
            gradient, hessian, curvature = self._derivatives(trial, at.shape, split, fresh)
            allowed = 1.5 * bend + dot(step, penalty.ridge * step) / 2
            # The first gradient is only a guess, so it can't judge a short step.
            taken = np.isfinite(gradient).all(axis=1) & (
                (dot(at.gradient - gradient, step) <= allowed)
                | (size < np.where(guessed, 0.05, 1e-13))
            )
            at.theta[taken], at.gradient[taken] = trial[taken], gradient[taken]
            at.drift += size * taken
            if len(renewed := fresh[taken[fresh]]):
                at.hessian[renewed] = hessian[taken[fresh]]
                at.curvature[renewed], at.drift[renewed] = curvature[taken[fresh]], 0

            i = slice(None) if taken.all() else np.flatnonzero(taken)
            model = at.hessian[i], at.theta[i], at.gradient[i]
            step[i] = minimise(form, *model, penalty.of(i)) - at.theta[i]
            change = form.times(at.hessian, step)
            bend = dot(step, change)
            following = self._size(bend, at, split)
            rate = np.where(guessed | (length < 1), 1, np.fmin(3 * following / size, 1))
            done = taken & (following * rate < self.tolerance)
            at.drift[taken & ~guessed & (rate > 10 * stale_above)] = 1
            length, guessed = np.where(taken, 1, length / 2), guessed & ~taken

            ended = done | np.isnan(bend) | (length < shortest)
            if ended.any():
                at.theta[done] += step[done]
                at.gradient[done] -= change[done]
                at.status[done] = Status.CONVERGED
                points[going[ended]] = at[ended]
                if ended.all():
                    return
                at, penalty = at[~ended], penalty.of(~ended)
                going, split, step, bend, length, guessed = (
                    each[~ended] for each in (going, split, step, bend, length, guessed)
                )
        points[going] = at

    def _size(self, bend: Array, at: Points, split: Array) -> Array:
        """Return the weighted root mean square of the changes in eta, given d'Hd for steps d."""
        # A barrier's curvature is vast, and would make every step look short.
        weight = np.minimum(at.curvature, 10 * self.refits.information[split])
        return np.sqrt(np.abs(bend) / weight) / self.refits.unit[split]

    def _derivatives(
        self, theta: Array, shape: Array, split: Array, fresh: Array
    ) -> tuple[Array, Array, Array]:
        """Return every gradient, and the Hessians and their total weights for the fits `fresh`."""
        problem, shares = self.refits.problem, self.refits.shares
        gradient, hessians, sums = np.empty(theta.shape), [], np.empty(len(theta))
        stale = np.delete(np.arange(len(theta)), fresh)
        for i in self._batches(stale):
            gradient[i] = problem.sum_rows(theta[i], shares[split[i]], shape[i], NO_FITS)[1]
        for i in self._batches(fresh):
            _, gradient[i], weights = problem.sum_rows(theta[i], shares[split[i]], shape[i])
            # The observed information converges faster, but must not bend the wrong way.
            least = weights.min(axis=1)
            if len(j := np.flatnonzero(~(least >= 0))):
                expected = self._information(theta[i[j]], shape[i[j]], split[i[j]])
                rounding = (weights[j] >= -1e-9 * expected).all(axis=1, keepdims=True)
                weights[j] = np.where(rounding, np.abs(weights[j]), expected)
            hessians.append(self.form.build(weights))
            sums[i] = weights.sum(axis=1)
        return gradient, np.concatenate(hessians or [sums[:0]]), sums[fresh]

    def _information(self, theta: Array, shape: Array, split: Array) -> Array:
        """Return the rows' weights in the expected information."""
        problem, shares = self.refits.problem, self.refits.shares[split]
        if problem.family.is_least_squares:
            return weigh(shares, problem.weights)
        information = problem.family.information(problem.eta(theta), shape, problem.weights)
        return np.where(shares > 0, information * shares, 0)

    def _batches(self, fits: Array) -> Iterator[Array]:
        size = min(batch_size(self.refits.problem.matrix.n, 1), _MOST_FITS)
        return (fits[piece] for piece in pieces(len(fits), size))
