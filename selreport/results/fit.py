"""One candidate, fitted to all rows."""

import os
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import pandas as pd

from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError
from selreport.procedures.covariance_df import covariance_df
from selreport.procedures.new_rows import frame_to_predict, rows_to_predict
from selreport.results.drop1 import drop1
from selreport.results.effects import Effects
from selreport.results.estimate import Estimate, estimate_of
from selreport.results.options import Data, PerRowValues
from selreport.results.predictor import RowsUsed
from selreport.results.results import Results
from selreport.results.to_statsmodels import glm_results
from selreport.results.viewable import Viewable
from selreport.results.wald import Coefficients


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Coefficients, Viewable):
    """One candidate fitted to all rows used. It reads like a statsmodels result.

    Get one from `Comparison.best` or `comparison[name]`. Its standard errors and p-values take the
    model as given: they don't allow for its having been chosen.

    Attributes
    ----------
    name : str
        The candidate's name in the table.
    formula, family : str
        For a search, the formula is the one that it found.
    nobs : int
        The number of rows used, each counted as often as any frequency weight says.
    df : float
        The effective degrees of freedom of the mean.
    llf, aic, bic : float
        The log-likelihood and the criteria, as in the comparison's table. They are on the scale
        of the response that all candidates share, so a transformed one includes its Jacobian.
    scale : float
        The dispersion behind model-based standard errors: Pearson's estimate, or 1.
    dispersion : float
        The maximum-likelihood dispersion, or 1. It is NaN where the dispersion has a formula.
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
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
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
        unknown: str = "error",
    ) -> pd.Series | pd.DataFrame:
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
            Under `hurdle_beta`, "one" is the chance of a 1 given that the response is not zero.
        unknown : {"error", "nan", "average"}
            What becomes of a row with an unseen level, or one that a fit with aliased columns
            does not determine. "average" puts what is unknown at its average over the training
            rows, on the link's scale. Unless it is "error", a row for which a term has no finite
            value, such as the log of a negative number, gets NaN.

        Returns
        -------
        Series or DataFrame
            On the index of `data`, with NaN for a row with a missing value. For categories, a
            column for each level, in order.

        Raises
        ------
        DataError
            By default, for a row that the fit does not determine.
        """
        given = {"offset": offset, "exposure": exposure, "var_weights": var_weights}
        return self._estimate.predictor.predict(self._rows(data, given), given, part, unknown)

    def predict_interval(
        self,
        data: Data | None = None,
        alpha: float = 0.05,
        kind: str | None = None,
        *,
        offset: PerRowValues | None = None,
        exposure: PerRowValues | None = None,
        unknown: str = "error",
    ) -> pd.DataFrame:
        """Return Wald intervals for the mean response, made on the scale of the link.

        They cover the mean, not a new observation, and take the model as given.

        Parameters
        ----------
        data, offset, exposure, unknown
            As in `predict`.
        alpha, kind
            As in `conf_int`.

        Returns
        -------
        DataFrame
            With the columns `mean`, `lower` and `upper`. The ends are NaN for a row whose linear
            predictor diverges, whose mean rests on a single one of the `groups`, or that is
            predicted at an average.

        Raises
        ------
        ArgumentError
            On a penalty path, or where the mean is transformed back, as a log-normal's is.
        """
        estimate, given = self._estimate, {"offset": offset, "exposure": exposure}
        covariance = partial(estimate.covariance, kind)
        return estimate.predictor.interval(
            self._rows(data, given), given, alpha, covariance, unknown
        )

    def effects(
        self, variable: str, by: str | None = None, alpha: float = 0.05, kind: str | None = None
    ) -> pd.DataFrame:
        """Return the mean response along one variable, with the others at typical values.

        Those are their medians or commonest levels, and 0 for a random effect. With an exposure,
        the mean is a rate: that at the median exposure, divided by it.

        Parameters
        ----------
        variable : str
            A column of the data, such as "x" for the term `ns(x, 3)`.
        by : str, optional
            A second variable. The curve is given at each of its levels, or for a number at its
            10th, 50th and 90th percentiles.
        alpha, kind
            As in `conf_int`.

        Returns
        -------
        DataFrame
            A row for each level, or for points across the range: the `value`, that of any `by`, and
            the `mean` with its interval from `lower` to `upper`. `rows` and any `exposure` say how
            much of the data lies nearest to that point. For categories, `mean` is the chance of
            each `level`. What the fit does not determine is NaN, as are a penalty path's intervals.
        """
        with numerics():
            return Effects(self._estimate).table(variable, by, alpha, kind)

    def drop1(self, kind: str | None = None) -> pd.DataFrame:
        """Test each term that no interaction contains, against the model without it.

        Parameters
        ----------
        kind : str, optional
            A covariance, as in `cov_params`, for Wald tests. By default the tests are those of
            `Comparison.anova`: "LR", "F" where the dispersion is estimated, and Wald's with groups.

        Returns
        -------
        DataFrame
            By term: `df`, `statistic`, `pvalue`, the `aic` without it, the name of the `test`,
            and for an F test `df_denom`. A smooth has Wood's test and a random effect a ratio of
            restricted likelihoods; in a model with either, the other terms have Wald tests.
        """
        with numerics():
            return drop1(self._estimate, kind)

    def covariance_df(self, simulations: int = 200) -> float:
        """Return the degrees of freedom of the whole procedure, any search included.

        It is the sum over rows of Cov(fitted canonical parameter, y) / dispersion, estimated by
        simulating responses from this fit and repeating the procedure on each.

        Parameters
        ----------
        simulations : int
            How many sets of responses to simulate; at least 10.
        """
        with numerics():
            estimate = self._estimate
            estimate.require_one_predictor("covariance_df", "Use df_tic in the table.")
            return covariance_df(
                estimate.procedure, estimate.predictive, simulations, estimate.seed
            )

    def save(self, path: str | os.PathLike[str], kind: str | None = None) -> None:
        """Write the model to a JSON file that holds no rows, for `load` in any later release.

        Parameters
        ----------
        path : str or path
            A failure leaves any earlier file there as it was.
        kind : str, optional
            The covariance to save, as in `cov_params`.
        """
        import_module("selreport.record.saved").save(self, path, kind)  # a later layer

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

    def _rows(self, data: Data | None, given: dict[str, Any]) -> pd.DataFrame | RowsUsed:
        if (frame := frame_to_predict(data, given)) is not None:
            return frame
        estimate = self._estimate
        return RowsUsed(
            rows_to_predict(estimate.model, None, given), estimate.common_scale.sample.index
        )


def fit_of(results: Results, name: str) -> Fit:
    """Return a candidate's fit to all rows."""
    estimate = estimate_of(results, name)
    return results.derive(("fit", name), lambda: _build(estimate, results.table.loc[name]))


def _build(estimate: Estimate, row: Any) -> Fit:
    fitted, family = estimate.fitted, estimate.model.family
    has_shape = "shape" in family.distribution.free or fitted.shape.item() != 0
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
