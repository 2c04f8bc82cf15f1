"""Which new rows a fit with aliased columns determines: those in the row space of its design."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array, row_pieces
from selreport.errors import DataError
from selreport.families.ordinal import Ordinal
from selreport.findings import counted, listed
from selreport.formulas import Design
from selreport.procedures.cache import recent
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.fitted_joint import FittedJoint
from selreport.procedures.model import Model
from selreport.procedures.new_rows import NewRows
from selreport.procedures.regression import Regression
from selreport.solver.basis import Basis, Span, dense_basis

_DEPARTURE = 1e-7  # from a relation, in standard deviations of its column; R's tolerance for rank
_ROUNDING = 1e-12  # of a sum, relative to the size of its terms
_MARGIN = 10  # times the most by which a training row departs, as a column may be nearly aliased


@dataclass(frozen=True, eq=False)
class Aliases:
    """The linear relations among a fit's columns that hold in all of its training rows.

    A row that breaks one has a prediction that depends on which columns were left out.

    Attributes
    ----------
    formula : str
    names : list of str
        The d columns that were left out.
    relations : (p, d) array
        The training design times these is zero.
    slack : (d,) array
        How far from zero a row may be.
    of_parts : Aliases or None
        The relations for a hurdle's amounts, where its zero part makes the mean known without them.
    """

    formula: str
    names: list[str]
    relations: Array
    slack: Array
    of_parts: "Aliases | None" = None

    def for_part(self, part: str | None, unknown: str) -> "Aliases":
        """Return the relations that a prediction of some part needs, under `unknown=`."""
        # The coefficients already give an unknown amount its average.
        return self if part in (None, "zero") or unknown == "average" else self.of_parts or self

    def undetermined(self, rows: NewRows) -> Array:
        """Mark the complete rows about which the training rows say nothing."""
        mask = np.zeros(rows.design.n, dtype=bool)
        if self.names:
            matrix = rows.design.unpenalised().matrix()
            for some in row_pieces(len(mask), max(self.relations.shape)):
                mask[some] = self.broken(matrix[some]).any(axis=1)
        return mask

    def check(self, rows: NewRows, index: pd.Index) -> None:
        """Refuse undetermined rows; `index` labels all rows, complete or not."""
        if not len(bad := np.flatnonzero(self.undetermined(rows))):
            return
        broken = np.flatnonzero(self.broken(rows.design.unpenalised().take(bad[:1]).dense())[0])
        label = index[rows.complete][bad[:1]].tolist()[0]
        raise DataError(
            f"The fit of {self.formula!r:.80} does not determine {counted(len(bad), 'row')}, such "
            f"as row {label!r:.40}. In the training rows, {listed(self.names[j] for j in broken)} "
            "was constant or followed from the other columns, as with a combination of levels "
            "that never occurs, but in this row it does not. Leave those rows out, or drop the "
            "aliased term."
        )

    def broken(self, matrix: Any) -> Array:
        """Mark the (rows, d) relations that the rows of a design matrix break."""
        rounding = _ROUNDING * (abs(matrix) @ np.abs(self.relations))
        return np.abs(matrix @ self.relations) > self.slack + rounding


def aliased_columns(fit: FittedRegression) -> Array:
    """Mark the design's columns that one fit leaves out, as the others determine them."""
    fit = fit.unpenalised
    aliased = np.full(fit.model.design.shape[1], fit.has_aliases[0])
    if aliased.any() and fit.procedure.keeps:
        return np.isin(fit.model.design.names, kept_aliases(fit.procedure).names)
    if aliased.any():
        span = fit.span
        aliased[fit.problem.basis.kept if span is None else span.columns[span.live]] = False
    return aliased if fit.fits.masks is None else aliased & fit.fits.masks[0]


def aliases(fit: FittedRegression) -> Aliases:
    """Return the relations among one fit's unpenalised columns, as a penalty settles the rest."""
    fit = fit.unpenalised
    if fit.procedure.keeps:
        return kept_aliases(fit.procedure)
    model, columns = fit.model, np.arange(fit.model.design.shape[1])
    lost = np.flatnonzero(aliased_columns(fit))
    found = _among(model, columns, fit.problem.basis, fit.span, lost)
    if not (isinstance(fit, FittedJoint) and fit.has_blind_spots[0]):
        return found
    certain = fit.certain_rows()
    of_parts = _with_blind_parts(fit, found, np.zeros_like(certain)) if certain.any() else None
    return replace(_with_blind_parts(fit, found, certain), of_parts=of_parts)


def _with_blind_parts(fit: FittedJoint, known: Aliases, certain: Array) -> Aliases:
    """Add the relations among the rows from which a hurdle's parts learn, and the `certain`."""
    model, masks, found = fit.model, fit.fits.masks, [known]
    for j, (each, at) in enumerate(zip(fit.joint.parts, fit.columns, strict=True)):
        columns = np.r_[at] if masks is None else np.r_[at][masks[0, at]]
        rows = certain | ~np.isin(model.rows.y, each.blind_to)
        if len(columns) and rows.any() and not rows.all():
            seen = model.design.take(np.flatnonzero(rows))
            basis = dense_basis(seen.dense(columns).T, j in fit.problem.matrix.intercepts)[0]
            new = [model.design.names[c] not in known.names for c in columns]
            lost = np.setdiff1d(np.flatnonzero(new), basis.kept)
            found.append(_among(model, columns, basis, None, lost, seen))
    names = [name for each in found for name in each.names]
    relations, slack = np.hstack([x.relations for x in found]), np.hstack([x.slack for x in found])
    return Aliases(known.formula, names, relations, slack)


@recent(lambda path: path.model.design.n)
def kept_aliases(path: Regression) -> Aliases:
    """Return the relations among the columns that a path leaves unpenalised."""
    model = path.model
    columns = np.flatnonzero(np.r_[path.kept, True][model.design.term_of])
    basis = dense_basis(model.design.dense(columns).T, model.formula.intercept)[0]
    return _among(model, columns, basis, None, np.setdiff1d(np.arange(len(columns)), basis.kept))


def _among(
    model: Model,
    columns: Array,
    basis: Basis,
    span: Span | None,
    lost: Array,
    design: Design | None = None,
) -> Aliases:
    """Return the relations among some columns, given their basis and the places of the lost.

    `design` has the rows in which they hold, if those are not all of the model's.
    """
    design = model.design if design is None else design
    if not len(lost):
        return Aliases(model.formula.text, [], np.empty((design.shape[1], 0)), np.empty(0))
    # Each lost column less its regression on the kept ones, put back in the design's own units.
    relations = -basis.standardised(basis.coordinates[None, :, lost], span)[0]
    relations[lost, np.arange(len(lost))] = 1
    relations /= basis.scale[:, None]
    relations[0] -= basis.centre @ relations
    own, relations = relations, np.zeros((design.shape[1], len(lost)))
    relations[columns] = own
    if isinstance(ordinal := model.family.distribution, Ordinal):
        # Every threshold stands for the intercept, but a relation needs its constant only once.
        relations[: len(ordinal.values) - 1] = 0
        relations[0] = -design.take(np.arange(1)).dense()[0] @ relations

    # A constant column has no spread to measure a departure by: any beyond rounding counts.
    slack = np.where(basis.coordinates[:, lost].any(axis=0), _DEPARTURE, 0)
    for _, training in design.matrix_pieces():
        slack = np.maximum(slack, _MARGIN * np.abs(training @ relations).max(axis=0))
    return Aliases(model.formula.text, [design.names[j] for j in columns[lost]], relations, slack)
