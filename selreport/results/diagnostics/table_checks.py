"""Checks that are cheap enough for every candidate.

A departure must be both beyond chance and large enough to matter. The thresholds come from
benchmarks/thresholds.py.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from selreport.arrays import Array, total
from selreport.assessment.remedies import either, fewer_terms, other_families, ridge, takes_joint
from selreport.families.parse import parse_family
from selreport.findings import Finding, counted
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.model import Model
from selreport.procedures.posterior import default_kind
from selreport.procedures.regression import Regression
from selreport.results.diagnostics.candidate import events
from selreport.results.diagnostics.residuals import is_count

OVERDISPERSED = 1.2  # the Pearson dispersion; standard errors are then 10% too small
OVERDISPERSION_LEVEL = 0.005
GROSSLY_OVERDISPERSED = 1.5
DF_RATIO = 1.4  # of df_tic to k, in a large sample
DF_RATIO_NOISE = 3.0  # over the root of the sample size, added to the log of that ratio
PER_PARAMETER = 5  # rows or events
_TIC_SETTLED = 20  # rows a parameter, under which df_tic falls short of k even in a true model
_ROUNDING = 1e-13  # of the largest response

_WIDER = {
    "poisson": ["negbin", "quasipoisson"],
    "binomial": ["beta_binomial", "quasibinomial"],
    **{f"{kind}_poisson": [f"{kind}_negbin"] for kind in ("zi", "hurdle", "truncated")},
}


@dataclass(frozen=True)
class Tried:
    """What the comparison has done already, which a candidate's advice must allow for.

    Attributes
    ----------
    names : set of str
        The families compared or screened out.
    instead : str or None
        The chosen model's family, if this candidate has another distribution.
    procedure : Regression
        The one that this candidate is a member of.
    """

    names: set[str]
    instead: str | None
    procedure: Regression


def advice(families: list[str], tried: Tried, otherwise: str) -> str:
    """Recommend those of some families that are untried and can be tried, and another remedy."""
    if tried.instead:  # the choice has findings and advice of its own
        return f" The chosen model uses {tried.instead} instead."
    model, untried = tried.procedure.model, [x for x in families if x not in tried.names]
    refused = [] if takes_joint(tried.procedure) else list(filter(_is_joint, untried))
    remedy = either(other_families(model, (x for x in untried if x not in refused)), otherwise)
    if plainly := other_families(model, refused):
        kind = "path" if tried.procedure.penalised else "search"
        remedy += f" With a plain formula in place of the {kind}, you can also {plainly}."
    return remedy


def _is_joint(name: str) -> bool:
    return name != "auto" and parse_family(name).is_joint


def sample_size(model: Model, groups: Array | None) -> float:
    """Return what limits the precision of a check: the rows, the events or the groups."""
    sizes = [model.counts.sum(dtype=float), None if groups is None else groups.max() + 1]
    if model.family.distribution.kind != "quasi":  # whose response need not be a count of events
        sizes.append(events(model))
    return max(1.0, min(float(size) for size in sizes if size is not None))


def independent_share(groups: Array | None, rows: float) -> float:
    """Return the share of a statistic on some rows that holds if each group's rows are copies."""
    return 1.0 if groups is None else min((groups.max() + 1) / rows, 1.0)


def is_exact(model: Model, pearson: Array | float) -> Array:
    """Say, given their Pearson dispersions, which fits leave only rounding error to judge."""
    y, weights = model.rows.y, model.rows.weights
    distribution = model.family.distribution
    if not distribution.has_deviance:  # its exact fits fail, and so are never judged
        return np.zeros(np.shape(pearson), dtype=bool)
    variance = pearson * distribution.variance(y.mean(), distribution.initial_shape)
    variance = variance / (1 if weights is None else weights.mean())
    return variance <= (_ROUNDING * np.abs(y).max()) ** 2


def table_findings(
    procedure: Regression,
    names: Sequence[str],
    columns: Mapping[str, Array],
    groups: Array | None,
    tried: Tried,
) -> Iterator[Finding]:
    """Check a procedure's members, with the severities that a chosen candidate would get."""
    yield from _overdispersion(procedure, names, columns["pearson"], groups, tried)
    df_tic = np.where(is_exact(procedure.model, columns["pearson"]), np.nan, columns["df_tic"])
    yield from _misspecified(procedure.full, names, df_tic, columns["k"], groups, tried)
    if not procedure.penalised:  # shrinking is the remedy, so only what isn't shrunk counts
        df = procedure.full.unpenalised.df if procedure.shrinks else columns["df"]
        yield from _scarcity(procedure.model, names, np.where(columns["fitted"], df, np.nan))


def _overdispersion(
    procedure: Regression,
    names: Sequence[str],
    pearson: Array,
    groups: Array | None,
    tried: Tried,
) -> Iterator[Finding]:
    model = procedure.model
    wider = _WIDER.get(model.family.distribution.name)
    suspects = np.flatnonzero(pearson > OVERDISPERSED)
    if wider is None or not is_count(model) or not suspects.size:
        return
    remedy = advice(wider, tried, "look for a missing term")
    clustered = default_kind(model.design, groups) == "CR2"
    fits = procedure.full[suspects]
    for piece in fits.batches():
        some, pearson = suspects[piece], pearson.copy()
        beyond_chance = _dispersion_p(fits[piece], pearson[some]) < OVERDISPERSION_LEVEL
        pearson[some] = np.fmin(pearson[some], _pooled_dispersion(fits[piece]))
        for m in some[beyond_chance & (pearson[some] > OVERDISPERSED)]:
            errors = f"its standard errors should be {pearson[m] ** 0.5:,.1f} times as large, and "
            message = (
                f"The counts vary {pearson[m]:,.1f} times as much as {model.family.label} allows, "
                f"so {'' if clustered else errors}AIC favours too many terms.{remedy}"
            )
            gross = pearson[m] > GROSSLY_OVERDISPERSED
            yield Finding("overdispersion", "serious" if gross else "warning", names[m], message)


def _pooled_dispersion(fits: FittedRegression) -> Array:
    """Weigh each squared Pearson residual by its row's information, as the sandwich does.

    So an event in a row of tiny exposure, which tells little of the coefficients, counts little.
    """
    fitted, counts = fits.in_sample(), fits.counts
    weighted = fits.model.family.distribution.has_deviance
    weights = counts * (fitted.information() if weighted else fitted.variance())
    n = counts.sum(axis=1)
    return total(fitted.squared_pearson(), weights) / weights.sum(axis=1) * n / (n - fits.df)


def _dispersion_p(fits: FittedRegression, pearson: Array) -> Array:
    """Test Pearson's statistic with Farrington's (1996) term, which steadies it in sparse data."""
    model, mu = fits.model, fits.in_sample().own_mean
    distribution, rows, counts = model.family.distribution, model.rows, model.counts.astype(float)
    slope = 0 * mu
    if distribution.has_deviance:
        slope = distribution.variance_slope(mu, 0) / (distribution.variance(mu, 0) + 1e-300)
    n = counts.sum()
    excess = (pearson - 1) * (n - fits.df) - (slope * (rows.y - mu)) @ counts
    telling = n
    if distribution.name == "binomial" and rows.weights is not None:
        telling -= counts @ (1 / rows.weights)  # a single trial says nothing about dispersion
    df = telling * (1 - fits.df / n)
    return chdtrc(df, np.maximum(df + excess, 0))


def _misspecified(
    fits: FittedRegression,
    names: Sequence[str],
    df_tic: Array,
    k: Array,
    groups: Array | None,
    tried: Tried,
) -> Iterator[Finding]:
    model = fits.model
    size, gap = sample_size(model, groups), np.log(df_tic / k)
    limit = np.log(DF_RATIO) + DF_RATIO_NOISE / np.sqrt(size)
    for m in np.flatnonzero((gap > limit) | ((gap < -limit) & (size >= _TIC_SETTLED * k))).tolist():
        cause = "the variance or the tails are not those of " + model.family.label
        errors = f"take standard errors from cov_params('{fits.sandwich}'), "
        if groups is not None:  # the standard errors are then robust already
            cause, errors = "rows within a group depend on each other, or " + cause, ""
        remedy = "look for a missing term" if "auto" in tried.names else "try another family"
        remedy = "keep to the chosen model's family" if tried.instead else remedy
        message = (
            f"TIC counts {df_tic[m]:,.1f} parameters where the model has {k[m]:,.0f}, a sign that "
            f"{cause}. Trust TIC and cross-validation over AIC, {errors}or {remedy}."
        )
        yield Finding("misspecified", "warning", names[m], message)


def _scarcity(model: Model, names: Sequence[str], df: Array) -> Iterator[Finding]:
    distribution, n = model.family.distribution, model.counts.sum(dtype=float)
    count = None if distribution.kind == "quasi" else events(model)
    # With a known variance, a few rows of large counts are plenty.
    few_rows = (n < PER_PARAMETER * df) & (distribution.pearson_scale or bool(distribution.free))
    few_events = (np.inf if count is None else count) < PER_PARAMETER * df
    for m in np.flatnonzero(few_rows & (df > 1)).tolist():
        yield Finding("few_rows", "warning", names[m], _too_few(model, df[m], counted(n, "row")))
    for m in np.flatnonzero(few_events & ~few_rows & (df > 1)).tolist():
        rarer = " of the rarer outcome" * (distribution.name == "binomial")
        have = counted(count or 0, "event") + rarer
        yield Finding("few_events", "warning", names[m], _too_few(model, df[m], have))


def _too_few(model: Model, df: float, have: str) -> str:
    return (
        f"It estimates {counted(df, 'coefficient')} from {have}, fewer than {PER_PARAMETER} for "
        "each, so they are unstable and AIC undercharges for them. Rely on cross-validation."
    ) + either(fewer_terms(model), ridge(model))
