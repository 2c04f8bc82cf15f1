"""One formula and family on the shared rows."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from selreport.arrays import Array, part, same
from selreport.families import Family, Scale
from selreport.families.joint import Joint
from selreport.families.likelihood import Likelihood
from selreport.families.parse import parse_family
from selreport.families.predictive import Observations
from selreport.formulas import Coder, Design, Formula, Term
from selreport.procedures.cache import recent
from selreport.procedures.parts import JointEncoding, joint_design, mean_formula, term_labels
from selreport.solver.basis import Basis
from selreport.solver.glm import Fits, solve_all
from selreport.solver.joint_matrix import side_by_side
from selreport.solver.joint_problem import JointProblem
from selreport.solver.matrix import Matrix
from selreport.solver.problem import Problem
from selreport.solver.storage import factorise

_DF_ROUNDING = 1e-6  # in degrees of freedom that are a trace

_MAYBE_DENSE = 100  # columns, up to which even a design of factors may be stored in full


@dataclass(frozen=True, eq=False)
class Model:
    """A GLM, ready to be fitted to any counts of the shared rows.

    Attributes
    ----------
    formula : Formula
    likelihood : Likelihood
    design : Design
    rows : Observations
    counts : ndarray
        The copies of each row in the data.
    coder : Coder
        Makes the designs of other formulas.
    sources : dict
        For "offset", "exposure" and "var_weights", where given: the column, or None for values.
    exposure : ndarray or None
        The data's exposure, whose log is a part of `rows.offset`.
    taken : ndarray or None
        The shared rows behind these ones, where they differ.
    """

    formula: Formula
    likelihood: Likelihood
    design: Design
    rows: Observations
    counts: Array
    coder: Coder
    sources: dict[str, str | None]
    exposure: Array | None = None
    taken: Array | None = None

    @property
    def family(self) -> Family:
        """The family."""
        return self.likelihood.family

    @property
    def scale(self) -> Scale | None:
        """How `rows.y` is made from `rows.observed`, where they differ."""
        return self.likelihood.scale

    @property
    def has_cp(self) -> bool:
        """Whether the variance follows from the mean, on the comparison's scale, as Cp needs."""
        return self.scale is None and not self.family.is_joint

    @property
    def column_terms(self) -> Sequence[str]:
        """The term of each of the design's columns, with its part where there are several."""
        if isinstance(encoding := self.design.encoding, JointEncoding):
            return encoding.labels
        return term_labels(self.formula, self.design.term_of)

    @property
    def cells(self) -> int:
        """The size of the design as a dense matrix."""
        return self.design.n * self.design.shape[1]

    @property
    def stored_cells(self) -> int:
        """About the size of the design in the solver, which keeps a large factor sparse."""
        (n, p), recipes = self.design.shape, self.design.encoding.factors.values()
        largest = max((len(x.levels.levels) for x in recipes if x.levels is not None), default=0)
        return n * min(p, max(p - largest, _MAYBE_DENSE))

    @property
    @recent(lambda model: model.cells)
    def problem(self) -> Problem:
        """The arrays that the solver works on."""
        if not isinstance(joint := self.family.distribution, Joint):
            squares = self.family.is_least_squares and bool(self.design.factors)
            return self.problem_on(*_FACTORISED[squares](self.design, self.formula))
        encoding = self.design.encoding
        assert isinstance(encoding, JointEncoding)
        rows, stored = self.rows, {}
        for formula, own in filter(None, encoding.sources):
            if own not in stored:
                stored[own] = factorise(replace(self.design, encoding=own), formula)
        parts = [source and stored[source[1]] for source in encoding.sources]
        basis, matrix = side_by_side(joint.parts, parts, rows.y)
        given = basis, matrix, self.family, rows.y, rows.offset, rows.weights
        return JointProblem(*given, **self._values)

    @cached_property
    def maximum(self) -> Fits:
        """The plain fit to all rows, which the screen of families shares with the comparison."""
        return solve_all(self.problem, self.counts[None], None)

    @property
    def by_row(self) -> list[Array]:
        """The (n,) and (k, n) arrays that tell the rows apart."""
        return [*self.design.data.values(), *(x for x in vars(self.rows).values() if x is not None)]

    def predictors(self) -> "dict[str, Model]":
        """Return each linear predictor, by its name, as a least-squares model of its own."""
        if not isinstance(joint := self.family.distribution, Joint):
            return {"mean": self}
        encoding = self.design.encoding
        assert isinstance(encoding, JointEncoding)
        plain = replace(self, likelihood=Likelihood(parse_family("gaussian")))
        found: dict[str, Model] = {}
        constant = replace(mean_formula(self.formula), intercept=True).with_terms(())
        for each, source in zip(joint.parts, encoding.sources, strict=True):
            formula = constant if source is None else source[0]
            rows = replace(self.rows, offset=None) if found else self.rows
            design = plain.design_of(formula)
            found[each.name] = replace(plain, formula=formula, design=design, rows=rows)
        return found

    def problem_on(self, basis: Basis, matrix: Matrix) -> Problem:
        """Return the problem of this response, with the design in some storage."""
        given = self.family, self.rows.y, self.rows.offset, self.rows.weights
        return Problem(basis, matrix, *given, **self._values)

    @property
    def _values(self) -> dict[str, Any]:
        return {
            "factors": tuple(factor.codes for factor in self.design.factors),
            "numbers": tuple(x for x in self.design.data.values() if x.ndim == 2),
        }

    def design_of(self, formula: Formula) -> Design:
        """Return another formula's design on these rows."""
        design = design_for(self.coder, formula, self.family)
        return design if self.taken is None else design.take(self.taken)

    def with_terms(self, terms: Iterable[Term]) -> "Model":
        """Return the same model with other terms."""
        formula = self.formula.with_terms(terms)
        design = self.design_of(formula)
        if design.names == self.design.names and formula.terms == self.formula.terms:
            return self.with_same_fit(formula=formula, design=design)
        return replace(self, formula=formula, design=design)

    def emptied(self) -> "Model":
        """Return it with only an intercept, but for any parts that have terms of their own."""
        return replace(self, formula=replace(self.formula, intercept=True)).with_terms([])

    def with_same_fit(self, **changes: Any) -> Self:
        """Return a copy with changes that fitting does not see, which keeps any `maximum`."""
        other = copy(self)
        vars(other).update(changes)
        return other

    def take(self, rows: Array, counts: Array) -> Self:
        """Return the same model on some of its rows, which may repeat, with new counts."""
        return replace(
            self,
            design=self.design.take(rows),
            rows=self.rows[rows],
            counts=counts,
            exposure=part(self.exposure, rows),
            taken=rows if self.taken is None else self.taken[rows],
        )

    def same_response(self, other: "Model") -> bool:
        """Say whether another model sees the same responses, with the same weights."""
        return same(self.rows.y, other.rows.y) and same(self.rows.weights, other.rows.weights)

    def observations(self, counts: Array) -> Array:
        """Count the observations in (B, n) training sets; a resample's repeats are not new ones."""
        return np.minimum(counts, self.counts).sum(axis=1, dtype=float)

    def saturated(self, df: Array, observations: Array) -> Array:
        """Return which fits leave no residual to estimate a free dispersion from."""
        return (df > observations - _DF_ROUNDING) & ("dispersion" in self.family.distribution.free)


def design_for(coder: Coder, formula: Formula, family: Family) -> Design:
    """Return a formula's design, with the columns of all of a family's predictors."""
    if isinstance(family.distribution, Joint):
        return joint_design(coder.design, formula, family.distribution)
    return coder.design(formula)


# Models that differ only in their responses share a design, and so its factorisation.
_FACTORISED = [
    recent(lambda design: design.n * design.shape[1])(partial(factorise, least_squares=squares))
    for squares in (False, True)
]
