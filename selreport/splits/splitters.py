"""Splits that the user supplies: a scikit-learn splitter, or (train, test) pairs of positions."""

import copy
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError, LimitError
from selreport.findings import counted
from selreport.splits.folds import fresh_folds
from selreport.splits.positions import as_positions, check_groups_whole
from selreport.splits.scheme import Block, Splits
from selreport.splits.units import Population, Stream, compact, random_bits

MAX_SPLITS = 20_000
_AT_RANDOM = (
    *("RepeatedKFold", "RepeatedStratifiedKFold", "ShuffleSplit", "StratifiedShuffleSplit"),
    *("LeaveOneOut", "LeavePOut"),
)


@dataclass(frozen=True, eq=False)
class Splitter:
    """An object with scikit-learn's `split`, and the responses and group labels to give it."""

    source: Any
    y: Array
    groups: Array | None

    @property
    def shuffles(self) -> bool:
        """Whether it is one of scikit-learn's that deal rows at random, as if independent."""
        kind = type(self.source)
        at_random = kind.__name__ in _AT_RANDOM or (
            kind.__name__ in ("KFold", "StratifiedKFold") and getattr(self.source, "shuffle", False)
        )
        return kind.__module__.startswith("sklearn.") and at_random

    def pairs(self, rows: Array, seed: int) -> Iterator[Any]:
        """Yield the (train, test) pairs of positions among some rows."""
        source = self.source
        if hasattr(source, "random_state"):
            # The same call must give the same splits, so neither use up nor omit a random state.
            source = copy.deepcopy(source)
            if source.random_state is None:
                source.random_state = int(random_bits(seed, Stream.FOLDS).random_raw()) >> 32
        groups = None if self.groups is None else self.groups[rows]
        try:
            yield from source.split(rows[:, None].copy(), self.y[rows], groups)
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"cv={type(source).__name__} could not split the {counted(rows.size, 'row')} "
                f"used: {str(error).rstrip('.')}. It is called as split(X, y, groups), with the "
                "groups given as groups=."
            ) from error


@dataclass(frozen=True, eq=False)
class StoredSplits(Splits):
    """Splits that need not partition the rows. All copies of a row move together.

    Attributes
    ----------
    population : Population
    packed : tuple of bytes
        For each split, how often it lists each row for training and for testing, compressed.
    test_sizes : ndarray of shape (splits,)
    tested : float
        The number of copies that are ever tested.
    partition : bool
    dtype : dtype
        That of the blocks.
    splitter : Splitter or None
        None for a list of pairs.
    """

    population: Population
    packed: tuple[bytes, ...]
    test_sizes: Array
    tested: float
    partition: bool
    dtype: np.dtype[Any]
    splitter: Splitter | None

    def __len__(self) -> int:
        return len(self.packed)

    @property
    def sizes(self) -> Array:
        """The number of copies that each split tests."""
        return self.test_sizes.copy()

    @property
    def repeats(self) -> float:
        """How often a tested row is tested, on average."""
        return float(self.test_sizes.sum() / self.tested)

    @property
    def is_partition(self) -> bool:
        """Whether the splits are those of plain folds."""
        return self.partition

    @property
    def dependent(self) -> bool:
        """Whether the splits suggest that rows depend on each other."""
        return self.splitter is None or not self.splitter.shuffles

    def within(self, counts: Array, seed: int, *, together: bool = False) -> Splits:
        """Apply the splitter to a training set; see `Splits.within`.

        A list of pairs, or a splitter that can't split fewer rows (PredefinedSplit), is cut down
        to the training set instead. If under two of its splits remain, the folds are fresh.
        """
        inner = self.population.within(counts, together)
        if self.splitter is not None:
            with suppress(ArgumentError):
                return from_splitter(self.splitter, inner, seed, str)
        cut = (self._unpack(split) * (counts > 0) for split in range(len(self)))
        with suppress(ArgumentError):
            return _store((pair for pair in cut if pair.any(axis=1).all()), inner, None)
        return fresh_folds(inner, seed)

    def _unpack(self, split: int) -> Array:
        raw, size = zlib.decompress(self.packed[split]), self.population.counts.size
        return np.frombuffer(raw, dtype=f"<u{len(raw) // (2 * size)}").reshape(2, size)

    def _block(self, start: int, stop: int) -> Block:
        counts = self.population.counts
        weights = np.empty((2, stop - start, counts.size), dtype=self.dtype)
        for split in range(start, stop):
            weights[:, split - start] = self._unpack(split)
        weights *= counts.astype(self.dtype)
        return Block(weights[0], weights[1])

    def _content(self) -> Iterator[Array]:
        yield self.population.counts
        yield from map(self._unpack, range(len(self)))


def from_splitter(
    splitter: Splitter, population: Population, seed: int, name_row: Callable[[int], str]
) -> StoredSplits:
    """Call a splitter once on the population's rows, and store its splits."""
    if hasattr(splitter.source, "random_state"):  # the user may go on to use up theirs
        splitter = replace(splitter, source=copy.deepcopy(splitter.source))
    pairs = splitter.pairs(np.flatnonzero(population.counts), seed)
    return _store(_checked(pairs, population, name_row), population, splitter)


def from_pairs(
    pairs: Iterable[Any], population: Population, name_row: Callable[[int], str]
) -> StoredSplits:
    """Store (train, test) pairs of positions among the rows used."""
    return _store(_checked(pairs, population, name_row), population, None)


def _checked(
    pairs: Iterable[Any], population: Population, name_row: Callable[[int], str]
) -> Iterator[Array]:
    """Yield how often each pair lists each row, as arrays of shape (2, rows)."""
    rows = np.flatnonzero(population.counts)
    for number, pair in enumerate(pairs, start=1):
        what = f"Split {number} of cv"
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ArgumentError(f"{what} is {pair!r:.60}. Give a (train, test) pair of positions.")
        listed = np.zeros((2, population.counts.size), dtype=np.intp)
        for side, name, value in zip(listed, ("training", "test"), pair, strict=True):
            if getattr(value, "dtype", None) == np.bool_ and value.shape == rows.shape:
                value = np.flatnonzero(value)
            positions = as_positions(f"The {name} set of split {number} of cv", value, rows.size)
            if not positions.size:
                raise ArgumentError(f"{what} has an empty {name} set. Leave that split out.")
            side[rows] = np.bincount(positions.ravel(), minlength=rows.size)
        train, test = listed > 0
        if (train & test).any():
            raise ArgumentError(
                f"{what} both trains on and tests {name_row(int(np.argmax(train & test)))}. A "
                "tested row must be left out of the training set."
            )
        if population.groups is not None:
            check_groups_whole(what, train, test, population.groups, name_row)
        yield listed


def _store(
    pairs: Iterable[Array], population: Population, splitter: Splitter | None
) -> StoredSplits:
    counts = population.counts.astype(np.int64)
    present = counts > 0
    packed: list[bytes] = []
    sizes, times_tested = [], np.zeros(counts.size, dtype=np.int64)
    complementary, largest = True, 0
    for pair in pairs:
        if len(packed) == MAX_SPLITS:
            raise LimitError(
                f"cv gives more than the limit of {MAX_SPLITS:,} splits. Use fewer, or cv='loo' "
                "for leave-one-out, which has no limit."
            )
        small = compact(pair)
        packed.append(zlib.compress(small.astype(small.dtype.newbyteorder("<")).tobytes(), 1))
        weights = pair * counts
        sizes.append(weights[1].sum())
        largest = max(largest, int(weights.max()))
        times_tested += pair[1]
        complementary = complementary and np.array_equal(pair[0] + pair[1], present)
    if len(packed) < 2:
        raise ArgumentError(
            f"cv gives {counted(len(packed), 'split')}, but a standard error needs at least 2. "
            "For a single test set, use Comparison.evaluate."
        )
    source = "given splits" if splitter is None else f"splits by {type(splitter.source).__name__}"
    return StoredSplits(
        kind="splitter",
        description=f"cross-validation on {len(packed):,} {source}",
        population=population.whole(),
        packed=tuple(packed),
        test_sizes=np.array(sizes, dtype=np.float64),
        tested=float(counts[times_tested > 0].sum()),
        partition=complementary and np.array_equal(times_tested, present),
        dtype=np.min_scalar_type(largest),
        splitter=splitter,
    )
