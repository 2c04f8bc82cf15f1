"""Model averaging: of predictions always, and of coefficients where they mean the same thing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax, stdtrit

from selreport.arrays import Array
from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError, FitError, unknown
from selreport.procedures.common_scale import CommonScale
from selreport.procedures.covariance import variances
from selreport.procedures.new_rows import (
    check_arguments,
    frame_to_predict,
    own_arguments,
    rows_to_predict,
)
from selreport.results.codings import common_columns, common_terms
from selreport.results.options import Data, PerRowValues
from selreport.results.predictor import labelled
from selreport.results.results import Results
from selreport.results.setting import Setting, setting_of
from selreport.results.settled import Settled, settled
from selreport.results.stacking import stacking_weights
from selreport.results.viewable import Viewable

WEIGHTINGS = ("aic", "aicc", "bic", "qaic", "qaicc", "stacking")


@dataclass(frozen=True, eq=False, repr=False)
class Average(Viewable):
    """A weighted average of the candidates. Get one from `Comparison.average`.

    The coefficients and their standard errors raise an error where the candidates differ in link,
    in the scale of the response or in the coding of a term. The rest always works.

    Attributes
    ----------
    by : str
        What the weights come from.
    """

    by: str
    _names: pd.Index
    _log_weights: Array  # up to a constant; a weight that underflows still counts conditionally
    _parts: tuple[Settled, ...]
    _pearson: Array
    _common_scale: CommonScale
    _setting: Setting

    @property
    def weights(self) -> pd.Series:
        """Each candidate's weight, which is 0 for one with no finite score. They sum to 1."""
        return pd.Series(self._weights, self._names.copy(), name="weight", copy=True)

    @property
    def params(self) -> pd.Series:
        """The full average of the coefficients, counting 0 where a candidate lacks a column."""
        return self._coefficients["params"].copy()

    @property
    def bse(self) -> pd.Series:
        """The unconditional standard errors of `params`.

        They are sqrt(sum of w ((se t / z)^2 + (b - average)^2)), MuMIn's adjusted standard
        errors, where t and z are the 97.5% points of Student's t on the candidate's residual
        degrees of freedom and of the normal. With groups, se is clustered and t is on the degrees
        of freedom of `Fit.wald_df`. They are NaN for a coefficient that has no standard error in
        a candidate with any weight.
        """
        return self._coefficients["bse"].copy()

    @property
    def conditional(self) -> pd.Series:
        """Each coefficient averaged over only the candidates that have it."""
        return self._coefficients["conditional"].copy()

    @property
    def conditional_bse(self) -> pd.Series:
        """The unconditional standard errors of `conditional`."""
        return self._coefficients["conditional_bse"].copy()

    @property
    def importance(self) -> pd.Series:
        """For each term, the total weight of the candidates that have it."""
        labels, positions = common_terms([part.model for part in self._parts])
        sums = np.zeros(len(labels))
        for part, terms in zip(self._parts, positions, strict=True):
            sums[terms] += self._weights[part.candidates] @ part.fitted.terms_used()
        return pd.Series(sums.clip(max=1), labels, name="importance")

    def predict(
        self,
        data: Data | None = None,
        *,
        offset: PerRowValues | None = None,
        exposure: PerRowValues | None = None,
        var_weights: PerRowValues | None = None,
    ) -> Any:
        """Return the weighted average of the candidates' means, or of each category's chance.

        Parameters
        ----------
        data, offset, exposure, var_weights
            As in `Fit.predict`.

        Returns
        -------
        Series or DataFrame
            On the index of `data`, with NaN for a row that lacks a value which any candidate with
            weight needs.
        """
        given = {"offset": offset, "exposure": exposure, "var_weights": var_weights}
        frame = frame_to_predict(data, given)
        check_arguments([part.model for part in self._parts], given)
        index = self._common_scale.sample.index if frame is None else frame.index
        levels = {part.model.likelihood.levels for part in self._parts}
        if len(levels) > 1:
            raise ArgumentError(
                "Some candidates predict categories and others a mean, so their predictions can't "
                "be averaged. Compare the ordinal and multinomial ones by themselves."
            )
        means = np.zeros((len(shared := levels.pop()) or 1, len(index)))
        with numerics():
            for part in self._parts:
                if (weighted := self._weights[part.candidates] > 0).any():
                    means += self._weighted_means(part[weighted], frame, given)
        return labelled(means, index, shared, self._common_scale.response)

    def _weighted_means(
        self, part: Settled, frame: pd.DataFrame | None, given: dict[str, Any]
    ) -> Array:
        model = part.model
        rows = rows_to_predict(model, frame, own_arguments(model, given))
        if frame is not None:
            part.check(rows, frame.index)
        means = np.tile(np.where(rows.complete, 0, np.nan), (len(model.likelihood.levels) or 1, 1))
        for candidates, predictive in part.predictions(rows):
            means[:, rows.complete] += self._weights[candidates] @ predictive.expected
        return means

    @cached_property
    def _weights(self) -> Array:
        return softmax(self._log_weights)

    @cached_property
    def _coefficients(self) -> pd.DataFrame:
        names, positions = common_columns([part.model for part in self._parts])
        beta, variance = np.zeros((2, len(self._names), len(names)))
        with numerics():
            for part, columns in zip(self._parts, positions, strict=True):
                # An exact fit still has its columns, which a variance of zero would deny.
                scale = np.maximum(self._pearson[part.candidates], 1e-200)
                scale = scale**part.model.family.distribution.pearson_scale
                own, df = variances(part.fitted, scale, self._common_scale.sample.groups)
                widening = stdtrit(df, 0.975) / ndtri(0.975)
                own = np.where(own == 0, 0, own * widening**2)
                # Two spellings of one column in one model: the later is aliased, and adds nothing.
                np.add.at(beta, np.ix_(part.candidates, columns), part.beta)
                np.add.at(variance, np.ix_(part.candidates, columns), own)
            log_weights = np.broadcast_to(self._log_weights[:, None], beta.shape)
            full = _pool(beta, variance, log_weights)
            conditional = _pool(beta, variance, np.where(variance != 0, log_weights, -np.inf))
        labels = ("params", "bse", "conditional", "conditional_bse")
        return pd.DataFrame(dict(zip(labels, (*full, *conditional), strict=True)), names)


def average(results: Results, by: str = "aicc") -> Average:
    """Average the candidates with the weights of a criterion, or by stacking."""
    if not (isinstance(by, str) and by in WEIGHTINGS):
        raise unknown("kind of weight", by, WEIGHTINGS)
    return results.derive(("average", by), lambda: _average(results, by))


def _average(results: Results, by: str) -> Average:
    if by == "stacking":
        log_weights = np.log(stacking_weights(results))
        eligible = ~np.isnan(log_weights)
    else:
        log_weights = -_criterion(results, by) / 2
        eligible = np.isfinite(log_weights)
    parts = (part[eligible[part.candidates]] for part in settled(results))
    return Average(
        by,
        results.table.index,
        np.where(eligible, log_weights, -np.inf),
        tuple(part for part in parts if len(part.candidates)),
        results.pearson,
        results.common_scale,
        setting_of(results),
    )


def _criterion(results: Results, by: str) -> Array:
    table, mismatch = results.table, results.common_scale.mismatch
    usable = [
        name
        for name in WEIGHTINGS[:-1]
        if f"weight_{name}" in table and (table[f"weight_{name}"] > 0).any()
    ]
    if by in usable:
        return np.asarray(table[by], dtype=float)
    remedy = f"Use by={' or '.join(map(repr, [*usable, 'stacking']))}."
    if mismatch and not by.startswith("q"):
        raise ArgumentError(f"{by!r} can't weigh these candidates, as {mismatch}. {remedy}")
    raise FitError(f"No candidate has a finite {by!r}, so it gives no weights. {remedy}")


def _pool(beta: Array, variance: Array, log_weights: Array) -> tuple[Array, Array]:
    """Average (candidates, columns) estimates, with Burnham and Anderson's revised variance."""
    weights = softmax(log_weights, axis=0)
    mean = (weights * beta).sum(axis=0)
    spread = np.where(weights == 0, 0, weights * (variance + (beta - mean) ** 2))
    return mean, np.sqrt(spread.sum(axis=0))
