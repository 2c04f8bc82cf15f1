"""The default rule's score: the held-out loss with no row counting too much, plus a small charge.

Everything here is in units of chi-square, the scale of AIC, where a useless parameter gains 1 on
the training rows and loses 1 on others. docs/evidence.md shows what the constants achieve.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from selreport.arrays import ALL, Array, Rows, total
from selreport.assessment.extrapolation import Forms
from selreport.assessment.losses import Loss
from selreport.families.support import fractional
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.model import Model

CAP = 6.0  # the most that leaving a row out may add to its loss
PER_PARAMETER = 0.5
FOR_ANY_PREDICTOR = 2.0  # as the best of many useless terms otherwise beats the empty model
BEYOND_BIC = 6.0  # a lead in BIC that no held-out rows overturn: "strong" to Kass and Raftery
_MOST_FOR_WILDNESS = 10.0  # so that it settles close calls, and no others
_CERTAIN = -1.0  # a log-likelihood that leaves next to no doubt about any response
_CROWDED = 5  # rows for each parameter
_ABSURD = 25.0  # units a row: more than a separated refit loses on a binary row that it gets wrong
_SPARE_CELLS = 5  # residual df, on which a table that is overdispersed seldom fits by chance
_MOST_CAPPED = 0.1  # of the rows; a model that needs more is overfitted, and not unlucky
_FEWEST_CAPPED = 2
SUMS = 5  # of held-out losses, capped losses, capped rows, training losses and rows
_KEPT = 2**20  # training losses that are cheaper to keep than to work out again


@dataclass(frozen=True)
class Unit:
    """What one point of chi-square is worth in summed loss."""

    kind: Literal["nll", "count", "deviance", "scale"]
    floor: float = 0.0  # the mean loss of perfect predictions

    @classmethod
    def of(cls, loss: Loss, model: Model) -> "Unit":
        """Return the unit of a loss; `model` is any candidate's."""
        if loss.by_density:
            return cls("nll")
        distribution = model.family.distribution
        # The response of a quasi-Poisson may be an amount, whose deviance has its units.
        counted = distribution.kind == "discrete" or (
            distribution.kind == "quasi"
            and (distribution.mean_range[1] == 1 or not fractional(model.rows.y).any())
        )
        if loss.function is not None:
            return cls("scale", loss.floor)
        return cls("count" if counted else "deviance")

    def __call__(self, mean_loss: Array, pearson: Array | float = 0) -> Array:
        """Return the unit for a fit whose mean loss and Pearson's statistic show any dispersion."""
        if self.kind == "count":
            return np.maximum(mean_loss, 1)  # above 1, the counts are overdispersed
        if self.kind == "nll":
            return np.full_like(mean_loss, 0.5)
        if self.kind == "deviance":  # which falls far short of the dispersion of sparse amounts
            return np.fmax(mean_loss, pearson)
        return np.maximum(mean_loss - self.floor, 0)


class Caps:
    """The most that each row's held-out loss may count: a little over its loss when it is fitted.

    Parameters
    ----------
    fitted : FittedRegression
        The fits to whole training sets, from which rows are then held out.
    loss : Loss
    """

    def __init__(self, fitted: FittedRegression, loss: Loss) -> None:
        self.fitted, self.loss, self.kept = fitted, loss, None
        size = len(fitted), fitted.train.shape[1]
        if size[0] * size[1] <= _KEPT:
            self.kept = np.empty(size)
        unit, (means, pearson) = Unit.of(loss, fitted.model), np.zeros((2, len(fitted)))
        batches: Iterable[slice] = fitted.batches()
        if self.kept is None and unit.kind == "deviance" and fitted.mean_square is not None:
            means, batches = fitted.mean_square, ()
            pearson = fitted.per_residual_df(fitted.nobs * means)
        for some in batches:
            batch = fitted[some]
            losses = loss(batch.apparent(in_sample := batch.in_sample()))
            means[some] = total(losses, batch.counts) / batch.counts.sum(axis=1)
            if unit.kind == "deviance":
                pearson[some] = batch.pearson(in_sample)
            if self.kept is not None:
                self.kept[some] = losses
        self.train_err, self.allowance = means, CAP * unit(means, pearson)

    def __call__(self, fit: Array, rows: Rows) -> Array:
        """Return the (r, rows) caps under some of the fits."""
        if self.kept is not None:
            fitted = (
                self.kept[fit, rows] if isinstance(rows, slice) else self.kept[fit[:, None], rows]
            )
        else:
            distinct, place = np.unique(fit, return_inverse=True)
            fitted = self.loss(self.fitted[distinct].predict(rows))[place]
        return fitted + self.allowance[fit, None]

    def add(self, sums: Array, fit: Array, rows: Rows, losses: Array, copies: Array) -> None:
        """Add some held-out losses to the (SUMS, fits) sums from which `mean_losses` follow."""
        limits, copies = self(fit, rows), copies.astype(float, copy=False)
        summed = [total(x, copies) for x in (losses, np.fmin(losses, limits), losses > limits)]
        size = np.resize(copies.sum(axis=1), len(fit))
        np.add.at(sums.T, fit, np.transpose([*summed, size * self.train_err[fit], size]))


def mean_losses(sums: Array, repeats: float) -> Array:
    """Return the mean held-out, capped and training losses, from the sums of `Caps.add`."""
    plain, capped, over, train, size = sums
    return np.array([plain, np.where(too_many(over, size, repeats), plain, capped), train]) / size


def too_many(capped: Array, tested: Array | float, repeats: float) -> Array:
    """Say, from the numbers of rows capped and tested, which candidates get no cap at all."""
    return capped > np.maximum(_MOST_CAPPED * tested, _FEWEST_CAPPED * repeats)


@dataclass(frozen=True, eq=False)
class CvScore:
    """What the score needs to know of the candidates.

    Attributes
    ----------
    unit : Unit
    intercepts : ndarray
        How many of each one's df are intercepts or thresholds.
    by_likelihood : bool
        Whether BIC's reasoning holds: the rows are independent, and scored by their likelihood.
    choice : ndarray
        What a search or a path pays for having chosen each coefficient, from p: 2 log p, as in
        Foster and George's risk inflation criterion. It is 0 for a plain fit.
    may_thread : ndarray
        Whether it is shrunk, as a smooth is, and has a discrete response that it could separate.
    fits_spread : ndarray
        Whether it can't be overdispersed, as it estimates a dispersion or is of categories.
    tabular : ndarray
        Whether it models a contingency table. Its counts then hold the information, not its rows.
    dispersed : ndarray
        Whether it estimates a dispersion or a shape, and so could pass for a table's interactions.
    may_run_away : bool
        Whether some candidate's highest peak can give up on rows, by a mean without bound.
    clustered : bool
        Whether the folds keep dependent rows together.
    """

    unit: Unit
    intercepts: Array
    by_likelihood: bool
    choice: Array
    may_thread: Array
    fits_spread: Array
    tabular: Array
    dispersed: Array
    may_run_away: bool
    clustered: bool

    def __call__(self, capped: Array, columns: Mapping[str, Array], forms: Forms) -> Array:
        """Return the scores, from the mean capped losses, the other columns and the fits."""
        n = forms.train.sum(dtype=float)
        slopes = np.clip(columns["df"] - self.intercepts, 0, 1)
        charge = PER_PARAMETER * columns["k"] + FOR_ANY_PREDICTOR * slopes
        # A smooth can separate the rows by chance at few df, so only its misses show the overfit.
        threads = self.may_thread & (columns["loglik"] > _CERTAIN)
        capped = np.where(threads, columns["cv"], capped)
        # Nor does BIC mean much for a separated fit with too few rows to be refitted.
        optimism = (columns["cv"] - columns["train_err"]) / self.unit(columns["train_err"])
        crowded = (n < _CROWDED * columns["k"]) & (optimism > _ABSURD)
        separates = threads | (crowded & forms.separated() if crowded.any() else crowded)
        units = self.units(capped, columns, n)
        hidden = columns["cv"] - capped
        wildness = np.log(np.maximum(np.nan_to_num(hidden / units, posinf=0), 1))
        charge += np.minimum(wildness, _MOST_FOR_WILDNESS)
        score = capped + units * charge / n
        score = np.where(np.isinf(capped), np.inf, score)
        has_bic = self.by_likelihood & ~separates
        has_ceiling = has_bic & (self.choice == 0)
        bounded = np.where(has_ceiling, np.fmin(score, self._bound(columns, n)), score)
        # The ceiling hides wild rows too, where they are too many for the cap.
        hidden = np.nan_to_num(hidden, posinf=np.inf) + (score - bounded)
        units = np.fmin(units, self.units(np.fmin(capped, bounded), columns, n))
        score = forms.charged(bounded, hidden, units)
        # Under any link, a saturated table's fit is the same; only its missing cells differ.
        whole = self.tabular & (columns["df"] >= n) & ~np.isnan(score)
        if whole.any():
            score[whole], units[whole] = score[whole].min(), units[whole].min()
        extra = np.where(whole, 0, n * (score - bounded) / units)
        extra += self.choice * (columns["df"] - self.intercepts)
        if self.may_run_away:
            # A density can be sound where its mean is absurd, so no likelihood shows this.
            stand_in = forms.stand_ins(score)
            score = np.where(score <= stand_in, stand_in + units / n, score)
            has_bic = has_bic & np.isnan(stand_in)
        extra = np.where(has_bic, extra, np.inf)
        return self._demote_rejected(score, extra, columns, n, units / n, whole)

    def units(self, capped: Array, columns: Mapping[str, Array], n: float) -> Array:
        """Return each candidate's unit, which dependence among the rows inflates."""
        units = self.unit(capped, columns["pearson"])
        if not self.clustered or not np.isfinite(capped).any():
            return units
        # Leaving rows out costs two units a parameter, so the leader's optimism shows the unit.
        leader = int(np.nanargmin(capped))
        optimism = n * (capped - columns["train_err"])[leader]
        return np.fmax(units, optimism / (2 * max(columns["k"][leader], 1)))

    @property
    def undispersed(self) -> "CvScore":
        """The score as it would be if no candidate estimated a dispersion."""
        return replace(self, dispersed=np.zeros_like(self.dispersed))

    def rejects(
        self, by: Any, other: Any, columns: Mapping[str, Array], n: float, extra: Array | float = 0
    ) -> Array:
        """Say whether the candidates `by` are larger than the `other`, and plainly lead in BIC."""
        k, deviance = columns["k"], -2 * columns["loglik"]
        # Nothing can show a saturated table to be overdispersed, so it is believed if all agree.
        # A rival that has a dispersion gets no allowance for one, if spare cells have tested it.
        believed = (k >= n)[by] & ~self.dispersed.any()
        believed = believed | (k <= n - _SPARE_CELLS)[by] & self.dispersed[other]
        dispersion = np.where(self.tabular[by] & believed, 1, self._overdispersion(columns)[by])
        gain, rate = (deviance[other] - deviance[by]) / dispersion, self._bic_rate(k, n)
        # On a table, a rival without some of its variables is charged at the same rate.
        rival = k[other] * np.where(self.tabular[by], rate[by], rate[other])
        lead = gain - extra - (k * rate)[by] + rival
        return np.asarray((k[by] > k[other]) & (lead > BEYOND_BIC))

    def _demote_rejected(
        self,
        score: Array,
        extra: Array,
        columns: Mapping[str, Array],
        n: float,
        step: Array,
        whole: Array,
    ) -> Array:
        """Put any leaders that a larger candidate plainly beats in BIC a `step` behind the next.

        The larger first pays `extra` points for extrapolating or choosing; without end if its BIC
        means nothing. A saturated table, marked in `whole`, can have no finite score, as a missing
        cell may be impossible. It still leads, by a step, if all that have one are beaten.
        """
        order = np.argsort(score)[: np.count_nonzero(np.isfinite(score))]
        for place, i in enumerate(order.tolist()):
            if not self.rejects(ALL, i, columns, n, extra).any():
                score[order[:place]] = score[i] + step[i]
                return score
        if len(order):
            score[whole] = score[order[0]] - step[order[0]]
        return score

    def _overdispersion(self, columns: Mapping[str, Array]) -> Array:
        return np.where(self.fits_spread, 1, np.maximum(columns["pearson"], 1))

    def _bound(self, columns: Mapping[str, Array], n: float) -> Array:
        """Return the training error with a charge that no honest optimism reaches."""
        fitted, k = columns["train_err"], columns["k"]
        charge = (k * self._bic_rate(k, n) + BEYOND_BIC) / n
        if self.unit.kind == "nll":
            return fitted + charge * self._overdispersion(columns) / 2
        unit = np.maximum(self.unit(fitted), columns["pearson"])
        # With an estimated dispersion, the likelihood is in the log of the mean deviance.
        return fitted + unit * (np.expm1(charge) if self.unit.kind == "deviance" else charge)

    def _bic_rate(self, k: Array, n: float) -> Array:
        """Return BIC's charge for each of k parameters, or AICc's where that is greater."""
        small_sample = np.where(self.tabular, 2, 2 * n / np.maximum(n - k - 1, 0))
        return np.maximum(np.log(n), small_sample)


def intercepts(model: Model) -> int:
    """Count the constants in a model's df: each part's intercept, and any thresholds."""
    count = sum(len(block.names) for block in model.design.encoding.blocks if not block.parts)
    return count - model.family.is_joint * model.family.distribution.extra_parameters
