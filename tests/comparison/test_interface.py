"""What `compare` accepts and returns."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import assert_same_numbers, simulated, small

import selreport as sr


@pytest.mark.parametrize(
    ("coded", "event", "sign"),
    [
        (lambda b: b, "1", 1),
        (lambda b: b == 1, "True", 1),
        (lambda b: b.map({0: "no", 1: "yes"}), "yes", 1),
        (lambda b: pd.Categorical(b.map({0: "no", 1: "yes"}), ["yes", "no"]), "no", -1),
    ],
)
def test_the_later_level_of_a_binary_response_is_the_event(coded, event, sign):
    fit = sr.compare(
        "b ~ x", small().assign(b=lambda d: coded(d["b"])), family="binomial", cv=4
    ).best
    assert fit.event == event
    assert (fit.params["x"], fit.aic) == pytest.approx((sign * 0.594, 12.450), abs=5e-4)


def test_offset_and_exposure_agree_and_reach_predict():
    data = small().assign(log_e=lambda d: np.log(d["e"]))
    in_formula, *others = (
        sr.compare(formula, data, family="poisson", cv=4, **options)
        for formula, options in [
            ("k ~ x + offset(log(e))", {}),
            ("k ~ x", {"exposure": "e"}),
            ("k ~ x", {"offset": "log_e"}),
        ]
    )
    intercept, slope = in_formula.best.params
    assert slope == pytest.approx(0.186, abs=5e-4)
    for comparison in (in_formula, *others):
        assert_same_numbers(comparison, in_formula, 1e-10)
        new = pd.DataFrame({"x": [10], "e": [3], "log_e": [np.log(3)]})
        assert comparison.best.predict(new).item() == pytest.approx(
            3 * np.exp(intercept + 10 * slope)
        )


def test_an_exposure_given_as_values_is_asked_for_again():
    data = small()
    fit = sr.compare("k ~ x", data, family="poisson", cv=4, exposure=data["e"].to_numpy()).best
    with pytest.raises(sr.ArgumentError, match="Pass exposure="):
        fit.predict(data)
    np.testing.assert_allclose(fit.predict(data, exposure=1) * data["e"], fit.fittedvalues)


def test_predict_keeps_rows_and_index_and_names_an_unseen_level():
    fit = sr.compare("y ~ x + g", simulated("gaussian")).best
    new = pd.DataFrame({"x": [0.5, np.nan, 0], "g": ["a", "b", "c"]}, index=["p", "p", "q"])
    b = fit.params
    expected = [b["Intercept"] + b["x"] / 2, np.nan, b["Intercept"] + b["g[T.c]"]]
    pd.testing.assert_series_equal(fit.predict(new), pd.Series(expected, new.index, name="y"))
    with pytest.raises(sr.DataError, match="'new'"):
        fit.predict(new.assign(g="new"))


def test_a_spline_with_a_missing_value_and_beyond_its_range():
    gap = small().assign(x=lambda d: d["x"].mask(d["x"] == 3))
    assert sr.compare("y ~ bs(x, df = 3)", gap, cv=None, bootstrap=0).table["n"].item() == 7
    fit = sr.compare("y ~ bs(x, df = 3)", small()[:7], cv=None, bootstrap=0).best
    assert fit.predict(small()[7:]).item() == pytest.approx(-15.571, abs=5e-4)


def test_names_add_the_family_only_where_it_tells_rows_apart():
    data = simulated("poisson")
    crossed = sr.compare(
        ["y ~ x", sr.Candidate("y ~ z", "poisson")], data, family=["poisson", "negbin"], bootstrap=0
    )
    assert list(crossed) == ["y ~ x [poisson(log)]", "y ~ x [negbin(log)]", "y ~ z"]
    named = sr.compare({"small": "y ~ x", "steps": sr.nested("y ~ z")}, data, bootstrap=0)
    assert list(named) == ["small", "steps: y ~ 1", "steps: y ~ z"]
    assert list(sr.compare(["y ~ x"] * 3, data, bootstrap=0)) == ["y ~ x", "y ~ x #2", "y ~ x #3"]
    with pytest.raises(sr.SelreportError, match="Did you mean 'small'"):
        named["smal"]


def test_statsmodels_families_equal_text():
    data = simulated("gamma")
    family = sm.families.Gamma(sm.families.links.Log())
    assert_same_numbers(*(sr.compare("y ~ x", data, family=f) for f in (family, "Gamma")), 0)


def test_results_are_immutable_and_survive_pickling():
    data = simulated("gamma")
    before = data.copy()
    options = {"loss": lambda y, mu: (y - mu) ** 4, "namespace": {"half": lambda x: x / 2}}
    comparison = sr.compare(["y ~ half(x)", "y ~ x + g"], data, family="gamma", **options)
    untouched = sr.compare(["y ~ half(x)", "y ~ x + g"], before, family="gamma", **options)
    pd.testing.assert_frame_equal(data, before)
    data.iloc[:, :2] = 0.0
    table = comparison.table
    table["aic"] = 0.0
    comparison.picks.clear()
    with pytest.raises(AttributeError):
        comparison.best.aic = 0
    for each in (comparison, pickle.loads(pickle.dumps(comparison))):
        assert_same_numbers(each, untouched, 0)
        assert each.picks == untouched.picks
        for name in each:
            pd.testing.assert_series_equal(
                each[name].predict(before), untouched[name].predict(before)
            )
            pd.testing.assert_series_equal(
                each.cv_predictions(name), untouched.cv_predictions(name)
            )


def test_the_seed_decides_the_folds_and_resamples():
    data = simulated("gaussian")
    first, again, other = (sr.compare("y ~ x", data, cv=10, seed=seed).table for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again, check_exact=True)
    assert (first[["cv", "boot_loo"]] != other[["cv", "boot_loo"]]).all(axis=None)


def test_the_progress_bar_shows_only_when_asked_or_long(capsys):
    sr.compare("y ~ x", small(), cv=4)
    assert not capsys.readouterr().err
    sr.compare("y ~ x", small(), cv=4, progress=True)
    assert "Comparing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("candidates", "change", "options", "words"),
    [
        ("k ~ x", {}, {"family": "gamma"}, "'k'.*such as 0"),
        ("y ~ x", {}, {"family": "binomial"}, "'y'.*such as 2"),
        ("y ~ x", {"y": 1.5}, {"family": "poisson"}, "'y'.*such as 1.5"),
        ("y ~ x", {"x": np.nan}, {}, "No rows are left.*'x'"),
        ("y ~ x", {"x": np.inf}, {}, "'x' is infinite"),
        ("k ~ x", {"e": -2}, {"family": "poisson", "exposure": "e"}, "negative.*-2"),
        ("y ~ x", {}, {"exposure": "e"}, "needs a log link"),
        ("y ~ x", {}, {"cv": 9}, "9"),
        ("y ~ x", {}, {"cv": 4, "groups": "g"}, "3 groups"),
        ("y ~ x", {}, {"family": "poison"}, "Did you mean 'poisson'"),
        ("y ~ x", {}, {"family": []}, "empty"),
        ("y ~ x", {}, {"loss": "rmse"}, "Did you mean 'mse'"),
        ("y ~ x", {}, {"loss": "brier"}, "not binary"),
        ("y ~ x", {}, {"loss": lambda y, mu: np.mean(y - mu)}, "one number per row"),
        ("y ~ x", {}, {"loss": "deviance", "family": ["gamma", "gaussian"]}, "variance function"),
        ("y ~ x", {}, {"rule": "aiC"}, "Did you mean 'aic'"),
        ("y ~ x", {}, {"rule": "cv_min", "cv": None}, "needs cross-validation"),
        ("y ~ x", {}, {"rule": "boot_632plus", "bootstrap": 0}, "needs resamples"),
        ("y ~ x", {}, {"sigma2": -1}, "positive variance"),
        ("y ~ x", {}, {"seed": None}, "seed=None"),
        ("y ~ x", {}, {"n_jobs": 0}, "n_jobs=0"),
        (["y ~ x", "k ~ x"], {}, {}, "different responses"),
        ([], {}, {}, "no candidates"),
        (3, {}, {}, "of type int"),
    ],
)
def test_bad_input_names_its_cause(candidates, change, options, words):
    with pytest.raises(sr.SelreportError, match=words):
        sr.compare(candidates, small().assign(**change), **{"cv": 4, **options})


def test_a_weighted_lognormal_has_no_mean_at_zero_weight():
    fit = sr.compare("y ~ x", small(), family="lognormal", var_weights="e", cv=4).best
    with pytest.raises(sr.DataError, match="var_weights is 0 in 8 rows"):
        fit.predict(small().assign(e=0))


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ I(x ^ 2)", {}), ("y ~ x + k", {"drop_cols": ["k"]})]
)
def test_a_statsmodels_result_is_never_refitted_as_another_model(formula, options):
    with pytest.raises(sr.ArgumentError, match="another model"):
        sr.compare(sm.OLS.from_formula(formula, small(), **options).fit(), small(), cv=4)


def test_paths_with_grids_of_their_own_name_their_family():
    path = sr.lasso("y ~ x + z")
    comparison = sr.compare(
        path, simulated("gamma"), family=["gaussian", "gamma"], cv=None, bootstrap=0
    )
    table = comparison.table
    assert all(name.endswith(f"[{family}]") for name, family in table["family"].items())


@pytest.mark.parametrize("use", ["assert 'Pearson' in repr(c.diagnostics())", "c.best.save(path)"])
def test_the_report_and_the_record_are_imported_when_first_used(use, tmp_path):
    script = (
        "import sys, pandas as pd, selreport as sr; path = sys.argv[1];"
        "c = sr.compare('y ~ x', pd.DataFrame({'x': range(6), 'y': [1, 3, 2, 5, 4, 7]}),"
        "family='poisson');"
        "assert not {'selreport.report', 'selreport.record', 'joblib'} & set(sys.modules);"
    )
    subprocess.run([sys.executable, "-c", script + use, tmp_path / "model.json"], check=True)
