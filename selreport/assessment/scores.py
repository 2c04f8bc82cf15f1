"""Held-out losses, summed by split and by row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from selreport.arrays import Array, part, total
from selreport.assessment.held_out import HeldOut, copies_of, cross_validate, predictions
from selreport.assessment.losses import Loss
from selreport.procedures.procedure import Procedure, Tally
from selreport.splits.scheme import Block, Splits

MAX_ROW_LOSSES = 2**25  # candidates times rows, beyond which rows are pooled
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

    def add(self, sums: Array, piece: HeldOut, values: Array) -> None:
        """Add a piece's (r, m) values to (members, pools) sums."""
        members, first = np.unique(piece.member, return_index=True)
        if len(members) < len(values):
            values = np.add.reduceat(values, first)
        if self.of_row is not None:
            pool = self.of_row[piece.rows]
            where = np.ones(len(pool)), pool, np.arange(len(pool) + 1)
            sums[members] += values @ csr_array(where, shape=(len(pool), self.count))
        else:
            index: Any = members if isinstance(piece.rows, slice) else members[:, None]
            sums[index, piece.rows] += values


@dataclass(frozen=True)
class Scores:
    """A procedure's held-out losses on some splits.

    A refit that failed has infinite losses, so that no candidate gains by failing. A procedure
    that the loss can't score has NaN.

    Attributes
    ----------
    by_split : (members, splits) array
    by_row : (members, pools) array, or None for resamples
        Over all the copies that these splits test.
    tally : Tally
    """

    by_split: Array
    by_row: Array | None
    tally: Tally


def score_folds(
    procedure: Procedure, loss: Loss, folds: Splits, some: slice, pools: Pools
) -> Scores:
    """Score a range of folds."""
    by_split = np.zeros((procedure.size, some.stop - some.start))
    tally, multiplicity = Tally.none(procedure.size), folds.multiplicity
    splits_are_rows = (
        folds.leaves_one_out
        and by_split.shape[1] == len(folds) == pools.count
        and (multiplicity == 1).all()
    )
    by_row = by_split if splits_are_rows else np.zeros((procedure.size, pools.count))
    if not loss.applies(procedure.likelihood):
        return Scores(by_split * np.nan, by_row * np.nan, tally)
    for piece in cross_validate(procedure, folds, some, tally, loss.is_costly(procedure)):
        losses = piece.values(loss, failed=np.inf) * piece.copies
        if np.isnan(losses.sum()):  # a row that is not tested may hold anything
            losses = np.where(piece.copies > 0, np.where(np.isnan(losses), np.inf, losses), 0)
        if piece.split.shape[1] > 1:
            by_split[piece.member] += losses
        else:
            by_split[piece.member, piece.split[:, 0] - some.start] += losses.sum(axis=1)
        if not splits_are_rows:
            pools.add(by_row, piece, losses * multiplicity[piece.split])
    return Scores(by_split, by_row, tally)


def score_resamples(procedure: Procedure, loss: Loss, block: Block) -> Scores:
    """Score some bootstrap resamples."""

    def score(procedure: Procedure, block: Block) -> Scores:
        tally = Tally.none(procedure.size)
        sums = held_out_sums(
            procedure, loss, block.train, [block.test], block.row_weight, True, tally
        )
        return Scores(sums[0], None, tally)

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
    tested = tests[0] if len(tests) == 1 else np.any(tests, axis=0)
    fitted = procedure.fit(train, averaged)
    for piece in predictions(fitted, tested, tally, loss.is_costly(procedure)):
        losses, split = piece.values(loss, failed=np.inf), piece.split[:, 0]
        for result, test in zip(sums, tests, strict=True):
            copies = piece.copies if test is tested else copies_of(test, split, piece.rows)
            result[piece.member, split] += total(losses, copies, part(row_weight, piece.rows))
    return np.where(np.isnan(sums), np.inf, sums)
