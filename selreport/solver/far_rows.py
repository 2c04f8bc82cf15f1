"""The rows whose predictors lie so far out that a least-squares start passes through them."""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Array, total
from selreport.solver.matrix import Matrix
from selreport.solver.problem import times

_FAR = 0.2  # leverage beyond twice the average, from which a row may hold a start to itself
_OWN = 1 - 1e-9  # that of a row with a coefficient to itself, which pulls no other
_OUTLYING = 10  # times the average leverage, once the suspects are set aside
_OUTWEIGH = 1.0  # their sum, at which such rows have as much say as all the rest
_LAYERS = 3  # of a skewed predictor, each of which shows only once the last is gone
_DIRECTIONS, _ALIKE = 3, 0.7  # the most to try, and the cosine from which rows share one
_UNSEEN = 1e-13  # the relative information in a direction that only the suspects determine


def far_rows(matrix: Matrix, counts: Array) -> Iterator[tuple[Array, Array]]:
    """Yield some of the (B, n) training sets with a mask of such rows to set aside."""
    fits, aside = np.arange(len(counts)), np.zeros(counts.shape, dtype=bool)
    for layer in range(_LAYERS):
        far = _outermost(matrix, counts[fits] * ~aside)
        if not (some := far.any(axis=1)).any():
            return
        fits, aside = fits[some], (aside | far)[some]
        yield fits, aside
        if not layer:
            yield from ((fits[i], own) for i, own in _by_direction(matrix, counts[fits], aside))


def _by_direction(matrix: Matrix, counts: Array, far: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the far rows of each direction alone, as a peak may pass through those of another."""
    inverse = np.linalg.pinv(matrix.gram(counts), _UNSEEN, hermitian=True)
    leverage, left = matrix.quadratic(inverse), far.copy()
    for turn in range(_DIRECTIONS):
        first = np.arange(far.shape[1]) == (leverage * left).argmax(axis=1)[:, None]
        shared = matrix.predictor(times(inverse, matrix.project(1.0 * first)))
        own = left & (shared**2 > _ALIKE**2 * leverage * total(leverage, first)[:, None])
        left &= ~own
        others, proper = far & ~own, own.any(axis=1) & (own != far).any(axis=1)
        # With two directions, the one's others are the second.
        several = proper & (left.any(axis=1) & (turn > 0) | (turn > 1))
        for chosen, mask in (proper, own), (several, others):
            if len(i := np.flatnonzero(chosen)):
                yield i, mask[i]
        if not left.any():
            return


def _outermost(matrix: Matrix, counts: Array) -> Array:
    """Mark the rows of high leverage, and those that would have it but for each other.

    Rows that share a code for a missing value share their leverage too. So every row of twice the
    average is set aside, and measured against the rest alone.
    """
    each = _leverages(matrix, counts) * (counts > 0)
    rank = total(each, counts)[:, None]
    whole, rows = each * counts, (counts > 0).sum(axis=1, keepdims=True)
    far = (whole > _FAR + 2 * rank / rows) & (whole < _OWN)
    average = rank / counts.sum(axis=1, keepdims=True)
    suspect = each > 2 * average
    distance = _leverages(matrix, counts * ~suspect) * suspect
    masked = distance > _OUTLYING * average
    return np.asarray(far | masked & (total(distance * masked, counts) > _OUTWEIGH)[:, None])


def _leverages(matrix: Matrix, counts: Array) -> Array:
    """Return each row's leverage for one copy, in the directions that the counts determine."""
    return matrix.quadratic(np.linalg.pinv(matrix.gram(counts), _UNSEEN, hermitian=True))
