"""One bad matrix spoils no other in its batch."""

import numpy as np
import pytest

from selreport.solver.inverse import or_nan

SQUARES = np.array([np.diag([4.0, 16]), np.ones((2, 2)), np.diag([1.0, -1])])


@pytest.mark.parametrize(
    ("routine", "targets", "diagonals"),
    [
        (np.linalg.inv, (), [[1 / 4, 1 / 16], [np.nan] * 2, [1, -1]]),
        (np.linalg.solve, (2 * np.eye(2)[None],), [[1 / 2, 1 / 8], [np.nan] * 2, [2, -2]]),
        (np.linalg.cholesky, (), [[2, 4], [np.nan] * 2, [np.nan] * 2]),
    ],
)
def test_only_the_refused_matrices_give_nan(routine, targets, diagonals):
    found = or_nan(routine, SQUARES, *targets)
    np.testing.assert_array_equal(np.einsum("bii->bi", found), diagonals)
