"""The subsets of a model's columns, from the quadratic approximation at the model's maximum.

Leaving columns out is a linear constraint on theta. So one inverse Hessian for each training set
starts every subset's fit, steers it without a Hessian of its own, and gives its Wald statistics.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from selreport.arrays import Array, dot, pieces
from selreport.solver import costs
from selreport.solver.basis import Span
from selreport.solver.batch import PerFit, training_mean
from selreport.solver.edge import is_well_inside, slacks
from selreport.solver.glm import Fits, steps_shape, with_nuisance
from selreport.solver.inverse import invert, or_nan, solve
from selreport.solver.iteration import Steps, iterate
from selreport.solver.joint_peaks import PLENTY
from selreport.solver.joint_problem import JointProblem
from selreport.solver.matrix import DenseMatrix
from selreport.solver.problem import NO_FITS, Problem, Status, times
from selreport.solver.warm import approach

_RIDGE = 1e-11  # of the information, which holds a level without rows or events still
_DETERMINED = 1e5  # a coefficient's variance, over the least in theta; the ridge leaves far more
_NEAR = 1.0  # the root mean square move in eta, beyond which the Hessian is no guide
_KEPT = 0.5  # the share of a row's distance from an edge that a start leaves it
_INDEFINITE = 0.8  # a further margin on a floor, where a row's curvature can pass through zero
_MOST_STEPS = 16
_LEFT = 3e-8  # of the misfit, which is well within a search's ties
_SLOWEST = 0.3  # a decrement's ratio to the last; the next ratio is taken to be its square root


def is_concave(problem: Problem) -> bool:
    """Say whether the likelihood has one peak, whatever the data."""
    return problem.has_one_peak if isinstance(problem, JointProblem) else problem.family.is_concave


def has_one_maximum(problem: Problem, counts: Array, width: int | None = None) -> bool:
    """Say whether a finite peak can be taken as the only one, by concavity or by plenty of rows.

    Plenty is for each of `width` coefficients. By default only a joint family's rows can be
    plenty, as its solver then looks no further either.
    """
    width = problem.matrix.width if isinstance(problem, JointProblem) else width
    fewest = np.count_nonzero(counts, axis=1).min()
    return is_concave(problem) or bool(width and fewest >= PLENTY * width)


@dataclass(frozen=True)
class _Subsets(PerFit):
    """R subsets, each of which holds some of the k optional coefficients at zero."""

    split: Array  # (R,) training sets
    precision: Array  # (R, k, k): the inverse of those coefficients' covariance, padded with zeros
    start: Array  # (R, r): the maximum of the quadratic approximation
    wald: Array  # (R,) statistics, at dispersion 1


class Quadratic:
    """A model's fit to each of B training sets, and its information there.

    Parameters
    ----------
    problem : Problem
    counts : (B, n) array
    fits : Fits
    optional : (k,) array
        The design columns that a subset may lack.
    """

    def __init__(self, problem: Problem, counts: Array, fits: Fits, optional: Array) -> None:
        self.problem, self.counts, self.fits, self.optional = problem, counts, fits, optional
        family, self.is_joint = problem.family, isinstance(problem, JointProblem)
        concave = is_concave(problem) and not fits.searched.any()
        alone = (fits.status == Status.CONVERGED) & np.isinf(fits.lead) & ~fits.searched
        self.sound = fits.usable if concave else alone
        self.trust = 1 if concave else _INDEFINITE
        # A joint fit with a level at infinity needs a cold start, which `joint_levels.py` makes
        # only on a design of its own.
        self.guides = alone | (not isinstance(problem, JointProblem) or problem.by_level is None)
        # Where steps are free, and eta is in units that say how fast the curvature can change.
        full_rank = len(problem.basis.kept) == len(problem.basis.scale)
        self.is_smooth = full_rank and (self.is_joint or (family.unbounded and problem.unitless))
        # With one peak, any point inside the edges at which the steps stop is the maximum.
        self.steers = self.is_smooth or (full_rank and concave and family.reaches_edge)
        self.on_edge = np.zeros(len(counts), dtype=bool)
        if not self.is_joint and family.reaches_edge:
            self.on_edge = ~(is_well_inside(problem, counts, self._theta) & concave)

    def start(self, span: Span, split: Array) -> Fits:
        """Return a start for the ordinary solver in each subspace."""
        problem, near, information = self.problem, self.fits[split], self._information[split]
        inverse = invert(information, span.axes, _RIDGE)[0]
        theta, shape = times(inverse, times(information, self._theta[split])), near.shape
        if not self.is_joint:
            shape[~self.sound[split]] = problem.family.distribution.initial_shape
            if problem.family.reaches_edge and problem.basis.intercept:
                for i in pieces(len(theta), costs.in_cache(problem.matrix.n)):
                    theta[i] = self._inside(theta[i], split[i])
            elif steps_shape(problem):
                theta, shape = approach(problem, self.counts[split], theta, shape, inverse)
        return replace(near, theta=theta, shape=shape, status=np.zeros_like(near.status))

    def maximise(self, masks: Array, split: Array) -> tuple[Array, Fits]:
        """Return which of some (R, p) subsets are near enough to score from here, and their fits.

        A fit's misfit and rank are exact, but its theta is too rough to predict from.
        """
        if not self.steers or (not self.is_joint and self._has_shape):
            return np.arange(0), self.fits[:0]
        near, subsets = self._subsets(masks, split)
        fits = self.fits[subsets.split]
        if len(near):
            fits.theta[:], status = iterate(_Chords(self, subsets), _MOST_STEPS)
            done = status == Status.CONVERGED
            if not self.is_smooth:
                done &= is_well_inside(self.problem, self.counts[subsets.split], fits.theta)
            near, fits = near[done], fits[done]
        return near, replace(fits, df=fits.df - (~masks[near]).sum(axis=1))

    def rises(self, masks: Array, split: Array, terms: list[Array], wanted: Array) -> Array:
        """Return floors on what dropping each of T terms adds to the misfit of (R, p) subsets.

        A row's curvature changes by at most a factor exp(|d|) as its eta moves by d, under the
        logit and log links. So the Wald statistic, shrunk by that factor for the row that moves
        farthest, is below the likelihood ratio. The proof needs only a third of the term's own
        move, which leaves a margin for other families. `terms` has each term's design columns, and
        the result is NaN where it isn't `wanted` or known.
        """
        rises = np.full(wanted.shape, np.nan)
        if not self.is_smooth:
            if self.steers:  # all that is known is that a subset fits no better
                known = np.zeros(masks.shape, dtype=bool)
                known[:, self.optional] = self._identified[split]
                rises[wanted & np.array([known[:, x].all(axis=1) for x in terms]).T] = 0
            return rises
        near, subsets = self._subsets(masks, split)
        if not len(near):
            return rises
        split, chords = subsets.split, _Chords(self, subsets)
        chords.aim(0)
        theta, (rows, across, covariance, determined) = chords.theta + chords.step, self._optional
        away = self._reach(theta - self._theta[split], split)
        error = np.expm1(away) * np.sqrt(np.abs(chords.decrement))  # in standard errors
        values, covariance = theta @ rows.T, covariance[split]
        freed = np.eye(len(rows)) - subsets.precision @ covariance
        covariance, moves = covariance @ freed, across[split] @ freed
        for term, columns in enumerate(terms):
            if not np.isin(columns, self.optional).all():
                continue
            at = np.searchsorted(self.optional, columns)
            if len(i := np.flatnonzero(wanted[near, term] & determined[split][:, at].all(axis=1))):
                pull = solve(covariance[np.ix_(i, at, at)], values[np.ix_(i, at)])
                z = (np.sqrt(dot(pull, values[np.ix_(i, at)])) - error[i]).clip(0)
                reach = away[i] + self._reach(times(moves[i][..., at], pull), split[i])
                rises[near[i], term] = z**2 * np.exp(-reach) * self.trust
        # A dispersion grows to take up some of the misfit, as the Gaussian's does in n log(RSS).
        scale = self.dispersion[split] + subsets.wald / self.counts[split].sum(axis=1)
        size = self._evidence[split, None]
        rises[near] = size * np.log1p(rises[near] / scale[:, None] / size)
        return rises

    def step(self, subsets: _Subsets, gradient: Array) -> Array:
        """Return Newton's steps by the model's Hessians, which keep to the subsets."""
        across, split = self._optional[1][subsets.split], subsets.split
        pull = times(subsets.precision, times(across.transpose(0, 2, 1), gradient))
        return times(self._inverse[0][split], gradient) - times(across, pull)

    @cached_property
    def dispersion(self) -> Array:
        """Each fit's dispersion, or 1 where that is in theta."""
        fits = self.fits if self.is_joint else with_nuisance(self.problem, self.fits, self.counts)
        return fits.dispersion[:, 0]

    @cached_property
    def quick(self) -> Problem:
        """The problem in single precision, unless a nearly flat direction would magnify that."""
        firm = (self._inverse[1] < DenseMatrix.condition_limit).all()
        return self.problem.float32 if firm else self.problem

    def _inside(self, theta: Array, split: Array) -> Array:
        """Shrink toward the mean, until no training row has lost much of its way to an edge."""
        problem, counts = self.problem, self.counts[split]
        flat = problem.family.link.link(training_mean(problem, counts))
        flat = flat * problem.basis.coordinates[:, 0]
        most, here, model = (
            slacks(problem, problem.eta(x)) for x in (flat, theta, self._theta[split])
        )
        least = _KEPT * np.minimum(model, most)
        short = (here < least) & (most > 0) & (counts[:, None] > 0)
        share = np.where(short, (most - least) / (most - here), 1).min(axis=(1, 2))
        return flat + share[:, None] * (theta - flat)

    def _subsets(self, masks: Array, split: Array) -> tuple[Array, _Subsets]:
        """Return the subsets that are near the model, and lack only what it determines."""
        rows, across, covariance, determined = self._optional
        held = ~masks[:, self.optional]
        # A dispersion that went to its limit may come back in a subset, though its slope is zero.
        firm = self.sound & ((self.fits.status == Status.CONVERGED) | (self._evidence > 1))
        i = np.flatnonzero((firm if self.is_joint else self.sound & ~self.on_edge)[split])
        i = i[(determined[split[i]] | ~held[i]).all(axis=1)]
        split, both = split[i], held[i, :, None] & held[i, None]
        precision = or_nan(np.linalg.inv, np.where(both, covariance[split], np.eye(len(rows))))
        precision, values = precision * both, self._theta[split] @ rows.T
        move = times(across[split], pull := times(precision, values))
        near = self.problem.norm(move / self._unit[split]) < _NEAR
        return i[near], _Subsets(split, precision, self._theta[split] - move, dot(pull, values))[
            near
        ]

    def _reach(self, steps: Array, split: Array) -> Array:
        """Return the most that each step moves the linear predictor of a training row."""
        matrix, reach = self.problem.float32.matrix, np.zeros(len(steps))
        steps = (steps / self._unit[split]).astype(matrix.dtype)
        for i in pieces(len(steps), costs.shapes_at_once(matrix.n)):
            parts = matrix.predictors(steps[i]) if self.is_joint else [matrix.predictor(steps[i])]  # type: ignore[attr-defined]
            for move in parts:
                if move.shape[1] > 1:
                    move *= self.counts[split[i]] > 0
                reach[i] = np.maximum(reach[i], np.abs(move).max(axis=1))
        return reach

    @property
    def _has_shape(self) -> bool:
        return "shape" in self.problem.family.distribution.free

    @cached_property
    def _evidence(self) -> Array:
        """At least how many Gaussian rows would determine the dispersion and shape as well."""
        problem, size = self.problem, np.count_nonzero(self.counts * (self.problem.y != 0), axis=1)
        if isinstance(problem, JointProblem):
            variances = np.einsum("bii->bi", self._inverse[0])
            for each, at in zip(problem.joint.parts, problem.matrix.slices, strict=True):
                if each.role == "dispersion":  # whose log has a variance of 1 / 2n, at the least
                    size = np.fmin(size, 0.5 / variances[:, at].sum(axis=1))
        elif self._has_shape:  # which the row with the largest mean may decide alone
            size = np.ones(len(size))
        return np.maximum(size, 1)

    @cached_property
    def _theta(self) -> Array:
        return np.where(self.sound[:, None], self.fits.theta, 0)

    @cached_property
    def _unit(self) -> Array:
        if isinstance(self.problem, JointProblem):
            return self.problem.unit(self._theta, self.counts)
        return np.ones((len(self.counts), 1))

    @cached_property
    def _information(self) -> Array:
        problem = self.problem
        # On an edge, the observed information can be singular.
        given = self._theta, self.counts, self.fits.shape
        information = problem.derivatives(*given, expected=self.on_edge).hessian
        information[~self.sound] = np.eye(problem.matrix.width)
        return information

    @cached_property
    def _inverse(self) -> tuple[Array, Array]:
        units = self._unit[:, None] * self._unit[..., None]
        inverse, condition = invert(self._information * units, ridge=_RIDGE)
        return inverse * units, condition

    @cached_property
    def _optional(self) -> tuple[Array, Array, Array, Array]:
        """The optional coefficients, and what each training set says of them.

        They are (k, r) rows that multiply theta, with (B, r, k) covariances with theta, (B, k, k)
        with each other, and a (B, k) mask of those that are determined.
        """
        identity = np.eye(self.problem.matrix.width)[None]
        rows = self.problem.basis.standardised(identity, None)[0, self.optional]
        across = self._inverse[0] @ rows.T
        covariance = rows @ across
        return rows, across, covariance, self._determined(rows, covariance, self._information)

    @cached_property
    def _identified(self) -> Array:
        """The same mask from the training rows unweighted, as an edge distorts the information."""
        rows, gram = self._optional[0], self.problem.matrix.gram(self.counts)
        covariance = rows @ invert(gram, ridge=_RIDGE)[0] @ rows.T
        return self._determined(rows, covariance, gram) & self.sound[:, None]

    def _determined(self, rows: Array, covariance: Array, information: Array) -> Array:
        largest = (np.einsum("bii->bi", information) * self._unit**2).max(axis=1)
        least = ((rows * self._unit[:, None]) ** 2).sum(axis=2) / largest[:, None]
        variance = np.einsum("bii->bi", covariance)
        return (variance > 0) & (variance < _DETERMINED * least)


class _Chords(Steps):
    """Whole steps that all take the larger model's Hessian."""

    def __init__(self, model: Quadratic, subsets: _Subsets) -> None:
        self.model, self.subsets, self.theta = model, subsets, subsets.start
        self.counts, self.decrement = model.counts[subsets.split], np.full(len(self.theta), np.nan)

    def aim(self, turn: int) -> tuple[Array, Array]:
        """Find the steps, and return the misfit that they should leave."""
        model, split = self.model, self.subsets.split
        given = self.theta, self.counts, model.fits.shape[split], NO_FITS
        gradient = model.quick.derivatives(*given).gradient
        self.step = model.step(self.subsets, gradient)
        before, self.decrement = self.decrement, dot(self.step, gradient)
        ratio = self.decrement / before
        error = np.abs(self.decrement) * np.fmin(np.sqrt(np.abs(ratio)), _SLOWEST)
        allowed = _LEFT * model.dispersion[split]
        return np.where((np.abs(ratio) > _SLOWEST) & (error > allowed), np.nan, error), allowed
