"""A model's predictions of rows that it never saw, beside what happened."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.special import chdtrc

from selreport.arrays import Array, nan_as_inf, part
from selreport.assessment.benchmarks import Benchmark, row_sums
from selreport.assessment.held_out import held_out_means
from selreport.assessment.losses import Loss, brier
from selreport.assessment.metrics import Groups
from selreport.data.sample import Sample
from selreport.errors import ArgumentError
from selreport.families.categorical import Categorical
from selreport.families.distribution import weigh
from selreport.families.means import Means
from selreport.families.predictive import Observations, Predictive
from selreport.procedures.additive import null_regression
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.outside import Refitted
from selreport.procedures.safeguards import BOUND, finite_logit
from selreport.results.diagnostics import diagnostics_of
from selreport.results.diagnostics.ranking import (
    Rates,
    exposure_of,
    ranking_folds,
    ranks,
    within_strata,
)
from selreport.results.estimate import Estimate, estimate_of
from selreport.results.evaluation import NewSample, fixed_means
from selreport.results.results import Results
from selreport.results.settled import Settled
from selreport.splits.scheme import Splits

Kind: TypeAlias = Literal["events", "rates", "amounts", "categories", "no mean"]
_OVERDISPERSED = 0.1  # a lenient level, as the wider interval costs little where it is needless


@dataclass(frozen=True, eq=False)
class Predicted:
    """Responses and predictions. Arrays have a value for each row that was tested.

    Attributes
    ----------
    kind : str
        What the response is, which decides the measures that suit it.
    binomial : bool
        Whether the trials of a row are independent: the family is the binomial, and the rows vary
        no more than it allows.
    row : ndarray
        The positions in the sample.
    observed, mean : ndarray
        For categories, (rows, levels) indicators and chances. NaN where a refit failed.
    rank : ndarray
        Of the predicted rate, comparable between folds.
    counts, weights, exposure : ndarray
        The copies; the variance weights or trials; and the exposure. Each is 1 by default.
    groups : ndarray or None
    loss, null_loss, size : ndarray
        A mean loss is the sum of `loss` over the sum of `size`.
    copies : ndarray or None
        Of each row's group, where a group is the trials of a row with a frequency weight.
    gap : ndarray or None
        The prediction, in log odds for events, less its own refit's average in the row's subgroup.
    """

    kind: Kind
    binomial: bool
    row: Array
    observed: Array
    mean: Array
    rank: Array
    counts: Array
    weights: Array
    exposure: Array
    groups: Array | None
    loss: Array
    null_loss: Array
    size: Array
    copies: Array | None = None
    gap: Array | None = None

    def __getitem__(self, rows: Array) -> "Predicted":
        return replace(
            self, **{x.name: part(getattr(self, x.name), rows) for x in fields(self)[2:]}
        )

    @property
    def has_means(self) -> bool:
        """Whether every row has a finite predicted mean."""
        return self.kind != "categories" and bool(np.isfinite(self.mean).all())

    @cached_property
    def independent(self) -> "Predicted":
        """The same, with a row's trials as copies of an event and of a non-event."""
        if self.kind != "events" or (self.weights == 1).all():
            return self
        shares = np.column_stack([self.observed, 1 - self.observed])
        trials = shares * (self.counts * self.weights)[:, None]
        at, outcome = trials.nonzero()
        some = self[at]
        if self.groups is None and not self.binomial:
            some = replace(some, groups=at, copies=some.counts)
        return replace(
            some, observed=1.0 - outcome, counts=trials[at, outcome], weights=np.ones(len(at))
        )

    @property
    def clusters(self) -> Groups | None:
        """What is independent, unless each copy of a row is."""
        if self.groups is None:
            return None
        return Groups(self.groups) if self.copies is None else Groups(self.groups, self.copies)

    def checked(self) -> "Predicted":
        """Return the same, but not `binomial` if Pearson's test finds the trials overdispersed."""
        if not self.binomial or np.isin(self.observed, (0, 1)).all():
            return self  # the trials were sorted into rows by their outcome
        p = self.mean.clip(BOUND, 1 - BOUND)
        pearson = self.counts @ (self.weights * (self.observed - p) ** 2 / (p * (1 - p)))
        return replace(self, binomial=not chdtrc(self.counts.sum(), pearson) < _OVERDISPERSED)

    @cached_property
    def rates(self) -> Rates:
        """The same, per unit of exposure."""
        y, mean, weights = self.observed, self.mean, self.weights
        squares = brier(y, mean) if self.binomial else weights * (y - mean) ** 2
        return Rates(
            observed=y / self.exposure,
            predicted=mean / self.exposure,
            weight=self.counts * weights * self.exposure,
            variance=self.counts * weights * squares,
            rank=self.rank,
            group=self.groups,
            row=self.row,
        )


def kind_of(results: Results, name: str) -> Kind:
    """Say what a candidate takes the response to be."""
    fit = estimate_of(results, name)
    likelihood, distribution = fit.model.likelihood, fit.model.family.distribution
    if not likelihood.has_mean:
        return "categories" if likelihood.levels else "no mean"
    if diagnostics_of(results, name).is_binomial:
        return "events"
    counted = distribution.likelihood.kind in ("discrete", "mixed") or np.ptp(exposure_of(fit)) > 0
    return "rates" if counted and fit.model.rows.observed.min() >= 0 else "amounts"


def benchmark_named(results: Results, name: Any) -> Benchmark | None:
    """Return the benchmark of this name, if there is one."""
    return {x.name: x for x in results.benchmarks}.get(name) if isinstance(name, str) else None


def held_out(results: Results, name: str) -> Predicted:
    """Return a candidate's or a benchmark's predictions, each from a fit that lacked the row."""
    if (benchmark := benchmark_named(results, name)) is None:
        estimate_of(results, name)  # refuses an unknown name
    return results.derive(("held out", name), lambda: _held_out(results, name, benchmark))


def _held_out(results: Results, name: str, benchmark: Benchmark | None) -> Predicted:
    plan, sample = results.plan, results.common_scale.sample
    fit = estimate_of(results, results.choice if benchmark else name)
    own = plan.folds_of(results.locate(fit.name)[0])
    folds, loss = (benchmark.folds, benchmark.loss) if benchmark else (own, plan.loss)
    if folds is None:
        raise ArgumentError(
            "There are no held-out predictions with cv=None. Give new data, or set cv."
        )
    kind, rows, rank = kind_of(results, fit.name), fit.model.rows, None
    exposure = np.ones(sample.size) if kind == "events" else exposure_of(fit)
    if benchmark:
        sums, mean = benchmark.losses, benchmark.means
    else:
        mean, rank = _means_and_ranks(results, fit, folds, exposure)
        sums = results.row_losses[results.position(name)]
        if plan.pools.of_row is not None:
            sums = row_sums(fit.procedure, loss, folds, results.workers)[0]
    null = results.derive(
        ("null losses", fit.name, loss.name, folds),
        lambda: row_sums(null_regression(fit.procedure.model), loss, folds, results.workers)[0],
    )
    tested = folds.times_tested
    every = Predicted(
        kind,
        **_facts(fit, sample, rows),
        mean=mean,
        rank=_ranks(mean, exposure) if rank is None else rank,
        exposure=exposure,
        loss=sums,
        null_loss=null,
        size=weigh(tested, None if loss.function is None else rows.importance),
    )
    return (every if tested.all() else every[np.flatnonzero(tested)]).checked()


def _means_and_ranks(
    results: Results, fit: Estimate, folds: Splits, exposure: Array
) -> tuple[Array, Array | None]:
    """Return the held-out means, and the ranks of `diagnostics`, from one set of refits."""
    n, rates = len(exposure), diagnostics_of(results, fit.name).held_out()
    if rates is None:
        if fit.model.likelihood.levels:
            return held_out_means(fit.procedure, folds, n)[:, 0].T, None
        return np.full(n, np.nan), None
    weight = np.bincount(rates.row, rates.weight, n)
    rate, rank = (
        np.bincount(rates.row, rates.weight * x, n) / weight for x in (rates.predicted, rates.rank)
    )
    once_each = len(rates.row) == n and weight.all()  # then the ranks need no second sort
    rank = np.rint(rank).astype(np.intp) if once_each else ranks(rank)
    if ranking_folds(results) is folds:
        return rate * exposure, rank
    return held_out_means(fit.procedure, folds, n)[0], rank


def ranked_within(results: Results, name: str, rows: Predicted, codes: Array) -> Predicted:
    """Return a model's `held_out` rows, comparable within the subgroups of some codes."""
    if rows.kind not in ("events", "rates") or not rows.has_means or benchmark_named(results, name):
        return rows
    size, folds = results.common_scale.sample.size, ranking_folds(results)
    assert folds is not None
    strata, exposure = np.zeros(size, np.intp), np.ones(size)
    strata[rows.row], exposure[rows.row] = codes - codes.min() + 1, rows.exposure
    scale = finite_logit if rows.kind == "events" else np.asarray
    rank, gap = within_strata(estimate_of(results, name), folds, exposure, strata, scale)
    return replace(rows, rank=rank[rows.row], gap=gap[rows.row])


def on_new_rows(
    test: NewSample, name: str, fixed: Mapping[str, Any], loss: Loss | None = None
) -> Predicted:
    """Return the predictions of a fit to all the comparison's rows, scored by its own loss."""
    results, sample = test.results, test.sample
    benchmark = benchmark_named(results, name)
    fit = estimate_of(results, results.choice if benchmark else name)
    loss = loss or (benchmark.loss if benchmark else results.plan.loss)
    null = null_regression(fit.procedure.model).full
    predictive, plain = (
        next(each.predictions(*test.encode(each)))[1]
        for each in (_settled(fit.fitted, fit.beta), _settled(null, null.coefficients()[0]))
    )
    scored: Predictive = predictive
    rows, kind = predictive.rows, kind_of(results, fit.name)
    if benchmark:
        own = benchmark.procedure
        if isinstance(own, Refitted):
            means = test.refitted_means(own)
        else:
            means = fixed_means(results, fixed, test, name)[name]
        scored = Means(own.scorer, rows, means[None])
    mean = scored.expected[:, 0].T if kind == "categories" else np.full(sample.size, np.nan)
    if fit.model.likelihood.has_mean:
        mean = scored.mean[0]
    exposure = np.ones(sample.size) if kind == "events" else exposure_of(fit, sample, rows)

    def losses(each: Predictive) -> Array:
        if not loss.applies(fit.model.likelihood):
            return np.full(sample.size, np.nan)
        return nan_as_inf(loss(each)[0]) * sample.counts

    return Predicted(
        kind,
        **_facts(fit, sample, rows),
        mean=mean,
        rank=_ranks(mean, exposure),
        exposure=exposure,
        loss=losses(scored),
        null_loss=losses(plain),
        size=weigh(sample.counts.astype(float), None if loss.function is None else rows.importance),
    ).checked()


def _settled(fitted: FittedRegression, beta: Array) -> Settled:
    return Settled(np.zeros(1, np.intp), fitted, beta[None])


def _facts(fit: Estimate, sample: Sample, rows: Observations) -> dict[str, Any]:
    """Return the fields of `Predicted` that don't depend on the predictions."""
    distribution, observed = fit.model.family.distribution, rows.observed
    if isinstance(distribution, Categorical):
        observed = 1.0 * (
            distribution.codes(observed)[:, None] == np.arange(len(distribution.levels))
        )
    return {
        "binomial": distribution.name == "binomial",
        "row": np.arange(sample.size),
        "observed": observed,
        "counts": sample.counts.astype(float),
        "weights": weigh(np.ones(sample.size), rows.weights),
        "groups": sample.groups,
    }


def _ranks(mean: Array, exposure: Array) -> Array:
    return ranks(mean / exposure) if mean.ndim == 1 else np.zeros(len(mean), np.intp)
