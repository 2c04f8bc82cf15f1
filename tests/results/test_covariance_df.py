"""covariance_df() against traces, and against order statistics for a search."""

import numpy as np
import pandas as pd
import pytest
from support import simulated

import selreport as sr


def only(candidate, data, **options):
    return sr.compare(candidate, data, cv=None, bootstrap=0, **options).best


@pytest.mark.parametrize("options", [{}, {"var_weights": "w"}, {"freq_weights": "w"}])
def test_least_squares_has_its_rank(options):
    data = simulated("gaussian").assign(w=np.arange(150) % 4 + 1)
    assert only("y ~ x + g", data, **options).covariance_df() == pytest.approx(4)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("poisson", {}),
        ("poisson", {"freq_weights": "w"}),
        ("gamma", {"var_weights": "w"}),
        ("binomial(probit)", {}),
        ("negbin(alpha=0.3)", {}),
        ("tweedie(power=1.5)", {}),
    ],
)
def test_a_glm_on_many_rows_has_nearly_its_rank(family, options):
    data = simulated(family, 600).assign(w=np.arange(600) % 3 + 1)
    fit = only("y ~ x + g", data, family=family, **options)
    assert fit.covariance_df(100) == pytest.approx(4, abs=0.1)


def test_ridge_has_its_trace():
    rng = np.random.RandomState(0)
    x = rng.randn(50, 8) + rng.randn(50, 1)
    data = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + rng.randn(50))
    squares = np.linalg.svd((x - x.mean(axis=0)) / x.std(axis=0), compute_uv=False) ** 2
    trace = 1 + np.sum(squares / (squares + 50 * 0.7))
    assert only(sr.ridge("y ~ .", alphas=[0.7]), data).covariance_df() == pytest.approx(trace)


@pytest.mark.parametrize("copies", [1, 2])
def test_best_subset_on_noise_spends_the_largest_chi_squares(copies):
    """Of 10 orthogonal noise columns, the best 2 spend the 2 largest squared scores."""
    rng = np.random.RandomState(0)
    columns = np.linalg.qr(np.c_[np.ones(60), rng.randn(60, 11)])[0][:, 1:]
    data = pd.DataFrame(columns, columns=["y", *"abcdefghij"]).assign(w=copies)
    expected = 1 + np.sort(rng.randn(100_000, 10) ** 2)[:, -2:].sum(axis=1).mean()
    fit = only(sr.best_subset("y ~ .", sizes=[2]), data, freq_weights="w")
    assert fit.df == 3
    assert fit.covariance_df() == pytest.approx(expected, abs=0.25)


@pytest.mark.parametrize("simulations", [0, 2.5, "many", 10**9])
def test_a_bad_number_of_simulations_is_refused(simulations):
    with pytest.raises(sr.SelreportError, match="simulations"):
        only("y ~ x", simulated("gaussian")).covariance_df(simulations)
