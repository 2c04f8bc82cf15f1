"""The choice on a contingency table, repeated on new counts for the same cells.

Without some of its cells, a table says nothing of its interactions. So the parametric bootstrap
takes the place of held-out rows: for the stability, and for the optimism of the training error.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, chdtri, stdtrit

from selreport.arrays import Array
from selreport.assessment.losses import Loss
from selreport.assessment.run import assess
from selreport.assessment.workers import Workers
from selreport.families.support import fractional
from selreport.procedures.additive import null_regression
from selreport.procedures.fitted import FittedRegression
from selreport.results.choice import pick_or_fall_back
from selreport.results.results import Results

_OVERDISPERSED = 5.0  # a Pearson dispersion that few cells don't give by chance
_EVIDENT = 0.05  # the p-value of Pearson's test
_RESIDUAL = 0.5  # the least share of the residuals that new tables keep, as the rest is noise
_REDRAWN_CELLS, _REDRAWS = 1000, (10, 40)  # over all tables, as each is a whole comparison
_EMPTY = 1e-6  # the variance of a count that a separated fit takes as certain


@dataclass(frozen=True, eq=False)
class Redrawn:
    """B new tables, with the candidate that the rule picks on each, and its fit there."""

    tables: Array
    winners: Array
    fits: list[FittedRegression]


def needs_all_cells(results: Results) -> bool:
    """Say whether the candidates share a table of counts, and half of it can't fit some of them."""
    return results.derive("needs all cells", lambda: _needs_all_cells(results))


def _needs_all_cells(results: Results) -> bool:
    plan, first = results.plan, results.plan.procedures[0].model
    trials = first.rows.weights if first.family.distribution.has_trials else None
    large = plan.each(lambda x: not x.penalised and 2 * x.model.design.shape[1] > first.design.n)
    name = first.family.distribution.name
    return bool(
        (plan.cv_score.tabular & large).any()
        and plan.groups is None
        and not (plan.folds and plan.folds.dependent)
        and results.common_scale.sample.n == first.design.n
        and (trials is None or not fractional(trials).any())
        and all(
            each.model.family.distribution.name == name and each.model.same_response(first)
            for each in plan.procedures
        )
    )


def quotes_new_counts(results: Results) -> bool:
    """Say whether the error to expect is that of new counts in a table's cells."""
    return results.rule == "cv_score" and needs_all_cells(results)


def redrawn(results: Results) -> Redrawn:
    """Compare the candidates again on new tables, drawn round the chosen fit."""
    return results.derive("redrawn", lambda: _redrawn(results))


def _new_tables(chosen: FittedRegression, dispersion: float, count: int, seed: int) -> Array:
    """Draw (B, n) responses. A mild misfit is kept, and a gross one is drawn afresh each time."""
    rows, mean = chosen.model.rows, chosen.in_sample().mean[0]
    size = np.ones(len(mean)) if rows.weights is None else rows.weights
    shape = count, len(mean)
    random = np.random.RandomState(np.random.PCG64(seed))  # whose streams never change
    has_trials, extra = chosen.model.family.distribution.has_trials, dispersion - 1
    if dispersion <= _OVERDISPERSED:
        # Of the residuals' variance, this share is more than noise.
        mean = mean + max(_RESIDUAL, np.sqrt(extra / dispersion)) * (rows.y - mean)
    elif has_trials:
        precision = np.maximum((size - 1) / extra - 1, 1)
        mean = random.beta(mean * precision + _EMPTY, (1 - mean) * precision + _EMPTY, shape)
    else:
        mean = random.gamma(mean * size / extra, extra / size, shape)
    if has_trials:
        return np.asarray(
            random.binomial(np.rint(size).astype(np.int64), mean.round(8), shape) / size
        )
    # A draw jumps where its mean crosses a whole number, on which a saturated fit's lies.
    return np.asarray(random.poisson((mean * size).round(6), shape) / size)


def _redrawn(results: Results) -> Redrawn:
    plan, chosen = results.plan, _chosen(results)
    count = int(np.clip(_REDRAWN_CELLS / chosen.model.design.n, *_REDRAWS))
    count = _REDRAWS[0] if any(each.adaptive for each in plan.procedures) else count
    tables = _new_tables(chosen, _dispersion(results), count, results.seed)
    resamples = plan.resamples if results.rule == "boot_632plus" else None
    winners, fits = [], []
    for y in tables:
        again = tuple(each.with_response(y) for each in plan.procedures)
        other = replace(plan, procedures=again, resamples=resamples)
        winners.append(pick_or_fall_back(results, assess(other, Workers(1, False)).columns)[0])
        procedure, member = other.locate(winners[-1])
        fits.append(procedure.full[[member]])
    return Redrawn(tables, np.array(winners), fits)


def error_for_new_counts(results: Results) -> tuple[float, tuple[float, float], float, float]:
    """Return the chosen model's loss on a new table, its interval and error, and the null model's.

    Each is the training error plus the optimism on the redrawn tables, as in Efron (2004).
    """
    draws, loss, chosen = redrawn(results), results.plan.loss, _chosen(results)
    fits, (procedure, member) = draws.fits, results.locate(results.choice)
    if results.overridden:
        fits = [procedure.with_response(y).full[[member]] for y in draws.tables]
    optimism, trained = _optimism(fits, draws.tables, loss), _training_error(chosen, loss)
    estimate, error = trained + optimism.mean(), optimism.std(ddof=1)
    half = stdtrit(len(fits) - 1, 0.975) * error * np.sqrt(1 + 1 / len(fits))
    # The misfit may or may not be overdispersion, which multiplies the optimism.
    dispersion = _dispersion(results)
    least = optimism.mean() / (dispersion if dispersion > _OVERDISPERSED else 1)
    low, high = trained + least, trained + least * dispersion + half
    # The optimism is skewed like a chi-square, so the lower end is as far by ratio as the upper.
    low = low * estimate / (estimate + half) if estimate > 0 else low - half
    df = len(draws.tables[0]) - chosen.df[0]
    if dispersion > 1 and chdtrc(df, dispersion * df) < _EVIDENT:
        high *= df / chdtri(df, 0.95)  # as a few cells say little of how great it is
    interval = float(low), np.inf if chosen.separated[0] else float(high)
    null = null_regression(chosen.model)
    nulls = [null.with_response(y).full for y in draws.tables]
    null_error = _training_error(null.full, loss) + _optimism(nulls, draws.tables, loss).mean()
    return float(estimate), interval, float(error), float(null_error)


def _optimism(fits: list[FittedRegression], tables: Array, loss: Loss) -> Array:
    """Return how much more each fit loses on the other tables than on its own."""
    found = np.empty(len(fits))
    for own, fit in enumerate(fits):
        fitted = fit.in_sample()
        each = (replace(fitted, rows=replace(fitted.rows, y=y, observed=y)) for y in tables)
        losses = np.vstack([loss(other) for other in each])
        # A count that was zero by chance would be predicted with an infinite loss.
        gaps = np.delete(losses, own, axis=0).mean(axis=0) - losses[own]
        found[own] = np.where(fitted.variance()[0] > _EMPTY, gaps, 0).mean()
    return found


def _training_error(fit: FittedRegression, loss: Loss) -> float:
    return float(loss(fit.in_sample()).mean())


def _chosen(results: Results) -> FittedRegression:
    procedure, member = results.locate(results.choice)
    return procedure.full[[member]]


def _dispersion(results: Results) -> float:
    """Return the chosen fit's Pearson dispersion, but at least 1, which a saturated fit gets."""
    pearson = results.pearson[results.position(results.choice)]
    return float(pearson) if 1 < pearson < np.inf else 1.0
