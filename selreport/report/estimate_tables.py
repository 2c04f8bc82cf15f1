"""Tables of estimates, each shown to the digits that its standard error supports."""

from collections.abc import Callable, Collection, Iterable

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.report.digits import needed_decimals
from selreport.report.document import Cell, Column, Table, code
from selreport.report.document.numbers import (
    fixed,
    number_column,
    probability,
    significant,
    to_within,
)
from selreport.report.standard_errors import covariance_note
from selreport.results.estimate import Estimate
from selreport.results.fit import Fit

_BASES = ("ns", "bs", "cr", "cc", "rcs", "poly")
_METRICS = {
    "auc": "AUC",
    "brier": "Brier score",
    "zero_one": "Misclassification rate",
    "calibration_slope": "Calibration slope",
    "rmse": "Root mean squared error",
    "r2": "R squared",
}


def name_column(title: str, names: Iterable[object]) -> Column:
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


def coefficient_table(
    fit: Fit,
    most: int | None,
    rename: Callable[[str], str] = str,
    withheld: Array | None = None,
    kind: str | None = None,
    shown_elsewhere: Array | None = None,
    on_ratios: bool = False,
) -> Table:
    """Return a fit's coefficients, the first `most` of them, with what can be said of each.

    `kind` is the covariance. `withheld` marks those that would give a row away, and
    `shown_elsewhere` those of curves that are left out. With `on_ratios`, the intervals are those
    of the ratios, where the model has any.
    """
    params, estimate = fit.params, fit._estimate
    rows = np.flatnonzero(params != 0) if estimate.penalised else np.arange(len(params))
    notes = []
    if zeros := len(params) - len(rows):
        notes.append(
            f"The penalty sets {zeros:,} of the {len(params):,} to zero; they are left out."
        )
    if shown_elsewhere is not None and len(curves := rows[shown_elsewhere[rows]]):
        notes.append(
            "The coefficients of a curve mean nothing singly, and are left out; see the appendix."
        )
        rows = np.setdiff1d(rows, curves)
    if most is not None and len(rows) > most:
        notes.append(f"The first {most} of {len(rows):,} are shown.")
        rows = rows[:most]
    estimates, interval = params.iloc[rows], fit.conf_int(kind=kind).iloc[rows]
    errors = pd.Series(fit._standard_errors(kind), params.index).iloc[rows]
    ratios = _ratios(estimate, params).iloc[rows]
    bounds = {} if estimate.penalised else {"2.5%": interval[0], "97.5%": interval[1]}
    values = {} if estimate.penalised else {"SE": errors}
    beside_ratios = {}
    if on_ratios and ratios.notna().any():
        with np.errstate(over="ignore"):
            beside_ratios = {key: np.exp(x).where(ratios.notna()) for key, x in bounds.items()}
    else:
        values |= bounds
    if estimate.penalised:
        notes.insert(0, "Shrunken coefficients have no standard errors.")
    else:
        notes.insert(
            0,
            "Wald intervals and p-values are conditional on the choice of this model: they don't "
            "allow for it, and so tend to overstate the certainty.",
        )
    if not (names := estimates.index.map(rename)).equals(estimates.index):
        notes.append("A level that could identify a person is given by its number.")
    decimals = np.where(estimate.diverging, 0, needed_decimals(estimate))[rows]
    cells = [_estimate_cell(*each) for each in zip(estimates, errors, decimals, strict=True)]
    if any(x.text != to_within([se])(b) for x, b, se in zip(cells, estimates, errors, strict=True)):
        notes.append("Estimates have the extra decimals that it takes to rebuild the predictions.")
    columns = [name_column("Coefficient", names), Column("Estimate", cells)]
    columns += estimate_columns(values, errors)
    if not estimate.penalised:
        notes.insert(0, covariance_note(estimate, kind))
        columns.append(number_column("p", fit.wald_pvalues(kind).iloc[rows], probability))
    if ratios.notna().any():
        title = str(estimate.ratio_name).capitalize()
        for heading, each in ({title: ratios} | beside_ratios).items():
            # Every ratio keeps two digits, as those of a wide interval are orders of size apart.
            within = (ratios * errors).clip(upper=each).mask(errors > 1, each)
            columns += estimate_columns({heading: each}, within)
    if reading := estimate.model.family.distribution.reading:
        notes.append(reading)
    terms = [set(term.factors) for term in estimate.model.formula.terms]
    crossed = [term for term in terms if len(term) > 1]
    if any(term < other for other in crossed for term in terms):
        notes.append(
            "A term that is part of an interaction has this effect only where the other "
            "variables' columns are zero, as at a base level."
        )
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
    return Table(columns, "Coefficients", " ".join(filter(None, notes)))


@np.errstate(over="ignore")
def _ratios(fit: Estimate, params: pd.Series) -> pd.Series:
    """Exponentiate the coefficients for which that gives a ratio; the others are NaN."""
    listed = slice(len(params))
    meaningless = fit.diverging | (curve_columns(fit) | (fit.model.design.term_of < 0))[listed]
    return np.exp(params).mask(meaningless | (fit.ratio_name is None))


def _estimate_cell(value: float, error: float, decimals: int) -> Cell:
    """Show a coefficient to suit its standard error, or to more decimals if the model needs it."""
    text = to_within([error])(value)
    if np.isfinite(value) and abs(float(text.replace(",", "")) - value) > 0.5 * 10.0**-decimals:
        text = fixed(value, decimals)
    return Cell(text, None if np.isnan(value) else value)


def curve_columns(fit: Estimate, variables: Collection[str] | None = None) -> Array:
    """Mark the columns of splines, smooths and orthogonal polynomials, in any or some variables."""
    encoding = fit.model.design.encoding
    lines = {f"{x.label}[{part}]" for x in encoding.penalties for part in ("linear", "constant")}
    smooths = {j for x in encoding.penalties if not x.random for j in x.columns}
    marks: list[bool] = []
    for block in encoding.blocks:
        recipes = [encoding.factors[part.factor] for part in block.parts]
        is_smooth = len(marks) in smooths or not lines.isdisjoint(block.names)
        is_curve = is_smooth or any(
            part.coding is None
            and part.width > 1
            and recipe.expression.calls(*_BASES)
            and "raw" not in recipe.expression.keywords
            for part, recipe in zip(block.parts, recipes, strict=True)
        )
        wanted = variables is None or all(name in variables for x in recipes for name in x.kinds)
        marks += [is_curve and wanted] * len(block.names)
    return np.array(marks, dtype=bool)


def shrunk_terms(fit: Fit) -> list[Table]:
    """Return the table of any smooths and random effects, which names no level."""
    terms, first = fit._estimate.column_terms, len(fit._estimate.names)
    if not (labels := terms[first:].unique().tolist()):
        return []
    widths, deviations = terms.value_counts(), fit.random_effects["sd"].groupby("term").first()
    columns = [
        name_column("Term", labels),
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
