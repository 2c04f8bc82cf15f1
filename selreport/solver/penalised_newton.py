"""Proximal Newton's method for a batch of penalised GLMs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.solver.glm import Fits, batch_size, with_nuisance
from selreport.solver.matrix import pieces
from selreport.solver.penalised_hessians import Form
from selreport.solver.penalised_quadratic import Penalty, minimise
from selreport.solver.penalised_refits import Refits
from selreport.solver.problem import Status, dot, part

_MOST_STEPS = 500
_MOST_ROUNDS = 200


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
        problem, parts = self.refits.problem, []
        for some in pieces(len(split), min(batch_size(problem.matrix.n, 1), 64)):
            shares = self.refits.shares[split[some]]
            if problem.family.is_least_squares:
                weights = shares if problem.weights is None else shares * problem.weights
            else:
                eta = problem.eta(theta[some])
                information = problem.family.information(eta, shape[some], problem.weights)
                weights = np.where(shares > 0, information * shares, 0)
            parts.append(self.form.build(weights))
        return np.concatenate(parts)

    def solve(self, points: Points, split: Array, penalty: Penalty) -> None:
        """Move the points to their minima, with any free shape at its maximum likelihood."""
        family = self.refits.problem.family
        if family.is_least_squares:
            theta = minimise(self.form, points.hessian, points.theta, points.gradient, penalty)
            found = np.isfinite(theta).all(axis=1)
            step = np.where(found[:, None], theta - points.theta, 0)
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
                df, status = np.zeros(len(i)), points.status[i]
                fits = Fits(points.theta[i], points.dispersion[i], points.shape[i], status, df, df)
                found = with_nuisance(self.refits.problem, fits, self.refits.counts[split[i]])
                points.dispersion[i], points.shape[i] = found.dispersion, found.shape
            change = points.shape[going] - shape
            moved = np.abs(change) > 30 * self.tolerance * shape + 1e-9
            # The shape sets how hard the penalty bites, so turns alone are slow: use the secant.
            slope = (change - last_change[going]) / (shape - last_shape[going])
            further = np.where(moved & (slope < 0), -change / slope - change, 0)
            points.shape[going] += np.clip(further, -0.004 * shape, 0.004 * shape) * (
                points.shape[going] > 0.5 * shape
            )
            last_shape[going], last_change[going] = shape, change
            going = going[moved[:, 0]]
            points.drift[going] += np.abs(change[moved])
            if len(going):
                self._solve_mean(points, going, split[going], penalty.of(going))
                going = going[points.status[going] == Status.CONVERGED]
        points.status[going] = Status.NOT_CONVERGED

    def _solve_mean(self, points: Points, going: Array, split: Array, penalty: Penalty) -> None:
        """Step to each model's minimum, halving a step along which the model proves too flat."""
        form, at, count = self.form, points[going], len(going)
        at.status[:] = Status.NOT_CONVERGED
        step = minimise(form, at.hessian, at.theta, at.gradient, penalty) - at.theta
        bend = dot(step, form.times(at.hessian, step))
        length, guessed, scoring = np.ones(count), np.ones(count, bool), np.zeros(count, bool)
        for _ in range(_MOST_STEPS):
            unit = self.refits.unit[split]
            size = length * np.sqrt(np.abs(bend) / at.curvature) / unit
            trial = at.theta + length[:, None] * step
            fresh = np.flatnonzero((at.drift + size >= form.stale_above) | scoring)
            gradient, hessian, curvature = self._derivatives(trial, at.shape, split, fresh, scoring)
            valid = np.isfinite(gradient).all(axis=1)
            allowed = 1.5 * bend + dot(step, penalty.ridge * step) / 2
            # The first gradient is only a guess, so it can't judge a short step.
            taken = valid & (
                (dot(at.gradient - gradient, step) <= allowed)
                | (size < np.where(guessed, 0.05, 1e-13))
            )
            # At the edge of the domain only the expected information gives usable steps.
            scoring |= ~valid & ~guessed & (not self.refits.problem.family.unbounded)
            at.theta[taken], at.gradient[taken] = trial[taken], gradient[taken]
            at.drift += size * taken
            if len(renewed := fresh[taken[fresh]]):
                at.hessian[renewed] = hessian[taken[fresh]]
                at.curvature[renewed], at.drift[renewed] = curvature[taken[fresh]], 0

            newton = minimise(form, at.hessian, at.theta, at.gradient, penalty) - at.theta
            step = np.where(taken[:, None], newton, step)
            change = form.times(at.hessian, step)
            bend = dot(step, change)
            following = np.sqrt(np.abs(bend) / at.curvature) / unit
            rate = np.where(guessed | (length < 1), 1, np.fmin(3 * following / size, 1))
            done = taken & (following * rate < self.tolerance)
            at.drift[taken & ~guessed & (rate > 10 * form.stale_above)] = 1
            length, guessed = np.where(taken, 1, length / 2), guessed & ~taken

            ended = done | np.isnan(bend) | (length < 1e-15)
            if ended.any():
                last = (done & ~scoring)[:, None]
                at.theta += np.where(last, step, 0)
                at.gradient -= np.where(last, change, 0)
                at.status[done] = Status.CONVERGED
                points[going[ended]] = at[ended]
                if ended.all():
                    return
                at, penalty = at[~ended], penalty.of(~ended)
                going, split, step, bend, length, guessed, scoring = (
                    each[~ended] for each in (going, split, step, bend, length, guessed, scoring)
                )
        points[going] = at

    def _derivatives(
        self, theta: Array, shape: Array, split: Array, fresh: Array, scoring: Array
    ) -> tuple[Array, Array, Array]:
        """Return every gradient, and the Hessians and their total weights for the fits `fresh`."""
        problem = self.refits.problem
        gradient, hessians, sums = np.empty(theta.shape), [], np.empty(len(theta))
        stale = np.ones(len(theta), dtype=bool)
        stale[fresh] = False
        if stale.any():
            gradient[stale] = self._gradient(theta[stale], shape[stale], split[stale])
        for piece in pieces(len(fresh), min(batch_size(problem.matrix.n, 1), 128)):
            i = fresh[piece]
            weights = np.empty((len(i), problem.matrix.n))
            gradient[i] = self._gradient(theta[i], shape[i], split[i], weights)
            # The observed information converges faster, but must not bend the wrong way.
            if len(j := np.flatnonzero(scoring[i] | ~(weights.min(axis=1) >= 0))):
                eta, shares = problem.eta(theta[i[j]]), self.refits.shares[split[i[j]]]
                information = problem.family.information(eta, shape[i[j]], problem.weights)
                weights[j] = np.where(shares > 0, information * shares, 0)
            hessians.append(self.form.build(weights))
            sums[i] = weights.sum(axis=1)
        return gradient, np.concatenate(hessians or [sums[:0]]), sums[fresh]

    def _gradient(
        self, theta: Array, shape: Array, split: Array, curvatures: Array | None = None
    ) -> Array:
        """Return the gradients, NaN where a mean is not valid, and fill in any curvatures."""
        problem, gradient = self.refits.problem, np.zeros(theta.shape)
        matrix, family = problem.matrix, problem.family
        for some in pieces(len(theta), 64):
            for rows in matrix.tiles(some.stop - some.start):
                y, weights = problem.y[rows], part(problem.weights, rows)
                eta, shares = problem.eta(theta[some], rows), self.refits.shares[split[some], rows]
                if curvatures is None:
                    score = family.score(y, eta, shape[some], weights)
                else:
                    score, curvature = family.derivatives(y, eta, shape[some], weights)
                    np.multiply(curvature, shares, out=curvatures[some, rows])
                if not family.unbounded:
                    score[~family.valid(eta)] = np.nan
                score *= shares
                tile = matrix.project(score, rows)
                if not np.isfinite(tile.sum()):  # a held-out row may hold anything
                    tile = matrix.project(np.where(shares > 0, score, 0), rows)
                    if curvatures is not None:
                        curvatures[some, rows][shares == 0] = 0
                gradient[some] += tile
        return gradient
