import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import r2_score, roc_auc_score

import selreport as sr

QUICK = {"cv": 5, "bootstrap": 0}


def rows(n=400, seed=0):
    rng = np.random.RandomState(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "e": rng.uniform(0.2, 2, n)})
    return data.assign(
        k=rng.poisson(data.e * np.exp(0.5 * data.x)),
        y=np.exp(0.5 * data.x + 0.4 * rng.normal(size=n)),
        b=1 * (data.x + rng.normal(size=n) > 0),
        grade=np.digitize(data.x + rng.normal(size=n), [-0.5, 0.7]),
        g=rng.choice(list("abc"), n),
        f=rng.randint(1, 4, n),
        id=np.arange(n) // 8,
        tariff=data.e * np.exp(0.2 * data.x),
    )


@pytest.mark.parametrize("cv", [5, "loo", "auto"])
def test_held_out_figures_are_those_of_the_comparison(cv):
    data = rows()
    comparison = sr.compare("k ~ x", data, family="poisson", exposure="e", cv=cv, bootstrap=0)
    found, mean = comparison.performance().iloc[0], comparison.cv_predictions()
    ratio = data.k.sum() / mean.sum()
    margin = stats.t.ppf(0.975, 399) * (data.k - ratio * mean).std() * 20 / data.k.sum()
    expected = {
        "n": 400,
        "observed": data.k.sum(),
        "expected": mean.sum(),
        "ratio": ratio,
        "ratio_lower": ratio * np.exp(-margin),
        "ratio_upper": ratio * np.exp(margin),
        "loss": comparison.table["cv"].iloc[0],
        "null_loss": comparison.validate().null_cv,
        "exposure": data.e.sum(),
        "gini": comparison.diagnostics().gini,
        "lift": comparison.diagnostics().lift,
    }
    assert dict(found) == pytest.approx(expected)


def test_new_amounts_by_algebra():
    data, test = rows(), rows(200, 1)
    found = sr.compare("y ~ x", data, var_weights="e", **QUICK).performance(test).iloc[0]
    mean = np.polyval(np.polyfit(data.x, data.y, 1, w=data.e**0.5), test.x)
    assert found.expected == pytest.approx(test.e @ mean)
    assert found.rmse**2 == pytest.approx(np.average((test.y - mean) ** 2, weights=test.e))
    assert found.r2 == pytest.approx(r2_score(test.y, mean, sample_weight=test.e))
    null = np.average(data.y, weights=data.e)
    assert found.null_loss == pytest.approx((test.e * (test.y - null) ** 2).mean())


def test_any_column_breaks_it_down_and_the_parts_add_up():
    data = rows()
    data.loc[:9, "x"], data.loc[20:29, "tariff"] = np.nan, np.nan
    data["day"] = pd.date_range("2020-01-01", periods=400)
    comparison = sr.compare("k ~ x", data, family="poisson", **QUICK)
    whole, used = comparison.performance().iloc[0], data.dropna(subset="x")
    for by in ("g", "x", "tariff", "f", "day", data.e > 1):
        table = comparison.performance(by=by)
        assert_allclose(table[["n", "observed", "expected"]].sum(), whole.iloc[:3])
        assert table.n @ table.loss == pytest.approx(whole.n * whole.loss)
    assert comparison.performance(by="g").observed.to_dict() == dict(used.groupby("g").k.sum())
    table = comparison.performance(by="tariff")
    assert len(table) == 11 and pd.isna(table.index[-1]) and table.n.iloc[-1] == 10
    for interval, n in table.n.iloc[:-1].items():
        assert n == used.tariff.between(interval.left, interval.right, "left").sum()


def test_a_pickle_drops_the_unused_columns():
    data = rows().assign(secret="Ann Smith")
    stored = pickle.dumps(sr.compare("y ~ x", data, **QUICK))
    assert b"Ann Smith" not in stored
    with pytest.raises(sr.ArgumentError, match="by=data"):
        pickle.loads(stored).performance(by="g")
    assert len(pickle.loads(stored).performance(by=data.g)) == 3


def test_copies_within_a_group_add_no_certainty():
    data, test = rows(), rows(150, 1).assign(id=np.arange(150))
    comparison = sr.compare("b ~ x", data, family="binomial", groups="id", **QUICK)
    once, thrice = (comparison.performance(pd.concat([test] * k)).iloc[0] for k in (1, 3))
    ends = [key for key in once.index if key.endswith(("lower", "upper"))]
    assert len(ends) == 6
    assert_allclose(once[ends], thrice[ends], rtol=1e-6)


def test_frequencies_and_trials_equal_repeated_rows():
    data, test = rows(), rows(150, 1)
    repeated = test.loc[test.index.repeat(test.f)]
    plain = sr.compare("b ~ x", data, family="binomial", **QUICK)
    expected = plain.performance(repeated)
    assert_allclose(plain.performance(test, freq_weights="f"), expected, rtol=1e-6)
    trials = sr.compare("b ~ x", data.assign(f=1), family="binomial", var_weights="f", **QUICK)
    same = expected.columns.drop(["n", "loss", "null_loss"])
    assert_allclose(trials.performance(test)[same], expected[same], rtol=1e-6)


def test_a_subgroup_with_no_event_has_poissons_bound():
    data = rows()
    found = sr.compare("b ~ x", data, family="binomial", **QUICK).performance(by="b").loc[0]
    assert found.ratio_upper == pytest.approx(stats.chi2.ppf(0.975, 2) / 2 / found.expected)
    assert np.isnan(found.auc)


def test_benchmarks_are_measured_like_candidates():
    data, test = rows(), rows(200, 1)
    benchmarks = {"tariff": "tariff", "same": PoissonRegressor(alpha=0, tol=1e-10)}
    comparison = sr.compare(
        "k ~ x", data, family="poisson", exposure="e", benchmarks=benchmarks, **QUICK
    )
    for name in benchmarks:
        assert_allclose(comparison.performance(name=name).loss, comparison.benchmarks.loss[name])
        assert_allclose(
            comparison.performance(test, name=name).loss, comparison.evaluate(test).loss[name]
        )
    assert_allclose(comparison.performance(name="tariff").expected, data.tariff.sum())
    assert_allclose(comparison.performance(name="same").expected, comparison.performance().expected)


@pytest.mark.parametrize(
    ("formula", "family", "measure"),
    [
        ("k ~ x", "hurdle_poisson", "gini"),
        ("k ~ x", "zi_negbin", "gini"),
        ("k ~ x", "quasipoisson", "gini"),
        ("k ~ s(x) + (1 | id)", "poisson", "gini"),
        ("y ~ x", "lognormal", "r2"),
        ("I(y / (1 + y)) ~ x", "beta", "r2"),
        ("grade ~ x", "ordinal", "accuracy"),
        ("g ~ x", "multinomial", "brier"),
    ],
)
def test_every_family_is_measured(formula, family, measure):
    comparison = sr.compare(formula, rows(), family=family, **QUICK)
    test = rows(200, 1).assign(id=lambda d: d.id + 40)
    new, held = comparison.performance(test).iloc[0], comparison.performance().iloc[0]
    assert new.loss == pytest.approx(comparison.evaluate(test).loss.iloc[0])
    assert held.null_loss == pytest.approx(comparison.validate().null_cv)
    assert np.isfinite([new[measure], held[measure]]).all()
    if measure == "accuracy":
        assert new.accuracy == (comparison.best.predict(test).idxmax(axis=1) == test.grade).mean()
    elif measure != "brier":
        assert new.expected == pytest.approx(comparison.best.predict(test).sum())


def test_rows_with_an_unseen_level_are_counted():
    test = rows(100, 1)
    test.loc[:2, "g"] = "new"
    found = sr.compare(["y ~ x", "y ~ g"], rows(), **QUICK).performance(test).iloc[0]
    assert (found.n, found.undetermined) == (97, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "gg"}, "no column 'gg'"),
        ({"by": ["g", "x"]}, "one column"),
        ({"name": "y"}, "No candidate"),
        ({"exposure": "e"}, "give the data"),
        ({}, "cv=None"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(sr.SelreportError, match=words):
        sr.compare("y ~ x", rows(), cv=None, bootstrap=0).performance(**options)


def overdispersed_trials(seed, n=60):
    rng = np.random.RandomState(seed)
    p = 1 / (1 + np.exp(-(x := rng.randn(n))))
    return pd.DataFrame({"x": x, "s": rng.binomial(50, rng.beta(8 * p, 8 * (1 - p))), "f": 3})


def test_overdispersed_trials_are_not_independent_under_the_binomial():
    data, columns = overdispersed_trials(0), ["ratio_lower", "auc_lower", "calibration_slope_lower"]
    plain, quasi = (
        sr.compare("cbind(s, 50 - s) ~ x", data, family=family, **QUICK).performance()[columns]
        for family in ("binomial", "quasibinomial")
    )
    assert_allclose(plain, quasi)


def test_each_copy_of_a_row_of_trials_is_a_group_of_its_own():
    data, options = overdispersed_trials(1), {"family": "beta_binomial", "bootstrap": 0}
    weighted, repeated = (
        sr.compare("cbind(s, 50 - s) ~ x", own, freq_weights=f, **options).performance(own)
        for own, f in ((data, "f"), (data.loc[data.index.repeat(3)], None))
    )
    assert_allclose(weighted, repeated, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "options", "measure", "chance"),
    [
        ("b ~ g", {"family": "binomial"}, "auc", 0.5),
        ("b ~ g + (1 | site)", {"family": "binomial", "groups": "site"}, "auc", 0.5),
        ("k ~ g", {"family": "poisson", "exposure": "e"}, "gini", 0),
    ],
)
def test_a_model_that_is_constant_in_a_subgroup_ranks_it_by_chance(
    formula, options, measure, chance
):
    data = rows().assign(site=np.arange(400) % 20)
    found = sr.compare(formula, data, bootstrap=0, **options).performance(by="g")[measure]
    assert found.tolist() == pytest.approx([chance] * 3, abs=1e-9)


def test_a_subgroups_auc_is_that_of_the_one_number_that_orders_it():
    data = rows()
    comparison = sr.compare("b ~ g + x", data, family="binomial", bootstrap=0)
    expected = {key: roc_auc_score(part["b"], part["x"]) for key, part in data.groupby("g")}
    assert comparison.performance(by="g")["auc"].to_dict() == pytest.approx(expected)
    assert f"| {expected['a']:.2f} |" in comparison.to_markdown(by="g")


def test_a_subgroups_slope_takes_no_account_of_its_level_in_each_fold():
    data = rows()
    folds = [(np.flatnonzero(data.id % 5 != k), np.flatnonzero(data.id % 5 == k)) for k in range(5)]
    comparison = sr.compare("b ~ g + x", data, family="binomial", cv=folds, bootstrap=0)
    centred, gap = data.x - data.groupby("g").x.transform("mean"), np.empty(400)
    for train, test in folds:
        slope = smf.logit("b ~ g + x", data.iloc[train]).fit(disp=0).params["x"]
        gap[test] = slope * centred.iloc[test]
    parts = data.assign(gap=gap).groupby("g")
    expected = [smf.logit("b ~ gap", part).fit(disp=0).params["gap"] for _, part in parts]
    assert_allclose(comparison.performance(by="g")["calibration_slope"], expected, 1e-5)
