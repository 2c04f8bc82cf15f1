import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from results.r_cases import CASES, compared
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import RepeatedKFold
from support import dataset, simulated

import selreport as sr
from selreport.results.diagnostics import residuals


def compare(candidates, data, **options):
    return sr.compare(candidates, data, bootstrap=0, **options)


@pytest.mark.parametrize("name", CASES)
def test_influence_and_inflation_equal_r(name):
    case = CASES[name]
    found = compared(name).diagnostics(case["formulas"][-1])
    assert_allclose(found.leverage[:8], case["leverage"], rtol=1e-5)
    assert_allclose(found.cooks_distance[:8], case["cook"], rtol=1e-5)
    assert_allclose(found.vif, case["vif"], rtol=1e-6)


@pytest.mark.parametrize(
    "family",
    [
        "gaussian",
        "binomial",
        "poisson",
        "negbin",
        "gamma",
        "inverse_gaussian",
        "tweedie(power=1.5)",
    ],
)
def test_residuals_of_a_true_model_are_normal(family):
    found = compare("y ~ x + g", simulated(family, 1500), family=family, cv=None).diagnostics()
    assert stats.kstest(found.quantile_residuals, "norm").pvalue > 0.01


def test_residuals_of_weighted_rates_and_tweedie_zeros_are_normal():
    rng = np.random.RandomState(1)
    w = rng.randint(1, 9, 1500)
    draws = {
        "poisson": rng.poisson(0.4 * w) / w,
        "binomial": rng.binomial(w, 0.3) / w,
        "tweedie(power=1.5)": rng.gamma(rng.poisson(0.2 * w), 1) / w,
    }
    for family, y in draws.items():
        found = compare("y ~ 1", {"y": y}, family=family, var_weights=w, cv=None).diagnostics()
        assert stats.kstest(found.quantile_residuals, "norm").pvalue > 0.01
        assert abs(found.zeros.observed - found.zeros.expected) < 3 * found.zeros.se


def test_residuals_are_exact_far_in_the_tails():
    y = np.r_[np.random.RandomState(0).normal(size=3000), 500, -500]
    found = compare("y ~ 1", {"y": y}, cv=None).diagnostics().quantile_residuals
    assert found.max() > 38
    assert_allclose(found, stats.zscore(y), atol=1e-9)


def test_a_falling_transform_keeps_the_direction_of_the_response():
    comparison = compare(["y ~ x", "I(-y) ~ x"], simulated("gamma"), cv=None)
    assert_allclose(*(comparison.diagnostics(n).quantile_residuals for n in comparison.table.index))


def test_residuals_follow_the_seed_and_not_the_order():
    data = simulated("poisson")

    def draw(formulas, seed):
        comparison = compare(formulas, data, family="poisson", cv=None, seed=seed)
        return comparison.diagnostics("y ~ x").quantile_residuals

    first = draw(["y ~ x", "y ~ z"], 3)
    assert first.equals(draw(["y ~ z", "y ~ x"], 3))
    assert not first.equals(draw(["y ~ x"], 4))


def test_zeros_and_rootogram_by_hand():
    data = simulated("poisson").assign(y=lambda d: d.y // 4)
    comparison = compare("y ~ x", data, family=["poisson", "gaussian"], cv=None)
    poisson, gaussian = (comparison[name] for name in comparison.table.index)
    edges = np.arange(data.y.max())[:, None]
    below = {
        poisson.name: stats.poisson.cdf(edges, poisson.fittedvalues),
        gaussian.name: stats.norm.cdf(edges + 0.5, gaussian.fittedvalues, gaussian.dispersion**0.5),
    }
    for name, chances in below.items():
        found, zero = comparison.diagnostics(name), chances[0]
        assert_allclose(found.rootogram.observed, np.bincount(data.y.astype(int)))
        assert_allclose(found.rootogram.expected, np.diff(np.r_[0, chances.sum(axis=1), 150]))
        assert_allclose(found.zeros, [(data.y == 0).sum(), zero.sum(), np.sqrt(zero @ (1 - zero))])


def test_a_rootogram_of_large_counts_and_many_rows(monkeypatch):
    data = simulated("negbin", 2000).assign(y=lambda d: d.y * 1000)

    def rootogram():
        return compare("y ~ x", data, family="negbin", cv=None).diagnostics().rootogram

    exact = rootogram()
    assert 20 < len(exact) <= 40
    assert_allclose(exact[["observed", "expected"]].sum(), 2000)
    monkeypatch.setattr(residuals, "_MOST_DISTRIBUTIONS", 200)
    assert_allclose(rootogram().expected, exact.expected, rtol=1e-3)


def held_out(data, family, weight=1.0, **options):
    """Refit without each fold; return held-out rates, and their percentiles in their own refit."""
    rate, share = np.zeros((2, len(data)))
    weight = np.broadcast_to(weight, len(data))
    for fold in data.fold.unique():
        test = (data.fold == fold).to_numpy()
        fit = compare("y ~ x", data[~test], family=family, cv=None, **options).best
        every = fit.predict(data).to_numpy() / weight
        rate[test] = every[test]
        share[test] = (1 + np.sign(every[test, None] - every)) @ weight / (2 * weight.sum())
    return rate, share


def test_auc_and_brier_equal_scikit_learn():
    data = simulated("binomial", 300).assign(fold=np.arange(300) % 5)
    found = compare("y ~ x", data, family="binomial", cv="fold").diagnostics()
    mu, share = held_out(data, "binomial")
    assert found.auc == pytest.approx(roc_auc_score(data.y, share))
    assert found.brier == pytest.approx(brier_score_loss(data.y, mu))
    assert found.events_per_parameter == data.y.value_counts().min() / 2
    assert found.gini is found.lift is found.zeros is found.rootogram is None


@pytest.mark.parametrize("cv", [2, 10, 60, "loo", RepeatedKFold(n_repeats=2, random_state=0)])
def test_a_constant_scores_as_chance_and_two_levels_as_themselves(cv):
    quine = dataset("MASS", "quine").assign(often=lambda d: d.Days > 10, e=1 + np.arange(146) % 7)
    assert compare("often ~ 1", quine, family="binomial", cv=cv).diagnostics().auc == 0.5
    constant = compare("Days ~ 1", quine, family="poisson", exposure="e", cv=cv).diagnostics()
    assert_allclose([constant.gini, constant.lift, len(constant.calibration)], [0, 1, 1], atol=1e-9)
    weak = compare("Days ~ Eth", quine, family="poisson", cv=cv).diagnostics()
    means = quine.groupby("Eth").Days.mean()
    assert weak.lift == pytest.approx(means["A"] / quine.Days.mean())
    assert_allclose(weak.calibration[["observed", "weight"]], [[means["N"], 77], [means["A"], 69]])


def insured():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.normal(size=400), "e": rng.uniform(0.1, 3, 400)})
    data["y"] = rng.poisson(data.e * np.exp(0.6 * data.x))
    return data.assign(rate=data.y / data.e, fold=np.arange(400) % 5, f=rng.randint(1, 4, 400))


def test_gini_lift_and_calibration_by_hand():
    data = insured()
    found = compare("y ~ x", data, family="poisson", exposure="e", cv="fold").diagnostics()
    y, e = data.y.to_numpy(), data.e.to_numpy()
    rate, rank = held_out(data, "poisson", e, exposure="e")
    assert found.gini == pytest.approx(y @ np.sign(rank[:, None] - rank) @ e / (y.sum() * e.sum()))
    order = np.argsort(-rank)
    share = np.clip((0.1 * e.sum() - e[order].cumsum()) / e[order] + 1, 0, 1)
    assert found.lift == pytest.approx(10 * share @ y[order] / y.sum())
    assert found.lorenz.response_share.iloc[90] == pytest.approx(1 - found.lift / 10)
    table = found.calibration
    assert_allclose(table.weight, e.sum() / 10, atol=e.max())
    assert_allclose(table.weight @ table[["observed", "predicted"]], [y.sum(), rate @ e])
    assert ((table.se * table.weight) ** 2).sum() == pytest.approx(((y - rate * e) ** 2).sum())


def assert_same_summaries(first, second):
    for part in "calibration", "lorenz", "gini", "lift", "zeros", "rootogram", "dispersion":
        values = getattr(first, part), getattr(second, part)
        assert_allclose(*values, 1e-6, 1e-9, equal_nan=False, err_msg=part)


def test_every_way_to_give_an_exposure_agrees():
    data, options = insured(), {"family": "poisson", "cv": "fold"}
    count = compare("y ~ x", data, exposure="e", **options).diagnostics()
    for other in (
        compare("y ~ x + offset(log(e))", data, **options).diagnostics(),
        compare("rate ~ x", data, var_weights="e", **options).diagnostics(),
    ):
        assert_same_summaries(count, other)
        assert_allclose(count.quantile_residuals, other.quantile_residuals, atol=1e-7)


@pytest.mark.parametrize("cv", ["fold", 10, "loo"])
def test_frequencies_equal_repeated_rows(cv):
    data, options = insured()[:120], {"family": "negbin", "cv": cv, "exposure": "e"}
    weighted = compare("y ~ x", data, freq_weights="f", **options).diagnostics()
    repeated = compare("y ~ x", data.loc[data.index.repeat(data.f)], **options).diagnostics()
    assert_same_summaries(weighted, repeated)
    assert_allclose(weighted.cooks_distance.repeat(data.f), repeated.cooks_distance, rtol=1e-6)


def test_trials_equal_single_outcomes():
    data = insured().assign(s=lambda d: np.minimum(d.y, d.f))
    single = data.loc[data.index.repeat(data.f)]
    single = single.assign(b=single.groupby(level=0).cumcount().to_numpy() < single.s.to_numpy())
    first = compare("cbind(s, f - s) ~ x", data, family="binomial", cv="fold").diagnostics()
    second = compare("b ~ x", single, family="binomial", cv="fold").diagnostics()
    for part in "auc", "brier", "calibration", "events_per_parameter":
        assert_allclose(getattr(first, part), getattr(second, part), rtol=1e-6)


def test_parts_that_do_not_apply_are_none():
    found = compare("y ~ 1", insured(), family="quasipoisson", cv=None).diagnostics()
    assert found.quantile_residuals is found.vif is found.calibration is found.gini is None
    assert compare("x ~ e", insured()).diagnostics().gini is None


def test_parts_cannot_be_changed_and_survive_pickling():
    comparison = compare("y ~ x", insured(), family="poisson")
    leverage = comparison.diagnostics().leverage
    leverage.iloc[:] = 0
    assert pickle.loads(pickle.dumps(comparison)).diagnostics().leverage.sum() == pytest.approx(2)


def test_a_penalised_fit_has_the_leverage_of_its_shrunken_hat_matrix():
    comparison = compare(sr.ridge("y ~ x + e", alphas=[2]), insured(), family="poisson")
    found = comparison.diagnostics()
    assert found.leverage.sum() == pytest.approx(comparison.best.df)
    assert comparison.best.df < 2.5
    assert found.vif is None
    assert "poor_calibration" not in {finding.code for finding in comparison.findings}


def test_calibration_errors_sum_the_residuals_by_group():
    rng, group = np.random.RandomState(0), np.arange(1000) // 10
    data = pd.DataFrame({"y": rng.normal(size=100)[group] + rng.normal(size=1000), "id": group})
    comparison = compare("y ~ 1", data, groups="id", cv=10)
    sums = (data["y"] - comparison.cv_predictions()).groupby(group).sum()
    assert_allclose(comparison.diagnostics().calibration["se"], np.linalg.norm(sums) / 1000)


@pytest.mark.parametrize("terms", ["1", "g", "x + g"])
def test_ranking_among_a_sample_of_many_rows_changes_no_auc(terms, monkeypatch):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.normal(size=60_000), "g": rng.choice(list("abc"), 60_000)})
    data["y"] = rng.logistic(size=len(data)) < data["x"] + (data["g"] == "a")

    def auc():
        comparison = sr.compare(f"y ~ {terms}", data, family="binomial", cv=3, bootstrap=0)
        return comparison.diagnostics().auc

    sampled = auc()
    monkeypatch.setattr("selreport.results.diagnostics.ranking._MOST_COMMON", len(data))
    assert sampled == pytest.approx(auc(), abs=1e-5 if "x" in terms else 1e-12)
