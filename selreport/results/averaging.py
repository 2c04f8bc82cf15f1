"""Model averaging: of predictions always, and of coefficients where they mean the same thing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax, stdtrit

from selreport.arrays import Array
from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError, FitError, unknown
from selreport.families import Family
from selreport.families.hurdle import Hurdle
from selreport.families.zeros import WithZeros
from selreport.procedures.aliases import aliases
from selreport.procedures.common_scale import CommonScale
from selreport.procedures.covariance import variances
from selreport.procedures.new_rows import (
    NewRows,
    check_arguments,
    frame_to_predict,
    own_arguments,
    rows_to_predict,
)
from selreport.procedures.unknown_rows import averages, settle_unknown
from selreport.results.codings import common_columns, common_terms
from selreport.results.options import Data, PerRowValues
from selreport.results.predictor import check_unknown, labelled, predicted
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
        The criterion that the weights come from, or "stacking".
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
            sums[terms.at] += self._weights[part.candidates] @ terms.given(part.fitted.terms_used())
        return pd.Series(sums.clip(max=1), labels, name="importance")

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
        """Return the weighted average of the candidates' means, or of each category's chance.

        Parameters
        ----------
        data, offset, exposure, var_weights, unknown
            As in `Fit.predict`.
        part : str, optional
            As in `Fit.predict`, if the part means the same in all candidates with weight. The
            averaged parts need not multiply to the averaged mean.

        Returns
        -------
        Series or DataFrame
            On the index of `data`, with NaN for a row that lacks a value which any candidate with
            weight needs.
        """
        given = {"offset": offset, "exposure": exposure, "var_weights": var_weights}
        check_unknown(unknown)
        frame = frame_to_predict(data, given)
        check_arguments([part.model for part in self._parts], given)
        index = self._common_scale.sample.index if frame is None else frame.index
        levels = {part.model.likelihood.levels for part in self._parts}
        if len(levels) > 1:
            raise ArgumentError(
                "Some candidates predict categories and others a mean, so their predictions can't "
                "be averaged. Compare the ordinal and multinomial ones by themselves."
            )
        weighted = [each[self._weights[each.candidates] > 0] for each in self._parts]
        weighted = [each for each in weighted if len(each.candidates)]
        if part is not None:
            _check_part(part, [each.model.family for each in weighted])
        means = np.zeros((len(shared := levels.pop()) or 1, len(index)))
        with numerics():
            for each in weighted:
                own = own_arguments(each.model, given)
                rows = rows_to_predict(each.model, frame, own, checked=unknown == "error")
                for alike in each.by_aliases(unknown == "average" or part is not None):
                    pieces = [rows] if frame is None else _known(alike, rows, index, unknown, part)
                    means += self._weighted_sum(alike, pieces, part, means.shape)
        return labelled(means, index, shared, part or self._common_scale.response)

    def _weighted_sum(
        self, alike: Settled, pieces: Iterable[NewRows], part: str | None, shape: tuple[int, ...]
    ) -> Array:
        sums = np.full(shape, np.nan)
        for rows in pieces:
            sums[:, rows.complete] = sum(
                self._weights[candidates] @ predicted(predictive, part)
                for candidates, predictive in alike.predictions(rows)
            )
        return sums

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


def _known(
    alike: Settled, rows: NewRows, index: pd.Index, unknown: str, part: str | None
) -> Iterator[NewRows]:
    """Yield the rows that get a prediction from candidates with the same aliases."""
    first = alike.fitted[[0]]
    relations = aliases(first).for_part(first.equation, part, unknown)
    means = partial(averages, first, relations)
    return (some for some, _ in settle_unknown(rows, index, unknown, relations, means))


def _check_part(part: str, families: Sequence[Family]) -> None:
    """Refuse to average a part whose meaning differs among the families."""

    def meaning(family: Family) -> object:
        if isinstance(family.distribution, WithZeros) and part != "dispersion":
            return isinstance(family.distribution, Hurdle)  # any zero, or else an extra one
        return family.distribution.name, family.distribution.fixed_shape, family.log_response

    if len(distinct := {meaning(family): family for family in families}) > 1:
        first, second, *_ = distinct.values()
        raise ArgumentError(
            f"{first} and {second} don't share a part {part!r:.40} of one meaning, so it can't be "
            "averaged. Compare one family by itself, or predict the part from one candidate."
        )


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
