"""Procedures whose fits have coefficients and a likelihood."""

from abc import abstractmethod
from copy import copy
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from selreport.arrays import Array
from selreport.families.likelihood import Likelihood
from selreport.procedures.cache import recent
from selreport.procedures.fitted import Detached, FittedRegression
from selreport.procedures.fitted_joint import FittedJoint
from selreport.procedures.model import Model
from selreport.procedures.procedure import Procedure
from selreport.solver import costs
from selreport.solver.glm import AVERAGED, TIGHT, Fits
from selreport.solver.merging import Merged, merge
from selreport.solver.problem import Problem
from selreport.solver.quadratic import is_concave
from selreport.splits.scheme import Block


class Regression(Procedure):
    """A procedure on the columns of one model.

    Attributes
    ----------
    model : Model
    details : list of str or None
        What tells the members apart, where that is shorter than their labels.
    alphas : ndarray
        Each member's penalty, in falling order. Only a penalty path has them.
    kept : (terms,) array of bool
        Those that a path leaves unpenalised, or that a search always has.
    penalised : bool
        Whether it is a penalty path, whose coefficients have no standard errors.
    keeps : bool
        Whether it is a path that leaves some terms unpenalised.
    shrinks : bool
        Whether some of its coefficients are shrunk, on a path or as smooths and random effects.
    searches : bool
        Whether it chooses its terms by looking at the response.
    mergeable : bool
        Whether it reads the rows through `problem` alone, so that identical ones may be merged.
    """

    model: Model
    details: list[str] | None = None
    alphas: Array
    kept: Array
    penalised: bool = False
    keeps: bool = False
    shrinks: bool = False
    searches: bool = False
    mergeable: bool = False
    fitted_type: ClassVar[type[FittedRegression]] = FittedRegression
    joint_type: ClassVar[type[FittedRegression]] = FittedJoint
    _full: FittedRegression | None = None

    @abstractmethod
    def solve(self, counts: Array, tolerance: float) -> Fits:
        """Do the work of `fit`, in the solver's coordinates."""

    def solve_full(self) -> Fits:
        """Solve each member on all rows."""
        return self.solve(self.model.counts[None], TIGHT)

    @abstractmethod
    def only(self, member: int) -> "Regression":
        """Return the procedure with this member alone."""

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood."""
        return self.model.likelihood

    @property
    def adaptive(self) -> bool:
        """Whether the response decides how many of the columns are used, or how far."""
        return self.searches or self.penalised

    @property
    def unpenalised(self) -> "Regression":
        """The procedure without the penalised columns of any smooths and random effects."""
        return self

    @property
    def problem(self) -> Problem:
        """The problem whose matrix the fits' theta multiplies."""
        return self.model.problem

    @property
    def cost(self) -> float:
        """The work in one refit of all members, where a row of a small GLM counts 1."""
        return self.size * costs.refit(*self.model.design.shape, self.model.family.is_joint)

    @property
    def batch(self) -> int:
        """How many training sets to refit at once, so that memory is flat in their number."""
        return costs.training_sets_at_once(*self.model.design.shape, self.size)

    def fit(self, counts: Array, averaged: bool = False) -> FittedRegression:
        """Fit every member to each row of (B, n) counts; see `Procedure.fit`."""
        return self.fitted(self.solve(counts, AVERAGED if averaged else TIGHT), counts)

    def fitted(self, fits: Fits, counts: Array) -> FittedRegression:
        """Wrap what `solve` gave for some counts."""
        kind = self.joint_type if self.model.family.is_joint else self.fitted_type
        return kind(self, fits, counts, *np.divmod(np.arange(len(fits)), len(counts)))

    @property
    def full(self) -> FittedRegression:
        """Each member's fit to all rows."""
        if self._full is None:
            self._full = self.fitted(self.solve_full(), self.model.counts[None]).with_dispersion()
        return self._full

    def attach(self, detached: Detached, counts: Array) -> FittedRegression:
        """Return detached fits whole: each member's to all rows of counts, or one to each row."""
        return replace(self.fitted(detached.fits, counts), member=detached.member)

    def adopt(self, full: Detached) -> None:
        """Take the fits to all rows that a copy of this procedure found, as in another process."""
        if self._full is None:
            self._full = self.attach(full, self.model.counts[None]).with_dispersion(known=True)

    def leave_one_out_refits(self) -> int:
        """Return about how many refits of all members leave-one-out takes the time of."""
        return self.model.design.n

    def final(self, member: int) -> "Regression":
        """Return the model that a member settles on for all rows, with its own columns alone."""
        return self.only(member)

    def final_fit(self, member: int) -> FittedRegression:
        """Return that model's fit, at the same peak as the member's, whose scores are shown."""
        own, shown = self.final(member), self.full.fits[[member]]
        shrinks = self.penalised or self.model.formula.penalised
        if own is self or shrinks or is_concave(self.problem) or not shown.usable[0]:
            return own.full
        theta = own.problem.matching(self.problem, shown.theta, own.full.fits.theta)
        if theta is None:
            return own.full
        fits = replace(shown, theta=theta, masks=None)
        return own.fitted(fits, self.model.counts[None]).with_dispersion(known=True)

    def formulas(self) -> list[str]:
        """Return the formula that each member has on all rows."""
        return [self.model.formula.text] * self.size

    def on(self, model: Model) -> Self:
        """Return the same procedure for the same formula on other rows or responses."""
        other = copy(self)
        other.model, other._full = model, None
        return other

    def with_response(self, y: Array) -> Self:
        """Return the same procedure for a response that was drawn on the family's own scale."""
        rows = replace(self.model.rows, y=y, observed=y)
        return self.on(replace(self.model, rows=rows, likelihood=Likelihood(self.model.family)))

    def merged(self, block: Block) -> "tuple[Regression, Block] | None":
        """Return the procedure and some splits on the distinct rows alone, if that is quicker."""
        if not self.mergeable or (found := self._on_distinct_rows()) is None:
            return None
        return found[0], found[1].block(block)

    def _narrowed(self, member: int) -> Self:
        """Return a copy for one member, which takes over any fit to all rows."""
        other = copy(self)
        other.labels = [self.labels[member]]
        if (full := self._full) is not None:
            other._full = other.fitted(full.fits[[member]], full.train).with_dispersion(known=True)
        return other

    @recent(lambda procedure: procedure.model.design.n)
    def _on_distinct_rows(self) -> "tuple[Regression, Merged] | None":
        model = self.model
        if (rows := merge(model.by_row, model.family.is_joint)) is None:
            return None
        return self.on(model.take(rows.examples, np.bincount(rows.distinct, model.counts))), rows
