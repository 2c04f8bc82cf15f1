"""Harrell's table, against rms::validate (see rms_validate.R) and a plain loop."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from support import dataset, simulated

import selreport as sr
from selreport.assessment.metrics import auc

TERMS = "age + lwt + smoke + ht + ui"


def test_auc_counts_weights_ties_and_proportions():
    rng = np.random.RandomState(0)
    mu, trials = rng.randint(0, 6, 50) / 6, rng.randint(1, 5, 50)
    events = rng.binomial(trials, 0.2 + mu / 2)
    expected = roc_auc_score(
        np.repeat([1, 0], 50), np.r_[mu, mu], sample_weight=np.r_[events, trials - events]
    )
    assert auc(events / trials, mu, trials) == pytest.approx(expected)
    assert np.isnan(auc(np.ones(50), mu))


# The tolerances are three standard errors of a mean of 1,000 resamples.
def test_a_logistic_model_agrees_with_rms():
    data = dataset("MASS", "birthwt")
    metrics = sr.compare(f"low ~ {TERMS}", data, family="binomial").validate(1000).metrics
    assert list(metrics.index) == ["deviance", "auc", "brier", "calibration_slope"]
    np.testing.assert_allclose(metrics.apparent[1:], [0.5 + 0.4357236 / 2, 0.19058192, 1], 1e-6)
    assert metrics.optimism["auc"] == pytest.approx(0.062487645 / 2, abs=0.004)
    assert metrics.optimism["brier"] == pytest.approx(-0.013782178, abs=0.0015)
    assert metrics.optimism["calibration_slope"] == pytest.approx(0.183194893, abs=0.02)


def test_least_squares_agrees_with_rms():
    metrics = sr.compare(f"bwt ~ {TERMS}", dataset("MASS", "birthwt")).validate(1000).metrics
    np.testing.assert_allclose(metrics.apparent, [436508.88, 436508.88**0.5, 0.1747478], 1e-6)
    assert metrics.optimism["deviance"] == pytest.approx(-33324.819, abs=4000)
    assert metrics.optimism["r2"] == pytest.approx(0.057057586, abs=0.005)


def measures(y, mu):
    slope = sm.Logit(y, sm.add_constant(np.log(mu / (1 - mu)))).fit(disp=0).params.iloc[1]
    return np.array([2 * log_loss(y, mu), roc_auc_score(y, mu), brier_score_loss(y, mu), slope])


@pytest.mark.parametrize("options", [{"rule": "aic"}, {"cv": "fold", "rule": "cv_min"}])
def test_the_choice_is_repeated_in_each_resample(options):
    data = dataset("MASS", "birthwt").assign(fold=np.arange(189) % 4)
    candidates = sr.subsets("low ~ lwt + age + smoke + ht", keep=["lwt"])
    options = {"family": "binomial", "bootstrap": 12} | options
    comparison = sr.compare(candidates, data, **options)
    differences, winners = [], []
    for counts in comparison.results.plan.resamples.block(0, 12).train:
        rows = data.loc[data.index.repeat(counts)]
        best = sr.compare(candidates, rows, **options).best
        own, original = (measures(each.low, best.predict(each)) for each in (rows, data))
        differences.append(own - original)
        winners.append(best.name)
    validation, winners = comparison.validate(12), pd.Series(winners)
    apparent, optimism = measures(data.low, comparison.best.predict()), np.mean(differences, axis=0)
    expected = np.c_[apparent, optimism, apparent - optimism]
    np.testing.assert_allclose(validation.metrics, expected, atol=1e-6)
    assert winners.nunique() > 1
    for name, share in validation.bootstrap_frequencies.items():
        assert share == pytest.approx((winners == name).mean())
    for term, share in validation.term_frequencies.items():
        assert share == pytest.approx(winners.str.contains(term).mean())


def test_copies_of_a_row_share_an_inner_fold():
    """Were they split, a model that memorises rows would win most resamples."""
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(100, 26)).add_prefix("x")
    comparison = sr.compare(["x0 ~ 1", "x0 ~ ."], data, rule="cv_min", bootstrap=0)
    assert comparison.validate(40).bootstrap_frequencies["x0 ~ ."] < 0.1


def test_a_constant_prediction_has_no_discrimination():
    data = simulated("binomial", 400)
    comparison = sr.compare(sr.subsets("y ~ z"), data, family="binomial", loss="brier", rule="bic")
    metrics = comparison.validate(5).metrics
    assert list(metrics.index) == ["brier", "auc", "calibration_slope"]
    assert metrics.apparent["auc"] == 0.5
    assert np.isnan(metrics.apparent["calibration_slope"])


def test_a_penalised_fit_that_separates_its_rows_has_no_calibration_slope():
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(30, 200)).add_prefix("x").assign(y=np.arange(30) % 2)
    comparison = sr.compare(sr.ridge("y ~ .", 1), data, family="binomial", cv=None, bootstrap=0)
    metrics = comparison.validate(3).metrics
    assert metrics.apparent["auc"] == 1
    assert metrics.loc["calibration_slope"].isna().all()


@pytest.mark.parametrize("given", [{"exposure": "years"}, {"offset": "log_years"}, {}])
def test_a_binary_response_is_a_rate_where_it_has_an_exposure(given):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.randn(200), "years": rng.uniform(0.1, 1, 200)})
    data = data.assign(y=rng.binomial(1, 0.4 * data.years), log_years=np.log(data.years))
    comparison = sr.compare("y ~ x", data, family="poisson", cv=None, bootstrap=0, **given)
    apparent = comparison.validate(3).metrics.apparent
    mu = comparison.best.fittedvalues
    assert ("auc" in apparent) == (not given) == comparison.diagnostics().is_binomial
    if given:
        assert apparent["rmse"] == pytest.approx(np.sqrt(np.mean((data.y - mu) ** 2)))
    else:
        assert apparent["auc"] == pytest.approx(roc_auc_score(data.y, mu))
