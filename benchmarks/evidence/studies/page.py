"""The pieces of the page: tables, figures and sections."""

import re
import textwrap
from dataclasses import dataclass

from studies.monte_carlo import MARGIN

# Okabe and Ito's colours, each with a marker of its own, so that colour is never the only cue.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")
MARKERS = "os^D"
WIDTH = 130
_RELATIONS = {"near": "=", "above": ">", "below": "<"}


@dataclass(frozen=True)
class Section:
    """Markdown blocks under a title, the claims among them, and the figures by file stem."""

    title: str
    blocks: list
    claims: list
    figures: dict


def prose(text, width=WIDTH):
    """Reflow indented paragraphs, keeping each figure and its error on one line."""
    paragraphs = (" ".join(part.split()) for part in re.split(r"\n\s*\n", text.strip()))
    return "\n\n".join(
        textwrap.fill(part.replace(" ± ", "\0±\0"), width, break_on_hyphens=False)
        for part in paragraphs
    ).replace("\0", " ")


def item(text):
    return "- " + prose(text, WIDTH - 2).replace("\n", "\n  ")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def claims_table(claims):
    rows = [
        [
            claim.text,
            f"{_RELATIONS[claim.relation]} {claim.target:.3g}",
            f"{claim.estimate:.3f}",
            "holds" if claim.holds else "**fails**",
        ]
        for claim in claims
    ]
    return table(["Quantity", "Claim", "Measured", f"At {MARGIN} SE"], rows)


def panels(*titles, height=3.2, **options):
    """Return a figure and a row of titled axes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.5, height), layout="constrained")
    axes = figure.subplots(1, len(titles), **options)
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, fontsize=10, loc="left")
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def curves(ax, series, xlabel, ylabel, *, log=False, line="-"):
    """Draw {label: {x: Estimate}} with bars of two standard errors."""
    for (label, points), colour, marker in zip(series.items(), COLOURS, MARKERS, strict=False):
        ax.errorbar(
            list(points),
            [each.mean for each in points.values()],
            [2 * each.se for each in points.values()],
            label=label,
            color=colour,
            marker=marker,
            markersize=4,
            linestyle=line,
            linewidth=1.2,
        )
    if log:
        ax.set_xscale("log")
        ax.set_xticks(list(points), [f"{x:,}" for x in points])
        ax.minorticks_off()
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.legend(frameon=False, fontsize=9)


def theory(ax, x, y, label=None):
    ax.plot(x, y, color="black", linestyle="--", linewidth=0.9, label=label)
