"""How far each predictor of a test set lies from the rows that the models were fitted to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from selreport.arrays import Array
from selreport.data.columns import Column
from selreport.data.sample import Sample
from selreport.formulas.evaluation import Recipe
from selreport.results.benchmark_inputs import predictors
from selreport.results.performance.subgroups import subgroups
from selreport.results.results import Results
from selreport.results.settled import settled


class Drift(NamedTuple):
    """One variable's drift.

    Attributes
    ----------
    variable : str
    shift : float
        Of a number's mean, in training standard deviations.
    psi : float
        The population stability index: the sum of (q - p) log(q / p) over levels or bins.
    by_chance : float
        Its expected value where nothing has changed.
    outside : int
        The test rows beyond the training range, or with a level that training lacked.
    """

    variable: str
    shift: float
    psi: float
    by_chance: float
    outside: int


def drifts(results: Results, test: Sample) -> Iterator[Drift]:
    """Compare each predictor's values in the test rows with those in the comparison's."""
    train = results.common_scale.sample
    recipes = {k: x for p in settled(results) for k, x in p.model.design.encoding.factors.items()}
    for name in (name for name in predictors(results.plan) if name in test.columns):
        old, new = train.columns[name], test.columns[name]
        uses = [recipe for recipe in recipes.values() if name in recipe.kinds]
        as_labels = (
            old.kind == "number" and bool(uses) and all(_takes_as_labels(x, old) for x in uses)
        )
        bins = subgroups(old, train.counts, binned=not as_labels)
        # Both samples get codes into one list of labels, in which the training labels come first.
        parts = bins, subgroups(new, test.counts, bins)
        keys = [list(map(_key, each.labels)) for each in parts]
        place = {key: at for at, key in enumerate(dict.fromkeys(keys[0] + keys[1]))}
        codes = [
            np.array([place[x] for x in k])[each.codes] for k, each in zip(keys, parts, strict=True)
        ]
        p, q = (_shares(x, s.counts, len(place)) for x, s in zip(codes, (train, test), strict=True))
        shift, outside = np.nan, codes[1] >= len(keys[0])
        if not (old.levels or new.levels or as_labels):
            shift = _shift(old, new, train.counts, test.counts)
            outside = (new.values < old.values.min()) | (new.values > old.values.max())
        elif old.kind == new.kind == "date":
            beyond = [not old.levels[0] <= day <= old.levels[-1] for day in new.levels]
            outside = np.array(beyond)[new.values]
        for recipe in recipes.values():
            if recipe.levels is not None and list(recipe.kinds) == [name]:
                outside = outside | recipe.unseen(test.columns)
        chance = (len(place) - 1) * (1 / train.n + 1 / test.n)
        yield Drift(name, shift, (q - p) @ np.log(q / p), chance, int(test.counts[outside].sum()))


def _takes_as_labels(recipe: Recipe, column: Column) -> bool:
    """Say whether a term gives each of a column's numbers a level, so their size means nothing."""
    if recipe.levels is None:
        return False
    return recipe.grouping or len(recipe.levels.levels) == len(np.unique(column.values))


def _key(label: object) -> str:
    """Spell a level alike whether it was read as text, an integer or a float."""
    return str(label).removesuffix(".0")


def _shares(codes: Array, counts: Array, size: int) -> Array:
    sizes = np.bincount(codes, counts, size)
    return np.maximum(sizes, 0.5) / sizes.sum()  # half a row keeps an empty bin's log finite


def _shift(old: Column, new: Column, old_counts: Array, new_counts: Array) -> float:
    mean = np.average(old.values, weights=old_counts)
    sd = np.sqrt(np.average((old.values - mean) ** 2, weights=old_counts))
    return float((np.average(new.values, weights=new_counts) - mean) / sd) if sd else np.nan
