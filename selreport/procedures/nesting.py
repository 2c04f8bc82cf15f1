"""Whether one model lies in another, and the clustered test of the difference."""

import numpy as np
from scipy.linalg import solve

from selreport.arrays import Array, row_pieces
from selreport.procedures.covariance import ClusteredCovariance, Covariance
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.model import Model
from selreport.solver.joint_matrix import Columns, JointMatrix
from selreport.solver.matrix import Matrix

_OUTSIDE = 1e-6  # the share of a column that may lie outside a span, through rounding


def lies_in(small: Model, large: Model) -> bool:
    """Say whether the span of `large` holds that of `small`, and the gap between their offsets."""
    inner, outer = small.problem.matrix, large.problem.matrix
    # A subspace that holds a few random vectors of another holds all of it.
    probes = inner.predictor(np.random.RandomState(0).standard_normal((3, inner.width)))
    first, second = _offset(small), _offset(large)
    sizes = np.linalg.norm(np.vstack([probes, np.abs(first) + np.abs(second)]), axis=1)
    left, gram = np.vstack([probes, first - second]), outer.gram(np.ones((1, outer.n)))[0]
    left -= outer.predictor(solve(gram, outer.project(left).T, assume_a="pos").T)
    return bool((np.linalg.norm(left, axis=1) <= _OUTSIDE * sizes).all())


def _offset(model: Model) -> Array:
    return np.zeros(model.design.n) if model.rows.offset is None else model.rows.offset


def clustered_wald(
    small: Model, large: FittedRegression, covariance: Covariance
) -> tuple[float, float, float]:
    """Test that the larger fit's theta is one that the smaller model can give."""
    assert isinstance(covariance, ClusteredCovariance)
    contrasts, null = _restrictions(small, large.model)
    if not len(contrasts):
        return np.nan, np.nan, np.nan

    # A diverging coefficient has a vast standard error or a tiny one, and neither means anything.
    basis = large.model.problem.basis
    columns = basis.coordinates + basis.coordinates[:, :1] * basis.centre / basis.scale
    columns = columns[:, covariance.diverging]
    if (np.abs(contrasts @ columns) > _OUTSIDE * np.linalg.norm(columns, axis=0)).any():
        return np.nan, np.nan, np.nan
    estimates = contrasts @ (large.fits.theta[0] - null)
    return covariance.clusters.test(contrasts, estimates)


def _restrictions(small: Model, large: Model) -> tuple[Array, Array]:
    """Return the (q, r) contrasts of `large`'s theta that `small` fixes, and a theta that obeys."""
    matrix, gap = large.problem.matrix, _offset(small) - _offset(large)
    if not large.family.is_joint:
        return _beyond(small.problem.matrix, matrix, gap)
    assert isinstance(matrix, JointMatrix)
    inner = {name: each.problem.matrix for name, each in small.predictors().items()}
    contrasts, null = [np.empty((0, matrix.width))], np.zeros(matrix.width)
    for name, own, at in zip(large.predictors(), matrix.parts, matrix.slices, strict=True):
        if own.stored is not None:
            constant = Columns(None)  # as is a plain family's dispersion
            rows, point = _beyond(inner.get(name, constant), own.stored, gap)
            contrasts.append(np.zeros((len(rows), matrix.width)))
            contrasts[-1][:, at], null[at] = rows[:, own.first :], point[own.first :]
        gap = 0 * gap  # an offset enters the first predictor alone
    return np.vstack(contrasts), null


def _beyond(inner: Matrix | Columns, outer: Matrix, gap: Array) -> tuple[Array, Array]:
    """Do the same for one predictor, whose offset is greater by `gap` in the smaller model."""
    products, identity, ones = [outer.project(gap[None])], np.eye(inner.width), np.ones(outer.n)
    for some in row_pieces(inner.width, outer.n):
        products.append(outer.project(inner.predictor(identity[some]) * ones))
    inside = solve(outer.gram(ones[None])[0], np.vstack(products).T, assume_a="pos")
    return np.linalg.qr(inside[:, 1:], mode="complete")[0][:, inner.width :].T, inside[:, 0]
