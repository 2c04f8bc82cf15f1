"""The luck that candidates have in fitting their parameters, which no held-out loss shows.

Those losses show how a score would vary if the estimates stayed as they are. But fresh data move
the estimates too, and each parameter then gains a chi-square of its own. Where an estimate is near
zero, as for a smooth that is a line or a t that is a Gaussian, that is all the variation there is.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selreport.arrays import Array
from selreport.families.joint import Joint
from selreport.procedures.regression import Regression
from selreport.results.results import Results


class _Kind(NamedTuple):
    """Parameters that count as nested in each other, as a line is in a spline."""

    name: Hashable
    bounded: bool = False


_SPREAD = _Kind("spread", bounded=True)


@dataclass(frozen=True, eq=False)
class Luck:
    """The distinct parameters of all the candidates.

    Attributes
    ----------
    shares : (candidates, J) array
        The degrees of freedom, from 0 to 1, that each candidate spends on each.
    free : (J,) array
        The chance that each is estimated inside its range: a half for a variance that may be zero.
    """

    shares: Array
    free: Array

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Return the candidates' gains in `size` samples, in points of chi-square from the mean."""
        shape = size, len(self.free)
        gains = (rng.standard_normal(shape) ** 2 - 1) * (rng.random(shape) < self.free)
        return np.asarray(gains @ self.shares.T)

    def variance_against(self, candidate: int) -> Array:
        """Return the variance of each candidate's gain less one candidate's."""
        return np.asarray((self.shares - self.shares[candidate]) ** 2 @ (2 * self.free))


def luck_of(results: Results) -> Luck:
    """Return the luck of a comparison's candidates."""

    def find() -> Luck:
        df: dict[_Kind, Array] = defaultdict(lambda: np.zeros(len(results.table)))
        for procedure, members in results.plan:
            for kind, own in _df_by_kind(procedure).items():
                df[kind][members] = np.nan_to_num(own)
        kinds = sorted(df, key=repr)  # so that the order of the candidates changes no draw
        each = [(df[x][:, None] - np.arange(np.ceil(df[x].max()))).clip(0, 1) for x in kinds]
        free = np.repeat([0.5 if x.bounded else 1 for x in kinds], [x.shape[1] for x in each])
        shares = np.hstack(each)
        differs = np.ptp(shares, axis=0) > 0
        return Luck(shares[:, differs], free[differs])

    return results.derive("luck", find)


def _df_by_kind(procedure: Regression) -> dict[_Kind, Array]:
    """Add up each member's degrees of freedom by linear predictor and set of variables."""
    model, fits = procedure.model, procedure.full
    encoding, distribution = model.design.encoding, model.family.distribution
    roles: list[str] = [x.role for x in distribution.parts] or ["mean"]
    column_df, predictor = fits.column_df(), np.zeros(len(encoding.names), np.intp)
    for j, at in enumerate(encoding.columns):
        predictor[at] = j
    found: dict[_Kind, Array] = defaultdict(lambda: np.zeros(len(fits)))
    found[_SPREAD] += 0 if isinstance(distribution, Joint) else len(distribution.free)
    for block, at in encoding.placed_blocks():
        if at.stop > at.start:
            names = sorted({x for part in block.parts for x in encoding.factors[part.factor].kinds})
            role = roles[j := int(predictor[at.start])]
            kind = _Kind((role, j - roles.index(role), *names))
            is_spread = role in ("dispersion", "shape") and not names
            found[_SPREAD if is_spread else kind] += column_df[:, at].sum(axis=1)
    for penalty in encoding.penalties:
        found[_Kind(penalty.label, bounded=True)] += 1
    return found
