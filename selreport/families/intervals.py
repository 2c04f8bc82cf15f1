"""The probability that a continuous response falls in an interval."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from selreport.arrays import Array
from selreport.families.distribution import Nuisance, Weights, row_dispersion
from selreport.families.special import log_difference

if TYPE_CHECKING:
    from selreport.families.family import Family

_NODES, _SHARES = np.polynomial.legendre.leggauss(7)
_CENTRAL_SHARE = _SHARES[3] / 2
# The lowest node comes last, as the log density bends most there.
_GAUSS_RULE = [(_NODES[i], _SHARES[i] / 2) for i in (6, 5, 4, 2, 1, 0)]
# The rule is used where the middle is this many half-widths from the end of the support, and over
# a half-width the log density has a linear and a quadratic part no greater than these.
_CLEARANCE, _MOST_TILT, _MOST_BEND = 3.5, 1.2, 0.2


def log_interval(
    family: Family, lower: Array, upper: Array, eta: Array, nuisance: Nuisance, weights: Weights
) -> Array:
    """Return log P(lower < Y <= upper), from the density where that is accurate, else the tails."""
    result, accurate = _integrate(family, lower, upper, eta, nuisance, weights)
    if not accurate.all():
        given = lower, upper, eta, row_dispersion(nuisance, weights), nuisance.shape
        rest = ~accurate
        result[rest] = _subtract(family, *(np.broadcast_to(x, rest.shape)[rest] for x in given))
    return result


def _integrate(
    family: Family, lower: Array, upper: Array, eta: Array, nuisance: Nuisance, weights: Weights
) -> tuple[Array, Array]:
    """Integrate the density by Gauss's rule, and say where that is good to 1e-9.

    It is, where the log density is nearly level and zero is far off. This is the usual case,
    and the one in which tails are slowest and cancel.
    """
    distribution, half = family.distribution, (upper - lower) / 2
    middle = lower + half
    clear = np.isfinite(half) & (middle - distribution.mean_range[0] > _CLEARANCE * half)
    middle, half = np.where(clear, middle, 1.0), np.where(clear, half, 0.0)
    centre = family.log_density(middle, eta, nuisance, weights)
    # Relative to the middle, the log density is linear in the canonical parameter.
    tilt = distribution.canonical(family.link.inverse(eta), nuisance.shape)
    tilt = tilt - distribution.canonical(middle, nuisance.shape)
    precision = 1 / row_dispersion(nuisance, weights)
    tilt = tilt * (half * precision)
    level = distribution.log_saturated(middle, nuisance, weights)
    total = np.full(centre.shape, _CENTRAL_SHARE)
    for node, share in _GAUSS_RULE:
        y = middle + node * half
        bend = distribution.deviance(y, middle, nuisance.shape) * (precision / 2)
        total += share * np.exp(
            node * tilt + (distribution.log_saturated(y, nuisance, weights) - level - bend)
        )
    if distribution.kind == "mixed":  # near power 1, the density has narrow spikes
        bend = bend / (nuisance.shape - 1)
    accurate = clear & (np.abs(tilt) < _MOST_TILT) & (bend < _MOST_BEND) & np.isfinite(centre)
    return centre + np.log(total * (2 * half)), accurate


def _subtract(
    family: Family, lower: Array, upper: Array, eta: Array, dispersion: Array, shape: Array
) -> Array:
    """Subtract the two tails on the interval's side of the mean, which are the small ones."""
    mu, valid = family.link.inverse(eta), family.valid(eta)
    result = np.full(eta.shape, -np.inf)
    for above, inner, outer in (True, lower, upper), (False, upper, lower):
        rows = valid & ((lower >= mu) == above)
        given = mu[rows], Nuisance(dispersion[rows], shape[rows]), None, above
        larger, smaller = (family.distribution.log_tail(x[rows], *given) for x in (inner, outer))
        result[rows] = log_difference(larger, smaller)
    return result
