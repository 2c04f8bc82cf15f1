"""Numeric transforms that learn from data. Each returns a function that replays it on any rows."""

from dataclasses import dataclass
from functools import partial
from math import comb

import numpy as np
import patsy

from selreport.arrays import Array, part, rows_at_ranks
from selreport.formulas.limits import MAX_DEGREE, MAX_SPLINE_DF, MAX_VECTOR, check_cells
from selreport.formulas.summaries import mean, quantiles, size, summed, variance
from selreport.formulas.values import (
    Misuse,
    Numbers,
    Replay,
    Value,
    as_numbers,
    counted_column,
    flag,
    number,
    one_column,
    vector,
    whole,
)


def scale(x: Value, center: Value = True, scale: Value = True) -> Replay:
    """Centre and scale as R does: each option is TRUE, FALSE or the number to use."""
    values, copies = counted_column(x)
    shift = mean(values, copies) * center if isinstance(center, bool) else number(center, "center")
    if not isinstance(scale, bool):
        return partial(affine, shift, number(scale, "scale"))
    if scale and center is True:
        _check_varies(values)
    spread = np.sqrt(summed((values - shift) ** 2, copies) / max(size(values, copies) - 1, 1))
    return partial(affine, shift, spread if scale else 1.0)


def center(x: Value) -> Replay:
    """Subtract the mean."""
    return scale(x, scale=False)


def standardize(x: Value, center: Value = True, rescale: Value = True, ddof: Value = 0) -> Replay:
    """Centre and scale as patsy does, dividing the sum of squares by n - ddof."""
    values, copies = counted_column(x)
    spread = 1.0
    if flag(rescale, "rescale"):
        _check_varies(values)
        spread = variance(values, copies, whole(ddof, "ddof", 0, len(values) - 1)) ** 0.5
    return partial(affine, mean(values, copies) * flag(center, "center"), spread)


def affine(shift: float, spread: float, x: Value) -> Numbers:
    """Subtract a centre and divide by a scale."""
    x = as_numbers(x)
    return Numbers((x.values - shift) / spread, slope=None if x.slope is None else x.slope / spread)


def _check_varies(values: Array) -> None:
    if values.min() == values.max():
        raise Misuse(f"its argument is {values[0]:g} in every row used. Remove the term")


def poly(x: Value, degree: Value = 1, *, raw: Value = False) -> Replay:
    """Learn R's orthonormal polynomials, or give plain powers."""
    degree = whole(degree, "degree", 1, MAX_DEGREE)
    if isinstance(x, Numbers) and x.values.ndim == 2:
        width = comb(len(x.values) + degree, degree) - 1
        whole(min(width, 10**15), "its number of columns", 1, MAX_VECTOR)
        check_cells(x.values.shape[1] * width, "The polynomial basis")
        margins = [poly(Numbers(row, copies=x.copies), degree, raw=raw) for row in x.values]
        return partial(surface, degree, margins)
    values, copies = counted_column(x)
    check_cells(len(values) * degree, "The polynomial basis")
    if flag(raw, "raw"):
        return partial(powers, degree)
    distinct = len(np.unique(values))
    if degree >= distinct:
        raise Misuse(
            f"degree {degree} needs {degree + 1} distinct values, and the rows used have "
            f"{distinct}. Lower the degree"
        )
    centre = mean(values, copies)
    centred = values - centre
    alphas, betas = [], [np.sqrt(size(values, copies))]
    previous, current = np.zeros_like(values), np.full_like(values, 1 / betas[0])
    for _ in range(degree):
        alphas.append(summed(centred * current**2, copies))
        following = (centred - alphas[-1]) * current - betas[-1] * previous
        betas.append(np.sqrt(summed(following**2, copies)))
        previous, current = current, following / betas[-1]
    return partial(orthogonal, centre, alphas, betas)


def surface(degree: int, margins: list[Replay], x: Numbers) -> Numbers:
    """Multiply the variables' polynomials up to a total degree, the first varying fastest."""
    products = [(0, np.ones(x.values.shape[1]))]
    for margin, row in zip(margins, x.values, strict=True):
        products += [
            (used + power, column * product)
            for power, column in enumerate(margin(Numbers(row)).values, 1)
            for used, product in products
            if used + power <= degree
        ]
    return Numbers(np.array([product for _, product in products[1:]]))


def powers(degree: int, x: Value) -> Numbers:
    """Return x, x^2 and so on."""
    return Numbers(one_column(x) ** np.arange(1.0, degree + 1)[:, None])


def orthogonal(mean: float, alphas: list[float], betas: list[float], x: Value) -> Numbers:
    """Run the three-term recurrence b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1]."""
    centred = one_column(x) - mean
    p = np.zeros((len(alphas) + 2, len(centred)))
    p[1] = 1 / betas[0]
    for k, alpha in enumerate(alphas):
        p[k + 2] = ((centred - alpha) * p[k + 1] - betas[k] * p[k]) / betas[k + 1]
    return Numbers(p[2:])


@dataclass(frozen=True, eq=False)
class Spline:
    """Combinations of B-splines, continued past the ends as the end pieces or as lines."""

    knots: Array
    degree: int
    coefficients: Array
    linear_tails: bool = False

    def __call__(self, x: Value) -> Numbers:
        """Return the basis."""
        values = one_column(x)
        check_cells(len(values) * self.coefficients.shape[1], "The spline basis")
        inside = np.clip(values, self.knots[0], self.knots[-1]) if self.linear_tails else values
        basis = self.at(inside)
        beyond = np.flatnonzero(inside != values)
        basis[beyond] += (values - inside)[beyond, None] * self.at(inside[beyond], derivative=1)
        return Numbers(basis.T)

    def at(self, values: Array, derivative: int = 0) -> Array:
        """Return the (rows, columns) values or derivatives, with no linear tails."""
        from scipy.interpolate import BSpline

        return BSpline(self.knots, self.coefficients, self.degree)(values, derivative)


def bs(
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3,
    intercept: Value = False,
    boundary_knots: Value = None,
    *,
    include_intercept: Value = False,
    lower_bound: Value = None,
    upper_bound: Value = None,
) -> Replay:
    """Learn R's B-spline basis. The last three arguments are patsy's spellings."""
    values, copies = counted_column(x)
    degree = whole(degree, "degree", 0, MAX_DEGREE)
    intercept = flag(intercept, "intercept") or flag(include_intercept, "include_intercept")
    ends = _ends(values, boundary_knots, lower_bound, upper_bound)
    inner = _inner_knots(values, copies, ends, knots, df, degree + intercept)
    width = len(inner) + degree + 1
    if width == 1 and not intercept:
        raise Misuse("degree 0 needs at least one knot")
    all_knots = np.sort(np.r_[np.repeat(ends, degree + 1), inner])
    return Spline(all_knots, degree, np.eye(width)[:, 1 - intercept :])


def ns(
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: Value = False,
    boundary_knots: Value = None,
) -> Replay:
    """Learn R's natural spline basis: cubic B-splines with no curvature at the ends."""
    values, copies = counted_column(x)
    intercept = flag(intercept, "intercept")
    ends = _ends(values, boundary_knots)
    inner = _inner_knots(values, copies, ends, knots, df, 1 + intercept)
    all_knots = np.sort(np.r_[np.repeat(ends, 4), inner])
    cubic = Spline(all_knots, 3, np.eye(len(inner) + 4)[:, 1 - intercept :])
    q, _ = np.linalg.qr(cubic.at(ends, derivative=2).T, mode="complete")
    return Spline(all_knots, 3, cubic.coefficients @ q[:, 2:], linear_tails=True)


def rcs(x: Value, knots: Value = 5, *, parms: Value = None) -> Replay:
    """Learn rms's restricted cubic spline, from its knots or from how many there are."""
    (values, copies), points = counted_column(x), vector(knots if parms is None else parms, "knots")
    if len(points) == 1:
        points = _harrell_knots(values, copies, whole(float(points[0]), "knots", 3, MAX_SPLINE_DF))
    points = np.unique(points)
    if not 3 <= len(points) <= MAX_SPLINE_DF or not np.isfinite(points).all():
        raise Misuse("it needs three distinct, finite knots. Give them, as in rcs(x, c(1, 2, 5))")
    return partial(restricted, points)


def _harrell_knots(values: Array, copies: Array | None, count: int) -> Array:
    """Place knots at quantiles, as Hmisc's rcspline.eval does."""
    x, which = np.unique(values, return_inverse=True)
    if len(x) - 2 <= count:
        return x[1:-1]
    times, outer = np.bincount(which, copies), 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
    tied = times / times.sum() >= 0.05  # a heap at an end gets a knot beside it
    tied &= not tied[1:-1].any()
    first, last = x[1:2][tied[:1]], x[-2:-1][tied[-1:]]
    between = (x > first.max(initial=-np.inf)) & (x < last.min(initial=np.inf))
    x, times, count = x[between], times[between], count - len(first) - len(last)
    knots = quantiles(x, times, np.linspace(0.5 if count < 3 else outer, 1 - outer, count))
    if len(set(knots)) < min(count, 3):
        knots = quantiles(x, times, np.linspace(outer, 1 - outer, 2 * count))
    if 5 <= (n := times.sum()) < 100 and count > 1:  # the fifth value from each end
        low, high = x[rows_at_ranks(times, np.array([4, n - 5]))]
        knots[0] = knots[0] if len(first) else low
        knots[count - 1] = knots[count - 1] if len(last) else high
    return np.r_[first, knots, last]


def restricted(knots: Array, x: Value) -> Numbers:
    """Return x, and Harrell's truncated cubes that are linear beyond the last knot."""
    values = one_column(x)
    check_cells(len(values) * len(knots), "The spline basis")
    cubes = np.maximum(values - knots[:, None], 0) ** 3 / np.ptp(knots) ** 2
    share = (knots[-1] - knots[:-2, None]) / (knots[-1] - knots[-2])
    return Numbers(np.vstack([values, cubes[:-2] - share * cubes[-2] + (share - 1) * cubes[-1]]))


def regression_spline(
    name: str,
    x: Value,
    df: Value = None,
    knots: Value = None,
    lower_bound: Value = None,
    upper_bound: Value = None,
    constraints: Value = None,
) -> Replay:
    """Learn the knots of patsy's cr or cc, which lie at quantiles of the distinct values."""
    if constraints not in (None, "center"):
        raise Misuse("constraints must be 'center' or left out")
    if df is None and knots is None:
        raise Misuse("it needs df or knots")
    values, copies = counted_column(x)
    ends = _ends(values, None, lower_bound, upper_bound)
    fixed_df = 2 - (name == "cc") - (constraints is not None)
    inner = np.unique(_inner_knots(np.unique(values), None, ends, knots, df, fixed_df))
    if knots is not None and df not in (None, len(inner) + fixed_df):
        raise Misuse(f"its knots give df = {len(inner) + fixed_df}. Leave out df or knots")
    if not inner.size:
        raise Misuse("it needs at least one inner knot. Raise df")
    free = partial(patsy_spline, name, inner, ends, None)
    if constraints is None:
        return free
    return partial(patsy_spline, name, inner, ends, np.average(free(x).values, 1, copies))


def patsy_spline(name: str, inner: Array, ends: Array, means: Array | None, x: Value) -> Numbers:
    """Return patsy's cr or cc, centred by the columns' `means` if there are any."""
    values = one_column(x)
    check_cells(len(values) * (len(inner) + 2), "The spline basis")
    known = np.isfinite(values)
    try:
        basis = getattr(patsy, name)(np.where(known, values, ends[0]), None, inner, *ends, means)
    except ValueError as error:
        raise Misuse("its knots are too close together or too far apart. Rescale it") from error
    return Numbers(np.where(known, basis.T, np.nan))


def _ends(values: Array, both: Value, lower: Value = None, upper: Value = None) -> Array:
    if both is not None:
        if lower is not None or upper is not None:
            raise Misuse("give Boundary.knots or lower_bound and upper_bound, not both")
        ends = np.sort(vector(both, "Boundary.knots"))
    else:
        if lower is None and upper is None:
            _check_varies(values)
        low = values.min() if lower is None else number(lower, "lower_bound")
        ends = np.array([low, values.max() if upper is None else number(upper, "upper_bound")])
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < np.inf:
        raise Misuse(f"it needs two finite boundary knots, one below the other, not {ends}")
    return ends


def _inner_knots(
    values: Array, copies: Array | None, ends: Array, knots: Value, df: Value, fixed_df: int
) -> Array:
    """Return the knots given, or enough quantiles to bring `fixed_df` columns up to `df`."""
    if knots is not None:
        inner = vector(knots, "knots")
        whole(len(inner), "the number of knots", 0, MAX_SPLINE_DF)
        if np.any((inner < ends[0]) | (inner > ends[1])):
            raise Misuse(
                f"its knots must lie between {ends[0]:g} and {ends[1]:g}. "
                "Move them, or set wider boundary knots"
            )
    else:
        count = 0 if df is None else whole(df, "df", max(fixed_df, 1), MAX_SPLINE_DF) - fixed_df
        inside = (ends[0] <= values) & (values <= ends[1])
        if not inside.any():
            raise Misuse("no value lies between its boundary knots")
        inner = quantiles(values[inside], part(copies, inside), np.linspace(0, 1, count + 2)[1:-1])
    # Ties can put a quantile on an end, where a knot adds nothing but an aliased column.
    return inner[(ends[0] < inner) & (inner < ends[1])]
