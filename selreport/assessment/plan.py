"""How every candidate of one comparison is assessed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.assessment.contingency import Cells
from selreport.assessment.cv_score import CvScore, Unit, intercepts
from selreport.assessment.estimates import quasi_columns
from selreport.assessment.extrapolation import Forms
from selreport.assessment.in_sample import in_sample
from selreport.assessment.losses import DEVIANCE, Loss, share_deviance
from selreport.assessment.reference_model import ReferenceModel, peer_groups, reference_model
from selreport.assessment.scores import Pools
from selreport.assessment.within_family import WithinFamily
from selreport.data.columns import Column
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.regression import Regression
from selreport.splits.scheme import Splits


@dataclass(frozen=True, eq=False)
class Noise:
    """What the reference models say, for each of B training sets.

    Attributes
    ----------
    variances : list
        For each procedure, the (B, n) variance of the responses, or None.
    quasi_dispersion : (B,) array or float
        The one dispersion of QAIC; NaN where there is none, or where no one would serve.
    """

    variances: list[Array | None]
    quasi_dispersion: Array | float


@dataclass(frozen=True, eq=False)
class Plan:
    """The procedures of a comparison, and the one loss, folds and resamples that serve them all.

    The candidates, which are the rows of the table, are the procedures' members end to end.

    Attributes
    ----------
    procedures : tuple of Regression
    names : list of str
        The candidates' names.
    loss : Loss
    folds, resamples : Splits or None
    groups : ndarray or None
    sigma2 : float or None
        A known noise variance for Cp.
    spared : mapping
        By position, the folds of any hopeless procedures that leave-one-out would be slow for.
    variables : mapping
        The data, by name.
    """

    procedures: tuple[Regression, ...]
    names: list[str]
    loss: Loss
    folds: Splits | None
    resamples: Splits | None
    groups: Array | None
    sigma2: float | None
    spared: Mapping[int, Splits]
    variables: Mapping[str, Column]

    def __iter__(self) -> Iterator[tuple[Regression, slice]]:
        """Yield each procedure with the positions of its members among the candidates."""
        return ((procedure, self.members(i)) for i, procedure in enumerate(self.procedures))

    def folds_of(self, procedure: Regression) -> Splits | None:
        """Return the folds on which a procedure is scored."""
        return self.spared.get(self.procedures.index(procedure), self.folds)

    def members(self, position: int) -> slice:
        """Return the positions, among the candidates, of one procedure's members."""
        return slice(*self._starts[position : position + 2].tolist())

    def locate(self, candidate: int) -> tuple[Regression, int]:
        """Return the procedure that a candidate belongs to, and which member it is."""
        position = int(np.searchsorted(self._starts, candidate, side="right")) - 1
        return self.procedures[position], candidate - int(self._starts[position])

    def by_procedure(self, candidates: Array) -> Iterator[tuple[int, Array, Array]]:
        """Sort candidates by procedure: yield its position, their places, and their members."""
        positions = np.searchsorted(self._starts, candidates, side="right") - 1
        for position in np.unique(positions).tolist():
            own = np.flatnonzero(positions == position)
            yield position, own, candidates[own] - self._starts[position]

    def each(self, describe: Callable[[Regression], Any]) -> Array:
        """Return, for each candidate, something that is said of its procedure."""
        return np.repeat([*map(describe, self.procedures)], np.diff(self._starts))

    @property
    def cells(self) -> int:
        """The size of the largest design."""
        return max(procedure.model.stored_cells for procedure in self.procedures)

    @cached_property
    def pools(self) -> Pools:
        """Where the rows' held-out losses are kept."""
        return Pools.of(len(self.names), self.procedures[0].model.design.n, self.groups)

    @cached_property
    def fold_sizes(self) -> tuple[Array, Array, float]:
        """The sizes, multiplicity and repeats of the folds by which losses are summed."""
        folds, pool = self.folds, self.pools.of_row
        assert folds is not None
        if folds.leaves_one_out and pool is not None:
            return np.bincount(pool, folds.times_tested), np.ones(self.pools.count), 1
        return folds.sizes, folds.multiplicity, folds.repeats

    @cached_property
    def cv_score(self) -> CvScore:
        """The default rule's score."""
        folds, cells = self.folds, Cells(self.variables)
        dependent = self.groups is not None or (folds is not None and folds.dependent)
        by_likelihood = self.loss.function is None and not dependent
        return CvScore(
            Unit.of(self.loss, self.procedures[0].model),
            intercepts=self.each(lambda each: intercepts(each.model)),
            by_likelihood=by_likelihood,
            choice=self.each(lambda x: 2 * np.log1p(x.model.design.shape[1]) * x.adaptive),
            may_thread=self.each(
                lambda x: x.shrinks and x.model.family.distribution.kind == "discrete"
            ),
            fits_spread=self.each(
                lambda x: x.model.family.distribution.pearson_scale or bool(x.likelihood.levels)
            ),
            tabular=self.each(lambda each: cells.is_table(each.model)),
            dispersed=self.each(lambda x: x.model.family.distribution.extra_parameters > 0),
            may_run_away=any(each.model.family.may_run_away for each in self.procedures),
            # Forward folds train on few rows, which is no sign of dependence.
            clustered=dependent and folds is not None and (folds.is_partition or not folds.own),
        )

    @cached_property
    def families(self) -> list[WithinFamily]:
        """The sets of candidates that would by default be scored by a deviance, if alone."""
        if not (self.loss.by_default and self.loss.by_density):
            return []
        families, left = [], [x for x in self.procedures if self.loss.applies(x.likelihood)]
        while left:
            model = left[0].model
            own = {x for x in left if share_deviance(model, x.model)}
            left = [x for x in left[1:] if x not in own]
            if sum(x.size for x in own) > 1:
                score = replace(self.cv_score.undispersed, unit=Unit.of(DEVIANCE, model))
                members = self.each(own.__contains__)
                families.append(WithinFamily(members, score, DEVIANCE.rounding(model)))
        return families

    def losses(self, position: int) -> list[Loss]:
        """Return the loss, and then the deviance if a procedure is in one of the `families`."""
        within = any(family.members[self._starts[position]] for family in self.families)
        return [self.loss, DEVIANCE] if within else [self.loss]

    def score(self, capped: Array, columns: Mapping[str, Array], forms: Forms) -> Array:
        """Return the default rule's scores, from the same arguments as `CvScore`."""
        score = self.cv_score(capped, columns, forms)
        for family in self.families:
            score = family.reordered(score, columns, forms)
        return score

    @property
    def forms(self) -> Forms:
        """The candidates' forms on all rows."""
        counts = self.procedures[0].model.counts
        return self.forms_on(counts, lambda: [each.full for each in self.procedures])

    def forms_on(self, train: Array, fits: Callable[[], Sequence[FittedRegression]]) -> Forms:
        """Return the candidates' forms on one training set; `fits` gives each procedure's."""
        return Forms(fits, self.locate, train, self.groups, self.loss, self.variables)

    @cached_property
    def references(self) -> list[ReferenceModel | None]:
        """Each procedure's reference model, where it needs and has one."""
        references: list[ReferenceModel | None] = [None] * len(self.procedures)
        for group in peer_groups(self.procedures):
            peers = [self.procedures[i] for i in group]
            likelihood = peers[0].likelihood
            if likelihood.is_quasi or (self.sigma2 is None and likelihood.scale is None):
                reference = reference_model(peers)
                for i in group:
                    references[i] = reference
        return references

    def noise(self, counts: Array | None = None) -> Noise:
        """Ask the reference models, fitted to all rows or to (B, n) counts."""
        found = {each: each.noise(counts) for each in dict.fromkeys(filter(None, self.references))}
        variances: list[Array | None] = []
        for procedure, source in zip(self.procedures, self.references, strict=True):
            model = procedure.model
            if self.sigma2 is not None:
                known = self.sigma2 / (1 if model.rows.weights is None else model.rows.weights)
                shape = 1 if counts is None else len(counts), len(model.counts)
                variances.append(np.broadcast_to(known, shape))
            else:
                variances.append(None if source is None else found[source][1])
        quasi = {x.procedure.model: found[x][0] for x in found if x.procedure.likelihood.is_quasi}
        first = next(iter(quasi), None)
        if first is None or not all(
            model.family.distribution == first.family.distribution and model.same_response(first)
            for model in quasi
        ):
            return Noise(variances, np.nan)
        # Of several links, the one that leaves the least unexplained has the least bias.
        return Noise(variances, np.fmin.reduce(list(quasi.values())))

    def columns(
        self, position: int, fitted: FittedRegression, wanted: Sequence[str], noise: Noise | None
    ) -> dict[str, Array]:
        """Return the in-sample columns for one procedure's fits, a value per fit."""
        variance = None if noise is None else noise.variances[position]
        columns = in_sample(fitted, wanted, self.loss, variance, self.groups)
        columns["fitted"] = np.isfinite(columns["loglik"])
        quasi, n = fitted.model.likelihood.is_quasi, fitted.train.sum(axis=1, dtype=float)
        dispersion = np.resize(noise.quasi_dispersion if quasi and noise else np.nan, len(fitted))
        columns |= quasi_columns(columns["loglik"], columns["k"], n[fitted.split], dispersion)
        if quasi:
            columns |= dict.fromkeys(("loglik", "aic", "aicc", "bic"), np.full(len(fitted), np.nan))
        return columns

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0] + [procedure.size for procedure in self.procedures])
