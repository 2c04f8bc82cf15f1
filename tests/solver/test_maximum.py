"""A converged fit is the maximum: on the domain's edge, and among several peaks."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special
from support import codes, dataset

import selreport as sr
from selreport.assessment.workers import numerics
from selreport.families.inverse_gaussian import InverseGaussian
from selreport.procedures.searches.scope import Scope
from selreport.procedures.searches.scores import Scorer
from selreport.solver import glm, newton, peaks
from selreport.solver.level_profile import LevelProfile
from selreport.solver.matrix import DenseMatrix
from selreport.solver.problem import Status

QUICK = {"cv": None, "bootstrap": 0}
TINY = 1e-12


def binomial(y, mu):
    return special.xlogy(y, mu) + special.xlog1py(1 - y, -mu)


def poisson(y, mu):
    return special.xlogy(y, mu) - mu


def negbin(y, mu):
    return special.xlogy(y, mu) - (y + 1 / 0.3) * np.log1p(0.3 * mu)


def inverse_gaussian(y, mu):
    return 1 / mu - y / (2 * mu**2)


def same(eta):
    return eta


# The log-likelihood up to a constant, the mean, the range of eta, and an eta inside it
ON_EDGE = {
    "binomial(log)": (binomial, np.exp, -500, 0, -1),
    "binomial(identity)": (binomial, same, 0, 1, 0.5),
    "poisson(identity)": (poisson, same, 0, 500, 1),
    "poisson(sqrt)": (poisson, np.square, 0, 500, 1),
    "negbin(identity, alpha=0.3)": (negbin, same, 0, 500, 1),
    "gaussian(sqrt)": (lambda y, mu: -((y - mu) ** 2) / 2, np.square, 0, 500, 1),
    "inverse_gaussian(inverse)": (inverse_gaussian, np.reciprocal, 0, 500, 1),
}


def past_the_edge(family, n, seed):
    """Return data whose true means are cut off at the edge, so that the constraints bind."""
    rng = np.random.RandomState(seed)
    data = pd.DataFrame({"u": rng.randn(n), "v": rng.randn(n), "o": rng.uniform(-0.1, 0.1, n)})
    data["g"] = rng.permutation(np.resize(list("abc"), n))
    data["w"] = w = np.ones(n, int) if "negbin" in family else rng.randint(1, 2 + seed % 3, n)
    _, mean, low, high, inside = ON_EDGE[family]
    mu = mean(np.clip(inside + 0.7 * data["u"] - 0.3 * data["v"] + data["o"], low + 0.01, high))
    if family.startswith("binomial"):
        return data.assign(y=rng.binomial(w, mu) / w)
    if family.startswith("inverse"):
        return data.assign(y=rng.wald(mu, 3))
    return data.assign(y=rng.poisson(w * mu) / w)


def shortfall(family, data, columns, counts, eta):
    """Return how far SLSQP's constrained maximum lies above the log-likelihood at eta."""
    loglik, mean, low, high, inside = ON_EDGE[family]
    data, x, eta = data[counts > 0], columns[counts > 0], eta[counts > 0]
    y, offset, w = data["y"].to_numpy(), data["o"].to_numpy(), data["w"] * counts[counts > 0]
    assert ((low < eta) & (eta < high)).all()

    def loss(eta):
        return -w.to_numpy() @ loglik(y, mean(np.clip(eta, low + TINY, high - TINY)))

    sides, room = np.r_[x, -x], np.r_[offset - low, high - offset] - 1e-6
    found = optimize.minimize(
        lambda b: loss(x @ b + offset) / len(y),
        np.r_[inside, np.zeros(x.shape[1] - 1)],
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda b: sides @ b + room, "jac": lambda b: sides},
        options={"ftol": 1e-12, "maxiter": 200},
    )
    return loss(eta) - loss(x @ found.x + offset)


@pytest.mark.parametrize("family", ON_EDGE)
@pytest.mark.parametrize("n", [30, 200, 1000])
@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
def test_fits_and_refits_reach_the_constrained_maximum(family, n, seed):
    data = past_the_edge(family, n, seed)
    formulas = ["y ~ u + v + g + offset(o)", "y ~ u + offset(o)"]
    comparison = sr.compare(formulas, data, family=family, var_weights="w", **QUICK)
    counts = np.r_[np.ones((1, n)), np.random.RandomState(seed).multinomial(n, [1 / n] * n, 1)]
    for formula, terms in zip(formulas, ["u + v + g", "u"], strict=True):
        procedure, columns = (
            comparison[formula]._estimate.procedure,
            np.asarray(patsy.dmatrix(terms, data)),
        )
        with numerics():
            fits = procedure.fit(counts)
        assert (fits.fits.status < Status.NOT_CONVERGED).all()
        for drawn, eta in zip(counts, procedure.problem.eta(fits.fits.theta), strict=True):
            assert -0.01 < shortfall(family, data, columns, drawn, eta) < 1e-6


@pytest.mark.parametrize("family", ["binomial(log)", "binomial(identity)", "poisson(sqrt)"])
@pytest.mark.parametrize("levels", [3, 60])
def test_refits_on_the_edge_stay_warm_and_end_where_cold_ones_do(family, levels, monkeypatch):
    n, rng = 1500, np.random.RandomState(0)
    data = past_the_edge(family, n, 0).assign(g=rng.randint(levels, size=n))
    data.loc[data["g"] == 0, "y"] = float(family == "binomial(log)")  # all at the edge
    aside = (data["g"] == 5).to_numpy() & (family == "binomial(log)")  # separated, so of no effect
    data.loc[aside, "y"] = 0
    procedure = sr.compare("y ~ u + C(g)", data, family=family, **QUICK).best._estimate.procedure
    counts, problem = rng.multinomial(n, [1 / n] * n, 8), procedure.problem
    with numerics():
        cold = glm.solve(problem, counts * ~aside)
        monkeypatch.delattr(glm, "solve_cold")
        warm = glm.solve(problem, counts, procedure.full.fits)
    assert warm.usable.all()
    means = (problem.family.link.inverse(problem.eta(x.theta))[:, ~aside] for x in (warm, cold))
    np.testing.assert_allclose(*means, atol=1e-8)


@pytest.mark.parametrize("family", ["binomial(log)", "poisson(identity)", "inverse_gaussian"])
def test_subsets_end_with_the_fits_of_their_formulas(family):
    data = past_the_edge(family, 60, 0) if family in ON_EDGE else skewed(9)
    comparison = sr.compare(sr.subsets("y ~ u + v"), data, family=family, cv=3, bootstrap=0)
    for formula, row in comparison.table.set_index("formula").iterrows():
        alone = sr.compare(formula, data, family=family, cv=3, bootstrap=0).table.iloc[0]
        np.testing.assert_allclose(*(r[["loglik", "cv"]].astype(float) for r in (row, alone)), 1e-6)


@pytest.mark.parametrize("family", ["binomial(log)", "inverse_gaussian"])
def test_a_search_scores_many_additions_by_their_own_fits(family):
    data = past_the_edge(family, 60, 0) if family in ON_EDGE else skewed(9)
    noise = pd.DataFrame(np.random.RandomState(0).randn(len(data), 24)).add_prefix("x")
    data = pd.concat([noise, data[["u", "y"]]], axis=1)
    scope = Scope.of(sr.compare("y ~ .", data, family=family, **QUICK).best._estimate.model)
    scorer, first = Scorer(scope, np.ones((1, len(data)))), np.arange(25)[None] == 24
    with numerics():
        misfit = scorer.moves(first, np.zeros(1, int), ~first)[0][0, :24]
    formulas = [f"y ~ u + {name}" for name in noise]
    loglik = sr.compare(formulas, data, family=family, **QUICK).table["loglik"][formulas]
    assert np.ptp(misfit + 2 * loglik.to_numpy()) < 1e-5


def test_a_cell_without_events_is_separation_beside_a_binding_edge():
    data = past_the_edge("binomial(log)", 1500, 0)
    data.loc[data["g"] == "c", "y"] = 0
    whole, others = (
        sr.compare("y ~ u + v + g", d, family="binomial(log)", **QUICK)
        for d in (data, data[data["g"] != "c"])
    )
    assert whole.best.llf == pytest.approx(others.best.llf, abs=1e-6)
    assert "separation" in codes(whole)
    assert "separation" not in codes(others)


def test_a_valid_start_is_found_where_no_regression_gives_one():
    x = np.linspace(0, 1, 40)
    data = pd.DataFrame({"x": x, "o": 0.9 * (x > 0.9), "y": np.arange(40) % 4 > 0, "w": 1})
    data["y"] *= 1.0
    fit = sr.compare("y ~ x + offset(o)", data, family="binomial(identity)", **QUICK).best
    columns, eta = np.c_[np.ones(40), x], fit.fittedvalues.to_numpy()
    assert shortfall("binomial(identity)", data, columns, np.ones(40), eta) < 1e-6


def test_a_climb_that_is_cut_short_is_not_called_converged(monkeypatch):
    monkeypatch.setattr(newton, "MOST_STEPS", 4)
    data = past_the_edge("binomial(log)", 200, 0)
    assert "not_converged" in codes(sr.compare("y ~ u + v", data, family="binomial(log)", **QUICK))


@pytest.mark.parametrize("family", ["binomial(log)", "poisson(identity)", "negbin(identity)"])
def test_held_out_responses_do_not_move_a_fit_on_the_edge(family):
    data = past_the_edge(family if family in ON_EDGE else "poisson(identity)", 90, 0)
    folds = np.arange(90) % 3
    changed = data.assign(y=np.where(folds == 0, data["y"] == 0, data["y"]))
    before, after = (
        sr.compare("y ~ u + g", d, family=family, cv=folds, bootstrap=0, loss="mse")
        .cv_predictions()
        .to_numpy()[folds == 0]
        for d in (data, changed)
    )
    np.testing.assert_allclose(before, after, rtol=1e-7)


# The log-likelihood up to a constant and a factor, the link, and its inverse
PEAKED = {
    "inverse_gaussian": (inverse_gaussian, np.log, np.exp),
    "gaussian(log)": (lambda y, mu: -((y - mu) ** 2), np.log, np.exp),
    "gamma(identity)": (lambda y, mu: -y / mu - np.log(mu), same, same),
    "binomial(cauchit)": (binomial, lambda y: 6 * y - 3, lambda eta: np.arctan2(1, -eta) / np.pi),
}


def skewed(seed, n=30):
    rng = np.random.default_rng(seed)
    u, v = rng.normal(size=n), rng.normal(size=n)
    return pd.DataFrame({"u": u, "v": v, "y": np.exp(0.5 * u + 1.5 * rng.normal(size=n))})


@pytest.mark.parametrize("family", PEAKED)
@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_no_line_through_two_rows_leads_to_a_higher_peak(family, seed):
    loglik, link, mean = PEAKED[family]
    data = skewed(seed, 20)
    if "cauchit" in family:  # two far rows that contradict the rest
        data["y"] = 1.0 * (data["u"] + data["v"] / 2 > 0)
        data.loc[:1, ["u", "y"]] = [[6, 0], [9, 0]]
    x, y = data["u"].to_numpy(), data["y"].to_numpy()
    fit = sr.compare("y ~ u", data, family=family, **QUICK).best

    def loss(b):
        with np.errstate(all="ignore"):
            value = -loglik(y, mean(b[0][..., None] + b[1][..., None] * x)).sum(axis=-1)
        return np.where(np.isfinite(value), value, 1e300)

    i, j = np.triu_indices(20, 1)
    slopes = (link(y[i]) - link(y[j])) / (x[i] - x[j])
    lines = np.array([link(y[i]) - slopes * x[i], slopes])
    lowest = min(
        optimize.minimize(loss, line, method="Nelder-Mead").fun
        for line in lines.T[np.argsort(loss(lines))[:40:5]]
    )
    assert loss(fit.params.to_numpy()) <= lowest + 1e-7 * abs(lowest)


def test_the_inverse_gaussian_reaches_rs_peak_for_the_animals():
    data = dataset("MASS", "Animals")
    fit = sr.compare("brain ~ body", data, family="inverse_gaussian", **QUICK).best
    assert fit.llf > -200.795
    assert np.isfinite(fit.bse).all()  # though the dinosaurs' means overflow


@pytest.mark.parametrize(("body", "runs_away"), [("body", True), ("log(body)", False)])
def test_a_peak_with_infinite_means_is_a_serious_finding(body, runs_away):
    data = dataset("MASS", "Animals")
    comparison = sr.compare(f"brain ~ {body}", data, family="inverse_gaussian", **QUICK)
    assert np.isinf(comparison.best.fittedvalues).any() == runs_away
    assert ("boundary" in codes(comparison)) == runs_away


@pytest.mark.parametrize("n", [300, 3000])
def test_two_arms_that_no_one_row_decides_between(n):
    rng = np.random.RandomState(0)
    x = np.r_[rng.uniform(-1, 0, 2 * n // 3), rng.uniform(0, 1.15, n // 3)]
    y = np.exp(6 * np.abs(x)) + rng.randn(n)
    fit = sr.compare("y ~ x", {"x": x, "y": y}, family="gaussian(log)", **QUICK).best
    arms = [
        2 * optimize.least_squares(lambda b: y - np.exp(b[0] + b[1] * x), [0, slope]).cost
        for slope in (-6, 6)
    ]
    assert np.sum((y - fit.fittedvalues) ** 2) == pytest.approx(min(arms), rel=1e-6)


@pytest.mark.parametrize("n", [30, 600])
@pytest.mark.parametrize("family", ["inverse_gaussian", "gaussian(log)"])
def test_a_resample_is_fitted_as_its_own_rows_would_be(family, n):
    data = skewed(9, n)
    draws = np.random.RandomState(0).randint(n, size=(6, n))
    procedure = sr.compare("y ~ u + v", data, family=family, **QUICK).best._estimate.procedure
    with numerics():
        fits = procedure.fit(np.array([np.bincount(d, minlength=n) for d in draws]), 1e-7)
    for drawn, beta in zip(draws, fits.coefficients(), strict=True):
        cold = sr.compare("y ~ u + v", data.iloc[drawn], family=family, **QUICK).best
        np.testing.assert_allclose(beta, cold.params, atol=1e-5)


@pytest.mark.parametrize("link", ["log", "inverse", "identity"])
@pytest.mark.parametrize("tiny", [1e-12, 1e-40])
def test_a_tiny_response_is_neither_separation_nor_a_reason_to_stop(link, tiny):
    # With a mean for each level, the maximum is at the levels' averages.
    data = skewed(0, 60).assign(g=np.resize(list("abc"), 60))
    data.loc[0, "y"] = tiny
    comparison = sr.compare("y ~ g", data, family=f"inverse_gaussian({link})", **QUICK)
    means = data.groupby("g")["y"].transform("mean")
    np.testing.assert_allclose(comparison.best.fittedvalues, means, rtol=1e-7)
    assert "separation" not in codes(comparison)


def many_peaks(seed):
    rng = np.random.RandomState(seed)
    x = rng.randn(18, 3)
    return pd.DataFrame(x, columns=list("uvw")).assign(y=np.exp(x[:, 0] / 2 + 2 * rng.randn(18)))


@pytest.mark.parametrize("family", ["inverse_gaussian", "gaussian(log)"])
def test_no_plane_through_four_rows_leads_to_a_higher_peak(family):
    loglik, fours = PEAKED[family][0], np.array(list(combinations(range(18), 4)))
    for data in map(many_peaks, range(12)):
        x, y = np.c_[np.ones(18), data[list("uvw")]], data["y"].to_numpy()
        fit = sr.compare("y ~ u + v + w", data, family=family, **QUICK).best

        def loss(b, x=x, y=y):
            return -loglik(y, np.exp((b @ x.T).clip(-100, 100))).sum(axis=-1)

        planes = np.linalg.solve(x[fours], np.log(y)[fours, None])[..., 0]
        lowest = min(optimize.minimize(loss, b).fun for b in planes[np.argsort(loss(planes))[:4]])
        assert loss(fit.params.to_numpy()) <= lowest + 1e-7 * abs(lowest)


def test_several_peaks_are_reported_with_the_lead_of_the_highest():
    x = np.linspace(-1, 1.01, 40)
    y = np.exp(6 * np.abs(x))
    comparison = sr.compare(["y ~ x", "y ~ 1"], {"x": x, "y": y}, family="gaussian(log)", **QUICK)
    best, second = (
        2 * optimize.least_squares(lambda b: y - np.exp(b[0] + b[1] * x), start, ftol=1e-14).cost
        for start in ([0, 6], [0, -6])
    )
    (found,) = (each for each in comparison.findings if each.code == "several_peaks")
    assert (found.candidate, found.severity) == ("y ~ x", "warning")
    assert f"greater by {40 * (second / best - 1):.3g}." in found.message


def amounts_from_zero():
    rng, x = np.random.RandomState(0), np.linspace(0, 1, 60)
    claims = rng.poisson(np.maximum(4 * x - 0.5, 0))
    return x, claims * rng.gamma(2, size=60)


@pytest.mark.parametrize("power", [1.2, 1.5, 1.7, 1.95])
def test_a_tweedie_zero_binds_the_identity_link(power):
    x, y = amounts_from_zero()
    family = f"tweedie(identity, power={power})"
    comparison = sr.compare("y ~ x", {"x": x, "y": y}, family=family, **QUICK)
    # The likelihood equation for a line through the origin, where the first response is 0
    slope = y[1:] @ x[1:] ** (1 - power) / np.sum(x ** (2 - power))
    np.testing.assert_allclose(comparison.best.params, [0, slope], rtol=1e-5, atol=1e-6)
    assert "not_converged" not in codes(comparison)
    assert "boundary" in codes(comparison)


@pytest.mark.parametrize("power", [1.5, 1.8, 1.99])
@pytest.mark.parametrize("link", ["identity", "sqrt"])
def test_a_level_of_zeros_adds_nothing_to_a_tweedie_likelihood(link, power):
    # At a mean of exactly 0, they are certain.
    x, y = amounts_from_zero()
    data = pd.DataFrame({"y": y, "g": np.where(x < 0.1, "a", np.where(x < 0.6, "b", "c"))})
    whole, others = (
        sr.compare("y ~ g", d, family=f"tweedie({name}, power={power})", **QUICK)
        for d, name in ((data, link), (data[x >= 0.1], "log"))
    )
    assert "not_converged" not in codes(whole)
    assert whole.best.llf == pytest.approx(others.best.llf, abs=1e-6)


def least_through_two_zeros(x, y, power):
    planes = (
        x @ np.cross(*x[[i, j]]) * ~np.isin(np.arange(len(y)), (i, j))
        for i, j in combinations(np.flatnonzero(y == 0), 2)
    )
    means = [mu for mu in (each * np.sign(each.sum()) for each in planes) if (mu >= 0).all()]
    scales = (y[y > 0] @ mu[y > 0] ** (1 - power) / np.sum(mu ** (2 - power)) for mu in means)
    return min(tweedie(y, scale * mu, power) for scale, mu in zip(scales, means, strict=True))


def tweedie(y, mu, power):
    """Return the deviance, less its terms in y alone."""
    mu, y = mu[(mu != 0) | (y > 0)], y[(mu != 0) | (y > 0)]
    return 2 * np.sum(mu ** (2 - power) / (2 - power) + y * mu ** (1 - power) / (power - 1))


def tweedie_means(x, y, power):
    data, family = {"u": x[:, 1], "v": x[:, 2], "y": y}, f"tweedie(identity, power={power})"
    return sr.compare("y ~ u + v", data, family=family, **QUICK).best.fittedvalues.to_numpy()


@pytest.mark.parametrize("power", [1.8, 1.99])
def test_no_plane_through_two_zeros_beats_the_tweedie_fit(power):
    for seed in range(4):
        rng = np.random.RandomState(seed)
        x = np.c_[np.ones(40), rng.randn(40, 2)]
        y = rng.poisson(np.maximum(1 + 0.7 * x[:, 1], 0.01)) * rng.gamma(2, size=40)
        mu = tweedie_means(x, y, power)
        assert tweedie(y, mu * (mu > 1e-5), power) < least_through_two_zeros(x, y, power) + 1e-4


@pytest.mark.parametrize("seed", [12, 30, 47, 71])
def test_zeros_far_from_the_edge_are_brought_down_to_it_where_that_pays(seed):
    rng = np.random.RandomState(seed)
    x = np.c_[np.ones(150), rng.rand(150, 2)]
    y = rng.gamma(2 * rng.poisson(0.4 + x[:, 1]))
    mu = tweedie_means(x, y, 1.99)
    mu = mu - mu.min() * (mu.min() < 1e-5)  # the margin at the edge
    assert tweedie(y, mu * (mu > 1e-9), 1.99) < least_through_two_zeros(x, y, 1.99) + 1e-4


@pytest.mark.parametrize("few", [True, False])
def test_small_levels_alone_set_off_no_search_for_other_peaks(few, monkeypatch):
    rng = np.random.RandomState(0)
    level = np.r_[rng.randint(3, size=2800), 3 + np.arange(200) // 4]
    level = level if few else np.arange(3000) // 6
    data = pd.DataFrame({"x": rng.normal(size=3000), "f": pd.Categorical(level)})
    data["y"] = rng.gamma(4, np.exp(0.3 * data["x"]) / 4)
    searches, restarts = [], peaks.Restarts
    monkeypatch.setattr(peaks, "Restarts", lambda *x: searches.append(1) or restarts(*x))
    options = {"family": "inverse_gaussian", "cv": 3, "bootstrap": 0}
    quick = sr.compare("y ~ x + f", data, **options).table[["loglik", "cv"]]
    assert not searches
    monkeypatch.setattr(peaks, "_MANY_ROWS", np.inf)
    monkeypatch.setattr(peaks, "_LEVEL_ROWS", np.inf)
    searched = sr.compare("y ~ x + f", data, **options).table[["loglik", "cv"]]
    assert searches
    np.testing.assert_allclose(quick, searched, rtol=1e-8)


def test_small_levels_need_no_cold_start_under_the_inverse_gaussian(monkeypatch):
    rng, codes = np.random.RandomState(0), np.r_[np.arange(40).repeat(3), np.full(3000, 40)]
    data = pd.DataFrame({"g": codes, "y": rng.gamma(3, np.exp(rng.randn(41))[codes] / 3)})
    monkeypatch.delattr(glm, "solve_cold")
    fit = sr.compare("y ~ C(g)", data, family="inverse_gaussian", **QUICK).best
    np.testing.assert_allclose(fit.fittedvalues, data.groupby("g")["y"].transform("mean"), 1e-8)


def test_small_levels_hide_no_peak_that_tiny_responses_make(monkeypatch):
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(1200, 2), columns=["u", "v"])
    data = data.assign(f=pd.Categorical(np.arange(1200) % 30), y=rng.gamma(0.7, size=1200))
    quick = sr.compare("y ~ .", data, family="inverse_gaussian", **QUICK)
    monkeypatch.setattr(peaks, "_MANY_ROWS", np.inf)
    monkeypatch.setattr(peaks, "_LEVEL_ROWS", np.inf)
    searched = sr.compare("y ~ .", data, family="inverse_gaussian", **QUICK)
    assert "several_peaks" in codes(quick)
    assert quick.best.llf == pytest.approx(searched.best.llf, abs=1e-6)


def test_a_level_that_a_fold_lacks_needs_no_cold_start_under_the_inverse_gaussian(monkeypatch):
    rng, level = np.random.RandomState(0), np.r_[np.arange(3000) % 3, 3, 3]
    data = pd.DataFrame({"f": pd.Categorical(level), "x": rng.randn(3002)})
    data["y"], fold = (
        rng.gamma(3, np.exp(0.3 * data["x"]) / 3),
        np.r_[rng.randint(2, size=3000), 0, 0],
    )
    monkeypatch.delattr(glm, "solve_cold")
    options = {"family": "inverse_gaussian", "bootstrap": 0}
    held_out = sr.compare("y ~ x + f", data, cv=fold, **options).cv_predictions()
    alone = sr.compare("y ~ x + f", data[fold == 1], cv=None, **options).best
    seen = (fold == 0) & (level < 3)
    np.testing.assert_allclose(held_out[seen], alone.predict(data[seen]), 1e-8)


def skewed_beside_levels(seed):
    rng = np.random.RandomState(seed)
    n = rng.choice([60, 150, 300])
    data = pd.DataFrame(rng.randn(n, 2), columns=["x", "z"])
    data["g"], mean = pd.Categorical(rng.randint(12, size=n)), np.exp(0.5 + 0.4 * data["x"])
    data["count"] = rng.poisson(mean) * (rng.rand(n) > 0.15)
    return data.assign(y=mean * np.exp(1.5 * rng.randn(n)))


def inverse_gaussian_loglik(y, mean):
    dispersion = np.mean((y / mean - 1) ** 2 / y)
    return -np.sum(np.log(2 * np.pi * dispersion * y**3) + 1) / 2


@pytest.mark.parametrize("seed", [1, 7, 15])
def test_each_subset_predicts_from_the_peak_that_its_row_of_the_table_scores(seed):
    data = skewed_beside_levels(seed)
    candidates = [sr.subsets("y ~ x + z + g"), sr.stepwise("y ~ x + z + g")]
    comparison = sr.compare(candidates, data, family="inverse_gaussian", cv=None, bootstrap=0)
    for name, loglik in comparison.table["loglik"].items():
        with np.errstate(over="ignore"):
            mean = comparison[name].predict(data)
        assert inverse_gaussian_loglik(data["y"], mean) == pytest.approx(loglik, abs=1e-5)


def test_a_climb_that_ends_on_a_plateau_takes_no_last_leap():
    data, options = skewed_beside_levels(15), {"cv": None, "bootstrap": 0}
    table = sr.compare(["y ~ z + g", "y ~ g"], data, family="inverse_gaussian", **options).table
    assert table["loglik"].iloc[0] > table["loglik"].iloc[1]


def best_profiled_loglik(data, offset=0.0):
    """Search a polar grid of the two slopes, with each level's mean at its closed-form best."""
    angle, steepness = np.meshgrid(np.linspace(0, 2 * np.pi, 360), np.geomspace(0.05, 40, 60))
    slopes = steepness.reshape(-1, 1) * np.c_[np.cos(angle).ravel(), np.sin(angle).ravel()]
    y, member = data["y"].to_numpy(), pd.get_dummies(data["g"]).to_numpy(float)
    inverse = np.exp(-slopes @ data[["x", "z"]].to_numpy().T - offset)
    gain = ((inverse @ member) ** 2 / (y * inverse**2 @ member)).sum(axis=1).max()
    dispersion = ((1 / y).sum() - gain) / len(y)
    return -np.sum(np.log(2 * np.pi * dispersion * y**3) + 1) / 2


@pytest.mark.parametrize("seed", [14, 22, 30, 39])
@pytest.mark.parametrize("offset", ["", " + offset(count / 4)"])
def test_the_inverse_gaussian_finds_a_steep_peak_beside_a_factor(seed, offset):
    data, options = skewed_beside_levels(seed), {"cv": None, "bootstrap": 0}
    fit = sr.compare("y ~ x + z + g" + offset, data, family="inverse_gaussian", **options).best
    assert fit.llf > best_profiled_loglik(data, bool(offset) * data["count"].to_numpy() / 4) - 1e-6


def very_skewed_beside_levels(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([75, 125, 200])
    x, level = rng.normal(size=(n, 5)), np.arange(n) % 25
    mean = np.exp(x @ rng.normal(0, 0.4, 5) + rng.normal(0, 0.5, 25)[level])
    y = rng.wald(mean, rng.choice([0.1, 0.3, 1]))
    return x, y, pd.DataFrame(x).add_prefix("x").assign(g=pd.Categorical(level), y=y)


@pytest.mark.parametrize(
    ("seed", "slopes"), [(1115, [34.5, 1.5, -45.7, 12, -10]), (1121, [-55.6, 107.7, 42, -35, -11])]
)
def test_a_narrow_corner_of_five_slopes_is_found_beside_a_factor(seed, slopes):
    x, y, data = very_skewed_beside_levels(seed)

    def misfit(slopes):
        eta, each = (x @ slopes).reshape(-1, 25), y.reshape(-1, 25)
        inverse = np.exp(eta.min(axis=0) - eta)
        mean = (each * inverse**2).sum(axis=0) / inverse.sum(axis=0) / inverse.clip(1e-100)
        return -inverse_gaussian_loglik(y, mean.ravel())

    fit = sr.compare("y ~ .", data, family="inverse_gaussian", cv=None, bootstrap=0).best
    assert fit.llf == pytest.approx(-optimize.minimize(misfit, slopes).fun, abs=1e-5)


def test_copies_of_a_row_lead_to_the_corners_that_its_count_does():
    data, drawn = very_skewed_beside_levels(1115)[2], np.r_[:75, :75:2, :75:3]
    problem = sr.compare("y ~ .", data, family="gamma", **QUICK).best._estimate.procedure.problem
    problem = replace(problem, family=replace(problem.family, distribution=InverseGaussian()))
    axes, codes = problem.matrix.predictor(np.eye(30)), problem.factors[0]

    def starts(problem, rows, counts):
        profile = LevelProfile(problem, codes[rows], counts, np.log(problem.y), 1.0, axes[:, rows])
        least = profile.least_at_corners()
        return np.r_[least, profile.starts(axes[:2, rows], 8, 1)[:, :75].ravel()]

    copied = replace(problem, matrix=DenseMatrix(axes[:, drawn]), y=problem.y[drawn])
    counted = starts(problem, np.arange(75), np.bincount(drawn))
    np.testing.assert_allclose(starts(copied, drawn, np.ones(len(drawn))), counted, atol=1e-4)


@pytest.mark.parametrize("family", ["inverse_gaussian", "gaussian(log)"])
def test_no_steep_line_beats_the_floor_of_the_corners(family, monkeypatch):
    data, floors, least = skewed_beside_levels(14), [], LevelProfile.least_at_corners
    data = pd.concat([data, data.assign(y=1.5 * data["y"])])  # two rows in each cell
    monkeypatch.setattr(
        LevelProfile, "least_at_corners", lambda self: floors.append(least(self)) or floors[-1]
    )
    sr.compare("y ~ x + z + g + offset(count / 4)", data, family=family, **QUICK)
    y, member = data["y"].to_numpy(), pd.get_dummies(data["g"]).to_numpy(float)
    worth, sign = (1 / y, -1) if family == "inverse_gaussian" else (y**2, 1)
    slopes = 1e3 * np.random.RandomState(0).randn(500, 2)
    log_u = sign * (
        slopes @ data[["x", "z"]].T.to_numpy() + data["count"].to_numpy() / 4 - np.log(y)
    )
    u = np.exp(log_u - pd.DataFrame(log_u.T).groupby(data["g"].to_numpy()).transform("max").T)
    gain = ((u * worth @ member) ** 2 / (u**2 * worth @ member)).sum(axis=1).max()
    assert 0 < floors[0] < worth.sum() - gain


def test_a_fit_that_no_steep_peak_can_beat_is_searched_for_one_round(monkeypatch):
    data, turns, starts = dataset("carData", "Ornstein"), [], LevelProfile.starts
    monkeypatch.setattr(LevelProfile, "starts", lambda *x: turns.append(x[-1]) or starts(*x))
    formula, options = "assets ~ interlocks + nation + sector", {"family": "inverse_gaussian"}
    drawn = data.iloc[np.random.RandomState(0).randint(248, size=248)]
    quick = sr.compare(formula, drawn, **options, **QUICK).best
    assert turns == [0]
    monkeypatch.setattr(LevelProfile, "least_at_corners", lambda _: -np.inf)
    assert quick.llf == pytest.approx(sr.compare(formula, drawn, **options, **QUICK).best.llf, 1e-9)
    assert max(turns) > 0


def test_a_mean_for_each_cell_has_one_peak():
    data = dataset("datasets", "UCBAdmissions")
    comparison = sr.compare("Freq ~ Admit * Dept", data, family="inverse_gaussian", bootstrap=0)
    assert "several_peaks" not in {finding.code for finding in comparison.findings}
    means = data.groupby(["Admit", "Dept"])["Freq"].transform("mean")
    np.testing.assert_allclose(comparison.best.fittedvalues, means, rtol=1e-8)
