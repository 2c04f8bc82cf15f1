"""Plots that set fitted distributions and held-out predictions against the responses.

Without a name they show the choice, or each family's leader, which is what the captions describe.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from selreport.findings import counted
from selreport.report.canvas import Chart, NotApplicableError
from selreport.report.document.numbers import percent
from selreport.report.labels import label_axis, legend
from selreport.report.ranking import family_leaders
from selreport.report.style import BLUE, FAINT, MUTED, RULE, SERIES, TINT
from selreport.results.diagnostics import diagnostics_of
from selreport.results.estimate import estimate_of
from selreport.results.results import Results

_QUANTILES = 41
_BEST = " Each family is shown by its best candidate, or by the chosen one."


def residuals(results: Results, name: str | None) -> Chart:
    """Chart each family's quantile residuals against the normal's quantiles."""
    found = _by_family(results, name, "quantile_residuals")
    if not found:
        raise NotApplicableError("A quasi family has no distribution to take residuals from.")
    sample = results.common_scale.sample
    reach = min(-ndtri(0.5 / max(sample.n, 2)), 3.5)
    normal = np.linspace(-reach, reach, _QUANTILES)
    curves = {}
    for label, series in found.items():
        order = np.argsort(values := series.to_numpy())
        counts = sample.counts[order].astype(float)
        below = (counts.cumsum() - counts / 2) / sample.n
        curves[label] = np.interp(ndtr(normal), below, values[order].clip(-40, 40))
    p = ndtr(normal)
    spread = 1.96 * np.sqrt(p * (1 - p) / sample.n * 2 * np.pi) * np.exp(normal**2 / 2)
    limit = 2 * reach

    def draw(ax: Any) -> None:
        ax.fill_between(normal, normal - spread, normal + spread, color=TINT, lw=0)
        ax.plot(normal[[0, -1]], normal[[0, -1]], "--", color=MUTED, lw=0.8)
        entries = {}
        for j, (label, (colour, marker)) in enumerate(zip(curves, SERIES, strict=False)):
            style = {"color": colour, "marker": marker, "ms": 3, "lw": 0.9, "zorder": 9 - j}
            (entries[label],) = ax.plot(normal, curves[label], markevery=(j % 2, 2), **style)
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, -limit), min(high, limit))
        label_axis(ax.xaxis, "Normal quantile")
        label_axis(ax.yaxis, "Quantile residual")
        legend(ax, entries)

    caption = (
        "If a family suits the data, its curve follows the dashed line, mostly inside the "
        "pointwise 95% band. A steeper end means a heavier tail than the family allows."
    )
    caption += _BEST * (len(found) > 1)
    if max(np.abs(curve).max() for curve in curves.values()) > limit:
        caption += " Some residuals are off the scale."
    # Those of a binary response are mostly the random draw that spreads them.
    return Chart("Quantile residuals", caption, draw, telling=results.common_scale.event is None)


def rootogram(results: Results, name: str | None) -> Chart:
    """Chart the observed frequency of each count, and each family's expected frequency."""
    found = _by_family(results, name, "rootogram")
    if not found:
        raise NotApplicableError("It needs a family that gives probabilities to counts.")
    first = next(iter(found.values()))
    starts = first.index.to_numpy()
    width = np.diff(starts).min() if len(starts) > 1 else 1

    def draw(ax: Any) -> None:
        edges = np.c_[starts - 0.42 * width, starts + 0.42 * width].ravel()
        heights = np.c_[np.sqrt(first["observed"]), np.zeros(len(starts))].ravel()[:-1]
        entries = {"Observed": ax.stairs(heights, edges, fill=True, fc=RULE, ec=FAINT, lw=0.5)}
        for j, (label, (colour, marker)) in enumerate(zip(found, SERIES, strict=False)):
            style = {"color": colour, "marker": marker, "ms": 2.5, "lw": 0.9, "zorder": 9 - j}
            table = found[label]
            (entries[label],) = ax.plot(table.index, np.sqrt(table["expected"]), **style)
        ax.set_ylim(bottom=0)
        label_axis(ax.xaxis, "Count")
        ax.xaxis.get_major_locator().set_params(integer=True)
        label_axis(ax.yaxis, "Square root of the number of rows")
        legend(ax, entries)

    caption = (
        "Bars show how often each count occurs, and lines how often a model expects it. Look for "
        "a line that misses the zeros or the tail. The last bar takes in all larger counts."
    )
    return Chart("Rootogram", caption + _BEST * (len(found) > 1), draw)


def calibration(results: Results, name: str | None) -> Chart:
    """Chart a candidate's held-out predictions against what was observed, in bins."""
    name = results.choice if name is None else name
    bins, binomial = _bins(results, name), _is_binomial(results, name)
    what = "share of events" if binomial else "mean"
    if results.common_scale.sample.exposure is not None and not binomial:
        what = "rate"

    def draw(ax: Any) -> None:
        x, y, margin = bins["predicted"], bins["observed"], 2 * bins["se"]
        ends = [x.min(), x.max()]
        ax.plot(ends, ends, "--", color=MUTED, lw=0.8)
        ax.vlines(x, y - margin, y + margin, BLUE, lw=1)
        ax.plot(x, y, "o", color=BLUE)
        low, high = ax.get_ylim()
        if results.common_scale.observed.min() >= 0:
            ax.set_ylim(max(low, -0.02 * high), min(high, 1.02) if binomial else high)
        label_axis(ax.xaxis, f"Predicted {what}")
        label_axis(ax.yaxis, f"Observed {what}")

    caption = (
        f"Rows are put in {counted(len(bins), 'group')} by the rank of the chosen model's held-out "
        "prediction. If it is well calibrated, the dashed line passes through most of the bars, "
        "which reach two standard errors each way."
    )
    return Chart("Held-out calibration", caption, draw, telling=ranks_rows(results))


def lift(results: Results, name: str | None) -> Chart:
    """Chart the share of the response in the rows that a candidate ranks highest."""
    name = results.choice if name is None else name
    bins, binomial = _bins(results, name), _is_binomial(results, name)
    lorenz = diagnostics_of(results, name).lorenz
    if lorenz is not None:
        x, y = (1 - lorenz[key].to_numpy()[::-1] for key in ("exposure_share", "response_share"))
    elif binomial and bins["observed"].any():
        weight, observed = bins["weight"].to_numpy()[::-1], bins["observed"].to_numpy()[::-1]
        x, y = (np.r_[0, each.cumsum() / each.sum()] for each in (weight, weight * observed))
    else:
        raise NotApplicableError("It needs a response that is never negative.")
    sample = results.common_scale.sample
    model = estimate_of(results, name).model
    weighted = sample.exposure is not None or model.rows.weights is not None
    base = "exposure" if weighted or model.rows.offset is not None else "rows"
    what = "events" if binomial else "total response"

    def draw(ax: Any) -> None:
        ax.fill_between(x, x, y, color=TINT, lw=0)
        ax.plot([0, 1], [0, 1], "--", color=MUTED, lw=0.8)
        ax.plot(x, y, color=BLUE, clip_on=False)
        ax.set(xlim=(0, 1), ylim=(0, 1))
        label_axis(ax.xaxis, f"Share of {base}, highest prediction first", percent)
        label_axis(ax.yaxis, f"Share of {what}", percent)
        ax.locator_params(nbins=5)

    caption = (
        "The further the curve is above the dashed line, the better the chosen model's held-out "
        f"predictions rank the rows. The top 20% of the {base} accounts for "
        f"{percent(np.interp(0.2, x, y))} of the {what}."
    )
    return Chart("Held-out lift", caption, draw, telling=ranks_rows(results))


def _by_family(results: Results, name: str | None, part: str) -> dict[str, Any]:
    """Return a diagnostic of one candidate, or of each family's leader, by its legend's label."""
    table = results.table
    rows = family_leaders(results, len(SERIES)) if name is None else [results.position(name)]
    parts = {
        f"{table['family'].iloc[row]} #{row + 1}": getattr(
            diagnostics_of(results, table.index[row]), part
        )
        for row in rows
    }
    return {label: value for label, value in parts.items() if value is not None}


def _bins(results: Results, name: str) -> pd.DataFrame:
    bins = diagnostics_of(results, name).calibration
    if bins is None:
        raise NotApplicableError("It needs held-out means, and so cross-validation (cv=10).")
    return bins


def _is_binomial(results: Results, name: str) -> bool:
    return diagnostics_of(results, name).brier is not None


def ranks_rows(results: Results) -> bool:
    """Say whether the chosen model has more than an intercept to tell rows apart by."""
    fit = estimate_of(results, results.choice)
    return bool(fit.beta[fit.model.design.term_of >= 0].any())
