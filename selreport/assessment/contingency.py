"""Contingency tables, whose rows are cells: only the likelihood can judge their interactions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from selreport.arrays import Array, nan_as_inf
from selreport.assessment.cv_score import CvScore
from selreport.data.columns import Column
from selreport.errors import ArgumentError
from selreport.findings import Finding
from selreport.formulas.expressions import variables_of
from selreport.procedures.model import Model

_ONE_WAY = 10  # rows, up to which one variable can make a table


@dataclass(frozen=True, eq=False)
class Cells:
    """The data's variables, as ways to classify its rows. Each one's values are counted once."""

    variables: Mapping[str, Column]
    _levels: dict[str, int] = field(default_factory=dict)

    def is_table(self, model: Model) -> bool:
        """Say whether a Poisson or a binomial has one row each for most cells of its variables."""
        n, formula, rows = model.design.n, model.formula, model.rows
        if model.family.distribution.name not in ("poisson", "binomial") or formula.penalised:
            return False
        if rows.weights is None and np.isin(rows.y, (0, 1)).all():
            return False
        names = variables_of(x for term in formula.terms for x in term.expressions)
        # A variable with more levels names or measures the rows.
        ways = [name for name in names if self._count(name) <= max(n / 2, _ONE_WAY)]
        if len(ways) == 1 and not model.design.factors:  # a curve through a few doses
            return False
        if not max(n, 2) <= math.prod(map(self._count, ways)) <= 2 * n:
            return False
        return len(np.unique([self.variables[name].values for name in ways], axis=1).T) == n

    def _count(self, name: str) -> int:
        if name not in self._levels:  # a sort is several times quicker than hashing floats
            values = np.sort(self.variables[name].values)
            self._levels[name] = 1 + int(np.count_nonzero(values[1:] != values[:-1]))
        return self._levels[name]


def ruled_out(score: CvScore, chosen: int, columns: Mapping[str, Array], n: float) -> Array:
    """Mark the smaller candidates that the likelihood rejects, if the choice is on a table."""
    if not (score.tabular[chosen] and score.by_likelihood):
        return np.zeros(len(score.tabular), dtype=bool)
    return score.undispersed.rejects(chosen, np.arange(len(score.tabular)), columns, n)


def _rejected(score: CvScore, columns: Mapping[str, Array], n: float) -> Array:
    """Mark the candidates that a table's best in BIC rejects."""
    likeliest = int(np.where(score.tabular, nan_as_inf(columns["bic"]), np.inf).argmin())
    return ruled_out(score, likeliest, columns, n)


def check_family_known(score: CvScore, chosen: int, columns: Mapping[str, Array], n: float) -> None:
    """Refuse to choose a family where its dispersion may only be standing in for an interaction."""
    if score.dispersed[chosen] and _rejected(score, columns, n)[chosen]:
        raise ArgumentError(
            "family='auto' can't choose here. Each row is one cell of a table, and the largest "
            "candidate leaves too few cells to tell an interaction from overdispersion. For counts "
            "of independent people or events, give family='poisson', or 'binomial' for trials. For "
            "plots, batches or measurements, leave out the highest interaction."
        )


def table_finding(
    score: CvScore, chosen: int, columns: Mapping[str, Array], n: float
) -> Finding | None:
    """Say so if the counts reject the least `cv`, or the choice has a parameter for most cells."""
    rejected = _rejected(score, columns, n)
    misleads = rejected[nan_as_inf(columns["cv"]).argmin()]
    if not (misleads or (score.tabular[chosen] and 2 * columns["k"][chosen] >= n)):
        return None
    message = (
        "Each row is one cell of a table, so cv and the other held-out figures are for a missing "
        "cell, and not for new counts in these cells."
    )
    if misleads:
        message += (
            " They favour a model that the counts plainly reject, unless those are overdispersed, "
            "which one count a cell can't tell from an interaction. For independent people or "
            "events, give the Poisson or the binomial alone. For plots or batches, give the "
            "negative binomial or the beta-binomial too."
        )
    return Finding("contingency_table", "serious" if rejected[chosen] else "warning", None, message)
