"""The second peak of a zero-inflated count where a level, or a stretch of a curve, has only zeros.

On one peak inflation explains every such zero; on the other the count's mean is far down, and does.
A climb from the unpenalised fit stays on the first.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, wrightomega

from selreport.arrays import Array, dot, total
from selreport.solver.batch import on_training
from selreport.solver.joint_ramps import are_bunched
from selreport.solver.smoothing.joint import PenalisedJoint
from selreport.solver.smoothing.penalised import CERTAIN
from selreport.solver.smoothing.starts import moved_to
from selreport.solver.smoothing.state import State

_RIDGE = 1e-6  # of a column's information, as the columns may be dependent
_FORETOLD = 0.5  # the share of a zero's surprise that its neighbours show, in a bare stretch
_SIFTS = 3  # of the levels that would gain if all the others that do went down with them


def bare_stretches(penalised: PenalisedJoint, s: State, theta: Array) -> tuple[Array, Array]:
    """Mark the fits whose extra zeros lie together along the count's curves, and those zeros."""
    problem, weights = penalised.problem, np.zeros(s.weights.shape)
    score = next(problem.slopes(s.origin + theta))[-1]
    weights[:, : s.counts.shape[1]] = s.counts
    gram, curved = penalised.gram(weights), penalised.blocks[list(penalised.curves)].sum(axis=0) > 0
    curved[problem.matrix.slices[0]] = True
    ridge = np.where(curved, _RIDGE * gram.diagonal + 1 / CERTAIN, CERTAIN)
    slope = problem.matrix.project([on_training(score, s.counts)])
    step = gram.inverse(ridge).times(slope[..., None])[..., 0]
    chi_square = dot(slope, step) * s.counts.sum(axis=1) / total(score**2, s.counts)
    bare = (problem.y == 0) & (problem.matrix.predictors(step)[0] > _FORETOLD * score)
    return are_bunched(chi_square, np.sum(curved & (gram.diagonal > 0), axis=1)), bare


def lowered(
    penalised: PenalisedJoint, j: int, s: State, theta: Array, strength: Array, together: bool
) -> tuple[Array, State | None]:
    """Return the fits in which some levels of block j may do better far down, and starts there.

    A level is judged at the fit's own variance and inflation, or at those that the levels would
    bring about `together`: moving some down raises the one and lowers the other.
    """
    problem, at = penalised.problem, penalised.blocks[j] > 0

    def by_level(values: Array) -> Array:
        return np.asarray(problem.matrix.project([on_training(values, s.counts)])[:, at])

    rows = by_level(np.ones(1))
    if not (empty := (rows > 0) & (by_level(problem.y) == 0)).any():
        return np.arange(0), None
    eta, effect = problem.predictors(s.origin + theta), theta[:, at]
    density, extra = next(problem.joint.expand(problem.y, eta, None)), expit(eta[-1])
    misfit, inflated = -2 * by_level(density), by_level(extra).sum(axis=1, keepdims=True)
    mean = np.exp(eta[0])
    stranded = empty & (by_level(mean) > rows)
    # Far down, a level's misfit is twice its expected total, whose log is this plus its effect.
    depth = log_total = np.log(by_level(mean * (1 - extra))) - effect
    estimated = (s.highest[:, [j]] > 0) / (rows > 0).sum(axis=1, keepdims=True)
    down = stranded & together
    for _ in range(_SIFTS if together else 1):
        rise = np.sum(depth**2 - effect**2, axis=1, keepdims=True, where=down)
        variance = 1 / strength[:, at][:, :1] + estimated * rise.clip(0)
        left = (inflated - np.sum(rows, axis=1, keepdims=True, where=down)).clip(1) / inflated
        depth = wrightomega(log_total + np.log(variance))
        cost = (depth * (2 + depth) - effect**2) / variance + np.log1p(depth)
        down = stranded & (cost < misfit - 2 * rows * np.log(left.clip(max=1)))
    if not len(i := np.flatnonzero(down.any(axis=1))):
        return i, None
    theta, strength, t = theta.copy(), strength.copy(), s.t.copy()
    theta[:, at], strength[:, at] = np.where(down, -depth, effect), 1 / variance
    t[:, j] = np.log1p(variance[:, 0] / s.model.unit[:, j])
    return i, moved_to(penalised, replace(s, t=t)[i], theta[i], strength[i])
