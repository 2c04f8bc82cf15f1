"""Models with smooths or random effects, whose penalties are chosen anew in every refit."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array

from selreport.arrays import ALL, Array, Rows, part
from selreport.families.likelihood import Distributions
from selreport.families.zero_inflated import ZeroInflated
from selreport.procedures.cache import recent
from selreport.procedures.equation import Equation, RandomEffect, mode_keeps_total
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.fitted_joint import FittedJoint
from selreport.procedures.glm import Glm
from selreport.procedures.model import Model
from selreport.procedures.parts import mean_formula
from selreport.procedures.regression import Regression
from selreport.solver import costs
from selreport.solver.basis import Span
from selreport.solver.bordered import Gram, Inverse, bordered
from selreport.solver.glm import solve_all
from selreport.solver.joint_problem import JointProblem
from selreport.solver.problem import Problem, Status
from selreport.solver.smoothing.fit import PenalisedFits, solve_penalised
from selreport.solver.smoothing.joint import PenalisedJoint, Predictors, stack
from selreport.solver.smoothing.moments import Moments, moments
from selreport.solver.smoothing.penalised import PenalisedProblem
from selreport.solver.smoothing.starts import second_starts
from selreport.solver.smoothing.walled import Walled


@dataclass(frozen=True, eq=False)
class FittedAdditive(FittedRegression):
    """Fits whose df is a trace, and whose predictions are averaged over the random effects.

    Attributes
    ----------
    centred : bool
        Whether `fits` has been moved from the posterior's mode to its mean.
    typical : bool
        Whether predictions are at the coefficients as they are, with no averaging.
    """

    fits: PenalisedFits
    centred: bool = False
    typical: bool = False

    @property
    def penalised(self) -> PenalisedProblem:
        """The arrays that the solver worked on."""
        return penalised_problem(self.model)

    @property
    def charged_df(self) -> Array:
        """The degrees of freedom, and what estimating the penalties adds."""
        return self.df + self.fits.estimation_df

    def column_df(self) -> Array:
        """Return each column's share of the (R, p) effective degrees of freedom."""
        shrunk = self.fits.edf[:, self.penalised.layout.place]
        return np.hstack([self.unpenalised.column_df(), shrunk])

    @property
    def variances(self) -> Array:
        """The (R, penalties) variances of each block's coefficients."""
        return self.fits.variances

    @cached_property
    def unpenalised(self) -> FittedRegression:
        """The unpenalised columns' part of these fits, which alone can be aliased or diverge."""
        fits, layout = self.fits, self.penalised.layout
        rank = np.rint(fits.df - fits.edf[:, layout.place].sum(axis=1))
        masks = part(fits.masks, (ALL, slice(len(layout.basis.scale))))
        own = replace(fits, theta=fits.theta[:, layout.free], df=rank, masks=masks)
        return (FittedJoint if self.model.family.is_joint else FittedRegression)(
            self.procedure.unpenalised, own, self.train, self.member, self.split, True
        )

    @property
    def has_aliases(self) -> Array:
        """Which fits have unpenalised columns that the others determine."""
        return self.unpenalised.has_aliases

    @property
    def saturated(self) -> Array:
        """Which fits leave no residual for a dispersion, however hard the rest is shrunk."""
        return self.unpenalised.saturated

    @property
    def dispersion(self) -> Array:
        """The (R, 1) dispersions that maximise the likelihood with the effects integrated out."""
        return self.fits.dispersion

    @property
    def span(self) -> Span | None:
        """The subspace that each fit's unpenalised columns span, if not the whole."""
        return self.unpenalised.span

    def coefficients(self) -> Array:
        """Return the (R, p) coefficients of the design's columns, zero where a variance is."""
        return self._coefficients(self._predicting.fits.theta)

    def predict(self, rows: Rows = ALL) -> Any:
        """Predict some of the shared rows, averaging over the random effects."""
        if self.typical:
            return super().predict(rows)
        given = super(FittedAdditive, self._predicting).predict(rows)
        centre = lambda: super(FittedAdditive, self._centre).predict(rows)  # noqa: E731
        return self.equation.over_effects(given, centre, self.model.design, rows)

    def without_effects(self, places: Array) -> "FittedAdditive":
        """Return fits that predict a typical group, with the effects at these places at zero."""
        theta = self.fits.theta.copy()
        theta[:, places] = 0
        return replace(self, fits=replace(self.fits, theta=theta), typical=True)

    def apparent(self, in_sample: Distributions) -> Distributions:
        """Return the predictions for the training rows, as new rows like them would get."""
        return self.predict() if self._random.any() else in_sample

    @property
    def equation(self) -> Equation:
        """What takes these fits' coefficients to predictions for new rows."""
        penalties = self.model.design.penalties
        random = tuple(
            RandomEffect(each.variable, each.by, self.variances[:, [j]], partial(self._seen, j))
            for j, each in enumerate(penalties)
            if each.random
        )
        unmet = {penalties[j].variable: mask for j, mask in self._unmet.items()}
        return replace(super().equation, random=random, unmet=unmet, shift=self._shift)

    def gram(self, information: Array | None = None) -> Gram:
        """Return Z'WZ, W being the counts times (R, n) values, or else the fits' own."""
        penalised, at = self.penalised, (self.fits.theta, self.counts, self.fits.shape)
        weights: Array | None
        if information is not None:
            weights = np.where(self.counts > 0, self.counts * information, 0)
        elif (weights := penalised.expected_weights(*at)) is None:
            weights = penalised.sum_rows(*at)[2]
        return penalised.with_laplace(penalised.gram(weights), *at, self.fits.strength, 1)

    def posterior(self, information: Array | None = None) -> Inverse:
        """Return (Z'WZ + S)^-1, for the same W."""
        excluded = self.penalised.excluded(self.fits.masks)
        return self.gram(information).inverse(self.fits.strength, excluded)

    def inverse_information(self, information: Array | None = None) -> Array:
        """Return the same in full, which a large factor makes slow."""
        identity = np.eye(self.problem.matrix.width)
        return self.posterior(information).times(np.array([identity] * len(self)))

    def leverage(self, information: Array) -> Array:
        """Return the (R, n) diagonal of the hat matrix, for one copy of each row."""
        matrix = self.penalised.matrix
        return information * matrix.quadratic(self.posterior(information))

    def _coefficients(self, theta: Array) -> Array:
        beta = self.penalised.layout.coefficients(theta, self.span)
        for penalty, variance in zip(self.model.design.penalties, self.variances.T, strict=True):
            beta[:, penalty.columns] *= (variance != 0)[:, None]
        return beta

    @property
    def _random(self) -> Array:
        return np.array([each.random for each in self.model.design.penalties], dtype=bool)

    @cached_property
    def _moments(self) -> Moments:
        return moments(self.penalised, self.fits, self.counts, self._random)

    @cached_property
    def _centre(self) -> "FittedAdditive":
        """These fits at the posterior's mean."""
        fits = replace(self.fits, theta=self.fits.theta + self._moments.shift)
        return replace(self, fits=fits, centred=True)

    @property
    def _predicting(self) -> "FittedAdditive":
        """These fits at the coefficients that predict a level which they have seen."""
        stays = self.centred or not self._random.any() or mode_keeps_total(self.model.family)
        return self if stays else self._centre

    def _shift(self) -> Array | None:
        if not (self._random.any() and mode_keeps_total(self.model.family)):
            return None
        return self._coefficients(self._moments.shift)

    def _seen(self, j: int) -> Array:
        layout, columns = self.penalised.layout, self.model.design.penalties[j].columns
        return self._moments.variance[:, layout.place[columns - len(layout.basis.scale)]]

    @cached_property
    def _unmet(self) -> dict[int, Array]:
        """For each random effect with levels that some fit lacks, their mask, and then True."""
        design, found = self.model.design, {}
        splits, which = np.unique(self.split, return_inverse=True)
        for j, penalty in enumerate(design.penalties):
            if penalty.random:
                entries = np.ones(design.n), design.data[penalty.variable], np.arange(design.n + 1)
                copies = self.train[splits] @ csr_array(
                    entries, (design.n, len(penalty.columns) + 1)
                )
                if not copies[:, :-1].all():
                    found[j] = (copies == 0)[which]
        return found


class FittedJointAdditive(FittedAdditive, FittedJoint):
    """The same with several linear predictors."""

    @property
    def dispersion(self) -> Array:
        """The (R, 1) dispersions, which are among the coefficients."""
        return self.unpenalised.dispersion

    def hat_values(self, in_sample: Distributions) -> Array:
        """Return the leverages in the parts' unpenalised designs."""
        return self.unpenalised.hat_values(in_sample)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        """That of the information on the unpenalised columns, the others being integrated out."""
        free = self.penalised.layout.free
        unit = self.problem.unit(self.fits.theta, self.counts)[:, free, None]
        # A ridge of 1 keeps the eigenvectors, which a flat direction's rounding would swamp.
        strength = self.fits.strength.copy()
        strength[:, free] += unit[..., 0] ** -2
        inverse = self.gram().inverse(strength, self.penalised.excluded(self.fits.masks))
        covariance = inverse.head[:, free, free] / unit / unit.transpose(0, 2, 1)
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance))
        return 1 / values - 1, unit * vectors


class Additive(Regression):
    """A generalised additive mixed model, fitted by REML.

    Parameters
    ----------
    model : Model
    held : (penalties,) array, optional
        A smoothing parameter for each of the design's penalties, on the scale of the deviance,
        or NaN for one to estimate.
    """

    shrinks = True
    fitted_type, joint_type = FittedAdditive, FittedJointAdditive

    def __init__(self, model: Model, held: Array | None = None) -> None:
        self.model, self.labels = model, [model.formula.text]
        self.held = np.full(len(model.design.penalties), np.nan) if held is None else held

    @property
    def unpenalised(self) -> Glm:
        """The model of the unpenalised columns, which is this one with every variance at zero."""
        return _unpenalised(self.model)

    @property
    def problem(self) -> Problem:
        """The problem whose matrix the fits' theta multiplies."""
        return penalised_problem(self.model).problem

    @property
    def cost(self) -> float:
        """The work in one refit, where a row of a small GLM counts 1."""
        design = self.model.design
        largest = max((len(x.columns) for x in design.penalties if x.random), default=0)
        return costs.reml_refit(*design.shape, design.fixed, largest)

    def solve(self, counts: Array, tolerance: float, masks: Array | None = None) -> PenalisedFits:
        """Choose the penalties and fit, for each row of counts and of any (B, p) column masks."""
        penalised, null, design = penalised_problem(self.model), self.unpenalised, self.model.design
        distinct = distinct_observations(counts, self.model.counts)
        seen = counts if distinct is None else distinct
        if masks is None:
            start, used = null.solve(seen, tolerance), np.ones((len(seen), 1), dtype=bool)
        else:
            free = masks[:, : null.model.design.shape[1]]
            start = solve_all(null.problem, seen, None, None, free, tolerance)
            used = masks[:, [penalty.columns[0] for penalty in design.penalties]]
        held = np.where(used, self.held, np.inf)
        second = second_starts(null.problem, seen, start)
        fits = solve_penalised(penalised, counts, start, second, held, distinct, tolerance)
        lost = self.model.saturated(start.df, self.model.observations(counts))
        return replace(fits, masks=masks, status=np.where(lost, Status.FAILED, fits.status))

    def only(self, member: int) -> "Additive":
        """Return this procedure, which has one member."""
        return self


def regression_of(model: Model) -> Regression:
    """Return the procedure that fits all of a model's terms."""
    return Additive(model) if model.formula.penalised else Glm(model)


def null_regression(model: Model) -> Regression:
    """Return the model's family with only an intercept in each part, and any offset."""
    return regression_of(replace(model, formula=mean_formula(model.formula)).emptied())


def distinct_observations(counts: Array, copies: Array) -> Array | None:
    """Return how many observations are behind (B, n) counts, or None if none is a resample.

    Of a row that stands for m observations, c draws are expected to hit m (1 - (1 - 1/m)^c).
    """
    if not (resampled := (counts > copies).any(axis=1, keepdims=True)).any():
        return None
    if copies.max() == 1:
        return np.minimum(counts, 1)
    return np.where(resampled, copies * (1 - (1 - 1 / np.maximum(copies, 1)) ** counts), counts)


@recent(lambda model: model.design.n * model.design.fixed)
def penalised_problem(model: Model) -> PenalisedProblem:
    """Return the arrays that the solver works on."""
    design, free = model.design, _unpenalised(model).problem
    factors = [each.columns for each in design.penalties if each.random]
    tail = max(factors, key=len, default=np.arange(0))
    if isinstance(free, JointProblem):
        layout, matrix, pairs = stack(design, free, tail)
    else:
        layout, matrix = bordered(design, free.basis, free.matrix, tail)
    blocks = np.zeros((len(design.penalties), matrix.width))
    for block, penalty in zip(blocks, design.penalties, strict=True):
        block[layout.place[penalty.columns - len(free.basis.scale)]] = 1
    if isinstance(free, JointProblem):
        problem = replace(free, matrix=Predictors(free.matrix, matrix))
        inflated = isinstance(free.joint, ZeroInflated)
        own = {j: x for j, x in enumerate(design.penalties) if inflated and not x.predictor}
        intercepts = tuple(j for j, x in own.items() if x.random and x.by is None)
        curves = tuple(j for j, x in own.items() if not x.random)
        return PenalisedJoint(problem, matrix, layout, blocks, pairs, intercepts, curves)
    kind = Walled if model.family.reaches_edge else PenalisedProblem
    return kind(replace(free, matrix=cast(Any, matrix)), matrix, layout, blocks)


@recent(lambda model: model.design.n)
def _unpenalised(model: Model) -> Glm:
    return Glm(replace(model, design=model.design.unpenalised()))
