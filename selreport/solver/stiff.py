"""The last steps of a fit whose rows differ so much in information that its Hessian loses some.

An inverse Gaussian's information under the identity link is 1 / mu^3, so a mean that is 10^5 times
smaller than the rest rounds them out of the sum. A climb then stops short, as if at the top.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.linalg import solve_triangular

from selreport.arrays import Array
from selreport.solver.batch import Batch
from selreport.solver.inverse import SINGULAR
from selreport.solver.matrix import DenseMatrix, Matrix
from selreport.solver.problem import Problem, Status

AnyBatch = TypeVar("AnyBatch", bound=Batch)


def is_stiff(information: Array, trained: Array) -> Array:
    """Mark the fits whose (B, n) information is too uneven on their training rows to add up."""
    least = information.min(axis=1, where=trained, initial=np.inf)
    most = information.max(axis=1, where=trained, initial=0)
    return np.asarray((most > SINGULAR * least) & (least > 0) & np.isfinite(most))


def stiff_inverse(matrix: Matrix, weights: Array, axes: Array | None) -> Array:
    """Return the inverse of Z' diag(weights) Z within any (r, q) axes, without forming it."""
    axes, _, root = _factorised(matrix, weights, np.eye(matrix.width) if axes is None else axes)
    half = solve_triangular(root, axes.T, trans="T")
    return np.asarray(half.T @ half)


def _factorised(matrix: Matrix, weights: Array, axes: Array) -> tuple[Array, Array, Array]:
    """Return the axes that aren't zero, the columns along them, and R of their weighted QR."""
    axes = axes[:, np.linalg.norm(axes, axis=0) > 0.5]  # each is in one predictor, or is zero
    columns = matrix.predictor(np.ascontiguousarray(axes.T))
    return axes, columns, np.asarray(np.linalg.qr((columns * np.sqrt(weights)).T, mode="r"))


def finish_stiff(
    mean: Problem,
    batch: AnyBatch,
    ends: tuple[Array, Array, Array],
    information: Array,
    climb: Callable[[DenseMatrix, AnyBatch, Array], tuple[Array, Array, Array]],
) -> None:
    """Climb on from such fits' `ends`, in place, on columns that their information whitens.

    Parameters
    ----------
    mean : Problem
        Whose coefficients come first in theta.
    batch
    ends : theta, status, misfit
    information : (B, n) array
    climb
        Is given the new columns, one fit and its start.
    """
    (theta, status, misfit), trained, r = ends, batch.counts > 0, mean.matrix.width
    # Information that vanishes on the way to infinity must be left to show that.
    stiff = is_stiff(information, trained) & ~batch.separable
    for i in np.flatnonzero(stiff & (status != Status.FAILED)).tolist():
        one, rows, identity = batch[[i]], trained[i], np.eye(theta.shape[1])
        axes = (identity if one.axes is None else one.axes[0])[:r, ~one.pinned[0]]
        weights = np.where(rows, information[i], 0) * one.counts[0] / one.rows
        axes, columns, root = _factorised(mean.matrix, weights, axes)
        back, forth = identity.copy(), identity.copy()
        back[:r, :r] = axes @ solve_triangular(root, axes.T, trans="T")
        forth[:r, :r] = axes @ root.T @ axes.T
        own, start = DenseMatrix(back[:r, :r] @ axes @ columns), theta[[i]] @ forth
        end, ended, lower = climb(own, replace(one, gram=identity * one.rows[:, None, None]), start)
        if ended[0] == Status.CONVERGED:
            theta[i] += (end - start)[0] @ back
            status[i], misfit[i] = ended[0], lower[0]
