"""A batch of fits that have coefficients and a likelihood: the way out of the solver."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from selreport.arrays import ALL, Array, Rows, pieces, total
from selreport.families import Nuisance
from selreport.families.likelihood import Distributions
from selreport.families.predictive import Observations
from selreport.procedures.equation import Equation
from selreport.procedures.model import Model
from selreport.procedures.new_rows import NewRows
from selreport.procedures.procedure import Fitted, Tally
from selreport.procedures.safeguards import UnseenLevels, bounded, largest_response, unseen_levels
from selreport.procedures.takeuchi import RIDGE, takeuchi_df
from selreport.solver import costs
from selreport.solver.basis import Span, axes_of
from selreport.solver.costs import batch_size
from selreport.solver.edge import held_at_zero
from selreport.solver.glm import Fits, with_nuisance
from selreport.solver.inverse import invert
from selreport.solver.problem import Problem, Status

if TYPE_CHECKING:
    from selreport.procedures.regression import Regression

_NEAR_EDGE = 1e-5  # of the mean size of eta
_RUNAWAY = 1e3  # times the largest response: a mean that no data could support


class Detached(NamedTuple):
    """Fits without their procedure and rows, small enough to keep or to send between processes."""

    fits: Fits
    member: Array


@dataclass(frozen=True, eq=False)
class FittedRegression(Fitted):
    """R fits of a regression.

    Attributes
    ----------
    procedure : Regression
    fits : Fits
        In the solver's coordinates, which nothing outside `procedures` reads.
    train : (B, n) array
    member, split : (R,) arrays
    has_dispersion : bool
        Whether `fits` holds any free dispersion already.
    """

    procedure: "Regression"
    fits: Fits
    train: Array
    member: Array
    split: Array
    has_dispersion: bool = False
    sandwich: ClassVar[str] = "HC3"  # the robust covariance to advise for independent rows

    def __getitem__(self, some: Any) -> Self:
        if isinstance(some, slice) and some.indices(len(self)) == (0, len(self), 1):
            return self
        return replace(self, fits=self.fits[some], member=self.member[some], split=self.split[some])

    @property
    def detached(self) -> Detached:
        """What `Regression.attach` makes these fits from again."""
        return Detached(self.fits, self.member)

    def batches(self) -> Iterator[slice]:
        """Cut the fits into batches that are small enough to examine row by row."""
        return pieces(
            len(self), costs.fits_to_examine(self.train.shape[1], self.fits.theta.shape[1])
        )

    @property
    def model(self) -> Model:
        """The model whose columns the coefficients multiply."""
        return self.procedure.model

    @property
    def problem(self) -> Problem:
        """The problem whose matrix the fits' theta multiplies."""
        return self.procedure.problem

    @cached_property
    def counts(self) -> Array:
        """The (R, n) copies of each row that each fit was given."""
        return self.train[self.split].astype(float)

    # How the fits ended

    @property
    def df(self) -> Array:
        """The effective degrees of freedom of the mean; NaN for a fit that failed."""
        return np.where(self.fits.status < Status.FAILED, self.fits.df, np.nan)

    @property
    def rank(self) -> Array:
        """The effective number of coefficients in all predictors, however each fit ended."""
        return self.fits.df

    @property
    def charged_df(self) -> Array:
        """What the criteria count for the mean."""
        return self.df

    @property
    def unpenalised(self) -> "FittedRegression":
        """The part of these fits whose columns can be aliased or diverge: the design's first."""
        return self

    def column_df(self) -> Array:
        """Return each column's share of the (R, p) degrees of freedom."""
        shares, span = np.zeros((len(self), self.model.design.shape[1])), self.span
        if span is None:
            shares[:, self.problem.basis.kept] = 1
        else:
            np.put_along_axis(shares, span.columns, span.live, axis=1)
        return shares

    @property
    def converged(self) -> Array:
        """Which fits are at a finite maximum."""
        return self.fits.status == Status.CONVERGED

    @cached_property
    def separated(self) -> Array:
        """Which fits have no finite maximum."""
        return self.fits.status == Status.SEPARATED

    @property
    def usable(self) -> Array:
        """Which fits may be used to predict."""
        return self.fits.usable

    @property
    def lead(self) -> Array:
        """The scaled deviance by which the next peak falls short; infinite if none was found."""
        return self.fits.lead / self.dispersion[:, 0]

    @property
    def saturated(self) -> Array:
        """Which fits leave no residual for a dispersion, so that the likelihood has no maximum."""
        observations = self.model.observations(self.train)[self.split]
        solved = np.isfinite(self.fits.theta).all(axis=1) & (not self.procedure.penalised)
        return self.model.saturated(self.fits.df, observations) & solved

    @property
    def has_likelihood(self) -> Array:
        """Which fits have a likelihood to report, if perhaps not the greatest."""
        return (self.fits.status < Status.FAILED) & ~self.saturated

    @property
    def has_aliases(self) -> Array:
        """Which fits have columns that the others determine."""
        masks = self.fits.masks
        return self.fits.df < (self.model.design.shape[1] if masks is None else masks.sum(axis=1))

    def at_edge(self) -> Array:
        """Return which fits have their maximum where a mean reaches the end of its range."""
        family, y, found = self.model.family, self.model.rows.y, np.zeros(len(self), dtype=bool)
        if family.reaches_edge and np.isin(y, family.distribution.mean_range).any():
            for some in self.batches():
                found[some] = self[some].binding_rows().any(axis=1)
        return found & self.usable

    def binding_rows(self) -> Array:
        """Mark the (R, n) means that are on an edge, or as near it as any solver leaves them."""
        family, eta = self.model.family, self.in_sample().eta
        step = _NEAR_EDGE * np.abs(eta).mean(axis=1, keepdims=True)
        return np.asarray(~(family.valid(eta - step) & family.valid(eta + step)))

    def runaway_rows(self) -> Array:
        """Count the rows that each fit has given up on, by a mean far beyond every response."""
        family, found = self.model.family, np.zeros(len(self), dtype=int)
        for some in self.batches() if family.may_run_away else ():
            batch = self[some]
            means = np.abs(family.link.inverse(batch.in_sample().eta))
            largest = (np.abs(self.model.rows.y) * (batch.counts > 0)).max(axis=1, keepdims=True)
            found[some] = (means > _RUNAWAY * largest).sum(axis=1)
        return found * self.converged

    # Parameters

    @property
    def shape(self) -> Array:
        """The (R, 1) shape parameters."""
        return self.fits.shape

    @cached_property
    def dispersion(self) -> Array:
        """The (R, 1) maximum-likelihood dispersions, which are estimated when first asked for."""
        # A free shape is fitted with the mean, and any dispersion with it.
        if self.has_dispersion or self.model.family.distribution.free != ("dispersion",):
            return self.fits.dispersion
        batches = pieces(len(self), batch_size(self.train.shape[1], 1))
        found = (
            with_nuisance(self.problem, self.fits[i], self.train[self.split[i]]) for i in batches
        )
        return np.concatenate([fits.dispersion for fits in found])

    @property
    def nuisance(self) -> Nuisance:
        """The dispersion and the shape."""
        return Nuisance(self.dispersion, self.shape)

    def with_dispersion(self, known: bool = False) -> Self:
        """Return the fits with their dispersions in hand, which parts of them then inherit."""
        if self.has_dispersion:
            return self
        fits = self.fits if known else replace(self.fits, dispersion=self.dispersion)
        return replace(self, fits=fits, has_dispersion=True)

    @cached_property
    def span(self) -> Span | None:
        """The subspace that each fit's columns span, if not the whole."""
        return None if self.fits.masks is None else self.problem.basis.span(self.fits.masks)

    def coefficients(self) -> Array:
        """Return the (R, p) coefficients of the design's columns, zero for any left out."""
        size = batch_size(1, self.fits.theta.shape[1])
        batches = (self[some] for some in pieces(len(self), size))
        return np.vstack([self.problem.basis.coefficients(x.fits.theta, x.span) for x in batches])

    def columns_used(self) -> Array | None:
        """Return which of the design's columns each fit has, or None if all have all."""
        return self.fits.masks

    def terms_used(self) -> Array:
        """Return which of the model's terms each fit has, as an (R, terms) array."""
        masks = self.columns_used()
        used = np.full((len(self), len(self.model.formula.terms) + 1), masks is None)
        if masks is not None:
            fit, column = masks.nonzero()
            used[fit, self.model.design.term_of[column]] = True
        return used[:, :-1]  # the last is the intercept's

    # Predictions

    def predict(self, rows: Rows = ALL) -> Distributions:
        """Predict some of the shared rows, with the safeguards that a refit needs."""
        eta = self.problem.eta(self.fits.theta, rows)
        if self._unseen is not None:
            self._unseen.fill(eta, rows)
        if (separated := self.separated).any():
            eta[separated] = bounded(self.model, eta[separated], self._largest, rows)
        return self._distributions(self.model.rows[rows], eta)

    def in_sample(self) -> Distributions:
        """Return the fitted distributions of the training rows, exactly as they were fitted."""
        eta = self.problem.eta(self.fits.theta)
        if not self.train.all():  # a held-out row may hold anything, so lend it a training row's
            counts = self.train[self.split]
            eta = np.where(counts > 0, eta, eta[np.arange(len(eta)), counts.argmax(axis=1), None])
        fitted = self._distributions(self.model.rows, eta)
        if self.model.family.unbounded:
            return fitted
        return replace(fitted, certain=held_at_zero(self.problem, eta, self.counts, self.shape))

    def apparent(self, in_sample: Distributions) -> Distributions:
        """Return the predictions for the training rows, as new rows like them would get."""
        return in_sample

    @property
    def equation(self) -> Equation:
        """What takes these fits' coefficients to predictions for new rows."""
        return Equation(self.model.likelihood, self.shape, lambda: self.dispersion)

    def predict_new(
        self, new: NewRows, beta: Array, rows: Observations | None = None
    ) -> Distributions:
        """Predict new rows from these fits' coefficients; `rows` holds any responses."""
        return self.equation.predict(new, beta, rows)

    def schedule(self, test: Array, costly: bool) -> Iterator[tuple[Array, list[Rows]]]:
        """Yield usable fits, with pieces of rows that cover their test weights."""
        usable = np.flatnonzero(self.usable)
        for some, tiles in costs.schedule(self.problem.matrix, self.split[usable], test, costly):
            yield usable[some], tiles

    def only_vanished(self) -> Array:
        """Mark the fits that are at infinity only as whole parts vanish, which is harmless."""
        return np.zeros(len(self), dtype=bool)

    def count(self, tally: Tally, test: Array) -> None:
        """Add to a tally the fits that are separated or undetermined, and the unseen levels."""
        if self.separated.any():
            np.add.at(tally.separated, self.member, self.separated & ~self.only_vanished())
        if self.fits.complete.all():
            return
        explained = np.zeros(len(self), dtype=bool)
        if self._unseen is not None:
            explained[self._unseen.count(tally, self.member, test[self.split])] = True
        if not self.procedure.penalised:
            np.add.at(tally.undetermined, self.member, ~self.fits.complete & ~explained)

    # What the fits lean on

    @property
    def mean_square(self) -> Array | None:
        """The mean squared residuals, where they are known and decide every in-sample sum."""
        return None

    def pearson(self, in_sample: Distributions) -> Array:
        """Return Pearson's statistic over the residual degrees of freedom, if there are any."""
        return self.per_residual_df(total(in_sample.squared_pearson(), self.counts))

    @property
    def nobs(self) -> Array:
        """The copies in each fit's training set."""
        if len(self.train) > len(self):  # a few fits, cut from those to many training sets
            return self.counts.sum(axis=1, dtype=float)
        return self.train.sum(axis=1, dtype=float)[self.split]

    def per_residual_df(self, sums: Array) -> Array:
        """Divide each fit's sum by its residual degrees of freedom; NaN if there are none."""
        spare = self.nobs - self.df
        return sums / np.where(spare > 0, spare, np.nan)

    def inverse_information(self, information: Array) -> Array:
        """Return (Z'WZ + P)^-1 on each fit's columns, W being the counts times (R, n) values."""
        gram = self.problem.matrix.gram(self.counts * information)
        return invert(gram, axes_of(self.span), RIDGE)[0]

    def leverage(self, information: Array) -> Array:
        """Return the (R, n) diagonal of the hat matrix, for one copy of each row."""
        return information * self.problem.matrix.quadratic(self.inverse_information(information))

    def hat_values(self, in_sample: Distributions) -> Array:
        """Return the leverages at the fitted distributions."""
        return self.leverage(in_sample.information())

    def cooks_distance(self, in_sample: Distributions, hat: Array, scale: float) -> Array:
        """Return one fit's Cook's distances, as R defines them for a GLM."""
        return in_sample.squared_pearson()[0] * hat / ((1 - hat) ** 2 * scale * self.df[0])

    def takeuchi_df(self, in_sample: Distributions, leverage: Array, groups: Array | None) -> Array:
        """Return tr(J^-1 K), or NaN for a fit that has none."""
        fits, axes = self.with_dispersion().fits, axes_of(self.span)
        df = takeuchi_df(self.problem, fits, axes, in_sample.eta, self.counts, leverage, groups)
        return np.where(self.converged, df, np.nan)

    def finite_rows(self, counts: Array) -> list[Array]:
        """Return, for each predictor, the (R, n) mask of the rows where it has not diverged."""
        eta = self.problem.eta(self.fits.theta)
        return [bounded(self.model, eta, largest_response(self.model, counts), ALL) == eta]

    def averaged_counts(self) -> Array:
        """Return the (R, n) training counts over which to average the effect of an unseen level."""
        counts = averaged = self.train[self.split]
        # An infinite effect, cut off wherever the solver stopped, would swamp the average.
        for finite in self.finite_rows(counts) if self.separated.any() else ():
            fewer = averaged * (finite | ~self.separated[:, None])
            averaged = np.where(fewer.any(axis=1, keepdims=True), fewer, averaged)
        return averaged

    @cached_property
    def _largest(self) -> Array:
        return largest_response(self.model, self.train[self.split[self.separated]])

    @cached_property
    def _unseen(self) -> UnseenLevels | None:
        if not len(some := np.flatnonzero(~self.fits.complete)):
            return None
        lacking = self[some]
        counts, averaged = self.train[lacking.split], lacking.averaged_counts()
        terms = lacking.terms_used()
        return unseen_levels(self.model, some, counts, averaged, terms, lacking.coefficients)

    def _distributions(self, rows: Observations, eta: Array) -> Distributions:
        return Distributions(self.model.likelihood, rows, eta, self.shape, lambda: self.dispersion)
