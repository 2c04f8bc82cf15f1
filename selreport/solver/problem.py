"""What the solver is given, and the linear algebra that its steps share."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from selreport.arrays import Array
from selreport.families import Family
from selreport.solver.basis import Basis
from selreport.solver.matrix import ALL, Matrix, Rows


class Status(IntEnum):
    """How a fit ended. From `NOT_CONVERGED` on, its predictions are not to be used."""

    CONVERGED = 0
    SEPARATED = 1
    NOT_CONVERGED = 2
    FAILED = 3


@dataclass(frozen=True)
class Problem:
    """A GLM on n rows: eta = Z theta + offset, with dispersion phi / weights."""

    basis: Basis
    matrix: Matrix
    family: Family
    y: Array
    offset: Array | None
    weights: Array | None

    def eta(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return the linear predictor: (B, r) to (B, rows)."""
        eta = self.matrix.predictor(theta, rows)
        if self.offset is not None:
            eta += self.offset[rows]
        return eta

    @cached_property
    def rough(self) -> "Problem":
        """This problem in the matrix's faster precision."""
        matrix = self.matrix.rough
        y, offset, weights = (
            None if values is None else values.astype(matrix.dtype, copy=False)
            for values in (self.y, self.offset, self.weights)
        )
        assert y is not None
        return replace(self, matrix=matrix, y=y, offset=offset, weights=weights)

    @property
    def unitless(self) -> bool:
        """Whether eta is free of the response's units."""
        return self.family.link.name not in ("identity", "inverse", "inverse_squared", "sqrt")


def part(values: Any, index: Any) -> Any:
    """Return values[index], or None for None."""
    return None if values is None else values[index]


def times(squares: Array, vectors: Array) -> Array:
    """Multiply (B, r, r) matrices by (B, r) vectors."""
    return (squares @ vectors[..., None])[..., 0]


def dot(first: Array, second: Array) -> Array:
    """Return the inner products of the rows of two (B, m) arrays."""
    return np.einsum("ij,ij->i", first, second)


def total(values: Array, counts: Array) -> Array:
    """Sum counts * values over rows; a row with no count adds nothing, even if infinite."""
    sums = dot(*np.broadcast_arrays(values, counts.astype(values.dtype, copy=False)))
    if np.isnan(sums).any():
        return np.where(counts > 0, values * counts, 0).sum(axis=1)
    return sums


def invert(squares: Array, axes: Array | None = None, ridge: float = 1e-16) -> tuple[Array, Array]:
    """Invert symmetric matrices within the subspaces that `axes` span.

    Parameters
    ----------
    squares : (B, r, r) array
    axes : (B, r, q) array, optional
        Orthonormal or zero columns.
    ridge : float
        Added to the diagonal, relative to its largest entry.

    Returns
    -------
    inverses : (B, r, r) array
    condition : (B,) array
        A lower bound on the condition number that is near it; infinite where the matrix is seen
        not to be positive definite.
    """
    squares = squares.copy() if axes is None else axes.transpose(0, 2, 1) @ squares @ axes
    diagonal = np.einsum("bii->bi", squares)
    largest = diagonal.max(axis=1, initial=1e-300, keepdims=True)
    diagonal += largest * (ridge if axes is None else ridge + ~axes.any(axis=1))
    inverses = _inverses(squares)
    diagonal = np.einsum("bii->bi", inverses)
    condition = np.where((diagonal > 0).all(axis=1), diagonal.sum(axis=1) * largest[:, 0], np.inf)
    return inverses if axes is None else axes @ inverses @ axes.transpose(0, 2, 1), condition


def _inverses(squares: Array) -> Array:
    """Invert each matrix; a singular one gives NaN."""
    if squares.shape[1] > 128:  # Cholesky takes a third of the work, but is not batched
        for square in squares:
            triangle, failed = dpotrf(square.T, overwrite_a=True)
            upper = np.nan * square if failed else dpotri(triangle, overwrite_c=True)[0]
            square[:] = upper + np.triu(upper, 1).T
        return squares
    try:
        return np.linalg.inv(squares)
    except np.linalg.LinAlgError:
        singular = np.linalg.slogdet(squares)[0] == 0
        squares[singular] = np.nan
        return np.linalg.inv(squares)
