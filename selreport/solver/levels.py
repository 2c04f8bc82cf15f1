"""Levels of factors that a training set may lack, or may hold without a single event."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf

from selreport.arrays import Array
from selreport.solver.inverse import invert
from selreport.solver.matrix import Matrix

_RARE = 12  # rows, all of which a resample misses once in 160,000 times
_SMALL = 30  # rows, whose level a resample still moves far; such levels are fitted with the rare
_ROUNDING = 1e-6  # the share of an indicator that may lie outside a span which holds it


class RareLevels:
    """L levels that have few rows, or few responses off one end of the mean's range.

    Attributes
    ----------
    matrix : Matrix
    involved : (m,) array
        The rows that are in any of them.
    rows : (L, m) sparse array
        Each level's indicator on those rows.
    off_end : two (L, m) sparse arrays
        The same, for the responses above the lower end and for those below the upper.
    """

    def __init__(self, matrix: Matrix, rows: Sequence[Array], off_end: Array) -> None:
        ends = np.r_[0, np.cumsum([len(each) for each in rows])]
        self.matrix, listed = matrix, np.concatenate(rows)
        self.involved, place = np.unique(listed, return_inverse=True)
        self.rows, *self.off_end = (
            sparse.csr_array((weights, place, ends), (len(rows), len(self.involved)))
            for weights in (np.ones(len(listed)), *1.0 * off_end[:, listed])
        )

    @classmethod
    def among(
        cls, matrix: Matrix, factors: Sequence[Array], y: Array, ends: tuple[float, float]
    ) -> "RareLevels | None":
        """Find any such levels, given each factor's (n,) codes."""
        off_end, rows, any_rare = np.array([y > ends[0], y < ends[1]]), [], False
        for codes in factors:
            sizes = np.bincount(codes)
            fewest = np.minimum(*(np.bincount(codes, each) for each in off_end))
            any_rare |= bool((fewest[sizes > 0] <= _RARE).any())
            if len(small := np.flatnonzero((fewest <= _SMALL) & (sizes > 0))):
                by_level = np.split(np.argsort(codes, kind="stable"), sizes.cumsum())
                rows += [by_level[level] for level in small]
        return cls(matrix, rows, off_end) if any_rare else None

    def sides(self, counts: Array) -> tuple[Array, Array]:
        """Mark the (B, L) levels whose (B, m) counts reach above one end, and below the other."""
        above, below = ((rows @ counts.T).T > 0 for rows in self.off_end)
        return above, below

    def free_in(self, axes: Array | None) -> Array:
        """Return the (B, L) or (1, L) mask of the levels that each fit can move on their own."""
        length = (self.directions**2).sum(axis=1)[None]
        kept = length if axes is None else ((self.directions @ axes) ** 2).sum(axis=2)
        return kept > (1 - _ROUNDING) * length

    @cached_property
    def directions(self) -> Array:
        """The (L, r) steps that add 1 to a level's eta and leave other rows alone.

        Zero where the design has no such step, or where those of smaller levels add up to it.
        """
        rows, sizes = self.rows, np.diff(self.rows.indptr)
        entries = rows.data, self.involved[rows.indices], rows.indptr
        sums = self.matrix.grouped(sparse.csr_array(entries, (len(sizes), self.matrix.n)))
        steps = sums @ invert(self.matrix.gram(np.ones((1, self.matrix.n))))[0][0]
        possible = np.abs((sums * steps).sum(axis=1) / sizes - 1) < _ROUNDING
        overlap = (rows @ rows.T).toarray() * np.outer(*[possible / sizes] * 2)
        _, order, rank, _ = dpstrf(overlap)
        steps[order[rank:] - 1] = 0
        return steps

    @cached_property
    def examples(self) -> Array:
        """The place in `involved` of a row of each level, if possible one in no other."""
        rows, shared = self.rows, self.rows.sum(axis=0)
        level = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        return rows.indices[np.lexsort((shared[rows.indices], level))[rows.indptr[:-1]]]

    def largest(self, values: Array) -> Array:
        """Return the (B, L) maximum of (B, m) values within each level."""
        return np.maximum.reduceat(values[:, self.rows.indices], self.rows.indptr[:-1], axis=1)
