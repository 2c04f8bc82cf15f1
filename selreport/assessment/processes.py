"""Work through tasks here, and let other processes join in once the job looks long.

The caller never waits for a process to start, and redoes whatever one fails at. So the results
and the errors are those of one core. `joblib.Parallel` would leave the caller idle, so this uses
its executor, loky, whose processes need neither a fork nor a guard in the user's script.
"""

import io
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, Protocol

import numpy as np

SECOND = 1.5e8  # in a task's units of cost, for a plain GLM

_WORTH_STARTING = 0.7  # seconds of work left, for each process, which takes 0.5 to start
_WORTH_SENDING = 0.2  # and for a process that has started
_PACE_KNOWN = 0.1  # seconds, after which the clock says more than the costs do
_SHARES = 8  # a process takes this fraction of its part of what is left, so that all end together
_AHEAD = 32  # tasks for each process, whose results may wait for an earlier one

_IDLE = 60  # seconds, after which a process ends by itself, as when the caller was killed

_MEMORY = 3e9  # bytes, for all the other processes together
_BYTES_AT_LEAST, _BYTES_PER_CELL = 2.5e8, 16  # for one: its imports and batches, and the design

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Any other code may have been edited or configured since it was imported, and so differ elsewhere.
_PORTABLE = tuple(
    f"{module}."
    for module in (
        *("selreport", "numpy", "scipy", "pandas", "patsy", "pyarrow", "dateutil", "pytz"),
        *("sklearn.model_selection", *sys.stdlib_module_names),
    )
)
_MACHINE = threading.Lock()  # held by the one call, of any in several threads, that has the cores
_JOB: list[Any] = []  # in another process, the tasks and their shared data


class Task(Protocol):
    """A small, picklable piece of work on data that all tasks share."""

    @property
    def position(self) -> int:
        """Which procedure it works on. Neighbours with the same one reuse each other's arrays."""

    @property
    def cost(self) -> float:
        """About the rows times the refits."""

    def run(self, shared: Any) -> Any:
        """Do the work."""


class Crew:
    """The other processes of one call. They start when it needs them, and end with it."""

    def __init__(self) -> None:
        self.processes: list[_Process] = []
        self.has_machine = False

    def hire(self, seconds: float, cells: int) -> None:
        """Start the processes that so much work repays; `cells` is the largest design's size."""
        wanted = min(int(seconds / _WORTH_STARTING), _fit_in_memory(cells))
        if wanted <= len(self.processes) or not (spare := spare_cores()):
            return
        self.has_machine = self.has_machine or _MACHINE.acquire(blocking=False)
        with suppress(OSError):  # the system may allow no more processes
            while self.has_machine and len(self.processes) < min(wanted, spare):
                self.processes.append(_Process(len(self.processes) + 1))

    def dismiss(self) -> None:
        """End the processes, whatever they are doing."""
        if self.has_machine:
            _MACHINE.release()
        for each in self.processes:
            each.stop()

    def run(self, tasks: Sequence[Task], shared: Any, cells: int) -> Iterator[Any]:
        """Yield each task's result, in order."""
        start, done, left = time.perf_counter(), 0.0, sum(task.cost for task in tasks)
        for i, task in enumerate(tasks):
            elapsed = time.perf_counter() - start
            seconds = left * (elapsed / done if done and elapsed > _PACE_KNOWN else 1 / SECOND)
            if (
                seconds > (_WORTH_SENDING if self.processes else _WORTH_STARTING)
                and task is not tasks[-1]
            ):
                self.hire(seconds, cells)
                # A lone procedure first makes its fit to all rows, from which the rest start.
                if i or task.position != tasks[-1].position:
                    yield from self._together(tasks[i:], shared, cells)
                    return
            yield task.run(shared)
            done, left = done + task.cost, left - task.cost

    def _together(self, tasks: Sequence[Task], shared: Any, cells: int) -> Iterator[Any]:
        if not self.processes or (parcel := _packed((tasks, shared))) is None:
            return (task.run(shared) for task in tasks)
        working = self.processes[: _fit_in_memory(cells, len(parcel))]
        board = _Board(tasks, len(working) + 1)
        for each in working:
            each.assign(board, parcel)
        return board.results(lambda i: tasks[i].run(shared))


def _fit_in_memory(cells: int, parcel: int = 0) -> int:
    return int(_MEMORY / (_BYTES_AT_LEAST + _BYTES_PER_CELL * cells + parcel))


def spare_cores() -> int:
    """Return how many other processes a call may start."""
    from multiprocessing import parent_process

    if parent_process() is not None:  # some pool shares out the cores already
        return 0
    if not Path(sys.executable or "").name.lower().startswith("python"):  # an application embeds it
        return 0
    from joblib import cpu_count

    limits = (os.environ.get(name, "") for name in _THREAD_LIMITS)
    return int(min([cpu_count(), *(int(x) for x in limits if x.isdecimal() and int(x))])) - 1


class _Board:
    """Which tasks are still free, and the results that wait for their turn. The caller is 0."""

    def __init__(self, tasks: Sequence[Task], workers: int) -> None:
        self.costs, self.workers = np.array([task.cost for task in tasks]), workers
        positions = np.array([task.position for task in tasks])
        self.group = np.r_[0, np.cumsum(positions[1:] != positions[:-1])]
        self.owner = np.full(self.group[-1] + 1, -1)
        self.free, self.next = np.ones(len(tasks), dtype=bool), 0
        self.waiting: dict[int, Any] = {}
        self.changed = threading.Condition()

    def results(self, run: Callable[[int], Any]) -> Iterator[Any]:
        """Yield the results in order, and run free tasks while the next one is not in."""
        for turn in range(len(self.free)):
            while turn not in self.waiting:
                with self.changed:
                    # The time limit lets Ctrl-C through on Windows.
                    if not (mine := self._take(0, 0)) and turn not in self.waiting:
                        self.changed.wait(0.1)
                self.waiting.update({i: run(i) for i in mine})
            with self.changed:
                self.next = turn + 1
                self.changed.notify_all()
            yield self.waiting.pop(turn)

    def share(self, who: int) -> list[int]:
        """Wait for some tasks for another process; there are none once the job is over."""
        with self.changed:
            while self.next < len(self.free):
                if taken := self._take(who, self.costs @ self.free / (_SHARES * self.workers)):
                    return taken
                self.changed.wait()
        return []

    def hand_in(self, results: dict[int, Any]) -> None:
        """Keep some tasks' results."""
        with self.changed:
            self.waiting.update(results)
            self.changed.notify_all()

    def give_back(self, tasks: list[int]) -> None:
        """Free the tasks of a process that has failed."""
        with self.changed:
            self.free[tasks], self.owner[self.group[tasks]] = True, -1
            self.changed.notify_all()

    def close(self) -> None:
        """End the job."""
        with self.changed:
            self.next = len(self.free)
            self.changed.notify_all()

    def _take(self, who: int, cost: float) -> list[int]:
        """Take a free task, and more up to a cost, from procedures that no other is at, if any."""
        free = self.next + np.flatnonzero(self.free[self.next :][: _AHEAD * self.workers])
        owner = self.owner[self.group[free]]
        if (own := (owner == who) | (owner < 0)).any():
            free = free[own]
        taken = free[: max(np.searchsorted(self.costs[free].cumsum(), cost), 1)]
        self.free[taken], self.owner[self.group[taken]] = False, who
        return list(taken.tolist())


class _Process:
    """Another interpreter, and the thread that passes it tasks from each job's board."""

    def __init__(self, who: int) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self.who, self.boards, self.thread = who, list[_Board](), ThreadPoolExecutor(1)
        self.pool = ProcessPoolExecutor(1, timeout=_IDLE, env=dict.fromkeys(_THREAD_LIMITS, "1"))
        self.pool.submit(_receive, pickle.dumps(((), None)))  # so that it starts importing now

    def assign(self, board: _Board, parcel: bytes) -> None:
        """Have it join a job as soon as it can."""
        self.boards.append(board)
        self.thread.submit(self._attend, board, parcel)

    def stop(self) -> None:
        """End it, whatever it is doing."""
        for board in self.boards:
            board.close()
        self.pool.shutdown(kill_workers=True)
        self.thread.shutdown(cancel_futures=True)

    def _attend(self, board: _Board, parcel: bytes) -> None:
        self.pool.submit(_receive, parcel).result()
        while taken := board.share(self.who):
            try:
                board.hand_in(dict(zip(taken, self.pool.submit(_run, taken).result(), strict=True)))
            except Exception:  # the caller then does the tasks, and meets any error that they hold
                board.give_back(taken)
                return


def _receive(parcel: bytes) -> None:
    _JOB[:] = pickle.loads(parcel)


@np.errstate(all="ignore")
def _run(taken: list[int]) -> list[Any]:
    tasks, shared = _JOB
    return [tasks[i].run(shared) for i in taken]


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | FunctionType)
        if is_code and not f"{value.__module__}.".startswith(_PORTABLE):
            raise pickle.PicklingError
        return NotImplemented


def _packed(job: Any) -> bytes | None:
    """Return a job's pickle, or None if it holds the user's own code."""
    file = io.BytesIO()
    try:
        _Packer(file, pickle.HIGHEST_PROTOCOL).dump(job)
    except Exception:  # the user's own objects may raise anything
        return None
    return file.getvalue()
