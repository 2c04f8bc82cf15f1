"""The advice of docs/choosing.md, on paired differences beyond four Monte Carlo standard errors."""

from dataclasses import replace

from studies import scenarios
from studies.contest import against_default, contest, outcome
from studies.monte_carlo import Estimate


def quick(scenario, runs, losses=(), **changes):
    return contest(replace(scenario, losses=losses, **changes), runs, bootstrap=0)


def test_the_default_finds_strong_terms_more_often_than_the_least_cv():
    results = quick(scenarios.STRONG, 70, n=400)
    assert Estimate.of(outcome(results, "true")).above(0.7)
    assert against_default(results, "true", "cv_min").below(0)


def test_weak_effects_cost_the_one_standard_error_rules_most():
    results = quick(scenarios.WEAK, 150)
    assert against_default(results, "cost", "aicc").below(0)
    assert against_default(results, "cost", "cv_min").below(0)
    assert against_default(results, "cost", "cv_1se").above(0)


def test_only_the_likelihood_finds_the_family():
    results = quick(scenarios.GAMMA, 24, losses=("mse",))
    assert Estimate.of(outcome(results, "true")).above(0.6)
    assert against_default(results, "true", loss="mse").below(0)


def test_outlying_responses_hurt_nll_more_and_mae_less_than_the_deviance():
    results = quick(scenarios.STRONG, 50, losses=("nll", "mae"), spoil=scenarios.shift_response)
    assert against_default(results, "cost", loss="nll").above(0)
    assert against_default(results, "cost", "cv_min", "mae").below(0)
