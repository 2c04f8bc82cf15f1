"""Maximum likelihood for a batch of GLMs that share a design."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from selreport.arrays import Array, part, pieces
from selreport.families import Nuisance
from selreport.solver.active_set import refine_within_edges
from selreport.solver.basis import Span, axes_of
from selreport.solver.batch import PerFit, training_mean
from selreport.solver.cold import solve_cold
from selreport.solver.costs import batch_size, shapes_at_once
from selreport.solver.edge import held_at_zero
from selreport.solver.joint import solve_joint
from selreport.solver.joint_problem import JointProblem
from selreport.solver.peaks import stands_alone
from selreport.solver.problem import Problem, Status
from selreport.solver.set_aside import refine_apart
from selreport.solver.small import is_small, solve_small
from selreport.solver.starts import own_start
from selreport.solver.undetermined import pin_where_needed
from selreport.solver.warm import approach

TIGHT = 1e-10  # the error allowed in eta, where predictions are shown
AVERAGED = 1e-7  # and where only a mean over hundreds of refits is
_MOST_ROUNDS = 200
_SHAPE_SLACK = 30  # the relative error allowed in a shape, in tolerances of eta
_SHAPE_ROUNDING = 1e-9  # and the absolute error, as a shape may be zero
_REACH = 0.004  # of a secant step, relative to the shape: it keeps a Tweedie power from 1 and 2


@dataclass(frozen=True)
class Fits(PerFit):
    """A batch of R fits.

    Attributes
    ----------
    theta : (R, r) array
        Coefficients of the problem's matrix.
    dispersion, shape : (R, 1) arrays
        A free dispersion is 1 until `with_nuisance` has estimated it, as most refits need none.
    status : (R,) array of `Status`
    df : (R,) array
        Effective degrees of freedom on the training rows.
    complete : (R,) array of bool
        True where the training rows are known to determine every coefficient.
    masks : (R, p) array of bool, or None
        The design columns that each fit uses, if not all.
    lead : (R,) array
        The deviance by which the next peak that was found falls short; by default infinite.
    searched : (R,) array of bool
        True where a fit of several linear predictors had reason to seek other peaks.
    """

    theta: Array
    dispersion: Array
    shape: Array
    status: Array
    df: Array
    complete: Array
    masks: Array | None = None
    lead: Array = field(default_factory=lambda: np.empty(0), kw_only=True)
    searched: Array = field(default_factory=lambda: np.empty(0), kw_only=True)

    def __post_init__(self) -> None:
        for name, default in ("lead", np.inf), ("searched", False):
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.full(len(self), default))

    def __len__(self) -> int:
        return len(self.theta)

    @property
    def usable(self) -> Array:
        """Which fits may be used to predict."""
        return self.status < Status.NOT_CONVERGED

    @property
    def nuisance(self) -> Nuisance:
        """The dispersion and shape."""
        return Nuisance(self.dispersion, self.shape)


def solve(
    problem: Problem,
    counts: Array,
    start: Fits | None = None,
    span: Span | None = None,
    tolerance: float = TIGHT,
) -> Fits:
    """Fit the mean, and any free shape, to each row of `counts`.

    Parameters
    ----------
    problem : Problem
    counts : (B, n) array
        B should not exceed `batch_size`.
    start : Fits, optional
        One fit, or B of them, near the solutions and inside `span`. It saves time and changes no
        result.
    span : Span, optional
        The columns that each fit may use.
    tolerance : float
        The root mean square error allowed in eta.
    """
    if isinstance(problem, JointProblem):  # whose dispersion and shape are in theta
        return _solve_joint(problem, counts, start, span, tolerance)
    distribution = problem.family.distribution
    # Where there may be several peaks, a start could choose among them by what it has seen.
    if start is not None and not (problem.family.is_concave and _is_a_guide(problem, start)):
        start = None
    shape = np.full((1, 1), distribution.initial_shape, float) if start is None else start.shape
    is_refit, near = start is not None, None if start is None else start.theta
    shared = span is None and steps_shape(problem) and problem.rare_levels is None  # one Hessian
    if near is not None and len(near) == 1 < len(counts) and shared:
        near, shape = approach(problem, counts, near, shape)
    fits = _solve_mean(problem, counts, near, shape, span, tolerance, is_refit)
    if "shape" not in distribution.free:
        return fits

    def solve_mean(some: Array, _: Array) -> None:
        theta, shape = fits.theta[some], fits.shape[some]
        own = part(span, some)
        again = _solve_mean(problem, counts[some], theta, shape, own, tolerance, is_refit)
        fits.theta[some], fits.status[some] = again.theta, again.status
        fits.lead[some] = again.lead

    if start is not None:
        fits.dispersion[:] = start.dispersion
    alternate(problem, fits, counts, np.arange(len(counts)), solve_mean, tolerance)
    return fits


def alternate(
    problem: Problem,
    fits: Fits,
    counts: Array,
    split: Array,
    solve_mean: Callable[[Array, Array], None],
    tolerance: float,
) -> None:
    """Take turns at the shape and the mean, in place, until the shape stays still.

    `split` gives each fit's row of `counts`. `solve_mean` gets the positions of some fits and the
    changes in their shapes, and updates their theta and status.
    """
    going = np.flatnonzero(fits.usable)
    last_shape, last_change = np.full((2, *fits.shape.shape), np.nan)
    for _ in range(_MOST_ROUNDS):
        slack = _SHAPE_SLACK * tolerance * fits.shape + _SHAPE_ROUNDING
        shape = fits.shape[going]
        for i in (going[piece] for piece in pieces(len(going), batch_size(problem.matrix.n, 1))):
            found = with_nuisance(problem, fits[i], counts[split[i]], slack[i])
            fits.dispersion[i], fits.shape[i] = found.dispersion, found.shape
        change = fits.shape[going] - shape
        moved = np.abs(change) > slack[going]
        # The two are nearly orthogonal, but not under a penalty, where turns alone are slow.
        slope = (change - last_change[going]) / (shape - last_shape[going])
        secant = np.where(moved & (slope < 0), -change / slope - change, 0)
        reach = _REACH * fits.shape[going]
        fits.shape[going] += np.clip(secant, -reach, reach)
        last_shape[going], last_change[going] = shape, change
        if not len(going := going[moved[:, 0]]):
            break
        solve_mean(going, change[moved])
        going = going[fits.usable[going]]
    fits.status[going] = Status.NOT_CONVERGED


def solve_all(
    problem: Problem,
    counts: Array,
    start: Fits | None,
    split: Array | None = None,
    masks: Array | None = None,
    tolerance: float = TIGHT,
) -> Fits:
    """Solve any number of fits, a batch at a time.

    Parameters
    ----------
    problem : Problem
    counts : (B, n) array
    start : Fits or None
        One fit or R, each using no column outside its mask.
    split : (R,) array, optional
        The row of `counts` for each fit; by default there is a fit for each.
    masks : (R, p) array of bool, optional
        The design columns of each fit.
    tolerance : float
    """
    batches = []
    count = len(counts if split is None else split)
    for piece in pieces(count, batch_size(problem.matrix.n, problem.matrix.width)):
        span = None
        if masks is not None:  # neighbours often share a mask, and so its subspace
            fresh = np.r_[True, (masks[piece][1:] != masks[piece][:-1]).any(axis=1)]
            span = problem.basis.span(masks[piece][fresh])[fresh.cumsum() - 1]
        near = start if start is None or len(start) == 1 else start[piece]
        fits = solve(
            problem, counts[piece if split is None else split[piece]], near, span, tolerance
        )
        batches.append(replace(fits, masks=part(masks, piece)))
    return Fits.join(batches)


def with_nuisance(problem: Problem, fits: Fits, counts: Array, slack: Array | None = None) -> Fits:
    """Return the fits with the dispersion and shape that maximise the likelihood given the mean.

    A shape that moves by more than its (R, 1) `slack` may be at a lower peak.
    """
    family = problem.family
    if not family.distribution.free:
        return fits
    dispersion, shape = fits.dispersion.copy(), fits.shape.copy()
    usable = np.flatnonzero(fits.status < Status.FAILED)
    for piece in pieces(len(usable), shapes_at_once(len(problem.y))):
        some = usable[piece]
        eta, own = problem.eta(fits.theta[some]), counts[some]
        if (held := held_at_zero(problem, eta, own, shape[some])) is not None:
            own = own * ~held
        mu = family.link.inverse(eta)
        known = (
            None
            if (dispersion[some] == 1).all() and len(family.distribution.free) > 1
            else (Nuisance(dispersion[some], shape[some]))
        )
        allowed = np.inf if slack is None else slack[some]
        found = family.distribution.estimate(problem.y, mu, problem.weights, own, known, allowed)
        dispersion[some], shape[some] = found.dispersion, found.shape
    return replace(fits, dispersion=dispersion, shape=shape)


def steps_shape(problem: Problem) -> bool:
    """Say whether there is a free shape to which cheap steps can bring the refits nearer."""
    distribution = problem.family.distribution
    return distribution.steps_shape and "shape" in distribution.free and problem.unitless


def _solve_joint(
    problem: JointProblem, counts: Array, start: Fits | None, span: Span | None, tolerance: float
) -> Fits:
    near = start.theta if start and (start.status == Status.CONVERGED).any() else None
    # Among several peaks, a start could choose by what it has seen. So it is used only if its fit
    # had no reason to seek another, and where peaks are common, only for a resample.
    search = np.full(len(counts), not problem.joint.is_concave)
    if start is not None and (tolerance > TIGHT or problem.has_one_peak):
        search &= start.searched
    found, floor = solve_joint(problem, counts, near, span, search, tolerance)
    rank = problem.matrix.width if span is None else span.live.sum(axis=1)
    fits = found.theta, np.ones(floor.shape), floor, found.status, rank - found.lost
    return Fits(*fits, found.lost == 0, lead=found.lead, searched=found.searched)


def _is_a_guide(problem: Problem, start: Fits) -> bool:
    """Say whether some start is finite, or may be so once its rare levels are set aside."""
    worst = Status.CONVERGED if problem.rare_levels is None else Status.SEPARATED
    return bool((start.status <= worst).any())


def _solve_mean(
    problem: Problem,
    counts: Array,
    start: Array | None,
    shape: Array,
    span: Span | None,
    tolerance: float,
    is_refit: bool,
) -> Fits:
    """Try the fast path, and start again cold wherever its answer can't be trusted."""
    count, width = len(counts), problem.matrix.width
    axes, mean, pinned = axes_of(span), np.empty(0), None
    full_rank = np.full(count, width) if span is None else span.live.sum(axis=1)
    status, df = np.zeros(count, dtype=np.int8), full_rank.astype(float)
    may_have_peaks = width > 0 and not problem.family.is_concave
    if may_have_peaks:
        mean = training_mean(problem, counts)
        pinned, inverse = pin_where_needed(problem.matrix.gram(counts), axes)[:2]
        start = own_start(problem.float32, counts, mean, inverse) if start is None else start
    given = problem, counts, cast(Array, start), shape, axes, tolerance
    if width == 0:
        theta, solved = np.zeros((count, 0)), np.ones(count, dtype=bool)
    elif (is_refit or may_have_peaks) and (found := refine_apart(*given)):
        theta, solved, separated, unseen = found
        status[separated], df = Status.SEPARATED, df - unseen
    else:
        theta, solved = _fast_path(*given)
    shape = np.broadcast_to(shape, (count, 1)).copy()
    if may_have_peaks and len(i := np.flatnonzero(solved)):
        at = counts[i], theta[i], shape[i], mean[i], part(axes, i), part(pinned, i)
        solved[i] = stands_alone(problem.float32, *at)
    rest, lead = np.flatnonzero(~solved), np.full(count, np.inf)
    if len(rest):
        theta[rest], status[rest], df[rest], lead[rest] = solve_cold(
            problem, counts[rest], shape[rest], part(span, rest)
        )
    return Fits(theta, np.ones((count, 1)), shape, status, df, df == full_rank, lead=lead)


def _fast_path(
    problem: Problem,
    counts: Array,
    start: Array | None,
    shape: Array,
    axes: Array | None,
    tolerance: float,
) -> tuple[Array, Array]:
    """Return theta by Newton's method without safeguards, and where that is a peak."""
    is_first = start is None and len(counts) == 1
    if axes is None and is_small(problem, len(counts), is_first):
        return solve_small(problem, counts, start, shape, tolerance)
    if start is None:
        if not problem.family.is_least_squares:
            return np.empty((len(counts), problem.matrix.width)), np.zeros(len(counts), dtype=bool)
        start = np.zeros((1, problem.matrix.width))
    return refine_within_edges(problem, counts, start, shape, axes, tolerance)
