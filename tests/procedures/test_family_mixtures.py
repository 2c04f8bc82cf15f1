import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from support import codes, dataset, simulated, small

import selreport as sr


def compare(candidates, data, **options):
    return sr.compare(candidates, data, **{"cv": None, "bootstrap": 0} | options)


def test_tweedie_on_the_small_data():
    fixed, free = compare("k ~ x", small(), family=["tweedie(power=1.5)", "tweedie"]).table.loglik
    assert fixed == pytest.approx(-20.768, abs=5e-4)
    assert free >= fixed


def test_a_gaussian_among_counts_is_scored_by_intervals():
    data = small()
    comparison = compare("k ~ x", data, family=["gaussian", "poisson"], cv="loo")

    def log_probability(train, test):
        line = np.polyfit(train.x, train.k, 1)
        law = stats.norm(np.polyval(line, test.x), np.std(train.k - np.polyval(line, train.x)))
        return np.log(np.where(test.k > 0, law.sf(test.k - 0.5), 1) - law.sf(test.k + 0.5)).sum()

    row = comparison.table.iloc[0]
    assert row.loglik == pytest.approx(log_probability(data, data))
    held_out = [log_probability(data.drop(i), data.loc[[i]]) for i in data.index]
    assert row.cv == pytest.approx(-np.mean(held_out))


def test_interval_scores_hold_far_in_the_tail():
    y = np.r_[np.tile([4, 5, 6], 1000), 5000]
    found = compare("y ~ 1", {"y": y}, family=["gaussian", "poisson"]).table.loglik.iloc[0]
    lower, upper = (stats.norm.logsf(y + half, y.mean(), y.std()) for half in (-0.5, 0.5))
    assert lower[-1] < -1400
    assert found == pytest.approx((lower + np.log(-np.expm1(upper - lower))).sum(), rel=1e-9)


@pytest.mark.parametrize("family", ["hurdle_lognormal", "hurdle_gamma"])
def test_the_chance_of_a_zero_does_not_swamp_an_unlikely_amount(family):
    amounts = np.r_[np.rint(np.random.RandomState(0).lognormal(7, 0.2, 400)), 1]
    y = np.r_[np.zeros(200), amounts]
    found = compare("y ~ 1", {"y": y}, family=[family, "negbin"]).table.loglik.iloc[0]
    kind = stats.gamma if family == "hurdle_gamma" else stats.lognorm
    law, share = kind(*kind.fit(amounts, floc=0)), 200 / len(y)
    chances = law.cdf(amounts + 0.5) - law.cdf(amounts - 0.5)
    assert chances[-1] < 1e-20
    zeros = 200 * np.log(share + (1 - share) * law.cdf(0.5))
    assert found == pytest.approx(zeros + np.log((1 - share) * chances).sum(), rel=1e-7)


def test_a_tweedie_is_not_set_against_the_probabilities_of_counts():
    data = small()
    options = {"family": ["tweedie(power=1.5)", "poisson"], "cv": 4}
    with pytest.raises(sr.SelreportError, match=r"probability at zero.*'mse'"):
        compare("k ~ x", data, **options)
    comparison = compare("k ~ x", data, loss="mse", **options)
    assert "likelihoods_differ" in codes(comparison)
    assert not {"aic", "aicc", "bic", "tic"} & set(comparison.picks)
    assert comparison.table.weight_aic.isna().all()


def test_negative_whole_numbers_are_not_scored_as_counts():
    data = small().assign(rating=lambda d: d.k.clip(upper=4) - 2)
    with pytest.raises(sr.SelreportError, match="gives probabilities but gaussian"):
        compare("rating ~ x", data, family=["ordinal", "gaussian"], cv=4)
    candidates = [sr.Candidate("I(rating + 2) ~ x", "poisson"), "rating ~ x"]
    comparison = compare(candidates, data, loss="mse", cv=4)
    assert "likelihoods_differ" in codes(comparison)
    assert comparison.table.loglik.iloc[1] == pytest.approx(smf.ols("rating ~ x", data).fit().llf)


def test_qaic_by_hand():
    quine, formulas = dataset("MASS", "quine"), ["Days ~ Eth", "Days ~ Age"]
    *fits, union = (
        smf.glm(formula, quine, family=sm.families.Poisson()).fit()
        for formula in [*formulas, "Days ~ Eth + Age"]
    )
    k = np.array([3, 5])
    qaic = -2 * np.array([fit.llf for fit in fits]) / (union.pearson_chi2 / union.df_resid) + 2 * k
    table = compare(formulas, quine, family="quasipoisson").table
    assert_allclose(table.qaic, qaic)
    assert_allclose(table.qaicc, qaic + 2 * k * (k + 1) / (146 - k - 1))
    assert table[["loglik", "aic"]].isna().all(axis=None)


def test_quasibinomial_takes_proportions():
    data = simulated("gamma").assign(y=lambda d: d.y / 30)
    expected = smf.glm("y ~ x", data, family=sm.families.Binomial()).fit(scale="X2")
    assert_allclose(compare("y ~ x", data, family="quasibinomial").best.bse, expected.bse, 1e-5)


@pytest.mark.parametrize(
    ("left", "families"),
    [
        ("b", "binomial binomial binomial"),
        ("cbind(k, 20 - k)", "binomial binomial binomial"),
        ("k", "poisson negbin negbin1"),
        ("y", "poisson negbin negbin1 gamma inverse_gaussian lognormal"),
        ("I(y / 3)", "gamma inverse_gaussian lognormal"),
        ("I(k / 3)", "tweedie"),
        ("I(k - 3)", "gaussian"),
    ],
)
def test_on_few_rows_auto_tries_the_plain_families_that_suit(left, families):
    table = compare(f"{left} ~ x", small(), family="auto").table
    assert [label.split("(")[0] for label in table.family] == families.split()
    assert table.family.is_unique


@pytest.mark.parametrize("seed", range(3))
def test_auto_finds_the_true_family(seed):
    rng = np.random.RandomState(seed)
    x = rng.normal(size=2000)
    mu = np.exp(0.7 * x)
    draws = {
        "gamma": rng.gamma(2, mu / 2),
        "inverse_gaussian": rng.wald(mu, 3),
        "lognormal": mu * rng.lognormal(0, 0.7, 2000),
        "negbin": rng.poisson(rng.gamma(2, mu)),
    }
    for family, y in draws.items():
        best = compare("y ~ x", {"y": y, "x": x}, family="auto", cv=10, rule="cv_score").best
        assert best.family.removeprefix("zi_").startswith(f"{family}(")  # which holds the negbin


def test_a_gaussian_on_a_binary_response_gets_a_finding():
    assert "binary_response" in codes(compare("b ~ x", small()))
    assert "binary_response" not in codes(compare("b ~ x", small(), family="binomial"))


def test_beside_a_tweedie_a_gaussian_gives_zero_its_lower_tail():
    data = simulated("gaussian").assign(y=lambda d: (d["y"] - 7).clip(lower=0))
    comparison = sr.compare("y ~ x", data, family=["tweedie", "gaussian"], bootstrap=20)
    assert comparison.table["family"].tolist() == ["tweedie(log)", "gaussian(identity)"]
    line = np.polyval(np.polyfit(data["x"], data["y"], 1), data["x"])
    normal = stats.norm(line, np.std(data["y"] - line))
    expected = np.where(data["y"] == 0, normal.logcdf(0), normal.logpdf(data["y"])).sum()
    assert comparison.table["loglik"].iloc[1] == pytest.approx(expected)
    np.testing.assert_allclose(comparison.evaluate(data)["loss"], comparison.table["train_err"])


def test_a_transform_that_is_steep_at_zero_still_has_a_tail_there():
    data = simulated("gaussian").assign(y=lambda d: (d["y"] - 7).clip(lower=0))
    candidates = [sr.Candidate("y ~ x", "tweedie(power=1.5)"), "sqrt(y) ~ 1"]
    root, positive = np.sqrt(data["y"]), data["y"] > 0
    normal = stats.norm(root.mean(), np.std(root))
    densities = normal.logpdf(root[positive]) - np.log(2 * root[positive])
    expected = densities.sum() + (~positive).sum() * normal.logcdf(0)
    assert sr.compare(candidates, data).table["loglik"].iloc[1] == pytest.approx(expected)


def test_a_quasi_family_stays_in_the_table_unranked():
    quine = dataset("MASS", "quine")
    trio, pair = (
        sr.compare("Days ~ Eth + Age", quine, family=families, bootstrap=20)
        for families in (["poisson", "quasipoisson", "negbin"], ["poisson", "negbin"])
    )
    quasi = trio.table.index[1]
    pd.testing.assert_frame_equal(trio.table.loc[list(pair), pair.table.columns], pair.table)
    assert trio.table.loc[quasi, ["train_err", "cv", "boot_632plus"]].isna().all()
    assert [f.candidate for f in trio.findings if f.code == "not_ranked"] == [quasi]
    np.testing.assert_allclose(trio[quasi].params, trio[trio.table.index[0]].params)
    assert trio.validate().cv == pair.validate().cv
    assert trio.evaluate(quine)["loss"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("whole", [False, True])
def test_auto_drops_a_clear_loser_only_if_its_refits_must_search_for_peaks(whole):
    random = np.random.RandomState(600)
    data = pd.DataFrame(random.normal(size=(300, 3)), columns=list("abc"))
    for shape, stays in (0.5, False), (3, True):
        amounts = random.gamma(shape, 1e6 * np.exp(data["a"] / 2))
        data["y"] = np.ceil(amounts) if whole else amounts
        options = {"cv": None, "bootstrap": 0}
        named = sr.compare("y ~ .", data, family=["gamma", "inverse_gaussian"], **options)
        assert named.table["aic"].diff().iloc[1] > 20
        families = sr.compare("y ~ .", data, family="auto", **options).table["family"]
        assert families.str.startswith("inverse_gaussian").any() == stays


@pytest.mark.parametrize("kind", [sr.subsets, sr.stepwise])
def test_auto_keeps_a_family_that_only_the_smaller_members_can_afford(kind):
    rng = np.random.RandomState(0)
    x = rng.randn(100)
    y = rng.poisson(np.exp(2 + 0.4 * x)) * (rng.rand(100) < 0.6)
    data = pd.DataFrame({"y": y, "x": x, "g": [f"g{i % 12}" for i in range(100)]})
    true = compare("y ~ x", data, family="hurdle_poisson").best.aic
    assert compare(kind("y ~ x + g"), data, family="auto").best.aic < true + 3
