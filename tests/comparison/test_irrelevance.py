"""Nothing irrelevant changes an answer: neither the candidates' order, nor a hopeless one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import dataset, simulated

import selreport as sr

QUICK = {"cv": None, "bootstrap": 0}
FORMULAS = [
    *("y ~ 1", "y ~ x", "y ~ x + z", "y ~ z + x", "y ~ 0 + g", "y ~ g", "y ~ x * g"),
    *("y ~ x + offset(z)", "y ~ x + g + offset(z / 9)", "y ~ 0 + x + z"),
]
MIXTURES = [
    ("gaussian", ["gaussian"]),
    ("poisson", ["quasipoisson", "quasipoisson(sqrt)"]),
    ("poisson", ["poisson", "quasipoisson", "negbin"]),
    ("binomial", ["binomial(cloglog)", "binomial(probit)", "binomial"]),
]


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from(FORMULAS), min_size=2, max_size=5, unique=True),
    st.sampled_from(MIXTURES),
    st.sampled_from([7, 60]),
    st.randoms(use_true_random=False),
)
def test_the_order_of_candidates_changes_no_number_and_no_pick(formulas, mixture, n, random):
    data, families = simulated(mixture[0], n), mixture[1]
    first, second = (
        sr.compare(order(formulas), data, family=order(families), cv=5, bootstrap=10)
        for order in (list, lambda items: random.sample(items, len(items)))
    )
    assert first.picks == second.picks
    pd.testing.assert_frame_equal(
        first.table.sort_index(), second.table.sort_index(), rtol=1e-7, atol=1e-9
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("loss", [None, "mse", "nll"])
def test_a_hopeless_candidate_changes_no_pick(seed, loss):
    data = simulated("poisson", 100, seed)
    data["wild"] = np.r_[3000, data["x"][1:]]  # held out, its first row is predicted at e^600
    sound, hopeless = ["y ~ 1", "y ~ x", "y ~ x + g"], ["y ~ wild + z + g", "y ~ offset(20 * z)"]
    before, after = (
        sr.compare(candidates, data, family="poisson", loss=loss, bootstrap=30).picks
        for candidates in (sound, sound + hopeless)
    )
    for rule in ("cv_min", "cv_1se", "boot_632plus", "aic", "bic"):
        assert before[rule] == after[rule]


def _houses(seed):
    houses = dataset("AER", "HousePrices").sample(100, random_state=seed)
    return sr.subsets(
        "price ~ lotsize + bedrooms + bathrooms + stories + driveway + garage"
    ), houses


@pytest.mark.parametrize("seed", [3, 6, 7])
@pytest.mark.parametrize("family", ["gamma", "gaussian", "inverse_gaussian"])
def test_a_hopeless_family_leaves_the_order_of_the_others_candidates(seed, family):
    subsets, houses = _houses(seed)
    hopeless = sr.Candidate("price ~ 1", family="gaussian(log)" if family == "gamma" else "gamma")
    alone, beside = (
        sr.compare(each, houses, family=family, bootstrap=0)
        for each in (subsets, [subsets, hopeless])
    )
    assert (alone.loss, beside.loss) == ("deviance", "nll")
    assert beside.best.formula == alone.best.formula
    orders = (x.table["cv_score"].to_numpy()[:64].argsort() for x in (alone, beside))
    np.testing.assert_array_equal(*orders)


def test_a_hopeless_family_changes_no_pick_in_the_validation():
    subsets, houses = _houses(6)
    alone, beside = (
        sr.compare(each, houses, family="gamma", bootstrap=0, cv=10).validate().frequencies
        for each in (subsets, [subsets, sr.Candidate("price ~ 1", family="gaussian")])
    )
    np.testing.assert_array_equal(alone[alone > 0], beside[beside > 0])
    assert [x.split(" [")[0] for x in beside[beside > 0].index] == list(alone[alone > 0].index)


@pytest.mark.parametrize("hopeless", ["y ~ a + b", "y ~ x + poly(a, 9) * b", "y ~ x + g * a"])
@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_a_hopeless_candidate_takes_no_family_from_the_others(hopeless, family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((80, 3)), columns=list("xab")).assign(
        g=list("abcdefghijklmnopqrst") * 4
    )
    noise = rng.normal(size=80) if family == "gaussian" else rng.standard_t(2, 80)
    data["y"] = 1 + 100 * data["x"] ** 4 + noise / 20
    before, after = (
        sr.compare(candidates, data, family="auto", rule="bic", **QUICK).best.name
        for candidates in (["y ~ 1", "y ~ I(x ** 4)"], ["y ~ 1", "y ~ I(x ** 4)", hopeless])
    )
    assert before == after == f"y ~ I(x ** 4) [{family}(identity)]"


def test_a_formula_that_fits_the_overdispersion_takes_no_family_from_the_others():
    data, sound = dataset("carData", "Ornstein"), ["interlocks ~ assets + nation + sector"]
    before, after = (
        sr.compare(candidates, data, family="auto", **QUICK).best.name
        for candidates in (sound, [*sound, "interlocks ~ poly(assets, 7) * sector"])
    )
    assert before == after == f"{sound[0]} [negbin1(log)]"


def test_exact_fits_tie_and_the_simplest_wins():
    data = simulated("gaussian").assign(y=lambda d: 1e6 + 3 * d["x"])
    picks = sr.compare(["y ~ x + z + g", "y ~ x + z", "y ~ x"], data, bootstrap=20).picks
    assert {picks[rule] for rule in ("cv_min", "cv_1se", "cp", "boot_632plus", "aic")} == {"y ~ x"}


def test_qaic_takes_its_dispersion_from_the_offset_that_fits():
    data, offset = dataset("MASS", "Insurance"), " + offset(log(Holders))"
    formulas = ["Claims ~ Age + Group", "Claims ~ Age" + offset]
    table = sr.compare(formulas, data, family="quasipoisson", **QUICK).table
    parent = sr.compare(formulas, data, family="poisson", **QUICK).table
    union = sr.compare(formulas[0] + offset, data, family="quasipoisson", **QUICK).best
    np.testing.assert_allclose(table["qaic"], -2 * parent["loglik"] / union.scale + 2 * table["k"])


def test_qaic_does_not_compare_two_variance_functions():
    families = ["quasipoisson", "quasibinomial"]
    comparison = sr.compare("y ~ x", simulated("binomial"), family=families, loss="mse")
    assert comparison.table["qaic"].isna().all() and "qaic" not in comparison.picks
