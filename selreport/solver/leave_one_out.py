"""Every row's leave-one-out fit, from the fit to all rows.

`Expansion` gives the mean at a fixed shape. Each row's training likelihood is a smooth function of
the shape and of the dispersion, so it is interpolated between a few values that all rows share, and
the polynomial is maximised.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from scipy.special import expit, logit

from selreport.arrays import Array, part, pieces, total
from selreport.families import Nuisance
from selreport.families.distribution import weigh
from selreport.families.tweedie_fit import POWER_RANGE
from selreport.solver.basis import axes_of, editable_axes
from selreport.solver.batch import has_own_eta, training_mean
from selreport.solver.binding import binding, on_edge
from selreport.solver.expansion import Expansion
from selreport.solver.glm import TIGHT, Fits
from selreport.solver.inverse import within
from selreport.solver.peaks import stands_alone
from selreport.solver.problem import Problem, Status, times
from selreport.solver.remote_rows import flattening_rows
from selreport.solver.warm import refine

_CELLS = 2**17  # fits times rows to work on at once, as some tens of such arrays are alive
_ROUNDING_SHOWS = 1e-5  # the share of the deviance that is left without a row
_SAME_PEAK = 0.3  # standard errors that a fit may move, of the 1.5 in which its peak stands alone
_SEARCHED = 20  # plain refits that take the time of one on an edge, or among several peaks
_SPIKY_POWER = 1.2  # below which a Tweedie likelihood can have many peaks
_VANISHED = 1e-6  # the deviance of a separated row, at most, when the solver stops
_EXACT_FIT = 1e4  # times the deviance of rounding error
_BY_MEAN_DEVIANCE = "gaussian", "inverse_gaussian"  # whose dispersion is the mean deviance
_NULL = 1e-10  # the relative eigenvalue of a direction that no row determines

# For a parameter on a log scale:
_PROBE = 0.01  # the step of the differences that say where the rows' estimates lie
_MARGIN, _LEAST_MARGIN = 0.3, 5e-4  # around those places, relative and absolute
_FARTHEST = 1.0  # from the full fit's value; a row that moves it further is refitted
_INTERPOLATION_ERROR = 1e-8
_FEWEST_NODES, _MOST_NODES = 4, 14
_NEWTON_STEPS = 5  # on a polynomial that is nearly a parabola, from its best node


def fits_at_once(problem: Problem) -> int:
    """Return how many fits to work on at once, so that memory is flat in their number."""
    matrix = problem.matrix
    return max(1, _CELLS // max(matrix.n, matrix.width**2 // 4))


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """The fits that lack one copy of a row, for each of R fits and each row.

    Attributes
    ----------
    problem : Problem
    counts : (1, n) array
    fits : Fits
        The fits to those counts, with their dispersions.
    """

    problem: Problem
    counts: Array
    fits: Fits

    def solve(self) -> tuple[Array, Nuisance, Array]:
        """Return each row's held-out eta, its nuisance parameters, and the mask of where they hold.

        All are (R, n) arrays, or broadcast to that. The full fit's values fill the other cells.
        An eta is infinite where the row's level has no finite maximum without it.
        """
        fits, free = self.fits, self.problem.family.distribution.free
        fitted, shape, dispersion = self.problem.eta(fits.theta), fits.shape, fits.dispersion
        if not self._wanted.any():
            return fitted, fits.nuisance, self._wanted
        if "shape" in free:
            eta, shape, dispersion = self._with_free_shape()
        else:
            eta, deviance = self._expansion.solve(self._wanted & (self._sole == 0))
            if free:
                dispersion = self._profile(np.arange(len(fits)), shape, deviance)[1]
        holds = self._wanted & np.isfinite(eta + shape + dispersion)
        if (sole := self._sole != 0).any():
            eta[sole], holds[sole] = np.inf * self._sole[sole], True
        if free:
            dispersion = np.where(holds, dispersion, fits.dispersion)
        if "shape" in free:
            shape = np.where(holds, shape, fits.shape)
        eta = np.where(holds & ~self.set_aside, eta, fitted)
        return eta, Nuisance(dispersion, shape), holds

    def refits(self) -> Array:
        """Return about how many refits each fit needs, or takes the time of."""
        family, refits = self.problem.family, (~self._wanted).sum(axis=1)
        if family.reaches_edge or not family.is_concave or family.distribution.name == "tweedie":
            refits *= np.where(self._wanted.any(axis=1), 1, _SEARCHED)
        if not self._wanted.any():
            return refits
        return refits + self._expansion.refits(self._wanted & (self._sole == 0))

    @property
    def set_aside(self) -> Array:
        """The (R, n) mask of the separated and binding rows, whose eta stays as it is."""
        return np.broadcast_to(self._expansion.counts == 0, self._wanted.shape)

    @cached_property
    def _expansion(self) -> Expansion:
        return self._finite_part[0]

    @cached_property
    def _finite_part(self) -> tuple[Expansion, Array]:
        """The fits without their separated rows, and which of those rows need a refit.

        A separated row has no say in the rest of the fit. Left out, it still goes to infinity if
        another row lies the same way along the diverging directions, as in a level with no events.
        """
        problem, fits, matrix = self.problem, self.fits, self.problem.matrix
        axes = axes_of(span := None if fits.masks is None else problem.basis.span(fits.masks))
        counts, theta = self.counts, np.where(fits.usable[:, None], fits.theta, 0)
        alone = np.zeros((len(fits), matrix.n), dtype=bool)
        if len(some := np.flatnonzero(fits.status == Status.SEPARATED)):
            counts = counts.repeat(len(fits), axis=0)
            axes = editable_axes(axes, len(fits), matrix.width)
            given = problem.y, problem.eta(theta[some]), fits.shape[some], problem.weights
            vanished = problem.family.deviance(*given) < _VANISHED * fits.dispersion[some]
            vanished &= ~has_own_eta(problem)
            gram, largest = within(matrix.gram(self.counts * ~vanished), axes[some])
            values, vectors = np.linalg.eigh(gram)
            null, rotated = values < _NULL * largest, axes[some] @ vectors
            mixture = np.random.RandomState(0).uniform(1, 2, null.shape[1])
            place = matrix.predictor(times(rotated, null * mixture))
            place = np.round(place / np.abs(place).max(axis=1, keepdims=True), 7)
            for fit, own in zip(some.tolist(), place, strict=True):
                kind = np.unique(own, return_inverse=True)[1]
                alone[fit] = (own != 0) & (np.bincount(kind, self.counts[0])[kind] < 2)
                at = theta[[fit]], self.counts, fits.shape[[fit]], part(span, np.array([fit]))
                alone[fit] |= flattening_rows(problem, *at).any()  # as nothing diverges there
            counts[some] *= place == 0
            alone[some[~counts[some].any(axis=1) | ~null.any(axis=1)]] = True
            live = np.abs(rotated).max(axis=1) > _NULL
            axes[some] = rotated * (live & ~null)[:, None]
            theta[some] = times(axes[some], times(axes[some].transpose(0, 2, 1), theta[some]))
        return self._off_edges(Expansion(problem, counts, theta, fits.shape, axes), alone)

    def _off_edges(self, at: Expansion, alone: Array) -> tuple[Expansion, Array]:
        """Set aside the rows that bind. They need refits, as do any rows that may free one."""
        problem, family, (count, width) = self.problem, self.problem.family, at.theta.shape
        if not (family.reaches_edge and family.is_concave) or family.distribution.free:
            return at, alone
        held = on_edge(problem, at.eta).any(axis=1) & (self.fits.status == Status.CONVERGED)
        if not (held.any() and width):
            return at, alone
        counts, leeway = at.counts * np.ones((count, 1)), np.full(alone.shape, np.inf)
        axes = editable_axes(at.axes, count, width)
        for i in np.flatnonzero(held).tolist():
            if found := binding(problem, self.counts, at.theta[[i]], at.shape[[i]], axes[i]):
                counts[i, found.rows], alone[i, found.rows] = 0, True
                axes[i], leeway[i] = found.axes, found.leeway
        at = replace(at, counts=counts, axes=axes)
        return at, alone | (np.abs(at.force) > leeway)

    @cached_property
    def _wanted(self) -> Array:
        """The cells whose refit has one maximum, in the neighbourhood of the full fit."""
        problem, fits, family = self.problem, self.fits, self.problem.family
        distribution, sound = family.distribution, fits.usable & fits.complete
        if not (problem.matrix.width and sound.any()):
            return np.zeros((len(fits), problem.matrix.n), dtype=bool)
        at, alone = self._finite_part
        counts = np.broadcast_to(at.counts, alone.shape)
        if distribution.name == "tweedie":
            sound &= fits.shape[:, 0] > _SPIKY_POWER
        if family.reaches_edge:
            sound &= ~(on_edge(problem, at.eta) & (counts > 0)).any(axis=1)
        if "dispersion" in distribution.free:
            sound &= self.counts.sum() - 1 > fits.df
            if distribution.name not in _BY_MEAN_DEVIANCE:  # an exact fit has no peak to look for
                rounding = distribution.resolution**2 * self.counts.sum()
                sound &= at.full_deviance[:, 0] > _EXACT_FIT * rounding
        wanted = ~alone & np.isfinite(at.force)
        if not family.is_concave:
            mean = training_mean(problem, counts)
            sound &= stands_alone(problem, counts, at.theta, at.shape, mean, at.axes)
            wanted &= at.force**2 * at.variance < _SAME_PEAK**2 * fits.dispersion
        return wanted & sound[:, None]

    @cached_property
    def _sole(self) -> Array:
        """-1 for a level's only event, 1 for its only non-event, and 0 in the other cells.

        Without that row the level goes to infinity, whatever the other coefficients do. Those
        matter only to a dispersion or a shape, which still needs a refit.
        """
        problem, sign = self.problem, np.zeros(self._wanted.shape, np.int8)
        if problem.family.distribution.free or (levels := problem.rare_levels) is None:
            return sign
        alone = [rows @ self.counts[0, levels.involved] == 1 for rows in levels.off_end]
        if np.any(alone):
            masks = self.fits.masks
            free = levels.free_in(None if masks is None else problem.basis.span(masks).axes)
            down, up = (
                1.0 * (free & x) @ rows > 0 for x, rows in zip(alone, levels.off_end, strict=True)
            )
            sign[:, levels.involved] = 1 * up - down
        return sign * (self._wanted & ~self.set_aside)

    def _with_free_shape(self) -> tuple[Array, Array, Array]:
        """Return the held-out eta, the shape and the dispersion."""
        problem, at, (count, n) = self.problem, self._expansion, self._wanted.shape
        centre, shape_at, ends, closed = _shape_scale(problem, self.fits.shape)
        # Nearly orthogonal to the shape, the mean can stay put while the range is found.
        halfway = at.eta + at.force * at.variance / 2

        def roughly(x: Array) -> Array:
            everyone, own = (
                problem.family.deviance(problem.y, eta, shape_at(x), problem.weights)
                for eta in (at.eta, halfway)
            )
            deviance = total(everyone, at.counts)[:, None] - own * (at.counts > 0)
            return self._profile(np.arange(count), shape_at(x), deviance)[0]

        nodes = _Nodes.around(roughly, centre, self._wanted, ends)
        shapes, fit = shape_at(nodes.values).reshape(-1, 1), np.tile(np.arange(count), len(nodes))
        eta, height, dispersion = found = np.empty((3, len(fit), n))
        # On many rows the shape barely moves, so what Newton's step lacks is the same at all nodes.
        lacks = at.solve(self._wanted) - at.by_one_step() if at.has_many_rows else None
        for piece in pieces(len(fit), fits_at_once(problem)):
            i, shape = fit[piece], shapes[piece]
            counts, axes = at.counts if len(at.counts) == 1 else at.counts[i], part(at.axes, i)
            every = np.broadcast_to(counts, (len(i), n))
            theta, solved = refine(problem, every, at.theta[i], shape, axes, TIGHT)
            there = Expansion(problem, counts, theta, shape, axes)
            if lacks is None:
                eta[piece], deviance = there.solve(self._wanted[i] & solved[:, None])
            else:
                eta[piece], deviance = there.by_one_step() + lacks[:, i]
            deviance[np.isnan(eta[piece]) | ~solved[:, None]] = np.nan
            height[piece], dispersion[piece] = self._profile(i, shape, deviance)
        eta, height, dispersion = found.reshape(3, len(nodes), count, n)
        place = nodes.peak(height, closed)
        if lacks is not None:
            place[at.matters(np.abs(lacks[0] * (nodes.at(place) - centre)))] = np.nan
        dispersion = np.exp(nodes.interpolate(np.log(dispersion), place))
        return nodes.interpolate(eta, place), shape_at(nodes.at(place)), dispersion

    def _profile(self, fit: Array, shape: Array, deviance: Array) -> tuple[Array, Array]:
        """Return each row's greatest training log-likelihood at some shapes, and its dispersion."""
        problem, distribution = self.problem, self.problem.family.distribution

        def loglik(log_dispersion: Array) -> Array:
            nuisance = Nuisance(np.exp(log_dispersion), shape)
            own = distribution.log_saturated(problem.y, nuisance, problem.weights)
            return (own @ self.counts.T) - own - deviance / (2 * nuisance.dispersion)

        if "dispersion" not in distribution.free:
            return loglik(np.zeros((1, 1))), np.ones(deviance.shape)
        n, full = self.counts.sum(), self.fits.dispersion[fit]
        share = (deviance + 1e-300) / (self._expansion.full_deviance[fit] + 1e-300)
        share[~(share > _ROUNDING_SHOWS)] = np.nan
        if distribution.name in _BY_MEAN_DEVIANCE:
            return share, full * share * (n / (n - 1))
        wanted = self._wanted[fit] & np.isfinite(share)
        typical = total(share, wanted)[:, None] / wanted.sum(axis=1, keepdims=True)
        centre = np.nan_to_num(np.log(full * typical), posinf=0, neginf=0)
        nodes = _Nodes.around(loglik, centre, wanted)
        heights = np.array([loglik(x) for x in nodes.values])
        place = nodes.peak(heights)
        return nodes.interpolate(heights, place), np.exp(nodes.at(place))


def _shape_scale(
    problem: Problem, shape: Array
) -> tuple[Array, Callable[[Array], Array], tuple[float, float], tuple[float, float]]:
    """Put a shape on a scale where the likelihood is smooth over a distance of 1.

    Returns its value there, the way back, the range to look in, and the ends of its own range.
    """
    shape = np.where(np.isfinite(shape), shape, problem.family.distribution.initial_shape)
    if problem.family.distribution.name == "tweedie":
        low, high = logit(_SPIKY_POWER - 1), logit(POWER_RANGE[1] - 1)
        return logit(shape - 1), lambda x: 1 + expit(x), (low, high), (-np.inf, high)
    largest, ends = max(weigh(problem.y, problem.weights).max(), 1), (0, np.inf)
    return np.log1p(shape * largest), lambda x: np.expm1(np.maximum(x, 0)) / largest, ends, ends


@dataclass(frozen=True)
class _Nodes:
    """Chebyshev points between (R, 1) ends. A place is a position among them, from -1 to 1."""

    low: Array
    high: Array
    places: Array

    @classmethod
    def around(
        cls,
        height: Callable[[Array], Array],
        centre: Array,
        wanted: Array,
        ends: tuple[float, float] = (-np.inf, np.inf),
    ) -> "_Nodes":
        """Span the peaks of the (R, n) heights, as one Newton step from `centre` finds them."""
        centre = np.clip(centre, ends[0] + _PROBE, ends[1] - _PROBE)
        down, here, up = (height(centre + h) for h in (-_PROBE, 0, _PROBE))
        step = _PROBE / 2 * (up - down) / np.maximum(2 * here - up - down, 1e-300)
        step = np.clip(step, ends[0] - centre, ends[1] - centre)
        step = np.where(wanted & np.isfinite(step), np.clip(step, -_FARTHEST, _FARTHEST), 0)
        least, most = step.min(axis=1, keepdims=True), step.max(axis=1, keepdims=True)
        margin = _MARGIN * np.maximum(most, -least) + _LEAST_MARGIN
        low = np.maximum(centre + least - margin, ends[0])
        high = np.minimum(centre + most + margin, ends[1])
        # Each further node divides the error by about 8 over the width.
        count = 1 + np.ceil(np.log(_INTERPOLATION_ERROR) / np.log((high - low).max() / 8))
        return cls(low, high, chebyshev.chebpts2(int(np.clip(count, _FEWEST_NODES, _MOST_NODES))))

    def __len__(self) -> int:
        return len(self.places)

    @property
    def values(self) -> Array:
        """The (G, R, 1) nodes."""
        return self.at(self.places[:, None, None])

    def at(self, place: Array) -> Array:
        """Return the values at some places."""
        return self.low + (self.high - self.low) * (place + 1) / 2

    def interpolate(self, values: Array, place: Array) -> Array:
        """Interpolate (G, R, n) values at (R, n) places."""
        return values[0] + polynomial.polyval(place, self._coefficients(values), tensor=False)

    def peak(self, heights: Array, closed: tuple[float, float] = (-np.inf, np.inf)) -> Array:
        """Return the places of the maxima, or NaN where one is in doubt or beyond the nodes.

        A maximum may lie at an end of the nodes that is one of the `closed` ends.
        """
        powers = self._coefficients(heights)
        first = powers[1:] * np.arange(1, len(self))[:, None, None]
        second = first[1:] * np.arange(1, len(self) - 1)[:, None, None]
        place = self.places[heights.argmax(axis=0)]
        for _ in range(_NEWTON_STEPS):
            slope, bend = (polynomial.polyval(place, x, tensor=False) for x in (first, second))
            step = slope / (bend := np.maximum(-bend, 1e-300))
            place = np.clip(place + step, -1, 1)
        half = (self.high - self.low) / 2
        # The first Chebyshev term left out is smaller than the last by about a quarter of `half`.
        doubt = np.abs(powers[-1]) * 2.0 ** (2 - len(self)) * half / 4 * len(self)
        inside = (np.abs(step) + doubt / bend) * half < 100 * _INTERPOLATION_ERROR
        at_end = (place == -1) & (self.low == closed[0])
        at_end |= (place == 1) & (self.high == closed[1])
        return np.where(inside | (at_end & (slope * place > doubt)), place, np.nan)

    def _coefficients(self, values: Array) -> Array:
        inverse = np.linalg.inv(polynomial.polyvander(self.places, len(self) - 1))
        return np.tensordot(inverse, values - values[0], 1)
