"""How a path stores its design: columns are never mixed, and large factors stay sparse."""

from typing import Any

import numpy as np

from selreport.arrays import Array, dot
from selreport.formulas import Design
from selreport.formulas.contrasts import Indicators
from selreport.solver.basis import Basis
from selreport.solver.matrix import DenseMatrix, Matrix
from selreport.solver.smoothing.bordered import Bordered
from selreport.solver.sparse import SparseMatrix

_MANY_LEVELS = 40  # columns of one block, from which sparse storage is the quicker


def sparse_columns(design: Design, allowed: Array) -> tuple[Array, Array]:
    """Mark the allowed columns of large blocks with one entry a row: the rest, and the largest."""
    blocks = design.encoding.blocks
    block_of = np.repeat(np.arange(len(blocks)), [len(block.names) for block in blocks])
    sizes = np.bincount(block_of, allowed)
    for b in np.flatnonzero(sizes >= _MANY_LEVELS).tolist():
        sizes[b] *= all(isinstance(x.coding, Indicators) or x.width == 1 for x in blocks[b].parts)
    large = allowed & (sizes >= _MANY_LEVELS)[block_of]
    rest = len(allowed) - sizes.max()
    large &= 0 < rest < design.n  # the other columns are solved as a square
    return large & (block_of != sizes.argmax()), large & (block_of == sizes.argmax())


def stored(
    design: Design, order: Array, intercept: bool, thin: int, tail: int
) -> tuple[Basis, Any]:
    """Store a design's columns in some order, of which the last `thin` + `tail` stay sparse."""
    dense, others, last = np.split(order, [len(order) - thin - tail, len(order) - tail])
    columns = design.dense(dense).T
    columns[:intercept] = 1
    centre, scale = _rescale(columns, intercept)
    matrix: Any = DenseMatrix(columns)
    if thin:
        matrix = SparseMatrix(columns, design.sparse(others), np.arange(design.n))
    if tail:
        matrix = Bordered(matrix, design.sparse(last))
    p, rest = len(order), np.zeros(thin + tail)
    given = np.r_[centre, rest], np.r_[scale, rest + 1], np.empty((0, p)), np.arange(p), np.zeros(p)
    return Basis(*given, intercept), matrix


def dense_part(matrix: Any) -> Array:
    """Return the (q, n) columns that come first, and are dense."""
    matrix = matrix.head if isinstance(matrix, Bordered) else matrix
    return (matrix.dense if isinstance(matrix, SparseMatrix) else matrix).columns


def columns_of(matrix: Matrix, positions: Array) -> Array:
    """Return some columns as a new (k, n) array."""
    if isinstance(matrix, DenseMatrix):
        return matrix.columns[positions]
    return matrix.predictor(1.0 * (positions[:, None] == np.arange(matrix.width)))


def _rescale(columns: Array, intercept: bool) -> tuple[Array, Array]:
    """Shift and scale (p, n) columns in place, without mixing them as a penalty forbids.

    The centre is a median, so that an outlier costs no precision in the refits that lack it.
    """
    p, n = columns.shape
    centre = np.zeros(p)
    if intercept:
        centre[1:] = np.median(columns[1:, :: 1 + n // 256], axis=1)
        columns -= centre[:, None]
    scale = np.sqrt(dot(columns, columns) / n)
    scale[scale == 0] = 1
    columns /= scale[:, None]
    return centre, scale
