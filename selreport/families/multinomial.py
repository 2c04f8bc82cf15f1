"""Categories with no order."""

# ruff: noqa: D102 (the methods are documented on Joint)

from functools import reduce

import numpy as np

from selreport.arrays import Array
from selreport.families.categorical import Categorical
from selreport.families.distribution import Weights
from selreport.families.joint import Eta, Expansion, Part


class Multinomial(Categorical):
    """Each level but the first has a predictor: its log odds against the first."""

    name, links = "multinomial", ("logit",)
    takes_offset = False

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(Part(str(level), "mean") for level in self.levels[1:])

    @property
    def reading(self) -> str:
        return f"Each level's coefficients are log odds against {str(self.levels[0])!r:.40}."

    def expand(self, y: Array, eta: Eta, weights: Weights) -> Expansion:
        chosen, (log_total, shares) = (
            [(y == value) * 1.0 for value in self.values[1:]],
            _softmax(eta),
        )
        yield sum((own * each for own, each in zip(chosen, eta, strict=True)), -log_total)
        yield [own - p for own, p in zip(chosen, shares, strict=True)]
        yield {
            (j, k): shares[j] * ((j == k) - shares[k])
            for k in range(len(eta))
            for j in range(k + 1)
        }

    def probabilities(self, eta: Eta) -> Array:
        log_total, shares = _softmax(eta)
        return np.array([np.exp(-log_total), *shares])

    def predictors(self, probabilities: Array) -> list[Array]:
        return list(np.log(probabilities[1:] / probabilities[0]))


def _softmax(eta: Eta) -> tuple[Array, list[Array]]:
    """Return log(1 + the sum of the odds), and the probabilities of all levels but the first."""
    top = reduce(np.maximum, eta, np.zeros(1))
    odds = [np.exp(each - top) for each in eta]
    total = sum(odds, np.exp(-top))
    return top + np.log(total), [each / total for each in odds]
