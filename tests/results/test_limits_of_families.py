"""A family whose maximum is at a limit gives what the limiting family would."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit
from support import codes, message

import selreport as sr


def compare(formula, data, family, **options):
    return sr.compare(formula, data, family=family, **{"cv": None, "bootstrap": 0} | options)


def underdispersed():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300)})
    return data.assign(y=rng.binomial(8, expit(0.4 * data["x"] - 1)))


@pytest.mark.parametrize(
    ("formula", "family", "simpler"),
    [
        ("y ~ x + g | 1", "zi_poisson", "poisson"),
        ("y ~ x + g | 1", "zi_negbin", "poisson"),
        ("y ~ x + g", "hurdle_negbin", "hurdle_poisson"),
    ],
)
def test_a_vanished_part_leaves_the_simpler_familys_intervals(formula, family, simpler, tmp_path):
    data = underdispersed()
    comparison, plain = compare(formula, data, family), compare("y ~ x + g", data, simpler)
    assert "boundary" in codes(comparison) and comparison.best.bse.isna().any()
    expected = plain.best.predict_interval(data).to_numpy()
    comparison.best.save(tmp_path / "model.json")
    for fit in comparison.best, sr.load(tmp_path / "model.json"):
        assert fit.predict_interval(data).to_numpy() == pytest.approx(expected, rel=1e-5)
    found, expected = (
        [line for line in x.to_markdown().splitlines() if "g: c" in line]
        for x in (comparison, plain)
    )
    assert found == expected != []


def test_an_infinite_alpha_is_the_logarithmic_series_and_no_separation():
    y = stats.zipf(2.4).rvs(400, random_state=3).clip(max=40) * (np.arange(400) % 2)
    comparison = compare("y ~ 1", pd.DataFrame({"y": y}), "hurdle_negbin", cv=5)
    series = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y[y > 0], p).sum(), bounds=(0.01, 0.999)
    )
    assert comparison.table["loglik"].iloc[0] == pytest.approx(400 * np.log(0.5) - series.fun)
    assert "logarithmic series" in message(comparison, "boundary")
    assert "separation" not in codes(comparison) and np.isfinite(comparison.table["tic"]).all()
