"""Read a saved record or model, trusting nothing in it."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from selreport.errors import ArgumentError, RecordError
from selreport.record.build import FORMAT
from selreport.record.checks import Malformed
from selreport.record.files import Where
from selreport.record.schema import check_record

MAX_BYTES = 2**30  # a million candidates take about half of this
_OPENING_TAG = re.compile(r"""<script\b[^<>]{0,200}\bid=["']?selreport-record\b[^<>]{0,200}>""")


class Document(NamedTuple):
    """A kind of JSON file: what it is called, the field that marks it, and what writes it."""

    noun: str
    marker: str
    format: int
    check: Callable[[dict[str, Any]], None]
    writer: str

    @property
    def remedy(self) -> str:
        """What to do about a file that can't be read."""
        return f"Give a file as {self.writer} wrote it."


_RECORD = Document("record", "record", FORMAT, check_record, "to_json() or to_html()")


def read_record(path: Any) -> dict[str, Any]:
    """Return the record in a JSON file or an HTML report, with its shape checked."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(
            f"The path is a {type(path).__name__}. Give the name of a saved report or record, "
            "and then the data."
        )
    text = read_text(path, _RECORD).lstrip()
    name = repr(str(path))
    return parsed(text if text.startswith("{") else _inside_html(text, name), name, _RECORD)


def parsed(text: str, name: str, kind: Document) -> dict[str, Any]:
    """Return what the text of the file `name` holds, with its shape checked.

    Raises
    ------
    RecordError
        If it is of another kind, or damaged, or of a later format.
    """
    noun, remedy = kind.noun, kind.remedy
    try:
        found = json.loads(
            text, parse_constant=_refuse_constant, object_pairs_hook=_without_repeats
        )
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise RecordError(
            f"The {noun} in {name} is cut short or is not valid JSON ({cause}). {remedy}"
        ) from None
    if not isinstance(found, dict) or found.get(kind.marker) != "selreport":
        raise RecordError(f"{name} holds JSON, but no selreport {noun}. {remedy}")
    if type(version := found.get("format")) is int and version > kind.format:
        raise RecordError(
            f"The {noun} in {name} has format {version}, which is newer than this release can read "
            f"(format {kind.format}). Upgrade selreport."
        )
    try:
        kind.check(found)
    except Malformed as error:
        raise RecordError(f"The {noun} in {name} is damaged: {error}. {remedy}") from None
    return found


def read_text(path: Where, kind: Document) -> str:
    """Return the text of a file, or raise a `RecordError` if it can't be of this kind."""
    name, file, remedy = f"{str(path)!r:.200}", Path(os.path.expanduser(path)), kind.remedy
    if not os.path.isfile(file):
        raise RecordError(
            f"There is no file {name}. Give the path of one that {kind.writer} wrote."
        )
    if (size := file.stat().st_size) > MAX_BYTES:
        raise RecordError(f"{name} has {size:,} bytes; the limit is {MAX_BYTES:,}. {remedy}")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise RecordError(
            f"{name} is not UTF-8 text, so it holds no {kind.noun}. {remedy}"
        ) from None


def _inside_html(text: str, name: str) -> str:
    _, *after = _OPENING_TAG.split(text, maxsplit=2)
    if len(after) != 1:
        raise RecordError(
            f"{name} holds {'more than one' if after else 'no'} selreport record. {_RECORD.remedy}"
        )
    return after[0].partition("</script")[0]


def _refuse_constant(token: str) -> None:
    raise ValueError(f"{token} is not strict JSON")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated field, whose first value a person would read and the last a program."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a field is given twice")
    return fields
