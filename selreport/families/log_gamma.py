"""The log of the gamma function with two derivatives, several times quicker than scipy's three.

Each is Stirling's series at x + 6, brought back by the product x (x + 1) ... (x + 5). The
generators yield their values in turn, as far as is asked.
"""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Array
from selreport.families.special import LOG_2PI, STIRLING_TERMS, horner, log1p

_SHIFT = 6  # from which six terms of Stirling's series are good to 1e-12
_VALUE, _SLOPE, _BEND = (terms[:6] for terms in STIRLING_TERMS)
_PRODUCT, _PRODUCT_SLOPE = [0.0, 24, 10, 1], [24.0, 20, 3]  # in powers of u = x (x + 5)


def log_gamma(x: Array) -> Array:
    """Return log Gamma(x)."""
    far = x + _SHIFT
    return (far - 0.5) * np.log(far) - far + LOG_2PI / 2 + _remainder(x)


def polygamma(x: Array) -> Iterator[Array]:
    """Yield the digamma function, and the trigamma function."""
    far = x + _SHIFT
    rest = _remainder_slopes(x, 1 / far)
    yield np.log(far) + next(rest)
    yield 1 / far + next(rest)


def log_rising(a: Array, k: Array) -> Array:
    """Return log(Gamma(1/a + k) / Gamma(1/a) a^k), accurately even as a nears zero.

    For a whole k this is the sum of log(1 + j a) over j < k.
    """
    if (steps := _steps(a, k)) is not None:
        return _sum_below(log1p(steps), k)
    r = 1 / a
    low = r + _SHIFT
    stirling = (low + k - 0.5) * log1p(k / low) + k * (log1p(_SHIFT * a) - 1)
    return stirling + (_remainder(r + k) - _remainder(r))


def rising_slopes(a: Array, k: Array) -> Iterator[Array]:
    """Yield the first and the second derivative of `log_rising` in log a."""
    if (steps := _steps(a, k)) is not None:
        share = steps / (1 + steps)
        yield _sum_below(share, k)
        yield _sum_below(share / (1 + steps), k)
        return
    r = 1 / a
    high, low = r + k, 1 / (r + _SHIFT)
    ratio, least = k * low, 1 / (high + _SHIFT)
    top, bottom = _remainder_slopes(high, least), _remainder_slopes(r, low)
    digamma = r * (log1p(ratio) + (next(top) - next(bottom)))
    yield k - digamma
    yield digamma + r * r * (next(top) - next(bottom) - ratio * least)


def _steps(a: Array, k: Array) -> Array | None:
    """Return 0 and then each j a, where rows share their a and outnumber the terms of the sums."""
    shared = a.shape[-1] == 1 and k.ndim == 1 and (most := k.max(initial=0)) < len(k)
    return a * np.maximum(np.arange(-1.0, most + 0.5), 0) if shared else None


def _sum_below(terms: Array, k: Array) -> Array:
    return terms.cumsum(axis=-1).take(np.rint(k).astype(np.intp), axis=-1)


def _remainder(x: Array) -> Array:
    """Return log Gamma(x) less Stirling's formula at x + 6."""
    inverse = 1 / (x + _SHIFT)
    value = horner(_VALUE, inverse * inverse)
    value *= inverse
    value -= np.log(horner(_PRODUCT, x * (x + 5)))
    return value


def _remainder_slopes(x: Array, inverse: Array) -> Iterator[Array]:
    """Yield digamma(x) - log(x + 6), and its slope, given 1 / (x + 6)."""
    slope = x + 5
    u, square = x * slope, inverse * inverse
    slope += x
    reciprocal, first = 1 / horner(_PRODUCT, u), horner(_PRODUCT_SLOPE, u)
    first *= reciprocal
    value = horner(_SLOPE, square)
    value *= inverse
    value -= 0.5
    value *= inverse
    value -= slope * first
    yield value
    value = horner(_BEND, square)
    value *= inverse
    value += 0.5
    value *= square
    yield value + slope * slope * (first * first - (6 * u + 20) * reciprocal) - 2 * first
