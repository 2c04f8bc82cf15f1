"""Fit and score batches of (subset of terms, training set) pairs: the work of every search."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from selreport.arrays import Array, in_memory, nan_as_inf, pieces, total
from selreport.families import Nuisance
from selreport.families.joint_predictive import JointDistributions
from selreport.families.predictive import Observations
from selreport.procedures.cache import recent
from selreport.procedures.glm import with_chosen
from selreport.procedures.searches.scope import Scope
from selreport.solver import costs
from selreport.solver.additions import add_each
from selreport.solver.edge import held_at_zero
from selreport.solver.glm import TIGHT, Fits, solve, solve_all, with_nuisance
from selreport.solver.inverse import invert
from selreport.solver.joint_problem import JointProblem
from selreport.solver.problem import Problem
from selreport.solver.quadratic import Quadratic, has_one_maximum, is_concave
from selreport.solver.squares import Neighbours, compress, residual_squares, weigh_rows

_SCORED = 1e-6  # the error allowed in eta, whose square is the error in a row's likelihood
_EXACT_FIT = 1e-20  # of the response's sum of squares: what an error of 1e-10 in eta leaves
_TINY = 1e-300  # keeps a logarithm finite


class _Solved(NamedTuple):
    """Some of a batch's fits, on the design of the scope's `terms` that they share."""

    positions: Array
    terms: Array
    model: Scope
    fits: Fits


class Scorer:
    """Scores subsets of a scope's terms on each row of (B, n) counts.

    A score is a misfit and a rank. The misfit is -2 loglik, up to a constant for each training
    set, and is infinite for a fit that failed. A quasi family's is its parent's. With
    `by_deviance`, a free dispersion is that of the Gaussian's n log(deviance), quasi families
    included, so that the order is the deviance's wherever the shape is fixed. `tolerance` is that
    of the fits that `fit` returns.
    """

    def __init__(
        self, scope: Scope, counts: Array, by_deviance: bool = False, tolerance: float = TIGHT
    ) -> None:
        self.scope, self.counts, self.tolerance = scope, counts, tolerance
        self.size = counts.sum(axis=1, dtype=float)
        family, distribution = scope.family, scope.family.distribution
        self.by_deviance = not (family.is_joint or "shape" in distribution.free) and (
            by_deviance or (family.is_least_squares and not scope.likelihood.is_rounded)
        )
        n, p = scope.design.shape
        self._keeps_rows = costs.keeps_rows(n, p, scope.widths.max(initial=0))
        self.by_squares = (
            self.by_deviance
            and family.is_least_squares
            and p > 0
            and (
                min(n, p) <= costs.COMPRESS_UP_TO
                or self._keeps_rows
                # Only a search of many steps repays compressing so many columns.
                or (not by_deviance and scope.widths.max() <= costs.NARROW)
            )
        )
        self._neighbours: dict[int, Neighbours] = {}
        self._frames: dict[bytes, tuple[Scope, Quadratic | None]] = {}

    def score(self, chosen: Array, split: Array) -> tuple[Array, Array]:
        """Return the misfit and the rank of (R, terms) choices, each on its row of counts."""
        if self.by_squares:
            squares, rank = residual_squares(self.vectors, self.scope.masks(chosen), split)
            return self._from_squares(squares, split), rank
        misfit, rank = np.full(len(chosen), np.inf), np.zeros(len(chosen))
        searched = self.scope.family.distribution.kind == "mixed"  # for the dispersion
        at_once = costs.shapes_at_once if searched else costs.in_cache
        for some, _, model, fits in self._solve(chosen, split):
            rank[some], good, problem = fits.df, np.flatnonzero(fits.usable), model.problem
            for piece in pieces(len(good), at_once(problem.matrix.n)):
                i = good[piece]
                theta, counts = fits.theta[i], self.counts[split[some[i]]]
                if isinstance(problem, JointProblem):
                    each = JointDistributions.of(
                        self.scope.likelihood, self.scope.rows, problem.predictors(theta)
                    )
                    misfit[some[i]] = np.nan_to_num(
                        -2 * total(each.log_density(), counts), nan=np.inf
                    )
                else:
                    eta, shape = problem.eta(theta), fits.shape[i]
                    if (held := held_at_zero(problem, eta, counts, shape)) is not None:
                        counts = counts * ~held
                    misfit[some[i]] = self._misfit(self.scope.rows, eta, shape, counts)
        return misfit, rank

    def moves(self, chosen: Array, split: Array, allowed: Array) -> tuple[Array, Array]:
        """Return (R, terms) scores on adding or dropping each term that is `allowed`."""
        misfit, rank = np.where(allowed, np.nan, np.inf), np.zeros(allowed.shape)
        single = allowed & (self.scope.widths == 1)
        if not self.by_squares:
            # `add_each` climbs to the nearest peak, and can't follow an edge.
            family = self.scope.family
            single &= ~chosen & (
                not family.is_joint and family.is_concave and not family.reaches_edge
            )
        if len(busy := np.flatnonzero(single.sum(axis=1) >= costs.MANY_MOVES)):
            quick = self._toggle if self.by_squares else self._add
            for i, terms, *found in quick(chosen[busy], split[busy], single[busy]):
                misfit[busy[i], terms], rank[busy[i], terms] = found
        base, term = np.isnan(misfit).nonzero()
        for piece in pieces(len(base), in_memory(self.scope.design.shape[1])):
            bases, terms = base[piece], term[piece]
            moved = chosen[bases]
            moved[np.arange(len(bases)), terms] ^= True
            misfit[bases, terms], rank[bases, terms] = self.score(moved, split[bases])
        return misfit, rank

    def least_rises(self, chosen: Array, split: Array, wanted: Array) -> Array:
        """Return (R, terms) floors on what each drop adds to the misfit; NaN if none is known."""
        rises, scope = np.full(wanted.shape, np.nan), self.scope
        if self.by_squares or scope.formula.penalised or scope.likelihood.is_rounded:
            return rises
        busy = np.flatnonzero(wanted.any(axis=1) & (not scope.implies))
        for some, terms, frame, quadratic, masks in self._framed(chosen[busy]):
            columns = np.split(frame.brings.indices, frame.brings.indptr[1:-1])[: terms.sum()]
            cells = np.ix_(busy[some], terms)
            rises[cells] = quadratic.rises(masks, split[busy[some]], columns, wanted[cells])
        return rises

    @property
    def has_floors(self) -> bool:
        """Whether misfits are sure minima, so that they bound those of subsets, and are dear."""
        family, scope = self.scope.family, self.scope
        spiky = family.distribution.kind == "mixed" and "shape" in family.distribution.free
        if self.by_squares or scope.formula.penalised or scope.likelihood.is_rounded or spiky:
            return False
        return has_one_maximum(scope.problem, self.counts)

    def saturated(self, rank: Array, split: Array) -> Array:
        """Return which fits leave no residual to estimate a free dispersion from."""
        return self.scope.saturated(rank, self._observations[split])

    def fit(self, chosen: Array, split: Array) -> Fits:
        """Return the fits of (R, terms) choices, in the coordinates of `basis_problem`."""
        whole, order, batches = self.scope.basis_problem, [], []
        for some, terms, model, fits in self._solve(chosen, split, to_score=False):
            problem = model.problem
            if isinstance(problem, JointProblem):
                if model is not self.scope:  # whose columns are among the scope's, uncentred
                    columns = whole.basis.coordinates * whole.basis.scale
                    beta = problem.basis.coefficients(fits.theta)
                    fits = replace(
                        fits, theta=beta @ columns[:, self.scope.masks(terms[None])[0]].T
                    )
            elif problem is not whole:
                moments = whole.matrix.project(problem.matrix.predictor(fits.theta))
                fits = replace(fits, theta=moments @ self._inverse_metric)
            order.append(some)
            batches.append(replace(fits, masks=None))
        fits = Fits.join(batches)[np.argsort(np.concatenate(order))]
        return replace(fits, masks=self.scope.masks(chosen))

    @cached_property
    def vectors(self) -> Array:
        """Each training set's least-squares problem, as vectors."""
        if self._keeps_rows:
            return weigh_rows(self.scope.basis_problem, self.counts, self.scope.small_columns[0])
        return compress(self.scope.basis_problem, self.counts)

    @cached_property
    def _observations(self) -> Array:
        return self.scope.observations(self.counts)

    @cached_property
    def _inverse_metric(self) -> Array:
        matrix = self.scope.basis_problem.matrix
        return invert(matrix.gram(np.ones((1, matrix.n))))[0][0]

    def _from_squares(self, squares: Array, split: Array) -> Array:
        y = self.vectors[split, -1]
        exact = _EXACT_FIT * (y * y).sum(axis=-1) + _TINY  # so that all exact fits tie
        return self.size[split] * np.log(np.maximum(squares, exact))

    def _misfit(self, rows: Observations, eta: Array, shape: Array, counts: Array) -> Array:
        family, distribution = self.scope.family, self.scope.family.distribution
        if self.by_deviance or not distribution.free:
            misfit = total(family.deviance(rows.y, eta, shape, rows.weights), counts)
            if self.by_deviance and distribution.pearson_scale:
                misfit = counts.sum(axis=1) * np.log(np.maximum(misfit, _TINY))
        else:
            counts = np.broadcast_to(counts, eta.shape)
            # A held-out row may hold anything, so lend it a training row's value.
            eta = np.where(counts > 0, eta, eta[np.arange(len(eta)), counts.argmax(axis=1), None])
            nuisance = Nuisance(1.0, shape)
            if distribution.has_dispersion:
                mu = family.link.inverse(eta)
                nuisance = distribution.estimate(rows.y, mu, rows.weights, counts)
            density = self.scope.likelihood.predict(rows, eta, nuisance).log_density()
            misfit = -2 * total(density, counts)
        return nan_as_inf(misfit)

    def _solve(self, chosen: Array, split: Array, to_score: bool = True) -> Iterator[_Solved]:
        """Yield the fits of (R, terms) choices, in batches that each have a design."""
        tolerance, left = _SCORED if to_score else self.tolerance, np.ones(len(chosen), dtype=bool)
        for some, terms, frame, quadratic, masks in self._framed(chosen):
            if (whole := masks.all(axis=1)).any():
                yield _Solved(some[whole], terms, frame, quadratic.fits[split[some[whole]]])
                left[some[whole]] = False
            if to_score and len(i := np.flatnonzero(left[some])):
                near, fits = quadratic.maximise(masks[i], split[some[i]])
                yield _Solved(some[i[near]], terms, frame, fits)
                left[some[i[near]]] = False
            if len(i := np.flatnonzero(left[some] & quadratic.guides[split[some]])):
                first, subset = _distinct_rows(masks[i])
                span = frame.problem.basis.span(masks[i[first]])[subset]
                start = quadratic.start(span, split[some[i]])
                fits = solve(frame.problem, self.counts[split[some[i]]], start, span, tolerance)
                yield _Solved(some[i], terms, frame, fits)
                left[some[i]] = False
        if len(rest := np.flatnonzero(left)):
            for found in self._solve_apart(chosen[rest], split[rest], tolerance):
                yield found._replace(positions=rest[found.positions])

    def _solve_apart(self, chosen: Array, split: Array, tolerance: float) -> Iterator[_Solved]:
        """Yield fits on designs that have few columns to spare."""
        first, subset = _distinct_rows(chosen)
        order, widths = np.argsort(subset, kind="stable"), self.scope.widths
        problem = self.scope.problem if self.scope.family.is_joint else None
        by_level = isinstance(problem, JointProblem) and problem.by_level is not None
        alone = chosen[first] @ ((widths > costs.WIDE_TERM) & by_level)
        for group, terms in costs.subset_groups(chosen[first], np.bincount(subset), widths, alone):
            some, model = order[np.isin(subset[order], group)], self._with(terms)
            start = masks = None
            if len(group) > 1:
                masks = model.masks(chosen[some][:, terms])
            elif len(some) > 2:
                start = self._start(terms, model.problem)
            fits = solve_all(model.problem, self.counts, start, split[some], masks, tolerance)
            yield _Solved(some, terms, model, fits)

    def _start(self, terms: Array, problem: Problem) -> Fits | None:
        """Return some terms' fit to all rows, unless it could choose among a fold's peaks."""
        is_resample = self.tolerance > TIGHT and self.scope.family.is_joint
        if not (is_concave(problem) or (is_resample and has_one_maximum(problem, self.counts))):
            return None
        known = _fits_to_all_rows(self.scope)
        if (key := terms.tobytes()) not in known:
            counts = self.scope.counts[None]
            known[key] = with_nuisance(problem, solve_all(problem, counts, None), counts)
        return known[key]

    def _framed(self, chosen: Array) -> Iterator[tuple[Array, Array, Scope, Quadratic, Array]]:
        """Yield batches of positions, with their frame's terms, model and fits, and their masks.

        A subset's frame is the largest model that has the same wide terms. Subsets are left out
        where it is far wider than they are, or is no guide to them.
        """
        scope, wide = self.scope, self.scope.widths > costs.WIDE_TERM
        first, kind = _distinct_rows(chosen & wide)
        for each, example in enumerate(first):
            some, terms = np.flatnonzero(kind == each), chosen[example] | ~wide
            terms &= ~(~terms @ scope.needs.T)
            sizes = scope.widths[terms].sum(), scope.widths[~wide].sum()
            if not costs.suits_frame(scope.design.n, *sizes, (chosen[some] @ scope.widths).mean()):
                continue
            if (key := terms.tobytes()) not in self._frames:
                self._frames[key] = self._frame(terms, wide)
                if len(self._frames) > costs.MOST_FRAMES:
                    del self._frames[next(iter(self._frames))]
            frame, quadratic = self._frames[key]
            if quadratic is not None:
                for i in pieces(len(some), costs.batch_size(*frame.design.shape)):
                    yield some[i], terms, frame, quadratic, frame.masks(chosen[some[i]][:, terms])

    def _frame(self, terms: Array, wide: Array) -> tuple[Scope, Quadratic | None]:
        frame = self._with(terms)
        problem, optional = frame.problem, np.flatnonzero(~frame.masks(wide[None, terms])[0])
        if not (problem.matrix.width and has_one_maximum(problem, self.counts, len(optional) + 1)):
            return frame, None
        start = self._start(terms, problem) if len(self.counts) > 1 else None
        fits = solve_all(problem, self.counts, start, tolerance=self.tolerance)
        return frame, Quadratic(problem, self.counts, fits, optional)

    def _with(self, terms: Array) -> Scope:
        return self.scope if terms.all() else Scope.of(with_chosen(self.scope, terms))

    def _toggle(
        self, chosen: Array, split: Array, single: Array
    ) -> Iterator[tuple[int, Array, Array, Array]]:
        """Score least-squares moves of one column from one factorisation."""
        for i, mask in enumerate(self.scope.masks(chosen)):
            terms = np.flatnonzero(single[i])
            if split[i] not in self._neighbours:
                self._neighbours[split[i]] = Neighbours(self.vectors[split[i]])
            if found := self._neighbours[split[i]].toggled(mask, self.scope.first_column[terms]):
                yield i, terms, self._from_squares(found[0], split[i]), found[1]

    def _add(
        self, chosen: Array, split: Array, single: Array
    ) -> Iterator[tuple[int, Array, Array, Array]]:
        """Score the additions of one column together, starting from the fit without it."""
        scope, masks = self.scope, self.scope.masks(chosen)
        columns, row_of = scope.small_columns
        small = np.flatnonzero(~masks[:, row_of < 0].any(axis=1))
        for some, _, model, fits in self._solve(chosen[small], split[small]):
            for f in np.flatnonzero(fits.usable):
                i = small[some[f]]
                train = np.flatnonzero(self.counts[split[i]])
                rows, counts = scope.rows[train], self.counts[split[i], train].astype(float)
                shared = columns[row_of[masks[i]]][:, train]
                start, shape = model.problem.eta(fits.theta[[f]], train)[0], fits.shape[f, 0]
                wanted = np.flatnonzero(single[i])
                for piece in pieces(len(wanted), costs.additions(len(train))):
                    terms = wanted[piece]
                    own = columns[row_of[scope.first_column[terms]]][:, train]
                    eta, shapes, rank = add_each(
                        scope.family, rows.y, rows.weights, counts, shared, own, start, shape
                    )
                    if (done := ~np.isnan(eta[:, 0])).any():
                        misfit = self._misfit(rows, eta[done], shapes[done], counts[None])
                        yield i, terms[done], misfit, rank[done]


@recent(lambda scope: scope.design.shape[1] ** 2)
def _fits_to_all_rows(scope: Scope) -> dict[bytes, Fits]:
    """Return where a scope's scorers keep those of its subsets."""
    return {}


def _distinct_rows(chosen: Array) -> tuple[Array, Array]:
    """Return where each distinct row first appears, and which of them every row equals."""
    numbers: dict[bytes, int] = {}
    packed = np.packbits(chosen, axis=1)
    subset = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in packed], int)
    return np.unique(subset, return_index=True)[1], subset
