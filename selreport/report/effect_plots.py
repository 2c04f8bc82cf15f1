"""Plots of what a fit predicts along one variable, over the rows or the exposure there."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError
from selreport.findings import counted
from selreport.record.privacy import LEAST_NAMED, is_personal, lone_rows, withheld
from selreport.report.canvas import Chart, NotApplicableError, separate_bars
from selreport.report.document import Text, code, fill
from selreport.report.document.numbers import data_value
from selreport.report.labels import clipped, label_axis, label_rows, legend
from selreport.report.standard_errors import kind_called_for
from selreport.report.style import DASHES, RULE, SERIES
from selreport.results.diagnostics import diagnostics_of
from selreport.results.effects import Effects, effects_of
from selreport.results.results import Results

Subject: TypeAlias = tuple[str, str | None]  # a variable, and any that it interacts with

_LEVELS = 15  # rows of a factor's plot
_HEIGHT = 2.3  # inches
_BARS = 0.16  # of the axes, which the tallest bar fills
_MOST_BARS = 26
_MOST_TICKS = 6
_SAMPLE = 2000  # rows, from which the size of each term is judged
_WILD = 3.0  # spans of the curves, beyond which a band runs off the plot


@dataclass(frozen=True)
class _Shown:
    """Those of a variable's values that a plot has, with their places among all of them."""

    values: list[Any]
    texts: list[str]
    places: Array
    left_out: int


def subjects(results: Results, name: str) -> list[Subject]:
    """List a fit's variables to plot, each with any that it interacts with, the largest first."""
    effects = effects_of(results, name)
    fit, design = effects.fit, effects.fit.model.design
    rows = np.linspace(0, design.n - 1, min(design.n, _SAMPLE)).astype(np.intp)
    matrix, beta = design.take(rows).sparse().tocsc(), np.nan_to_num(fit.beta)
    sizes: dict[tuple[str, ...], float] = {}
    names = {each: at for at, each in enumerate(effects.names)}
    for block, at in design.encoding.placed_blocks():
        if at.start < design.fixed and (beta[at].any() or not fit.penalised):
            used = {x for part in block.parts for x in design.encoding.factors[part.factor].kinds}
            ordered = sorted(used, key=names.__getitem__)
            for group in combinations(ordered, min(len(used), 2)) if used else ():
                size = float(np.std(matrix[:, at] @ beta[at]))
                sizes[group] = max(sizes.get(group, 0), size)
    paired = {x for group in sizes if len(group) == 2 for x in group}
    size_of = {x: max(sizes.get((y,), 0) for y in x) for x in sizes}
    groups = [x for x in sizes if len(x) == 2 or x[0] not in paired]
    groups.sort(key=lambda x: -max(sizes[x], size_of[x]))

    def breadth(variable: str) -> tuple[bool, int]:
        """Rank a pair's variables for the axis: a number first, then the one with more values."""
        each = effects.variables[variable]
        return not each.has_levels and len(each.grid[0]) > 2, len(each.grid[0])

    pairs = (sorted(x, key=breadth, reverse=True) if len(x) == 2 else x for x in groups)
    return [(x[0], x[1] if len(x) == 2 else None) for x in pairs]


def effect(results: Results, name: str | None, variable: str, by: str | None = None) -> Chart:
    """Chart a candidate's prediction along a variable, with a line for some values of another."""
    effects = effects_of(results, results.choice if name is None else name)
    fit, along = effects.fit, effects.variable(variable, by)
    outcomes = fit.model.likelihood.levels
    if not (outcomes or fit.model.likelihood.has_mean):
        raise NotApplicableError("The response has no mean under this candidate.")
    if any(_is_dated(effects, each) for each in (variable, by) if each is not None):
        raise NotApplicableError("A plot names no date. Draw it from the fit's effects().")
    values, place = along.grid
    as_rows = along.has_levels or values == [0, 1]
    shown = _shown(results, effects, variable, values, place, _LEVELS)
    support = effects.support(place, len(values))
    rows, bars = (support.get(key, support["rows"])[shown.places] for key in ("rows", "exposure"))

    settings, labels, left_out = {variable: shown.values}, [""], shown.left_out
    if by is not None:
        lines = _shown(results, effects, by, *effects.lines(by), len(SERIES))
        settings = {
            variable: shown.values * len(lines.values),
            by: [x for x in lines.values for _ in shown.values],
        }
        labels, left_out = [*lines.texts], left_out + lines.left_out
        if not isinstance(lines.values[0], str):  # a bare 0 or 1 says little
            labels[0] = f"{clipped(by, 14)} = {labels[0]}"
    lone = lone_rows(results, fit.fitted.procedure).coefficients
    curve = effects.curve(settings, 0.05, kind_called_for(results, fit.name), lone)
    found = np.where(curve.uses, np.nan, curve.values).reshape(
        3, -1, len(labels), len(shown.values)
    )
    notes = [f" It leaves out {counted(left_out, 'rarer or identifying level')}."] * bool(left_out)
    if outcomes and by is None:
        found, labels = found[:, : len(SERIES), 0], value_texts(outcomes)[: len(SERIES)]
        notes += [f" These are the first {len(SERIES)} outcomes."] * (len(outcomes) > len(SERIES))
    else:
        found = found[:, -1]
    if not np.isfinite(found[0]).any():
        raise NotApplicableError("The fit does not determine it, or it rests on a single row.")
    if np.isnan(found[0]).any():
        notes.append(" A gap is where the data don't determine the mean, or a single row does.")
    if not fit.penalised and (np.isfinite(found[0]) & np.isnan(found[1])).any():
        notes.append(" Where there is no interval, the data give no standard error.")
    if by is not None and effects.variables[by].has_levels and not as_rows:
        found = np.where(
            _within_range(place, len(values), effects.lines(by)[1], lines), found, np.nan
        )
    response = _response_label(
        results, effects, outcomes[-1] if outcomes and by is not None else None
    )

    def draw(ax: Any) -> None:
        if as_rows:
            drawn = _draw_levels(ax, shown.texts, found, bars * (rows > 1))
        else:
            x = np.array(shown.values, float)
            drawn = _draw_curves(ax, x, found, bars, rows, along.log_shift)
            label_axis(ax.xaxis, clipped(variable, 50))
            if isinstance(values[0], int) and along.log_shift is None:
                ax.locator_params(axis="x", integer=True, min_n_ticks=2)
        _set_range(ax, "x" if as_rows else "y", found, response)
        if len(labels) > 1:
            legend(ax, dict(zip(labels, drawn, strict=True)))

    beneath = "exposure" if "exposure" in support else "rows"
    caption: Text = f"Grey bars show the {beneath}.{''.join(notes)}"
    if by is not None:
        caption = fill("Each colour is a value of {}. {}", code(by), caption)
    title = f"Effect of {clipped(variable, 40)}" + ("" if by is None else f", by {clipped(by, 40)}")
    height = 0.75 + len(shown.values) * max(0.27, 0.1 * len(labels)) + 0.2 * (len(labels) > 1)
    return Chart(title, caption, draw, max(height, 1.4) if as_rows else _HEIGHT)


def chosen_effect(results: Results, name: str | None, by: Any) -> Chart:
    """Chart the variable or the pair that a user names, or by default the largest effect."""
    if by is None:
        if not (found := subjects(results, results.choice if name is None else name)):
            raise NotApplicableError("The model has no variable with an effect.")
        return effect(results, name, *found[0])
    if isinstance(by, str):
        return effect(results, name, by)
    if not isinstance(by, list | tuple) or len(by) not in (1, 2):
        raise ArgumentError(
            "For the 'effects' plot, give by= the name of a variable, or a list of two names for "
            "a line at each value of the second."
        )
    return effect(results, name, *by)


def value_texts(values: Sequence[Any]) -> list[str]:
    """Spell levels as they are, and numbers to four digits, or as many as tell them apart."""
    for digits in range(4, 16):
        texts = [data_value(x, digits) if isinstance(x, float) else str(x) for x in values]
        if len(set(texts)) == len(texts):
            break
    return texts


def is_private(results: Results, effects: Effects, name: str, place: Array) -> Array:
    """Flag the levels of a variable that a report must not name."""
    personal = is_personal(place, results.common_scale.sample)
    return personal | (name in withheld(results).groupings and effects.variables[name].has_levels)


def _is_dated(effects: Effects, name: str) -> bool:
    return effects.variables[name].column.kind == "date" and not effects.variables[name].has_levels


def _shown(
    results: Results, effects: Effects, name: str, values: list[Any], place: Array, most: int
) -> _Shown:
    """Keep all of a number's values, or the commonest levels that may be named."""
    places = np.arange(len(values))
    if effects.variables[name].has_levels:
        order = np.argsort(-effects.support(place, len(values))["rows"], kind="stable")
        places = np.sort(order[~is_private(results, effects, name, place)[order]][:most])
    if not len(places):
        raise NotApplicableError(f"Each level of {name!r} could identify a person.")
    kept, texts = ([each[j] for j in places] for each in (values, value_texts(values)))
    return _Shown(kept, texts, places, len(values) - len(places))


def _within_range(place: Array, size: int, level: Array, lines: _Shown) -> Array:
    """Mark the (lines, size) points that each level's rows span, and one more on either side."""
    rows = np.bincount(level * size + place, minlength=(level.max() + 1) * size).reshape(-1, size)
    rows, points = rows[lines.places], np.arange(size)
    first, last = (rows > 0).argmax(axis=1), size - 1 - (rows[:, ::-1] > 0).argmax(axis=1)
    inside = (first[:, None] - 1 <= points) & (points <= last[:, None] + 1)
    return inside | (rows.sum(axis=1) < LEAST_NAMED)[:, None]  # the range of a few is their values


def _response_label(results: Results, effects: Effects, outcome: Any) -> str:
    fit = effects.fit
    response, event = clipped(fit.common_scale.response, 18), fit.common_scale.event
    if not diagnostics_of(results, fit.name).is_binomial:
        event = None
    if outcome is not None or event is not None:
        return clipped(f"Chance that {response} is {event if outcome is None else outcome}", 34)
    if fit.model.likelihood.levels:
        return f"Chance, by {response}"
    if response.startswith("cbind("):
        return "Chance of success"
    return f"Mean {response}" if fit.model.exposure is None else f"{response} per exposure"


def _draw_curves(
    ax: Any, x: Array, found: Array, bars: Array, rows: Array, log_shift: float | None
) -> list[Any]:
    drawn, few = [], len(x) <= len(SERIES)
    for (mean, low, high), (colour, marker), dashes in zip(
        found.transpose(1, 0, 2), SERIES, DASHES, strict=False
    ):
        if np.isfinite(low).any():
            ax.fill_between(x, low, high, color=colour, alpha=0.16, lw=0)
        drawn += ax.plot(x, mean, color=colour, ls=dashes, marker=marker if few else "", ms=3)
    edges, heights = _histogram(x if log_shift is None else np.log(x + log_shift), bars, rows)
    if log_shift is not None:
        _set_log_scale(ax, log_shift, x[0], x[-1])
        edges = np.exp(edges) - log_shift
    heights = _BARS * heights / (heights.max() or 1)
    ax.stairs(heights, edges, fill=True, color=RULE, transform=ax.get_xaxis_transform(), zorder=0)
    ax.set_xlim(edges[0], edges[-1])
    return drawn


def _set_log_scale(ax: Any, shift: float, low: float, high: float) -> None:
    """Make the horizontal axis even in log(x + shift), which has a place for 0 if shift > 0."""
    if shift:
        functions = (lambda x: np.log(x + shift), lambda y: np.exp(y) - shift)
        ax.set_xscale("function", functions=functions)
    else:
        ax.set_xscale("log")
    least = max(low, shift)
    powers = 10 ** np.arange(np.floor(np.log10(least)), np.ceil(np.log10(high)) + 1)
    for steps in [1, 2, 5], [1, 3], [1]:
        ticks = [x for x in np.outer(powers, steps).flat if least <= x <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    ax.set_xticks([0] * bool(shift) + ticks[:: -(-len(ticks) // _MOST_TICKS)])
    ax.minorticks_off()


def _histogram(x: Array, bars: Array, rows: Array) -> tuple[Array, Array]:
    """Return the edges and heights of a few bars, none of which singles out a few rows."""
    half = np.diff(x).min() / 2 if len(x) > 1 else 0.5
    if len(x) <= _MOST_BARS and rows[rows > 0].min() >= LEAST_NAMED:
        return separate_bars(x, 0.9 * half, bars)
    starts, step = [0], -(-len(x) // _MOST_BARS)
    for at in range(step, len(x), step):
        if min(rows[starts[-1] : at].sum(), rows[at:].sum()) >= LEAST_NAMED:
            starts.append(at)
    edges = np.r_[x[0] - half, (x[:-1] / 2 + x[1:] / 2), x[-1] + half][[*starts, len(x)]]
    return edges, np.add.reduceat(bars, starts) / np.diff(edges)


def _draw_levels(ax: Any, names: list[str], found: Array, bars: Array) -> list[Any]:
    drawn, places, lines = [], np.arange(len(names)), found.shape[1]
    for j, (colour, marker) in enumerate(SERIES[:lines]):
        y = places + 0.7 * (j - (lines - 1) / 2) / lines
        ax.hlines(y, found[1, j], found[2, j], colour, lw=1.4)
        drawn += ax.plot(found[0, j], y, marker, color=colour)
    widths, beside = _BARS * bars / (bars.max() or 1), ax.get_yaxis_transform()
    edges, heights = separate_bars(places, 0.3, widths)
    ax.stairs(heights, edges, orientation="horizontal", fill=True, color=RULE, transform=beside)
    label_rows(ax, names)
    return drawn


def _set_range(ax: Any, name: str, found: Array, label: str) -> None:
    """Fit the means and all but the wildest bands in, beside a strip for the bars."""
    means, ends = found[0][np.isfinite(found[0])], found[np.isfinite(found)]
    widths = (found[2] - found[1])[np.isfinite(found[2] - found[1])]
    room = _WILD * max(np.ptp(means), widths.min() if len(widths) else 0)
    low, high = max(ends.min(), means.min() - room), min(ends.max(), means.max() + room)
    span = (high - low) if high - low > 1e-9 * abs(high) else (0.1 * abs(high) or 1.0)
    limits = low - span * (_BARS + 0.04) / (0.92 - _BARS), high + 0.05 * span
    getattr(ax, f"set_{name}lim")(limits)
    axis = getattr(ax, f"{name}axis")
    label_axis(axis, label)
    ax.locator_params(axis=name, nbins=6 if name == "y" else 5)
    # The strip may reach below zero, where a rate or a chance has no ticks.
    least = 0 if ends.min() >= 0 else -np.inf
    axis.set_ticks([x for x in axis.get_ticklocs() if max(limits[0], least) <= x <= limits[1]])
