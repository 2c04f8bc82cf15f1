"""A record as text: a file to read, or one line inside an HTML report."""

import json
from typing import Any

from selreport.record.build import build_record
from selreport.record.files import write_atomically
from selreport.results.results import Results

_INERT_IN_HTML = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}


def write_json(results: Results, path: Any = None) -> str | None:
    """Write the record to a file, or return its text where there is no path."""
    text = laid_out(build_record(results)) + "\n"
    if path is None:
        return text
    write_atomically(path, text)
    return None


def embedded(results: Results, **more: Any) -> str:
    """Return the record, with any `more` fields, as JSON that can go inside a script element."""
    return _compact(build_record(results) | more).translate(_INERT_IN_HTML)


def _compact(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def laid_out(value: Any, indent: str = "") -> str:
    """Give a line to each field, and to each row of a list of rows."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{_compact(key)}: {laid_out(item, inner)}" for key, item in value.items()]
        opening, closing = "{", "}"
    elif isinstance(value, list) and value and isinstance(value[0], list | dict):
        lines, opening, closing = list(map(_compact, value)), "[", "]"
    else:
        return _compact(value)
    return f"{opening}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{closing}"
