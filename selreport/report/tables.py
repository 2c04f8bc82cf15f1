"""The comparison's tables, and what a disagreement between its rules means."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from statistics import median_low

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.document import Cell, Column, Paragraph, Table, code
from selreport.document.numbers import (
    Format,
    fixed,
    number_column,
    percent,
    to_within,
    trimmed,
)
from selreport.errors import SelreportError
from selreport.inference.averaging import average
from selreport.inference.fit import fit_of
from selreport.inference.views import loss_words, name_column, spells
from selreport.report.standings import SHORT, column, leaders, nested, paired_difference
from selreport.results import Results

ALL_UP_TO = 40  # candidates
LEADERS = 16
MOST_TERMS = 30
_one_decimal = partial(fixed, decimals=1)


class Rows:
    """Some rows of a comparison, from which to make a table's columns."""

    def __init__(self, results: Results, rows: Array) -> None:
        self.results, self.rows = results, rows
        self.names = results.table.index[rows]
        self.chosen = self.picked_by(results.rule)

    def picked_by(self, rule: str) -> int | None:
        """Return the place among these rows of a rule's pick."""
        name = self.results.picks.get(rule)
        return self.names.tolist().index(name) if name in self.names else None

    def values(self, name: str) -> Array:
        """Return a column of the comparison's table, on these rows."""
        return column(self.results, name)[self.rows]

    def heads(self, tagged: tuple[str, ...] = ()) -> list[Column]:
        """Return the candidates' numbers and names, tagged where one of these rules picks them."""
        picks = self.results.picks
        cells = [
            Cell(code(name), tags=[SHORT[rule] for rule in tagged if picks.get(rule) == name])
            for name in self.names
        ]
        numbers = number_column("#", self.rows + 1, "{:.0f}".format)
        return [numbers, Column("Candidate", cells, "name")]

    def numbers(self, title: str, name: str, show: Format, rule: str | None = None) -> list[Column]:
        """Return a column with its pick marked, or nothing where it would be empty."""
        values = self.values(name)
        if np.isnan(values).all():
            return []
        return [number_column(title, values, show, self.picked_by(rule or name))]

    def weights(self, criterion: str) -> list[Column]:
        """Return a criterion's weights, if it has any."""
        return self.numbers(f"{SHORT[criterion]} weight", f"weight_{criterion}", _weight)

    def size(self, name: str) -> list[Column]:
        """Return df or k, with a decimal only where some need it."""
        values = np.nan_to_num(self.values(name))
        whole = np.allclose(values, values.round(), rtol=0, atol=1e-6)
        return self.numbers(name, name, partial(fixed, decimals=0 if whole else 1))

    @property
    def error_format(self) -> Format:
        """The format of a loss."""
        if self.results.plan.folds is None:
            return to_within(self.values("train_err"), digits=4)
        # One more digit is allowed where it shows a difference that is known that closely.
        chosen = self.results.position(self.results.choice)
        error = column(self.results, "cv_se")[chosen]
        return to_within([np.fmin(error, np.maximum(10 * self._paired_error, error / 10))])

    @property
    def paired_format(self) -> Format:
        """The format of a difference between losses."""
        return to_within([self._paired_error])

    @property
    def _paired_error(self) -> float:
        """A typical paired standard error among the contenders."""
        errors = self.values("cv_diff_se")[np.argsort(self.values("cv"), kind="stable")]
        errors = errors[np.isfinite(errors) & (errors > 0)]
        return float(median_low(errors[:3])) if len(errors) else np.nan


def shown_rows(results: Results) -> Rows:
    """Return the rows that a report's tables show."""
    return Rows(
        results, leaders(results, ALL_UP_TO if len(results.table) <= ALL_UP_TO else LEADERS)
    )


def picks_table(results: Results) -> Table:
    """List each candidate that some rule picks."""
    rules = defaultdict(list)
    for rule, name in results.picks.items():
        rules[results.position(name)].append(SHORT[rule])
    rows = Rows(results, np.array(sorted(rules, key=lambda row: column(results, "k")[row])))
    by = Column("Picked by", [Cell(", ".join(rules[row])) for row in rows.rows], "prose")
    caption = "From the simplest up; k counts the estimated parameters."
    return Table([*rows.heads(), *rows.size("k"), by], "Each rule's pick", caption, rows.chosen)


def disagreement(results: Results) -> Paragraph:
    """Say whether the rules agree, and what it means here if they don't."""
    picks = {rule: results.position(name) for rule, name in results.picks.items()}
    if len(set(picks.values())) == 1:
        return Paragraph(
            f"All {len(picks)} rules pick the same candidate, so the choice does not depend on "
            "whether the aim is to predict or to find a true model."
        )
    k, chosen = column(results, "k"), picks[results.rule]
    text = (
        f"The rules pick {len(set(picks.values()))} different candidates. AIC and cross-validation "
        "aim at prediction, and keep a term if it helps at all; BIC aims at finding a true model, "
        "and asks for stronger evidence."
    )
    if "aic" in picks and "bic" in picks:
        aic, bic = picks["aic"], picks["bic"]
        if aic == bic:
            text += f" Here AIC and BIC agree on #{aic + 1}."
        elif k[bic] < k[aic]:
            text += (
                f" Here AIC's pick (#{aic + 1}) has {trimmed(k[aic], 3)} parameters to BIC's "
                f"{trimmed(k[bic], 3)} (#{bic + 1}): the extra ones may help to predict, but are "
                "not firmly established."
            )
    gaps = {row: paired_difference(results, row, chosen) for row in picks.values() if row != chosen}
    if all(gaps.values()):
        clear = [(row, gap[0]) for row, gap in gaps.items() if gap and abs(gap[0]) > 2 * gap[1]]
        for row, difference in clear:
            text += (
                f" In cross-validation, #{row + 1} predicts "
                f"{'worse' if difference > 0 else 'better'} than the chosen model by over two "
                "paired standard errors."
            )
        if not clear:
            text += (
                " Every pick is within two paired standard errors of the chosen model in "
                "cross-validation, so these data can't say which predicts best."
            )
    return Paragraph(text)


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
            name_column("Formula", pd.Index(formulas)),
        ]
        if several:
            columns.append(Column("Family (link)", [Cell(code(x)) for x in families], "label"))
        caption = "A search's formula is the one that it finds on all the rows."
        searches = any(procedure.searches for procedure in rows.results.plan.procedures)
        yield Table(columns, "The candidates", caption * searches, rows.chosen)


def error_table(rows: Rows) -> Table:
    """Return the training, cross-validated and bootstrap errors."""
    results, show = rows.results, rows.error_format
    paired = rows.paired_format
    columns = [
        *rows.heads(("cv_1se_paired", "cv_1se")),
        *rows.size("df"),
        *rows.numbers("Training", "train_err", show),
        *rows.numbers("CV", "cv", show, "cv_min"),
        *rows.numbers("SE", "cv_se", show),
    ]
    caption = f"Mean {loss_words(results)}; lower is better."
    if len(results.table) > 1:
        columns += rows.numbers("Excess", "cv_diff", paired)
        columns += rows.numbers("Paired SE", "cv_diff_se", paired)
        caption += " A column's pick is in bold."
        if results.plan.folds is not None:
            caption += (
                " Excess is the CV error minus the least. A winner's own CV error is biased low "
                "by the choice, and is not the error to expect."
            )
    columns += rows.numbers(".632+", "boot_632plus", show)
    return Table(columns, "Prediction error", caption, rows.chosen)


def criteria_table(rows: Rows) -> Iterator[Table]:
    """Return the information criteria and their weights."""
    columns = [*rows.heads(), *rows.size("k"), *rows.numbers("Log-lik.", "loglik", _one_decimal)]
    for name in ("aic", "aicc", "bic", "tic", "qaic", "qaicc"):
        columns += rows.numbers(SHORT[name], name, _one_decimal)
    columns += rows.numbers("Cp", "cp", to_within(rows.values("cp"), digits=4))
    if len(columns) == 3:
        return
    caption = "Lower criteria are better; Cp is on the scale of squared error."
    if len(rows.results.table) > 1:
        for name in weighted_criteria(rows.results):
            columns += rows.weights(name)
        caption += " A column's pick is in bold."
    if rows.results.footing.mismatch:
        caption += " These likelihoods can be compared only within a family."
    yield Table(columns, "Information criteria", caption, rows.chosen)


def _weight(value: float) -> str:
    """Show a weight, which is never quite zero or one, though it may round to either."""
    return percent(np.clip(value, 1e-9, 1 - 1e-9))


def weighted_criteria(results: Results) -> list[str]:
    """Return the one or two criteria whose weights are worth showing."""
    first = ("aic", "qaic") if results.rule in ("aic", "qaic") else ()
    usable = [name for name in (*first, "aicc", "aic", "qaicc", "qaic") if name in results.picks]
    return usable[:1] + ["bic"] * ("bic" in results.picks)


def terms_table(results: Results) -> Iterator[Table]:
    """Return each term's importance, where the candidates are too many to see it by eye."""
    procedures = results.plan.procedures
    if len(results.table) <= LEADERS and not any(each.searches for each in procedures):
        return
    shares, notes = {}, []
    if not any(each.searches or each.alphas is not None for each in procedures):
        for name in weighted_criteria(results):
            with suppress(SelreportError):
                shares[f"{SHORT[name]} weight"] = average(results, name).importance
    if shares:
        notes.append("A weight is summed over the candidates that have the term.")
    if not isinstance(validation := nested(results), str):
        shares["Training sets"] = validation.term_frequencies
        notes.append("A training set counts for the terms of the candidate that wins on it.")
    frame = pd.DataFrame(shares).fillna(0)
    if not len(frame):
        return
    final = fit_of(results, results.choice).final
    used = zip(final.model.formula.terms, final.terms_used(final.full)[0], strict=True)
    kept = {term.label for term, is_used in used if is_used}
    never = ~frame.any(axis=1) & ~frame.index.isin(kept)
    if 3 < never.sum() < len(frame):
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
