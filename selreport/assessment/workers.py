"""Run a list of independent tasks, here or through joblib, behind a progress bar."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from selreport.errors import ArgumentError

_SHARES_PER_WORKER = 4
_LONG = 3e7  # in a task's units of cost: rows times refits; about half a second


class Task(Protocol):
    """A small, picklable piece of work on data that all tasks share."""

    @property
    def cost(self) -> float:
        """About the rows times the refits."""

    def run(self, shared: Any) -> Any:
        """Do the work."""


@dataclass(frozen=True)
class Workers:
    """The `n_jobs` and `progress` arguments. Neither changes any result."""

    n_jobs: int | None = None
    progress: bool | str = "auto"

    def __post_init__(self) -> None:
        n_jobs = self.n_jobs
        if not (n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0)):
            raise ArgumentError(
                f"n_jobs={n_jobs!r} can't be used. Give a number of workers, or -1."
            )
        if self.progress not in ("auto", True, False):
            raise ArgumentError(
                f"progress={self.progress!r} can't be used. Give True, False or 'auto'."
            )

    def map(self, tasks: Sequence[Task], shared: Any, label: str) -> Iterator[Any]:
        """Yield each task's result, in order."""
        costs = np.array([task.cost for task in tasks])
        workers = self._count()
        here = (task.run(shared) for task in tasks)
        results = here if workers == 1 else _spread(tasks, costs, shared, workers)
        with self._bar(label, costs.sum()) as advance:
            for cost, result in zip(costs, results, strict=True):
                advance(cost)
                yield result

    def _count(self) -> int:
        if self.n_jobs is None and "joblib" not in sys.modules:  # so none is configured
            return 1
        from joblib import effective_n_jobs
        from joblib.parallel import get_active_backend

        backend, configured = get_active_backend()
        return int(effective_n_jobs(self.n_jobs or configured or backend.default_n_jobs))

    @contextmanager
    def _bar(self, label: str, cost: float) -> Iterator[Callable[[float], Any]]:
        if not self.progress or (self.progress == "auto" and cost < _LONG):
            yield lambda _: None
            return
        from tqdm import tqdm

        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        delay = 2 if self.progress == "auto" else 0
        with tqdm(
            total=1.000001 * cost, desc=label, bar_format=layout, delay=delay, leave=False
        ) as bar:
            yield bar.update


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneThread:
    """A limit on BLAS for the whole process: the first call sets it, and the last lifts it."""

    def __init__(self) -> None:
        self.lock, self.calls = threading.Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.calls:
                self.limit = _thread_pools().limit(limits=1, user_api="blas")
            self.calls += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.calls -= 1
            if not self.calls:
                self.limit.restore_original_limits()


_ONE_THREAD = _OneThread()


@contextmanager
def numerics() -> Iterator[None]:
    """Work on one BLAS thread, and let infinities and NaN pass, as the code checks for them.

    The products are sized for one core's cache, and their rounding must not depend on the threads.
    """
    with _ONE_THREAD, np.errstate(all="ignore"):
        yield


@dataclass(eq=False)
class _Parcel:
    """The shared data, claiming a size at which joblib sends it to a Dask cluster only once."""

    contents: Any

    def __sizeof__(self) -> int:
        return 2**20


def _run_share(tasks: Sequence[Task], parcel: _Parcel) -> list[Any]:
    with numerics():
        return [task.run(parcel.contents) for task in tasks]


def _spread(tasks: Sequence[Task], costs: Any, shared: Any, workers: int) -> Iterator[Any]:
    """Give each worker runs of neighbouring tasks, which reuse each other's arrays."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    share = ((costs.cumsum() - costs / 2) / costs.sum() * workers * _SHARES_PER_WORKER).astype(int)
    runs = np.split(np.arange(len(tasks)), np.flatnonzero(np.diff(share)) + 1)
    parcel = _Parcel(shared)
    calls = (delayed(_run_share)([tasks[i] for i in run], parcel) for run in runs)
    form = "generator" if get_active_backend()[0].supports_return_generator else "list"
    for results in Parallel(workers, batch_size=1, return_as=form)(calls):
        yield from results
