"""Who leads, by how much, and which rows of a long table deserve showing."""

import re

import numpy as np

from selreport.arrays import Array
from selreport.assessment.estimates import cv_columns
from selreport.assessment.rules import score_column
from selreport.errors import SelreportError
from selreport.report.document import Text, code
from selreport.report.document.numbers import is_rounding
from selreport.results.results import Results
from selreport.results.validation import Validation, validate

SHORT = {
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "tic": "TIC",
    "cp": "Cp",
    "qaic": "QAIC",
    "qaicc": "QAICc",
    "cv_score": "CV score",
    "cv_min": "least CV",
    "cv_1se": "one-SE",
    "cv_1se_paired": "paired one-SE",
    "boot_632plus": ".632+",
}
_MOST_WRITTEN = 40  # as many as a table shows in full


def short_name(results: Results, row: int) -> str:
    """Return a candidate's name, without the formula that all the rows of its path share."""
    name = str(results.table.index[row])
    if not results.plan.locate(row)[0].penalised:
        return name
    return re.sub(r"^(\w+)\(.*~.*, (?=alpha=)", r"\1(", name, flags=re.DOTALL)


def mention(results: Results, row: int) -> Text:
    """Name a candidate, with the number that tables and figures give it."""
    return (code(short_name(results, row)), f" (#{row + 1})")


def column(results: Results, name: str) -> Array:
    """Return a column of the table, without rounding noise; it is empty if the table lacks it."""
    table = results.table
    if name not in table:
        return np.full(len(table), np.nan)
    values = table[name].to_numpy()
    if name in ("cv_se", "cv_diff", "cv_diff_se"):
        return np.where(is_rounding(values, table["cv"].to_numpy()), 0, values)
    return values


def ranking(results: Results) -> Array:
    """Return the rows from the best score to the worst; those without one come last."""
    return np.argsort(column(results, score_column(results.rule)), kind="stable")


def weighted_criteria(results: Results) -> list[str]:
    """Return the one or two criteria whose weights are worth showing."""
    first = ("aic", "qaic") if results.rule in ("aic", "qaic") else ()
    usable = [name for name in (*first, "aicc", "aic", "qaicc", "qaic") if name in results.picks]
    return usable[:1] + ["bic"] * ("bic" in results.picks)


def runner_up(results: Results) -> int | None:
    """Return the best-scoring row besides the chosen one, if any has a finite score."""
    chosen, scores = results.position(results.choice), column(results, score_column(results.rule))
    others = (row for row in ranking(results)[:2] if row != chosen and np.isfinite(scores[row]))
    return next(map(int, others), None)


def paired_difference(results: Results, row: int, other: int) -> tuple[float, float] | None:
    """Return one row's CV error minus another's, and its standard error, if both are finite."""
    folds, cv = results.plan.folds, column(results, "cv")
    if folds is None or not np.isfinite(cv[[row, other]]).all():
        return None
    pair = cv_columns(results.fold_sums[[row, other]], *results.plan.fold_sizes)
    return float(cv[row] - cv[other]), float(pair["cv_diff_se"].max())


def leaders(results: Results, most: int) -> Array:
    """Return every row if there are at most `most`, else every pick and the best of the rest.

    Neighbours on a penalty path are nearly the same model, so a path offers evenly spaced rows.
    """
    size = len(results.table)
    if size <= most:
        return np.arange(size)
    paths = results.contest.paths
    step = np.ceil(np.bincount(paths)[paths] / max(most - 4, 4))
    offered = (np.arange(size) - np.searchsorted(paths, paths)) % step == 0
    order = ranking(results)
    wanted = [results.position(name) for name in (results.choice, *results.picks.values())]
    wanted += order[:2].tolist()
    written = results.plan.each(lambda procedure: procedure.size == 1)
    if not written.all():  # a path or a set must not crowd out those that were written by hand
        wanted += (own := order[written[order]][:_MOST_WRITTEN].tolist())
        most += len(own) // 2
    rest = order[offered[order]][:most].tolist()
    rows = np.array(list(dict.fromkeys(wanted + rest))[: max(most, len(set(wanted)))])
    return np.sort(rows) if step.max() > 1 else order[np.isin(order, rows)]


def family_leaders(results: Results, most: int) -> list[int]:
    """Return the chosen row, and then the best row of each other family."""
    families, order = column(results, "family"), ranking(results)
    order = np.r_[results.position(results.choice), order]
    order = order[results.fitted[order]]
    first = np.unique(families[order].astype(str), return_index=True)[1]
    return order[np.sort(first)][:most].tolist()


def nested(results: Results) -> Validation | str:
    """Return the nested validation, or why there is none."""
    if results.plan.folds is None:
        return "The comparison was made without cross-validation."
    try:
        return validate(results)
    except SelreportError as error:
        return str(error)
