"""Results don't depend on the workers."""

import joblib
import pandas as pd
import pytest
from support import simulated
from threadpoolctl import threadpool_info, threadpool_limits

import selreport as sr
from selreport.assessment.plan import Plan
from selreport.assessment.workers import numerics


def comparison(**options):
    candidates = ["y ~ x", sr.subsets("y ~ x * g")]
    return sr.compare(
        candidates, simulated("poisson", 300), family=["poisson", "negbin"], **options
    )


def newer_models():
    data, options = simulated("poisson", 150), {"cv": 5, "bootstrap": 6}
    return [
        sr.compare(["y ~ s(x)", "y ~ x + (1 | g)"], data, family="poisson", **options),
        sr.compare(["y ~ x", "y ~ x | z"], data, family="hurdle_negbin", **options),
        sr.compare(["g ~ x", "g ~ z"], data, family="multinomial", **options),
    ]


def assert_identical(first, second):
    pd.testing.assert_frame_equal(first.table, second.table, check_exact=True)
    assert first.findings == second.findings


def test_two_workers_give_the_same_bits():
    assert_identical(comparison(n_jobs=2), comparison())


def test_a_dask_cluster_gets_the_data_once_and_gives_the_same_bits(monkeypatch):
    sent = []
    monkeypatch.setattr(Plan, "__getstate__", lambda plan: sent.append(1) or vars(plan))
    distributed = pytest.importorskip("distributed", reason="Dask is an optional extra")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
        "host": "127.0.0.1",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            spread, times_sent = comparison(), len(sent)
            newer = newer_models()
            errors = [each.validate().cv for each in newer]
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert times_sent == 1
    assert min(done.values()) > 0
    assert_identical(spread, comparison())
    for there, error, here in zip(newer, errors, newer_models(), strict=True):
        assert_identical(there, here)
        assert error == here.validate().cv


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_every_backend_gives_the_same_bits(backend):
    with joblib.parallel_config(backend=backend):
        spread = comparison(n_jobs=2)
    assert_identical(spread, comparison())


def test_overlapping_calls_give_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        first, second = numerics(), numerics()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
