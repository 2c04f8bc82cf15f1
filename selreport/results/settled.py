"""All candidates' fits to all rows, a procedure at a time, ready to predict new rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selreport.arrays import Array, in_memory, pieces
from selreport.families.likelihood import Distributions
from selreport.families.predictive import Observations
from selreport.procedures.aliases import aliases
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.model import Model
from selreport.procedures.new_rows import NewRows
from selreport.results.results import Results

_ARRAYS = 4  # that scoring makes, each the size of the predictions
_FEWEST = 4  # candidates at a time, as each piece builds the new rows' design again


@dataclass(frozen=True, eq=False)
class Settled:
    """Candidates that share a design.

    Attributes
    ----------
    candidates : (M,) array
        Their positions in the table.
    fitted : FittedRegression
        For a search, of the model that it found.
    beta : (M, p) array
    """

    candidates: Array
    fitted: FittedRegression
    beta: Array

    def __getitem__(self, some: Array | slice) -> "Settled":
        return Settled(self.candidates[some], self.fitted[some], self.beta[some])

    @property
    def model(self) -> Model:
        """The model whose columns `beta` multiplies."""
        return self.fitted.model

    def undetermined(self, rows: NewRows) -> Array:
        """Mark the new rows that any of these candidates does not determine."""
        fits = np.flatnonzero(self.fitted.has_aliases)
        return np.any([aliases(self.fitted[[i]]).undetermined(rows) for i in fits], axis=0)

    def check(self, rows: NewRows, index: pd.Index) -> None:
        """Refuse new rows that any of these candidates does not determine."""
        for i in np.flatnonzero(self.fitted.has_aliases):
            aliases(self.fitted[[i]]).check(rows, index)

    def by_aliases(self, by_separation: bool) -> Iterator["Settled"]:
        """Yield groups that determine the same new rows, which may turn on separation too."""
        aliased = self.fitted.has_aliases | (by_separation & self.fitted.separated)
        groups = np.flatnonzero(~aliased), *np.flatnonzero(aliased)[:, None]
        return (self[some] for some in groups if len(some))

    def predictions(
        self, new: NewRows, rows: Observations | None = None
    ) -> Iterator[tuple[Array, Distributions]]:
        """Yield positions in the table with their predictions, a few at a time."""
        for some in pieces(len(self.beta), max(in_memory(_ARRAYS * new.design.n), _FEWEST)):
            yield self.candidates[some], self.fitted[some].predict_new(new, self.beta[some], rows)


def settled(results: Results) -> list[Settled]:
    """Return the candidates that have a fit."""
    return results.derive("settled", lambda: list(_settle(results)))


def _settle(results: Results) -> Iterator[Settled]:
    candidates = np.flatnonzero(results.fitted)
    for position, own, members in results.plan.by_procedure(candidates):
        procedure = results.plan.procedures[position]
        for some in pieces(len(own), 1 if procedure.searches else len(own)):
            m = members[some]
            fitted = procedure.final_fit(m.item()) if procedure.searches else procedure.full[m]
            yield Settled(candidates[own[some]], fitted, fitted.coefficients())
