"""What an expression evaluates to.

Anything with a value per row is `Numbers` or `Categories`. Constants are plain Python values:
numbers, booleans, strings, None, and tuples of these.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeAlias

import numpy as np

from selreport.arrays import Array
from selreport.data.columns import Column, has_long
from selreport.findings import counted


class Misuse(Exception):
    """A function can't use its arguments. The evaluator adds the place in the formula."""


@dataclass(frozen=True, eq=False)
class Numbers:
    """Floats of shape (n,), or (k, n) for a basis of k columns.

    Logical values are 0, 1 or NaN. `slope` is the derivative with respect to the response's
    column, where None stands for zero. `exact` holds a column's integers, if floats can't.
    `copies` are the rows' frequency weights, where a function is to learn from them.
    """

    values: Array
    logical: bool = False
    integer: bool = False
    slope: Array | None = None
    exact: Array | None = None
    copies: Array | None = None


@dataclass(frozen=True)
class Contrast:
    """One of patsy's codings by name, with its argument, or a matrix named "custom".

    R's are "contr.treatment" and "vector". `size` is the number of levels that the formula expects.
    """

    name: str = "Treatment"
    argument: Any = None
    size: int | None = None


class Vector(tuple[Any, ...]):
    """Constants in R's spelling, as in c(1, 2) or 1:2, where Python's would mean something else."""


TREATMENT = Contrast()


@dataclass(frozen=True, eq=False)
class Categories:
    """Codes into `levels`, with -1 for none.

    `column` is the data's own column, which may yet be refused as numbers or dates held as text.
    A function such as factor() shows that categories were meant, and drops it. `order` ranks the
    levels, the same on any rows, and is empty for plain text.
    """

    levels: tuple[Any, ...]
    codes: Array
    contrast: Contrast = TREATMENT
    column: Column | None = None
    order: tuple[Any, ...] = ()


Value: TypeAlias = Any
Replay: TypeAlias = Callable[[Value], Value]


def per_row(value: Value) -> bool:
    """Tell data from a constant."""
    return isinstance(value, Numbers | Categories)


def from_column(column: Column) -> Numbers | Categories:
    """Return a data column as a value."""
    if column.kind in ("number", "bool"):
        return Numbers(column.values, column.kind == "bool", column.integer, exact=column.exact)
    return Categories(column.levels, column.values, column=column, order=column.order)


def as_numbers(value: Value) -> Numbers:
    """Return data or a constant as floats, refusing labels."""
    if isinstance(value, Numbers):
        return value
    if isinstance(value, Categories):
        if value.column is None:
            raise Misuse("it needs numbers, but was given categories")
        return Numbers(value.column.as_numbers())
    items = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(item, int | float) for item in items):
        raise Misuse(f"it needs numbers, but was given {value!r:.60}")
    return Numbers(
        np.array(value, dtype=float),
        logical=all(isinstance(item, bool) for item in items),
        integer=all(isinstance(item, int) for item in items),
    )


def as_categories(value: Value) -> Categories:
    """Return data as categories, with a level for each distinct number."""
    if isinstance(value, Categories):
        return value
    values = one_column(value)
    known = ~np.isnan(values)
    if value.logical:
        return Categories((False, True), np.where(known, values, -1).astype(np.intp))
    if value.exact is not None:
        values = value.exact
    elif value.integer and has_long(values):
        raise Misuse("its integers are too long for arithmetic. Compute the column in the data")
    distinct = np.unique(values[known]) + 0  # adding zero turns -0.0 into 0.0
    levels = distinct.tolist()
    if value.integer:
        levels = [int(level) if level % 1 == 0 else level for level in levels]
    return Categories(tuple(levels), np.where(known, np.searchsorted(distinct, values), -1))


def one_column(value: Value) -> Array:
    """Return the floats of an argument that must be one column of data."""
    if not per_row(value):
        raise Misuse(f"it needs a column of the data, but was given {value!r:.60}")
    values = as_numbers(value).values
    if values.ndim != 1:
        raise Misuse("it needs one column, but was given a matrix")
    return values


def finite_column(value: Value) -> Array:
    """Return one column of data that a transform is about to learn from."""
    values = one_column(value)
    bad = ~np.isfinite(values)
    if bad.any():
        raise Misuse(
            f"its argument is {values[bad][0]} in {count_rows(bad)}. "
            "Change the transform inside it, or leave those rows out"
        )
    return values


def counted_column(value: Value) -> tuple[Array, Array | None]:
    """Return the same, with any numbers of copies that its rows stand for."""
    return finite_column(value), value.copies if isinstance(value, Numbers) else None


def vector(value: Value, name: str) -> Array:
    """Return an argument that must be constant numbers, as a one-dimensional array."""
    if per_row(value):
        raise Misuse(f"{name} must be constant, not a column of the data")
    values = np.atleast_1d(as_numbers(value).values)
    if np.isnan(values).any():
        raise Misuse(f"{name} must not be NaN")
    return values


def number(value: Value, name: str) -> float:
    """Return an argument that must be one finite number."""
    values = vector(value, name)
    if values.size != 1 or not np.isfinite(values[0]):
        raise Misuse(f"{name} must be one finite number, not {value!r:.60}")
    return float(values[0])


def whole(value: Value, name: str, least: int, most: int) -> int:
    """Return an argument that must be a whole number in a range."""
    result = number(value, name)
    if not result.is_integer() or not least <= result <= most:
        raise Misuse(f"{name} must be a whole number from {least} to {most:,}, not {result:g}")
    return int(result)


def flag(value: Value, name: str) -> bool:
    """Return an argument that must be TRUE or FALSE."""
    return bool(whole(value, f"{name} (TRUE or FALSE)", 0, 1))


def constants(value: Value, name: str) -> tuple[Any, ...]:
    """Return an argument that must be constant labels or numbers, as a tuple."""
    items = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(item, str | int | float) for item in items):
        raise Misuse(f"{name} must be constant labels or numbers, as in c('a', 'b')")
    return items


def positions(labels: Iterable[Any], levels: Sequence[Any]) -> Array:
    """Return where each label is among `levels`, or -1; 2, 2.0 and "2" are the same label."""
    exact = {level: i for i, level in enumerate(levels)}
    spelt = {spelling(level): i for i, level in enumerate(levels)}
    spelt |= {str(level).upper(): i for i, level in enumerate(levels) if isinstance(level, bool)}
    found = [exact[label] if label in exact else spelt.get(spelling(label), -1) for label in labels]
    return np.array(found, dtype=np.intp)


def spelling(label: Any) -> str:
    """Return a label as text that doesn't depend on its type. As in R, 15 digits count."""
    if isinstance(label, float) and not label.is_integer():
        label = float(f"{label:.15g}")
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return str(label).removesuffix(" 00:00:00") if isinstance(label, date) else str(label)


def alphabetical(labels: Iterable[Any]) -> tuple[Any, ...]:
    """Sort text as R does, where "no" comes before "Yes"."""
    return tuple(sorted(labels, key=lambda label: (label.casefold(), label.swapcase())))


def ranks(data: Categories) -> Numbers:
    """Return each row's place in the order of the levels, from 1."""
    places = positions(data.levels, data.order)
    places = np.where(places < 0, np.nan, places + 1.0)
    return Numbers(look_up(places, data.codes, np.nan), integer=True)


def look_up(table: Array | Sequence[Any], codes: Array, missing: object) -> Array:
    """Return each code's entry in `table`, and `missing` for the code -1."""
    return np.append(table, np.array([missing]))[codes]


def count_rows(mask: Array) -> str:
    """Return "1 row" or "3 rows"."""
    return counted(int(mask.sum()), "row")


def some(levels: Sequence[Any]) -> str:
    """List the first few levels for a message."""
    return ", ".join(f"{level!r:.40}" for level in levels[:6]) + ", ..." * (len(levels) > 6)
