"""How a design is stored for the solver: dense, or by the cells of its factors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.errors import LimitError
from selreport.formulas import Design, Formula
from selreport.formulas.limits import MAX_CELLS
from selreport.solver.basis import Basis, dense_basis
from selreport.solver.matrix import Matrix
from selreport.solver.sparse import sparse_basis

MAX_FITTED_COLUMNS = 10_000
_SPARSE_FROM = 2**22  # products in one dense Gram matrix
_MANY_THIN = 100  # columns, from which sparse storage always wins
_THIN = 0.02  # the share of rows in which a thin column is not zero


def factorise(design: Design, formula: Formula) -> tuple[Basis, Matrix]:
    """Return a basis for the design's columns, and its matrix in the quicker storage."""
    n, p = design.shape
    if p > MAX_FITTED_COLUMNS:
        raise LimitError(
            f"A model has {p:,} columns, and the limit for an unpenalised fit is "
            f"{MAX_FITTED_COLUMNS:,}. Merge rare levels, cross fewer factors, or for many "
            "separate predictors use sr.lasso or sr.screen."
        )
    sparse = _factorise_sparse(design, formula) if n * p * p > _SPARSE_FROM else None
    return sparse or dense_basis(design.dense().T, formula.intercept)


def _factorise_sparse(design: Design, formula: Formula) -> tuple[Basis, Matrix] | None:
    """Factorise by cells, or return None where dense storage is quicker or more accurate."""
    n, p = design.shape
    categorical = {factor.name for factor in design.factors}
    only_factors = [term.factors <= categorical for term in formula.terms]
    sparse = np.array([*only_factors, False])[design.term_of]
    thin = design.nonzeros < _THIN * n if p > _MANY_THIN else np.zeros(p, dtype=bool)
    many_thin = thin.sum() >= _MANY_THIN
    sparse |= thin & many_thin
    # Each dense column costs the sparse Gram matrix a slow pass of its own.
    if not many_thin and sparse.sum() < 12 + 4 * (~sparse).sum():
        return None

    blocks = design.encoding.blocks
    block_of = np.repeat(np.arange(len(blocks)), [len(block.names) for block in blocks])
    used = {part.factor for j in set(block_of[sparse]) for part in blocks[j].parts}
    data = (values for name, values in design.data.items() if name in used)
    found = distinct_rows(data, n if many_thin else n / sparse.sum() * 8)
    if found is None:
        return None
    examples, cell = found
    order = np.argsort(sparse, kind="stable")
    dense = design.dense(order[: p - sparse.sum()]).T
    cells = design.take(examples).sparse(order[len(dense) :])
    result = sparse_basis(dense, cells, cell, order, formula.intercept)
    if result is None and n * p > MAX_CELLS:
        raise LimitError(
            f"Some columns of {formula.text!r:.80} are nearly aliased, which needs dense storage "
            f"of over {MAX_CELLS:,} cells. Centre the numbers that interact with a large factor, "
            "as in center(year) * site."
        )
    return result


def distinct_rows(arrays: Iterable[Array], most: float) -> tuple[Array, Array] | None:
    """Group the rows that are equal in all of some (n,) or (k, n) arrays.

    Returns
    -------
    examples, distinct : arrays, or None if there are more than `most` distinct rows
        A row of each kind, and each row's kind.
    """
    distinct: Any = 0
    kinds = 1
    for values in (row for array in arrays for row in np.atleast_2d(array)):
        codes = values if values.dtype.kind in "iu" else pd.factorize(values)[0]
        if (levels := int(codes.max()) + 1) > most:
            return None
        distinct, kinds = distinct * levels + codes.astype(np.int64), kinds * levels
        if kinds > 2**24:
            distinct = pd.factorize(distinct)[0]
            if (kinds := int(distinct.max()) + 1) > most:
                return None
    distinct, seen = pd.factorize(distinct)
    examples = np.empty(len(seen), dtype=np.intp)
    examples[distinct] = np.arange(len(distinct))
    return (examples, distinct) if len(seen) <= most else None
