"""From a table to predictions and their intervals, for a live fit and a saved model alike."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from selreport import errors
from selreport.arrays import Array
from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError
from selreport.families.likelihood import Distributions
from selreport.formulas.design import Encoding
from selreport.procedures.aliases import Aliases
from selreport.procedures.covariance import Covariance
from selreport.procedures.equation import Equation
from selreport.procedures.new_rows import NewRows, encode
from selreport.procedures.unknown_rows import Averages, settle_unknown

_UNKNOWN = ("error", "nan", "average")


class RowsUsed(NamedTuple):
    """The rows that a model was fitted to, which are encoded already, and their labels."""

    rows: NewRows
    labels: pd.Index


@dataclass(frozen=True, eq=False)
class Predictor:
    """One fit, without its rows.

    Attributes
    ----------
    name, formula, response : str
    penalised : bool
        Whether it is on a penalty path.
    encoding : Encoding
    sources : mapping
        For "offset", "exposure" and "var_weights", where given: the column, or None for values.
    equation : Equation
    beta : (p,) array
    aliases, averages : callable
        Give the relations among aliased columns, and the means that `unknown="average"` uses. A
        live fit reads all of its rows for these, so they are found only when needed.
    """

    name: str
    formula: str
    response: str
    penalised: bool
    encoding: Encoding
    sources: Mapping[str, str | None]
    equation: Equation
    beta: Array
    aliases: Callable[[], Aliases]
    averages: Callable[[], Averages]

    def predict(
        self,
        data: pd.DataFrame | RowsUsed,
        given: Mapping[str, Any],
        part: str | None,
        unknown: str,
    ) -> pd.Series | pd.DataFrame:
        """Do the work of `Fit.predict`."""
        levels, index = self.equation.likelihood.levels, _index(data)
        if part is None and not levels:
            self.require_mean()
        values = np.full((len(levels) or 1, len(index)), np.nan)
        with numerics():
            for rows, _ in self._encoded(data, given, unknown, part):
                predictive = self.equation.predict(rows, self.beta[None])
                values[:, rows.complete] = predicted(predictive, part)[:, 0]
        return labelled(values, index, levels, part or self.response)

    def interval(
        self,
        data: pd.DataFrame | RowsUsed,
        given: Mapping[str, Any],
        alpha: float,
        covariance_of: Callable[[], Covariance],
        unknown: str,
    ) -> pd.DataFrame:
        """Do the work of `Fit.predict_interval`."""
        equation, index = self.equation, _index(data)
        if self.penalised:
            raise ArgumentError(
                f"{self.name!r} is penalised, so it has no standard errors to make an interval "
                "from. Use predict, or compare the formula without a penalty."
            )
        if equation.likelihood.scale is not None:
            raise ArgumentError(
                f"The mean of {self.name!r} is back-transformed, so it has no Wald interval on the "
                "link's scale. Use a link instead, as family='gamma' does, or Fit.effects, whose "
                "intervals allow for the way back."
            )
        self.require_mean()
        values = np.full((3, len(index)), np.nan)
        with numerics():
            for rows, determined in self._encoded(data, given, unknown):
                predictive = equation.predict(rows, self.beta[None])
                values[:1, rows.complete] = predictive.mean
                if determined:
                    covariance, matrix = covariance_of(), equation.slopes(rows, predictive)
                    quantile = critical_value(alpha, covariance.df_of_eta(matrix))
                    variance = covariance.of_eta(matrix) + equation.unseen_variance(rows.design)[0]
                    ends = predictive.mean_within(quantile * np.sqrt(variance))
                    values[1:, rows.complete] = np.vstack(ends)
        return pd.DataFrame(values.T, index, ["mean", "lower", "upper"])

    def require_mean(self) -> None:
        """Raise an error if the response is a category, or has no mean once back-transformed."""
        likelihood = self.equation.likelihood
        if likelihood.levels:
            raise ArgumentError(
                f"Under {likelihood.family.label}, {self.response} is a category and has no mean. "
                "Use predict() for the probability of each level."
            )
        if not likelihood.has_mean:
            raise ArgumentError(
                f"Under {self.formula!r}, {self.response} has no mean to predict. Compare this "
                "candidate alone to predict its own left side."
            )

    def _encoded(
        self,
        data: pd.DataFrame | RowsUsed,
        given: Mapping[str, Any],
        unknown: str,
        part: str | None = None,
    ) -> Iterator[tuple[NewRows, bool]]:
        """Yield the rows that get a prediction, and whether the fit determines them."""
        check_unknown(unknown)
        if isinstance(data, RowsUsed):
            yield data.rows, True
            return
        likelihood, checked = self.equation.likelihood, unknown == "error"
        aliases = self.aliases().for_part(self.equation, part, unknown)
        title = f"{self.formula!r} under {likelihood.family.label}"
        weighted = likelihood.mean_needs_spread
        rows = encode(self.encoding, self.sources, title, data, given, weighted, checked)
        yield from settle_unknown(rows, data.index, unknown, aliases, self.averages)


def check_unknown(unknown: object) -> None:
    """Refuse a value that `unknown=` does not take."""
    if not (isinstance(unknown, str) and unknown in _UNKNOWN):
        raise errors.unknown("value of unknown=", unknown, _UNKNOWN)


def _index(data: pd.DataFrame | RowsUsed) -> pd.Index:
    return data.labels if isinstance(data, RowsUsed) else data.index


def predicted(predictive: Distributions, part: str | None = None) -> Array:
    """Return the (1, R, m) means or values of a part, or the (levels, R, m) probabilities."""
    if part is None:
        return predictive.expected
    if predictive.likelihood.levels or not (parts := predictive.parts()):
        raise ArgumentError(f"{predictive.family.label} has no parts to predict. Leave part= out.")
    if not (isinstance(part, str) and part in parts):
        raise errors.unknown("part", part, parts)
    return parts[part][None]


def labelled(
    values: Array, index: pd.Index, levels: tuple[Any, ...], name: str
) -> pd.Series | pd.DataFrame:
    """Return (1, m) predictions as a Series, or (levels, m) probabilities as a DataFrame."""
    if levels:
        return pd.DataFrame(values.T, index, pd.Index(levels, name=name))
    return pd.Series(values[0], index, name=name)


def critical_value(alpha: float, df: Array) -> Array:
    """Return the half-width of a Wald interval, in standard errors."""
    if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise ArgumentError(f"alpha={alpha!r} can't be used. Give 0.05 for a 95% interval.")
    distinct, place = np.unique(df, return_inverse=True)  # the quantile of t is slow
    level = 1 - alpha / 2
    return np.where(np.isinf(distinct), ndtri(level), stdtrit(distinct, level))[place]
