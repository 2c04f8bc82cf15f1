"""The interval and the stability, against fresh data from a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import TimeSeriesSplit
from support import codes, dataset, simulated

import selreport as sr
from selreport.assessment.workers import numerics
from selreport.results.choice import choose

RUNS = 60


def draw(random, n, noise):
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc"))
    return data.assign(y=data["a"] + 0.2 * data["b"] + noise(random, n))


@pytest.mark.parametrize("outlier", [0, 8])
def test_the_interval_by_hand(outlier):
    data = simulated("gaussian", 50)
    data.loc[data.index[0], "y"] += outlier
    comparison = sr.compare("y ~ x", data, bootstrap=0)
    x = np.c_[np.ones(50), data["x"]]
    hat = x @ np.linalg.pinv(x)
    losses = ((data["y"] - hat @ data["y"]) / (1 - hat.diagonal())).to_numpy() ** 2
    se = np.sqrt(losses.var(ddof=1) / 50 + 8 * 3 * (losses.mean() / 50) ** 2)
    t, skew = 1.1 * stats.t.ppf(0.975, 49), stats.skew(losses) / np.sqrt(50)
    validation = comparison.validate()
    distance = losses - np.sort(losses)[25]
    tail = 12 * max(distance.max() - 2 * np.log(50) * np.abs(distance).mean(), 0) / 50
    margins = np.array([-t * se, np.hypot((t + 3 * skew) * se, tail)])
    assert validation.interval == pytest.approx((losses.mean() + margins).clip(0))
    assert validation.null_cv == pytest.approx(data["y"].var() * 50 / 49)
    assert (validation.stability, validation.rivals) == (1, ())


@pytest.mark.parametrize(
    "noise", [lambda random, n: random.normal(size=n), lambda random, n: random.exponential(size=n)]
)
def test_the_interval_covers_and_the_stability_is_true(noise):
    random, runs = np.random.RandomState(0), []
    test = draw(random, 20_000, noise)
    for _ in range(RUNS):
        comparison = sr.compare(sr.subsets("y ~ a + b + c"), draw(random, 80, noise), bootstrap=0)
        validation, loss = (
            comparison.validate(),
            np.mean((comparison.best.predict(test) - test["y"]) ** 2),
        )
        runs.append((comparison.best.name, validation.stability, *validation.interval, loss))
    picks, stated, low, high, truth = map(np.array, zip(*runs, strict=True))
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    agreement = ((picks[:, None] == picks).sum() - RUNS) / RUNS / (RUNS - 1)
    assert abs(stated.mean() - agreement) < 0.15


@pytest.mark.parametrize("options", [{"groups": np.arange(300) // 15}, {"cv": TimeSeriesSplit(5)}])
def test_dependent_rows_widen_the_interval(options):
    random = np.random.RandomState(1)
    data = draw(random, 300, lambda random, n: 2 * random.normal(size=20).repeat(15))
    dependent, plain = (
        np.ptp(sr.compare(["y ~ 1", "y ~ a"], data, bootstrap=0, **each).validate().interval)
        for each in (options, {})
    )
    assert dependent > 2 * plain


@pytest.mark.parametrize("options", [{}, {"cv": 10, "rule": "cv_1se_paired"}, {"rule": "bic"}])
def test_a_close_contest_is_not_called_stable(options):
    data, candidates = dataset("pscl", "bioChemists"), sr.subsets("art ~ fem + mar + kid5 + ment")
    validation = sr.compare(candidates, data, family="negbin", bootstrap=0, **options).validate()
    assert validation.stability < 0.5 and len(validation.rivals) >= 3
    assert validation.term_frequencies["ment"] > 0.95 > validation.term_frequencies["mar"]


def test_a_clear_lead_is_called_stable_and_has_no_rivals():
    data = draw(np.random.RandomState(0), 200, lambda random, n: random.normal(size=n))
    validation = sr.compare(["y ~ 1", "y ~ c", "y ~ a"], data, bootstrap=0).validate()
    assert (validation.stability, validation.rivals) == (pytest.approx(200 / 202), ())
    assert validation.half_frequencies.tolist() == [0, 0, 1]


def test_a_search_is_stable_only_as_far_as_its_terms_are():
    data = pd.DataFrame(np.random.RandomState(0).normal(size=(80, 9)), columns=list("yabcdefgh"))
    validation = sr.compare(sr.best_subset("y ~ .", 2), data, bootstrap=0).validate()
    assert validation.stability < 0.3
    assert validation.term_frequencies.sum() == pytest.approx(2)


def test_one_wild_row_does_not_make_a_poor_candidate_a_rival():
    data = draw(np.random.RandomState(0), 200, lambda random, n: random.normal(size=n))
    data.loc[0, "c"] = 1e5
    comparison = sr.compare(["y ~ a", "y ~ c"], data, bootstrap=0)
    assert comparison.table["cv_diff"].iloc[1] < 2 * comparison.table["cv_diff_se"].iloc[1]
    assert comparison.validate().rivals == ()


def test_a_few_groups_cannot_make_the_choice_certain():
    data = simulated("gaussian", 300)
    few = sr.compare(["y ~ 1", "y ~ x"], data, groups=np.arange(300) % 3, bootstrap=0).validate()
    assert few.half_frequencies["y ~ x"] == 1
    assert few.stability == pytest.approx(3 / 5)


def test_a_path_on_noise_is_stably_empty():
    noise = pd.DataFrame(np.random.RandomState(1).normal(size=(100, 6)), columns=list("yabcde"))
    comparison = sr.compare(sr.lasso("y ~ ."), noise, bootstrap=0)
    validation = comparison.validate()
    assert (comparison.best.params.iloc[1:] == 0).all()
    assert validation.term_frequencies.max() <= 1 - validation.half_frequencies.iloc[0] + 1e-12
    assert validation.stability > 0.4


def test_a_rival_s_wild_prediction_is_not_the_error_to_expect():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.normal(size=150)})
    data["y"] = rng.poisson(np.exp(0.5 * data["x"]))
    data.loc[3, ["x", "y"]] = 60, 1
    comparison = sr.compare(["y ~ 1", "y ~ x"], data, family="poisson", bootstrap=0)
    assert comparison.best.name == "y ~ 1" and comparison.table["cv"]["y ~ x"] > 1e6
    assert comparison.validate().cv < 1.2 * comparison.table["cv"]["y ~ 1"]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_polynomial_that_extrapolates_loses_to_a_tamer_form(family):
    by_default, by_aicc = [], []
    for seed in range(5):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame({"x": rng.lognormal(0, 1.2, 100)})
        data["y"] = rng.poisson(100 * np.log1p(5 * data["x"]))
        candidates = ["y ~ 1", sr.grid("y ~ poly(x, {d})", d=range(1, 7))]
        comparison = sr.compare(candidates, data, family=family, bootstrap=0)
        cv = comparison.table["cv"].iloc[1:]
        by_aicc.append(cv[comparison.picks["aicc"]] / cv.min())
        by_default.append(cv[comparison.best.name] / cv.min())
    # A polynomial that only one row shows to be wild may still win.
    assert np.median(by_default) < 2 and max(by_default) < 10 < 100 < max(by_aicc)


def test_a_far_row_never_throws_its_variable_out():
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.normal(size=(100, 2)), columns=["x", "z"])
    data["y"] = data["x"] + data["z"] + rng.normal(size=100)
    data.loc[0, ["z", "y"]] = 200, 400
    comparison = sr.compare(sr.subsets("y ~ x + z"), data, bootstrap=0)
    assert comparison.table["cv"]["y ~ x + z"] > 100 * comparison.table["train_err"]["y ~ x + z"]
    assert comparison.best.name == "y ~ x + z"


@pytest.mark.parametrize(
    "candidates",
    [["y ~ 1", "y ~ x + z", "y ~ poly(x, 2) + z"], [sr.ridge("y ~ x + I(x^2) + z")]],
    ids=["plain", "ridge"],
)
def test_a_row_that_is_far_in_a_shared_line_decides_no_other_term(candidates):
    for seed in (3, 9, 11):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame(rng.normal(size=(100, 3)), columns=["x", "z", "unused"])
        data["y"] = data["x"] + data["x"] ** 2 + 0.2 * data["z"] + rng.normal(size=100)
        data.loc[0, "z"] = 200
        comparison = sr.compare(candidates, data, bootstrap=0)
        bic = comparison.table["bic"]
        assert bic[comparison.best.name] < bic.min() + 2 < bic.max() - 50


@pytest.mark.parametrize("empty", [[], ["y ~ 1"]])
def test_a_line_that_explains_nothing_is_no_tamer_form(empty):
    rng = np.random.RandomState(0)
    x = rng.uniform(0, 3, 100)
    data = pd.DataFrame({"x": x, "y": np.sin(2 * x) + x / 2 + rng.normal(0, 0.2, 100)})
    data.loc[0], data.loc[1] = (30, 1), (8, 1)
    comparison = sr.compare([*empty, "y ~ x", "y ~ poly(x, 5)"], data, bootstrap=0)
    assert comparison.table["cv"].iloc[-1] > 1e3 and comparison.best.name == "y ~ poly(x, 5)"


def test_a_useless_variable_does_not_shield_a_wild_polynomial():
    mammals = dataset("MASS", "mammals").assign(z=np.random.RandomState(0).normal(size=62))
    candidates = sr.nested("brain ~ body + I(body^2) + I(body^3) + z")
    assert sr.compare(candidates, mammals, bootstrap=0).best.name == "brain ~ body"


def test_the_ceiling_does_not_hide_a_wild_polynomial():
    # Three dinosaurs among 28 animals are too many rows for the cap.
    candidates = ["brain ~ 1", "brain ~ poly(body, 3)", "brain ~ poly(body, 5)"]
    comparison = sr.compare(candidates, dataset("MASS", "Animals"), bootstrap=0)
    assert comparison.picks["bic"] == candidates[2]
    assert comparison.best.name == candidates[1]
    assert "wild_prediction" in {x.code for x in comparison.findings}


def test_a_polynomial_with_no_tamer_form_is_a_serious_finding_and_hides_no_digits():
    mammals = dataset("MASS", "mammals")
    degrees = sr.compare(sr.grid("brain ~ poly(body, {d})", d=range(1, 6)), mammals, bootstrap=0)
    assert degrees.best.name == "brain ~ poly(body, 1)"
    wild = sr.compare(["brain ~ 1", "brain ~ poly(body, 5)"], mammals, bootstrap=0)
    found = [x for x in wild.findings if x.code == "wild_prediction"]
    assert [(x.severity, x.candidate) for x in found] == [("serious", wild.best.name)]
    assert " 0 with no predictors" not in str(wild.summary())
    tame = sr.compare(sr.grid("log(brain) ~ poly(log(body), {d})", d=range(1, 6)), mammals)
    assert "wild_prediction" not in codes(tame)


def test_sparse_amounts_do_not_make_noise_look_useful():
    empty = []
    for seed in range(20):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame(rng.normal(size=(600, 4)), columns=list("abcd"))
        data["y"] = (rng.rand(600) < 0.08) * rng.lognormal(0, 1.3, 600)
        every = sr.compare(
            sr.subsets("y ~ a + b + c + d"), data, family="quasipoisson", bootstrap=0
        )
        empty.append(every.best.name == "y ~ 1")
    assert np.mean(empty) >= 0.75


def test_the_choice_among_forms_in_a_fold_ignores_that_fold_s_responses():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.lognormal(0, 1.2, 90), "z": rng.normal(size=90)})
    data["y"] = np.log(data["x"]) + rng.normal(0, 0.3, 90)
    folds, winners = np.arange(90) % 5, []
    for effect in 0, 30:  # which makes the search on all rows keep z
        changed = data.assign(y=data["y"] + effect * data["z"] * (folds == 0))
        candidates = [sr.stepwise("y ~ poly(x, 6) + z"), "y ~ x", "y ~ 1"]
        results = sr.compare(candidates, changed, cv=folds, bootstrap=0).results
        with numerics():
            rounds = list(choose(results, results.plan.folds, results.plan.folds, ""))
        winners += [int(each.candidates[0]) for each in rounds if each.splits[0] == 0]
    assert winners == [1, 1]


def test_the_interval_of_a_log_probability_stops_at_zero():
    iris = dataset("datasets", "iris").rename(columns=lambda name: name.replace(".", "_"))
    candidates = sr.nested("Species ~ Sepal_Length + Petal_Length + Petal_Width")
    assert sr.compare(candidates, iris, family="multinomial").validate().interval[0] == 0


def test_the_interval_allows_for_a_tail_that_the_sample_only_hints_at():
    sigma, covered = 1.25, []
    mean, variance = np.exp(sigma**2 / 2), np.expm1(sigma**2) * np.exp(sigma**2)
    for seed in range(200):
        y = np.random.RandomState(seed).lognormal(0, sigma, 200)
        low, high = sr.compare("y ~ 1", pd.DataFrame({"y": y}), bootstrap=0).validate().interval
        covered.append(low <= variance + (y.mean() - mean) ** 2 <= high)
    assert np.mean(covered) > 0.88


def test_a_heavy_tail_counts_copies_as_it_does_rows():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"y": rng.lognormal(0, 1.5, 80), "n": rng.randint(1, 4, 80)})
    weighted = sr.compare("y ~ 1", data, freq_weights="n", bootstrap=0)
    repeated = sr.compare("y ~ 1", data.loc[data.index.repeat(data["n"])], bootstrap=0)
    np.testing.assert_allclose(weighted.validate().interval, repeated.validate().interval)


@pytest.mark.parametrize(("family", "n"), [("gaussian", 30), ("poisson", 150)])
def test_few_rows_and_sparse_counts_are_not_taken_for_a_heavy_tail(family, n):
    ratios = []
    for seed in range(30):
        rng = np.random.RandomState(seed)
        y = rng.randn(n) if family == "gaussian" else rng.poisson(0.1, n)
        validation = sr.compare(
            "y ~ 1", pd.DataFrame({"y": y}), family=family, bootstrap=0
        ).validate()
        ratios.append(validation.interval[1] / validation.cv)
    assert max(ratios) < 4


@pytest.mark.parametrize(
    ("family", "part"), [("hurdle_poisson", "zero"), ("gaussian", "dispersion")]
)
def test_the_terms_of_other_parts_count(family, part):
    rng = np.random.RandomState(0)
    half = pd.DataFrame(rng.randn(150, 3), columns=[*"xab"])
    both = half["a"] + half["b"]
    half["y"] = half["x"] + np.exp(both / 3) * rng.randn(150)
    if part == "zero":
        half["y"] = (1 + rng.poisson(1, 150)) * (rng.logistic(size=150) < both)
    # Each row has a twin with a and b exchanged, so that the two candidates are equally good.
    data = pd.concat([half, half.rename(columns={"a": "b", "b": "a"})], ignore_index=True)
    comparison = sr.compare(["y ~ x | a", "y ~ x | b"], data, family=family, bootstrap=0)
    validation, expected = comparison.validate(), {"x": 1, f"{part}: a": 0.5, f"{part}: b": 0.5}
    assert validation.stability == pytest.approx(0.5**1.7, abs=0.02)
    assert validation.term_frequencies.to_dict() == pytest.approx(expected, abs=0.02)
    assert comparison.average().importance.to_dict() == pytest.approx(expected)


def test_a_default_zero_part_has_the_means_terms():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.randn(100), "y": rng.poisson(1, 100)})
    average = sr.compare(["y ~ x", "y ~ x | 1"], data, family="hurdle_poisson", cv=None).average()
    assert average.importance.to_dict() == pytest.approx(
        {"x": 1, "zero: x": average.weights["y ~ x"]}
    )


def test_offsets_given_as_arrays_make_other_models():
    rng = np.random.RandomState(0)
    data = pd.DataFrame(
        {"y": rng.poisson(3, 400), "a": rng.randn(400) / 99, "b": rng.randn(400) / 99}
    )
    by_name, by_value = (
        sr.compare({x: sr.Candidate("y ~ 1", "poisson", offset=given(x)) for x in "ab"}, data)
        for given in (str, lambda name: data[name].to_numpy())
    )
    assert by_value.validate().stability == by_name.validate().stability < 0.9


def test_the_interval_reaches_below_the_choices_own_error_where_worse_models_win_folds():
    candidates = ["y ~ limit", "y ~ limit + factor(year) + factor(day)"]
    comparison = sr.compare(
        candidates, dataset("MASS", "Traffic"), family=["poisson", "lognormal"], bootstrap=0
    )
    own, validation = comparison.table.loc[comparison.best.name, "cv"], comparison.validate()
    assert validation.interval[0] < own < validation.cv - 0.3
