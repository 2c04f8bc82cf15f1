"""A climb for several linear predictors and a large factor, whose levels each go at their own pace.

A level's intercepts, one for each predictor, share no row with another level's. So they are
eliminated from Newton's equations a level at a time, which leaves a small system for the other
columns: the border. Whatever sends an intercept to infinity, only that level's rows follow it
there, and a level without rows takes no step.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Array, Rows, dot, in_memory, part, pieces, total
from selreport.families.zero_inflated import ZeroInflated
from selreport.solver.batch import PerFit, on_training
from selreport.solver.inverse import within
from selreport.solver.iteration import GuardedSteps, iterate
from selreport.solver.joint_layout import ByLevel
from selreport.solver.joint_problem import Curvature, JointProblem
from selreport.solver.joint_steps import FLAT, LONGEST, JointBatch, Strides, is_sure, stretched
from selreport.solver.matrix import TILE
from selreport.solver.newton import DECREMENT, SUM_ROUNDING
from selreport.solver.problem import Status, times

_VANISHED = 1e-12  # the gain that a diverging level leaves, for each of its rows
_ROUNDING = 1e-15  # in a level's curvature, for each of its rows
_RIDGE = 1e-14  # the same in the border's, relative to its trace before the levels are eliminated
_SHORT = 0.25  # a level's step in eta, within which Newton's method needs no safeguard
_LAST = 1e-2  # a final step that is longer heads for infinity, and is not taken unchecked
_FAINT = 1e-2  # the curvature below which even a short step may follow a tail, such as a probit's
_OWN_STEPS, _FEW = 8, 0.25  # between passes over all rows, by levels with up to this share of them
_FIRM = 5.0  # a level's information, as from five events, which few resamples lose altogether


@dataclass
class _Levels:
    """Newton's equations for the m intercepts of L levels, made triangular and safe.

    Attributes
    ----------
    equations : (B, m, m + 1 + q, L) array
        The curvatures among the intercepts, their slopes, and their curvatures with the border.
    pivots, steps : (B, m, L) arrays
        The pivots are raised to where they are positive and no step is too long.
    moving : (B, L) array of bool
        The levels that are still far from their answer.
    """

    equations: Array
    pivots: Array
    steps: Array
    moving: Array

    @classmethod
    def of(cls, equations: Array, rows: Array) -> "_Levels":
        """Eliminate in place, given the (B, L) number of each level's training rows."""
        m, rounding = equations.shape[1], _ROUNDING * (rows + 1)
        pivots, steps = np.empty((2, len(rows), m, rows.shape[1]))
        for j, (own, pivot) in enumerate(
            zip(equations.swapaxes(0, 1), pivots.swapaxes(0, 1), strict=True)
        ):
            curvature, slope = own[:, j], own[:, m]
            pivot[:] = np.maximum(np.abs(curvature), np.abs(slope) / LONGEST) + rounding
            equations[:, j + 1 :] -= (own[:, j + 1 : m] / pivot[:, None])[:, :, None] * own[:, None]
            step = slope / pivot
            # A level that went out too early comes back, up a tail that curves the other way.
            spent = (slope * step < _VANISHED * rows) & (pivot < FLAT) & (curvature > -rounding)
            steps[:, j] = np.where(spent, 0, stretched(step, slope))
        moving = np.abs(steps) > np.where(pivots < _FAINT, _LAST, _SHORT)
        return cls(equations, pivots, steps, np.asarray(moving.any(axis=1)))

    @property
    def curvatures(self) -> Array:
        """The (B, m, L) pivots as they were."""
        return np.einsum("bjjl->bjl", self.equations[:, :, : self.steps.shape[1]])

    def solve(self, border: Array) -> Array:
        """Return the (B, m, L) steps that go with a (B, q) step of the border."""
        m, steps = self.steps.shape[1], self.steps.copy()
        for j in reversed(range(m)):
            own = self.equations[:, j]
            others = (own[:, j + 1 : m] * steps[:, j + 1 :]).sum(axis=1)
            steps[:, j] -= (others + (border[:, None] @ own[:, m + 1 :])[:, 0]) / self.pivots[:, j]
        return steps


def climb_by_level(
    problem: JointProblem, layout: ByLevel, batch: JointBatch, start: Array, steps: int
) -> tuple[Array, Array, Array]:
    """Do as `newton.climb`, for fits that use all the columns."""
    theta, status, misfit = iterate(_Climb(problem, layout, batch, start), steps)
    return theta @ layout.back, status, misfit


def is_firm(problem: JointProblem, layout: ByLevel, theta: Array, counts: Array) -> bool:
    """Say whether every level of one fit is so well determined that refits can start from it."""
    unit = problem.unit(theta, counts)[0, layout.like[layout.border :]]
    counts = counts[:, layout.order].astype(float)
    equations = _sums(problem, layout, theta @ layout.forth, counts)[1]
    curvatures = _Levels.of(equations, layout.sums(counts)).curvatures
    return bool((curvatures.ravel() * unit**2).min() > _FIRM)


class _Climb(GuardedSteps):
    """Newton's steps for the border and the levels together, in the layout's coordinates."""

    insists = True

    def __init__(
        self, problem: JointProblem, layout: ByLevel, batch: JointBatch, start: Array
    ) -> None:
        self.problem, self.layout, count, q = problem, layout, len(start), layout.border
        counts, unit = batch.counts[:, layout.order].astype(float), batch.unit[:, layout.like]
        self.border = replace(
            batch,
            counts=counts,
            axes=part(batch.axes, np.s_[:, :q, :q]),  # only thresholds are ever tied
            pinned=np.tile(layout.redundant, (count, 1)),
            gram=np.eye(q) / unit[:, :q, None] ** 2,
            unit=unit[:, :q],
            lone=batch.lone[:, :0],
            frame=None,
        )
        self.unit, self.rows = unit[:, q :: len(layout.sizes)], layout.sums(counts)
        self.units = unit
        self.undetermined = batch.pinned.sum(axis=1) + layout.redundant.sum()
        self.theta, self.moving = start @ layout.forth, np.zeros(self.rows.shape, dtype=bool)
        self.step, self.strides = np.zeros(self.theta.shape), Strides.of(self.theta[:, :q])
        if isinstance(problem.joint, ZeroInflated) and len(layout.slices) - 1 in layout.place:
            # Either part can explain a level of zeros. This one leaves its counts' mean sensible.
            barren = (self.rows > 0) & (layout.sums(counts * problem.y[layout.order]) == 0)
            self.theta[:, -len(layout.sizes) :][barren] = -np.log(_VANISHED)
        found = _sums(problem, layout, self.theta, counts)
        self.misfit, self.equations, self.gradient, self.hessian = found

    def aim(self, turn: int) -> tuple[Array, Array]:
        """Eliminate the levels, solve for the border, and return the decrements."""
        border, (count, m), gradient = self.border, self.unit.shape, self.gradient
        units = np.hstack([self.unit, np.ones((count, 1 + gradient.shape[1]))])
        self.equations *= (self.unit[..., None] * units[:, None])[..., None]
        levels = _Levels.of(self.equations, self.rows)
        self.moving, self.flat = levels.moving, (levels.curvatures < FLAT).sum(axis=(1, 2))
        trace = np.einsum("bii,bi->b", self.hessian, border.unit**2)
        self.failed = np.isinf(self.misfit) | border.collapsed(trace)

        slopes = levels.equations[:, :, m].reshape(count, -1)
        cross = levels.equations[:, :, m + 1 :].swapaxes(1, 2).reshape(*gradient.shape, -1)
        shares = cross / levels.pivots.reshape(count, 1, -1)
        gradient = gradient - times(shares, slopes)
        self.hessian -= shares @ cross.swapaxes(1, 2)
        np.einsum("bii->bi", self.hessian)[...] += _RIDGE * np.abs(trace)[:, None] / border.unit**2
        step = border.solve(self.hessian, gradient)
        gain = np.abs(dot(step, gradient))
        step = self.strides.lengthen(step, gain * (self.share == 1), self.hessian, border)
        own = levels.solve(step) * self.unit[..., None]
        self.step = np.hstack([step, own.reshape(count, -1)])
        self.decrement = gain + dot(slopes, levels.steps.reshape(count, -1))
        allowed = np.where(self.moving.any(axis=1), 0, DECREMENT)
        return np.where(self.failed, np.nan, self.decrement), allowed

    def finish(self, some: Rows, status: Array) -> tuple[Array, Array, Array]:
        """Return theta, the status and the misfit."""
        border, step, converged = self.border[some], self.step[some], status == Status.CONVERGED
        short = np.abs(step[:, : self.layout.border] / border.unit).max(axis=1) < _LAST
        theta = self.theta[some] + np.where((converged & short)[:, None], step, 0)
        scale = border.unit * ~border.pinned
        squares = np.where(converged[:, None, None], self.hessian[some], 0)
        values = np.linalg.eigvalsh(
            within(squares * scale[:, None] * scale[..., None], border.axes)[0]
        )
        flat = self.flat[some] + (values < FLAT).sum(axis=1)
        status[converged & border.separable & (flat > self.undetermined[some])] = Status.SEPARATED
        status[self.failed[some]] = Status.FAILED
        return theta, status, self.misfit[some]

    def attempt(self, some: Rows, share: Array) -> Array:
        """Try some steps, each followed by those of its restless levels if they have few rows."""
        theta = self.theta[some] + share[:, None] * self.step[some]
        counts, rows, moving = self.border.counts[some], self.rows[some], self.moving[some]
        few = dot(moving * 1.0, rows) < _FEW * rows.sum(axis=1)
        _settle(self.problem, self.layout, theta, counts, self.unit[some], moving & few[:, None])
        found = _sums(self.problem, self.layout, theta, counts)
        misfit, self.equations[some], self.gradient[some], self.hessian[some] = found
        taken = misfit <= self.misfit[some] + SUM_ROUNDING * self.border.size[some]
        taken |= is_sure(self.step[some] / self.units[some], self.decrement[some], misfit)
        self.theta[some] = np.where(taken[:, None], theta, self.theta[some])
        self.misfit[some] = np.where(taken, misfit, self.misfit[some])
        return taken


def _sums(
    problem: JointProblem, layout: ByLevel, theta: Array, counts: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the misfit, the levels' equations, and the border's gradient and information."""
    (count, n), q, place, matrix = counts.shape, layout.border, layout.place, layout.matrix
    m, slices = len(place), layout.slices
    misfit, gradient, hessian = np.empty(count), np.empty((count, q)), np.zeros((count, q, q))
    equations = np.zeros((count, m, m + 1 + q, len(layout.starts)))
    for some in pieces(count, in_memory(n * len(slices) ** 2)):
        misfit[some], scores, curvatures = _by_row(problem, layout, theta[some], counts[some])
        gradient[some] = matrix.project(list(scores))
        for j, at in place.items():
            equations[some, at, m] = layout.sums(scores[j])
        matrix.add_grams(hessian[some], curvatures)
        by_border = defaultdict(list)  # each takes one pass over the levels
        for j, k in [*curvatures, *((k, j) for j, k in curvatures if j != k)]:
            if j in place:
                by_border[matrix.parts[k]].append((j, k))
        for sides in by_border.values():
            pairs = sorted({(min(side), max(side)) for side in sides})
            sums = layout.project(np.concatenate([curvatures[x] for x in pairs]), sides[0][1])
            by_pair = dict(zip(pairs, sums.reshape(len(pairs), -1, *sums.shape[1:]), strict=True))
            for j, k in sides:
                cross = by_pair[min(j, k), max(j, k)]
                equations[some, place[j], m + 1 :][:, slices[k]] = cross
                if k in place:  # whose first column is constant
                    equations[some, place[j], place[k]] = cross[:, 0]
    sound = np.isfinite(misfit + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))
    return np.where(sound, misfit, np.inf), equations, gradient, hessian


def _by_row(
    problem: JointProblem, layout: ByLevel, theta: Array, counts: Array
) -> tuple[Array, Array, Curvature]:
    """Return the misfit, and the (K, B, n) scores and the curvatures times the counts."""
    y, weights = problem.y[layout.order], part(problem.weights, layout.order)
    offset = 0 if problem.offset is None else problem.offset[layout.order]
    misfit, scores = np.empty(len(counts)), np.empty((len(layout.slices), *counts.shape))
    curvatures: Curvature = defaultdict(lambda: np.empty(counts.shape))
    for some in pieces(len(counts), TILE / len(y)):
        own, eta = counts[some], layout.predictors(theta[some])
        density, slopes, bends = problem.joint.expand(y, [eta[0] + offset, *eta[1:]], weights)
        misfit[some] = -2 * total(density, own)
        for j, slope in enumerate(slopes):
            scores[j, some] = on_training(slope, own)
        for pair, bend in bends.items():
            curvatures[pair][some] = on_training(bend, own)
    return misfit, scores, curvatures


def _settle(
    problem: JointProblem, layout: ByLevel, theta: Array, counts: Array, units: Array, moving: Array
) -> None:
    """Let some (B, L) levels climb on their own rows, with the border held still; in place."""
    fit, level = moving.nonzero()
    if not len(fit):
        return
    m, sizes = len(layout.place), layout.sizes[level]
    owner = np.arange(len(fit)).repeat(sizes)
    row = np.arange(len(owner)) + (layout.starts[level] - sizes.cumsum() + sizes)[owner]
    counts = counts[fit[owner], row]
    owner, row, counts = (each[counts > 0] for each in (owner, row, counts))
    fixed = np.array(
        [
            np.einsum("ij,ji->i", theta[fit[owner], at], columns[:, row])
            for at, columns in zip(layout.slices, layout.columns, strict=True)
        ]
    )
    row = layout.order[row]
    fixed[0] += 0 if problem.offset is None else problem.offset[row]
    at = fit[:, None], layout.border + level[:, None] + len(layout.starts) * np.arange(m)
    own = _OwnRows(owner, row, counts, fixed)
    theta[at] = iterate(_Alone(problem, layout.place, own, theta[at], units[fit]), _OWN_STEPS)[0]


@dataclass
class _OwnRows(PerFit):
    """Some levels' training rows end to end, with the (K, rows) predictors of the border."""

    owner: Array
    row: Array
    counts: Array
    fixed: Array

    def __getitem__(self, levels: Array) -> "_OwnRows":
        number = np.full(self.owner[-1] + 1, -1)
        number[levels] = np.arange(len(levels))
        i = np.flatnonzero((owner := number[self.owner]) >= 0)
        return _OwnRows(owner[i], self.row[i], self.counts[i], self.fixed[:, i])


@dataclass
class _Alone(GuardedSteps):
    """Steps for the (P, m) intercepts of P levels, each of which is a fit of its own."""

    problem: JointProblem
    place: dict[int, int]
    own: _OwnRows
    theta: Array
    unit: Array

    def __post_init__(self) -> None:
        self.step, self.misfit = np.zeros(self.theta.shape), np.full(len(self.theta), np.inf)
        self.rows = np.bincount(self.own.owner, self.own.counts)
        self.advance()

    def aim(self, turn: int) -> tuple[Array, float]:
        """Find the steps, and return 1 for each level that is still moving."""
        levels = _Levels.of(self.equations.transpose(1, 2, 0)[None], self.rows[None])
        step = levels.solve(np.empty((1, 0)))[0].T * self.unit
        self.step = np.where(self.taken[:, None], step, self.step)
        return 1.0 * (levels.moving[0] | ~self.taken), 0

    def attempt(self, some: Rows, share: Array) -> Array:
        """Take the steps that do no harm, and keep the equations at their ends."""
        problem, own, place, unit = self.problem, self.own, self.place, self.unit.T
        trial, eta = self.theta + share[:, None] * self.step, own.fixed.copy()
        eta[list(place)] += trial.T[:, own.owner]
        given = problem.y[own.row], list(eta[:, None]), part(problem.weights, own.row)
        density, scores, curvatures = problem.joint.expand(*given)
        self.equations = np.zeros((len(trial), len(place), len(place) + 1))
        for j, a in place.items():
            self.equations[:, a, -1] = np.bincount(own.owner, own.counts * scores[j][0]) * unit[a]
            for k, b in place.items():
                if (j, k) in curvatures:
                    sums = np.bincount(own.owner, own.counts * curvatures[j, k][0])
                    self.equations[:, a, b] = self.equations[:, b, a] = sums * unit[a] * unit[b]
        misfit = -2 * np.bincount(own.owner, own.counts * density[0])
        taken = misfit <= self.misfit + SUM_ROUNDING * self.rows
        self.theta[taken], self.misfit[taken] = trial[taken], misfit[taken]
        return taken

    def finish(self, some: Rows, status: Array) -> tuple[Array]:
        """Return the intercepts."""
        return (self.theta[some],)
