"""The terms that a search may choose from, coded so that every subset is a set of columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from selreport.arrays import Array
from selreport.formulas import Design, Term
from selreport.procedures.cache import recent
from selreport.procedures.marginality import margins
from selreport.procedures.model import Model
from selreport.solver.basis import ALIASED, Basis, standardise
from selreport.solver.costs import NARROW
from selreport.solver.matrix import DenseMatrix
from selreport.solver.problem import Problem


@dataclass(frozen=True, eq=False)
class Scope(Model):
    """A model whose design has, for any subset of its terms, columns with that subset's span.

    A factor's coding depends on the other terms where a margin or the intercept is missing. So
    the missing margins get columns of their own, which come with any term that implies them.

    Attributes
    ----------
    brings : sparse (terms, p) array
        The columns that each term brings. In `design`, a missing margin's belong to no term.
    """

    brings: Any = None

    @classmethod
    def of(cls, model: Model) -> "Scope":
        """Return a model as a scope."""
        if isinstance(model, cls):
            return model
        design, brings = _coded(model)
        return replace(cls(**_fields(model)), design=design, brings=brings)

    def with_terms(self, terms: Iterable[Term]) -> Model:
        """Return the plain model with these terms, coded as its own formula would be."""
        return Model(**_fields(self)).with_terms(terms)

    @property
    def implies(self) -> bool:
        """Whether some terms bring the columns of a missing margin."""
        return bool(self.brings.nnz > np.count_nonzero(self.design.term_of >= 0))

    @cached_property
    def widths(self) -> Array:
        """The number of columns that each term brings."""
        return np.diff(self.brings.indptr)

    @cached_property
    def first_column(self) -> Array:
        """The first column that each term brings."""
        return self.brings.indices[self.brings.indptr[:-1]]

    @cached_property
    def needs(self) -> Any:
        """A sparse square array that says whether term i needs term j."""
        return csr_array(margins(self.formula.terms))

    def masks(self, chosen: Array) -> Array:
        """Turn (R, terms) choices into (R, p) masks."""
        term_of = self.design.term_of
        masks = np.c_[chosen, np.full(len(chosen), self.formula.intercept)][:, term_of]
        if self.implies:
            masks = chosen @ self.brings
            masks[:, 0] |= self.formula.intercept
        return masks

    def with_margins(self, chosen: Array) -> Array:
        """Add to (R, terms) choices the terms that they need."""
        return chosen | chosen @ self.needs

    @property
    @recent(lambda scope: scope.cells)
    def basis_problem(self) -> Problem:
        """`problem`, or with far more columns than rows, one whose basis is the rows."""
        n, p = self.design.shape
        if p <= max(n, NARROW) or self.family.is_joint:
            return self.problem
        columns, intercept = self.design.dense().T, self.formula.intercept
        centre, scale = standardise(columns, intercept)
        coordinates, tolerance = columns.T / np.sqrt(n), np.full(p, ALIASED)
        basis = Basis(centre, scale, coordinates, np.arange(0), tolerance, intercept)
        return self.problem_on(basis, DenseMatrix(np.sqrt(n) * np.eye(n)))

    @property
    @recent(lambda scope: scope.cells)
    def small_columns(self) -> tuple[Array, Array]:
        """The standardised columns of all but large factors, and each column's row or -1."""
        small = self.masks(self.widths[None] <= NARROW)[0]
        columns = self.design.dense(np.flatnonzero(small)).T
        standardise(columns, self.formula.intercept)
        return columns, np.where(small, small.cumsum() - 1, -1)


def _coded(model: Model) -> tuple[Design, Any]:
    """Return a scope's design, and the columns that each term brings."""
    formula, design = model.formula, model.design
    categorical = {factor.name for factor in design.factors}
    present = {term.factors for term in formula.terms}
    if formula.intercept:
        present.add(frozenset())
    implied = [
        [margin for margin in _margins(term, categorical) if margin.factors not in present]
        for term in formula.terms
    ]
    missing = list(dict.fromkeys(margin for each in implied for margin in each))
    if missing:
        closed = formula.with_terms([*formula.terms, *(m for m in missing if m.factors)])
        closed = replace(closed, intercept=formula.intercept or not all(m.factors for m in missing))
        design, formula = model.design_of(closed), closed

    columns: dict[frozenset[str], list[int]] = {}
    for column, position in enumerate(design.term_of.tolist()):
        factors = formula.terms[position].factors if position >= 0 else frozenset()
        columns.setdefault(factors, []).append(column)
    term_of, cells = np.full(design.shape[1], -1), []
    for j, (term, extra) in enumerate(zip(model.formula.terms, implied, strict=True)):
        term_of[columns[term.factors]] = j
        cells += [(j, column) for each in (term, *extra) for column in columns[each.factors]]
    where = tuple(np.array(cells, dtype=np.intp).reshape(-1, 2).T)
    brings = csr_array((np.ones(len(cells), bool), where), shape=(len(implied), len(term_of)))
    return replace(design, encoding=replace(design.encoding, term_of=term_of)), brings


def _fields(model: Model) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(Model)}


def _margins(term: Term, categorical: set[str]) -> Iterator[Term]:
    """Yield what is left of a term without each set of its categorical factors."""
    factors = sorted(term.factors & categorical)
    for size in range(1, len(factors) + 1):
        for gone in combinations(factors, size):
            rest = tuple(x for x in term.expressions if x.text not in gone)
            yield Term(term.factors.difference(gone), ":".join(x.label for x in rest), rest)
