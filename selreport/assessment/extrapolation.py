"""Where a row far beyond the others may decide the form in which variables enter.

The cap keeps one row from deciding whether a variable is used. But a polynomial that swings wildly
beyond its data would then cost nothing, although new rows will lie there too.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from selreport.arrays import Array
from selreport.formulas.expressions import variables_of
from selreport.procedures.model import Model
from selreport.procedures.parts import other_factors
from selreport.procedures.regression import Regression

_WILD = 0.1  # units a row that the cap hid; less is left to the score's small charge
_INTERPOLATED = 0.9  # the leverage at which a fit passes through a row, whatever its response
_MOST_EXAMINED = 100  # the best-scoring of the wild candidates; each costs a factorisation


@dataclass(frozen=True, eq=False)
class Forms:
    """The candidates, as forms of their variables.

    Attributes
    ----------
    procedures : tuple of Regression
    locate : callable
        Gives a candidate's procedure, and which member it is.
    groups : ndarray or None
    """

    procedures: tuple[Regression, ...]
    locate: Callable[[int], tuple[Regression, int]]
    groups: Array | None
    _leverages: dict[int, float] = field(default_factory=dict)

    def charged(self, score: Array, hidden: Array, units: Array) -> Array:
        """Give back what the cap hid to each extrapolating candidate that has a tamer form.

        A tamer form has the same family and all the same variables. It does better with nothing
        capped, and it beats any model without predictors.
        """
        wild = np.flatnonzero((hidden > _WILD * units) & np.isfinite(score))
        if not len(wild):
            return score
        (uses, family), uncapped, result = self._described, score + hidden, score.copy()
        useful = score < np.fmin.reduce(score[~uses.any(axis=1)], initial=np.inf)
        for i in wild[score[wild].argsort(kind="stable")][:_MOST_EXAMINED].tolist():
            forms = useful & (family == family[i]) & uses[:, uses[i]].all(axis=1)
            if (uncapped[forms] < uncapped[i]).any() and self._extrapolates(i):
                result[i] = uncapped[i]
        return result

    @cached_property
    def _described(self) -> tuple[Array, Array]:
        """Return which variables each candidate uses, and a label for its family."""
        formulas = [each.model.formula for each in self.procedures]
        names = sorted({name for formula in formulas for name in formula.variables})
        families = [each.model.family for each in self.procedures]
        labels = [families.index(family) for family in families]
        uses = np.vstack([_variables_used(each, names) for each in self.procedures])
        return uses, np.repeat(labels, [each.size for each in self.procedures])

    def _extrapolates(self, candidate: int) -> bool:
        if candidate not in self._leverages:
            procedure, member = self.locate(candidate)
            parts = procedure.final(member).unpenalised.model.predictors().values()
            leverage = max(_greatest_leverage(part, self.groups) for part in parts)
            # The refits of a separated fit are wild for another reason.
            self._leverages[candidate] = 0 if procedure.full.separated[member] else leverage
        return self._leverages[candidate] > _INTERPOLATED


def _variables_used(procedure: Regression, names: list[str]) -> Array:
    """Mark the variables in each member's terms, those of a zero or dispersion part included."""
    formula = procedure.model.formula
    elsewhere = other_factors(formula)
    others = [x for x in formula.predictors if x.text in elsewhere]
    groups = [*(term.expressions for term in formula.terms), others]
    used = np.c_[procedure.full.terms_used(), np.ones(procedure.size, dtype=bool)]
    place, has = {x: j for j, x in enumerate(names)}, np.zeros((len(used), len(names)), dtype=bool)
    for j in np.flatnonzero(used.any(axis=0)).tolist():  # a path may have thousands of terms
        for name in variables_of(groups[j]):
            has[:, place[name]] |= used[:, j]
    return has


def _greatest_leverage(model: Model, groups: Array | None) -> float:
    """Return the most leverage that a row or group has on the terms without a factor."""
    encoding = model.design.encoding
    numeric = [all(part.coding is None for part in block.parts) for block in encoding.blocks]
    x = model.design.dense(np.flatnonzero(encoding.by_column(numeric)))
    x *= np.sqrt(model.counts)[:, None]
    leverage = (orth(x / np.linalg.norm(x, axis=0).clip(1e-300)) ** 2).sum(axis=1)
    return (leverage / model.counts if groups is None else np.bincount(groups, leverage)).max()
