"""The batched solver against a plain loop over statsmodels."""

import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from support import FAMILIES, assert_same_numbers, codes, dataset, simulated

import selreport as sr
from selreport.families import parse_family
from selreport.solver import storage
from selreport.solver.glm import solve

FORMULA = "y ~ x + z + g"


def loop_fit(family, y, design):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        glm = sm.GLM(y, design, family=parse_family(family).to_statsmodels())
        start = np.r_[glm.family.link(y.mean()), np.zeros(design.shape[1] - 1)]
        return glm.fit(start, tol=1e-13, maxiter=500, tol_criterion="params")


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
def test_refits_equal_a_statsmodels_loop(family, seed):
    data = simulated(family, 300, seed)
    y, design = data["y"].to_numpy(), np.asarray(patsy.dmatrix("x + z + g", data))
    folds = np.arange(300) % 3
    draws = np.random.RandomState(seed).randint(300, size=(13, 300))
    comparison = sr.compare(FORMULA, data, family=family, cv=folds, bootstrap=draws, loss="mse")

    full = loop_fit(family, y, design)
    np.testing.assert_allclose(comparison.best.fittedvalues, full.fittedvalues, rtol=1e-7)
    np.testing.assert_allclose(comparison.best.bse, full.bse, rtol=1e-6)
    held_out = np.empty(300)
    for fold in range(3):
        train = folds != fold
        held_out[~train] = loop_fit(family, y[train], design[train]).predict(design[~train])
    np.testing.assert_allclose(comparison.cv_predictions(), held_out, rtol=1e-7)
    losses = np.array([(y - loop_fit(family, y[i], design[i]).predict(design)) ** 2 for i in draws])
    for row, drawn in zip(losses, draws, strict=True):
        row[drawn] = np.nan
    expected = pd.DataFrame(losses).mean().mean()
    assert comparison.table["boot_loo"].item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("family", [*FAMILIES, "negbin"])
def test_units_and_reference_level_do_not_matter(family):
    data = simulated(family, 200)
    other = data.assign(
        x=1e9 * data["x"] + 3e12, z=1e-9 * data["z"], g=pd.Categorical(data["g"], list("cab"))
    )
    first, second = (
        sr.compare(["y ~ x", FORMULA], each, family=family, bootstrap=20) for each in (data, other)
    )
    assert_same_numbers(first, second)


@pytest.mark.parametrize(
    "family", ["gaussian", "gaussian(log)", "gamma(inverse)", "inverse_gaussian"]
)
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_units_of_the_response_do_not_matter(family, unit):
    data = simulated(family)
    first, second = (
        sr.compare(FORMULA, data.assign(y=data["y"] * u), family=family, loss="nll", bootstrap=20)
        for u in (1, unit)
    )
    for column in ("cv", "boot_632plus"):
        assert second.table[column].item() - np.log(unit) == pytest.approx(
            first.table[column].item()
        )
    np.testing.assert_allclose(second.cv_predictions() / unit, first.cv_predictions(), rtol=1e-8)


def test_a_raw_cubic_in_calendar_year_fits_as_an_orthogonal_one():
    data = simulated("poisson").assign(year=lambda d: np.round(2005 + 15 * d["x"]))
    raw, orthogonal = (
        sr.compare(formula, data, family="poisson", bootstrap=20)
        for formula in ("y ~ year + I(year^2) + I(year^3)", "y ~ poly(year, 3)")
    )
    assert raw.table["df"].item() == 4
    assert_same_numbers(raw, orthogonal)
    np.testing.assert_allclose(raw.best.predict(data), orthogonal.best.predict(data), rtol=1e-7)


def test_an_aliased_column_is_named_and_changes_nothing():
    data = simulated("gamma").assign(both=lambda d: 1000 + d["x"] - 2 * d["z"], one=7.1)
    aliased = sr.compare("y ~ x + z + both + one", data, family="gamma")
    assert_same_numbers(aliased, sr.compare("y ~ x + z", data, family="gamma"))
    assert aliased.best.params.isna().to_dict() == {
        "Intercept": False, "x": False, "z": False, "both": True, "one": True,
    }  # fmt: skip
    assert "both, one" in next(f.message for f in aliased.findings if f.code == "aliased")


@pytest.mark.parametrize("seed", range(20))
def test_inverse_link_gamma_finds_the_valid_maximum_on_hard_data(seed):
    rng = np.random.RandomState(seed)
    x = rng.exponential(size=40)
    y = rng.gamma(0.7, np.exp(1.5 * x))
    fit = sr.compare("y ~ x", {"x": x, "y": y}, family="gamma(inverse)", cv=None, bootstrap=0).best
    mu = fit.fittedvalues.to_numpy()
    assert mu.min() > 0
    # The likelihood is concave, and the canonical link's score equations match these moments.
    np.testing.assert_allclose([mu.sum(), x @ mu], [y.sum(), x @ y], rtol=1e-7)


def test_a_maximum_on_the_edge_of_the_domain_is_found_and_reported():
    x, y = np.arange(10.0), np.array([0, 0, 0, 0, 1, 0, 3, 2, 6, 9.0])
    comparison = sr.compare(
        "y ~ x", {"x": x, "y": y}, family="poisson(identity)", cv=None, bootstrap=0
    )
    best = minimize(
        lambda b: np.sum(b[0] + b[1] * x - y * np.log(b[0] + b[1] * x)),
        [1, 1],
        bounds=[(1e-12, None)] * 2,
        tol=1e-14,
    )
    np.testing.assert_allclose(comparison.best.params, best.x, atol=1e-5)
    assert "boundary" in codes(comparison)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negbin"])
@pytest.mark.parametrize("grouped", [False, True])
def test_sparse_storage_gives_the_dense_answers(family, grouped, monkeypatch):
    rng = np.random.RandomState(0)
    data = simulated("negbin(alpha=0.3)", 7000)
    data["site"] = [f"s{i}" for i in np.r_[rng.randint(155, size=6999), 155]]
    data["twin"] = (data["site"] == "s7") * 1.0
    options = {
        "family": family,
        "cv": 3,
        "bootstrap": 2,
        "groups": np.arange(7000) // 5 if grouped else None,
    }
    formulas = ["y ~ x + g + site + twin"]
    sparse = sr.compare(formulas, data, **options)
    assert type(sparse.best._estimate.model.problem.matrix).__name__ == "SparseMatrix"
    monkeypatch.setattr(storage, "_SPARSE_FROM", 10**12)
    dense = sr.compare(formulas, data, **options)
    assert_same_numbers(sparse, dense)
    np.testing.assert_allclose(sparse.best.params, dense.best.params, atol=1e-7)
    np.testing.assert_allclose(sparse.best.bse, dense.best.bse, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "formula", "family", "loglik"),
    [  # sum of the log densities at the means of R's glm(), with the ML dispersion
        ("cpus", "perf ~ mmax + cach + syct", "gaussian(inverse)", -1183.774),
        ("Animals", "brain ~ body", "gamma(identity)", -178.55),
    ],
)
def test_a_likelihood_with_several_peaks_reaches_rs(name, formula, family, loglik):
    fit = sr.compare(formula, dataset("MASS", name), family=family, cv=None, bootstrap=0).best
    assert fit.llf == pytest.approx(loglik, abs=0.005)


def test_a_log_binomial_at_the_edge_is_not_called_separated():
    data = dataset("MASS", "Pima.tr")
    found = codes(
        sr.compare("type ~ glu + bmi + ped", data, family="binomial(log)", cv=None, bootstrap=0)
    )
    assert "boundary" in found
    assert "separation" not in found


def test_a_square_root_link_reaches_its_maximum_on_the_edge():
    x = np.arange(30.0)
    y = np.random.RandomState(0).poisson(np.maximum(x - 12, 0) ** 2 / 10)
    comparison = sr.compare("y ~ x", {"x": x, "y": y}, family="poisson(sqrt)", bootstrap=30)
    # With the intercept at its bound of 0, the mean is b^2 x^2, and the score equation gives b.
    np.testing.assert_allclose(comparison.best.params, [0, np.sqrt(y.sum() / (x @ x))], atol=1e-6)
    assert "boundary" in codes(comparison)
    assert "not_converged" not in codes(comparison)


@pytest.mark.parametrize("formula", ["y ~ t * g", "y ~ g / t"])
@pytest.mark.parametrize("origin", [2020, 202401, 20240101])
def test_a_large_factors_interaction_does_not_depend_on_the_origin(formula, origin):
    rng = np.random.RandomState(0)
    g, t = np.arange(6000) % 110, rng.randint(6, size=6000)
    data = pd.DataFrame(
        {"g": pd.Categorical(g), "t": t, "y": rng.randn(110)[g] * t + rng.randn(6000)}
    )
    near, far = (
        sr.compare(formula, data.assign(t=t + at), cv=3, bootstrap=0) for at in (0, origin)
    )
    assert far.table["df"].item() == 220
    assert_same_numbers(near, far)


@pytest.mark.parametrize(
    "terms",
    [
        "date * site",
        "site / date",
        "date * C(site, Sum)",
        "date:site",  # whose columns can't be centred
        "x * site + date * site",
        "size + x + site",  # a number that the earlier levels determine
        "x + size + site + region + I(x + size)",
    ],
)
def test_sparse_storage_gives_the_dense_coefficients(terms, monkeypatch):
    rng = np.random.RandomState(0)
    data, site = simulated("poisson", 3000), np.r_[rng.randint(40, size=2999), 40]
    data["date"] = 2020 + rng.rand(3000) * (100 if terms == "date:site" else 0.5)
    data = data.assign(
        site=pd.Categorical(site), region=pd.Categorical(site // 9), size=np.sin(site)
    )
    options = {"family": "poisson", "cv": 3, "bootstrap": 2}
    sparse = sr.compare(f"y ~ {terms}", data, **options)
    assert type(sparse.best._estimate.model.problem.matrix).__name__ == "SparseMatrix"
    monkeypatch.setattr(storage, "_SPARSE_FROM", 10**12)
    dense = sr.compare(f"y ~ {terms}", data, **options)
    assert_same_numbers(sparse, dense)
    for each in "params", "bse":
        np.testing.assert_allclose(getattr(sparse.best, each), getattr(dense.best, each), 1e-6)


@pytest.mark.parametrize("alpha", [1e-9, 0.02, 0.7])
def test_negbin_refits_that_share_their_first_steps_equal_fits_from_scratch(alpha):
    data, rng = simulated("poisson", 4000), np.random.RandomState(0)
    data["y"] = rng.poisson(np.exp(1 + data["x"]) * rng.gamma(1 / alpha, alpha, 4000))
    comparison = sr.compare("y ~ x + z + g", data, family="negbin", cv=2, bootstrap=0)
    procedure, counts = comparison.results.plan.procedures[0], rng.poisson(1, (8, 4000))
    with np.errstate(all="ignore"):
        warm, cold = procedure.fit(counts, averaged=True).fits, solve(procedure.problem, counts)
    np.testing.assert_allclose(warm.theta, cold.theta, atol=2e-7)
    np.testing.assert_allclose(warm.shape, cold.shape, rtol=1e-6, atol=1e-9)
