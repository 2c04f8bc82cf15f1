"""A parsed formula."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from selreport.errors import FormulaError
from selreport.formulas.expressions import Expression, variables_of
from selreport.formulas.scope import Scope
from selreport.formulas.syntax import Node, quote_name, read_formula
from selreport.formulas.terms import Term, expand


@dataclass(frozen=True)
class Formula:
    """A response, terms and offsets, checked against the names of the data's columns.

    Attributes
    ----------
    text : str
        The formula as given.
    response : Expression
        The left side.
    terms : tuple of Term
        By degree and then as written, without the intercept.
    intercept : bool
        Whether the model has one.
    offsets : tuple of Expression
        The `offset(...)` terms.
    written : tuple of Term
        The terms in the order written, on which patsy's order of columns depends.
    """

    text: str
    response: Expression = field(repr=False)
    terms: tuple[Term, ...] = field(repr=False)
    intercept: bool = field(repr=False)
    offsets: tuple[Expression, ...] = field(repr=False)
    written: tuple[Term, ...] = field(repr=False, compare=False)

    @cached_property
    def predictors(self) -> tuple[Expression, ...]:
        """Each distinct factor, and then the offsets."""
        factors = {x.text: x for term in self.terms for x in term.expressions}
        return (*factors.values(), *self.offsets)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The data columns that the model needs, those of the response first."""
        return variables_of((self.response, *self.predictors))

    @cached_property
    def penalised(self) -> bool:
        """Whether it has a smooth or a random effect."""
        return any(term.penalised for term in self.terms)

    def with_terms(self, terms: Iterable[Term]) -> "Formula":
        """Return the formula with other terms, and the same response, intercept and offsets."""
        ordered = _in_order(terms)
        text = self.text_with(ordered)
        return _checked(replace(self, text=text, terms=ordered, written=ordered))

    def text_with(self, terms: Iterable[Term]) -> str:
        """Return the text that `with_terms` would give."""
        labels = [term.label for term in _in_order(terms)]
        if not (self.intercept and labels):
            labels.insert(0, "1" if self.intercept else "0")
        return f"{self.response.label} ~ {' + '.join(labels + [x.label for x in self.offsets])}"


def parse(
    text: str,
    columns: Sequence[str],
    namespace: Mapping[str, object] | None = None,
    *,
    dot_excludes: Collection[str] = (),
) -> Formula:
    """Read a formula in R's or statsmodels' spelling.

    Parameters
    ----------
    text : str
        The formula.
    columns : sequence of str
        The names of the data's columns.
    namespace : mapping, optional
        The user's own functions and constants.
    dot_excludes : collection of str
        Columns that `.` leaves out, besides those of the response.

    Returns
    -------
    Formula
    """
    if not isinstance(text, str):
        raise FormulaError(f"A formula is text such as 'y ~ x', not {text!r:.60}.")
    scope = Scope(dict.fromkeys(map(str, columns)), namespace or {})
    try:
        left, right = read_formula(text)
        response = _response(left, scope)
        excluded = {*response.variables, *dot_excludes}
        terms, intercept = expand(right, scope, (x for x in scope.columns if x not in excluded))
    except FormulaError as error:
        raise FormulaError(_backtick_hint(text, scope.columns) + str(error)) from None

    offsets = {term: x for term in terms for x in term.expressions if x.calls("offset")}
    for term, offset in offsets.items():
        if len(term.factors) > 1:
            raise offset.place.error("An offset can't be part of an interaction; add it with '+'.")
    written = tuple(term for term in terms if term not in offsets)
    for x in (x for term in written for x in term.expressions if x.kind == "column"):
        if x.place.source == "." and re.fullmatch(r"Unnamed: \d+", x.value):
            raise x.place.error(
                f"'.' takes in {x.value!r}, which had no header and may be saved row numbers. "
                f"Drop or rename it, or write '. - {x.text}'."
            )
    return _checked(
        Formula(text, response, _in_order(written), intercept, tuple(offsets.values()), written)
    )


def _in_order(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(sorted(dict.fromkeys(terms), key=lambda term: len(term.factors)))


def _response(left: Node, scope: Scope) -> Expression:
    response = scope.variable(left)
    if (
        left.kind == "chain"
        and left.value == ("+",)
        and all(x.variables for x in response.arguments)
    ):
        raise left.place.error(
            "On the left, a + b is a sum to R but successes and failures to statsmodels. "
            "Write I(a + b) or cbind(a, b)."
        )
    if response.calls("cbind") and len(response.arguments) != 2:
        raise left.place.error("On the left, cbind() takes the successes and the failures.")
    return response


def _checked(formula: Formula) -> Formula:
    """Refuse the response among the predictors.

    A left side of several columns may share some with the right, as a rate does its exposure.
    """
    response = formula.response
    shared = set(response.variables)
    counts = response.arguments if response.calls("cbind") else ()
    outcome = (counts[0] if counts else response).variables
    revealed: set[str] = set()
    for x in formula.predictors:
        if shared.isdisjoint(x.variables):
            continue
        if len(x.variables) == 1:
            revealed.update(x.variables)
        if len(shared) == 1 or x in (response, *counts) or revealed.issuperset(outcome):
            name = next(name for name in x.variables if name in shared)
            raise x.place.error(
                f"The response is among the predictors: {x.label:.60} uses {name!r}, and so "
                "would predict it from itself. Remove that term."
            )
    return formula


def _backtick_hint(text: str, columns: Iterable[str]) -> str:
    for name in sorted(columns, key=len, reverse=True):
        quoted = any(f"{quote}{name}{quote}" in text for quote in "`'\"")
        needs_quotes = quote_name(name) != name and name != "Intercept"
        if needs_quotes and name in text and not quoted and any(map(str.isalpha, name)):
            return f"Write the column {name!r} in backticks, as {quote_name(name)}. "
    return ""
