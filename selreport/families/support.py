"""Checks that a response lies in a distribution's support."""

import math

import numpy as np

from selreport.arrays import Array
from selreport.errors import DataError
from selreport.findings import counted

# A rate stored in single precision, times its exposure, misses the count by less than both.
_RELATIVE, _ABSOLUTE = 1e-6, 0.01
# The solver squares terms as large as weight * response^3, which must stay within 1e308.
LARGEST_RESPONSE, LARGEST_WEIGHT = 1e40, 1e30


def refuse(bad: Array, values: Array, problem: str, remedy: str) -> None:
    """Raise a DataError if any of `values` is `bad`, showing the first."""
    if bad.any():
        where = counted(int(bad.sum()), "row")
        raise DataError(f"{problem}, such as {values[bad][0]:.10g} ({where}). {remedy}")


def check_scale(values: Array | None, what: str, limit: float) -> None:
    """Raise a DataError unless the largest of `values` is zero, or from 1 / `limit` to `limit`."""
    largest = 0 if values is None else np.abs(values).max()
    if largest and not 1 / limit <= largest <= limit:
        raise DataError(
            f"The largest size of {what} is {largest:.3g}, but it must be from {1 / limit:g} to "
            f"{limit:g}, or the likelihood's arithmetic would overflow. Change its units: divide "
            f"it by {10 ** np.floor(np.log10(largest)):g}."
        )


def fractional(values: Array) -> Array:
    """Return where `values` are not whole numbers, beyond the rounding of a stored rate."""
    return np.abs(values - np.rint(values)) > np.minimum(_RELATIVE * np.abs(values), _ABSOLUTE)


def step_of(values: Array) -> float:
    """Return the widest even spacing on which some whole numbers all lie."""
    return float(max(math.gcd(*map(int, np.diff(np.unique(np.rint(values))))), 1))


def check_not_negative(needs: str, y: Array, column: str) -> None:
    """Raise a DataError that begins with `needs` if y has negative values."""
    problem = f"{needs}, but {column!r} has negative values"
    refuse(~(y >= 0), y, problem, "Correct them, or use family='gaussian'.")


def check_positive(name: str, y: Array, column: str) -> None:
    """Raise a DataError unless y is positive, as the family called `name` needs."""
    needs = f"The {name} family needs a positive response"
    check_not_negative(needs, y, column)
    refuse(
        y == 0,
        y,
        f"{needs}, but {column!r} has values that aren't",
        "Use family='tweedie' or 'hurdle_gamma' for amounts with zeros, or 'negbin' for counts.",
    )
