"""The advice of docs/choosing.md, on paired differences beyond four Monte Carlo standard errors."""

from dataclasses import replace

from studies import scenarios
from studies.contest import against_default, contest, outcome
from studies.monte_carlo import Estimate


def quick(scenario, runs, losses=(), **changes):
    return contest(replace(scenario, losses=losses, **changes), runs)


def test_weak_effects_cost_the_one_standard_error_rules_more_than_the_default():
    results = quick(scenarios.WEAK, 70, slopes=(0.3, 0.25, 0.2))
    assert against_default(results, "regret", "cv_1se_paired").above(0)
    assert against_default(results, "regret", "cv_1se").above(0)


def test_wild_predictors_do_not_drive_the_default_to_the_empty_model():
    results = quick(scenarios.STRONG, 45, spoil=scenarios.inflate_predictor)
    assert not outcome(results, "empty").any()
    assert against_default(results, "empty", "cv_1se_paired").above(0)


def test_only_the_likelihood_finds_the_family():
    results = quick(scenarios.GAMMA, 12, losses=("mse",))
    assert Estimate.of(outcome(results, "true")).above(0.6)
    assert against_default(results, "true", loss="mse").below(0)


def test_outlying_responses_hurt_mae_less_than_the_deviance():
    spoilt = replace(scenarios.STRONG, slopes=(0.7, 0.5), spoil=scenarios.shift_response)
    results = quick(spoilt, 120, losses=("mae",))
    assert against_default(results, "regret", loss="mae").below(0)
