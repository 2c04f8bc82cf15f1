"""The parts that the views of a fit, a validation and an average share with the report."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from selreport.document import Cell, Column, Fact, Table, Text, code, fill, series
from selreport.document.numbers import (
    fixed,
    number_column,
    probability,
    significant,
    to_within,
    trimmed,
)
from selreport.footing import Footing
from selreport.results import Results
from selreport.selection.rules import RULES

if TYPE_CHECKING:
    from selreport.inference.fit import Fit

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
        return f"loss by {loss.description}"
    squared = all(p.model.family.distribution.name == "gaussian" for p in results.plan.procedures)
    return "deviance (squared error)" if squared and loss.name == "deviance" else loss.description


def setting(results: Results) -> list[Fact]:
    """Return what any number from a comparison depends on: response, family, loss and rule."""
    loss = results.plan.loss
    return [
        Fact("Response", response_text(results.footing)),
        Fact("Family (link)", series(map(code, results.table["family"].unique()), most=6)),
        Fact("Loss", (loss_words(results), "" if loss.own else fill(" ({})", code(loss.name)))),
        Fact("Rule", fill("{} ({})", RULES[results.rule], code(results.rule))),
    ]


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
        Fact("Size", f"n = {fit.nobs:,}; degrees of freedom of the mean {trimmed(fit.df, 3)}"),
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


def coefficient_table(fit: "Fit", most: int | None) -> Table:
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
    estimates, errors, interval = params.iloc[rows], fit.bse.iloc[rows], fit.conf_int().iloc[rows]
    values = {"Estimate": estimates}
    if fit.penalised:
        notes.insert(0, "Shrunken coefficients have no standard errors.")
    else:
        values |= {"SE": errors, "2.5%": interval[0], "97.5%": interval[1]}
        notes.insert(
            0,
            "Wald intervals and p-values are conditional on the choice of this model: they don't "
            "allow for it, and so overstate the certainty.",
        )
    columns = [name_column("Coefficient", estimates.index), *estimate_columns(values, errors)]
    if not fit.penalised:
        columns.append(number_column("p", fit.pvalues.iloc[rows], probability))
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
    columns = estimate_columns(values, metrics["apparent"].abs() / 100)
    return Table(
        [Column("Measure", names, "name"), *columns],
        "Optimism of the whole choice",
        "The apparent value is the chosen model's on its own rows. The optimism is how much better "
        "the winner of a bootstrap resample looks there than on the original rows, on average; "
        "the corrected value subtracts it.",
        sortable=False,
    )
