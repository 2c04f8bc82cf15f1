"""Fitted statsmodels results as candidates."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from support import FAMILIES, codes, simulated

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


def without_data(result):
    result.remove_data()
    return result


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
        (lambda d: smf.ols("y ~ x + z", d).fit_regularized(alpha=1.0, refit=True), "sr.lasso"),
        (lambda d: smf.ols("y ~ x", d), "result of its fit"),
        (lambda d: LinearRegression(), "estimator"),
        (lambda d: [RandomForestRegressor()], "estimator"),
        (lambda d: without_data(MODELS["wls"](d)), "remove_data"),
        (lambda d: without_data(MODELS["exposure"](d)), "remove_data"),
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


class Log(sm.families.links.Sqrt):
    """A link of the user's own, under a known name."""


def binomial(formula, data, link="Logit", **columns):
    return glm(formula, data, sm.families.Binomial(getattr(sm.families.links, link)()), **columns)


def worded(data):
    return data.assign(b=np.where(data["b"], "yes", "no"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda d: smf.ols("y ~ I((x > 0) + (z > 0))", d).fit(), "adds True and False"),
        (lambda d: smf.ols("y ~ x + I(k ^ 2)", d).fit(), "exclusive or"),
        (lambda d: smf.ols("y ~ x", d[d["z"].to_numpy() > 0]).fit(), "subset="),
        (lambda d: smf.ols("y ~ x", d.assign(x=2 * d["x"])).fit(), "other data"),
        (lambda d: glm("k ~ x", d, sm.families.Poisson(Log(), check_link=False)), "its link"),
        (lambda d: binomial("b ~ x", d, "CLogLog"), "first label"),
        (lambda d: binomial("b ~ g", d, "CLogLog"), "first label"),
        (lambda d: binomial("b ~ x", d, offset=d["z"]), "first label"),
        (lambda d: smf.glm("k ~ x", d, family=POISSON).fit(maxiter=1), "not converged"),
    ],
)
def test_a_result_that_is_not_its_refit_is_refused(data, make, cause):
    with pytest.raises(sr.ArgumentError, match=cause):
        refit(make(worded(data)), worded(data))


@pytest.mark.parametrize("data", ["clean"], indirect=True)
def test_a_subset_is_kept_on_its_own_rows_in_any_frame_and_order(data):
    result = smf.ols("y ~ x + g", data, subset=data["z"] > 0).fit()
    with pytest.raises(sr.ArgumentError, match=f"not fitted to {(data['z'] <= 0).sum()} of the 60"):
        refit(result, data)
    own = data[data["z"] > 0]
    for frame in own[::-1].reset_index(), pl.from_pandas(own), own.astype({"g": "category"}):
        np.testing.assert_allclose(refit(result, frame).best.params, result.params)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda d: smf.ols("y ~ x", d, offset=d["t"]).fit(),
        lambda d: smf.ols("y ~ x", d, freq_weights=d["copies"], var_weights=d["w"]).fit(),
        lambda d: smf.logit("b ~ x", d, exposure=d["t"]).fit(disp=0),
        lambda d: glm("k ~ x", d, POISSON, weights=d["w"]),
        lambda d: glm("k ~ x", d, POISSON, freq_weights=d["k"]),
        lambda d: smf.ols("y ~ center(z) + x", d).fit(),
        lambda d: smf.ols("y ~ x + z + I(x + z)", d).fit(),
        lambda d: smf.ols("I(2 * z + 1) ~ same", d).fit(),
        lambda d: smf.logit("I(1 * (z > 0)) ~ same", d).fit(
            disp=0, method="bfgs", gtol=1e-9, maxiter=999
        ),
        lambda d: smf.ols("y ~ x", d.to_dict("list")).fit(),
    ],
)
def test_a_kept_result_has_its_own_fitted_values(data, make):
    data["same"] = data["z"]
    result = make(data)
    fit = refit(result, data).best
    kept = getattr(result.model, "freq_weights", 1) * np.ones(len(result.model.endog)) > 0
    np.testing.assert_allclose(fit.fittedvalues, result.predict()[kept], atol=1e-4)


@pytest.mark.parametrize("left", ["b", "I(y > 4)", "I(y + z > 4)"])
def test_the_event_of_labels_or_a_comparison_is_the_later_level(data, left):
    result = binomial(f"{left} ~ x", worded(data))
    np.testing.assert_allclose(refit(result, worded(data)).best.params, -result.params, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", FAMILIES)
def test_no_family_is_refused_at_statsmodels_own_tolerance(family):
    for seed in range(3):
        data = simulated(family, 40, seed)
        ours = refit("y ~ x + g", data, family=family).best
        result = smf.glm("y ~ x + g", data, family=ours.to_statsmodels().family).fit()
        np.testing.assert_allclose(refit(result, data).best.params, ours.params, equal_nan=False)


@pytest.mark.parametrize("data", ["clean"], indirect=True)
def test_a_spline_is_kept_unless_dropped_rows_moved_its_knots(data):
    data.loc[data["x"].nlargest(5).index, "y"] = np.nan
    with pytest.raises(sr.ArgumentError, match="knots"):
        refit(smf.ols("y ~ bs(x, df=5)", data).fit(), data)
    for formula, frame in ("y ~ bs(x, df=5)", data.dropna()), ("y ~ bs(x, knots=[0])", data):
        result = smf.ols(formula, frame).fit()
        np.testing.assert_allclose(refit(result, data).best.fittedvalues, result.fittedvalues)


def test_a_namespace_must_hold_the_function_that_was_fitted(data):
    def bend(x):
        return x**2

    result = smf.ols("y ~ x + bend(z)", data).fit()
    fit = refit(result, data, namespace={"bend": bend}).best
    np.testing.assert_allclose(fit.params, result.params)
    with pytest.raises(sr.ArgumentError, match="a function in its formula"):
        refit(result, data, namespace={"bend": np.abs})


@pytest.mark.parametrize("data", ["clean"], indirect=True)
def test_weights_that_no_longer_line_up_with_the_rows_are_refused(data):
    result = smf.wls("y ~ x", data, weights=1 / data["w"]).fit()
    np.testing.assert_allclose(refit(result, data[::-1]).best.params, result.params)
    with pytest.raises(sr.ArgumentError, match="not fitted to 60"):
        refit(result, data[::-1].reset_index())


def test_a_pearson_scale_makes_a_quasi_family(data):
    model = smf.glm("k ~ x", data, family=POISSON)
    fit = sr.compare(result := model.fit(scale="X2"), data, cv=None, bootstrap=0).best
    assert str(fit.family) == "quasipoisson(log)"
    np.testing.assert_allclose(fit.bse, result.bse, rtol=1e-5)
    with pytest.raises(sr.SelreportError, match="has a scale of 2"):
        sr.compare(model.fit(scale=2.0), data)
    with pytest.raises(sr.SelreportError, match="has a scale of 4"):
        sr.compare(smf.glm("y ~ x", data).fit(scale=4.0), data)


@pytest.mark.parametrize("make", [smf.ols, smf.poisson])
@pytest.mark.parametrize("kind", ["cluster", "HAC"])
def test_a_result_that_allows_for_dependence_needs_groups(make, kind):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"k": rng.poisson(3, 60), "x": rng.randn(60), "site": np.arange(60) // 5})
    keywords = {"groups": data["site"]} if kind == "cluster" else {"maxlags": 2}
    result = make("k ~ x", data).fit(cov_type=kind, cov_kwds=keywords)
    with pytest.raises(sr.ArgumentError, match="groups="):
        refit(result, data)
    assert refit(result, data, groups="site").best.cov_type == "CR2"
