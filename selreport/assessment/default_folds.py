"""The folds of cv="auto": those that leave the least to the seed, for about the same time."""

from collections.abc import Sequence

from selreport.data.sample import Sample
from selreport.procedures.regression import Regression

FOLDS = 10
_MOST_REPEATS = 10
_ROWS_TESTED = 10_000  # over all repeats, by when the luck of the partitions has averaged out
_SPARE_REFITS = 100  # what leave-one-out may cost beyond the folds: half the default bootstrap
_INSTANT = 3e7  # in a procedure's units of cost; about half a second


def default_folds(procedures: Sequence[Regression], sample: Sample) -> tuple[int | str, int]:
    """Return the `cv` and the `repeats` to use: leave-one-out wherever that is affordable."""
    repeats = min(max(_ROWS_TESTED // sample.n, 1), _MOST_REPEATS)
    if sample.groups is not None:
        affordable = sample.groups.max() + 1 <= FOLDS * repeats
    elif any(each.searches or each.alphas is not None for each in procedures):
        # One row seldom changes what a search finds, so leaving it out would not show the risk.
        affordable = sample.n <= FOLDS
    else:
        cost = sum(each.cost * each.leave_one_out_refits() for each in procedures)
        budget = sum(each.cost for each in procedures) * (FOLDS * repeats + _SPARE_REFITS)
        affordable = cost <= max(budget, _INSTANT)
    return ("loo", 1) if affordable else (FOLDS, repeats)
