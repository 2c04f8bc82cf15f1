"""Categories with no order."""

# ruff: noqa: D102 (the methods are documented on Joint)

from functools import cached_property, reduce

import numpy as np

from selreport.arrays import Array
from selreport.families.categorical import Categorical
from selreport.families.distribution import Weights
from selreport.families.joint import LARGEST_EXPONENT, Eta, Expansion, Part


class Multinomial(Categorical):
    """Each level but the first has a predictor: its log odds against the first."""

    name, links = "multinomial", ("logit",)
    takes_offset, suits_float32 = False, True

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return tuple(Part(str(level), "mean") for level in self.levels[1:])

    @property
    def reading(self) -> str:
        return f"Each level's coefficients are log odds against {str(self.levels[0])!r:.40}."

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        top, odds, total = _odds(eta)
        chosen = (
            (y == value) * 1.0 * each for value, each in zip(self.values[1:], eta, strict=True)
        )
        yield sum(chosen, -top - np.log(total))
        yield from self._from_odds(y, odds, total)

    def derivatives(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        return self._from_odds(y, *_odds(eta)[1:])

    def _from_odds(self, y: Array, odds: list[Array], total: Array) -> Expansion:
        shares = [np.divide(each, total, out=each) for each in odds]
        yield [
            (y == value).astype(p.dtype) - p
            for value, p in zip(self.values[1:], shares, strict=True)
        ]
        yield {
            (j, k): shares[j] * ((j == k) - shares[k])
            for k in range(len(odds))
            for j in range(k + 1)
        }

    def probabilities(self, eta: Eta) -> Array:
        top, odds, total = _odds(eta)
        return np.array([each / total for each in (np.exp(-top), *odds)])

    def predictors(self, probabilities: Array) -> list[Array]:
        return list(np.log(probabilities[1:] / probabilities[0]))


def _odds(eta: Eta) -> tuple[Array, list[Array], Array]:
    """Return a shift that prevents overflow, each exp(eta - shift), and the sum over all levels."""
    top = np.zeros(1, eta[0].dtype)
    if not all(each.max(initial=0) < LARGEST_EXPONENT for each in eta):
        top = reduce(np.maximum, eta, top)
        eta = [each - top for each in eta]
    odds = [np.exp(each) for each in eta]
    return top, odds, sum(odds, np.exp(-top))
