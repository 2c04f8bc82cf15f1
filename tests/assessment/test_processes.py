"""The processes that join a default call change nothing but its time, and never outlive it."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import joblib
import pandas as pd
import pytest
from support import simulated

import selreport as sr
from selreport.assessment import held_out, processes
from selreport.assessment.workers import numerics

PATIENCE = 120  # seconds for a process to start on a busy machine


@dataclass
class Seen:
    started: list
    results: int = 0


@pytest.fixture
def seen(monkeypatch):
    """Make every job look long, and hold the caller back until a process has taken a task."""
    seen, board = Seen([]), processes._Board
    start, share, results = processes._Process.__init__, board.share, board.results
    hand_in, taken = board.hand_in, threading.Event()

    def starting(self, who):
        start(self, who)
        seen.started.extend(self.pool._processes.values())

    def sharing(self, who):
        if tasks := share(self, who):
            taken.set()
        return tasks

    def handing_in(self, results):
        seen.results += len(results)
        hand_in(self, results)

    def waiting(self, run):
        assert taken.wait(PATIENCE)
        yield from results(self, run)
        taken.clear()

    monkeypatch.setattr(processes, "SECOND", 1e-3)
    monkeypatch.setattr(processes, "_WORTH_STARTING", 1e-9)
    monkeypatch.setattr(processes, "_WORTH_SENDING", 1e-9)
    monkeypatch.setattr(processes, "spare_cores", lambda: 1)
    monkeypatch.setattr(processes._Process, "__init__", starting)
    for name, patched in ("share", sharing), ("hand_in", handing_in), ("results", waiting):
        monkeypatch.setattr(board, name, patched)
    yield seen
    assert not any(process.is_alive() for process in seen.started)
    assert not processes._MACHINE.locked()


def compare(candidates=("y ~ x", "y ~ x + z"), family="poisson", **options):
    options = {"cv": 5, "bootstrap": 12, "progress": False} | options
    return sr.compare(list(candidates), simulated("poisson", 120), family=family, **options)


def assert_identical(first, second):
    pd.testing.assert_frame_equal(first.table, second.table, check_exact=True)
    pd.testing.assert_series_equal(first.best.params, second.best.params, check_exact=True)
    assert first.findings == second.findings


def test_every_kind_of_candidate_gives_the_same_bits(seen, monkeypatch):
    monkeypatch.setattr(held_out, "TASK", 1)
    monkeypatch.setattr(processes, "_SHARES", 0.51)  # the process takes nearly all
    path = sr.lasso("y ~ x + z")
    cases = [
        (
            ["y ~ s(x) + (1 | g)", path, sr.stepwise("y ~ x + z"), sr.subsets("y ~ x * g")],
            "poisson",
        ),
        (["y ~ x | z"], "zi_poisson"),
        ([path], "gaussian"),
    ]
    with numerics():  # so that one process serves all
        for (candidates, family), cv in zip(cases, (5, "auto", "loo"), strict=True):
            seen.results = 0
            spread = compare(candidates, family, cv=cv)
            assert seen.results > 2
            assert_identical(spread, compare(candidates, family, cv=cv, n_jobs=1))
    assert len(seen.started) == 1


def test_validation_gives_the_same_bits(seen):
    with numerics():
        comparison, seen.results = compare(), 0
        spread, alone = comparison.validate(20), compare(n_jobs=1).validate(20)
    assert seen.results > 0
    assert (spread.cv, spread.interval) == (alone.cv, alone.interval)
    pd.testing.assert_frame_equal(spread.metrics, alone.metrics, check_exact=True)


def test_the_caller_does_the_tasks_of_a_process_that_dies(seen, monkeypatch):
    share = processes._Board.share

    def fatal(self, who):
        seen.started[0].terminate()
        return share(self, who)

    monkeypatch.setattr(processes._Board, "share", fatal)
    assert_identical(compare(), compare(n_jobs=1))
    assert (len(seen.started), seen.results) == (1, 0)


def test_an_interruption_ends_the_processes(seen, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("selreport.assessment.run.refit_findings", interrupt)
    with pytest.raises(KeyboardInterrupt):
        compare()
    assert not seen.started[0].is_alive()


def own_loss(y, mu):
    return abs(y - mu)


@pytest.mark.parametrize("loss", [own_loss, lambda y, mu: abs(y - mu)])
def test_the_users_own_code_stays_in_the_caller(seen, loss):
    assert_identical(compare(loss=loss), compare(loss=loss, n_jobs=1))
    assert seen.results == 0


def test_no_process_starts_for_one_core_or_beyond_the_memory(seen, monkeypatch):
    compare(n_jobs=1).validate(5)
    with joblib.parallel_config(n_jobs=1):
        compare()
    monkeypatch.setattr(processes, "_BYTES_PER_CELL", 1e9)
    compare()
    assert not seen.started


def test_a_short_job_starts_no_process(monkeypatch):
    monkeypatch.setattr(processes, "_PACE_KNOWN", float("inf"))  # whatever the machine's load
    monkeypatch.setattr(processes, "spare_cores", lambda: pytest.fail("It looked for cores."))
    assert len(compare(bootstrap=200)) == 2


def test_the_cores_follow_the_limits_on_threads(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    for name in processes._THREAD_LIMITS:
        monkeypatch.delenv(name, raising=False)
    assert processes.spare_cores() == 7
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert processes.spare_cores() == 2
    monkeypatch.setattr(sys, "executable", os.path.join("apps", "frozen"))
    assert processes.spare_cores() == 0


def test_the_worker_of_a_pool_keeps_to_its_core(monkeypatch):
    for name in processes._THREAD_LIMITS:
        monkeypatch.delenv(name, raising=False)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(processes.spare_cores).result() == 0


SCRIPT = """
import selreport as sr, pandas as pd
from selreport.assessment import processes
print("once")
processes.SECOND, processes.spare_cores = 1e-3, lambda: 1
results, helped = processes._Board.results, []

def after_help(board, run):
    with board.changed:
        helped.append(bool(board.changed.wait_for(lambda: board.waiting, 120)))
    return results(board, run)

processes._Board.results = after_help
sr.compare("y ~ x", pd.DataFrame({"x": range(9), "y": [1, 3, 2, 5, 4, 6, 9, 7, 8]}), progress=False)
print(helped)
"""


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr) == (["once", "[True]"], "")
