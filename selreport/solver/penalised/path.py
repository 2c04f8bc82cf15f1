"""Penalty paths for a batch of training sets.

Each path grows from its own training set's null model, so no held-out response can reach it. A
few penalties are solved in turn, and the gaps are then halved, all at once, from starts that
interpolate their neighbours.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from selreport.arrays import Array, dot, part, pieces
from selreport.solver.costs import batch_size
from selreport.solver.glm import Fits
from selreport.solver.matrix import DenseMatrix
from selreport.solver.penalised.branches import raise_to_highest
from selreport.solver.penalised.groups import GroupPenalty
from selreport.solver.penalised.hessians import Borders, Form, RowWeights, Squares, form_of
from selreport.solver.penalised.homotopy import lasso_by_knots
from selreport.solver.penalised.newton import Newton, Points
from selreport.solver.penalised.refits import PathProblem, Refits
from selreport.solver.penalised.ridge import least_squares_ridge, principal_axes
from selreport.solver.problem import Status

# The default grid, as glmnet has it:
GRID_SIZE = 100
_TALL_RANGE, _WIDE_RANGE = 1e-4, 1e-2  # the last penalty over the first
_LEAST_L1 = 1e-3  # the l1_ratio whose first penalty a ridge path takes
_MARGIN = 1e-9  # on the first penalty, so that rounding lets no column in
_FLAT = 1e-12  # a relative slope that is only rounding

_NODES = 4  # solved penalties, through which a cubic gives the start between two of them
_RIDGE_NODES = 16  # the same for a ridge path's polynomial in the log of the penalty
_MOST_GAIN = 20  # by which either may magnify errors in its nodes: its Lebesgue function
_MOST_MISS = 0.02  # its last terms in eta; beyond that the grid is too coarse for a polynomial
_JUMP = 0.25  # a relative change in a free shape, across which a path may be broken
_STRIDES = 2  # of each path, for which a batch of training sets must leave room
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
    cells = min(len(alphas), _STRIDES * form.stride) * _cells(form, problem)
    if _by_knots(problem, form, l1_ratio):
        cells = len(alphas) * matrix.width + _KNOT_CELLS * min(matrix.n, matrix.width) ** 2
    size = min(batch_size(matrix.n, 1), _CELLS / cells)
    batches, places = [], []
    for some in pieces(len(counts), size):
        refits = Refits.of(problem, counts[some], l1_ratio)
        for splits, fits in _paths(Newton(refits, form, tolerance), alphas, with_df):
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
    """Say whether it is a least-squares lasso with room for a square in its columns or its rows."""
    wide = isinstance(form, RowWeights) and form.matrix.n < form.matrix.width
    lasso = l1_ratio == 1 and problem.is_quadratic and not problem.groups
    return lasso and (wide or isinstance(form, Squares))


def _paths(newton: Newton, alphas: Array, with_df: bool) -> Iterator[tuple[Array, Fits]]:
    """Yield some of the training sets, and their paths."""
    refits, form, l1_ratio = newton.refits, newton.form, newton.refits.l1_ratio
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
        yield splits, _follow(newton, splits, alphas, with_df)


def _wide_ridge(refits: Refits, split: int, alphas: Array, tolerance: float) -> Fits:
    """Solve one path on its principal axes, where the penalty is the same for each."""
    problem, counts = refits.problem, refits.counts[split]
    matrix, basis, rows = problem.matrix, problem.basis, counts.nonzero()[0]
    free = np.eye(problem.free, matrix.width)[refits.live[split, : problem.free]]
    directions = np.vstack([free, principal_axes(refits, split)[1]])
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
    alone = replace(Refits.of(rotated, counts[None, rows], 0), spread=spread)
    newton = Newton(alone, form_of(rotated, len(free)), tolerance)
    fits = _follow(newton, np.zeros(1, np.intp), alphas, with_df=True)
    return replace(fits, theta=fits.theta @ directions)


def _follow(newton: Newton, splits: Array, alphas: Array, with_df: bool) -> Fits:
    """Solve the paths of some training sets, in stretches that fit in memory."""
    parts, refits, last = [], newton.refits, newton.start()[splits]
    by_rank = refits.l1_ratio == 1 and not refits.problem.groups
    pairs = zip(splits, last.hessian, strict=True)
    independent = np.zeros(len(refits.counts), dtype=bool)
    independent[splits] = [by_rank and _independent(newton, *each) for each in pairs]

    def finish(points: Points, split: Array, alpha: Array) -> Fits:
        df = np.full(len(split), np.nan)
        if with_df or independent[split].all():
            df = _df(newton, points, split, alpha, independent[split])
        elif len(i := np.flatnonzero(independent[split])):  # theirs are only a count
            df[i] = _df(newton, points[i], split[i], alpha[i], independent[split[i]])
        np.maximum(points.status, refits.null.status[split], out=points.status)
        return points.fits(df)

    most = _CELLS / _cells(newton.form, refits.problem)
    for stretch in pieces(len(alphas), max(most / len(splits), 3)):
        points = _stretch(newton, last, splits, some := alphas[stretch])
        last = points[np.arange(-len(splits), 0)]
        parts.append(finish(points, np.tile(splits, len(some)), some.repeat(len(splits))))
    fits = Fits.join(parts)
    if not refits.problem.family.is_concave:
        moved = raise_to_highest(newton, fits, splits, alphas)
        for i in (moved[piece] for piece in pieces(len(moved), most)):
            split, alpha = splits[i % len(splits)], alphas[i // len(splits)]
            newton.solve(points := newton.at(fits[i], split), split, refits.penalty(split, alpha))
            fits[i] = finish(points, split, alpha)
    return fits


def _stretch(newton: Newton, last: Points, splits: Array, alphas: Array) -> Points:
    """Solve some penalties, given the points at a larger one."""
    count, smooth = len(splits), _is_smooth(newton.refits.problem)
    points = last[np.tile(np.arange(count), len(alphas))]

    def cells(members: Array) -> Array:
        return (members[:, None] * count + np.arange(count)).ravel()

    def solve(members: Array, start: Points, method: Callable[..., None] = newton.solve) -> None:
        split = np.tile(splits, len(members))
        method(start, split, newton.refits.penalty(split, alphas[members].repeat(count)))
        points[cells(members)] = start

    known = np.union1d(np.arange(0, len(alphas), newton.form.stride), len(alphas) - 1)
    lead = newton.approach if smooth else newton.solve
    for before, member in zip(np.r_[0, known], known, strict=False):
        solve(np.array([member]), points[cells(np.array([before]))], lead)
    if smooth:  # their last steps are cheaper in one batch
        solve(known, points[cells(known)])
    while len(gaps := np.flatnonzero(np.diff(known) > 1)):
        above, below = known[gaps], known[gaps + 1]
        middle = (above + below) // 2
        share = (alphas[above] - alphas[middle]) / (alphas[above] - alphas[below])
        ends = points[cells(above)], points[cells(below)]
        unit = np.tile(newton.refits.unit[splits], len(gaps))
        start = _between(*ends, share.repeat(count), unit)
        # On wide designs, too many columns enter between the nodes for a cubic to help.
        if smooth and len(known) >= _NODES and not isinstance(newton.form, RowWeights):
            near = known[np.abs(known - middle[:, None]).argsort(kind="stable")[:, :_RIDGE_NODES]]
            nodes = cells(near.T.ravel()).reshape(near.shape[1], -1)
            ratios, given = alphas[near] / alphas[middle, None], (newton, start, points, unit)
            miss = _interpolate(*given, nodes[:_NODES], ratios[:, :_NODES] - 1, _MOST_MISS)
            if newton.refits.l1_ratio == 0:  # with no kinks, many starts need no step at all
                _interpolate(*given, nodes, np.log(ratios), miss)
        solve(middle, start)
        known = np.union1d(known, middle)
    return points


def _is_smooth(problem: PathProblem) -> bool:
    """Say whether the path is curved, and has no edge to meet and no other peak to jump to."""
    family = problem.family
    one_peak = family.is_concave and "shape" not in family.distribution.free
    return one_peak and family.unbounded and not problem.is_quadratic


def _interpolate(
    newton: Newton,
    start: Points,
    points: Points,
    unit: Array,
    nodes: Array,
    places: Array,
    most: Array | float,
) -> Array:
    """Move R starts onto the polynomials through the (K, R) `nodes` of some points, nearest first.

    The nodes of each of M penalties are at (M, K) `places`, on a scale where it is at zero. A start
    moves only if its last terms come to less than `most`, and the lesser of the two is returned.
    """
    form, thetas, count = newton.form, points.theta[nodes], len(unit) // len(places)
    weights, squared = _lagrange(places).repeat(count, axis=0), np.zeros(len(unit))
    curve = np.einsum("rk,krp->rp", weights, thetas)
    # The terms of a long polynomial fall slowly, and any one of them may vanish by chance.
    for k in range(len(nodes) - len(nodes) // _NODES, len(nodes)):
        lower = _lagrange(places[:, :k]).repeat(count, axis=0)
        last_terms = curve - np.einsum("rk,krp->rp", lower, thetas[:k])
        squared += np.abs(dot(last_terms, form.times(start.hessian, last_terms)))
    miss = np.sqrt(squared / start.curvature) / unit
    theta = np.where(curve * start.theta > 0, curve, 0)  # the ends know the signs best
    gradient = np.einsum("rk,krp->rp", weights, points.gradient[nodes])
    gradient += form.times(start.hessian, curve - theta)
    sound = (points.status[nodes] == Status.CONVERGED).all(axis=0)
    i = sound & (np.abs(weights).sum(axis=1) < _MOST_GAIN) & (miss < most)
    start.theta[i], start.gradient[i], start.miss[i] = theta[i], gradient[i], miss[i]
    return np.where(i, miss, most)


def _lagrange(places: Array) -> Array:
    """Return the (R, K) weights that interpolate from (R, K) places to zero."""
    same = np.eye(places.shape[1], dtype=bool)
    return (places[:, None] / (places[:, None] - places[..., None] + same)).prod(2, where=~same)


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


def _df(newton: Newton, points: Points, split: Array, alphas: Array, independent: Array) -> Array:
    """Return the trace of the hat matrix, which for a lasso is the rank of the active set."""
    hessian, refits, penalty = points.hessian, newton.refits, newton.refits.penalty(split, alphas)
    if (refits.l1_ratio < 1 or refits.problem.groups) and not refits.problem.is_quadratic:
        hessian = newton.expected(points.theta, points.shape, split)
    if isinstance(penalty, GroupPenalty):
        return penalty.influence(newton.form, hessian, points.theta).shares.sum(axis=1)
    active = (points.theta != 0) | (penalty.live & (penalty.lasso == 0))
    if refits.l1_ratio < 1:
        return newton.form.trace(hessian, active, penalty.ridge * (refits.spread[split] > 0))
    df = active.sum(axis=1, dtype=float)
    for i in np.flatnonzero(~independent):
        df[i] = newton.form.rank(hessian[i], active[i].nonzero()[0])
    return df
