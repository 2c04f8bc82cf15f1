"""The luck that candidates have in fitting their parameters, which no held-out loss shows.

Those losses show how a score would vary if the estimates stayed as they are. But fresh data move
the estimates too, and each parameter then gains a chi-square of its own. Where an estimate is near
zero, as for a smooth that is a line or a t that is a Gaussian, that is all the variation there is.
"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Array
from selreport.results.results import Results

_OF_MEAN, _OF_SPREAD, _OF_PENALTY = range(3)
_INSIDE = 0.5  # the chance that a variance or a shape which is truly zero is estimated above it


@dataclass(frozen=True, eq=False)
class Luck:
    """The candidates' parameters, taken as nested by their number, which overstates no difference.

    Attributes
    ----------
    shares : (candidates, J) array
        The degrees of freedom, from 0 to 1, that each candidate spends on each.
    kinds : (J,) array
        Whether each is a coefficient, a dispersion or shape, or a penalty's variance.
    """

    shares: Array
    kinds: Array

    def draw(self, rng: np.random.Generator, size: int, price: float) -> Array:
        """Return the candidates' gains in `size` samples, in points of chi-square.

        The scores hold the average gain already. But a penalty's variance is charged only as it is
        used, and then at the rule's `price` for a parameter.
        """
        squares = rng.standard_normal((size, len(self.kinds))) ** 2
        gains = np.where(self.kinds == _OF_PENALTY, (squares - price).clip(0), squares - 1)
        return np.asarray((gains * (rng.random(gains.shape) < self._inside)) @ self.shares.T)

    def variance_against(self, candidate: int) -> Array:
        """Return the variance of each candidate's chi-squares less one candidate's."""
        return np.asarray((self.shares - self.shares[candidate]) ** 2 @ (2 * self._inside))

    @property
    def _inside(self) -> Array:
        return np.where(self.kinds == _OF_MEAN, 1, _INSIDE)


def luck_of(results: Results) -> Luck:
    """Return the luck of a comparison's candidates."""

    def find() -> Luck:
        numbers = np.zeros((3, len(results.table)))
        for procedure, members in results.plan:
            model, free = procedure.model, procedure.full.unpenalised
            numbers[_OF_MEAN, members] = np.nan_to_num(free.df)
            numbers[_OF_SPREAD, members] = model.family.distribution.extra_parameters
            numbers[_OF_PENALTY, members] = len(model.design.penalties)
        each = [(x[:, None] - np.arange(np.floor(x.min()), x.max())).clip(0, 1) for x in numbers]
        return Luck(np.hstack(each), np.repeat(np.arange(3), [x.shape[1] for x in each]))

    return results.derive("luck", find)
