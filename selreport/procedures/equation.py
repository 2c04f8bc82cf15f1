"""From coefficients to the distributions of new rows. Nothing here needs a training row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import ALL, Array, Rows
from selreport.families import Family
from selreport.families.integrated import Mixture, integrated, widened
from selreport.families.joint_predictive import JointDistributions
from selreport.families.likelihood import Distributions, Likelihood
from selreport.families.predictive import Observations
from selreport.formulas import Design
from selreport.procedures.new_rows import NewRows

_STEP = 1e-5  # of a central difference in a predictor
VANISHED = 1e-5  # such a slope of a linked mean adds nothing to its error


class Columns(NamedTuple):
    """Where a linear predictor's columns are in the design, and whether it has no terms."""

    at: slice | Array
    constant: bool


class RandomEffect(NamedTuple):
    """A normal effect for each level of a factor.

    Attributes
    ----------
    factor, slope : str
        Keys of `Design.data`. A random intercept's slope is None.
    variance : (R, 1) array
        Of a new level's effect.
    seen : callable
        Returns the (R, levels) posterior variances, which a refit works out only if it is asked.
    mean : float
        Of a new level's effect, which only a saved model without a shift has.
    """

    factor: str
    slope: str | None
    variance: Array
    seen: Callable[[], Array]
    mean: float = 0.0


def mode_keeps_total(family: Family) -> bool:
    """Say whether the means at the effects' mode add up to the responses, and so can stand."""
    return not family.is_joint and family.is_canonical


@dataclass(frozen=True, eq=False)
class Equation:
    """All that R fits need to predict, besides their coefficients.

    Attributes
    ----------
    likelihood : Likelihood
    shape : (R, 1) array
    dispersion : callable
        Returns the (R, 1) dispersions, which a refit estimates only if it is asked.
    predictors : tuple of Columns
        One for each part of a family that has several, whose shape and dispersion are among them.
    random : tuple of RandomEffect
    unmet : mapping
        By grouping factor, the (R, levels + 1) mask of the levels that a refit lacks, if any.
    shift : callable
        Returns the (R, p) posterior means less the coefficients, or None if they are the same.
    """

    likelihood: Likelihood
    shape: Array
    dispersion: Callable[[], Array]
    predictors: tuple[Columns, ...] = ()
    random: tuple[RandomEffect, ...] = ()
    unmet: Mapping[str, Array] = field(default_factory=dict)
    shift: Callable[[], Array | None] = lambda: None

    def predict(self, new: NewRows, beta: Array, rows: Observations | None = None) -> Distributions:
        """Predict new rows from (R, p) coefficients; `rows` holds any responses."""
        rows = rows or new.unobserved()
        given = self._given(new, beta, rows)

        def centre() -> Distributions:
            return (
                given if (shift := self.shift()) is None else self._given(new, beta + shift, rows)
            )

        return self.over_effects(given, centre, new.design)

    def slopes(self, new: NewRows, predictive: Distributions) -> Any:
        """Return the (rows, p) slopes of the link of one fit's means in its coefficients."""
        if not isinstance(predictive, JointDistributions):
            return new.matrix()
        matrix, joint, link = new.dense(), predictive.joint, self.likelihood.family.link
        for j, (at, _) in enumerate(self.predictors):
            if j == 0 and joint.link_gives_mean:
                continue
            up, down = (
                joint.moments([x + h * (k == j) for k, x in enumerate(predictive.predictors)], None)
                for h in (_STEP, -_STEP)
            )
            # With no exposure the mean stays 0, whose link is infinite.
            change = np.where(up[0] == down[0], 0, link.link(up[0]) - link.link(down[0]))
            slope = change.T / (2 * _STEP)
            # Where inflation or a dispersion has vanished, the mean is the simpler family's. A
            # hurdle with no zeros in a few rows is as unsure as any separated binomial.
            is_zero = joint.parts[j].role == "zero"
            is_hurdle = is_zero and bool(joint.parts[0].blind_to)
            if j and not is_hurdle:
                slope[np.abs(slope) < VANISHED] = 0
            if is_zero:  # a chance that rounds to 0 or 1 must not hide that it diverges
                rounded = (is_hurdle | (up[0] == 0)) & np.isfinite(predictive.predictors[0])
                slope[rounded.T & (slope == 0)] = np.finfo(float).eps
            matrix[:, at] *= slope
        return matrix

    def over_effects(
        self,
        given: Distributions,
        centre: Callable[[], Distributions],
        design: Design,
        rows: Rows = ALL,
    ) -> Distributions:
        """Average some rows' distributions over what is not known of the random effects.

        They are `given` at the coefficients, and `centre` returns them at the posterior's mean.
        """
        if not self.random:
            return given

        def variance() -> Array:
            found = np.zeros(given.eta.shape)
            for each in self.random:
                by_level = np.hstack([each.seen(), each.variance])
                own = by_level.take(design.data[each.factor][rows], axis=1)
                found += own if each.slope is None else own * _size(each, design, rows) ** 2
            return found.clip(0)

        def mixture() -> Mixture:
            at = centre()
            if any(each.mean for each in self.random):
                means = (x.mean * self._unseen_size(x, design, rows) for x in self.random)
                at = replace(at, eta=at.eta + sum(means))
            return Mixture(at, np.sqrt(variance()))

        if given.family.is_least_squares:
            return widened(given, variance)
        if not mode_keeps_total(given.family):
            return integrated(given, mixture, np.True_)
        return integrated(given, mixture, self.unseen_variance(design, rows) > 0)

    def unseen_variance(self, design: Design, rows: Rows = ALL) -> Array:
        """Return the (R, rows) variance of the effects at levels that each fit lacks."""
        each = (x.variance * self._unseen_size(x, design, rows) ** 2 for x in self.random)
        return sum(each, np.zeros((len(self.shape), 1)))

    def _unseen_size(self, effect: RandomEffect, design: Design, rows: Rows) -> Array:
        codes, unmet = design.data[effect.factor][rows], self.unmet.get(effect.factor)
        unseen = codes < 0 if unmet is None else unmet.take(codes, axis=1)
        return unseen * _size(effect, design, rows) if unseen.any() else np.zeros(1)

    def _given(self, new: NewRows, beta: Array, rows: Observations) -> Distributions:
        if not self.predictors:
            return Distributions(self.likelihood, rows, new.eta(beta), self.shape, self.dispersion)
        matrix = new.matrix()
        eta = [
            beta[:, at] if constant else (matrix[:, at] @ beta[:, at].T).T
            for at, constant in self.predictors
        ]
        eta[0] = eta[0] if new.offset is None else eta[0] + new.offset
        return JointDistributions.of(self.likelihood, rows, eta)


def _size(effect: RandomEffect, design: Design, rows: Rows) -> Array | float:
    return 1.0 if effect.slope is None else design.data[effect.slope][0, rows]
