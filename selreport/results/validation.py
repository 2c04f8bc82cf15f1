"""What to expect from the model that a comparison picks, with the choice itself under test."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.assessment.estimates import cv_columns
from selreport.assessment.rules import CV_RULES, RULES
from selreport.assessment.run import assess
from selreport.errors import ArgumentError, LimitError, whole_number
from selreport.findings import counted
from selreport.results.choice import Winners, choose, inner_scheme
from selreport.results.codings import common_terms
from selreport.results.optimism import optimism_table, optimisms
from selreport.results.results import Results
from selreport.results.setting import Setting, setting_of
from selreport.results.viewable import Viewable
from selreport.splits.folds import INNER_FOLDS, REUSABLE_FOLDS
from selreport.splits.resamples import make_resamples
from selreport.splits.scheme import Splits
from selreport.splits.units import MAX_COPIES

MAX_OUTER_FOLDS = 500
MAX_INNER_REFITS = 25_000  # of each candidate, over all outer folds


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Viewable):
    """An assessment of the whole choice: all candidates, any searches, and the rule.

    Get one from `Comparison.validate`.

    Attributes
    ----------
    cv, cv_se : float
        The mean loss, on each outer fold, of the candidate chosen without that fold, and its
        standard error. NaN for a comparison with `cv=None`.
    loss, rule : str
        Their names.
    description : str
        The scheme, in a sentence.
    """

    cv: float
    cv_se: float
    loss: str
    rule: str
    description: str
    _frequencies: pd.Series
    _term_frequencies: pd.Series
    _bootstrap_frequencies: pd.Series | None
    _metrics: pd.DataFrame | None
    _setting: Setting

    @property
    def frequencies(self) -> pd.Series:
        """The share of outer folds that each candidate won; of resamples, where `cv` is None."""
        return self._frequencies.copy()

    @property
    def bootstrap_frequencies(self) -> pd.Series | None:
        """The share of resamples that each candidate won, or None without resamples."""
        return None if self._bootstrap_frequencies is None else self._bootstrap_frequencies.copy()

    @property
    def term_frequencies(self) -> pd.Series:
        """How often the winner has each term: over any resamples, else over the outer folds."""
        return self._term_frequencies.copy()

    @property
    def metrics(self) -> pd.DataFrame | None:
        """Harrell's table, in which corrected = apparent - optimism, or None without resamples."""
        return None if self._metrics is None else self._metrics.copy()


def can_validate(results: Results) -> str | None:
    """Return why `validate(results)` would be refused, or None if it would not. No fit is made."""
    folds = results.plan.folds
    if folds is None:
        return (
            "With cv=None there are no folds in which to repeat the choice. Compare again with "
            "cv=10, or call validate(bootstrap=200)."
        )
    if folds.kind == "splitter" and (refits := _inner_refits(results, folds)) > MAX_INNER_REFITS:
        return (
            f"Repeating the choice in each of the {len(folds):,} splits of cv takes about "
            f"{refits:,} refits of every candidate, and the limit is {MAX_INNER_REFITS:,}. Use "
            "fewer splits, cv='loo' for leave-one-out, or a rule such as 'aicc'."
        )
    sample = results.common_scale.sample
    by_copy = folds.kind == "loo" and sample.groups is None
    if by_copy and sample.n > MAX_COPIES and inner_scheme(results) is not None:
        return (
            f"freq_weights add up to {sample.n:,}, but at most {MAX_COPIES:,} copies can be dealt "
            "to the inner folds that repeat the choice. Use a rule such as 'aicc', or give groups."
        )
    return None


def validate(results: Results, bootstrap: int = 0) -> Validation:
    """Repeat the choice in each outer fold, and in each of `bootstrap` resamples."""
    bootstrap = whole_number("bootstrap", bootstrap, least=0)
    if reason := can_validate(results):
        if results.plan.folds is not None:
            raise LimitError(reason)
        if not bootstrap:
            raise ArgumentError(reason)
    return results.derive(("validation", bootstrap), lambda: _validate(results, bootstrap))


class _Tally:
    """Which candidate won each split, and how often each term was kept."""

    def __init__(self, results: Results, splits: Splits) -> None:
        self.names, self.splits, self.copies = results.table.index, splits, splits.multiplicity
        self.winners = np.zeros(len(splits), dtype=np.intp)
        models = [procedure.model for procedure in results.plan.procedures]
        self.labels, positions = results.derive("terms", lambda: common_terms(models))
        self.terms = dict(zip(models, positions, strict=True))
        self.kept = np.zeros(len(self.labels))
        self.fallbacks = 0

    def add(self, winners: Winners) -> None:
        self.winners[winners.splits] = winners.candidates
        self.fallbacks += int(winners.fell_back.sum())
        used = winners.fitted.terms_used()
        self.kept[self.terms[winners.fitted.model]] += self.copies[winners.splits] @ used

    def frequencies(self) -> pd.Series:
        wins = np.bincount(self.winners, self.copies, len(self.names))
        return pd.Series(wins / wins.sum(), self.names.copy(), name="frequency")

    def term_frequencies(self) -> pd.Series:
        return pd.Series(self.kept / self.copies.sum(), self.labels.copy(), name="frequency")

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


def _validate(results: Results, bootstrap: int) -> Validation:
    resamples = make_resamples(bootstrap, results.common_scale.sample, seed=results.seed)
    tallies, cv, cv_se, metrics, note = [], np.nan, np.nan, None, ""
    if (folds := results.plan.folds) is not None:
        tally, cv, cv_se = results.derive("nested cv", lambda: _nested_cv(results, folds))
        tallies.append(tally)
        if len(tally.splits) != len(folds):
            note = (
                f"; fresh folds stand in for the {len(folds):,} of cv, which are too many to nest"
            )
    if resamples is not None:
        tallies.append(_Tally(results, resamples))
        differences: list[Array] = []
        for winners in choose(results, resamples, inner_scheme(results), "Bootstrapping"):
            tallies[-1].add(winners)
            differences.extend(optimisms(results, winners))
        metrics = optimism_table(results, np.array(differences))

    what = f"The choice among {len(results.table):,} candidates by {RULES[results.rule]} was made"
    if len(results.table) == 1:
        what = "The one candidate was fitted"
    where = ", and ".join(tally.describe() for tally in tallies)
    return Validation(
        cv=cv,
        cv_se=cv_se,
        loss=results.plan.loss.name,
        rule=results.rule,
        description=f"{what} again {where}{note}.",
        _frequencies=tallies[0].frequencies(),
        _term_frequencies=tallies[-1].term_frequencies(),
        _bootstrap_frequencies=None if resamples is None else tallies[-1].frequencies(),
        _metrics=metrics,
        _setting=setting_of(results),
    )


def _inner_refits(results: Results, folds: Splits) -> int:
    """Count the refits for inner splits, where the folds are many enough for that to matter."""
    inner = inner_scheme(results)
    if inner is None or len(folds) <= REUSABLE_FOLDS[-1]:
        return 0
    fresh = inner is folds and folds.kind != "splitter"
    return len(folds) * (INNER_FOLDS if fresh else len(inner))


def _nested_cv(results: Results, folds: Splits) -> tuple[_Tally, float, float]:
    """Choose without each fold, and look up the winner's loss on it, which is already known."""
    plan, sums, inner = results.plan, results.fold_sums, inner_scheme(results)
    alone, first = len(results.table) == 1, plan.procedures[0]
    too_many = len(folds) > MAX_OUTER_FOLDS or _inner_refits(results, folds) > MAX_INNER_REFITS
    if too_many and not alone and folds.kind != "splitter":
        folds = folds.within(results.common_scale.sample.counts, results.seed)
        sums = assess(replace(plan, folds=folds, resamples=None), results.workers).fold_sums
        inner = folds if results.rule in CV_RULES else inner

    tally = _Tally(results, folds)
    if alone and not first.adaptive:
        tally.kept[:] = tally.copies.sum()
    else:
        for winners in choose(results, folds, inner, "Validating"):
            tally.add(winners)
    chosen = sums[tally.winners, np.arange(len(folds))]
    columns = cv_columns(chosen[None], folds.sizes, folds.multiplicity, folds.repeats)
    return tally, float(columns["cv"][0]), float(columns["cv_se"][0])
