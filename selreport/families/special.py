"""Special functions, in the forms that stay accurate where the textbook ones cancel."""

from functools import cache

import numpy as np
from scipy import special

from selreport.arrays import Array

LOG_2PI = float(np.log(2 * np.pi))

# B_2k / (2k (2k - 1)): Stirling's series, good to double precision from _SERIES_FROM on.
STIRLING = np.array(
    [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400]
)
_ODD = np.arange(1, 2 * len(STIRLING), 2)
STIRLING_TERMS = (STIRLING * [_ODD**0, -_ODD, _ODD * (_ODD + 1)]).tolist()  # with two derivatives
_VALUE, _SLOPE, _BEND = STIRLING_TERMS
_SERIES_FROM = 10
_RECURRENCE_FROM = 200  # values, from which the trigamma's recurrence is quicker than scipy
_FAST_LOG_FROM = 2000  # values, from which `log1p` repays its calls
_PLAIN_EXP_FROM = 0.01  # |x|, from which exp(x) - 1 keeps 14 digits
_FRACTION_DEPTH = 60  # terms of a continued fraction, for the tails of `log_gamma_tail`


def stirling_error(x: Array) -> Array:
    """Return log x! - (x + 1/2) log x + x - log(2 pi) / 2, which is 0 at infinity."""
    x = np.asarray(x, float)
    error, small = np.empty(x.shape), x < _SERIES_FROM
    if len(s := x[small]):
        error[small] = special.gammaln(s + 1) - (s + 0.5) * np.log(s) + s - LOG_2PI / 2
    if len(s := x[~small]):
        error[~small] = horner(_VALUE, 1 / s**2) / s
    return error


def stirling_slopes(x: Array) -> tuple[Array, Array]:
    """Return the first and second derivatives of `stirling_error`."""
    (first, second), small = np.empty((2, *x.shape)), x < _SERIES_FROM
    if len(s := x[small]):
        first[small] = special.digamma(s) - np.log(s) + 0.5 / s
        second[small] = _trigamma(s) - 1 / s - 0.5 / s**2
    if len(s := x[~small]):
        inverse_square = 1 / s**2
        first[~small] = horner(_SLOPE, inverse_square) * inverse_square
        second[~small] = horner(_BEND, inverse_square) * inverse_square / s
    return first, second


def _trigamma(x: Array) -> Array:
    if len(x) < _RECURRENCE_FROM:
        return special.zeta(2, x)
    far = x + _SERIES_FROM
    near = sum(1 / (x + j) ** 2 for j in range(_SERIES_FROM))
    return near + stirling_slopes(far)[1] + 1 / far + 0.5 / far**2


def log1p(x: Array) -> Array:
    """Return log(1 + x) as accurately as np.log1p, which without AVX-512 is 2 to 4 times slower.

    The rounding of 1 + x is known exactly, so its effect on the log can be taken off.
    """
    if x.size < _FAST_LOG_FROM:
        return np.log1p(x)
    value = x + 1
    rounding = value - 1
    rounding -= x
    rounding /= value
    np.log(value, out=value)
    value -= rounding
    return np.log1p(x) if np.isnan(value.max()) else value  # x may be -1 or infinite


def expm1(x: Array) -> Array:
    """Return exp(x) - 1 for x up to 0, which away from 0 needs no slow routine of its own."""
    return np.exp(x) - 1 if x.max(initial=-1) < -_PLAIN_EXP_FROM else np.expm1(x)


def horner(coefficients: list[float], x: Array) -> Array:
    """Evaluate a polynomial, from its constant term up, with no temporary arrays."""
    first, *middle, last = coefficients
    value = x + middle.pop() if last == 1 else last * x + middle.pop()
    for coefficient in (*reversed(middle), first):
        value *= x
        if coefficient:
            value += coefficient
    return value


def x_minus_log1p(x: Array) -> Array:
    """Return x - log(1 + x), to full relative accuracy near zero."""
    series = x * x * np.polyval([(-1) ** j / j for j in range(9, 1, -1)], x)
    return np.where(np.abs(x) < 0.01, series, x - np.log1p(x))


def xlogx(x: Array) -> Array:
    """Return x log x, which is 0 at 0; several times quicker than scipy's xlogy."""
    return x * np.log(x + (x == 0))


def log1mexp(x: Array) -> Array:
    """Return log(1 - exp(x)) for x <= 0. Each form is accurate on its side of about -log 2."""
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_difference(larger: Array, smaller: Array) -> Array:
    """Return log(exp(larger) - exp(smaller)), or -inf where rounding has reversed their order."""
    return np.where(larger == -np.inf, larger, larger + log1mexp(np.minimum(smaller - larger, 0)))


@cache
def _largest_exponent(dtype: np.dtype) -> float:
    return 0.9 * float(np.log(np.finfo(dtype).max))


def finite_exp(x: Array) -> Array:
    """Return exp(x), levelling off just short of overflow so that 0 * exp(x) stays 0."""
    largest = _largest_exponent(x.dtype)
    return np.exp(x if x.max(initial=0) <= largest else np.minimum(x, largest))


def log_probability(p: Array, complement: Array) -> Array:
    """Return log p from whichever of p and 1 - p is known more accurately."""
    return np.where(p < 0.5, np.log(p), np.log1p(-complement))


def log_tail_outside(below: Array, upper: bool) -> Array:
    """Return the log of a tail, 0 or -inf, from a point `below` the support or else above it."""
    return np.where(below == upper, 0.0, -np.inf)


def log_gamma_tail(a: Array, x: Array, upper: bool) -> Array:
    """Return the log of a tail at `x` of the gamma distribution with shape `a` and scale 1."""
    a, x = np.broadcast_arrays(a, x)
    # Four standard deviations out, scipy begins to lose digits and the fractions converge fast.
    left = (x < a - 4 * np.sqrt(a)) | (x < 1e-6 * a)
    right = (x > a + 4 * np.sqrt(a) + 4) & (x < np.inf)
    middle = ~(left | right)
    result = np.empty(a.shape)
    tail = special.gammaincc if upper else special.gammainc
    result[middle] = np.log(tail(a[middle], x[middle]))
    for rows, fraction, is_upper in (left, _lower_fraction, False), (right, _upper_fraction, True):
        if rows.any():
            shape, at = a[rows], x[rows]
            ratio = at / shape
            far = np.log(shape) / 2 - LOG_2PI / 2 - stirling_error(shape)
            far -= shape * (ratio - 1 - np.log(ratio)) + np.log(fraction(shape, at))
            result[rows] = far if upper == is_upper else log1mexp(far)
    return result


def _lower_fraction(a: Array, x: Array) -> Array:
    """Return x^a exp(-x) over the lower incomplete gamma function (DLMF 8.9.1)."""
    value = a + 2 * _FRACTION_DEPTH
    for j in range(_FRACTION_DEPTH - 1, -1, -1):
        value = a + 2 * j - (a + j) * x / (a + 2 * j + 1 + (j + 1) * x / value)
    return value


def _upper_fraction(a: Array, x: Array) -> Array:
    """Return x^a exp(-x) over the upper incomplete gamma function (Legendre's fraction)."""
    excess = x - a
    value = excess + 2 * _FRACTION_DEPTH + 1
    for j in range(_FRACTION_DEPTH, 0, -1):
        value = excess + (2 * j - 1) + j * (a - j) / value
    return value
