"""The rows that hold a maximum on the domain's edge, and the forces under which they stay there.

While the same rows bind, the fit is an ordinary one in the subspace that leaves their eta alone.
They bind as long as their Lagrange multipliers are positive.
"""

from typing import NamedTuple

import numpy as np

from selreport.arrays import Array
from selreport.solver.edge import slacks
from selreport.solver.inverse import invert
from selreport.solver.problem import Problem

_NEAR_EDGE = 1e-7  # of the mean size of eta; the solver leaves a binding row at about 1e-10
_INDEPENDENT = 1e-6  # the least singular value of the binding rows, relative to the greatest
_SPENT = 0.5  # the share of a multiplier that a force may take, to first order


class Binding(NamedTuple):
    """What holds one fit on the edge."""

    rows: Array  # an (n,) mask
    axes: Array  # (r, q): those along which these rows stay put, and zeros
    leeway: Array  # (n,): the force on each row's eta that releases none of them


def on_edge(problem: Problem, eta: Array) -> Array:
    """Mark the cells of (R, n) linear predictors that are on an edge."""
    near = _NEAR_EDGE * np.abs(eta).mean(axis=1, keepdims=True)
    return ~(slacks(problem, eta).min(axis=1) > near)


def binding(
    problem: Problem, counts: Array, theta: Array, shape: Array, axes: Array
) -> Binding | None:
    """Describe a fit on an edge, with (1, r) theta in (r, q) axes; None if it is degenerate."""
    matrix, eta = problem.matrix, problem.eta(theta)
    rows = on_edge(problem, eta)[0]
    inward = problem.family.edges[1][slacks(problem, eta)[0][:, rows].argmin(axis=0)]
    walls = matrix.predictor(axes.T, np.flatnonzero(rows)).T * inward[:, None]
    walls = walls[np.unique(walls.round(9), axis=0, return_index=True)[1]]
    _, sizes, directions = np.linalg.svd(walls, full_matrices=False)
    if np.count_nonzero(sizes > _INDEPENDENT * sizes[0]) < len(walls):
        return None
    free = axes - axes @ directions.T @ directions
    along, lengths, _ = np.linalg.svd(free, full_matrices=False)
    along *= lengths > 0.5  # each is 0 or 1
    _, gradient, hessian = problem.derivatives(theta, counts, shape)
    to_multipliers = -np.linalg.pinv(walls).T @ axes.T
    unbalanced = np.eye(matrix.width) - (hessian @ invert(hessian, along[None])[0])[0]
    multipliers = to_multipliers @ gradient[0]
    if not (multipliers > 0).all():
        return None
    shares = matrix.predictor(to_multipliers @ unbalanced / multipliers[:, None])
    return Binding(rows, along, _SPENT / np.abs(shares).max(axis=0))
