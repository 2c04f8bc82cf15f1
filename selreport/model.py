"""One formula and family on the shared rows, scored on the comparison's common scale."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.families import Family, Nuisance
from selreport.families.scale import Scale
from selreport.formulas import Coder, Design, Formula, Term
from selreport.solver.problem import Problem, part
from selreport.storage import factorise


@dataclass(frozen=True, eq=False)
class Observations:
    """What a model is scored against, a value per row.

    Attributes
    ----------
    y : ndarray
        The response as the model sees it.
    observed : ndarray
        The response on the comparison's scale.
    weights : ndarray or None
        Variance weights, or trials.
    offset : ndarray or None
        All offsets and the log of the exposure, added up.
    importance : ndarray or None
        The weights of losses on the mean, which average 1.
    """

    y: Array
    observed: Array
    weights: Array | None
    offset: Array | None
    importance: Array | None

    def __getitem__(self, rows: Any) -> "Observations":
        return Observations(*(part(values, rows) for values in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Model:
    """A GLM, ready to be fitted to any counts of the shared rows.

    Attributes
    ----------
    formula : Formula
    family : Family
    coder : Coder
    rows : Observations
    counts : ndarray
        The copies of each row in the data.
    scale : Scale or None
        How `rows.y` is made from `rows.observed`, where they differ.
    by_interval : bool
        Whether a continuous family is scored by the probability of rounding to the count.
    sources : dict
        For "offset", "exposure" and "var_weights", where given: the column, or None for values.
    exposure : ndarray or None
        The data's exposure, whose log is a part of `rows.offset`.
    tail_at_zero : bool
        Whether a continuous family scores a zero by its whole lower tail, beside a Tweedie.
    """

    formula: Formula
    family: Family
    coder: Coder
    rows: Observations
    counts: Array
    scale: Scale | None
    by_interval: bool
    sources: dict[str, str | None]
    exposure: Array | None = None
    tail_at_zero: bool = False

    @cached_property
    def design(self) -> Design:
        """The design, held as its factors."""
        return self.coder.design(self.formula)

    @cached_property
    def problem(self) -> Problem:
        """The arrays that the solver works on. They are large, so see `release`."""
        basis, matrix = factorise(self.design, self.formula)
        return Problem(basis, matrix, self.family, self.rows.y, self.rows.offset, self.rows.weights)

    def release(self) -> None:
        """Free `problem`, which is built again if it is needed."""
        vars(self).pop("problem", None)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "problem"}

    def with_terms(self, terms: Iterable[Term]) -> "Model":
        """Return the same model with other terms."""
        return replace(self, formula=self.formula.with_terms(terms))

    def observations(self, counts: Array) -> Array:
        """Count the observations in (B, n) training sets; a resample's repeats are not new ones."""
        return np.minimum(counts, self.counts).sum(axis=1, dtype=float)

    def saturated(self, df: Array, observations: Array) -> Array:
        """Return which fits leave no residual to estimate a free dispersion from."""
        return (df > observations - 1e-6) & ("dispersion" in self.family.distribution.free)

    def log_likelihood(self, rows: Observations, eta: Array, nuisance: Nuisance) -> Array:
        """Return each row's log probability or density, on the comparison's scale."""
        if self.by_interval:
            lower = np.where(rows.observed == 0, -np.inf, rows.observed - 0.5)
            ends = self.interval(lower, rows.observed + 0.5)
            return self.family.log_interval(*ends, eta, nuisance, rows.weights)
        density = self.family.log_density(rows.y, eta, nuisance, rows.weights)
        kind, zero = self.family.distribution.kind, (rows.observed == 0) & self.tail_at_zero
        if self.scale is not None and kind in ("continuous", "mixed"):
            has_density = rows.y > 0 if kind == "mixed" else ~zero
            density[..., has_density] += self.scale.log_jacobian(rows.observed[has_density])
        if zero.any():
            at_zero, eta = rows[zero], np.broadcast_to(eta, density.shape)[..., zero]
            nuisance = Nuisance(*(_of_rows(values, zero) for values in vars(nuisance).values()))
            ends = self.interval(np.full(zero.sum(), -np.inf), at_zero.observed)
            density[..., zero] = self.family.log_interval(*ends, eta, nuisance, at_zero.weights)
        return density

    def interval(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Return bounds on the comparison's scale as bounds on the model's own, in order."""
        return (lower, upper) if self.scale is None else self.scale.interval(lower, upper)

    @property
    def has_mean(self) -> bool:
        """Whether the response has a mean on the comparison's scale."""
        return self.scale is None or self.scale.has_mean(self.family)

    def mean(self, eta: Array, nuisance: Nuisance, weights: Array | None) -> Array:
        """Return the mean response on the comparison's scale."""
        if self.scale is None:
            return self.family.link.inverse(eta)
        return self.scale.mean(self.family, eta, nuisance, weights)


def _of_rows(values: Any, rows: Array) -> Any:
    """Take some rows of a parameter, if it varies by row."""
    return values[..., rows] if np.shape(values)[-1:] == rows.shape else values
