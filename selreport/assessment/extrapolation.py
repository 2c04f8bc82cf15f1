"""Where rows far beyond the others may decide the form in which variables enter.

The cap keeps one row from deciding. But a polynomial that swings wildly beyond its data would then
cost nothing, although new rows will lie there too. Mistyped rows are far out alone, while a
skewed predictor has a tail behind them, so the charge is for the misses in that tail.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from selreport.arrays import Array, rows_at_ranks, total
from selreport.assessment.losses import Loss
from selreport.data.columns import Column
from selreport.formulas.expressions import variables_of
from selreport.procedures.additive import null_regression
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.parts import other_factors
from selreport.procedures.regression import Regression

_WILD = 0.1  # units a row that the score hid; less is left to the score's small charge
_INTERPOLATED = 0.1  # 1 less the leverage at which a fit passes through a row, whatever its y
_TAMER = 4  # times less variance at the far row; one far in a line that both have gives about 1
_SUSPECTS, _TAIL = 2, 6  # the farthest rows, which may be mistyped, and those behind them
_ROWS_EACH = 10, 6  # rows in all for each of those, so that enough are left to fit
_GAP = 3  # times as far from the median as the next value, which a skewed tail seldom is
_MISTYPED = 0.05, 3  # the share of the rows that may lie beyond such a gap, and the least number
_ROUNDING = 1e-13  # of a leverage
_MOST_EXAMINED = 100  # the best-scoring of the wild candidates; each costs two refits
_MOST_FORMS = 5  # for each of those, the ones that do best with nothing hidden


@dataclass(frozen=True, eq=False)
class Forms:
    """The candidates, as forms of their variables on one training set.

    Attributes
    ----------
    fits : callable
        Gives each procedure's fits to it. Only a wild candidate makes them needed.
    locate : callable
        Gives a candidate's procedure, and which member it is.
    train : (n,) array
        The training set's counts.
    groups : ndarray or None
    loss : Loss
    variables : mapping
        The data, by name.
    """

    fits: Callable[[], Sequence[FittedRegression]]
    locate: Callable[[int], tuple[Regression, int]]
    train: Array
    groups: Array | None
    loss: Loss
    variables: Mapping[str, Column]
    _slacks: dict[int, float] = field(default_factory=dict)

    def separated(self) -> Array:
        """Mark the candidates that have no finite maximum."""
        return np.concatenate([each.separated for each in self._fits.values()])

    def stand_ins(self, score: Array) -> Array:
        """Return, where a fit's means run away, the least score of a sound fit of its variables.

        It is NaN for a sound fit, and where there is none to stand in.
        """
        runaway = np.concatenate([each.runaway_rows() > 0 for each in self._fits.values()])
        sound, result = ~runaway & np.isfinite(score), np.full(len(score), np.nan)
        for i in np.flatnonzero(runaway).tolist():
            uses = self._described[0]
            result[i] = np.fmin.reduce(score[sound & uses[:, uses[i]].all(axis=1)], initial=np.nan)
        return result

    def charged(self, score: Array, hidden: Array, units: Array) -> Array:
        """Charge each extrapolating candidate that has a tamer form for its misses in the tail.

        A tamer form has the same family and variables, and its farthest row lies much nearer. It
        does better with nothing hidden, and it beats the model without predictors.
        """
        wild = np.flatnonzero((hidden > _WILD * units) & np.isfinite(score))
        if not len(wild):
            return score
        (uses, family), uncapped, result = self._described, score + hidden, score.copy()
        wild, out = wild[score[wild].argsort(kind="stable")][:_MOST_EXAMINED], wild[:0]
        empty = np.fmin.reduce(score[~uses.any(axis=1)], initial=np.inf)
        useful = score < (empty if empty < np.inf else self._null_error(wild[0]))
        for i in wild.tolist():
            # Variables that gain nothing on one that is ruled out must not shield a polynomial.
            inside = out[(family[out] == family[i]) & ~uses[out][:, ~uses[i]].any(axis=1)]
            needed = uses[inside[0] if len(inside) else i]
            better = useful & (family == family[i]) & (uncapped < uncapped[i])
            forms = np.flatnonzero(better & uses[:, needed].all(axis=1))
            forms = forms[uncapped[forms].argsort(kind="stable")][:_MOST_FORMS]
            if self._has_tamer(i, forms):
                result[i] += np.clip(self._tail_miss(i) / self.train.sum(), 0, hidden[i])
                if result[i] > score[forms].min():
                    out = np.append(out, i)
        return result

    @cached_property
    def _fits(self) -> dict[Regression, FittedRegression]:
        return {each.procedure: each for each in self.fits()}

    @cached_property
    def _described(self) -> tuple[Array, Array]:
        """Return which variables each candidate uses, and a label for its family."""
        names = sorted(
            {name for each in self._fits.values() for name in each.model.formula.variables}
        )
        families = [each.model.family for each in self._fits.values()]
        labels = [families.index(family) for family in families]
        uses = np.vstack([_variables_used(each, names) for each in self._fits.values()])
        return uses, np.repeat(labels, [*map(len, self._fits.values())])

    def _fit(self, candidate: int) -> FittedRegression:
        procedure, member = self.locate(candidate)
        return self._fits[procedure][[member]]

    def _null_error(self, candidate: int) -> float:
        """Return the training error of a candidate's family with no predictors."""
        null = null_regression(self._fit(candidate).model).fit(self.train[None])
        losses = self.loss(null.apparent(null.in_sample()))
        return float(total(losses, null.counts)[0] / null.counts.sum())

    def _has_tamer(self, candidate: int, forms: Array) -> bool:
        # The refits of a separated fit are wild for another reason.
        if not len(forms) or self._fit(candidate).separated[0]:
            return False
        slack = self._slack(candidate)
        return slack < _INTERPOLATED and any(self._slack(x) > _TAMER * slack for x in forms)

    def _tail_miss(self, candidate: int) -> float:
        """Without the farthest rows or groups, return what each of the next loses, held out."""
        fit, (procedure, member) = self._fit(candidate), self.locate(candidate)
        copies, apart = _copies(fit, self.train), np.zeros(len(self.train), dtype=bool)
        for name in fit.model.design.encoding.variables:
            if self.variables[name].kind == "number":
                apart |= _beyond_gap(self.variables[name].values, copies)
        rest = self.train * ~apart
        units = copies[~apart].sum() if self.groups is None else len(set(self.groups[rest > 0]))
        suspects, behind = np.clip(units // np.array(_ROWS_EACH), 1, (_SUSPECTS, _TAIL))
        # One at a time, as the farthest masks the next.
        for _ in range(suspects - copies[apart].sum()):
            rest = rest - self._farthest(fit, rest, 1)
        held = self._farthest(fit, rest, behind)
        refits, tail = procedure.only(member).fit(np.array([rest, rest - held])), held.nonzero()[0]
        if not refits.usable.all():
            return 0.0
        seen, unseen = total(self.loss(refits.predict(tail)), held[None, tail].astype(float))
        return float((unseen - seen) / behind)  # as n new rows have about one beyond the data

    def _farthest(self, fit: FittedRegression, counts: Array, many: int) -> Array:
        """Return the part of `counts` that the `many` farthest copies or groups make up."""
        order = np.argsort(-_leverages(fit, counts, self.groups), kind="stable")
        if self.groups is not None:
            return counts * np.isin(self.groups, order[:many])
        copies, taken = _copies(fit, counts), np.zeros_like(counts)
        taken[order] = np.diff(copies[order].cumsum().clip(max=many), prepend=0)
        return (counts // copies.clip(1) * taken).astype(counts.dtype)

    def _slack(self, candidate: int) -> float:
        """Return 1 less the greatest leverage; a held-out row's variance is inversely as this."""
        if candidate not in self._slacks:
            leverage = greatest_leverage(self._fit(candidate), self.groups)
            self._slacks[candidate] = max(1 - leverage, _ROUNDING)
        return self._slacks[candidate]


def _copies(fit: FittedRegression, counts: Array) -> Array:
    """Return how many of the data's own copies of each row some counts hold.

    A resample's repeats are held out together, so they are one.
    """
    return np.minimum(counts, fit.model.counts).astype(np.int64)


def _beyond_gap(values: Array, copies: Array) -> Array:
    """Mark the few training rows that a wide gap parts from all the others."""
    size = copies.sum()
    middle = rows_at_ranks(copies, np.array([size - 1, size]) // 2, values)
    distance = np.abs(values - values[middle].mean()) * (copies > 0)
    order = distance.argsort()[::-1]
    few = copies[order].cumsum() <= max(int(_MISTYPED[0] * size), _MISTYPED[1])
    far = distance[order][: few.sum() + 1]
    gaps = np.flatnonzero((far[:-1] > _GAP * far[1:]) & (far[1:] > 0))
    return np.asarray(distance >= (far[gaps[-1]] if len(gaps) else np.inf))


def _variables_used(fits: FittedRegression, names: list[str]) -> Array:
    """Mark the variables in each fit's terms, those of a zero or dispersion part included."""
    formula = fits.model.formula
    elsewhere = other_factors(formula)
    others = [x for x in formula.predictors if x.text in elsewhere]
    groups = [*(term.expressions for term in formula.terms), others]
    used = np.c_[fits.terms_used(), np.ones(len(fits), dtype=bool)]
    place, has = {x: j for j, x in enumerate(names)}, np.zeros((len(used), len(names)), dtype=bool)
    for j in np.flatnonzero(used.any(axis=0)).tolist():  # a path may have thousands of terms
        for name in variables_of(groups[j]):
            has[:, place[name]] |= used[:, j]
    return has


def greatest_leverage(fit: FittedRegression, groups: Array | None = None) -> float:
    """Return the most leverage that a row or group has on a fit's columns without a factor."""
    return float(_leverages(fit, fit.counts[0], groups).max())


def _leverages(fit: FittedRegression, counts: Array, groups: Array | None) -> Array:
    design, counts = fit.model.design.unpenalised(), counts.astype(float)
    numeric = [all(part.coding is None for part in block.parts) for block in design.encoding.blocks]
    columns = design.encoding.by_column(numeric)
    if (used := fit.columns_used()) is not None:
        columns = columns & used[0, : len(columns)]
    x = design.dense(np.flatnonzero(columns)) * np.sqrt(counts)[:, None]
    if not x.any():
        return np.zeros(1)
    leverage = (orth(x / np.linalg.norm(x, axis=0).clip(1e-300)) ** 2).sum(axis=1)
    if groups is not None:
        return np.bincount(groups, leverage)
    return leverage / _copies(fit, counts).clip(1)
