"""Held-out losses, summed by split and by row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from selreport.arrays import ALL, Array, Rows, nan_as_inf, part, total
from selreport.assessment.cv_score import SUMS, Caps
from selreport.assessment.held_out import HeldOut, cross_validate, refit_and_test
from selreport.assessment.losses import Loss
from selreport.procedures.procedure import Procedure, Tally
from selreport.splits.scheme import Block, Splits

MAX_ROW_LOSSES = 2**24  # candidates times rows, beyond which rows are pooled
_FEWEST_POOLS = 32


@dataclass(frozen=True, eq=False)
class Pools:
    """Where the rows' held-out losses are kept: singly if they fit in memory, and else in pools.

    Attributes
    ----------
    count : int
    of_row : (n,) array or None
        Each row's pool, or None where each row has its own. A group is never divided.
    """

    count: int
    of_row: Array | None

    @classmethod
    def of(cls, candidates: int, n: int, groups: Array | None) -> "Pools":
        """Return as many pools as memory allows."""
        most = max(MAX_ROW_LOSSES // candidates, _FEWEST_POOLS)
        if n <= most:
            return cls(n, None)
        of_row = (np.arange(n) if groups is None else groups) % most
        return cls(int(of_row.max()) + 1, of_row)

    def summed(self, values: Array, rows: Rows = ALL) -> Array:
        """Add up (r, rows) values within each pool, where rows are pooled."""
        assert self.of_row is not None
        pool = self.of_row[rows]
        where = np.ones(len(pool)), pool, np.arange(len(pool) + 1)
        return values @ csr_array(where, shape=(len(pool), self.count))

    def add(self, sums: Array, piece: HeldOut, values: Array) -> None:
        """Add a piece's (r, m) values to (members, pools) sums."""
        if (members := piece.member)[0] == members[-1]:  # they are in order
            members, values = members[:1], values.sum(axis=0, keepdims=True)
        else:
            members, first = np.unique(members, return_index=True)
            if len(members) < len(values):
                values = np.add.reduceat(values, first)
        where: Rows = piece.rows
        if self.of_row is not None:
            where, pool = np.unique(self.of_row[piece.rows], return_inverse=True)
            values = Pools(len(where), pool).summed(values)
        if members[-1] - members[0] < len(members):  # a slice is several times quicker
            sums[members[0] : members[-1] + 1, where] += values
        else:
            sums[members if isinstance(where, slice) else members[:, None], where] += values

    def zeros(self, members: int, folds: Splits) -> Array:
        """Return (members, pools) sums, laid out so that a piece's are near each other."""
        return np.zeros((members, self.count), order="C" if folds.leaves_one_out else "F")


@dataclass(frozen=True)
class Scores:
    """A procedure's held-out losses on some splits.

    A refit that failed has infinite losses, so that no candidate gains by failing. A procedure
    that the loss can't score has NaN.

    Attributes
    ----------
    by_split : (members, splits) array
        Empty for leave-one-out, whose splits are the rows.
    tally : Tally
    by_row, capped : (members, pools) arrays, or None for resamples
        Over all the copies that these splits test: as they are, and capped.
    over : (members,) array, or None for resamples
        How many were capped.
    by_deviance : (SUMS, members) array, or None for resamples
        The sums of `Caps.add` for the deviance, where that is scored besides the loss.
    """

    by_split: Array
    tally: Tally
    by_row: Any = None
    capped: Any = None
    over: Any = None
    by_deviance: Any = None


def tested_losses(piece: HeldOut, loss: Loss, copies: Array) -> Array:
    """Return a piece's (r, m) losses, with 0 where no copy is tested."""
    losses = piece.values(loss, failed=np.inf)
    if not np.isfinite(losses.sum()):  # a row that is not tested may hold anything
        losses = np.where(copies > 0, nan_as_inf(losses), 0)
    return losses


def score_folds(
    procedure: Procedure,
    loss: Loss,
    folds: Splits,
    some: slice,
    pools: Pools,
    caps: Caps | None = None,
    deviance_caps: Caps | None = None,
) -> Scores:
    """Score a range of folds, and with `caps` their capped losses too."""
    size, multiplicity = procedure.size, folds.multiplicity
    by_split = np.zeros((size, 0 if folds.leaves_one_out else some.stop - some.start))
    by_row, capped, over = pools.zeros(size, folds), pools.zeros(size, folds), np.zeros(size)
    scores = Scores(by_split, Tally.none(size), by_row, capped, over, np.zeros((SUMS, size)))
    if not loss.applies(procedure.likelihood):
        by_split[:] = by_row[:] = capped[:] = np.nan
        return scores
    for piece in cross_validate(procedure, folds, some, scores.tally, loss.is_costly(procedure)):
        losses = tested_losses(piece, loss, piece.copies)
        if by_split.size:
            split = piece.split[:, 0] - some.start
            by_split[piece.member, split] += total(losses, piece.copies)
        weights = piece.copies * multiplicity[piece.split]
        pools.add(by_row, piece, losses * weights)
        if caps is not None:
            limits = caps(piece.member, piece.rows)
            pools.add(capped, piece, np.fmin(losses, limits) * weights)
            if (beyond := losses > limits).any():
                np.add.at(over, piece.member, (beyond * weights).sum(axis=1))
        if deviance_caps is not None:
            losses = tested_losses(piece, deviance_caps.loss, piece.copies)
            deviance_caps.add(scores.by_deviance, piece.member, piece.rows, losses, weights)
    return scores


def score_resamples(procedure: Procedure, loss: Loss, block: Block) -> Scores:
    """Score some bootstrap resamples."""

    def score(procedure: Procedure, block: Block) -> Scores:
        tally = Tally.none(procedure.size)
        sums = held_out_sums(
            procedure, loss, block.train, [block.test], block.row_weight, True, tally
        )
        return Scores(sums[0], tally)

    if (merged := procedure.merged(block)) is not None:
        scores = score(*merged)
        if not (scores.tally.unseen.any() or scores.tally.outside.any()):
            return scores  # otherwise the findings need their rows counted one by one
    return score(procedure, block)


def held_out_sums(
    procedure: Procedure,
    loss: Loss,
    train: Array,
    tests: Sequence[Array],
    row_weight: Array | None = None,
    averaged: bool = False,
    tally: Tally | None = None,
) -> Array:
    """Refit on (B, n) counts, and return the (T, members, B) losses under T (B, n) test weights."""
    sums = np.zeros((len(tests), procedure.size, len(train)))
    if not loss.applies(procedure.likelihood):
        return sums * np.nan
    costly = loss.is_costly(procedure)
    for piece, copies in refit_and_test(procedure, train, tests, tally, costly, averaged):
        losses, cells = piece.values(loss, failed=np.inf), (piece.member, piece.split[:, 0])
        for result, own in zip(sums, copies, strict=True):
            result[cells] += total(losses, own, part(row_weight, piece.rows))
    return nan_as_inf(sums)
