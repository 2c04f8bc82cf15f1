"""How far a mean of held-out losses may be from the loss on new rows."""

import numpy as np

from selreport.arrays import Array, row_pieces
from selreport.assessment.spread import Spread
from selreport.results.luck import luck_of
from selreport.results.new_counts import quotes_new_counts, redrawn
from selreport.results.results import Results
from selreport.splits.independent import Independent

_RIVAL_SHARE = 0.05  # of the redrawn tables
_FIT_VARIANCE = 8.0  # a parameter's optimism is twice a chi-square, whose variance is 2


def spreads(results: Results) -> list[Spread]:
    """Return the ways to take a comparison's rows as independent, the most cautious last."""
    return results.derive("spreads", lambda: _spreads(results))


def _spreads(results: Results) -> list[Spread]:
    plan, sample = results.plan, results.common_scale.sample
    folds, pool = plan.folds, plan.pools.of_row
    assert folds is not None
    importance = None if plan.loss.function is None else plan.procedures[0].model.rows.importance
    ways = [Independent.rows(sample.counts, sample.groups)]
    if pool is not None:
        sizes = Spread.of(Independent.labelled(pool), folds.times_tested, importance).sizes
        return [Spread(Independent.labelled(np.arange(len(sizes))), sizes)]
    if folds.dependent and sample.groups is None:
        ways.append(Independent.blocks(folds))
    return [Spread.of(units, folds.times_tested, importance) for units in ways]


def chi_square_point(results: Results) -> float:
    """Return the change in the chosen model's mean loss that is worth one point of chi-square."""
    unit = np.nan_to_num(results.units[results.position(results.choice)], posinf=0)
    return float(unit / results.common_scale.sample.n)


def interval(
    results: Results, estimate: float, losses: Array, capped: Array
) -> tuple[float, float]:
    """Return a 95% interval round an estimate that is the mean of (pools,) summed `losses`.

    Where one of those is infinite, so is the upper end, and the lower comes from the `capped` ones.
    """
    chosen, ways = results.position(results.choice), spreads(results)
    if not (finite := np.isfinite(estimate) and np.isfinite(losses).all()):
        losses, estimate = capped, capped.sum() / ways[0].sizes.sum()
    fit_error = np.sqrt(_FIT_VARIANCE * results.table["k"].iloc[chosen]) * chi_square_point(results)
    below, above = np.max([way.margins(losses, fit_error) for way in ways], axis=0)
    loss, likelihood = results.plan.loss, results.plan.procedures[0].likelihood
    of_chances = likelihood.by_interval or likelihood.family.distribution.kind == "discrete"
    # Rare outcomes make a step in the losses, and no tail; a count's log probability has little.
    bounded = any(x.model.family.distribution.mean_range[1] == 1 for x in results.plan.procedures)
    if not (bounded or likelihood.levels or (of_chances and loss.function is None)):
        above = np.hypot(above, max(way.unseen_tail(losses) for way in ways))
    least = -np.inf if loss.own or (loss.by_density and not of_chances) else 0
    # Where other candidates won some folds and did badly there, the choice may be better than that.
    own = results.table["cv"].iloc[chosen] - below / 2
    low = float(np.fmax(np.fmin(estimate - below, own), least))
    return low, float(estimate + above) if finite else np.inf


def close_rivals(results: Results) -> Array:
    """Mark the candidates whose held-out losses are within two standard errors of the choice's.

    The losses are capped, so that none is close only because one wild row makes it uncertain. On a
    contingency table they may be the candidates that win on new counts.
    """

    def find() -> Array:
        chosen, losses = results.position(results.choice), results.capped_losses
        if quotes_new_counts(results):
            wins = np.bincount(winners := redrawn(results).winners, minlength=len(losses))
            return (wins >= _RIVAL_SHARE * len(winners)) & (np.arange(len(wins)) != chosen)
        close, total = np.zeros(len(losses), dtype=bool), spreads(results)[0].sizes.sum()
        of_fits = np.sqrt(luck_of(results).variance_against(chosen)) * chi_square_point(results)
        for some in row_pieces(*losses.shape):
            gaps = losses[some] - losses[chosen]
            error = np.max([way.standard_error(gaps) for way in spreads(results)], axis=0)
            slack = results.contest.accuracy * abs(losses[chosen].sum()) / total
            close[some] = (
                np.abs(gaps.sum(axis=1)) / total <= 2 * np.hypot(error, of_fits[some]) + slack
            )
        close[chosen] = False
        return close & ~results.ruled_out

    return results.derive("close_rivals", find)
