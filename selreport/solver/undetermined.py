"""Directions about which a refit's training rows say nothing."""

import numpy as np

from selreport.arrays import Array
from selreport.solver.basis import Span
from selreport.solver.problem import Problem, times

_EMPTY = 1e-12  # the share of a direction's sum of squares that training rows must hold


def determined_axes(gram: Array, axes: Array) -> tuple[Array, Array]:
    """Split (B, r, q) axes into those that training rows determine and the rest.

    Both parts are padded with zero columns; the second is only as wide as it must be.
    """
    largest = np.einsum("bii->bi", gram).max(axis=1, keepdims=True)
    reduced = axes.transpose(0, 2, 1) @ gram @ axes
    padding = ~axes.any(axis=1)
    np.einsum("bii->bi", reduced)[...] += padding * largest * 2 * gram.shape[1]
    values, vectors = np.linalg.eigh(reduced)
    rotated = axes @ vectors
    real = np.arange(axes.shape[2]) < (~padding).sum(axis=1, keepdims=True)  # padding sorts last
    empty = real & (values <= _EMPTY * largest)
    depth = max(empty.sum(axis=1).max(), 1)
    return rotated * (real & ~empty)[:, None], (rotated * empty[:, None])[..., :depth]


def least_norm(
    problem: Problem, theta: Array, null: Array, counts: Array, gram: Array, span: Span | None
) -> Array:
    """Move theta along (B, r, d) `null` to the least norm on columns standardised by `counts`."""
    basis = problem.basis
    coordinates = basis.coordinates
    size = counts.sum(axis=1, dtype=float, keepdims=True)
    variance = np.einsum("bij,ij->bj", gram @ coordinates, coordinates) / size
    if basis.intercept:
        variance -= (problem.matrix.project(counts.astype(float)) @ coordinates / size) ** 2
    # A constant column is zero once centred, so any weight takes its coefficient to zero.
    spread = np.sqrt(np.where(variance > _EMPTY, variance, 1))
    spread[:, 0] *= not basis.intercept
    usable = np.nan_to_num(theta)[..., None]
    scaled = spread[..., None] * basis.standardised(np.concatenate([usable, null], axis=2), span)
    return theta - times(null, times(np.linalg.pinv(scaled[..., 1:], 1e-12), scaled[..., 0]))
