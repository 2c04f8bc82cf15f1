"""The errors raised for input that can't be used."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any


class SelreportError(ValueError):
    """Input that can't be used. The message names the cause and the remedy."""


class ArgumentError(SelreportError):
    """An argument is unknown, malformed, or at odds with another."""


class FormulaError(SelreportError):
    """A formula can't be read or evaluated."""


class DataError(SelreportError):
    """The data is ambiguous, or doesn't suit the model."""


class LimitError(SelreportError):
    """The job is beyond a stated limit, and was refused before it started."""


class FitError(SelreportError):
    """No usable fit exists."""


class RecordError(SelreportError):
    """A saved record or model is damaged, or was written by a later release."""


def suggest(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean 'x'?" for the known name nearest to `name`, or nothing."""
    by_folded = {str(option).casefold(): str(option) for option in known}
    near = get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""


def unknown(kind: str, name: object, known: Iterable[str]) -> ArgumentError:
    """Return the error for a `name` that is not one of a short list of choices."""
    choices = list(known)
    return ArgumentError(
        f"Unknown {kind} {name!r}.{suggest(name, choices)} Use one of: {', '.join(choices)}."
    )


def whole_number(name: str, value: Any, least: int) -> int:
    """Return an argument that must be a whole number, no less than `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ArgumentError(f"{name}={value!r} can't be used. Give a whole number from {least} up.")
    return int(value)
