"""Plain Newton steps, for batches so small that the time goes to NumPy's calls, not their work.

A first fit takes them too, as they spare it the objective and the set-up of the safe steps.

As in `warm.py`, an answer stands only where the maximum is finite and unique.
"""

import numpy as np

from selreport.arrays import Array, Rows
from selreport.solver.batch import training_mean
from selreport.solver.inverse import invert, solve
from selreport.solver.iteration import WarmSteps, iterate
from selreport.solver.joint_problem import JointProblem
from selreport.solver.matrix import DenseMatrix
from selreport.solver.problem import Problem, Status

_MOST_WORK = 2**17  # fits times rows times columns
_MOST_ALONE = 2**21  # for one fit, which has no work to share in the other solvers
_ROW_WORK = 10  # columns, whose products take as long as a row's derivatives
_FREE_STEPS, _MOST_STEPS = 5, 10
_SHRINKAGE = 0.8  # of a squared step, after the free ones; toward infinity they don't shrink
_QUADRATIC = 30  # the error after a step is within this times its square


def is_small(problem: Problem, count: int, is_first: bool = False) -> bool:
    """Say whether so many fits suit `solve_small`: few numbers, one peak, and no edge.

    A first fit suits it at any size, unless a rare level makes it likely that the steps are wasted.
    """
    matrix, family = problem.matrix, problem.family
    work = count * matrix.n * (matrix.width + _ROW_WORK)
    few = work <= (_MOST_ALONE if count == 1 else _MOST_WORK)
    if isinstance(problem, JointProblem):
        return few and bool(problem.matrix.products) and problem.joint.is_concave
    few &= type(matrix) is DenseMatrix
    return (
        type(problem) is Problem
        and (few or (is_first and problem.rare_levels is None))
        and problem.unitless
        and family.unbounded
        and family.is_concave
    )


def solve_small(
    problem: Problem, counts: Array, start: Array | None, shape: Array, tolerance: float
) -> tuple[Array, Array]:
    """Return what `refine` does. Without a `start`, begin near the training rows' responses."""
    counts = counts.astype(float)
    if start is None:
        start = _first_step(problem, counts, shape)
    steps = _Plain(problem, counts, start, shape, None, tolerance)
    theta, status, hessian = iterate(steps, _MOST_STEPS)
    unique = invert(hessian)[1] < problem.matrix.condition_limit
    return theta, unique & (status == Status.CONVERGED)


def _first_step(problem: Problem, counts: Array, shape: Array) -> Array:
    """Regress the working response at means that are halfway to the responses."""
    family, matrix, y = problem.family, problem.matrix, problem.y
    eta = family.link.link((y + training_mean(problem, counts)) / 2)
    score, curvature = family.derivatives(y, eta, shape, problem.weights)
    score += curvature * (eta if problem.offset is None else eta - problem.offset)
    return solve(matrix.gram(curvature * counts), matrix.project(score * counts))


class _Plain(WarmSteps):
    """Whole steps, each by a Hessian of its own."""

    squared: Array | float = np.inf

    def aim(self, turn: int) -> tuple[Array, float]:
        """Find the steps, and return the error in eta that they should leave."""
        _, gradient, self.hessian = self.problem.derivatives(self.theta, self.counts, self.shape)
        self.step = solve(self.hessian, gradient)
        before, self.squared = self.squared, np.square(self.step).sum(axis=1)
        error = _QUADRATIC * self.squared
        if turn >= _FREE_STEPS:
            error[self.squared > _SHRINKAGE * before] = np.nan
        return error, self.tolerance

    def finish(self, some: Rows, status: Array) -> tuple[Array, ...]:
        """Return theta, the status and the Hessian."""
        return (self.theta + self.step)[some], status, self.hessian[some]
