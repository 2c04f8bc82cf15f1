"""The textbook formulas, on arrays with a value per candidate.

AIC, AICc and BIC are in `procedures.criteria`, as searches need them too.
"""

from typing import Any

import numpy as np

from selreport.arrays import Array

_ROUNDING = 1e-9  # of a mean loss


def description_length(bic: Array) -> Array:
    """Return the length of a two-part code for the responses, in bits."""
    return bic / (2 * np.log(2))


def mallows_cp(squared_error: Array, covariance: Array, n: Any) -> Array:
    """Mallows' Cp, from the sums over rows of (y - mu)^2 and of leverage times variance."""
    return squared_error / n + 2 * covariance / n


def delta(criterion: Array) -> Array:
    """Return each candidate's distance from the least."""
    least = np.min(criterion, initial=np.inf, where=np.isfinite(criterion))
    return criterion - least if np.isfinite(least) else criterion


def akaike_weights(criterion: Array) -> Array:
    """Return exp(-delta / 2), normalised."""
    likelihood = np.exp(-delta(criterion) / 2)
    return likelihood / np.nansum(likelihood)


def fold_mean(means: Array, sizes: Array) -> Array:
    """Return the mean over rows, from (candidates, folds) mean losses."""
    return means @ sizes / sizes.sum()


def fold_se(means: Array, sizes: Array, folds: float) -> Array:
    """Return the standard error of `fold_mean`, given the number of folds in one partition."""
    centre = fold_mean(means, sizes)
    variance = fold_mean((means - centre[..., None]) ** 2, sizes)
    return np.where(np.isinf(centre), np.inf, np.sqrt(variance / (folds - 1)))


def boot_632(train_err: Array, boot_loo: Array) -> Array:
    """Efron's .632 estimate."""
    return 0.368 * train_err + 0.632 * boot_loo


def overfit_rate(train_err: Array, boot_loo: Array, no_info_err: Array) -> Array:
    """Return the relative overfitting rate, from 0 to 1."""
    capped = np.minimum(boot_loo, no_info_err)
    rate = np.where(capped == no_info_err, 1, (capped - train_err) / (no_info_err - train_err))
    # A model that predicts a constant has no_info_err = train_err, but for rounding.
    return np.where(capped <= train_err + _ROUNDING * np.abs(train_err), 0, rate)


def boot_632plus(train_err: Array, boot_loo: Array, no_info_err: Array) -> Array:
    """Efron and Tibshirani's .632+ estimate."""
    rate = overfit_rate(train_err, boot_loo, no_info_err)
    excess = np.minimum(boot_loo, no_info_err) - train_err
    return boot_632(train_err, boot_loo) + excess * 0.368 * 0.632 * rate / (1 - 0.368 * rate)
