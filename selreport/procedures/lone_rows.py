"""Rows that a model fits exactly, whatever their response, and the coefficients that rest on them.

A row has leverage 1 when some direction d of the coefficients moves its mean and no other row's.
The coefficients then give its response back. Those that d leaves alone are the same as without
the row, so withholding the others is enough, under any coding of the factors.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import Array
from selreport.families.zero_inflated import ZeroInflated
from selreport.formulas import Design
from selreport.procedures.model import Model
from selreport.procedures.regression import Regression
from selreport.procedures.takeuchi import WHOLE
from selreport.solver.basis import Basis, dense_basis
from selreport.solver.storage import MAX_FITTED_COLUMNS

_ROUNDING = 1e-8  # in a direction, as a share of its largest part
_RANK = 1e-12  # the relative eigenvalue below which the parts' columns repeat each other
_PROBES = 3  # random mixtures of the rows' directions, of which any one could cancel by chance


class LoneRows(NamedTuple):
    """Masks of the (n,) rows with leverage 1, and of the (p,) coefficients that rest on them."""

    rows: Array
    coefficients: Array


def find_lone_rows(procedure: Regression) -> LoneRows:
    """Return the lone rows of a procedure's design."""
    model = procedure.unpenalised.model
    columns = np.arange(model.design.shape[1])
    if model.family.is_joint:
        return LoneRows(*(np.any(x, axis=0) for x in zip(*_in_parts(model), strict=True)))
    if not procedure.penalised or len(columns) < min(model.design.n, MAX_FITTED_COLUMNS):
        basis, matrix = model.problem.basis, model.problem.matrix
    else:
        # A penalty only blurs a lone row. But in a wide design every row has leverage 1, and its
        # response is to be had only by someone who knows the predictors of all the others.
        if len(columns) >= model.design.n:
            columns = _singling_out(model.design)
        basis, matrix = dense_basis(model.design.dense(columns).T, model.formula.intercept)
    found = LoneRows(np.zeros(model.design.n, bool), np.zeros(model.design.shape[1], bool))
    if len(basis.kept):
        inverse = np.linalg.inv(matrix.gram(np.ones((1, model.design.n))))
        found.rows[:] = (matrix.quadratic(inverse)[0] > WHOLE) & (model.counts == 1)
        if found.rows.any():
            theta = matrix.project(_probes(found.rows)) @ inverse[0]
            found.coefficients[columns] = _resting_on(theta, basis)
    return found


def _in_parts(model: Model) -> Iterator[LoneRows]:
    """Yield the lone rows of a family with several predictors."""
    matrix: Any = model.problem.matrix
    yield _in_any_part(model, matrix)
    if isinstance(model.family.distribution, ZeroInflated):
        # Where its zero part explains the zeros, the others rest on the positive counts alone.
        positive = {(j, j): 1.0 * (model.rows.y > 0) for j in range(len(matrix.parts) - 1)}
        yield _in_any_part(model, replace(matrix, metric={**matrix.metric, **positive}))


def _in_any_part(model: Model, matrix: Any) -> LoneRows:
    """Return the rows that have leverage 1 for any one of several predictors."""
    ones = np.ones((1, model.design.n))
    lone = (matrix.leverages(ones) > WHOLE) & (model.counts == 1)
    if not lone.any():
        return LoneRows(lone.any(axis=(0, 1)), np.zeros(model.design.shape[1], bool))
    moments = matrix.regress([_probes(rows[0]) for rows in lone], ones.repeat(_PROBES, axis=0))
    theta = moments @ np.linalg.pinv(matrix.gram(ones)[0], _RANK, hermitian=True)
    return LoneRows(lone.any(axis=(0, 1)), _resting_on(theta, model.problem.basis))


def _probes(rows: Array) -> Array:
    """Return random responses that are zero outside these rows, to regress on the design."""
    return rows * np.random.RandomState(0).normal(size=(_PROBES, len(rows)))


def _resting_on(theta: Array, basis: Basis) -> Array:
    """Mark the coefficients that move along some directions of theta."""
    directions = basis.coefficients(theta) * basis.scale
    resting = np.asarray(_nonzero(directions).any(axis=0))
    # A penalty shares an effect with any column that repeats those.
    aliased = np.setdiff1d(np.arange(len(resting)), basis.kept)
    if len(aliased):
        made_of = _nonzero(basis.coefficients(basis.coordinates.T[aliased]) * basis.scale)
        resting[aliased] = (made_of & resting)[:, basis.intercept :].any(axis=1)
    return resting


def _nonzero(directions: Array) -> Array:
    size = np.abs(directions)
    return size > _ROUNDING * size.max(axis=1, keepdims=True)


def _singling_out(design: Design) -> Array:
    """Return the columns of terms with a factor, and those that are constant but for one row."""
    x, factors = design.dense(), {factor.name for factor in design.factors}
    coded = [any(name in factors for name, *_ in block.parts) for block in design.encoding.blocks]
    lone = np.count_nonzero(x != np.median(x, axis=0), axis=0) <= 1
    return np.flatnonzero(design.encoding.by_column(coded) | lone)
