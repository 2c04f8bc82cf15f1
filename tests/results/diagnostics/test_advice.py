"""What a finding advises can be done, for the family and the kind of candidate that gets it."""

import re

import numpy as np
import pandas as pd
import pytest
from joint_data import joint_data, left_side
from scipy.special import expit
from support import codes, dataset, message

import selreport as sr


def compare(candidates, data, cv=None, **options):
    return sr.compare(candidates, data, cv=cv, bootstrap=0, **options)


def runs(candidate, data, **options):
    try:
        compare(candidate, data, **options)
    except sr.SelreportError:
        return False
    return True


def families_in(text):
    return re.findall(r"'(\w+)'", " ".join(re.findall(r"family=('\w+'(?: or '\w+')*)", text)))


def counts(n, seed):
    rng = np.random.RandomState(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(0.5 + 0.5 * x))})


@pytest.mark.parametrize("family", ["poisson", "zi_poisson", "multinomial", "student_t"])
@pytest.mark.parametrize("first", ["x", "s(x, k=4)"])
def test_ridge_is_advised_just_where_it_runs(family, first):
    data = joint_data("zi_poisson" if family == "poisson" else family, 100)
    data["twin"] = data["z"] + 0.05 * np.random.RandomState(1).normal(size=100)
    formula = f"y ~ {first} + z + twin"
    advice = message(compare(formula, data, family=family), "collinearity")
    assert advice and ("sr.ridge" in advice) == runs(sr.ridge(formula), data, family=family)


def test_no_finding_sends_a_multinomial_to_a_path_or_a_random_effect():
    glass = dataset("MASS", "fgl")
    comparison = compare("type ~ Mg + Al + Na + Ca + K + Ba + RI", glass, 3, family="multinomial")
    assert {"few_events", "collinearity", "separation"} <= codes(comparison)
    assert not re.search("ridge|penalty", " ".join(f.message for f in comparison.findings))
    grouped = compare("y ~ s(x)", joint_data("multinomial"), family="multinomial", groups="g")
    assert "ns(x, 4)" in (advice := message(grouped, "unmodelled_groups"))
    assert "(1 | g)" not in advice


@pytest.mark.parametrize("candidate", [sr.lasso("y ~ x + z", [0.01]), sr.stepwise("y ~ x + x:g")])
def test_families_that_a_candidate_refuses_are_offered_for_a_plain_formula(candidate):
    data = joint_data("zi_poisson")
    advice = message(compare(candidate, data, family="poisson"), "excess_zeros")
    direct, plain = map(families_in, advice.split("With a plain formula"))
    assert direct and all(runs(candidate, data, family=name) for name in direct)
    assert "zi_poisson" in plain
    for name in plain:
        assert runs(candidate.formula, data, family=name) and not runs(candidate, data, family=name)


def test_no_family_is_advised_that_refuses_the_exposure():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"y": rng.binomial(20, rng.beta(1, 4, 200)), "e": rng.uniform(0.8, 1, 200)})
    for options in {"family": "binomial"}, {"family": "binomial(log)", "exposure": "e"}:
        advice = message(compare("cbind(y, 20 - y) ~ 1", data, **options), "overdispersion")
        given = options | {"family": "beta_binomial"}
        assert advice
        assert ("beta_binomial" in advice) == runs("cbind(y, 20 - y) ~ 1", data, **given)


def test_a_larger_basis_is_no_larger_than_the_values_allow():
    x = np.repeat(np.arange(14.0), 40)
    data = pd.DataFrame({"x": x, "y": x % 2 + 0.2 * np.random.RandomState(0).normal(size=len(x))})
    k = re.search(r"Try k = (\d+)", message(compare("y ~ s(x)", data), "small_basis"))[1]
    assert int(k) > 10 and runs(f"y ~ s(x, k={k})", data)


def test_separation_by_a_number_has_no_levels_to_merge():
    data = pd.DataFrame({"x": np.arange(20.0), "y": np.arange(20) > 9})
    advice = message(compare("y ~ x", data, 4, family="binomial"), "separation")
    assert "sr.ridge" in advice and "levels" not in advice


def at_the_limit(family, seed):
    """Return data from the family that is left when the dispersion or the tails vanish."""
    data, rng = counts(200, seed), np.random.RandomState(seed + 100)
    if family == "beta_binomial":
        return data.assign(y=rng.binomial(12, expit(0.5 * data["x"])))
    return data.assign(y=data["x"] + rng.normal(size=200)) if family == "student_t" else data


@pytest.mark.parametrize("family", ["negbin1", "beta_binomial", "student_t"])
def test_a_part_that_vanishes_in_some_refits_is_no_separation(family):
    for seed in range(12):
        data, formula = at_the_limit(family, seed), f"{left_side(family)} ~ x"
        data["g"] = np.r_[["lone"], np.resize(["a", "b"], 199)]
        data.loc[0, "y"] = 3
        comparison = sr.compare(
            [formula, f"{formula} + g"], data, family=family, cv=10, bootstrap=10
        )
        assert "separation" not in codes(comparison), seed
        # Among so many resamples, some peak just short of the limit, where all is flat.
        assert "separation" not in codes(sr.compare(formula, data, family=family, bootstrap=200))


@pytest.mark.parametrize("family", ["negbin1", "beta_binomial"])
def test_separation_in_a_refit_is_found_beside_a_dispersion_of_zero(family):
    # The rare level has one event, so the fold that holds it out is separated.
    data = pd.DataFrame({"y": np.r_[1, 0, 0, 0, np.resize([3, 4, 5], 96)]})
    data["g"] = np.where(data.index < 4, "rare", "common")
    comparison = compare(f"{left_side(family)} ~ g", data, 5, family=family)
    assert "boundary" in codes(comparison)
    assert "in 1 of 5 folds" in message(comparison, "separation")


def test_the_part_that_diverges_is_named():
    data = joint_data("hurdle_poisson")

    def advice(y):
        return message(compare("y ~ g", data.assign(y=y), family="hurdle_poisson"), "separation")

    ones = advice(data["y"].mask(data["g"] == "c", data["y"].clip(upper=1)))
    assert "the count part" in ones and "zero=" not in ones
    no_zeros = advice(data["y"].mask(data["g"] == "c", data["y"] + 1))
    assert "the zero part" in no_zeros and "'y ~ x | 1'" in no_zeros and "count" not in no_zeros
    binary = advice(data["y"].clip(upper=1))
    assert "count part" in binary and families_in(binary) == ["binomial"]


def test_a_zero_part_that_cuts_off_a_few_zeros_by_chance_is_no_inflation():
    found = [compare("y ~ x", counts(400, seed), family="zi_poisson") for seed in range(20)]
    advice = list(filter(None, (message(each, "separation") for each in found)))
    assert len(advice) > 2
    for each in advice:
        assert "little or no inflation" in each and "'y ~ x | 1'" in each
        assert families_in(each) == ["poisson"]


def test_a_zero_part_that_cuts_off_unlikely_zeros_is_inflation():
    data = counts(400, 0)
    data.loc[data["x"] > 1.5, "y"] = 0
    advice = message(compare("y ~ x", data, family="zi_poisson"), "separation")
    assert "the zero part" in advice and "no inflation" not in advice


def spreading():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.normal(size=400), "z": rng.lognormal(0, 1.5, 400)})
    return data.assign(y=data["x"] + data["z"] ** 0.4 * rng.normal(size=400))


def test_the_advice_on_the_spread_helps_a_search_and_takes_the_log_of_a_long_tail():
    plain = compare(sr.stepwise("y ~ x + z", keep="z"), spreading(), 5, loss="nll")
    bar = re.search(r"formula with '(\| ns\(log\(z\), 4\))'", message(plain, "changing_spread"))[1]
    better = compare(sr.stepwise(f"y ~ x + z {bar}", keep="z"), spreading(), 5, loss="nll")
    assert better.table["cv"].iloc[0] < plain.table["cv"].iloc[0] - 0.1


def test_a_path_is_told_that_only_a_plain_formula_can_model_the_spread():
    advice = message(compare(sr.lasso("y ~ x + z", [0.01]), spreading()), "changing_spread")
    assert "plain formula in place of the path" in advice


def test_a_search_inside_a_candidate_is_told_where_its_parts_go():
    with pytest.raises(sr.SelreportError, match="after a bar"):
        compare(sr.Candidate(sr.stepwise("y ~ x + z"), dispersion="~ z"), spreading())


def test_the_spread_is_given_a_number_as_the_factor_that_the_mean_has():
    data = spreading().assign(k=lambda x: np.digitize(x["z"], [0.3, 3]) * 2 % 3)
    advice = message(compare("y ~ x + factor(k)", data), "changing_spread")
    assert "dispersion='~ factor(k)'" in advice


@pytest.mark.parametrize("family", ["gaussian(sqrt)", "gaussian(log)"])
def test_a_link_that_refuses_terms_for_the_spread_is_told_so(family):
    data = spreading().eval("y = y + 100")
    advice = message(compare("y ~ x + z", data, family=family), "changing_spread")
    assert advice and ("default link" in advice) != runs("y ~ x | z", data, family=family)


@pytest.mark.parametrize(
    ("formula", "term"),
    [("y ~ (1 | id)", "factor(id)"), ("y ~ as.numeric(day)", "ns(as.numeric(day), 4)")],
)
def test_the_advice_on_the_spread_can_be_followed_for_groups_and_dates(formula, term):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"id": rng.randint(12, size=400)})
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data["id"], "D")
    data["y"] = rng.normal(size=400) * np.where(data["id"] % 11 < 4, 5, 1)
    plain = compare(formula, data)
    assert f"dispersion='~ {term}'" in message(plain, "changing_spread")
    assert (
        compare(sr.Candidate(formula, dispersion=f"~ {term}"), data).best.aic < plain.best.aic - 100
    )


def spreading_with_the_mean(names):
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.normal(size=(2000, len(names))), columns=names)
    mean = data.sum(axis=1) / np.sqrt(len(names))
    return data.assign(y=5 * mean + np.exp(0.5 * mean) * rng.normal(size=2000))


@pytest.mark.parametrize("term", ["a_rather_long_name_{}", "s(a_rather_long_name_{}, k = 4)"])
def test_the_advice_on_a_spread_that_follows_the_mean_names_whole_terms(term):
    data = spreading_with_the_mean([f"a_rather_long_name_{j}" for j in range(10, 18)])
    formula = "y ~ " + " + ".join(map(term.format, range(10, 18)))
    advice = message(plain := compare(formula, data), "changing_spread")
    side = re.search(r"with the fitted mean.*dispersion='(.*)'", advice)[1]
    assert compare(sr.Candidate(formula, dispersion=side), data).best.aic < plain.best.aic - 100


def test_the_advice_on_the_spread_knows_that_a_lone_row_has_none():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"g": [*"ab" * 100, "c"]})
    data["y"] = rng.normal(size=201) * np.where(data["g"] == "a", 1, 5)
    assert "merge the levels of g" in message(compare("y ~ g", data), "changing_spread")
    assert "merge" not in message(compare("y ~ g", data[:200]), "changing_spread")
    both = compare(["y ~ g", "y ~ g | g"], data, "auto")
    assert {x.code for x in both.findings if x.candidate == "y ~ g | g"} == {"failed"}


def test_a_log_normal_with_an_uneven_spread_claims_only_a_ratio_of_geometric_means():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"g": [*"ab"] * 1000})
    logs = np.where(data["g"] == "a", 0.5, 1.5) * rng.normal(size=2000) - 0.3 * (data["g"] == "b")
    comparison = compare("y ~ g", data.assign(y=np.exp(logs)), family="lognormal")
    assert "so the means, and" in message(comparison, "changing_spread")
    assert "Its means rest on that shape" in message(comparison, "poor_residuals")
    text, ratio = comparison.to_markdown(), np.exp(logs.groupby(data["g"]).mean().diff()["b"])
    assert "Geometric mean ratio" in text and "Mean ratio" not in text and f" {ratio:.3f} " in text
