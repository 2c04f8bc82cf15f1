"""The no-information error: the mean loss over all n^2 pairings of a response with an X beta."""

import numpy as np

from selreport.arrays import Array
from selreport.assessment.losses import Loss
from selreport.families import Nuisance
from selreport.model import Model
from selreport.solver.matrix import TILE, pieces

ALL_PAIRS_UP_TO = 1000  # rows; above it, and with no shortcut, pairings are sampled
_SAMPLED_PAIRS = 2**19
_MOST_ROWS = 2**20


def no_information_error(
    model: Model, loss: Loss, linear: Array, nuisance: Nuisance, counts: Array
) -> float:
    """Return gamma for one fit, whose X beta is `linear`, on the rows that `counts` weights."""
    share = counts / counts.sum(dtype=float)
    for shortcut in (*(() if loss.own else (_by_means, _by_sorting)), _by_distinct_responses):
        if (gamma := shortcut(model, loss, linear, nuisance, share)) is not None:
            break
    else:
        gamma = _by_pairing(model, loss, linear, nuisance, counts)
    return np.inf if np.isnan(gamma) else gamma


def _by_means(
    model: Model, loss: Loss, linear: Array, nuisance: Nuisance, share: Array
) -> float | None:
    """Use that a deviance splits at the mean: E d(y, mu) = E d(y, mean y) + d(mean y, mu)."""
    rows, family, distribution = model.rows, model.family, model.family.distribution
    squared = loss.name in ("mse", "brier")
    if loss.function is not None and not squared:
        return None
    if squared and model.scale is not None:
        return None
    if loss.name == "nll" and (model.by_interval or model.tail_at_zero):
        return None

    def variance(mu: Array) -> Array:
        return np.ones_like(mu) if squared else distribution.variance(mu, nuisance.shape)

    y, weights = rows.y, rows.importance if squared else rows.weights
    mass = share if weights is None else share * weights
    one = np.ones(1)
    power_law = np.isclose(
        variance(one / 4) * variance(one), variance(one / 2) ** 2, 1e-12, 0
    ).all()
    if weights is not None and not power_law and distribution.likelihood.name != "binomial":
        return None  # the weight enters the variance function
    if rows.offset is not None:
        if family.link.name != "log" or not power_law:
            return None
        exposure = np.exp(rows.offset - rows.offset.max())  # d(y, e mu) = e^2 / V(e) d(y / e, mu)
        y, linear = y / exposure, linear + rows.offset.max()
        mass = mass * exposure**2 * variance(one) / variance(exposure)

    centre = np.ravel(mass @ y / mass.sum())
    at_centre = family.link.link(centre)
    if not family.valid(at_centre).all():
        return None
    shift = 0.0 if rows.offset is None else rows.offset - rows.offset.max()
    baseline = loss(model, rows, (at_centre + shift + np.zeros(len(y)))[None], nuisance)[0] @ share
    used = share > 0
    if squared:
        apart = (centre - family.link.inverse(linear[used])) ** 2
    else:
        apart = family.deviance(centre, linear[used], nuisance.shape, None)
    units = 2 * nuisance.dispersion if loss.name == "nll" else 1
    return float(baseline + mass.sum() * (apart @ share[used]) / units)


def _by_sorting(
    model: Model, loss: Loss, linear: Array, nuisance: Nuisance, share: Array
) -> float | None:
    """Use the distribution function of the predictions, for 0-1 and absolute loss."""
    rows = model.rows
    by_row = rows.offset is not None or (model.scale is not None and rows.weights is not None)
    if loss.name not in ("zero_one", "mae") or by_row:
        return None
    assert loss.function is not None
    y, mu = rows.observed, model.mean(linear[None], nuisance, None)[0]
    mass = share if rows.importance is None else share * rows.importance
    if loss.name == "zero_one":
        return float(mass.sum() * (loss.function(np.ravel(mass @ y / mass.sum()), mu) @ share))
    order = np.argsort(mu)
    centre = share @ mu
    y, mu, share = y - centre, mu[order] - centre, share[order]
    below = np.searchsorted(mu, y)
    cdf, partial_mean = np.r_[0, share.cumsum()][below], np.r_[0, (share * mu).cumsum()][below]
    return float(mass @ (y * (2 * cdf - 1) - 2 * partial_mean))


def _by_distinct_responses(
    model: Model, loss: Loss, linear: Array, nuisance: Nuisance, share: Array
) -> float | None:
    """Pair every prediction with each distinct response, where those are few."""
    rows, used = model.rows, np.flatnonzero(share)
    if rows.offset is not None or rows.weights is not None:
        return None
    _, first, which = np.unique(rows.observed[used], return_index=True, return_inverse=True)
    if len(first) > max(64, ALL_PAIRS_UP_TO**2 / len(used)):
        return None
    distinct, mass, gamma = rows[used[first]], np.bincount(which, share[used]), 0.0
    for piece in pieces(len(used), TILE / len(first)):
        eta = np.repeat(linear[used[piece], None], len(first), axis=1)
        gamma += share[used[piece]] @ loss(model, distinct, eta, nuisance) @ mass
    return float(gamma)


def _by_pairing(
    model: Model, loss: Loss, linear: Array, nuisance: Nuisance, counts: Array
) -> float:
    """Shift the predictions round a shuffled circle: by every step, or by a sample of steps."""
    total = int(counts.sum())
    size = min(total, _MOST_ROWS)
    copies = np.searchsorted(counts.cumsum(dtype=float), (np.arange(size) + 0.5) * (total / size))
    rng = np.random.RandomState(0)
    circle = np.tile(linear[copies[rng.permutation(size)]], 2)
    steps = np.arange(size)
    if size > ALL_PAIRS_UP_TO:
        steps = rng.randint(size, size=min(max(_SAMPLED_PAIRS // size, 16), 64))
    shifted = np.lib.stride_tricks.sliding_window_view(circle, size)
    rows, result = model.rows[copies], 0.0
    for piece in pieces(len(steps), TILE / size):
        eta = shifted[steps[piece]] + (0 if rows.offset is None else rows.offset)
        result += loss(model, rows, eta, nuisance).sum()
    return float(result / (size * len(steps)))
