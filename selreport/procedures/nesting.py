"""Whether one model lies in another, and the clustered test of the difference."""

import numpy as np
from scipy.linalg import solve

from selreport.arrays import Array, pieces
from selreport.procedures.covariance import ClusteredCovariance, Covariance
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.model import Model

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
    inner, outer = small.problem.matrix, large.model.problem.matrix
    if inner.width == outer.width:
        return np.nan, np.nan, np.nan
    products = [outer.project((_offset(small) - _offset(large.model))[None])]
    identity = np.eye(inner.width)
    for some in pieces(inner.width, 2**22 / inner.n):
        products.append(outer.project(inner.predictor(identity[some])))
    gram = outer.gram(np.ones((1, outer.n)))[0]
    inside = solve(gram, np.vstack(products).T, assume_a="pos")
    contrasts = np.linalg.qr(inside[:, 1:], mode="complete")[0][:, inner.width :].T

    # A diverging coefficient has a vast standard error or a tiny one, and neither means anything.
    basis = large.model.problem.basis
    columns = basis.coordinates + basis.coordinates[:, :1] * basis.centre / basis.scale
    columns = columns[:, covariance.diverging]
    if (np.abs(contrasts @ columns) > _OUTSIDE * np.linalg.norm(columns, axis=0)).any():
        return np.nan, np.nan, np.nan
    estimates = contrasts @ (large.fits.theta[0] - inside[:, 0])
    return covariance.clusters.test(contrasts, estimates)
