"""One cache for everything large that can be built again, such as a design's factorisation.

It keeps what was used last, up to a budget, so memory is flat in the number of candidates. It is
no part of its owners, and so stays out of their copies and pickles.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import count
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

Build = TypeVar("Build", bound=Callable[..., Any])

_BUDGET = 2**25  # numbers kept for owners other than the one at work
_LEAST = _BUDGET // 64  # what any value is charged, so that small ones don't pile up


@dataclass
class _Entry:
    value: Any
    size: int
    used: int


class _Kept(threading.local):
    """Each thread has its own, or two large jobs would keep evicting each other."""

    def __init__(self) -> None:
        self.owners: WeakKeyDictionary[Any, dict[Any, _Entry]] = WeakKeyDictionary()
        self.clock, self.size = count(), 0

    def make_room(self, owner: Any) -> None:
        """Once over the budget, keep the owner's values, and half a budget of the latest others."""
        if self.size <= _BUDGET:
            return
        others = [
            (entry, key, entries)
            for other, entries in self.owners.items()
            if other is not owner
            for key, entry in entries.items()
        ]
        room = _BUDGET // 2
        for entry, key, entries in sorted(others, key=lambda each: -each[0].used):
            if entry.size <= room:
                room -= entry.size
            else:
                del entries[key]
        for other in [other for other, entries in self.owners.items() if not entries]:
            del self.owners[other]
        self.size = sum(x.size for entries in self.owners.values() for x in entries.values())


_KEPT = _Kept()


def recent(size: Callable[[Any], int]) -> Callable[[Build], Build]:
    """Cache a function of an object, whose result holds about `size(object)` numbers.

    Any further arguments must follow from that object. The result must not refer back to it, or
    it would never be freed.
    """

    def decorate(build: Build) -> Build:
        @wraps(build)
        def cached(owner: Any, *rest: Any) -> Any:
            if (entry := _KEPT.owners.get(owner, {}).get(build)) is None:
                _KEPT.make_room(owner)
                entry = _Entry(build(owner, *rest), max(size(owner), _LEAST), 0)
                _KEPT.owners.setdefault(owner, {})[build] = entry
                _KEPT.size += entry.size
            entry.used = next(_KEPT.clock)
            return entry.value

        return cast(Build, cached)

    return decorate
