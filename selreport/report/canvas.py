"""What all plots share: their colours and style, literal labels, and saving."""

import io
import math
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unicodedata import east_asian_width
from xml.etree import ElementTree

from selreport.document import Figure, Text
from selreport.document.inline import printable
from selreport.document.numbers import trimmed
from selreport.errors import ArgumentError

# The hues follow Okabe and Ito's palette. The names are those of the report's CSS variables.
COLOURS = {
    "paper": "#ffffff",
    "ink": "#1d2126",
    "muted": "#59616b",
    "faint": "#a9b0b8",
    "rule": "#dde1e5",
    "tint": "#e6f0f8",
    "blue": "#0072b2",
    "red": "#c24e00",
    "green": "#008a65",
    "orange": "#d99400",
    "purple": "#b8609a",
    "sky": "#4aa5da",
}
PAPER, INK, MUTED, FAINT, RULE, TINT, BLUE, RED, GREEN, ORANGE, PURPLE, SKY = COLOURS.values()
SERIES = tuple(zip((BLUE, RED, GREEN, ORANGE, PURPLE, SKY), "os^Dv<", strict=True))
WIDTH, HEIGHT, FONT = 4.2, 3.0, 8.0  # inches, inches and points
_LINE = 26  # characters in a line of a row's label
_STYLE = {
    "font.size": FONT,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "svg.fonttype": "none",
    "svg.hashsalt": "selreport",
}
_LOCK = threading.RLock()  # matplotlib's settings are shared by all threads


class NotApplicableError(ArgumentError):
    """The comparison has nothing to show in a plot of this kind."""


@dataclass(frozen=True)
class Chart:
    """A plot that is ready to draw. One that is not `telling` is left out of reports."""

    title: str
    caption: Text
    draw: Callable[[Any], None]
    height: float = HEIGHT
    telling: bool = True


def rows_height(rows: int) -> float:
    """Return the height for a plot with a row for each of some items."""
    return max(0.8 + 0.29 * rows, 1.6)


def label_rows(ax: Any, labels: Sequence[str], bold: int | None = None) -> None:
    """Label rows 0, 1, ... from the top down, flush left, in at most two lines each."""
    texts = [_two_lines(label) for label in labels]
    pad = max(_width(text) * (1.1 if row == bold else 1) for row, text in enumerate(texts)) + 5
    ax.tick_params(axis="y", length=0, pad=pad)
    ax.set_yticks(range(len(texts)), texts, ha="left", va="center", size=FONT, parse_math=False)
    if bold is not None:
        ax.get_yticklabels()[bold].set_fontweight("bold")
    ax.set_ylim(len(texts) - 0.5, -0.5)
    ax.spines["left"].set_visible(False)
    ax.hlines(range(len(texts)), 0, 1, RULE, lw=0.6, zorder=0, transform=ax.get_yaxis_transform())


def label_axis(axis: Any, label: str, show: Callable[[float], str] | None = None) -> None:
    """Name a numeric axis, and give it a few ticks in plain numbers."""
    from matplotlib.ticker import MaxNLocator

    axis.set_label_text(label, parse_math=False)
    if axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator(4 if show else 6, steps=[1, 2, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(lambda x, _: (show or _tick)(x).replace("-", "\N{MINUS SIGN}"))


def legend(ax: Any, entries: dict[str, Any]) -> None:
    """Put a legend above the axes, in as many columns as fit."""
    labels = [clipped(label, 30) for label in entries]
    box = ax.legend(
        list(entries.values()),
        ["x"] * len(labels),  # matplotlib would drop a label that starts with an underscore
        loc="lower right",
        bbox_to_anchor=(1, 1.01),
        ncols=_legend_columns(labels),
        frameon=False,
        fontsize=FONT,
        borderaxespad=0,
        borderpad=0.1,
        handlelength=1.5,
        handletextpad=0.4,
        columnspacing=0.9,
        labelspacing=0.25,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)


def clipped(text: str, most: int) -> str:
    """Shorten text from the middle, as names tend to differ at their ends."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def notebook_figure(chart: Chart) -> Any:
    """Draw a chart on a titled figure of its own."""
    from selreport.report.notebook_figure import NotebookFigure

    with _styled():
        figure = NotebookFigure((1.3 * WIDTH, 1.2 * chart.height + 0.2), layout="constrained")
        chart.draw(figure.add_subplot())
        figure.suptitle(chart.title, fontweight="bold")
    return figure


def as_inline_svg(name: str, chart: Chart) -> Figure:
    """Draw a chart as an element of a page: its ids are its own, and its colours the page's."""
    with _styled():
        root = ElementTree.fromstring(_saved(_drawn(chart), "svg", transparent=True))
    ids: dict[str, str] = {}
    variables = {colour: f"var(--{key}, {colour})" for key, colour in COLOURS.items()}

    def renamed(old: str) -> str:
        return ids.setdefault(old, f"{name}-{len(ids)}")

    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element[:] = [child for child in element if not child.tag.endswith(("style", "metadata"))]
        attributes, element.attrib = element.attrib, {}
        for key, value in attributes.items():
            if key == "style":
                element.set(key, re.sub(r"#\w{6}", lambda m: variables.get(m[0], m[0]), value))
            elif key.endswith(("href", "clip-path")):
                value = re.sub(r"#(\w+)", lambda m: f"#{renamed(m[1])}", value)
                element.set(key.rpartition("}")[2], value)
            elif key == "id":
                if element.tag != "g":
                    element.set(key, renamed(value))
            else:
                element.set(key, " ".join(value.split()))
        element.tail = None
        if element.tag != "text":
            element.text = None
    image = ElementTree.tostring(root, encoding="unicode").encode()
    return Figure(name, chart.title, chart.caption, image, "svg")


def as_file(name: str, chart: Chart) -> Figure:
    """Draw a chart as a PNG file, or as SVG where its labels need the reader's own fonts."""
    with _styled() as missing_glyphs:
        figure = _drawn(chart)
        image = _saved(figure, "png", dpi=150)
        if any("Glyph" in str(warning.message) for warning in missing_glyphs):
            return Figure(name, chart.title, chart.caption, _saved(figure, "svg"), "svg")
    return Figure(name, chart.title, chart.caption, image, "png")


@contextmanager
def _styled() -> Iterator[list[warnings.WarningMessage]]:
    """Draw in one style, whatever the user's settings, and hold back warnings about fonts."""
    from matplotlib import style

    with _LOCK, style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph|Matplotlib currently does not support")
        yield caught


def _drawn(chart: Chart) -> Any:
    """Draw a chart, with margins worked out from its labels: a layout engine doubles the time."""
    from matplotlib.figure import Figure

    figure = Figure((WIDTH, chart.height))
    ax = figure.add_subplot()
    ax.tick_params(axis="y", pad=3.5)
    chart.draw(ax)
    left = ax.yaxis.get_tick_params()["pad"] + 2
    if ax.get_ylabel():
        left += max(_width(label.get_text()) for label in ax.get_yticklabels()) + 2.4 * FONT
    top = 6.0
    if (box := ax.get_legend()) is not None:
        labels = [text.get_text() for text in box.get_texts()]
        top += 1.35 * FONT * math.ceil(len(labels) / _legend_columns(labels))
    width, height = 72 * WIDTH, 72 * chart.height
    figure.subplots_adjust(left / width, 31 / height, 1 - 14 / width, 1 - top / height)
    ax.xaxis.set_label_coords(0.5, -20 / (height - 31 - top))
    ax.yaxis.set_label_coords(-(left - 1.3 * FONT) / (width - 14 - left), 0.5)
    ax.set_title("", y=1)  # a given place spares the search for one
    return figure


def _saved(figure: Any, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    metadata = dict.fromkeys(
        ["Software"] if kind == "png" else ["Creator", "Date", "Format", "Type"]
    )
    figure.savefig(buffer, format=kind, metadata=metadata, **options)
    return buffer.getvalue()


def _legend_columns(labels: Sequence[str]) -> int:
    widths, room = [_width(label) + 2.8 * FONT for label in labels], 72 * WIDTH - 14
    return len(labels) if sum(widths) < room else max(int(room // max(widths)), 1)


def _tick(value: float) -> str:
    return trimmed(float(f"{value:.10g}"), 7) if 1e-4 <= abs(value) < 1e7 else f"{value:z.4g}"


def _two_lines(label: str) -> str:
    label = printable(label)
    most = min(_LINE, int(_LINE * 0.66 * FONT * len(label) / max(_width(label), 1)))
    first, *rest = textwrap.wrap(label, max(most, 1), break_on_hyphens=False) or [""]
    if not rest:
        return first
    second = label.strip()[len(first) :].strip()
    if len(second) > most:
        second = "…" + re.sub(r"^\S{1,8} ", " ", second[1 - most :])
    return f"{first}\n{second}"


def _width(text: str) -> float:
    """Estimate the width of a label's longest line, in points."""

    def ems(letter: str) -> float:
        if letter in "mwMW@%" or east_asian_width(letter) in "WF":
            return 1.0
        if letter in " .,:;'()[]ijlftrI":
            return 0.36
        return 0.84 if letter in "+~#=<>…" else 0.72 if letter.isupper() else 0.62

    return FONT * max(sum(map(ems, line)) for line in text.split("\n"))
