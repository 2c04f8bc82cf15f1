"""Tests of a smooth or a random effect, which allow for its penalty having been estimated."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, comb, fdtrc, roots_jacobi

from selreport.arrays import Array, total
from selreport.procedures.additive import Additive, FittedAdditive
from selreport.procedures.covariance import ClusteredCovariance, edge_terms
from selreport.solver.smoothing.penalised import CERTAIN

_NODES = 32  # in each of two dimensions
_WHOLE = 1e-6  # how near a rank must be to a whole number to count as one
_MULTIPLES, _BELOW = 12, 4.0  # a grid of variances, and how far under the likely best it starts
_ROUNDING = 1e-12  # of the largest eigenvalue


def smooth_test(
    fit: FittedAdditive, columns: Array, scale: float, df_resid: float
) -> tuple[float, float, float]:
    """Test that a smooth is zero, by Wood's (2013) Wald statistic of fractional rank.

    Parameters
    ----------
    fit : FittedAdditive
    columns : (p,) array of bool
    scale : float
    df_resid : float
        Behind `scale`; infinite if that is known.

    Returns
    -------
    rank, chi_square, pvalue : float
    """
    contrasts, rank = _leading_contrasts(fit, columns)
    z = contrasts @ fit.coefficients()[0, columns] / np.sqrt(scale)
    if not len(z):
        return 0.0, np.nan, np.nan
    rank = float(np.clip(rank, 1, len(z)))
    whole, z = int(rank + _WHOLE), np.r_[z, 0]
    fraction = max(rank - whole, 0)
    statistic = z[:whole] @ z[:whole] + fraction * z[whole] ** 2
    # The cross term gives it the variance of a chi-square. Its sign is arbitrary, so both count.
    cross = np.sqrt(2 * fraction * (1 - fraction)) * z[whole - 1] * z[whole]
    tails = [_tail(statistic + sign * cross, whole, fraction, df_resid) for sign in (1, -1)]
    return rank, float(statistic), float(np.mean(tails))


def clustered_smooth_test(
    fit: FittedAdditive, columns: Array, covariance: ClusteredCovariance
) -> tuple[float, float, float]:
    """Return `Clusters.test` of the contrasts in Wood's statistic, or of fewer with few groups."""
    contrasts, rank = _leading_contrasts(fit, columns)
    estimates = contrasts @ fit.coefficients()[0, columns]
    contrasts = contrasts @ covariance.to_beta[:, columns].T
    for count in range(max(round(rank), 1), 0, -1):
        result = covariance.clusters.test(contrasts[:count], estimates[:count])
        if result[1] >= count:  # with fewer df in its denominator, F has next to no power
            break
    return result


def _leading_contrasts(fit: FittedAdditive, columns: Array) -> tuple[Array, float]:
    """Return a curve's principal components, with a variance of 1 each, and its rank."""
    covariance, information, rank = _smooth_matrices(fit, columns)
    values, axes = np.linalg.eigh(information)
    root = (axes * np.sqrt(values.clip(0))).T
    variances, axes = (x[..., ::-1] for x in np.linalg.eigh(root @ covariance @ root.T))
    known = variances > _ROUNDING * variances[0]
    return (axes[:, known] / np.sqrt(variances[known])).T @ root, rank


def _smooth_matrices(fit: FittedAdditive, columns: Array) -> tuple[Array, Array, float]:
    """Return a term's blocks of V and of X'WX, and its part of tr(2F - FF) for F = V X'WX."""
    layout, information = fit.penalised.layout, edge_terms(fit)[0]
    gram, inverse = fit.gram(information), fit.posterior(information)
    q, strength = gram.head.shape[1], fit.fits.strength
    to_beta = layout.coefficients(np.eye(q, strength.shape[1]))
    # All but the aliased columns and the largest random effect's.
    used = np.asarray(to_beta.any(axis=0))
    to_theta = np.zeros(to_beta.shape)
    to_theta[:, used] = np.linalg.inv(to_beta[:, used]).T
    to_beta, to_theta = to_beta[:, columns], to_theta[:, columns]
    shrunk = layout.place[columns[len(layout.basis.scale) :]]
    # 2F - FF is I - (VS)^2, whose columns for unpenalised coefficients are the identity's.
    units = np.zeros((1, strength.shape[1], len(shrunk)))
    units[0, shrunk] = np.eye(len(shrunk))
    rank = used[columns].sum() - strength[0] @ inverse.times(units)[0] ** 2 @ strength[0, shrunk]
    return to_beta.T @ inverse.head[0] @ to_beta, to_theta.T @ gram.head[0] @ to_theta, rank


def _tail(statistic: float, whole: int, fraction: float, df_resid: float) -> float:
    """Return the chance that a weighted sum of `whole` + 1 squared normals exceeds a statistic.

    All but two of the weights are 1. The sum is a chi-square, times a factor that depends only on
    the normals' direction, which is averaged over.
    """
    angle = np.pi * (np.arange(_NODES) + 0.5) / _NODES
    pair = (1 + fraction + np.sqrt(1 - fraction**2) * np.cos(angle)) / 2
    share, weights = np.ones(1), np.ones(1)  # of the squares that are the pair's
    if whole > 1:
        nodes, weights = roots_jacobi(_NODES, (whole - 3) / 2, 0)
        share = (nodes + 1) / 2
    size, scaled = whole + 1, max(statistic, 0) / (1 + share[:, None] * (pair - 1))
    tails = chdtrc(size, scaled) if np.isinf(df_resid) else fdtrc(size, df_resid, scaled / size)
    return float(np.average(tails.mean(axis=1), weights=weights))


def variance_test(
    fit: FittedAdditive, smaller: FittedAdditive, columns: Array
) -> tuple[float, float]:
    """Return the restricted likelihood ratio for a term's variances being zero, and its p-value.

    Zero is the end of their range, so under it the ratio is a binomial mixture of chi-squares
    (Self and Liang 1987): for one variance, half the usual p-value.
    """
    tested = np.array([columns[each.columns[0]] for each in fit.model.design.penalties])
    if not fit.variances[0, tested].any():
        return 0.0, 1.0
    null = smaller.fits.scale
    best = (
        _least_reml(fit, tested, null)
        if fit.model.likelihood.is_quasi
        else _reml(fit, fit.fits.scale)
    )
    if (ratio := _reml(smaller, null) - best) <= 0:
        return 0.0, 1.0
    df = np.arange(1, (count := tested.sum()) + 1)
    return ratio, float(comb(count, df) @ chdtrc(df, ratio) / 2**count)


def _least_reml(fit: FittedAdditive, tested: Array, scale: Array) -> float:
    """Return the least `_reml` at a dispersion, over multiples of the tested variances.

    A quasi-likelihood can't weigh two dispersions, so both models get the smaller one's.
    """
    multiples = np.geomspace(fit.fits.scale.item() / scale.item() / _BELOW, 1, _MULTIPLES)
    with np.errstate(divide="ignore"):
        held = np.where(tested, fit.fits.scale / fit.variances / multiples[:, None], np.nan)
    fits = Additive(fit.model, held).fit(np.tile(fit.train, (_MULTIPLES, 1)))
    assert isinstance(fits, FittedAdditive)
    return min((_reml(fits[[i]], scale) for i in np.flatnonzero(fits.usable)), default=np.nan)


def _reml(fit: FittedAdditive, scale: Array) -> float:
    """Return -2 times the log of Laplace's restricted likelihood, up to a constant."""
    fits, penalised, given = fit.fits, fit.penalised, fit.in_sample()
    shrunk, strength = penalised.blocks.any(axis=0), fits.strength
    if fit.model.family.is_joint:  # the determinant would reward a part for vanishing
        misfit, strength = -2 * given.own_log_density(), np.where(shrunk, strength, CERTAIN)
    elif fit.model.likelihood.is_quasi:
        misfit = given.deviance() / scale
    else:
        misfit = -2 * replace(given, dispersion=lambda: scale).own_log_density()
    gram = penalised.gram(penalised.sum_rows(fits.theta, fit.counts, fits.shape)[2])
    log_det = gram.inverse(strength, penalised.excluded(fits.masks)).log_det
    log_det -= np.log(strength[0, shrunk]).sum() + fit.unpenalised.fits.df * np.log(scale[0])
    penalty = strength[0, shrunk] @ fits.theta[0, shrunk] ** 2 / scale[0]
    return float((total(misfit, fit.counts) + penalty + log_det)[0])
