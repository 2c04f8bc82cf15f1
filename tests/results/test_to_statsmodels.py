import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from results.r_cases import CASES, data_of, largest
from support import simulated

import selreport as sr


def fitted(formula, data, **options):
    return sr.compare(formula, data, cv=None, bootstrap=0, **options).best


@pytest.mark.parametrize("name", CASES)
def test_is_a_working_result(name):
    fit, case = largest(name), CASES[name]
    result = fit.to_statsmodels()
    for part in "params", "bse", "pvalues", "fittedvalues":
        assert_allclose(getattr(result, part), getattr(fit, part), rtol=1e-8)
    assert result.deviance == pytest.approx(case["deviance"][-1])
    assert "Intercept" in str(result.summary())
    influence = result.get_influence(observed=False)
    assert_allclose(influence.hat_matrix_diag[:8], case["leverage"], rtol=1e-5)
    assert_allclose(influence.cooks_distance[0][:8], case["cook"], rtol=1e-5)
    assert_allclose(result.predict(data_of(case["set"])), fit.fittedvalues)

    again = fit.to_statsmodels().model.fit(tol=1e-13, scale="X2" if fit.use_t else None)
    for part in "llf", "resid_pearson", "resid_deviance", "null_deviance", "df_resid":
        assert_allclose(getattr(result, part), getattr(again, part), rtol=1e-5, atol=1e-6)
    if not fit.use_t:
        assert result.llf == pytest.approx(fit.llf)


@pytest.mark.parametrize("family", ["poisson", "negbin", "binomial"])
def test_weights_keep_the_likelihood(family):
    data = data_of("insurance").assign(f=np.arange(64) % 3 + 1, rate=lambda d: d.Claims / d.Holders)
    fit = fitted("rate ~ Age", data, family=family, var_weights="Holders", freq_weights="f")
    result = fit.to_statsmodels()
    assert result.llf == pytest.approx(fit.llf)
    assert_allclose(result.bse, result.model.fit(tol=1e-13).bse, rtol=1e-5)


def test_predicts_from_raw_columns_as_a_formula_fit_does():
    data = simulated("poisson").assign(e=np.linspace(1, 2, 150))
    ours = fitted("y ~ x + g", data, family="poisson", exposure="e").to_statsmodels()
    theirs = smf.glm("y ~ x + g", data, family=sm.families.Poisson(), exposure=data.e).fit()
    new = data.iloc[10:20].drop(columns="y")
    expected = theirs.predict(new, exposure=new.e)
    assert_allclose(ours.predict(new), expected)
    assert_allclose(ours.predict(new, exposure=2 * new.e), 2 * expected)
    assert_allclose(ours.predict(new, which="linear"), np.log(expected))
    assert_allclose(ours.predict(ours.model.exog[10:20], exposure=new.e.to_numpy()), expected)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(new), expected)
    assert_allclose(
        ours.get_prediction(new).summary_frame(),
        theirs.get_prediction(new, exposure=new.e.to_numpy()).summary_frame(),
        rtol=1e-6,
    )
    gappy = ours.predict(new.assign(x=new.x.mask(new.index == 12)))
    assert list(gappy.index[gappy.isna()]) == [12]


def test_raw_columns_named_as_the_design_keep_their_exposure():
    data = simulated("poisson").assign(e=np.linspace(1, 2, 150))
    fit = fitted("y ~ 0 + e", data, family="poisson", exposure="e")
    assert_allclose(fit.to_statsmodels().predict(data[["e"]]), fit.fittedvalues)


def test_lognormal_is_least_squares_on_the_log_without_aliased_columns():
    data = simulated("gamma")
    ours = fitted("y ~ x + I(2 * x)", data, family="lognormal").to_statsmodels()
    theirs = smf.ols("np.log(y) ~ x", data).fit()
    assert_allclose(ours.conf_int(), theirs.conf_int())
    assert_allclose(ours.predict(data), theirs.predict(data))


def test_any_table_or_series_is_read_as_raw_columns():
    data = simulated("gaussian")
    fit, new = fitted("y ~ x", data), data[["x", "z"]][:2]
    result, expected = fit.to_statsmodels(), fit.predict(new)
    polars = pl.from_pandas(new)
    for table in polars, polars.to_arrow(), polars["x"], new.x, new.to_records(), dict(new):
        assert_allclose(result.predict(table), expected)
        assert_allclose(result.get_prediction(table).predicted_mean, expected)
        assert_allclose(result.get_distribution(table).mean(), expected)
    assert_allclose(result.predict(new.iloc[1]), expected.iloc[1])
    assert_allclose(result.predict(pd.Series({"Intercept": 1, "x": 2})), fit.params @ [1, 2])


@pytest.mark.parametrize("family", ["poisson", "lognormal"])
@pytest.mark.parametrize(
    "given", [{}, {"exposure": 1}, {"offset": 0}, {"offset": 1, "exposure": 2}]
)
def test_an_offset_or_exposure_replaces_the_fits_own(family, given):
    data = simulated("poisson").assign(e=np.linspace(1, 2, 150), y=lambda d: d.y + 1)
    fit = fitted("y ~ g + offset(x / 5)", data, family=family, exposure="e", offset="z")
    result = fit.to_statsmodels()
    eta = result.model.exog @ fit.params + data.x / 5
    eta += given.get("offset", data.z) + np.log(given.get("exposure", data.e))
    expected = np.exp(eta) if family == "poisson" else eta
    for exog in None, data:
        assert_allclose(result.predict(exog, **given), expected)
        assert_allclose(result.get_prediction(exog, **given).predicted_mean, expected)
        assert_allclose(result.get_distribution(exog, **given).mean(), expected)
