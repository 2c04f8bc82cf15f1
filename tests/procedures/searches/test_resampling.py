"""A search is repeated whole in each refit, and sees nothing of the rows held out."""

import pickle

import numpy as np
import pandas as pd
import pytest

import selreport as sr

IN_SAMPLE = ["df", "k", "loglik", "aic", "aicc", "bic", "df_tic", "tic", "train_err"]


def searches(formula):
    return [sr.stepwise(formula, "both"), sr.best_subset(formula, [2, 3]), sr.screen(formula, 2)]


def wide_searches(formula):
    return [sr.stepwise(formula, "forward", "aicc"), sr.screen(formula, 3)]


def assert_equals_searching_each_training_set(candidates, data, family):
    folds = np.arange(len(data)) % 3
    whole = sr.compare(candidates, data, family=family, cv=folds)
    for fold in range(3):
        train, test = data[folds != fold], data[folds == fold]
        part = sr.compare(candidates, train, family=family, cv=None, bootstrap=0)
        for name in whole.table.index:
            expected = part[name].predict(test)
            held_out = whole.cv_predictions(name)[test.index]
            np.testing.assert_allclose(held_out, expected, atol=1e-6, equal_nan=False)
    own = sr.compare(whole.table["formula"].tolist(), data, family=family, cv=None, bootstrap=0)
    np.testing.assert_allclose(whole.table[IN_SAMPLE], own.table[IN_SAMPLE], rtol=1e-6)


@pytest.mark.parametrize("right", ["a * f + b + c + d + e + g", "0 + f + g + a + c + e:g"])
@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "gaussian"),
        ("event", "binomial"),
        ("count", "negbin"),
        ("count", "quasipoisson"),
        ("count", "tweedie(power=1.5)"),
        ("amount", "inverse_gaussian"),
    ],
)
def test_folds_repeat_the_search(mixed, right, response, family):
    assert_equals_searching_each_training_set(searches(f"{response} ~ {right}"), mixed, family)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_more_columns_than_rows(noise, family):
    data = noise(60, 130).drop(columns="event")
    data["y"] = np.random.RandomState(1).poisson(np.exp(2 + data["x7"] / 2))
    assert_equals_searching_each_training_set(wide_searches("y ~ ."), data, family)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_large_factor(noise, family):
    data = noise(720, 3).assign(g=pd.Categorical(np.arange(720) // 12))
    mean = np.exp(1 + data["x1"] / 3 + np.sin(data["g"].cat.codes))
    data["y"] = 1 + np.random.RandomState(1).poisson(mean)
    assert_equals_searching_each_training_set(searches("y ~ x0 + x1 + x2 + g"), data, family)


def test_frequency_weights_equal_repeated_rows(mixed):
    data = mixed.assign(copies=np.arange(len(mixed)) % 3 + 1)
    repeated = data.loc[data.index.repeat(data["copies"])]
    for response, family in ("y", "gaussian"), ("event", "binomial"):
        formula = f"{response} ~ a + b + c + d + e + f + g"
        candidates = [*searches(formula), sr.stepwise(formula, criterion="bic")]
        options = {"family": family, "cv": None, "bootstrap": 0}
        pd.testing.assert_frame_equal(
            sr.compare(candidates, data, freq_weights="copies", **options).table,
            sr.compare(candidates, repeated, **options).table,
        )


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_held_out_responses_change_nothing(noise, response, family):
    # Few rows, a rare level and a rare 0/1 column: refits are separated and undetermined.
    data = noise(24, 5).assign(g=["r"] + ["s", "t", "t"] * 7 + ["s"] * 2, z=np.arange(24) == 3)
    candidates = searches(f"{response} ~ x0 + x1 + x2 + x3 + x4 + g + z")
    candidates.append(sr.best_subset(f"{response} ~ x0 + x1 + x2 + x3 + x4 + g + z", 6))
    folds = np.arange(24) % 3
    changed = data.assign(**{response: np.where(folds == 0, 1 - data[response], data[response])})
    first, second = (sr.compare(candidates, d, family=family, cv=folds) for d in (data, changed))
    for name in first.table.index:
        before, after = (c.cv_predictions(name)[folds == 0] for c in (first, second))
        np.testing.assert_allclose(before, after, atol=1e-6, equal_nan=False)


def test_an_unseen_level_is_predicted_as_by_the_plain_formula(mixed):
    data = mixed.assign(f=mixed["f"].where(mixed.index > 0, "a"))
    formula = "y ~ 0 + g + f + a"
    both = sr.compare([formula, sr.best_subset(formula, 3)], data, bootstrap=20)
    plain, searched = both.table[["cv", "boot_loo"]].to_numpy()
    np.testing.assert_allclose(searched, plain)


def test_screened_noise_errs_half_the_time(noise):
    options = {"family": "binomial", "loss": "zero_one", "bootstrap": 0}
    honest, naive = [], []
    for seed in range(8):
        data = noise(50, 400, seed).drop(columns="y")
        row = sr.compare(sr.screen("event ~ ."), data, **options).table.iloc[0]
        honest.append(row["cv"])
        naive.append(sr.compare(row["formula"], data, **options).table["cv"].iloc[0])
    assert np.mean(honest) == pytest.approx(0.5, abs=0.08)
    assert np.mean(naive) < 0.3


def test_no_refit_ends_on_a_saturated_model(noise):
    data = noise(14, 12).drop(columns="event")
    candidates = [sr.stepwise("y ~ .", direction) for direction in ("backward", "forward", "both")]
    table = sr.compare([*candidates, sr.screen("y ~ .", 12)], data, cv=3, bootstrap=20).table
    assert np.isfinite(table[["aic", "cv", "boot_loo"]]).all(axis=None)


def test_results_pickle_and_say_that_they_searched(mixed):
    candidates = searches("y ~ 0 + f + g + a")
    comparison = pickle.loads(pickle.dumps(sr.compare(candidates, mixed, bootstrap=5)))
    names = comparison.table.index.tolist()
    assert sorted(f.candidate for f in comparison.findings if f.code == "searched") == sorted(names)
    for name, formula in comparison.table["formula"].items():
        own = sr.compare(formula, mixed, cv=None, bootstrap=0).best
        pd.testing.assert_series_equal(comparison[name].params, own.params)
