"""What every resampling scheme offers: its splits, a block at a time, as weights on the rows."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from selreport.arrays import Array, pieces

Kind: TypeAlias = Literal["kfold", "loo", "labels", "splitter", "bootstrap", "given"]


@dataclass(frozen=True, eq=False)
class Block:
    """Some consecutive splits, as weights on the rows used.

    Attributes
    ----------
    train : ndarray of shape (splits, rows)
        How often each row is in the training set, as unsigned integers.
    test : ndarray of shape (splits, rows)
        How many copies of each row are tested. In a bootstrap it flags the rows left out, or,
        where a row's copies are drawn singly, holds their whole test weight in float64.
    row_weight : ndarray of shape (rows,) or None
        A factor on `test`.
    """

    train: Array
    test: Array
    row_weight: Array | None = None


@dataclass(frozen=True, eq=False)
class Splits(ABC):
    """A sequence of splits into training and test weights, made when they are asked for.

    Attributes
    ----------
    kind : {"kfold", "loo", "labels", "splitter", "bootstrap", "given"}
    description : str
        The scheme in plain words.
    """

    kind: Kind
    description: str

    @abstractmethod
    def __len__(self) -> int: ...

    def block(self, start: int, stop: int) -> Block:
        """Return the splits of the slice `start:stop`."""
        start, stop, _ = slice(start, stop).indices(len(self))
        return self._block(start, max(start, stop))

    def take(self, splits: Array) -> Block:
        """Return the splits at some rising positions."""
        if splits[-1] - splits[0] < len(splits):
            return self.block(splits[0], splits[-1] + 1)
        runs = np.split(splits, np.flatnonzero(np.diff(splits) > 1) + 1)
        blocks = [self.block(run[0], run[-1] + 1) for run in runs]
        train, test = (np.vstack([getattr(x, side) for x in blocks]) for side in ("train", "test"))
        return Block(train, test, blocks[0].row_weight)

    @abstractmethod
    def within(self, counts: Array, seed: int, *, together: bool = False) -> "Splits":
        """Return the same scheme made afresh inside a training set, still over all rows.

        Parameters
        ----------
        counts : ndarray of shape (rows,)
            A row of some `Block.train`.
        seed : int
        together : bool
            True where `counts` is a bootstrap resample, whose copies of one observation must
            stay together.
        """

    @property
    @abstractmethod
    def sizes(self) -> Array:
        """Each split's total test weight, `row_weight` included."""

    @property
    def total_size(self) -> float:
        """The total test weight of all splits."""
        return float(self.sizes.sum())

    @property
    def multiplicity(self) -> Array:
        """How many identical splits each split stands for."""
        return np.ones(len(self))

    @property
    def repeats(self) -> float:
        """How often a tested row is tested, on average."""
        return 1.0

    @property
    def is_partition(self) -> bool:
        """Whether every copy is tested exactly once, and trains in all other splits."""
        return False

    @property
    def leaves_one_out(self) -> bool:
        """Whether split i leaves out one copy of row i, for every row."""
        return False

    @cached_property
    def times_tested(self) -> Array:
        """How many copies of each row are tested, over all splits."""
        batches = pieces(len(self), 16)
        return np.sum([self.multiplicity[x] @ self.block(x.start, x.stop).test for x in batches], 0)

    @property
    def own(self) -> bool:
        """Whether these are the user's own fold labels or splitter."""
        return self.kind in ("labels", "splitter")

    @property
    def dependent(self) -> bool:
        """Whether the splits suggest that rows depend on each other, as in time or in space."""
        return self.own

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the splits, the same on every machine."""
        digest = hashlib.sha256(str(len(self)).encode())
        for array in self._content():
            digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
        return digest.hexdigest()

    @abstractmethod
    def _block(self, start: int, stop: int) -> Block: ...

    @abstractmethod
    def _content(self) -> Iterator[Array]:
        """Yield arrays of fixed-width integers that determine the splits."""
