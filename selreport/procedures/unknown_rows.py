"""New rows that a fit does not determine, and the averages that can stand in for what they lack."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from selreport.arrays import Array, part, row_pieces
from selreport.formulas import Design
from selreport.procedures.aliases import Aliases
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.new_rows import NewRows

INVOLVED = 1e-7  # a column's part in a relation, beside the greatest; R's tolerance for rank


@dataclass(frozen=True, eq=False)
class Averages:
    """What the training rows were like on average.

    Attributes
    ----------
    shares : mapping
        For each fixed factor, the share of the observations at each level.
    means : (p,) array
        The mean of each column that some relation reaches, and otherwise zero.
    reach : (d, p) array of bool
        For each relation among aliased columns, the columns of every term that is tied to it by
        a shared variable or by another relation. These sets don't depend on the factors' coding.
    """

    shares: Mapping[str, Array]
    means: Array
    reach: Array


@dataclass(frozen=True, eq=False)
class _Averaged(NewRows):
    """Rows whose design matrix holds averages, which their factors' values don't give."""

    values: Array

    def matrix(self) -> Array:
        return self.values

    def dense(self) -> Array:
        return self.values.copy()


def averages(fit: FittedRegression, aliases: Aliases) -> Averages:
    """Return the averages of one fit's rows, each counted as often as its frequency weight."""
    design, counts = fit.model.design, fit.averaged_counts()[0]
    n = counts.sum(dtype=float)
    shares = {x.name: np.bincount(x.codes, counts, len(x.levels)) / n for x in design.factors}
    means, squares = np.zeros((2, design.shape[1]))
    if not aliases.names:
        return Averages(shares, means, np.empty((0, len(means)), dtype=bool))
    for some, matrix in design.matrix_pieces():
        means += counts[some] / n @ matrix
        squares += counts[some] / n @ (matrix * matrix)
    reach = _reach(design, aliases, np.sqrt(squares))
    return Averages(shares, means * reach.any(axis=0), reach)


def _reach(design: Design, aliases: Aliases, sizes: Array) -> Array:
    """Return `Averages.reach`, given the root mean square of each column.

    Variables are tied by sharing a term or a relation. A relation reaches each column whose
    variables are in the same connected set as its own.
    """
    encoding = design.encoding
    variable = {name: j for j, name in enumerate(encoding.variables)}
    uses = np.zeros((len(encoding.blocks), len(variable)), dtype=bool)
    for own, block in zip(uses, encoding.blocks, strict=True):
        for each in block.parts:
            own[[variable[x] for x in encoding.factors[each.factor].expression.variables]] = True
    uses = encoding.by_column(uses)

    free = len(aliases.relations)
    parts = np.abs(aliases.relations.T) * sizes[:free]
    involved = parts > INVOLVED * parts.max(axis=1, keepdims=True)
    position = {name: j for j, name in enumerate(design.names)}
    involved[np.arange(len(parts)), [position[name] for name in aliases.names]] = True
    related, uses = csr_array(involved * 1.0) @ csr_array(uses[:free] * 1.0), csr_array(uses * 1.0)
    from scipy.sparse.csgraph import connected_components

    count, group = connected_components(related.T @ related + uses.T @ uses, directed=False)
    member = np.eye(count)[group]
    return np.asarray((related @ member) @ (uses @ member).T > 0)


def settle_unknown(
    rows: NewRows, index: pd.Index, unknown: str, aliases: Aliases, means: Callable[[], Averages]
) -> Iterator[tuple[NewRows, bool]]:
    """Yield the rows that get a prediction under `unknown=`, and whether the fit determines them.

    Unless that is "error", the rows must have been encoded without checks.
    """
    if unknown == "error":
        aliases.check(rows, index)
        yield rows, True
        return
    rows = defined(rows)
    lacking = unknown_rows(rows, aliases)
    yield among(rows, ~lacking), True
    if unknown == "average" and lacking.any():
        for some in at_averages(among(rows, lacking), aliases, means()):
            yield some, False


def defined(rows: NewRows) -> NewRows:
    """Leave out the rows, encoded without checks, for which a term has no finite value."""
    design = rows.design
    keep = np.ones(design.n, dtype=bool) if design.offset is None else np.isfinite(design.offset)
    for values in design.data.values():
        if values.ndim == 2:
            keep &= np.isfinite(values).all(axis=0)
    return among(rows, keep)


def unknown_rows(rows: NewRows, aliases: Aliases) -> Array:
    """Mark the rows that have an unseen level, or that break a relation among aliased columns."""
    unknown = np.zeros(rows.design.n, dtype=bool)
    for factor in rows.design.factors:
        unknown |= factor.codes < 0
    unknown[~unknown] = aliases.undetermined(among(rows, ~unknown))
    return unknown


def among(rows: NewRows, keep: Array) -> NewRows:
    """Return the complete rows that a mask keeps, as if the others had missing values."""
    return rows if keep.all() else _taken(rows, np.flatnonzero(keep))


def at_averages(rows: NewRows, aliases: Aliases, averages: Averages) -> Iterator[NewRows]:
    """Yield the rows, a few at a time, with what the fit does not know at its average.

    An unseen level becomes the training rows' mixture of levels, as it does in a refit. Where a
    relation is still broken, the columns that it reaches take their means, which keep it.
    """
    for some in row_pieces(*rows.design.shape):
        own, mixture = _taken(rows, np.arange(some.start, some.stop)), {}
        for factor in own.design.factors:
            codes, share = factor.codes[:, None], averages.shares[factor.name]
            mixture[factor.name] = np.where(codes < 0, share, codes == np.arange(len(share)))
        matrix = own.design.mixed_rows(np.arange(own.design.n), mixture)
        broken = aliases.broken(matrix[:, : len(aliases.relations)])
        matrix = np.where(broken @ averages.reach, averages.means, matrix)
        yield _Averaged(own.complete, own.design, own.offset, own.weights, matrix)


def _taken(rows: NewRows, some: Array) -> NewRows:
    complete = np.zeros(len(rows.complete), dtype=bool)
    complete[np.flatnonzero(rows.complete)[some]] = True
    design = rows.design.take(some)
    return NewRows(complete, design, part(rows.offset, some), part(rows.weights, some))
