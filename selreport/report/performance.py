"""The section on how well the chosen model predicts, held out and on any test set."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from selreport.assessment.benchmarks import paired_scores
from selreport.findings import Finding, counted
from selreport.record.privacy import LEAST_NAMED
from selreport.report import prediction_plots as plots
from selreport.report.canvas import Chart
from selreport.report.data import MOST_VARIABLES, rows_text
from selreport.report.document import (
    Block,
    Cell,
    Column,
    Gallery,
    Paragraph,
    Table,
    Text,
    code,
    fill,
    series,
    strong,
)
from selreport.report.document.numbers import (
    EMPTY,
    fixed,
    number_column,
    percent,
    significant,
    trimmed,
    with_error,
)
from selreport.report.estimate_tables import name_column
from selreport.report.unseen import REST, Unseen
from selreport.report.validated import Validated
from selreport.results.diagnostics.fit_checks import gap_in_total
from selreport.results.diagnostics.ranking import ranking_folds
from selreport.results.estimate import estimate_of
from selreport.results.new_counts import quotes_new_counts
from selreport.results.performance.drift import drifts
from selreport.results.performance.measures import measures
from selreport.results.performance.predicted import (
    Predicted,
    benchmark_named,
    on_new_rows,
    ranked_within,
)
from selreport.results.performance.subgroups import Subgroups
from selreport.results.setting import setting_of

Measures: TypeAlias = dict[str, float]
Exhibit: TypeAlias = Callable[[Mapping[str, Callable[[], Chart]]], list[Gallery]]

LARGE_DRIFT = 0.25  # credit scoring's convention for the population stability index
_TWO, _THREE = partial(fixed, decimals=2), partial(fixed, decimals=3)
_LOSS = partial(significant, digits=4)
_ROWS: dict[str, tuple[str, Callable[[float], str]]] = {
    "n": ("Rows", partial(fixed, decimals=0)),
    "observed": ("Observed total", partial(trimmed, digits=3)),
    "expected": ("Expected total", significant),
    "ratio": ("Observed / expected", _THREE),
    "auc": ("AUC", _THREE),
    "brier": ("Brier score", significant),
    "calibration_intercept": ("Calibration intercept", _TWO),
    "calibration_slope": ("Calibration slope", _TWO),
    "gini": ("Gini index", _THREE),
    "lift": ("Lift in the top tenth", _TWO),
    "rmse": ("Root mean squared error", significant),
    "r2": ("R²", _THREE),
    "accuracy": ("Share classified rightly", percent),
    "loss": ("Mean loss", _LOSS),
    "null_loss": ("With no predictors", _LOSS),
}
_LEADING = {"events": "auc", "rates": "gini", "amounts": "rmse", "categories": "accuracy"}
_MEANINGS = {
    "events": " The AUC is 0.5 by chance and 1 at best. The calibration intercept is ideally 0, "
    "and the slope 1; under 1, the risks are too extreme.",
    "rates": " The Gini index is 0 by chance. Lift is the rate in the tenth predicted highest, "
    "over the overall rate.",
}


def performance(validated: Validated, exhibit: Exhibit) -> Iterator[Block]:
    """Give the measures, the figures that suit the response, the subgroups and any drift."""
    if not (sources := validated.sources):
        return
    if (test := validated.test) is not None:
        yield _test_rows(test)
    yield _summary(sources)
    if sources[-1].of().kind == "categories":
        yield _categories(sources)
    yield from exhibit(_charts(sources[-1]))
    for place, name in enumerate(validated.by, 1):
        having = [source for source in sources if name in source.columns]
        like = having[0].parts(name)[0]
        for source in having:
            yield _subgroups(source, source.parts(name, like=like)[1])
        chart = partial(plots.observed, having[-1], None, name, like)
        yield from exhibit({f"observed-{place}": chart})
    if test is not None:
        yield from _drift(test)


def verdicts_on_predictions(validated: Validated) -> Iterator[Paragraph]:
    """Say in the decision how the chosen model did, held out and on any test set."""
    held = None if quotes_new_counts(validated.results) else validated.held
    if held is not None and (text := _in_brief(held)):
        text += " These rows helped to choose it." * (len(validated.results.table) > 1)
        yield Paragraph((strong("On held-out rows."), text))
    if (test := validated.test) is not None:
        found = test.measured()
        text = (
            f" On {counted(found['n'], 'row')} that played no part in the choice, the mean loss is "
            f"{_LOSS(found['loss'])}, against {_LOSS(found['null_loss'])} with no predictors."
        )
        text += _in_brief(test)
        if test.undetermined:
            text += f" This leaves out {test.undetermined:,} that some candidate can't predict."
        yield Paragraph((strong("The test set."), text))


def _in_brief(source: Unseen) -> str:
    """Word the ratio of the totals, and the measure that suits the response best."""
    found, rows, text = source.measured(), source.of(), ""
    if _has_ratio(rows):
        text += (
            f" The observed total is {_TWO(found['ratio'])} times the expected one (95% interval "
            f"{_interval(found, 'ratio', _TWO)})."
        )
    if found.get("auc_lower", 1) < found.get("auc_upper", 1):
        text += f" The AUC is {_THREE(found['auc'])} ({_interval(found, 'auc', _THREE)})."
    for key, words in ("gini", "The Gini index"), ("r2", "R²"), ("accuracy", "The accuracy"):
        if np.isfinite(found.get(key, np.nan)):
            text += f" {words} is {_ROWS[key][1](found[key])}."
    return text


def findings_on_test(test: Unseen | None) -> Iterator[Finding]:
    """Find a total that is clearly off in the test set, as `total_off` does in the rows fitted."""
    if test is None or not _has_ratio(rows := test.of().independent):
        return
    totals = rows.weights * rows.observed, rows.weights * rows.mean
    if gap := gap_in_total(*totals, rows.counts, rows.groups):
        message = (
            f"In the test set, its predictions add up to {gap}. Look for a trend or a change in "
            "the rows, and refit or rescale the model before using it on rows like those."
        )
        yield Finding("total_off", "serious", test.results.choice, message)


def _has_ratio(rows: Predicted) -> bool:
    """Say whether a ratio of totals means anything, which it doesn't where signs can cancel."""
    return rows.has_means and bool(rows.observed.min() >= 0 and rows.mean.sum() > 0)


def _interval(found: Measures, key: str, show: Callable[[float], str]) -> str:
    low, high = (found.get(f"{key}_{end}", np.nan) for end in ("lower", "upper"))
    return f"{show(low)} to {show(high)}" if low < high else EMPTY


def _summary(sources: Sequence[Unseen]) -> Table:
    results = sources[0].results
    names = [None, *(each.name for each in results.benchmarks)]
    pairs = [(x, name) for name in names for x in sources if name in (None, *x.benchmarks)]
    measured = [dict(source.measured(name)) for source, name in pairs]
    for found, (source, name) in zip(measured, pairs, strict=True):
        if not _has_ratio(source.of(name)):
            found["ratio"] = found["ratio_lower"] = np.nan
        if name is not None and results.plan.loss.by_density:  # it has no likelihood
            found["loss"] = found["null_loss"] = np.nan
    lines: list[tuple[str, list[str]]] = []
    for key, (label, show) in _ROWS.items():
        lines.append((label, [show(found.get(key, np.nan)) for found in measured]))
        lines.append((f"{label}, 95% interval", [_interval(x, key, show) for x in measured]))
    what = "Loss"
    if results.plan.loss.by_density and results.benchmarks:
        what = results.benchmarks[0].loss.description.capitalize()
    lines.append((f"{what} above the chosen model's", [_excess(*pair) for pair in pairs]))
    lines = [line for line in lines if set(line[1]) != {EMPTY}]
    columns = [Column("Measure", [Cell(label) for label, _ in lines], "prose")]
    for at, (source, name) in enumerate(pairs):
        title = f"{'Chosen model' if name is None else name}, {source.words}"
        columns.append(Column(title, [Cell(cells[at]) for _, cells in lines]))
    return Table(columns, "Performance", _caption(sources), sortable=False)


def _excess(source: Unseen, name: str | None) -> str:
    """Return a benchmark's loss less the chosen model's, with its paired standard error."""
    if (benchmark := benchmark_named(source.results, name)) is None:
        return EMPTY
    scores = benchmark.scores
    if (test := source.test) is not None:
        chosen = on_new_rows(test, source.results.choice, {}, benchmark.loss)
        losses = (each.loss / each.counts for each in (source.of(name), chosen))
        scores = paired_scores(test.means(benchmark.loss), *losses)
    return with_error(scores["loss_diff"], scores["loss_diff_se"])


def _caption(sources: Sequence[Unseen]) -> Text:
    results, rows, last = sources[0].results, sources[0].of(), sources[-1]
    text = f"The loss is the {setting_of(results).loss_words}.{_MEANINGS.get(rows.kind, '')}"
    if (folds := results.plan.folds) is not None:
        text += " A held-out prediction comes from a refit that lacked the row."
        ranked = ranking_folds(results)
        if ranked and ranked is not folds and rows.kind in _MEANINGS:
            what = "The AUC comes" if rows.kind == "events" else "The Gini index and lift come"
            text += f" {what} from a separate {ranked.description}."
        if len(results.table) > 1:
            text += " The same rows helped to choose the model, which flatters it."
            if results.benchmarks:
                text += (
                    " A benchmark's held-out excess allows for that, and so may be less than the "
                    "difference of the two mean losses."
                )
        if lone := int(np.count_nonzero(folds.times_tested)) - len(rows.row):
            text += f" They leave out the {counted(lone, 'row')} behind withheld coefficients."
    if rows.groups is not None:
        only = "Held-out intervals" if last.of().groups is None else "Intervals"
        text += f" {only} allow for dependence within groups."
    if lacking := [code(x.name) for x in results.benchmarks if x.name not in last.benchmarks]:
        return fill("{} The test set has no column for {}.", text, series(lacking))
    return text


def _categories(sources: Sequence[Unseen]) -> Table:
    """Set each level's count against the sum of its predicted chances."""
    results = sources[0].results
    levels = estimate_of(results, results.choice).model.likelihood.levels
    rare = sources[0].of().counts @ sources[0].of().observed < LEAST_NAMED
    names = [f"<level {j + 1}>" if rare[j] else level for j, level in enumerate(levels)]
    columns = [name_column("Level", names)]
    for source in sources:
        rows = source.of()
        for title, values, decimals in ("Observed", rows.observed, 0), ("Expected", rows.mean, 1):
            show = partial(fixed, decimals=decimals)
            columns.append(number_column(f"{title}, {source.words}", rows.counts @ values, show))
    return Table(columns, "Observed and expected rows of each level")


def _charts(source: Unseen) -> Mapping[str, Callable[[], Chart]]:
    """Return the makers of the charts that suit the response."""
    suited: dict[str, list[Callable[..., Chart]]] = {
        "events": [plots.calibration, plots.roc, plots.decision],
        "rates": [plots.calibration, plots.lift],
        "amounts": [plots.binned_residuals],
    }
    kinds = suited.get(kind := source.of().kind, [])
    wanted = {each.__name__: partial(each, source, None) for each in kinds}
    if kind != "events":
        for place, name in enumerate(source.benchmarks[:2], 1):
            wanted["lift"] = partial(plots.lift, source, None)
            wanted[f"double_lift-{place}"] = partial(plots.double_lift, source, name)
    return wanted


def _subgroups(source: Unseen, parts: Subgroups) -> Table | Paragraph:
    whole = source.of()
    if len(parts.labels) < 2:
        return Paragraph(
            fill(
                "The {} figures are not broken down by {}, which lacks two subgroups that are too "
                "large to single anyone out.",
                source.words,
                code(parts.name),
            )
        )
    if source.test is None:
        whole = ranked_within(source.results, source.results.choice, whole, parts.codes)
    found = [measures(whole[rows], whole) for rows in parts.members()]
    keys = ["n", *["observed", "expected"] * whole.has_means, *["ratio"] * _has_ratio(whole)]
    keys += [_LEADING[whole.kind]] if whole.kind in _LEADING else ["loss"]
    short = {"observed": "Observed", "expected": "Expected", "ratio": "Ratio", "rmse": "RMSE"}
    columns = [Column(parts.name, [Cell(code(label)) for label in parts.labels], "label")]
    for key in keys:
        title, show = _ROWS[key]
        show = _TWO if key in ("ratio", "auc") else show
        columns.append(number_column(short.get(key, title), [x[key] for x in found], show))
        if f"{key}_lower" in found[0]:
            columns.append(Column("95% interval", [Cell(_interval(x, key, show)) for x in found]))
    caption = fill("The chosen model's {} predictions, by {}.", source.words, code(parts.name))
    if parts.labels[-1] == REST:
        caption = (caption, " The smallest subgroups, and any within one group, are pooled.")
    return Table(columns, "Subgroups" if source.test is None else "Test-set subgroups", caption)


def _test_rows(source: Unseen) -> Paragraph:
    assert source.complete is not None
    text = f" {rows_text(source.complete.sample)}."
    if source.undetermined:
        text += (
            f" Of those, {source.undetermined:,} can't be predicted by every candidate, as with a "
            "level that the training rows lack. They are left out for all models, and counted in "
            "the table of drift."
        )
    return Paragraph((strong("The test rows."), text))


def _drift(source: Unseen) -> Iterator[Table]:
    assert source.complete is not None
    found = sorted(
        drifts(source.results, source.complete.sample), key=lambda x: x.by_chance - x.psi
    )
    if not (shown := found[:MOST_VARIABLES]):
        return
    psi = [Cell(_THREE(x.psi), x.psi, x.psi - x.by_chance > LARGE_DRIFT) for x in shown]
    columns = [
        name_column("Variable", [each.variable for each in shown]),
        number_column("Shift of the mean, in SDs", [each.shift for each in shown], _TWO),
        Column("Stability index", psi),
        number_column("By chance", [each.by_chance for each in shown], _THREE),
        number_column("Rows outside", [each.outside for each in shown], partial(fixed, decimals=0)),
    ]
    caption = (
        "The test rows beside the training rows, the greatest drift first. The population "
        f"stability index is in bold where it is over {LARGE_DRIFT} above chance. A row is outside "
        "if it is beyond the training range, or has a new level."
    )
    if len(shown) < len(found):
        caption += f" These are {len(shown)} of {len(found):,} variables."
    yield Table(columns, "Drift", caption)
