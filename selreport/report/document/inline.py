"""Running text. It never holds markup, so each format can escape all of it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

# Control characters, lone surrogates, and the marks that reverse the text around them.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class Span:
    """A run of text in one style."""

    text: str
    style: Literal["plain", "code", "strong"] = "plain"


Text: TypeAlias = "str | Span | tuple[Text, ...]"


def code(text: object) -> Span:
    """Mark a name, a formula or a level."""
    return Span(str(text), "code")


def strong(text: str) -> Span:
    """Mark text for emphasis."""
    return Span(text, "strong")


def fill(sentence: str, *parts: Text) -> Text:
    """Put `parts` in place of each {} in a sentence, which must hold none of the user's text."""
    first, *rest = sentence.split("{}")
    return (first, *zip(parts, rest, strict=True))


def series(items: Iterable[Text], most: int | None = None) -> Text:
    """Join items as "a, b and c", or as "a, b and 7 more"."""
    parts = list(items)
    if most is not None and len(parts) > most + 1:
        parts = [*parts[:most], f"{len(parts) - most:,} more"]
    joints = [", "] * (len(parts) - 2) + [" and "] * (len(parts) > 1) + [""]
    return tuple(zip(parts, joints, strict=False))


def printable(text: str) -> str:
    """Turn line breaks and tabs into spaces, and spell out other characters that don't print."""
    return _UNPRINTABLE.sub(lambda m: " " if m[0] in "\t\n\r" else ascii(m[0])[1:-1], text)


def spans(text: Text) -> list[Span]:
    """Flatten text into printable runs, joining neighbours of one style."""
    runs: list[Span] = []
    for span in _leaves(text):
        if span.text:
            before = runs.pop().text if runs and runs[-1].style == span.style else ""
            runs.append(Span(before + printable(span.text), span.style))
    return runs


def plain(text: Text) -> str:
    """Return text without its styles."""
    return "".join(span.text for span in spans(text))


def _leaves(text: Text) -> Iterator[Span]:
    if isinstance(text, tuple):
        for part in text:
            yield from _leaves(part)
    else:
        yield Span(text) if isinstance(text, str) else text
