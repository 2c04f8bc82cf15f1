"""The group lasso, on axes that make each term orthonormal in its training set.

In those coordinates gamma, a group's penalty lambda |gamma| is the least over tau >= 0 of
(|gamma|^2 / tau + lambda^2 tau) / 2. Given the taus the fit is a ridge regression, whose minimum is
smooth and convex in them, even at zero. So Newton's method is run on the taus.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import Array, dot
from selreport.solver.inverse import or_nan
from selreport.solver.matrix import DenseMatrix
from selreport.solver.penalised.hessians import Form, Squares
from selreport.solver.penalised.quadratic import NEAR, Penalty
from selreport.solver.problem import times

_DEPENDENT = 1e-11  # the share of its sum of squares that an axis of a group must have
_NOISE = 1e-10  # what is left of a group at zero, relative to the terms that cancel in it
_DAMPING = 1e-11  # added to a diagonal, relatively, as the active groups may be dependent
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
    to_theta, to_gamma : (B, p, p) arrays
    live : (B, p) array
        False for the axes that a training set doesn't determine.
    member : (p, G) array
        Whether each axis is in each group.
    """

    to_theta: Array
    to_gamma: Array
    live: Array
    member: Array

    @classmethod
    def of(cls, groups: tuple[Group, ...], gram: Array, varies: Array) -> "GroupAxes":
        """Make them from (B, p, p) mean products, and the (B, p) columns that vary."""
        count, p = varies.shape
        to_theta, live = np.tile(np.eye(p), (count, 1, 1)), varies.copy()
        member = np.zeros((p, len(groups)), dtype=bool)
        scale = 1 / np.sqrt(np.where(varies, np.einsum("bii->bi", gram), 1))
        gram = gram * (scale * varies)[:, None] * (scale * varies)[..., None]
        for g, (own, margins) in enumerate(groups):
            cross = gram[:, margins[:, None], own]
            inverse = np.linalg.pinv(gram[:, margins[:, None], margins], _DEPENDENT, True)
            slopes = inverse @ cross
            values, axes = np.linalg.eigh(gram[:, own[:, None], own] - _flip(cross) @ slopes)
            live[:, own], member[own, g] = values > _DEPENDENT, True
            axes /= np.sqrt(np.where(live[:, own], values, 1))[:, None]
            to_theta[:, own[:, None], own] = axes
            to_theta[:, margins[:, None], own] = -slopes @ axes
        to_theta *= scale[..., None]
        to_gamma = np.linalg.inv(to_theta) * live[..., None]
        return cls(to_theta * live[:, None] * varies[..., None], to_gamma, live, member)

    @property
    def weights(self) -> Array:
        """The (B, G) square roots of the groups' ranks."""
        return np.sqrt(np.maximum(self.live.astype(float) @ self.member, 1))

    def slopes(self, split: Array, gradient: Array) -> Array:
        """Return the (R, G) lengths of a gradient in each group."""
        return _lengths(_each(_flip(self.to_theta), split, gradient), self.member)

    def gamma(self, split: Array, theta: Array) -> Array:
        """Return the coordinates of theta, with exact zeros for the groups that are out."""
        gamma = _each(self.to_gamma, split, theta)
        noise = _NOISE * _lengths(_each(np.abs(self.to_gamma), split, np.abs(theta)), self.member)
        return gamma * (1 - (_lengths(gamma, self.member) <= noise) @ self.member.T)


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

    def minimise(self, form: Form, hessian: Array, theta: Array, gradient: Array) -> Array:
        """Return what `Penalty.minimise` does, working only on the groups near entering."""
        axes, split, lambdas = self.axes, self.split, self.lambdas
        if not len(theta):
            return theta
        start, gradient = axes.gamma(split, theta), gradient - self.ridge * theta
        tau = _lengths(start, axes.member) / lambdas
        working = ((tau > 0) | (axes.slopes(split, gradient) >= NEAR * lambdas)).any(axis=0)
        while True:
            own, rows, maps, squares = self._restricted(form, hessian, working)
            np.einsum("bii->bi", squares)[:, form.free :] += self.floor
            ridges = _Ridges(
                squares,
                start[:, own],
                times(_flip(maps), gradient[:, rows]),
                lambdas[:, working],
                axes.live[np.ix_(split, own)] & (own < form.free),
                axes.member[np.ix_(own, working)] * 1.0,
            )
            tau[:, working], gamma = ridges.minimise(tau[:, working])
            found = np.zeros(theta.shape)
            found[:, rows] = times(maps, gamma)
            if working.all():
                return found
            slopes = axes.slopes(split, gradient - form.times(hessian, found - theta))
            if not (missed := (slopes > lambdas).any(axis=0) & ~working).any():
                return found
            working |= missed

    def influence(self, form: Form, hessian: Array, theta: Array) -> tuple[Array, Array, Array]:
        """Return each axis's (R, p) share of tr[(H + P)^-1 H], and that inverse on some columns.

        P is the penalty's own curvature on the active groups, as in Vaiter et al. (2012).
        """
        gamma = self.axes.gamma(self.split, theta)
        lengths = _lengths(gamma, self.axes.member)
        plain = replace(self, ridge=0 * self.ridge)
        own, rows, maps, squares = plain._restricted(form, hessian, lengths.any(axis=0))
        member = self.axes.member[own] * 1.0
        length = lengths @ member.T
        active = self.axes.live[np.ix_(self.split, own)] & ((own < form.free) | (length > 0))
        length[length == 0] = np.inf
        unit, both = gamma[:, own] / length, active[:, None] & active[..., None]
        across = np.eye(len(own)) - unit[:, None] * unit[..., None] * (member @ member.T)
        total = (squares + (self.lambdas @ member.T / length)[..., None] * across) * both
        damping = _DAMPING * np.einsum("bii->bi", squares) * (own >= form.free)
        np.einsum("bii->bi", total)[...] += np.where(active, damping, 1)
        inverse, shares = _solve(total, np.eye(len(own))[None]) * both, np.zeros(theta.shape)
        shares[:, own] = np.where(
            own < form.free, active, np.einsum("bij,bij->bi", inverse, squares)
        )
        return shares, rows, maps @ inverse @ _flip(maps)

    def _restricted(self, form: Form, hessian: Array, groups: Any) -> tuple[Array, ...]:
        """Return the free axes and some groups', the columns in them, the maps and the Hessians."""
        own = np.r_[: form.free, np.flatnonzero(self.axes.member[:, groups].any(axis=1))]
        maps = self.axes.to_theta.take(own, 2)
        rows = np.flatnonzero(maps.any(axis=(0, 2)))
        maps, squares = maps.take(rows, 1)[self.split], form.blocks(hessian, rows)
        np.einsum("bii->bi", squares)[...] += self.ridge[:, rows]
        return own, rows, maps, _flip(maps) @ squares @ maps


class _Ridges(NamedTuple):
    """R functions d'Hd / 2 - gradient'd + the penalty of start + d, on w axes in G groups."""

    squares: Array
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
            system, slope, gamma = here._solve(trial)
            cost = dot(here.lambdas**2, trial)
            value = cost + dot(here.start, slope) - dot(here.gradient, gamma - here.start)
            taken = last | (value <= least + _SUM_ROUNDING * (cost + np.abs(value)))
            tau[going[taken]], least[taken] = trial[taken], value[taken]
            excess = _lengths(slope, here.member) / here.lambdas - 1
            breach = np.where(trial > 0, np.abs(excess), excess).max(axis=1, initial=0)
            done = taken & (last | (breach < _LAST_STEP**2))
            result[going[done]] = gamma[done]
            if len(i := np.flatnonzero(taken & ~done)):
                step[i] = here._of(i)._newton(trial[i], system[i], slope[i]) - trial[i]
            # With a tiny penalty, rounding holds the breach up, but the step is lost in it too.
            idle = (np.abs(step) <= _LAST_STEP * trial).all(axis=1)
            length, last = np.where(taken, 1, length / 2), taken & ((breach < _LAST_STEP) | idle)
            if not len(i := np.flatnonzero(~done & np.isfinite(least + step.sum(axis=1)))):
                break
            here, going, step = here._of(i), going[i], step[i]
            length, least, last = length[i], least[i], last[i]
        return tau, result

    def _of(self, fits: Array) -> "_Ridges":
        if len(fits) == len(self.free):
            return self
        squares, start, gradient, lambdas, free = (values[fits] for values in self[:-1])
        return _Ridges(squares, start, gradient, lambdas, free, self.member)

    def _solve(self, tau: Array) -> tuple[Array, Array, Array]:
        """Return the ridge regression's system, its slope, and gamma = tau times that slope."""
        variance = tau @ self.member.T + self.free
        system = self.squares * variance[:, None]
        np.einsum("bii->bi", system)[...] += ~self.free
        # Solving for the change keeps the rounding in a vast curvature out of the answer.
        guess = self.start / np.where(variance > 0, variance, np.inf)
        pull = (
            self.gradient - guess * ~self.free + times(self.squares, self.start * (variance == 0))
        )
        slope = guess + _solve(system, pull[..., None])[..., 0]
        return system, slope * ~self.free, slope * variance

    def _newton(self, tau: Array, system: Array, slope: Array) -> Array:
        """Return the least point of a quadratic model in tau, within tau >= 0."""
        lengths, lambdas = _lengths(slope, self.member), self.lambdas
        # Scaled so that, like the secular equation of a trust region, it is exact for one group.
        scale = np.sqrt(lambdas * (lengths + lambdas) / 2) / np.where(lengths > 0, lengths, 1)
        directions = slope[..., None] * self.member * scale[:, None]
        curvature = _flip(directions) @ _solve(system, self.squares @ directions)
        diagonal = np.einsum("bii->bi", curvature)
        diagonal += _DAMPING * diagonal + np.where(diagonal > 0, 0, lambdas**2 / (tau + _DAMPING))
        wall = _WALL * np.maximum(lengths, lambdas).max(axis=1, keepdims=True) ** 2 + 0 * tau
        form = Squares(DenseMatrix(np.empty((tau.shape[1], 0))), 0)
        uphill = wall + (lengths**2 - lambdas**2) / 2
        return Penalty(wall, 0 * tau, wall > 0).minimise(form, curvature, tau, uphill).clip(min=0)


def _solve(squares: Array, targets: Array) -> Array:
    """Solve each system; a singular one gives NaN."""
    return or_nan(np.linalg.solve, squares, targets)


def _each(maps: Array, split: Array, vectors: Array) -> Array:
    return vectors @ maps[0].T if len(maps) == 1 else times(maps[split], vectors)


def _lengths(vectors: Array, member: Array) -> Array:
    return np.sqrt(vectors**2 @ member)


def _flip(squares: Array) -> Array:
    return squares.transpose(0, 2, 1)
