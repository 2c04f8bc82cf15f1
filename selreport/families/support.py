"""Checks that a response lies in a distribution's support."""

import numpy as np

from selreport.arrays import Array
from selreport.errors import DataError
from selreport.findings import counted

# A rate stored in single precision, times its exposure, misses the count by less than both.
_RELATIVE, _ABSOLUTE = 1e-6, 0.01


def refuse(bad: Array, values: Array, problem: str, remedy: str) -> None:
    """Raise a DataError if any of `values` is `bad`, showing the first."""
    if bad.any():
        where = counted(int(bad.sum()), "row")
        raise DataError(f"{problem}, such as {values[bad][0]:.10g} ({where}). {remedy}")


def fractional(values: Array) -> Array:
    """Return where `values` are not whole numbers, beyond the rounding of a stored rate."""
    return np.abs(values - np.rint(values)) > np.minimum(_RELATIVE * np.abs(values), _ABSOLUTE)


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
