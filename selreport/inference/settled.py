"""All candidates' fits to all rows, a procedure at a time, ready to predict new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.assessment.procedure import Procedure
from selreport.families import Nuisance
from selreport.inference.aliases import aliases
from selreport.inference.new_rows import NewRows
from selreport.model import Model
from selreport.results import Results
from selreport.solver.glm import Fits, batch_size
from selreport.solver.matrix import pieces


@dataclass(frozen=True, eq=False)
class Settled:
    """Candidates that share a design.

    Attributes
    ----------
    procedure : Procedure
        For a search, the model that it found.
    candidates : (M,) array
        Their positions in the table.
    fits : Fits
    beta : (M, p) array
    """

    procedure: Procedure
    candidates: Array
    fits: Fits
    beta: Array

    def __getitem__(self, some: Array | slice) -> "Settled":
        return replace(
            self, candidates=self.candidates[some], fits=self.fits[some], beta=self.beta[some]
        )

    @property
    def model(self) -> Model:
        """The model whose columns `beta` multiplies."""
        return self.procedure.model

    def check(self, rows: NewRows, index: pd.Index) -> None:
        """Refuse new rows that any of these candidates does not determine."""
        masks = self.fits.masks
        width = self.beta.shape[1] if masks is None else masks.sum(axis=1)
        for i in np.flatnonzero(self.fits.df < width):
            aliases(self.procedure, self.fits[i : i + 1]).check(rows, index)
        self.procedure.release_if_large()

    def predictors(self, rows: NewRows) -> Iterator[tuple[Array, Array, Nuisance]]:
        """Yield positions in the table with their linear predictors, a few at a time."""
        for piece in pieces(len(self.beta), max(2**20 / max(rows.design.n, 1), 4)):
            yield self.candidates[piece], rows.eta(self.beta[piece]), self.fits[piece].nuisance


def settled(results: Results) -> list[Settled]:
    """Return the candidates that have a fit."""
    return results.derive("settled", lambda: list(_settle(results)))


def _settle(results: Results) -> Iterator[Settled]:
    fitted, start = results.fitted, 0
    for procedure in results.plan.procedures:
        members = np.flatnonzero(fitted[start : start + procedure.size])
        if procedure.searches:
            for member in members.tolist():
                final = procedure.final(member)
                yield _with_coefficients(final, np.array([start + member]), final.full)
        elif len(members):
            yield _with_coefficients(procedure, start + members, procedure.full[members])
        start += procedure.size


def _with_coefficients(procedure: Procedure, candidates: Array, fits: Fits) -> Settled:
    batches = pieces(len(fits), batch_size(1, fits.theta.shape[1]))
    beta = np.vstack([procedure.coefficients(fits[piece]) for piece in batches])
    procedure.release()
    return Settled(procedure, candidates, fits, beta)
