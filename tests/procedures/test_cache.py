"""Large arrays are kept while they are in use, and memory stays flat in the candidates."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd

import selreport as sr
from selreport.procedures import cache


def data(n):
    return pd.DataFrame(np.random.RandomState(0).normal(size=(n, 9)), columns=list("yabcdefgh"))


def test_a_factorisation_is_reused_but_never_pickled():
    comparison = sr.compare(["y ~ .", sr.lasso("y ~ .", 0.1)], data(5000), cv=3, bootstrap=0)
    before = len(pickle.dumps(comparison))
    for procedure in comparison.results.plan.procedures:
        assert procedure.problem is procedure.problem
    assert len(pickle.dumps(comparison)) == before


def test_memory_is_flat_in_the_number_of_candidates(monkeypatch):
    monkeypatch.setattr(cache, "_BUDGET", cache._LEAST)
    frame, peaks = data(20_000), []
    for count in (3, 12):
        tracemalloc.start()
        formulas = [f"y ~ (a + b + c + d + e + f + g)^2 + offset({i} * h)" for i in range(count)]
        sr.compare(formulas, frame, cv=None, bootstrap=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 20_000 * 29 * 8 * 2  # two designs, where keeping all takes nine
