"""Tests of whole terms, each against the model without it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array, total
from selreport.errors import ArgumentError, FitError
from selreport.procedures.additive import FittedAdditive
from selreport.procedures.covariance import ClusteredCovariance
from selreport.procedures.criteria import aic
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.penalised_tests import clustered_smooth_test, smooth_test, variance_test
from selreport.procedures.term_tests import droppable_terms, fit_without, wald_test
from selreport.results.anova import nested_test
from selreport.results.estimate import Estimate

_COLUMNS = ("df", "statistic", "pvalue", "aic", "test", "df_denom")


def drop1(fit: Estimate, kind: str | None = None, refit: bool = True) -> pd.DataFrame:
    """Return `Fit.drop1`. Without `refit` it has only Wald's and Wood's tests, and no AIC."""
    if fit.penalised:
        raise ArgumentError(
            f"{fit.name!r} is on a penalty path, so its terms have no tests. Compare the formula "
            "without a penalty, or read which terms the path keeps."
        )
    if not fit.fitted.usable[0]:
        raise FitError(f"{fit.name!r} did not converge, so its terms can't be tested.")
    by_likelihood = refit and kind is None and fit.cov_type == "nonrobust"
    rows: dict[str, dict[str, Any]] = {}
    for label, (term, columns) in droppable_terms(fit.model).items():
        smaller = fit_without(fit.model, columns) if refit else None
        if term.penalised:
            row = {"df": fit.fitted.column_df()[0, columns].sum()}
            row |= _of_penalised(columns, smaller, fit)
        elif smaller is not None and by_likelihood:
            row = _by_likelihood(smaller, fit)
        else:
            row = _by_wald(columns, fit, kind)
        rows[label] = row | {"aic": np.nan if smaller is None else _aic(smaller)}
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), _COLUMNS)
    return table.astype({name: float for name in _COLUMNS if name != "test"})


def _by_likelihood(smaller: FittedRegression, fit: Estimate) -> dict[str, Any]:
    if not smaller.usable[0]:
        return {"df": fit.fitted.rank[0] - smaller.rank[0]}
    row = nested_test(replace(fit, fitted=smaller), fit, fit)
    return row | {"df_denom": fit.df_resid if row["test"] == "F" else np.nan}


def _of_penalised(
    columns: Array, smaller: FittedRegression | None, fit: Estimate
) -> dict[str, Any]:
    """Test a smooth by Wald's statistic, and a term that is wholly shrunk by its variances."""
    fitted, free = fit.fitted, columns[: len(fit.names)] & ~fit.aliased
    assert isinstance(fitted, FittedAdditive)
    if not free.any():
        if not (isinstance(smaller, FittedAdditive) and smaller.usable[0]):
            return {}
        statistic, pvalue = variance_test(fitted, smaller, columns)
        return {"statistic": statistic, "pvalue": pvalue, "test": "REML LR"}
    if (covariance := fit.covariance()).unknowable[np.flatnonzero(free)].any():
        return {}
    if isinstance(covariance, ClusteredCovariance):
        statistic, df, pvalue = clustered_smooth_test(fitted, columns, covariance)
        test = None if np.isnan(statistic) else "Wald F (CR2)"
        return {"statistic": statistic, "pvalue": pvalue, "test": test, "df_denom": df}
    denominator = covariance.df
    rank, statistic, pvalue = smooth_test(fitted, columns, fit.scale, denominator)
    if np.isinf(denominator):
        return {"statistic": statistic, "pvalue": pvalue, "test": "Wood"}
    return {
        "statistic": statistic / rank,
        "pvalue": pvalue,
        "test": "Wood F",
        "df_denom": denominator,
    }


def _by_wald(columns: Array, fit: Estimate, kind: str | None) -> dict[str, Any]:
    free = len(fit.names)
    df, statistic, denominator, pvalue = wald_test(
        columns[:free], fit.beta[:free], fit.covariance(kind), fit.aliases.relations, fit.diverging
    )
    by_f = not np.isinf(denominator)
    return {
        "df": df,
        "statistic": statistic,
        "pvalue": pvalue,
        "test": None if np.isnan(statistic) else f"Wald{' F' * by_f} ({kind or fit.cov_type})",
        "df_denom": denominator if by_f else np.nan,
    }


def _aic(fitted: FittedRegression) -> float:
    """Return the AIC that the comparison's table would give this fit."""
    model = fitted.model
    if model.likelihood.is_quasi or not fitted.has_likelihood[0]:
        return np.nan
    loglik = total(fitted.in_sample().log_density(), fitted.counts)
    return float(aic(loglik, fitted.charged_df + model.family.distribution.extra_parameters)[0])
