"""A model's variables, each with a typical value and the values to show it at."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array, rows_at_ranks
from selreport.data.columns import Column
from selreport.formulas import Expression
from selreport.formulas.evaluation import Recipe
from selreport.procedures.model import Model

POINTS = 51  # along a curve, where the variable has more values than that
_FEW = 12  # distinct numbers, up to which those alone are shown
_SKEWED = 8.0  # the greatest value over the median, from which a grid is even in the logarithm
_RELABEL = ("factor", "C", "I", "relevel", "interaction", "paste", "paste0")


@dataclass(frozen=True, eq=False)
class Variable:
    """A column of the data, as one model uses it.

    Attributes
    ----------
    column : Column
    counts : (n,) array
        The copies of each row.
    factor : str or None
        The design's factor that takes its values as levels, if any does.
    order : (n,) array or None
        The codes of that factor, where it is of this column alone.
    ordinary : (n,) array
        The counts of the rows from which its typical value comes.
    """

    column: Column
    counts: Array
    factor: str | None
    order: Array | None
    ordinary: Array

    @property
    def has_levels(self) -> bool:
        """Whether its values are labels, with nothing between them."""
        return self.factor is not None or self.column.kind in ("text", "bool")

    @cached_property
    def typical(self) -> Any:
        """Its commonest level, or its median."""
        if self.has_levels:
            values, place = self.grid
            return values[int(np.bincount(place, self.ordinary).argmax())]
        column = self.column
        rows = self.ordinary > 0
        ends = quantile_ends(column.values[rows], self.ordinary[rows], [0.5])[:, 0]
        return column.levels[ends[0]] if column.kind == "date" else float(ends.mean())

    @cached_property
    def log_shift(self) -> float | None:
        """For a number with a long tail, the c such that it is best seen along log(x + c).

        It is 0 unless the number has zeros, and None if it has no such tail or can be negative.
        """
        values = self.column.values
        if self.has_levels or self.column.kind != "number" or values.min() < 0 or not values.any():
            return None
        positive, middle = values > 0, self.typical
        if not positive.all():
            middle = quantile_ends(values[positive], self.counts[positive], [0.5]).mean()
        if not values.max() > _SKEWED * middle:
            return None
        return 0.0 if positive.all() else float(middle / _SKEWED)

    @cached_property
    def grid(self) -> tuple[list[Any], Array]:
        """The values to show, and the place of the nearest for each row."""
        column = self.column
        if self.has_levels:
            return self._distinct()
        if column.kind == "date":
            codes = np.unique(np.linspace(0, len(column.levels) - 1, POINTS).round().astype(int))
            return [column.levels[code] for code in codes], nearest(codes, column.values)
        low, high = column.values.min(), column.values.max()
        if high - low < 2 * POINTS and (column.values == np.rint(column.values)).all():
            return list(range(int(low), int(high) + 1)), (column.values - low).astype(np.intp)
        if len(pd.unique(column.values[: 100 * _FEW])) <= _FEW:  # a quick look, before sorting all
            values, place = self._distinct()
            if len(values) <= _FEW and np.bincount(place, self.counts).min() > 1:
                return values, place
        points, step = np.linspace(low, high, POINTS, retstep=True)
        if (shift := self.log_shift) is None:  # arithmetic is quicker than a search
            return points.tolist(), np.ceil((column.values - low) / step - 0.5).astype(np.intp)
        points[1:-1] = np.geomspace(low + shift, high + shift, POINTS)[1:-1] - shift
        return points.tolist(), nearest(points, column.values)

    def _distinct(self) -> tuple[list[Any], Array]:
        """Return the distinct values in the order of the factor's levels, or else sorted."""
        column = self.column
        place, keys = pd.factorize(column.keys, sort=True)
        if self.order is not None:
            rank = np.empty(len(keys), np.intp)
            rank[place] = self.order
            ranked = np.argsort(rank, kind="stable")
            keys, place = keys[ranked], np.argsort(ranked)[place]
        if column.levels:
            return [column.levels[code] for code in keys], place
        kind = bool if column.kind == "bool" else int if column.integer else float
        return [kind(key) for key in keys], place


def quantile_ends(values: Array, counts: Array, shares: list[float]) -> Array:
    """Return the (2, shares) values on either side of each quantile of counted rows."""
    places = np.array(shares) * (counts.sum(dtype=float) - 1)
    ranks = np.array([np.floor(places), np.ceil(places)]).astype(np.int64)
    if counts.max() == 1:
        return np.partition(values, ranks.ravel())[ranks]
    return values[rows_at_ranks(counts, ranks, values)]


def variables_of_model(
    model: Model, columns: dict[str, Column], ordinary: Array
) -> dict[str, Variable]:
    """Return every variable that a model needs to predict."""
    design, found = model.design, {}
    recipes = design.encoding.factors
    as_levels = {
        name: key
        for key in sorted(recipes, key=lambda key: -len(recipes[key].kinds))
        for name in _relabelled(recipes[key])
    }
    for name in design.encoding.variables:
        factor = as_levels.get(name)
        alone = factor is not None and len(recipes[factor].kinds) == 1
        order = design.data[factor] if factor is not None and alone else None
        found[name] = Variable(columns[name], model.counts, factor, order, ordinary)
    return found


def _relabelled(recipe: Recipe) -> list[str]:
    """Return the columns whose own values a factor takes for levels, as factor(x) does."""

    def inside(x: Expression) -> list[str]:
        if x.kind == "column":
            return [x.value]
        return [name for each in x.arguments for name in inside(each)] if x.calls(*_RELABEL) else []

    return [] if recipe.levels is None else inside(recipe.expression)


def nearest(points: Array, values: Array) -> Array:
    """Return the place among some rising points of the nearest to each value."""
    return np.searchsorted(points[:-1] / 2 + points[1:] / 2, values)
