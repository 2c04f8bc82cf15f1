"""A well-conditioned basis for a design's columns, and the way back to its coefficients.

Fits are solved for theta in X beta = Z theta, where Z has orthogonal columns. So nothing depends
on a predictor's units, and Z owes nothing to the response.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dtrtri

from selreport.arrays import Array, pieces
from selreport.solver.matrix import LEAST_ROWS, TILE, DenseMatrix, Matrix

ALIASED = 1e-10  # the share of a column that the earlier ones must leave unexplained
FAINT = 1e-11  # of a direction's length: rows that hold less hold only rounding, of under 1e-13
_WELL_APART = 1e-2  # the same share, to trust a Gram matrix, which squares the conditioning
_ROUNDING = 100 * np.finfo(float).eps


@dataclass(frozen=True)
class Span:
    """For each of B fits, the subspace of theta that some of the columns span.

    Attributes
    ----------
    axes : (B, r, q) array
        Orthonormal columns, zero where `live` is false.
    columns : (B, q) array
        The design column behind each axis.
    live : (B, q) array
        False for padding, and for a column aliased with earlier ones.
    """

    axes: Array
    columns: Array
    live: Array

    def __getitem__(self, fits: Any) -> "Span":
        return Span(self.axes[fits], self.columns[fits], self.live[fits])


@dataclass(frozen=True)
class Basis:
    """The factorisation (X - centre) / scale = Z @ coordinates.

    Attributes
    ----------
    centre, scale : (p,) arrays
    coordinates : (r, p) array
        Upper triangular in the columns `kept`, unless a sparse design has aliased ones.
    kept : (r,) array
        The columns that are not aliased with earlier ones.
    tolerance : (p,) array
        The unexplained share below which a column is aliased.
    intercept : bool
        Whether the first column is the intercept.
    """

    centre: Array
    scale: Array
    coordinates: Array
    kept: Array
    tolerance: Array
    intercept: bool

    def span(self, masks: Array) -> Span:
        """Return the subspaces for a (B, p) array of column masks."""
        columns = np.argsort(~masks, axis=1, kind="stable")[:, : max(masks.sum(axis=1).max(), 1)]
        vectors = self.coordinates.T[columns] * np.take_along_axis(masks, columns, 1)[..., None]
        axes, live = _orthonormalise(vectors, self.tolerance[columns])
        return Span(axes.transpose(0, 2, 1), columns, live)

    def standardised(self, theta: Array, span: Span | None) -> Array:
        """Return the coefficients of the standardised columns: (B, r, d) to (B, p, d)."""
        count, width, depth = theta.shape
        result = np.zeros((count, len(self.scale), depth))
        if not width:
            return result
        if span is None:
            flat = theta.transpose(1, 0, 2).reshape(width, -1)
            square = self.coordinates[:, self.kept]
            if len(self.kept) < len(self.scale) and np.tril(square, -1).any():
                solved = np.linalg.solve(square, flat)
            else:
                solved = solve_triangular(square, flat, check_finite=False)
            result[:, self.kept] = solved.reshape(width, count, depth).transpose(1, 0, 2)
            return result
        axes = span.axes.transpose(0, 2, 1)
        vectors = self.coordinates.T[span.columns] * span.live[..., None]
        triangle = axes @ vectors.transpose(0, 2, 1) + ~span.live[..., None] * np.eye(axes.shape[1])
        result[np.arange(count)[:, None], span.columns] = np.linalg.solve(triangle, axes @ theta)
        return result

    def coefficients(self, theta: Array, span: Span | None = None) -> Array:
        """Return beta in the design's own units, zero for unused columns: (B, r) to (B, p)."""
        beta = self.standardised(theta[..., None], span)[..., 0] / self.scale
        beta[:, :1] -= (beta @ self.centre)[:, None]
        return beta


def axes_of(span: Span | None) -> Array | None:
    """Return a span's axes, or None for the whole space."""
    return None if span is None else span.axes


def editable_axes(axes: Array | None, count: int, width: int) -> Array:
    """Return a copy of some fits' axes that can be narrowed, with the whole space for None."""
    return np.tile(np.eye(width), (count, 1, 1)) if axes is None else axes.copy()


def live_axes(span: Span | None, width: int) -> Array:
    """Return one fit's (r, q) axes, without the zero ones."""
    return np.eye(width) if span is None else span.axes[0][:, span.live[0]]


def on_own_rows(
    columns: Array, counts: Array, reach: Array | None = None
) -> tuple[DenseMatrix, Array, Array]:
    """Mix (q, n) columns so that they are orthonormal on one fit's training rows.

    A row with a finite `reach` has no say in that, and is then shortened to that length.

    Returns
    -------
    matrix : DenseMatrix
    whiten : (k, q) array
        The mixtures.
    null : (q, q - k) array
        Those of which the rows hold only rounding.
    """
    counts = counts if reach is None else counts * np.isinf(reach)
    weighted = columns * np.sqrt(counts / max(counts.sum(), 1))
    turn, sizes, _ = np.linalg.svd(weighted, full_matrices=False)
    known = sizes > FAINT * sizes.max(initial=0)
    columns = (whiten := (turn[:, known] / sizes[known]).T) @ columns
    if reach is not None:
        columns /= np.maximum(np.linalg.norm(columns, axis=0) / reach, 1)
    return DenseMatrix(columns), whiten, turn[:, ~known]


def standardise(columns: Array, intercept: bool) -> tuple[Array, Array]:
    """Centre (given an intercept) and scale (p, n) columns in place; a constant becomes zero.

    Returns
    -------
    centre, scale : (p,) arrays
    """
    centre = np.zeros(len(columns))
    if intercept:
        centre[1:] = columns[1:].mean(axis=1)
        columns -= centre[:, None]
    scale = np.sqrt(np.einsum("ij,ij->i", columns, columns) / columns.shape[1])
    constant = scale <= _ROUNDING * np.abs(centre)
    scale[constant] = 1
    columns *= (~constant / scale)[:, None]
    return centre, scale


def dense_basis(columns: Array, intercept: bool) -> tuple[Basis, Matrix]:
    """Factorise a design, given as (p, n) columns that are overwritten."""
    p, n = columns.shape
    centre, scale = standardise(columns, intercept)
    tolerance = np.maximum(ALIASED, _ROUNDING * np.abs(centre) / scale)
    triangle, failed = dpotrf(columns @ columns.T / n, clean=True)
    kept = np.arange(p)
    if failed or triangle.diagonal().min(initial=1) < _WELL_APART:
        triangle = np.empty((0, p))
        for rows in pieces(n, max(4 * p, 4 * TILE / p)):
            triangle = np.linalg.qr(np.vstack([triangle, columns[:, rows].T]), mode="r")
        axes, live = _orthonormalise(triangle.T[None] / np.sqrt(n), tolerance[None])
        kept = np.flatnonzero(live[0])
        triangle = axes[0, kept] @ triangle / np.sqrt(n)
    basis = Basis(centre, scale, triangle, kept, tolerance, intercept)
    if len(kept):
        whiten = dtrtri(np.triu(triangle[:, kept]))[0].T
        for rows in pieces(n, max(LEAST_ROWS, 2 * TILE / p)):
            columns[: len(kept), rows] = whiten @ columns[kept, rows]
    return basis, DenseMatrix(columns[: len(kept)])


def _orthonormalise(vectors: Array, tolerance: Array) -> tuple[Array, Array]:
    """Gram-Schmidt on (B, q, r) vectors, zeroing those that earlier ones explain."""
    axes = np.zeros(vectors.shape)
    live = np.zeros(vectors.shape[:2], dtype=bool)
    # A sparse column, such as a level's, has a coordinate to itself.
    used = np.logical_or.accumulate(vectors != 0, axis=1)
    overlaps = np.r_[False, np.logical_and(used[:, :-1], vectors[:, 1:]).any(axis=(0, 2))]
    for j in range(vectors.shape[1]):
        rest, earlier = vectors[:, j, None], axes[:, :j]
        for _ in range(2 if overlaps[j] else 0):  # twice keeps the axes orthogonal to rounding
            rest = rest - (rest @ earlier.transpose(0, 2, 1)) @ earlier
        length = np.sqrt(np.einsum("bij,bij->b", rest, rest))
        live[:, j] = length > tolerance[:, j]
        axes[:, j] = rest[:, 0] / np.where(live[:, j], length, np.inf)[:, None]
    return axes, live
