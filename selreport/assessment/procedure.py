"""Procedures: whatever turns a batch of row counts into a batch of fitted predictors.

A GLM, a set of subsets, a penalty path and a search are all procedures, so that resampling
repeats each of them whole.
"""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from selreport.arrays import Array
from selreport.assessment.merging import Merged, merged
from selreport.model import Model
from selreport.solver.basis import Span, axes_of
from selreport.solver.glm import TIGHT, Fits, batch_size, solve, with_nuisance
from selreport.solver.inverse import invert
from selreport.solver.matrix import pieces
from selreport.solver.problem import Problem, Status, part


class Procedure(ABC):
    """A way to fit one or more candidates, its members, on the columns of one model.

    Attributes
    ----------
    model : Model
    labels : list of str
        A name for each member.
    details : list of str or None
        What tells the members apart, where that is shorter than their labels.
    alphas : ndarray or None
        Each member's penalty, in falling order, for a penalty path.
    searches : bool
        Whether it chooses its terms by looking at the response.
    mergeable : bool
        Whether it reads the rows through `model.problem` alone, so that they may be merged.
    """

    model: Model
    labels: list[str]
    details: list[str] | None = None
    alphas: Array | None = None
    searches: bool = False
    mergeable: bool = False

    @property
    def size(self) -> int:
        """The number of members."""
        return len(self.labels)

    @property
    def cost(self) -> float:
        """The work in one refit of all members, where a row of a small GLM counts 1."""
        n, p = self.model.design.shape
        return self.size * (n + 500) * (1 + min(p, 100) / 10)

    @property
    def batch(self) -> int:
        """How many training sets to refit at once, so that memory is flat in their number."""
        n, p = self.model.design.shape
        return max(1, min(batch_size(n, 1), 2**22 // (self.size * max(p, 1))))

    @abstractmethod
    def fit(self, counts: Array, tolerance: float = TIGHT) -> Fits:
        """Fit every member to each row of (B, n) counts: the first member's B fits come first."""

    @abstractmethod
    def only(self, member: int) -> "Procedure":
        """Return the procedure with this member alone."""

    def on(self, model: Model) -> "Procedure":
        """Return the same procedure for the same design with another response."""
        other = copy(self)
        for derived in ("full", "merged"):
            vars(other).pop(derived, None)
        other.model = model
        return other

    def final(self, member: int) -> "Procedure":
        """Return the model that a member settles on for all rows, with its own columns alone."""
        return self.only(member)

    @cached_property
    def full(self) -> Fits:
        """Each member's fit to all rows, with its dispersion."""
        counts = self.model.counts[None]
        return self.with_nuisance(self.fit(counts), counts)

    def with_nuisance(self, fits: Fits, counts: Array) -> Fits:
        """Estimate the dispersion of the fits that `fit(counts)` gave."""
        if self.model.family.distribution.free != ("dispersion",):
            return fits  # a free shape is fitted with the mean, and any dispersion with it
        split = np.arange(len(fits)) % len(counts)
        chunks = pieces(len(fits), batch_size(counts.shape[1], 1))
        return Fits.join([with_nuisance(self.problem, fits[i], counts[split[i]]) for i in chunks])

    @cached_property
    def merged(self) -> tuple["Procedure", Merged] | None:
        """The same procedure on the model's distinct rows, if that is quicker."""
        rows = merged(self.model) if self.mergeable else None
        return None if rows is None else (self.on(rows.model), rows)

    @property
    def problem(self) -> Problem:
        """The problem whose matrix the fits' theta multiplies."""
        return self.model.problem

    def release(self) -> None:
        """Free the large arrays, which are built again if they are needed."""
        self.model.release()
        vars(self).pop("merged", None)

    def release_if_large(self) -> None:
        """Free the large arrays, unless they are too small to matter."""
        n, p = self.model.design.shape
        if n * p > 2**22:
            self.release()

    def span(self, fits: Fits) -> Span | None:
        """Return the subspace that each fit's columns span."""
        return None if fits.masks is None else self.problem.basis.span(fits.masks)

    def coefficients(self, fits: Fits) -> Array:
        """Return the (R, p) coefficients of the design's columns, in their own units."""
        return self.problem.basis.coefficients(fits.theta, self.span(fits))

    def inverse_information(self, fits: Fits, counts: Array, information: Array) -> Array:
        """Return (Z'WZ + P)^-1 on each fit's columns, W being (R, n) counts times information."""
        span = self.span(fits)
        return invert(self.problem.matrix.gram(counts * information), axes_of(span), 1e-14)[0]

    def leverage(self, fits: Fits, counts: Array, information: Array) -> Array:
        """Return the (R, n) diagonal of the hat matrix, for one copy of each row."""
        inverse = self.inverse_information(fits, counts, information)
        return information * self.problem.matrix.quadratic(inverse)

    def terms_used(self, fits: Fits) -> Array:
        """Return which of the model's terms each fit has, as an (R, terms) array."""
        terms = np.arange(len(self.model.formula.terms))
        if fits.masks is None:
            return np.ones((len(fits), len(terms)), dtype=bool)
        return fits.masks @ (self.model.design.term_of[:, None] == terms)

    def formulas(self) -> list[str]:
        """Return the formula that each member has on all rows."""
        return [self.model.formula.text] * self.size


class Glm(Procedure):
    """Maximum likelihood on all of a model's columns."""

    mergeable = True

    def __init__(self, model: Model) -> None:
        self.model, self.labels = model, [model.formula.text]

    def fit(self, counts: Array, tolerance: float = TIGHT) -> Fits:
        """Fit the model to each row of counts, starting from its fit to all rows."""
        return solve_all(self.problem, counts, self.full, tolerance=tolerance)

    def only(self, member: int) -> "Glm":
        """Return this procedure, which has one member."""
        return self

    @cached_property
    def full(self) -> Fits:
        """The fit to all rows, with its dispersion."""
        counts = self.model.counts[None]
        return self.with_nuisance(solve(self.problem, counts), counts)


class Submodels(Procedure):
    """Maximum likelihood on several subsets of a model's terms, solved together.

    The model's columns must code each subset as its own formula would: see `can_slice`.
    """

    mergeable = True

    def __init__(self, model: Model, chosen: Array) -> None:
        self.model, self.chosen = model, chosen
        self.labels = formula_texts(model, chosen)
        self.masks = column_masks(model, chosen)

    def fit(self, counts: Array, tolerance: float = TIGHT) -> Fits:
        """Fit each subset to each row of counts, starting from its fit to all rows."""
        member, split = np.divmod(np.arange(self.size * len(counts)), len(counts))
        start = self.full[member]
        return solve_all(self.problem, counts, start, split, self.masks[member], tolerance)

    def only(self, member: int) -> Glm:
        """Return one subset as a model of its own."""
        return Glm(with_chosen(self.model, self.chosen[member]))

    @cached_property
    def full(self) -> Fits:
        """Each subset's fit to all rows, with its dispersion."""
        counts, split = self.model.counts[None], np.zeros(self.size, dtype=np.intp)
        return self.with_nuisance(solve_all(self.problem, counts, None, split, self.masks), counts)

    def formulas(self) -> list[str]:
        """Return each subset's formula."""
        return self.labels


def solve_all(
    problem: Problem,
    counts: Array,
    start: Fits | None,
    split: Array | None = None,
    masks: Array | None = None,
    tolerance: float = TIGHT,
) -> Fits:
    """Solve any number of fits, a batch at a time.

    Parameters
    ----------
    problem : Problem
    counts : (B, n) array
    start : Fits or None
        One fit or R, each using no column outside its mask.
    split : (R,) array, optional
        The row of `counts` for each fit; by default there is a fit for each.
    masks : (R, p) array of bool, optional
        The design columns of each fit.
    tolerance : float
    """
    batches = []
    count = len(counts if split is None else split)
    for piece in pieces(count, batch_size(problem.matrix.n, problem.matrix.width)):
        span = None
        if masks is not None:  # neighbours often share a mask, and so its subspace
            fresh = np.r_[True, (masks[piece][1:] != masks[piece][:-1]).any(axis=1)]
            span = problem.basis.span(masks[piece][fresh])[fresh.cumsum() - 1]
        near = start if start is None or len(start) == 1 else start[piece]
        fits = solve(
            problem, counts[piece if split is None else split[piece]], near, span, tolerance
        )
        batches.append(replace(fits, masks=part(masks, piece)))
    return Fits.join(batches)


def usable(fits: Fits) -> Array:
    """Return which fits may be used to predict."""
    return fits.status < Status.NOT_CONVERGED


def can_slice(model: Model) -> bool:
    """Say whether every subset that respects marginality has its columns among the model's.

    A term's coding depends on which of its margins are present, so all must be.
    """
    present = {frozenset[str](), *(term.factors for term in model.formula.terms)}
    return model.formula.intercept and all(
        factors - {factor} in present for factors in present for factor in factors
    )


def column_masks(model: Model, chosen: Array) -> Array:
    """Turn (M, terms) choices of terms into (M, p) masks, which keep any intercept."""
    return np.column_stack([chosen, np.ones(len(chosen), dtype=bool)])[:, model.design.term_of]


def with_chosen(model: Model, chosen: Array) -> Model:
    """Return the model with the terms that a row of booleans chooses."""
    return model.with_terms(model.formula.terms[j] for j in np.flatnonzero(chosen))


def formula_texts(model: Model, chosen: Array) -> list[str]:
    """Return the formula for each row of (M, terms) choices."""
    terms, text_with = model.formula.terms, model.formula.text_with
    return [text_with(t for t, on in zip(terms, row, strict=True) if on) for row in chosen.tolist()]
