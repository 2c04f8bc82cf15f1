"""A likelihood with several linear predictors, as Newton's method sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from selreport.arrays import ALL, Array, Rows, dot, part, pieces, total
from selreport.families.dispersed import Dispersed
from selreport.families.joint import Expansion, Joint
from selreport.families.zeros import WithZeros
from selreport.solver.batch import is_separable, on_training, training_mean
from selreport.solver.joint_layout import ByLevel, by_level
from selreport.solver.problem import Derivatives, Problem

_BYTES_OF_ROW = 512  # over the fits taken at once, which leaves a tile some hundreds of rows
_FEWEST_BYTES = 2**20  # over those fits and all rows, or the time goes to NumPy's calls
_MEMORY = 2**24  # the curvatures that may be held at once
_APART_FROM = 2**13  # fits times rows, from which shorter formulas repay twice the calls
_ON_FLOOR = 1e-9  # the rounding in a step that ends there


Curvature: TypeAlias = dict[tuple[int, int], Array]  # by pair of predictors


@dataclass(frozen=True)
class JointProblem(Problem):
    """Each predictor is its part of Z theta, and the offset is added to the first."""

    matrix: Any  # a JointMatrix

    @cached_property
    def joint(self) -> Joint:
        """The distribution."""
        assert isinstance(self.family.distribution, Joint)
        return self.family.distribution

    @property
    def has_one_peak(self) -> bool:
        """Whether a climb from any start ends at the same maximum."""
        return self.joint.one_peak and self.varying_spread is None

    @property
    def varying_spread(self) -> int | None:
        """The dispersion's predictor, if it has terms."""
        parts = enumerate(zip(self.joint.parts, self.matrix.parts, strict=True))
        return next((j for j, (x, own) in parts if x.role == "dispersion" and own.stored), None)

    @cached_property
    def by_level(self) -> ByLevel | None:
        """The designs by the levels of their largest factor, where that makes a climb quicker."""
        if not self.factors or self.joint.has("shape"):  # a t's level has peaks of its own
            return None
        return by_level(self.matrix, self.joint.parts, max(self.factors, key=np.max))

    @cached_property
    def plain(self) -> Problem | None:
        """The mean's GLM, if the only other predictor is its dispersion."""
        joint, matrix = self.joint, self.matrix.parts[0].stored
        if not isinstance(joint, Dispersed) or matrix is None:
            return None
        given = matrix, joint.family, self.y, self.offset, self.weights
        return Problem(self.basis, *given, factors=self.factors)

    def predictors(self, theta: Array, rows: Rows = ALL) -> list[Array]:
        """Return the linear predictors, each (B, rows) or (B, 1)."""
        eta: list[Array] = self.matrix.predictors(theta, rows)
        if self.offset is not None:
            eta[0] += self.offset[rows]
        return eta

    def designs(self, counts: Array) -> list[tuple[Any, slice, Array, int | None]]:
        """Return those of `Problem`. A hurdle's amounts learn nothing from the zeros."""
        matrix = self.matrix
        return [
            (own, matrix.slices[j], counts * matrix.metric[j, j], matrix.intercepts.get(j))
            for j, own in enumerate(matrix.parts)
        ]

    def _own_matrix(
        self, counts: Array, axes: Array, reach: Array | None
    ) -> tuple[Any, Array, Array]:
        return self.matrix.on_own_rows(counts, axes, reach)

    def curvatures(self, theta: Array, shape: Array, rows: Array) -> Array:
        """Return those of `Problem`."""
        *_, found = self.slopes(self.floored(theta, shape), rows)
        none = np.zeros((len(theta), len(rows)))
        return np.array([none + found.get((j, j), 0) for j in range(len(self.matrix.parts))])

    def expand(self, theta: Array, rows: Rows = ALL) -> Expansion:
        """Yield the rows' log densities, scores and curvatures."""
        return self.joint.expand(
            self.y[rows], self.predictors(theta, rows), part(self.weights, rows)
        )

    def slopes(self, theta: Array, rows: Rows = ALL) -> Expansion:
        """Yield the rows' scores and curvatures."""
        eta = self.predictors(theta, rows)
        return self.joint.derivatives(self.y[rows], eta, part(self.weights, rows))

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
        """Return the misfit, the gradient and the observed information; see `Problem`.

        `shape` is the log of any floor on the family's shape.
        """
        free, theta = theta, self.floored(theta, shape).astype(self.matrix.dtype, copy=False)
        (count, n), width = counts.shape, self.matrix.width
        fits, dtype = np.arange(count), np.float32 if float32_hessian else self.matrix.dtype
        misfit, gradient = np.empty(count), np.empty((count, width))
        hessian = np.zeros((len(chosen := fits[curved]), width, width))
        size = max(_BYTES_OF_ROW, _FEWEST_BYTES / n) / self.matrix.dtype.itemsize
        size = min(size, _MEMORY / n / len(self.matrix.parts) ** 2)
        plain = np.delete(fits, chosen) if 0 < len(chosen) < count else fits[len(chosen) :]
        for group, wanted in (chosen, True), (plain, False):
            for piece in pieces(len(group), size):
                some = piece if len(group) == count else group[piece]  # a slice copies nothing
                squares = hessian[piece] if wanted else None
                at = theta if len(theta) == 1 else theta[some]
                given = at, counts[some], squares, dtype, with_misfit
                misfit[some], gradient[some] = self._sums(*given, np.multiply)
                whole = misfit[some].sum() + gradient[some].sum() + hessian[piece].sum()
                if not np.isfinite(whole):  # a held-out row may hold anything
                    misfit[some], gradient[some] = self._sums(*given, on_training)
                    lost = group[piece][~np.isfinite(misfit[some] + gradient[some].sum(axis=1))]
                    misfit[lost], gradient[lost] = np.inf, np.nan
        if len(held := self.hold(free, counts, shape, gradient)):
            among, j = np.isin(chosen, held), self._shape_at
            hessian[among, j] = hessian[among, :, j] = 0
            hessian[among, j, j] = counts[curved][among].sum(axis=1)
        return Derivatives(misfit, gradient, hessian)

    def floored(self, theta: Array, floor: Array) -> Array:
        """Return theta, with any shape that is below its (B, 1) floor moved up to it."""
        if self.joint.has_floor:
            theta, at = theta + 0 * floor, self._shape_at
            theta[:, at] = np.maximum(theta[:, at], floor[:, 0])
        return theta

    def on_floor(self, theta: Array, floor: Array) -> Array:
        """Mark the fits whose shape is on its floor, or below."""
        if not self.joint.has_floor:
            return np.zeros(len(theta), dtype=bool)
        return theta[:, self._shape_at] < floor[:, 0] + _ON_FLOOR

    def hold(self, theta: Array, counts: Array, floor: Array, gradient: Array) -> Array:
        """Return the fits whose shape the floor must hold, and aim their gradients at it.

        Given a curvature of 1 a row for that shape, and none across, Newton's step ends on the
        floor. So every loop is a projected Newton's method without knowing it.
        """
        if not (self.joint.has_floor and self.on_floor(theta, floor).any()):
            return np.zeros(0, np.intp)
        at = self._shape_at
        below = np.broadcast_to(floor[:, 0] - theta[:, at], len(counts))
        held = np.flatnonzero(below > np.where(gradient[:, at] < 0, -_ON_FLOOR, _ON_FLOOR))
        gradient[held, at] = below[held] * counts[held].sum(axis=1)
        return held

    @property
    def _shape_at(self) -> int:
        return int(self.matrix.slices[-1].start)

    def _sums(
        self,
        theta: Array,
        counts: Array,
        hessian: Array | None,
        dtype: Any,
        with_misfit: bool,
        weigh: Callable[[Array, Array], Array],
    ) -> tuple[Array, Array]:
        """Return the misfit, or else zero, and the gradient, and fill in any Hessian."""
        if hessian is not None:
            hessian[:] = 0
        given = hessian, dtype, with_misfit, weigh
        if counts.size < _APART_FROM or not self._strata:
            return self._add_up(theta, counts, *given)
        zeros, others = (own._add_up(theta, counts.take(i, 1), *given) for i, own in self._strata)
        return zeros[0] + others[0], zeros[1] + others[1]

    @cached_property
    def _strata(self) -> list[tuple[Array, Self]]:
        """The zeros and the other rows as problems of their own, whose formulas are shorter."""
        if not (isinstance(self.joint, WithZeros) and self.matrix.is_light):
            return []
        rows = list(map(np.flatnonzero, (zero := self.y == self.joint.point, ~zero)))
        return [(i, self._on(i)) for i in rows] if all(map(len, rows)) else []

    def _on(self, rows: Array) -> Self:
        by_row = {name: part(getattr(self, name), rows) for name in ("y", "offset", "weights")}
        return replace(self, matrix=self.matrix.on(rows), factors=(), **by_row)

    def _add_up(
        self,
        theta: Array,
        counts: Array,
        hessian: Array | None,
        dtype: Any,
        with_misfit: bool,
        weigh: Callable[[Array, Array], Array],
    ) -> tuple[Array, Array]:
        matrix, curvatures = self.matrix, {}
        if hessian is None:
            return self.sum_tiles(theta, counts, with_misfit, None, weigh)

        def keep(rows: slice, curvature: Curvature, times_in: Array) -> None:
            weighted = ((pair, weigh(values, times_in)) for pair, values in curvature.items())
            if matrix.products:
                hessian[:] += matrix.products.gram(len(counts), weighted, rows)
                return
            for (j, k), weights in weighted:
                if not matrix.shares_columns(j, k):
                    matrix.add(hessian, j, k, matrix.parts[j].cross(matrix.parts[k], weights, rows))
                    continue
                if (j, k) not in curvatures:
                    curvatures[j, k] = np.zeros(counts.shape, dtype)  # a tile may lack the pair
                curvatures[j, k][:, rows] = weights

        sums = self.sum_tiles(theta, counts, with_misfit, keep, weigh)
        if curvatures:
            matrix.add_grams(hessian, curvatures)
        return sums

    def sum_tiles(
        self,
        theta: Array,
        counts: Array,
        with_misfit: bool,
        keep: Callable[[slice, Curvature, Array], None] | None,
        weigh: Callable[[Array, Array], Array] = on_training,
    ) -> tuple[Array, Array]:
        """Return the misfit and the gradient; `keep` gets each tile's curvatures and counts."""
        matrix, loglik, gradient = self.matrix, np.zeros(len(counts)), 0
        for rows in matrix.tiles(len(counts)):
            times_in = counts[:, rows].astype(matrix.dtype, copy=False)
            expansion = self.expand(theta, rows) if with_misfit else self.slopes(theta, rows)
            if with_misfit:
                density = next(expansion)
                counted = density if weigh is np.multiply else weigh(density, times_in > 0)
                loglik += dot(counted, times_in)
            gradient += matrix.project([weigh(score, times_in) for score in next(expansion)], rows)
            if keep:
                keep(rows, next(expansion), times_in)
        return -2 * loglik, np.asarray(gradient)

    def unit(self, theta: Array, counts: Array) -> Array:
        """Return each coefficient's scale: 1, or for an amount's mean, one row's error."""
        unit = np.ones(theta.shape)
        if self.joint.kind != "discrete":
            each = np.zeros(len(theta))
            for rows in self.matrix.tiles(len(theta)):
                *_, curvature = self.slopes(theta, rows)
                if (0, 0) in curvature:  # which a hurdle's zeros lack
                    each += total(np.abs(curvature[0, 0]), counts[:, rows])
            each /= counts.sum(axis=1)
            sound = np.isfinite(each) & (each > 0)
            unit[:, self.matrix.slices[0]] = np.where(sound, each, 1)[:, None] ** -0.5
        return unit

    def separable(self, counts: Array) -> Array:
        """Mark the fits whose maximum may lie at infinity; see `Batch`.

        The information can't tell: an inverse Gaussian's is 10^15 times as great in one row as
        in the rest, if that row's mean is 10^5 times as small.
        """
        if (plain := self.plain) is None:
            return np.ones(len(counts), dtype=bool)
        return is_separable(plain, counts, training_mean(plain, counts))

    @property
    def float32(self) -> Self:
        """The same problem in single precision, where that loses none of the family's terms."""
        return self._float32 if self.joint.suits_float32 else self

    @property
    def is_quadratic(self) -> bool:
        """False."""
        return False

    @property
    def unitless(self) -> bool:
        """True, as each fit's `Batch.gram` takes out the response's units."""
        return True
