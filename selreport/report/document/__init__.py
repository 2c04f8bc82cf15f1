"""A small document model, and its rendering as HTML, Markdown and text. It knows no statistics."""

from selreport.report.document.blocks import (
    Block,
    Cell,
    Column,
    Document,
    Fact,
    Facts,
    Figure,
    FindingGroup,
    Findings,
    Gallery,
    Listing,
    Paragraph,
    Section,
    Table,
    View,
)
from selreport.report.document.inline import Text, code, fill, plain, series, strong
from selreport.report.document.shown import Shown

__all__ = [
    "Block",
    "Cell",
    "Column",
    "Document",
    "Fact",
    "Facts",
    "Figure",
    "FindingGroup",
    "Findings",
    "Gallery",
    "Listing",
    "Paragraph",
    "Section",
    "Shown",
    "Table",
    "Text",
    "View",
    "code",
    "fill",
    "plain",
    "series",
    "strong",
]
