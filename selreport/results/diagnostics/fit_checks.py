"""Checks that go through a fit's rows, and so are kept for the candidates that matter.

A departure must be both beyond chance and large enough to matter. The thresholds come from
benchmarks/thresholds.py.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtri

from selreport.arrays import Array
from selreport.assessment.metrics import Groups, ratio_interval
from selreport.assessment.remedies import default_link, either, other_families, ridge, takes_joint
from selreport.data.ambiguity import in_formula
from selreport.data.columns import row_name
from selreport.families.distribution import weigh
from selreport.findings import Finding, counted, listed
from selreport.procedures.additive import FittedAdditive
from selreport.procedures.collinearity import predictor_inflation
from selreport.procedures.plausible import MISSED_ROWS, MOST_OUTSIDE
from selreport.procedures.posterior import MAX_CLUSTERED, clustered_columns, has_group_intercepts
from selreport.results.diagnostics import residuals
from selreport.results.diagnostics.basis_size import small_bases
from selreport.results.diagnostics.candidate import Diagnostics
from selreport.results.diagnostics.ranking import BINS, equal_bins
from selreport.results.diagnostics.rating_scale import rating_scale
from selreport.results.diagnostics.spread import changing_spread
from selreport.results.diagnostics.table_checks import (
    Tried,
    advice,
    independent_share,
    is_exact,
    sample_size,
)
from selreport.results.estimate import Estimate

ZEROS_SE = 2.25  # standard deviations by which the zeros must exceed their expected number
ZEROS_RATIO = 1.1  # of observed to expected zeros
ZEROS_SHARE = 0.01  # of the rows, that the excess must reach
ZEROS_LEAST = 3  # rows, likewise
INFLATION = 10.0  # the customary limit for a variance inflation factor
WEIGHT_SHIFT = 0.01  # of the mean, from the least weight to the greatest
COOK_OUTLIER = 0.5  # Cook's distance, for a row that is also an outlier
COOK = 3.0  # for any other row
OUTLIER_LEVEL = 0.02  # for all rows together
DISTANCE = 0.05  # Kolmogorov's, in a large sample
DISTANCE_NOISE = 1.15  # over the root of the sample size
CALIBRATION_LEVEL = 0.005
CALIBRATION_SHARE = 0.02  # squared bias, in units of the noise variance
TOTAL_RATIO = 1.05  # about an insurer's whole margin
TOTAL_LEVEL = 0.995  # of the interval that must leave out 1

_FOR_ZEROS = {
    "poisson": ["negbin", "zi_poisson", "hurdle_poisson"],
    "negbin": ["zi_negbin", "hurdle_negbin"],
    "negbin1": ["zi_negbin", "hurdle_negbin"],
    "tweedie": ["hurdle_gamma", "hurdle_lognormal"],
    "binomial": ["beta_binomial"],
    "beta_binomial": [],
}
_BIN_SIZE, _FEWEST_BINS = 10, 3  # of the calibration test; the size is in rows, events or groups
_PERCENT = 100.0
_ABSURD = 1000  # times the observed total, which takes a few wild rows
_FAR_MORE = f"over {_ABSURD:,} times the observed total"
_ABSORBED = 0.2  # df a row, beyond which shrunken effects reshape the residuals of a true model
_WIDEST = 1000  # columns, beyond which the cubic cost of collinearity would show
_MOST_ROWS = 50_000  # enough to measure Kolmogorov's distance to 0.005


def fit_findings(fit: Estimate, diagnostics: Diagnostics, tried: Tried) -> Iterator[Finding]:
    """Check one fit. The severities are those for a chosen candidate."""
    if not fit.penalised and (message := _collinearity(fit)):
        yield Finding("collinearity", "warning", fit.name, message)
    if message := _weighted_mean(fit):
        yield Finding("mean_depends_on_weight", "warning", fit.name, message)
    if message := _unmodelled_groups(fit):
        yield Finding("unmodelled_groups", "warning", fit.name, message)
    if message := _total_off(fit, tried):
        yield Finding("total_off", "serious", fit.name, message)
    pearson = diagnostics.dispersion
    if not fit.fitted.usable[0] or pearson is None or is_exact(fit.model, pearson):
        return
    yield from small_bases(fit)
    if fit.model.formula.penalised and fit.df > _ABSORBED * fit.nobs:
        return
    if message := _excess_zeros(fit, diagnostics.zeros, tried):
        yield Finding("excess_zeros", "warning", fit.name, message)
    yield from changing_spread(fit, tried)
    yield from rating_scale(fit, tried)
    if message := _beyond_100(fit, tried):
        yield Finding("beyond_100", "warning", fit.name, message)
    if message := _poor_residuals(fit, tried):
        yield Finding("poor_residuals", "warning", fit.name, message)
    # Shrinkage is miscalibration by design, and the checks below rest on a deviance.
    if fit.penalised or fit.diverging.any() or not fit.model.family.distribution.has_deviance:
        return
    if wordings := _influential_rows(fit, diagnostics, tried):
        yield Finding("influential_rows", "warning", fit.name, *wordings)
    has_random = any(penalty.random for penalty in fit.model.design.penalties)
    if not has_random and (message := _poor_calibration(fit, pearson)):
        yield Finding("poor_calibration", "warning", fit.name, message)


def _collinearity(fit: Estimate) -> str | None:
    formula = fit.model.formula
    if not formula.intercept or len(formula.terms) < 2 or fit.df > _WIDEST:
        return None
    inflation = predictor_inflation(fit.fitted.unpenalised.model)
    high = sorted((x for x in inflation if inflation[x] > INFLATION), key=lambda x: -inflation[x])
    if not high:
        return None
    return (
        f"The other predictors nearly determine {listed(high)} (variance inflation up to "
        f"{inflation[high[0]]:,.0f}). Predictions are sound, but those coefficients, and which of "
        "the terms gets chosen, are unstable."
    ) + either("drop or combine them", ridge(fit.model))


def _unmodelled_groups(fit: Estimate) -> str | None:
    groups, errors = fit.common_scale.sample.groups, "Standard errors are clustered."
    if not (isinstance(fit.fitted, FittedAdditive) and fit.cov_type == "CR2"):
        return None
    assert groups is not None
    if too_wide := clustered_columns(fit.fitted, groups) > MAX_CLUSTERED:
        errors = (
            f"It has over {MAX_CLUSTERED:,} columns to cluster, and so no standard errors. Those "
            "of kind='bayesian' hold if the model has all that a group's rows share."
        )
    if has_group_intercepts(fit.model.design, groups):
        return errors if too_wide else None
    remedy = "Add a random effect for the groups, as in (1 | g)."
    if fit.model.family.distribution.name == "multinomial":  # which takes no random effect
        remedy = "Write ns(x, 4) for a smooth."
    return (
        "Its penalties take the rows of a group as independent, so curves may be too rough. "
        f"{errors} Cross-validation is sound. {remedy}"
    )


def _weighted_mean(fit: Estimate) -> str | None:
    """Find a back-transformed mean, such as exp(mu + sigma² / 2w), that moves with the weight w."""
    model, weights = fit.model, fit.model.rows.weights
    if model.scale is None or not model.likelihood.has_mean or weights is None:
        return None
    light, heavy = (
        replace(fit.predictive, rows=replace(model.rows, weights=weight + 0 * weights)).mean[0]
        @ model.counts
        for weight in (weights.min(), weights.max())
    )
    if not (shift := abs(light / heavy - 1)) > WEIGHT_SHIFT:
        return None
    return (
        "Its mean is transformed back, and so depends on each row's variance weight: predictions "
        f"at the least weight and at the greatest differ by {shift:,.0%}. Totals predicted at "
        "other weights than the data's will be biased. Prefer a family that models the mean "
        "itself, as the gamma does."
    )


def gap_in_total(
    observed: Array, expected: Array, counts: Array, groups: Array | None
) -> str | None:
    """Word how far the expected total is from the observed one, if it is clearly off."""
    if counts @ expected > _ABSURD * (counts @ observed) > 0:
        return _FAR_MORE
    ratio, low, high = ratio_interval(
        observed, expected, counts, None if groups is None else Groups(groups), TOTAL_LEVEL
    )
    if not (ratio > 0 and abs(np.log(ratio)) > np.log(TOTAL_RATIO) and (low > 1 or high < 1)):
        return None
    return f"{abs(1 / ratio - 1):,.0%} {'more' if ratio < 1 else 'less'} than the observed total"


def _total_off(fit: Estimate, tried: Tried) -> str | None:
    """Set the fitted total against the observed one, which only a canonical link makes equal."""
    model, rows = fit.model, fit.model.rows
    if not (fit.fitted.usable[0] and model.likelihood.has_mean) or rows.observed.min() < 0:
        return None
    observed, expected = (weigh(x, rows.weights) for x in (rows.observed, fit.apparent.mean[0]))
    if not (gap := gap_in_total(observed, expected, model.counts, fit.common_scale.sample.groups)):
        return None
    distribution = model.family.distribution
    if distribution.likelihood.name in ("poisson", "binomial"):
        keeps_total = default_link(model)
    else:
        keeps_total = other_families(model, {"quasipoisson"} - tried.names)
    remedy = either(
        keeps_total and f"{keeps_total}, whose fit keeps the total", "look for a missing term"
    )
    if gap == _FAR_MORE:
        remedy = " Look for a mistyped predictor, or a code for a missing value."
    elif not model.formula.intercept:
        remedy = " Give it an intercept."
    elif model.scale is not None:
        remedy = (
            " Transforming the mean back relies on the shape of the residuals. Use a family that "
            "models the mean itself, such as the gamma."
        )
    elif distribution.name == "tweedie" and rows.offset is not None:
        remedy = (
            " An exposure in the offset lets the shortest exposures count too much. Model the "
            "rate, the response over the exposure, and give the exposure as var_weights."
        )
    return f"Its predictions add up to {gap}, on the very rows that it was fitted to.{remedy}"


def _excess_zeros(fit: Estimate, zeros: residuals.Zeros | None, tried: Tried) -> str | None:
    if zeros is None:
        return None
    least = max(
        ZEROS_SE * zeros.se, (ZEROS_RATIO - 1) * zeros.expected, ZEROS_SHARE * fit.nobs, ZEROS_LEAST
    )
    if not zeros.observed - zeros.expected > least:
        return None
    names = _FOR_ZEROS.get(fit.model.family.distribution.name, ["hurdle_negbin"])
    if fit.model.family.distribution.kind == "mixed" and fit.model.rows.y.max() <= 1:
        names = ["hurdle_beta"]
    remedy = advice(names, tried, "look for a term that tells the zeros apart")
    return (
        f"The response is zero in {counted(zeros.observed, 'row')}, where the fit expects "
        f"{zeros.expected:,.0f}.{remedy}"
    )


def _beyond_100(fit: Estimate, tried: Tried) -> str | None:
    """Find what may be a percentage, as it stops at 100 where the fit would have it go on."""
    model, y = fit.model, fit.model.rows.observed
    if not (y.min() >= 0 and 1 < y.max() <= _PERCENT and model.likelihood.has_mean):
        return None
    if model.likelihood.is_quasi or not fit.common_scale.described.is_column:
        return None
    rows, scale = residuals.some_rows(model.counts, _MOST_ROWS), model.scale
    low, high = model.likelihood.interval(*np.array([[_PERCENT / 2], [_PERCENT]]))
    rising = scale is None or scale.increasing
    beyond = np.exp(fit.predictive[rows].log_tail(high if rising else low, rising)[0])
    share = np.average(beyond, weights=model.counts[rows])
    if not (share > MOST_OUTSIDE and share * fit.nobs >= MISSED_ROWS):
        return None
    name = in_formula(fit.common_scale.response)
    plainly = "" if takes_joint(tried.procedure) else " of a plain formula"
    return (
        f"No response is above 100, but the fit puts {share:.0%} of its probability there. If "
        f"{name} is a percentage, write I({name} / 100) on the left{plainly} and give "
        "family='auto', which then tries the beta families and keeps predictions within the range."
    )


def _poor_residuals(fit: Estimate, tried: Tried) -> str | None:
    model = fit.model
    distribution = model.family.distribution
    if distribution.kind == "quasi" or (
        distribution.kind == "discrete" and not residuals.is_count(model)
    ):
        return None
    rows = residuals.some_rows(model.counts, _MOST_ROWS)
    distance = residuals.uniform_distance(fit.predictive[rows].tails(), model.counts[rows])
    groups = fit.common_scale.sample.groups
    size = fit.nobs if groups is None else groups.max() + 1
    if not distance > max(DISTANCE, DISTANCE_NOISE / np.sqrt(size)):
        return None
    remedy = advice(
        ["student_t"] * model.family.is_least_squares * (model.scale is None) + ["auto"],
        tried,
        "look at the quantile residuals",
    )
    spoilt = "The means may be sound, but likelihoods and prediction intervals are not."
    if model.likelihood.mean_needs_spread:
        spoilt = "Its means rest on that shape, as do its likelihoods and prediction intervals."
    return (
        f"The responses don't have the shape of {model.family.label}: the share of rows below "
        f"a fitted quantile is off by as much as {distance:.0%}. {spoilt}{remedy}"
    )


def _influential_rows(fit: Estimate, diagnostics: Diagnostics, tried: Tried) -> list[str]:
    """Word the finding, if there is one, with the rows' labels and with their positions."""
    model = fit.model
    distance, hat = diagnostics.cooks_distance.to_numpy(), diagnostics.leverage.to_numpy()
    deviance = fit.predictive.deviance()[0]
    dispersion = model.counts @ deviance / fit.df_resid
    if not model.family.distribution.pearson_scale:
        # Overdispersion alone would make every row look influential.
        dispersion = max(dispersion, 1.0)
        distance = distance / dispersion
    outlying = deviance / (dispersion * (1 - hat)) > ndtri(OUTLIER_LEVEL / (2 * fit.nobs)) ** 2
    found = np.flatnonzero(distance > np.where(outlying, COOK_OUTLIER, COOK))
    if not found.size:
        return []
    untried = model.family.is_least_squares and "student_t" not in tried.names
    untried = untried and model.scale is None and takes_joint(tried.procedure)
    robust = " With family='student_t' they would count for less." * untried
    found, sample = found[np.argsort(-distance[found], kind="stable")], fit.common_scale.sample
    return [
        "The coefficients lean heavily on "
        f"{listed((row_name(index, row) for row in sample.rows[found]), 5)} (Cook's distance up to "
        f"{diagnostics.cooks_distance.iloc[found].max():,.1f}). Check for an error in the data, "
        f"and whether the choice holds without such rows.{robust}"
        for index in (sample.full_index, None)
    ]


def _poor_calibration(fit: Estimate, pearson: float) -> str | None:
    """Test the sums of the scores in bins of the prediction, much as Hosmer and Lemeshow do.

    The fit's own residuals serve, as held-out ones are miscalibrated by mere overfitting.
    """
    model, predictive, groups = fit.model, fit.predictive, fit.common_scale.sample.groups
    size = sample_size(model, None)
    if size < _FEWEST_BINS * _BIN_SIZE or fit.df < 2:
        return None
    information = model.counts * predictive.information()[0]
    score = model.counts * predictive.score()[0]
    bins = equal_bins(predictive.linear[0], information, int(min(BINS, size // _BIN_SIZE)))
    dispersion = pearson
    if not model.family.distribution.pearson_scale:
        dispersion = max(pearson, 1.0) if residuals.is_count(model) else 1.0
    statistic = (np.bincount(bins, score) ** 2 / np.bincount(bins, information)).sum() / dispersion
    independent = statistic * independent_share(groups, fit.nobs)
    df = bins.max() + 1
    if not (chdtrc(df, independent) < CALIBRATION_LEVEL and statistic > CALIBRATION_SHARE * size):
        return None
    return (
        "The fitted means run too high over part of their range and too low over another. Look at "
        "the calibration table, and try a spline such as ns(x, 3), an interaction or another link."
    )
