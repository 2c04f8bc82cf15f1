"""The right side of a formula, expanded into terms by patsy's algebra."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import comb
from typing import NamedTuple

import patsy
from patsy.desc import Evaluator, IntermediateExpr
from patsy.infix_parser import ParseNode, Token

from selreport.errors import LimitError
from selreport.formulas import syntax
from selreport.formulas.expressions import Expression, column, variables_of
from selreport.formulas.limits import MAX_EXPANSION_STEPS, MAX_TERMS
from selreport.formulas.penalties import random_terms, smooth_term
from selreport.formulas.scope import Scope
from selreport.formulas.syntax import INFIX, Node, Place

_TERM_OPERATORS = {"+", "-", "*", "/", ":", "%in%", "^", "**"}

_STEPS_PER_COLUMN = 10  # making a term of a column is slower than one step of crossing terms

# patsy's operators, with a kind of leaf that holds terms which are already expanded.
_ALGEBRA = Evaluator()
_ALGEBRA.add_op("TERMS", 0, lambda _, node: IntermediateExpr(False, None, False, node.token.extra))


@dataclass(frozen=True)
class Term:
    """A main effect or an interaction. Terms are equal when they have the same factors.

    Attributes
    ----------
    factors : frozenset of str
        The factors' canonical texts. A term is marginal to those whose factors include its own.
    label : str
        The term as a formula spells it.
    expressions : tuple of Expression
        The factors in the order written.
    """

    factors: frozenset[str] = field(repr=False)
    label: str = field(compare=False)
    expressions: tuple[Expression, ...] = field(compare=False, repr=False)

    @property
    def random(self) -> bool:
        """Whether it is a random effect."""
        return self.expressions[0].kind == "random" if self.expressions else False

    @cached_property
    def penalised(self) -> bool:
        """Whether it is a smooth or a random effect."""
        return any(x.penalised for x in self.expressions)

    @property
    def variables(self) -> tuple[str, ...]:
        """The data columns that it uses."""
        return variables_of(self.expressions)


class _Sum(NamedTuple):
    """Terms, and whether the intercept was last added, removed, or never mentioned."""

    terms: tuple[patsy.Term, ...] = ()
    intercept: bool | None = None


def expand(right: Node, scope: Scope, dot: Iterable[str]) -> tuple[list[Term], bool]:
    """Return the terms as written, offsets among them, and whether there is an intercept."""
    expander = _Expander(scope, list(dot))
    result = expander.expand(right)
    terms = []
    for term in result.terms:
        parts = tuple(expander.factors[text] for text in term.factors)
        labels = [x.label if x.precedence == syntax.ATOM else f"({x.label})" for x in parts]
        terms.append(Term(frozenset(term.factors), ":".join(labels), parts))
        if terms[-1].penalised and len(parts) > 1:
            raise parts[-1].place.error(
                "A smooth or a random effect can't be crossed with another term. Write "
                "g + s(x, by = g), (0 + x | g) or (1 | a:b)."
            )
    return terms, result.intercept is not False


@dataclass
class _Expander:
    scope: Scope
    dot: list[str]
    factors: dict[str, Expression] = field(default_factory=dict)
    steps: int = 0

    def expand(self, node: Node) -> _Sum:
        kind, value, children, place, _ = node
        if kind == "group" and _is_bar(children[0]):
            return _Sum(tuple(map(self.term, random_terms(children[0], self.scope))))
        if kind == "call" and value == "s" and not callable(self.scope.namespace.get(value)):
            return _Sum((self.term(smooth_term(node, self.scope)),))
        if kind == "group":
            return self.expand(children[0])
        if kind == "number" and float(value.removesuffix("L")) in (0, 1):
            return _Sum((), float(value.removesuffix("L")) == 1)
        if kind == "name" and value == ".":
            _check_count(len(self.dot), place)
            self.spend(_STEPS_PER_COLUMN * len(self.dot), place)
            return _Sum(tuple(self.term(column(name, place)) for name in self.dot))
        if kind == "prefix" and value in "+-":
            return self.add([value], children)
        if kind == "prefix" and value == "~":
            raise place.error("A formula has only one '~'.")
        if kind == "chain" and _TERM_OPERATORS.issuperset(value):
            if INFIX[value[0]] == syntax.SUM:
                return self.add(["+", *value], children)
            return self.power(node) if INFIX[value[0]] == syntax.POWER else self.multiply(node)
        _check_operators(node)
        return _Sum((self.term(self.scope.variable(node)),))

    def term(self, factor: Expression) -> patsy.Term:
        self.factors.setdefault(factor.text, factor)
        return patsy.Term([factor.text])

    def add(self, signs: list[str], operands: Iterable[Node]) -> _Sum:
        """Add and remove terms in one pass; patsy's own sum is recursive and quadratic."""
        terms: dict[patsy.Term, None] = {}
        intercept = None
        for sign, operand in zip(signs, operands, strict=True):
            part = self.expand(operand)
            if part.intercept is not None:
                intercept = part.intercept == (sign == "+")
            if sign == "+":
                terms.update(dict.fromkeys(part.terms))
                _check_count(len(terms), operand.place)
                continue
            for term in part.terms:
                if any(self.factors[text].calls("offset") for text in term.factors):
                    raise operand.place.error("An offset can't be subtracted; write offset(-x).")
                terms.pop(term, None)
        return _Sum(tuple(terms), intercept)

    def multiply(self, node: Node) -> _Sum:
        left, intercept = self.operand(node.children[0])
        for operator, child in zip(node.value, node.children[1:], strict=True):
            right, mentioned = self.operand(child)
            intercept = intercept if mentioned is None else mentioned
            if operator == "%in%":
                operator, right = ":", (patsy.Term([x for term in right for x in term.factors]),)
            if operator != "/" and len(left) * len(right) > 2 * MAX_TERMS:
                _check_count(len(left) * len(right), node.place)
            self.spend(len(left) * _size(right) + len(right) * _size(left), node.place)
            left = _apply(operator, left, _leaf(right))
            _check_count(len(left), node.place)
        return _Sum(left, intercept)

    def power(self, node: Node) -> _Sum:
        base, intercept = self.operand(node.children[0])
        exponent = self.scope.resolve(node.children[1]).value
        if not isinstance(exponent, int | float) or exponent < 1 or exponent % 1 != 0:
            raise node.place.error(
                "Among terms, a power crosses them up to a whole order, as in (a + b + c)^2. "
                "For arithmetic use I(), as in I(x^0.5)."
            )
        order = int(min(exponent, len(base)))
        distinct = len({x for term in base for x in term.factors})
        widest = order * max((len(term.factors) for term in base), default=0)
        count = min(_choices(len(base), order), _choices(distinct, widest))
        _check_count(count, node.place)
        self.spend(2 * _size(base) * min(count, _choices(len(base), order - 1)), node.place)
        number = ParseNode("NUMBER", Token("NUMBER", None, str(max(order, 1))), [], None)
        return _Sum(_apply("**", base, number), intercept)

    def operand(self, node: Node) -> _Sum:
        result = self.expand(node)
        if not result.terms and (result.intercept is not None or node.kind == "prefix"):
            raise node.place.error(
                "Only terms can be crossed or nested. For arithmetic use I(), as in I(1 / x)."
            )
        return result

    def spend(self, steps: int, place: Place) -> None:
        """Bound the work, which repeated terms can make far larger than the result."""
        self.steps += steps
        if self.steps > MAX_EXPANSION_STEPS:
            raise place.error(
                f"Expanding the formula takes more than {MAX_EXPANSION_STEPS:,} steps, which is "
                "the limit. Write each interaction once.",
                LimitError,
            )


def _size(terms: tuple[patsy.Term, ...]) -> int:
    return sum(len(term.factors) for term in terms)


def _leaf(terms: tuple[patsy.Term, ...]) -> ParseNode:
    return ParseNode("TERMS", Token("TERMS", None, terms), [], None)


def _apply(operator: str, left: tuple[patsy.Term, ...], right: ParseNode) -> tuple[patsy.Term, ...]:
    result = _ALGEBRA.eval(ParseNode(operator, None, [_leaf(left), right], None))
    return result.terms


def _choices(items: int, most: int) -> int:
    """Count the ways to choose from 1 to `most` items, stopping once past the limit."""
    count = 0
    for size in range(1, min(items, most) + 1):
        count += comb(items, size)
        if count > MAX_TERMS:
            break
    return count


def _check_count(count: int, place: Place) -> None:
    if count > MAX_TERMS:
        raise place.error(
            f"The formula expands to more than {MAX_TERMS:,} terms, which is the limit. "
            "Cross fewer columns, or to a lower order.",
            LimitError,
        )


def _is_bar(node: Node) -> bool:
    return node.kind == "chain" and INFIX[node.value[0]] == syntax.OR


def _check_operators(node: Node) -> None:
    """Refuse operators outside I() whose meaning among terms is in doubt."""
    if node.kind not in ("chain", "prefix"):
        return
    if _is_bar(node):
        raise node.place.error(
            "A random effect goes in brackets, as in x + (1 | g). For a logical 'or' write "
            "I(a | b)."
        )
    mixed = node.kind == "chain" and not _TERM_OPERATORS.isdisjoint(node.value)
    if mixed or any(x.kind == "chain" and x.value[0] in _TERM_OPERATORS for x in node.children):
        raise node.place.error(
            "It isn't clear which of these operators join terms. "
            "Put each calculation inside I(), as in z + I(x > 3)."
        )
