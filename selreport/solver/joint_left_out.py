"""Every row's leave-one-out fit under several linear predictors, from the fit to all rows.

`joint_series.py` serves most rows. Those for which it falls short take steps with the full fit's
Hessian, and whatever remains is handed back for a true refit. A small fit goes by
`joint_narrow.py` and takes no steps, as its refits are cheap.
"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Array, dot, pieces
from selreport.solver.basis import axes_of
from selreport.solver.costs import batch_size
from selreport.solver.glm import Fits
from selreport.solver.inverse import within
from selreport.solver.iteration import WarmSteps, iterate
from selreport.solver.joint_narrow import solve_narrow
from selreport.solver.joint_peaks import PLENTY
from selreport.solver.joint_problem import JointProblem
from selreport.solver.joint_series import JointSeries, inverses, repays
from selreport.solver.problem import NO_FITS, Status, times

_QUICK = 50  # coefficients, beyond which the series costs more than the default may spend to ask
_WIDEST = 200  # and up to which its tensor has room
_TOLERANCE = 1e-4  # the error that is forecast for a row's log density
_STEPS_ERROR = 1e-5  # and what steps should leave
_GUIDE = 0.1  # the forecast beyond which the series is no start for steps
_MOST_STEPS = 6
_RATE = 0.1  # the share of its own error that a step leaves, at most as a rule
_STEPPED_PER_REFIT = 4  # rows, in the same time
_SAME_PEAK = 0.5  # standard errors that steps may move a fit which could have other peaks
_SAFE_LEAD = 10.0  # in deviance over the next peak, beyond what leaving out a row is likely to undo
_SINGLE_UP_TO = 1e4  # the condition number of H at which single precision still gives the tensor
_CONDITION_LIMIT = 1e7  # and double precision, which is not whitened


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
    alone = fit.lead[0] > _SAFE_LEAD and (problem.has_one_peak or counts.sum() > PLENTY * fit.df[0])
    alone &= not problem.on_floor(theta, fit.shape)[0]  # where the score is not zero
    alone &= fit.status[0] == Status.CONVERGED and fit.complete[0]
    if not alone or fit.df[0] > _widest(n):
        return eta, holds

    axes = axes_of(None if fit.masks is None else problem.basis.span(fit.masks))
    live = np.eye(matrix.width) if axes is None else axes[..., axes[0].any(axis=0)]
    axes = problem.unit(theta, counts)[..., None] * live
    information = within(problem.derivatives(theta, counts, fit.shape).hessian, axes)[0][0]
    values, vectors = np.linalg.eigh(information)
    if not values.min() > 0:
        return eta, holds
    if repays(matrix, len(values)) and values.max() < _CONDITION_LIMIT * values.min():
        # Unlike the eigenvectors, this keeps the zeros between parts that have nothing in common.
        root = axes[0] @ np.linalg.inv(np.linalg.cholesky(information)).T
        dtype = np.float32 if values.max() < _SINGLE_UP_TO * values.min() else np.float64
        move, error = _with_steps(JointSeries(problem, counts, theta, root, dtype), fit.shape)
    else:
        whiten = axes[0] @ vectors / np.sqrt(values)
        move, error = solve_narrow(problem, counts, theta, fit.shape, whiten)
    holds[0] = error < _TOLERANCE
    return [x + np.where(holds, own, 0) for x, own in zip(eta, move, strict=True)], holds


def _with_steps(series: JointSeries, floor: Array) -> tuple[Array, Array]:
    """Return the (K, n) moves, and the errors forecast for the log densities."""
    (move, error, length), matrix = series.solve(), series.problem.matrix
    near = (error < _GUIDE) & (series.problem.has_one_peak | (length < _SAME_PEAK**2))
    short = np.flatnonzero(near & (error >= _TOLERANCE))
    if not is_dear(matrix.n, series.root.shape[1]):
        # Its cost is forecast as that of the true refits, and of one more for each coefficient.
        short = short[: _STEPPED_PER_REFIT * matrix.width]
    for piece in pieces(len(short), batch_size(matrix.n, matrix.width)):
        rows = short[piece]
        found, settled = _steps(series, rows, move[:, rows], floor)
        move[:, rows[settled]], error[rows[settled]] = found[:, settled], _STEPS_ERROR
    return move, error


def _steps(series: JointSeries, rows: Array, move: Array, floor: Array) -> tuple[Array, Array]:
    """Return some rows' (K, m) moves by steps from a guess at them, and whether they settled."""
    problem, width = series.problem, len(series.inverse)
    scores, curvatures = series.derivatives(rows, move)
    force, own = -np.vstack(scores).T, np.zeros((len(rows), len(move), len(move)))
    for (j, k), values in curvatures.items():
        own[:, j, k] = own[:, k, j] = np.ravel(values)
    columns = problem.matrix.predictors(np.eye(width), rows)
    z = np.stack([np.broadcast_to(each.T, (len(rows), width)) for each in columns], axis=1)
    levers = (z @ series.inverse).transpose(0, 2, 1)
    variance = z @ levers
    metric = inverses(variance)

    # T says how the information changes with the move, and what else moves in second order.
    pulls = levers @ metric
    along = times(pulls, move.T)
    bent = (along @ series.third.reshape(width, -1)).reshape(-1, width, width)
    response = np.linalg.solve(metric - pulls.transpose(0, 2, 1) @ bent @ pulls - own, metric)
    second = times(bent, along) @ series.inverse / 2
    start = series.theta + along + second - times(pulls, times(z, second))
    counts = series.counts.repeat(len(rows), axis=0)
    counts[np.arange(len(rows)), rows] -= 1
    length = dot(force, times(variance, force))
    known = series.inverse[None], z, pulls, response, metric * length[:, None, None]
    steps = _LeftOut(problem, counts, start, floor, None, _STEPS_ERROR, *known)
    theta, status = iterate(steps, _MOST_STEPS)
    settled = (status == Status.CONVERGED) & ~problem.on_floor(theta, floor)
    return times(z, theta - series.theta).T, settled


@dataclass
class _LeftOut(WarmSteps):
    """Whole steps by the full fit's Hessian, corrected in the directions of the row left out."""

    inverse: Array
    z: Array
    pulls: Array  # the least change in theta that moves each of the row's predictors by 1
    response: Array  # their true move, given that by the full fit's Hessian
    metric: Array  # of that move, which bounds the square of its effect on the log density

    def aim(self, turn: int) -> tuple[Array, float]:
        """Find the steps, and return the error in each row's log density that they should leave."""
        gradient = self.problem.derivatives(self.theta, self.counts, self.shape, NO_FITS).gradient
        plain = gradient @ self.inverse[0]
        move = times(self.response, first := times(self.z, plain))
        self.step = plain + times(self.pulls, move - first)
        # A step in the other directions shows in the row's predictors only with its square.
        own = np.sqrt(np.abs(dot(move, times(self.metric, move))))
        return _RATE * own + 2 * dot(plain, gradient), self.tolerance
