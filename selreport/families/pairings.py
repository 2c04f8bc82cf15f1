"""The mean deviance over all pairings of a response with a prediction, in linear time."""

import math

import numpy as np

from selreport.arrays import Array
from selreport.families.likelihood import Distributions


def split_at_mean(
    predictive: Distributions, share: Array, squared: bool
) -> tuple[Distributions, float] | None:
    """Use that a deviance splits at the mean: E d(y, mu) = E d(y, mean y) + d(mean y, mu).

    Parameters
    ----------
    predictive : Distributions
        Of one fit.
    share : (m,) array
        The rows' weights, which sum to 1.
    squared : bool
        Whether the squared error is wanted, in place of the family's own deviance.

    Returns
    -------
    tuple or None
        The prediction of the mean response for every row, and the second term. None where the
        deviance does not split.
    """
    rows, family, linear = predictive.rows, predictive.family, predictive.linear[0]
    distribution, shape = family.distribution, np.asarray(predictive.shape).item()

    def variance(mu: Array) -> Array:
        return np.ones_like(mu) if squared else distribution.variance(mu, shape)

    y, weights = rows.y, (rows.importance if squared else rows.weights)
    mass, shift = share if weights is None else share * weights, 0.0
    # V(mu) = mu^p just where V(1/4) V(1) = V(1/2)^2, among the variance functions here.
    quarter, half, whole = variance(np.array([0.25, 0.5, 1]))
    power_law = math.isclose(quarter * whole, half**2, rel_tol=1e-12)
    if weights is not None and not power_law and not distribution.has_trials:
        return None  # the weight enters the variance function
    if rows.offset is not None:
        if family.link.name != "log" or not power_law:
            return None
        shift = rows.offset.max()
        exposure = np.exp(rows.offset - shift)  # d(y, e mu) = e^2 / V(e) d(y / e, mu)
        y, linear = y / exposure, linear + shift
        mass = mass * exposure**2 * whole / variance(exposure)
    centre = np.ravel(mass @ y / mass.sum())
    at_centre = family.link.link(centre)
    if not family.valid(at_centre).all():
        return None
    used = share > 0
    if squared:
        apart = (centre - family.link.inverse(linear[used])) ** 2
    else:
        apart = family.deviance(centre, linear[used], shape, None)
    return predictive.with_linear(at_centre[None] - shift), mass.sum() * (apart @ share[used])
