"""One candidate, fitted to all rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.assessment.procedure import Procedure
from selreport.assessment.remarks import aliased_columns
from selreport.assessment.separation import diverging_columns
from selreport.assessment.workers import numerics
from selreport.document import View, Viewable
from selreport.errors import ArgumentError, FitError
from selreport.families import Nuisance
from selreport.inference.aliases import Aliases, aliases
from selreport.inference.covariance_df import covariance_df
from selreport.inference.new_rows import NewRows, frame_to_predict, rows_to_predict
from selreport.inference.to_statsmodels import glm_results
from selreport.inference.views import BRIEF, fit_view
from selreport.inference.wald import Coefficients, critical_value, mean_interval
from selreport.results import Results
from selreport.solver.problem import Status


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
        The maximum-likelihood dispersion, or 1.
    shape : float or None
        The negative binomial's alpha or the Tweedie power.
    """

    name: str
    formula: str
    llf: float
    aic: float
    bic: float
    dispersion: float
    shape: float | None
    procedure: Procedure  # the candidate as resampling repeats it, any search included
    seed: int

    @property
    def event(self) -> str | None:
        """For a binary response, the level whose probability is modelled."""
        return self.footing.event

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

    @cached_property
    def aliases(self) -> Aliases:
        """The relations among the columns, which a new row must keep to be predicted."""
        with numerics():
            return aliases(self.final, self.final.full)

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

        Raises
        ------
        DataError
            For a row with an unseen level, or one that a fit with aliased columns does not
            determine.
        """
        given = {"offset": offset, "exposure": exposure, "var_weights": var_weights}
        if (frame := frame_to_predict(data, given)) is None:
            return self.fittedvalues
        means = np.full(len(frame), np.nan)
        with numerics():
            rows = self._rows(frame, given)
            means[rows.complete] = self._mean(rows.eta(self.beta[None])[0], rows.weights)
        return pd.Series(means, frame.index, name=self.footing.response)

    def predict_interval(
        self,
        data: Any = None,
        alpha: float = 0.05,
        kind: str | None = None,
        *,
        offset: Any = None,
        exposure: Any = None,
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
        if self.penalised:
            raise ArgumentError(
                f"{self.name!r} is penalised, so it has no standard errors to make an interval "
                "from. Use predict, or compare the formula without a penalty."
            )
        if self.model.scale is not None:
            raise ArgumentError(
                f"The mean of {self.name!r} is back-transformed, so it has no Wald interval on the "
                "link's scale. Use a link instead, as family='gamma' does, or compare the "
                "transformed response alone for intervals on its own scale."
            )
        given, link = {"offset": offset, "exposure": exposure}, self.model.family.link
        frame = frame_to_predict(data, given)
        index = self.footing.sample.index if frame is None else frame.index
        values = np.full((3, len(index)), np.nan)
        with numerics():
            rows = self._rows(frame, given)
            eta = rows.eta(self.beta[None])[0]
            covariance, matrix = self.covariance(kind), rows.matrix()
            quantile = critical_value(alpha, covariance.df_of_eta(matrix))
            half = quantile * np.sqrt(covariance.of_eta(matrix))
            values[:, rows.complete] = link.inverse(eta), *mean_interval(link, eta, half)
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
        return glm_results(self)

    def require_mean(self) -> None:
        """Raise an error if the back-transformed response has no mean."""
        if not self.model.has_mean:
            raise ArgumentError(
                f"Under {self.formula!r}, {self.footing.response} has no mean to predict. Compare "
                "this candidate alone to predict its own left side."
            )

    def _view(self, full: bool) -> View:
        return fit_view(self, None if full else BRIEF)

    def _rows(self, frame: pd.DataFrame | None, given: dict[str, Any]) -> NewRows:
        rows = rows_to_predict(self.model, frame, given)
        if frame is not None:
            self.aliases.check(rows, frame.index)
        return rows

    def _mean(self, eta: Array, weights: Array | None) -> Array:
        self.require_mean()
        return self.model.mean(eta[None], self.nuisance, weights)[0]


def fit_of(results: Results, name: str) -> Fit:
    """Return a candidate's fit to all rows."""
    procedure, member = results.locate(name)
    return results.derive(("fit", name), lambda: _build(results, name, procedure, member))


def _build(results: Results, name: str, procedure: Procedure, member: int) -> Fit:
    position = results.position(name)
    row = results.table.iloc[position]
    if not results.fitted[position]:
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
