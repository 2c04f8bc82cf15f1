"""Whether a single row's held-out loss decides the pick."""

from collections.abc import Iterator, Sequence

import numpy as np

from selreport.arrays import Array
from selreport.assessment.estimates import cv_columns
from selreport.assessment.plan import Plan
from selreport.assessment.resampling import held_out_sums
from selreport.assessment.run import Assessment
from selreport.assessment.scheme import Splits
from selreport.selection.rules import CV_RULES, Contest
from selreport.solver.glm import batch_size
from selreport.solver.matrix import pieces

_MOST_SUSPECTS = 3


def decisive_rows(
    plan: Plan, contest: Contest, assessment: Assessment, rule: str, chosen: int
) -> Iterator[tuple[int, int]]:
    """Yield each outlying row without whose loss the rule picks otherwise, and that other pick.

    In a close contest any row can tip the balance, so only gross outliers are tried.
    """
    folds, sums = plan.folds, assessment.fold_sums
    if rule not in CV_RULES or folds is None or sums is None or len(sums) < 2:
        return
    if not (suspects := _outliers(assessment, folds)):
        return
    where, train, tests = _splits_testing(folds, suspects, len(plan.procedures[0].model.counts))
    own = []
    for procedure in plan.procedures:
        own.append(held_out_sums(procedure, plan.loss, train, list(tests)))
        procedure.release()
    for row, test, losses in zip(suspects, tests, np.concatenate(own, axis=1), strict=True):
        rest, sizes = sums.copy(), folds.sizes.copy()
        rest[:, where] -= np.where(np.isfinite(losses), losses, 0)
        sizes[where] -= test.sum(axis=1)
        left = sizes > 0
        columns = cv_columns(rest[:, left], sizes[left], folds.multiplicity[left], folds.repeats)
        other = contest.pick(rule, assessment.columns | columns)
        if other is not None and other != chosen:
            yield row, other


def _outliers(assessment: Assessment, folds: Splits) -> list[int]:
    """Return the rows whose loss is five times the greatest that squared normal errors give."""
    extremes, n = assessment.extremes, folds.sizes @ folds.multiplicity / folds.repeats
    excess = extremes.greatest - extremes.least
    others = (n * (assessment.columns["cv"] - extremes.least) - excess) / (n - 1)
    ratio = np.where(np.isfinite(excess), excess / np.maximum(others, 1e-12 * excess), 0)
    order = np.argsort(-np.nan_to_num(ratio))[: np.count_nonzero(ratio > 10 * np.log(n))]
    return list(dict.fromkeys(extremes.row[order].tolist()))[:_MOST_SUSPECTS]


def _splits_testing(folds: Splits, rows: Sequence[int], n: int) -> tuple[Array, Array, Array]:
    """Return the splits that test any of the rows, their training counts, and each row's tests."""
    one_each = folds.kind == "loo" and len(folds) == n
    where, train, copies = [], [], []
    for piece in (
        [slice(i, i + 1) for i in rows] if one_each else pieces(len(folds), batch_size(n, 1))
    ):
        block = folds.block(piece.start, piece.stop)
        hit = block.test[:, rows].any(axis=1)
        where.append(piece.start + np.flatnonzero(hit))
        train.append(block.train[hit])
        copies.append(block.test[:, rows][hit])
    tested = np.minimum(np.vstack(copies), 1)
    tests = np.zeros((len(rows), len(tested), n), dtype=np.uint8)
    tests[np.arange(len(rows)), :, rows] = tested.T
    return np.concatenate(where), np.vstack(train), tests
