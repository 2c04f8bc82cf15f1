"""Directions about which a refit's training rows say nothing."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from selreport.arrays import Array, part
from selreport.solver.basis import FAINT, Span
from selreport.solver.inverse import SINGULAR, invert, within
from selreport.solver.problem import Problem, times

_EMPTY = 1e-12  # the share of a direction's sum of squares that training rows must hold


def pin_where_needed(gram: Array, axes: Array | None) -> tuple[Array, Array, Array, Array]:
    """Do as `pin_undetermined`, but give `null` for the singular fits alone, and their places."""
    inverse, condition = invert(gram, axes)
    pinned = np.zeros((len(gram), (gram if axes is None else axes).shape[2]), dtype=bool)
    null = np.empty(0)
    if len(some := np.flatnonzero(~(condition < SINGULAR))):
        pinned[some], inverse[some], null = pin_undetermined(gram[some], part(axes, some))
    return pinned, inverse, null, some


def pin_undetermined(gram: Array, axes: Array | None) -> tuple[Array, Array, Array]:
    """Find coordinates that, held at zero, leave a unique solution.

    Parameters
    ----------
    gram : (B, r, r) array
        Z'Z over the training rows.
    axes : (B, r, q) array or None

    Returns
    -------
    pinned : (B, q) array of bool
    inverse : (B, r, r) array
        Of `gram`, with those coordinates pinned.
    null : (B, r, d) array
        Unit vectors that span what the rows leave undetermined, padded with zeros.
    """
    squares, largest = within(gram, axes)
    pinned = np.zeros(squares.shape[:2], dtype=bool)
    tolerance = max(_EMPTY, 1e-14 * squares.shape[1])
    for pins, square, scale in zip(pinned, squares, largest[:, 0], strict=True):
        _, order, rank, _ = dpstrf(square.T, tolerance * scale, overwrite_a=True)
        pins[order[rank:] - 1] = True
    inverse = invert(gram, axes, pinned=pinned)[0]
    first = np.argsort(~pinned, axis=1, kind="stable")[:, None, : max(pinned.sum(axis=1).max(), 1)]
    null = np.take_along_axis(inverse if axes is None else inverse @ axes, first, axis=2)
    length = np.linalg.norm(null, axis=1, keepdims=True)
    padding = ~np.take_along_axis(pinned[:, None], first, axis=2)
    return pinned, inverse, null / np.where(padding, np.inf, length)


def hold_faintly(along: Array, counts: Array) -> Array:
    """Mark the fits whose training rows do vary, in (B, n) `along`, on a direction that was pinned.

    A held-out row far beyond the others can hold so much of a direction that the Gram matrix loses
    the rest. The least norm would then hide how wildly the true refit predicts that row.
    """
    along, trained = np.broadcast_to(along, counts.shape), counts > 0
    spread = along.max(1, where=trained, initial=-np.inf) - along.min(
        1, where=trained, initial=np.inf
    )
    return np.asarray(spread > FAINT)


def least_norm(
    problem: Problem, theta: Array, null: Array, counts: Array, gram: Array, span: Span | None
) -> Array:
    """Move theta along (B, r, d) `null` to the least norm on columns standardised by `counts`."""
    basis, (theta, null) = problem.basis, _level_blind_rows(problem, theta, null, counts)
    variance, free = np.zeros((2, len(counts), len(basis.scale)))
    for columns, at, weights, intercept in problem.designs(counts.astype(float)):
        own, size = basis.coordinates[at], weights.sum(axis=1, keepdims=True)
        empty, size = size[:, 0] == 0, np.where(size > 0, size, 1)
        variance += np.einsum("bij,ij->bj", gram[:, at, at] @ own, own) / size
        if intercept is not None:
            variance -= (columns.project(weights) @ own / size) ** 2
            free[:, intercept] = ~empty
    # A constant column is zero once centred, so any weight takes its coefficient to zero.
    spread = np.sqrt(np.where(variance > _EMPTY, variance, 1)) * (1 - free)
    usable = np.nan_to_num(theta)[..., None]
    scaled = spread[..., None] * basis.standardised(np.concatenate([usable, null], axis=2), span)
    return theta - times(null, times(np.linalg.pinv(scaled[..., 1:], 1e-12), scaled[..., 0]))


def _level_blind_rows(
    problem: Problem, theta: Array, null: Array, counts: Array
) -> tuple[Array, Array]:
    """Bring the training rows that a hurdle's part is blind to near the others' mean predictor.

    Unlike the least norm, that doesn't depend on a factor's coding. Also returns the directions
    that are still free.
    """
    counts = counts.astype(float)
    for columns, at, seen, _ in problem.designs(counts):
        if columns.width == 1 or not (blind := counts - seen).any():
            continue
        mean = columns.project(seen) / seen.sum(axis=1, keepdims=True).clip(1)
        cross = (columns.project(blind) - mean * blind.sum(axis=1, keepdims=True) / 2)[..., None]
        cross = cross * mean[:, None]
        pull = null[:, at].swapaxes(1, 2) @ (
            columns.stored.gram(blind) - cross - cross.swapaxes(1, 2)
        )
        values, axes = np.linalg.eigh(pull @ null[:, at])
        free = values < _EMPTY * counts.sum(axis=1, keepdims=True)
        along = times(axes.swapaxes(1, 2), times(pull, np.nan_to_num(theta[:, at])))
        theta = theta - times(null @ axes, np.where(free, 0, along / np.where(free, 1, values)))
        null = null @ axes * free[:, None]
    return theta, null
