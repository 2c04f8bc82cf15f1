"""The compact view of a comparison."""

from functools import partial

import numpy as np

from selreport.findings import counted
from selreport.report.benchmarks import benchmarks_table
from selreport.report.document import Fact, Facts, Findings, Paragraph, Table, View, code, fill
from selreport.report.document.numbers import fixed
from selreport.report.findings import grouped_findings, pressing_findings
from selreport.report.picks import picks_table
from selreport.report.ranking import SHORT, leaders, nested, weighted_criteria
from selreport.report.result_views import picked, setting_facts, validation_facts
from selreport.report.rows import Rows, shown_rows
from selreport.report.tables import paths_note
from selreport.results.diagnostics import all_findings
from selreport.results.results import Results
from selreport.results.setting import setting_of

_BRIEF = 10  # rows
_QUICK = 5e7  # in a procedure's units of cost; about a second
_TWEEDIE = 8  # times as slow, as its density is a series


def comparison_view(results: Results, full: bool) -> View:
    """Describe a comparison. Unless `full`, nothing slow is computed for it."""
    cost = sum(
        each.cost * (_TWEEDIE if each.model.family.distribution.kind == "mixed" else 1)
        for each in results.plan.procedures
    )
    folds = results.plan.folds
    refits = 0 if folds is None else 10 * (10 if results.rule == "cv_score" else len(folds))
    validated = full or results.has(("validation", 0)) or cost * refits < _QUICK
    diagnosed = full or results.has("findings") or cost * 100 < _QUICK
    findings = all_findings(results) if diagnosed else results.findings

    facts = picked(setting_of(results))
    if folds is not None:
        facts += _expected(results, validated)
    rows = shown_rows(results) if full else Rows(results, leaders(results, _BRIEF))
    blocks: list[Paragraph | Facts | Table | Findings] = [
        Facts([*facts, *setting_facts(setting_of(results))]),
        _table(rows, full),
        *(_evidence(rows) if full else ()),
        *(paths_note(results) if full else ()),
        *benchmarks_table(results),
    ]
    if full and len(results.table) > 1:
        blocks.append(picks_table(results))
    shown = grouped_findings(results, findings) if full else pressing_findings(results, findings)
    if shown:
        blocks.append(Findings(shown))
    if not diagnosed:
        blocks.append(Paragraph("The checks of the fit run on summary() or .findings.", "note"))
    elif not full and len(grouped_findings(results, findings)) > len(shown):
        blocks.append(Paragraph("summary() lists the other findings.", "note"))
    size, n = (
        counted(len(results.table), "candidate"),
        counted(results.common_scale.sample.n, "row"),
    )
    return View(f"Comparison of {size} on {n}", blocks)


def _expected(results: Results, validated: bool) -> list[Fact]:
    if not validated:
        text = fill("not yet computed; {} and {} give it", code("validate()"), code("summary()"))
        return [Fact("Expected error", text)]
    if isinstance(validation := nested(results), str):
        return [Fact("Expected error", f"not available. {validation}")]
    return validation_facts(validation)


def _evidence(rows: Rows) -> list[Table]:
    """Return Burnham and Anderson's table, the best candidate first."""
    results, criteria = rows.results, weighted_criteria(rows.results)
    if len(results.table) == 1 or not criteria:
        return []
    name = "bic" if results.rule == "bic" else criteria[0]
    rows = Rows(results, rows.rows[np.argsort(rows.values(name), kind="stable")])
    columns = [
        *rows.heads(),
        *rows.size("k"),
        *rows.numbers("Log-lik.", "loglik", partial(fixed, decimals=2)),
        *rows.numbers(SHORT[name], name, partial(fixed, decimals=2)),
        *rows.deltas(name),
        *rows.numbers("Weight", f"weight_{name}", partial(fixed, decimals=3)),
    ]
    return [Table(columns, f"Ranked by {SHORT[name]}", spotlight=rows.chosen)]


def _table(rows: Rows, full: bool) -> Table:
    results = rows.results
    columns = [
        *rows.heads(),
        *rows.size("k"),
        *rows.criteria([*weighted_criteria(results), results.rule]),
        *rows.weights(results.rule),
        *rows.cross_validation(paired=results.rule != "cv_score"),
    ]
    if full or results.rule == "boot_632plus":
        columns += rows.numbers(".632+", "boot_632plus", rows.error_format)
    caption = "Each column's pick is marked."
    if len(rows.rows) < len(results.table):
        caption += (
            f" These are {len(rows.rows)} of {len(results.table):,} rows; .table has them all."
        )
    return Table(columns, caption=caption, spotlight=rows.chosen)
