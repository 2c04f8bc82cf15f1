"""Formulas to designs and responses, sharing the work among the candidates of one comparison."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import patsy
from patsy.redundancy import pick_contrasts_for_term

from selreport.arrays import Array
from selreport.data.columns import Column
from selreport.errors import LimitError
from selreport.formulas.blocks import Block, Part
from selreport.formulas.categories import Levels, r_levels
from selreport.formulas.contrasts import Coding, code_levels
from selreport.formulas.design import Design, Encoding, factor_data, sum_of_offsets
from selreport.formulas.evaluation import Recipe, explain, learn
from selreport.formulas.expressions import Expression
from selreport.formulas.formula import Formula
from selreport.formulas.limits import MAX_COLUMNS, MAX_CROSSED_FACTORS
from selreport.formulas.penalties import Penalty, random_blocks, smooth_blocks
from selreport.formulas.response import Response, as_response, check_labels, declares_order
from selreport.formulas.terms import Term
from selreport.formulas.values import Categories, Misuse, Numbers

_INTERCEPT = Term(frozenset(), "Intercept", ())
_LOGICAL = Levels((False, True))

Evaluated = tuple[Recipe, Numbers | Categories]


class Coder:
    """Evaluates each factor once, and codes each term once for each way that it is coded.

    Parameters
    ----------
    columns : mapping of str to Column
        The rows used: at least one, with no missing values.
    counts : ndarray, optional
        How many observations each row stands for, in knots, means and the like.
    """

    def __init__(self, columns: Mapping[str, Column], counts: Array | None = None) -> None:
        self._columns = columns
        self._copies = None if counts is None or counts.max() == 1 else counts.astype(float)
        self._factors: dict[str, Evaluated] = {}
        self._data: dict[str, Array] = {}
        self._offsets: dict[str, Evaluated] = {}
        self._responses: dict[tuple[str, bool], tuple[Recipe, Response, Response]] = {}
        self._codings: dict[tuple[str, bool], Coding] = {}
        self._blocks: dict[tuple[str, frozenset[tuple[str, bool]]], Block] = {}

    def response(self, formula: Formula) -> Response:
        """Return a formula's response."""
        return self._left(formula.response)[1]

    def design(self, formula: Formula) -> Design:
        """Return a formula's design."""
        left, response, no_rows = self._left(formula.response)
        plain = (x for term in formula.terms if not term.penalised for x in term.expressions)
        factors = {x.text: self._factor(x) for x in plain}
        numeric = {name for name, (recipe, _) in factors.items() if recipe.levels is None}
        blocks: list[Block] = []
        term_of: list[int] = []
        for position, term, full in _choose_codings(formula, numeric):
            blocks.append(self._block(term, full))
            term_of += [position] * len(blocks[-1].names)
            _check_width(len(term_of), term)
        penalties = self._add_penalised(formula, factors, blocks, term_of)
        offsets = [self._offset(x) for x in formula.offsets]
        encoding = Encoding(
            names=tuple(name for block in blocks for name in block.names),
            term_of=np.array(term_of, np.intp),
            blocks=tuple(blocks),
            factors={name: recipe for name, (recipe, _) in factors.items()},
            offsets=tuple(recipe for recipe, _ in offsets),
            left=left,
            no_rows=no_rows,
            penalties=penalties,
        )
        # Designs share one array object for each factor, so that a pickle holds it once.
        data = {
            name: self._data.setdefault(name, factor_data(v)) for name, (_, v) in factors.items()
        }
        return Design(encoding, len(response.values), data, sum_of_offsets(offsets))

    def _add_penalised(
        self,
        formula: Formula,
        factors: dict[str, Evaluated],
        blocks: list[Block],
        term_of: list[int],
    ) -> tuple[Penalty, ...]:
        """Add the smooths' unpenalised lines, then their curves, and then the random effects."""
        terms = [(j, term) for j, term in enumerate(formula.terms) if term.penalised]
        terms.sort(key=lambda each: each[1].random)
        coded, penalties = [], []
        for position, term in terms:
            x = term.expressions[0]
            for part in x.arguments:
                grouping = x.kind == "random" and part is x.arguments[0]
                factors[part.text] = self._grouping(part) if grouping else self._factor(part)
            values = [factors[part.text][1] for part in x.arguments]
            code = random_blocks if x.kind == "random" else smooth_blocks
            free, block, own = code(x, *values)
            coded.append((position, term, block, own))
            blocks += free
            term_of += [position] * sum(len(block.names) for block in free)
        for position, term, block, own in coded:
            penalties += [replace(each, columns=each.columns + len(term_of)) for each in own]
            blocks.append(block)
            term_of += [position] * len(block.names)
            _check_width(len(term_of), term)
        return tuple(penalties)

    def _grouping(self, x: Expression) -> Evaluated:
        if x.text not in self._factors:
            recipe, value = learn(x, self._columns, self._copies)
            for part in x.arguments:  # identifiers, numbers and dates are all fair labels here
                if part.kind == "column":
                    self._columns[part.value].check_spelling()
            self._factors[x.text] = replace(recipe, grouping=True), value
        return self._factors[x.text]

    def _left(self, x: Expression) -> tuple[Recipe, Response, Response]:
        ordered = declares_order(x, self._columns)  # ordered(y) has the text of factor(y)
        if (key := (x.text, ordered)) not in self._responses:
            recipe, value = learn(x, self._columns, self._copies)
            if isinstance(value, Categories):
                check_labels(recipe, value)
                if value.column is not None:
                    levels = Levels(r_levels(value))  # in plain text, "Yes" follows "no"
                    recipe, value = replace(recipe, levels=levels), levels(value)
            response = replace(as_response(recipe, value), ordered=ordered)
            trials = None if response.trials is None else np.empty(0)
            no_rows = replace(response, values=np.empty(0), trials=trials)
            self._responses[key] = recipe, response, no_rows
        return self._responses[key]

    def _offset(self, x: Expression) -> Evaluated:
        if x.text not in self._offsets:
            self._offsets[x.text] = learn(x, self._columns, self._copies)
        return self._offsets[x.text]

    def _factor(self, x: Expression) -> Evaluated:
        if x.text in self._factors:
            return self._factors[x.text]
        recipe, value = learn(x, self._columns, self._copies)
        if isinstance(value, Categories):
            if value.column is not None:
                value.column.check_categorical()
            for part in x.arguments if x.calls("interaction", "paste", "paste0") else ():
                if part.kind == "column":
                    self._columns[part.value].check_categorical()
        elif value.logical and value.values.ndim == 1:
            recipe, value = replace(recipe, levels=_LOGICAL), _LOGICAL(value)
        self._factors[x.text] = recipe, value
        return recipe, value

    def _coding(self, x: Expression, value: Categories, full: bool) -> Coding:
        if (x.text, full) not in self._codings:
            try:
                self._codings[x.text, full] = code_levels(value.levels, value.contrast, full)
            except Misuse as misuse:
                raise explain(misuse, x) from None
        return self._codings[x.text, full]

    def _block(self, term: Term, full: Mapping[str, bool]) -> Block:
        key = term.label, frozenset(full.items())
        if key in self._blocks:
            return self._blocks[key]
        parts, labels = [], []
        for x in term.expressions:
            value = self._factors[x.text][1]
            if isinstance(value, Numbers):
                coding, width = None, 1 if value.values.ndim < 2 else len(value.values)
                suffixes = tuple(f"[{j}]" for j in range(width)) if width > 1 else ("",)
            elif x.text in full:
                coding = self._coding(x, value, full[x.text])
                suffixes = coding.suffixes
            else:
                continue
            parts.append(Part(x.text, len(suffixes), coding))
            labels.append([x.label + suffix for suffix in suffixes])
        _check_width(prod(part.width for part in parts), term)
        names = tuple(":".join(reversed(x)) or "Intercept" for x in product(*reversed(labels)))
        self._blocks[key] = Block(tuple(parts), names)
        return self._blocks[key]


def _choose_codings(
    formula: Formula, numeric: set[str]
) -> Iterator[tuple[int, Term, Mapping[str, bool]]]:
    """Yield each block's term, its position, and which of its factors are coded in full.

    As in patsy, terms are grouped by their numeric factors, and only a group's own terms can
    make each other redundant.
    """
    groups: dict[frozenset[str], list[tuple[int, Term]]] = {
        frozenset(): [(-1, _INTERCEPT)] if formula.intercept else []
    }
    for term in formula.written:
        groups.setdefault(term.factors & numeric, [])
    for position, term in enumerate(formula.terms):
        if term.penalised:
            continue
        if len(term.factors - numeric) > MAX_CROSSED_FACTORS:
            raise LimitError(
                f"The term {term.label:.80} crosses more than {MAX_CROSSED_FACTORS} categorical "
                "factors, which is the limit. Combine them into one column."
            )
        groups[term.factors & numeric].append((position, term))
    for group in groups.values():
        spanned: set[Any] = set()
        for position, term in group:
            if len(group) == 1 and term.factors <= numeric:  # nothing to choose
                yield position, term, {}
                continue
            factors = patsy.Term([x.text for x in term.expressions])
            for full in pick_contrasts_for_term(factors, numeric, spanned):
                yield position, term, full


def _check_width(columns: int, term: Term) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"With {term.label:.80} the design has at least {columns:,} columns, and the limit "
            f"is {MAX_COLUMNS:,}. Merge rare levels, or cross fewer factors."
        )
