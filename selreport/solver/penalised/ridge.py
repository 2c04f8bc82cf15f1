"""Ridge regression on each training set's principal axes, of which there are at most n."""

import numpy as np

from selreport.arrays import Array
from selreport.families.distribution import weigh
from selreport.solver.matrix import DenseMatrix
from selreport.solver.penalised.refits import Refits

_ROUNDING = 1e-14  # of the largest variance


def principal_axes(refits: Refits, split: int) -> tuple[Array, Array]:
    """Return the (r,) variances and (r, p) directions of one training set's standardised columns.

    A direction is the theta of a unit step along an axis, which is orthogonal to the free columns.
    """
    problem, spread = refits.problem, refits.spread[split]
    assert isinstance(problem.matrix, DenseMatrix)
    rows = refits.counts[split].nonzero()[0]
    weights = weigh(refits.shares(split), problem.weights)
    scale = 1 / np.where(spread > 0, spread, np.inf)
    z = problem.matrix.columns.take(rows, 1)
    z *= np.sqrt(weights[rows])
    free = np.flatnonzero(refits.live[split, : problem.free])
    axes, triangle = np.linalg.qr(z[free].T)
    along = z @ axes
    z -= np.dot(along, axes.T)
    if len(z) <= len(rows):
        variances, vectors = np.linalg.eigh((z @ z.T) * scale * scale[:, None])
    else:
        z *= scale[:, None]
        variances, vectors = np.linalg.eigh(z.T @ z)
        vectors = z @ vectors / np.sqrt(np.abs(variances))
    real = variances > _ROUNDING * variances[-1]
    directions = vectors.T[real] * scale
    directions[:, free] = -np.linalg.solve(triangle, (directions @ along).T).T
    return variances[real], directions


def least_squares_ridge(refits: Refits, split: int, alphas: Array) -> tuple[Array, Array]:
    """Return one training set's (M, p) theta and (M,) degrees of freedom, in closed form."""
    variances, directions = principal_axes(refits, split)
    shrunk = 1 / (variances + alphas[:, None])
    theta = refits.null.theta[split] + (shrunk * (directions @ refits.gradient[split])) @ directions
    return theta, refits.null.df[split] + shrunk @ variances
