"""Checks on the shape of JSON, from which the formats of records and saved models are built."""

import reprlib
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Check: TypeAlias = Callable[[Any, str], None]  # takes a value and its place in the file
LATER = ", which may come from a later release of selreport"


class Malformed(Exception):
    """A field has the wrong shape."""


def require(condition: bool, problem: str) -> None:
    """Raise `Malformed` unless the condition holds."""
    if not condition:
        raise Malformed(problem)


def satisfies(what: str, test: Callable[[Any], bool]) -> Check:
    """Check by a test, of which `what` is the description."""

    def check(value: Any, place: str) -> None:
        if not test(value):
            raise Malformed(f"{place} must be {what}, not {reprlib.repr(value)}")

    return check


def is_number(value: Any) -> bool:
    """Tell whether a value is a finite number."""
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def whole(least: int, most: float = float("inf")) -> Check:
    """Check a whole number in a range."""
    what = f"a whole number from {least} " + ("up" if most == float("inf") else f"to {most}")
    return satisfies(what, lambda x: type(x) is int and least <= x <= most)


def one_of(*options: str) -> Check:
    """Check a choice among some words."""
    return satisfies(f"one of {', '.join(options)}", lambda x: isinstance(x, str) and x in options)


def either(check: Check, *others: Any) -> Check:
    """Check a value, unless it is one of the `others`."""
    return lambda value, place: None if value in others else check(value, place)


def list_of(item: Check, least: int = 0, most: float = float("inf")) -> Check:
    """Check a list's length and each of its items."""

    def check(value: Any, place: str) -> None:
        LIST(value, place)
        require(least <= len(value) <= most, f"{place} can't have {len(value)} items")
        for at, each in enumerate(value):
            item(each, f"{place}[{at}]")

    return check


def row_of(*items: Check) -> Check:
    """Check a list that has a check for each place."""

    def check(value: Any, place: str) -> None:
        LIST(value, place)
        require(len(value) == len(items), f"{place} must have {len(items)} items")
        for at, (item, each) in enumerate(zip(items, value, strict=True)):
            item(each, f"{place}[{at}]")

    return check


def mapping_of(item: Check) -> Check:
    """Check each of an object's values."""

    def check(value: Any, place: str) -> None:
        OBJECT(value, place)
        for key, each in value.items():
            item(each, f"{place}[{key!r:.60}]")

    return check


def object_of(required: Mapping[str, Check], only: Mapping[str, Check] | None = None) -> Check:
    """Check the `required` fields. Given `only`, those are the sole others allowed."""

    def check(value: Any, place: str) -> None:
        OBJECT(value, place)
        for key, field in required.items():
            require(key in value, f"{place} lacks the field {key!r}")
            field(value[key], f"{place}.{key}")
        if only is not None:
            for key in sorted(value.keys() - required.keys()):
                require(key in only, f"{place} has the unknown field {key!r:.60}{LATER}")
                only[key](value[key], f"{place}.{key}")

    return check


def known_kind(value: Any, place: str, kinds: Mapping[str, Any]) -> str:
    """Return an object's field "kind", which must be one of `kinds`."""
    object_of({"kind": TEXT})(value, place)
    kind: str = value["kind"]
    require(kind in kinds, f"{place} is of the unknown kind {kind!r:.60}{LATER}")
    return kind


OBJECT = satisfies("an object", lambda x: isinstance(x, dict))
LIST = satisfies("a list", lambda x: isinstance(x, list))
TEXT = satisfies("text", lambda x: isinstance(x, str))
FLAG = satisfies("true or false", lambda x: type(x) is bool)
NUMBER = satisfies("a number", is_number)
CELL = either(NUMBER, None, "inf", "-inf")
COUNT = whole(0)
