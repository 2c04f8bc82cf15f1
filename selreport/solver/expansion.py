"""How a fit's mean responds to the loss of one row, for every row at once.

Leaving out a copy of row i pushes the fit along H^-1 z_i, with a force that is minus the row's own
score. The response to that force is a power series whose first term is Newton's step, and whose
next two come from `series_terms.py`. A row for which the series falls short is solved by
further steps with the full fit's Hessian. Whatever remains is handed back for a true refit.
Beside large factors, `by_level.py` takes the place of the series, in all rows or in some,
and `near_rows.py` that of the steps. On many rows, a sample of steps shows how cautious the bounds
are, which can spare the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from selreport.arrays import ALL, Array, dot, nan_as_inf, part, pieces, total
from selreport.solver.by_level import Fit, Others, by_level_cost, solve_by_level
from selreport.solver.costs import batch_size, shapes_at_once
from selreport.solver.inverse import invert
from selreport.solver.iteration import WarmSteps, iterate
from selreport.solver.near_rows import solve_by_near_rows
from selreport.solver.problem import NO_FITS, Problem, Status, times
from selreport.solver.series_terms import pairs_cost, series_terms, terms_by_pairs, terms_cost
from selreport.solver.sparse import SparseMatrix

_SERIES_ERROR = 2e-7  # the bound on the first term left out, in eta; the term is mostly far smaller
_BY_LEVEL_ERROR = 5e-7  # on the sum of several such bounds, beside a large factor
_STEPS_ERROR = 1e-8  # and on what further steps leave
_MANY_ROWS = 10_000  # from which steps are dear, and are taken only where a mean loss needs them
_MEAN_LOSS_ERROR = 4e-7  # relative, so that a difference of two is within a record's 1e-6
_WORST_ERROR = 1e-4  # in any one row's eta
_SAMPLE = 16  # rows of a fit
_SAFETY = 2  # times the largest share of its bound that an error in the sample reaches
_LEAST_SHARE = 0.1  # so that the few rows which a sample can miss do little harm
_USUAL_SHARE = 0.3  # that it comes to for answers by level, as measured
_ROUNDING_SHOWS = 1e-5  # the share of the information that is left without a row
_CONDITION_LIMIT = 1e11  # beyond this, rounding shows in the leverages
_DIFFERENCE = 1e-3  # the step of central differences, relative to the scale of eta
_SERIES_RADIUS = 0.5  # of the ratio of its terms, beyond which the series is no guide
_MOST_STEPS = 30
_SLOW = 0.7  # steps that shrink by less are heading for infinity, or cost more than a refit
_RENEWAL = 3  # steps, after which the Hessian's correction is made anew
_STEPS_PER_ROW = 3  # as a rule
_STEPS_PER_REFIT = 12  # in time, as measured: a refit needs Hessians too
_PRODUCTS_PER_CELL = 60  # of a tensor, in the time that a step spends on one row's score
_BY_LEVEL = 0  # in place of the order of a series
_BY_SERIES = -1  # in place of the position of a factor
_HEADROOM = 4  # the series keeps the rows that are this far within what is allowed
_NEAR_HEADROOM = 1.3  # and the levels those that are this far, as what follows them is dearer
_SHARPER = 4  # times: the bound from pairs of rows is at least about this far under the series'
_FEWEST_NEAR = 8  # cells of a fit, whose steps take as long as finding their near rows


class _Answer(NamedTuple):
    """(R, n) results like those of `solve_by_level`, and the position of the factor behind each."""

    move: Array
    loss: Array
    error: Array
    factor: Array


def _of_series(move: Array, loss: Array, error: Array) -> _Answer:
    """Return an answer by a series, without a move where that is no guide."""
    move[np.isnan(error)] = np.nan
    return _Answer(move, loss, error, np.broadcast_to(_BY_SERIES, move.shape))


def _better(first: _Answer, second: _Answer) -> _Answer:
    """Return each cell's answer with the smaller bound."""
    better = first.error < nan_as_inf(second.error)
    return _Answer(*(np.where(better, *x) for x in zip(first, second, strict=True)))


def _per_fit(cells: Array) -> float:
    return np.count_nonzero(cells) / len(cells)


def _sample(sizes: Array) -> Array:
    """Mark each fit's largest cell, and others at even steps of the running sum of ranked sizes."""
    order, marked = np.argsort(-sizes, axis=1), np.empty(sizes.shape, dtype=bool)
    sums = np.take_along_axis(sizes, order, 1).cumsum(axis=1)
    steps = np.ceil(sums / sums[:, -1:] * _SAMPLE)
    np.put_along_axis(marked, order, np.diff(steps, prepend=0) > 0, 1)
    return marked


@dataclass(frozen=True, eq=False)
class Expansion:
    """R fits at fixed shapes, as they respond to the loss of one copy of a row.

    Attributes
    ----------
    problem : Problem
    counts : (R, n) or (1, n) array
    theta : (R, r) array
    shape : (R, 1) array
    axes : (R, r, q) array or None
    """

    problem: Problem
    counts: Array
    theta: Array
    shape: Array
    axes: Array | None

    @cached_property
    def eta(self) -> Array:
        """The (R, n) fitted linear predictors."""
        return self.problem.eta(self.theta)

    @cached_property
    def variance(self) -> Array:
        """Each row's z' H^-1 z: the variance of its eta, at dispersion 1."""
        return self.problem.matrix.quadratic(self._inverse) * (self.counts > 0)

    @cached_property
    def force(self) -> Array:
        """The multiple of H^-1 z that is Newton's step; NaN where the row determines its fit."""
        return -self._derivatives[0] / self._spare

    @cached_property
    def full_deviance(self) -> Array:
        """The fits' (R, 1) deviances."""
        return total(self.deviance(self.eta), self.counts)[:, None]

    def deviance(self, eta: Array) -> Array:
        """Return each row's deviance at (R, n) linear predictors."""
        return self.problem.family.deviance(self.problem.y, eta, self.shape, self.problem.weights)

    def solve(self, wanted: Array) -> tuple[Array, Array]:
        """Return the held-out eta and the training deviance, or NaN where a refit is needed.

        Only the cells of the (R, n) mask `wanted` get more than the series. The deviance is left at
        zero for a family with nothing to estimate from it.
        """
        (found, short), by_level = self._planned(), self._plan[0] == _BY_LEVEL
        if checked := self._checked(found, short & wanted, by_level):
            found, short = checked, self._left_by(checked)
        eta, deviance = self._after(found.move, found.loss)
        eta[short] = np.nan
        start = np.where(np.isnan(found.move), self.force * self.variance, found.move)
        cells = short & wanted & np.isfinite(start)
        eta[cells], deviance[cells] = self._stepped(cells, found._replace(move=start), by_level)
        eta[~self.problem.family.valid(eta)] = np.nan
        return eta, deviance

    def by_one_step(self) -> Array:
        """Return what `solve` would, were Newton's step exact."""
        return np.array(self._after(*self._series(1)))

    @property
    def has_many_rows(self) -> bool:
        """Whether rows may be less exact where that can't show in a mean loss."""
        return self.problem.matrix.n >= _MANY_ROWS

    def matters(self, error: Array, harmless: Array | float = _SERIES_ERROR) -> Array:
        """Mark the cells that need a better answer, given bounds on their errors in eta."""
        marked = ~(error < harmless * self._scale)
        if not (self.has_many_rows and marked.any()):
            return marked
        harm = nan_as_inf(np.where(error < _WORST_ERROR * self._scale, error * self._sway, np.inf))
        ranked = np.sort(harm, axis=1)
        beyond = np.where(ranked.cumsum(axis=1) > _MEAN_LOSS_ERROR, ranked, np.inf)
        return marked & (harm >= beyond.min(axis=1, keepdims=True))

    def refits(self, wanted: Array) -> Array:
        """Return about how many refits each fit needs, or takes the time of, for those cells."""
        short = self._plan[1] & wanted
        hopeless = short & ~(self._ratio < 2 * _SERIES_RADIUS)
        share = np.where(hopeless, 1, _STEPS_PER_ROW / _STEPS_PER_REFIT)
        return (short * share).sum(axis=1)

    def _planned(self) -> tuple[_Answer, Array]:
        """Return the answer that the plan calls for, and the cells for which it falls short."""
        order, short = self._plan
        if order == 3 and self._cost_by_pairs < terms_cost(self.problem.matrix, self._rank, 3):
            return self._with_pairs(self._by_series(), self._in_doubt)
        found = (self._by_level if order == _BY_LEVEL else None) or self._by_series(order)
        # On few rows, where each must be within its own bound, the pairs seldom settle any more.
        may_gain = order != 3 and self.has_many_rows and self._steps_cost(short) > 0
        if may_gain and (cells := self._worth_pairs(found, short)).any():
            return self._with_pairs(found, cells)
        return found, short

    def _after(self, move: Array, loss: Array) -> tuple[Array, Array]:
        """Return eta and the training deviance, given the moves and the log-likelihood lost."""
        eta, deviance = self.eta + move, np.zeros(move.shape)
        if self.problem.family.distribution.free:
            deviance = self.full_deviance + 2 * loss
            deviance -= np.where(self.counts > 0, self.deviance(eta), 0)
        return eta, deviance

    @cached_property
    def _sway(self) -> Array:
        """The relative change in the mean deviance or squared error, for a unit in a row's eta."""
        link = self.problem.family.link
        residual = np.where(self.counts > 0, self.problem.y - link.inverse(self.eta), 0)
        squares = np.abs(residual * link.slope(self.eta)) / total(residual**2, self.counts)[:, None]
        return 2 * self.counts * np.maximum(np.abs(self.force) / self.full_deviance, squares)

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        return self._derivatives_at(self.eta)

    def _derivatives_at(self, eta: Array) -> tuple[Array, Array]:
        problem = self.problem
        score, curvature = problem.family.derivatives(problem.y, eta, self.shape, problem.weights)
        if self.counts.all():
            return score, curvature
        return np.where(self.counts > 0, score, 0), np.where(self.counts > 0, curvature, 0)

    @cached_property
    def _inverse(self) -> Array:
        hessian = self.problem.matrix.gram(self._derivatives[1] * self.counts)
        inverse, condition = invert(hessian, self.axes)
        inverse[~(condition < _CONDITION_LIMIT)] = np.nan
        return inverse

    @cached_property
    def _spare(self) -> Array:
        """One less the leverage."""
        spare = 1 - self._derivatives[1] * self.variance
        return np.where(spare > _ROUNDING_SHOWS, spare, np.nan)

    @cached_property
    def _scale(self) -> Array:
        """The change in each row's eta over which its curvature changes by about itself."""
        scale = np.ones((1, 1)) if self.problem.unitless else np.abs(self.eta)
        for edge in self.problem.family.edges[0]:
            scale = np.minimum(scale, np.abs(self.eta - edge))
        return scale

    @cached_property
    def _bends(self) -> tuple[Array, Array]:
        """The second and third derivatives of each row's score."""
        step = _DIFFERENCE * self._scale
        up, down = (self._derivatives_at(self.eta + h)[1] for h in (step, -step))
        return (down - up) / (2 * step), (2 * self._derivatives[1] - up - down) / step**2

    @cached_property
    def _bend(self) -> Array:
        """A bound on each row's higher derivatives, in the units of the fourth."""
        scale, (second, third) = self._scale, self._bends
        bend = np.maximum(np.abs(self._derivatives[1]) / scale, np.abs(second)) / scale
        return np.maximum(bend, np.abs(third))

    @cached_property
    def _spread(self) -> Array:
        """The sum over j of K_ij^2 K_jj times the bound on row j's higher derivatives.

        Row j's eta moves by force * K_ij, where K = Z H^-1 Z', and K_ij^2 <= K_ii K_jj. So the sum
        over j of a derivative times K_ij^4 is bounded by K_ii times this quadratic form in z_i.
        """
        matrix, bend = self.problem.matrix, self._bend * self.variance * self.counts
        return matrix.quadratic(self._inverse @ matrix.gram(bend) @ self._inverse)

    @cached_property
    def _ratio(self) -> Array:
        """A bound on the ratio of successive terms in each row's series."""
        if self.problem.family.is_least_squares:
            return 0 * self.force
        ratio = np.abs(self.force) * np.sqrt(np.abs(self._spread)) / self._spare
        ratio[self._nears_edge] = _SERIES_RADIUS
        return ratio

    @cached_property
    def _nears_edge(self) -> Array:
        """The cells that may take some row across an edge, which its curvature need not show."""
        if self.problem.family.unbounded:
            return np.zeros(self.eta.shape, dtype=bool)
        nearest = (self.variance / self._scale**2).max(axis=1, keepdims=True)
        return self.force**2 * self.variance * nearest > _SERIES_RADIUS**2

    def _series_error(self, order: int) -> Array:
        """Return a bound on the error of a series of so many terms, or NaN where it is no guide."""
        error = np.abs(self.force) * self.variance / (order + 1)
        for _ in range(order):
            error *= self._ratio
        return np.where(self._ratio < _SERIES_RADIUS, error, np.nan)

    @cached_property
    def _ranks(self) -> Array:
        count, width = self.theta.shape
        return np.full(count, width) if self.axes is None else self.axes.any(axis=1).sum(axis=1)

    @cached_property
    def _rank(self) -> int:
        return int(self._ranks.max())

    @cached_property
    def _plan(self) -> tuple[int, Array]:
        """The order of series that is quickest with steps for the cells it leaves, and those."""
        if self.problem.family.is_least_squares:
            return 1, np.isnan(self.force)
        costs = {order: cost for order, (cost, _) in self._orders.items()}
        short = {order: cells for order, (_, cells) in self._orders.items()}
        if self._by_level is not None:  # whose own cost is spent
            left = short[_BY_LEVEL] = self._left_by(self._by_level)
            costs[_BY_LEVEL] = self._steps_cost(left)
            if self.has_many_rows:  # `_worth_pairs` may then do the third order's work
                pairs = pairs_cost(self.problem.matrix.n, self._rank, _per_fit(left))
                costs[_BY_LEVEL] = min(costs[_BY_LEVEL], pairs + self._steps_cost(left & short[3]))
        order = min(costs, key=costs.__getitem__)
        return order, short[order]

    @cached_property
    def _orders(self) -> dict[int, tuple[float, Array]]:
        """For each order of series, its cost with steps for the cells it leaves, and those."""
        short = {order: self.matters(self._series_error(order)) for order in (1, 2, 3)}
        costs = {order: terms_cost(self.problem.matrix, self._rank, order) for order in short}
        if short[2].any():
            costs[3] = min(costs[3], self._cost_by_pairs)
        return {order: (costs[order] + self._steps_cost(x), x) for order, x in short.items()}

    @cached_property
    def _in_doubt(self) -> Array:
        """The cells that a series of two terms leaves to some better method."""
        return self.matters(_HEADROOM * self._series_error(2))

    @property
    def _cost_by_pairs(self) -> float:
        matrix, rows = self.problem.matrix, _per_fit(self._in_doubt)
        return terms_cost(matrix, self._rank, 2) + pairs_cost(matrix.n, self._rank, rows)

    def _steps_cost(self, cells: Array) -> float:
        """Return the products for each row and fit, in the time that steps take for some cells."""
        per_cell = _STEPS_PER_ROW * (_PRODUCTS_PER_CELL + 2 * self.theta.shape[1])
        return per_cell * _per_fit(cells & np.isfinite(self.force))

    @cached_property
    def _by_level(self) -> _Answer | None:
        """Each cell's best answer by the levels of the factors that repay it, if any does."""
        codes = self.problem.factors
        if not (factors := sorted(range(len(codes)), key=lambda i: -int(codes[i].max()))):
            return None
        without = min(cost for cost, _ in self._orders.values())
        every = np.ones(self.eta.shape, dtype=bool)
        by_largest = self._by_level_cost(factors[0], every, has_series=False)
        if self._beats(min(by_largest, without), factors):
            return self._by_near_rows(self._improved(self._by_series(), factors, has_series=True))
        if by_largest >= without:
            return None
        found = self._solve_by_level(factors[0], every, has_series=False)
        return self._improved(found, factors[1:], has_series=False) if factors[1:] else found

    def _beats(self, cost: float, factors: list[int]) -> bool:
        """Say whether the series, with levels for the cells that it leaves, is under some cost."""
        if (series := terms_cost(self.problem.matrix, self._rank, 2)) >= cost:
            return False
        shares = self._shares(factors, self._in_doubt)
        costs = [
            min(self._by_level_cost(i, own, True), self._steps_cost(own & self._orders[2][1]))
            for i, own in shares
        ]
        return series + sum(costs) < cost

    def _by_series(self, order: int = 2) -> _Answer:
        return _of_series(*self._series(order), self._series_error(order))

    def _with_pairs(self, best: _Answer, cells: Array) -> tuple[_Answer, Array]:
        """Try three terms for just some cells, with a sharper bound; return what is still short."""
        cells, terms = cells & (self._ratio < _SERIES_RADIUS), np.zeros((3, *cells.shape))
        bends = np.array([*self._bends, self._bend]) * self.counts
        for i in np.flatnonzero(cells.any(axis=1)):
            given = self._inverse[[i]], self._rank, bends[:, i], self.variance[[i]]
            rows = np.flatnonzero(cells[i])
            terms[:, i, rows] = terms_by_pairs(self.problem.matrix, *given, rows)
        second, third, size = terms
        error = np.abs(self.force) ** 3 * size / self._spare * self._ratio / (1 - self._ratio)
        found = _of_series(*self._summed(second, third, 2), np.where(cells, error, np.nan))
        return (best := _better(found, best)), self._left_by(best)

    def _worth_pairs(self, found: _Answer, short: Array) -> Array:
        """Return the cells in which three terms may beat an answer, if they repay it."""
        hope = np.minimum(_SHARPER * found.error, _WORST_ERROR * self._scale)
        cells = self.matters(_NEAR_HEADROOM * found.error) & (self._series_error(3) < hope)
        cost = pairs_cost(self.problem.matrix.n, self._rank, _per_fit(cells))
        return cells & (cost < self._steps_cost(cells & self._likely(found, short)))

    def _likely(self, found: _Answer, short: Array) -> Array:
        """Return the cells that a sample would probably leave short."""
        return short & self.matters(_USUAL_SHARE * found.error)

    def _improved(self, best: _Answer, factors: list[int], has_series: bool) -> _Answer:
        """Solve the cells that are in doubt by their smallest levels, where that repays it."""
        short, wanted = self._left_by(best), self.matters(_HEADROOM * best.error)
        for i, own in self._shares(factors, wanted):
            if self._by_level_cost(i, own, has_series) < self._steps_cost(own & short):
                found = self._solve_by_level(i, own, has_series)
                best = _better(found, best)
        return best

    def _by_near_rows(self, best: _Answer) -> _Answer:
        """Solve the cells that are still in doubt from the rows that share their small levels."""
        hopeful = np.isfinite(self.force) & ~self._nears_edge
        short = self._left_by(best) & hopeful
        if _per_fit(short) < _FEWEST_NEAR or not isinstance(self.problem.matrix, SparseMatrix):
            return best
        may_settle = self.has_many_rows and _per_fit(self._likely(best, short)) < _SAMPLE
        if may_settle and (checked := self._checked(best, short, by_level=True)):
            if (self._left_by(checked) & hopeful).sum(axis=1).max() <= _SAMPLE:
                return checked
            # A later sample must be measured against the bounds themselves.
            best = checked._replace(error=np.where(checked.error == 0, 0, best.error))
        wanted = self.matters(_NEAR_HEADROOM * best.error) & hopeful
        found = np.empty((3, *wanted.shape))
        for i, given in enumerate(self._fits(has_series=True)):
            found[:, i] = solve_by_near_rows(self.problem, *given, self._spread[i], wanted[i])
        move, loss, error = found
        return _better(_Answer(move, loss, error, best.factor), best)

    def _checked(self, found: _Answer, short: Array, by_level: bool) -> _Answer | None:
        """Solve a sample of cells, and lower the others' bounds by what its true errors show.

        Returns None if too few are `short` to gain by it.
        """
        if not (self.has_many_rows and short.any()):
            return None
        if not (many := (short & ~self._nears_edge).sum(axis=1, keepdims=True) > _SAMPLE).any():
            return None
        move, loss, error = (x.copy() for x in found[:3])
        alike = many & self.matters(_HEADROOM * error) & (error < _WORST_ERROR * self._scale)
        alike &= ~self._nears_edge & np.isfinite(self.force)
        sample = _sample(np.where(alike, error * self._sway, 0))
        eta, deviance = self._stepped(sample, found, by_level)
        move[sample] = eta - self.eta[sample]
        loss[sample] += (deviance - self._after(move, loss)[1][sample]) / 2
        reached = np.where(sample, nan_as_inf(np.abs(move - found.move) / error), 0)
        share = np.clip(_SAFETY * reached.max(axis=1, keepdims=True), _LEAST_SHARE, 1)
        error *= np.where(alike, share, 1)
        error[sample] = 0 * eta  # or NaN, where the steps failed
        return _Answer(move, loss, error, found.factor)

    def _shares(self, factors: list[int], cells: Array) -> Iterator[tuple[int, Array]]:
        """Give each of some cells to the factor in which its level has the least information."""
        if factors and cells.any():
            codes = [self.problem.factors[i] for i in factors]
            fits = zip(self._derivatives[1] * self.counts, cells, strict=True)
            sizes = [[np.bincount(x, weights)[x[own]] for x in codes] for weights, own in fits]
            least = np.full(cells.shape, -1)
            least[cells] = np.hstack(sizes).argmin(axis=0)
            for place, i in enumerate(factors):
                yield i, least == place

    def _by_level_cost(self, factor: int, cells: Array, has_series: bool) -> float:
        codes = self.problem.factors[factor]
        return by_level_cost(codes, cells.sum(axis=0) > 0, self._rank, has_series)

    def _solve_by_level(self, factor: int, cells: Array, has_series: bool) -> _Answer:
        codes, found = self.problem.factors[factor], np.empty((3, *cells.shape))
        for i, given in enumerate(self._fits(has_series)):
            found[:, i] = solve_by_level(self.problem, *given, codes, cells[i])
        move, loss, error = np.where(self.counts > 0, found, 0)
        return _Answer(move, loss, error, np.broadcast_to(factor, move.shape))

    def _fits(self, has_series: bool) -> Iterator[tuple[Fit, Array, Others]]:
        """Yield each fit's arrays, its shape, and what is known of its coefficients."""
        given = self.counts, self.eta, *self._derivatives, self.variance, self.force, self._scale
        for i, fit in enumerate(map(Fit, *np.broadcast_arrays(*given, *self._bends, self._bend))):
            second = self._second_order[0][i] if has_series else None
            yield fit, self.shape[[i]], Others(self._inverse[i], int(self._ranks[i]), second)

    def _left_by(self, found: _Answer) -> Array:
        """Return the cells for which an answer is not known to be enough."""
        harmless = np.where(found.factor == _BY_SERIES, _SERIES_ERROR, _BY_LEVEL_ERROR)
        return self._nears_edge | self.matters(found.error, harmless) & (self.counts > 0)

    @cached_property
    def _second_order(self) -> tuple[Array, Array]:
        return self._terms(2)

    def _terms(self, order: int) -> tuple[Array, Array]:
        bends = [bend * self.counts for bend in self._bends]
        given = self.problem.matrix, self._inverse, self._rank, bends, self.variance
        return series_terms(*given, order)

    def _series(self, order: int) -> tuple[Array, Array]:
        """Return the move in each row's own eta, and the loss in all rows' log-likelihood."""
        if order == 1:
            return self.force * self.variance, self.force**2 * self.variance / 2
        return self._summed(*(self._second_order if order == 2 else self._terms(order)), order - 1)

    def _summed(self, second: Array, third: Array, turns: int) -> tuple[Array, Array]:
        """Return the same, given the series' coefficients."""
        force, first = self.force, self.variance
        for _ in range(turns):  # of Newton's method, as the force is minus the score where it ends
            move = force * (first + force * (second + force * third))
            slope = first + force * (2 * second + 3 * force * third)
            score, curvature = self._derivatives_at(self.eta + move)
            force = force - (force + score) / (1 - curvature * slope)
        move = force * (first + force * (second + force * third))
        return move, force**2 * (first / 2 + force * (2 / 3 * second + 3 / 4 * force * third))

    def _stepped(self, cells: Array, guess: _Answer, by_level: bool) -> Array:
        """Return what `_steps` does for a mask of cells, a batch at a time."""
        (fit, row), matrix = np.nonzero(cells), self.problem.matrix
        found = np.empty((2, len(fit)))
        for piece in pieces(len(fit), batch_size(matrix.n, matrix.width)):
            own = fit[piece], row[piece]
            found[:, piece] = self._steps(*own, guess.move[own], guess if by_level else None)
        return found

    def _steps(
        self, fit: Array, row: Array, move: Array, by_level: _Answer | None
    ) -> tuple[Array, Array]:
        """Solve some cells by steps with the full fit's Hessian, from a guess at their moves.

        Returns the held-out eta, or NaN where the steps don't converge, and the training deviance.
        """
        problem, matrix, family = self.problem, self.problem.matrix, self.problem.family
        z = matrix.predictor(np.eye(matrix.width), row).T
        inverse = self._inverse if len(self._inverse) == 1 else self._inverse[fit]
        variance, fitted, shape = self.variance[fit, row], self.eta[fit, row], self.shape[fit]
        lever = _solved(inverse, z)
        delta = (move / variance)[:, None] * lever
        if by_level:
            given = problem.y[row], fitted + move, shape[:, 0], part(problem.weights, row)
            delta = -family.score(*given)[:, None] * lever
            level = _solved(inverse, self._level_means(fit, row, by_level.factor[fit, row]))
            delta += ((move - dot(z, delta)) / dot(z, level))[:, None] * level
            lever = np.where((dot(z, level) > variance / 2)[:, None], level, lever)
        compact = self.counts.astype(np.min_scalar_type(int(self.counts.max())))
        counts = np.broadcast_to(compact, self.eta.shape)[fit]
        cells = np.arange(len(fit)), row
        counts[cells] -= counts[cells] > 0
        scale = np.broadcast_to(self._scale, self.eta.shape)[fit, row]
        known = inverse, lever, dot(z, lever), variance, scale, np.abs(move), bool(by_level)
        steps = _LeftOut(
            problem, counts, self.theta[fit] + delta, shape, None, _STEPS_ERROR, *known
        )
        theta, status = iterate(steps, _MOST_STEPS)
        eta = np.where(status == Status.CONVERGED, fitted + dot(z, theta - self.theta[fit]), np.nan)
        deviance = np.zeros(len(fit))
        for rows in matrix.tiles(len(fit)) if family.distribution.free else ():
            given = problem.y[rows], problem.eta(theta, rows), shape, part(problem.weights, rows)
            deviance += total(family.deviance(*given), counts[:, rows])
        return eta, deviance

    def _level_means(self, fit: Array, row: Array, factor: Array) -> Array:
        """Return the mean z in some cells' levels, weighted by the curvatures."""
        codes, factor = np.array(self.problem.factors), factor.clip(0)  # any will do for the series
        levels, own = np.unique(np.c_[fit, factor, codes[factor, row]], axis=0, return_inverse=True)
        weights = (self._derivatives[1] * self.counts)[levels[:, 0]]
        weights *= codes[levels[:, 1]] == levels[:, 2:]
        return (self.problem.matrix.project(weights) / weights.sum(axis=1)[:, None])[own.ravel()]


def _solved(inverse: Array, vectors: Array) -> Array:
    """Multiply (B, r) vectors by their inverses, or in one product by one that they share."""
    return vectors @ inverse[0] if len(inverse) == 1 else times(inverse, vectors)


@dataclass
class _LeftOut(WarmSteps):
    """Whole steps by the full fit's Hessian, corrected along the direction that changes most.

    That `lever` is H^-1 z for the row left out, or `by_level` the same for its small level.
    """

    inverse: Array
    lever: Array
    reach: Array  # lever' H lever
    variance: Array  # z' H^-1 z
    scale: Array  # of the row's eta, which is the unit of the tolerance
    size: Array  # a bound on the last step in the row's eta
    by_level: bool

    def aim(self, turn: int) -> tuple[Array, float]:
        """Find the steps, and return the error in each row's eta that they should leave."""
        gradient, lever = self._gradient(renew=turn % _RENEWAL == 0), self.lever
        along = dot(lever, gradient) * (1 / self.spare - 1) / self.reach
        self.step = _solved(self.inverse, gradient) + lever * along[:, None]
        size = np.sqrt(np.abs(dot(self.step, gradient) * self.variance / self.spare))
        rate, self.size = size / self.size, size
        # A guess by level is so near that the first step tells nothing of the rate.
        error = size / self.scale * (1 if self.by_level and not turn else np.minimum(2 * rate, 1))
        hopeful = (error < self.tolerance) | (rate < (_SLOW if turn >= _RENEWAL else 2))
        return np.where(hopeful & (self.spare > _ROUNDING_SHOWS), error, np.nan), self.tolerance

    def _gradient(self, renew: bool) -> Array:
        """Return the gradients, and perhaps measure the share of `reach` that is `spare` here."""
        problem, gradient = self.problem, np.empty(self.theta.shape)
        if renew:
            self.spare = np.empty(len(gradient))
        for i in pieces(len(gradient), shapes_at_once(problem.matrix.n)):
            given = self.theta[i], self.counts[i], self.shape[i], ALL if renew else NO_FITS
            _, gradient[i], curvatures = problem.sum_rows(*given)
            if renew:
                moves = problem.matrix.predictor(self.lever[i])
                self.spare[i] = dot(curvatures, np.square(moves, out=moves)) / self.reach[i]
        return gradient
