"""Text to a syntax tree, with R's operators and precedence and Python's spellings of them."""

import re
from typing import Any, NamedTuple
from unicodedata import east_asian_width

from selreport.errors import FormulaError, LimitError, SelreportError
from selreport.formulas.limits import MAX_CHARACTERS, MAX_NESTING

OR, AND, NOT, COMPARISON, SUM, PRODUCT, SPECIAL, COLON, SIGN, POWER, ATOM = range(1, 12)
INFIX = {
    **dict.fromkeys(["|", "||"], OR),
    "&": AND,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], COMPARISON),
    **dict.fromkeys(["+", "-"], SUM),
    **dict.fromkeys(["*", "/", "//", "%"], PRODUCT),
    **dict.fromkeys(["%in%", "%%", "%/%"], SPECIAL),
    ":": COLON,
    **dict.fromkeys(["^", "**"], POWER),
}
PREFIX = {"!": NOT, "+": SIGN, "-": SIGN, "~": SIGN}

# Anything visible outside ASCII counts as a letter, since \w lacks the vowel signs of many scripts.
_LETTER = r"(?:[A-Za-z_.]|[^\x00-\x7f\s])"
# What word processors and PDFs make of minus signs, tildes and quotes. No bare name starts so.
_TYPESET = {"\u2013": "-", "\u2212": "-", "\u223c": "~", "\u02dc": "~"}
_SINGLE, _DOUBLE = "\u2018\u2019", "\u201c\u201d"
_NAME = rf"(?!\.[0-9]|[{''.join(_TYPESET)}{_SINGLE}{_DOUBLE}]){_LETTER}(?:{_LETTER}|[0-9])*"
_PLAIN_NAME = re.compile(_NAME)
_TOKEN = re.compile(
    rf"""(?P<skip>(?<!\S)\#[^\n]*|\\\r?\n)
    |(?P<name>(?:(?:base|stats|splines)::)?{_NAME})
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'
        |[{_SINGLE}][^{_SINGLE}]*[{_SINGLE}]|[{_DOUBLE}][^{_DOUBLE}]*[{_DOUBLE}])
    |(?P<quoted>`(?:[^`\\]|\\.)*`)
    |(?P<symbol>%in%|%%|%/%|\*\*|//|\|\||[=!<>]=|\S)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"', "`": "`"}
_CONTEXT = 40  # characters that an error shows on each side of its place


class Place(NamedTuple):
    """A stretch of a formula's text."""

    formula: str
    start: int
    end: int

    @property
    def source(self) -> str:
        """The stretch as it was typed."""
        return self.formula[self.start : self.end]

    def error(self, message: str, kind: type[SelreportError] = FormulaError) -> SelreportError:
        """Return an error whose message ends with the formula, underlined here."""
        end = min(self.end, self.start + 2 * _CONTEXT)
        before = self.formula[: self.start]
        after = self.formula[end:]
        before = before if len(before) <= _CONTEXT else "..." + before[-_CONTEXT:]
        after = after if len(after) <= _CONTEXT else after[:_CONTEXT] + "..."
        marked = self.formula[self.start : end]
        line = "".join(c if c.isprintable() else " " for c in before + marked + after)
        underline = " " * _width(before) + "^" * max(_width(marked), 1)
        return kind(f"{message}\n    {line}\n    {underline}")


class Node(NamedTuple):
    """A piece of syntax.

    `kind` is name, quoted, number, string, call, method, index, keyword, list, group, prefix or
    chain. A chain is a run of operators of one precedence, held flat in `value` so that long sums
    aren't deep.
    """

    kind: str
    value: Any
    children: tuple["Node", ...]
    place: Place
    depth: int = 0


def read_formula(text: str) -> tuple[Node, Node]:
    """Return the syntax trees of the left and right sides."""
    if len(text) > MAX_CHARACTERS:
        raise LimitError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Write '.' for all the other columns."
        )
    return _Reader(text).formula()


def quote_name(name: str) -> str:
    """Return a column's name as a formula spells it, in backticks if it needs them."""
    if _PLAIN_NAME.fullmatch(name) and name not in (".", "Intercept"):
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def _width(text: str) -> int:
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in text)


def _unquote(token: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), token[1:-1])


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class _Reader:
    """A precedence-climbing parser."""

    def __init__(self, text: str) -> None:
        self.text = text
        tokens = [
            _Token(str(m.lastgroup), _TYPESET.get(m[0], m[0]), *m.span())
            for m in _TOKEN.finditer(text)
            if m.lastgroup != "skip"
        ]
        self.ahead = [_Token("end", "", len(text), len(text)), *reversed(tokens)]
        self.end = 0

    def formula(self) -> tuple[Node, Node]:
        if self.ahead[-1].text == "~" or all(token.text != "~" for token in self.ahead):
            raise Place(self.text, 0, len(self.text)).error(
                "A formula needs a response, '~' and the predictors, as in 'y ~ x + z'."
            )
        left = self.expression(0, 0)
        self.expect("~", "an operator or '~'")
        right = self.expression(0, 0)
        self.expect("", "an operator such as '+'")
        return left, right

    def expression(self, floor: int, depth: int) -> Node:
        """Read operands joined by operators that bind tighter than `floor`."""
        self.check_depth(depth)
        left = self.suffixes(self.operand(depth), depth)
        while (level := INFIX.get(self.ahead[-1].text, 0)) > floor:
            operators, operands = [], [left]
            while INFIX.get(self.ahead[-1].text) == level:
                operators.append(self.take().text)
                floor_of_next = level - (level == POWER)  # powers group from the right
                operands.append(self.expression(floor_of_next, depth + 1))
            left = self.node("chain", tuple(operators), operands, left.place.start)
        return left

    def operand(self, depth: int) -> Node:
        kind, text, start, end = self.ahead[-1]
        if kind in ("symbol", "end") and text not in PREFIX and text not in ("(", "["):
            raise self.unexpected("a column, a number or a function")
        self.take()
        if kind == "name" and self.ahead[-1].text == "(":
            self.take()
            return self.node("call", text, self.arguments(")", depth), start)
        if text in PREFIX:
            return self.node("prefix", text, [self.expression(PREFIX[text], depth + 1)], start)
        if kind == "symbol":
            items = self.arguments(")" if text == "(" else "]", depth)
            grouping = text == "(" and len(items) == 1 and items[0].kind != "keyword"
            return self.node("group" if grouping else "list", text, items, start)
        value = _unquote(text) if kind in ("string", "quoted") else text
        return Node(kind, value, (), Place(self.text, start, end))

    def suffixes(self, owner: Node, depth: int) -> Node:
        """Read what may follow a bracket: a method as in (x > 1).astype(int), or [, 1]."""
        while owner.kind in ("call", "group", "method", "index") and len(self.ahead) > 2:
            first, second = self.ahead[-1].text, self.ahead[-2].text
            if first.startswith(".") and first[1:].isalpha() and second == "(":
                kind, closer = "method", ")"
            elif (first, second) == ("[", ","):
                kind, closer = "index", "]"
            else:
                break
            self.take()
            self.take()
            children = [owner, *self.arguments(closer, depth)]
            owner = self.node(kind, first.removeprefix("."), children, owner.place.start)
        return owner

    def arguments(self, closer: str, depth: int) -> list[Node]:
        items = []
        while self.ahead[-1].text != closer:
            if self.ahead[-1].kind == "name" and self.ahead[-2].text == "=":
                name = self.take()
                self.take()
                value = self.expression(0, depth + 1)
                items.append(self.node("keyword", name.text, [value], name.start))
            else:
                items.append(self.expression(0, depth + 1))
            if self.ahead[-1].text != closer:
                self.expect(",", f"an operator, ',' or '{closer}'")
        self.take()
        return items

    def node(self, kind: str, value: object, children: list[Node], start: int) -> Node:
        depth = 1 + max([child.depth for child in children], default=0)
        self.check_depth(depth)
        return Node(kind, value, tuple(children), Place(self.text, start, self.end), depth)

    def take(self) -> _Token:
        token = self.ahead.pop()
        self.end = token.end
        return token

    def expect(self, text: str, wanted: str) -> None:
        if self.ahead[-1].text != text:
            raise self.unexpected(wanted)
        self.take()

    def unexpected(self, wanted: str) -> SelreportError:
        token = self.ahead[-1]
        place = Place(self.text, token.start, token.end)
        if token.text in ("'", '"', "`"):
            return place.error(f"The quote {token.text} is never closed.")
        if token.text == "$":
            return place.error("Name the column alone, as x for data$x; it is looked up in data=.")
        found = "the formula ends" if token.kind == "end" else f"found {token.text[:40]!r}"
        return place.error(f"Expected {wanted}, but {found}.")

    def check_depth(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise Place(self.text, self.end - 1, self.end).error(
                f"The formula is nested more than {MAX_NESTING} deep, which is the limit. "
                "Compute the inner part as a column.",
                LimitError,
            )
