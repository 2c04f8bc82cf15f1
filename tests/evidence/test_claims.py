"""The claims of docs/evidence.md on fewer runs, each judged at four Monte Carlo standard errors.

An equality could hold merely by being measured badly, so each test also gives the same claims the
results of a wrong method, which they must reject.
"""

from studies import bootstrap, consistency, folds, leave_one_out, optimism, winner
from studies.monte_carlo import Estimate


def failures(claims):
    assert claims
    return [claim for claim in claims if not claim.holds]


def test_optimism_is_twice_the_df_and_cp_removes_it():
    results = optimism.simulate(runs=80, sizes=(0, 1, 3, 12))
    assert not failures(optimism.claims(results))
    half_penalty = results.assign(cp=(results["cp"] + results["train_err"]) / 2)
    assert len(failures(optimism.claims(half_penalty))) == 2


def test_bic_is_consistent_and_aic_keeps_a_useless_term():
    results = consistency.with_true_model(runs=120, sizes=(25, 1600))
    assert not failures(consistency.true_model_claims(results))
    swapped = results.assign(rule=results["rule"].map({"aic": "bic", "bic": "aic"}))
    assert len(failures(consistency.true_model_claims(swapped))) >= 2


def test_aic_predicts_better_than_bic_without_a_true_model():
    results = consistency.without_true_model(runs=20, n=400)
    assert not failures(consistency.prediction_claims(results))


def test_leave_one_out_approaches_aic_if_right_and_tic_if_wrong():
    results = leave_one_out.simulate(runs=35, sizes=(25, 400))
    assert not failures(leave_one_out.claims(results))
    assert failures(leave_one_out.claims(results.assign(tic=results["aic"])))


def test_cross_validation_estimates_the_error_at_its_training_size():
    results = folds.simulate(runs=130, sizes=(30,))
    assert not failures(folds.claims(results))
    unbiased = results["cv"].where(results["scheme"] != "5-fold", results["truth"])
    assert failures(folds.claims(results.assign(cv=unbiased)))


def test_a_resample_holds_63_percent_of_the_rows():
    results = bootstrap.inclusion(runs=15, sizes=(10, 100))
    assert not failures(bootstrap.inclusion_claims(results))
    assert Estimate.of(results.loc[results["n"] == 100, "share"]).below(2 / 3)


def test_632_plus_corrects_632_under_overfitting():
    results = bootstrap.overfitting(runs=12, sizes=(30,))
    assert not failures(bootstrap.overfitting_claims(results))
    assert failures(bootstrap.overfitting_claims(results.assign(boot_632plus=results["boot_632"])))


def test_the_winners_cv_is_too_low_and_validate_is_not():
    results = winner.simulate(runs=20, sizes=(16,))
    assert not failures(winner.claims(results))
    assert failures(winner.claims(results.assign(validated=results["own"])))
