"""Products of two or three linear predictors' columns: summed over the rows, or row by row.

They are to a `JointMatrix` what `gram` and `quadratic` are to one design. A tensor has a block for
each choice of predictors, and the blocks whose predictors have the same designs go in one batch.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import combinations_with_replacement, permutations
from typing import Any, TypeAlias

import numpy as np

from selreport.arrays import Array, pieces
from selreport.solver.dense_cubes import cubic, cubic_gram
from selreport.solver.joint_matrix import Columns, JointMatrix
from selreport.solver.matrix import DenseMatrix, Matrix
from selreport.solver.sparse import SparseMatrix

_AT_ONCE = 2**22  # products of a weight and a column

Block: TypeAlias = tuple[int, ...]  # of predictors


class Tensors:
    """Some rows of a matrix, whose dense designs make products of three in precision `dtype`."""

    def __init__(self, matrix: JointMatrix, rows: slice, dtype: Any) -> None:
        self.n, self.dtype = rows.stop - rows.start, dtype
        designs = {part: _on(part, rows) for part in dict.fromkeys(matrix.parts)}
        self.designs = sorted(designs.values(), key=lambda design: -design.width)
        self.design = [self.designs.index(designs[part]) for part in matrix.parts]
        self.slices = matrix.slices
        self.firsts = [part.first for part in matrix.parts]  # columns that have no coefficient

    def summed(self, weights: Mapping[Block, Array], tensor: Array) -> None:
        """Add the sums of some blocks' (n,) weights times z z z to a symmetric (r, r, r) tensor."""
        for designs, blocks in self._batches(weights):
            own = np.array([weights[tuple(sorted(block))] for block in blocks])
            scale = np.abs(own).max(axis=1, keepdims=True)  # for the range of single precision
            sums = _summed(designs, own / scale, self.dtype)
            for block, found, size in zip(blocks, sums, scale[:, 0], strict=True):
                found = size * found[tuple(slice(self.firsts[j], None) for j in block)]
                orders = {tuple(block[i] for i in x): x for x in permutations(range(3))}
                for place, order in orders.items():
                    tensor[tuple(self.slices[j] for j in place)] += found.transpose(order)

    def at_rows(self, tensor: Array, diagonal: bool = False) -> Array:
        """Return a symmetric tensor at each row's z: (r, r) to (K, K, n), or with a third axis.

        With `diagonal`, it is (K, n), and has each predictor's z in every place.
        """
        count, order = len(self.slices), tensor.ndim
        result = np.zeros((count,) * (1 if diagonal else order) + (self.n,))
        every = list(combinations_with_replacement(range(count), order))
        every = [(j,) * order for j in range(count)] if diagonal else every
        for designs, blocks in self._batches(every):
            own = np.zeros((len(blocks), *(design.width for design in designs)))
            for each, block in zip(own, blocks, strict=True):
                inner = tuple(slice(self.firsts[j], None) for j in block)
                each[inner] = tensor[tuple(self.slices[j] for j in block)]
            scale = np.abs(own).reshape(len(own), -1).max(axis=1, initial=0)
            if len(live := np.flatnonzero(scale)):
                own = (own[live].T / scale[live]).T
                found = _at_rows(designs, own, self.dtype if order > 2 else float)
                found, at = found * scale[live, None], np.array(blocks)[live].T
                for place in permutations(at[:1] if diagonal else at):
                    result[place] = found
        return result

    def _batches(self, blocks: Iterable[Block]) -> Iterator[tuple[list[Matrix], list[Block]]]:
        """Yield designs, the widest first, and the blocks that have them, in that order."""
        batches = defaultdict(list)
        for block in blocks:
            block = tuple(sorted(block, key=self.design.__getitem__))
            batches[tuple(self.design[j] for j in block)].append(block)
        for key, own in batches.items():
            if self.designs[key[-1]].width:
                yield [self.designs[i] for i in key], own


def _on(part: Columns, rows: slice) -> Matrix:
    """Return some rows of a design, in its own storage."""
    stored, n = part.stored, rows.stop - rows.start
    if stored is None:
        return DenseMatrix(np.ones((1, n)))
    if n == stored.n:
        return stored
    if isinstance(stored, SparseMatrix):
        return SparseMatrix(stored.dense.columns[:, rows], stored.cells, stored.cell[rows])
    assert isinstance(stored, DenseMatrix)
    return DenseMatrix(stored.columns[:, rows])


def _summed(designs: list[Matrix], weights: Array, dtype: Any) -> Array:
    """Return the (B, p1, p2, p3) sums for (B, n) weights."""
    if designs[2] is (first := designs[0]):
        if isinstance(first, SparseMatrix):
            return np.array([first.cubic_gram(each) for each in weights])
        return cubic_gram(_columns(first, dtype), weights.astype(dtype))
    widest, twice, others = _split(designs, dtype)
    weights, sums = weights.astype(widest.dtype), []
    for block, products in _products(len(weights), others):
        products *= weights[block]
        sums.append(widest.gram(products) if twice else widest.project(products))
    found = np.concatenate(sums).reshape(len(weights), -1, sums[0][0].size).transpose(0, 2, 1)
    return found.reshape(len(weights), *(design.width for design in designs))


def _at_rows(designs: list[Matrix], tensors: Array, dtype: Any) -> Array:
    """Return the (B, n) values of B tensors, which have an axis for each design."""
    if designs[2:] == [first := designs[0]]:
        tensors = (tensors + tensors.transpose(0, 2, 1, 3)) / 2
        tensors = (tensors + tensors.transpose(0, 2, 3, 1) + tensors.transpose(0, 3, 1, 2)) / 3
        if isinstance(first, SparseMatrix):
            return np.array([first.cubic(each) for each in tensors])
        return cubic(_columns(first, dtype), tensors)
    widest, twice, others = _split(designs, dtype)
    shape, result = (widest.width,) * (1 + twice), np.zeros((len(tensors), widest.n))
    slices = tensors.reshape(len(tensors), math.prod(shape), -1).transpose(0, 2, 1)
    slices, done = slices.reshape(-1, *shape).astype(widest.dtype), 0
    for block, products in _products(len(tensors), others):
        own, done = slices[done : done + len(block)], done + len(block)
        if twice:
            products *= widest.quadratic((own + own.transpose(0, 2, 1)) / 2)
        else:
            products *= widest.predictor(own)
        for each in range(block[0], block[-1] + 1):
            result[each] += products[slice(*np.searchsorted(block, [each, each + 1]))].sum(axis=0)
    return result


def _split(designs: list[Matrix], dtype: Any) -> tuple[Matrix, bool, list[Array]]:
    """Return the widest design, whether it comes twice, and the (p, n) columns of the others."""
    widest, twice = designs[0], designs[0] is designs[1]
    if dtype == np.float32 and isinstance(widest, DenseMatrix):
        widest = widest.float32
    others = [_columns(each, widest.dtype) for each in designs[1 + twice :]]
    return widest, twice, others or [np.ones((1, widest.n), widest.dtype)]


def _columns(design: Matrix, dtype: Any) -> Array:
    if isinstance(design, DenseMatrix):
        return (design.float32 if dtype == np.float32 else design).columns
    return design.predictor(np.eye(design.width)).astype(dtype)


def _products(count: int, others: list[Array]) -> Iterator[tuple[Array, Array]]:
    """Yield each product of a column of each of `others`, once for each of `count` blocks."""
    shape = count, *map(len, others)
    for some in pieces(math.prod(shape), _AT_ONCE / others[0].shape[1]):
        block, *columns = np.unravel_index(np.arange(some.start, some.stop), shape)
        yield block, reduce(np.multiply, (x[i] for x, i in zip(others, columns, strict=True)))
