"""Plain Newton's method gives the general solvers' answers, or hands the fit to them."""

import numpy as np
import pytest
import statsmodels.api as sm
from support import simulated

import selreport as sr
from selreport.solver.small import is_small, solve_small


def problem_of(formula, data, family, **options):
    comparison = sr.compare(formula, data, family=family, cv=None, bootstrap=0, **options)
    return comparison.results.plan.procedures[0].problem


@pytest.mark.parametrize("family", ["binomial", "binomial(probit)", "poisson", "gamma"])
def test_a_first_fit_to_some_copies_is_that_of_the_stacked_rows(family):
    data = simulated(family, 200)
    problem = problem_of("y ~ x + g", data, family, offset="z")
    counts = np.random.RandomState(0).poisson(1, (3, 200))
    assert is_small(problem, 3)
    theta, solved = solve_small(problem, counts, None, np.zeros((1, 1)), 1e-10)
    assert solved.all()
    for eta, copies in zip(problem.eta(theta), counts, strict=True):
        stacked = data.loc[data.index.repeat(copies)]
        model = sm.GLM.from_formula(
            "y ~ x + g", stacked, family=problem.family.to_statsmodels(), offset=stacked["z"]
        )
        beta = model.fit(atol=1e-12, tol_criterion="params").params
        expected = model.exog @ beta + stacked["z"]
        np.testing.assert_allclose(eta.repeat(copies), expected, atol=1e-9)


def test_a_fit_with_no_finite_or_no_unique_maximum_is_handed_back():
    data = simulated("poisson", 200)
    level = (data["g"] == data["g"][0]).to_numpy()
    data.loc[np.flatnonzero(level)[:5], "y"] = 0
    counts = np.array([np.ones(200), ~level, ~level | (data["y"] == 0)], dtype=int)
    with np.errstate(all="ignore"):
        problem = problem_of("y ~ x + g", data, "poisson")
        solved = solve_small(problem, counts, None, np.zeros((1, 1)), 1e-10)[1]
    assert solved.tolist() == [True, False, False]
