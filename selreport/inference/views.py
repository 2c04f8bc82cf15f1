"""The views of a fit, a validation and an average, whose parts the report shares."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from selreport.document import (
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
    significant,
    trimmed,
    with_error,
)
from selreport.errors import SelreportError
from selreport.findings import counted
from selreport.footing import Footing
from selreport.inference.estimate_tables import (
    coefficient_table,
    estimate_columns,
    name_column,
    optimism_table,
)
from selreport.results import Results
from selreport.selection.rules import RULES

if TYPE_CHECKING:
    from selreport.inference.averaging import Average
    from selreport.inference.fit import Fit
    from selreport.inference.validation import Validation

BRIEF = 20  # rows of a table in a view that was not asked for in full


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
