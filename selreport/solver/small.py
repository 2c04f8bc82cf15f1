"""Plain Newton's method, for batches so small that the time goes to NumPy's calls, not their work.

As in `warm.py`, an answer stands only where the maximum is finite and unique.
"""

import numpy as np

from selreport.arrays import Array
from selreport.solver.batch import training_mean
from selreport.solver.inverse import invert, or_nan
from selreport.solver.matrix import DenseMatrix
from selreport.solver.problem import Problem

_MOST_WORK = 2**17  # fits times rows times columns
_MOST_ALONE = 2**21  # for one fit, which has no work to share in the other solvers
_ROW_WORK = 10  # columns, whose products take as long as a row's derivatives
_FREE_STEPS, _MOST_STEPS = 5, 10
_SHRINKAGE = 0.8  # of a squared step, after the free ones; toward infinity they don't shrink
_QUADRATIC = 30  # the error after a step is within this times its square


def is_small(problem: Problem, count: int) -> bool:
    """Say whether so many fits suit `solve_small`: few numbers, one peak, and no edge."""
    matrix, family = problem.matrix, problem.family
    return (
        count * matrix.n * (matrix.width + _ROW_WORK) <= (_MOST_ALONE if count == 1 else _MOST_WORK)
        and type(problem) is Problem
        and type(matrix) is DenseMatrix
        and problem.unitless
        and family.unbounded
        and family.is_concave
    )


def solve_small(
    problem: Problem, counts: Array, start: Array | None, shape: Array, tolerance: float
) -> tuple[Array, Array]:
    """Return what `refine` does. Without a `start`, begin near the training rows' responses."""
    assert isinstance(problem.matrix, DenseMatrix)
    family, y, z, copies = problem.family, problem.y, problem.matrix.columns, counts.astype(float)
    if start is None:
        theta = np.zeros((len(counts), len(z)))
        eta = family.link.link((y + training_mean(problem, counts)) / 2)
    else:
        theta, eta = start, problem.eta(start)
    squared = np.full(len(counts), np.inf)
    for turn in range(_MOST_STEPS):
        score, curvature = family.derivatives(y, eta, shape, problem.weights)
        if start is None and not turn:  # regress the working response, as no theta gives this eta
            score += curvature * (eta - problem.eta(theta))
        weighted = (curvature * copies)[:, None] * z
        hessian = (weighted.reshape(-1, len(y)) @ z.T).reshape(len(counts), len(z), len(z))
        step = or_nan(np.linalg.solve, hessian, ((score * copies) @ z.T)[..., None])[..., 0]
        theta = theta + step
        before, squared = squared, np.square(step).sum(axis=1)
        going = squared > tolerance / _QUADRATIC
        if turn >= _FREE_STEPS:
            going &= squared < _SHRINKAGE * before
        if (turn or start is not None) and not going.any():
            break
        eta = problem.eta(theta)
    unique = invert(hessian)[1] < problem.matrix.condition_limit
    return theta, unique & (squared <= tolerance / _QUADRATIC)
