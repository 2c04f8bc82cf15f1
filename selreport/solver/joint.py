"""Maximum likelihood for a batch of fits that have several linear predictors."""

import numpy as np

from selreport.arrays import Array, part
from selreport.solver.basis import Span, axes_of
from selreport.solver.joint_climbs import at_once
from selreport.solver.joint_cold import Solution, solve_cold
from selreport.solver.joint_levels import is_firm
from selreport.solver.joint_problem import JointProblem
from selreport.solver.problem import Status
from selreport.solver.small import is_small, solve_small
from selreport.solver.warm import refine

_FLOORS = 1, 3, 9, 27  # on a t's df, until one has a maximum: f does if under f / (1 + f) is exact


def solve_joint(
    problem: JointProblem,
    counts: Array,
    start: Array | None,
    span: Span | None,
    search: Array,
    tolerance: float,
) -> tuple[Solution, Array]:
    """Return the fits, and the log of the floor on each one's shape.

    Those that `search` marks ignore `start`, and look for other peaks where they have reason to.
    """
    count, width = len(counts), problem.matrix.width
    found, solved = Solution.at(np.empty((count, width))), np.full(count, not width)
    layout, floor = problem.by_level if span is None else None, np.zeros((count, 1))
    small = span is None and not layout and is_small(problem, count)
    whole_steps_to = tolerance if small and start is None and count == 1 else None
    if (
        start is not None
        and width
        and len(i := np.flatnonzero(~search))
        and (not layout or is_firm(problem, layout, start[:1], counts[:1]))
    ):
        given = problem, counts[i], start if len(start) == 1 else start[i], floor[:1]
        found.theta[i], solved[i] = (
            solve_small(*given, tolerance)
            if small
            else refine(*given, axes_of(part(span, i)), tolerance)
        )
    for searching in False, True:
        rest = np.flatnonzero(~solved & (search == searching))
        for least in _FLOORS if problem.joint.has_floor else _FLOORS[:1]:
            floor[rest] = np.log(least)
            for i in (rest[piece] for piece in at_once(problem, len(rest))):
                own = counts[i], floor[i], part(span, i)
                found[i] = solve_cold(problem, *own, searching, whole_steps_to)
            rest = rest[found.status[rest] == Status.FAILED]
    return found, floor
