"""The group lasso, on axes that make each term orthonormal in its training set.

In those coordinates gamma, a group's penalty lambda |gamma| is the least over tau >= 0 of
(|gamma|^2 / tau + lambda^2 tau) / 2. Given the taus the fit is a ridge regression, whose minimum is
smooth and convex in them, even at zero. So Newton's method is run on the taus.

A large factor may be stored apart, as the last group, with a column for its reference level too.
Its axes are then its levels, so that its block of the Hessian stays diagonal, and the ridge itself
makes it orthogonal to the intercept.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import Array, dot
from selreport.solver.bordered import Gram, Inverse
from selreport.solver.inverse import or_nan
from selreport.solver.matrix import DenseMatrix
from selreport.solver.penalised.hessians import Form, Squares, product
from selreport.solver.penalised.quadratic import Minima, Penalty
from selreport.solver.problem import times

_DEPENDENT = 1e-11  # the share of its sum of squares that an axis of a group must have
_NOISE = 1e-10  # what is left of a group at zero, relative to the terms that cancel in it
_DAMPING = 1e-11  # added to a diagonal, relatively, as the active groups may be dependent
_NEAR = 0.9  # the share of its penalty that a group's slope needs to be in the working set
_MOST_STEPS = 200
_LAST_STEP = 1e-7  # the breach of optimality that one more Newton step takes to rounding
_SUM_ROUNDING = 1e-12
_WALL = 10  # times the steepest slope: an L1 penalty on tau that acts as its bound at zero


class Group(NamedTuple):
    """A term's columns, and the earlier columns that it is made orthogonal to."""

    columns: Array
    margins: Array


@dataclass(frozen=True)
class GroupAxes:
    """The orthonormal coordinates of B training sets, which leave the free columns as they are.

    Attributes
    ----------
    to_theta, to_gamma : (B, q, q) arrays
        For all but a factor that is stored apart.
    roots : (B, p - q) array
        The square roots of that factor's shares of the rows, by which gamma exceeds theta.
    live : (B, p) array
        False for the axes that a training set doesn't determine.
    member : (p, G) array
        1 where an axis is in a group.
    """

    to_theta: Array
    to_gamma: Array
    roots: Array
    live: Array
    member: Array

    @classmethod
    def of(cls, groups: tuple[Group, ...], moments: Gram, varies: Array) -> "GroupAxes":
        """Make them from the columns' mean products, and the (B, p) columns that vary."""
        (count, q, _), live = moments.head.shape, varies.copy()
        to_theta, member = np.tile(np.eye(q), (count, 1, 1)), np.zeros((live.shape[1], len(groups)))
        member[q:, -1], varies = 1, varies[:, :q]
        scale = 1 / np.sqrt(np.where(varies, moments.diagonal[:, :q], 1))
        gram = moments.head * (scale * varies)[:, None] * (scale * varies)[..., None]
        for g, (own, margins) in enumerate(groups[: len(groups) - bool(moments.tail.size)]):
            cross = gram[:, margins[:, None], own]
            inverse = np.linalg.pinv(gram[:, margins[:, None], margins], _DEPENDENT, True)
            slopes = inverse @ cross
            values, axes = np.linalg.eigh(gram[:, own[:, None], own] - _flip(cross) @ slopes)
            live[:, own], member[own, g] = values > _DEPENDENT, 1
            axes /= np.sqrt(np.where(live[:, own], values, 1))[:, None]
            to_theta[:, own[:, None], own] = axes
            to_theta[:, margins[:, None], own] = -slopes @ axes
        to_theta *= scale[..., None]
        to_gamma = np.linalg.inv(to_theta) * live[:, :q, None]
        to_theta *= live[:, None, :q] * varies[..., None]
        return cls(to_theta, to_gamma, np.sqrt(moments.tail) * live[:, q:], live, member)

    @property
    def weights(self) -> Array:
        """The (B, G) square roots of the groups' ranks."""
        ranks = self.live @ self.member
        ranks[:, -1] -= bool(self.roots.size)  # its levels span the intercept too
        return np.sqrt(np.maximum(ranks, 1))

    @cached_property
    def steps(self) -> Array:
        """The theta of a unit step along each axis of the factor that is stored apart."""
        return 1 / np.where(self.roots > 0, self.roots, np.inf)

    def slopes(self, split: Array, gradient: Array) -> Array:
        """Return the (R, G) lengths of a gradient in each group."""
        return _lengths(_each(_flip(self.to_theta), self.steps, split, gradient), self.member)

    def gamma(self, split: Array, theta: Array) -> Array:
        """Return the coordinates of theta, with exact zeros for the groups that are out."""
        gamma = _each(self.to_gamma, self.roots, split, theta)
        terms = _each(np.abs(self.to_gamma), self.roots, split, np.abs(theta))
        noise = _NOISE * _lengths(terms, self.member)
        return gamma * (1 - (_lengths(gamma, self.member) <= noise) @ self.member.T)


class Influence(NamedTuple):
    """V = (H + P)^-1 for R fits.

    Attributes
    ----------
    shares : (R, p) array
        Each axis's part of tr(VH).
    columns : array
        Those of the head on which V is not zero.
    inverse, spike : Inverse, and an (R, p) array
        V is the inverse, on those columns and any tail, plus the spike's outer product.
    """

    shares: Array
    columns: Array
    inverse: Inverse
    spike: Array


@dataclass(frozen=True)
class GroupPenalty:
    """R penalties: the (R, G) `lambdas` times the groups' lengths, and an (R, p) ridge on theta.

    `floor` is an (R, 1) curvature that a quadratic model is lent, so that it has a minimum.
    """

    axes: GroupAxes
    split: Array
    lambdas: Array
    ridge: Array
    floor: Array

    def of(self, fits: Array | slice) -> "GroupPenalty":
        """Return the penalties of some of the fits."""
        own = self.split, self.lambdas, self.ridge, self.floor
        return GroupPenalty(self.axes, *(values[fits] for values in own))

    def value(self, theta: Array) -> Array:
        """Return the penalty at each theta."""
        lengths = _lengths(self.axes.gamma(self.split, theta), self.axes.member)
        return dot(self.lambdas, lengths) + dot(self.ridge, theta**2) / 2

    def minimise(self, form: Form, hessian: Array, theta: Array, gradient: Array) -> Minima:
        """Return what `Penalty.minimise` does, working only on the groups near entering."""
        axes, split, lambdas = self.axes, self.split, self.lambdas
        start, gradient = axes.gamma(split, theta), gradient - self.ridge * theta
        tau = _lengths(start, axes.member) / lambdas
        working: Any = ((tau > 0) | (axes.slopes(split, gradient) >= _NEAR * lambdas)).any(axis=0)
        q, steps = axes.to_theta.shape[1], axes.steps[split]
        working[-1] |= bool(steps.size)
        while True:
            own, rows, maps = self._restricted(form.free, working)
            gram = form.blocks(hessian, rows)
            np.einsum("bii->bi", gram.head)[...] += self.ridge[:, rows]
            gram = _mapped(gram, maps)
            np.einsum("bii->bi", gram.head)[:, form.free :] += self.floor
            ridges = _Ridges(
                Gram(gram.head, gram.cross * steps[:, None], gram.tail * steps**2 + self.floor),
                start[:, own],
                np.hstack([times(_flip(maps), gradient[:, rows]), gradient[:, q:] * steps]),
                lambdas[:, working],
                axes.live[np.ix_(split, own)] & (own < form.free),
                axes.member[np.ix_(own, working)],
            )
            tau[:, working], gamma = ridges.minimise(tau[:, working])
            found, (first, last) = np.zeros(theta.shape), np.hsplit(gamma, [maps.shape[2]])
            found[:, rows], found[:, q:] = times(maps, first), last * steps
            left = gradient - form.times(hessian, found - theta)
            missed = (axes.slopes(split, left) > lambdas).any(axis=0) & ~working
            if not np.any(missed):
                return found, left + self.ridge * theta
            working |= missed

    def influence(self, form: Form, hessian: Array, theta: Array) -> Influence:
        """Return (H + P)^-1, where P is the penalty's own curvature, as in Vaiter et al. (2012).

        For an active group, P is lambda / |gamma| times the projection across gamma.
        """
        axes, gamma = self.axes, self.axes.gamma(self.split, theta)
        lengths, q = _lengths(gamma, axes.member), axes.to_theta.shape[1]
        own, rows, maps = self._restricted(form.free, lengths.any(axis=0))
        gram = _mapped(blocks := form.blocks(hessian, rows), maps)
        length, first = lengths @ axes.member.T, own[own < q]
        active = axes.live[self.split] & ((np.arange(len(axes.member)) < form.free) | (length > 0))
        length[length == 0] = np.inf
        unit, bend = gamma / length, self.lambdas @ axes.member.T / length

        # A factor that is stored apart is first given a diagonal P, and eliminated.
        roots, shares = axes.roots[self.split], np.zeros(theta.shape)
        ridge = bend[:, q:] * roots**2
        tail = 1 / np.where(active[:, q:], gram.tail + ridge, np.inf)
        schur = gram.head - (slope := gram.cross * tail[:, None]) @ _flip(gram.cross)
        on, same = active[:, first], axes.member[first] @ axes.member[first].T
        across = np.eye(len(first)) - unit[:, None, first] * unit[:, first, None] * same
        total = (schur + bend[:, first, None] * across) * (both := on[:, None] & on[..., None])
        damping = _DAMPING * np.einsum("bii->bi", gram.head) * (first >= form.free)
        np.einsum("bii->bi", total)[...] += np.where(on, damping, 1)
        head = _solve(total, np.eye(len(first))[None]) * both
        inverse = Inverse(head, slope, tail, schur, np.zeros(len(head)))
        shares[:, first] = np.einsum("bij,bij->bi", head, schur)
        shares[:, q:] = active[:, q:] - ridge * inverse.diagonal()[:, len(first) :]

        spike = np.zeros(theta.shape)
        if tail.size:  # its P has no curvature along gamma: Sherman and Morrison's update
            along = np.hstack([0 * unit[:, first], unit[:, q:]])
            w = inverse.times((along * np.hstack([on, roots]))[..., None])
            pushed, w = product(gram, w)[..., 0], w[..., 0]
            overlap = dot(pushed, along * np.hstack([on, axes.steps[self.split]]))
            gain = (bend[:, q:].max(axis=1) / np.where(overlap > 0, overlap, np.inf))[:, None]
            shares[:, np.r_[first, q : len(axes.member)]] += gain * w * pushed
            spike[:, rows], spike[:, q:] = times(maps, w[:, : len(first)]), w[:, len(first) :]
            spike *= np.sqrt(gain)
        shares[:, : form.free] = active[:, : form.free]
        head, slope = maps @ head @ _flip(maps), blocks.cross * tail[:, None]
        return Influence(shares, rows, replace(inverse, head=head, slope=slope), spike)

    def _restricted(self, free: int, groups: Any) -> tuple[Array, Array, Array]:
        """Return the free axes and some groups', and the head's columns and maps for them."""
        own = np.r_[:free, np.flatnonzero(self.axes.member[:, groups].any(axis=1))]
        maps = self.axes.to_theta.take(own[own < self.axes.to_theta.shape[1]], 2)
        rows = np.flatnonzero(maps.any(axis=(0, 2)))
        return own, rows, maps.take(rows, 1)[self.split]


class _Ridges(NamedTuple):
    """R functions d'Hd / 2 - gradient'd + the penalty of start + d, on w axes in G groups."""

    gram: Gram
    start: Array
    gradient: Array
    lambdas: Array
    free: Array
    member: Array

    def minimise(self, tau: Array) -> tuple[Array, Array]:
        """Return the best tau and its gamma, which is NaN if none was found, from a start."""
        tau, result = tau.copy(), np.full(self.start.shape, np.nan)
        going, here = np.arange(len(tau)), self
        step, length = np.zeros(tau.shape), np.ones(len(tau))
        least, last = np.full(len(tau), np.inf), np.zeros(len(tau), dtype=bool)
        for _ in range(_MOST_STEPS):
            trial = np.maximum(tau[going] + length[:, None] * step, 0)
            slope, gamma = here._ridge(trial)
            cost = dot(here.lambdas**2, trial)
            value = cost + dot(here.start, slope) - dot(here.gradient, gamma - here.start)
            taken = last | (value <= least + _SUM_ROUNDING * (cost + np.abs(value)))
            tau[going[taken]], least[taken] = trial[taken], value[taken]
            excess = _lengths(slope, here.member) / here.lambdas - 1
            breach = np.where(trial > 0, np.abs(excess), excess).max(axis=1, initial=0)
            done = taken & (last | (breach < _LAST_STEP**2))
            result[going[done]] = gamma[done]
            if len(i := np.flatnonzero(taken & ~done)):
                step[i] = here._of(i)._newton(trial[i], slope[i]) - trial[i]
            # With a tiny penalty or a barrier's vast curvature, rounding holds the breach up. The
            # step is then lost in it too, at once or after being halved.
            length = np.where(taken, 1, length / 2)
            idle = (length[:, None] * np.abs(step) <= _LAST_STEP * trial).all(axis=1)
            last = idle | (taken & (breach < _LAST_STEP))
            if not len(i := np.flatnonzero(~done & np.isfinite(least + step.sum(axis=1)))):
                break
            here, going, step = here._of(i), going[i], step[i]
            length, least, last = length[i], least[i], last[i]
        return tau, result

    def _of(self, fits: Array) -> "_Ridges":
        if len(fits) == len(self.free):
            return self
        start, gradient, lambdas, free = (values[fits] for values in self[1:-1])
        return _Ridges(self.gram[fits], start, gradient, lambdas, free, self.member)

    def _ridge(self, tau: Array) -> tuple[Array, Array]:
        """Return the ridge regression's slope, and gamma = tau times that slope."""
        variance = tau @ self.member.T + self.free
        # Solving for the change keeps the rounding in a vast curvature out of the answer.
        guess = self.start / np.where(variance > 0, variance, np.inf)
        dropped = product(self.gram, (self.start * (variance == 0))[..., None])[..., 0]
        pull = self.gradient - guess * ~self.free + dropped
        slope = guess + self._solve(variance, pull[..., None])[..., 0]
        return slope * ~self.free, slope * variance

    def _solve(self, variance: Array, targets: Array) -> Array:
        """Solve (H diag(variance) + 1) x = (R, w, J) targets, with no 1 on the free axes."""
        head, cross, q = self.gram.head, self.gram.cross, self.gram.head.shape[1]
        first, last, tail = targets[:, :q], targets[:, q:], 1 + self.gram.tail * variance[:, q:]
        if tail.size:
            slopes = cross * (variance[:, q:] / tail)[:, None]
            head, first = head - slopes @ _flip(cross), first - slopes @ last
        system = head * variance[:, None, :q]
        np.einsum("bii->bi", system)[...] += ~self.free[:, :q]
        first = _solve(system, first)
        last = (last - _flip(cross) @ (first * variance[:, :q, None])) / tail[..., None]
        return np.concatenate([first, last], axis=1)

    def _newton(self, tau: Array, slope: Array) -> Array:
        """Return the least point of a quadratic model in tau, within tau >= 0."""
        lengths, lambdas = _lengths(slope, self.member), self.lambdas
        # Scaled so that, like the secular equation of a trust region, it is exact for one group.
        scale = np.sqrt(lambdas * (lengths + lambdas) / 2) / np.where(lengths > 0, lengths, 1)
        directions = slope[..., None] * self.member * scale[:, None]
        variance = tau @ self.member.T + self.free
        curvature = _flip(directions) @ self._solve(variance, product(self.gram, directions))
        diagonal = np.einsum("bii->bi", curvature)
        diagonal += _DAMPING * diagonal + np.where(diagonal > 0, 0, lambdas**2 / (tau + _DAMPING))
        wall = _WALL * np.maximum(lengths, lambdas).max(axis=1, keepdims=True) ** 2 + 0 * tau
        form = Squares(DenseMatrix(np.empty((tau.shape[1], 0))), 0)
        uphill = wall + (lengths**2 - lambdas**2) / 2
        return Penalty(wall, 0 * tau, wall > 0).minimise(form, curvature, tau, uphill)[0].clip(0)


def _solve(squares: Array, targets: Array) -> Array:
    """Solve each system; a singular one gives NaN."""
    return or_nan(np.linalg.solve, squares, targets)


def _mapped(gram: Gram, maps: Array) -> Gram:
    """Put the head on other axes."""
    return Gram(_flip(maps) @ gram.head @ maps, _flip(maps) @ gram.cross, gram.tail)


def _each(maps: Array, scales: Array, split: Array, vectors: Array) -> Array:
    """Multiply each vector's head by its training set's map, and its tail by the scales."""
    first, last = vectors[:, : maps.shape[1]], vectors[:, maps.shape[1] :]
    first = first @ maps[0].T if len(maps) == 1 else times(maps[split], first)
    return np.hstack([first, last * scales[split]])


def _lengths(vectors: Array, member: Array) -> Array:
    return np.sqrt(vectors**2 @ member)


def _flip(squares: Array) -> Array:
    return squares.transpose(0, 2, 1)
