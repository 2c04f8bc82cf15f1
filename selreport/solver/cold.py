"""The safe path: a fit from starts that are made of its training rows alone.

The starts, the steps and the stopping rule are all unchanged by a change of basis and by anything
in a held-out row. So the result is too, even where no finite or no unique maximum exists.
"""

import numpy as np

from selreport.arrays import Array, part
from selreport.solver.basis import Span, axes_of
from selreport.solver.batch import Batch
from selreport.solver.edge import climb_inside
from selreport.solver.inverse import SINGULAR, invert
from selreport.solver.newton import climb
from selreport.solver.peaks import highest_peak
from selreport.solver.problem import Problem
from selreport.solver.starts import cautious_start, made_feasible
from selreport.solver.undetermined import least_norm, pin_undetermined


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
    inverse, condition = invert(gram, axes)
    pinned = np.zeros((len(counts), gram.shape[1] if axes is None else axes.shape[2]), dtype=bool)
    doubtful = np.flatnonzero(~(condition < SINGULAR))
    if len(doubtful):
        pinned[doubtful], inverse[doubtful], null = pin_undetermined(
            gram[doubtful], part(axes, doubtful)
        )
    batch = Batch.of(problem, counts, shape, axes, pinned, gram)

    start = made_feasible(problem, batch, cautious_start(problem, counts, batch.mean, inverse))
    method = climb_inside if problem.family.reaches_edge else climb
    if problem.family.is_concave:
        (theta, status, _), lead = method(problem, batch, start), np.full(len(counts), np.inf)
    else:
        theta, status, lead = highest_peak(problem, batch, start, method)
    if len(doubtful):
        theta[doubtful] = least_norm(
            problem, theta[doubtful], null, counts[doubtful], gram[doubtful], part(span, doubtful)
        )
    width = problem.matrix.width if span is None else span.live.sum(axis=1)
    return theta, status, width - pinned.sum(axis=1), lead
