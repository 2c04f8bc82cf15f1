"""Penalty paths for a batch of training sets.

Each path grows from its own training set's null model, so no held-out response can reach it. A
few penalties are solved in turn, and the gaps are then halved, all at once, from starts that
interpolate their ends.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from selreport.arrays import Array, dot, part, pieces
from selreport.solver.batch import training_mean
from selreport.solver.costs import batch_size
from selreport.solver.glm import Fits
from selreport.solver.matrix import DenseMatrix
from selreport.solver.peaks import stands_alone
from selreport.solver.penalised.groups import GroupPenalty
from selreport.solver.penalised.hessians import (
    BATCHED_UP_TO,
    Borders,
    Form,
    RowWeights,
    Squares,
    form_of,
)
from selreport.solver.penalised.homotopy import lasso_by_knots
from selreport.solver.penalised.newton import Newton, Points
from selreport.solver.penalised.refits import AnyPenalty, PathProblem, Refits, free_model
from selreport.solver.penalised.ridge import least_squares_ridge, principal_axes
from selreport.solver.problem import Status

# The default grid, as glmnet has it:
GRID_SIZE = 100
_TALL_RANGE, _WIDE_RANGE = 1e-4, 1e-2  # the last penalty over the first
_LEAST_L1 = 1e-3  # the l1_ratio whose first penalty a ridge path takes
_MARGIN = 1e-9  # on the first penalty, so that rounding lets no column in
_FLAT = 1e-12  # a relative slope that is only rounding

_JUMP = 0.25  # a relative change in a free shape, across which a path may be broken
_NARROW_STRIDE, _WIDE_STRIDE = 16, 4  # between the penalties that are solved in turn
_DISTINCT = 1e-9  # the relative gain in the objective that shows another peak
_PROBES = 12  # penalties at which another peak is looked for
_KNOT_CELLS = 3  # the square matrices that a path holds as it goes from knot to knot
_CELLS = 2**22  # the numbers that the points of the paths in hand may take


def default_alphas(problem: PathProblem, counts: Array, l1_ratio: float) -> Array:
    """Return penalties that fall evenly in the log, from one that leaves next to nothing."""
    refits = Refits.of(problem, counts[None])
    steepest, information, unit = refits.steepest[0], refits.information[0], refits.unit[0]
    if refits.stuck[0] or not steepest > _FLAT * information * unit:
        return np.geomspace(1, _TALL_RANGE, GRID_SIZE)  # every penalty gives the null model
    # A ridge penalty, unlike a lasso's, doesn't carry the units of eta.
    first = steepest * (1 + _MARGIN) / (l1_ratio if l1_ratio >= _LEAST_L1 else _LEAST_L1 * unit)
    ratio = _WIDE_RANGE if counts.sum() < problem.matrix.width - problem.free else _TALL_RANGE
    last = first * ratio
    if l1_ratio < 1:  # go on until the ridge part shrinks by only ten times that ratio
        last = min(last, 10 * ratio * information / (1 - l1_ratio))
    return np.geomspace(first, last, GRID_SIZE)


def solve_path(
    problem: PathProblem,
    counts: Array,
    alphas: Array,
    l1_ratio: float,
    tolerance: float,
    with_df: bool,
) -> Fits:
    """Minimise deviance / (2 sum of weights) + the elastic net penalty.

    Parameters
    ----------
    problem : PathProblem
        On `stored` columns.
    counts : (B, n) array
    alphas : (M,) array
        Positive and falling.
    l1_ratio : float
    tolerance : float
        The root mean square error allowed in eta.
    with_df : bool
        Without it, degrees of freedom that would take another pass over the rows are NaN.

    Returns
    -------
    Fits
        The fits for penalty m are rows m B to m B + B. Their masks are the active sets.
    """
    form, matrix = form_of(problem, problem.free), problem.matrix
    cells = len(alphas) * _cells(form, problem)
    if _by_knots(problem, form, l1_ratio):
        cells = len(alphas) * matrix.width + _KNOT_CELLS * min(matrix.n, matrix.width) ** 2
    size = min(batch_size(matrix.n, 1), _CELLS / cells)
    batches, places = [], []
    for some in pieces(len(counts), size):
        refits = Refits.of(problem, counts[some])
        for splits, fits in _paths(Newton(refits, form, tolerance), alphas, l1_ratio, with_df):
            batches.append(fits)
            places.append(np.arange(len(alphas))[:, None] * len(counts) + some.start + splits)
    fits = Fits.join(batches)
    if len(batches) > 1:
        fits = fits[np.concatenate(places, axis=None).argsort()]
    masks = fits.theta != 0
    masks[:, 0] |= problem.basis.intercept
    return replace(fits, masks=masks)


def _cells(form: Form, problem: PathProblem) -> int:
    """Return the numbers that one point of a path takes."""
    head = form.matrix.head if isinstance(form, Borders) else form.matrix
    return form.cells + (8 + bool(problem.groups) * head.width) * form.matrix.width


def _by_knots(problem: PathProblem, form: Form, l1_ratio: float) -> bool:
    """Say whether it is a least-squares lasso, with no factor so large as to be stored apart."""
    lasso = l1_ratio == 1 and not problem.groups
    return lasso and problem.is_quadratic and not isinstance(form, Borders)


def _paths(
    newton: Newton, alphas: Array, l1_ratio: float, with_df: bool
) -> Iterator[tuple[Array, Fits]]:
    """Yield some of the training sets, and their paths."""
    refits, form = newton.refits, newton.form
    if len(splits := np.flatnonzero(refits.stuck)):
        yield splits, refits.null[np.tile(splits, len(alphas))]
    splits = np.flatnonzero(~refits.stuck)
    if _by_knots(refits.problem, form, l1_ratio) and len(splits):
        theta, solved = lasso_by_knots(newton, splits, alphas)
        if solved.any():
            null = refits.null[np.tile(splits[solved], len(alphas))]
            theta = (theta if solved.all() else theta[:, solved]).reshape(len(null), -1)
            df = null.df + np.count_nonzero(theta[:, form.free :], axis=1)
            yield splits[solved], replace(null, theta=theta, df=df)
        splits = splits[~solved]
    if l1_ratio == 0 and refits.problem.is_quadratic and isinstance(form.matrix, DenseMatrix):
        for split in splits.tolist():
            theta, df = least_squares_ridge(refits, split, alphas)
            null = refits.null[np.full(len(alphas), split)]
            yield np.array([split]), replace(null, theta=theta, df=df)
    elif l1_ratio == 0 and isinstance(form, RowWeights):
        for split in splits.tolist():
            yield np.array([split]), _wide_ridge(refits, split, alphas, newton.tolerance)
    elif len(splits):
        fits = _follow(newton, newton.start()[splits], splits, alphas, l1_ratio, with_df)
        if not refits.problem.family.is_concave and isinstance(form, Squares):
            _climb_back(newton, fits, splits, alphas, l1_ratio, with_df)
        yield splits, fits


def _climb_back(
    newton: Newton, fits: Fits, splits: Array, alphas: Array, l1_ratio: float, with_df: bool
) -> None:
    """Follow paths back from the highest unpenalised peak too, and keep the better fits in place.

    Where the likelihood is not concave, the path from the null model can stay on a lower peak.
    """
    refits, problem = newton.refits, newton.refits.problem
    counts, ends = refits.counts[splits], fits[-len(splits) :]
    mean = training_mean(problem, counts)
    alone = stands_alone(problem, counts, ends.theta, ends.shape, mean, None, ~refits.live[splits])
    if not len(
        some := np.flatnonzero(~alone & (counts.astype(bool).sum(1) > problem.matrix.width))
    ):
        return
    peaks = free_model(replace(problem, free=problem.matrix.width), counts[some])[0]
    some, peaks = some[peaks.usable], peaks[peaks.usable]
    every = np.arange(len(alphas))[::-1]
    for members in every[:: 1 + len(alphas) // _PROBES], every:  # most paths fail the first test
        if not len(some):
            return
        start = newton.resting(peaks, splits[some])
        new = _follow(newton, start, splits[some], alphas[members], l1_ratio, with_df)
        places, split = (
            (members[:, None] * len(splits) + some).ravel(),
            np.tile(splits[some], len(members)),
        )
        old, penalty = (
            fits[places],
            refits.penalty(split, alphas[members].repeat(len(some)), l1_ratio),
        )
        before, after = (
            newton.misfit(x.theta, old.shape, split) / 2 + penalty.value(x.theta)
            for x in (old, new)
        )
        better = new.usable & (~old.usable | (after < before - _DISTINCT * np.abs(before)))
        fits[places[better]] = new[better]
        gained = better.reshape(len(members), -1).any(axis=0)
        some, peaks = some[gained], peaks[gained]


def _wide_ridge(refits: Refits, split: int, alphas: Array, tolerance: float) -> Fits:
    """Solve one path on its principal axes, where the penalty is the same for each."""
    problem, counts = refits.problem, refits.counts[split]
    matrix, basis, rows = problem.matrix, problem.basis, counts.nonzero()[0]
    free = np.eye(problem.free, matrix.width)[refits.live[split, : problem.free]]
    directions = np.vstack([free, principal_axes(refits, split).directions])
    width = len(directions)
    rotated = PathProblem(
        replace(basis, centre=np.zeros(width), scale=np.ones(width)),
        DenseMatrix(matrix.predictor(directions, rows)),
        problem.family,
        problem.y[rows],
        part(problem.offset, rows),
        part(problem.weights, rows),
        len(free),
    )
    spread = 1.0 * (np.arange(width)[None] >= len(free))
    alone = replace(Refits.of(rotated, counts[None, rows]), spread=spread)
    newton = Newton(alone, form_of(rotated, len(free)), tolerance)
    fits = _follow(newton, newton.start(), np.zeros(1, np.intp), alphas, 0)
    return replace(fits, theta=fits.theta @ directions)


def _follow(
    newton: Newton,
    last: Points,
    splits: Array,
    alphas: Array,
    l1_ratio: float,
    with_df: bool = True,
) -> Fits:
    """Solve the paths of some training sets from given points, in stretches that fit in memory."""
    parts = []
    by_rank = l1_ratio == 1 and not newton.refits.problem.groups
    pairs = zip(splits, last.hessian, strict=True)
    independent = np.array([by_rank and _independent(newton, *each) for each in pairs])
    for stretch in pieces(
        len(alphas), max(_CELLS / (len(splits) * _cells(newton.form, newton.refits.problem)), 3)
    ):
        points = _stretch(newton, last, splits, alphas[stretch], l1_ratio)
        last = points[np.arange(-len(splits), 0)]
        length = stretch.stop - stretch.start
        split = np.tile(splits, length)
        df = np.full(len(split), np.nan)
        if with_df or by_rank:
            penalty = newton.refits.penalty(split, alphas[stretch].repeat(len(splits)), l1_ratio)
            df = _df(newton, points, split, penalty, np.tile(independent, length), l1_ratio)
        np.maximum(points.status, newton.refits.null.status[split], out=points.status)
        parts.append(points.fits(slice(None), df))
    return Fits.join(parts)


def _stretch(newton: Newton, last: Points, splits: Array, alphas: Array, l1_ratio: float) -> Points:
    """Solve some penalties, given the points at a larger one."""
    count = len(splits)
    points = last[np.tile(np.arange(count), len(alphas))]

    def cells(members: Array) -> Array:
        return (members[:, None] * count + np.arange(count)).ravel()

    def solve(members: Array, start: Points) -> None:
        split = np.tile(splits, len(members))
        penalty = newton.refits.penalty(split, alphas[members].repeat(count), l1_ratio)
        newton.solve(start, split, penalty)
        points[cells(members)] = start

    stride = _NARROW_STRIDE if newton.form.matrix.width <= BATCHED_UP_TO else _WIDE_STRIDE
    known = np.union1d(np.arange(0, len(alphas), stride), len(alphas) - 1)
    for before, member in zip(np.r_[0, known], known, strict=False):
        solve(np.array([member]), points[cells(np.array([before]))])
    while len(gaps := np.flatnonzero(np.diff(known) > 1)):
        above, below = known[gaps], known[gaps + 1]
        middle = (above + below) // 2
        share = (alphas[above] - alphas[middle]) / (alphas[above] - alphas[below])
        ends = points[cells(above)], points[cells(below)]
        unit = np.tile(newton.refits.unit[splits], len(gaps))
        solve(middle, _between(*ends, share.repeat(count), unit))
        known = np.union1d(known, middle)
    return points


def _between(above: Points, below: Points, share: Array, unit: Array) -> Points:
    """Move the points `above` a share of the way to those `below`."""
    # A free shape can jump along a path; then the branch that comes from above is followed.
    smooth = np.abs(below.shape - above.shape)[:, 0] <= _JUMP * above.shape[:, 0]
    share = share * (smooth & (below.status == Status.CONVERGED))
    squared = np.abs(dot(below.theta - above.theta, below.gradient - above.gradient))
    error = share * (1 - share) * squared / (above.curvature * unit**2)
    for name in vars(above).keys() - {"status"}:
        values, change = getattr(above, name), getattr(below, name)
        change -= values
        change.T[...] *= share
        values += change
    above.drift += error
    above.miss += error + (above.status != Status.CONVERGED)
    return above


def _independent(newton: Newton, split: int, hessian: Array) -> bool:
    """Say whether a training set's columns, and so all its active sets, are of full rank."""
    columns = np.flatnonzero(newton.refits.live[split])
    few = len(columns) <= newton.form.matrix.n and not isinstance(newton.form, RowWeights)
    return few and newton.form.rank(hessian, columns) == len(columns)


def _df(
    newton: Newton,
    points: Points,
    split: Array,
    penalty: AnyPenalty,
    independent: Array,
    l1_ratio: float,
) -> Array:
    """Return the trace of the hat matrix, which for a lasso is the rank of the active set."""
    hessian, refits = points.hessian, newton.refits
    if (l1_ratio < 1 or refits.problem.groups) and not refits.problem.family.is_least_squares:
        hessian = newton.expected(points.theta, points.shape, split)
    if isinstance(penalty, GroupPenalty):
        return penalty.influence(newton.form, hessian, points.theta).shares.sum(axis=1)
    active = (points.theta != 0) | (penalty.live & (penalty.lasso == 0))
    if l1_ratio < 1:
        return newton.form.trace(hessian, active, penalty.ridge * (refits.spread[split] > 0))
    df = active.sum(axis=1, dtype=float)
    for i in np.flatnonzero(~independent):
        df[i] = newton.form.rank(hessian[i], active[i].nonzero()[0])
    return df
