"""The default rule: its score against a plain loop, and what it must never pick."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import dataset, simulated

import selreport as sr
from selreport.assessment import scores

NESTED = ["y ~ 1", "y ~ x", "y ~ x + z"]


def plain_score(data, columns, family, extra):
    """Return the score, and how many rows it caps, from statsmodels' fits."""
    x, y, n = np.c_[np.ones(len(data)), data[columns]], data["y"].to_numpy(), len(data)

    def losses(rows):
        mu = sm.GLM(y[rows], x[rows], family).fit(tol=1e-13).predict(x)
        return family.resid_dev(y, mu) ** 2

    def unit(mean):
        return max(mean, fitted.sum() / (n - x.shape[1]) if extra else 1)

    fitted = losses(np.arange(n))
    held_out = np.array([losses(np.arange(n) != i)[i] for i in range(n)])
    cap = fitted + 6 * unit(fitted.mean())
    mean = np.minimum(held_out, cap).mean()
    charge = (x.shape[1] + extra) / 2 + 2 * bool(columns)
    charge += np.log(np.clip((held_out.mean() - mean) / unit(mean), 1, np.exp(10)))
    k, pearson = x.shape[1] + extra, sm.GLM(y, x, family).fit().pearson_chi2 / (n - x.shape[1])
    bic = (k * np.log(n) + 6) / n
    ceiling = fitted.mean() + max(unit(fitted.mean()), pearson) * (np.expm1(bic) if extra else bic)
    return min(mean + unit(mean) * charge / n, ceiling), (held_out > cap).sum()


@pytest.mark.parametrize(
    ("name", "family", "extra"),
    [("gaussian", sm.families.Gaussian(), 1), ("poisson", sm.families.Poisson(), 0)],
)
def test_the_score_is_that_of_a_plain_loop(name, family, extra):
    data = simulated(name, 40, seed=1)
    data.loc[0, "z"] = 200  # held out, this row is predicted wildly by the model that has z
    table = sr.compare(NESTED, data, family=name, bootstrap=0).table
    expected, capped = zip(
        *(plain_score(data, c, family, extra) for c in ([], ["x"], ["x", "z"])), strict=True
    )
    assert capped == (0, 0, 1)
    np.testing.assert_allclose(table["cv_score"], expected, rtol=1e-6)


def test_a_model_that_memorises_its_rows_gets_no_cap():
    data = pd.DataFrame(
        np.random.RandomState(0).normal(size=(14, 12)), columns=list("yabcdefghijk")
    )
    comparison = sr.compare(["y ~ 1", "y ~ ."], data, bootstrap=0)
    row = comparison.table.iloc[1]
    assert row["cv_score"] == pytest.approx(row["cv"] * (1 + (13 / 2 + 2) / 14))
    assert comparison.best.name == "y ~ 1"


@pytest.mark.parametrize("family", ["binomial", "binomial(log)", "binomial(probit)"])
def test_the_empty_model_never_beats_a_lead_of_ten_in_bic(family):
    leads = 0
    for seed in range(25):
        random = np.random.RandomState(seed)
        x = random.normal(size=random.choice([20, 30, 60]))
        data = {"x": x, "y": random.random(len(x)) < 1 / (1 + np.exp(-7 * x))}
        comparison = sr.compare(NESTED[:2], data, family=family, bootstrap=0)
        if comparison.table["delta_bic"].iloc[0] > 10:
            leads += 1
            assert comparison.best.name == "y ~ x"
    assert leads >= 5


@pytest.mark.parametrize(
    ("family", "draw"),
    [
        ("gaussian", lambda random: random.normal(size=80)),
        ("poisson", lambda random: random.negative_binomial(1, 0.15, 80)),
    ],
)
def test_on_noise_the_empty_model_wins_about_four_times_in_five(family, draw):
    wins = 0
    for seed in range(60):
        random = np.random.RandomState(seed)
        data = pd.DataFrame(random.normal(size=(80, 4)), columns=list("abcd")).assign(
            y=draw(random)
        )
        wins += sr.compare(sr.subsets("y ~ ."), data, family=family, bootstrap=0).best.df == 1
    assert wins >= 42


@pytest.mark.parametrize("shift", [-500, 500])
def test_a_constant_added_to_your_own_loss_changes_no_gap(shift):
    data = simulated("gaussian", 60)
    plain, shifted = (
        sr.compare(NESTED, data, loss=lambda y, mu, c=c: (y - mu) ** 2 + c, bootstrap=0).table
        for c in (0, shift)
    )
    np.testing.assert_allclose(shifted["cv_score"] - shift, plain["cv_score"])


def test_frequency_weights_are_repeated_rows():
    data = simulated("poisson", 40).assign(copies=np.resize([1, 3, 2], 40))
    weighted = sr.compare(NESTED, data, family="poisson", freq_weights="copies", bootstrap=0)
    rows = data.loc[data.index.repeat(data["copies"])]
    repeated = sr.compare(NESTED, rows, family="poisson", bootstrap=0)
    np.testing.assert_allclose(weighted.table["cv_score"], repeated.table["cv_score"], rtol=1e-6)
    first, second = weighted.validate(), repeated.validate()
    np.testing.assert_allclose(first.interval, second.interval, rtol=2e-2)
    assert first.stability == second.stability


@pytest.mark.parametrize("options", [{}, {"cv": 5}, {"groups": np.arange(150) // 2}])
def test_pooling_the_rows_changes_no_error_and_no_score(monkeypatch, options):
    data = simulated("poisson")
    whole = sr.compare(NESTED, data, family="poisson", bootstrap=0, **options)
    monkeypatch.setattr(scores, "MAX_ROW_LOSSES", 1)
    pooled = sr.compare(NESTED, data, family="poisson", bootstrap=0, **options)
    assert pooled.results.row_losses.shape == (3, 32)
    pd.testing.assert_frame_equal(pooled.table[["cv", "cv_score"]], whole.table[["cv", "cv_score"]])
    np.testing.assert_allclose(pooled.validate().interval, whole.validate().interval, rtol=0.15)


def test_the_seed_does_not_choose_among_plain_formulas():
    data, candidates = dataset("pscl", "bioChemists"), sr.subsets("art ~ fem + mar + kid5 + ment")
    first, second = (
        sr.compare(candidates, data, family="negbin", bootstrap=0, seed=s) for s in (0, 1)
    )
    pd.testing.assert_frame_equal(first.table, second.table, check_exact=True)


def test_cp_makes_no_pick_among_families():
    data = simulated("gamma")
    assert "cp" in sr.compare("y ~ x", data, family=["gamma", "gamma(identity)"]).picks
    assert "cp" not in sr.compare("y ~ x", data, family=["gamma", "gaussian"]).picks
    with pytest.raises(sr.ArgumentError, match="can't choose among families"):
        sr.compare("y ~ x", data, family=["gamma", "gaussian"], rule="cp")


def test_a_smooth_that_separates_the_rows_gets_no_ceiling():
    formulas, cars = ["am ~ wt", "am ~ s(wt) + s(hp)"], dataset("datasets", "mtcars")
    comparison = sr.compare(formulas, cars, family="binomial", bootstrap=0)
    assert comparison.table["bic"].idxmin() == formulas[1]
    assert comparison.best.name == formulas[0]


def test_of_two_models_that_fit_alike_the_one_with_an_absurd_prediction_loses():
    formula, families = "terrtotal ~ year + ddfat + suicides + nkill", ["negbin1", "negbin"]
    comparison = sr.compare(formula, dataset("stevedata", "DST"), family=families, bootstrap=0)
    assert comparison.table["cv"].iloc[0] > 1e10 and np.ptp(comparison.table["aic"]) < 1
    assert comparison.best.name == comparison.table.index[1]


def test_a_crowded_model_that_separates_its_zeros_gets_no_ceiling():
    candidates = sr.nested("terrtotal ~ year + ddfat + suicides + nkill")
    comparison = sr.compare(candidates, dataset("stevedata", "DST"), family="auto", bootstrap=0)
    table = comparison.table
    assert table["cv"][table["bic"].idxmin()] > 5 * table["cv"].min()
    assert table["cv"][comparison.best.name] < 1.2 * table["cv"].min()


def curved(family, seed, n):
    random = np.random.RandomState(seed)
    x, z = random.normal(size=(2, n))
    eta = (0.6 * x + 0.4 * x**2) / (1 + seed % 2) - 0.5
    y = {
        "gaussian": eta + random.normal(size=n),
        "poisson": random.poisson(np.exp(eta / 2)),
        "binomial": random.random(n) < 1 / (1 + np.exp(-2 * eta)),
        "gamma": random.gamma(3, np.exp(eta / 2) / 3),
    }[family]
    return pd.DataFrame({"x": x, "z": z, "y": y * 1.0})


@pytest.mark.parametrize(
    ("family", "column", "typo"),
    [
        ("gaussian", "x", 10),
        ("gaussian", "x", 50),
        ("poisson", "x", 10),
        ("binomial", "x", 10),
        ("gamma", "x", 50),
        ("gamma", "y", 40),
    ],
)
def test_one_mistyped_row_does_not_hand_the_choice_to_a_rejected_model(family, column, typo):
    candidates, leads = [*NESTED, sr.grid("y ~ poly(x, {d})", d=[2, 3])], 0
    for seed in range(24):
        data = curved(family, seed, (60, 150, 500)[seed % 3])
        data.loc[0, column] = typo
        comparison = sr.compare(candidates, data, family=family, bootstrap=0)
        table, chosen = comparison.table, comparison.table.loc[comparison.best.name]
        assert chosen["bic"] < table["bic"][table["k"] >= chosen["k"]].min() + 10
        leads += table["delta_bic"].iloc[0] > 10
    assert leads >= 3


def test_a_wild_polynomial_is_charged_what_the_tail_behind_its_two_far_rows_loses():
    random = np.random.RandomState(0)
    x = np.r_[90, 30, np.geomspace(12, 5, 6), random.uniform(1, 3, 192)]
    y = np.log1p(5 * x) + random.normal(0, 0.1, 200)
    alone, beside = (
        sr.compare([*others, "y ~ poly(x, 3)"], {"x": x, "y": y}, bootstrap=0).table["cv_score"]
        for others in ([], ["y ~ x"])
    )
    seen, unseen = (
        np.sum((y[2:8] - np.polyval(np.polyfit(x[i:], y[i:], 3), x[2:8])) ** 2) for i in (2, 8)
    )
    assert beside.iloc[-1] - alone.iloc[-1] == pytest.approx((unseen - seen) / 6 / 200)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("typos", "groups"), [([9, 20], None), ([12, 25, 48], None), ([14, 45], np.arange(200) % 12)]
)
def test_a_few_mistyped_rows_do_not_hand_the_choice_to_a_line(seed, typos, groups):
    random = np.random.RandomState(seed)
    x = random.uniform(1, 5, 200)
    y = 0.6 * x + 0.4 * (x - 3) ** 2 + random.normal(0, 0.5, 200)
    x[: len(typos)] = typos
    candidates = ["y ~ 1", "y ~ x", sr.grid("y ~ poly(x, {d})", d=[2, 3, 4])]
    comparison = sr.compare(candidates, {"x": x, "y": y}, groups=groups, bootstrap=0)
    assert "poly" in comparison.best.name


@pytest.mark.parametrize("seed", [0, 12, 15, 25])
def test_the_charge_for_a_tail_counts_a_weighted_row_as_its_copies(seed):
    random = np.random.RandomState(seed)
    x = random.uniform(0, 3, 40)
    data = pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.3 * random.randn(40)})
    data.loc[:1, "x"] *= 10
    weights, candidates = random.randint(1, 4, 40), sr.grid("y ~ poly(x, {d})", d=range(1, 6))
    weighted = sr.compare(candidates, data, freq_weights=weights, bootstrap=0)
    repeated = sr.compare(candidates, data.loc[data.index.repeat(weights)], bootstrap=0)
    np.testing.assert_allclose(weighted.table["cv_score"], repeated.table["cv_score"], 1e-6)


def test_a_mistyped_row_does_not_hand_the_choice_from_searches_to_the_empty_model():
    formula = "rating ~ complaints + learning + raises"
    for row in range(0, 30, 6):
        data = dataset("datasets", "attitude").astype(float)
        data.loc[data.index[row], "complaints"] *= 1000
        candidates = ["rating ~ 1", sr.stepwise(formula), sr.best_subset(formula)]
        comparison = sr.compare(candidates, data, bootstrap=0)
        assert comparison.table["delta_bic"].iloc[0] > 10 and comparison.best.df > 1


def test_a_mistyped_response_that_bends_every_fit_is_named():
    candidates, changed = ["Price ~ 1", "Price ~ Horsepower", "Price ~ poly(Rev.per.mile, 3)"], 0
    for row in range(0, 93, 6):
        data = dataset("MASS", "Cars93").copy()
        data.loc[data.index[row], "Price"] *= 100
        comparison = sr.compare(candidates, data, family="gamma", bootstrap=0)
        if comparison.best.name != candidates[1]:
            changed += 1
            (found,) = (x for x in comparison.findings if x.code == "decisive_row")
            assert f"row {row} " in found.by_position
    assert changed >= 5


@pytest.mark.parametrize("formulas", [["brain ~ body"], ["brain ~ 1", "brain ~ body"]])
def test_a_fit_with_infinite_means_gives_way_to_a_sound_one(formulas):
    data = dataset("MASS", "Animals")
    comparison = sr.compare(formulas, data, family="auto", bootstrap=0)
    assert np.isinf(comparison[comparison.table["loglik"].idxmax()].fittedvalues).any()
    assert comparison.best.fittedvalues.max() < 100 * data["brain"].max()


def test_a_mean_that_runs_away_at_one_mistyped_row_does_not_hand_over_the_choice():
    rng = np.random.RandomState(0)
    x = rng.randn(80)
    data = pd.DataFrame({"x": np.r_[100, x[1:]], "y": rng.wald(np.exp(x), 20)})
    comparison = sr.compare(["y ~ 1", "y ~ x"], data, family="inverse_gaussian", bootstrap=0)
    assert comparison.best.fittedvalues.max() > 1e6
    assert comparison.best.name == "y ~ x"


@pytest.mark.parametrize(("family", "barren"), [("poisson", 4), ("negbin1", 0)])
def test_a_smooth_keeps_its_cap_where_something_else_has_no_finite_maximum(family, barren):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x, z, level = rng.normal(10, 2, 100), rng.uniform(-2, 2, 100), rng.choice(["a", "b"], 100)
        y = rng.poisson(np.exp(1 + 0.8 * np.sin(2 * z) + 0.02 * (x - 10)))
        x[0], level[1 : 1 + barren], y[1 : 1 + barren] = 10 * x[0], "c", 0
        data, candidates = {"x": x, "z": z, "g": level, "y": y}, ["y ~ 1", "y ~ s(z) + x + g"]
        assert sr.compare(candidates, data, family=family, bootstrap=0).best.name != "y ~ 1"


@pytest.mark.parametrize("seed", [16, 21, 23])
def test_a_smooth_that_all_but_separates_the_rows_is_judged_by_all_its_misses(seed):
    rng = np.random.RandomState(seed)
    data = pd.DataFrame(rng.randn(30, 3), columns=["x", "z", "u"])
    data["y"] = rng.logistic(size=30) < 3 * data["x"]
    candidates = ["y ~ x", "y ~ s(x) + s(z) + s(u)"]
    comparison = sr.compare(candidates, data, family="binomial", bootstrap=0)
    assert comparison.table["loglik"].iloc[1] > -0.1
    assert comparison.best.name == "y ~ x"


def test_a_strong_signal_that_separates_few_rows_beats_the_empty_model():
    for seed in range(5):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame(rng.randn(24, 4)).add_prefix("x")
        data["y"] = rng.logistic(size=24) < 8 * data["x0"]
        assert sr.compare(["y ~ 1", "y ~ ."], data, family="binomial").best.name == "y ~ ."


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_separated_refits_of_categories_do_not_hand_over_the_choice(family):
    iris = dataset("datasets", "iris").rename(columns=lambda name: name.replace(".", ""))
    candidates = [
        f"ordered(Species) ~ {terms}"
        for terms in ("SepalWidth", "SepalLength + SepalWidth + PetalLength + PetalWidth")
    ]
    for seed in range(12):
        sample = iris.sample(45, random_state=np.random.default_rng(seed))
        comparison = sr.compare(candidates, sample, family=family, bootstrap=0)
        bic = comparison.table["bic"]
        assert bic[comparison.best.name] < bic.min() + 10


@pytest.mark.parametrize("family", ["poisson", "ordinal", "multinomial", "hurdle_poisson", "beta"])
def test_only_a_predictor_pays_the_charge_for_any_predictor(family):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.randn(200), "y": rng.randint(4, size=200)})
    data["y"] = (data["y"] + 1) / 5 if family == "beta" else data["y"]
    table = sr.compare(["y ~ 1", "y ~ x"], data, family=family, loss="nll", bootstrap=0).table
    points = 2 * 200 * (table["cv_score"] - table["cv"]) - table["k"] / 2
    np.testing.assert_allclose(points, [0, 2], atol=1e-6)


def test_links_that_give_one_model_tie():
    for seed in range(6):
        rng = np.random.RandomState(seed)
        level = rng.randint(3, size=400)
        data = pd.DataFrame({"g": pd.Categorical(level), "y": rng.rand(400) < 0.2 + level / 4})
        comparison = sr.compare("y ~ g", data, family="auto", bootstrap=20)
        assert set(comparison.picks.values()) == {"y ~ g [binomial(logit)]"}
        assert len(comparison.validate().rivals) == 2


@pytest.mark.parametrize(("left", "family"), [("n", "poisson"), ("cbind(n, 500 - n)", "binomial")])
def test_the_counts_of_a_contingency_table_judge_its_interaction(left, family):
    cells = pd.DataFrame({"a": [*"pppqqqrrr"], "b": [*"xyz"] * 3})
    independent = np.outer([5, 10, 15], [4, 8, 16]).ravel() + np.resize([2, -2], 9)
    for extra in 0, 150:
        data = cells.assign(n=independent + extra * np.eye(3).ravel())
        comparison = sr.compare(sr.subsets(f"{left} ~ a * b"), data, family=family, bootstrap=0)
        assert comparison.best.name == comparison.picks["bic"] or not extra
        assert comparison.table.loc[comparison.best.name, "delta_bic"] < 6
        (found,) = (x for x in comparison.findings if x.code == "contingency_table")
        assert ("plainly reject" in found.message) == bool(extra)
    assert not comparison.validate().rivals


def hair_and_eyes():
    return dataset("datasets", "HairEyeColor").groupby(["Hair", "Eye"], as_index=False).Freq.sum()


def test_a_tables_error_is_that_of_new_counts():
    data = hair_and_eyes()
    comparison = sr.compare(sr.subsets("Freq ~ Hair * Eye"), data, family="poisson", bootstrap=0)
    validation, y = comparison.validate(), data["Freq"].to_numpy()
    # A count and its prediction each add 1 to the deviance, whatever the mean.
    assert validation.cv == pytest.approx(2, abs=0.3)
    assert validation.interval[0] < 2 < validation.interval[1] < 3.5
    assert validation.null_cv == pytest.approx(np.mean(2 * y * np.log(y / y.mean())) + 2 / 16, 0.02)
    assert "For new counts in these cells, expect" in comparison.to_markdown()
    by_cells = sr.compare("Freq ~ Hair * Eye", data, family="poisson", rule="cv_min", bootstrap=0)
    assert "For a missing cell, expect" in by_cells.to_markdown()


def test_a_tables_rivals_are_the_other_models_that_new_counts_lead_to():
    data, saturated = dataset("datasets", "UCBAdmissions"), "Freq ~ Admit * Gender * Dept"
    candidates = ["Freq ~ 1", "Freq ~ Dept * (Admit + Gender)", saturated]
    validation = sr.compare(candidates, data, family="poisson", bootstrap=0).validate()
    assert validation.stability < 0.5 and validation.rivals == (saturated,)


def test_auto_does_not_guess_between_an_interaction_and_overdispersion():
    with pytest.raises(sr.ArgumentError, match="family='poisson'"):
        sr.compare(sr.subsets("Freq ~ Hair * Eye"), hair_and_eyes(), family="auto", bootstrap=0)
    assert sr.compare("Freq ~ Hair + Eye", hair_and_eyes(), family="auto", bootstrap=0).best


def test_saturated_fits_tie_under_every_link():
    data = pd.DataFrame({"a": [*"ppqq"], "b": [*"xyxy"], "s": [10, 60, 60, 10]})
    links = ["binomial(cloglog)", "binomial(probit)", "binomial"]
    for left in "s, 100 - s", "100 - s, s":
        comparison = sr.compare(f"cbind({left}) ~ a * b", data, family=links, bootstrap=0)
        assert comparison.best.family == "binomial(logit)"
        assert np.ptp(comparison.table["cv_score"].to_numpy()) == 0


def test_a_label_for_each_row_makes_no_table():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"name": [*map(str, range(40))], "y": rng.negative_binomial(1, 0.05, 40)})
    data["name"] = "row " + data["name"]
    comparison = sr.compare(["y ~ 1", "y ~ factor(name)"], data, family="poisson", bootstrap=0)
    assert (comparison.best.name, comparison.picks["bic"]) == ("y ~ 1", "y ~ factor(name)")


def test_numeric_codes_make_a_table_too():
    data = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "s": [10, 60, 60, 10]})
    comparison = sr.compare(sr.subsets("cbind(s, 100 - s) ~ a * b"), data, family="binomial")
    assert comparison.best.name.endswith("a:b")
    validation = comparison.validate()
    assert validation.stability == validation.term_frequencies["a:b"] == 1


def test_overdispersion_is_not_taken_for_a_tables_interaction():
    counts = np.random.RandomState(0).negative_binomial(3, 0.03, 20)
    data = pd.DataFrame({"a": np.repeat([*"pqrst"], 4), "b": [*"wxyz"] * 5, "n": counts})
    comparison = sr.compare(
        sr.subsets("n ~ a * b"), data, family=["poisson", "negbin"], bootstrap=0
    )
    assert comparison.best.name == "n ~ 1 [negbin(log)]"


def test_an_empty_model_with_a_dispersion_does_not_take_a_table_that_spare_cells_have_tested():
    data, right = dataset("datasets", "UCBAdmissions"), "Freq ~ Dept * (Admit + Gender)"
    candidates = {"right": right, "empty": sr.Candidate("Freq ~ 1", "negbin")}
    comparison = sr.compare(candidates, data, family="poisson", bootstrap=0)
    assert comparison.best.name == "right"
    assert "contingency_table" in {finding.code for finding in comparison.findings}


def test_single_trials_make_no_table():
    rng = np.random.RandomState(0)
    data = pd.DataFrame(np.indices([2] * 4).reshape(4, -1).T, columns=[*"abcd"])
    data["y"] = rng.randint(2, size=16)
    candidates = ["y ~ 1", "y ~ a", "y ~ b", "y ~ (a + b + c + d)^2"]
    comparison = sr.compare(candidates, data, family="binomial", bootstrap=0)
    assert comparison.validate().stability < 0.9


def test_auto_leaves_out_the_families_with_many_peaks_on_a_small_table():
    data = dataset("datasets", "UCBAdmissions")
    comparison = sr.compare(
        sr.subsets("Freq ~ Admit*Gender*Dept"), data, family="auto", bootstrap=0
    )
    assert not comparison.table["family"].str.contains("inverse_gaussian|student_t").any()
    assert comparison.best.name.endswith("Admit:Dept + Gender:Dept [poisson(log)]")


def test_a_curve_through_a_few_doses_is_no_table():
    data = dataset("datasets", "BOD").assign(y=lambda rows: (100 * rows["demand"]).round())
    curves = [f"y ~ poly(Time, {degree})" for degree in (1, 2, 3)]
    assert sr.compare(curves, data, family="auto", bootstrap=0).best.family != "poisson(log)"
    validation = sr.compare(curves, data, family="poisson", bootstrap=0).validate()
    assert "new counts" not in validation.description


def test_a_table_of_rates_has_the_error_of_its_counts():
    counts, options = hair_and_eyes().assign(years=2.5), {"family": "poisson", "bootstrap": 0}
    errors = [
        sr.compare("Freq ~ Hair * Eye", rows, **{how: "years"}, **options).validate().cv
        for how, rows in (("exposure", counts), ("var_weights", counts.eval("Freq = Freq / 2.5")))
    ]
    assert errors[0] == pytest.approx(errors[1], rel=1e-5)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_saturated_table_wins_though_its_missing_cells_are_out_of_range(link):
    data = pd.DataFrame({"a": [*"ppqq"], "b": [*"xyxy"], "s": [800, 200, 300, 700]})
    candidates = [f"cbind(s, 1000 - s) ~ {terms}" for terms in ("a", "a + b", "a * b")]
    comparison = sr.compare(candidates, data, family=f"binomial({link})", bootstrap=0)
    assert comparison.best.name == candidates[-1]
    low, high = comparison.validate().interval
    assert 1 < low < 2 < high < 6
    data["rare"] = -5 if link == "log" else 0.01
    hopeless = "cbind(s, 1000 - s) ~ 0 + offset(rare)"
    more = sr.compare([*candidates, hopeless], data, family=f"binomial({link})", bootstrap=0)
    pd.testing.assert_series_equal(more.table["cv_score"][candidates], comparison.table["cv_score"])


@pytest.mark.parametrize(
    ("counts", "link"), [([40, 41, 80, 79], "log"), ([44, 39, 73, 82], "identity")]
)
def test_a_table_keeps_no_variable_that_adds_nothing(counts, link):
    data = pd.DataFrame({"a": [*"ppqq"], "b": [*"xyxy"], "y": counts})
    comparison = sr.compare(sr.subsets("y ~ a * b"), data, family=f"poisson({link})", bootstrap=0)
    assert comparison.best.name == "y ~ a"
