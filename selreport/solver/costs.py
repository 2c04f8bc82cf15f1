"""How much work a job is, and how to cut it up. None of this changes a result."""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Array, Rows, pieces
from selreport.solver.glm import batch_size
from selreport.solver.matrix import TILE, Matrix

_MEMORY = 2**22  # the numbers that the arrays of one batch may hold
_OVERHEAD = 500  # of a refit, in rows
_MOST_FITS = 128  # to predict at once, so that a tile still has some hundreds of rows
_CALL = 100_000  # nanoseconds, to predict and score one more piece
_PER_ROW = {False: 4, True: 100}  # nanoseconds to score a row, by whether scoring is costly


def refit(n: int, p: int) -> float:
    """Return the work in one refit of a GLM, where a row of a small one counts 1."""
    return (n + _OVERHEAD) * (1 + min(p, 100) / 10)


def penalty(n: int, p: int, least_squares: bool) -> float:
    """Return the work for one more penalty on a path, which starts near its answer."""
    passes = 0.1 if least_squares else 0.5
    return passes * n * (1 + p / 10) + _OVERHEAD + min(n, p) ** 2


def training_sets_at_once(n: int, p: int, members: int) -> int:
    """Return how many training sets to refit at once, so that memory is flat in their number."""
    return max(1, min(batch_size(n, 1), _MEMORY // (members * max(p, 1))))


def fits_to_examine(n: int, width: int) -> float:
    """Return how many fits' residuals and information matrices to hold at once."""
    return min(2 * TILE / n, _MEMORY / max(width, 1) ** 2)


def schedule(
    matrix: Matrix, split: Array, test: Array, costly: bool
) -> Iterator[tuple[Array, list[Rows]]]:
    """Predict many splits on all rows, or one split on its test rows, whichever is cheaper.

    Yields positions in `split`, which gives each fit's row of the (B, n) `test`, and their rows.
    """
    (count, n), tested = test.shape, np.count_nonzero(test[0])
    saving = len(split) / count * (n - tested) * _PER_ROW[costly]
    if saving < _CALL + 2 * tested * min(matrix.width, 50):
        for piece in pieces(len(split), min(batch_size(n, 1), _MOST_FITS)):
            yield np.arange(piece.start, piece.stop), list(matrix.tiles(piece.stop - piece.start))
        return
    for each in range(count):
        rows, own = np.flatnonzero(test[each]), np.flatnonzero(split == each)
        for piece in pieces(len(own) * (len(rows) > 0), _MOST_FITS):
            size = piece.stop - piece.start
            yield own[piece], [rows[tile] for tile in pieces(len(rows), TILE / size)]
