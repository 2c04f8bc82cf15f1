"""Student's t distribution, whose heavy tails give outliers a model."""

# ruff: noqa: D102 (the methods are documented on Joint)

from collections.abc import Iterator

import numpy as np
from scipy.special import digamma, poch, stdtr

from selreport.arrays import Array
from selreport.families.distribution import Weights, weigh
from selreport.families.gaussian import Gaussian
from selreport.families.joint import (
    DISPERSION,
    MEAN,
    Eta,
    Expansion,
    Joint,
    Part,
    Training,
    positive,
)
from selreport.families.special import LOG_2PI, log1p, log_probability

_MOST_ROUNDS = 40  # each takes about a digit off the pull of an outlier
_GAUSSIAN_FROM = np.log(1e3)  # degrees of freedom
_SERIES_FROM = 25  # half the df, from which four terms are good to 1e-14 and scipy's would cancel
_POWERS, _SERIES = np.arange(1.0, 8, 2), np.array([-1 / 8, 1 / 192, -1 / 640, 17 / 14336])


class StudentT(Joint):
    """(y - mu) sqrt(w / phi) is Student's t; the third predictor is the log of its df.

    If a share s of the rows can be fitted exactly, the likelihood is unbounded for any df below
    s / (1 - s), as the scale falls to zero. So the df have a floor: the Cauchy's 1.
    """

    name, kind, links, mean_range = "student_t", "continuous", ("identity",), Gaussian.mean_range
    one_peak, has_floor, takes_weights = False, True, True

    @property
    def parts(self) -> tuple[Part, ...]:
        return MEAN, DISPERSION, Part("df", "shape")

    def check(self, y: Array, weights: Weights, column: str) -> None:
        Gaussian().check(y, weights, column)

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        df, precision, residual = positive(eta[2]), weigh(np.exp(-eta[1]), weights), y - eta[0]
        constant, power = _constant(df / 2), (df + 1) / 2
        ratio = residual * residual * (precision / df)
        log_ratio = log1p(ratio)
        yield (next(constant) + (np.log(precision) - LOG_2PI) / 2) - power * log_ratio
        shrink = 1 / (1 + ratio)
        weight, share = shrink * (precision * (1 + 1 / df)), ratio * shrink
        score, spread, tail = weight * residual, power * share, log_ratio * (df / 2)
        yield [score, spread - 0.5, spread - tail + next(constant)]
        bend, half = spread * shrink, share * (df / 2)
        cross = bend - half
        yield {
            (0, 0): weight * (shrink - share),
            (0, 1): score * shrink,
            (0, 2): score * (1 / (df + 1) - share),
            (1, 1): bend,
            (1, 2): cross,
            (2, 2): tail - half + cross - next(constant),
        }

    def moments(self, eta: Eta, weights: Weights) -> tuple[Array, Array]:
        df = positive(eta[2])
        return eta[0], self._scale(eta, weights) ** 2 * np.where(df > 2, df / (df - 2), np.inf)

    def tail(self, q: Array, eta: Eta, weights: Weights, upper: bool) -> Array:
        t, df = (q - eta[0]) / self._scale(eta, weights) * (-1 if upper else 1), positive(eta[2])
        return log_probability(stdtr(df, t), stdtr(df, -t))

    def draw(self, rng: np.random.RandomState, eta: Eta, weights: Weights) -> Array:
        return eta[0] + self._scale(eta, weights) * rng.standard_t(positive(eta[2]))

    def start(self, y: Array, weights: Weights, training: Training) -> list[Array]:
        # Huber's estimate: least squares on responses drawn in toward the fit, until it settles.
        root = 1 if weights is None else np.sqrt(weights)
        centre = training.regress(y + 0 * training.average(y))
        scale = training.average(np.abs(y - centre) * root)
        moving = scale > 0
        for _ in range(_MOST_ROUNDS):
            limit = 2 * training.floor * scale / root  # wide enough that ties can't collapse it
            centre = np.where(
                moving, training.regress(centre + (y - centre).clip(-limit, limit)), centre
            )
            after = training.average(np.minimum(np.abs(y - centre), 2 * limit) * root)
            scale, moving = np.where(moving, after, scale), moving & (after < 0.8 * scale)
            if not moving.any():
                break
        return [centre, 2 * np.log(scale), np.log(4 + training.floor)]

    def restarts(self, start: list[Array], y: Array, training: Training) -> list[list[Array]]:
        # The far rows are taken for outliers, and then for part of a Gaussian.
        centre, spread, df = start
        return [[centre, spread - 2, df - 1.5], [centre, spread + 2, df + 3]]

    def limits(self, eta: Eta) -> dict[str, tuple[Array, str]]:
        meaning = "The degrees of freedom are infinite: the tails are no heavier than a Gaussian's"
        return {"df": (eta[2] > _GAUSSIAN_FROM, meaning)}

    def _scale(self, eta: Eta, weights: Weights) -> Array:
        return weigh(np.exp(-eta[1]), weights) ** -0.5


def _constant(x: Array) -> Iterator[Array]:
    """Yield log(Gamma(x + 1/2) / (Gamma(x) sqrt(x))), and its two derivatives in log x."""
    far, terms = x > _SERIES_FROM, x[..., None] ** -_POWERS * _SERIES
    yield np.where(far, terms.sum(axis=-1), np.log(poch(x, 0.5) / np.sqrt(x)))
    slope = x * (digamma(x + 0.5) - digamma(x))
    yield np.where(far, terms @ -_POWERS, slope - 0.5)
    # The trigamma's recurrence takes any x to where the series holds, and is quicker than scipy.
    steps, shifted = x[..., None] + np.arange(_SERIES_FROM), x + _SERIES_FROM
    gap = (shifted[..., None] ** -_POWERS @ (_SERIES * _POWERS * (_POWERS + 1)) - 0.5) / shifted**2
    gap -= ((steps + 0.25) / (steps * (steps + 0.5)) ** 2).sum(axis=-1)
    yield np.where(far, terms @ _POWERS**2, slope + x * x * gap)
