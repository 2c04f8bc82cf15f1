"""The best subset of each size, found exactly."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from selreport.arrays import Array, in_memory, pieces
from selreport.errors import ArgumentError, LimitError, whole_number
from selreport.formulas import Formula
from selreport.formulas.limits import MAX_TERMS
from selreport.procedures.cache import recent
from selreport.procedures.candidates import Candidate, refuse_penalised
from selreport.procedures.marginality import marginal_subsets, named_terms, term_names
from selreport.procedures.model import Model
from selreport.procedures.regression import Regression
from selreport.procedures.searches.scores import Scorer
from selreport.procedures.searches.search import TIE, Search, Searched, first_least
from selreport.solver import costs
from selreport.solver.leaps import contenders

MAX_LISTED = 2**16  # subsets, for any family
MAX_LEAPS_TERMS = 32  # for least squares, besides those kept
MAX_LEAPS_COLUMNS = 128
_ROWS_PER_COLUMN = 1.75  # a resample fits exactly with 0.63 n columns, and then no bound excludes
_REMEDY = "Give smaller sizes= or keep=, or use sr.stepwise or sr.lasso."


@dataclass(frozen=True, eq=False)
class BestSubset(Searched):
    """The best subset of a formula's terms for each size. Made by `best_subset`."""

    sizes: tuple[int, ...] | None = None
    keep: tuple[str, ...] = ()

    def check(self, formula: Formula) -> None:
        """Refuse sizes that don't exist, and a search too large for any family."""
        refuse_penalised(formula, "best_subset", "it ranks subsets by deviance, whatever their df")
        kept = named_terms(formula, self.keep)
        sizes, free = self.sizes_for(formula), np.count_nonzero(~kept)
        if free > MAX_LEAPS_TERMS and _listed(formula, kept, sizes[-1]) is None:
            raise LimitError(
                f"best_subset has {free:,} terms to choose from. The limit is {MAX_LEAPS_TERMS} "
                f"for least squares, and otherwise {MAX_LISTED:,} subsets. {_REMEDY}"
            )

    def procedures(self, model: Model) -> list[Regression]:
        """Return the search, which has a member for each size."""
        return [BestSubsetSearch(model, self)]

    def sizes_for(self, formula: Formula) -> list[int]:
        """Return the numbers of terms, rising."""
        least, most = int(named_terms(formula, self.keep).sum()), len(formula.terms)
        if self.sizes is None:
            return list(range(max(least, min(1, most)), most + 1))
        for size in self.sizes:
            if not least <= size <= most:
                raise ArgumentError(
                    f"{formula.text!r:.80} has no subset of {size} terms. Give sizes from {least} "
                    f"to {most}; terms that are kept count."
                )
        return sorted(set(self.sizes))


def best_subset(
    formula: str,
    sizes: int | Iterable[int] | None = None,
    *,
    keep: str | Iterable[str] = (),
    family: Any = None,
) -> Candidate:
    """Return the best subset of each size, which is found again in every fold and resample.

    The best has the least deviance, or the greatest likelihood where a shape is estimated, among
    the subsets in which each interaction has its margins. Ties go to the terms written first.

    Parameters
    ----------
    formula : str
    sizes : int or iterable of int, optional
        The numbers of terms, those kept included. By default, from one term to all.
    keep : str or iterable of str
        Terms that every subset has.
    family : optional
        By default, the `family` given to `compare`.

    Returns
    -------
    Candidate
        `compare` refuses it if there are more than 65,536 subsets up to the largest size. Least
        squares may go beyond that, to 32 terms in 128 columns, given 1.75 rows for each column.
    """
    if sizes is None:
        return BestSubset(formula, family, None, term_names(keep))
    given: Any = sizes if np.iterable(sizes) and not isinstance(sizes, str) else [sizes]
    numbers = [whole_number("sizes", size, least=0) for size in islice(given, MAX_TERMS + 2)]
    if not numbers:
        raise ArgumentError("sizes is empty. Give at least one number of terms, or None for all.")
    return BestSubset(formula, family, tuple(sorted(set(numbers))), term_names(keep))


class BestSubsetSearch(Search):
    """Skips the subsets that can't be best, as no subset fits better than one that holds it."""

    by_deviance = True

    def __init__(self, model: Model, spec: BestSubset) -> None:
        self.sizes = spec.sizes_for(model.formula)
        super().__init__(model, spec.keep, "best_subset", [f"size {size}" for size in self.sizes])
        (n, p), free = self.model.design.shape, np.count_nonzero(~self.kept)
        obstacles = {
            f"the family is {model.family.label}": not model.family.is_least_squares,
            f"it has {free:,} terms in {p:,} columns": (
                free > MAX_LEAPS_TERMS or p > MAX_LEAPS_COLUMNS
            ),
            "a factor's margin or the intercept is missing": self.model.implies,
        }
        self.leaps = free >= costs.LEAPS_FROM and not any(obstacles.values())
        obstacles[f"{n:,} rows are too few for {p} columns"] = n < _ROWS_PER_COLUMN * p
        causes = [cause for cause, holds in obstacles.items() if holds]
        if causes and self._subsets is None:
            raise LimitError(
                f"best_subset would have more than {MAX_LISTED:,} subsets to try, which is the "
                f"limit where {causes[0]}. {_REMEDY}"
            )

    def only(self, member: int) -> Search:
        """Return the search for one size."""
        other = super().only(member)
        assert isinstance(other, BestSubsetSearch)
        other.sizes = [self.sizes[member]]
        return other

    def choose(self, scorer: Scorer) -> Array:
        """Return the (sizes, B, terms) best subsets."""
        if self.leaps:
            return self._by_leaps(scorer)
        assert self._subsets is not None
        each = np.arange(len(scorer.counts))
        parts = pieces(len(each), in_memory(len(self._subsets)))
        return np.hstack([self._by_levels(scorer, self._subsets, each[part]) for part in parts])

    @property
    @recent(lambda search: MAX_LISTED)
    def _subsets(self) -> Array | None:
        return _listed(self.model.formula, self.kept, self.sizes[-1])

    def _by_leaps(self, scorer: Scorer) -> Array:
        """Let branch and bound name the contenders, and their exact scores decide."""
        free, count = ~self.kept, len(scorer.counts)
        term_of = np.r_[np.where(free, free.cumsum() - 1, -1), -1][self.model.design.term_of]
        needs = self.model.needs.toarray()[np.ix_(free, free)]
        wanted = np.isin(self.kept.sum() + np.arange(free.sum() + 1), self.sizes)
        split, found = contenders(scorer.vectors, term_of, needs, wanted)
        chosen = np.tile(self.kept, (len(split), 1))
        chosen[:, free] = found
        misfit, rank = scorer.score(chosen, split)
        misfit[scorer.saturated(rank, split)] = np.inf
        cell = np.searchsorted(self.sizes, chosen.sum(axis=1)) * count + split
        least = np.full(len(self.sizes) * count, np.inf)
        np.minimum.at(least, cell, misfit)
        tied = np.flatnonzero(misfit <= least[cell] + TIE)  # in the order of `marginal_subsets`
        first = tied[np.unique(cell[tied], return_index=True)[1]]
        return chosen[first].reshape(len(self.sizes), count, -1)

    def _by_levels(self, scorer: Scorer, subsets: Array, split: Array) -> Array:
        """Go down the sizes, handing each subset's misfit on to its own subsets as a bound."""
        size_of, each, best = subsets.sum(axis=1), np.arange(len(split)), {}
        larger, inherited = subsets[:0], np.empty((0, len(split)))
        for size in range(self.sizes[-1], self.sizes[0] - 1, -1):
            level = subsets[size_of == size]
            bounds = np.full((len(level), len(split)), -np.inf)
            for parents, children in _pairs(larger, level):
                bounds[children] = np.maximum(bounds[children], inherited[parents])
            if size in self.sizes:
                scores, tried = np.full(bounds.shape, np.inf), np.zeros(bounds.shape, dtype=bool)
                for most in (1, 4, 32, len(level)):  # the likeliest first, to rule out the rest
                    leader, least = first_least(scores.T), scores.min(axis=0)
                    earlier = np.arange(len(level))[:, None] < leader
                    hopeful = ~tried & (bounds < least + np.where(earlier, TIE, -TIE))
                    order = np.argsort(np.where(hopeful, bounds, np.inf), axis=0, kind="stable")
                    hopeful[order[most:], each] = False
                    i, b = hopeful.nonzero()
                    misfit, rank = scorer.score(level[i], split[b])
                    scores[i, b] = np.where(scorer.saturated(rank, split[b]), np.inf, misfit)
                    bounds[i, b] = np.where(np.isfinite(misfit), misfit, bounds[i, b])
                    tried[i, b] = True
                best[size] = level[first_least(scores.T)]
            larger, inherited = level, bounds
        return np.array([best[size] for size in self.sizes])


def _listed(formula: Formula, kept: Array, most: int) -> Array | None:
    """Return the subsets of up to `most` terms, unless there are too many."""
    try:
        return marginal_subsets(formula.terms, kept, most, MAX_LISTED)
    except LimitError:
        return None


def _pairs(larger: Array, level: Array) -> Iterable[tuple[Array, Array]]:
    """Yield, for each term, the subsets in `larger` that have it and those it leaves in `level`."""

    def keys(subsets: Array) -> Array:
        packed = np.packbits(subsets, axis=1)
        return packed.view(f"V{packed.shape[1]}")[:, 0]

    if not len(larger):
        return
    known = keys(level)
    order = np.argsort(known)
    for term in range(larger.shape[1]):
        parents = np.flatnonzero(larger[:, term])
        wanted = keys(larger[parents] & (np.arange(larger.shape[1]) != term))
        children = order[np.searchsorted(known, wanted, sorter=order) % len(level)]
        exists = known[children] == wanted
        yield parents[exists], children[exists]
