"""Procedures: whatever turns a batch of row counts into a batch of fits that predict.

A GLM, a set of subsets, a penalty path, a search and an outside model are all procedures, so that
resampling repeats each of them whole.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from selreport.arrays import ALL, Array, Rows
from selreport.families.likelihood import Likelihood
from selreport.families.predictive import Predictive
from selreport.splits.scheme import Block


@dataclass
class Tally:
    """What went amiss in a procedure's refits: a count for each member.

    Attributes
    ----------
    separated, failed, undetermined : ndarray
        Refits with no finite maximum, with no answer, and with no unique one.
    unseen, outside : ndarray
        Held-out rows with a level that training lacked, and with a mean outside the domain.
    levels : dict
        For a member, the unseen (factor, level) pairs.
    """

    separated: Array
    failed: Array
    undetermined: Array
    unseen: Array
    outside: Array
    levels: dict[int, set[tuple[str, str]]] = field(default_factory=dict)

    @classmethod
    def none(cls, size: int) -> "Tally":
        """Return an empty tally."""
        return cls(*np.zeros((5, size), dtype=np.int64))

    def add(self, other: "Tally") -> None:
        """Add another tally to this one."""
        for name in ("separated", "failed", "undetermined", "unseen", "outside"):
            getattr(self, name)[:] += getattr(other, name)
        for member, levels in other.levels.items():
            self.levels.setdefault(member, set()).update(levels)


class Fitted(ABC):
    """R fits of a procedure.

    Attributes
    ----------
    member, split : (R,) arrays
        Which member each fit is, and which of the training sets it was fitted to.
    """

    member: Array
    split: Array

    def __len__(self) -> int:
        return len(self.member)

    @abstractmethod
    def __getitem__(self, some: Any) -> Self:
        """Return the fits at a slice or an array of positions."""

    @property
    def usable(self) -> Array:
        """Which fits may be used to predict."""
        return np.ones(len(self), dtype=bool)

    @abstractmethod
    def predict(self, rows: Rows = ALL) -> Predictive:
        """Predict some of the shared rows, whether or not the fits have seen them."""

    def schedule(self, test: Array, costly: bool) -> Iterator[tuple[Array, list[Rows]]]:
        """Yield usable fits, with pieces of rows that cover their (B, n) test weights.

        Rows given by position go with the fits of one split alone. `costly` says that scoring is
        slow, so that it pays to leave out the rows that are not tested.
        """
        for split, weights in enumerate(test):
            if len(own := np.flatnonzero(self.usable & (self.split == split))):
                yield own, [np.flatnonzero(weights)]

    def count(self, tally: Tally, test: Array) -> None:  # noqa: B027
        """Add to a tally whatever is amiss in these usable fits, given the (B, n) test weights."""


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Some members' predictions of every row, each as if one copy of it had been left out.

    Attributes
    ----------
    member : (r,) array
    predictive : Predictive
    holds : (r, n) array of bool
        Where the prediction is that of a refit. The other cells need one.
    separated : (r, n) or (r, 1) array of bool
        Where the refits that it stands for have no finite maximum.
    refit : callable
        Given (B, n) counts, fits each of some members to the row of them that goes with it.
    """

    member: Array
    predictive: Predictive
    holds: Array
    separated: Array
    refit: Callable[[Array, Array, Array], Fitted]


class Procedure(ABC):
    """A way to fit one or more candidates, its members, to any counts of the shared rows.

    Attributes
    ----------
    labels : list of str
        A name for each member.
    """

    labels: list[str]

    @property
    def size(self) -> int:
        """The number of members."""
        return len(self.labels)

    @property
    def likelihood(self) -> Likelihood | None:
        """The likelihood, if the fits have one."""
        return None

    @property
    def batch(self) -> int:
        """How many training sets to refit at once, so that memory is flat in their number."""
        return 1

    @abstractmethod
    def fit(self, counts: Array, averaged: bool = False) -> Fitted:
        """Fit every member to each row of (B, n) counts: the first member's B fits come first.

        `averaged` allows less precision, as only a mean over hundreds of refits will be shown.
        """

    def leave_one_out(self) -> Iterator[LeftOut] | None:
        """Predict each row as if one copy of it had been left out, a few members at a time.

        Returns None if that takes a refit for every row.
        """
        return None

    def merged(self, block: Block) -> "tuple[Procedure, Block] | None":
        """Return the procedure and some splits on the distinct rows alone, if that is quicker."""
        return None
