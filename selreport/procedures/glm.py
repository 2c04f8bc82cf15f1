"""Maximum likelihood, on all of a model's terms or on subsets of them."""

import numpy as np

from selreport.arrays import Array, total
from selreport.families import Nuisance
from selreport.families.likelihood import Distributions
from selreport.procedures.model import Model
from selreport.procedures.regression import Regression
from selreport.solver.glm import Fits, solve_all

_ROUNDING_SHOWS = 1e-5  # the share of the fit, or of the residual, that is left without a row


class Glm(Regression):
    """Maximum likelihood on all of a model's columns."""

    mergeable = True

    def __init__(self, model: Model) -> None:
        self.model, self.labels = model, [model.formula.text]

    def solve(self, counts: Array, tolerance: float) -> Fits:
        """Fit the model to each row of counts, starting from its fit to all rows."""
        return solve_all(self.problem, counts, self.full.fits, tolerance=tolerance)

    def solve_full(self) -> Fits:
        """Fit the model to all rows."""
        return solve_all(self.problem, self.model.counts[None], None)

    def only(self, member: int) -> "Glm":
        """Return this procedure, which has one member."""
        return self

    def leave_one_out(self) -> tuple[Distributions, Array] | None:
        """Work out least squares' leave-one-out means and variances from its one fit."""
        if not self.model.family.is_least_squares:
            return None
        rows, counts, fitted = self.model.rows, self.model.counts[None], self.full.in_sample()
        weights = np.ones(counts.shape) if rows.weights is None else rows.weights[None]
        leverage, residual = self.full.leverage(weights), rows.y - fitted.eta
        left_out = residual / (1 - leverage)
        everyone = total(weights * residual**2, counts)
        others = everyone - weights * residual * left_out
        exact = (leverage < 1 - _ROUNDING_SHOWS) & (others > _ROUNDING_SHOWS * everyone)
        nuisance = Nuisance(others / (counts.sum() - 1), 0.0)
        return self.likelihood.predict(rows, rows.y - left_out, nuisance), exact[0]


class Submodels(Regression):
    """Maximum likelihood on several subsets of a model's terms, solved together.

    The model's columns must code each subset as its own formula would: see `can_slice`.
    """

    mergeable = True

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


def can_slice(model: Model) -> bool:
    """Say whether every subset that respects marginality has its columns among the model's.

    A term's coding depends on which of its margins are present, so all must be.
    """
    present = {frozenset[str](), *(term.factors for term in model.formula.terms)}
    return model.formula.intercept and all(
        factors - {factor} in present for factors in present for factor in factors
    )


def with_chosen(model: Model, chosen: Array) -> Model:
    """Return the model with the terms that a row of booleans chooses."""
    return model.with_terms(model.formula.terms[j] for j in np.flatnonzero(chosen))


def formula_texts(model: Model, chosen: Array) -> list[str]:
    """Return the formula for each row of (M, terms) choices."""
    terms, text_with = model.formula.terms, model.formula.text_with
    return [text_with(t for t, on in zip(terms, row, strict=True) if on) for row in chosen.tolist()]
