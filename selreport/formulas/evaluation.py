"""Evaluating checked expressions, learning from the training rows and replaying on new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.data.ambiguity import folded
from selreport.data.columns import Column
from selreport.errors import DataError, SelreportError
from selreport.formulas.categories import Levels, interaction, used_levels
from selreport.formulas.custom import call_custom, is_rowwise
from selreport.formulas.elementwise import read_numbers
from selreport.formulas.expressions import Expression
from selreport.formulas.functions import FUNCTIONS, LEARNERS, OPERATORS, SUMMARIES
from selreport.formulas.times import Clock
from selreport.formulas.values import (
    Categories,
    Misuse,
    Numbers,
    Value,
    as_categories,
    count_rows,
    from_column,
    one_column,
    per_row,
    some,
)


@dataclass(frozen=True, eq=False)
class Recipe:
    """An expression with what it learnt from the training rows, and none of those rows.

    Attributes
    ----------
    kinds : mapping
        The kind that each of its columns had.
    state : mapping
        What each call inside it learnt, by the call's text.
    levels : Levels or None
        The levels of the result, if that is categories.
    orders : mapping
        The order that each column's categories had, if any.
    grouping : bool
        Whether it is a random effect's factor, whose unseen levels get the code -1.
    """

    expression: Expression
    kinds: Mapping[str, str]
    state: Mapping[str, Any]
    levels: Levels | None
    orders: Mapping[str, tuple[Any, ...]]
    grouping: bool = False

    def evaluate(self, data: Mapping[str, Value]) -> Value:
        """Return the value on other data, which may hold NaN or infinity."""
        with np.errstate(all="ignore"):
            return _Evaluator(data, dict(self.state), learning=False).evaluate(self.expression)

    def replay(self, columns: Mapping[str, Column], checked: bool = True) -> Numbers | Categories:
        """Return the value on new, complete rows; if `checked`, each row must have one."""
        value, data = self._on(columns)
        if checked and isinstance(value, Categories) and self.grouping:
            _check_defined(self.expression, value, data, self._misspelt(value, data))
        elif checked:
            _check_defined(self.expression, value, data)
        return value

    def unseen(self, columns: Mapping[str, Column]) -> Array:
        """Mark the new, complete rows whose level was never seen, and can't be a random one."""
        value, data = self._on(columns)
        if not isinstance(value, Categories):
            return np.array(False)
        return self._misspelt(value, data) if self.grouping else value.codes < 0

    def _misspelt(self, value: Categories, data: Mapping[str, Value]) -> Array:
        """Mark the rows whose new level is a known one but for case, spaces or Unicode form."""
        new, x = value.codes < 0, self.expression
        parts = x.split(x.arguments)[0] if x.calls("factor", "interaction") else [x]
        if not new.any() or any(part.kind != "column" for part in parts):  # as in factor(g)
            return np.zeros_like(new)
        given = interaction(*(data[part.value] for part in parts), sep=":")
        known = {folded(str(level)) for level in value.levels}
        return new & np.array([folded(str(level)) in known for level in given.levels])[given.codes]

    def _on(self, columns: Mapping[str, Column]) -> tuple[Numbers | Categories, dict[str, Any]]:
        data = {
            name: _as_kind(columns[name], kind, self.orders[name])
            for name, kind in self.kinds.items()
        }
        value = self.evaluate(data)
        return value if self.levels is None else self.levels(value), data


def learn(
    expression: Expression, columns: Mapping[str, Column], copies: Array | None
) -> tuple[Recipe, Numbers | Categories]:
    """Evaluate an expression on the training rows, keeping only the levels that they have."""
    data = {name: from_column(columns[name]) for name in expression.variables}
    evaluator = _Evaluator(data, {}, learning=True, copies=copies)
    with np.errstate(all="ignore"):
        value = evaluator.evaluate(expression)
    if not per_row(value):
        raise expression.place.error(f"{expression.label:.60} must give a value for each row.")
    _check_units(expression, evaluator.state)
    _check_defined(expression, value, data)
    levels = None
    if isinstance(value, Categories):
        levels = Levels(used_levels(value), value.contrast)
        value = replace(levels(value), column=value.column)
    kinds = {name: columns[name].kind for name in data}
    orders = {name: columns[name].order for name in data}
    return Recipe(expression, kinds, evaluator.state, levels, orders), value


def explain(misuse: Misuse, expression: Expression) -> SelreportError:
    """Return the error for an expression that can't be evaluated."""
    return expression.place.error(f"Can't use {expression.label:.80}: {misuse}.")


@dataclass
class _Evaluator:
    data: Mapping[str, Value]
    state: dict[str, Any]
    learning: bool
    copies: Array | None = None

    def evaluate(self, x: Expression) -> Value:
        if x.kind == "column":
            return self.data[x.value]
        if x.kind == "constant":
            return x.value
        try:
            return self.chain(x) if x.kind == "chain" else self.call(x)
        except Misuse as misuse:
            raise explain(misuse, x) from misuse.__cause__

    def chain(self, x: Expression) -> Value:
        result = self.evaluate(x.arguments[0])
        for operator, operand in zip(x.value, x.arguments[1:], strict=True):
            result = OPERATORS[operator](result, self.evaluate(operand))
        return result

    def call(self, x: Expression) -> Value:
        name = x.value if x.kind == "call" else None
        if name in SUMMARIES and x.text in self.state:
            return self.state[x.text]
        if name in LEARNERS and x.text in self.state:
            return self.state[x.text](self.evaluate(x.arguments[0]))

        arguments = [self.evaluate(argument) for argument in x.arguments]
        if name is None:
            return self.custom(x, arguments)
        if name not in SUMMARIES and name not in LEARNERS:
            return _invoke(FUNCTIONS[name], x, *arguments)
        counted = (
            replace(each, copies=self.copies) if isinstance(each, Numbers) else each
            for each in arguments
        )
        result = self.state[x.text] = _invoke(FUNCTIONS[name], x, *counted)
        return result(arguments[0]) if name in LEARNERS else result

    def custom(self, x: Expression, arguments: list[Value]) -> Value:
        function = partial(_invoke, x.value, x)
        if not self.learning and not self.state[x.text]:
            raise Misuse(
                "its value for a row depends on the other rows, so it can't be repeated on new "
                "ones. Use scale(), mean() and the like, which remember the training rows"
            )
        result = call_custom(function, arguments)
        if self.learning:
            self.state[x.text] = is_rowwise(function, arguments, result)
        return result


def _invoke(function: Any, x: Expression, *arguments: Any) -> Any:
    ordered, named = x.split(arguments)
    return function(*ordered, **named)


def _as_kind(column: Column, kind: str, order: tuple[Any, ...]) -> Value:
    """Read a column of new rows as the training column was read, whatever its dtype."""
    value = from_column(column)
    if kind in ("text", "date"):
        return replace(as_categories(value), column=column, order=order)
    if isinstance(value, Categories):
        value = read_numbers(value)
    if kind == "bool" and (others := np.setdiff1d(value.values, [0, 1])).size:
        raise DataError(
            f"Column {column.name!r} was True or False in the training rows, but the new rows "
            f"have {others[0]:g}. Give it True and False, or 1 and 0."
        )
    return replace(value, logical=kind == "bool")


def _check_units(x: Expression, state: Mapping[str, Any]) -> None:
    """Refuse a term such as an end less a start, if the data gave the two different units."""
    if len({each.units for each in state.values() if isinstance(each, Clock) and each.guessed}) > 1:
        raise x.place.error(
            f"{x.label:.80} mixes days with seconds, as only some of its columns have times of "
            "day. Give each as.numeric() the same units, as in as.numeric(x, units = 'days')."
        )


def _check_defined(
    x: Expression, value: Numbers | Categories, data: Mapping[str, Value], bad: Any = None
) -> None:
    """Refuse the rows with no finite value or no level, or those of categories that are `bad`."""
    if isinstance(value, Categories):
        bad = value.codes < 0 if bad is None else bad
    elif (finite := np.isfinite(value.values)).all():
        return
    else:
        bad = ~np.atleast_2d(finite).all(axis=0)
    if not bad.any():
        return
    row = int(bad.argmax())
    where = ", ".join(f"{name} = {_cell(data[name], row)}" for name in x.variables[:4])
    if isinstance(value, Numbers):
        found = "NaN" if np.isnan(value.values[..., row]).any() else "infinite"
        message = f"is {found} in {count_rows(bad)}, as where {where}. "
        message += "Correct the value" if x.is_column else "Change the transform"
    elif x.calls("cut"):
        message = (
            f"has no level for {count_rows(bad)}, as where {where}. Its levels are "
            f"{some(value.levels)}. Widen the breaks or set include.lowest = TRUE"
        )
    else:
        message = (
            f"has an unseen level in {count_rows(bad)}, as where {where}. Its levels are "
            f"{some(value.levels)}. Recode the value"
        )
    raise x.place.error(f"{x.label:.80} {message}, or leave those rows out.", DataError)


def _cell(value: Numbers | Categories, row: int) -> str:
    if isinstance(value, Numbers):
        return f"{value.values[row]:.15g}"
    return f"{value.levels[value.codes[row]]!r:.60}"


def one_number_per_row(x: Expression, value: Numbers | Categories) -> Array:
    """Return the value of an offset or a response, which can't be labels or a matrix."""
    try:
        return one_column(value)
    except Misuse as misuse:
        raise explain(misuse, x) from None
