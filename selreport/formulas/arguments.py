"""Matching a call's arguments to a function's parameters, as R does."""

import inspect
from functools import cache
from itertools import takewhile

from selreport.errors import suggest
from selreport.formulas.expressions import Expression, call
from selreport.formulas.functions import FUNCTIONS, SUMMARIES
from selreport.formulas.syntax import Place


def split(
    names: list[str], parts: list[Expression], place: Place
) -> tuple[list[Expression], dict[str, Expression]]:
    """Return the arguments given in order, and those given by name."""
    ordered = [part for key, part in zip(names, parts, strict=True) if not key]
    named = {key: part for key, part in zip(names, parts, strict=True) if key}
    if len(ordered) + len(named) < len(parts):
        raise place.error("The same argument is given twice.")
    return ordered, named


def bind_variables(ordered: list[Expression], place: Place) -> list[Expression]:
    """Read poly(x, z) as poly(cbind(x, z))."""
    data = list(takewhile(lambda part: part.variables, ordered))
    if len(data) < 2:
        return ordered
    label = ", ".join(part.label for part in data)
    return [call("cbind", "cbind", label, data, {}, place), *ordered[len(data) :]]


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[name])


def bind(
    function: str, ordered: list[Expression], named: dict[str, Expression], place: Place
) -> tuple[list[Expression], dict[str, Expression]]:
    """Match arguments as R does: by name or its start, and then the rest in order."""
    signature = _signature(function)
    known = [p.name for p in signature.parameters.values() if p.kind != p.VAR_POSITIONAL]
    matched = {}
    for typed, part in named.items():
        key = typed.lower().replace(".", "_")
        if key == "na_rm" and (function in SUMMARIES or part.value is False):
            continue  # Nothing is missing by now.
        if key == "na_rm":
            raise place.error(
                f"{function}() can't take na.rm, as rows with missing values are dropped before a "
                "formula is evaluated. Leave it out, and fill any gaps in the data first."
            )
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
