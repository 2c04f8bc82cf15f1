"""Every row's leave-one-out fit under several linear predictors, from the fit to all rows.

In coordinates u whose information is the identity, the score of all rows is -u - T[u, u] / 2, where
T is the slope of the information. Without a row, that less the row's own exact score must be zero.
"""

import numpy as np

from selreport.arrays import Array, dot, part, pieces
from selreport.families.joint import Joint
from selreport.solver.basis import axes_of
from selreport.solver.glm import Fits
from selreport.solver.inverse import within
from selreport.solver.joint import PLENTY, has_one_peak
from selreport.solver.joint_problem import JointProblem
from selreport.solver.problem import Status, times

_QUICK = 50  # coefficients, beyond which T costs more than a hundred refits
_WIDEST = 200  # and up to which it has room
_PROBE = 0.05  # standard errors: the step of the differences that give T
_ROUNDS = 9  # each multiplies what is left to solve by the row's leverage
_TOLERANCE = 1e-4  # the error that is forecast for a row's log density
_SETTLED = 1e-6  # and with less, it needs no further round
_SAFE_LEAD = 10.0  # in deviance over the next peak, beyond what leaving out a row is likely to undo
_CELLS = 2**17


def is_dear(n: int, coefficients: float) -> bool:
    """Say whether T is slow to make, though quicker than a refit for each of n rows."""
    return _QUICK < coefficients <= _widest(n)


def _widest(n: int) -> float:
    return float(np.clip(2 * np.sqrt(n), _QUICK, _WIDEST))


def leave_one_out(problem: JointProblem, counts: Array, fit: Fits) -> tuple[list[Array], Array]:
    """Return each row's (1, n) held-out predictors, and the mask of the rows where they hold."""
    matrix, theta, n = problem.matrix, fit.theta, counts.shape[1]
    eta = [each + np.zeros((1, n)) for each in problem.predictors(theta)]
    holds = np.zeros((1, n), dtype=bool)
    if not fit.df[0]:  # nothing was estimated
        return eta, ~holds
    alone = has_one_peak(problem) or (
        counts.sum() > PLENTY * fit.df[0] and fit.lead[0] > _SAFE_LEAD
    )
    alone &= not problem.on_floor(theta, fit.shape)[0]  # where the score is not zero
    alone &= fit.status[0] == Status.CONVERGED and fit.complete[0]
    if not alone or fit.df[0] > _widest(n):
        return eta, holds

    def information(at: Array) -> Array:
        return problem.derivatives(at, np.broadcast_to(counts, (len(at), n)), fit.shape).hessian

    axes = axes_of(None if fit.masks is None else problem.basis.span(fit.masks))
    unit = problem.unit(theta, counts)
    live = np.eye(matrix.width) if axes is None else axes[..., axes[0].any(axis=0)]
    axes = unit[..., None] * live
    values, vectors = np.linalg.eigh(within(information(theta), axes)[0][0])
    if not values.min() > 0:
        return eta, holds
    whiten, q = axes[0] @ vectors / np.sqrt(values), len(values)
    up, down = (whiten.T @ information(theta + h * whiten.T) @ whiten for h in (_PROBE, -_PROBE))
    slope = ((up - down) / (4 * _PROBE)).reshape(q, -1).astype(np.float32)
    bend = np.abs(up + down - 2 * np.eye(q)).max(axis=(1, 2)) / _PROBE**2

    for rows in pieces(n, _CELLS / q):
        size = rows.stop - rows.start
        z = [np.broadcast_to(each.T, (size, q)) for each in matrix.predictors(whiten.T, rows)]
        given = problem.y[rows], part(problem.weights, rows), [x[0, rows] for x in eta]
        u, error = _solved(problem.joint, *given, z, slope, bend)
        holds[0, rows] = sound = error < _TOLERANCE
        for own, x in zip(z, eta, strict=True):
            x[0, rows] += np.where(sound, dot(own, u), 0)
    return eta, holds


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
