"""Inference with groups, against the textbook's n x n matrices and classical special cases."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import selreport as sr


def compare(candidates, data, **options):
    return sr.compare(candidates, data, groups="g", cv=None, bootstrap=0, **options)


def grouped(sizes, family="gaussian", seed=0):
    """Return data in which nothing but the group affects y; a varies only between groups."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    a, effect = rng.normal(size=(2, len(sizes)))[:, g]
    x, z, noise = rng.normal(size=(3, len(g)))
    y = {
        "gaussian": effect + noise,
        "binomial": 1 * (effect + 2 * noise > 0),
        "poisson": rng.poisson(np.exp(1 + effect / 2)),
    }[family]
    return pd.DataFrame({"g": g, "a": a, "x": x, "z": z, "y": y}).sample(frac=1, random_state=0)


def textbook(fit, data, contrasts):
    """Return the contrasts' CR2 covariance, and the df of Pustejovsky and Tipton's HTZ."""
    mu = fit.fittedvalues.to_numpy()
    variance = {"gau": np.ones(len(mu)), "bin": mu * (1 - mu), "poi": mu}[fit.family[:3]]
    x = fit._estimate.model.design.dense() * np.sqrt(variance)[:, None]
    residuals, bread = (data.y.to_numpy() - mu) / np.sqrt(variance), np.linalg.inv(x.T @ x)
    maker, weights = np.eye(len(x)) - x @ bread @ x.T, []
    for g in data.g.unique():
        inside = np.flatnonzero(data.g == g)
        values, vectors = np.linalg.eigh(maker[np.ix_(inside, inside)])
        root = vectors / np.sqrt(np.where(values > 1e-9, values, np.inf)) @ vectors.T
        weights.append(contrasts @ bread @ x[inside].T @ root @ maker[inside])
    scores = np.array(weights) @ residuals
    white = np.linalg.solve(np.linalg.cholesky(contrasts @ bread @ contrasts.T), np.array(weights))
    p, q = np.einsum("gsi,hti->ghst", white, white), len(contrasts)
    total = np.einsum("ghss,ghtt->", p, p) + np.einsum("ghst,ghts->", p, p)
    return scores.T @ scores, q * (q + 1) / total


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 12), min_size=14, max_size=30),
    st.sampled_from(["gaussian", "binomial", "poisson"]),
    st.integers(0, 1000),
)
def test_every_number_is_the_textbooks(sizes, family, seed):
    data = grouped([20, 20, *sizes], family, seed)
    comparison = compare(["y ~ z", "y ~ z + a + x"], data, family=family)
    fit, unit = comparison["y ~ z + a + x"], np.eye(4)
    covariance = textbook(fit, data, unit)[0]
    df = np.array([textbook(fit, data, row[None])[1] for row in unit])
    se = np.sqrt(covariance.diagonal())
    assert_allclose(fit.cov_params(), covariance, rtol=1e-5, atol=1e-9)
    assert_allclose(fit.wald_df(), df, rtol=1e-6)
    assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.params) / se, df), rtol=1e-4)
    assert_allclose(fit.conf_int()[1] - fit.params, stats.t.ppf(0.975, df) * se, rtol=1e-5)

    block, eta = textbook(fit, data, unit[2:])
    beta = fit.params.to_numpy()[2:]
    statistic = beta @ np.linalg.solve(block, beta) * (eta - 1) / (2 * eta)
    expected = statistic, eta - 1, stats.f.sf(statistic, 2, eta - 1)
    found = comparison.anova().iloc[1][["statistic", "df_denom", "pvalue"]]
    assert_allclose(found.astype(float), expected, rtol=1e-5)

    row = fit._estimate.model.design.dense()[:1]
    variance, df = textbook(fit, data, row)
    upper = row @ fit.params + stats.t.ppf(0.975, df) * np.sqrt(variance[0])
    expected = fit._estimate.model.family.link.inverse(upper)
    assert_allclose(fit.predict_interval(data[:1]).upper, expected, rtol=1e-3)


@pytest.mark.parametrize("count", [2, 10, 80, 300])
def test_a_mean_of_equal_groups_is_the_t_test_of_their_means(count):
    data = grouped([3] * count)
    fit, test = compare("y ~ 1", data).best, stats.ttest_1samp(data.groupby("g").y.mean(), 0)
    assert_allclose(fit.pvalues, test.pvalue)
    assert_allclose(fit.predict_interval().iloc[0, 1:], test.confidence_interval())


def test_the_approximation_for_many_groups_is_close():
    data = grouped([60, *[1, 2, 3] * 50])
    fit = compare("y ~ a + x", data).best
    exact = [textbook(fit, data, row[None])[1] for row in np.eye(3)]
    assert_allclose(fit.wald_df(), exact, rtol=0.05)


def test_the_level_is_kept_with_ten_groups():
    pvalues = [compare("y ~ a", grouped([8] * 10, seed=s)).best.pvalues["a"] for s in range(200)]
    assert 2 <= np.sum(np.array(pvalues) < 0.05) <= 20  # 10 are expected; ignoring groups gives 70


def test_anova_does_not_depend_on_spelling_and_tests_an_offset():
    data = grouped([5] * 20, "poisson")
    formulas = ["y ~ x", "y ~ poly(x, 3)", "y ~ x + I(x^2) + I(x^3)", "y ~ offset(x / 9)"]
    comparison = compare(formulas, data, family="poisson")
    first, second = (comparison.anova([formulas[0], f]).pvalue.iloc[1] for f in formulas[1:3])
    assert first == pytest.approx(second)
    fit = comparison["y ~ x"]
    expected = 2 * stats.t.sf(abs(fit.params.x - 1 / 9) / fit.bse.x, fit.wald_df().x)
    assert comparison.anova(formulas[::3]).pvalue.iloc[1] == pytest.approx(expected)


@pytest.mark.parametrize("storage", [2**20, 0])
def test_fixed_effects_have_no_errors_but_slopes_do(storage, monkeypatch):
    monkeypatch.setattr("selreport.solver.storage._SPARSE_FROM", storage)
    data = grouped([4, 7, 50] * 10)
    comparison = compare(["y ~ 1", "y ~ factor(g)", "y ~ factor(g) + x"], data)
    fit = comparison["y ~ factor(g) + x"]
    variance, df = textbook(fit, data, 1.0 * (fit.params.index == "x")[None])
    assert_allclose([fit.bse.x**2, fit.wald_df().x], [variance[0, 0], df])
    assert fit.bse.drop("x").isna().all()
    assert fit.predict_interval().lower.isna().all()
    assert_allclose(comparison.anova().pvalue, [np.nan, np.nan, fit.pvalues.x])
    assert fit.to_statsmodels().t_test("x = 0").pvalue == pytest.approx(fit.pvalues.x)


@pytest.mark.parametrize(
    ("formula", "data", "family"),
    [
        ("y ~ x", grouped([30]), "gaussian"),
        ("y ~ a", grouped([15, 15]), "gaussian"),
        (
            "y ~ x",
            pd.DataFrame({"g": np.arange(24) // 8, "x": [0, 1] * 12, "y": [1, 4] * 12}),
            "poisson",
        ),
        ("y ~ x", grouped([5] * 12).assign(y=lambda d: 1 * (d.x > 0)), "binomial"),
    ],
    ids=["one group", "a group each", "groups alike", "separation"],
)
def test_no_test_where_the_groups_cannot_tell(formula, data, family):
    comparison = compare(["y ~ 1", formula], data, family=family)
    assert comparison[formula].pvalues.isna().all()
    assert comparison.anova().pvalue.isna().all()


def test_copies_of_rows_do_not_make_overdispersion_surer():
    data = grouped([3] * 40, "poisson")
    once, copied = (
        compare("y ~ 1", d, family=["poisson", "negbin"]).anova().iloc[1]
        for d in (data, pd.concat([data] * 5, ignore_index=True))
    )
    mu = data.y.mean()
    scores = ((data.y - mu) ** 2 - data.y + mu / len(data)).groupby(data.g).sum()
    assert once.pvalue == pytest.approx(stats.ttest_1samp(scores, 0, alternative="greater").pvalue)
    assert copied.statistic == pytest.approx(once.statistic, rel=0.02)


def test_an_average_pools_the_clustered_errors():
    comparison = compare(sr.subsets("y ~ a + x"), grouped([6, 3] * 8))
    average = comparison.average()
    total = 0
    for name, weight in average.weights.items():
        fit = comparison[name]
        widened = fit.bse * stats.t.ppf(0.975, fit.wald_df()) / stats.norm.ppf(0.975)
        se, beta = (x.reindex(average.params.index, fill_value=0) for x in (widened, fit.params))
        total += weight * (se**2 + (beta - average.params) ** 2)
    assert_allclose(average.bse, np.sqrt(total))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_statsmodels_and_the_record_agree_with_the_fit(family):
    data = grouped([6, 3] * 8, family)
    comparison = compare(["y ~ 1", "y ~ a + x + I(2 * x)"], data, family=family)
    fit = comparison["y ~ a + x + I(2 * x)"]
    result = fit.to_statsmodels()
    for part in "bse", "tvalues", "pvalues":
        assert_allclose(getattr(result, part), getattr(fit, part)[:3])
    assert_allclose(result.conf_int(0.1), fit.conf_int(0.1)[:3])
    assert_allclose(result.t_test(np.eye(3)).pvalue, fit.pvalues[:3])
    assert_allclose(result.t_test("a = 0").conf_int()[0], fit.conf_int().loc["a"])
    assert result.f_test("a = 0, x = 0").pvalue == pytest.approx(comparison.anova().pvalue.iloc[1])
    for options in {}, {"which": "mean"}:
        found = result.get_prediction(data, **options).conf_int()
        assert_allclose(found, fit.predict_interval(data)[["lower", "upper"]])
    assert "CR2" in str(result.summary())
    alone = compare("y ~ a", data, family=family)
    recorded = json.loads(alone.to_json())["chosen"]["coefficients"]
    expected = textbook(alone.best, data, np.eye(2))[0].diagonal()
    assert_allclose([row[2] ** 2 for row in recorded], expected, rtol=1e-6)


def test_a_model_without_columns_can_be_tested_against():
    comparison = compare(["y ~ 0", "y ~ 0 + x"], grouped([4] * 12))
    assert comparison.anova().pvalue.iloc[1] == pytest.approx(comparison["y ~ 0 + x"].pvalues.x)
    assert not comparison["y ~ 0"].predict_interval()["mean"].any()


def test_a_row_that_binds_on_an_edge_leaves_the_clustered_errors_finite():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"g": np.arange(1000) // 20, "x": rng.rand(1000)})
    data["y"] = 1 * (rng.logistic(size=1000) < 5 * data["x"] - 1.5)
    fit = compare("y ~ x", data, family="binomial(log)").best
    x, y, p = np.c_[np.ones(1000), data["x"]], data["y"].to_numpy(), fit.fittedvalues.to_numpy()
    assert p.max() > 1 - 1e-8
    odds, binds = p / (1 - p), p == p.max()
    observed = np.where(binds, 1, (1 - y) * odds / (1 - p))
    bread = np.linalg.inv(x.T * observed @ x)
    scores = (x * np.where(y, ~binds, -odds)[:, None]).reshape(50, 20, 2).sum(axis=1)
    expected = bread @ (scores.T @ scores * 50 / 49 + x[binds].T @ x[binds]) @ bread
    assert_allclose(fit.cov_params("cluster"), expected, rtol=1e-5)
    assert (fit.bse > np.sqrt(expected.diagonal()) * 0.95).all()


@pytest.mark.parametrize("family", ["binomial(log)", "binomial(identity)"])
def test_a_level_that_binds_in_many_groups_leaves_the_error_of_the_other_levels_mean(family):
    rng, g = np.random.RandomState(0), np.arange(400) // 20
    data = pd.DataFrame({"g": g, "all": g >= 10})
    data["y"] = 1 * (data["all"] | (rng.rand(400) < rng.uniform(0.3, 0.7, 20)[g]))
    means = data["y"].groupby(g).mean()[:10]
    expected = means.sem() / (means.mean() if "log" in family else 1)
    variances = compare("y ~ all", data, family=family).best.cov_params("cluster")
    assert_allclose(
        np.diag(variances), expected**2 * (9 / 10) * (20 / 19) + np.r_[0, 200.0**-2], rtol=1e-4
    )


@pytest.mark.parametrize("term", ["b", "s(x, k=4)"])
def test_groups_do_not_make_a_mean_on_the_edge_certain(term):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"g": np.arange(200) // 5, "x": rng.rand(200), "b": rng.rand(200) < 0.5})
    data["a"] = rng.rand(200) < 0.5
    data["y"] = data["a"] * (rng.rand(200) < 0.4) * 1
    fit = compare(f"y ~ a + {term}", data, family="binomial(identity)").best
    independent = fit.cov_params("nonrobust" if term == "b" else "bayesian")
    assert fit.bse["Intercept"] > 0.9 * independent.iloc[0, 0] ** 0.5
