"""How a refit predicts where its training rows leave it no sound answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from selreport.arrays import ALL, Array, Rows, row_pieces
from selreport.formulas.design import Factor
from selreport.procedures.model import Model
from selreport.procedures.parts import other_factors
from selreport.procedures.procedure import Tally

BOUND = 1e-5  # how near a refit with no finite maximum may predict to 0 or 1
_TOP = 16  # largest responses, of which nearly every training set has one
_ARRAYS = 4  # of the size of some rows of the design, which are alive at once


def largest_response(model: Model, train: Array) -> Array:
    """Return the (B, 1) greatest size of a response in each training set."""
    sizes = np.abs(model.rows.y)
    top = np.argpartition(-sizes, min(_TOP, len(sizes) - 1))[:_TOP]
    rows = top if train[:, top].any(axis=1).all() else ALL
    return np.where(train[:, rows] > 0, sizes[rows], 0).max(axis=1, keepdims=True)


def bounded(model: Model, eta: Array, largest: Array, rows: Rows) -> Array:
    """Keep the means of refits with no finite maximum away from the ends of their range.

    A mean with no upper end stays above `BOUND` units, and below the `largest` response over
    `BOUND`. The unit is one count, or for a continuous response the largest.
    """
    family, weights = model.family, model.rows.weights
    low, high = family.distribution.mean_range
    if high == 1:
        ends = np.array(BOUND), np.array(1 - BOUND)
    else:
        per_row = 1 if weights is None else weights[rows]
        unit = (
            np.ones(1) / per_row if family.distribution.likelihood.kind == "discrete" else largest
        )
        ends = BOUND * unit + (low if np.isfinite(low) else 0), np.maximum(largest, unit) / BOUND
    first, second = (family.link.link(end) for end in ends)
    return np.clip(eta, np.minimum(first, second), np.maximum(first, second))


@dataclass(frozen=True, eq=False)
class UnseenLevels:
    """The rows with a level that a refit's training rows lack, predicted at the average effect.

    Attributes
    ----------
    n : int
        The number of shared rows.
    fit, row : (m,) arrays
        Each pair of a fit and a row whose level it lacks.
    eta : (predictors, m) array
        Their linear predictors.
    absent : list
        Each factor, with the mask of those pairs whose level of it is unseen.
    """

    n: int
    fit: Array
    row: Array
    eta: Array
    absent: list[tuple[Factor, Array]]

    def fill(self, eta: Array, rows: Rows, predictor: int = 0) -> None:
        """Put these predictions into the (R, rows) linear predictors of the same fits."""
        positions = np.arange(self.n)[rows]
        place = np.searchsorted(positions, self.row).clip(max=len(positions) - 1)
        inside = positions[place] == self.row
        eta[self.fit[inside], place[inside]] = self.eta[predictor, inside]

    def count(self, tally: Tally, member: Array, test: Array) -> Array:
        """Tally the pairs that (R, n) weights test, and return their fits."""
        tested = test[self.fit, self.row] > 0
        np.add.at(tally.unseen, member[self.fit[tested]], 1)
        for factor, absent in self.absent:
            who, codes = member[self.fit[tested & absent]], factor.codes[self.row[tested & absent]]
            for each, code in set(zip(who.tolist(), codes.tolist(), strict=True)):
                tally.levels.setdefault(each, set()).add((factor.name, str(factor.levels[code])))
        return self.fit[tested]


def unseen_levels(
    model: Model,
    fits: Array,
    counts: Array,
    averaged: Array,
    terms: Array,
    coefficients: Callable[[], Array],
) -> UnseenLevels | None:
    """Find any such rows for some fits, given their training counts and the terms that they use.

    The average effect is taken over the (R, n) counts `averaged`.
    """
    design, found = model.design, []
    lacking = np.zeros(counts.shape, dtype=bool)
    for factor in design.factors:
        indicator = csr_array((np.ones(design.n), factor.codes, np.arange(design.n + 1)))
        has_factor = terms @ np.array(
            [factor.name in term.factors for term in model.formula.terms], bool
        )
        has_factor |= factor.name in other_factors(model.formula)
        if (absent := (counts @ indicator == 0) & has_factor[:, None]).any():
            share = averaged @ indicator / averaged.sum(axis=1, keepdims=True)
            found.append((factor, share, absent))
            lacking |= absent[:, factor.codes]
    fit, row = lacking.nonzero()
    if not len(fit):
        return None
    columns = design.encoding.columns
    beta, eta = coefficients(), np.empty((len(columns), len(fit)))
    for piece in row_pieces(len(fit), _ARRAYS * design.shape[1]):
        f, i, mixture = fit[piece], row[piece], {}
        for factor, share, absent in found:
            own = factor.codes[i, None] == np.arange(share.shape[1])
            mixture[factor.name] = np.where(absent[f, factor.codes[i], None], share[f], own)
        products = design.mixed_rows(i, mixture) * beta[f]
        eta[:, piece] = [products[:, each].sum(axis=1) for each in columns]
    eta[0] += 0 if model.rows.offset is None else model.rows.offset[row]
    masks = [(factor, absent[fit, factor.codes[row]]) for factor, _, absent in found]
    return UnseenLevels(design.n, fits[fit], row, eta, masks)


def finite_logit(p: Array) -> Array:
    """Return the log odds, with a chance of exactly 0 or 1 taken to `BOUND` inside."""
    inside = np.where((p > 0) & (p < 1), p, p.clip(BOUND, 1 - BOUND))
    return np.asarray(np.log(inside / (1 - inside)))
