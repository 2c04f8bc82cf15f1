"""Where the likelihood has several peaks, a path doesn't stay on a lower one."""

import numpy as np
import pandas as pd
import pytest
from procedures.paths.test_resampling_paths import held_out
from scipy.optimize import minimize

import selreport as sr

FAMILY = "inverse_gaussian(log)"


def skewed(seed):
    rng = np.random.RandomState(seed)
    x = rng.normal(size=(20, 2))
    return pd.DataFrame(x, columns=["a", "b"]).assign(y=rng.wald(np.exp(x @ [1, 0.5]), 0.15))


@pytest.mark.parametrize(("path", "power"), [(sr.ridge, 2), (sr.lasso, 1), (sr.group_lasso, 1)])
@pytest.mark.parametrize("seed", [1, 13, 34])
def test_no_start_finds_a_better_fit(seed, path, power):
    data, alpha = skewed(seed), 1e-4
    x, y = np.c_[np.ones(20), data[["a", "b"]]], data["y"].to_numpy()

    def objective(b):
        deviance = (y * np.exp(-(x @ b).clip(-50, 50)) - 1) ** 2 / y
        return deviance.mean() / 2 + alpha * np.sum(np.abs(b * x.std(axis=0)) ** power) / power

    candidate = path("y ~ a + b", [1, 0.1, 0.01, 1e-3, alpha], family=FAMILY)
    comparison = sr.compare(candidate, data, cv=None, bootstrap=0)
    found = objective(comparison[comparison.table.index[-1]].params.to_numpy())
    starts = np.random.RandomState(0).normal(2, 3, (12, 3))
    assert found < min(minimize(objective, start).fun for start in starts) + 1e-8


def test_the_further_start_owes_nothing_to_held_out_rows():
    data, first = skewed(13), np.arange(20) % 4 == 0
    candidate = sr.ridge("y ~ a + b", np.geomspace(1, 1e-4, 5), family=FAMILY)
    changed = data.assign(y=data["y"].where(~first, 50))
    before, after = (held_out(candidate, each)[1][:, first] for each in (data, changed))
    np.testing.assert_allclose(after, before, rtol=1e-6)
