"""Whether a single row's held-out loss decides the pick, or would have but for the cap."""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Array, nan_as_inf, pieces
from selreport.assessment.estimates import cv_columns
from selreport.assessment.in_sample import in_sample
from selreport.assessment.plan import Plan
from selreport.assessment.rules import CV_RULES, Contest
from selreport.assessment.run import Assessment
from selreport.data.columns import row_name
from selreport.data.sample import Sample
from selreport.findings import Finding
from selreport.splits.scheme import Splits

_MOST_SUSPECTS = 3
_FAR_AHEAD = 10  # in BIC
_WILD = 2  # times the loss of all other rows, where each costs about one unit


def decisive_rows(
    plan: Plan, contest: Contest, assessment: Assessment, rule: str, chosen: int, sample: Sample
) -> Iterator[Finding]:
    """Name each outlying row without whose loss the rule picks otherwise.

    In a close contest any row can tip the balance, so only gross outliers are tried.
    """
    folds, sums = plan.folds, assessment.fold_sums
    if rule not in CV_RULES or folds is None or len(sums) < 2 or plan.pools.of_row is not None:
        return
    tested, forms = folds.times_tested, plan.forms
    for row in _outliers(assessment, tested, tested.sum() / folds.repeats):
        # One copy goes from each split that tests the row, at the row's mean loss.
        loss, copies = assessment.row_losses[:, [row]] / tested[row], _testing(folds, row)
        rest, sizes = (
            sums - np.where(np.isfinite(loss), loss, 0) * copies,
            plan.fold_sizes[0] - copies,
        )
        left = sizes > 0
        columns = cv_columns(rest[:, left], sizes[left], folds.multiplicity[left], folds.repeats)
        if rule == "cv_score":
            # The score moves as the mean of its own, capped, losses does, and hides less.
            capped = assessment.columns["cv_capped"]
            own = assessment.capped_losses[:, row] / tested[row]
            shift = (capped - own) / (tested.sum() / folds.repeats - 1)
            shift = np.nan_to_num(shift, posinf=0, neginf=0)
            tamer = assessment.columns | {"cv": columns["cv"] - shift}
            columns["cv_score"] = plan.score(capped, tamer, forms) + shift
        other, subject = contest.pick(rule, assessment.columns | columns), "The held-out loss of"
        verdict = "the rule picks"
        if other in (None, chosen) and contest.comparable:
            other, subject = _bent_by(plan, row, chosen, assessment.columns["bic"]), "The pull of"
            verdict = "BIC is far better for"
        if other is not None and other != chosen:
            message, by_position = (
                f"{subject} {row_name(index, sample.rows[row])} alone decides the choice: without "
                f"it {verdict} {plan.names[other]}. Check that row for an error."
                for index in (sample.full_index, None)
            )
            yield Finding("decisive_row", "serious", plan.names[chosen], message, by_position)


def _bent_by(plan: Plan, row: int, chosen: int, bic: Array) -> int | None:
    """Return any candidate that is far ahead of the choice in BIC only once a row is deleted."""
    counts = plan.procedures[0].model.counts.copy()
    counts[row] -= 1
    fits = (procedure.fit(counts[None]).with_dispersion() for procedure in plan.procedures)
    without = nan_as_inf(np.concatenate([in_sample(x, (), plan.loss)["bic"] for x in fits]))
    best = int(without.argmin())
    lead = without[chosen] - without[best] - max(bic[chosen] - bic[best], 0)
    return best if _FAR_AHEAD < lead < np.inf else None


def wild_predictions(
    plan: Plan, assessment: Assessment, rule: str, chosen: int, sample: Sample
) -> Iterator[Finding]:
    """Say so where the score hid losses of the chosen model that outweigh all its others."""
    if rule != "cv_score":
        return
    columns, size = assessment.columns, plan.fold_sizes[0] @ plan.fold_sizes[1]
    plain, capped = assessment.row_losses[chosen], assessment.capped_losses[chosen]
    counted = np.fmin(columns["cv_capped"], columns["cv_score"])  # the lesser, under the ceiling
    plain = np.where(np.isfinite(plain), plain, np.nan_to_num(capped, posinf=0))
    hidden, unit = plain.sum() / size - counted, plan.cv_score.unit(counted, columns["pearson"])
    if not hidden[chosen] > _WILD * unit[chosen] > 0:
        return
    row = sample.rows[plain.argmax()]
    message, by_position = (
        f"Fitted without {row_name(index, row) if plan.pools.of_row is None else 'some row'}, it "
        "predicts that row so wildly that such rows outweigh all others in its "
        "cross-validated error. The rule lets no single row decide, but new rows as unusual will "
        "be predicted as badly. Check the row for an error, take logs of skewed predictors, or "
        "put a natural spline, ns(x, 3), in place of a polynomial."
        for index in (sample.full_index, None)
    )
    yield Finding("wild_prediction", "serious", plan.names[chosen], message, by_position)


def _outliers(assessment: Assessment, tested: Array, n: float) -> list[int]:
    """Return the rows whose loss is five times the greatest that squared normal errors give."""
    losses = assessment.row_losses if (tested == 1).all() else assessment.row_losses / tested
    least, greatest = np.fmin.reduce(losses, axis=1), np.fmax.reduce(losses, axis=1)
    excess = greatest - least
    others = (n * (assessment.columns["cv"] - least) - excess) / (n - 1)
    ratio = np.where(np.isfinite(excess), excess / np.maximum(others, 1e-12 * excess), 0)
    order = np.argsort(-np.nan_to_num(ratio))[: np.count_nonzero(ratio > 10 * np.log(n))]
    rows = (losses[order] == greatest[order, None]).argmax(axis=1)
    return list(dict.fromkeys(rows.tolist()))[:_MOST_SUSPECTS]


def _testing(folds: Splits, row: int) -> Array:
    """Mark the splits that test a row."""
    if folds.leaves_one_out:
        return np.arange(len(folds)) == row
    blocks = (folds.block(some.start, some.stop) for some in pieces(len(folds), 16))
    return np.concatenate([block.test[:, row] > 0 for block in blocks])
