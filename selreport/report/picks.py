"""Each rule's pick, and what a disagreement between them means."""

from collections import defaultdict

import numpy as np

from selreport.report.document import Cell, Column, Paragraph, Table
from selreport.report.document.numbers import trimmed
from selreport.report.ranking import SHORT, column, paired_difference
from selreport.report.rows import Rows
from selreport.results.results import Results
from selreport.results.uncertainty import close_rivals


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
    if len(set(picks.values())) == 1 and results.overridden:
        return Paragraph(f"All {len(picks)} rules pick #{picks[results.rule] + 1} instead.")
    if len(set(picks.values())) == 1:
        return Paragraph(
            f"All {len(picks)} rules pick the same candidate, so the choice does not depend on "
            "whether the aim is to predict or to find a true model."
        )
    k, chosen = column(results, "k"), results.position(results.choice)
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
    if results.plan.folds is not None and all(gaps.values()) and not results.ruled_out.any():
        clear = [
            (row, gap[0]) for row, gap in gaps.items() if gap and not close_rivals(results)[row]
        ]
        for row, difference in clear:
            text += (
                f" In cross-validation, #{row + 1} predicts "
                f"{'worse' if difference > 0 else 'better'} than the chosen model by over two "
                "paired standard errors, with outlying losses capped."
            )
        if not clear:
            text += (
                " Every pick is within two paired standard errors of the chosen model in "
                "cross-validation, so these data can't say which predicts best."
            )
    return Paragraph(text)
