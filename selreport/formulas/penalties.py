"""Penalised terms: mgcv's s() and lme4's bars, from their syntax to their columns."""

from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Array
from selreport.formulas.arguments import bind, split
from selreport.formulas.blocks import Block, Part
from selreport.formulas.contrasts import Indicators
from selreport.formulas.expressions import Expression, call, call_text, constant, variables_of
from selreport.formulas.scope import Scope
from selreport.formulas.smooths import BASES
from selreport.formulas.syntax import Node, Place
from selreport.formulas.values import Categories, Value, spelling


@dataclass(frozen=True, eq=False)
class Penalty:
    """Design columns whose coefficients' sum of squares has one smoothing parameter.

    Attributes
    ----------
    label : str
        The term, and for a smooth by a factor, the level.
    columns : ndarray
    variable, by : str or None
        Keys of `Design.data`: a smooth's variable, standardised, or a random effect's grouping
        factor; and what multiplies the term, if anything does.
    level : int or None
        The level of a factor `by` that the columns belong to.
    random : bool
        Whether the columns are the levels of a random effect.
    predictor : int
        Which of a family's linear predictors they are in.
    """

    label: str
    columns: Array
    variable: str
    by: str | None
    level: int | None
    random: bool
    predictor: int = 0


def smooth_term(node: Node, scope: Scope) -> Expression:
    """Check s(x, ...). Its arguments are its curves, its variable standardised, and any `by`."""
    place = node.place
    names, parts = scope.arguments(node.children)
    label = call_text("s", names, [part.label for part in parts])
    ordered, named = split(names, parts, place)
    by, basis = named.pop("by", None), named["bs"].value if "bs" in named else "tp"
    if basis not in (*BASES, "re"):
        raise place.error(
            "bs must be 'tp', 'cr', 'cc' or 're'. For a curve by group write s(x, by = g); for "
            "other splines use 'cr', which gives nearly the same fit."
        )
    if len(ordered) > 1 and ordered[1].variables:
        a, b = (f"{part.label:.40}" for part in ordered[:2])
        raise place.error(
            f"s() takes one variable. Write (0 + {a} | {b}) for a slope, or (1 | {a}:{b})."
            if basis == "re"
            else f"Smooths of several variables aren't supported. Write s({a}) + s({b}), "
            f"s({a}, by = {b}), or for a surface ns({a}, 3) * ns({b}, 3)."
        )
    if "fx" in named or "sp" in named:
        raise place.error(
            "The smoothness is always chosen by REML. For a fixed curve write ns(x, df = 4)."
        )
    ordered, named = bind("s", ordered, named, place)
    if not all(part.variables for part in (*ordered, *filter(None, [by]))):
        raise place.error("s() needs columns of the data, as in s(x) or s(x, by = g).")
    if basis == "re":
        return replace(_random(ordered, by, place), label=label)
    named = {key: part for key, part in named.items() if (key, part.value) != ("bs", "tp")}
    curves = call("s", "s", label, ordered, named, place)
    line = call("scale", "scale", label, ordered, {}, place)
    text = curves.text if by is None else f"{curves.text[:-1]}, by={by.text})"
    arguments = (curves, line) if by is None else (curves, line, _as_factor(by))
    return Expression(text, label, variables_of(arguments), place, "smooth", basis, arguments)


def random_terms(node: Node, scope: Scope) -> list[Expression]:
    """Check (1 | g) and the like. Each term's arguments are its grouping factor and any slope."""
    if len(node.children) > 2:
        raise node.place.error("Give each random effect its own brackets: (1 | a) + (1 | b).")
    left, right = node.children
    intercept, slopes = True, []
    summed = left.kind == "chain" and {"+", "-"}.issuperset(left.value)
    signs, items = (("+", *left.value), left.children) if summed else (("+",), (left,))
    for sign, item in zip(signs, items, strict=True):
        if (text := sign + "".join(item.place.source.split())) in ("+1", "+0", "-1", "+-1"):
            intercept = text == "+1"
        elif sign == "-" or item.kind in ("chain", "prefix"):
            raise node.place.error(
                "Left of a bar go 1, or 0 and a number, as in (1 | g) or (0 + x | g). For a "
                "logical 'or' write I(a | b)."
            )
        else:
            slopes.append(scope.variable(item))
    effects = [None] * intercept + slopes
    if len(effects) != 1 and (node.value[0] == "|" or not effects):
        group = f"{right.place.source:.40}"
        apart = [f"({'1' if x is None else f'0 + {x.label:.40}'} | {group})" for x in effects]
        raise node.place.error(
            f"Correlated random effects aren't supported. Write {' + '.join(apart)} for "
            "independent ones, or I(a | b) for a logical 'or'."
            if effects
            else f"This random effect is empty. Write (1 | {group})."
        )
    return [_random(group, x, node.place) for group in _groups(right, scope) for x in effects]


def _groups(node: Node, scope: Scope) -> list[list[Expression]]:
    """Return the factors of each grouping: a/b is a, and a:b."""
    if node.kind == "group":
        return _groups(node.children[0], scope)
    if node.kind != "chain":
        return [[scope.variable(node)]]
    if set(node.value) not in ({"/"}, {":"}):
        raise node.place.error(
            "Right of a bar goes g, a:b or a/b. For crossed effects write (1 | a) + (1 | b)."
        )
    found: list[list[Expression]] = []
    for child in node.children:
        outer = found[-1] if found else []
        found += [outer + inner for inner in _groups(child, scope)]
    return found if node.value[0] == "/" else found[-1:]


def _random(factors: list[Expression], slope: Expression | None, place: Place) -> Expression:
    text, label = (":".join(x) for x in ([f.text for f in factors], [f.label for f in factors]))
    if len(factors) == 1:
        group = call("factor", "factor", label, factors, {}, place)
    else:
        colon = constant(":", "':'", "':'", place)
        group = call("interaction", "interaction", label, factors, {"sep": colon}, place)
    # Its own key keeps it apart from a fixed factor, for which an unseen level is an error.
    arguments = [replace(group, text=f"| {text}")]
    if slope is None:
        text, label = f"(1 | {text})", f"(1 | {label})"
    else:
        text, label = f"(0 + {slope.text} | {text})", f"(0 + {slope.label} | {label})"
        arguments.append(_as_factor(slope))
    return Expression(text, label, variables_of(arguments), place, "random", None, tuple(arguments))


def _as_factor(x: Expression) -> Expression:
    return x if x.kind != "chain" else replace(x, text=f"I({x.text})")


def smooth_blocks(
    x: Expression, curves: Value, _: Value, by: Value = None
) -> tuple[list[Block], Block, list[Penalty]]:
    """Return a smooth's unpenalised blocks, its penalised one, and its penalties within that.

    As in mgcv, it has no constant of its own unless a number multiplies it.
    """
    size, keys = len(curves.values), [part.text for part in x.arguments]
    labels, times, free = [x.label], [], []
    if isinstance(by, Categories):
        coding = _each_level(by)
        labels = [f"{x.label}:{keys[2]}{suffix}" for suffix in coding.suffixes]
        times = [Part(keys[2], len(labels), coding)]
    elif by is not None:
        times = [_number(x, by)]
        free = [Block((*times,), (f"{x.label}[constant]",))]
    if x.value != "cc":
        free.append(Block((Part(keys[1], 1, None), *times), (*(f"{y}[linear]" for y in labels),)))
    names = tuple(f"{label}[{j}]" for label in labels for j in range(size))
    multiplier, is_factor = keys[2] if times else None, isinstance(by, Categories)
    penalties = [
        Penalty(
            label, j * size + np.arange(size), keys[1], multiplier, j if is_factor else None, False
        )
        for j, label in enumerate(labels)
    ]
    return free, Block((Part(keys[0], size, None), *times), names), penalties


def random_blocks(
    x: Expression, group: Value, slope: Value = None
) -> tuple[list[Block], Block, list[Penalty]]:
    """Return the same for a random effect, which has a column for each level."""
    coding, key = _each_level(group), x.arguments[0].text
    if (size := len(group.levels)) < 2:
        raise x.place.error(f"{x.label:.80} has one level in the rows used. Remove the term.")
    times = [] if slope is None else [_number(x, slope)]
    block = Block((Part(key, size, coding), *times), (*(x.label + y for y in coding.suffixes),))
    by = times[0].factor if times else None
    return [], block, [Penalty(x.label, np.arange(size), key, by, None, True)]


def _each_level(factor: Categories) -> Indicators:
    """Return a column for each level, and none for the code -1 of an unseen one."""
    suffixes = tuple(f"[{spelling(level)}]" for level in factor.levels)
    return Indicators(suffixes, np.r_[np.arange(len(suffixes)), -1])


def _number(x: Expression, value: Value) -> Part:
    part = x.arguments[-1]
    if isinstance(value, Categories) or np.atleast_2d(value.values).shape[0] > 1:
        raise part.place.error(
            f"In {x.label:.80}, {part.label:.60} must be one column of numbers. For effects that "
            "differ by a factor f within groups g, write (1 | g) + (1 | g:f)."
        )
    return Part(part.text, 1, None)
