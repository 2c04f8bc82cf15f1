"""The short cuts of a climb with several predictors change the work, and not the answer."""

import numpy as np
import pandas as pd
import pytest
from joint_data import joint_data

import selreport as sr
from selreport.solver import joint_problem, joint_steps
from selreport.solver.joint_problem import JointProblem


@pytest.mark.parametrize(
    "family", ["zi_poisson", "zi_negbin", "hurdle_negbin", "hurdle_gamma", "hurdle_beta"]
)
@pytest.mark.parametrize("terms", ["x + g + offset(z / 9)", "x | z + g", "1 | 1"])
def test_zeros_and_other_rows_summed_apart_give_the_same_derivatives(family, terms, monkeypatch):
    found = sr.compare(f"y ~ {terms}", joint_data(family), family=family, cv=None, bootstrap=0)
    problem, rng = found.results.plan.procedures[0].problem, np.random.RandomState(0)
    theta, counts = rng.normal(0, 0.3, (5, problem.matrix.width)), rng.poisson(1, (5, 300))
    given = theta, counts, np.zeros((5, 1)), np.array([0, 3]), None, True
    together = problem.derivatives(*given)
    monkeypatch.setattr(joint_problem, "_APART_FROM", 0)
    for apart, expected in zip(problem.derivatives(*given), together, strict=True):
        np.testing.assert_allclose(apart, expected, 1e-10, 1e-10)
    assert len(problem._strata) == 2


def test_strides_down_a_tail_end_where_plain_steps_do_and_sooner(monkeypatch):
    data = joint_data("hurdle_poisson")
    data["rare"] = (data["y"] > 0) & (np.arange(300) < 20)  # so its log odds of a zero diverge
    derivatives, calls = JointProblem.derivatives, []
    monkeypatch.setattr(
        JointProblem, "derivatives", lambda *x, **k: calls.append(1) or derivatives(*x, **k)
    )

    def fit():
        calls.clear()
        best = sr.compare("y ~ x + rare", data, family="hurdle_poisson", cv=None, bootstrap=0).best
        return best, len(calls)

    ours, few = fit()
    monkeypatch.setattr(joint_steps, "_LONGEST_STRIDE", 1)
    plain, many = fit()
    assert few <= many - 8
    assert ours.llf == pytest.approx(plain.llf, abs=1e-7)
    finite = np.isfinite(plain.bse)
    assert list(finite) == list(np.isfinite(ours.bse)) == [True] * 4 + [False, True]
    np.testing.assert_allclose(ours.params[finite], plain.params[finite], atol=1e-7)


@pytest.mark.parametrize("terms", ["x", "x + g"])
def test_rounding_in_a_very_precise_beta_stalls_no_climb(terms):
    rng, precision = np.random.RandomState(1), 1e7
    x, g = rng.randn(60), np.arange(60) % 12
    mu = 1 / (1 + np.exp(-x / 2))
    y = rng.beta(precision * mu, precision * (1 - mu))
    data = pd.DataFrame({"x": x, "g": pd.Categorical(g), "y": y})
    comparison = sr.compare(f"y ~ {terms}", data, family="beta", cv=10, repeats=1, bootstrap=20)
    assert "not_converged" not in {finding.code for finding in comparison.findings}
    assert comparison.best.params["x"] == pytest.approx(0.5, abs=1e-3)
