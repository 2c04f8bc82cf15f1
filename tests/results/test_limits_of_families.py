"""A family whose maximum is at a limit gives what the limiting family would."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit
from support import codes, dataset, message

import selreport as sr


def compare(formula, data, family, **options):
    return sr.compare(formula, data, family=family, **{"cv": None, "bootstrap": 0} | options)


def underdispersed():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300)})
    return data.assign(y=rng.binomial(8, expit(0.4 * data["x"] - 1)))


@pytest.mark.parametrize(
    ("formula", "family", "simpler"),
    [
        ("y ~ x + g | 1", "zi_poisson", "poisson"),
        ("y ~ x + g | 1", "zi_negbin", "poisson"),
        ("y ~ x + g", "hurdle_negbin", "hurdle_poisson"),
    ],
)
def test_a_vanished_part_leaves_the_simpler_familys_intervals(formula, family, simpler, tmp_path):
    data = underdispersed()
    comparison, plain = compare(formula, data, family), compare("y ~ x + g", data, simpler)
    assert "boundary" in codes(comparison) and comparison.best.bse.isna().any()
    expected = plain.best.predict_interval(data).to_numpy()
    comparison.best.save(tmp_path / "model.json")
    for fit in comparison.best, sr.load(tmp_path / "model.json"):
        assert fit.predict_interval(data).to_numpy() == pytest.approx(expected, rel=1e-5)
    found, expected = (
        [line for line in x.to_markdown().splitlines() if "g: c" in line]
        for x in (comparison, plain)
    )
    assert found == expected != []


def test_an_infinite_alpha_is_the_logarithmic_series_and_no_separation():
    y = stats.zipf(2.4).rvs(400, random_state=3).clip(max=40) * (np.arange(400) % 2)
    comparison = compare("y ~ 1", pd.DataFrame({"y": y}), "hurdle_negbin", cv=5)
    series = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y[y > 0], p).sum(), bounds=(0.01, 0.999)
    )
    assert comparison.table["loglik"].iloc[0] == pytest.approx(400 * np.log(0.5) - series.fun)
    assert "logarithmic series" in message(comparison, "boundary")
    assert "separation" not in codes(comparison) and np.isfinite(comparison.table["tic"]).all()


def test_a_level_without_extra_zeros_has_the_interval_of_a_poisson_mean():
    rng, f = np.random.default_rng(0), np.repeat(["a", "b"], 200)
    data = pd.DataFrame({"f": f, "y": rng.poisson(3, 400) * (rng.random(400) > 0.3 * (f == "b"))})
    comparison, means = compare("y ~ f", data, "zi_poisson"), data.groupby("f")["y"].mean()
    assert "separation" in codes(comparison)
    half = stats.norm.ppf(0.975) / np.sqrt(200 * means["a"])
    found = comparison.best.effects("f").loc[0, ["lower", "upper"]].tolist()
    assert found == pytest.approx(means["a"] * np.exp([-half, half]))
    row = next(line for line in comparison.to_markdown().splitlines() if "f: b" in line)
    assert f"{means['b'] / means['a']:.3f}" in row


def test_a_random_effect_gives_no_errors_to_a_truncated_counts_ridge():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=400), "f": rng.choice(list("abc"), 400)})
    data = data.assign(g=rng.integers(0, 40, 400), y=np.floor(rng.logseries(0.85, 400) ** 1.15))
    mixed, plain = (
        compare(f"y ~ x + f{effect} | f", data, "truncated_negbin") for effect in (" + (1 | g)", "")
    )
    assert plain.best.bse.notna().sum() == 1 and "separation" in codes(mixed)
    assert mixed.best.bse.isna().tolist() == plain.best.bse.isna().tolist()


def test_a_diverging_zero_part_beside_a_random_effect_leaves_the_count_its_errors():
    separated = 0
    for seed in range(30):
        rng, g = np.random.RandomState(seed), np.arange(600) % 30
        f, h = rng.choice(list("abcde"), 600), g < 15
        mean = np.exp(1 - 1.2 * h + 0.5 * rng.normal(size=30)[g])
        y = rng.poisson(mean) * (rng.rand(600) > 0.4 * h * (f != "b"))
        data = pd.DataFrame({"f": f, "h": h, "g": g, "y": y})
        errors = compare("y ~ f + h + (1 | g) | f + h", data, "zi_poisson").best.bse
        separated += errors.isna().any()
        assert errors.filter(like="count").notna().all()
    assert separated > 10


def levels_of(comparison):
    rows = (x.split("|")[1:-1] for x in comparison.to_markdown().splitlines() if "`spray: " in x)
    return {row[0].split("`")[1][-1]: [cell.strip() for cell in row[2:]] for row in rows}


def test_a_hurdle_whose_base_has_no_zeros_has_ratios_without_intervals():
    data = dataset("datasets", "InsectSprays")
    found = levels_of(compare("count ~ spray", data, "hurdle_poisson"))
    means = data.groupby("spray")["count"].mean()
    for spray in "BCDEF":
        assert float(found[spray][0]) == pytest.approx(means[spray] / means["A"], abs=1e-3)
        assert found[spray][1:] == ["\\-", "\\-"]


def test_levels_that_differ_only_in_a_vanished_part_have_no_interval():
    found = levels_of(
        compare("count ~ 1 | spray", dataset("datasets", "InsectSprays"), "zi_negbin")
    )
    assert found["B"] == ["1.000", "\\-", "\\-"]


def test_an_empty_category_leaves_the_others_their_binomial_intervals():
    counts = {"cold": [5, 16, 13, 2, 0], "warm": [0, 6, 13, 10, 7]}
    data = pd.DataFrame(
        [(x, "abcde"[j]) for x, row in counts.items() for j in np.repeat(range(5), row)],
        columns=["x", "y"],
    )
    found = compare("y ~ x", data, "multinomial").best.effects("x")
    k = np.array(
        [counts[x]["abcde".index(y)] for x, y in zip(found["value"], found["level"], strict=True)]
    )
    assert found["lower"].isna().tolist() == (k == 0).tolist()
    k = k[k > 0]
    expected = expit(np.log(k / (36 - k)) - stats.norm.ppf(0.975) * np.sqrt(1 / k + 1 / (36 - k)))
    assert found["lower"].dropna().tolist() == pytest.approx(list(expected), rel=1e-5)


def without_zeros_in_a_level():
    rng = np.random.RandomState(1)
    data = underdispersed().assign(site=np.arange(300) % 15)
    present = (data["g"] == "c") | (rng.rand(300) < 0.6)
    return data.assign(y=(1 + rng.poisson(np.exp(np.cos(data["site"])))) * present)


@pytest.mark.parametrize("family", ["zi_poisson", "hurdle_poisson"])
def test_a_mean_that_underflows_has_no_interval(family):
    data = underdispersed().eval("y = (y + 1) * (x < 1)")
    fit = compare("y ~ x | x", data, family).best
    found = fit.predict_interval(pd.DataFrame({"x": [-300, 300]}))
    assert found["mean"][1] == 0
    assert found["upper"].isna().tolist() == [family == "hurdle_poisson", True]


def test_a_term_that_has_no_test_keeps_its_row_in_the_report():
    comparison = compare("y ~ g + x + (1 | site)", without_zeros_in_a_level(), "hurdle_poisson")
    text = comparison.to_markdown().split("Tests of whole terms")[1]
    row = next(line for line in text.splitlines() if line.startswith("| `g` "))
    assert [cell.strip() for cell in row.split("|")[2:5]] == ["4", "\\-", "\\-"]
    assert "A term without a p-value may still matter" in text
