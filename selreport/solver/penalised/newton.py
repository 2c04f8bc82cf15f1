"""Proximal Newton's method for a batch of penalised GLMs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np

from selreport.arrays import ALL, Array, Rows, dot, in_memory, pieces
from selreport.families.distribution import weigh
from selreport.solver.batch import PerFit, on_training, training_mean
from selreport.solver.costs import batch_size, in_cache
from selreport.solver.edge import is_steep, slacks
from selreport.solver.glm import Fits, alternate
from selreport.solver.iteration import GuardedSteps, iterate
from selreport.solver.matrix import DenseMatrix
from selreport.solver.newton import reflected
from selreport.solver.penalised.hessians import Form, KeptWeights, RowWeights
from selreport.solver.penalised.quadratic import Penalty
from selreport.solver.penalised.refits import AnyPenalty, Refits
from selreport.solver.problem import NO_FITS, Status

_MOST_STEPS = 500
_MOST_FITS = 64  # at once, so that a tile still has some hundreds of rows, unless it has them all
_SHORTEST = 1e-15  # the share of a step that is lost in rounding
_FLATTER = 1.5  # how many times its model's curvature a step may meet, and still gain
_GUESSED = 0.05  # a step in eta too short for a guessed gradient to judge
_ROUNDING = 1e-13  # and one too short for the true gradient
_FAR = 0.5  # and one so long that, without concavity, only the objective can
_VAST = 3  # and the same with concavity, as a gradient that levels off can hide an overshoot
_SHORT = 0.3  # a step that, taken whole, ends near enough to start the next penalty from
_RATE_MARGIN = 3  # on the ratio of successive steps, which foretells the error that is left
_SURE = 0.01  # the least such ratio that is taken on trust, from a Hessian's drift alone
_SLOW = 10  # such a ratio of this many times `stale_above` shows that a Hessian is stale

# Of very many columns:
_ALMOST = 0.97  # the share of its penalty that a column's slope needs to be in the working set
_CAUTION = 100  # a further margin on the ratio of steps, in which closely fitted rows hardly count

# Where a mean may reach the end of its range:
_BLOCKED = 0.01  # the share of a step at which a fit is taken to have met the edge
_MET = 1e-4  # or the slack, relative to eta, of a row that a step would take over it
_RETREAT = 0.02  # the share of the way back to the null model, to start inside
_FALL = 1e-2  # from each barrier to the next
_BARRIERS = _FALL ** np.arange(1, 5)
_HELD = 10  # times the last barrier: the most by which it keeps a mean from an end that binds
_MOST_CURVATURE = 10  # times the null model's; beyond that it is the barrier's

_Method: TypeAlias = Callable[..., "_Descent"]


@dataclass
class Points(PerFit):
    """R points, each with a quadratic model of its mean log-likelihood.

    Attributes
    ----------
    theta, gradient : (R, p) arrays
    hessian : array
        As a `Form` holds it.
    curvature : (R,) array
        The sum of the Hessian's row weights.
    drift, miss : (R,) arrays
        The Hessian's likely relative error, and the error in eta that the gradient's would cause.
    dispersion, shape : (R, 1) arrays
    status : (R,) array of `Status`
    """

    theta: Array
    gradient: Array
    hessian: Array
    curvature: Array
    drift: Array
    miss: Array
    dispersion: Array
    shape: Array
    status: Array

    @classmethod
    def of(cls, fits: Fits, gradient: Array, hessian: Array, curvature: Array) -> "Points":
        """Return the points of some fits, with models that are not yet to be trusted."""
        errors = np.ones(len(fits)), np.ones(len(fits))
        given = fits.dispersion, fits.shape, fits.status
        return cls(fits.theta, gradient, hessian, curvature, *errors, *given)

    def fits(self, df: Array) -> Fits:
        """Return a view of the points as fits, with these degrees of freedom."""
        complete = np.ones(len(df), dtype=bool)
        return Fits(self.theta, self.dispersion, self.shape, self.status, df, complete)


@dataclass(frozen=True)
class Newton:
    """A solver for the fits of some training sets; `split` says which set each fit has.

    While it is `searching` for other peaks, no model is used again at a smaller penalty, so one
    may lean on its ridge.
    """

    refits: Refits
    form: Form
    tolerance: float
    searching: bool = False

    def start(self) -> Points:
        """Return each training set's null model."""
        refits, null = self.refits, self.refits.null
        hessian = self.expected(null.theta, null.shape, np.arange(len(null)))
        return Points.of(null, refits.gradient, hessian, refits.information)

    def at(self, fits: Fits, split: Array) -> Points:
        """Return the points of some fits."""
        every, ridge = np.arange(len(split)), np.zeros(fits.theta.shape)
        return Points.of(fits, *self.derivatives(fits.theta, fits.shape, split, every, ridge))

    def expected(self, theta: Array, shape: Array, split: Array) -> Array:
        """Return the expected information of the mean log-likelihood."""
        chunks = self._batches(np.arange(len(split)))
        weights = (self._information(theta[i], shape[i], split[i]) for i in chunks)
        return np.concatenate([self.form.build(each) for each in weights])

    def objective(self, theta: Array, shape: Array, split: Array, penalty: AnyPenalty) -> Array:
        """Return the deviance, up to a constant, plus the penalty on its scale."""
        problem, misfit = self.refits.problem, np.empty(len(split))
        for i in self._batches(np.arange(len(split))):
            counts = self.refits.counts[split[i]]
            if is_steep(problem):  # as the last barrier alone keeps such a zero from being certain
                counts = counts * ~self._on_edge(theta[i], split[i])
            misfit[i] = problem.sum_rows(theta[i], counts, shape[i], NO_FITS, None, True)[0]
        return misfit + 2 * self.refits.size[split, 0] * penalty.value(theta)

    def solve(self, points: Points, split: Array, penalty: AnyPenalty) -> None:
        """Move the points to their minima, with any free shape at its maximum likelihood."""
        family = self.refits.problem.family
        self.solve_mean(points, ALL, split, penalty)
        if "shape" not in family.distribution.free:
            return

        def solve_mean(some: Array, change: Array) -> None:
            points.drift[some] += np.abs(change)
            points.miss[some] = 1
            self.solve_mean(points, some, split[some], penalty.of(some))

        fits = points.fits(df=np.zeros(len(split)))
        alternate(self.refits.problem, fits, self.refits.counts, split, solve_mean, self.tolerance)

    def solve_mean(self, points: Points, going: Rows, split: Array, penalty: AnyPenalty) -> None:
        """Solve the fits `going` at their present shapes."""
        if self.refits.problem.family.unbounded or not self._inward.any():
            points[going] = self._descend(points[going], split, penalty, _Descent)
            return
        at = self._descend(points[going], split, penalty, _Blockable)
        # The minimum may lie where a mean reaches the end of its range. A fit that is there already
        # has mostly come from a neighbouring minimum, and needs only the last barrier.
        blocked = at.status != Status.CONVERGED
        inside = at.theta + _RETREAT * (self.refits.null.theta[split] - at.theta)
        for some in self._batches(np.flatnonzero(blocked)):
            if len(i := some[self._on_edge(at.theta[some], split[some]).any(axis=1)]):
                at[i] = self._barred(at[i], split[i], penalty.of(i), _BARRIERS[-1:])
        # The edge holds a Tweedie zero even beside a higher peak, which the early barriers find.
        releases = self.searching and is_steep(self.refits.problem)
        if len(i := np.flatnonzero(blocked if releases else at.status != Status.CONVERGED)):
            given = split[i], penalty.of(i)
            new = self._barred(replace(at[i], theta=inside[i]), *given, _BARRIERS)
            old, found = (self.objective(x.theta, x.shape, *given) for x in (at[i], new))
            higher = (new.status == Status.CONVERGED) & (found < old)
            j = np.flatnonzero(higher | (at.status[i] != Status.CONVERGED))
            at[i[j]] = new[j]
        points[going] = at

    def _barred(self, at: Points, split: Array, penalty: AnyPenalty, barriers: Array) -> Points:
        """Take the stages of an interior-point method.

        A response just inside the range acts as a log barrier.
        """
        afresh, units = partial(_Barred, trusted=False), self._response_unit[split]
        for unit in np.unique(units):
            i = np.flatnonzero(units == unit)
            for barrier in barriers * unit:
                stage = self._on(y=self.refits.problem.y + barrier * self._inward)
                at[i] = stage._descend(at[i], split[i], penalty.of(i), afresh)
        return at

    @cached_property
    def _response_unit(self) -> Array:
        """Each training set's unit of amounts: a power of ten, so that most share a barrier."""
        problem, counts = self.refits.problem, self.refits.counts
        mean = training_mean(problem, counts)[:, 0]
        has_units = problem.family.distribution.kind == "mixed"
        return 10 ** np.floor(np.log10(np.where(has_units & (mean > 0), mean, 1)))

    @cached_property
    def _inward(self) -> Array:
        """For each response at an end of the mean's range, the sign of the way inward."""
        problem = self.refits.problem
        low, high = problem.family.distribution.mean_range
        return 1.0 * (problem.y == low) - (problem.y == high)

    def _on_edge(self, theta: Array, split: Array) -> Array:
        """Mark the training rows whose means only the last barrier keeps from the range's end."""
        problem = self.refits.problem
        gap = (problem.family.link.inverse(problem.eta(theta)) - problem.y) * self._inward
        most = _HELD * _BARRIERS[-1] * self._response_unit[split, None]
        return (gap > 0) & (gap < most) & (self.refits.counts[split] > 0)

    def room(self, theta: Array, step: Array, split: Array) -> tuple[Array, Array]:
        """Return the share of each step that takes a training row to an edge, and its slack now."""
        problem, (room, gap) = self.refits.problem, np.empty((2, len(split)))
        for i in self._batches(np.arange(len(split))):
            slack = slacks(problem, problem.eta(theta[i]))
            fall = problem.matrix.predictor(step[i])[:, None] * -problem.family.edges[1][:, None]
            fall = np.where(self.refits.counts[split[i], None] > 0, fall / slack, 0)
            fall, slack = fall.reshape(len(i), -1), slack.reshape(len(i), -1)
            first = np.arange(len(i)), fall.argmax(axis=1)
            room[i], gap[i] = 1 / np.where(fall[first] > 0, fall[first], 0), slack[first]
        return room, gap

    def approach(self, points: Points, split: Array, penalty: AnyPenalty) -> None:
        """Move the points near their minima, at their present shapes."""
        points[ALL] = self._descend(points, split, penalty, _Approach)

    def _descend(self, at: Points, split: Array, penalty: AnyPenalty, method: _Method) -> Points:
        """Return the points that a method reaches, and spoil `at`.

        Of very many columns, it works only on those near entering, until no other would enter.
        """
        if not (isinstance(self.form, RowWeights) and isinstance(penalty, Penalty)):
            return Points(*iterate(method(self, at, split, penalty), _MOST_STEPS))
        problem, bound = self.refits.problem, np.where(penalty.live, penalty.lasso, np.inf)
        near = (at.theta != 0) | (np.abs(at.gradient) >= _ALMOST * bound)
        near[:, : self.form.free] = True
        # A pass for the true weights costs far less than the factor that will be made of them.
        method = partial(method, trusted=problem.is_quadratic, caution=_CAUTION)
        widest = np.count_nonzero(near, axis=1).max()
        for some in pieces(len(split), in_memory(widest * min(widest, problem.matrix.n))):
            working, going = near[some].any(axis=0), np.arange(some.start, some.stop)
            while len(going):
                self._descend_on(np.flatnonzero(working), going, at, split, penalty, method)
                missed = (np.abs(at.gradient[going]) > bound[going]) & ~working
                working |= missed.any(axis=0)
                going = going[missed.any(axis=1)]
        return at

    def _descend_on(
        self,
        columns: Array,
        fits: Array,
        at: Points,
        split: Array,
        penalty: Penalty,
        method: _Method,
    ) -> None:
        """Move some of the points along some columns, and renew their gradients on the others."""
        problem, sets = self.refits.problem, split[fits]
        form = KeptWeights(DenseMatrix(self.form.matrix.columns[columns]), self.form.free)
        few = replace(self._on(matrix=form.matrix), form=form)
        own = Penalty(*(values.take(columns, 1) for values in penalty)).of(fits)
        part = replace(at, theta=at.theta.take(columns, 1), gradient=at.gradient.take(columns, 1))
        start = replace(part[fits], hessian=form.build(at.hessian[fits]))
        new = Points(*iterate(method(few, start, sets, own), _MOST_STEPS))
        part[fits] = replace(new, hessian=form.weights(new.hessian))  # and so the rest of `at`
        eta = few.refits.problem.eta(new.theta)
        score = problem.family.score(problem.y, eta, new.shape, problem.weights)
        gradient = problem.matrix.project(on_training(score, self.refits.shares(sets)))
        gradient[:, columns] = new.gradient
        at.theta[:, columns], at.gradient[fits] = part.theta, gradient

    def _on(self, **changes: Any) -> "Newton":
        """Return the solver of a problem with other responses, or with fewer columns."""
        problem = replace(self.refits.problem, **changes)
        form = replace(self.form, matrix=problem.matrix)
        return replace(self, refits=replace(self.refits, problem=problem), form=form)

    def derivatives(
        self, theta: Array, shape: Array, split: Array, fresh: Array, ridge: Array
    ) -> tuple[Array, Array, Array]:
        """Return every gradient, and the Hessians and their total weights for the fits `fresh`."""
        problem, counts, size = self.refits.problem, self.refits.counts, self.refits.size[split]
        gradient, hessians, sums = np.empty(theta.shape), [], np.empty(len(theta))
        stale = np.delete(np.arange(len(theta)), fresh)
        for i in self._batches(stale):
            gradient[i] = problem.sum_rows(theta[i], counts[split[i]], shape[i], NO_FITS)[1]
        for i in self._batches(fresh):
            _, gradient[i], weights = problem.sum_rows(theta[i], counts[split[i]], shape[i])
            weights /= size[i]
            hessians.append(self._convex(weights, split[i], ridge[i]))
            sums[i] = weights.sum(axis=1)
        return gradient / size, np.concatenate(hessians or [sums[:0]]), sums[fresh]

    def _convex(self, weights: Array, split: Array, ridge: Array) -> Array:
        """Return the observed information, or where that is not definite, more than it.

        The rows' negative `weights` are made positive in place.
        """
        form, bent = self.form, np.flatnonzero(weights.min(axis=1) < 0)
        observed = weights[bent]
        weights[bent] = reflected(observed)
        if self.refits.problem.family.is_concave or isinstance(form, RowWeights) or not len(bent):
            rough = self.refits.problem.unitless  # or else the response's units could overflow
            return form.build_roughly(weights) if rough else form.build(weights)
        signed = weights.copy()
        signed[bent] = observed
        hessians = form.build(signed)
        given = hessians[bent], self.refits.live[split[bent]], ridge[bent] * self.searching
        if len(bent := bent[~form.is_definite(*given)]):
            hessians[bent] = form.build(weights[bent])
        return hessians

    def _information(self, theta: Array, shape: Array, split: Array) -> Array:
        """Return the rows' weights in the expected information."""
        problem, shares = self.refits.problem, self.refits.shares(split)
        if problem.family.is_least_squares:
            return weigh(shares, problem.weights)
        information = problem.family.information(problem.eta(theta), shape, problem.weights)
        return np.where(shares > 0, information * shares, 0)

    def _batches(self, fits: Array) -> Iterator[Array]:
        n = self.refits.problem.matrix.n
        size = min(batch_size(n, 1), max(_MOST_FITS, in_cache(n)))
        return (fits[piece] for piece in pieces(len(fits), size))


class _Descent(GuardedSteps):
    """Steps to each model's minimum, halved where the model proves too flat.

    If it `reuses` a Hessian, it does so until eta has moved by the form's `stale_above`. Unless the
    models that the points bring are `trusted`, the first step is of length zero, and renews them.
    """

    reuses = True
    least_share = _SHORTEST

    def __init__(
        self,
        newton: Newton,
        at: Points,
        split: Array,
        penalty: AnyPenalty,
        trusted: bool = True,
        caution: float = 1,
    ) -> None:
        self.newton, self.at, self.split, self.penalty = newton, at, split, penalty
        self.stale_above = newton.form.stale_above * self.reuses
        self.trusted, self.caution = trusted, caution
        if not trusted:
            at.drift[:] = at.miss[:] = 1
        self.step, self.left = np.zeros(at.theta.shape), at.gradient.copy()
        self.moved = np.zeros(len(split))  # the size of the last step tried
        self.guessed = np.ones(len(split), dtype=bool)  # whether the gradient is not the true one

    def __getitem__(self, fits: Array) -> Self:
        some = super().__getitem__(fits)
        some.penalty = self.penalty.of(fits)
        return some

    def aim(self, turn: int) -> tuple[Array, float]:
        """Minimise the models, and return the error in eta that each step would leave."""
        newton, at, taken = self.newton, self.at, self.taken
        self._find_steps(taken & (turn > 0 or self.trusted))
        size = self.size
        if newton.refits.problem.is_quadratic:
            return 0 * self.bend, newton.tolerance
        if not turn:  # where the penalties crowd together, the neighbours' model may be enough
            at.miss += (at.drift + size) * size
            return _RATE_MARGIN * at.miss + (self.stale_above == 0), newton.tolerance
        ratio = np.where(self.guessed, np.maximum(at.drift, _SURE), size / self.moved)
        rate = np.where(self.share < 1, 1, np.fmin(_RATE_MARGIN * ratio, 1))
        at.drift[taken & ~self.guessed & (rate > _SLOW * self.stale_above)] = 1
        self.guessed = self.guessed & ~taken
        caution = np.where(rate < 1, self.caution, 1)  # or rounding could keep a fit from ending
        return np.where(taken, size * rate * caution, np.inf), newton.tolerance

    def _find_steps(self, wanted: Array) -> None:
        """Minimise the models of some fits, and measure every fit's step."""
        newton, at = self.newton, self.at
        if wanted.any():
            i = slice(None) if wanted.all() else np.flatnonzero(wanted)
            model = newton.form, at.hessian[i], at.theta[i], at.gradient[i]
            goal, self.left[i] = self.penalty.of(i).minimise(*model)
            self.step[i] = goal - at.theta[i]
        self.bend = dot(self.step, at.gradient - self.left)
        # A barrier's curvature is vast, and would make every step look short.
        weight = np.minimum(at.curvature, _MOST_CURVATURE * newton.refits.information[self.split])
        self.size = np.sqrt(np.abs(self.bend) / weight) / newton.refits.unit[self.split]

    def attempt(self, some: Rows, share: Array) -> Array:
        """Take the steps along which the gradient changes little more than the model says."""
        newton, at, split, step = self.newton, self.at, self.split, self.step
        ridge = self.penalty.ridge
        self.moved = size = share * self.size
        trial = at.theta + share[:, None] * step
        fresh = np.flatnonzero(at.drift + size >= self.stale_above)
        gradient, hessian, curvature = newton.derivatives(trial, at.shape, split, fresh, ridge)
        allowed = _FLATTER * self.bend + (_FLATTER - share) * dot(step, ridge * step)
        taken = np.isfinite(gradient).all(axis=1) & (
            (dot(at.gradient - gradient, step) <= allowed)
            | (size < np.where(self.guessed, _GUESSED, _ROUNDING))
        )
        is_far = size > _VAST
        if not newton.refits.problem.family.is_concave:
            reach = share * np.sqrt(dot(step, step)) / newton.refits.unit[split]
            is_far = np.fmax(size, reach) > _FAR
        if len(far := np.flatnonzero(taken & is_far)):
            given = at.shape[far], split[far], self.penalty.of(far)
            before, after = (newton.objective(x[far], *given) for x in (at.theta, trial))
            taken[far] = after <= before
        at.theta[taken], at.gradient[taken], at.miss[taken] = trial[taken], gradient[taken], 0
        at.drift += size * taken
        if len(renewed := fresh[taken[fresh]]):
            at.hessian[renewed] = hessian[taken[fresh]]
            at.curvature[renewed], at.drift[renewed] = curvature[taken[fresh]], 0
        return taken

    def finish(self, some: Rows, status: Array) -> tuple[Array, ...]:
        """Return the fields of the `Points`."""
        at, done = self.at[some], status == Status.CONVERGED
        np.add(at.theta, self.step[some], out=at.theta, where=done[:, None])
        np.copyto(at.gradient, self.left[some], where=done[:, None])
        at.status = status
        return tuple(vars(at).values())


class _Barred(_Descent):
    """Steps that stop short of the edges, for a barrier that has just fallen."""

    reuses = False

    def first_share(self) -> Array:
        """Let no slack fall by more than the barrier did, as a binding one falls by just that."""
        room = self.newton.room(self.at.theta, self.step, self.split)[0]
        return np.minimum((1 - _FALL) * room, 1)


class _Blockable(_Descent):
    """Steps without a barrier, which give up where they meet an edge."""

    reuses, least_share = False, _BLOCKED

    def aim(self, turn: int) -> tuple[Array, float]:
        """Minimise the models, and return NaN for the fits that are blocked."""
        error, allowed = super().aim(turn)
        newton, split = self.newton, self.split
        room, gap = newton.room(self.at.theta, self.step, split)
        self.inside = np.minimum(2 ** np.floor(np.log2(room)), 1)
        # A Tweedie zero's steps shrink with its slack, so it would creep on until it underflowed.
        met = (self.inside < _BLOCKED) | ((room < 1) & (gap < _MET * newton.refits.unit[split]))
        return np.where(met & (error > allowed), np.nan, error), allowed

    def first_share(self) -> Array:
        """Skip the halvings that would end outside."""
        return self.inside


class _Approach(_Descent):
    """Ends where a short step was taken whole. No step goes unchecked, as none is yet tiny."""

    def aim(self, turn: int) -> tuple[Array, float]:
        """Minimise the models of the fits that go on, and return 0 for the others."""
        first = 0 if self.trusted else 1  # the turn of the first step that moves
        arrived = self.taken & (self.share == 1) & (self.moved < _SHORT) & (turn > first)
        self._find_steps(self.taken & ~arrived & (turn >= first))
        if turn:
            self.guessed = self.guessed & ~self.taken
        return np.where(arrived, 0, 1 + self.size), 0

    def finish(self, some: Rows, status: Array) -> tuple[Array, ...]:
        """Return the fields of the `Points`."""
        return tuple(vars(self.at[some]).values())
