import numpy as np
import pandas as pd
import pytest

import selreport as sr

QUICK = {"cv": 5, "bootstrap": 0}


def book(n=6000):
    """Policies whose claims don't grow with the exposure, as a claim often ends the policy."""
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "e": rng.uniform(0.02, 1, n)})
    claims = rng.poisson(0.2 * np.exp(0.3 * data.x))
    return data.assign(cost=rng.gamma(2 * claims + 1e-9, 500) * (claims > 0))


def totals(comparison):
    return [finding for finding in comparison.findings if finding.code == "total_off"]


def test_a_tweedie_that_overcharges_is_serious_and_its_remedy_works():
    data, family = book(), "tweedie(power=1.6)"
    wrong = sr.compare("cost ~ x", data, family=family, exposure="e", **QUICK)
    (finding,) = totals(wrong)
    excess = wrong.best.predict(data).sum() / data.cost.sum() - 1
    assert finding.severity == "serious" and "var_weights" in finding.message
    assert f"{excess:.0%} more" in finding.message
    bins = wrong.diagnostics().calibration
    assert (bins.predicted - bins.observed > 2 * bins.se).sum() >= 5
    assert not totals(sr.compare("I(cost / e) ~ x", data, family=family, var_weights="e", **QUICK))


def test_a_log_normal_of_gamma_amounts_overshoots():
    data = book(2000).assign(y=np.random.RandomState(1).gamma(1, 100, 2000))
    comparison = sr.compare("y ~ x", data, family=["lognormal", "gamma"], **QUICK)
    (finding,) = totals(comparison)
    assert "lognormal" in finding.candidate and finding.severity == "note"
    assert "gamma" in finding.message


@pytest.mark.parametrize("n", [40, 400])
def test_a_true_log_normal_is_left_alone(n):
    data = book(n)
    for seed in range(5):
        data["y"] = np.exp(data.x + np.random.RandomState(seed).normal(size=n))
        assert not totals(sr.compare("y ~ x", data, family="lognormal", cv=None, bootstrap=0))
