"""The fast path for a concave likelihood whose maximum may lie on the domain's edge.

Each Newton step maximises the quadratic model subject to the few rows that it would push over an
edge: sequential quadratic programming. As in `warm.py`, an answer stands only where the maximum is
finite and unique, and `edge.py` takes the rest. Both leave a binding row at the same margin.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpstrf

from selreport.arrays import ALL, Array, Rows, dot, part
from selreport.solver import costs
from selreport.solver.edge import FARTHEST_HELD, LEAST_BINDING, is_well_inside, margin_of, slacks
from selreport.solver.inverse import invert, or_nan
from selreport.solver.iteration import WarmSteps, iterate
from selreport.solver.problem import Problem, Status, times
from selreport.solver.warm import refine

_FEWEST_ROWS = 600  # below which `edge.py` is quicker, as it has no loop over the fits
_MOST_STEPS, _MOST_ROUNDS = 25, 12  # and the times that one step may take in further rows
_NEW_ROWS = 8  # beyond the number of columns, that a round takes in
_KEPT = 0.25  # the share of its slack that a step leaves to a row which can't lie on the edge
_SLIP = 1e-3  # the share of that slack, or of the margin, that rounding may take
_FAR = 3  # times a fit's distance from the start: rows that are farther off need no check
_NEAR = 0.01  # and those within this many units of eta always get one
_QUADRATIC = 3  # a step leaves an error within this times its size times its reach
_STEADY = 0.1  # a reach. Next to an edge, steps are short however far the maximum is
_DAMPING = 1e-6  # a ridge per unit of reach, as rows that can lie on the edge may have no curvature
_UNDAMPED = 0.1  # the ridge over the least curvature, below which it hides no flat direction


def refine_within_edges(
    problem: Problem,
    counts: Array,
    start: Array,
    shape: Array,
    axes: Array | None,
    tolerance: float,
    on_edge: tuple[Array, Array] | None = None,
) -> tuple[Array, Array]:
    """Do as `refine`, for any family.

    The steps along an edge need a start inside the domain, and a shape under which the problem
    gives its true Hessian. `on_edge` holds those, if `start` and `shape` won't do.
    """
    if not problem.family.reaches_edge:
        return refine(problem, counts, start, shape, axes, tolerance)
    count, (valid, undamped) = len(counts), on_edge or (start, shape)
    theta: Array = np.empty((count, start.shape[1]))
    solved: Array = np.zeros(count, dtype=bool)
    follows = problem.family.is_concave and problem.matrix.n >= _FEWEST_ROWS
    if not follows or is_well_inside(problem, counts[: len(valid)], valid).any():
        theta, solved = refine(problem, counts, start, shape, axes, tolerance)
        solved &= is_well_inside(problem, counts, theta)
    if follows and len(i := np.flatnonzero(~solved)):
        near, shape = (each if len(each) == 1 else each[i] for each in (valid, undamped))
        steps = _AlongEdge(problem, counts[i], near, shape, part(axes, i), tolerance)
        theta[i], status = iterate(steps, _MOST_STEPS)
        solved[i] = status == Status.CONVERGED
    return theta, solved


@dataclass
class _AlongEdge(WarmSteps):
    """Whole steps, bent to keep every training row inside."""

    def __post_init__(self) -> None:
        margin, self.unit = margin_of(self.problem, self.counts)
        self.walls = _Walls(self.problem, self.theta[:1], self.unit[0])
        self.binding = np.array([_Binding(*each) for each in zip(self.counts, margin, strict=True)])
        self.reach = np.ones(len(margin))

    def aim(self, turn: int) -> tuple[Array, float]:
        """Find the steps, and return the error in eta that they should leave."""
        problem, counts, fits = self.problem, self.counts, list(self.binding)
        given = self.theta, counts, self.shape
        _, gradient, hessian = problem.derivatives(*given, float32_hessian=True)
        for fit, square in zip(fits, hessian, strict=True):
            fit.stiffen(square)
        ridge, before = _DAMPING * np.minimum(self.reach, 1), [fit.numbers for fit in fits]
        inverse, condition = invert(hessian, self.axes, ridge[:, None])
        self.theta, free = np.broadcast_to(self.theta, gradient.shape), times(inverse, gradient)
        self.step, self.reach = self.walls.confine(fits, self.theta, free, inverse, counts)
        steady = self.reach < _STEADY
        steady &= [np.array_equal(fit.numbers, old) for fit, old in zip(fits, before, strict=True)]
        unique = (condition < problem.matrix.condition_limit) & (ridge * condition < _UNDAMPED)
        error = problem.norm(self.step) / self.unit * (_QUADRATIC * self.reach + ridge * condition)
        lost = (steady & ~unique) | ~np.isfinite(self.reach)
        return np.select([lost, steady], [np.nan, error], np.inf), self.tolerance

    def finish(self, some: Rows, status: Array) -> tuple[Array, ...]:
        """Hand back a fit in which a row barely binds, as `edge.py` holds that row farther off."""
        least = LEAST_BINDING if self.tolerance < FARTHEST_HELD else 0
        barely = [not fit.least_multiplier > least for fit in self.binding[some]]
        return super().finish(some, np.where(barely, Status.NOT_CONVERGED, status))


@dataclass
class _Binding:
    """The constraints that held one fit's last step back, numbered by row and then by edge."""

    counts: Array
    margin: float
    numbers: Array = field(default_factory=lambda: np.arange(0))
    normals: Array = field(default_factory=lambda: np.empty(0))
    least_multiplier: float = np.inf

    def stiffen(self, hessian: Array) -> None:
        """Add curvature across the constraints, which changes no step that stays on them."""
        if len(self.numbers):
            usual = hessian.trace() / len(hessian) / dot(self.normals, self.normals)
            hessian += self.normals.T * usual @ self.normals


class _Walls:
    """Every row's constraints, of which a step from near `origin` can meet only a few."""

    def __init__(self, problem: Problem, origin: Array, unit: float) -> None:
        matrix, (edges, self.inward) = problem.matrix, problem.family.edges
        self.problem, self.origin, self.unit = problem, origin, unit
        self.can_bind = problem.family.link.link(problem.y) == edges[:, None]
        self.at_zero = slacks(problem, problem.eta(0 * origin))[0]
        leverage = matrix.quadratic(invert(matrix.gram(np.ones((1, matrix.n))))[0])
        # By Cauchy and Schwarz, no shorter move takes a row to an edge.
        room = slacks(problem, problem.eta(origin)).min(axis=1)
        self.clearance = (room / np.sqrt(matrix.n * leverage))[0]

    def confine(
        self, fits: list[_Binding], theta: Array, free: Array, inverse: Array, counts: Array
    ) -> tuple[Array, Array]:
        """Bend Newton's `free` steps so that every training row stays inside.

        Returns
        -------
        step : (B, r) array
        reach : (B,) array
            The largest relative change in a row's curvature, roughly; NaN if no step was found.
        """
        step, reach = free.copy(), np.full(len(fits), np.nan)
        todo, wanted = np.arange(len(fits)), [fit.numbers for fit in fits]
        margin = np.array([fit.margin for fit in fits])
        for _ in range(_MOST_ROUNDS):
            union = np.unique(np.concatenate(wanted))
            row, edge = np.divmod(union, len(self.inward))
            normals = (
                self.problem.matrix.predictor(np.eye(theta.shape[1]), row) * self.inward[edge]
            ).T
            for i, numbers in zip(todo, wanted, strict=True):
                if len(k := np.searchsorted(union, numbers)):
                    where = edge[k], row[k]
                    room = normals[k] @ theta[i] + self.at_zero[where]
                    needed = _least(room, self.can_bind[where], margin[i]) - room
                    step[i], pushes = _bend(free[i], inverse[i], normals[k], needed)
                    fit, held = fits[i], pushes > 0
                    fit.numbers, fit.normals = numbers[held], normals[k[held]]
                    fit.least_multiplier = (pushes / fit.counts[row[k]])[held].min(initial=np.inf)
            todo, wanted, again = todo[np.isfinite(step[todo].sum(axis=1))], [], []
            for i, most, crossed in self._check(todo, theta, step, counts, margin):
                if len(crossed):
                    again.append(i)
                    wanted.append(np.union1d(fits[i].numbers, crossed))
                else:
                    reach[i] = most
            if not len(todo := np.array(again, int)):
                break
        return step, reach

    def _check(
        self, todo: Array, theta: Array, step: Array, counts: Array, margin: Array
    ) -> Iterator[tuple[Any, float, Array]]:
        """Yield each fit's position, its step's reach, and the constraints that it breaks most."""
        problem, sizes = self.problem, self.problem.norm(step)
        radius = _FAR * (problem.norm(theta - self.origin) + sizes) + _NEAR * self.unit
        todo = todo[np.argsort(-radius[todo])]
        while len(todo):
            near = np.flatnonzero(~(self.clearance > radius[todo[0]]))
            i, todo = np.split(todo, [int(costs.in_cache(len(near) + 1))])
            rows = near if len(near) < len(self.clearance) / 2 else ALL
            room, left = (
                slacks(problem, problem.eta(at, rows)) for at in (theta[i], theta[i] + step[i])
            )
            trained, can_bind = counts[i][:, None, rows] > 0, self.can_bind[:, rows]
            crossed = (left < (1 - _SLIP) * _least(room, can_bind, margin[i, None, None])) & trained
            change = (left - room) / (np.minimum(room, 1) if problem.unitless else room)
            reach = np.where(trained & ~can_bind, np.abs(change), 0).max(axis=(1, 2), initial=0)
            reach = np.maximum(reach, sizes[i] / radius[i[0]])
            for k, any_crossed in enumerate(crossed.any(axis=(1, 2))):
                numbers = near[:0]
                if any_crossed:
                    edge, row = crossed[k].nonzero()
                    numbers = (row if rows is ALL else near[row]) * len(self.inward) + edge
                    numbers = numbers[
                        np.argsort(change[k, edge, row])[: theta.shape[1] + _NEW_ROWS]
                    ]
                yield i[k], reach[k], numbers


def _least(room: Array, can_bind: Array, margin: Array) -> Array:
    """Return the slack that a step must leave."""
    return np.maximum(_KEPT * ~can_bind * room, margin)


def _bend(free: Array, inverse: Array, normals: Array, needed: Array) -> tuple[Array, Array]:
    """Return the best step with normals @ step >= needed, and its Lagrange multipliers."""
    levers = normals @ inverse
    products = levers @ normals.T
    pushes = _multipliers(products, needed - normals @ free)
    step = free + pushes @ levers
    if (held := pushes > 0).any():  # that sum cancels, so correct it once
        left = (needed - normals @ step)[held]
        step += or_nan(np.linalg.solve, products[held][:, held], left) @ levers[held]
    return step, pushes


def _multipliers(products: Array, shortfall: Array) -> Array:
    """Return the least push, m >= 0, with products @ m >= shortfall; NaN if none is found.

    This is least distance programming: Lawson and Hanson, Solving Least Squares Problems, ch. 23.
    """
    from scipy.optimize import nnls

    lengths = np.sqrt(products.diagonal())
    distances = shortfall / lengths
    if not np.isfinite(farthest := distances.max()):
        return np.full(len(lengths), np.nan)
    if farthest <= 0:
        return np.zeros(len(lengths))
    root, order, rank, _ = dpstrf(products / lengths / lengths[:, None])
    system, target = np.empty((rank + 1, len(lengths))), np.arange(rank + 1) == rank
    system[:rank, order - 1], system[rank] = np.triu(root[:rank]), distances / farthest
    try:
        shares, residual = nnls(system, target)
    except (RuntimeError, ValueError, np.linalg.LinAlgError):
        return np.full(len(lengths), np.nan)
    return shares * farthest / residual**2 / lengths
