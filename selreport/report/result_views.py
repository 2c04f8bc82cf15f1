"""The views of a fit, a validation and an average, whose parts the report shares."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from selreport.assessment.rules import RULES
from selreport.errors import SelreportError
from selreport.findings import counted
from selreport.procedures.common_scale import ResponseScale
from selreport.report.document import (
    Fact,
    Facts,
    Paragraph,
    Shown,
    Table,
    Text,
    View,
    code,
    fill,
    series,
)
from selreport.report.document.numbers import (
    fixed,
    is_rounding,
    number_column,
    percent,
    significant,
    to_within,
    trimmed,
)
from selreport.report.estimate_tables import (
    coefficient_table,
    estimate_columns,
    name_column,
    optimism_table,
    shrunk_terms,
)
from selreport.results.averaging import Average
from selreport.results.fit import Fit
from selreport.results.setting import Setting
from selreport.results.validation import Validation
from selreport.results.viewable import Viewable

BRIEF = 20  # rows of a table in a view that was not asked for in full


def shows(kind: type[Viewable], describe: Callable[[Any, bool], View]) -> None:
    """Give a class of results its view, which is told whether to be full or brief."""
    kind._view = lambda subject, full: Shown(describe(subject, full))  # type: ignore[method-assign, assignment]


def response_text(scale: ResponseScale) -> Text:
    """Name the response, with its scale and its event."""
    response = code(scale.name)
    if scale.event is not None:
        return fill("{}, where the event is {}", response, code(scale.event))
    if scale.transformed:
        return fill(
            "{}, on its own scale, to which transformed candidates are brought back", response
        )
    if scale.name.startswith("cbind("):
        return fill("{}, on the scale of the share of trials that are successes", response)
    if not scale.is_column:
        return fill("{}, on that scale, without transforming back", response)
    return fill("{}, on its own scale", response)


def loss_text(setting: Setting) -> Text:
    """Name the loss in words, and as `compare` spells it where that differs."""
    words, name = setting.loss_words, setting.loss
    return words if name in words else fill("{} ({})", words, code(name))


def setting_facts(setting: Setting) -> list[Fact]:
    """Return what any number from a comparison depends on: response, family, loss and rule."""
    return [
        Fact("Response", response_text(setting.response)),
        Fact("Family (link)", series(map(code, setting.families), most=6)),
        Fact("Loss", loss_text(setting)),
        Fact("Rule", fill("{} ({})", RULES[setting.rule], code(setting.rule))),
    ]


def spells(name: str, formula: str) -> bool:
    """Say whether a candidate's name gives this formula, and not a longer one that holds it."""
    return bool(re.fullmatch(rf"(.*: )?{re.escape(formula)}( \[.*\])?", name))


def picked(setting: Setting) -> list[Fact]:
    """Return the choice, and the classic one-standard-error rule's."""
    facts = [Fact("Chosen", code(setting.choice))]
    if not spells(setting.choice, setting.formula):
        facts.append(Fact("Formula", code(setting.formula)))
    if setting.reason is not None:
        facts += [Fact("By judgement", setting.reason), Fact("The rule picks", code(setting.pick))]
    if setting.classic is not None:
        facts.append(Fact("Classic cv_1se", code(setting.classic)))
    return facts


def fit_facts(fit: Fit) -> list[Fact]:
    """Return a fit's formula, family, size and likelihood."""
    estimate = fit._estimate
    distribution = estimate.model.family.distribution
    family: list[Text] = [code(fit.family)]
    if fit.shape is not None and distribution.fixed_shape is None:
        name = distribution.shape_name or ("df" if distribution.name == "student_t" else "alpha")
        family.append(f", {name} {significant(fit.shape)}")
    if distribution.pearson_scale:
        family.append(f", Pearson dispersion {significant(fit.scale)}")
    counts = "mean and its parts" if estimate.model.family.is_joint else "mean"
    facts = [
        Fact("Formula", code(fit.formula)),
        Fact("Family (link)", tuple(family)),
        Fact("Response", response_text(estimate.common_scale.described)),
        Fact(
            "Size",
            f"n = {fit.nobs:,}, with df = {trimmed(fit.df, 3)} for the {counts}",
        ),
    ]
    if estimate.penalised:
        facts.append(Fact("Penalty", f"alpha = {trimmed(estimate.procedure.alphas[0])}"))
    if np.isfinite(fit.llf):
        values = (fixed(value, 2) for value in (fit.llf, fit.aic, fit.bic))
        facts.append(Fact("Likelihood", fill("log-likelihood {}; AIC {}; BIC {}", *values)))
    return facts


def fit_view(fit: Fit, full: bool) -> View:
    """Describe a fit."""
    most = None if full else BRIEF
    title = fill("Fit of {}", code(fit.name))
    return View(title, [Facts(fit_facts(fit)), coefficient_table(fit, most), *shrunk_terms(fit)])


def error_figures(validation: Validation) -> tuple[str, str, str]:
    """Return the expected error, its interval and the null model's error, to the same digits."""
    low, high = validation.interval
    width = high - low if np.isfinite(high) else abs(low) / 10
    step = np.fmin(width, abs(validation.null_cv) or width) / 4  # so that neither rounds to 0
    show = to_within([0 if is_rounding(width, validation.cv) else step])
    return show(validation.cv), f"{show(low)} to {show(high)}", show(validation.null_cv)


def validation_facts(validation: Validation) -> list[Fact]:
    """Return the error to expect, and how sure the choice is."""
    facts = []
    if not np.isnan(validation.cv):
        text = "{} (95% interval {}), against {} with no predictors"
        facts.append(Fact("Expected error", text.format(*error_figures(validation))))
    if len(validation.frequencies) > 1 or validation.stability < 1:
        chance = f"{percent(validation.stability)} chance that fresh data lead to the same model"
        facts.append(Fact("Stability", chance))
    if validation.rivals:
        facts.append(Fact("Too close to call", series(map(code, validation.rivals), most=3)))
    return facts


def validation_view(validation: Validation, full: bool) -> View:
    """Describe a validation."""
    most = None if full else BRIEF
    facts = [*picked(validation._setting), *setting_facts(validation._setting)]
    named = {
        "Half-samples": validation.half_frequencies,
        "Resamples": validation.bootstrap_frequencies,
    }
    shares = {name: each for name, each in named.items() if each is not None}
    facts = [*validation_facts(validation), *facts]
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


def average_view(average: Average, full: bool) -> View:
    """Describe an average. Its coefficients take long to pool, and come only in full."""
    most, weights, facts = None if full else BRIEF, average.weights, setting_facts(average._setting)
    facts = [Fact("Weights", code(average.by)), *(fact for fact in facts if fact.label != "Rule")]
    blocks: list[Facts | Paragraph | Table] = [
        Facts(facts),
        *_shares("Weights", "Candidate", {"Weight": weights}, most or 2 * BRIEF),
        *_shares("Importance of the terms", "Term", {"Weight": average.importance}, most),
    ]
    if most is None:
        blocks.append(_pooled(average))
    return View(f"Average of {counted(len(weights), 'candidate')}", blocks)


def _pooled(average: Average) -> Table | Paragraph:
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


shows(Fit, fit_view)
shows(Validation, validation_view)
shows(Average, average_view)
