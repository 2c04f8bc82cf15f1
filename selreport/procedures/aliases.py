"""Which new rows a fit with aliased columns determines: those in the row space of its design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array, row_pieces
from selreport.errors import DataError
from selreport.families.joint import Joint
from selreport.families.ordinal import Ordinal
from selreport.families.zero_inflated import ZeroInflated
from selreport.findings import counted, listed
from selreport.formulas import Design
from selreport.procedures.cache import recent
from selreport.procedures.equation import Equation
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.fitted_joint import FittedJoint
from selreport.procedures.model import Model
from selreport.procedures.new_rows import NewRows
from selreport.procedures.regression import Regression
from selreport.solver.basis import Basis, Span, dense_basis

_DEPARTURE = 1e-7  # from a relation, in standard deviations of its column; R's tolerance for rank
_ROUNDING = 1e-12  # of a sum, relative to the size of its terms
_CERTAIN = 1e-4  # minus the log of a probability that a diverging fit takes to 1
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
        The relations for a part alone, where certain zeros make the mean known without them.
    """

    formula: str
    names: list[str]
    relations: Array
    slack: Array
    of_parts: "Aliases | None" = None

    def for_part(self, equation: Equation, part: str | None, unknown: str) -> "Aliases":
        """Return the relations that a prediction of some part needs, under `unknown=`."""
        joint = equation.likelihood.family.distribution
        names = [x.name for x in joint.parts] if isinstance(joint, Joint) else []
        # The coefficients already give a hurdle's unknown amount its average.
        own = self if part is None or unknown == "average" else self.of_parts or self
        if part not in names or part == "amount":  # a log-normal's depends on the dispersion too
            return own
        columns = np.r_[equation.predictors[names.index(part)].at]
        involved = own.relations[columns[columns < len(own.relations)]].any(axis=0)
        return replace(own, relations=own.relations * involved)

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
    if not isinstance(fit, FittedJoint):
        return found
    if isinstance(fit.joint, ZeroInflated) and (either := _of_either_part(fit, found)).any():
        return replace(found, of_parts=_with_parts(fit, found, [~either] * len(fit.columns)))
    if not fit.has_blind_spots[0]:
        return found
    certain, seen = (
        fit.certain_rows(),
        [~np.isin(model.rows.y, x.blind_to) for x in fit.joint.parts],
    )
    of_parts = _with_parts(fit, found, seen) if certain.any() else None
    return replace(_with_parts(fit, found, [certain | x for x in seen]), of_parts=of_parts)


def _of_either_part(fit: FittedJoint, known: Aliases) -> Array:
    """Mark the zeros that the count or the inflation could each make certain, at no other cost."""
    either, design = np.zeros(fit.model.design.n, dtype=bool), fit.model.design
    certain = fit.in_sample().own_log_density()[0] > -_CERTAIN if fit.separated[0] else either
    if certain.any() and not certain.all():
        zeros = design.take(np.flatnonzero(certain)).matrix()
        each = (_in_part(fit, known, j, ~certain) for j in (0, len(fit.columns) - 1))
        either[certain] = np.all([x.broken(zeros).any(axis=1) for x in each], axis=0)
    return either


def _with_parts(fit: FittedJoint, known: Aliases, rows: Sequence[Array]) -> Aliases:
    """Add each part's relations among the rows from which it learns."""
    found = [known, *(_in_part(fit, known, j, own) for j, own in enumerate(rows))]
    names = [name for each in found for name in each.names]
    relations, slack = np.hstack([x.relations for x in found]), np.hstack([x.slack for x in found])
    return Aliases(known.formula, names, relations, slack)


def _in_part(fit: FittedJoint, known: Aliases, j: int, rows: Array) -> Aliases:
    """Return the relations, beyond those known, that one part's columns have in some rows."""
    model, masks, at = fit.model, fit.fits.masks, fit.columns[j]
    columns = np.r_[at] if masks is None else np.r_[at][masks[0, at]]
    if not len(columns) or rows.all() or not rows.any():
        return Aliases(known.formula, [], known.relations[:, :0], known.slack[:0])
    seen = model.design.take(np.flatnonzero(rows))
    basis = dense_basis(seen.dense(columns).T, j in fit.problem.matrix.intercepts)[0]
    new = [model.design.names[c] not in known.names for c in columns]
    return _among(model, columns, basis, None, np.setdiff1d(np.flatnonzero(new), basis.kept), seen)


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
