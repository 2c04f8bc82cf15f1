"""A primal-dual interior-point method, for a maximum that may lie on the domain's edge.

Each training row's eta must stay inside the family's range, which is a linear constraint. The
method maximises loglik + barrier * sum(log slack) while the barrier's weight falls to nothing.
See Nocedal and Wright, Numerical Optimization, chapter 19.
"""

from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Array, Rows, dot, pieces, total
from selreport.solver import costs, newton
from selreport.solver.batch import Batch, on_training, training_mean
from selreport.solver.inverse import SINGULAR, invert, is_definite
from selreport.solver.iteration import GuardedSteps, iterate
from selreport.solver.problem import Problem, Status

# The barrier's weight, relative to the dispersion:
_FIRST_BARRIER, _LAST_BARRIER = 1e-2, 1e-13
_FASTEST_FALL = 1e-3  # the factor by which it falls after a full step
_CENTRED = 10  # it falls only once the decrement is within this many duality gaps

_TO_EDGE = 0.9995  # the share of the way to the nearest edge that one step may go
_MARGIN = 1e-10  # the least slack, relative to eta: far above rounding, so the mean stays valid
CLEAR = 2  # margins, within which a row is on the edge
LEAST_BINDING = _LAST_BARRIER / _MARGIN  # the multiplier below which the barrier keeps a row off it
FARTHEST_HELD = _LAST_BARRIER**0.5  # and about how far off, where the multiplier is nothing
_SETTLED = 0.1  # at the end no slack changes by more, so no multiplier would turn negative
_LEAST_MULTIPLIER = 0.1  # relative to its value on the central path
_RIDGE = 1e-15  # relative to the largest curvature, which is that of a binding constraint
_EXACT_FIT = 1e-10  # the least dispersion, relative to the response's size
_RUNNING = 0.5  # Newton's method lowers a log mean that tends to -infinity by 1 in each step
_VANISHED = 1e-4  # the deviance below which a row may be on its way to eta = -infinity
# A Tweedie zero's likelihood rises into the edge with an infinite slope, as -mu^(2 - power).
STIFFEST = 1e13  # so its margin widens, until its curvature is at most this many times the rest
_STRAIGHT = 30  # and within this many margins its slope is held, or the steps would swing about


def climb_inside(problem: Problem, batch: Batch, start: Array) -> tuple[Array, Array, Array]:
    """Climb from a `start` inside the domain to a peak inside it or on its edge.

    Returns
    -------
    theta : (B, r) array
    status, misfit : (B,) arrays
    """
    # A few fits at a time keep the many arrays of rows in the cache, but a wide design's
    # products of columns are best shared among more.
    n, width = problem.matrix.n, problem.matrix.width
    some = pieces(len(start), max(costs.in_cache(n), min(width, costs.climbs(n, width))))
    parts = zip(*(_follow_path(problem, batch[i], start[i]) for i in some), strict=True)
    theta, status, misfit = (np.concatenate(values) for values in parts)
    status[(status == Status.CONVERGED) & _separated(problem, batch, theta)] = Status.SEPARATED
    return theta, status, misfit


def slacks(problem: Problem, eta: Array) -> Array:
    """Return the distance inward from each edge: (B, n) to (B, edges, n)."""
    edges, inward = problem.family.edges
    return (eta[:, None] - edges[:, None]) * inward[:, None]


def is_well_inside(problem: Problem, counts: Array, theta: Array) -> Array:
    """Return which fits keep every training row clear of the edges."""
    least = CLEAR * margin_of(problem, counts)[0]
    near = slacks(problem, problem.eta(theta)).min(axis=1) < least[:, None]
    return ~(near & (counts > 0)).any(axis=1)


def margin_of(problem: Problem, counts: Array) -> tuple[Array, Array]:
    """Return each fit's least slack, and the unit of its eta."""
    unit = np.ones(len(counts))
    if not problem.unitless:
        unit = np.abs(problem.family.link.link(training_mean(problem, counts)))[:, 0]
    return _MARGIN * unit, unit


def held_at_zero(problem: Problem, eta: Array, counts: Array, shape: Array) -> Array | None:
    """Mark the training zeros whose Tweedie mean is 0 but for the margin; None in other families.

    The likelihood must take such a mean as 0, which makes a zero response certain. Near a power
    of 2, even a mean of 1e-16 would give that response only a fair chance.
    """
    if not is_steep(problem):
        return None
    least = CLEAR * margin_of(problem, counts)[0] * widening(problem, shape)
    return (eta < least[:, None]) & (counts > 0) & (problem.y == 0)


def is_steep(problem: Problem) -> bool:
    """Say whether a zero's likelihood rises into the edge at eta = 0 with an infinite slope."""
    family = problem.family
    return family.distribution.kind == "mixed" and family.reaches_edge and not problem.y.all()


def widening(problem: Problem, shape: Array, stiffest: float = STIFFEST) -> Array:
    """Return the factor on the margin at which a zero's negative curvature is `stiffest`."""
    eta = np.full(shape.shape, problem.family.edges[0][0] + problem.family.edges[1][0] * _MARGIN)
    curvature = -problem.family.derivatives(np.zeros(1), eta, shape, None)[1][:, 0]
    # The curvature is a power of the slack.
    return _MARGIN ** (np.log(stiffest) / np.log(np.fmax(curvature, stiffest)) - 1)


def _runs_off(problem: Problem) -> Array:
    """Return the rows that gain without end by leaving the edge, which a barrier would push on."""
    return ~np.isfinite(problem.family.link.link(problem.y)) & problem.unitless


def _follow_path(problem: Problem, batch: Batch, start: Array) -> tuple[Array, ...]:
    eta = problem.eta(start)
    misfit, guarded = batch.misfit(problem, eta), batch.counts * ~_runs_off(problem) * 1.0
    barrier = _FIRST_BARRIER * newton.dispersion_of(problem, batch, misfit, _EXACT_FIT)
    barrier = barrier * np.ones(len(start))
    margin = margin_of(problem, batch.counts)[0] * widening(problem, batch.shape)
    multiplier = barrier[:, None, None] / _guarded_slacks(problem, eta, guarded)
    path = _Path(problem, batch, start.copy(), misfit, eta, barrier, margin, guarded, multiplier)
    if is_steep(problem):
        path.misfit = np.where(np.isinf(misfit), np.inf, path.misfit_at(batch, eta, margin))
    return iterate(path, newton.MOST_STEPS)


@dataclass
class _Path(GuardedSteps):
    """Steps in theta and the multipliers, for the likelihood and the barrier together."""

    problem: Problem
    batch: Batch
    theta: Array
    misfit: Array
    eta: Array
    barrier: Array
    margin: Array
    guarded: Array  # (B, n) counts of the rows that have a constraint
    multiplier: Array  # (B, edges, n)

    insists = True

    def aim(self, turn: int) -> tuple[Array, Array]:
        """Find the steps, and return their decrements once the barrier is gone."""
        problem, batch, edges = self.problem, self.batch, self.problem.family.edges
        self.slack = _guarded_slacks(problem, self.eta, self.guarded)
        # A binding row keeps enough of a barrier to hold it at the margin.
        binding = self.multiplier * self.margin[:, None, None]
        self.weight = np.maximum(self.barrier[:, None, None], binding)
        self.step, self.decrement = self._newton_step()
        move = problem.matrix.predictor(self.step) * (batch.counts > 0)
        self.change = move[:, None] * edges[1][:, None] * (self.guarded > 0)[:, None] / self.slack
        self.running = ((np.abs(move) > _RUNNING) & (self.guarded == 0)).any(axis=1)
        settled = np.abs(self.change).max(axis=(1, 2)) < _SETTLED
        settled &= self.barrier <= 2 * _LAST_BARRIER * (dispersion := self._dispersion())
        error = np.where(settled, np.abs(self.decrement), np.inf)
        return np.where(np.isinf(self.misfit), np.nan, error), newton.DECREMENT * dispersion

    def first_share(self) -> Array:
        """Stop short of the nearest edge."""
        return _TO_EDGE / np.maximum(-self.change.min(axis=(1, 2)), _TO_EDGE)

    def advance(self) -> None:
        """Move as far as stays inside and gains, and then lower the barrier."""
        weight, slack, change = self.weight, self.slack, self.change
        super().advance()
        length = self.share * self.taken
        on_path = weight / (slack * (1 + length[:, None, None] * change))
        multiplier = weight / slack - self.multiplier * change
        self.multiplier = np.maximum(multiplier, _LEAST_MULTIPLIER * on_path)
        # Rows that are running off must get there first, as binding constraints would swamp them.
        gap, dispersion = self.barrier * self.batch.rows * ~self.running, self._dispersion()
        centred = self.decrement <= _CENTRED * gap + newton.DECREMENT * dispersion
        fall = np.where(centred, np.maximum((1 - length) ** 2, _FASTEST_FALL), 1)
        self.barrier = np.maximum(self.barrier * fall, _LAST_BARRIER * dispersion)

    def attempt(self, some: Rows, share: Array) -> Array:
        """Take the steps that do the likelihood and the barrier no harm."""
        length, batch = share[:, None], self.batch[some]
        theta = self.theta[some] + length * self.step[some]
        misfit = self.misfit_at(batch, eta := self.problem.eta(theta), self.margin[some])
        eased = (self.weight[some] * np.log1p(length[..., None] * self.change[some])).sum(axis=1)
        barred = misfit - 2 * dot(eased, self.guarded[some])
        good = newton.is_no_worse(barred, self.misfit[some], batch.size)
        i = np.arange(len(self.theta))[some][good]
        self.theta[i], self.eta[i], self.misfit[i] = theta[good], eta[good], misfit[good]
        return good

    def finish(self, some: Rows, status: Array) -> tuple[Array, Array, Array]:
        """Return theta, the status and the misfit."""
        problem, batch, converged = self.problem, self.batch, status == Status.CONVERGED
        theta = self.theta[some] + np.where(converged[:, None], self.step[some], 0)
        misfit, eta, batch = self.misfit[some], self.eta[some], batch[some]
        if (held := held_at_zero(problem, eta, batch.counts, batch.shape)) is not None:
            # Peaks are compared by their heights on the edge itself, where no amount can lie.
            misfit = replace(batch, counts=batch.counts * ~held).misfit(problem, eta)
            near = (eta < _STRAIGHT * self.margin[some, None]) & (batch.counts > 0)
            status[(near & (problem.y > 0)).any(axis=1)] = Status.NOT_CONVERGED
        failed = np.isinf(self.misfit[some])
        theta[failed], status[failed] = np.nan, Status.FAILED
        return theta, status, np.where(failed, np.inf, misfit)

    def _tangent_point(self, eta: Array, margin: Array) -> Array:
        """Return where each row's likelihood is taken; from there a zero's goes on straight."""
        return np.where(self.problem.y == 0, np.maximum(eta, _STRAIGHT * margin[:, None]), eta)

    def misfit_at(self, batch: Batch, eta: Array, margin: Array) -> Array:
        """Return the misfit that the steps lower."""
        if not is_steep(problem := self.problem):
            return batch.misfit(problem, eta)
        at = self._tangent_point(eta, margin)
        score = problem.family.score(problem.y, at, batch.shape, problem.weights)
        return batch.misfit(problem, at) + 2 * total(score * (at - eta), batch.counts * (at > eta))

    def _derivatives(self) -> tuple[Array, Array]:
        """Return the likelihood's gradient, and the (B, n) curvatures."""
        problem, counts, shape = self.problem, self.batch.counts, self.batch.shape
        if not is_steep(problem):
            return problem.sum_rows(self.theta, counts, shape)[1:]
        at = self._tangent_point(self.eta, self.margin)
        score, curvature = problem.family.derivatives(problem.y, at, shape, problem.weights)
        curvature = on_training(curvature, counts * (at == self.eta))
        return problem.matrix.project(on_training(score, counts)), curvature

    def _dispersion(self) -> Array:
        return np.asarray(newton.dispersion_of(self.problem, self.batch, self.misfit, _EXACT_FIT))

    def _newton_step(self) -> tuple[Array, Array]:
        """Return the step and its decrement."""
        family, matrix, batch = self.problem.family, self.problem.matrix, self.batch
        gradient, curvature = self._derivatives()
        push = np.einsum("ben,e->bn", self.weight / self.slack, family.edges[1])
        gradient += matrix.project(self.guarded * push)
        stiffness = self.guarded * (self.multiplier / self.slack).sum(axis=1)
        if not family.is_concave:  # at the margin, a row's negative curvature would overshoot it
            binding = self.weight.max(axis=1) > self.barrier[:, None]
            curvature = np.where(binding, np.maximum(curvature, 0), curvature)
        hessian = matrix.gram(curvature + stiffness)
        if not family.is_concave:
            bent = np.flatnonzero(~is_definite(hessian, batch.axes, batch.pinned))
            if len(bent):
                hessian[bent] = matrix.gram(np.maximum(curvature[bent], 0) + stiffness[bent])
        step = batch.solve(hessian, gradient, _RIDGE)
        return step, dot(gradient, step)


def _guarded_slacks(problem: Problem, eta: Array, guarded: Array) -> Array:
    return np.where(guarded[:, None] > 0, slacks(problem, eta), 1)


def _separated(problem: Problem, batch: Batch, theta: Array) -> Array:
    """Return the fits in which only rows that have run off determine some direction."""
    runs_off = _runs_off(problem)
    if not runs_off.any():
        return np.zeros(len(theta), dtype=bool)
    deviance = problem.family.deviance(problem.y, problem.eta(theta), batch.shape, None)
    others = batch.counts * ~(runs_off & (deviance < _VANISHED))
    condition = invert(problem.matrix.gram(others), batch.axes, pinned=batch.pinned)[1]
    return ~(condition < SINGULAR) | ~others.any(axis=1)
