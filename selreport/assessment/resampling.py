"""Refit a procedure on each split and score the rows held out: for folds and resamples alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Array, total
from selreport.assessment.held_out import Troubles, predictions
from selreport.assessment.losses import Loss
from selreport.assessment.procedure import Glm, Procedure, usable
from selreport.assessment.scheme import Block, Splits
from selreport.families import Nuisance
from selreport.solver.glm import AVERAGED, TIGHT
from selreport.solver.matrix import pieces
from selreport.solver.problem import part


@dataclass
class Extremes:
    """For each member, its least and greatest held-out loss, and the row with the greatest."""

    least: Array
    greatest: Array
    row: Array

    @classmethod
    def none(cls, size: int) -> "Extremes":
        """Return the extremes of no losses."""
        return cls(np.full(size, np.inf), np.full(size, -np.inf), np.zeros(size, dtype=np.intp))

    def add(self, member: Array, least: Array, greatest: Array, row: Array) -> None:
        """Take further losses into account."""
        np.fmin.at(self.least, member, least)
        np.fmax.at(self.greatest, member, greatest)
        record = greatest == self.greatest[member]
        self.row[member[record]] = row[record]


@dataclass(frozen=True)
class Scores:
    """The (members, splits) sums of held-out losses, and what was noticed on the way."""

    sums: Array
    troubles: Troubles
    extremes: Extremes

    @classmethod
    def none(cls, size: int, splits: int) -> "Scores":
        """Return scores to fill in."""
        return cls(np.empty((size, splits)), Troubles.none(size), Extremes.none(size))


def ranges(procedure: Procedure, splits: Splits) -> Iterator[slice]:
    """Return the ranges of splits to refit at once, so that memory is flat in their number."""
    return pieces(len(splits), len(splits) if _has_shortcut(procedure, splits) else procedure.batch)


def score_splits(procedure: Procedure, loss: Loss, splits: Splits, some: slice) -> Scores:
    """Score one of the `ranges` of splits."""
    if splits.kind in ("bootstrap", "given"):
        return _score_resamples(procedure, loss, splits.block(some.start, some.stop))
    scores, todo = Scores.none(procedure.size, some.stop - some.start), [some]
    if _has_shortcut(procedure, splits):
        eta, nuisance, exact = _least_squares_loo(procedure)
        scores.sums[:] = loss(procedure.model, procedure.model.rows, eta, nuisance)
        rows = np.flatnonzero(exact)
        scores.extremes.add(0 * rows, scores.sums[0, rows], scores.sums[0, rows], rows)
        todo = [slice(i, i + 1) for i in np.flatnonzero(~exact)]
    for piece in todo:
        block = splits.block(piece.start, piece.stop)
        scores.sums[:, piece.start - some.start : piece.stop - some.start] = held_out_sums(
            procedure,
            loss,
            block.train,
            [block.test],
            None,
            TIGHT,
            scores.troubles,
            scores.extremes,
        )[0]
    return scores


def _score_resamples(procedure: Procedure, loss: Loss, block: Block) -> Scores:
    def score(procedure: Procedure, block: Block) -> Scores:
        scores = Scores.none(procedure.size, len(block.train))
        scores.sums[:] = held_out_sums(
            procedure, loss, block.train, [block.test], block.row_weight, AVERAGED, scores.troubles
        )[0]
        return scores

    if procedure.merged is not None:
        smaller, rows = procedure.merged
        scores = score(smaller, rows.block(block))
        if not (scores.troubles.unseen.any() or scores.troubles.outside.any()):
            return scores  # otherwise the findings need their rows counted one by one
    return score(procedure, block)


def held_out_sums(
    procedure: Procedure,
    loss: Loss,
    train: Array,
    tests: Sequence[Array],
    row_weight: Array | None = None,
    tolerance: float = TIGHT,
    troubles: Troubles | None = None,
    extremes: Extremes | None = None,
) -> Array:
    """Refit on (B, n) training counts, and sum the losses under each of T (B, n) test weights.

    Returns
    -------
    (T, members, B) array
        Infinite for a refit that failed, so that no candidate gains by failing, and NaN for a
        family that the loss can't score.
    """
    model, count = procedure.model, len(train)
    if not loss.applies(model):
        return np.full((len(tests), procedure.size, count), np.nan)
    fits = procedure.fit(train, tolerance)
    if loss.needs_dispersion(model):
        fits = procedure.with_nuisance(fits, train)
    sums = np.tile(np.where(usable(fits), 0, np.inf), (len(tests), 1))
    tested = tests[0] if len(tests) == 1 else np.any(tests, axis=0)
    costly = loss.own or (model.by_interval and loss.name == "nll")
    for some, rows, eta in predictions(procedure, fits, train, tested, troubles, costly):
        nuisance = Nuisance(fits.dispersion[some], fits.shape[some])
        losses = loss(model, model.rows[rows], eta, nuisance)
        member, split = np.divmod(some, count)
        for result, test in zip(sums, tests, strict=True):
            weights = test[split, rows] if isinstance(rows, slice) else test[split[:1], rows][None]
            result[some] += total(losses, weights, part(row_weight, rows))
        if extremes is not None:
            masked = np.where(weights > 0, losses, np.nan)
            greatest = np.fmax.reduce(masked, axis=1)
            row = np.arange(train.shape[1])[rows][(masked == greatest[:, None]).argmax(axis=1)]
            extremes.add(member, np.fmin.reduce(masked, axis=1), greatest, row)
    return np.where(np.isnan(sums), np.inf, sums).reshape(len(tests), -1, count)


def held_out_means(procedure: Procedure, splits: Splits) -> Array:
    """Return each member's (members, n) held-out means, NaN for a row never tested.

    A row that is tested several times gets the average.
    """
    model = procedure.model
    sums, times = np.zeros((2, procedure.size, len(model.counts)))
    todo = list(ranges(procedure, splits))
    if _has_shortcut(procedure, splits):
        eta, nuisance, exact = _least_squares_loo(procedure)
        sums[:, exact], times[:, exact] = model.mean(eta, nuisance, model.rows.weights)[:, exact], 1
        todo = [slice(i, i + 1) for i in np.flatnonzero(~exact)]
    for piece in todo:
        block = splits.block(piece.start, piece.stop)
        fits = procedure.fit(block.train)
        if model.scale is not None:
            fits = procedure.with_nuisance(fits, block.train)
        for some, rows, eta in predictions(procedure, fits, block.train, block.test):
            member, split = np.divmod(some, len(block.train))
            mu = model.mean(eta, fits[some].nuisance, model.rows[rows].weights)
            weights = block.test[:, rows][split]
            fit, row = weights.nonzero()
            cell = member[fit], np.arange(sums.shape[1])[rows][row]
            np.add.at(sums, cell, mu[fit, row] * weights[fit, row])
            np.add.at(times, cell, weights[fit, row])
    return sums / times


def _has_shortcut(procedure: Procedure, splits: Splits) -> bool:
    """Say whether split i leaves one copy of row i out of a least-squares fit."""
    model = procedure.model
    return (
        isinstance(procedure, Glm)
        and model.family.is_least_squares
        and splits.kind == "loo"
        and len(splits) == len(model.counts)
        and (splits.sizes == 1).all()
    )


def _least_squares_loo(procedure: Procedure) -> tuple[Array, Nuisance, Array]:
    """Return every leave-one-out prediction and variance from the one fit, and where they hold."""
    rows, counts, fit = procedure.model.rows, procedure.model.counts[None], procedure.full
    weights = np.ones(counts.shape) if rows.weights is None else rows.weights[None]
    leverage = procedure.leverage(fit, counts, weights)
    residual = rows.y - procedure.problem.eta(fit.theta)
    left_out = residual / (1 - leverage)
    everyone = total(weights * residual**2, counts)
    others = everyone - weights * residual * left_out
    exact = (leverage < 1 - 1e-5) & (others > 1e-5 * everyone)  # else rounding would show
    return rows.y - left_out, Nuisance(others / (counts.sum() - 1), 0.0), exact[0]
