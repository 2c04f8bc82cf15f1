"""Which subsets of terms are allowed: those with `keep`, and with each interaction's margins."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError, LimitError, SelreportError, suggest
from selreport.formulas import Formula, Term, parse

MAX_SUBSETS = 2**20


def term_names(keep: Any) -> tuple[str, ...]:
    """Return a `keep` argument as a tuple of text."""
    names = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"keep={keep!r:.60} can't be used. Name terms, as in keep=['age'].")
    return tuple(sorted(names) if isinstance(keep, set | frozenset) else names)


def margins(terms: Sequence[Term]) -> Array:
    """Return a square array that says whether term i needs term j."""
    needs = np.zeros((len(terms), len(terms)), dtype=bool)
    for i, term in enumerate(terms):
        if len(term.factors) > 1:
            needs[i] = [other.factors < term.factors for other in terms]
    return needs


def named_terms(formula: Formula, names: Iterable[str]) -> Array:
    """Return which of a formula's terms are named, or are margins of those named."""
    by_label = {term.label: term for term in formula.terms}
    wanted: set[Term] = set()
    for name in names:
        try:
            found = (
                [by_label[name]]
                if name in by_label
                else list(parse(f"{formula.response.label} ~ {name}", formula.variables).terms)
            )
        except SelreportError:
            found = []
        if not found or not set(found) <= set(formula.terms):
            raise ArgumentError(
                f"{name!r} is not a term of {formula.text!r}.{suggest(name, by_label)} Name terms "
                "as the formula writes them."
            )
        wanted.update(found)
    return np.array(
        [any(t.factors <= w.factors for w in wanted) for t in formula.terms], dtype=bool
    )


def marginal_subsets(
    terms: Sequence[Term], kept: Array, max_terms: int | None, limit: int = MAX_SUBSETS
) -> Array:
    """Return the subsets that have `kept` and their margins, as (M, terms) booleans by size."""
    needs, most = margins(terms), len(terms) if max_terms is None else max_terms
    bits = np.packbits(np.eye(len(terms), dtype=bool), axis=1)
    chosen, sizes = np.packbits(kept)[None], np.array([kept.sum()])
    for j in np.flatnonzero(~kept):  # terms are in order of degree, so margins come first
        open_to = sizes < most
        if needs[j].any():
            needed = np.packbits(needs[j])
            open_to &= (chosen & needed == needed).all(axis=1)
        if len(chosen) + open_to.sum() > limit:
            raise LimitError(
                f"{len(terms):,} terms give more than {limit:,} subsets, which is the limit. Set "
                "max_terms or keep, or search with sr.stepwise, sr.best_subset or sr.lasso."
            )
        chosen, sizes = (
            np.vstack([chosen, chosen[open_to] | bits[j]]),
            np.r_[sizes, sizes[open_to] + 1],
        )
    ordered = chosen[np.argsort(sizes, kind="stable")]
    return np.unpackbits(ordered, axis=1, count=len(terms)).view(bool)
