"""What each refit's training rows make of a penalty: weights, scales and the null model."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from selreport.arrays import Array, dot, pieces, total
from selreport.solver.basis import Basis, dense_basis
from selreport.solver.glm import Fits, solve
from selreport.solver.matrix import DenseMatrix
from selreport.solver.penalised.quadratic import Penalty
from selreport.solver.problem import Problem, Status

_ROUNDING = 100 * np.finfo(float).eps


class Intercept(NamedTuple):
    """A design column that has one value, other than 0, in every training row."""

    column: int
    value: float


def intercepts(problem: Problem, counts: Array) -> list[Intercept | None]:
    """Return each training set's first constant column, in a problem that was not centred.

    The penalty is in proportion to a column's spread, so such a column is free of it.
    """
    assert isinstance(problem.matrix, DenseMatrix)
    _, mean, spread = training_moments(problem, counts)
    constant = (spread == 0) & (mean != 0)
    first = constant.argmax(axis=1)
    values = problem.matrix.columns[first, counts.argmax(axis=1)] * problem.basis.scale[first]
    return [
        Intercept(int(column), float(value)) if found else None
        for column, value, found in zip(first, values, constant.any(axis=1), strict=True)
    ]


def scaled_columns(columns: Array, intercept: bool) -> tuple[Basis, DenseMatrix]:
    """Shift and scale (p, n) columns in place, without mixing them as a penalty forbids.

    The basis has only the `centre` and `scale`. The centre is a median, so that an outlier costs
    no precision in the refits that lack it.
    """
    p, n = columns.shape
    centre = np.zeros(p)
    if intercept:
        centre[1:] = np.median(columns[1:, :: 1 + n // 256], axis=1)
        columns -= centre[:, None]
    scale = np.sqrt(dot(columns, columns) / n)
    scale[scale == 0] = 1
    columns /= scale[:, None]
    basis = Basis(centre, scale, np.empty((0, p)), np.arange(p), np.zeros(p), intercept)
    return basis, DenseMatrix(columns)


@dataclass(frozen=True)
class Refits:
    """B training sets of one problem.

    Attributes
    ----------
    problem : Problem
    counts : (B, n) array
    shares : (B, n) array
        The counts over the sum of counts times variance weights.
    mean, spread : (B, p) arrays
        Each column's weighted mean and standard deviation, which is 0 for a constant.
    null : Fits
        With no column but any intercept.
    gradient : (B, p) array
        Of the mean log-likelihood, at the null model.
    information : (B,) array
        The mean expected information in eta, at the null model.
    unit : (B,) array
        A typical size for a change in eta.
    """

    problem: Problem
    counts: Array
    shares: Array
    mean: Array
    spread: Array
    null: Fits
    gradient: Array
    information: Array
    unit: Array

    @classmethod
    def of(cls, problem: Problem, counts: Array) -> "Refits":
        """Describe the training sets that (B, n) counts give."""
        family, weights = problem.family, problem.weights
        size, mean, spread = training_moments(problem, counts)
        shares = counts / size
        null, eta = _null_model(problem, counts)
        score = np.where(counts > 0, family.score(problem.y, eta, null.shape, weights), 0)
        information = total(family.information(eta, null.shape, weights), shares)
        unit = np.ones(len(counts))
        if not problem.unitless:
            squares = score**2 if weights is None else score**2 / weights
            unit = np.sqrt(dot(squares, shares)) / information + 1e-150
        gradient = problem.matrix.project(score * shares)
        return cls(problem, counts, shares, mean, spread, null, gradient, information, unit)

    @property
    def steepest(self) -> Array:
        """For each training set, the least lasso penalty that leaves no column."""
        return (np.abs(self.gradient) / np.where(self.spread > 0, self.spread, np.inf)).max(axis=1)

    def penalty(self, split: Array, alphas: Array, l1_ratio: float) -> Penalty:
        """Return the penalties of R fits, given the training set and the alpha of each."""
        spread, information = self.spread[split], self.information[split]
        live = spread > 0
        live[:, 0] |= self.problem.basis.intercept
        # Where the lasso has many solutions, a trace of ridge picks the one of least norm.
        least = np.clip(1e-6 * alphas / self.unit[split], 1e-13 * information, 1e-10 * information)
        ridge = np.maximum(alphas * (1 - l1_ratio), least)
        return Penalty(l1_ratio * alphas[:, None] * spread, ridge[:, None] * spread**2, live)


def _null_model(problem: Problem, counts: Array) -> tuple[Fits, Array]:
    """Return the fits that an infinite penalty gives, and their linear predictors."""
    intercept, matrix = problem.basis.intercept, problem.matrix
    basis, ones = dense_basis(np.ones((1, matrix.n)), True)
    constant = replace(problem, basis=basis, matrix=ones)
    if not intercept:
        constant = replace(constant, matrix=DenseMatrix(np.empty((0, matrix.n))))
    fits = solve(constant, counts)
    theta, eta = np.zeros((len(counts), matrix.width)), constant.eta(fits.theta)
    theta[:, :intercept] = fits.theta
    valid = (problem.family.valid(eta) | (counts == 0)).all(axis=1)
    status = np.where(valid, fits.status, Status.FAILED).astype(np.int8)
    return replace(fits, theta=theta, status=status), eta


def training_moments(problem: Problem, counts: Array) -> tuple[Array, Array, Array]:
    """Return the (B, 1) total weights, and the columns' weighted means and standard deviations."""
    matrix, basis = problem.matrix, problem.basis
    assert isinstance(matrix, DenseMatrix)
    weights = counts * (1.0 if problem.weights is None else problem.weights)
    size = weights.sum(axis=1, keepdims=True)
    weights /= size
    mean = matrix.project(weights)
    square = sum(
        weights[:, rows] @ np.square(matrix.columns[:, rows]).T
        for rows in pieces(matrix.n, 2**17 / matrix.width)
    )
    variance = square - mean**2
    cancelled = variance < 1e-4 * square
    cancelled[:, 0] &= not basis.intercept
    for b in np.flatnonzero(cancelled.any(axis=1)):
        shifted = matrix.columns[cancelled[b]]
        shifted -= shifted[:, [weights[b].argmax()]]
        variance[b, cancelled[b]] = shifted**2 @ weights[b] - (shifted @ weights[b]) ** 2
    variance[:, : basis.intercept] = 0
    constant = variance <= (_ROUNDING * (mean + basis.centre / basis.scale)) ** 2
    return size, mean, np.sqrt(np.where(constant, 0, variance))
