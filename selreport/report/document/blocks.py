"""The parts of a document. Templates tell them apart by `kind`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from selreport.report.document.inline import Text, plain


@dataclass(frozen=True)
class Paragraph:
    """Running text: a "lead" stands out, and a "note" is small print."""

    kind: ClassVar[str] = "paragraph"
    text: Text
    role: Literal["body", "lead", "note"] = "body"


@dataclass(frozen=True)
class Fact:
    """A labelled value, perhaps with a few words on it."""

    label: str
    value: Text
    note: Text = ""


@dataclass(frozen=True)
class Facts:
    """Labelled values, as a list or, for the `headline` ones, side by side and large."""

    kind: ClassVar[str] = "facts"
    facts: Sequence[Fact]
    headline: bool = False


@dataclass(frozen=True)
class Cell:
    """A table's cell, with the unrounded value to sort by, and whether it is singled out."""

    text: Text
    value: float | None = None
    marked: bool = False
    tags: Sequence[str] = ()


@dataclass(frozen=True)
class Column:
    """A table's column. Numbers are set to the right, and only a "name" or "prose" may wrap."""

    title: str
    cells: Sequence[Cell]
    role: Literal["number", "label", "name", "prose"] = "number"

    @property
    def longest(self) -> int:
        """The characters in the longest cell."""
        return max(len(plain(text)) for text in (self.title, *(cell.text for cell in self.cells)))


@dataclass(frozen=True)
class Table:
    """Columns of equal length, with perhaps one row in the `spotlight`."""

    kind: ClassVar[str] = "table"
    columns: Sequence[Column]
    title: str = ""
    caption: Text = ""
    spotlight: int | None = None
    sortable: bool = True

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        """The cells, row by row."""
        return list(zip(*(column.cells for column in self.columns), strict=True))


@dataclass(frozen=True)
class Figure:
    """A picture, whose `name` is fit for a file's."""

    name: str
    title: str
    caption: Text
    image: bytes
    format: Literal["svg", "png"]


@dataclass(frozen=True)
class Gallery:
    """Figures, side by side where there is room."""

    kind: ClassVar[str] = "gallery"
    figures: Sequence[Figure]


@dataclass(frozen=True)
class FindingGroup:
    """One message, with its severity (`level`), its code and the candidates that it is about."""

    level: str
    code: str
    subject: Text
    message: Text


@dataclass(frozen=True)
class Findings:
    """A list of findings. Users' templates know the macro and the field as `notices`."""

    kind: ClassVar[str] = "notices"
    notices: Sequence[FindingGroup]


@dataclass(frozen=True)
class Listing:
    """Python source."""

    kind: ClassVar[str] = "listing"
    source: str


Block: TypeAlias = Paragraph | Facts | Table | Gallery | Findings | Listing


@dataclass(frozen=True)
class Section:
    """A heading and what follows it."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    """A report.

    Attributes
    ----------
    title : str
    byline : sequence of str
    purpose : sequence of Paragraph
    sections : dict
        In order, by a name that is also the section's anchor and its block in the templates.
    """

    title: str
    byline: Sequence[str]
    purpose: Sequence[Paragraph]
    sections: dict[str, Section]

    @property
    def figures(self) -> list[Figure]:
        """Every figure, in order."""
        galleries = (block for block in self._blocks() if isinstance(block, Gallery))
        return [figure for gallery in galleries for figure in gallery.figures]

    def label(self, part: Table | Figure) -> str:
        """Return "Table 2" or "Figure 5"."""
        tables = [block for block in self._blocks() if isinstance(block, Table) and block.title]
        peers = tables if isinstance(part, Table) else self.figures
        return f"{type(part).__name__} {[id(peer) for peer in peers].index(id(part)) + 1}"

    def _blocks(self) -> Iterator[Block]:
        return (block for section in self.sections.values() for block in section.blocks)


@dataclass(frozen=True)
class View:
    """The compact account of one object, for a console or a notebook."""

    title: Text
    blocks: Sequence[Paragraph | Facts | Table | Findings]
