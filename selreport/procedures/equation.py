"""From coefficients to the distributions of new rows. Nothing here needs a training row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import ALL, Array, Rows
from selreport.families.integrated import integrated
from selreport.families.joint_predictive import JointDistributions
from selreport.families.likelihood import Distributions, Likelihood
from selreport.families.predictive import Observations
from selreport.formulas import Design
from selreport.procedures.new_rows import NewRows

_STEP = 1e-5  # of a central difference in a predictor


class Columns(NamedTuple):
    """Where a linear predictor's columns are in the design, and whether it has no terms."""

    at: slice | Array
    constant: bool


class RandomEffect(NamedTuple):
    """A grouping factor and any slope, as keys of `Design.data`; a new level's (R, 1) moments."""

    factor: str
    slope: str | None
    mean: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class Equation:
    """All that R fits need to predict, besides their coefficients.

    Attributes
    ----------
    likelihood : Likelihood
    shape : (R, 1) array
    dispersion : callable
        Returns the like, which a refit estimates only if it is asked.
    predictors : tuple of Columns
        One for each part of a family that has several, whose shape and dispersion are among them.
    random : tuple of RandomEffect
    unmet : mapping
        By grouping factor, the (R, levels + 1) mask of the levels that a refit lacks, if any.
    """

    likelihood: Likelihood
    shape: Array
    dispersion: Callable[[], Array]
    predictors: tuple[Columns, ...] = ()
    random: tuple[RandomEffect, ...] = ()
    unmet: Mapping[str, Array] = field(default_factory=dict)

    def predict(self, new: NewRows, beta: Array, rows: Observations | None = None) -> Distributions:
        """Predict new rows from (R, p) coefficients; `rows` holds any responses."""
        rows = rows or new.unobserved()
        if not self.predictors:
            given = Distributions(self.likelihood, rows, new.eta(beta), self.shape, self.dispersion)
            return self.over_unseen(given, new.design) if self.random else given
        matrix = new.matrix()
        eta = [
            beta[:, at] if constant else (matrix[:, at] @ beta[:, at].T).T
            for at, constant in self.predictors
        ]
        eta[0] = eta[0] if new.offset is None else eta[0] + new.offset
        given = JointDistributions.of(self.likelihood, rows, eta)
        return self.over_unseen(given, new.design) if self.random else given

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
            matrix[:, at] *= (link.link(up[0]) - link.link(down[0])).T / (2 * _STEP)
        return matrix

    def over_unseen(self, given: Distributions, design: Design, rows: Rows = ALL) -> Distributions:
        """Average some rows' distributions over the random effects at levels that a fit lacks."""
        mean, variance = self.unseen_moments(design, rows)
        return integrated(replace(given, eta=given.eta + mean) if mean.any() else given, variance)

    def unseen_moments(self, design: Design, rows: Rows = ALL) -> tuple[Array, Array]:
        """Return the (R, rows) mean and variance of the effects at levels that each fit lacks."""
        means, variances = np.zeros((2, len(self.shape), len(np.empty(design.n, bool)[rows])))
        for factor, slope, mean, variance in self.random:
            codes = design.data[factor][rows]
            unseen = self.unmet[factor].take(codes, axis=1) if factor in self.unmet else codes < 0
            size = unseen if slope is None else unseen * design.data[slope][0, rows]
            means += mean * size
            variances += variance * size**2
        return means, variances
