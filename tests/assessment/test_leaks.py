"""A fold's predictions owe nothing to its responses, even where a refit has no unique answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from support import FAMILIES, assert_same_numbers, codes, message, simulated, small

import selreport as sr
from selreport.assessment.workers import numerics
from selreport.solver import newton
from selreport.solver.problem import Status


def first_fold(formula, data, folds, **options):
    comparison = sr.compare(formula, data, cv=folds, loss="mse", **options)
    return comparison.cv_predictions()[folds == 0]


@pytest.mark.parametrize("family", [*FAMILIES, "negbin", "tweedie"])
@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
def test_a_fold_that_holds_a_level_and_a_rare_column(family, seed):
    data, folds = simulated(family, 120, seed), np.arange(120) % 4
    data.loc[[0, 4, 8, 12, 16, 20], "g"] = "Rare"  # the reference level
    data["rare"] = np.isin(np.arange(120), [24, 28, 32, 36]) * 1.0
    changed = data.assign(y=np.where(folds == 0, simulated(family, 120, seed + 1)["y"], data["y"]))
    before, after = (
        first_fold("y ~ x + g + rare", d, folds, family=family) for d in (data, changed)
    )
    np.testing.assert_allclose(before, after, rtol=1e-7)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("columns", [25, 38])
def test_separated_training_rows(link, columns):
    rng, folds = np.random.RandomState(1), np.arange(40) % 5
    data = pd.DataFrame(rng.randn(40, columns)).add_prefix("x").assign(y=rng.randint(2, size=40))
    flipped = data.assign(y=np.where(folds == 0, 1 - data["y"], data["y"]))
    before, after = (
        first_fold("y ~ .", d, folds, family=f"binomial({link})") for d in (data, flipped)
    )
    np.testing.assert_allclose(before, after, rtol=1e-7)
    assert before.between(0.999e-5, 1 - 0.999e-5).all()


def test_separated_noise_is_no_better_than_chance():
    errors = []
    for seed in range(12):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame(rng.randn(40, 25)).add_prefix("x").assign(y=np.arange(40) % 2)
        comparison = sr.compare("y ~ .", data, family="binomial", loss="zero_one", bootstrap=0)
        errors.append(comparison.table["cv"].item())
        assert "separation" in codes(comparison)
    assert np.mean(errors) == pytest.approx(0.5, abs=0.07)


def test_separated_refits_do_not_depend_on_the_iteration_limit(monkeypatch):
    data = small().assign(b=[0, 0, 0, 1, 0, 1, 1, 1])
    usual = sr.compare("b ~ x", data, family="binomial", cv="loo")
    monkeypatch.setattr(newton, "MOST_STEPS", 3000)
    assert_same_numbers(usual, sr.compare("b ~ x", data, family="binomial", cv="loo"), 1e-12)
    assert np.isfinite(usual.table[["cv", "boot_632plus"]]).all(axis=None)


def test_a_cell_of_zeros_is_separation_that_names_its_term():
    data = simulated("poisson")
    data.loc[data["g"] == "c", "y"] = 0
    comparison = sr.compare("y ~ x + g", data, family="poisson")
    others = sr.compare("y ~ x + g", data[data["g"] != "c"], family="poisson").best
    assert comparison.best.llf == pytest.approx(others.llf, abs=1e-6)
    assert comparison.best.bse.isna().tolist() == [False, False, True, False]
    np.testing.assert_allclose(comparison.best.bse.dropna(), others.bse, rtol=1e-5)
    assert comparison.findings[0].severity == "serious"
    assert "perfectly by g," in message(comparison, "separation")
    assert comparison.cv_predictions()[data["g"] == "c"].to_numpy() == pytest.approx(1e-5)
    assert comparison.table["tic"].isna().all()


@pytest.mark.parametrize("levels", ["abc", "cab"])
def test_an_unseen_level_gets_the_training_average(levels):
    data = small().assign(g=lambda d: pd.Categorical(d["g"], list(levels)))
    comparison = sr.compare("y ~ g", data, cv="loo", bootstrap=0)
    assert comparison.cv_predictions().iloc[7] == pytest.approx(data["y"][:7].mean())
    assert "'c' of g" in message(comparison, "unseen_level")


@pytest.mark.parametrize("formula", ["y ~ x * g", "y ~ 0 + g + x", "y ~ x * C(g, Sum)"])
def test_an_unseen_level_in_any_coding_averages_the_seen_ones(formula):
    data, folds = simulated("poisson"), np.arange(150) % 3
    data.loc[[0, 3, 6], "g"] = "Rare"
    train = data[folds != 0]
    fit = sr.compare(formula, train, family="poisson", cv=None, bootstrap=0).best
    shares = train["g"].value_counts(normalize=True)
    eta = sum(
        share * np.log(fit.predict(data.loc[[0, 3, 6]].assign(g=g))) for g, share in shares.items()
    )
    np.testing.assert_allclose(first_fold(formula, data, folds, family="poisson")[:3], np.exp(eta))


def test_other_undetermined_directions_take_the_least_norm():
    rng, folds = np.random.RandomState(0), np.arange(12) % 3
    x = rng.randn(12, 9) * np.arange(1, 10) + 5
    data = pd.DataFrame(x).add_prefix("x").assign(y=rng.randn(12))
    train = folds != 0
    standard, y = (x - x[train].mean(axis=0)) / x[train].std(axis=0), data["y"][train]
    expected = y.mean() + standard[~train] @ np.linalg.pinv(standard[train], 1e-10) @ (y - y.mean())
    np.testing.assert_allclose(first_fold("y ~ .", data, folds), expected)


@pytest.mark.parametrize("family", ["inverse_gaussian(log)", "gamma(identity)"])
def test_a_likelihood_with_several_peaks(family):
    folds = np.arange(20) % 4
    for seed in range(25):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame({"x": rng.exponential(size=20), "y": rng.lognormal(0, 1.5, 20)})
        changed = data.assign(y=np.where(folds == 0, rng.lognormal(2, 2, 20), data["y"]))
        before, after = (first_fold("y ~ x", d, folds, family=family) for d in (data, changed))
        np.testing.assert_allclose(before, after, rtol=1e-7)


@pytest.mark.parametrize("family", ["binomial", "poisson", "tweedie(power=1.5)"])
def test_separated_resamples_all_reach_an_answer(family):
    for seed in range(30, 42):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame(rng.randn(40, 20)).add_prefix("x").assign(y=rng.randint(2, size=40))
        comparison = sr.compare("y ~ .", data, family=family, loss="mse", cv=None)
        assert "not_converged" not in {finding.code for finding in comparison.results.findings}


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_separation_is_found_exactly_where_a_linear_programme_finds_it(link):
    rng = np.random.RandomState(0)
    x, y = rng.randn(40, 10), rng.randint(2, size=40)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    plan = sr.compare("y ~ .", data, family=f"binomial({link})", bootstrap=40).results.plan
    counts = plan.resamples.block(0, 40).train
    signed = np.c_[np.ones(40), x] * (1 - 2 * y)[:, None]
    margins = [
        linprog(rows.sum(axis=0), rows, np.zeros(len(rows)), bounds=(-1, 1)).fun
        for rows in (signed[drawn > 0] for drawn in counts)
    ]
    expected = np.where(np.less(margins, -1e-8), Status.SEPARATED, Status.CONVERGED)
    assert len(set(expected)) == 2
    with numerics():
        np.testing.assert_array_equal(plan.procedures[0].fit(counts).fits.status, expected)
