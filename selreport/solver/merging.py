"""Rows that are identical to a model, merged into one row with a weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from selreport.arrays import Array, pieces
from selreport.solver.matrix import TILE
from selreport.solver.storage import distinct_rows
from selreport.splits.scheme import Block

_FEWEST_ROWS = 1500
_JOINT = 5  # times the work in a row, where a family has several predictors
_LEAST_GAIN = 3  # rows per distinct row, below which adding up the weights costs more than it saves


@dataclass(frozen=True, eq=False)
class Merged:
    """A row of each kind, and the kind of each row."""

    examples: Array
    distinct: Array

    def block(self, block: Block) -> Block:
        """Add up the weights of some splits over identical rows."""
        n = len(self.distinct)
        test_weight = np.ones(n) if block.row_weight is None else block.row_weight
        return Block(self._add(block.train, np.ones(n)), self._add(block.test, test_weight))

    def _add(self, weights: Array, factor: Array) -> Array:
        size = len(self.examples)
        total: Any = 0
        for rows in pieces(len(factor), max(4 * size, 8 * TILE / len(weights))):
            where = self.distinct[rows], np.arange(rows.stop - rows.start + 1)
            merge = csc_array((factor[rows], *where), shape=(size, rows.stop - rows.start))
            total = total + merge @ weights[:, rows].T.astype(factor.dtype, order="C")
        return np.ascontiguousarray(total.T)


def merge(arrays: Sequence[Array], is_joint: bool = False) -> Merged | None:
    """Merge the rows that are equal in all of some (n,) or (k, n) arrays, if that pays."""
    n = arrays[0].shape[-1]
    pays = n * (_JOINT if is_joint else 1) >= _FEWEST_ROWS
    found = distinct_rows(arrays, n / _LEAST_GAIN) if pays else None
    return None if found is None else Merged(*found)
