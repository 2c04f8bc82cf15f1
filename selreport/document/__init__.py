"""A small document model, and its rendering as HTML, Markdown and text. It knows no statistics."""

from selreport.document.blocks import (
    Block,
    Cell,
    Column,
    Document,
    Fact,
    Facts,
    Figure,
    Gallery,
    Listing,
    Notice,
    Notices,
    Paragraph,
    Section,
    Table,
    View,
)
from selreport.document.inline import Text, code, fill, plain, series, strong
from selreport.document.viewable import Summary, Viewable

__all__ = [
    "Block",
    "Cell",
    "Column",
    "Document",
    "Fact",
    "Facts",
    "Figure",
    "Gallery",
    "Listing",
    "Notice",
    "Notices",
    "Paragraph",
    "Section",
    "Summary",
    "Table",
    "Text",
    "View",
    "Viewable",
    "code",
    "fill",
    "plain",
    "series",
    "strong",
]
