"""Syntax to checked expressions: every name is a column, a known function or in the namespace."""

import inspect
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from typing import Any
from unicodedata import normalize

import numpy as np
import patsy

from selreport.columns import column_hint
from selreport.errors import suggest
from selreport.formulas import syntax
from selreport.formulas.categories import CONTRASTS
from selreport.formulas.functions import CONSTANTS, FUNCTIONS, METHODS, PREFIXES, SPELLINGS
from selreport.formulas.syntax import INFIX, PREFIX, Node, Place, quote_name
from selreport.formulas.values import Contrast, spelling

_MISSING_TESTS = {"is.na", "is.nan", "is.finite", "np.isnan", "np.isfinite", "np.nan_to_num"}
_PATSY_CONTRASTS = (patsy.Treatment, patsy.Sum, patsy.Poly, patsy.Helmert, patsy.Diff)


@dataclass(frozen=True)
class Expression:
    """A checked expression.

    Attributes
    ----------
    text : str
        The canonical spelling, by which expressions compare: `np.log(x)` is `log(x)`.
    label : str
        The user's spelling with patsy's spacing, from which columns are named.
    variables : tuple of str
        The data columns that it uses.
    kind : str
        "column", "constant", "chain" (of operators), "call", or "custom" (from the namespace).
    value : object
        The column's name, the constant, the operators, the function's name, or the function.
    arguments : tuple of Expression
        The operands. The last of them go by the names in `keywords`.
    """

    text: str
    label: str = field(compare=False, repr=False)
    variables: tuple[str, ...] = field(compare=False, repr=False)
    place: Place = field(compare=False, repr=False)
    kind: str = field(compare=False, repr=False)
    value: Any = field(compare=False, repr=False)
    arguments: tuple["Expression", ...] = field(default=(), compare=False, repr=False)
    keywords: tuple[str, ...] = field(default=(), compare=False, repr=False)
    precedence: int = field(default=syntax.ATOM, compare=False, repr=False)

    @property
    def is_column(self) -> bool:
        """Whether this is a bare column, perhaps quoted or inside factor(), C() or I()."""
        if self.calls("I", "factor", "C") and len(self.arguments) == 1:
            return self.arguments[0].is_column
        return self.kind == "column"

    def calls(self, *names: str) -> bool:
        """Tell whether this is a call of one of these built-in functions."""
        return self.kind == "call" and self.value in names


def column(name: str, place: Place, label: str | None = None) -> Expression:
    """Return the expression for a column of the data."""
    text = quote_name(name)
    return Expression(text, label or text, (name,), place, "column", name)


@dataclass(frozen=True)
class Scope:
    """The names that a formula can see. A column hides a constant of the same name."""

    columns: Collection[str]
    namespace: Mapping[str, object]

    def variable(self, node: Node) -> Expression:
        """Check a whole factor or response, which must depend on the data."""
        result = self.resolve(node)
        if not result.variables:
            near = suggest(result.label.strip("'\""), self.columns)
            raise node.place.error(
                f"{result.label:.60} is a constant, not a column of the data.{near} Arithmetic "
                "goes inside I(), as in I(2 * x), and an unusual column name in backticks."
            )
        if result.precedence == syntax.ATOM:
            return result
        return replace(result, text=f"I({result.text})")

    def resolve(self, node: Node) -> Expression:
        """Check any expression."""
        kind, value, children, place, _ = node
        if kind in ("name", "quoted"):
            return self._name(node)
        if kind == "number":
            number = float(value.removesuffix("L"))
            exact = value.removesuffix("L").isdigit() and number < 2**53
            return _constant(int(number) if exact else number, spelling(number), value, place)
        if kind == "string":
            return _constant(value, repr(value), place.source, place)
        if kind == "call":
            return self._call(node)
        if kind in ("method", "index"):
            return self._method(node)
        if kind == "keyword":
            raise place.error("Only a function takes named arguments; to compare, write '=='.")
        parts = [self.resolve(child) for child in children]
        if kind == "group":
            return replace(parts[0], label=f"({parts[0].label})")
        if kind == "list":
            text = f"[{', '.join(part.text for part in parts)}]"
            label = value + ", ".join(part.label for part in parts) + place.source[-1]
            return Expression(text, label, _variables(parts), place, "call", "list", tuple(parts))
        if kind == "prefix":
            (x,), level = parts, PREFIX[value]
            text, label = value + _operand(x, level), value + x.label
            name = PREFIXES[value]
            return Expression(text, label, x.variables, place, "call", name, (x,), (), level)
        return _chain(value, parts, place)

    def _name(self, node: Node) -> Expression:
        name, place = node.value, node.place
        if name in self.columns:
            return column(name, place)
        if name in self.namespace:
            text = quote_name(name)
            return _constant(_freeze(self.namespace[name], place), text, text, place)
        if node.kind == "name" and name in CONSTANTS:
            value = CONSTANTS[name]
            return _constant(
                value, next(k for k in CONSTANTS if CONSTANTS[k] is value), name, place
            )
        if node.kind == "name" and name in CONTRASTS:
            return _constant(CONTRASTS[name], CONTRASTS[name].name, name, place)
        if name == ".":
            raise place.error("'.' stands for the other columns only among the terms on the right.")
        if name in ("NA", "NaN", "np.nan"):
            raise place.error(f"A formula can't use {name}. Set values to missing in the data.")
        for known in self.columns:
            if normalize("NFC", known) == normalize("NFC", name):
                return column(known, place)
        hint = suggest(name, self.namespace) or column_hint(name, self.columns)
        if hint.startswith(" Its columns"):
            hint += " An index needs reset_index(), and a constant of your own goes in namespace=."
        raise place.error(f"The data has no column {name!r:.60}.{hint}")

    def _call(self, node: Node) -> Expression:
        typed, place = node.value, node.place
        names = [child.value if child.kind == "keyword" else "" for child in node.children]
        if typed == "Q" and not callable(self.namespace.get(typed)):
            if [child.kind for child in node.children] != ["string"]:
                raise place.error("Q() takes one column name in quotes, as in Q('a b').")
            quoted = node.children[0]
            found = self._name(quoted._replace(kind="quoted"))
            return replace(found, label=f"Q({quoted.place.source})")

        owner, _, method = typed.rpartition(".")
        custom = self.namespace.get(typed)
        name = typed if callable(custom) else SPELLINGS.get(_plain_spelling(typed))
        if name is None and owner in self.columns:
            children = (Node("name", owner, (), place), *node.children)
            return self._method(Node("method", method, children, place))
        if name is None:
            raise place._replace(end=place.start + len(typed)).error(self._no_function(typed))

        parts = [self.resolve(c.children[0] if c.kind == "keyword" else c) for c in node.children]
        label = _call_text(typed, names, [part.label for part in parts])
        if label.startswith(f"{typed}(~"):
            label = label.replace("~", " ~", 1)  # As patsy spaces it.
        ordered, named = _split(names, parts, place)
        if name == "poly" and not callable(custom):
            ordered = _bind_variables(ordered, place)
        if not callable(custom):
            ordered, named = _bind(name, ordered, named, place)
        # A built-in function must not share its text with one that hides it in the namespace.
        head = typed if name in self.namespace else name
        return _call(custom if callable(custom) else name, head, label, ordered, named, place)

    def _method(self, node: Node) -> Expression:
        """Check x.f(a) or x[, a] as a call of a built-in function on x and a."""
        kind, method, (owner, *others), place, _ = node
        if kind == "method" and method not in METHODS:
            raise place.error(f"Unknown method {method!r:.60}. Use {', '.join(METHODS)}.")
        if method == "astype":
            others = [x._replace(kind="string") if x.kind == "name" else x for x in others]
        name = METHODS.get(method, method)
        names = [x.value if x.kind == "keyword" else "" for x in others]
        x, *parts = (
            self.resolve(c.children[0] if c.kind == "keyword" else c) for c in (owner, *others)
        )
        labels = [part.label for part in parts]
        suffix = (
            f"[, {', '.join(labels)}]"
            if kind == "index"
            else _call_text(f".{method}", names, labels)
        )
        ordered, named = _bind(name, *_split(["", *names], [x, *parts], place), place)
        return _call(name, name, x.label + suffix, ordered, named, place)

    def _no_function(self, name: str) -> str:
        if name in ("s", "te", "lo", "rcs"):
            return f"{name}() isn't supported. For a smooth curve write ns(x, df = 4)."
        if name in _MISSING_TESTS:
            return (
                f"{name}() can't be used, as rows with missing values are dropped before a "
                "formula is evaluated. Fill or flag them in the data first."
            )
        return (
            f"Unknown function {name!r:.60}.{suggest(name, [*SPELLINGS, *self.namespace])} "
            "Pass any function of your own in namespace=."
        )


def _plain_spelling(name: str) -> str:
    return re.sub(r"^numpy\.", "np.", name.rpartition("::")[2])


def _constant(value: object, text: str, label: str, place: Place) -> Expression:
    return Expression(text, label, (), place, "constant", value)


def _freeze(value: Any, place: Place) -> Any:
    """Copy a constant from the namespace, so that later edits don't reach it."""
    if isinstance(value, np.ndarray | np.generic) or hasattr(value, "to_list"):
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple | range):
        return tuple(_freeze(item, place) for item in value)
    if value in _PATSY_CONTRASTS:
        value = value()
    if isinstance(value, _PATSY_CONTRASTS):
        return Contrast(type(value).__name__, *(_freeze(x, place) for x in vars(value).values()))
    if value is None or isinstance(value, str | int | float):
        return value
    raise place.error(
        f"{place.source} in the namespace is a {type(value).__name__}. A constant must be a "
        "number, a string or a list of them, and a function must be called, as in f(x)."
    )


def _variables(parts: list[Expression]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for part in parts for name in part.variables))


def _operand(part: Expression, least: int) -> str:
    return part.text if part.precedence >= least else f"({part.text})"


def _chain(operators: tuple[str, ...], parts: list[Expression], place: Place) -> Expression:
    level = INFIX[operators[0]]
    if level == syntax.COMPARISON and len(operators) > 1:
        raise place.error("Comparisons can't be chained; write (a < x) & (x < b).")
    texts = [_operand(parts[0], level + (level in (syntax.POWER, syntax.COMPARISON)))]
    labels = [parts[0].label]
    for operator, part in zip(operators, parts[1:], strict=True):
        spaced = operator if operator in ("^", ":") else f" {operator} "
        texts += ["^" if operator == "**" else spaced, _operand(part, level + 1)]
        labels += [spaced, part.label]
    text, label = "".join(texts), "".join(labels)
    return Expression(
        text, label, _variables(parts), place, "chain", operators, tuple(parts), (), level
    )


def _call(
    function: object,
    head: str,
    label: str,
    ordered: list[Expression],
    named: dict[str, Expression],
    place: Place,
) -> Expression:
    parts = [*ordered, *named.values()]
    text = _call_text(head, [""] * len(ordered) + list(named), [part.text for part in parts])
    kind = "custom" if callable(function) else "call"
    return Expression(
        text, label, _variables(parts), place, kind, function, tuple(parts), tuple(named)
    )


def _split(
    names: list[str], parts: list[Expression], place: Place
) -> tuple[list[Expression], dict[str, Expression]]:
    """Return the arguments given in order, and those given by name."""
    ordered = [part for key, part in zip(names, parts, strict=True) if not key]
    named = {key: part for key, part in zip(names, parts, strict=True) if key}
    if len(ordered) + len(named) < len(parts):
        raise place.error("The same argument is given twice.")
    return ordered, named


def _bind_variables(ordered: list[Expression], place: Place) -> list[Expression]:
    """Read poly(x, z) as poly(cbind(x, z))."""
    data = list(takewhile(lambda part: part.variables, ordered))
    if len(data) < 2:
        return ordered
    label = ", ".join(part.label for part in data)
    return [_call("cbind", "cbind", label, data, {}, place), *ordered[len(data) :]]


def _call_text(function: str, names: list[str], texts: list[str]) -> str:
    pairs = zip(names, texts, strict=True)
    return f"{function}({', '.join(f'{name}={text}' if name else text for name, text in pairs)})"


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[name])


def _bind(
    function: str, ordered: list[Expression], named: dict[str, Expression], place: Place
) -> tuple[list[Expression], dict[str, Expression]]:
    """Match arguments as R does: by name or its start, and then the rest in order."""
    signature = _signature(function)
    known = [p.name for p in signature.parameters.values() if p.kind != p.VAR_POSITIONAL]
    matched = {}
    for typed, part in named.items():
        key = typed.lower().replace(".", "_")
        if key == "na_rm":  # Nothing is missing by now.
            continue
        options = [key] if key in known else [name for name in known if name.startswith(key)]
        if len(options) != 1 or options[0] in matched:
            raise place.error(f"{function}() can't take {typed!r:.60}.{suggest(typed, known)}")
        matched[options[0]] = part
    ordered = list(ordered)
    for i, name in enumerate(known):
        by_position = signature.parameters[name].kind == inspect.Parameter.POSITIONAL_OR_KEYWORD
        if by_position and name in matched and i <= len(ordered):
            ordered.insert(i, matched.pop(name))
    try:
        bound = signature.bind(*ordered, **matched)
    except TypeError as error:
        raise place.error(f"The arguments don't suit {function}(): {error}.") from None
    return list(bound.args), bound.kwargs
