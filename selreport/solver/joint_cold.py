"""The safe path for several linear predictors: climbs from the training rows alone."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from selreport.arrays import Array, part
from selreport.families.ordinal import Ordinal
from selreport.solver.basis import Span, axes_of, editable_axes, live_axes
from selreport.solver.batch import PerFit
from selreport.solver.constant_spread import constant_spread
from selreport.solver.joint_climbs import Climbs
from selreport.solver.joint_peaks import seek_peaks
from selreport.solver.joint_problem import JointProblem
from selreport.solver.joint_starts import TrainingSets
from selreport.solver.problem import Status
from selreport.solver.remote_rows import past_remote_rows
from selreport.solver.small import solve_small
from selreport.solver.undetermined import hold_faintly, least_norm

_FINITE_DF = 100  # of a t, which a climb toward the Gaussian passes long before it ends


@dataclass
class Solution(PerFit):
    """Some fits, as in `Fits`. `lost` is the rank that each one's rows leave unknown."""

    theta: Array
    status: Array
    lost: Array
    lead: Array
    searched: Array

    @classmethod
    def at(cls, theta: Array) -> Self:
        """Return fits that are each at the only maximum."""
        zeros = np.zeros(len(theta))
        return cls(theta, zeros.astype(np.int8), zeros, zeros + np.inf, zeros > 0)


def solve_cold(
    problem: JointProblem,
    counts: Array,
    floor: Array,
    span: Span | None,
    search: bool,
    whole_steps_to: float | None = None,
) -> Solution:
    """Climb from one start, and with `search`, from more wherever there may be other peaks.

    Given a tolerance in `whole_steps_to`, a single fit with one peak tries those steps first.
    """
    matrix, layout = problem.matrix, problem.by_level if span is None else None
    axes, tied = _tie_thresholds(problem, counts, axes_of(span))
    sets = TrainingSets(problem, counts, floor, axes)
    guess = constant_spread(problem, counts, axes) or sets.rough
    start = sets.nearest(guess)
    if whole_steps_to and not search and axes is None and not len(sets.singular):
        theta, solved = solve_small(problem, sets.weights, start, floor, whole_steps_to)
        if solved[0]:
            return Solution.at(theta)
    climbs = Climbs(
        problem, layout, sets.batch(start, framed=search and not (layout or problem.has_one_peak))
    )
    theta, status, _ = climbs.begin(start)
    searched = seek_peaks(climbs, sets, guess) if search else np.zeros(len(counts), dtype=bool)
    theta = sets.at_least_norm(theta, span)
    found = Solution(theta, status, sets.pinned.sum(axis=1), climbs.lead(), searched)
    if len(singular := sets.singular):
        along = enumerate(matrix.predictors(sets.null.sum(axis=2)))
        faint = [hold_faintly(each, counts[singular] * matrix.metric[j, j]) for j, each in along]
        for i in singular[np.any(faint, axis=0), None]:
            found[i] = _in_own_basis(
                problem, counts[i], floor[i], part(span, i), sets.gram[i], search
            )

    def again(own: Any, counts: Array, floor: Array) -> tuple[Array, Array]:
        return (end := solve_cold(own, counts, floor, None, search)).theta, end.status

    past_remote_rows(problem, counts, floor, span, (theta, status), again)
    if problem.joint.has("shape"):  # only a t's df can diverge; a vast scale merely looks flat
        finite = theta[:, matrix.slices[-1].start] < np.log(_FINITE_DF)
        status[finite & (status == Status.SEPARATED)] = Status.CONVERGED
    status[tied & (status == Status.CONVERGED)] = Status.SEPARATED
    theta[status == Status.FAILED] = np.nan
    return found


def _in_own_basis(
    problem: JointProblem, counts: Array, floor: Array, span: Span | None, gram: Array, search: bool
) -> Solution:
    """Solve one fit on columns that are orthogonal over its own training rows."""
    own, back, null = problem.on_own_rows(counts, live_axes(span, problem.matrix.width))
    found = solve_cold(own, counts, floor, None, search)
    theta = found.theta @ back
    if null.size:
        theta = least_norm(problem, theta, null[None], counts, gram, span)
    return replace(found, theta=theta, lost=found.lost + null.shape[1])


def _tie_thresholds(
    problem: JointProblem, counts: Array, axes: Array | None
) -> tuple[Array | None, Array]:
    """Hold together the thresholds around any level that a training set lacks.

    That is where the maximum lies. Returns the fits' subspaces, and which fits have such ties.
    """
    joint, (count, _), width = problem.joint, counts.shape, problem.matrix.width
    if not isinstance(joint, Ordinal):
        return axes, np.zeros(count, dtype=bool)
    present = counts @ (1.0 * (problem.y[:, None] == joint.values[1:-1])) > 0
    if present.all():
        return axes, np.zeros(count, dtype=bool)
    last = len(joint.values) - 1
    member = np.c_[np.zeros(count), present.cumsum(axis=1)][..., None] == np.arange(last)
    axes = editable_axes(axes, count, width)
    axes[:, :last, :last] = member / np.sqrt(member.sum(axis=1, keepdims=True).clip(1))
    return axes, ~present.all(axis=1)
