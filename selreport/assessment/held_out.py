"""The one loop that refits a procedure and predicts the rows that it left out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import ALL, Array, Rows, pieces
from selreport.assessment.processes import SECOND
from selreport.families.predictive import Predictive
from selreport.procedures.procedure import Fitted, LeftOut, Procedure, Tally
from selreport.splits.scheme import Splits

TASK = SECOND / 5  # the cost of a task that is short enough to share out evenly
FEWEST_REFITS = 5  # in a task, as they share each pass over the design


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The predictions of r fits for m rows, of which each fit is tested on some.

    Attributes
    ----------
    member : (r,) array
    split : (r, 1) array, or (1, m) where each row has a refit of its own
    rows : slice or (m,) array
    copies : (r, m) or (1, m) array
        How many copies of each row are tested.
    predictive : Predictive or None
        None for fits that failed.
    """

    member: Array
    split: Array
    rows: Rows
    copies: Array
    predictive: Predictive | None

    def values(self, measure: Callable[[Predictive], Array], failed: float = np.nan) -> Array:
        """Return an (r, m) measure of the predictions."""
        if self.predictive is None:
            return np.full((len(self.member), self.copies.shape[1]), failed)
        return measure(self.predictive)

    def cells(self, n: int) -> tuple[tuple[Array, Array], Array, Array, Array]:
        """Return where tested rows are among `values`, and the member, split and row of each."""
        shape = len(self.member), self.copies.shape[1]
        where = fit, place = np.broadcast_to(self.copies, shape).nonzero()
        row = np.arange(n)[self.rows][place]
        return (fit, place), self.member[fit], np.broadcast_to(self.split, shape)[where], row


def predictions(
    fitted: Fitted, test: Array, tally: Tally | None = None, costly: bool = False
) -> Iterator[HeldOut]:
    """Yield predictions that cover each fit's row of the (B, n) test weights, a piece at a time.

    Any `tally` is added to. `costly` is as in `Fitted.schedule`.
    """
    for some, tiles in fitted.schedule(test, costly):
        batch = fitted if len(some) == len(fitted) else fitted[some]
        if tally is not None:
            batch.count(tally, test)
        for rows in tiles:
            predictive, copies = batch.predict(rows), _copies(test, batch.split, rows)
            if tally is not None and (outside := predictive.ruled_out()) is not None:
                np.add.at(tally.outside, batch.member, (outside & (copies > 0)).sum(axis=1))
            yield HeldOut(batch.member, batch.split[:, None], rows, copies, predictive)
    for fit in np.flatnonzero(~fitted.usable).tolist():
        member, split = fitted.member[[fit]], fitted.split[[fit]]
        if tally is not None:
            tally.failed[member] += 1
        rows = np.flatnonzero(test[split[0]])
        yield HeldOut(member, split[:, None], rows, _copies(test, split, rows), None)


def refit_and_test(
    procedure: Procedure,
    train: Array,
    tests: Sequence[Array],
    tally: Tally | None = None,
    costly: bool = False,
    averaged: bool = False,
) -> Iterator[tuple[HeldOut, list[Array]]]:
    """Refit on (B, n) counts; yield predictions, with their copies in each of some test sets."""
    tested = tests[0] if len(tests) == 1 else np.any(tests, axis=0)
    for piece in predictions(procedure.fit(train, averaged), tested, tally, costly):
        at = piece.split[:, 0], piece.rows
        yield piece, [piece.copies if test is tested else _copies(test, *at) for test in tests]


def _copies(test: Array, split: Array, rows: Rows) -> Array:
    """Return the test weights of some fits' rows; rows given by position share one split."""
    return test[split, rows] if isinstance(rows, slice) else test[split[:1], rows][None]


def ranges(
    procedure: Procedure, splits: Splits, cost: float, has_shortcut: bool = True
) -> Iterator[slice]:
    """Return ranges of splits that are worth a task each, given the cost of one refit.

    They do not depend on the workers, as a refit's rounding depends on its batch. Leave-one-out
    stays whole if it `has_shortcut`.
    """
    if splits.leaves_one_out and has_shortcut:
        return pieces(len(splits), len(splits))
    return pieces(len(splits), min(procedure.batch, max(TASK / cost, FEWEST_REFITS)))


def cross_validate(
    procedure: Procedure,
    splits: Splits,
    some: slice = ALL,
    tally: Tally | None = None,
    costly: bool = False,
) -> Iterator[HeldOut]:
    """Refit the procedure on some of the splits, and yield its predictions for their test rows."""
    todo = np.arange(len(splits))[some]
    every_row = splits.leaves_one_out and len(todo) == len(splits)
    if every_row and (shortcuts := procedure.leave_one_out()) is not None:
        for left_out in shortcuts:
            yield from _completed(left_out, splits, procedure.batch, tally, costly)
        return
    for piece in pieces(len(todo), procedure.batch):
        block = splits.take(todo[piece])
        for part in predictions(procedure.fit(block.train), block.test, tally, costly):
            yield replace(part, split=todo[piece][part.split])


def _completed(
    left_out: LeftOut, splits: Splits, batch: int, tally: Tally | None, costly: bool
) -> Iterator[HeldOut]:
    """Yield the leave-one-out predictions that hold, and refit each member for its other rows."""
    member, holds = left_out.member, left_out.holds
    if tally is not None:
        tally.separated[member] += (left_out.separated & holds).sum(axis=1)
    if holds.any():
        yield HeldOut(member, np.arange(len(splits))[None], ALL, 1 * holds, left_out.predictive)
    todo = np.flatnonzero(~holds.all(axis=0))
    for piece in pieces(len(todo), batch):
        block, (fit, split) = splits.take(todo[piece]), np.nonzero(~holds[:, todo[piece]])
        fitted = left_out.refit(block.train, member[fit], split)
        for part in predictions(fitted, block.test, tally, costly):
            yield replace(part, split=todo[piece][part.split])


def held_out_means(procedure: Procedure, splits: Splits, n: int) -> Array:
    """Return each member's (members, n) held-out means, NaN for a row never tested.

    A row that is tested several times gets the average. For categories they are the (levels,
    members, n) probabilities.
    """
    levels = procedure.likelihood.levels if procedure.likelihood else ()
    sums, times = np.zeros((procedure.size, n, len(levels) or 1)), np.zeros((procedure.size, n, 1))
    for part in cross_validate(procedure, splits):
        if part.predictive is not None:
            where, member, _, row = part.cells(n)
            means = np.moveaxis(part.predictive.expected, 0, -1)
            copies = np.broadcast_to(part.copies, means.shape[:2])[where][:, None]
            np.add.at(sums, (member, row), means[where] * copies)
            np.add.at(times, (member, row), copies)
    return np.moveaxis(sums / times, -1, 0) if levels else (sums / times)[..., 0]
