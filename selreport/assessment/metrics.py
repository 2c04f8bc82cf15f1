"""Measures of a set of predictions that are not a mean of losses over the rows."""

import numpy as np

from selreport.arrays import Array


def auc(y: Array, mu: Array, weights: Array | None = None) -> float:
    """Return the area under the ROC curve: the chance that an event outranks a non-event.

    Parameters
    ----------
    y : (n,) array
        Zeros and ones, or the proportion of events in each row.
    mu : (n,) array
        Predictions, or anything that rises with them. A tie counts one half.
    weights : (n,) array, optional
        The trials that each row stands for.

    Returns
    -------
    float
        NaN without both outcomes, or where a prediction is missing.
    """
    y = np.asarray(y, dtype=float)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
    levels, level = np.unique(mu, return_inverse=True)
    events = np.bincount(level, weights * y, len(levels))
    others = np.bincount(level, weights * (1 - y), len(levels))
    pairs = events.sum() * others.sum()
    if not pairs > 0 or np.isnan(levels[-1]):
        return float("nan")
    return float(events @ (np.cumsum(others) - others / 2) / pairs)
