"""The report's tables of the candidates."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from selreport.errors import SelreportError
from selreport.report.document import Cell, Column, Paragraph, Table, code, fill, series
from selreport.report.document.numbers import fixed, number_column, percent
from selreport.report.estimate_tables import name_column
from selreport.report.ranking import SHORT, nested, weighted_criteria
from selreport.report.result_views import spells
from selreport.report.rows import CRITERIA, LEADERS, Rows
from selreport.results.averaging import average
from selreport.results.results import Results
from selreport.results.setting import setting_of
from selreport.results.stability import all_terms, chosen_terms, needs_all_cells

MOST_TERMS = 30
_FEW_UNUSED = 3  # terms that were never kept, up to which they are listed all the same


def paths_note(results: Results) -> Iterator[Paragraph]:
    """Give each path's formula once, as its rows don't repeat it."""
    paths = [
        fill(
            "#{} to #{} are the penalties of {}",
            f"{own.start + 1}",
            f"{own.stop}",
            code(each.model.formula.text),
        )
        for each, own in results.plan
        if each.penalised
    ]
    if paths:
        yield Paragraph(fill("Candidates {}.", series(paths)))


def definitions_table(rows: Rows) -> Iterator[Table]:
    """Give the candidates' formulas and families, where their names don't."""
    formulas, families = rows.values("formula"), rows.values("family")
    several = rows.results.table["family"].nunique() > 1
    if any(
        (not spells(name, formula) and np.isnan(alpha)) or (several and family not in name)
        for name, formula, family, alpha in zip(
            rows.names, formulas, families, rows.values("alpha"), strict=True
        )
    ):
        columns = [
            *rows.heads(),
            name_column("Formula", np.where(np.isnan(rows.values("alpha")), formulas, "")),
        ]
        if several:
            columns.append(Column("Family (link)", [Cell(code(x)) for x in families], "label"))
        caption = "A search's formula is the one that it finds on all the rows."
        searches = any(procedure.searches for procedure in rows.results.plan.procedures)
        yield Table(columns, "The candidates", caption * searches, rows.chosen)


def error_table(rows: Rows) -> Table:
    """Return the training, cross-validated and bootstrap errors."""
    results, show = rows.results, rows.error_format
    columns = [
        *rows.heads(
            ("cv_1se_paired", "cv_1se") if results.rule == "cv_1se_paired" else ("cv_1se",)
        ),
        *rows.size("df"),
        *rows.numbers("Training", "train_err", show),
        *rows.cross_validation(paired=len(results.table) > 1),
    ]
    caption = f"Mean {setting_of(results).loss_words}; lower is better."
    if len(results.table) > 1:
        caption += " A column's pick is in bold."
        if results.plan.folds is not None:
            caption += (
                " Excess is the CV error minus the least. A winner's own CV error is biased low "
                "by the choice, and is not the error to expect."
            )
        if results.rule == "cv_score":
            caption += " The score, which the rule reads, adds a small charge for each parameter."
    columns += rows.numbers(".632+", "boot_632plus", show)
    return Table(columns, "Prediction error", caption, rows.chosen)


def criteria_table(rows: Rows) -> Iterator[Table]:
    """Return the information criteria and their weights."""
    columns = [
        *rows.heads(),
        *rows.size("k"),
        *rows.numbers("Log-lik.", "loglik", partial(fixed, decimals=1)),
    ]
    columns += rows.criteria(CRITERIA)
    if len(columns) == 3:  # only the number, the name and k
        return
    caption = "Lower criteria are better; Cp is on the scale of squared error."
    if len(rows.results.table) > 1:
        for name in weighted_criteria(rows.results):
            columns += rows.weights(name)
        caption += " A column's pick is in bold."
    if rows.results.common_scale.mismatch:
        caption += " These likelihoods can be compared only within a family."
    yield Table(columns, "Information criteria", caption, rows.chosen)


def terms_table(results: Results) -> Iterator[Table]:
    """Return each term's importance, where the candidates are too many to see it by eye."""
    procedures = results.plan.procedures
    if len(results.table) <= LEADERS and not any(each.searches for each in procedures):
        return
    shares, notes = {}, []
    if not any(each.adaptive for each in procedures):
        for name in weighted_criteria(results):
            with suppress(SelreportError):
                shares[f"{SHORT[name]} weight"] = average(results, name).importance
    if shares:
        notes.append("A weight is summed over the candidates that have the term.")
    if not isinstance(validation := nested(results), str):
        shares["Half-samples"] = validation.term_frequencies
        each = "redrawn table" if needs_all_cells(results) else "random half of the rows"
        notes.append(f"A {each} counts for the terms of the model that it favours.")
    frame = pd.DataFrame(shares).fillna(0)
    if not len(frame):
        return
    kept = set(compress(all_terms(results)[0], chosen_terms(results)))
    never = ~frame.any(axis=1) & ~frame.index.isin(kept)
    if _FEW_UNUSED < never.sum() < len(frame):
        notes.append(f"Another {never.sum():,} terms were never kept.")
        frame = frame[~never]
    if len(frame) > MOST_TERMS:
        notes.append(f"These are the leading {MOST_TERMS} of {len(frame):,} terms.")
    frame = frame.sort_values(list(shares), ascending=False, kind="stable")[:MOST_TERMS]
    columns = [
        name_column("Term", frame.index),
        Column(
            "In the chosen model",
            [Cell("yes" if x in kept else "no") for x in frame.index],
            "label",
        ),
        *(number_column(str(title), frame[title], percent) for title in frame),
    ]
    yield Table(columns, "Importance of the terms", " ".join(notes))
