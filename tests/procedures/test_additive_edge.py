"""Smooths and random effects whose maximum is on the edge of the mean's range."""

import numpy as np
import pandas as pd
import pytest
from procedures.test_additive import ONE_FIT, procedure_of, training_sets
from scipy.optimize import nnls
from support import codes

import selreport as sr
from selreport.assessment.workers import numerics

# The slope of a row's log-likelihood in eta, and eta's edges.
SCORES = {
    "poisson(sqrt)": (lambda y, eta: 2 * y / eta - 2 * eta, 0, np.inf),
    "poisson(identity)": (lambda y, eta: y / eta - 1, 0, np.inf),
    "binomial(log)": (lambda y, eta: y - (1 - y) / np.expm1(-eta), -np.inf, 0),
    "binomial(identity)": (lambda y, eta: y / eta - (1 - y) / (1 - eta), 0, 1),
    "gaussian(sqrt)": (lambda y, eta: 2 * eta * (y - eta**2), 0, np.inf),
}


def cut_off(family, seed=0, n=120):
    rng = np.random.RandomState(seed)
    u, g = rng.rand(n), rng.randint(6, size=n)
    mu = np.maximum(4 * u**2 - 0.4 + 0.2 * rng.randn(6)[g], 0)
    y = {
        "poisson": rng.poisson(mu),
        "binomial": rng.rand(n) < mu / 2,
        "gaussian": mu + rng.randn(n) / 2 - (mu == 0),
        "tweedie": rng.gamma(rng.poisson(mu)),
    }[family.split("(")[0]]
    return pd.DataFrame({"u": u, "g": pd.Categorical(g), "y": y * 1.0})


@pytest.mark.parametrize("formula", ["y ~ s(u, k = 6) + g", "y ~ s(u, k = 6) + (1 | g)"])
@pytest.mark.parametrize("family", SCORES)
def test_fits_and_refits_meet_the_conditions_of_karush_kuhn_and_tucker(family, formula):
    procedure, (score, low, high) = (
        procedure_of(formula, data := cut_off(family), family),
        SCORES[family],
    )
    z, y = procedure.problem.matrix.predictor(np.eye(procedure.problem.matrix.width)), data["y"]
    counts = np.vstack([np.ones((1, len(y)), np.uint8), *training_sets(len(y))])
    with numerics():
        fits = procedure.fit(counts).fits
    assert fits.usable.all()
    binding = []
    for theta, strength, own in zip(fits.theta, fits.strength, counts, strict=True):
        rows = z[:, own > 0]
        eta = theta @ rows
        assert ((low < eta) & (eta < high)).all()
        slope = rows @ (own[own > 0] * score(y[own > 0], eta)) - strength * theta
        outward = 1.0 * (eta > high - 1e-6) - (eta < low + 1e-6)
        binding.append(outward.any())
        free = strength < 1e8  # the rest have a variance of zero
        assert nnls((rows * outward)[free], slope[free])[1] < 1e-3
    # Under the square root, a random effect keeps most of the fits inside.
    assert np.mean(binding) > (0 if "sqrt" in family and "|" in formula else 0.5)


def test_a_level_of_zeros_has_a_mean_of_zero_under_the_square_root():
    data = cut_off("poisson", n=300)
    data["y"] = np.where(data["g"] == 3, 0, data["y"] + 1)
    # Its rows can't all reach zero beside a slope, so the smooth is of the other rows alone.
    data["u"] = data["u"].where(data["g"] != 3, 0.5)
    fit = sr.compare("y ~ s(u) + g", data, family="poisson(sqrt)", **ONE_FIT).best
    assert 0 < fit.fittedvalues[data["g"] == 3].max() < 1e-12


@pytest.mark.parametrize("power", [1.2, 1.5, 1.9])
def test_a_tweedie_smooth_beats_its_line_in_any_units(power):
    family, data = f"tweedie(identity, power={power})", cut_off("tweedie")
    comparison = sr.compare(["y ~ u", "y ~ s(u)"], data, family=family, **ONE_FIT)
    line, smooth = (comparison.table.loc[name, "loglik"] for name in ("y ~ u", "y ~ s(u)"))
    assert smooth > line - 1e-3
    assert "not_converged" not in codes(comparison)
    large, small = (
        sr.compare("y ~ s(u)", data.assign(y=data["y"] * unit), family=family, **ONE_FIT).best
        for unit in (1, 1e-5)
    )
    np.testing.assert_allclose(small.fittedvalues * 1e5, large.fittedvalues, atol=1e-3)


@pytest.mark.parametrize("family", ["binomial(log)", "tweedie(identity, power=1.7)"])
def test_held_out_responses_do_not_move_a_smooth_on_the_edge(family):
    data = cut_off(family)
    for counts in training_sets(len(data)):
        changed = data.assign(y=data["y"].where(counts[0] > 0, data["y"].max()))
        procedures = [procedure_of("y ~ s(u, k = 6)", d, family) for d in (data, changed)]
        with numerics():
            first, second = (each.fit(counts[:1]).coefficients() for each in procedures)
        np.testing.assert_allclose(first, second, atol=1e-9)


@pytest.mark.parametrize("family", ["poisson(identity)", "poisson(sqrt)"])
def test_a_random_effect_on_the_edge_predicts_from_the_fit_that_was_scored(family):
    rng = np.random.RandomState(5)
    x, g = rng.rand(400), rng.randint(8, size=400)
    y = rng.poisson(np.maximum(5 * x - 0.7 + 0.5 * rng.randn(8)[g], 0))
    data = pd.DataFrame({"x": x, "g": pd.Categorical(g), "y": y})
    comparison = sr.compare("y ~ x + (1 | g)", data, family=family, **ONE_FIT)
    assert "boundary" in codes(comparison)
    squares = np.mean((y - comparison.best.predict(data)) ** 2)
    assert squares < np.var(y - np.polyval(np.polyfit(x, y, 1), x)) * 1.1


def clipped(family, seed, n=200, levels=15):
    """Return rows whose true means are cut off at the edge, and the effects' standard deviation."""
    rng = np.random.RandomState(seed)
    x, g, u = rng.rand(n), rng.randint(levels, size=n), rng.randn(levels)
    if family == "poisson(identity)":
        y, sd = rng.poisson(np.maximum(4 * x + 0.6 * u[g], 0)), 0.6
    elif family == "binomial(log)":
        y, sd = rng.rand(n) < np.exp(1.5 * (x - 1) + 0.3 * u[g]), 0.3
    else:
        y, sd = rng.rand(n) < x + 0.15 * u[g], 0.15
    return pd.DataFrame({"x": x, "g": pd.Categorical(g), "y": y * 1.0}), sd


@pytest.mark.parametrize("family", ["poisson(identity)", "binomial(log)", "binomial(identity)"])
def test_binding_rows_neither_shrink_a_variance_nor_stop_its_fit(family):
    ratios = []
    for seed in range(12):
        data, sd = clipped(family, seed)
        comparison = sr.compare("y ~ x + (1 | g)", data, family=family, cv=5, bootstrap=0)
        assert "not_converged" not in codes(comparison)
        ratios.append(comparison.best.random_effects["sd"].iloc[0] / sd)
    assert 0.75 < np.median(ratios) < 1.25


@pytest.mark.parametrize("term", ["s(x)", "(1 | id)"])
def test_a_level_of_events_and_one_of_none_leave_the_others_their_errors(term):
    rng, g = np.random.RandomState(0), np.repeat([*"abcd"], 40)
    data = pd.DataFrame({"g": g, "x": np.resize(np.linspace(0, 1, 20), 160)})
    data["y"] = np.r_[np.repeat([0, 1], 20), np.ones(40), rng.rand(40) < 0.4, np.zeros(40)]
    data["id"] = np.arange(160) % 20
    comparison = sr.compare(f"y ~ g + {term}", data, family="binomial(log)", cv=None, bootstrap=0)
    found = {finding.code for finding in comparison.findings}
    assert {"boundary", "separation"} <= found and "not_converged" not in found
    # The log of a risk of one half in 40 rows has the variance 1 / 40.
    assert comparison.best.bse["Intercept"] == pytest.approx(40**-0.5, rel=0.05)
    assert np.isnan(comparison.best.bse["g[T.d]"])


@pytest.mark.parametrize("seed", range(4))
def test_a_level_without_events_leaves_the_df_of_a_smooth_on_the_edge_in_range(seed):
    rng = np.random.RandomState(seed)
    data = pd.DataFrame({"x": rng.rand(240), "g": np.resize([*"aaaabbbbc"], 240)})
    data["y"] = 1 * (rng.rand(240) < np.exp(1.9 * data["x"] - 1.5)) * (data["g"] != "c")
    fit = sr.compare("y ~ g + s(x)", data, family="binomial(log)", cv=None, bootstrap=0).best
    # A smooth is at least its line, and at most its nine columns.
    assert 1 - 1e-3 < fit.df - 3 < 9
