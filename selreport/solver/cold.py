"""The safe path: a fit from starts that are made of its training rows alone.

The starts, the steps and the stopping rule are all unchanged by a change of basis and by anything
in a held-out row. So the result is too, even where no finite or no unique maximum exists.
"""

import numpy as np

from selreport.arrays import Array
from selreport.solver.basis import Span, axes_of
from selreport.solver.inverse import invert
from selreport.solver.newton import Batch, climb
from selreport.solver.problem import Problem, Status, part, times
from selreport.solver.undetermined import least_norm, pin_undetermined


def solve_cold(
    problem: Problem, counts: Array, shape: Array, span: Span | None
) -> tuple[Array, Array, Array]:
    """Solve a batch of fits with no help from any other.

    Parameters
    ----------
    problem : Problem
    counts : (B, n) array
    shape : (B, 1) array
    span : Span or None

    Returns
    -------
    theta : (B, r) array
    status, rank : (B,) arrays
    """
    axes, gram = axes_of(span), problem.matrix.gram(counts)
    inverse, condition = invert(gram, axes)
    pinned = np.zeros((len(counts), gram.shape[1] if axes is None else axes.shape[2]), dtype=bool)
    doubtful = np.flatnonzero(~(condition < 1e10))
    if len(doubtful):
        pinned[doubtful], inverse[doubtful], null = pin_undetermined(
            gram[doubtful], part(axes, doubtful)
        )
    batch = Batch(counts, shape, axes, pinned, gram)

    mean = _training_mean(problem, counts)
    start = _cautious_start(problem, counts, mean, inverse)
    theta, status, deviance = climb(problem, batch, start)
    if not problem.family.is_concave:  # there may be a higher peak
        other, how, lower = climb(problem, batch, _saturated_start(problem, batch, mean))
        better = (lower < deviance * (1 - 1e-6)) & (how <= np.maximum(status, Status.SEPARATED))
        theta[better], status[better] = other[better], how[better]
    if not problem.family.unbounded:
        # A maximum on the domain's edge is finite. Step inside, so that rounding can't leave it.
        inward = 1e-9 * np.nan_to_num(start - theta)
        edge = ((counts > 0) & ~problem.family.valid(problem.eta(theta - inward))).any(axis=1)
        theta[edge] += inward[edge]
        status[edge & (status == Status.SEPARATED)] = Status.CONVERGED
    if len(doubtful):
        theta[doubtful] = least_norm(
            problem, theta[doubtful], null, counts[doubtful], gram[doubtful], part(span, doubtful)
        )
    width = problem.matrix.width if span is None else span.live.sum(axis=1)
    return theta, status, width - pinned.sum(axis=1)


def _training_mean(problem: Problem, counts: Array) -> Array:
    """Return the (B, 1) mean response, moved inside the domain of the family and the link."""
    family, y = problem.family, problem.y
    weights = counts * (1.0 if problem.weights is None else problem.weights)
    size = weights.sum(axis=1, keepdims=True)
    mean = (weights @ y)[:, None] / size
    low, high = family.distribution.mean_range
    mean = np.where(mean <= low, low + 0.25 / (size + 1), mean)
    mean = np.where(mean >= high, high - 0.25 / (size + 1), mean)
    if not (linked := np.isfinite(family.link.link(mean))).all():
        mean = np.where(linked, mean, (weights @ np.abs(y))[:, None] / size)
    return mean


def _cautious_start(problem: Problem, counts: Array, mean: Array, inverse_gram: Array) -> Array:
    """Regress the link of y, shrunk toward its training mean, until all means are valid."""
    family, y = problem.family, problem.y
    offset = np.zeros(1) if problem.offset is None else problem.offset
    theta = np.full((len(counts), problem.matrix.width), np.nan)
    todo = np.arange(len(counts))
    for share, cancelled in ((0.5, offset), (0, offset), (0, offset.min())):
        target = family.link.link(mean[todo] + share * (y - mean[todo])) - cancelled
        trained = counts[todo] > 0
        moments = problem.matrix.project(np.where(trained, target * counts[todo], 0))
        theta[todo] = times(inverse_gram[todo], moments)
        invalid = ~np.isfinite(theta[todo]).all(axis=1)
        if not family.unbounded:
            invalid |= (trained & ~family.valid(problem.eta(theta[todo]))).any(axis=1)
        if family.link.name == "inverse":  # no step crosses the pole, so start on the mean's side
            invalid |= (trained & (problem.eta(theta[todo]) * mean[todo] <= 0)).any(axis=1)
        todo = todo[invalid]
        if not len(todo):
            break
    return theta


def _saturated_start(problem: Problem, batch: Batch, mean: Array) -> Array:
    """Take one step of weighted least squares from mu = y, as R's glm does."""
    family = problem.family
    eta = family.link.link(problem.y)
    eta = np.where(
        family.valid(eta) & np.isfinite(eta), eta, family.link.link((problem.y + mean) / 2)
    )
    weights = np.nan_to_num(family.information(eta, batch.shape, problem.weights)) * batch.counts
    target = np.nan_to_num(eta) - (0 if problem.offset is None else problem.offset)
    inverse = invert(problem.matrix.gram(weights), batch.axes, pinned=batch.pinned)[0]
    return times(inverse, problem.matrix.project(weights * target))
