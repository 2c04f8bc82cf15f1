"""Smooths and random effects against mgcv, lme4 and rms. See models.R and smooths.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import dataset

import selreport as sr
from selreport.data.columns import read_columns
from selreport.formulas import Coder, parse

R = json.loads(Path(__file__).with_name("smooths.json").read_text())
MODELS = json.loads(Path(__file__).with_name("models.json").read_text())
TESTS = json.loads(Path(__file__).with_name("term_tests.json").read_text())


def design_of(formula, data):
    return Coder(read_columns(data, list(data))).design(parse(formula, list(data)))


def eight(data):
    return data.iloc[np.arange(8) * (len(data) - 1) // 7]


def fit_of(formula, data, family="gaussian"):
    return sr.compare(formula, data, family=family, cv=None, bootstrap=0, rule="aic").best


@pytest.mark.parametrize("case", R["bases"], ids=lambda case: case["term"])
def test_bases_and_penalties_give_the_curves_of_smoothcon(case):
    data = dataset("MASS", "mcycle")
    design = design_of(f"accel ~ {case['term']}", data)
    x, penalty = design.dense(), np.zeros(design.shape[1])
    # The penalty here is that of the variable scaled so that the knots span 1.
    width = 60 if "c(0, 60)" in case["term"] else 45 if "knots" in case["term"] else 55.2
    penalty[design.penalties[0].columns] = 20 / width**3
    beta = np.linalg.solve(x.T @ x + np.diag(penalty), x.T @ data["accel"])
    new = design.encoding.apply(pd.DataFrame({"times": [-5, 2.4, 10, 21.3, 33, 57.6, 70]}))[0]
    assert new.dense() @ beta == pytest.approx(case["curve"], abs=1e-4)
    assert x[:, 1:].sum(axis=0) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("case", R["rcs"], ids=lambda case: case["term"])
def test_rcs_equals_rms(case):
    data = dataset("MASS" if case["data"] in ("mcycle", "quine") else "datasets", case["data"])
    design = design_of(f"one ~ 0 + {case['term']}", data.assign(one=1.0))
    assert design.encoding.apply(eight(data))[0].dense() == pytest.approx(np.array(case["rows"]))


@pytest.mark.parametrize(
    "case", [x for x in MODELS if "spread" in x["expected"]], ids=lambda x: x["name"]
)
def test_df_and_means_equal_gam(case):
    data, want = dataset(*case["data"]), case["expected"]
    fit = fit_of(case["candidate"]["formula"], data, case["candidate"]["family"])
    assert fit.df == pytest.approx(want["df"], abs=1e-3)
    assert fit.term_df.sum() == pytest.approx(fit.df)
    means = fit.predict(eight(data)).to_numpy()
    assert means == pytest.approx(want["predictions"], abs=1e-4 * want["spread"])


@pytest.mark.parametrize("case", R["gam"], ids=lambda case: f"{case['family']} {case['formula']}")
def test_further_terms_and_families_agree_with_gam(case):
    data = dataset(*case["data"]).dropna()
    fit = fit_of(case["formula"], data, case["family"])
    interval, link = fit.predict_interval(eight(data)), fit._estimate.model.family.link.link
    assert fit.df == pytest.approx(case["df"], rel=0.01)
    modes = eight(pd.Series(fit._estimate.predictive.mean[0])).to_numpy()  # which mgcv predicts by
    assert modes == pytest.approx(case["means"], abs=0.01 * case["spread"])
    half = np.abs(link(interval["upper"].to_numpy()) - link(interval["lower"].to_numpy())) / 2
    quantile = (fit.conf_int()[1] - fit.params).iloc[0] / fit.bse.iloc[0]
    # mgcv has another estimate of the dispersion, Fletcher's.
    assert half / quantile == pytest.approx(case["se"], rel=0.02)


@pytest.mark.parametrize("case", R["lmer"], ids=lambda case: case["formula"])
def test_standard_deviations_and_effects_equal_lmer(case):
    fit = fit_of(case["formula"], dataset("lme4", case["data"]))
    effects = fit.random_effects
    assert sorted(effects["sd"].unique()) == pytest.approx(np.ravel(case["sd"]), rel=1e-5, abs=1e-7)
    assert np.sqrt(fit.scale) == pytest.approx(case["sigma"], rel=1e-5)
    assert sorted(effects["effect"]) == pytest.approx(case["effects"], abs=1e-4)
    assert fit.params.to_numpy() == pytest.approx(np.ravel(case["params"]))
    assert fit.bse.to_numpy() == pytest.approx(np.ravel(case["bse"]), rel=1e-5)


@pytest.mark.parametrize("case", R["joint"], ids=lambda case: case["candidate"]["formula"])
def test_several_predictors_agree_with_gam_and_glmmtmb(case):
    data = dataset(*case["data"]).dropna()
    fit = fit_of(sr.Candidate(**case["candidate"]), data)
    means = np.reshape(np.asarray(fit.predict(eight(data))), (8, -1))[:, 0]
    assert means == pytest.approx(case["means"], abs=0.02 * case["spread"])
    if "df" in case:
        assert fit.df == pytest.approx(case["df"], rel=0.03)
        assert fit.term_df.sum() == pytest.approx(fit.df)
    else:
        assert fit.random_effects["sd"].iloc[0] == pytest.approx(case["sd"], rel=0.02)


@pytest.mark.parametrize("case", TESTS, ids=lambda case: case["formula"])
def test_drop1_agrees_with_summary_gam_and_with_ratios_of_reml(case):
    fit = fit_of(case["formula"], dataset(*case["data"]).dropna(), case["family"])
    table = fit.drop1().loc[case["terms"]]
    assert table["pvalue"].to_numpy() == pytest.approx(case["pvalue"], rel=0.01, abs=2e-5)
    # mgcv gives a smooth's statistic for one sign of its cross term, and drop1 the mean of both.
    slack = 1e-4 if "|" in case["formula"] else 0.25
    assert table["statistic"].to_numpy() == pytest.approx(case["statistic"], rel=slack)
