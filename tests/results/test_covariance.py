import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from results.r_cases import CASES, data_of, largest, r_order
from scipy import stats
from support import simulated

import selreport as sr

KINDS = ["nonrobust", "HC0", "HC1", "HC3", "cluster", "CR2"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CASES)
def test_covariance_equals_r(name, kind):
    order, expected = r_order(name), np.array(CASES[name][kind])
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    found = largest(name, "cluster").cov_params(kind).loc[order, order]
    assert_allclose(found / scale, expected / scale, atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_coefficient_table_equals_r(name):
    fit, order = largest(name), r_order(name)
    found = np.column_stack([x[order] for x in (fit.params, fit.bse, fit.tvalues, fit.pvalues)])
    assert_allclose(found, CASES[name]["table"], rtol=1e-5, atol=1e-100)


def test_intervals_use_t_where_the_dispersion_is_estimated():
    for name, quantile in ("gamma", stats.t.ppf(0.95, 184)), ("logit", stats.norm.ppf(0.95)):
        fit, order = largest(name), r_order(name)
        beta = np.array(CASES[name]["table"])[:, 0]
        for kind in "nonrobust", "HC3":
            half = quantile * np.sqrt(np.diag(CASES[name][kind]))
            expected = np.column_stack([beta, beta - half, beta + half])
            assert_allclose(fit.conf_int(0.1, kind).loc[order], expected[:, 1:], rtol=1e-5)
            assert_allclose(fit.exp_params(0.1, kind).loc[order], np.exp(expected), rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_frequencies_equal_repeated_rows(kind):
    data = data_of("birthwt").assign(f=np.arange(189) % 3 + 1)
    options = {"family": "gamma", "groups": "cluster", "cv": None, "bootstrap": 0}
    weighted = sr.compare("bwt ~ lwt + smoke", data, freq_weights="f", **options).best
    repeated = sr.compare("bwt ~ lwt + smoke", data.loc[data.index.repeat(data.f)], **options).best
    assert_allclose(weighted.cov_params(kind), repeated.cov_params(kind), rtol=1e-7)


def test_an_aliased_column_changes_no_other_entry():
    data = data_of("birthwt")
    comparison = sr.compare(["bwt ~ lwt", "bwt ~ lwt + I(2 * lwt)"], data, cv=None, bootstrap=0)
    plain, aliased = (comparison[name].cov_params("HC1") for name in comparison.table.index)
    assert_allclose(aliased.iloc[:2, :2], plain)
    assert aliased.iloc[2].isna().all()


def test_a_row_that_fixes_a_parameter_leaves_hc3_empty_for_that_parameter_alone():
    data = data_of("birthwt").assign(first=lambda d: 1.0 * (d.index == 0))
    fit = sr.compare("bwt ~ lwt + first", data, cv=None, bootstrap=0).best
    without = sr.compare("bwt ~ lwt", data[1:], cv=None, bootstrap=0).best
    assert_allclose(fit.cov_params("HC3").iloc[:2, :2], without.cov_params("HC3"), rtol=1e-7)
    assert fit.cov_params("HC3")["first"].isna().all()


def test_refusals():
    fit = sr.compare("bwt ~ lwt", data_of("birthwt"), cv=None, bootstrap=0).best
    with pytest.raises(sr.SelreportError, match="groups="):
        fit.cov_params("cluster")
    with pytest.raises(sr.SelreportError, match="HC0, HC1, HC3"):
        fit.cov_params("HC9")
    with pytest.raises(sr.SelreportError, match="log or logit"):
        fit.exp_params()


@pytest.mark.parametrize(("family", "use_t"), [("poisson", False), ("gamma", True)])
def test_a_smooth_uses_t_only_where_the_dispersion_is_estimated(family, use_t):
    fit = sr.compare("y ~ s(x)", simulated(family, 100), family=family, cv=None, bootstrap=0).best
    assert fit.use_t == use_t == np.isfinite(fit.wald_df()).all()


@pytest.mark.parametrize("alpha", ["HC3", None, [0.05, 0.1], 95])
def test_an_alpha_that_is_no_probability_is_refused(alpha, tmp_path):
    data = data_of("birthwt")
    fit = sr.compare("bwt ~ lwt", data, cv=None, bootstrap=0).best
    fit.save(tmp_path / "model.json")
    for call in (
        lambda: fit.conf_int(alpha),
        lambda: fit.effects("lwt", alpha=alpha),
        lambda: fit.predict_interval(data, alpha),
        lambda: sr.load(tmp_path / "model.json").predict_interval(data, alpha),
    ):
        with pytest.raises(sr.ArgumentError, match="alpha="):
            call()


@pytest.mark.parametrize("term", ["x", "s(x, k=4)"])
@pytest.mark.parametrize("family", ["binomial(log)", "poisson(identity)"])
def test_rows_that_bind_on_an_edge_do_not_make_a_useless_term_significant(family, term):
    pvalues = []
    for seed in range(30):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame({"x": rng.rand(150), "t": rng.rand(150)})
        risk = np.exp(-2 * data["x"])
        data["y"] = 1 * (rng.rand(150) < risk) if "log" in family else rng.poisson(3 * data["x"])
        comparison = sr.compare(f"y ~ {term} + t", data, family=family, cv=None, bootstrap=0)
        if "boundary" in {finding.code for finding in comparison.findings}:
            pvalues.append(comparison.best.pvalues["t"])
    assert len(pvalues) > 15 and np.mean(np.array(pvalues) < 0.05) < 0.15
    if term == "x":
        np.testing.assert_allclose(comparison.average().bse, comparison.best.bse)


def test_a_level_without_events_leaves_the_errors_on_an_edge_as_they_are():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.rand(400), "t": rng.rand(400), "none": np.arange(400) < 15})
    data["y"] = 1 * (rng.logistic(size=400) < 6 * data["x"] - 2) * ~data["none"]
    both, one = (
        sr.compare(formula, rows, family="binomial(log)", cv=None, bootstrap=0)
        for formula, rows in (("y ~ x + t + none", data), ("y ~ x + t", data[15:]))
    )
    assert {"boundary", "separation"} <= {finding.code for finding in both.findings}
    np.testing.assert_allclose(both.best.bse[["x", "t"]], one.best.bse[["x", "t"]], rtol=1e-4)


def test_a_level_of_only_events_has_about_its_exact_interval():
    data = pd.DataFrame({"all": [False, True], "events": [20, 10], "others": [980, 0]})
    options = {"family": "binomial(log)", "cv": None, "bootstrap": 0}
    single = pd.DataFrame({"all": np.arange(1010) >= 1000, "y": np.arange(1010) >= 980})
    for formula, rows in ("cbind(events, others) ~ all", data), ("y ~ all", single):
        fit = sr.compare(formula, rows, **options).best
        # Ten events in ten are exp(-1.92) times as likely at the likelihood's lower limit.
        assert fit.predict_interval(data)["lower"][1] == pytest.approx(np.exp(-0.192), abs=0.005)
        assert fit.pvalues.iloc[1] < 1e-10
