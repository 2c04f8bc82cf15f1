"""What each rule and loss picks, what the pick costs on new rows, and how sure it claims to be."""

import numpy as np
import pandas as pd

from studies.monte_carlo import Estimate, replicate

DEFAULT_RULE, DEFAULT_LOSS = "cv_score", "default"
RULES = (DEFAULT_RULE, "aicc", "bic", "cv_min", "cv_1se_paired", "cv_1se")
QUIET = {"bootstrap": 0, "progress": False}  # none of these rules uses the resamples
TEST_ROWS = 3000
MAX_REGRET = 50  # so that one wild prediction can't decide a mean over runs


def regrets(errors, loss):
    """Return each candidate's test loss above the least, in percent of the deviance.

    `nll` has no natural zero. For a Gaussian, 200 times its difference is about that percentage.
    """
    errors = errors.fillna(np.inf)
    percent = (200 if loss == "nll" else 100 / errors.min()) * (errors - errors.min())
    return percent.clip(upper=MAX_REGRET)


def certainty(comparison, errors):
    """Return what `validate()` says of the chosen model, beside its true loss among `errors`."""
    validation, pick = comparison.validate(), comparison.best.name
    low, high = validation.interval
    return {
        "pick": pick,
        "covered": low <= errors[pick] <= high,
        "half_width": (high - low) / 2,
        "miss": abs(validation.cv - errors[pick]),
        "stated": validation.stability,
    }


def agreement(picks):
    """Return the share of pairs of runs that made the same pick: the true stability."""
    counts = picks.value_counts()
    return (counts * (counts - 1)).sum() / (len(picks) * (len(picks) - 1))


def width(runs):
    """Return the median interval's width over that which would just hold 95% of the truths."""
    return runs["half_width"].median() / runs["miss"].quantile(0.95)


def contest(scenario, runs, validate=False):
    """Return a row for each run, loss and rule: whether its pick is `true`, and its `regret`.

    The fits don't depend on the loss, so every pick is scored alike, by the default loss on clean
    new rows. With `validate`, the default's rows also have the columns of `certainty`.
    """

    def trial(rng):
        data, test = scenario.training_rows(rng), scenario.draw(rng, TEST_ROWS)
        default = scenario.compare(data, **QUIET)
        assert default.rule == DEFAULT_RULE
        table, errors = default.table, default.evaluate(test)["loss"]
        facts = pd.DataFrame(
            {
                "true": scenario.is_true(table),
                "empty": table["formula"] == "y ~ 1",
                "regret": regrets(errors, default.loss),
            }
        ).to_dict("index")
        for rule in RULES:
            sure = certainty(default, errors) if validate and rule == DEFAULT_RULE else {}
            yield {"loss": DEFAULT_LOSS, "rule": rule, **facts[default.picks[rule]], **sure}
        for loss in scenario.losses:
            pick = scenario.compare(data, loss=loss, **QUIET).picks[DEFAULT_RULE]
            yield {"loss": loss, "rule": DEFAULT_RULE, **facts[pick]}

    return replicate(scenario.name, runs, trial)


def rows_of(results, rule=DEFAULT_RULE, loss=DEFAULT_LOSS):
    """Return one rule's rows under one loss, by run."""
    return results[(results["rule"] == rule) & (results["loss"] == loss)].set_index("run")


def outcome(results, column, rule=DEFAULT_RULE, loss=DEFAULT_LOSS):
    return rows_of(results, rule, loss)[column].astype(float)


def against_default(results, column, rule=DEFAULT_RULE, loss=DEFAULT_LOSS):
    """Estimate a rival's value minus the default's, paired by run."""
    return Estimate.of(outcome(results, column, rule, loss) - outcome(results, column))
