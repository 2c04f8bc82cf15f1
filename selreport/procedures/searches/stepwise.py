"""Stepwise selection by an information criterion."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError, unknown
from selreport.formulas import Formula
from selreport.procedures.additive import Additive, FittedJointAdditive, regression_of
from selreport.procedures.candidates import Candidate
from selreport.procedures.criteria import aic, aicc, bic
from selreport.procedures.glm import with_chosen
from selreport.procedures.marginality import named_terms, term_names
from selreport.procedures.model import Model
from selreport.procedures.regression import Regression
from selreport.procedures.searches.additive import AdditiveScorer, FittedAdditiveSearch
from selreport.procedures.searches.scores import Scorer
from selreport.procedures.searches.search import TIE, Search, Searched, first_least
from selreport.solver.problem import Problem

DIRECTIONS = ("backward", "forward", "both")
CRITERIA: dict[str, Callable[[Array, Array, Array], Array]] = {
    "aic": lambda loglik, k, n: aic(loglik, k),
    "aicc": aicc,
    "bic": bic,
}
_FLOOR_ERROR = 1e-2  # in a criterion: far above what the solver's tolerance leaves in a misfit


@dataclass(frozen=True, eq=False)
class Stepwise(Searched):
    """A stepwise search among a formula's terms. Made by `stepwise`."""

    direction: str = "backward"
    criterion: str = "aic"
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, known in ("direction", DIRECTIONS), ("criterion", CRITERIA):
            if not isinstance(value := getattr(self, name), str) or value not in known:
                raise unknown(name, value, known)

    def check(self, formula: Formula) -> None:
        """Refuse to keep a term that the formula lacks."""
        named_terms(formula, self.keep)

    def procedures(self, model: Model) -> list[Regression]:
        """Return the search, which has one member."""
        n, p = model.design.unpenalised().shape
        if self.direction == "backward" and p > n:
            raise ArgumentError(
                f"Backward selection starts from all {p:,} columns, which {n:,} rows can't "
                "determine. Use direction='forward', sr.screen or sr.lasso."
            )
        return [(AdditiveStepwise if model.formula.penalised else StepwiseSearch)(model, self)]


def stepwise(
    formula: str,
    direction: str = "backward",
    criterion: str = "aic",
    *,
    keep: str | Iterable[str] = (),
    family: Any = None,
) -> Candidate:
    """Return a stepwise search, which is repeated in every fold and resample.

    Each step adds or drops the whole term that lowers the criterion most, and an interaction is
    never without its margins. Ties go to dropping, and then to the term written first. As in
    R's ``stepAIC``, a term that the others determine is dropped before any other, the last first;
    so too while a model is saturated or can't be fitted.

    Parameters
    ----------
    formula : str
        The largest model.
    direction : {"backward", "forward", "both"}
        "forward" starts from the intercept and `keep`. The others start from the largest model,
        but "both" starts as "forward" does if the training rows don't outnumber the columns.
    criterion : {"aic", "aicc", "bic"}
        As in the table, on each training set. A quasi family divides -2 loglik by the Pearson
        dispersion of the largest model, or of the smallest where the largest is saturated.
    keep : str or iterable of str
        Terms that are never dropped.
    family : optional
        By default, the `family` given to `compare`.

    Returns
    -------
    Candidate
    """
    return Stepwise(formula, family, direction, criterion, term_names(keep))


class StepwiseSearch(Search):
    """Takes a step for all training sets at once, until none can improve."""

    def __init__(self, model: Model, spec: Stepwise) -> None:
        super().__init__(model, spec.keep, "stepwise", [f"{spec.direction}, {spec.criterion}"])
        self.direction, self.criterion = spec.direction, spec.criterion

    def choose(self, scorer: Scorer) -> Array:
        """Return the (1, B, terms) choices at which the steps end."""
        counts, terms = scorer.counts, len(self.kept)
        too_wide = np.count_nonzero(counts, axis=1) < self.model.design.unpenalised().shape[1]
        from_all = (self.direction == "backward") | ((self.direction == "both") & ~too_wide)
        chosen = self.kept | from_all[:, None]
        dispersion = self._dispersion(counts, too_wide)

        def criterion(misfit: Array, rank: Array, split: Array) -> Array:
            distribution, n = self.model.family.distribution, scorer.size[split]
            loglik = -misfit / 2 / dispersion[split]
            k = rank + distribution.extra_parameters * (not self.model.family.is_joint)
            values = CRITERIA[self.criterion](loglik, k, n)
            return np.where(scorer.saturated(rank, split) | np.isnan(values), np.inf, values)

        active = np.arange(len(counts) if terms else 0)
        misfit, rank = scorer.score(chosen[active], active)
        current = criterion(misfit, rank, active)
        # A subset fits no better than a larger one, so an earlier step's misfit without a term is a
        # floor for later ones. It holds until a term is added.
        floor = np.full(chosen.shape, -np.inf)
        # A term dropped for being unfittable may come back, so the steps could go round.
        for _ in range(10 * terms):
            drops, adds = self._allowed(chosen[active])
            fewest = rank[:, None] - self.model.widths
            hope = criterion(floor[active], fewest, active[:, None])
            unsure = drops & ~(np.isfinite(hope) & (hope > current[:, None]))
            wald = misfit[:, None] + scorer.least_rises(chosen[active], active, unsure)
            floor[active] = np.fmax(floor[active], wald) if scorer.has_floors else floor[active]
            hope = criterion(np.fmax(floor[active], wald), fewest, active[:, None])
            hope[~(drops & np.isfinite(hope) & np.isfinite(current)[:, None])] = -np.inf
            misfits, ranks, values = _score_hopeful(
                scorer, criterion, chosen[active], active, drops | adds, hope, current
            )
            if scorer.has_floors:
                sound = drops & np.isfinite(values) & (ranks < rank[:, None])
                floor[active] = np.where(sound, misfits, floor[active])
            by_kind = np.hstack([np.where(kind, values, np.inf) for kind in (drops, adds)])
            term, each = first_least(by_kind) % terms, np.arange(len(active))
            better = values[each, term] < current - TIE
            lost = np.isinf(current) & ~better
            idle = drops & (((ranks == rank[:, None]) & np.isfinite(values)) | lost[:, None])
            forced = idle.any(axis=1)
            term[forced] = terms - 1 - idle[forced, ::-1].argmax(axis=1)
            moving = better | forced
            active, each, term = active[moving], each[moving], term[moving]
            chosen[active, term] ^= True
            floor[active[chosen[active, term]]] = -np.inf
            current, misfit, rank = (x[each, term] for x in (values, misfits, ranks))
            if not len(active):
                break
        return chosen[None]

    def _allowed(self, chosen: Array) -> tuple[Array, Array]:
        """Return the terms that may be dropped, and those that may be added."""
        needs = self.model.needs
        drops = chosen & ~self.kept & ~(chosen @ needs) & (self.direction != "forward")
        adds = ~chosen & ~(~chosen @ needs.T) & (self.direction != "backward")
        return drops, adds

    def _dispersion(self, counts: Array, too_wide: Array) -> Array:
        """Return what each training set's log-likelihood is divided by."""
        dispersion = np.ones(len(counts))
        if not self.likelihood.is_quasi:
            return dispersion
        todo = np.ones(len(counts), dtype=bool)
        for chosen, some in (np.ones_like(self.kept), ~too_wide), (self.kept, todo):
            if some.any():
                fitted = regression_of(with_chosen(self.model, chosen)).fit(counts[some])
                dispersion[some] = fitted.pearson(fitted.in_sample())
                todo[some] = ~(np.isfinite(dispersion[some]) & (dispersion[some] > 1e-8))
        return np.where(todo, 1, dispersion)


def _score_hopeful(
    scorer: Scorer,
    criterion: Callable[[Array, Array, Array], Array],
    chosen: Array,
    split: Array,
    allowed: Array,
    hope: Array,
    current: Array,
) -> tuple[Array, Array, Array]:
    """Return the moves' misfits, ranks and criteria; infinite where `hope` shows that one loses.

    `hope` is a lower bound on the criterion. The likeliest drop goes first, to set the mark.
    """
    misfit, values = np.full((2, *allowed.shape), np.inf)
    ranks, left, best = np.zeros(allowed.shape), allowed.copy(), current[:, None]
    unknown = np.isinf(hope)
    likeliest = np.where(unknown, np.inf, hope).argmin(axis=1)[:, None] == np.arange(hope.shape[1])
    for turn in unknown | likeliest, allowed:
        if (now := left & turn & (hope <= best + _FLOOR_ERROR)).any():
            found = scorer.moves(chosen, split, now)
            misfit[now], ranks[now] = found[0][now], found[1][now]
            values[now] = criterion(*found, split[:, None])[now]
            left, best = left & ~now, np.minimum(best, values.min(axis=1, keepdims=True))
    return misfit, ranks, values


class AdditiveStepwise(StepwiseSearch):
    """The same among smooths and random effects, whose penalties each step chooses anew."""

    shrinks = True
    fitted_type, joint_type = FittedAdditiveSearch, FittedJointAdditive

    @property
    def unpenalised(self) -> Regression:
        """The model of the unpenalised columns."""
        return Additive(self.model).unpenalised

    @property
    def problem(self) -> Problem:
        """The problem whose matrix the fits' theta multiplies."""
        return Additive(self.model).problem

    def scorer(self, counts: Array, tolerance: float) -> Scorer:
        """Return what scores subsets on each row of (B, n) counts."""
        return AdditiveScorer(self.model, counts, tolerance)
