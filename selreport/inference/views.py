"""The views of a fit, a validation and an average, whose parts the report shares."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from selreport.document import (
    Cell,
    Column,
    Fact,
    Facts,
    Paragraph,
    Table,
    Text,
    View,
    code,
    fill,
    series,
)
from selreport.document.numbers import (
    fixed,
    number_column,
    percent,
    probability,
    significant,
    to_within,
    trimmed,
    with_error,
)
from selreport.errors import SelreportError
from selreport.findings import counted
from selreport.footing import Footing
from selreport.results import Results
from selreport.selection.rules import RULES

if TYPE_CHECKING:
    from selreport.inference.averaging import Average
    from selreport.inference.fit import Fit
    from selreport.inference.validation import Validation

BRIEF = 20  # rows of a table in a view that was not asked for in full

_ENOUGH_GROUPS = 20  # below this, clustered standard errors are too unsteady
_METRICS = {
    "auc": "AUC",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "rmse": "Root mean squared error",
    "r2": "R squared",
}


def response_text(footing: Footing) -> Text:
    """Name the response, with its scale and its event."""
    response = code(footing.response)
    if footing.event is not None:
        return fill(
            "{}, on the scale of probability; the event is {}", response, code(footing.event)
        )
    if footing.transformed:
        return fill(
            "{}, on its own scale, to which transformed candidates are brought back", response
        )
    if footing.response.startswith("cbind("):
        return fill("{}, on the scale of the share of trials that are successes", response)
    if footing.response not in footing.sample.columns:
        return fill("{}, on that scale, without transforming back", response)
    return fill("{}, on its own scale", response)


def loss_words(results: Results) -> str:
    """Name the loss in words."""
    loss = results.plan.loss
    if loss.own:
        return f"loss (by {loss.description})"
    squared = all(p.model.family.distribution.name == "gaussian" for p in results.plan.procedures)
    return "deviance (squared error)" if squared and loss.name == "deviance" else loss.description


def loss_text(results: Results) -> Text:
    """Name the loss in words, and as `compare` spells it where that differs."""
    words, name = loss_words(results), results.plan.loss.name
    return words if name in words else fill("{} ({})", words, code(name))


def setting(results: Results) -> list[Fact]:
    """Return what any number from a comparison depends on: response, family, loss and rule."""
    return [
        Fact("Response", response_text(results.footing)),
        Fact("Family (link)", series(map(code, results.table["family"].unique()), most=6)),
        Fact("Loss", loss_text(results)),
        Fact("Rule", fill("{} ({})", RULES[results.rule], code(results.rule))),
    ]


def spells(name: str, formula: str) -> bool:
    """Say whether a candidate's name gives this formula, and not a longer one that holds it."""
    return bool(re.fullmatch(rf"(.*: )?{re.escape(formula)}( \[.*\])?", name))


def picked(results: Results) -> list[Fact]:
    """Return the choice, and the classic one-standard-error rule's."""
    facts = [Fact("Chosen", code(results.choice))]
    if not spells(results.choice, formula := str(results.table.at[results.choice, "formula"])):
        facts.append(Fact("Formula", code(formula)))
    if "cv_1se" in results.picks:
        facts.append(Fact("Classic cv_1se", code(results.picks["cv_1se"])))
    return facts


def name_column(title: str, names: pd.Index) -> Column:
    """Return a column of the user's names."""
    return Column(title, [Cell(code(name)) for name in names], "name")


def fit_facts(fit: "Fit") -> list[Fact]:
    """Return a fit's formula, family, size and likelihood."""
    distribution = fit.model.family.distribution
    family: list[Text] = [code(fit.family)]
    if fit.shape is not None and distribution.fixed_shape is None:
        family.append(f", {distribution.shape_name} {significant(fit.shape)}")
    if distribution.pearson_scale:
        family.append(f", Pearson dispersion {significant(fit.scale)}")
    facts = [
        Fact("Formula", code(fit.formula)),
        Fact("Family (link)", tuple(family)),
        Fact("Response", response_text(fit.footing)),
        Fact("Size", f"n = {fit.nobs:,}, with df = {trimmed(fit.df, 3)} for the mean"),
    ]
    if fit.final.alphas is not None:
        facts.append(Fact("Penalty", f"alpha = {trimmed(fit.final.alphas[0])}"))
    if np.isfinite(fit.llf):
        values = (fixed(value, 2) for value in (fit.llf, fit.aic, fit.bic))
        facts.append(Fact("Likelihood", fill("log-likelihood {}; AIC {}; BIC {}", *values)))
    return facts


def estimate_columns(columns: dict[str, pd.Series], errors: pd.Series) -> list[Column]:
    """Return columns whose digits, row by row, suit that row's standard error."""
    shows = [to_within([error]) for error in errors]
    return [
        Column(
            title,
            [
                Cell(show(value), None if np.isnan(value) else value)
                for show, value in zip(shows, values, strict=True)
            ],
        )
        for title, values in columns.items()
    ]


def shown_covariance(fit: "Fit") -> tuple[str, str]:
    """Return the kind of covariance that views use, and a sentence that names it."""
    if (groups := fit.footing.sample.groups) is None:
        return "nonrobust", "Standard errors are model-based, for independent rows."
    if (count := groups.max() + 1) >= _ENOUGH_GROUPS:
        return "cluster", f"Standard errors are clustered by the {count:,} groups."
    return "nonrobust", (
        f"Standard errors are model-based and ignore the groups, as {count} are too few to "
        "cluster by."
    )


def coefficient_table(fit: "Fit", most: int | None, rename: Callable[[str], str] = str) -> Table:
    """Return a fit's coefficients, the first `most` of them, with what can be said of each."""
    params = fit.params
    rows = np.flatnonzero(params != 0) if fit.penalised else np.arange(len(params))
    notes = []
    if zeros := len(params) - len(rows):
        notes.append(
            f"The penalty sets {zeros:,} of the {len(params):,} to zero; they are left out."
        )
    if most is not None and len(rows) > most:
        notes.append(f"The first {most} of {len(rows):,} are shown.")
        rows = rows[:most]
    kind, source = shown_covariance(fit)
    estimates, interval = params.iloc[rows], fit.conf_int(kind=kind).iloc[rows]
    errors = pd.Series(np.sqrt(np.diag(fit.cov_params(kind))), params.index).iloc[rows]
    values = {"Estimate": estimates}
    if fit.penalised:
        notes.insert(0, "Shrunken coefficients have no standard errors.")
    else:
        values |= {"SE": errors, "2.5%": interval[0], "97.5%": interval[1]}
        notes.insert(
            0,
            "Wald intervals and p-values are conditional on the choice of this model: they don't "
            "allow for it, and so tend to overstate the certainty.",
        )
    if not (names := estimates.index.map(rename)).equals(estimates.index):
        notes.append("A level that could identify a person is given by its number.")
    columns = [name_column("Coefficient", names), *estimate_columns(values, errors)]
    if not fit.penalised:
        notes.insert(0, source)
        columns.append(number_column("p", fit.wald_pvalues(kind).iloc[rows], probability))
    if fit.ratio_name is not None:
        with np.errstate(over="ignore"):
            ratios = np.exp(estimates).mask(
                fit.diverging[rows] | (fit.model.design.term_of[rows] < 0)
            )
        columns += estimate_columns({fit.ratio_name.capitalize(): ratios}, ratios * errors)
    if fit.aliased[rows].any():
        notes.append("A coefficient without an estimate is determined by the others.")
    if fit.diverging[rows].any():
        notes.append("An estimate without a standard error diverges, and its size means nothing.")
    return Table(columns, "Coefficients", " ".join(notes))


def optimism_table(metrics: pd.DataFrame) -> Table:
    """Return Harrell's table."""
    names = [Cell(_METRICS.get(name) or code(name)) for name in metrics.index]
    values = {str(name).capitalize(): metrics[name] for name in metrics}
    unitless = metrics.index.isin(["auc", "brier", "calibration_slope", "r2"])
    columns = estimate_columns(values, (metrics["apparent"].abs() / 100).mask(unitless, 0.01))
    return Table(
        [Column("Measure", names, "name"), *columns],
        "Optimism of the whole choice",
        "The apparent value is the chosen model's on its own rows. The optimism is how much better "
        "the winner of a bootstrap resample looks there than on the original rows, on average; "
        "it is negative for a loss, and the corrected value subtracts it.",
        sortable=False,
    )


def fit_view(fit: "Fit", most: int | None) -> View:
    """Describe a fit, with at most so many coefficients."""
    title = fill("Fit of {}", code(fit.name))
    return View(title, [Facts(fit_facts(fit)), coefficient_table(fit, most)])


def validation_view(validation: "Validation", facts: Sequence[Fact], most: int | None) -> View:
    """Describe a validation, with at most so many rows in a table."""
    shares, resampled = {}, validation.bootstrap_frequencies
    if not np.isnan(validation.cv):
        error = f"{with_error(validation.cv, validation.cv_se)}, by nested cross-validation"
        facts = [Fact("Expected error", error), *facts]
        shares["Training sets"] = validation.frequencies
    if resampled is not None:
        shares["Resamples"] = resampled
    kept = {list(shares)[-1]: validation.term_frequencies}
    blocks: list[Facts | Paragraph | Table] = [
        Facts(facts),
        Paragraph(validation.description),
        *_shares("How often each candidate wins", "Candidate", shares, most),
        *_shares("How often the winner has each term", "Term", kept, most),
    ]
    if (metrics := validation.metrics) is not None:
        blocks.append(optimism_table(metrics))
    return View("Validation of the whole choice", blocks)


def average_view(average: "Average", facts: Sequence[Fact], most: int | None) -> View:
    """Describe an average. Its coefficients take long to pool, and come only in full."""
    weights = average.weights
    facts = [Fact("Weights", code(average.by)), *(fact for fact in facts if fact.label != "Rule")]
    blocks: list[Facts | Paragraph | Table] = [
        Facts(facts),
        *_shares("Weights", "Candidate", {"Weight": weights}, most or 2 * BRIEF),
        *_shares("Importance of the terms", "Term", {"Weight": average.importance}, most),
    ]
    if most is None:
        blocks.append(_pooled(average))
    return View(f"Average of {counted(len(weights), 'candidate')}", blocks)


def _pooled(average: "Average") -> Table | Paragraph:
    try:
        estimates, errors = average.params, average.bse
    except SelreportError as error:
        return Paragraph(str(error), "note")
    conditional = {"Conditional": average.conditional, "Its SE": average.conditional_bse}
    columns = [
        name_column("Coefficient", estimates.index),
        *estimate_columns({"Estimate": estimates, "SE": errors}, errors),
        *estimate_columns(conditional, average.conditional_bse),
    ]
    caption = (
        "The estimate counts zero where a candidate lacks the column; the conditional one "
        "averages only those that have it. Standard errors include the spread between candidates."
    )
    return Table(columns, "Averaged coefficients", caption)


def _shares(title: str, what: str, shares: dict[str, pd.Series], most: int | None) -> list[Table]:
    """Tabulate the largest shares, if there are any."""
    frame = pd.DataFrame(shares).sort_values(list(shares), ascending=False, kind="stable")
    shown = frame[frame.any(axis=1)].iloc[:most]
    columns = [number_column(name, shown[name], percent) for name in shares]
    left = len(frame) - len(shown)
    caption = f"Left out: {left:,} with {'less' if len(shown) == most else 'none'}." if left else ""
    return [Table([name_column(what, shown.index), *columns], title, caption)] * bool(len(shown))
