"""The posterior means and variances of random effects, by Laplace's expansion about the mode.

With v each row's variance from the effects, the mean is V Z'(v l''') / 2 from the mode (Tierney
and Kadane 1986). The other coefficients move with it, to where the marginal likelihood peaks.
"""

from typing import NamedTuple

import numpy as np

from selreport.arrays import Array, total
from selreport.solver.bordered import Gram, Inverse
from selreport.solver.iteration import MOST_HALVINGS
from selreport.solver.smoothing.fit import PenalisedFits
from selreport.solver.smoothing.penalised import CERTAIN, PenalisedProblem


class Moments(NamedTuple):
    """Of each coordinate of theta: the (R, r) mean less the mode, and the variance."""

    shift: Array
    variance: Array


def moments(
    penalised: PenalisedProblem, fits: PenalisedFits, counts: Array, random: Array
) -> Moments:
    """Return the moments of the blocks that `random` marks, the others being taken as known.

    A row's variance is the sum of its levels', each times the square of any slope's variable.
    """
    blocks, at = penalised.blocks[random], (fits.theta, counts, fits.shape)
    weights = penalised.sum_rows(*at)[2]
    gram = penalised.gram(weights)
    given = gram.inverse(np.where(blocks.any(axis=0), fits.strength, CERTAIN))
    variance = np.nan_to_num(_by_level(gram, given, blocks)) * fits.scale
    variance *= (fits.variances[:, random] > 0) @ blocks
    if penalised.problem.is_quadratic:
        return Moments(np.zeros(variance.shape), variance)
    by_row = penalised.matrix.quadratic(given) * fits.scale * variance.any(axis=1, keepdims=True)
    pull = penalised.skew(*at, weights, by_row)
    strength = np.where(penalised.nuisance, CERTAIN, fits.strength)
    inverse = gram.inverse(strength, penalised.excluded(fits.masks))
    shift = np.nan_to_num(inverse.times(pull[..., None])[..., 0] / -2, posinf=0, neginf=0)
    shift[penalised.leans(*at)] = 0  # the expansion needs a peak that is smooth
    return Moments(_inside(penalised, fits.theta, shift, counts), variance)


def _by_level(gram: Gram, inverse: Inverse, blocks: Array) -> Array:
    """Return each level's variance, with twice its covariances with the effects of fewer levels.

    Those are averaged over its rows, which is exact for nested effects.
    """
    q, diagonal = gram.head.shape[1], inverse.diagonal()
    if len(blocks) == 1:
        return diagonal
    rank = (1 + np.argsort(np.argsort(blocks.sum(axis=1) + blocks[:, -1] / 2))) @ blocks
    coarser = rank[:q, None] < rank[:q]
    first = np.einsum("bij,bij,ij->bj", gram.head, inverse.head, coarser)
    last = -np.einsum("bil,bil->bl", gram.cross, inverse.across)
    information = gram.diagonal
    return diagonal + 2 * np.hstack([first, last]) / np.where(information > 0, information, np.inf)


def _inside(penalised: PenalisedProblem, theta: Array, shift: Array, counts: Array) -> Array:
    """Halve each shift until it leaves the training rows' means in the family's range."""
    problem = penalised.problem
    if problem.family.is_joint or problem.family.unbounded:
        return shift
    for _ in range(MOST_HALVINGS):
        if not (
            outside := total(1.0 * ~problem.family.valid(problem.eta(theta + shift)), counts) > 0
        ).any():
            break
        shift[outside] /= 2
    return shift
