"""The rows whose predictors lie so far out that a least-squares start passes through them."""

from collections.abc import Iterable, Iterator

import numpy as np

from selreport.arrays import Array, total
from selreport.solver.matrix import Matrix
from selreport.solver.problem import times

_FAR = 0.2  # leverage beyond twice the average, from which a row may hold a start to itself
_OWN = 1 - 1e-9  # that of a row with a coefficient to itself, which pulls no other
_OUTLYING = 10  # times the average leverage, once the suspects are set aside
_OUTWEIGH = 1.0  # their sum, at which such rows have as much say as all the rest
_REMOTE = 1.5  # one row's; a t needs 2 or more before that row alone can give it two peaks
_LAYERS = 3  # of a skewed predictor, each of which shows only once the last is gone
_DIRECTIONS, _ALIKE = 5, 0.7  # the most to tell apart, and the cosine from which rows share one
_UNSEEN = 1e-13  # the relative information in a direction that only the suspects determine


class FarRows:
    """The far rows of (B, n) training sets, in any of some matrices.

    Attributes
    ----------
    far : (B, n) array of bool
        Those that together outweigh the rest.
    remote : (B, n) array of bool
        Those that each do.
    sets : list of tuple
        Ways to set them aside: some of the training sets, and a mask for each.
    """

    def __init__(self, matrices: Iterable[Matrix], counts: Array) -> None:
        self.far, self.remote = np.zeros((2, *counts.shape), dtype=bool)
        self.sets: list[tuple[Array, Array]] = []
        for matrix in matrices:
            self.far |= self._peel(matrix, counts)

    def _peel(self, matrix: Matrix, counts: Array) -> Array:
        """Return one matrix's far rows, and note the remote ones and the sets."""
        fits, far = np.arange(len(counts)), np.zeros(counts.shape, dtype=bool)
        for layer in range(_LAYERS):
            inverse = _inverse(matrix, rest := counts[fits] * ~far[fits])
            leverage = matrix.quadratic(inverse)
            if layer == 1:
                self.remote[fits] |= (remote := far[fits] & (leverage * counts[fits] > _REMOTE))
                direction = _directions(matrix, inverse, leverage, remote)
                self.sets += ((fits[i], aside) for i, aside in _subsets(direction, far[fits]))
            far[fits] |= (outer := _outermost(matrix, rest, leverage))
            if not len(fits := fits[outer.any(axis=1)]):
                break
            self.sets.append((fits, far[fits]))
        return far


def _directions(matrix: Matrix, inverse: Array, leverage: Array, rows: Array) -> Array:
    """Return the direction of each marked row, counted from 1. The last takes all that are left."""
    direction, left = rows.astype(np.intp), rows.copy()
    for _ in range(_DIRECTIONS - 1):
        if not left.any():
            break
        first = np.arange(rows.shape[1]) == (leverage * left).argmax(axis=1)[:, None]
        shared = matrix.predictor(times(inverse, matrix.project(1.0 * first)))
        left &= shared < _ALIKE * np.sqrt(leverage * total(leverage, first)[:, None])
        direction += left
    return direction


def _subsets(direction: Array, far: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the far rows less those of each choice of directions, through which a peak may pass."""
    count = direction.max(axis=1)
    for kept in range(1, 2 ** count.max()):
        aside = far & ((2 * kept >> direction) % 2 == 0)
        if len(i := np.flatnonzero((kept < 2**count - 1) & aside.any(axis=1))):
            yield i, aside[i]


def _outermost(matrix: Matrix, counts: Array, leverage: Array) -> Array:
    """Mark the rows of high leverage, and those that would have it but for each other.

    Rows that share a code for a missing value share their leverage too. So every row of twice the
    average is set aside, and measured against the rest alone.
    """
    each = leverage * (counts > 0)
    rank = total(each, counts)[:, None]
    whole, rows = each * counts, (counts > 0).sum(axis=1, keepdims=True)
    far = (whole > _FAR + 2 * rank / rows) & (whole < _OWN)
    average = rank / counts.sum(axis=1, keepdims=True)
    suspect = each > 2 * average
    distance = matrix.quadratic(_inverse(matrix, counts * ~suspect)) * suspect
    masked = distance > _OUTLYING * average
    return np.asarray(far | masked & (total(distance * masked, counts) > _OUTWEIGH)[:, None])


def _inverse(matrix: Matrix, counts: Array) -> Array:
    """Invert the Gram matrices, in the directions that the counts determine."""
    return np.linalg.pinv(matrix.gram(counts), _UNSEEN, hermitian=True)
