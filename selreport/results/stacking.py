"""Stacking: the mixture of the candidates that has the least held-out loss."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from selreport.arrays import Array, pieces
from selreport.assessment.held_out import cross_validate
from selreport.assessment.plan import Plan
from selreport.assessment.run import ProcedureTask
from selreport.errors import ArgumentError, FitError, LimitError
from selreport.procedures.model import Model
from selreport.results.results import Results

MAX_CELLS = 50_000_000  # candidates times held-out predictions
_MOST_STEPS, _MOST_HALVINGS = 500, 30
_CONVERGED = 1e-13  # the relative fall in the loss at which the search stops
_NEAREST = 1e-7  # of the mean residual: a floor, as absolute loss has infinite curvature at zero
_DIFFERENCE = 1e-3  # of a row's residual: the step of a central difference, well clear of that kink

Quadratic = tuple[Array, Array]  # each row's loss near a mixture m is curvature (m - target)^2


def stacking_weights(results: Results) -> Array:
    """Return the weights, NaN for a candidate whose cross-validated error is not finite."""
    plan, folds = results.plan, results.plan.folds
    if folds is None:
        raise ArgumentError("Stacking needs held-out predictions. Compare again with cv=10.")
    if plan.loss.name == "zero_one" and not plan.loss.own:
        raise ArgumentError(
            "The misclassification rate is a step function of the weights, so it doesn't determine "
            "them. For stacking, compare with loss='brier' or the default loss."
        )
    if not plan.loss.by_density and any(each.likelihood.levels for each in plan.procedures):
        raise ArgumentError("Categories are stacked by their likelihood. Compare with loss='nll'.")
    eligible = np.isfinite(results.table["cv"].to_numpy())
    for position in plan.spared:
        eligible[plan.members(position)] = False
    if not eligible.any():
        raise FitError("No candidate has a finite cross-validated error, so none can be stacked.")
    tested = min(folds.sizes.sum(), len(folds) * results.common_scale.sample.size)
    if len(eligible) * tested > MAX_CELLS:
        raise LimitError(
            f"Stacking {len(eligible):,} candidates on {tested:,.0f} held-out predictions each is "
            f"beyond the limit of {MAX_CELLS:,} in all. Compare fewer, or use by='aicc'."
        )
    cells = _tested(plan)
    tasks = [_HeldOut(i, p.cost * len(folds)) for i, p in enumerate(plan.procedures)]
    values = np.vstack(list(results.workers.map(tasks, (plan, cells), "Stacking", plan.cells)))[
        eligible
    ]
    share = cells.weight / cells.weight.sum()
    if plan.loss.by_density:
        # The mixture is of densities. The quadratic with the slope and curvature of -log m at m
        # has its minimum at 2 m.
        values = np.exp(values - values.max(axis=0))
        loss, near = (lambda m: -np.log(m)), (lambda m: (m**-2, 2 * m))
    else:
        loss, near = _loss_on_the_mean(plan, plan.procedures[0].model, cells.row)
    weights = np.full(len(eligible), np.nan)
    weights[eligible] = _minimise(values, share, loss, near)
    return weights


@dataclass(frozen=True, eq=False)
class _Tested:
    """Each tested row of each split, in the order of the splits, and its number of copies."""

    split: Array
    row: Array
    weight: Array


def _tested(plan: Plan) -> _Tested:
    folds, parts = plan.folds, []
    assert folds is not None
    for piece in pieces(len(folds), plan.procedures[0].batch):
        test = folds.block(piece.start, piece.stop).test
        split, row = np.divmod(np.flatnonzero(test), test.shape[1])
        parts.append((split + piece.start, row, test[split, row]))
    split, row, copies = map(np.concatenate, zip(*parts, strict=True))
    return _Tested(split, row, copies * folds.multiplicity[split])


@dataclass(frozen=True)
class _HeldOut(ProcedureTask):
    def run(self, shared: tuple[Plan, _Tested]) -> Array:
        """Return the members' log densities, or the means that the loss judges, in each cell."""
        plan, cells = shared
        procedure, folds = plan.procedures[self.position], plan.folds
        assert folds is not None
        loss, n = plan.loss, procedure.model.design.n
        values = np.full((procedure.size, len(cells.row)), np.nan)
        if self.position in plan.spared:
            return values
        keys = cells.split * n + cells.row
        measure: Any = attrgetter("mean" if loss.function else "own_mean")
        if loss.by_density:
            measure = methodcaller("log_density")
        for piece in cross_validate(procedure, folds):
            where, member, split, row = piece.cells(n)
            values[member, keys.searchsorted(split * n + row)] = piece.values(measure)[where]
        if not (loss.function or loss.by_density):  # a mean past an edge is scored as on it
            values = values.clip(*procedure.model.family.distribution.mean_range)
        return values


def _loss_on_the_mean(
    plan: Plan, model: Model, row: Array
) -> tuple[Callable[[Array], Array], Callable[[Array], Quadratic]]:
    """Return the rows' losses as a function of the mixed mean, and a quadratic with their slope."""
    rows, function, distribution = model.rows[row], plan.loss.function, model.family.distribution
    if function is None:
        y, shape, w = rows.y, distribution.initial_shape, rows.weights
        scale: Any = 1 if w is None else w
        return (
            lambda m: scale * distribution.deviance(y, m, shape, w),
            lambda m: (scale / (distribution.variance(m, shape, w) + 1e-100), y),
        )
    y = rows.observed

    def loss(m: Array) -> Array:
        losses = np.asarray(function(y.copy(), m.copy()), dtype=float)
        return losses if rows.importance is None else losses * rows.importance

    def near(m: Array) -> Quadratic:
        distance = np.abs(m - y)
        distance = np.maximum(distance, _NEAREST * distance.mean() + 1e-300)
        step = _DIFFERENCE * distance
        slope = np.nan_to_num((loss(m + step) - loss(m - step)) / (2 * step), posinf=0, neginf=0)
        return np.abs(slope) / distance, m - np.sign(slope) * distance

    return loss, near


def _minimise(
    values: Array, share: Array, loss: Callable[[Array], Array], near: Callable[[Array], Quadratic]
) -> Array:
    """Minimise the mean loss of weights @ values on the simplex, by reweighted least squares."""

    def objective(weights: Array) -> float:
        return float(np.nan_to_num(loss(weights @ values) @ share, nan=np.inf))

    weights = np.full(len(values), 1 / len(values))
    current = objective(weights)
    for _ in range(_MOST_STEPS):
        curvature, target = near(weights @ values)
        aim = _nearest_mixture((values - target) * np.sqrt(curvature * share))
        trials = (weights + (aim - weights) / 2**halvings for halvings in range(_MOST_HALVINGS))
        better = next((trial for trial in trials if objective(trial) < current), None)
        if better is None:
            break
        weights, previous, current = better, current, objective(better)
        if previous - current < _CONVERGED * abs(current):
            break
    # A loss of the user's need not be convex, and the mixture must not lose to its own parts.
    alone = np.nan_to_num([loss(row) @ share for row in values], nan=np.inf)
    return weights if current < alone.min() else 1.0 * (np.arange(len(values)) == alone.argmin())


def _nearest_mixture(points: Array) -> Array:
    """Return the weights on the simplex that bring the mixture of (M, n) points nearest to zero.

    The objective is homogeneous, so a non-negative fit that merely aims at a total of 1 has the
    right proportions.
    """
    from scipy.optimize import nnls

    scale = np.linalg.norm(points, axis=1).min() or 1.0
    system = np.vstack([points.T / scale, np.ones(len(points))])
    weights = nnls(system, np.r_[np.zeros(points.shape[1]), 1], maxiter=50 * len(points))[0]
    return weights / weights.sum()
