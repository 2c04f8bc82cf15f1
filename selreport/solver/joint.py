"""Maximum likelihood for a batch of fits that have several linear predictors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from selreport.arrays import ALL, Array, part, total
from selreport.families.joint import Training
from selreport.families.ordinal import Ordinal
from selreport.families.zero_inflated import ZeroInflated
from selreport.solver.basis import Span, axes_of
from selreport.solver.batch import on_training
from selreport.solver.constant_spread import constant_spread
from selreport.solver.far_rows import far_rows
from selreport.solver.joint_climbs import Climbs, Ends, at_once
from selreport.solver.joint_levels import is_firm
from selreport.solver.joint_problem import JointProblem
from selreport.solver.joint_ramps import Uninflated, inflation_test, is_cut, ramps
from selreport.solver.joint_steps import LONGEST, JointBatch, frame_of
from selreport.solver.problem import NO_FITS, Status, times
from selreport.solver.small import is_small, solve_small
from selreport.solver.undetermined import hold_faintly, least_norm, pin_where_needed
from selreport.solver.warm import refine

PLENTY = 30  # rows for each coefficient, from which only weak inflation leaves a second peak
_BRIEF, _THOROUGH = 1, 4  # the directions in which a search climbs from ramps
_MODEST = 500  # rows in all, beyond which a brief search misses no peak by much if they are plenty
_MANY = 2000  # rows, beyond which more directions would double the time of an uninflated fit
_WEAK = 10.0  # the chi-square for each coefficient of the zero part that a ramp seldom reaches
_RATIO_ERROR = 1e-3  # in eta, which leaves a likelihood ratio near enough to judge by
_NO_INFLATION = -50.0  # in log odds
_CLOSE = 1.0  # the misfit by which the count alone may trail, and still be tried as the best end
_FOLDS = 1e-9  # the tolerance of a fold is below this, and that of a resample above
_FINITE_DF = 100  # of a t, which a climb toward the Gaussian passes long before it ends
_FLOORS = 1, 3, 9, 27  # on a t's df, until one has a maximum: f does if under f / (1 + f) is exact


def solve_joint(
    problem: JointProblem, counts: Array, start: Array | None, span: Span | None, tolerance: float
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Return each fit's theta, log floor, status, rank, whether that is full, and its lead."""
    count, matrix, one_peak = len(counts), problem.matrix, has_one_peak(problem)
    theta, solved = np.empty((count, matrix.width)), np.full(count, not matrix.width)
    # Where there may be several peaks, a start could choose among them by what it has seen.
    # Resamples of plenty of rows seldom have a rival peak, unless they are weakly inflated.
    resampled = tolerance > _FOLDS and (counts > 0).sum(axis=1).min() > PLENTY * matrix.width / 2
    quick = one_peak or (resampled and not _weakly_inflated(problem, counts, start, span))
    effort = 0 if quick else _THOROUGH
    layout, no_floor = problem.by_level if span is None else None, np.zeros((1, 1))
    small = span is None and not layout and is_small(problem, count)
    whole_steps_to = tolerance if small and start is None and count == 1 else None
    if (
        start is not None
        and quick
        and matrix.width
        and (not layout or is_firm(problem, layout, start[:1], counts[:1]))
    ):
        if small:
            theta, solved = solve_small(problem, counts, start, no_floor, tolerance)
        else:
            theta, solved = refine(problem, counts, start, no_floor, axes_of(span), tolerance)
    status, lost, floor = np.zeros(count, dtype=np.int8), np.zeros(count), np.zeros((count, 1))
    rank = np.full(count, matrix.width) if span is None else span.live.sum(axis=1)
    rest, lead = np.flatnonzero(~solved), np.full(count, np.inf)
    for least in _FLOORS if problem.joint.has_floor else _FLOORS[:1]:
        floor[rest] = np.log(least)
        for piece in at_once(problem, len(rest)):
            i = rest[piece]
            given = counts[i], floor[i], part(span, i), effort, whole_steps_to
            theta[i], status[i], lost[i], lead[i] = _solve_cold(problem, *given)
        rest = rest[status[rest] == Status.FAILED]
    return theta, floor, status, rank - lost, lost == 0, lead


def _has_ramps(problem: JointProblem) -> bool:
    inflated = isinstance(problem.joint, ZeroInflated) and problem.matrix.parts[-1].stored
    return bool(inflated) and not problem.is_start


def _weakly_inflated(
    problem: JointProblem, counts: Array, start: Array | None, span: Span | None
) -> bool:
    """Say whether the fit to all rows leaves a zero part room for other peaks in resamples."""
    if start is None or not _has_ramps(problem):
        return _has_ramps(problem)
    axes, at = axes_of(span), problem.matrix.slices[-1]
    start = start if axes is None else np.broadcast_to(start, (len(axes), start.shape[1]))
    width = at.stop - at.start if axes is None else (axes[:, at] ** 2).sum(axis=(1, 2))
    typical = counts.mean(axis=0, keepdims=True).repeat(len(start), axis=0)
    weak = inflation_test(problem, start, typical, axes, None) < _WEAK * width
    if weak.any():  # as in a cold fit, the likelihood ratio may show it to be strong after all
        alone, none = Uninflated.of(problem), np.zeros((1, 1))
        plain, solved = refine(alone, typical, start, none, axes, _RATIO_ERROR)
        without, with_it = (
            each.derivatives(theta, typical, none, NO_FITS, with_misfit=True).misfit
            for each, theta in ((alone, plain), (problem, start))
        )
        weak &= ~(solved & (without - with_it > _WEAK * width))
    return bool(weak.any())


def has_one_peak(problem: JointProblem) -> bool:
    """Say whether a climb from any start ends at the same maximum."""
    parts = zip(problem.joint.parts, problem.matrix.parts, strict=True)
    varies = any(each.role == "dispersion" and own.stored for each, own in parts)
    return problem.joint.one_peak and not varies


def _solve_cold(
    problem: JointProblem,
    counts: Array,
    shape: Array,
    span: Span | None,
    effort: int,
    whole_steps_to: float | None = None,
) -> tuple[Array, Array, Array, Array]:
    """Climb from starts made of the training rows alone.

    Returns theta, the status, the rank that those rows leave unknown, and the lead.
    Without an `effort` at other peaks, one start must do. Given a tolerance in `whole_steps_to`,
    a single fit tries those steps first.
    """
    matrix, joint, weights = problem.matrix, problem.joint, counts.astype(float)
    (axes, tied), gram = _tie_thresholds(problem, weights, axes_of(span)), matrix.gram(weights)
    pinned, inverse, null, doubtful = pin_where_needed(gram, axes)
    rows, offset = weights.sum(axis=1), 0 if problem.offset is None else problem.offset
    own, layout = weights * matrix.metric[0, 0], problem.by_level if span is None else None

    def fitted(eta: list[Array], some: Array | slice = slice(None)) -> Array:
        eta = [each if len(each) == 1 else each[some] for each in eta]
        return times(inverse[some], matrix.regress([eta[0] - offset, *eta[1:]], weights[some]))

    def regress(values: Array) -> Array:
        first, at = matrix.parts[0], matrix.slices[0]
        moments = first.project(on_training(values - offset, own))
        return first.predictor(times(inverse[:, at, at], moments)) + offset

    def average(values: Array) -> Array:
        return (total(np.atleast_2d(values * 1.0), weights) / rows)[:, None]

    training = Training(average, regress, np.exp(shape))
    rough = joint.start(problem.y, problem.weights, training)
    guess = constant_spread(problem, counts, axes) or rough
    start = fitted(guess)
    if whole_steps_to and axes is None and not len(doubtful):
        theta, solved = solve_small(problem, weights, start, shape, whole_steps_to)
        if solved[0]:
            return theta, np.full(1, Status.CONVERGED, np.int8), np.zeros(1), np.full(1, np.inf)
    unit = problem.unit(start, weights)
    size = weights @ np.abs(problem.y * np.log1p(np.abs(problem.y))) * (joint.kind == "discrete")
    separable, longest = problem.separable(counts), np.full(shape.shape, LONGEST)
    lone = np.broadcast_to(matrix.lone & (axes is None), start.shape)
    metric = gram / unit[:, None] / unit[..., None]
    frame = frame_of(gram / rows[:, None, None], axes, pinned) if effort and not layout else None
    common = counts, shape, axes, pinned, metric, shape, rows, size + rows, separable
    batch = JointBatch(*common, unit, longest, lone, frame)

    climbs = Climbs(problem, layout, batch)
    theta, status, misfit = climbs.begin(start)

    def starts_at(i: Array, others: list[list[Array]]) -> list[tuple[Array, Array]]:
        return [(i, fitted(each, i)) for each in others if len(i)]

    def try_again(starts: list[tuple[Array, Array]], from_ramps: bool = False) -> Ends:
        fits, theta = map(np.concatenate, zip(*starts, strict=True))
        return climbs.again(fits, theta, from_ramps)

    def without_inflation(i: Array, others: list[list[Array]]) -> tuple[Array, Array]:
        """Climb from no inflation and any `others`; return the former's theta and misfit."""
        plain = fitted([*guess[:-1], np.full((1, 1), _NO_INFLATION)], i)
        found = np.full(len(i), np.inf)
        if not (others or layout):
            near, _, found = Climbs(Uninflated.of(problem), None, batch[i]).begin(plain)
            plain = np.where(np.isfinite(found)[:, None], near, plain)
        if len(j := np.flatnonzero(np.isinf(found) | (found < misfit[i] + _CLOSE))):
            ends = try_again([*starts_at(i, others), (i[j], plain[j])])
            plain[j], found[j] = ends.theta[-len(j) :], ends.misfit[-len(j) :]
        return plain, found

    def try_ramps(i: Array, others: list[list[Array]], brief: bool) -> None:
        own, at = matrix.parts[-1], matrix.slices[-1]
        plain, plain_misfit = without_inflation(i, others)
        lead = (plain_misfit - misfit[i]) / 2
        # Wald's test can call weak what the likelihood ratio shows to be strong.
        hopeful = (frail[i] & (not brief)) | (2 * lead < _WEAK * zero_width[i])
        if not (sound := np.isfinite(lead) & hopeful).any():
            return
        i, starts = i[sound], []
        most = np.where(brief & (rows[i] > _MANY), _BRIEF, effort)
        given = weights[i], plain[sound], inverse[i, at, at], lead[sound], most, brief
        for some, zero in ramps(problem, layout, *given, is_cut(problem, theta[i], counts[i])):
            near = start[j := i[some]]
            near[:, at] = times(inverse[j, at, at], own.project(on_training(zero, weights[j])))
            starts.append((j, near))
        if starts:
            try_again(starts, from_ramps=True)

    def without_far_rows() -> Iterator[tuple[Array, Array]]:
        """Yield starts for the peak where a t takes a mistyped predictor's row for an outlier."""
        for i, far in far_rows(matrix.parts[0].stored, weights):
            near, ended, *_ = _solve_cold(problem, counts[i] * ~far, shape[i], part(span, i), 0)
            near[:, matrix.slices[-1]] = shape[i] + np.log(2)  # light tails would pull it back
            if (sound := ended < Status.NOT_CONVERGED).any():
                yield i[sound], near[sound]

    if effort:
        # Each part's width is what the training rows determine, as in a fit to them alone.
        shares = np.einsum("bij,bji->bi", inverse, gram)
        width, zero_width = (shares[:, at].sum(axis=1).round() for at in (ALL, matrix.slices[-1]))
        frail = (rows < PLENTY * width) | (status != Status.CONVERGED)
        unsure = frail.copy()
        has_ramps = _has_ramps(problem)
        if has_ramps and len(i := np.flatnonzero(~unsure)):
            wald = inflation_test(problem, theta[i], weights[i], part(axes, i), pinned[i])
            unsure[i] = wald < _WEAK * zero_width[i]
        others = joint.restarts(guess, problem.y, training)
        brief = rows > np.maximum(PLENTY * width, _MODEST)
        # A ramp finds nearly all that the family's own starts would.
        first = np.isinf(misfit) & brief if has_ramps else unsure
        further = starts_at(np.flatnonzero(first), others)
        if joint.has("shape") and matrix.parts[0].stored:
            further += without_far_rows()
        if guess is not rough:
            further += starts_at(np.arange(len(counts)), [rough])
        if further:  # in one batch, as a turn of a few fits costs nearly that of many
            try_again(further)
        if has_ramps and len(i := np.flatnonzero(unsure & brief)):
            try_ramps(i, [], brief=True)
        if has_ramps and len(i := np.flatnonzero(unsure & ~brief)):
            try_ramps(i, others, brief=False)
    lost, lead = pinned.sum(axis=1), climbs.lead()
    if len(doubtful):
        given = null, counts[doubtful], gram[doubtful], part(span, doubtful)
        theta[doubtful] = least_norm(problem, theta[doubtful], *given)
        along = enumerate(matrix.predictors(null.sum(axis=2)))
        faint = [hold_faintly(each, weights[doubtful] * matrix.metric[j, j]) for j, each in along]
        for i in doubtful[np.any(faint, axis=0), None]:
            alone = counts[i], shape[i], part(span, i), gram[i], effort
            theta[i], status[i], lost[i], lead[i] = _in_own_basis(problem, *alone)
    if joint.has("shape"):  # only a t's df can diverge; a level of a vast scale merely looks flat
        finite = theta[:, matrix.slices[-1].start] < np.log(_FINITE_DF)
        status[finite & (status == Status.SEPARATED)] = Status.CONVERGED
    status[tied & (status == Status.CONVERGED)] = Status.SEPARATED
    theta[status == Status.FAILED] = np.nan
    return theta, status, lost, lead


def _in_own_basis(
    problem: JointProblem,
    counts: Array,
    shape: Array,
    span: Span | None,
    gram: Array,
    effort: int,
) -> tuple[Array, Array, Array, Array]:
    """Solve one fit on columns that are orthogonal over its own training rows."""
    axes = np.eye(problem.matrix.width) if span is None else span.axes[0][:, span.live[0]]
    matrix, back, null = problem.matrix.on_own_rows(counts, axes)
    own = replace(problem, matrix=matrix, factors=())
    theta, status, lost, lead = _solve_cold(own, counts, shape, None, effort)
    theta = theta @ back
    if null.size:
        theta = least_norm(problem, theta, null[None], counts, gram, span)
    return theta, status, lost + null.shape[1], lead


def _tie_thresholds(
    problem: JointProblem, weights: Array, axes: Array | None
) -> tuple[Array | None, Array]:
    """Hold together the thresholds around any level that a training set lacks.

    That is where the maximum lies. Returns the fits' subspaces, and which fits have such ties.
    """
    joint, (count, _), width = problem.joint, weights.shape, problem.matrix.width
    if not isinstance(joint, Ordinal):
        return axes, np.zeros(count, dtype=bool)
    present = weights @ (problem.y[:, None] == joint.values[1:-1]) > 0
    if present.all():
        return axes, np.zeros(count, dtype=bool)
    last = len(joint.values) - 1
    member = np.c_[np.zeros(count), present.cumsum(axis=1)][..., None] == np.arange(last)
    axes = np.tile(np.eye(width), (count, 1, 1)) if axes is None else axes.copy()
    axes[:, :last, :last] = member / np.sqrt(member.sum(axis=1, keepdims=True).clip(1))
    return axes, ~present.all(axis=1)
