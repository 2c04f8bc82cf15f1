"""The dispersion and the shape of a penalised fit, allowing for what its effects take up."""

import numpy as np

from selreport.arrays import Array, total
from selreport.families import Nuisance
from selreport.families.distribution import weigh
from selreport.solver.smoothing import reml
from selreport.solver.smoothing.penalised import PenalisedProblem
from selreport.solver.smoothing.state import State

_LEAST_SPARE = 1e-3  # rows, where the unpenalised columns use up all of them
_EXACT_FIT = 1e-26  # the deviance that rounding leaves, relative to the responses' squares
_WIDEST = 5.0  # a posterior sd of a log mean; a separated row's is vast, and its mean stays near 0


def measure_scale(
    penalised: PenalisedProblem, s: State, penalty: Array, rows: Array | None = None
) -> None:
    """Estimate any dispersion: the penalised deviance, over `rows` less the unpenalised columns.

    `rows` is what divides the plain deviance into its own estimate, which is n for the Gaussian.
    """
    if not (problem := penalised.problem).has_scale:
        return
    family, y, weights, model = problem.family, problem.y, problem.weights, s.model
    distribution, n = family.distribution, s.counts.sum(axis=1)
    if problem.is_quadratic:  # the working model is exact, so REML can profile the dispersion out
        model.deviance = s.misfit + _EXACT_FIT * (s.counts @ weigh(y**2, weights)) + 1e-150
        model.spare, model.scale = np.maximum(n - s.rank, _LEAST_SPARE), np.nan * n
        return
    eta, counts = penalised.inside(s.origin + model.theta, s.counts, s.shape)
    deviance = np.maximum(total(family.deviance(y, eta, s.shape, weights), counts), _EXACT_FIT * n)
    if distribution.kind == "quasi":  # the mean deviance of sparse counts is far too small
        mu = family.link.inverse(eta)
        squares = total(
            (y - mu) ** 2 / distribution.variance(mu, s.shape, weights), counts, weights
        )
        rows = n * deviance / np.maximum(squares, _EXACT_FIT * n)
    elif rows is None and "shape" not in distribution.free:
        found = distribution.estimate(y, family.link.inverse(eta), weights, counts)
        rows = deviance / found.dispersion[:, 0]
    model.deviance, model.spare = (
        deviance,
        np.maximum((n if rows is None else rows) - s.rank, _LEAST_SPARE),
    )
    model.scale = (deviance + penalty) / model.spare


def update_shape(
    penalised: PenalisedProblem, s: State, at: reml.Solution, variance: Array
) -> Array:
    """Take an EM step for a free shape, and return how far it moved, as a decrement.

    At the fitted means, the effects would have taken up some of the spread. So the likelihood is
    averaged over each eta's posterior, by the two points that have its mean and variance.
    """
    problem, model, scale = penalised.problem, s.model, at.scale[:, None]
    family, theta = problem.family, s.origin + model.theta
    centre = theta - scale / 2 * at.inverse.times(model.drift[..., None])[..., 0]
    eta, counts = penalised.inside(centre, s.counts, s.shape)
    spread = np.sqrt(scale * np.abs(variance)).clip(max=_WIDEST if problem.unitless else np.inf)
    ends = np.hstack([eta - spread, eta + spread])
    if not family.unbounded:
        mode = penalised.inside(theta, s.counts, s.shape)[0]
        ends = np.where(family.valid(ends), ends, np.tile(mode, 2))
    y, counts = np.tile(problem.y, 2), np.tile(counts / 2, 2)
    weights = None if problem.weights is None else np.tile(problem.weights, 2)
    near = Nuisance(scale, s.shape)
    found = family.distribution.estimate(y, family.link.inverse(ends), weights, counts, near)
    moved, s.shape = (found.shape - s.shape)[:, 0] / (1 + s.shape[:, 0]), found.shape
    s.misfit, model.gradient, s.weights = penalised.sum_rows(theta, s.counts, s.shape)
    if problem.has_scale:
        rows = total(family.deviance(y, ends, s.shape, weights), counts) / found.dispersion[:, 0]
        measure_scale(penalised, s, s.penalty(at), rows)
    return moved**2 * s.counts.sum(axis=1)
