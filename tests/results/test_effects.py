"""Effects and tests of terms against predictions, refits and algebra. R's are in reference/."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import norm, t

import selreport as sr


@cache
def rows(n=401):
    rng = np.random.RandomState(0)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.lognormal(size=n),
            "g": rng.choice(list("abc"), n, p=[0.2, 0.5, 0.3]),
            "e": rng.uniform(0.5, 2, n),
            "w": rng.randint(1, 4, n),
            "site": rng.randint(0, 25, n),
        }
    )
    eta = 0.4 * data["x"] + 0.5 * (data["g"] == "c")
    return data.assign(
        k=rng.poisson(data["e"] * np.exp(eta + 0.5)) * (rng.rand(n) > 0.2),
        y=np.exp(eta + 0.4 * rng.normal(size=n)),
        o=pd.Categorical(np.digitize(eta + rng.logistic(size=n), [-0.5, 1]), ordered=True),
        side=data["g"].map({"a": "west", "b": "west", "c": "east"}),
    )


def compared(candidates, data=None, **options):
    return sr.compare(candidates, rows() if data is None else data, cv=None, bootstrap=0, **options)


def at(table):
    return pd.DataFrame({"x": table["value"], "z": rows()["z"].median(), "g": "b"})


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("k ~ bs(x, 4) + log(z) + g", {"family": "negbin", "exposure": "e"}),
        ("k ~ x + g | z + x", {"family": "hurdle_poisson", "exposure": "e"}),
        ("k ~ x + g", {"family": "zi_poisson"}),
        ("y ~ x * g + z", {"family": "gamma(inverse)", "groups": "site"}),
        ("y ~ s(x) + g + z", {"family": "gamma"}),
        ("k ~ s(x) + g | s(z)", {"family": "hurdle_poisson"}),
    ],
)
def test_an_effect_is_the_prediction_for_a_typical_row(formula, options):
    fit = compared(formula, **options).best
    table = fit.effects("x", alpha=0.2)
    exposure = rows()["e"].median() if "exposure" in options else 1.0
    expected = fit.predict_interval(at(table).assign(e=exposure), alpha=0.2) / exposure
    assert table[list(expected)].to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-7)
    assert table["value"].iloc[[0, -1]].tolist() == [rows()["x"].min(), rows()["x"].max()]
    assert ("exposure" in table) == ("exposure" in options)


def test_rows_and_exposure_are_those_of_each_cell():
    fit = compared("k ~ g * factor(w)", family="poisson", exposure="e").best
    table = fit.effects("g", by="w").set_index(["value", "by"]).sort_index()
    cells = rows().groupby(["g", "w"])
    assert table["rows"].tolist() == cells.size().tolist()
    assert table["exposure"].to_numpy() == pytest.approx(cells["e"].sum().to_numpy())
    assert table["mean"].to_numpy() == pytest.approx(list(cells["k"].sum() / cells["e"].sum()))


def test_frequency_weights_are_copies_of_rows():
    weighted = compared("y ~ x + z + g", freq_weights="w").best
    copied = compared("y ~ x + z + g", rows().loc[rows().index.repeat(rows()["w"])]).best
    pd.testing.assert_frame_equal(weighted.effects("x", by="z"), copied.effects("x", by="z"))
    pd.testing.assert_frame_equal(weighted.drop1(), copied.drop1())


def test_an_offset_stays_at_its_median_however_it_is_given():
    given = compared("k ~ x", family="poisson", offset="e").best.effects("x")
    written = compared("k ~ x + offset(e)", family="poisson").best.effects("x")
    pd.testing.assert_frame_equal(given, written)


@pytest.mark.parametrize("family", ["hurdle_poisson", "truncated_negbin", "zi_poisson", "poisson"])
def test_a_rate_changes_only_its_unit_with_that_of_the_exposure(family):
    data = rows().query("k > 0") if family.startswith("truncated") else rows()
    days, years = (
        compared("k ~ x + g", data.assign(e=unit * data["e"]), family=family, exposure="e").best
        for unit in (365, 1)
    )
    ends = ["mean", "lower", "upper"]
    expected = years.effects("g")[ends].to_numpy()
    assert 365 * days.effects("g")[ends].to_numpy() == pytest.approx(expected, rel=1e-5)
    assert years.predict(data.head(3), exposure=0).tolist() == [0, 0, 0]


def test_a_log_normal_mean_has_the_interval_of_cox():
    fit, logs = compared("y ~ x + g", family="lognormal").best, compared("log(y) ~ x + g").best
    of_log, found = logs.effects("x"), fit.effects("x")
    quantile = t.ppf(0.975, fit.df_resid)
    error = (of_log["upper"] - of_log["mean"]) / quantile
    half = quantile * np.sqrt(error**2 + fit.dispersion**2 / (2 * fit.df_resid))
    centre = of_log["mean"] + fit.dispersion / 2
    expected = np.exp([centre, centre - half, centre + half]).T
    assert found[["mean", "lower", "upper"]].to_numpy() == pytest.approx(expected)


def test_a_log_normal_whose_spread_changes_has_ratios_of_means():
    data = rows().assign(y=lambda x: x["y"] ** np.where(x["side"] == "east", 2, 1))
    comparison = compared("y ~ side | side", data, family="lognormal")
    logs = np.log(data["y"]).groupby(data["side"])
    variance, n = logs.var(ddof=0), logs.size()
    centre, error = logs.mean() + variance / 2, np.sqrt(variance / n + variance**2 / (2 * n))
    found = comparison.best.effects("side")
    assert np.log(found["mean"]).tolist() == pytest.approx(centre.tolist())
    half = norm.ppf(0.975) * error
    assert np.log(found["upper"] / found["mean"]).tolist() == pytest.approx(list(half), rel=1e-5)

    text = comparison.to_markdown()
    row = next(line for line in text.splitlines() if "side: west" in line)
    ratio, lower = (float(cell) for cell in row.split("|")[3:5])
    gap = centre["west"] - centre["east"]
    assert ratio == pytest.approx(np.exp(gap), abs=1e-3)
    assert lower == pytest.approx(np.exp(gap - np.hypot(*half)), abs=1e-3)
    assert text.count("Mean ratio") == 1  # and not over the coefficients, which are of medians


@pytest.mark.parametrize(
    ("formula", "family", "moves_mean"),
    [
        ("y ~ side | factor(w)", "gamma", False),
        ("k ~ side | 1 | factor(w)", "zi_negbin", False),
        ("k ~ side | 1 | factor(w)", "hurdle_lognormal", True),
    ],
)
def test_a_factor_of_the_spread_has_levels_only_if_it_moves_the_mean(formula, family, moves_mean):
    text = compared(formula, family=family).to_markdown()
    assert "side: west" in text and ("factor(w): 2" in text) == moves_mean


def test_the_chance_of_the_lowest_category_has_the_interval_of_its_log_odds():
    fit = compared("o ~ x", family="ordinal").best
    table = fit.effects("x")
    assert table.groupby("value")["mean"].sum().to_numpy() == pytest.approx(1)
    lowest, names = table[table["level"] == 0], ["threshold: 0|1", "x"]
    contrasts = np.column_stack([np.ones(len(lowest)), -lowest["value"]])
    covariance = fit.cov_params().loc[names, names].to_numpy()
    half = norm.ppf(0.975) * np.sqrt(np.sum(contrasts @ covariance * contrasts, axis=1))
    assert logit(lowest["mean"].to_numpy()) == pytest.approx(contrasts @ fit.params[names])
    assert lowest["upper"].to_numpy() == pytest.approx(expit(contrasts @ fit.params[names] + half))


def test_a_path_has_means_but_no_intervals_or_tests():
    fit = compared(sr.lasso("y ~ x + z + g", alphas=[0.02])).best
    table = fit.effects("x")
    assert table["mean"].to_numpy() == pytest.approx(fit.predict(at(table)).to_numpy())
    assert table[["lower", "upper"]].isna().all().all()
    with pytest.raises(sr.SelreportError, match="penalty path"):
        fit.drop1()


def test_what_aliased_columns_leave_open_is_nan_and_is_not_tested():
    fit = compared("y ~ side + g").best
    assert fit.effects("g")["mean"].isna().tolist() == [False, False, True]
    assert fit.drop1()["df"].tolist() == fit.drop1("HC0")["df"].tolist() == [0, 1]
    # For least squares, Wald's F is the F of the refit.
    by_wald = fit.drop1("nonrobust").at["g", "statistic"]
    assert by_wald == pytest.approx(fit.drop1().at["g", "statistic"])


@pytest.mark.parametrize(
    "options",
    [
        {"family": "zi_poisson"},
        {"family": "poisson", "groups": "site"},
        {"family": "quasipoisson", "var_weights": "w"},
    ],
)
def test_drop1_is_the_comparison_with_the_smaller_model(options):
    both = compared(["k ~ x", "k ~ x + g"], **options)
    row, expected = both["k ~ x + g"].drop1().loc["g"], both.anova().loc["k ~ x + g"]
    for name in ("df", "statistic", "pvalue"):
        assert row[name] == pytest.approx(expected[name], rel=1e-5)
    assert row["test"] == expected["test"]
    assert row["aic"] == pytest.approx(both["k ~ x"].aic, nan_ok=True)


def test_a_smooth_or_a_random_effect_has_an_aic_and_a_test():
    formulas = ["y ~ g + s(x) + (1 | site)", "y ~ g + (1 | site)", "y ~ g + s(x)"]
    each = compared(formulas)
    table = each[formulas[0]].drop1()
    expected = each.table["aic"].iloc[1:].to_numpy()
    assert table["aic"].iloc[1:].to_numpy() == pytest.approx(expected, abs=0.01)
    assert table["test"].tolist() == ["Wald F (bayesian)", "Wood F", "REML LR"]


def test_a_part_with_its_own_formula_has_its_own_terms():
    formulas = ["y ~ x | s(z) + g", "y ~ x | s(z)", "y ~ x | g"]
    each = compared(formulas, family="gamma")
    table = each[formulas[0]].drop1().loc[["dispersion: g", "dispersion: s(z)"]]
    assert table["aic"].to_numpy() == pytest.approx(each.table["aic"].iloc[1:].to_numpy(), abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("log(z)",), "Name a column"),
        ((["x"],), "Name a column"),
        (("site",), "random_effects"),
        (("x", "x"), "the variable itself"),
        (("x", None, 95), "alpha"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(sr.SelreportError, match=message):
        compared("y ~ x + log(z) + (1 | site)").best.effects(*arguments)


def test_a_chance_that_rounds_to_one_keeps_the_interval_of_its_log_odds():
    # With two levels a multinomial is a logit, whose interval needs no probability.
    rng = np.random.RandomState(0)
    x = np.r_[rng.normal(size=99), 30]
    data = pd.DataFrame({"x": x, "y": 1 * (rng.rand(100) < expit(2 * x))})
    table = compared("y ~ x", data, family="multinomial").best.effects("x").query("level == 1")
    plain = compared("y ~ x", data, family="binomial").best.effects("x")
    assert (table["mean"] == 1).any()
    assert 1 - table["lower"].to_numpy() == pytest.approx(1 - plain["lower"], rel=1e-4, abs=1e-15)


@pytest.mark.parametrize("family", ["poisson", "gaussian(log)", "ordinal"])
def test_the_typical_row_is_not_one_whose_mean_has_vanished(family):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.randn(300), "g": np.repeat(["barren", "fertile"], [200, 100])})
    data["y"] = rng.poisson(np.exp(data["x"] / 2)).clip(0, 3) * (data["g"] == "fertile")
    fit = sr.compare("y ~ x + g", data, family=family, cv=None, bootstrap=0).best
    curve = fit.effects("x")
    fertile = pd.DataFrame({"x": curve["value"].unique(), "g": "fertile"})
    np.testing.assert_allclose(curve["mean"], np.ravel(fit.predict(fertile), order="F"))
