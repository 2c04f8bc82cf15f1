"""The plain values of a saved model: how each is checked, written and read."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import fields as fields_of
from dataclasses import is_dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from selreport.formulas.values import spelling
from selreport.record import checks
from selreport.record.checks import Check, is_number, list_of, object_of, require, satisfies
from selreport.record.numbers import read_number, write_number


def _same(value: Any) -> Any:
    return value


class Field(NamedTuple):
    """The check of a JSON value, with the way to that value and the way back."""

    check: Check
    write: Callable[[Any], Any] = _same
    read: Callable[[Any], Any] = _same


def optional(field: Field) -> Field:
    """Return the field that may also be null."""
    return Field(
        checks.either(field.check, None),
        lambda value: None if value is None else field.write(value),
        lambda value: None if value is None else field.read(value),
    )


def several(field: Field, least: int = 0) -> Field:
    """Return the field of a list, which is read as a tuple."""
    return Field(
        list_of(field.check, least),
        lambda values: [field.write(value) for value in values],
        lambda values: tuple(map(field.read, values)),
    )


def named(field: Field) -> Field:
    """Return the field of an object whose keys are the user's."""
    return Field(
        checks.mapping_of(field.check),
        lambda values: {key: field.write(value) for key, value in values.items()},
        lambda values: {key: field.read(value) for key, value in values.items()},
    )


def group(defaults: Mapping[str, Any] | None = None, /, **fields: Field) -> Field:
    """Return the field of an object with just these fields: any other could change a prediction.

    A file may leave out those that have `defaults`.
    """
    absent = defaults or {}
    return Field(
        object_of(
            {key: field.check for key, field in fields.items() if key not in absent},
            {key: fields[key].check for key in absent},
        ),
        lambda values: {key: field.write(values[key]) for key, field in fields.items()},
        lambda values: {
            key: field.read({**absent, **values}[key]) for key, field in fields.items()
        },
    )


def deferred(field: Callable[[], Field]) -> Field:
    """Return a field that is defined later, as one that holds others of its own kind must be."""
    return Field(
        lambda value, place: field().check(value, place),
        lambda value: field().write(value),
        lambda value: field().read(value),
    )


def choice(*options: str) -> Field:
    """Return the field of one of some words."""
    return Field(checks.one_of(*options))


def whole(least: int, most: float = np.inf) -> Field:
    """Return the field of a whole number in a range."""
    return Field(checks.whole(least, most), int)


def variants(kinds: Mapping[str, tuple[Any, Mapping[str, Field]]]) -> Field:
    """Return the field of an object whose `kind` says what makes it, and from which fields.

    A maker is a dataclass, or a function with its first arguments bound by `partial`. Either way,
    the fields are in the order of its arguments.
    """
    groups = {kind: group(kind=TEXT, **fields) for kind, (_, fields) in kinds.items()}
    kind_of = {maker: kind for kind, (maker, _) in kinds.items()}

    def check(value: Any, place: str) -> None:
        groups[checks.known_kind(value, place, kinds)].check(value, place)

    def write(value: Any) -> Any:
        maker: Any
        if is_dataclass(value):
            maker, given = type(value), [getattr(value, x.name) for x in fields_of(value)]
        elif isinstance(value, partial):
            maker, given = value.func, [*value.args]
        else:
            maker, given = value, []
        kind = kind_of[maker]
        return groups[kind].write(dict(zip(kinds[kind][1], given, strict=True), kind=kind))

    def read(value: Any) -> Any:
        (maker, fields), found = kinds[value["kind"]], groups[value["kind"]].read(value)
        given = [found[key] for key in fields]
        return maker(*given) if isinstance(maker, type) else partial(maker, *given)

    return Field(check, write, read)


def _array(dimensions: int, finite: bool) -> Field:
    """Return the field of a vector, or of a matrix as a list of its rows."""

    def valid(x: Any) -> bool:
        return is_number(x) or (not finite and x in (None, "inf", "-inf"))

    what = "a list of finite numbers" if finite else "a list of numbers"
    row = satisfies(what, lambda values: isinstance(values, list) and all(map(valid, values)))

    def rows(value: Any, place: str) -> None:
        list_of(row)(value, place)
        require(len(set(map(len, value))) < 2, f"{place} has rows of different lengths")

    def write(values: Any) -> Any:
        values = np.asarray(values, float)
        if not np.isfinite(values).all():
            values = np.frompyfunc(write_number, 1, 1)(values)
        return values.tolist()

    def read(values: Any) -> Any:
        found = np.array(values, dtype=object).astype(float)  # null is NaN
        return found if values else found.reshape((0,) * dimensions)

    return Field(row if dimensions == 1 else rows, write, read)


TEXT = Field(checks.TEXT)
FLAG = Field(checks.FLAG, bool)
FINITE = Field(checks.NUMBER, float, float)
NUMBER = Field(checks.CELL, write_number, read_number)
VECTOR, MATRIX = _array(1, finite=True), _array(2, finite=True)
ANY_VECTOR, ANY_MATRIX = _array(1, finite=False), _array(2, finite=False)
POSITIONS = several(whole(0))


def _write_label(label: Any) -> Any:
    """Write a level or a constant. Levels also match by their spelling, so rare types are text."""
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    if label is None or isinstance(label, str | Integral):
        return label
    if isinstance(label, float):
        return label if np.isfinite(label) else {"number": write_number(label)}
    if isinstance(label, tuple):
        return [*map(_write_label, label)]
    if isinstance(label, datetime.date):
        return {"timestamp" if isinstance(label, datetime.datetime) else "date": label.isoformat()}
    if isinstance(label, datetime.timedelta):
        return {"duration": pd.Timedelta(label).isoformat()}
    if isinstance(label, pd.Interval):
        return {"interval": _write_label((label.left, label.right, label.closed))}
    return spelling(label)


def _read_label(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_read_label, value))
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    return _TYPED[kind].read(content)


def _check_label(value: Any, place: str) -> None:
    if isinstance(value, list):
        list_of(_check_label)(value, place)
    elif isinstance(value, dict):
        object_of({}, {kind: field.check for kind, field in _TYPED.items()})(value, place)
        require(len(value) == 1, f"{place} must have one field")


_TYPED = {
    "number": NUMBER,
    "timestamp": Field(checks.TEXT, read=pd.Timestamp),
    "date": Field(checks.TEXT, read=datetime.date.fromisoformat),
    "duration": Field(checks.TEXT, read=pd.Timedelta),
    "interval": Field(list_of(_check_label, 3, 3), read=lambda x: pd.Interval(*_read_label(x))),
}
LABEL = Field(_check_label, _write_label, _read_label)
LABELS = several(LABEL)
