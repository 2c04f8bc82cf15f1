"""The group lasso as a procedure: which columns go together, and what its fits lean on."""

from dataclasses import replace

import numpy as np

from selreport.arrays import Array
from selreport.procedures.path_procedure import FittedPath, Path
from selreport.solver.matrix import DenseMatrix
from selreport.solver.penalised.groups import Group
from selreport.solver.penalised.hessians import RowWeights
from selreport.solver.penalised.refits import Intercept, PathProblem, Refits


class FittedGroups(FittedPath):
    """Fits whose penalty has a curvature that is not diagonal."""

    def column_df(self) -> Array:
        """Return each column's share of the (R, p) degrees of freedom."""
        return self._in_design_order(self._influence(self.in_sample().information())[0])

    def inverse_information(self, information: Array) -> Array:
        """Return (Z'WZ + P)^-1 on each fit's active groups."""
        _, columns, inverse = self._influence(information)
        result = np.zeros((len(self), *[self.problem.matrix.width] * 2))
        result[:, columns[:, None], columns] = inverse
        return result

    def leverage(self, information: Array) -> Array:
        """Return the (R, n) diagonal of the hat matrix, for one copy of each row."""
        _, columns, inverse = self._influence(information)
        assert isinstance(self.problem.matrix, DenseMatrix)
        return information * DenseMatrix(self.problem.matrix.columns[columns]).quadratic(inverse)

    def _influence(self, information: Array) -> tuple[Array, Array, Array]:
        problem, (sets, split) = self.problem, np.unique(self.split, return_inverse=True)
        refits = Refits.of(problem, self.train[sets])
        size = refits.size[split, 0]
        penalty = refits.group_penalty(split, size * self.procedure.alphas[self.member])
        assert isinstance(problem.matrix, DenseMatrix)
        form = RowWeights(problem.matrix, problem.free)
        return penalty.influence(form, self._weights(information), self.fits.theta)


class GroupPath(Path):
    """The group lasso, with a group for each term that is not kept."""

    fitted_type = FittedGroups
    may_be_sparse = False

    @property
    def name(self) -> str:
        """The function that makes it."""
        return "group_lasso"

    def _problem(self, intercept: Intercept | None) -> PathProblem:
        problem, terms = super()._problem(intercept), self.model.formula.terms
        term_of = self.model.design.term_of[self.order(intercept)]
        term_of[: problem.basis.intercept] = -1
        categorical = {factor.name for factor in self.model.design.factors}
        known = {term.factors for term in terms}
        if self.model.formula.intercept:
            known.add(frozenset())

        def comes_first(i: int, j: int) -> bool:
            """Say whether term i holds a margin of term j, as a:b does in a:b + a:c."""
            first, second = terms[i].factors, terms[j].factors
            shares = first - categorical == second - categorical and first & second not in known
            return first < second or (i < j and shares)

        groups = []
        for j in np.unique(term_of[problem.free :]).tolist():
            simple = len(terms[j].factors) == 1 and not terms[j].factors <= categorical
            earlier = [] if simple else [i for i in range(len(terms)) if comes_first(i, j)]
            margins = np.isin(term_of, [-1, *earlier])
            groups.append(Group(np.flatnonzero(term_of == j), np.flatnonzero(margins)))
        return replace(problem, groups=tuple(groups))
