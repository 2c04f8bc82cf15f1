"""Checks of the row positions in the user's own splits and resamples."""

from collections.abc import Callable
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError
from selreport.splits.units import compact


def as_positions(what: str, value: Any, size: int) -> Array:
    """Return `value` as an integer array, after checking that it holds positions below `size`."""
    try:
        positions = np.asarray(value)
    except ValueError as error:
        raise ArgumentError(f"{what} has rows of unequal length. Give a regular array.") from error
    kind = positions.dtype.kind
    if positions.size and kind not in "iuf":
        raise ArgumentError(
            f"{what} must hold row positions, but holds {positions.ravel()[:1].tolist()[0]!r:.60}. "
            "Give whole numbers."
        )
    if positions.size and (kind == "f" or positions.min() < 0 or positions.max() >= size):
        wrong = (positions < 0) | (positions >= size) | (positions != np.floor(positions))
        if wrong.any():
            raise ArgumentError(
                f"{what} holds {positions[wrong][0]}, but positions are whole numbers from 0 to "
                f"{size - 1:,}. Count from 0 among the rows used, leaving out the dropped rows."
            )
    return compact(positions)


def check_groups_whole(
    what: str, inside: Array, outside: Array, groups: Array, name_row: Callable[[int], str]
) -> None:
    """Raise if a group has rows both in the training mask `inside` and in the test mask."""
    trains = np.zeros(groups.max() + 1, dtype=bool)
    trains[groups[inside]] = True
    if (leaks := outside & trains[groups]).any():
        tested = int(np.argmax(leaks))
        trained = int(np.argmax(inside & (groups == groups[tested])))
        raise ArgumentError(
            f"{what} splits a group: it tests {name_row(tested)} and trains on "
            f"{name_row(trained)}. Keep each group on one side, or give a number instead to have "
            "that done for you."
        )
