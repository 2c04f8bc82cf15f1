"""How many rows the chosen model could use, had it not shared them with the other candidates."""

from dataclasses import replace

import numpy as np

from selreport.findings import Finding, listed
from selreport.formulas.expressions import variables_of
from selreport.procedures.parts import PART_ARGUMENTS
from selreport.results.estimate import estimate_of
from selreport.results.results import Results

_PER_ROW = ("offset", "exposure", "var_weights", "freq_weights", "groups")
_POSITIVE = ("exposure", "var_weights", "freq_weights")


def with_usable_rows(results: Results, finding: Finding) -> Finding:
    """Add to the finding about dropped rows how many were lost to variables the choice lacks."""
    sample, inputs = results.common_scale.sample, results.inputs
    if finding.code != "rows_dropped" or not sample.missing_by_column:
        return finding
    fit = estimate_of(results, results.choice)
    formula = fit.model.formula
    sides = filter(None, (getattr(formula, key, None) for key in PART_ARGUMENTS))
    terms = fit.kept_terms + [term for side in sides for term in side.terms]
    own = (formula.response, *formula.offsets, *(x for term in terms for x in term.expressions))
    needed = [  # each column, with the per-row argument that it serves as, if any
        *(("", inputs.columns[name]) for name in variables_of(own)),
        *(
            (key, inputs.arguments.get(key) if source is None else inputs.columns[source])
            for key, source in (sample.sources | fit.model.sources).items()
            if key in _PER_ROW
        ),
    ]

    usable = np.ones(sample.n_given, dtype=bool)
    for argument, column in needed:
        if column is not None and len(column.values) == len(usable):
            usable &= ~column.missing
            if argument in _POSITIVE and column.kind == "number":
                usable &= column.values > 0
    usable[sample.rows] = False
    gaps = {
        name: x.missing & usable for name, x in inputs.columns.items() if name in sample.columns
    }
    if not (lacking := [name for name, gap in gaps.items() if gap.any()]):
        return finding
    more = np.logical_or.reduce([gaps[name] for name in lacking]).sum()
    sentence = (
        f" The chosen model has no use for {listed(map(repr, lacking), 5)}, and on its own could "
        f"use {sample.size + more:,} rows in place of {sample.size:,}."
    )
    return replace(finding, message=finding.message + sentence)
