"""Groups beside smooths or random effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import dataset

import selreport as sr


def best(formula, data, **options):
    return sr.compare(formula, data, groups="g", cv=None, bootstrap=0, **options).best


def schools(seed, count=12, size=12):
    rng, g = np.random.RandomState(seed), np.arange(count * size) // size
    data = pd.DataFrame({"g": g, "room": np.arange(len(g)) // 4, "x": rng.uniform(-2, 2, len(g))})
    data["t"], data["u"] = rng.randn(count)[g], rng.randn(count)[g] + rng.randn(len(g)) / 3
    noise = rng.randn(count)[g] + rng.randn(len(g) // 4)[data["room"]] / 2 + rng.randn(len(g))
    return data.assign(y=np.sin(2 * data["x"]) + noise)


@pytest.mark.parametrize(
    "family",
    ["gaussian", "poisson", "hurdle_poisson", "zi_poisson", "hurdle_negbin", "negbin1", "ordinal"],
)
def test_a_smooth_that_is_a_line_has_a_lines_errors(family):
    data = schools(0)
    data["y"] = np.random.RandomState(0).poisson(np.exp(data["t"] / 2 + data["g"] % 3 / 2))
    # Every response occurs at each x, so no curve is left to fit.
    data = pd.concat([data.assign(x=x) for x in range(4)], ignore_index=True)
    smooth, line = (best(f"y ~ t + {x}", data, family=family) for x in ("s(x, k=4)", "x"))
    names = [name for name in line.params.index if name.split()[-1] == "t"]
    assert smooth.cov_type == "CR2"
    assert_allclose(smooth.bse[names], line.bse[names], rtol=1e-4)
    assert_allclose(smooth.wald_df()[names], line.wald_df()[names], rtol=1e-4)


def test_a_nested_effect_gives_the_sandwich_of_generalised_least_squares():
    data = schools(1)
    fit = best("y ~ t + x + (1 | room)", data)
    room, x = data["room"].to_numpy(), np.c_[np.ones(len(data)), data[["t", "x"]]]
    marginal = fit.random_effects["sd"].iloc[0] ** 2 * (room == room[:, None])
    weighted = np.linalg.solve(marginal + fit.scale * np.eye(len(data)), x)
    scores = (weighted * (data["y"] - x @ fit.params).to_numpy()[:, None]).reshape(12, 12, 3)
    moves = scores.sum(axis=1) @ np.linalg.inv(x.T @ weighted)
    assert_allclose(fit.cov_params("cluster"), moves.T @ moves * 12 / 11, rtol=1e-4, atol=1e-7)
    assert np.isfinite(fit.predict_interval().to_numpy()).all()


def test_a_group_level_term_is_rejected_at_about_the_stated_level():
    tests = [best("y ~ t + s(x, k=6) + s(u, k=4)", schools(seed)).drop1() for seed in range(40)]
    rejected = np.mean([each["pvalue"] < 0.05 for each in tests], axis=0)
    assert set(tests[0]["test"]) == {"Wald F (CR2)"}
    assert max(rejected[0], rejected[2]) <= 0.15 < rejected[1]


@pytest.mark.parametrize("term", ["s(x, k=6)", "(1 | g)"])
@pytest.mark.parametrize("kind", [None, "cluster", "bayesian"])
def test_a_saved_model_keeps_the_covariance(kind, term, tmp_path):
    data = schools(2, count=50, size=4)
    fit = best(f"y ~ t + {term}", data)
    fit.save(tmp_path / "model.json", kind=kind)
    model = sr.load(tmp_path / "model.json")
    assert model.cov_type == (kind or "CR2")
    assert_allclose(model.cov_params(), fit.cov_params(kind), atol=1e-12)
    assert_allclose(model.predict_interval(data), fit.predict_interval(data, kind=kind), atol=1e-9)


def test_slopes_that_vary_beside_a_random_intercept_get_the_error_of_their_mean():
    data = dataset("lme4", "sleepstudy").rename(columns={"Subject": "g"})
    fit = best("Reaction ~ Days + (1 | g)", data)
    slopes = pd.Series(np.polyfit(range(10), data["Reaction"].to_numpy().reshape(18, 10).T, 1)[0])
    assert_allclose([fit.bse["Days"], fit.wald_df()["Days"]], [slopes.sem(), 17], rtol=1e-5)
    lme4 = 0.8042
    assert_allclose(fit.cov_params("bayesian").loc["Days", "Days"] ** 0.5, lme4, rtol=1e-4)


def test_a_seen_groups_interval_keeps_the_doubt_about_its_own_effect():
    data = schools(3, count=60)
    fit = best("y ~ t + (1 | g)", data)
    widths = [
        fit.predict_interval(data, kind=kind).eval("upper - lower") for kind in (None, "bayesian")
    ]
    assert_allclose(*widths, rtol=0.05)


def test_the_groups_own_effects_do_not_count_toward_the_limit(monkeypatch):
    expected = best("y ~ t + (1 | g)", schools(6)).bse
    monkeypatch.setattr("selreport.procedures.posterior.MAX_CLUSTERED", 2)
    assert expected.notna().all() and best("y ~ t + (1 | g)", schools(6)).bse.equals(expected)


@pytest.mark.parametrize("effect", ["(1 | district)", "(0 + x | g)"])
def test_a_coarser_effect_or_a_slope_leaves_the_groups_unmodelled(effect):
    data = schools(4).assign(district=lambda rows: rows["g"] // 3)
    fit = best(f"y ~ t + {effect}", data)
    assert fit.cov_type == "CR2"
    assert fit.bse["t"] > 1.5 * np.sqrt(fit.cov_params("bayesian").loc["t", "t"])


def test_a_curve_with_more_df_than_the_groups_can_test_still_has_a_test():
    data = schools(0, count=12, size=30)
    data["y"] += 6 * data["t"]
    row = best("y ~ s(t)", data).drop1().iloc[0]
    assert row["df"] > 6 and row["pvalue"] < 0.05


def test_too_many_columns_to_cluster_leave_no_standard_errors(monkeypatch):
    monkeypatch.setattr("selreport.procedures.posterior.MAX_CLUSTERED", 10)
    comparison = sr.compare("y ~ t + s(x)", data := schools(5), groups="g", bootstrap=0)
    assert comparison.best.bse.isna().all() and comparison.best.drop1()["pvalue"].isna().all()
    assert comparison.best.predict_interval(data)["lower"].isna().all()
    assert "clustered by the 12 groups" in " ".join(comparison.to_markdown().split())


def test_a_smooth_on_an_edge_has_clustered_errors():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"g": np.arange(600) // 20, "x": rng.rand(600), "t": rng.rand(600)})
    data["y"] = 1 * (rng.logistic(size=600) < 8 * data["x"] - 2)
    fit = best("y ~ t + s(x, k=5)", data, family="binomial(log)")
    assert fit.fittedvalues.max() > 1 - 1e-6
    assert 1 / 3 < fit.bse["t"] / fit.cov_params("bayesian").loc["t", "t"] ** 0.5 < 3
