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
from selreport.model import Model
from selreport.selection.marginality import margins
from selreport.solver.basis import ALIASED, Basis, standardise
from selreport.solver.matrix import DenseMatrix
from selreport.solver.problem import Problem

NARROW = 40  # columns, up to which subsets are best fitted within the whole design
_LARGE = ("problem", "basis_problem", "small_columns")


@dataclass(frozen=True, eq=False)
class Scope(Model):
    """A model whose design has, for any subset of its terms, columns with that subset's span.

    A factor's coding depends on the other terms where a margin or the intercept is missing. So
    the missing margins get columns of their own, which come with any term that implies them.
    """

    @classmethod
    def of(cls, model: Model) -> "Scope":
        """Return a model as a scope."""
        return model if isinstance(model, cls) else cls(*_fields(model))

    def with_terms(self, terms: Iterable[Term]) -> Model:
        """Return the plain model with these terms, coded as its own formula would be."""
        return Model(*_fields(self)).with_terms(terms)

    @cached_property
    def design(self) -> Design:
        """The design, in which an implied margin's columns belong to no term."""
        return self._coded[0]

    @property
    def implies(self) -> bool:
        """Whether some terms bring the columns of a missing margin."""
        return bool(self._coded[1].nnz > np.count_nonzero(self.design.term_of >= 0))

    @cached_property
    def widths(self) -> Array:
        """The number of columns that each term brings."""
        return np.diff(self._coded[1].indptr)

    @cached_property
    def first_column(self) -> Array:
        """The first column that each term brings."""
        return self._coded[1].indices[self._coded[1].indptr[:-1]]

    @cached_property
    def needs(self) -> Any:
        """A sparse square array that says whether term i needs term j."""
        return csr_array(margins(self.formula.terms))

    def masks(self, chosen: Array) -> Array:
        """Turn (R, terms) choices into (R, p) masks."""
        term_of = self.design.term_of
        masks = np.c_[chosen, np.full(len(chosen), self.formula.intercept)][:, term_of]
        if self.implies:
            masks = chosen @ self._coded[1]
            masks[:, 0] |= self.formula.intercept
        return masks

    def with_margins(self, chosen: Array) -> Array:
        """Add to (R, terms) choices the terms that they need."""
        return chosen | chosen @ self.needs

    @cached_property
    def basis_problem(self) -> Problem:
        """`problem`, or with far more columns than rows, one whose basis is the rows."""
        n, p = self.design.shape
        if p <= max(n, NARROW):
            return self.problem
        columns, intercept = self.design.dense().T, self.formula.intercept
        centre, scale = standardise(columns, intercept)
        coordinates, tolerance = columns.T / np.sqrt(n), np.full(p, ALIASED)
        basis = Basis(centre, scale, coordinates, np.arange(0), tolerance, intercept)
        matrix, rows = DenseMatrix(np.sqrt(n) * np.eye(n)), self.rows
        return Problem(basis, matrix, self.family, rows.y, rows.offset, rows.weights)

    @cached_property
    def small_columns(self) -> tuple[Array, Array]:
        """The standardised columns of all but large factors, and each column's row or -1."""
        small = self.masks(self.widths[None] <= NARROW)[0]
        columns = self.design.dense(np.flatnonzero(small)).T
        standardise(columns, self.formula.intercept)
        return columns, np.where(small, small.cumsum() - 1, -1)

    def release(self) -> None:
        """Free the large arrays, which are built again if they are needed."""
        for name in _LARGE:
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in _LARGE}

    @cached_property
    def _coded(self) -> tuple[Design, Any]:
        """The design, and a sparse (terms, p) array of the columns that each term brings."""
        formula, design = self.formula, self.coder.design(self.formula)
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
            closed = replace(
                closed, intercept=formula.intercept or not all(m.factors for m in missing)
            )
            design, formula = self.coder.design(closed), closed

        columns: dict[frozenset[str], list[int]] = {}
        for column, position in enumerate(design.term_of.tolist()):
            factors = formula.terms[position].factors if position >= 0 else frozenset()
            columns.setdefault(factors, []).append(column)
        term_of, cells = np.full(design.shape[1], -1), []
        for j, (term, extra) in enumerate(zip(self.formula.terms, implied, strict=True)):
            term_of[columns[term.factors]] = j
            cells += [(j, column) for each in (term, *extra) for column in columns[each.factors]]
        where = tuple(np.array(cells, dtype=np.intp).reshape(-1, 2).T)
        brings = csr_array((np.ones(len(cells), bool), where), shape=(len(implied), len(term_of)))
        return replace(design, encoding=replace(design.encoding, term_of=term_of)), brings


def _fields(model: Model) -> list[Any]:
    return [getattr(model, field.name) for field in fields(Model)]


def _margins(term: Term, categorical: set[str]) -> Iterator[Term]:
    """Yield what is left of a term without each set of its categorical factors."""
    factors = sorted(term.factors & categorical)
    for size in range(1, len(factors) + 1):
        for gone in combinations(factors, size):
            rest = tuple(x for x in term.expressions if x.text not in gone)
            yield Term(term.factors.difference(gone), ":".join(x.label for x in rest), rest)
