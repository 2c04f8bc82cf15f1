"""A view as plain text."""

import textwrap
from itertools import zip_longest

from selreport.report.document.blocks import Cell, Column, Facts, Findings, Paragraph, Table, View
from selreport.report.document.inline import Text, plain

WIDTH = 100


def view_as_text(view: View) -> str:
    """Lay a view out for a console."""
    title = _wrapped(view.title)
    parts = [f"{title}\n{'=' * min(len(title), WIDTH)}", *map(_block, view.blocks)]
    return "\n\n".join(parts)


def _block(block: Paragraph | Facts | Table | Findings) -> str:
    match block:
        case Paragraph():
            return _wrapped(block.text)
        case Facts():
            indent = max(len(fact.label) for fact in block.facts) + 2
            return "\n".join(
                _wrapped((f.value, " " if f.note else "", f.note), f.label.ljust(indent), indent)
                for f in block.facts
            )
        case Findings():
            return "\n".join(
                _wrapped((n.subject, ": " if n.subject else "", n.message), head, 4)
                for n in block.notices
                for head in [f"{n.level.capitalize()} [{n.code}] "]
            )
        case Table():
            parts = (block.title, _grid(block), _wrapped(block.caption))
            return "\n".join(filter(None, parts))


def _wrapped(text: Text, head: str = "", indent: int = 0) -> str:
    return textwrap.fill(
        plain(text),
        WIDTH,
        initial_indent=head,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _grid(table: Table) -> str:
    texts = [_texts(column) for column in table.columns]
    widths = [max(map(len, column)) for column in texts]
    widest = max(range(len(widths)), key=widths.__getitem__)
    room = WIDTH - (sum(widths) - widths[widest]) - 2 * len(widths)
    widths[widest] = min(widths[widest], max(room, 32))
    align = [str.rjust if column.role == "number" else str.ljust for column in table.columns]
    lines = []
    for i, row in enumerate(zip(*texts, strict=True)):
        gutter = "" if table.spotlight is None else "> " if i - 1 == table.spotlight else "  "
        cells = (
            [text] if len(text) <= width else textwrap.wrap(text, width, subsequent_indent="  ")
            for text, width in zip(row, widths, strict=True)
        )
        for line in zip_longest(*cells, fillvalue=""):
            padded = (pad(x, width) for pad, x, width in zip(align, line, widths, strict=True))
            lines.append((gutter + "  ".join(padded)).rstrip())
            gutter = " " * len(gutter)
    return "\n".join([lines[0], "-" * max(map(len, lines)), *lines[1:]])


def _texts(column: Column) -> list[str]:
    space = " " * any(cell.marked for cell in column.cells)

    def text(cell: Cell) -> str:
        tags = f" ({', '.join(cell.tags)})" if cell.tags else ""
        return plain(cell.text) + ("*" if cell.marked else space) + tags

    return [plain(column.title) + space, *map(text, column.cells)]
