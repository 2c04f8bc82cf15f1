"""Read a saved record, trusting nothing in it."""

import json
import os
import re
from pathlib import Path
from typing import Any

from selreport.errors import ArgumentError, RecordError
from selreport.record.build import FORMAT
from selreport.record.schema import Malformed, check_record

MAX_BYTES = 2**30  # a million candidates take about half of this
_OPENING_TAG = re.compile(r"""<script\b[^<>]{0,200}\bid=["']?selreport-record\b[^<>]{0,200}>""")
_REMEDY = "Give a file as to_json() or to_html() wrote it."


def read_record(path: Any) -> dict[str, Any]:
    """Return the record in a JSON file or an HTML report, with its shape checked.

    Raises
    ------
    RecordError
        If there is none, or it is damaged, or of a later format.
    """
    text = _read_text(path).lstrip()
    name = repr(str(path))
    try:
        record = json.loads(
            text if text.startswith("{") else _inside_html(text, name),
            parse_constant=_refuse_constant,
            object_pairs_hook=_without_repeats,
        )
    except RecordError:
        raise
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise RecordError(
            f"The record in {name} is cut short or is not valid JSON ({cause}). {_REMEDY}"
        ) from None
    if not isinstance(record, dict) or record.get("record") != "selreport":
        raise RecordError(f"{name} holds JSON, but no selreport record. {_REMEDY}")
    if type(found := record.get("format")) is int and found > FORMAT:
        raise RecordError(
            f"The record in {name} has format {found}, which is newer than this release can read "
            f"(format {FORMAT}). Upgrade selreport."
        )
    try:
        check_record(record)
    except Malformed as error:
        raise RecordError(f"The record in {name} is damaged: {error}. {_REMEDY}") from None
    return record


def _read_text(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(
            f"The path is a {type(path).__name__}. Give the name of a saved report or record, "
            "and then the data."
        )
    name, file = f"{str(path)!r:.200}", Path(os.path.expanduser(path))
    if not os.path.isfile(file):
        raise RecordError(f"There is no file {name}. Give the path of a saved report or record.")
    if (size := file.stat().st_size) > MAX_BYTES:
        raise RecordError(f"{name} has {size:,} bytes; the limit is {MAX_BYTES:,}. {_REMEDY}")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise RecordError(f"{name} is not UTF-8 text, so it holds no record. {_REMEDY}") from None


def _inside_html(text: str, name: str) -> str:
    _, *after = _OPENING_TAG.split(text, maxsplit=2)
    if len(after) != 1:
        raise RecordError(
            f"{name} holds {'more than one' if after else 'no'} selreport record. {_REMEDY}"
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
