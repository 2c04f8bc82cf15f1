"""Inverses of batches of information matrices, within subspaces."""

from collections.abc import Callable
from itertools import compress
from typing import cast

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dpotri

from selreport.arrays import Array

SINGULAR = 1e10  # the condition number from which rows leave a direction undetermined
_BATCHED_UP_TO = 128  # columns; wider matrices are quicker to invert one by one
_ELIMINATED_UP_TO = 16  # columns, for which all pivots at once beat a Cholesky factor for each
_UPPER_IN_PLACE = 0, 1, 1  # lower, overwrite_a and overwrite_b; by name they double a small call
_SCHUR_FROM = 24  # columns, from which it pays to look for a diagonal block


def invert(
    squares: Array,
    axes: Array | None = None,
    ridge: Array | float = 1e-16,
    pinned: Array | None = None,
) -> tuple[Array, Array]:
    """Invert symmetric matrices within the subspaces that `axes` span.

    Parameters
    ----------
    squares : (B, r, r) array
    axes : (B, r, q) array, optional
        Orthonormal or zero columns.
    ridge : float or (B, 1) array
        Added to the diagonal, relative to its largest entry.
    pinned : (B, q) array of bool, optional
        Coordinates to hold at zero, which make a singular matrix's solutions unique.

    Returns
    -------
    inverses : (B, r, r) array
    condition : (B,) array
        A lower bound on the condition number that is near it; infinite where the matrix is seen
        not to be positive definite.
    """
    if axes is not None and axes.shape[2] >= _SCHUR_FROM and not np.any(pinned):
        plain = np.abs(axes).sum(axis=1) == 1  # the axes that are coordinates
        cut = np.flatnonzero((np.abs(axes @ plain[..., None]) != 1).any(axis=(0, 2)))
        if len(cut) < axes.shape[2] / 2:
            return _by_projection(squares, axes[:, cut], cut, ridge)
    squares, largest = within(squares, axes)
    np.einsum("bii->bi", squares)[...] += largest * (ridge if pinned is None else ridge + pinned)
    inverses = _inverses(squares)
    diagonal = inverses.diagonal(0, 1, 2)
    positive = diagonal.min(axis=1, initial=1) > 0
    condition = np.where(positive, diagonal.sum(axis=1) * largest[:, 0], np.inf)
    return inverses if axes is None else axes @ inverses @ axes.transpose(0, 2, 1), condition


def solve(squares: Array, vectors: Array) -> Array:
    """Solve (B, r, r) systems for (B, r) vectors; a singular one gives NaN."""
    return or_nan(np.linalg.solve, squares, vectors[..., None])[..., 0]


def solve_definite(
    squares: Array, vectors: Array, axes: Array | None, ridge: Array | float, pinned: Array
) -> Array:
    """Solve systems as `invert` takes them, with NaN for any that is not positive definite."""
    squares, largest = within(squares, axes)
    np.einsum("bii->bi", squares)[...] += largest * (ridge + pinned)
    found = (vectors if axes is None else (vectors[:, None] @ axes)[:, 0]).astype(float, "C")
    # NumPy's batched routines take longer, and one refusal loses them the whole batch.
    each = zip(squares.swapaxes(1, 2), found, strict=True)
    for square, own in compress(each, cast(Array, found.any(axis=1)).tolist()):
        if dposv(square, own, *_UPPER_IN_PLACE)[2]:
            own[:] = np.nan
    return found if axes is None else (axes @ found[..., None])[..., 0]


def is_definite(squares: Array, axes: Array | None, pinned: Array | None = None) -> Array:
    """Return which matrices are positive definite in their subspaces, as `invert` takes them."""
    squares, largest = within(squares, axes)
    if pinned is not None:
        squares *= ~(pinned[:, None] | pinned[..., None])
        np.einsum("bii->bi", squares)[...] += largest * pinned
    if squares.shape[1] > min(len(squares), _ELIMINATED_UP_TO):
        return np.isfinite(or_nan(np.linalg.cholesky, squares).sum(axis=(1, 2)))
    left = np.ascontiguousarray(squares.transpose(1, 2, 0))
    with np.errstate(all="ignore"):
        for j in range(len(left) - 1):
            left[j + 1 :, j + 1 :] -= left[j + 1 :, j, None] * (left[j + 1 :, j] / left[j, j])
    pivots = np.einsum("iib->ib", left)
    return ((pivots > 0) & (pivots < np.inf)).all(axis=0)


def or_nan(routine: Callable[..., Array], squares: Array, *targets: Array) -> Array:
    """Apply NumPy's inv, solve or cholesky to a batch, with NaN for each matrix that it refuses."""
    try:
        return routine(squares, *targets)
    except np.linalg.LinAlgError:  # one refusal loses the whole batch
        if squares.ndim == 2:
            return np.full((squares, *targets)[-1].shape, np.nan)
    each = (np.broadcast_to(x, (len(squares), *x.shape[1:])) for x in (squares, *targets))
    return np.array([or_nan(routine, *one) for one in zip(*each, strict=True)])


def within(squares: Array, axes: Array | None) -> tuple[Array, Array]:
    """Return new matrices in the coordinates of `axes`, and their (B, 1) largest diagonals.

    A zero axis gets that value on the diagonal, so that it makes nothing singular.
    """
    squares = squares.copy() if axes is None else axes.transpose(0, 2, 1) @ squares @ axes
    diagonal = np.einsum("bii->bi", squares)
    largest = diagonal.max(axis=1, initial=1e-300, keepdims=True)
    if axes is not None:
        diagonal += largest * (np.einsum("bij,bij->bj", axes, axes) == 0)
    return squares, largest


def _by_projection(
    squares: Array, axes: Array, cut: Array, ridge: Array | float
) -> tuple[Array, Array]:
    """Do as `invert`, given the axes' rows in the few coordinates that they don't hold whole.

    The others, such as a large factor's levels, need no rotation.
    """
    projector = axes @ axes.transpose(0, 2, 1)

    def project(squares: Array) -> Array:
        rows = projector @ squares[:, cut]
        rows[..., cut] = rows[..., cut] @ projector
        squares[:, cut], squares[..., cut] = rows, rows.transpose(0, 2, 1)
        return squares

    squares = project(squares.copy())
    largest = squares.diagonal(0, 1, 2).max(axis=1)[:, None, None]
    squares[:, cut[:, None], cut] += largest * (np.eye(len(cut)) - projector)
    inverses, condition = invert(squares, None, ridge)
    return project(inverses), condition


def _inverses(squares: Array) -> Array:
    """Invert each matrix, perhaps in place; a singular one gives NaN."""
    width = squares.shape[1]
    if width >= _SCHUR_FROM and (lone := diagonal_block(squares)).sum() >= width / 2:
        return _by_schur_complement(squares, lone)
    if width > _BATCHED_UP_TO:
        for square in squares:
            triangle, failed = dpotrf(square.T, overwrite_a=True)
            upper = np.nan * square if failed else dpotri(triangle, overwrite_c=True)[0]
            square[:] = upper + np.triu(upper, 1).T
        return squares
    return or_nan(np.linalg.inv, squares)


def diagonal_block(squares: Array) -> Array:
    """Mark columns whose block is diagonal in every matrix, as a large factor's is."""
    if np.count_nonzero(squares[:1]) > squares[:1].size * 3 / 4:
        return np.zeros(squares.shape[1], dtype=bool)
    filled = cast(Array, squares.any(axis=0))
    lengths = filled.sum(axis=1)
    lone = lengths <= np.median(lengths) * 1.5
    return lone & (filled[:, lone].sum(axis=1) == 1)


def _by_schur_complement(squares: Array, lone: Array) -> Array:
    """Invert in place, eliminating a diagonal block."""
    rest, diagonal = np.flatnonzero(~lone), np.einsum("bii->bi", squares)
    border, reciprocal = squares[:, rest], np.where(lone, 1 / diagonal, 0)
    slope = border * reciprocal[:, None]
    complement = border[..., rest] - slope @ border.transpose(0, 2, 1)
    slope[:, np.arange(len(rest)), rest] = -1
    np.matmul(slope.transpose(0, 2, 1) @ _inverses(complement), slope, out=squares)
    diagonal += reciprocal
    return squares
