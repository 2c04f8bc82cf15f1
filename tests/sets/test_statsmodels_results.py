"""Fitted statsmodels results as candidates."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import codes

import selreport as sr

POISSON = sm.families.Poisson()


@pytest.fixture(params=["clean", "labelled", "repeated labels"])
def data(request):
    rng, n = np.random.RandomState(0), 60
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n)})
    frame["g"], frame["t"] = rng.choice(list("abc"), n), rng.uniform(1, 4, n)
    frame["w"], frame["copies"] = rng.uniform(0.5, 2, n), rng.randint(1, 4, n)
    frame["k"] = rng.poisson(frame["t"] * np.exp(0.5 * frame["x"]))
    frame["y"], frame["b"] = rng.gamma(4, np.exp(frame["x"] / 3)), rng.randint(2, size=n)
    if request.param != "clean":
        frame.loc[[3, 17], "x"] = np.nan
    if request.param == "labelled":
        frame.index = [f"row {i}" for i in rng.permutation(n)]
    if request.param == "repeated labels":
        frame.index = np.arange(n) // 2
    return frame


def glm(formula, data, family, **columns):
    """statsmodels drops missing rows from weights and offsets only if they are arrays of rows."""
    return smf.glm(formula, data, family=family, **columns).fit(tol=1e-13)


MODELS = {
    "ols": lambda d: smf.ols("y ~ x + C(g)", d).fit(),
    "wls": lambda d: smf.wls("y ~ x + g", d, weights=d["w"]).fit(),
    "logit": lambda d: smf.logit("b ~ x", d).fit(disp=0),
    "probit": lambda d: smf.probit("b ~ x", d).fit(disp=0),
    "poisson": lambda d: smf.poisson("k ~ x", d, exposure=d["t"]).fit(disp=0),
    "exposure": lambda d: glm("k ~ x + g", d, POISSON, exposure=d["t"]),
    "offset": lambda d: glm("k ~ x", d, POISSON, offset=np.log(d["t"])),
    "array offset": lambda d: glm("k ~ x", d, POISSON, offset=np.log(d["t"].to_numpy())),
    "var_weights": lambda d: glm(
        "y ~ x", d, sm.families.Gamma(sm.families.links.Log()), var_weights=d["w"]
    ),
    "freq_weights": lambda d: glm("k ~ x", d, POISSON, freq_weights=d["copies"]),
    "alpha": lambda d: glm("k ~ x", d, sm.families.NegativeBinomial(alpha=0.4)),
    "power": lambda d: glm("k ~ x", d, sm.families.Tweedie(var_power=1.4)),
    "link": lambda d: glm("b ~ x", d, sm.families.Binomial(sm.families.links.CLogLog())),
    "trials": lambda d: glm("k + copies ~ x", d, sm.families.Binomial()),
}


def refit(candidates, data, **options):
    return sr.compare(candidates, data, cv=None, bootstrap=0, **options)


@pytest.mark.parametrize("kind", MODELS)
def test_a_result_is_refitted_as_it_was_specified(data, kind):
    result = MODELS[kind](data)
    fit = refit(result, data, family="inverse_gaussian").best
    pd.testing.assert_series_equal(fit.params, result.params, check_names=False, atol=1e-6)
    if kind != "probit":  # whose errors use the observed information
        np.testing.assert_allclose(fit.bse, result.bse, rtol=1e-5)


@pytest.mark.parametrize("kind", ["exposure", "offset", "array offset", "var_weights"])
def test_results_are_refitted_on_the_common_rows(data, kind):
    data.iloc[[5, 6, 40], data.columns.get_loc("z")] = np.nan
    result = MODELS[kind](data)
    other = smf.ols(f"{result.model.endog_names} ~ z", data).fit()
    comparison = refit({"first": result, "second": other}, data, loss="mse")
    common = data.dropna()
    assert comparison.table["n"].tolist() == [len(common)] * 2
    assert "rows_dropped" in codes(comparison)
    np.testing.assert_allclose(comparison["first"].params, MODELS[kind](common).params, atol=1e-6)


def test_predictions_read_the_exposure_from_its_column(data):
    result, new = MODELS["exposure"](data), data.dropna().head(5).assign(t=10.0)
    expected = result.predict(new, exposure=new["t"])
    np.testing.assert_allclose(refit(result, data).best.predict(new), expected, rtol=1e-6)


def test_results_with_the_same_frequency_weights_compare(data):
    results = [glm(f, data, POISSON, freq_weights=data["copies"]) for f in ("k ~ x", "k ~ z")]
    assert set(refit(results, data).table["n"]) == {data.dropna()["copies"].sum()}
    with pytest.raises(sr.ArgumentError, match="freq_weights"):
        refit([results[0], "k ~ z"], data)


@pytest.mark.parametrize("data", ["clean"], indirect=True)
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: sm.OLS(d["y"], d[["x"]]).fit(), "not fitted from a formula"),
        (lambda d: smf.rlm("y ~ x", d).fit(), "RLM is not a GLM"),
        (lambda d: smf.ols("y ~ x", d).fit_regularized(alpha=0.1), "sr.lasso"),
        (lambda d: smf.logit("b ~ x", d).fit_regularized(alpha=1, disp=0), "sr.lasso"),
        (lambda d: smf.glm("k ~ x + z", d, family=POISSON).fit_constrained("x = z"), "constraint"),
        (lambda d: d, "second argument"),
        (lambda d: 3, "can't be of type int"),
    ],
)
def test_what_cannot_be_refitted(data, make, message):
    with pytest.raises(sr.ArgumentError, match=message):
        refit(make(data), data)


@pytest.mark.parametrize("data", ["clean"], indirect=True)
def test_names(data):
    candidates = {"one": "y ~ x", "many": ["y ~ z", {"own": "y ~ g"}], "set": sr.nested("y ~ t")}
    names = ["one", "many: y ~ z", "many: own", "set: y ~ 1", "set: y ~ t"]
    assert refit(candidates, data).table.index.tolist() == names
