"""Maximum likelihood, on all of a model's terms or on subsets of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from selreport.arrays import ALL, Array, part, pieces
from selreport.families.joint_predictive import JointDistributions
from selreport.formulas import Formula
from selreport.procedures.cache import recent
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.model import Model
from selreport.procedures.procedure import LeftOut
from selreport.procedures.regression import Regression
from selreport.procedures.safeguards import bounded, largest_response
from selreport.solver.glm import TIGHT, Fits, solve_all
from selreport.solver.joint_left_out import is_dear, leave_one_out
from selreport.solver.joint_problem import JointProblem
from selreport.solver.leave_one_out import LeaveOneOut, fits_at_once
from selreport.solver.storage import distinct_rows

_SAMPLED_MEMBERS = 16  # from which the cost of leave-one-out is judged
_KEPT = 16  # numbers cached for each row and member, from that forecast to leave-one-out itself
_WELL_PAST = 2  # in eta, beyond its bound, so that a refit which stops sooner still passes it


class MaximumLikelihood(Regression):
    """Plain fits on fixed columns, whose leave-one-out fits follow from the fit to all rows.

    Attributes
    ----------
    masks : (members, p) array of bool, or None
        The columns of each member, if not all.
    """

    mergeable = True
    masks: Array | None = None
    _forecast: tuple[Model, int] | None = None  # with its model, as `on` makes copies

    def leave_one_out(self) -> Iterator[LeftOut]:
        """Predict each row as if one copy of it had been left out, a few members at a time."""
        return self._left_out_jointly() if self.model.family.is_joint else self._left_out()

    def _left_out_jointly(self, members: Iterable[int] | None = None) -> Iterator[LeftOut]:
        model = self.model
        for each in range(self.size) if members is None else members:
            member = np.array([each])
            eta, holds = self._only_left_out() if self.size == 1 else self._one_left_out(each)
            predictive = JointDistributions.of(self.likelihood, model.rows, eta)
            yield LeftOut(member, predictive, holds, np.zeros((1, 1), dtype=bool), self._refit)

    def _one_left_out(self, member: int) -> tuple[list[Array], Array]:
        assert isinstance(self.problem, JointProblem)
        return leave_one_out(self.problem, self.model.counts[None] * 1.0, self.full.fits[[member]])

    @recent(lambda procedure: procedure.model.cells)
    def _only_left_out(self) -> tuple[list[Array], Array]:
        """Keep the work of forecasting the cost, as it is all the work."""
        return self._one_left_out(0)

    def _left_out(self) -> Iterator[LeftOut]:
        model = self.model
        for some in pieces(self.size, fits_at_once(self.problem)):
            member = np.arange(some.start, some.stop)
            solver = self._without_each_row(member)
            eta, nuisance, holds = solver.solve()
            always = self.full.separated[some]
            if (separated := always[:, None] | np.isinf(eta)).any():
                inside = bounded(model, eta, largest_response(model, model.counts[None]), ALL)
                holds &= (np.abs(eta - inside) > _WELL_PAST) | ~solver.set_aside
                holds[always, np.abs(model.rows.y).argmax()] = False  # it sets the bounds
                eta = np.where(separated, inside, eta)
            predictive = self.likelihood.predict(model.rows, eta, nuisance)
            yield LeftOut(member, predictive, holds, separated, self._refit)

    def leave_one_out_refits(self) -> int:
        """Return about how many refits of all members leave-one-out takes the time of."""
        if self._forecast is None or self._forecast[0] is not self.model:
            self._forecast = self.model, self._count_refits()
        return self._forecast[1]

    @np.errstate(all="ignore")
    def _count_refits(self) -> int:
        sample = np.linspace(0, self.size - 1, min(self.size, _SAMPLED_MEMBERS)).astype(np.intp)
        if self.model.family.is_joint:
            n = self.model.design.n
            quick = [i for i in sample.tolist() if not is_dear(n, self.full.fits.df[i])]
            each = [(~x.holds).sum() for x in self._left_out_jointly(quick)]
            each += [n / 2] * (len(sample) - len(quick))  # a guess, which keeps the default off it
            return round(np.mean(each)) + self.problem.matrix.width
        batches = pieces(len(sample), fits_at_once(self.problem))
        refits = sum(self._without_each_row(sample[some]).refits().sum() for some in batches)
        return round(refits / len(sample))

    def _without_each_row(self, member: Array) -> LeaveOneOut:
        if len(member) == self.size:
            return self._all_without_each_row()
        return LeaveOneOut(self.problem, self.model.counts[None] * 1.0, self.full.fits[member])

    @recent(
        lambda procedure: procedure.model.cells + _KEPT * procedure.size * procedure.model.design.n
    )
    def _all_without_each_row(self) -> LeaveOneOut:
        """Keep the work of forecasting the cost, as it is much of the work."""
        return LeaveOneOut(self.problem, self.model.counts[None] * 1.0, self.full.fits)

    def _refit(self, counts: Array, member: Array, split: Array) -> FittedRegression:
        # Leaving out either of two identical rows gives the same fit.
        row = (counts < self.model.counts).argmax(axis=1)[split]
        alike = [*(x[..., row] for x in self.model.by_row), member * 1.0]
        i, back = distinct_rows(alike, len(row) - 1) or (ALL, ALL)
        start = self.full.fits if self.size == 1 else self.full.fits[member[i]]
        fits = solve_all(self.problem, counts, start, split[i], part(self.masks, member[i]), TIGHT)
        return replace(self.fitted(fits[back], counts), member=member, split=split)


class Glm(MaximumLikelihood):
    """Maximum likelihood on all of a model's columns."""

    def __init__(self, model: Model) -> None:
        self.model, self.labels = model, [model.formula.text]

    def solve(self, counts: Array, tolerance: float) -> Fits:
        """Fit the model to each row of counts, starting from its fit to all rows."""
        return solve_all(self.problem, counts, self.full.fits, tolerance=tolerance)

    def solve_full(self) -> Fits:
        """Fit the model to all rows."""
        return self.model.maximum

    def only(self, member: int) -> "Glm":
        """Return this procedure, which has one member."""
        return self


class Submodels(MaximumLikelihood):
    """Maximum likelihood on several subsets of a model's terms, solved together.

    The model's columns must code each subset as its own formula would: see `can_slice`.
    """

    masks: Array

    def __init__(self, model: Model, chosen: Array) -> None:
        self.model, self.chosen = model, chosen
        self.labels = formula_texts(model, chosen)
        with_intercept = np.column_stack([chosen, np.ones(len(chosen), dtype=bool)])
        self.masks = with_intercept[:, model.design.term_of]

    def solve(self, counts: Array, tolerance: float) -> Fits:
        """Fit each subset to each row of counts, starting from its fit to all rows."""
        member, split = np.divmod(np.arange(self.size * len(counts)), len(counts))
        start = self.full.fits[member]
        return solve_all(self.problem, counts, start, split, self.masks[member], tolerance)

    def solve_full(self) -> Fits:
        """Fit each subset to all rows."""
        split = np.zeros(self.size, dtype=np.intp)
        return solve_all(self.problem, self.model.counts[None], None, split, self.masks)

    def only(self, member: int) -> Glm:
        """Return one subset as a model of its own."""
        return Glm(with_chosen(self.model, self.chosen[member]))

    def formulas(self) -> list[str]:
        """Return each subset's formula."""
        return self.labels


def can_slice(formula: Formula) -> bool:
    """Say whether every subset that respects marginality has its columns among the model's.

    A term's coding depends on which of its margins are present, so all must be.
    """
    present = {frozenset[str](), *(term.factors for term in formula.terms)}
    return formula.intercept and all(
        factors - {factor} in present for factors in present for factor in factors
    )


def with_chosen(model: Model, chosen: Array) -> Model:
    """Return the model with the terms that a row of booleans chooses."""
    return model.with_terms(model.formula.terms[j] for j in np.flatnonzero(chosen))


def formula_texts(model: Model, chosen: Array) -> list[str]:
    """Return the formula for each row of (M, terms) choices."""
    terms, text_with = model.formula.terms, model.formula.text_with
    return [text_with(t for t, on in zip(terms, row, strict=True) if on) for row in chosen.tolist()]
