"""A model's terms in a saved file: trees of calls, with all that they learnt written in place.

The formula's text is never parsed again, so no later change of syntax or coding can move a column.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from math import prod
from typing import Any

import numpy as np

from selreport.errors import ArgumentError
from selreport.formulas import bases, elementwise
from selreport.formulas.arguments import bind
from selreport.formulas.blocks import Block, Part
from selreport.formulas.categories import Intervals, Levels
from selreport.formulas.contrasts import Indicators, Scores
from selreport.formulas.evaluation import Recipe
from selreport.formulas.expressions import Expression
from selreport.formulas.functions import LEARNERS, OPERATORS, PLAIN, SUMMARIES
from selreport.formulas.limits import MAX_COLUMNS, MAX_DEGREE
from selreport.formulas.smooths import Curves
from selreport.formulas.syntax import Place
from selreport.formulas.times import SECONDS_IN, Clock
from selreport.formulas.values import TREATMENT
from selreport.record.checks import LATER, OBJECT, require
from selreport.record.saved.fields import (
    ANY_VECTOR,
    FINITE,
    FLAG,
    LABEL,
    LABELS,
    MATRIX,
    TEXT,
    VECTOR,
    Field,
    choice,
    deferred,
    group,
    named,
    optional,
    several,
    variants,
    whole,
)

_DEGREE, _INNER = whole(0, MAX_DEGREE), deferred(lambda: _TRANSFORM)
_TIMES = {
    "naive": "a date or time with no time zone",
    "zoned": "a time with a time zone",
    "duration": "a duration",
    "time of day": "a time of day",
}
_TIME = Field(choice(*_TIMES).check, {v: k for k, v in _TIMES.items()}.get, _TIMES.get)


def _levels(levels: tuple[Any, ...], labels: tuple[Any, ...] | None, x: Any) -> Any:
    return Levels(levels, TREATMENT, labels)(x)


def _clock(kind: str, units: str, x: Any) -> Any:
    return Clock(kind, units, guessed=False)(x)


_TRANSFORM: Field = variants(
    {
        "standardised": (bases.affine, {"centre": FINITE, "scale": FINITE}),
        "powers": (bases.powers, {"degree": _DEGREE}),
        "orthogonal polynomials": (
            bases.orthogonal,
            {"centre": FINITE, "alphas": VECTOR, "betas": VECTOR},
        ),
        "polynomial surface": (bases.surface, {"degree": _DEGREE, "margins": several(_INNER, 1)}),
        "b-splines": (
            bases.Spline,
            {"knots": VECTOR, "degree": _DEGREE, "combinations": MATRIX, "linear_tails": FLAG},
        ),
        "restricted cubic splines": (bases.restricted, {"knots": VECTOR}),
        "cubic regression splines": (
            bases.patsy_spline,
            {"basis": choice("cr", "cc"), "knots": VECTOR, "ends": VECTOR}
            | {"means": optional(VECTOR)},
        ),
        "smooth": (
            Curves,
            {"low": FINITE, "width": FINITE, "cyclic": FLAG, "knots": VECTOR}
            | {"curvatures": MATRIX, "start": MATRIX},
        ),
        "levels": (_levels, {"levels": LABELS, "labels": optional(LABELS)}),
        "intervals": (
            Intervals,
            {"breaks": ANY_VECTOR, "right": FLAG, "include_lowest": FLAG}
            | {"labels": optional(LABELS)},
        ),
        "time": (_clock, {"type": _TIME, "units": choice(*SECONDS_IN)}),
        "number": (elementwise.plain_numbers, {}),
        "whole number": (elementwise.truncate, {"number": _INNER}),
    }
)


def _bare(transform: Any) -> Any:
    """Return a transform without what only its learning needed."""
    if isinstance(transform, Levels):
        return partial(_levels, transform.levels, transform.labels)
    if isinstance(transform, Clock):
        return partial(_clock, transform.kind, transform.units)
    if isinstance(transform, partial) and transform.func is elementwise.truncate:
        return partial(elementwise.truncate, _bare(*transform.args))
    return transform


def _form(node: Mapping[str, Any]) -> Field:
    return next(form for key, form in _FORMS.items() if key in node)


def _check_node(value: Any, place: str) -> None:
    OBJECT(value, place)
    require(not _FORMS.keys().isdisjoint(value), f"{place} is no known expression{LATER}")
    _form(value).check(value, place)


_NODE = Field(_check_node, lambda x: _form(x).write(x), lambda x: _form(x).read(x))
_CALL = {"arguments": several(_NODE), "named": named(_NODE)}
_FORMS = {
    "column": group(column=TEXT),
    "constant": group(constant=LABEL),
    "operators": group(operators=several(choice(*OPERATORS), 1), arguments=several(_NODE, 2)),
    "function": group(function=choice(*PLAIN), **_CALL),
    "own_function": group(own_function=TEXT, **_CALL),
    "transform": group(transform=_TRANSFORM, of=_NODE),
}
VARIABLE = group(
    label=TEXT,
    columns=named(group(type=choice("number", "bool", "text", "date"), order=LABELS)),
    value=_NODE,
    levels=optional(several(LABEL, 1)),
    random=FLAG,
)
_WIDTH = whole(1, MAX_COLUMNS)
PART = group(
    variable=whole(0),
    width=_WIDTH,
    indicators=optional(several(whole(-1, MAX_COLUMNS))),
    contrasts=optional(MATRIX),
)


def variable_of(recipe: Recipe) -> dict[str, Any]:
    """Return the fields of a factor, an offset or a left side."""
    x, node = recipe.expression, _node(recipe.expression, recipe)
    top = recipe.state.get(x.text)
    if isinstance(top, Levels) and top.labels is None:
        node = node["of"]  # the variable's own levels do the same
    # Only a function of an ordered factor can read its order, which may name levels with no rows.
    orders = dict.fromkeys(recipe.kinds, ()) if "column" in node else recipe.orders
    return {
        "label": x.label,
        "columns": {k: {"type": kind, "order": orders[k]} for k, kind in recipe.kinds.items()},
        "value": node,
        "levels": None if recipe.levels is None else recipe.levels.levels,
        "random": recipe.grouping,
    }


def _node(x: Expression, recipe: Recipe) -> dict[str, Any]:
    if x.kind == "column":
        return {"column": x.value}
    if not x.variables or x.calls(*SUMMARIES):
        return {"constant": replace(recipe, expression=x).evaluate({})}
    if x.calls(*LEARNERS):
        return {"transform": _bare(recipe.state[x.text]), "of": _node(x.arguments[0], recipe)}
    nodes = [_node(argument, recipe) for argument in x.arguments]
    if x.kind == "chain":
        return {"operators": x.value, "arguments": nodes}
    ordered, named = x.split(nodes)
    call = {"arguments": ordered, "named": named}
    if x.kind == "call":
        return {"function": x.value, **call}
    if not recipe.state[x.text]:
        raise ArgumentError(
            f"The model can't be saved, as the value of {x.label:.80} for a row depends on the "
            "other rows. Use scale(), mean() and the like, which remember the training rows."
        )
    return {"own_function": x.text.partition("(")[0], **call}


@dataclass
class RecipeReader:
    """Makes recipes of variables' fields, and notes the user's functions that it was not given."""

    namespace: Mapping[str, Any]
    missing: set[str] = field(default_factory=set)

    def recipe(self, variable: Mapping[str, Any]) -> Recipe:
        """Return the recipe that does what the saved one did."""
        label, columns, levels = variable["label"], variable["columns"], variable["levels"]
        place, keys = Place(label, 0, len(label)), map(str, count())
        state: dict[str, Any] = {}

        def expression(node: Mapping[str, Any]) -> Expression:
            x = Expression(next(keys), label, tuple(columns), place, "call", None)
            if "column" in node:
                require(node["column"] in columns, f"{label!r:.60} has an unlisted column")
                return replace(x, kind="column", value=node["column"])
            if "constant" in node:
                return replace(x, kind="constant", value=node["constant"])
            if "transform" in node:
                state[x.text] = transform = node["transform"]
                # Any learner's name replays the state; a message depends on whether it is a cut.
                name = "cut" if isinstance(transform, Intervals) else "scale"
                return replace(x, value=name, arguments=(expression(node["of"]),))
            ordered = [expression(each) for each in node["arguments"]]
            if "operators" in node:
                require(len(ordered) == len(node["operators"]) + 1, f"{label!r:.60} is incomplete")
                return replace(x, kind="chain", value=node["operators"], arguments=(*ordered,))
            others = {key: expression(each) for key, each in node["named"].items()}
            x = replace(x, arguments=(*ordered, *others.values()), keywords=tuple(others))
            if "function" in node:
                bind(node["function"], ordered, others, place)
                return replace(x, value=node["function"])
            if not callable(function := self.namespace.get(node["own_function"])):
                self.missing.add(node["own_function"])
            state[x.text] = True  # its value for a row depends on that row alone
            return replace(x, kind="custom", value=function)

        return Recipe(
            expression(variable["value"]),
            {name: column["type"] for name, column in columns.items()},
            state,
            None if levels is None else Levels(levels),
            {name: column["order"] for name, column in columns.items()},
            variable["random"],
        )


def part_of(part: Part, position: Mapping[str, int], recipe: Recipe) -> dict[str, Any]:
    """Return the fields of one variable's coding within a block of columns."""
    coding, size = part.coding, len(recipe.levels.levels) if recipe.levels else 0
    return {
        "variable": position[part.factor],
        "width": part.width,
        "indicators": coding.column_of[:size] if isinstance(coding, Indicators) else None,
        "contrasts": coding.matrix if isinstance(coding, Scores) else None,
    }


def block_from(
    parts: Sequence[Mapping[str, Any]], names: tuple[str, ...], recipes: Sequence[Recipe]
) -> Block:
    """Return the block of some parts' fields, whose factors' keys are their positions."""
    found = []
    for part in parts:
        require(part["variable"] < len(recipes), "a term has an unlisted variable")
        recipe, width = recipes[part["variable"]], part["width"]
        indicators, contrasts, suffixes = part["indicators"], part["contrasts"], ("",) * width
        coding: Indicators | Scores | None = None
        if recipe.levels is None:
            fits = indicators is None and contrasts is None
        elif indicators is None:
            coding = Scores(suffixes, contrasts)
            fits = np.shape(contrasts) == (len(recipe.levels.levels), width)
        else:
            size = len(recipe.levels.levels)
            coding = Indicators(suffixes, np.array([*indicators, -1]))  # the last, for a new level
            fits = len(indicators) == size and [x for x in indicators if x >= 0] == [*range(width)]
        require(fits, f"the coding of {recipe.expression.label!r:.60} doesn't suit its levels")
        found.append(Part(str(part["variable"]), width, coding))
    require(prod(x.width for x in found) == len(names), "a term has the wrong number of columns")
    return Block(tuple(found), names)
