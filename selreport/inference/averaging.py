"""Model averaging: of predictions always, and of coefficients where they mean the same thing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax, stdtrit

from selreport.arrays import Array
from selreport.assessment.separation import diverging_columns
from selreport.assessment.workers import numerics
from selreport.document import Fact, View, Viewable
from selreport.errors import ArgumentError, FitError, unknown
from selreport.footing import Footing
from selreport.inference.codings import common_columns, common_terms
from selreport.inference.covariance import coefficient_maps, covariance
from selreport.inference.new_rows import (
    check_arguments,
    frame_to_predict,
    own_arguments,
    rows_to_predict,
)
from selreport.inference.settled import Settled, settled
from selreport.inference.stacking import stacking_weights
from selreport.inference.views import BRIEF, average_view, setting
from selreport.results import Results
from selreport.solver.glm import batch_size
from selreport.solver.matrix import pieces
from selreport.solver.problem import Status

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
    _footing: Footing
    _setting: tuple[Fact, ...]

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
            sums[terms] += self._weights[part.candidates] @ part.procedure.terms_used(part.fits)
        return pd.Series(sums.clip(max=1), labels, name="importance")

    def predict(
        self, data: Any = None, *, offset: Any = None, exposure: Any = None, var_weights: Any = None
    ) -> pd.Series:
        """Return the weighted average of the candidates' mean responses.

        Parameters
        ----------
        data, offset, exposure, var_weights
            As in `Fit.predict`.

        Returns
        -------
        Series
            On the index of `data`, with NaN for a row that lacks a value which any candidate with
            weight needs.
        """
        given = {"offset": offset, "exposure": exposure, "var_weights": var_weights}
        frame = frame_to_predict(data, given)
        check_arguments([part.model for part in self._parts], given)
        index = self._footing.sample.index if frame is None else frame.index
        means = np.zeros(len(index))
        with numerics():
            for part in self._parts:
                if (weighted := self._weights[part.candidates] > 0).any():
                    means += self._weighted_means(part[weighted], frame, given)
        return pd.Series(means, index, name=self._footing.response)

    def _view(self, full: bool) -> View:
        return average_view(self, self._setting, None if full else BRIEF)

    def _weighted_means(
        self, part: Settled, frame: pd.DataFrame | None, given: dict[str, Any]
    ) -> Array:
        model = part.model
        rows = rows_to_predict(model, frame, own_arguments(model, given))
        if frame is not None:
            part.check(rows, frame.index)
        means = np.where(rows.complete, 0, np.nan)
        for candidates, eta, nuisance in part.predictors(rows):
            mu = model.mean(eta, nuisance, rows.weights)
            means[rows.complete] += self._weights[candidates] @ mu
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
                variances, df = _variances(part, self._pearson[part.candidates], self._footing)
                widening = stdtrit(df, 0.975) / ndtri(0.975)
                variances = np.where(variances == 0, 0, variances * widening**2)
                # Two spellings of one column in one model: the later is aliased, and adds nothing.
                np.add.at(beta, np.ix_(part.candidates, columns), part.beta)
                np.add.at(variance, np.ix_(part.candidates, columns), variances)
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
        results.footing,
        tuple(setting(results)),
    )


def _criterion(results: Results, by: str) -> Array:
    table, mismatch = results.table, results.footing.mismatch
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


def _variances(part: Settled, pearson: Array, footing: Footing) -> tuple[Array, Array]:
    """Return each coefficient's variance and its degrees of freedom.

    The variance is 0 if the coefficient is absent or aliased, and NaN if it has none.
    """
    procedure, model, groups = part.procedure, part.model, footing.sample.groups
    variances, df = np.empty((2, *part.beta.shape))
    df[:] = footing.sample.n - part.fits.df[:, None]
    if procedure.alphas is not None:
        return np.where(part.beta == 0, 0, np.nan), df
    scale = np.ones(len(pearson))
    if model.family.distribution.pearson_scale:
        scale = np.maximum(pearson, 1e-200)  # an exact fit still has its columns
    diverging = np.zeros(variances.shape, dtype=bool)
    for i in np.flatnonzero(part.fits.status == Status.SEPARATED):
        diverging[i] = diverging_columns(procedure, part.fits[i : i + 1])
    if groups is None:
        problem = procedure.problem
        for piece in pieces(len(variances), batch_size(problem.matrix.n, problem.matrix.width)):
            fits = part.fits[piece]
            eta, maps = problem.eta(fits.theta), coefficient_maps(procedure, fits)
            information = model.family.information(eta, fits.shape, problem.weights)
            inverse = procedure.inverse_information(fits, model.counts[None], information)
            variances[piece] = np.einsum("bij,bij->bi", maps @ inverse, maps) * scale[piece, None]
    else:
        for i in range(len(variances)):
            own = covariance(procedure, part.fits[i : i + 1], "CR2", scale[i], groups, diverging[i])
            variances[i], df[i] = own.of_beta().diagonal(), own.df_of_beta
    procedure.release()
    return np.where(diverging, np.nan, variances), df
