"""The designs of several linear predictors, side by side in one vector of coefficients."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array, hstack

from selreport.arrays import ALL, Array, Rows, in_memory, pieces, same
from selreport.families.joint import Part
from selreport.solver.basis import ALIASED, Basis, on_own_rows
from selreport.solver.batch import on_training
from selreport.solver.inverse import diagonal_block
from selreport.solver.matrix import LEAST_ROWS, TILE, DenseMatrix, Matrix, pairs_of, triangle
from selreport.solver.sparse import SparseMatrix

Pair: TypeAlias = tuple[int, int]  # of predictors, j <= k

# Thresholds must come first, for the coordinates to be triangular.
ORDER = ("threshold", "mean", "zero", "dispersion", "shape")
_TILE_BYTES = 16 * TILE  # twice a GLM's, as these likelihoods make many more calls for each tile
_MOST_PRODUCTS = 2**17  # rows times pairs of columns, which the processor's cache can keep
_MOST_PARTS = 12  # with more, the blocks of all their pairs take longer to lay out than they save
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class Columns:
    """A predictor's matrix: a stored one from column `first` on, or else an intercept alone."""

    stored: Matrix | None
    first: int = 0

    @property
    def width(self) -> int:
        """The number of columns."""
        return 1 if self.stored is None else self.stored.width - self.first

    def on(self, rows: Array) -> "Columns":
        """Return some rows, in dense storage."""
        if (stored := self.stored) is None:
            return self
        columns = stored.predictor(np.eye(stored.width, dtype=stored.dtype), rows)
        return Columns(DenseMatrix(columns), self.first)

    def predictor(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return Z theta: (B, rows), or (B, 1) for an intercept."""
        if self.stored is None:
            return theta
        padded = np.hstack([np.zeros((len(theta), 1), theta.dtype), theta]) if self.first else theta
        return self.stored.predictor(padded, rows)

    def project(self, values: Array, rows: Rows = ALL) -> Array:
        """Return Z' values."""
        if self.stored is None:
            return values @ np.ones((values.shape[1], 1), values.dtype)
        return self.stored.project(values, rows)[:, self.first :]

    def cross(self, other: "Columns", weights: Array, rows: Rows = ALL) -> Array:
        """Return Z' diag(weights) Z_other, a column of the narrower matrix at a time."""
        if other.stored is None:
            return self.project(weights, rows)[..., None]
        if self.stored is None or self.width < other.width:
            return other.cross(self, weights, rows).transpose(0, 2, 1)
        result = np.empty((len(weights), self.width, other.width))
        for j, column in enumerate(other.predictor(np.eye(other.width, dtype=weights.dtype), rows)):
            result[..., j] = self.project(weights * column, rows)
        return result


class Products:
    """Every product of two columns of small dense matrices, kept so that a block costs one call."""

    def __init__(self, matrix: "JointMatrix") -> None:
        parts, ones = matrix.parts, np.ones((1, matrix.n), matrix.dtype)
        z = {
            x: x.stored.columns[x.first :] if isinstance(x.stored, DenseMatrix) else ones
            for x in parts
        }

        @cache
        def of(first: Columns, second: Columns) -> tuple[Array, Array]:
            """Return the (n, m) products, and the one that each cell of their block has."""
            if first is second:
                return pairs_of(z[first]).T, triangle(first.width)[2]
            products = (z[first][:, None] * z[second]).reshape(-1, matrix.n)
            return products.T, np.arange(len(products)).reshape(first.width, second.width)

        self.blocks: dict[Pair, tuple[Array, slice]] = {}
        self.cells, self.size = np.empty((matrix.width, matrix.width), np.intp), 0
        for j, k in combinations_with_replacement(range(len(parts)), 2):
            (products, cells), start = of(parts[j], parts[k]), self.size
            self.size += products.shape[1]
            self.blocks[j, k] = products, slice(start, self.size)
            self.cells[matrix.slices[j], matrix.slices[k]] = start + cells
            self.cells[matrix.slices[k], matrix.slices[j]] = start + cells.T

    def gram(self, count: int, weights: Iterable[tuple[Pair, Array]], rows: Rows = ALL) -> Array:
        """Return (B, r, r) matrices with Z_j' diag(weights) Z_k for some pairs, and else zeros."""
        sums = np.zeros((count, self.size))
        for pair, own in weights:
            products, at = self.blocks[pair]
            sums[:, at] = own @ products[rows]
        return sums.take(self.cells, axis=1)


@dataclass(frozen=True, eq=False)
class JointMatrix:
    """The matrices of K predictors on the same n rows.

    Attributes
    ----------
    parts : tuple of Columns
    slices : tuple of slice
        Where each predictor's coefficients are in theta.
    metric : mapping
        A stand-in for each row's curvature that owes nothing to the coefficients. It is singular
        just where the information is, and measures the length of a step.
    intercepts : mapping
        The design column of each predictor's intercept, if it has one.
    """

    parts: tuple[Columns, ...]
    slices: tuple[slice, ...]
    metric: Mapping[Pair, Array]
    n: int
    intercepts: Mapping[int, int]

    dtype: np.dtype[Any] = _DOUBLE

    @cached_property
    def float32(self) -> "JointMatrix":
        """The same matrices in single precision."""
        single = {x: Columns(x.stored and x.stored.float32, x.first) for x in self.parts}
        return replace(self, parts=tuple(map(single.__getitem__, self.parts)), dtype=_SINGLE)

    @property
    def is_light(self) -> bool:
        """Whether the matrices are dense, and small enough that a copy is of no account."""
        stored = {part.stored for part in self.parts if part.stored}
        dense = all(isinstance(each, DenseMatrix) for each in stored)
        return dense and sum(each.width for each in stored) <= in_memory(self.n)

    @cached_property
    def products(self) -> Products | None:
        """The products of the columns, where there are few."""
        stored = {part.stored for part in self.parts if part.stored}
        size = self.n * (sum(each.width for each in stored) + 1) ** 2 / 2
        few = size <= _MOST_PRODUCTS and len(self.parts) <= _MOST_PARTS
        return Products(self) if few and self.is_light else None

    def on(self, rows: Array) -> "JointMatrix":
        """Return some rows of the matrices, as dense ones without a metric."""
        own = {x: x.on(rows) for x in set(self.parts)}
        return replace(self, parts=tuple(map(own.__getitem__, self.parts)), metric={}, n=len(rows))

    @cached_property
    def width(self) -> int:
        """The length of theta."""
        return sum(part.width for part in self.parts)

    @property
    def condition_limit(self) -> float:
        """The condition number up to which a maximum is taken to be unique."""
        return min(part.stored.condition_limit for part in self.parts if part.stored)

    def tiles(self, batch: int) -> Iterator[slice]:
        """Return row ranges that keep a likelihood's temporary arrays in the cache."""
        return pieces(self.n, max(LEAST_ROWS, _TILE_BYTES / self.dtype.itemsize / batch))

    def predictors(self, theta: Array, rows: Rows = ALL) -> list[Array]:
        """Return each part's Z theta."""
        return [part.predictor(theta[:, at], rows) for part, at in self._placed()]

    def project(self, values: Sequence[Array], rows: Rows = ALL) -> Array:
        """Return each part's Z' values, end to end."""
        result = np.empty((len(values[0]), self.width))
        for (part, at), own in zip(self._placed(), values, strict=True):
            result[:, at] = part.project(own, rows)
        return result

    def shares_columns(self, j: int, k: int) -> bool:
        """Say whether two predictors have one stored matrix, so that `add_grams` serves them."""
        return self.parts[j].stored is not None and self.parts[j] is self.parts[k]

    def add(self, squares: Array, j: int, k: int, block: Array) -> None:
        """Add a block to symmetric (B, r, r) matrices, on both sides of the diagonal."""
        squares[:, self.slices[j], self.slices[k]] += block
        if j != k:
            squares[:, self.slices[k], self.slices[j]] += block.transpose(0, 2, 1)

    def add_grams(self, squares: Array, weights: Mapping[Pair, Array]) -> None:
        """Add Z_j' diag(weights) Z_k for some pairs, in the precision of their (B, n) weights.

        The pairs that have one stored matrix share the products of its columns.
        """
        if self.products:
            squares += self.products.gram(len(squares), weights.items())
            return
        shared: dict[Columns, dict[Pair, Array]] = defaultdict(dict)
        for (j, k), own in weights.items():
            if self.shares_columns(j, k):
                shared[self.parts[j]][j, k] = own
                continue
            for rows in self.tiles(len(own)):
                self.add(squares, j, k, self.parts[j].cross(self.parts[k], own[:, rows], rows))
        for part, by_pair in shared.items():
            assert part.stored is not None
            first, *others = by_pair.values()
            stored = part.stored if first.dtype == self.dtype else part.stored.float32
            grams = stored.gram(np.concatenate([first, *others]) if others else first)
            grams = grams.reshape(len(by_pair), len(first), *grams.shape[1:])
            for pair, gram in zip(by_pair, grams, strict=True):
                self.add(squares, *pair, gram[:, part.first :, part.first :])

    def gram(self, weights: Array, factor: Array | None = None) -> Array:
        """Return the information that the metric gives, under (B, n) weights."""
        squares = np.zeros((len(weights), self.width, self.width))
        for (j, k), own in self.metric.items():
            own = own if factor is None else own * factor
            self.add_grams(squares, {(j, k): weights if (own == 1).all() else weights * own})
        return squares

    def regress(self, targets: Sequence[Array], weights: Array) -> Array:
        """Return the right side of the normal equations of `gram`, for some predictors."""
        moments = np.zeros((len(weights), self.width))
        for (j, k), own in self.metric.items():
            for first, second in {(j, k), (k, j)}:
                values = on_training(targets[second] * own, weights)
                moments[:, self.slices[first]] += self.parts[first].project(values)
        return moments

    def leverages(self, counts: Array) -> Array:
        """Return the (K, B, n) leverages in each part's own design, and zero for an intercept."""
        result = np.zeros((len(self.parts), *counts.shape))
        for j, part in enumerate(self.parts):
            seen = self.metric[j, j]
            if j and part is self.parts[j - 1] and same(seen, self.metric[j - 1, j - 1]):
                result[j] = result[j - 1]
            elif part.stored is not None:
                inverse = np.linalg.pinv(part.stored.gram(counts * seen), 1e-12, True)
                result[j] = part.stored.quadratic(inverse) * seen
        return result

    def grouped(self, groups: Array, values: Sequence[Array]) -> Any:
        """Return the sparse (G, r) sums by group of each row's Z' values."""
        sums = {}
        for (part, at), own in zip(self._placed(), values, strict=True):
            members = csr_array((own, (groups, np.arange(self.n))))
            stored = part.stored
            found = (
                members.sum(axis=1).reshape(-1, 1) if stored is None else stored.grouped(members)
            )
            sums[at.start, at.stop] = csr_array(found)[:, part.first :]
        return hstack([sums[at] for at in sorted(sums)], format="csr")

    def on_own_rows(
        self, counts: Array, axes: Array, reach: Array | None
    ) -> tuple["JointMatrix", Array, Array]:
        """Do the work of `Problem.on_own_rows`, a predictor at a time."""
        parts, slices = list(self.parts), list(self.slices)
        back, null = np.empty((0, self.width)), np.empty((self.width, 0))
        for j in np.argsort([at.start for at in self.slices]):
            part, at = self.parts[j], self.slices[j]
            own = axes.T[np.linalg.norm(axes[at], axis=0) > 0.5]  # each axis is in one part
            weights, limits = counts * self.metric[j, j], None if reach is None else reach[j]
            if part.stored is not None or not (len(own) and weights.any()):
                columns = part.predictor(own[:, at]) + np.zeros(self.n)
                if part.first:  # the thresholds, which come before, take up the columns' means
                    near = counts if limits is None else counts * np.isinf(limits)
                    own[:, : at.start] = means = columns @ near.T / near.sum()
                    columns -= means
                matrix, whiten, lost = on_own_rows(columns, weights, limits)
                parts[j], null = Columns(matrix), np.c_[null, own.T @ lost]
                own = whiten @ own
            slices[j], back = slice(len(back), len(back) + len(own)), np.vstack([back, own])
        return replace(self, parts=tuple(parts), slices=tuple(slices)), back, null

    def norm(self, theta: Array) -> Array:
        """Return the root mean square of the predictors."""
        return np.sqrt(np.einsum("ij,ij->i", theta @ self._overall, theta).clip(0))

    @cached_property
    def lone(self) -> Array:
        """Mark a large factor's coordinates in the first predictor, whose block is diagonal."""
        lone, at = np.zeros(self.width, dtype=bool), self.slices[0]
        if isinstance(self.parts[0].stored, SparseMatrix):
            lone[at] = diagonal_block(self._overall[None, at, at])
        return lone

    @cached_property
    def _overall(self) -> Array:
        return self.gram(np.full((1, self.n), 1 / self.n))[0]

    def _placed(self) -> Iterator[tuple[Columns, slice]]:
        return zip(self.parts, self.slices, strict=True)


def side_by_side(
    parts: Sequence[Part], stored: Sequence[tuple[Basis, Matrix] | None], y: Array
) -> tuple[Basis, JointMatrix]:
    """Join the factorisations of a family's designs, where None is an intercept alone.

    The columns are in the `ORDER` of their roles. Thresholds take the place of the intercept.
    """
    thresholds = [j for j, part in enumerate(parts) if part.role == "threshold"]
    order = sorted(range(len(parts)), key=lambda j: ORDER.index(parts[j].role))
    shared = {id(x): Columns(x[1], int(bool(thresholds))) if x else Columns(None) for x in stored}
    columns = tuple(shared[id(each)] for each in stored)
    blocks, scales, kept, tolerances, intercepts, start = [], [], [], [], {}, 0
    for j in order:
        one, zero = np.ones(1), np.zeros(1, np.intp)
        basis = (stored[j] or [Basis(0 * one, one, one[None], zero, ALIASED * one, True)])[0]
        # The centring goes into the coordinates, as each part has an intercept of its own.
        whole = basis.coordinates + basis.coordinates[:, :1] * (basis.centre / basis.scale)
        first = columns[j].first
        blocks.append(whole[first:, first:])
        scales.append(basis.scale[first:])
        tolerances.append(basis.tolerance[first:])
        kept.append(basis.kept[first:] - first + start)
        if basis.intercept:
            intercepts[j] = 0 if first else start
        start += len(scales[-1])
    coordinates = block_diag(*blocks)
    ends = pairwise(np.cumsum([0, *map(len, blocks)]).tolist())
    slices = dict(zip(order, (slice(*each) for each in ends), strict=True))
    metric = {
        (j, j): 1.0 - np.isin(y, part.blind_to) if part.blind_to else np.ones(1)
        for j, part in enumerate(parts)
    }
    if count := len(thresholds):  # only their differences from the mean's predictor matter
        assert stored[0] is not None
        basis = stored[0][0]
        level = basis.coordinates[0] / basis.coordinates[0, 0] + basis.centre / basis.scale
        coordinates[:count, count:] = -level[1:]
        for j in thresholds:
            metric |= {(j, j): np.full(1, 1 / count), (0, j): np.full(1, -1 / count)}
    scale, tolerance = np.concatenate(scales), np.concatenate(tolerances)
    basis = Basis(0 * scale, scale, coordinates, np.concatenate(kept), tolerance, False)
    places = tuple(slices[j] for j in range(len(parts)))
    return basis, JointMatrix(columns, places, metric, len(y), intercepts)
