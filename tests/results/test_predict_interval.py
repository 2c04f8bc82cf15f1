import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from joint_data import joint_data
from numpy.testing import assert_allclose
from results.r_cases import CASES, data_of, largest
from scipy import stats
from support import simulated, small

import selreport as sr


def best(candidate, data, **options):
    return sr.compare(candidate, data, cv=None, bootstrap=0, **options).best


@pytest.mark.parametrize("name", CASES)
def test_equals_r(name):
    fit, case = largest(name), CASES[name]
    quantile = stats.t.ppf(0.95, fit.df_resid) if case["test"] == "F" else stats.norm.ppf(0.95)
    eta = np.array(case["eta"])[:, None] + quantile * np.outer(case["eta_se"], [0, -1, 1])
    expected = fit._estimate.model.family.link.inverse(eta)
    assert_allclose(fit.predict_interval(alpha=0.1)[:8], expected, rtol=1e-6)
    assert_allclose(fit.predict_interval(data_of(case["set"])[:8], 0.1), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["nonrobust", "HC0"])
def test_equals_statsmodels_with_an_exposure(kind):
    data = small()
    theirs = smf.glm("k ~ x", data, family=sm.families.Poisson(), exposure=data.e)
    theirs = theirs.fit(cov_type=kind, tol=1e-13)
    fit = best("k ~ x", data, family="poisson", exposure="e")
    for given, exposure in (None, data.e.to_numpy()), (1, np.ones(8)):
        expected = theirs.get_prediction(data, exposure=exposure).summary_frame()
        found = fit.predict_interval(data, kind=kind, exposure=given)
        assert list(found) == ["mean", "lower", "upper"]
        assert_allclose(found, expected.drop(columns="mean_se"), rtol=1e-6)


def test_the_coding_changes_nothing():
    data = simulated("gamma").assign(year=lambda d: 2000 + 10 * d.x)
    expected = best("y ~ poly(x, 3)", data).predict_interval(data)
    for formula in "y ~ year + I(year^2) + I(year^3)", "y ~ poly(x, 3) + I(2 * x)":
        assert_allclose(best(formula, data).predict_interval(data), expected, rtol=1e-6)


def test_a_large_factor_has_the_intervals_of_its_cell_means():
    data = simulated("gaussian", n=600).assign(cell=np.arange(600) % 150)
    means = data.groupby("cell").y.transform("mean")
    half = stats.t.ppf(0.975, 450) * np.sqrt(((data.y - means) ** 2).sum() / 450 / 4)
    found = best("y ~ factor(cell)", data).predict_interval(data)
    assert_allclose(found, np.add.outer(means.to_numpy(), [0, -half, half]))


def test_a_missing_value_keeps_its_row():
    new = pd.DataFrame({"x": [1, np.nan]}, ["first", "second"])
    found = best("y ~ x", small()).predict_interval(new)
    assert found.isna().sum(axis=1).to_dict() == {"first": 0, "second": 3}


def test_an_inverse_link_stops_at_its_pole():
    found = best("y ~ x", small(), family="gamma(inverse)").predict_interval()
    assert ((found.lower > 0) & (found.lower < found["mean"]) & (found["mean"] < found.upper)).all()
    assert np.isinf(found.upper).any()


@pytest.mark.parametrize("kind", ["nonrobust", "HC0"])
def test_only_rows_with_a_diverging_coefficient_lose_their_ends(kind):
    data = small()
    found = best("b ~ g", data, family="binomial").predict_interval(kind=kind)
    assert found.iloc[7].isna().tolist() == [False, True, True]
    expected = best("b ~ g", data[:7], family="binomial").predict_interval(kind=kind)
    assert_allclose(found[:7], expected, rtol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "hurdle_poisson", "zi_poisson"])
@pytest.mark.parametrize("groups", [None, "site"])
def test_a_reference_level_without_events_leaves_the_others_their_ends(family, groups, tmp_path):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.randn(200), "g": rng.choice([*"abc"], 200)})
    data["site"] = rng.randint(20, size=200)
    data["y"] = rng.poisson(np.exp(1 + 0.3 * data.x)) * (rng.rand(200) < 0.7) * (data.g != "a")
    new = pd.DataFrame({"x": 0.5, "g": [*"abc"]})
    fit = best("y ~ x + g", data, family=family, groups=groups)
    without = best("y ~ x + g", data[data.g != "a"], family=family, groups=groups)
    fit.save(tmp_path / "model.json")
    for model in fit, sr.load(tmp_path / "model.json"):
        found = model.predict_interval(new)
        assert found.iloc[0].isna().tolist() == [False, True, True]
        assert_allclose(found[1:], without.predict_interval(new[1:]), rtol=1e-4)


def test_refusals():
    data = small()
    with pytest.raises(sr.SelreportError, match="penalised"):
        best(sr.ridge("y ~ x", alphas=1), data).predict_interval()
    for candidates, family in (["log(y) ~ x", "y ~ x"], "gaussian"), ("y ~ x", "lognormal"):
        with pytest.raises(sr.SelreportError, match="back-transformed"):
            best(candidates, data, family=family).predict_interval()
    with pytest.raises(sr.SelreportError, match="95% interval"):
        best("y ~ x", data).predict_interval(alpha=95)
    with pytest.raises(sr.SelreportError, match="give the data too"):
        best("k ~ x", data, family="poisson", exposure="e").predict_interval(exposure=1)


@pytest.mark.parametrize("exposure", ["e", np.arange(1, 9)])
def test_a_missing_exposure_suggests_rates(exposure):
    fit = best("k ~ x", small(), family="poisson", exposure=exposure)
    for predict in fit.predict, fit.predict_interval:
        with pytest.raises(sr.SelreportError, match="exposure=1 for rates"):
            predict(small()[["x"]])


@pytest.mark.parametrize("family", ["poisson", "zi_poisson", "negbin1", "hurdle_gamma"])
def test_no_exposure_gives_a_certain_zero(family):
    data = joint_data("zi_negbin").assign(e=1.0)
    fit = best("y ~ x", data, family=family, exposure="e")
    assert fit.predict_interval(data.head(1).assign(e=0.0)).to_numpy().tolist() == [[0, 0, 0]]


@pytest.mark.parametrize("family", ["hurdle_poisson", "hurdle_negbin"])
def test_a_hurdle_predicts_one_event_past_it_at_a_tiny_exposure_and_none_at_none(family):
    data = joint_data(family).assign(e=1.0)
    fit, new = best("y ~ x", data, family=family, exposure="e"), data.head(3).assign(e=0.0)
    assert not fit.predict_interval(new).to_numpy().any()
    found = fit.predict_interval(new.assign(e=1e-12))
    assert_allclose(found["mean"], 1 - fit.predict(new, part="zero"))
    assert (found["lower"] < found["upper"]).all()
