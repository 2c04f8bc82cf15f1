"""Plots that set the candidates against each other."""

from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.report.canvas import Chart, NotApplicableError
from selreport.report.document.numbers import percent, with_error
from selreport.report.labels import clipped, label_axis, label_rows, legend, rows_height
from selreport.report.ranking import SHORT, column, leaders, nested, ranking, weighted_criteria
from selreport.report.style import (
    BLUE,
    FAINT,
    FONT,
    GREEN,
    INK,
    MUTED,
    PAPER,
    RED,
    SERIES,
    SKY,
    TINT,
)
from selreport.results.results import Results
from selreport.results.setting import setting_of

_ROWS = 9
_POINTS = 300
_HOPELESS = 12  # times the contenders' excess error
_NEEDS_CV = "It needs cross-validation: compare again without cv=None."


def error(results: Results) -> Chart:
    """Chart training, cross-validated and bootstrap error against the degrees of freedom."""
    df, train, cv, boot = (column(results, x) for x in ("df", "train_err", "cv", "boot_632plus"))
    has_cv = "cv_min" in results.picks
    score = cv if has_cv else boot
    usable = np.flatnonzero(np.isfinite(score) & np.isfinite(df))
    if not len(usable):
        raise NotApplicableError("It needs a finite error from cross-validation or the bootstrap.")
    usable = usable[np.argsort(score[usable], kind="stable")]
    # The front is the best candidate of each size. Across families it would zigzag.
    families = results.table["family"].to_numpy()
    alike = usable[families[usable] == families[usable[0]]]
    alike = alike if np.ptp(df[alike]) else usable
    front = alike[np.unique(df[alike].round(6), return_index=True)[1]]
    front = front[_evenly(len(front), _POINTS)]
    rest = usable[~np.isin(usable, front)]
    rest = rest[_evenly(len(rest), _POINTS)]
    chosen, least = results.position(results.choice), usable[0]
    band = column(results, "cv_se")[least] if has_cv else 0.0
    # One wild held-out error must not flatten the rest.
    anchors = np.r_[train[front], score[[least, chosen]], score[least] + band]
    anchors = anchors[np.isfinite(anchors)]
    ceiling = anchors.max() + np.ptp(anchors) + 2 * band

    def draw(ax: Any) -> None:
        entries = {}
        size = 4 if len(front) <= 30 else 0
        for name, values, colour, style in (
            ("Training", train, MUTED, "s:"),
            (".632+", boot, GREEN, "^--"),
            ("CV", cv, BLUE, "o-"),
        ):
            if np.isfinite(values[front]).any():
                (entries[name],) = ax.plot(df[front], values[front], style, color=colour, ms=size)
        shade = SKY if has_cv else FAINT
        ax.plot(df[rest], score[rest], "o", color=shade, ms=3, mew=0, alpha=0.6, zorder=1)
        if has_cv:
            entries["One SE"] = ax.axhspan(cv[least], cv[least] + band, color=TINT, lw=0, zorder=0)
        (entries["Chosen"],) = ax.plot(
            df[chosen], score[chosen], "o", ms=10, mfc="none", mec=RED, mew=1.5
        )
        if ax.get_ylim()[1] > ceiling and np.ptp(anchors) > 0:
            shown = np.r_[anchors, score[usable], boot[front]]
            shown = shown[shown <= ceiling]
            ax.set_ylim(shown.min() - 0.08 * np.ptp(shown), shown.max() + 0.15 * np.ptp(shown))
        label_axis(ax.xaxis, "Effective degrees of freedom")
        ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        label_axis(ax.yaxis, clipped(f"Mean {setting_of(results).loss_words}", 40))
        legend(ax, entries)

    caption = (
        "Training error tends to fall as models grow; held-out error stops falling where they "
        "start to overfit."
    )
    if has_cv:
        caption += " The band reaches one standard error above the least CV error."
    if len(rest):
        among = " in the leading family" * (len(alike) < len(usable))
        caption += f" Lines join the best candidate of each size{among}, and pale dots are others."
    if score[usable[-1]] > ceiling or np.isinf(score).any():
        caption += " Some errors are off the top."
    return Chart("Error against model size", caption, draw, telling=len(usable) > 1)


def differences(results: Results) -> Chart:
    """Chart each leader's excess over the least CV error, with its paired standard error."""
    if "cv_min" not in results.picks:
        raise NotApplicableError(_NEEDS_CV)
    excess, errors = column(results, "cv_diff"), column(results, "cv_diff_se")
    rows = leaders(results, _ROWS)
    rows = rows[np.isfinite(excess[rows])]
    rows = rows[np.argsort(excess[rows], kind="stable")]

    # A hopeless candidate must not squeeze the contenders' bars into dots.
    contenders = [*rows[:2], results.position(results.choice)]
    reach = np.nan_to_num((excess + errors)[contenders], posinf=0).max()
    far = (excess - errors)[rows] > (_HOPELESS * reach or np.inf)

    def draw(ax: Any) -> None:
        places, near = np.flatnonzero(~far), rows[~far]
        ax.axvline(0, color=INK, lw=0.7)
        ax.hlines(places, excess[near] - errors[near], excess[near] + errors[near], BLUE, lw=1.6)
        ax.plot(excess[near], places, "o", color=BLUE)
        for place in np.flatnonzero(far):
            text = f"{with_error(excess[rows[place]], errors[rows[place]])} \N{RIGHTWARDS ARROW}"
            style = {"ha": "right", "va": "center", "size": FONT, "color": MUTED}
            box = {"fc": PAPER, "lw": 0, "pad": 1}
            ax.text(1, place, text, transform=ax.get_yaxis_transform(), bbox=box, **style)
        label_axis(ax.xaxis, "Excess CV error")
        ax.locator_params(axis="x", nbins=4, min_n_ticks=3)
        _label_candidates(ax, results, rows)

    return Chart("Paired differences", "", draw, rows_height(len(rows)))


def criteria(results: Results) -> Chart:
    """Chart each leader's distance from the least value of the information criteria."""
    names = _criteria(results)
    deltas = np.array([column(results, f"delta_{name}") for name in names])
    rows = leaders(results, _ROWS)
    rows = rows[np.isfinite(deltas[:, rows]).any(axis=0)]
    rows = rows[np.argsort(deltas[0, rows], kind="stable")]
    shown = np.where(np.isfinite(deltas[:, rows]), deltas[:, rows], np.nan)
    top = max(np.nanmax(shown), 4)
    logarithmic = top > 40

    def draw(ax: Any) -> None:
        entries = {}
        for j, (name, (colour, marker)) in enumerate(zip(names, SERIES, strict=False)):
            places = np.arange(len(rows)) + 0.24 * (j - (len(names) - 1) / 2)
            (entries[SHORT[name]],) = ax.plot(shown[j], places, marker, color=colour, clip_on=False)
        entries["Within 2"] = ax.axvspan(0, 2, color=TINT, lw=0, zorder=-1)
        if logarithmic:
            ax.set_xscale("symlog", linthresh=10)
            decades = np.arange(1, np.log10(top) + 0.01)
            ax.set_xticks([0, *10 ** decades[:: 1 + len(decades) // 4]])
            ax.minorticks_off()
        ax.set_xlim(0, top * (1.3 if logarithmic else 1.05))
        label_axis(ax.xaxis, "Distance from the least")
        _label_candidates(ax, results, rows)
        legend(ax, entries)

    return Chart("Information criteria", "", draw, rows_height(len(rows)))


def weights(results: Results) -> Chart:
    """Chart the candidates with the most weight."""
    shares = {SHORT[name]: column(results, f"weight_{name}") for name in _criteria(results)}
    return _shares(results, shares, "Weights of evidence", "Weight")


def frequencies(results: Results) -> Chart:
    """Chart how often each candidate wins when the choice is made again."""
    if isinstance(validation := nested(results), str):
        raise NotApplicableError(_NEEDS_CV if results.plan.folds is None else validation)
    shares = {"Wins": np.asarray(validation.half_frequencies)}
    return _shares(results, shares, "How often each candidate wins", "Share of half-samples")


def _criteria(results: Results) -> list[str]:
    if not (names := weighted_criteria(results)):
        raise NotApplicableError("No information criterion can rank these candidates.")
    return names


def _shares(results: Results, shares: dict[str, Array], title: str, axis: str) -> Chart:
    values = np.nan_to_num(list(shares.values()))
    greatest, chosen = values.max(axis=0), results.position(results.choice)
    order = ranking(results)
    order = order[np.argsort(-greatest[order], kind="stable")]
    rows = order[: np.clip((greatest >= 0.005).sum(), 3, _ROWS)]
    if chosen not in rows:
        rows = np.r_[rows[: _ROWS - 1], chosen]
    rows = rows[np.argsort(-values[0, rows], kind="stable")]

    def draw(ax: Any) -> None:
        entries, thickness = {}, 0.66 / len(shares)
        for j, (name, (colour, _)) in enumerate(zip(shares, SERIES, strict=False)):
            places = np.arange(len(rows)) + thickness * (j - (len(shares) - 1) / 2)
            entries[name] = ax.barh(places, values[j, rows], thickness, color=colour)
        ax.set_xlim(0, min(1.0, max(1.1 * greatest.max(), 0.04)))
        label_axis(ax.xaxis, axis, percent)
        _label_candidates(ax, results, rows)
        if list(shares) != ["Wins"]:
            legend(ax, entries)

    return Chart(title, "", draw, rows_height(len(rows)))


def _label_candidates(ax: Any, results: Results, rows: Array) -> None:
    """Label rows by number and name, without the left side that all would repeat."""
    left = "\0" if results.common_scale.transformed else f"{results.common_scale.response} ~ "
    paths = {p.model.formula.text for p in results.plan.procedures if p.penalised}
    labels = []
    for row in rows:
        name = results.table.index[row]
        if len(paths) == 1:
            name = name.replace(f"({min(paths)}, ", "(")
        if name.startswith(left):
            name = name.removeprefix(left)
            name = f"intercept only{name[1:]}" if name == "1" or name.startswith("1 [") else name
        labels.append(f"#{row + 1} {name}")
    chosen = np.flatnonzero(rows == results.position(results.choice))
    label_rows(ax, labels, int(chosen[0]) if len(chosen) else None)


def _evenly(size: int, most: int) -> Array:
    return np.linspace(0, size - 1, min(size, most)).round().astype(np.intp)
