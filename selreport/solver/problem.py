"""What the solver is given: a likelihood, as Newton's method sees it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from selreport.arrays import ALL, Array, Rows, part, total
from selreport.families import Family
from selreport.solver.basis import Basis, on_own_rows
from selreport.solver.levels import RareLevels
from selreport.solver.matrix import Matrix

NO_FITS = slice(0)

_SAME_PEAK = 1e-4  # in eta: far above the solver's error
_REMOTE = 100  # times a predictor's typical distance from its median


class Status:
    """How a fit ended. From `NOT_CONVERGED` on, its predictions are not to be used.

    These are plain numbers, as NumPy is several times slower to compare with an enum.
    """

    CONVERGED = 0
    SEPARATED = 1
    NOT_CONVERGED = 2
    FAILED = 3


class Derivatives(NamedTuple):
    """The misfit, which is -2 loglik up to a constant, and the derivatives of loglik."""

    misfit: Array  # (B,), zero unless it was asked for
    gradient: Array  # (B, r)
    hessian: Array  # (C, r, r): minus the second derivatives, for the fits that asked


@dataclass(frozen=True)
class Problem:
    """A GLM on n rows: eta = Z theta + offset, with dispersion phi / weights.

    Newton's steps know the likelihood only through these methods. The safe and the warm ones pass
    `shape` along unread, with a row for each fit or one for all, so a subclass may keep in it
    whatever differs among fits. `factors` holds the (n,) codes of any categorical predictors, and
    `numbers` the (k, n) values of the others.
    """

    basis: Basis
    matrix: Matrix
    family: Family
    y: Array
    offset: Array | None
    weights: Array | None
    factors: tuple[Array, ...] = field(default=(), kw_only=True)
    numbers: tuple[Array, ...] = field(default=(), kw_only=True)

    def eta(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return the linear predictor: (B, r) to (B, rows)."""
        eta = self.matrix.predictor(theta, rows)
        if self.offset is not None:
            eta += self.offset[rows]
        return eta

    def matching(self, wider: "Problem", target: Array, own: Array) -> Array | None:
        """Return the (1, r) theta with another problem's predictors, unless `own` has them."""
        theta, ones = own.copy(), np.ones((1, self.matrix.n))
        for (matrix, at, *_), (other, there, *_) in zip(
            self.designs(ones), wider.designs(ones), strict=True
        ):
            eta = other.predictor(target[:, there]) * ones
            if not np.allclose(matrix.predictor(own[:, at]), eta, _SAME_PEAK, _SAME_PEAK):
                columns = matrix.predictor(np.eye(own[:, at].size)) * ones
                theta[0, at] = np.linalg.lstsq(columns.T, eta[0], rcond=None)[0]
        return None if np.array_equal(theta, own) else theta

    def designs(self, counts: Array) -> list[tuple[Any, slice, Array, int | None]]:
        """Return each predictor's matrix, place in theta, informative counts and any intercept."""
        return [(self.matrix, ALL, counts, 0 if self.basis.intercept else None)]

    def on_own_rows(
        self, counts: Array, axes: Array, reach: Array | None = None
    ) -> tuple[Self, Array, Array]:
        """Return the problem in the span of (r, q) axes, made orthogonal over one fit's rows.

        `reach` has a row for each predictor, as `basis.on_own_rows` takes it.

        Returns
        -------
        problem : Problem
        back : (k, r) array
            Takes its coefficients to theta.
        null : (r, q - k) array
            The directions that those rows leave undetermined.
        """
        matrix, back, null = self._own_matrix(counts, axes, reach)
        numbers = self.numbers if reach is None else ()
        return replace(self, matrix=matrix, factors=(), numbers=numbers), back, null

    def _own_matrix(
        self, counts: Array, axes: Array, reach: Array | None
    ) -> tuple[Any, Array, Array]:
        columns = self.matrix.predictor(np.ascontiguousarray(axes.T))
        matrix, whiten, null = on_own_rows(columns, counts, part(reach, 0))
        return matrix, whiten @ axes.T, axes @ null

    def curvatures(self, theta: Array, shape: Array, rows: Array) -> Array:
        """Return some rows' (K, B, rows) curvatures, in each linear predictor."""
        given = self.y[rows], self.eta(theta, rows), shape, part(self.weights, rows)
        return np.array([self.family.derivatives(*given)[1]])

    def derivatives(
        self,
        theta: Array,
        counts: Array,
        shape: Array,
        curved: Rows = ALL,
        expected: Array | None = None,
        with_misfit: bool = False,
        float32_hessian: bool = False,
    ) -> Derivatives:
        """Return the derivatives of each fit's log-likelihood, at dispersion 1.

        Parameters
        ----------
        theta : (B, r) or (1, r) array
        counts : (B, n) array
        shape : (B, 1) or (1, 1) array
        curved : slice or (C,) array
            The fits that need a Hessian.
        expected : (B,) array of bool, optional
            The fits whose Hessian is the expected information, not the observed.
        with_misfit : bool
            Outside the domain the misfit is infinite, or without one the gradient is NaN.
        float32_hessian : bool
            Whether the Hessian only steers, so that single precision will do.
        """
        matrix, factor = (self.float32 if float32_hessian else self).matrix, None
        if self.has_fixed_curvature:
            misfit, gradient, _ = self.sum_rows(theta, counts, shape, NO_FITS, None, with_misfit)
            curvatures, factor = counts[curved], self.weights
        else:
            misfit, gradient, curvatures = self.sum_rows(
                theta, counts, shape, curved, expected, with_misfit, matrix.dtype
            )
        if not len(curvatures):
            return Derivatives(misfit, gradient, np.empty((0, matrix.width, matrix.width)))
        hessian = matrix.gram(curvatures, factor)
        if not math.isfinite(hessian.sum()):  # a held-out row may hold anything
            hessian = matrix.gram(np.where(counts[curved] > 0, curvatures, 0), factor)
        return Derivatives(misfit, gradient, hessian)

    def sum_rows(
        self,
        theta: Array,
        counts: Array,
        shape: Array,
        curved: Rows = ALL,
        expected: Array | None = None,
        with_misfit: bool = False,
        dtype: Any = float,
    ) -> tuple[Array, Array, Array]:
        """Return `derivatives`, with the (C, n) weights of the rows in place of the Hessians."""
        matrix, (count, n) = self.matrix, counts.shape
        theta, shape = (each.astype(matrix.dtype, copy=False) for each in (theta, shape))
        misfit, gradient = np.zeros(count), np.zeros((count, matrix.width))
        curvatures = np.empty((len(misfit[curved]), n), dtype)
        wanted = len(curvatures) > 0, expected, with_misfit
        one_point = len(theta) == len(shape) == 1 < count  # then the fits differ only in counts
        shared = self._by_row(theta, shape, ALL, *wanted) if one_point else None
        for rows in matrix.tiles(count):
            if shared is None:
                misfits, score, curvature = self._by_row(theta, shape, rows, *wanted)
            else:
                misfits, score, curvature = (part(each, (ALL, rows)) for each in shared)
            times_in = counts[:, rows].astype(matrix.dtype, copy=False)
            if with_misfit:
                misfit += total(misfits, times_in)
            if len(curvatures):
                curvature = np.broadcast_to(curvature, times_in.shape) if shared else curvature
                np.multiply(curvature[curved], times_in[curved], out=curvatures[:, rows])
            score = np.multiply(score, times_in, out=None if shared else score)
            tile = matrix.project(score, rows)
            if not math.isfinite(tile.sum()):  # a held-out row may hold anything
                tile = matrix.project(np.where(times_in > 0, score, 0), rows)
                curvatures[:, rows][times_in[curved] == 0] = 0
            gradient += tile
        return misfit, gradient, curvatures

    def _by_row(
        self,
        theta: Array,
        shape: Array,
        rows: Rows,
        with_curvature: bool,
        expected: Array | None,
        with_misfit: bool,
    ) -> tuple[Any, Array, Any]:
        """Return the misfit, the score and the curvature in eta; None for what isn't wanted."""
        family, eta, weights = self.family, self.eta(theta, rows), part(self.weights, rows)
        given = self.y[rows], eta, shape, weights
        both: Any = family.derivatives(*given) if with_curvature else (family.score(*given), None)
        score, curvature = both
        if with_curvature and expected is not None and expected.any() and not family.is_canonical:
            information = family.information(eta, shape, weights)
            curvature = np.where(expected[:, None], information, curvature)
        if with_misfit:
            return family.misfit(*given), score, curvature
        if not family.unbounded:
            np.copyto(score, np.nan, where=~family.valid(eta))
        return None, score, curvature

    def norm(self, theta: Array) -> Array:
        """Return the size of each step: the root mean square change in eta."""
        return self.matrix.norm(theta)

    @property
    def float32(self) -> Self:
        """The same problem in single precision, unless the response's units could overflow it."""
        return self._float32 if self.unitless else self

    @cached_property
    def _float32(self) -> Self:
        matrix = self.matrix.float32
        y, offset, weights = (
            None if values is None else values.astype(matrix.dtype, copy=False)
            for values in (self.y, self.offset, self.weights)
        )
        assert y is not None
        return replace(self, matrix=matrix, y=y, offset=offset, weights=weights)

    @cached_property
    def rare_levels(self) -> RareLevels | None:
        """The levels that a refit may set aside."""
        family = self.family
        if (family.reaches_edge and not self.unitless) or not self.factors:
            return None
        # With several peaks, an end of the range need not be the best place for a level.
        separable = family.is_concave and family.distribution.likelihood.kind in (
            "discrete",
            "mixed",
        )
        ends = family.distribution.mean_range if separable else (-np.inf, np.inf)
        if family.reaches_edge:  # the log link gets to a probability of 1 at a finite eta
            ends = ends[0], np.inf
        return RareLevels.among(self.matrix, self.factors, self.y, ends)

    @cached_property
    def remote_rows(self) -> Array:
        """The rows with a remote value, where a fit can be certain of a response."""
        certain = self.unitless and self.family.distribution.likelihood.kind != "continuous"
        return np.flatnonzero(np.any([is_remote(x) for x in self.numbers if certain], axis=0))

    @property
    def has_fixed_curvature(self) -> bool:
        """Whether every row's curvature is its weight."""
        return self.family.is_least_squares

    @property
    def is_quadratic(self) -> bool:
        """Whether one Newton step reaches the maximum from anywhere."""
        return self.family.is_least_squares

    @property
    def has_scale(self) -> bool:
        """Whether the misfit is in units of a dispersion that must be estimated."""
        return self.family.distribution.pearson_scale

    @property
    def unitless(self) -> bool:
        """Whether eta is free of the response's units."""
        return self.family.link.name not in ("identity", "inverse", "inverse_squared", "sqrt")


def is_remote(numbers: Array) -> Array:
    """Mark the rows that lie far beyond the others in any of some (k, n) columns."""
    remote = np.zeros(numbers.shape[1], dtype=bool)
    for values in numbers:
        if (distance := np.abs(values - np.median(values))).any():
            remote |= distance > _REMOTE * np.median(distance[distance > 0])
    return remote


def times(squares: Array, vectors: Array) -> Array:
    """Multiply (B, r, r) matrices by (B, r) vectors."""
    return (squares @ vectors[..., None])[..., 0]
