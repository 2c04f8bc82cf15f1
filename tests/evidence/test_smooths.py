"""The study of smooths and random effects, on too few runs to judge by standard errors."""

import pytest
from studies import smooths


def test_bands_cover_and_a_useless_effect_rarely_wins():
    results = smooths.bands(runs=40)
    assert results["covered"].mean() == pytest.approx(0.95, abs=0.03)
    assert results["won"].mean() < 0.2


def test_the_trace_is_the_covariance_df_at_held_penalties():
    assert smooths.traces(runs=1)["ratio"].to_numpy() == pytest.approx(1, abs=0.03)


def test_credibility_makes_most_of_the_possible_gain():
    assert smooths.book(runs=2)["gained"].mean() > 2 / 3


def test_a_small_book_gains_nearly_what_the_bayes_predictor_does():
    results = smooths.book(4, "small book", smooths.FEW_POLICIES)
    assert 0 < (results["most"] - results["gained"]).mean() < 0.1


def test_useless_terms_are_rarely_significant():
    assert (smooths.levels(runs=25)[["smooth", "effect"]].mean() < 0.15).all()
