"""Run a list of independent tasks, on the cores that `n_jobs` allows, behind a progress bar."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from selreport.assessment.processes import SECOND, Crew, Task
from selreport.errors import ArgumentError

_SHARES_PER_WORKER = 4
_LONG = SECOND / 5  # a job of less cost is not worth importing a progress bar for
_CREW: ContextVar[Crew] = ContextVar("crew")  # that of the outermost `numerics`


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

    def expect(self, cost: float, cells: int) -> None:
        """Let any processes start while the tasks, of about this cost, are being planned."""
        if self._asked_for() is None:
            _CREW.get().hire(cost / SECOND, cells)

    def map(self, tasks: Sequence[Task], shared: Any, label: str, cells: int) -> Iterator[Any]:
        """Yield each task's result, in order. `cells` is the size of the largest design."""
        costs = np.array([task.cost for task in tasks])
        if (workers := self._asked_for()) is None:
            results = _CREW.get().run(tasks, shared, cells)
        elif workers == 1:
            results = (task.run(shared) for task in tasks)
        else:
            results = _spread(tasks, costs, shared, workers)
        with self._bar(label, costs.sum()) as advance:
            for cost, result in zip(costs, results, strict=True):
                advance(cost)
                yield result

    def _asked_for(self) -> int | None:
        """Return the workers that `n_jobs` or `joblib.parallel_config` ask for, if either does."""
        if self.n_jobs == 1 or (self.n_jobs is None and "joblib" not in sys.modules):
            return self.n_jobs
        from joblib import effective_n_jobs
        from joblib.parallel import LokyBackend, get_active_backend

        backend, configured = get_active_backend()
        if (asked := self.n_jobs or configured) is None and isinstance(backend, LokyBackend):
            return None
        return int(effective_n_jobs(asked or backend.default_n_jobs))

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
    `Workers` is used only in here, so that no process outlives the call, however that ends.
    """
    with _ONE_THREAD, np.errstate(all="ignore"), ExitStack() as stack:
        if _CREW.get(None) is None:
            stack.callback(_CREW.reset, _CREW.set(crew := Crew()))
            stack.callback(crew.dismiss)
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
