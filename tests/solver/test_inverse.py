"""One bad matrix spoils no other in its batch."""

import numpy as np
import pytest

from selreport.solver.inverse import invert, is_definite, or_nan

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


@pytest.mark.parametrize("width", [1, 5, 20])
def test_a_matrix_is_definite_if_its_eigenvalues_are_positive(width):
    roots = np.random.RandomState(0).randn(40, width, width + 1)
    squares = roots @ roots.transpose(0, 2, 1)
    least = np.linalg.eigvalsh(squares)[:, 0]
    squares -= np.median(least) * np.eye(width)
    np.testing.assert_array_equal(is_definite(squares, None), least > np.median(least))


@pytest.mark.parametrize("cut", [0, 6, 40])
def test_an_inverse_within_a_subspace_that_holds_most_coordinates_whole(cut):
    rng = np.random.RandomState(0)
    roots, axes = rng.randn(3, 40, 60), np.tile(np.eye(40), (3, 1, 1))
    squares = roots @ roots.transpose(0, 2, 1)
    if cut:
        axes[:, :cut, :cut] = np.linalg.qr(rng.randn(3, cut, cut))[0]
        axes[0, :, 1] = axes[1, :, 2:4] = axes[2, :, -1] = 0
    across = axes.transpose(0, 2, 1)
    expected = axes @ np.linalg.pinv(across @ squares @ axes) @ across
    np.testing.assert_allclose(invert(squares, axes)[0], expected, atol=1e-12)
