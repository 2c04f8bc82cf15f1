"""The log of the gamma function with two derivatives, several times quicker than scipy's three.

Each function yields its value and then its derivatives, as far as is asked.
"""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Array
from selreport.families.special import LOG_2PI, STIRLING

_SHIFT = 6  # from which six terms of Stirling's series are good to 1e-12
_SERIES = STIRLING[:6]
_ODD = np.arange(1, 12, 2)
_PRODUCT = np.array([0.0, 24, 10, 1])  # x (x + 1) ... (x + 5), in powers of u = x (x + 5)


def log_gamma(x: Array) -> Iterator[Array]:
    """Yield log Gamma(x), the digamma function and the trigamma function."""
    far, rest = x + _SHIFT, _remainder(x)
    log_far = np.log(far)
    yield (far - 0.5) * log_far - far + LOG_2PI / 2 + next(rest)
    inverse = 1 / far
    yield log_far - 0.5 * inverse + next(rest)
    yield inverse * (1 + 0.5 * inverse) + next(rest)


def log_rising(a: Array, k: Array) -> Iterator[Array]:
    """Yield log(Gamma(1/a + k) / Gamma(1/a) a^k), and its derivatives in log a.

    For a whole k this is the sum of log(1 + j a) over j < k. It stays accurate as a nears zero.
    """
    if a.shape[-1] == 1 and k.ndim == 1 and k.max(initial=0) < len(k):
        # With one `a` for all rows, running sums up to the largest count serve every row.
        steps, place = a * np.arange(-1.0, k.max() + 0.5).clip(0), np.rint(k).astype(np.intp)
        yield np.log1p(steps).cumsum(axis=-1).take(place, axis=-1)
        share = steps / (1 + steps)
        yield share.cumsum(axis=-1).take(place, axis=-1)
        yield (share / (1 + steps)).cumsum(axis=-1).take(place, axis=-1)
        return
    r = 1 / a
    low = r + _SHIFT
    high, log_ratio, top, bottom = low + k, np.log1p(k / low), _remainder(r + k), _remainder(r)
    yield (high - 0.5) * log_ratio + k * (np.log1p(_SHIFT * a) - 1) + (next(top) - next(bottom))
    gap = k / (low * high)
    digamma = r * (log_ratio + 0.5 * gap + (next(top) - next(bottom)))
    yield k - digamma
    yield digamma + r * r * (next(top) - next(bottom) - gap * (1 + 1 / low - 0.5 * gap))


def _remainder(x: Array) -> Iterator[Array]:
    """Yield log Gamma(x) less Stirling's formula at x + 6, by x (x + 1) ... (x + 5)."""
    inverse, u = 1 / (x + _SHIFT), x * (x + 5)
    square, product = inverse * inverse, _horner(_PRODUCT, u)
    value = _horner(_SERIES, square)
    value *= inverse
    value -= np.log(product)
    yield value
    slope, reciprocal, value = 2 * x + 5, 1 / product, _horner(-_SERIES * _ODD, square)
    first = _horner(_PRODUCT[1:] * [1, 2, 3], u)
    first *= reciprocal
    value *= square
    value -= slope * first
    yield value
    value = _horner(_SERIES * _ODD * (_ODD + 1), square)
    value *= square
    value *= inverse
    yield value + slope * slope * (first * first - (6 * u + 20) * reciprocal) - 2 * first


def _horner(coefficients: Array, x: Array) -> Array:
    *middle, last = coefficients[1:].tolist()
    value = last * x
    for coefficient in reversed(middle):
        value += coefficient
        value *= x
    value += float(coefficients[0])
    return value
