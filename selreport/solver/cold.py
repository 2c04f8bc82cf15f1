"""The safe path: a fit from starts that are made of its training rows alone.

The starts, the steps and the stopping rule are all unchanged by a change of basis and by anything
in a held-out row. So the result is too, even where no finite or no unique maximum exists.
"""

from functools import partial

import numpy as np

from selreport.arrays import Array, part
from selreport.solver.basis import Span, axes_of, live_axes
from selreport.solver.batch import Batch
from selreport.solver.edge import climb_inside
from selreport.solver.newton import climb
from selreport.solver.peaks import highest_peak
from selreport.solver.problem import Problem
from selreport.solver.remote_rows import past_remote_rows
from selreport.solver.starts import cautious_start, made_feasible
from selreport.solver.undetermined import hold_faintly, least_norm, pin_where_needed


def solve_cold(
    problem: Problem, counts: Array, shape: Array, span: Span | None
) -> tuple[Array, Array, Array, Array]:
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
    status, rank, lead : (B,) arrays
        As in `Fits`.
    """
    axes, gram = axes_of(span), problem.matrix.gram(counts)
    pinned, inverse, null, doubtful = pin_where_needed(gram, axes)
    batch = Batch.of(problem, counts, shape, axes, pinned, gram)
    theta, status, lead = climb_cold(problem, batch, inverse)
    width = problem.matrix.width if span is None else span.live.sum(axis=1)
    rank = width - pinned.sum(axis=1)
    if len(doubtful):
        given = null, counts[doubtful], gram[doubtful], part(span, doubtful)
        theta[doubtful] = least_norm(problem, theta[doubtful], *given)
        along = problem.matrix.predictor(null.sum(axis=2))
        for i in doubtful[hold_faintly(along, counts[doubtful]), None]:
            theta[i], status[i], rank[i], lead[i] = _in_own_basis(
                problem, counts[i], shape[i], part(span, i), gram[i]
            )
    past_remote_rows(problem, counts, shape, span, (theta, status), partial(solve_cold, span=None))
    return theta, status, rank, lead


def climb_cold(problem: Problem, batch: Batch, inverse: Array) -> tuple[Array, Array, Array]:
    """Return each fit's highest peak, its status and its lead, given its Gram matrix's inverse."""
    start = cautious_start(problem, batch.counts, batch.mean, inverse)
    start = made_feasible(problem, batch, start)
    method = climb_inside if problem.family.reaches_edge else climb
    if not problem.family.is_concave:
        return highest_peak(problem, batch, start, method)
    theta, status, _ = method(problem, batch, start)
    return theta, status, np.full(len(theta), np.inf)


def _in_own_basis(
    problem: Problem, counts: Array, shape: Array, span: Span | None, gram: Array
) -> tuple[Array, Array, Array, Array]:
    """Solve one fit on columns that are orthogonal over its own training rows."""
    own, back, null = problem.on_own_rows(counts, live_axes(span, problem.matrix.width))
    theta, status, rank, lead = solve_cold(own, counts, shape, None)
    theta = theta @ back
    if null.size:
        theta = least_norm(problem, theta, null[None], counts, gram, span)
    return theta, status, rank, lead
