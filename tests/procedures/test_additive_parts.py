"""Random effects and smooths beside a dispersion with terms, or a zero part."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from statsmodels.tools.numdiff import approx_hess
from support import codes

import selreport as sr

ONE_FIT = {"cv": None, "bootstrap": 0}


@pytest.mark.parametrize(
    ("subjects", "visits", "sd", "slopes"),
    [(100, 2, 1, 0), (60, 3, 2, 0), (40, 4, 2, 0), (150, 5, 1.5, 1)],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_variance_for_each_visit_is_that_of_exact_reml(subjects, visits, sd, slopes, seed):
    rng, shape = np.random.default_rng(seed), (subjects, visits)
    x = np.dstack([np.ones(shape), rng.normal(size=shape)])
    y = x[..., 1] + rng.normal(0, sd, (subjects, 1)) + rng.normal(size=shape)
    time = np.arange(visits)
    y += slopes * rng.normal(0, 0.6, (subjects, 1)) * time

    def reml(p):
        covariance = np.exp(p[0]) + np.diag(np.exp(p[1] + np.r_[0, p[2 : visits + 1]]))
        covariance += slopes * np.exp(p[-1]) * np.outer(time, time)
        inverse = np.linalg.inv(covariance)
        squares = np.einsum("gia,ij,gjb->ab", x, inverse, x)
        e = y - x @ np.linalg.solve(squares, np.einsum("gia,ij,gj->a", x, inverse, y))
        logs = subjects * np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(squares)[1]
        return (logs + np.einsum("gi,ij,gj", e, inverse, e)) / 2

    exact = minimize(reml, np.zeros(visits + 1 + slopes)).x
    errors = np.sqrt(np.linalg.inv(approx_hess(exact, reml)).diagonal())
    g, visit = np.indices(shape).reshape(2, -1)
    data = pd.DataFrame({"y": y.ravel(), "x": x[..., 1].ravel(), "g": g, "visit": visit})
    formula = f"y ~ x + (1 | g){' + (0 + visit | g)' * slopes} | factor(visit)"
    comparison = sr.compare(formula, data, **ONE_FIT)
    assert "not_converged" not in codes(comparison)
    assert_allclose(comparison.best.params.iloc[2 : 2 + visits], exact[1 : visits + 1], atol=0.05)
    assert_allclose(comparison.best.bse.iloc[2 : 2 + visits], errors[1 : visits + 1], rtol=0.05)


@pytest.mark.parametrize("family", ["zi_negbin", "hurdle_negbin", "hurdle_gamma"])
def test_a_penalised_fit_is_the_same_whether_a_zero_comes_first_or_last(family):
    rng = np.random.default_rng(0)
    x, g = rng.uniform(size=400), rng.integers(12, size=400)
    mean = np.exp(1 + np.sin(4 * x) + 0.5 * rng.normal(size=12)[g])
    y = rng.poisson(mean * rng.gamma(4, 0.25, 400)) * (rng.uniform(size=400) > 0.3)
    data = pd.DataFrame({"x": x, "g": g, "y": y})
    first, last = (
        sr.compare("y ~ s(x) + (1 | g) | x", rows, family=family, **ONE_FIT).best
        for rows in (data.sort_values("y"), data.sort_values("y", ascending=False))
    )
    assert_allclose(first.bse, last.bse, rtol=1e-4)
    assert first.aic == pytest.approx(last.aic, abs=1e-3)


def test_effects_that_pass_through_one_visit_s_rows_do_not_win_by_an_endless_likelihood():
    rng = np.random.default_rng(0)
    effect, noise = rng.normal(size=(30, 1)), rng.normal(size=(30, 3))
    # The first visit is the effect, and then some: its covariances exceed its own variance.
    y = effect * [1, 1.5, 1.5] + noise * [0.05, 1, 1]
    g, visit = np.indices(y.shape).reshape(2, -1)
    data = pd.DataFrame({"y": y.ravel(), "g": g, "visit": visit})
    comparison = sr.compare(["y ~ (1 | g)", "y ~ (1 | g) | factor(visit)"], data, **ONE_FIT)
    assert "failed" in codes(comparison)
    assert comparison.best.name == "y ~ (1 | g)"
