"""From sums of held-out losses, and from the reference model, to the table's columns."""

import numpy as np

from selreport.arrays import Array
from selreport.assessment import criteria
from selreport.procedures.criteria import aic, aicc
from selreport.splits.scheme import Splits


def cv_columns(sums: Array, sizes: Array, multiplicity: Array, repeats: float) -> dict[str, Array]:
    """Return cv, its standard error and the paired differences, from (candidates, folds) sums.

    Parameters
    ----------
    sums : ndarray
        NaN for a candidate that has no fit.
    sizes, multiplicity, repeats
        As `Splits` has them.
    """
    means, rows = sums / sizes, sizes * multiplicity
    folds = max(multiplicity.sum() / repeats, 2)  # repeating the folds adds no information
    cv = criteria.fold_mean(means, rows)
    best = means[np.nan_to_num(cv, nan=np.inf, posinf=np.inf).argmin()]
    differences = np.where(np.isinf(means), np.inf, means - np.where(np.isinf(best), 0, best))
    return {
        "cv": cv,
        "cv_se": criteria.fold_se(means, rows, folds),
        "cv_diff": criteria.delta(cv),
        "cv_diff_se": criteria.fold_se(differences, rows, folds),
    }


def bootstrap_columns(
    sums: Array, resamples: Splits, train_err: Array, no_info_err: Array
) -> dict[str, Array]:
    """Return the bootstrap estimates, from (candidates,) losses summed over all resamples."""
    boot_loo = sums / resamples.total_size
    return {
        "boot_loo": boot_loo,
        "boot_632": criteria.boot_632(train_err, boot_loo),
        "overfit_rate": criteria.overfit_rate(train_err, boot_loo, no_info_err),
        "boot_632plus": criteria.boot_632plus(train_err, boot_loo, no_info_err),
    }


def quasi_columns(
    loglik: Array, k: Array, n: Array | float, dispersion: Array | float
) -> dict[str, Array]:
    """Return QAIC and QAICc, given the log-likelihood of the parent family."""
    return {
        "qaic": aic(loglik / dispersion, k),
        "qaicc": aicc(loglik / dispersion, k, n),
    }
