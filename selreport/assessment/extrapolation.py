"""Where a row far beyond the others may decide the form in which variables enter.

The cap keeps one row from deciding whether a variable is used. But a polynomial that swings wildly
beyond its data would then cost nothing, although new rows will lie there too.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from selreport.arrays import Array, total
from selreport.assessment.losses import Loss
from selreport.formulas.expressions import variables_of
from selreport.procedures.additive import null_regression
from selreport.procedures.model import Model
from selreport.procedures.parts import other_factors
from selreport.procedures.regression import Regression

_WILD = 0.1  # units a row that the score hid; less is left to the score's small charge
_INTERPOLATED = 0.1  # 1 less the leverage at which a fit passes through a row, whatever its y
_TAMER = 4  # times less variance at the far row; one far in a line that both have gives about 1
_ROUNDING = 1e-13  # of a leverage
_MOST_EXAMINED = 100  # the best-scoring of the wild candidates; each costs a factorisation
_MOST_FORMS = 5  # for each of those, the ones that do best with nothing hidden


@dataclass(frozen=True, eq=False)
class Forms:
    """The candidates, as forms of their variables.

    Attributes
    ----------
    procedures : tuple of Regression
    locate : callable
        Gives a candidate's procedure, and which member it is.
    groups : ndarray or None
    loss : Loss
    """

    procedures: tuple[Regression, ...]
    locate: Callable[[int], tuple[Regression, int]]
    groups: Array | None
    loss: Loss
    _slacks: dict[int, float] = field(default_factory=dict)

    def charged(self, score: Array, hidden: Array, units: Array, train: Array) -> Array:
        """Give back what the score hid to each extrapolating candidate that has a tamer form.

        A tamer form has the same family and variables, and its farthest row lies much nearer. It
        does better with nothing hidden, and it beats the model without predictors on the
        rows that `train` counts.
        """
        wild = np.flatnonzero((hidden > _WILD * units) & np.isfinite(score))
        if not len(wild):
            return score
        (uses, family), uncapped, result = self._described, score + hidden, score.copy()
        wild, out = wild[score[wild].argsort(kind="stable")][:_MOST_EXAMINED], wild[:0]
        empty = np.fmin.reduce(score[~uses.any(axis=1)], initial=np.inf)
        useful = score < (empty if empty < np.inf else self._null_error(wild[0], train))
        for i in wild.tolist():
            # Variables that gain nothing on one that is ruled out must not shield a polynomial.
            inside = out[(family[out] == family[i]) & ~uses[out][:, ~uses[i]].any(axis=1)]
            needed = uses[inside[0] if len(inside) else i]
            better = useful & (family == family[i]) & (uncapped < uncapped[i])
            forms = np.flatnonzero(better & uses[:, needed].all(axis=1))
            if self._has_tamer(i, forms[uncapped[forms].argsort(kind="stable")][:_MOST_FORMS]):
                result[i], out = uncapped[i], np.append(out, i)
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

    def _null_error(self, candidate: int, train: Array) -> float:
        """Return the training error of a candidate's family with no predictors."""
        null = null_regression(self.locate(candidate)[0].model).fit(train[None])
        losses = self.loss(null.apparent(null.in_sample()))
        return float(total(losses, null.counts)[0] / null.counts.sum())

    def _has_tamer(self, candidate: int, forms: Array) -> bool:
        procedure, member = self.locate(candidate)
        # The refits of a separated fit are wild for another reason.
        if not len(forms) or procedure.full.separated[member]:
            return False
        slack = self._slack(candidate)
        return slack < _INTERPOLATED and any(self._slack(x) > _TAMER * slack for x in forms)

    def _slack(self, candidate: int) -> float:
        """Return 1 less the greatest leverage; a held-out row's variance is inversely as this."""
        if candidate not in self._slacks:
            procedure, member = self.locate(candidate)
            used = procedure.full[[member]].columns_used() if procedure.penalised else None
            parts = procedure.final(member).unpenalised.model.predictors().values()
            leverage = max(greatest_leverage(part, used, self.groups) for part in parts)
            self._slacks[candidate] = max(1 - leverage, _ROUNDING)
        return self._slacks[candidate]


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


def greatest_leverage(
    model: Model, used: Array | None = None, groups: Array | None = None
) -> float:
    """Return the most leverage that a row or group has on the used columns without a factor."""
    encoding = model.design.encoding
    numeric = [all(part.coding is None for part in block.parts) for block in encoding.blocks]
    columns = encoding.by_column(numeric) & (True if used is None else used[0])
    x = model.design.dense(np.flatnonzero(columns))
    x *= np.sqrt(model.counts)[:, None]
    leverage = (orth(x / np.linalg.norm(x, axis=0).clip(1e-300)) ** 2).sum(axis=1)
    return (leverage / model.counts if groups is None else np.bincount(groups, leverage)).max()
