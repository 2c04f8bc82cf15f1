"""Folds that partition the rows: K-fold, leave-one-out and the user's fold labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError, DataError
from selreport.findings import counted
from selreport.splits.scheme import Block, Kind, Splits
from selreport.splits.units import Population, Stream, Units, compact, random_bits, uniform

INNER_FOLDS = 10
REUSABLE_FOLDS = range(3, 21)


@dataclass(frozen=True, eq=False)
class Folds(Splits):
    """Each fold's test set, listed; all other copies train.

    Fold f tests `copies[i]` copies of `row[i]`, for i from `starts[f]` up to `starts[f + 1]`.
    Repeated folds list several `partitions` in turn.
    """

    population: Population
    starts: Array
    row: Array
    copies: Array
    partitions: int = 1

    def __len__(self) -> int:
        return self.starts.size - 1

    @property
    def sizes(self) -> Array:
        """The number of copies in each fold."""
        return np.add.reduceat(self.copies, self.starts[:-1], dtype=np.float64)

    @property
    def multiplicity(self) -> Array:
        """In leave-one-out, a row's one split stands for each of its copies."""
        if self.kind == "loo" and self.population.frequency is not None:
            return self.population.counts[self.row].astype(np.float64)
        return super().multiplicity

    @property
    def is_partition(self) -> bool:
        """Whether the folds are not repeated."""
        return self.partitions == 1

    @property
    def repeats(self) -> float:
        """How often each copy is tested."""
        return self.partitions

    @cached_property
    def leaves_one_out(self) -> bool:
        """Whether split i leaves out one copy of row i, for every row."""
        by_row = self.kind == "loo" and len(self) == len(self.population.counts)
        return bool(by_row and (self.sizes == 1).all() and (self.row == np.arange(len(self))).all())

    @cached_property
    def times_tested(self) -> Array:
        """Every copy is tested once in each partition."""
        return self.population.counts * np.float64(self.partitions)

    @property
    def dependent(self) -> bool:
        """Whether the user's own labels keep some rows together."""
        return self.own and len(self) < len(self.row)

    def within(self, counts: Array, seed: int, *, together: bool = False) -> Splits:
        """Return folds inside a training set; see `Splits.within`."""
        inner = self.population.within(counts, together)
        count = len(self) // self.partitions
        reusable = self.kind != "loo" and count in REUSABLE_FOLDS
        if self.kind == "labels":
            labels = np.zeros(counts.size, dtype=np.intp)
            labels[self.row] = self._fold(0, len(self))
            if reusable and np.ptp(labels[counts > 0]) > 0:
                return labelled_folds(inner, labels)
            if len(self) > REUSABLE_FOLDS[-1]:
                # Rows that share a label may be dependent, so the fresh folds merge labels.
                inner = replace(inner, groups=labels)
        return fresh_folds(inner, seed, count if reusable else INNER_FOLDS)

    def _fold(self, start: int, stop: int) -> Array:
        return np.repeat(np.arange(stop - start), np.diff(self.starts[start : stop + 1]))

    def _block(self, start: int, stop: int) -> Block:
        counts = self.population.counts
        listed = slice(self.starts[start], self.starts[stop])
        test = np.zeros((stop - start, counts.size), dtype=counts.dtype)
        test[self._fold(start, stop), self.row[listed]] = self.copies[listed]
        return Block(counts - test, test)

    def _content(self) -> Iterator[Array]:
        for array in (self.population.counts, self.starts, self.row, self.copies):
            yield array.astype(np.int64)


def k_folds(population: Population, k: int, seed: int, repeats: int = 1) -> Folds:
    """Return `k` shuffled folds, shuffled anew for each repeat."""
    if k < 2:
        raise ArgumentError(
            f"cv={k} is too few folds. Use at least 2, or cv=None for no cross-validation."
        )
    units = _at_least_two(population.units(seed))
    if k > units.count:
        raise ArgumentError(
            f"cv={k} asks for more folds than the {counted(units.count, units.noun)} used. Use "
            f"cv={units.count} or fewer, or cv='loo'."
        )
    bits = random_bits(seed, Stream.FOLDS)
    first, *others = parts = [_shuffled(population, units, k, bits) for _ in range(repeats)]
    if not others:
        return first
    sizes = np.concatenate([np.diff(each.starts) for each in parts])
    row, copies = (np.concatenate([getattr(x, name) for x in parts]) for name in ("row", "copies"))
    description = f"{first.description}, repeated {repeats} times"
    return Folds("kfold", description, population, np.r_[0, sizes.cumsum()], row, copies, repeats)


def fresh_folds(population: Population, seed: int, k: int = INNER_FOLDS) -> Folds:
    """Return `k` shuffled folds inside a training set, or as many as it has units."""
    units = population.units(seed)
    if units.count < 2:
        raise DataError(
            f"A training set holds only {counted(units.count, units.noun)}, which can't be split "
            f"again. Nested validation needs more {units.noun}s."
        )
    return _shuffled(population, units, min(k, units.count), random_bits(seed, Stream.FOLDS))


def leave_one_out(population: Population) -> Folds:
    """Return a fold for each group, or else for one copy of each row."""
    units = _at_least_two(population.whole().units())
    if units.unit is not None:
        description = f"leave-one-group-out cross-validation, {counted(units.count, 'group')}"
        return _listed("loo", description, population, units.unit, units.row, units.copies)
    return Folds(
        "loo",
        "leave-one-out cross-validation",
        population,
        np.arange(units.count + 1),
        compact(units.row),
        np.ones(units.count, dtype=np.uint8),
    )


def labelled_folds(population: Population, labels: Array) -> Folds:
    """Return a fold for each label that occurs; all copies of a row share its label."""
    row = np.flatnonzero(population.counts)
    present, fold = np.unique(labels[row], return_inverse=True)
    description = f"{present.size}-fold cross-validation on the given fold labels"
    return _listed("labels", description, population.whole(), fold, row, population.counts[row])


def _at_least_two(units: Units) -> Units:
    if units.count < 2:
        raise DataError(
            f"Cross-validation needs at least 2 {units.noun}s, but the data has only one. Use "
            "more data, or pass cv=None."
        )
    return units


def _shuffled(population: Population, units: Units, k: int, bits: np.random.PCG64) -> Folds:
    strata = None if population.strata is None else population.strata[units.row]
    row, copies = units.row, units.copies
    description = f"{k}-fold cross-validation" + ("" if strata is None else ", stratified")
    if units.unit is not None:
        description += f", keeping each of {counted(units.count, 'group')} together"
        loads = [copies] if strata is None else [copies * (strata == 0), copies * (strata != 0)]
        fold = _balance([np.bincount(units.unit, load) for load in loads], k, bits)[units.unit]
    else:
        fold = _deal(units.count, strata, k, bits)
        if population.frequency is not None:  # list a row once per fold, not once per copy
            size = population.counts.size
            cells, cell = np.unique(fold * size + row, return_inverse=True)
            (fold, row), copies = np.divmod(cells, size), np.bincount(cell, copies)
    return _listed("kfold", description, population, fold, row, copies)


def _deal(count: int, strata: Array | None, k: int, bits: np.random.PCG64) -> Array:
    """Shuffle the units and deal them round, one stratum after another."""
    order = np.argsort(bits.random_raw(count))
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    fold = np.empty(count, dtype=np.int64)
    fold[order] = np.arange(count) % k
    return fold


def _balance(rows_by_class: list[Array], k: int, bits: np.random.PCG64) -> Array:
    """Give each group, the large ones first, to the fold that it unbalances least.

    The imbalance is the sum of squares of the folds' shares of each class and of all rows.
    """
    loads = np.column_stack([*rows_by_class, sum(rows_by_class)])
    shares = loads / np.maximum(loads.sum(axis=0), 1)
    # Without the random factor, groups of distinct sizes would fall alike for every seed.
    order = np.argsort(-shares.max(axis=1) * (1 + uniform(bits, len(shares))), kind="stable")
    fold = np.empty(len(shares), dtype=np.int64)
    fold[order[:k]] = np.arange(k)
    held = shares[order[:k]]
    for group in order[k:].tolist():
        share = shares[group]
        fold[group] = lightest = np.add.reduce(held * share, axis=1).argmin()
        held[lightest] += share
    return fold


def _listed(
    kind: Kind, description: str, population: Population, fold: Array, row: Array, copies: Array
) -> Folds:
    order = np.argsort(compact(fold), kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(fold))])
    return Folds(kind, description, population, starts, compact(row)[order], compact(copies)[order])
