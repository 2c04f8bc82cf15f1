"""A penalty path as a procedure, so that resampling repeats it, standardising included."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.assessment.procedure import Procedure
from selreport.model import Model
from selreport.solver.glm import TIGHT, Fits
from selreport.solver.inverse import invert
from selreport.solver.matrix import DenseMatrix
from selreport.solver.penalised.hessians import BATCHED_UP_TO, RowWeights, padded
from selreport.solver.penalised.path import default_alphas, solve_path
from selreport.solver.penalised.refits import (
    Intercept,
    intercepts,
    scaled_columns,
    training_moments,
)
from selreport.solver.problem import Problem, part

_DAMPING = 1e-12  # added to the diagonal, relatively, as a lasso's active columns may be dependent


@dataclass(frozen=True)
class PathFits(Fits):
    """A batch of fits, and the (R,) penalty of each."""

    alpha: Array = field(kw_only=True)

    def __getitem__(self, fits: Any) -> "PathFits":
        return PathFits(**{name: part(values, fits) for name, values in vars(self).items()})


class Path(Procedure):
    """The elastic net on all of a model's columns, with a member for each penalty.

    Parameters
    ----------
    model : Model
    l1_ratio : float
    alphas : ndarray, optional
        Positive and falling; by default, a grid made from all rows.
    """

    alphas: Array

    def __init__(self, model: Model, l1_ratio: float, alphas: Array | None) -> None:
        self.model, self.l1_ratio = model, l1_ratio
        if alphas is None:
            alphas = default_alphas(self.problem, model.counts, l1_ratio)
            self.release_if_large()
        self.alphas = alphas
        name = {0.0: "ridge", 1.0: "lasso"}.get(l1_ratio, "elastic_net")
        mix = f", l1_ratio={l1_ratio:g}" if name == "elastic_net" else ""
        self.details = [f"alpha={text}" for text in _distinct(alphas)]
        self.labels = [f"{name}({model.formula.text}, {each}{mix})" for each in self.details]

    @cached_property
    def problem(self) -> Problem:
        """The design's own columns, shifted and scaled, with any intercept first."""
        return self._problem(self._intercept)

    @cached_property
    def _intercept(self) -> Intercept | None:
        if self.model.formula.intercept:
            return Intercept(0, 1.0)
        return intercepts(self._problem(None), self.model.counts[None])[0]

    def _problem(self, intercept: Intercept | None) -> Problem:
        model, rows = self.model, self.model.rows
        columns = model.design.dense().T
        if intercept is not None:
            columns[intercept.column] = columns[0]
            columns[0] = 1
        basis, matrix = scaled_columns(columns, intercept is not None)
        return Problem(basis, matrix, model.family, rows.y, rows.offset, rows.weights)

    def release(self) -> None:
        """Free the large arrays, which are built again if they are needed."""
        vars(self).pop("problem", None)
        super().release()

    def __getstate__(self) -> dict[str, Any]:
        """Leave `problem` out of pickles and copies, such as `on` makes."""
        return {k: value for k, value in vars(self).items() if k not in ("problem", "_intercept")}

    @property
    def cost(self) -> float:
        """The work in one refit of all members, where a row of a small GLM counts 1."""
        n, p = self.model.design.shape
        passes = 0.1 if self.model.family.is_least_squares else 0.5
        return self.size * (passes * n * (1 + p / 10) + 500 + min(n, p) ** 2)

    def fit(self, counts: Array, tolerance: float = TIGHT) -> PathFits:
        """Follow the path on each row of counts, from that row's own null model."""
        fits = self._solve(counts, tolerance)
        complete = np.ones(len(counts), dtype=bool)
        for factor in self.model.design.factors:
            complete &= [np.bincount(factor.codes, row).all() for row in counts]
        fits = replace(fits, complete=np.tile(complete, self.size))
        return PathFits(**vars(fits), alpha=self.alphas.repeat(len(counts)))

    def _solve(self, counts: Array, tolerance: float) -> Fits:
        """Solve each training set with its own intercept, which all rows together may lack."""
        found = [] if self._intercept else intercepts(self.problem, counts)
        if not any(found):
            return solve_path(self.problem, counts, self.alphas, self.l1_ratio, tolerance)
        batches, places = [], []
        for intercept in dict.fromkeys(found):
            splits = np.flatnonzero([each == intercept for each in found])
            problem = self._problem(intercept)
            fits = solve_path(problem, counts[splits], self.alphas, self.l1_ratio, tolerance)
            theta = _coefficients(fits.theta, problem, intercept) * self.problem.basis.scale
            batches.append(replace(fits, theta=theta, masks=theta != 0))
            places.append(np.arange(self.size)[:, None] * len(counts) + splits)
        return Fits.join(batches)[np.concatenate(places, axis=None).argsort()]

    def with_nuisance(self, fits: Fits, counts: Array) -> Fits:
        """Estimate the dispersion of the fits that `fit(counts)` gave."""
        return replace(fits, dispersion=super().with_nuisance(fits, counts).dispersion)

    def only(self, member: int) -> "Path":
        """Return the path of one penalty."""
        other = copy(self)
        other.alphas, other.labels = self.alphas[[member]], [self.labels[member]]
        if "full" in vars(self):
            other.full = self.full[[member]]
        return other

    def span(self, fits: Fits) -> None:
        """Return None, as theta is the columns' own coefficients, zero off the active set."""

    def coefficients(self, fits: Fits) -> Array:
        """Return the (R, p) coefficients of the design's columns, in their own units."""
        return _coefficients(fits.theta, self.problem, self._intercept)

    def terms_used(self, fits: Fits) -> Array:
        """Return which of the model's terms each fit has, as an (R, terms) array."""
        assert fits.masks is not None
        return super().terms_used(replace(fits, masks=_swapped(fits.masks, self._intercept)))

    def inverse_information(self, fits: Fits, counts: Array, information: Array) -> Array:
        """Return (Z'WZ + P)^-1 on each active set, W being (R, n) counts times information."""
        assert fits.masks is not None
        weights = np.where(counts > 0, counts * information, 0)
        squares = padded(self.problem.matrix.gram(weights), fits.masks, self._ridge(fits, counts))
        np.einsum("bii->bi", squares)[...] *= 1 + _DAMPING
        return invert(squares, ridge=0)[0] * fits.masks[:, None]

    def leverage(self, fits: Fits, counts: Array, information: Array) -> Array:
        """Return the (R, n) diagonal of the hat matrix, for one copy of each row."""
        matrix = self.problem.matrix
        if matrix.width <= BATCHED_UP_TO:
            return super().leverage(fits, counts, information)
        assert isinstance(matrix, DenseMatrix)
        assert fits.masks is not None
        form, result = RowWeights(matrix, self.problem.basis.intercept), np.zeros(information.shape)
        weights, ridge = np.where(counts > 0, counts * information, 0), self._ridge(fits, counts)
        for i in np.flatnonzero(fits.masks.any(axis=1)):
            columns = fits.masks[i].nonzero()[0]
            damping = _DAMPING * (np.square(matrix.columns[columns]) @ weights[i])
            result[i] = form.leverage(weights[i], columns, ridge[i, columns] + damping)
        return information * result

    def _ridge(self, fits: Fits, counts: Array) -> Array:
        """Return the (R, p) diagonal of P, on the scale of a sum over rows."""
        if self.l1_ratio == 1:
            return np.zeros(fits.theta.shape)
        assert isinstance(fits, PathFits)
        size, _, spread = training_moments(self.problem, counts)
        return size * fits.alpha[:, None] * (1 - self.l1_ratio) * spread**2


def _coefficients(theta: Array, problem: Problem, intercept: Intercept | None) -> Array:
    beta = theta / problem.basis.scale
    if intercept is not None:
        beta[:, 0] = (beta[:, 0] - beta @ problem.basis.centre) / intercept.value
    return _swapped(beta, intercept)


def _swapped(values: Array, intercept: Intercept | None) -> Array:
    """Put (R, p) values in the design's order, from that with the intercept first."""
    if intercept is None or intercept.column == 0:
        return values
    order = np.arange(values.shape[1])
    order[[0, intercept.column]] = intercept.column, 0
    return values[:, order]


def _distinct(alphas: Array) -> list[str]:
    """Write the penalties with the fewest digits, from three, that tell them apart."""
    for digits in range(3, 18):
        texts = [f"{float(f'{alpha:.{digits}g}')!r}".removesuffix(".0") for alpha in alphas]
        if len(set(texts)) == len(texts):
            break
    return texts
