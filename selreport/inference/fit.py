"""One candidate, fitted to all rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from selreport.arrays import Array
from selreport.assessment.procedure import Procedure
from selreport.assessment.remarks import aliased_columns
from selreport.assessment.separation import diverging_columns
from selreport.assessment.workers import numerics
from selreport.columns import as_frame
from selreport.document import View, Viewable
from selreport.errors import ArgumentError, FitError
from selreport.families import Nuisance
from selreport.footing import Footing
from selreport.inference.covariance import covariance
from selreport.inference.covariance_df import covariance_df
from selreport.inference.new_rows import new_rows
from selreport.inference.to_statsmodels import glm_results
from selreport.inference.views import BRIEF, fit_view
from selreport.model import Model
from selreport.results import Results
from selreport.solver.problem import Status


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Viewable):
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
        The dispersion behind the standard errors: Pearson's estimate, or 1.
    dispersion : float
        The maximum-likelihood dispersion, or 1.
    shape : float or None
        The negative binomial's alpha or the Tweedie power.
    """

    name: str
    formula: str
    family: str
    nobs: int
    df: float
    llf: float
    aic: float
    bic: float
    scale: float
    dispersion: float
    shape: float | None
    footing: Footing
    procedure: Procedure  # the candidate as resampling repeats it, any search included
    final: Procedure  # the model that it settled on
    beta: Array  # zero where aliased
    aliased: Array
    diverging: Array
    seed: int

    @property
    def model(self) -> Model:
        """The formula and family on the shared rows."""
        return self.final.model

    @property
    def penalised(self) -> bool:
        """Whether the coefficients are shrunk, and so have no standard errors."""
        return self.final.alphas is not None

    @property
    def event(self) -> str | None:
        """For a binary response, the level whose probability is modelled."""
        return self.footing.event

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom."""
        return self.nobs - self.df

    @property
    def params(self) -> pd.Series:
        """The coefficients; NaN for a column that the others determine."""
        return self._series(np.where(self.aliased, np.nan, self.beta))

    @property
    def bse(self) -> pd.Series:
        """The standard errors; NaN for aliased, diverging and penalised coefficients."""
        return self._series(np.sqrt(self._covariance.diagonal()))

    @property
    def tvalues(self) -> pd.Series:
        """The coefficients over their standard errors."""
        return self.params / self.bse

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's t, as they do with an estimated dispersion."""
        return self.model.family.distribution.pearson_scale

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-values of Wald tests."""
        return self.wald_pvalues()

    def wald_pvalues(self, kind: str = "nonrobust") -> pd.Series:
        """Return the two-sided p-values of Wald tests.

        Parameters
        ----------
        kind : str
            The covariance, as in `cov_params`.

        Returns
        -------
        Series
        """
        tail = -np.abs((self.params / np.sqrt(np.diag(self.cov_params(kind)))).to_numpy())
        return self._series(2 * (stdtr(self.df_resid, tail) if self.use_t else ndtr(tail)))

    def conf_int(self, alpha: float = 0.05, kind: str = "nonrobust") -> pd.DataFrame:
        """Return Wald intervals.

        Parameters
        ----------
        alpha : float
            One minus the coverage.
        kind : str
            The covariance, as in `cov_params`.

        Returns
        -------
        DataFrame
            With the lower ends in column 0 and the upper in column 1.
        """
        if not 0 < alpha < 1:
            raise ArgumentError(f"alpha={alpha!r} can't be used. Give 0.05 for a 95% interval.")
        quantile = stdtrit(self.df_resid, 1 - alpha / 2) if self.use_t else ndtri(1 - alpha / 2)
        half = quantile * np.sqrt(np.diag(self.cov_params(kind)))
        return pd.DataFrame({0: self.params - half, 1: self.params + half})

    def cov_params(self, kind: str = "nonrobust") -> pd.DataFrame:
        """Return the covariance of the coefficients.

        Parameters
        ----------
        kind : {"nonrobust", "HC0", "HC1", "HC3", "cluster"}
            From the expected information, or a sandwich as R's `vcovHC` and `vcovCL` give it.
            "cluster" uses the `groups` given to `compare`.

        Returns
        -------
        DataFrame
        """
        names = list(self.model.design.names)
        values = self._covariance if kind == "nonrobust" else self._covariance_of(kind)
        return pd.DataFrame(values, names, names, copy=True)

    def exp_params(self, alpha: float = 0.05, kind: str = "nonrobust") -> pd.DataFrame:
        """Return the exponentiated coefficients, which are ratios, with their intervals.

        Parameters
        ----------
        alpha, kind
            As in `conf_int`.

        Returns
        -------
        DataFrame
            With the columns `ratio`, `lower` and `upper`.
        """
        if self.ratio_name is None:
            raise ArgumentError(
                f"Under {self.family}, exponentiated coefficients mean nothing. They are ratios "
                "only for a log or logit link; use params."
            )
        interval = self.conf_int(alpha, kind)
        with np.errstate(over="ignore"):
            return pd.DataFrame(
                {"ratio": self.params, "lower": interval[0], "upper": interval[1]}
            ).apply(np.exp)

    @property
    def ratio_name(self) -> str | None:
        """What an exponentiated coefficient is, if it is anything."""
        family = self.model.family
        link = "log" if family.log_response else family.link.name
        return {"log": "mean ratio", "logit": "odds ratio"}.get(link)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means of the rows used, on the comparison's scale."""
        with numerics():
            means = self._mean(self.eta, self.model.rows.weights)
        return pd.Series(means, self.footing.sample.index, name=self.footing.response, copy=True)

    @cached_property
    def eta(self) -> Array:
        """The linear predictor of the rows used, with the offset."""
        with numerics():
            eta = self.final.problem.eta(self.final.full.theta)[0]
        eta.flags.writeable = False
        return eta

    @property
    def nuisance(self) -> Nuisance:
        """The maximum-likelihood dispersion and shape."""
        return Nuisance(self.dispersion, self.shape or 0.0)

    def predict(
        self, data: Any = None, *, offset: Any = None, exposure: Any = None, var_weights: Any = None
    ) -> pd.Series:
        """Return the mean response, on the comparison's scale.

        Parameters
        ----------
        data : DataFrame, optional
            By default, the rows used. It needs the model's predictors, and any columns that were
            named as the offset and the exposure.
        offset, exposure : number, column name, Series or array, optional
            In place of those columns; `exposure=1` gives rates.
        var_weights : number, column name, Series or array, optional
            Matters only to a back-transformed mean, which depends on the variance.

        Returns
        -------
        Series
            On the index of `data`, with NaN for a row with a missing value.
        """
        given = {"offset": offset, "exposure": exposure, "var_weights": var_weights}
        if data is None:
            if any(value is not None for value in given.values()):
                raise ArgumentError(
                    "To predict with another offset or exposure, give the data too."
                )
            return self.fittedvalues
        frame, scale = as_frame(data), self.model.scale
        means = np.full(len(frame), np.nan)
        with numerics():
            rows = new_rows(self.model, frame, given, scale is not None and not scale.is_affine)
            means[rows.complete] = self._mean(rows.eta(self.beta[None])[0], rows.weights)
        return pd.Series(means, frame.index, name=self.footing.response)

    def covariance_df(self, simulations: int = 200) -> float:
        """Return the degrees of freedom of the whole procedure, any search included.

        It is the sum over rows of Cov(fitted canonical parameter, y) / dispersion, estimated by
        simulating responses from this fit and repeating the procedure on each.

        Parameters
        ----------
        simulations : int
        """
        with numerics():
            return covariance_df(self.procedure, self.eta, self.nuisance, simulations, self.seed)

    def to_statsmodels(self) -> Any:
        """Return the same fit as a statsmodels `GLMResults`, on the design matrix.

        Its coefficients and standard errors are these. Its `llf` and `aic` follow statsmodels'
        conventions, so they can't be compared across families.
        """
        if self.penalised:
            raise ArgumentError(
                "A penalised fit is not a statsmodels GLM result. Use params and predict."
            )
        unscaled = self.cov_params() / self.scale
        index = self.footing.sample.index
        return glm_results(self.model, index, self.params, unscaled, self.scale, self.shape or 0.0)

    def require_mean(self) -> None:
        """Raise an error if the back-transformed response has no mean."""
        if not self.model.has_mean:
            raise ArgumentError(
                f"Under {self.formula!r}, {self.footing.response} has no mean to predict. Compare "
                "this candidate alone to predict its own left side."
            )

    def _view(self, full: bool) -> View:
        return fit_view(self, None if full else BRIEF)

    def _mean(self, eta: Array, weights: Array | None) -> Array:
        self.require_mean()
        return self.model.mean(eta[None], self.nuisance, weights)[0]

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, list(self.model.design.names), dtype=float)

    @cached_property
    def _covariance(self) -> Array:
        return self._covariance_of("nonrobust")

    def _covariance_of(self, kind: str) -> Array:
        if self.penalised:
            return np.broadcast_to(np.nan, (len(self.beta),) * 2)
        with numerics():
            values = covariance(self.final, kind, self.scale, self.footing.sample.groups)
        none = self.aliased | self.diverging
        values[none] = values[:, none] = np.nan
        return values


def fit_of(results: Results, name: str) -> Fit:
    """Return a candidate's fit to all rows."""
    procedure, member = results.locate(name)
    return results.derive(("fit", name), lambda: _build(results, name, procedure, member))


def _build(results: Results, name: str, procedure: Procedure, member: int) -> Fit:
    position = results.position(name)
    row = results.table.iloc[position]
    if np.isnan(row["train_err"]):
        cause = next(
            f.message for f in results.findings if (f.code, f.candidate) == ("failed", name)
        )
        raise FitError(f"{name}: {cause}")
    final = procedure.final(member)
    full, distribution = final.full, final.model.family.distribution
    none = np.zeros(final.model.design.shape[1], dtype=bool)
    separated = full.status[0] == Status.SEPARATED
    return Fit(
        name=name,
        formula=row["formula"],
        family=row["family"],
        nobs=int(row["n"]),
        df=float(row["df"]),
        llf=float(row["loglik"]),
        aic=float(row["aic"]),
        bic=float(row["bic"]),
        scale=float(results.pearson[position]) if distribution.pearson_scale else 1.0,
        dispersion=float(full.dispersion[0, 0]),
        shape=float(full.shape[0, 0]) if distribution.shape_name else None,
        footing=results.footing,
        procedure=procedure.only(member),
        final=final,
        beta=final.coefficients(full)[0],
        aliased=aliased_columns(final, 0) if final.alphas is None else none,
        diverging=diverging_columns(final, full) if separated and final.alphas is None else none,
        seed=results.seed,
    )
