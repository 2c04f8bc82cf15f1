"""Contingency tables, whose rows are cells: only the likelihood can judge their interactions."""

import math
from collections.abc import Mapping

import numpy as np

from selreport.arrays import Array, nan_as_inf
from selreport.assessment.cv_score import CvScore
from selreport.findings import Finding
from selreport.procedures.model import Model

_ONE_WAY = 10  # rows, up to which one factor can make a table


def is_table(model: Model) -> bool:
    """Say whether a Poisson or a binomial has one row each for most of its factors' cells."""
    design, n = model.design, model.design.n
    if model.family.distribution.name not in ("poisson", "binomial") or model.formula.penalised:
        return False
    # A factor with a level for each of many rows names them, and classifies nothing.
    factors = [x for x in design.factors if len(x.levels) <= max(n / 2, _ONE_WAY)]
    if not (factors and n <= math.prod(len(x.levels) for x in factors) <= 2 * n):
        return False
    return len(np.unique([x.codes for x in factors], axis=1).T) == n


def ruled_out(score: CvScore, chosen: int, columns: Mapping[str, Array], n: float) -> Array:
    """Mark the smaller candidates that the likelihood rejects, if the choice is on a table."""
    if not (score.tabular[chosen] and score.by_likelihood):
        return np.zeros(len(score.tabular), dtype=bool)
    return score.rejects(chosen, np.arange(len(score.tabular)), columns, n)


def table_finding(score: CvScore, columns: Mapping[str, Array], n: float) -> Finding | None:
    """Say so where a table's likelihood rejects the candidate that best predicts missing cells."""
    likeliest = int(np.where(score.tabular, nan_as_inf(columns["bic"]), np.inf).argmin())
    if not ruled_out(score, likeliest, columns, n)[nan_as_inf(columns["cv"]).argmin()]:
        return None
    message = (
        "Each row is one cell of a table, so the held-out errors are those of predicting a missing "
        "cell. They favour a model that the counts plainly reject. Go by the default rule, AIC, "
        "BIC or anova(), and quote no held-out error for new counts in these cells."
    )
    return Finding("contingency_table", "serious", None, message)
