"""A fit's coefficients, with their standard errors, Wald tests and intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from selreport.arrays import Array
from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError, unknown
from selreport.procedures.covariance import KINDS
from selreport.results.estimate import Estimate
from selreport.results.predictor import critical_value


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients:
    """The part of a `Fit` that is about its coefficients. `Fit` describes the attributes."""

    family: str
    nobs: int
    df: float
    scale: float
    _estimate: Estimate

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom."""
        return self.nobs - self.df

    @property
    def params(self) -> pd.Series:
        """The coefficients; NaN for a column that the others determine.

        A smooth has only its linear part here, and a random effect is in `random_effects`.
        """
        aliased = self._estimate.aliased
        return self._series(np.where(aliased, np.nan, self._estimate.beta[: len(aliased)]))

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind all tests and intervals.

        It is "CR2", a cluster sandwich, where `compare` was given `groups`. Otherwise it is
        "bayesian" with smooths or random effects, and else "nonrobust".
        """
        return self._estimate.cov_type

    @property
    def bse(self) -> pd.Series:
        """The standard errors, from the covariance that `cov_type` names.

        They are NaN on a penalty path, and for a coefficient that is aliased, diverges, or rests on
        a single group.
        """
        return self._series(self._standard_errors(None))

    @property
    def tvalues(self) -> pd.Series:
        """The coefficients over their standard errors."""
        return self.params / self.bse

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's t: under CR2 or an estimated dispersion."""
        return self.cov_type == "CR2" or self._estimate.model.family.distribution.pearson_scale

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-values of Wald tests."""
        return self.wald_pvalues()

    def wald_pvalues(self, kind: str | None = None) -> pd.Series:
        """Return the two-sided p-values of Wald tests.

        Parameters
        ----------
        kind : str, optional
            The covariance, as in `cov_params`.

        Returns
        -------
        Series
        """
        tail = -np.abs((self.params / self._standard_errors(kind)).to_numpy())
        df = self.wald_df(kind).to_numpy()
        return self._series(2 * np.where(np.isinf(df), ndtr(tail), stdtr(df, tail)))

    def wald_df(self, kind: str | None = None) -> pd.Series:
        """Return the degrees of freedom of each coefficient's test and interval.

        Parameters
        ----------
        kind : str, optional
            The covariance, as in `cov_params`.

        Returns
        -------
        Series
            Satterthwaite's under "CR2". Otherwise `df_resid` where the dispersion is estimated,
            and infinity, for the normal distribution, where it is not.
        """
        if self._has_no_covariance(kind):
            return self._series(np.full(len(self._estimate.beta), np.nan))
        with numerics():
            return self._series(
                np.where(
                    self._estimate.aliased,
                    np.nan,
                    self._estimate.covariance(kind).df_of_beta[: len(self._estimate.names)],
                )
            )

    def conf_int(self, alpha: float = 0.05, kind: str | None = None) -> pd.DataFrame:
        """Return Wald intervals.

        Parameters
        ----------
        alpha : float
            One minus the coverage.
        kind : str, optional
            The covariance, as in `cov_params`.

        Returns
        -------
        DataFrame
            With the lower ends in column 0 and the upper in column 1.
        """
        half = critical_value(alpha, self.wald_df(kind).to_numpy()) * self._standard_errors(kind)
        return pd.DataFrame({0: self.params - half, 1: self.params + half})

    def cov_params(self, kind: str | None = None) -> pd.DataFrame:
        """Return the covariance of the coefficients.

        Parameters
        ----------
        kind : {"nonrobust", "HC0", "HC1", "HC3", "cluster", "CR2"}, optional
            "nonrobust" is model-based, and the next four are sandwiches as in R's `vcovHC` and
            `vcovCL`. "cluster" and its small-sample correction "CR2" use the `groups` given to
            `compare`. By default, `cov_type`. Smooths and random effects allow only the last two.

        Returns
        -------
        DataFrame
        """
        names = list(self._estimate.names)
        return pd.DataFrame(self._matrix(kind), names, names, copy=True)

    def exp_params(self, alpha: float = 0.05, kind: str | None = None) -> pd.DataFrame:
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
        if self._estimate.ratio_name is None:
            raise ArgumentError(
                f"Under {self.family}, exponentiated coefficients mean nothing. They are ratios "
                "only for a log or logit link; use params."
            )
        interval = self.conf_int(alpha, kind)
        with np.errstate(over="ignore"):
            return pd.DataFrame(
                {"ratio": self.params, "lower": interval[0], "upper": interval[1]}
            ).apply(np.exp)

    def _has_no_covariance(self, kind: str | None) -> bool:
        """Say whether this fit is on a penalty path, where a misspelt kind is still refused."""
        if self._estimate.penalised and kind is not None and str(kind) not in KINDS:
            raise unknown("kind of covariance", kind, KINDS)
        return self._estimate.penalised

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, list(self._estimate.names), dtype=float)

    def _standard_errors(self, kind: str | None) -> Array:
        return np.sqrt(self._matrix(kind).diagonal())

    def _matrix(self, kind: str | None) -> Array:
        return self._own_matrix if kind is None else self._new_matrix(kind)

    @cached_property
    def _own_matrix(self) -> Array:
        return self._new_matrix(None)

    def _new_matrix(self, kind: str | None) -> Array:
        if self._has_no_covariance(kind):
            return np.broadcast_to(np.nan, (len(self._estimate.beta),) * 2)
        with numerics():
            values = self._estimate.covariance(kind).of_beta(len(self._estimate.names))
        values[self._estimate.aliased] = values[:, self._estimate.aliased] = np.nan
        return values
