"""Axes' labels and legends, which show the user's text literally and fit their room."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any
from unicodedata import east_asian_width

from selreport.report.document.inline import printable
from selreport.report.document.numbers import data_value
from selreport.report.style import FONT, RULE, WIDTH

_LINE = 26  # characters in a line of a row's label


def rows_height(rows: int) -> float:
    """Return the height for a plot with a row for each of some items."""
    return max(0.8 + 0.29 * rows, 1.6)


def label_rows(ax: Any, labels: Sequence[str], bold: int | None = None) -> None:
    """Label rows 0, 1, ... from the top down, flush left, in at most two lines each."""
    texts = [_two_lines(label) for label in labels]
    pad = max(text_width(text) * (1.1 if row == bold else 1) for row, text in enumerate(texts)) + 5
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
        ncols=legend_columns(labels),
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


def legend_columns(labels: Sequence[str]) -> int:
    """Return how many of a legend's entries fit in a line."""
    widths, room = [text_width(label) + 2.8 * FONT for label in labels], 72 * WIDTH - 14
    return len(labels) if sum(widths) < room else max(int(room // max(widths)), 1)


def _tick(value: float) -> str:
    return data_value(float(f"{value:.10g}"), 7) if 1e-4 <= abs(value) < 1e7 else f"{value:z.4g}"


def _two_lines(label: str) -> str:
    label = printable(label)
    most = min(_LINE, int(_LINE * 0.66 * FONT * len(label) / max(text_width(label), 1)))
    first, *rest = textwrap.wrap(label, max(most, 1), break_on_hyphens=False) or [""]
    if not rest:
        return first
    second = label.strip()[len(first) :].strip()
    if len(second) > most:
        second = "…" + re.sub(r"^\S{1,8} ", " ", second[1 - most :])
    return f"{first}\n{second}"


def text_width(text: str) -> float:
    """Estimate the width of a label's longest line, in points."""

    def ems(letter: str) -> float:
        if letter in "mwMW@%" or east_asian_width(letter) in "WF":
            return 1.0
        if letter in " .,:;'()[]ijlftrI":
            return 0.36
        return 0.84 if letter in "+~#=<>…" else 0.72 if letter.isupper() else 0.62

    return FONT * max(sum(map(ems, line)) for line in text.split("\n"))
