"""The luck of fitting, which stability and the rivals allow for."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import selreport as sr
from selreport.results.luck import luck_of

QUICK = {"bootstrap": 0}


def rows(seed, n=200, df=np.inf):
    rng = np.random.RandomState(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    noise = rng.normal(size=n) if np.isinf(df) else rng.standard_t(df, n)
    return data.assign(g=rng.choice(list("pqrs"), n), y=data["a"] + noise)


def test_a_difference_in_fit_has_the_variance_of_a_chi_square_on_the_further_parameters():
    formulas = ["y ~ a", "y ~ a + g", "y ~ b", "y ~ poly(a, 3)", "y ~ 1"]
    luck = luck_of(sr.compare(formulas, rows(0), **QUICK).results)
    expected = 2 * np.array([0, 3, 0, 2, 1])
    assert luck.variance_against(0) == pytest.approx(expected)
    gains = luck.draw(np.random.default_rng(0), 100_000, 2)
    assert (gains - gains[:, :1]).var(axis=0) == pytest.approx(expected, rel=0.05)
    assert gains.mean(axis=0) == pytest.approx(0, abs=0.03)


def test_the_order_of_the_candidates_changes_no_stability():
    formulas = ["y ~ a", "y ~ a + g", "y ~ a + b", "y ~ s(a)"]
    one, other = (sr.compare(x, rows(1), **QUICK).validate() for x in (formulas, formulas[::-1]))
    assert one.stability == other.stability < 0.9


def test_a_t_that_is_a_gaussian_in_this_sample_is_no_certain_loser():
    families = ["gaussian", "student_t"]
    samples = (
        sr.compare("y ~ a", rows(seed, df=10), family=families, **QUICK) for seed in range(40)
    )
    comparisons = list(samples)
    gaussian = [x for x in comparisons if "gaussian" in x.best.family]
    assert 0.3 < len(gaussian) / len(comparisons) < 0.7  # so fresh data often choose the t
    tied = [x.validate() for x in gaussian if np.ptp(x.table["cv"]) < 1e-6]
    # The t wins where its df are finite, and its chi-square less 1 pays the charge of a half.
    expected = (1 - chi2.sf(1.5, 1) / 2) ** 1.7 * 200 / 202
    assert [x.stability for x in tied] == pytest.approx([expected] * len(tied), abs=0.04)
    assert tied and all(x.rivals for x in tied)


def test_a_plain_winner_stays_all_but_certain():
    validation = sr.compare(["y ~ 1", "y ~ b", "y ~ a"], rows(2), **QUICK).validate()
    assert validation.stability > 0.98 and not validation.rivals


def test_another_spelling_of_the_winner_takes_none_of_its_stability():
    data = rows(3).assign(y=lambda x: x["y"] + 2 * x["a"] * (x["g"] == "p"))
    formulas = ["y ~ g * a", "y ~ g / a", "y ~ 0 + g + g:a", "y ~ a"]
    assert sr.compare(formulas, data, **QUICK).validate().stability > 0.98


def test_a_line_that_bic_always_prefers_to_its_smooth_is_stable():
    comparisons = [
        sr.compare(["y ~ a", "y ~ s(a)"], rows(seed, 600), rule="bic", **QUICK) for seed in range(9)
    ]
    assert {x.best.name for x in comparisons} == {"y ~ a"}
    assert np.median([x.validate().stability for x in comparisons]) > 0.9
