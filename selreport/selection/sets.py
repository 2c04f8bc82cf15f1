"""Families of formulas: nested sequences, all subsets, and grids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import prod
from numbers import Integral
from string import Formatter
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.assessment.procedure import Glm, Procedure, Submodels, can_slice, with_chosen
from selreport.errors import ArgumentError, LimitError, SelreportError, suggest
from selreport.formulas import Formula, Term, parse
from selreport.model import Model
from selreport.selection.candidates import Candidate
from selreport.solver.matrix import pieces

MAX_SUBSETS = 2**20
MAX_GRID = 10_000
SLICE_UP_TO = 64  # columns; wider subsets are quicker to fit one by one


@dataclass(frozen=True, eq=False)
class Nested(Candidate):
    """The intercept alone, then one more term at a time. Made by `nested`."""

    def procedures(self, model: Model) -> list[Procedure]:
        """Return a model for each leading run of the terms."""
        terms = model.formula.terms
        first = 0 if model.formula.intercept else min(1, len(terms))
        return [Glm(model.with_terms(terms[:size])) for size in range(first, len(terms) + 1)]


@dataclass(frozen=True, eq=False)
class Subsets(Candidate):
    """Every subset of the terms that respects marginality. Made by `subsets`."""

    keep: tuple[str, ...] = ()
    max_terms: int | None = None

    def check(self, formula: Formula) -> None:
        """Refuse too many subsets."""
        self._chosen(formula)

    def procedures(self, model: Model) -> list[Procedure]:
        """Return the subsets, from the smallest up, in batches where they can share columns."""
        chosen = self._chosen(model.formula)
        if can_slice(model) and model.design.shape[1] <= SLICE_UP_TO:
            return [Submodels(model, chosen[piece]) for piece in pieces(len(chosen), 512)]
        return [Glm(with_chosen(model, row)) for row in chosen]

    def _chosen(self, formula: Formula) -> Array:
        kept = named_terms(formula, self.keep)
        if self.max_terms is not None and self.max_terms < kept.sum():
            raise ArgumentError(
                f"keep needs {kept.sum()} terms, their margins included, but max_terms is "
                f"{self.max_terms}. Raise max_terms, or keep fewer."
            )
        if self.max_terms == 0 and not formula.intercept:
            raise ArgumentError(
                f"{formula.text!r:.80} has no intercept, so max_terms=0 leaves nothing to fit. "
                "Raise max_terms."
            )
        chosen = marginal_subsets(formula.terms, kept, self.max_terms)
        return chosen if formula.intercept or len(chosen) == 1 else chosen[chosen.any(axis=1)]


def nested(formula: str, *, family: Any = None) -> Candidate:
    """Return the intercept alone, and then one more term at a time.

    Parameters
    ----------
    formula : str
        Its terms enter as written, main effects before interactions.
    family : optional
        By default, the `family` given to `compare`.

    Returns
    -------
    Candidate
    """
    return Nested(formula, family)


def subsets(
    formula: str,
    keep: str | Iterable[str] = (),
    max_terms: int | None = None,
    *,
    family: Any = None,
) -> Candidate:
    """Return every subset of a formula's terms in which each interaction has its margins.

    Parameters
    ----------
    formula : str
    keep : str or iterable of str
        Terms that every subset has.
    max_terms : int, optional
        The most terms in a subset, those kept included.
    family : optional
        By default, the `family` given to `compare`.

    Returns
    -------
    Candidate
        `compare` refuses it if there are more than 2^20 subsets.
    """
    if max_terms is not None:
        max_terms = whole_number("max_terms", max_terms, least=0)
    return Subsets(formula, family, term_names(keep), max_terms)


def grid(template: str, /, **values: Iterable[Any]) -> list[str]:
    """Fill a template with each combination of values.

    Parameters
    ----------
    template : str
        A formula with fields in braces.
    **values : iterable
        The values of each field.

    Returns
    -------
    list of str

    Examples
    --------
    >>> grid("y ~ poly(x, {d})", d=range(1, 3))
    ['y ~ poly(x, 1)', 'y ~ poly(x, 2)']
    """
    if not isinstance(template, str):
        raise ArgumentError(
            f"A template is text such as 'y ~ poly(x, {{d}})', not {template!r:.60}."
        )
    try:
        fields = {name for _, name, _, _ in Formatter().parse(template) if name is not None}
    except ValueError as error:
        raise ArgumentError(f"The template {template!r} has unmatched braces: {error}.") from None
    if fields != set(values):
        raise ArgumentError(
            f"The template has the fields {sorted(fields)}, but values were given for "
            f"{sorted(values)}. Give each field its values, as in "
            "grid('y ~ poly(x, {d})', d=[1, 2])."
        )
    options = [_options(name, each) for name, each in values.items()]
    if prod(map(len, options)) > MAX_GRID:
        raise LimitError(f"The grid has too many formulas; the limit is {MAX_GRID:,}. Thin it out.")
    try:
        return [template.format(**dict(zip(values, row, strict=True))) for row in product(*options)]
    except (ValueError, TypeError, LookupError) as error:
        raise ArgumentError(
            f"The template {template!r} can't be filled: {error}. Write fields as {{d}}."
        ) from None


def _options(name: str, values: Any) -> list[Any]:
    """Return a field's values, with arrays as lists so that they are written in full."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    options = [x.tolist() if hasattr(x, "tolist") else x for x in islice(values, MAX_GRID + 1)]
    if not options:
        raise ArgumentError(f"The field {name!r} has no values. Give it at least one.")
    return options


def whole_number(name: str, value: Any, least: int) -> int:
    """Return an argument that must be a whole number, no less than `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ArgumentError(f"{name}={value!r} can't be used. Give a whole number from {least} up.")
    return int(value)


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
