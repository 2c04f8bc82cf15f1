"""Markdown that GitHub, CommonMark and pandoc all read alike."""

import re

from selreport.report.document.blocks import Cell, Table
from selreport.report.document.inline import Span, Text, printable, spans

_SPECIAL = re.compile(
    r"""
    [\\`*\[\]<>|~$&^@{}"] | \#(?!\d)
    | (?<![^\W_])_ | _(?![^\W_])      # an underscore inside a word is harmless
    | :(?=\S) | (?<=www)\.            # emoji and automatic links
    | -(?=-) | \.(?=\.)               # pandoc's dashes and ellipses
    | (?<!\w)'                        # and its quotation marks
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_MARKER = re.compile(r"^(?:[-+=:%](?!\d)|\(|(?:\d+|[A-Za-z]|[ivxlcdm]+)[.)](?=\s|$))")


def inline(text: Text) -> str:
    """Return text that shows literally anywhere: in a paragraph, a heading or a table's cell."""
    written = "".join(map(_span, spans(text))).strip()
    return _LIST_MARKER.sub(lambda m: f"{m[0][:-1]}\\{m[0][-1]}", written)


def fenced(source: str) -> str:
    """Return a block of Python source."""
    source = "\n".join(map(printable, source.split("\n")))
    fence = _backticks(source, 3)
    return f"{fence}python\n{source}\n{fence}"


def grid(table: Table) -> str:
    """Return a table's header and rows."""
    columns = []
    for column in table.columns:
        texts = [inline(column.title), *map(_cell, column.cells)]
        width = min(max(4, *map(len, texts)), 40)  # pandoc shares out the page by these widths
        right = column.role == "number"
        texts.insert(1, "-" * (width - 1) + ":" if right else ":" + "-" * (width - 1))
        columns.append([text.rjust(width) if right else text.ljust(width) for text in texts])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _cell(cell: Cell) -> str:
    text = f"**{inline(cell.text)}**" if cell.marked else inline(cell.text)
    return text + (f" **({inline(', '.join(cell.tags))})**" if cell.tags else "")


def _span(span: Span) -> str:
    # Parsers disagree on how a pipe is escaped inside backticks, so such text goes without.
    if span.style == "code" and "|" not in span.text:
        fence, space = _backticks(span.text, 1), " " * ("`" in span.text)
        return f"{fence}{space}{span.text}{space}{fence}"
    escaped = _SPECIAL.sub(r"\\\g<0>", span.text)
    return f"**{escaped}**" if span.style == "strong" else escaped


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
