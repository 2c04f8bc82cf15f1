"""What to expect from the model that a comparison picks, with the choice itself under test."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from selreport.arrays import Array, pieces
from selreport.assessment.estimates import cv_columns
from selreport.assessment.rules import RULES
from selreport.assessment.scores import score_folds
from selreport.errors import ArgumentError, LimitError, whole_number
from selreport.findings import counted
from selreport.procedures.additive import null_regression
from selreport.results.choice import Winners, choose, has_contest, inner_scheme, nested_choice
from selreport.results.new_counts import error_for_new_counts, quotes_new_counts, redrawn
from selreport.results.optimism import optimism_table
from selreport.results.results import Results
from selreport.results.setting import Setting, setting_of
from selreport.results.stability import Repeats, all_terms, on_halves, stability
from selreport.results.uncertainty import close_rivals, interval, spreads
from selreport.results.viewable import Viewable
from selreport.splits.folds import INNER_FOLDS, REUSABLE_FOLDS, fresh_folds
from selreport.splits.resamples import make_resamples
from selreport.splits.scheme import Splits
from selreport.splits.units import MAX_COPIES, Population

MAX_OUTER_FOLDS = 500
MAX_INNER_REFITS = 25_000  # of each candidate, over all outer folds
_PLENTY = 100_000  # rows, from which half of them choose as well as all
_FEW_FOLDS = 4  # which nest in 10 refits


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Viewable):
    """An assessment of the whole choice: all candidates, any searches, and the rule.

    Get one from `Comparison.validate`. With `cv=None`, the errors are NaN.

    Attributes
    ----------
    cv : float
        The mean held-out loss of the candidates that were chosen without the rows they are
        scored on: the loss to expect from the chosen model. On a contingency table it may be the
        loss for new counts in the same cells, from the parametric bootstrap.
    interval : tuple of float
        A 95% interval for the chosen model's loss on new rows.
    cv_se : float
        The standard error of `cv` among the folds, or among the rows or groups where fresh folds
        stand in. It understates the uncertainty, so quote `interval`.
    null_cv : float
        The held-out loss of the chosen family with no predictors, but any offset.
    stability : float
        The estimated chance that fresh data of this size lead to the same model.
    rivals : tuple of str
        The candidates that these data can't tell from the chosen one, the best first.
    loss, rule : str
        The names of the comparison's loss and of the rule that was repeated.
    description : str
        The scheme, in a sentence.
    """

    cv: float
    interval: tuple[float, float]
    cv_se: float
    null_cv: float
    stability: float
    rivals: tuple[str, ...]
    loss: str
    rule: str
    description: str
    _shares: pd.DataFrame
    _term_frequencies: pd.Series
    _metrics: pd.DataFrame | None
    _setting: Setting

    @property
    def frequencies(self) -> pd.Series:
        """The share of outer folds that each candidate won; of resamples, where `cv` is None.

        The training sets overlap, so this says little of fresh data: see `half_frequencies`.
        """
        return self._share("folds" if "folds" in self._shares else "resamples")

    @property
    def half_frequencies(self) -> pd.Series | None:
        """The share of random halves of the rows that each candidate won; None without `cv`."""
        return self._share("halves") if "halves" in self._shares else None

    @property
    def bootstrap_frequencies(self) -> pd.Series | None:
        """The share of resamples that each candidate won, or None without resamples."""
        return self._share("resamples") if "resamples" in self._shares else None

    @property
    def term_frequencies(self) -> pd.Series:
        """The share of winners with each term: in any resamples, or else in the random halves."""
        return self._term_frequencies.copy()

    @property
    def metrics(self) -> pd.DataFrame | None:
        """Harrell's table of optimism-corrected measures, or None without resamples.

        `apparent` is the chosen model's value on its own rows. `optimism` is the mean, over the
        resamples, of the winner's value there less that on the original rows. `corrected` is the
        first less the second.
        """
        return None if self._metrics is None else self._metrics.copy()

    def _share(self, scheme: str) -> pd.Series:
        return self._shares[scheme].rename("frequency").copy()


def can_validate(results: Results) -> str | None:
    """Return why `validate(results)` would be refused, or None if it would not. No fit is made."""
    folds, sample = results.plan.folds, results.common_scale.sample
    if folds is None:
        return (
            "With cv=None there are no folds in which to repeat the choice. Compare again "
            "without cv=None, or call validate(bootstrap=200)."
        )
    if folds.kind == "splitter" and len(folds) > _within_limit(results, folds):
        refits = len(folds) * _inner_splits(results, folds)
        return (
            f"Repeating the choice in each of the {len(folds):,} splits of cv takes about "
            f"{refits:,} refits of every candidate, and the limit is {MAX_INNER_REFITS:,}. Use "
            "fewer splits, cv='loo' for leave-one-out, or a rule such as 'aicc'."
        )
    by_copy = folds.kind == "loo" and sample.groups is None and sample.n > MAX_COPIES
    fresh = len(folds) > MAX_OUTER_FOLDS and len(results.table) > 1
    if by_copy and (fresh or inner_scheme(results) is not None):
        return (
            f"freq_weights add up to {sample.n:,}, but at most {MAX_COPIES:,} copies can be dealt "
            "to the folds that repeat the choice. Give groups, or on up to "
            f"{MAX_OUTER_FOLDS} rows use a rule such as 'aicc'."
        )
    return None


def validate(results: Results, bootstrap: int = 0) -> Validation:
    """Repeat the choice in each outer fold, on halves, and in each of `bootstrap` resamples."""
    bootstrap = whole_number("bootstrap", bootstrap, least=0)
    if reason := can_validate(results):
        if results.plan.folds is not None:
            raise LimitError(reason)
        if not bootstrap:
            raise ArgumentError(reason)
    return results.derive(("validation", bootstrap), lambda: _validate(results, bootstrap))


class _Tally:
    """Which candidate won each split, and with which terms."""

    def __init__(self, results: Results, splits: Splits) -> None:
        labels, places = all_terms(results)
        self.places = [places[procedure] for procedure in results.plan.procedures]
        self.splits, self.fallbacks = splits, 0
        self.repeats = Repeats(
            np.zeros(len(splits), np.intp), np.zeros((len(splits), len(labels)), bool)
        )

    def add(self, winners: Winners) -> None:
        self.repeats.winners[winners.splits] = winners.candidates
        self.fallbacks += int(winners.fell_back.sum())
        places = self.places[winners.position]
        self.repeats.terms[np.ix_(winners.splits, places.at)] = places.given(winners.terms)

    def describe(self) -> str:
        where = self.splits.description
        if self.splits.kind != "bootstrap":
            where = f"training set of {where}"
        elif len(self.splits) > 1:
            where = f"of {where}"
        if self.fallbacks:
            where += (
                f" (an information criterion chose in {counted(self.fallbacks, 'case')} where "
                "the rule had no pick)"
            )
        return f"in each {where}"


@dataclass(frozen=True, eq=False)
class _Errors:
    """What the folds say of the choice; see `Validation`."""

    cv: float = np.nan
    interval: tuple[float, float] = (np.nan, np.nan)
    cv_se: float = np.nan
    null_cv: float = np.nan
    rivals: tuple[str, ...] = ()


def _validate(results: Results, bootstrap: int) -> Validation:
    resamples = make_resamples(bootstrap, results.common_scale.sample, seed=results.seed)
    tallies, errors, metrics, size = {}, _Errors(), None, len(results.table)
    if results.plan.folds is not None:
        tallies["folds"], errors = results.derive("nested cv", lambda: _nested_cv(results))
    if resamples is not None:
        tally = tallies["resamples"] = _Tally(results, resamples)
        all_winners = list(choose(results, resamples, inner_scheme(results), "Bootstrapping"))
        for winners in all_winners:
            tally.add(winners)
        metrics = optimism_table(results, resamples, all_winners)

    wins = {
        k: np.bincount(x.repeats.winners, x.splits.multiplicity, size) for k, x in tallies.items()
    }
    if results.plan.folds is None:
        fresh = tallies["resamples"].repeats
    else:
        fresh = results.derive("halves", lambda: on_halves(results))
        wins["halves"] = np.bincount(fresh.winners, minlength=size)
    what = f"The choice among {size:,} candidates by {RULES[results.rule]} was made"
    if results.overridden:
        what = "The candidate chosen by judgement was fitted"
    where = ", and ".join(tally.describe() for tally in tallies.values())
    if quotes_new_counts(results):
        where += f", and on each of {len(redrawn(results).tables)} tables of new counts"
    kept = fresh if resamples is None else tallies["resamples"].repeats
    terms = pd.Index(all_terms(results)[0], name="term")
    return Validation(
        **vars(errors),
        stability=stability(results, fresh),
        loss=results.plan.loss.name,
        rule=results.rule,
        description=f"{what if size > 1 else 'The one candidate was fitted'} again {where}.",
        _shares=pd.DataFrame({k: x / x.sum() for k, x in wins.items()}, results.table.index.copy()),
        _term_frequencies=pd.Series(kept.terms.mean(axis=0), terms, name="frequency"),
        _metrics=metrics,
        _setting=setting_of(results),
    )


def outer_folds(results: Results, folds: Splits) -> Splits:
    """Return the comparison's folds, or fresh ones where those are too many to nest."""
    if folds.kind == "splitter" or not has_contest(results):
        return folds
    pool, sample = results.plan.pools.of_row, results.common_scale.sample
    most = _affordable(results, folds)
    # A fold's losses can be looked up only if it tests whole pools, and no other fold does.
    if (
        len(folds) <= most
        and folds.repeats == 1
        and not (folds.leaves_one_out and pool is not None)
    ):
        return folds
    if folds.own or (pool is None and most >= INNER_FOLDS):
        return folds.within(sample.counts, results.seed)
    population = replace(Population.of(sample), groups=pool)
    return fresh_folds(population, results.seed, int(min(most, INNER_FOLDS)))


def _affordable(results: Results, folds: Splits) -> float:
    """Return how many outer folds are worth their cost."""
    sample = results.common_scale.sample
    if results.rule != "cv_score":
        return min(MAX_OUTER_FOLDS, _within_limit(results, folds))
    plenty = sample.n >= _PLENTY and sample.groups is None and not folds.own
    return _FEW_FOLDS if plenty else REUSABLE_FOLDS[-1]


def _within_limit(results: Results, folds: Splits) -> float:
    """Return how many outer folds `MAX_INNER_REFITS` allows; it never refuses a few."""
    each = _inner_splits(results, folds)
    return max(MAX_INNER_REFITS / each, REUSABLE_FOLDS[-1]) if each else np.inf


def _inner_splits(results: Results, folds: Splits) -> int:
    """Count the splits that the rule needs within each of many outer folds."""
    inner = inner_scheme(results)
    return INNER_FOLDS if inner is folds and folds.kind != "splitter" else len(inner or ())


def _nested_cv(results: Results) -> tuple[_Tally, _Errors]:
    """Choose without each fold, and look up the winner's losses there, which are already known."""
    plan, folds = results.plan, results.plan.folds
    assert folds is not None
    outer, chosen = outer_folds(results, folds), results.position(results.choice)
    tally = _Tally(results, outer)
    tally.repeats.winners[:] = chosen
    losses, capped = results.row_losses[chosen], results.capped_losses[chosen]
    if has_contest(results):
        for winners in nested_choice(results, outer):
            tally.add(winners)
        losses, capped = _of_winners(results, outer, tally.repeats.winners)
    ranked = results.table["cv_score"][close_rivals(results)].sort_values(kind="stable")
    rivals = tuple(ranked.index)
    if quotes_new_counts(results):
        return tally, _Errors(*error_for_new_counts(results), rivals)
    wild = results.row_losses[chosen] - results.capped_losses[chosen]
    # A rival's wild prediction for some row says nothing of the model that was chosen.
    if tamed := results.rule == "cv_score" and bool((losses > capped + wild).any()):
        losses = np.fmin(losses, capped + wild)
    if outer is folds and not tamed:
        sums = results.fold_sums
        own = sums if len(sums) == 1 else sums[tally.repeats.winners, np.arange(len(folds))][None]
        columns = cv_columns(own, *plan.fold_sizes)
        cv, cv_se = float(columns["cv"][0]), float(columns["cv_se"][0])
    else:
        cv = float(losses.sum() / folds.times_tested.sum())
        cv_se = float(spreads(results)[-1].standard_error(losses)) if np.isfinite(cv) else cv
    null_cv = _null_cv(results, folds, chosen)
    return tally, _Errors(cv, interval(results, cv, losses, capped), cv_se, null_cv, rivals)


def _of_winners(results: Results, outer: Splits, winners: Array) -> Array:
    """Return each pool's held-out losses, plain and capped, under the winners of its folds."""
    distinct, place = np.unique(winners, return_inverse=True)
    pools, shares = results.plan.pools, np.zeros((len(distinct), results.plan.pools.count))
    for some in pieces(len(outer), 16):
        test = outer.block(some.start, some.stop).test * outer.multiplicity[some, None]
        np.add.at(shares, place[some], test if pools.of_row is None else pools.summed(test))
    shares /= shares.sum(axis=0)
    each = results.row_losses[distinct], results.capped_losses[distinct]
    return np.where(shares > 0, shares * np.array(each), 0).sum(axis=1)


def _null_cv(results: Results, folds: Splits, chosen: int) -> float:
    """Return the held-out loss of the chosen candidate's family with only an intercept."""
    null = null_regression(results.plan.locate(chosen)[0].model)
    scores = score_folds(null, results.plan.loss, folds, slice(0, len(folds)), results.plan.pools)
    return float(np.sum(scores.by_row) / folds.times_tested.sum())
