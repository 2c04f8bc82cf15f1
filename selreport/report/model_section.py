"""What the chosen model says: its effects, its factors' levels, its terms and its coefficients."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from selreport.arrays import Array
from selreport.errors import SelreportError
from selreport.findings import counted
from selreport.procedures.term_tests import droppable_terms
from selreport.record.privacy import lone_rows, withheld
from selreport.report.canvas import Chart
from selreport.report.curve_formulas import cubics_of
from selreport.report.document import (
    Block,
    Facts,
    Figure,
    Gallery,
    Paragraph,
    Table,
    Text,
    code,
    series,
)
from selreport.report.document.numbers import (
    data_value,
    digits_across,
    number_column,
    probability,
    significant,
    trimmed,
)
from selreport.report.effect_plots import Subject, effect, is_private, subjects, value_texts
from selreport.report.estimate_tables import (
    coefficient_table,
    curve_columns,
    name_column,
    shrunk_terms,
)
from selreport.report.levels_table import levels_table
from selreport.report.result_views import fit_facts
from selreport.report.standard_errors import covariance_note, kind_called_for, variance_is_wrong
from selreport.results.drop1 import drop1
from selreport.results.effects import Effects, effects_of
from selreport.results.estimate import Estimate
from selreport.results.fit import fit_of
from selreport.results.results import Results

MOST_COEFFICIENTS = 100
MOST_EFFECTS = 12
_MOST_TERMS = 30
_QUICK_REFITS = 2e6  # in a procedure's units of cost, for all terms together; under a second
_TESTS = {  # by the first word of a test's name in `drop1`
    "LR": "the likelihood ratio",
    "F": "the change in deviance",
    "Wald": "Wald's test, with the same standard errors as the coefficients",
    "Wood": "Wood's test for a smooth",
    "REML": "the ratio of restricted likelihoods for a random effect",
}


def what_the_model_says(
    results: Results, paint: Callable[[str, Chart], Figure] | None
) -> Iterator[Block]:
    """Describe the chosen model, with figures by `paint`, or without any if that is None."""
    fit, effects = fit_of(results, results.choice), effects_of(results, results.choice)
    kind = kind_called_for(results, fit.name)
    yield Facts(fit_facts(fit))
    wanted, charts = subjects(results, fit.name), {}
    for subject in wanted[:MOST_EFFECTS]:
        with suppress(SelreportError):  # also where a term can't be evaluated on new rows
            charts[subject] = effect(results, None, *subject)
    drawn = {variable for subject in charts for variable in subject if variable is not None}
    if charts:
        yield _how_to_read(results, effects, kind, wanted, len(wanted) - len(charts))
        if paint is not None:
            yield Gallery([paint(f"effects-{j}", x) for j, x in enumerate(charts.values(), 1)])
    yield from levels_table(results, effects, kind)
    lone = lone_rows(results, effects.fit.fitted.procedure).coefficients
    yield from _terms_table(effects.fit, kind, lone)
    curves = curve_columns(effects.fit, drawn) | cubics_of(results).columns
    hide = withheld(results).hide
    yield coefficient_table(fit, MOST_COEFFICIENTS, hide, lone, kind, curves, on_ratios=True)
    yield from shrunk_terms(fit)


def _how_to_read(
    results: Results, effects: Effects, kind: str | None, wanted: list[Subject], left_out: int
) -> Paragraph:
    fit, model = effects.fit, effects.fit.model
    used = {x for subject in wanted for x in subject}  # without those that a penalty dropped
    used |= {x for offset in model.formula.offsets for x in offset.variables}
    text: list[Text] = ["Each figure gives the model's prediction as one variable changes"]
    text += [", per unit of exposure at the median exposure"] * (model.exposure is not None)
    text += [", with no random effect"] * (model.design.fixed < len(model.design.names))
    held = [x for x in effects.variables if x in used]
    if len(held) > 1:
        typical: list[Text] = [
            (code(x), f" at {_typical(results, effects, x)}") for x in held[:MOST_EFFECTS]
        ]
        typical += [f"{len(held) - len(typical):,} more"] * (len(held) > len(typical))
        lead = ". The others stay at their median or commonest level"
        if effects.certain.any():
            lead += ", over the rows that are not predicted with certainty"
        text += [f"{lead}: ", series(typical)]
    text += [". The offset is at its median"] * ("offset" in model.sources)
    if fit.penalised:
        text.append(". The coefficients are shrunk, so there are no intervals.")
    else:
        text.append(
            ". Bands and bars are 95% intervals for the mean, which take the model as given. "
            + covariance_note(fit, kind)
        )
    if model.formula.penalised and variance_is_wrong(results, fit.name):
        text.append(" They are unreliable here, as the findings say that the variance is wrong.")
    if left_out:
        text.append(f" {counted(left_out, 'smaller or undetermined effect')} went undrawn.")
    return Paragraph(tuple(text))


def _typical(results: Results, effects: Effects, name: str) -> str:
    variable = effects.variables[name]
    if not variable.has_levels:
        if (column := variable.column).kind == "date":
            return "its median"
        return data_value(variable.typical, digits_across(column.values.min(), column.values.max()))
    values, place = variable.grid
    at = values.index(variable.typical)
    private = is_private(results, effects, name, place)[at]
    return "its commonest level" if private else value_texts(values)[at]


def _terms_table(fit: Estimate, kind: str | None, lone: Array) -> Iterator[Table]:
    """Tabulate the tests of whole terms, unless the coefficients' own tests are the same."""
    design = fit.model.design
    terms = len(fit.model.formula.terms)
    if fit.penalised or not fit.fitted.usable[0] or not 0 < terms <= _MOST_TERMS:
        return
    if np.bincount(design.term_of[design.term_of >= 0], minlength=1).max() < 2:
        return
    # Only likelihood ratios need refits: those of plain models, and those of random effects.
    by_ratio = (kind is None and fit.cov_type == "nonrobust") or design.fixed < len(design.names)
    tests = drop1(fit, kind, refit=by_ratio and terms * fit.fitted.procedure.cost < _QUICK_REFITS)
    # A term's test would give its withheld coefficient back.
    own, places = droppable_terms(fit.model), np.flatnonzero(lone)
    telling = np.array([own[label][1][places].any() for label in tests.index], dtype=bool)
    tests = tests[~telling]
    if not len(tested := tests.dropna(subset="test")):
        return
    names = [str(test).split()[0] for test in tested["test"]]
    by_f = tested["df_denom"].notna()
    statistic = "F" if by_f.all() else "Statistic" if by_f.any() else "Chi-square"
    columns = [
        name_column("Term", tests.index),
        number_column("df", tests["df"], partial(trimmed, digits=3)),
        number_column(statistic, tests["statistic"], significant),
        number_column("p", tests["pvalue"], probability),
    ]
    method = ", or by ".join(words for name, words in _TESTS.items() if name in names)
    caption = (
        f"Each term is tested against the model without it, by {method}. A term that is part of "
        "an interaction is not tested. The tests don't allow for the choice of this model."
    )
    if len(tested) < len(tests):
        caption += (
            " A term without a p-value may still matter: it diverges, is determined by the others, "
            "has too few groups, or needs the slow refit that drop1() makes."
        )
    if telling.any():
        caption += " A term with a withheld coefficient has its test withheld too."
    yield Table(columns, "Tests of whole terms", caption)
