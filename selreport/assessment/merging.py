"""Rows that are identical to a model, merged into one row with a weight."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from selreport.arrays import Array
from selreport.assessment.scheme import Block
from selreport.model import Model
from selreport.solver.matrix import TILE, pieces
from selreport.storage import distinct_rows

_FEWEST_ROWS = 1500
_LEAST_GAIN = 3  # rows per distinct row, below which adding up the weights costs more than it saves


@dataclass(frozen=True, eq=False)
class Merged:
    """A model on its distinct rows, and which of them each original row is."""

    model: Model
    distinct: Array

    def block(self, block: Block) -> Block:
        """Add up the weights of some splits over identical rows."""
        test_weight = np.ones(len(self.distinct)) if block.row_weight is None else block.row_weight
        small = block.train.dtype == np.uint8 and len(self.distinct) < 2**16 * 100
        train = self._add(block.train, np.ones(len(self.distinct), np.float32 if small else float))
        return Block(train, self._add(block.test, test_weight))

    def _add(self, weights: Array, factor: Array) -> Array:
        size = len(self.model.counts)
        total: Any = 0
        for rows in pieces(len(factor), max(4 * size, 8 * TILE / len(weights))):
            where = self.distinct[rows], np.arange(rows.stop - rows.start + 1)
            merge = csc_array((factor[rows], *where), shape=(size, rows.stop - rows.start))
            total = total + merge @ weights[:, rows].T.astype(factor.dtype, order="C")
        return np.ascontiguousarray(total.T)


def merged(model: Model) -> Merged | None:
    """Return the model on its distinct rows, if they are few enough for that to pay."""
    design, n = model.design, len(model.counts)
    if n < _FEWEST_ROWS:
        return None
    per_row = [values for values in vars(model.rows).values() if values is not None]
    found = distinct_rows([*design.data.values(), *per_row], n / _LEAST_GAIN)
    if found is None:
        return None
    examples, distinct = found
    smaller = replace(model, rows=model.rows[examples], counts=np.bincount(distinct, model.counts))
    vars(smaller)["design"] = design.take(examples)
    return Merged(smaller, distinct)
