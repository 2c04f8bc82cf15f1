"""How far a model's terms stand in for each other."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from selreport.arrays import Array
from selreport.procedures.model import Model

_ROUNDING = 1e-16  # of the largest eigenvalue: a floor that keeps the root invertible


def term_inflation(model: Model, information: Array) -> dict[str, float]:
    """Return each term's generalised variance inflation factor (Fox and Monette, 1992)."""
    terms = {term.label: [j] for j, term in enumerate(model.formula.terms)}
    found = _inflation(model, information, terms)
    return {label: float(np.exp(log_gvif)) for label, (log_gvif, _) in found.items()}


def predictor_inflation(model: Model) -> dict[str, float]:
    """Return each predictor's variance inflation per column, from the predictors alone.

    Terms in the same variables count as one, and a term is left out where another has only some
    of its variables. So powers, splines and interactions don't inflate their own margins.
    """
    terms = model.formula.terms
    by_variables = defaultdict(list)
    for j, term in enumerate(terms):
        by_variables[frozenset(term.variables)].append(j)
    predictors = {
        " + ".join(terms[j].label for j in members): members
        for variables, members in by_variables.items()
        if not any(other < variables for other in by_variables)
    }
    found = _inflation(model, np.ones(len(model.counts)), predictors)
    return {label: float(np.exp(log_gvif / width)) for label, (log_gvif, width) in found.items()}


def _inflation(
    model: Model, weights: Array, blocks: Mapping[str, list[int]]
) -> dict[str, tuple[float, int]]:
    """Return the log GVIF and the width of each block of terms that has a column."""
    model = next(iter(model.predictors().values()))
    if model.design.penalties:  # a part is built from its formula, shrunken columns and all
        model = replace(model, design=model.design.unpenalised())
    basis, matrix = model.problem.basis, model.problem.matrix
    values, vectors = np.linalg.eigh(matrix.gram((model.counts * weights)[None])[0])
    root = np.sqrt(np.maximum(values, _ROUNDING * values[-1]))[:, None] * vectors.T
    # Columns with the design's weighted inner products; dropping the intercept's row centres them.
    centred = np.linalg.qr(root @ basis.coordinates[:, basis.kept])[1][1:]
    term_of = model.design.term_of[basis.kept]
    axes = {
        label: np.linalg.qr(centred[:, columns])[0]
        for label, terms in blocks.items()
        if (columns := np.isin(term_of, terms)).any()
    }
    if not axes:
        return {}
    triangle = np.linalg.qr(np.hstack(list(axes.values())), mode="r")
    inverse = solve_triangular(triangle, np.eye(len(triangle)))
    ends = np.cumsum([block.shape[1] for block in axes.values()])
    return {
        label: (2 * np.log(np.linalg.svd(rows, compute_uv=False)).sum(), len(rows))
        for label, rows in zip(axes, np.split(inverse, ends[:-1]), strict=True)
    }
