"""Tables of estimates, each shown to the digits that its standard error supports."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.findings import counted
from selreport.report.document import (
    Cell,
    Column,
    Table,
    code,
)
from selreport.report.document.numbers import (
    number_column,
    probability,
    significant,
    to_within,
)
from selreport.results.estimate import Estimate
from selreport.results.fit import Fit

_ENOUGH_GROUPS = 10  # the fewest for which docs/families.md gives the tests' level
_METRICS = {
    "auc": "AUC",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "rmse": "Root mean squared error",
    "r2": "R squared",
}


def name_column(title: str, names: pd.Index) -> Column:
    """Return a column of the user's names."""
    return Column(title, [Cell(code(name)) for name in names], "name")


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


def covariance_note(fit: Estimate) -> str:
    """Say where a fit's standard errors come from."""
    if fit.model.formula.penalised:
        return "Standard errors are Bayesian, and allow for no dependence but any random effects'."
    if (groups := fit.common_scale.sample.groups) is None:
        return "Standard errors are model-based, for independent rows."
    count = groups.max() + 1
    note = (
        f"Standard errors are clustered by the {counted(count, 'group')} (CR2, with "
        "Satterthwaite's degrees of freedom)."
    )
    if fit.cov_type != "CR2":
        note = f"Standard errors are clustered by the {counted(count, 'group')}."
    if count < _ENOUGH_GROUPS:
        note += " With so few groups they are rough."
    if not fit.penalised and (fit.covariance().unknowable & ~fit.aliased & ~fit.diverging).any():
        note += " There is none where the groups show no variation, as for one group's own effect."
    return note


def coefficient_table(
    fit: Fit, most: int | None, rename: Callable[[str], str] = str, withheld: Array | None = None
) -> Table:
    """Return a fit's coefficients, the first `most` of them, with what can be said of each."""
    params, estimate = fit.params, fit._estimate
    rows = np.flatnonzero(params != 0) if estimate.penalised else np.arange(len(params))
    notes = []
    if zeros := len(params) - len(rows):
        notes.append(
            f"The penalty sets {zeros:,} of the {len(params):,} to zero; they are left out."
        )
    if most is not None and len(rows) > most:
        notes.append(f"The first {most} of {len(rows):,} are shown.")
        rows = rows[:most]
    estimates, interval = params.iloc[rows], fit.conf_int().iloc[rows]
    errors = fit.bse.iloc[rows]
    values = {"Estimate": estimates}
    if estimate.penalised:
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
    if not estimate.penalised:
        notes.insert(0, covariance_note(estimate))
        columns.append(number_column("p", fit.pvalues.iloc[rows], probability))
    if estimate.ratio_name is not None:
        with np.errstate(over="ignore"):
            ratios = np.exp(estimates).mask(
                estimate.diverging[rows] | (estimate.model.design.term_of[rows] < 0)
            )
        columns += estimate_columns({estimate.ratio_name.capitalize(): ratios}, ratios * errors)
    if estimate.aliased[rows].any():
        notes.append("A coefficient without an estimate is determined by the others.")
    if estimate.diverging[rows].any():
        notes.append("An estimate without a standard error diverges, and its size means nothing.")
    if withheld is not None and withheld[rows].any():
        notes.append("An estimate that rests on a single row is withheld: it gives its response.")
        for at, column in enumerate(columns[1:], 1):
            blank = Cell("withheld" if at == 1 else "")
            cells = [blank if withheld[j] else x for j, x in zip(rows, column.cells, strict=True)]
            columns[at] = Column(column.title, cells)
    return Table(columns, "Coefficients", " ".join(notes))


def shrunk_terms(fit: Fit) -> list[Table]:
    """Return the table of any smooths and random effects, which names no level."""
    terms, first = fit._estimate.column_terms, len(fit._estimate.names)
    if not (labels := terms[first:].unique().tolist()):
        return []
    widths, deviations = terms.value_counts(), fit.random_effects["sd"].groupby("term").first()
    columns = [
        name_column("Term", pd.Index(labels)),
        number_column("Columns", widths[labels], "{:,.0f}".format),
        number_column("Effective df", fit.term_df[labels], "{:,.2f}".format),
    ]
    if len(deviations):
        columns.append(number_column("Standard deviation", deviations.reindex(labels), significant))
    note = (
        "Their penalties were chosen by REML, here and in every refit. A smooth with one degree "
        "of freedom is a line, and a random effect with none is absent. Their shrunken "
        "coefficients are not listed."
    )
    return [Table(columns, "Smooths and random effects", note)]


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
