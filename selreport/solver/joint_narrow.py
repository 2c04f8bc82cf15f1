"""The series of `joint_series.py`, solved for each row's coefficients and not its predictors.

That has less to set up, which suits few coefficients or few rows. In coordinates u whose
information is the identity, the score of all rows is -u - T[u, u] / 2, where T is the slope of the
information. Without a row, that less the row's own exact score must be zero.
"""

import numpy as np

from selreport.arrays import Array, dot, part, pieces
from selreport.families.joint import Joint
from selreport.solver.joint_problem import JointProblem
from selreport.solver.problem import times

_PROBE = 0.05  # standard errors: the step of the differences that give T
_ROUNDS = 9  # each multiplies what is left to solve by the row's leverage
_SETTLED = 1e-6  # the error in a log density with which a row needs no further round
_CELLS = 2**17


def solve_narrow(
    problem: JointProblem, counts: Array, theta: Array, floor: Array, whiten: Array
) -> tuple[Array, Array]:
    """Return the (K, n) moves and the errors forecast for the log densities.

    The (r, q) `whiten` takes u to theta.
    """
    matrix, q = problem.matrix, whiten.shape[1]

    def information(at: Array) -> Array:
        return problem.derivatives(at, np.broadcast_to(counts, (q, matrix.n)), floor).hessian

    up, down = (whiten.T @ information(theta + h * whiten.T) @ whiten for h in (_PROBE, -_PROBE))
    slope = ((up - down) / (4 * _PROBE)).reshape(q, -1).astype(np.float32)
    bend = np.abs(up + down - 2 * np.eye(q)).max(axis=(1, 2)) / _PROBE**2
    move, error = np.empty((len(matrix.parts), matrix.n)), np.empty(matrix.n)
    for rows in pieces(matrix.n, _CELLS / q):
        size = rows.stop - rows.start
        z = [np.broadcast_to(each.T, (size, q)) for each in matrix.predictors(whiten.T, rows)]
        eta = [np.broadcast_to(x[0], size) for x in problem.predictors(theta, rows)]
        given = problem.y[rows], part(problem.weights, rows), eta
        u, error[rows] = _solved(problem.joint, *given, z, slope, bend)
        move[:, rows] = [dot(own, u) for own in z]
    return move, error


def _solved(
    joint: Joint,
    y: Array,
    weights: Array | None,
    eta: list[Array],
    z: list[Array],
    slope: Array,
    bend: Array,
) -> tuple[Array, Array]:
    """Return some rows' (m, q) u, and the error forecast for their log densities."""
    found, errors, going = np.zeros(z[0].shape), np.empty(len(y)), np.arange(len(y))
    u: Array = found.copy()
    second: Array = found.copy()
    for turn in range(_ROUNDS):
        moved = [(x + dot(own, u))[None] for x, own in zip(eta, z, strict=True)]
        if turn % 2:
            second = _twice_along(slope, u)
        scores = zip(next(joint.derivatives(y, moved, weights)), z, strict=True)
        before, u = u, -second - sum(score.T * own for score, own in scores)
        if turn % 2 or not turn:
            continue
        # The terms left out are cubic in u, and the loss is off by those times the score, about u.
        length = dot(u, u)
        unsolved = np.sqrt(length * dot(u - before, u - before))
        error = (u * u) @ bend * length / 3 + 2 * dot(second, second) + unsolved
        found[going], errors[going] = u, error
        if not len(i := np.flatnonzero(error > _SETTLED)):
            break
        going, y, weights, u, second = going[i], y[i], part(weights, i), u[i], second[i]
        eta, z = [x[i] for x in eta], [own[i] for own in z]
    return found, errors


def _twice_along(slope: Array, u: Array) -> Array:
    """Return T[u, u] / 2, a small correction for which single precision is enough."""
    u, q = u.astype(np.float32), u.shape[1]
    some = (u[rows] for rows in pieces(len(u), _CELLS / q**2))
    return np.vstack([times((own @ slope).reshape(-1, q, q), own) for own in some]).astype(float)
