"""The errors raised for input that can't be used."""

from collections.abc import Iterable
from difflib import get_close_matches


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
    """A saved record is damaged, or was written by a later release."""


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
