"""Predictions for the rows that a refit did not see."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from selreport.arrays import Array
from selreport.assessment.procedure import Procedure, usable
from selreport.model import Model
from selreport.solver.glm import Fits, batch_size
from selreport.solver.matrix import TILE, Rows, pieces
from selreport.solver.problem import Status

BOUND = 1e-5  # how near a refit with no finite maximum may predict to 0 or 1


@dataclass
class Troubles:
    """What went amiss in a procedure's refits: a count for each member.

    Attributes
    ----------
    separated, failed, undetermined : ndarray
        Refits with no finite maximum, with no answer, and with no unique one.
    unseen, outside : ndarray
        Held-out rows with a level that training lacked, and with a mean outside the domain.
    levels : dict
        For a member, the unseen (factor, level) pairs.
    """

    separated: Array
    failed: Array
    undetermined: Array
    unseen: Array
    outside: Array
    levels: dict[int, set[tuple[str, str]]] = field(default_factory=dict)

    @classmethod
    def none(cls, size: int) -> "Troubles":
        """Return an empty tally."""
        return cls(*np.zeros((5, size), dtype=np.int64))

    def add(self, other: "Troubles") -> None:
        """Add another tally to this one."""
        for name in ("separated", "failed", "undetermined", "unseen", "outside"):
            getattr(self, name)[:] += getattr(other, name)
        for member, levels in other.levels.items():
            self.levels.setdefault(member, set()).update(levels)


def predictions(
    procedure: Procedure,
    fits: Fits,
    train: Array,
    test: Array,
    troubles: Troubles | None = None,
    costly: bool = False,
) -> Iterator[tuple[Array, Rows, Array]]:
    """Yield linear predictors that cover each fit's test rows, a piece at a time.

    Parameters
    ----------
    procedure : Procedure
    fits : Fits
        From `procedure.fit(train)`.
    train, test : (B, n) arrays
    troubles : Troubles, optional
        Is added to.
    costly : bool
        Whether scoring is slow, so that it pays to leave out rows that are not tested.

    Yields
    ------
    some : (b,) array
        Positions in `fits`. Fits that failed are left out.
    rows : slice or array
    eta : (b, rows) array
    """
    model, problem, count = procedure.model, procedure.problem, len(train)
    troubles = troubles or Troubles.none(procedure.size)
    troubles.separated += (fits.status == Status.SEPARATED).reshape(-1, count).sum(axis=1)
    troubles.failed += ~usable(fits).reshape(-1, count) @ np.ones(count, dtype=int)
    for some, tiles in _schedule(procedure, np.flatnonzero(usable(fits)), test, costly):
        batch, (member, split) = fits[some], np.divmod(some, count)
        patch = _unseen_levels(procedure, batch, member, split, train, test, troubles)
        separated = np.flatnonzero(batch.status == Status.SEPARATED)
        for rows in tiles:
            eta = problem.eta(batch.theta, rows)
            if patch is not None:
                positions = np.arange(problem.matrix.n)[rows]
                inside = (positions[0] <= patch[1]) & (patch[1] <= positions[-1])
                fit, row, value = (values[inside] for values in patch)
                eta[fit, np.searchsorted(positions, row)] = value
            if len(separated):
                eta[separated] = _bounded(model, eta[separated], train[split[separated]], rows)
            if not model.family.unbounded and not (valid := model.family.valid(eta)).all():
                np.add.at(
                    troubles.outside, member, (~valid & (test[:, rows][split] > 0)).sum(axis=1)
                )
            yield some, rows, eta


def _schedule(
    procedure: Procedure, fits: Array, test: Array, costly: bool
) -> Iterator[tuple[Array, list[Rows]]]:
    """Take many splits on all rows, or one split on its test rows, whichever is cheaper."""
    (count, n), matrix = test.shape, procedure.problem.matrix
    tested = np.count_nonzero(test[0])
    saving = procedure.size * (n - tested) * (100 if costly else 4)  # nanoseconds, roughly
    if saving < 100_000 + 2 * tested * min(matrix.width, 50):
        for piece in pieces(len(fits), min(batch_size(n, 1), 128)):
            yield fits[piece], list(matrix.tiles(piece.stop - piece.start))
        return
    for split in range(count):
        rows, own = np.flatnonzero(test[split]), fits[fits % count == split]
        for piece in pieces(len(own) * (len(rows) > 0), 128):
            size = piece.stop - piece.start
            yield own[piece], [rows[tile] for tile in pieces(len(rows), TILE / size)]


def _bounded(model: Model, eta: Array, train: Array, rows: Rows) -> Array:
    """Keep the means of refits with no finite maximum away from the ends of their range."""
    family, y, weights = model.family, model.rows.y, model.rows.weights
    low, high = family.distribution.mean_range
    if high == 1:
        ends = np.array(BOUND), np.array(1 - BOUND)
    else:
        largest = np.where(train > 0, np.abs(y), 0).max(axis=1, keepdims=True)
        per_row = 1 if weights is None else weights[rows]
        unit = (
            np.ones(1) / per_row if family.distribution.likelihood.kind == "discrete" else largest
        )
        ends = BOUND * unit + (low if np.isfinite(low) else 0), np.maximum(largest, unit) / BOUND
    first, second = (family.link.link(end) for end in ends)
    return np.clip(eta, np.minimum(first, second), np.maximum(first, second))


def _unseen_levels(
    procedure: Procedure,
    fits: Fits,
    member: Array,
    split: Array,
    train: Array,
    test: Array,
    troubles: Troubles,
) -> tuple[Array, Array, Array] | None:
    """Predict levels that the training rows lack at the training rows' average effect.

    Returns the fit, the row and eta for each such prediction, if there are any.
    """
    some = np.flatnonzero(~fits.complete)
    if not len(some):
        return None
    model, design, counts = procedure.model, procedure.model.design, train[split[some]]
    used, shares = procedure.terms_used(fits[some]), {}
    lacking = np.zeros(counts.shape, dtype=bool)
    for factor in design.factors:
        indicator = csr_array((np.ones(design.n), factor.codes, np.arange(design.n + 1)))
        share = counts @ indicator / counts.sum(axis=1, keepdims=True)
        has_factor = used @ np.array([factor.name in term.factors for term in model.formula.terms])
        if (absent := (share == 0) & has_factor[:, None]).any():
            shares[factor.name] = factor, share
            hit = absent[:, factor.codes] & (test[split[some]] > 0)
            lacking |= hit
            fit, row = hit.nonzero()
            for who, code in set(
                zip(member[some[fit]].tolist(), factor.codes[row].tolist(), strict=True)
            ):
                troubles.levels.setdefault(who, set()).add((factor.name, str(factor.levels[code])))
    if procedure.alphas is None:
        np.add.at(troubles.undetermined, member[some], ~lacking.any(axis=1))
    fit, row = lacking.nonzero()
    if not len(fit):
        return None
    np.add.at(troubles.unseen, member[some[fit]], 1)
    beta, eta = procedure.coefficients(fits[some]), np.empty(len(fit))
    for piece in pieces(len(fit), 2**20 / design.shape[1]):
        f, i, mixture = fit[piece], row[piece], {}
        for name, (factor, share) in shares.items():
            own = factor.codes[i, None] == np.arange(share.shape[1])
            mixture[name] = np.where(share[f, factor.codes[i], None] == 0, share[f], own)
        eta[piece] = np.einsum("ij,ij->i", design.mixed_rows(i, mixture), beta[f])
    return some[fit], row, eta + (0 if model.rows.offset is None else model.rows.offset[row])
