"""The criteria of a likelihood, which searches minimise and the table reports."""

from typing import Any

import numpy as np

from selreport.arrays import Array


def aic(loglik: Array, k: Array) -> Array:
    """Akaike's criterion; Takeuchi's, where k is tr(J^-1 K)."""
    return -2 * loglik + 2 * k


def aicc(loglik: Array, k: Array, n: Any) -> Array:
    """Akaike's criterion corrected for small samples; infinite where n <= k + 1."""
    return aic(loglik, k) + 2 * k * (k + 1) / np.maximum(n - k - 1, 0)


def bic(loglik: Array, k: Array, n: Any) -> Array:
    """Schwarz's criterion."""
    return -2 * loglik + k * np.log(n)
