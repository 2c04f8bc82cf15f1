"""One candidate, fitted to all rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError
from selreport.procedures.covariance_df import covariance_df
from selreport.procedures.new_rows import frame_to_predict
from selreport.results.estimate import Estimate, estimate_of
from selreport.results.options import Data, PerRowValues
from selreport.results.predictions import labelled, predicted
from selreport.results.results import Results
from selreport.results.to_statsmodels import glm_results
from selreport.results.viewable import Viewable
from selreport.results.wald import Coefficients, critical_value


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Coefficients, Viewable):
    """One candidate fitted to all rows used. It reads like a statsmodels result.

    Get one from `Comparison.best` or `comparison[name]`. Its standard errors and p-values take the
    model as given: they don't allow for its having been chosen.

    Attributes
    ----------
    name : str
    formula, family : str
        For a search, the formula is the one that it found.
    nobs : int
    df : float
        The effective degrees of freedom of the mean.
    llf, aic, bic : float
        As in the comparison's table, on its scale.
    scale : float
        The dispersion behind model-based standard errors: Pearson's estimate, or 1.
    dispersion : float
        The maximum-likelihood dispersion, or 1. It is NaN where it has terms.
    shape : float or None
        The negative binomial's alpha, the Tweedie power, or the degrees of freedom of Student's t.
    """

    name: str
    formula: str
    llf: float
    aic: float
    bic: float
    dispersion: float
    shape: float | None

    @property
    def event(self) -> str | None:
        """For a binary response, the level whose probability is modelled."""
        return self._estimate.common_scale.event

    @property
    def term_df(self) -> pd.Series:
        """The effective degrees of freedom of the intercept and each term, which add up to `df`."""
        return self._estimate.term_df()

    @property
    def random_effects(self) -> pd.DataFrame:
        """By term and level: the `effect`, its `se`, and the term's standard deviation `sd`."""
        return self._estimate.random_effects()

    @property
    def fittedvalues(self) -> Any:
        """What `predict` gives for the rows used: a Series, or for categories a DataFrame."""
        return self.predict()

    def predict(
        self,
        data: Data | None = None,
        *,
        offset: PerRowValues | None = None,
        exposure: PerRowValues | None = None,
        var_weights: PerRowValues | None = None,
        part: str | None = None,
    ) -> Any:
        """Return the mean response, on the comparison's scale, or the chance of each category.

        Parameters
        ----------
        data : DataFrame, optional
            By default, the rows used. It needs the model's predictors, and any columns that were
            named as the offset and the exposure.
        offset, exposure : number, column name, Series or array, optional
            In place of those columns; `exposure=1` gives rates.
        var_weights : number, column name, Series or array, optional
            Matters only to a back-transformed mean, which depends on the variance.
        part : str, optional
            One part of a family that has several, in place of the overall mean: "zero" for the
            chance of a zero (under zero inflation, of an extra zero), "count" for the mean of the
            count before any truncation, "amount" for that of a positive amount, or "dispersion".

        Returns
        -------
        Series or DataFrame
            On the index of `data`, with NaN for a row with a missing value. For categories, a
            column for each level, in order.

        Raises
        ------
        DataError
            For a row with an unseen level, or one that a fit with aliased columns does not
            determine.
        """
        given = {"offset": offset, "exposure": exposure, "var_weights": var_weights}
        estimate, frame = self._estimate, frame_to_predict(data, given)
        common, levels = estimate.common_scale, estimate.model.likelihood.levels
        if part is None and not levels:
            estimate.require_mean()
        index = common.sample.index if frame is None else frame.index
        values = np.full((len(levels) or 1, len(index)), np.nan)
        with numerics():
            if frame is None:
                values[:] = predicted(estimate.predictive, part)[:, 0]
            else:
                rows = estimate.rows(frame, given)
                predictive = estimate.fitted.predict_new(rows, estimate.beta[None])
                values[:, rows.complete] = predicted(predictive, part)[:, 0]
        return labelled(values, index, levels, part or common.response)

    def predict_interval(
        self,
        data: Data | None = None,
        alpha: float = 0.05,
        kind: str | None = None,
        *,
        offset: PerRowValues | None = None,
        exposure: PerRowValues | None = None,
    ) -> pd.DataFrame:
        """Return Wald intervals for the mean response, made on the scale of the link.

        They cover the mean, not a new observation, and take the model as given.

        Parameters
        ----------
        data, offset, exposure
            As in `predict`.
        alpha, kind
            As in `conf_int`.

        Returns
        -------
        DataFrame
            With the columns `mean`, `lower` and `upper`. The ends are NaN for a row that uses a
            diverging coefficient, or whose mean rests on a single one of the `groups`.
        """
        if self._estimate.penalised:
            raise ArgumentError(
                f"{self.name!r} is penalised, so it has no standard errors to make an interval "
                "from. Use predict, or compare the formula without a penalty."
            )
        if self._estimate.model.scale is not None:
            raise ArgumentError(
                f"The mean of {self.name!r} is back-transformed, so it has no Wald interval on the "
                "link's scale. Use a link instead, as family='gamma' does, or compare the "
                "transformed response alone for intervals on its own scale."
            )
        estimate, given = self._estimate, {"offset": offset, "exposure": exposure}
        estimate.require_mean()
        frame = frame_to_predict(data, given)
        index = self._estimate.common_scale.sample.index if frame is None else frame.index
        values = np.full((3, len(index)), np.nan)
        with numerics():
            rows = estimate.rows(frame, given)
            predictive = estimate.fitted.predict_new(rows, estimate.beta[None])
            covariance, matrix = estimate.covariance(kind), estimate.fitted.slopes(rows, predictive)
            quantile = critical_value(alpha, covariance.df_of_eta(matrix))
            unseen = estimate.fitted.unseen_variance(rows.design)[0]
            half = quantile * np.sqrt(covariance.of_eta(matrix) + unseen)
            values[:, rows.complete] = np.vstack([predictive.mean, *predictive.mean_within(half)])
        return pd.DataFrame(values.T, index, ["mean", "lower", "upper"])

    def covariance_df(self, simulations: int = 200) -> float:
        """Return the degrees of freedom of the whole procedure, any search included.

        It is the sum over rows of Cov(fitted canonical parameter, y) / dispersion, estimated by
        simulating responses from this fit and repeating the procedure on each.

        Parameters
        ----------
        simulations : int
        """
        with numerics():
            estimate = self._estimate
            estimate.require_one_predictor("covariance_df", "Use df_tic in the table.")
            return covariance_df(
                estimate.procedure, estimate.predictive, simulations, estimate.seed
            )

    def to_statsmodels(self) -> Any:
        """Return the same fit as a statsmodels `GLMResults`, on the design matrix.

        Its coefficients and standard errors are these. Its `llf` and `aic` follow statsmodels'
        conventions, so they can't be compared across families.
        """
        if self._estimate.penalised:
            raise ArgumentError(
                "A penalised fit is not a statsmodels GLM result. Use params and predict."
            )
        if self._estimate.model.formula.penalised:
            raise ArgumentError(
                "statsmodels' GLM has no smooths or random effects. Use this fit's own methods, or "
                "compare ns(x, 4) and factor(g) in their place."
            )
        self._estimate.require_one_predictor("A statsmodels GLM", "Use params and predict.")
        return glm_results(self._estimate, self)


def fit_of(results: Results, name: str) -> Fit:
    """Return a candidate's fit to all rows."""
    estimate = estimate_of(results, name)
    return results.derive(("fit", name), lambda: _build(estimate, results.table.loc[name]))


def _build(estimate: Estimate, row: Any) -> Fit:
    fitted, family = estimate.fitted, estimate.model.family
    has_shape = fitted.shape.item() != 0 if family.is_joint else family.distribution.shape_name
    return Fit(
        name=estimate.name,
        formula=row["formula"],
        family=row["family"],
        nobs=estimate.nobs,
        df=float(row["df"]),
        llf=float(row["loglik"]),
        aic=float(row["aic"]),
        bic=float(row["bic"]),
        scale=estimate.scale,
        dispersion=fitted.dispersion.item(),
        shape=fitted.shape.item() if has_shape else None,
        _estimate=estimate,
    )
