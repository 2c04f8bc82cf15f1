"""What each rule and loss picks in a scenario, and what the pick costs on new rows."""

import pandas as pd

from studies.monte_carlo import Estimate, replicate

DEFAULT_RULE, DEFAULT_LOSS = "cv_1se_paired", "default"
RULES = (DEFAULT_RULE, "cv_1se", "cv_min", "boot_632plus", "aic", "aicc", "bic", "tic", "cp")
TEST_ROWS = 3000


def contest(scenario, runs, bootstrap="auto"):
    """Return a row for each run, loss and rule: whether its pick is `true`, and its `cost`.

    The fits don't depend on the loss, so every pick is scored alike: by the default loss on clean
    new rows, against the best candidate for that training set. That is a percentage for a
    deviance, and a difference per 100 rows for `nll`, which has no natural zero.
    """

    def trial(rng):
        data, test = scenario.training_rows(rng), scenario.draw(rng, TEST_ROWS)
        default = scenario.compare(data, cv=10, rule=DEFAULT_RULE, bootstrap=bootstrap)
        assert default.rule == DEFAULT_RULE
        table, error = default.table, default.evaluate(test)["loss"]
        cost = 100 * (error - error.min()) / (1 if default.loss == "nll" else error.min())
        true = scenario.is_true(table)
        picks = {(DEFAULT_LOSS, rule): name for rule, name in default.picks.items()}
        for loss in scenario.losses:
            other = scenario.compare(data, loss=loss, cv=10, bootstrap=0).picks
            picks |= {(loss, rule): other[rule] for rule in (DEFAULT_RULE, "cv_min")}
        empty = table["formula"] == "y ~ 1"
        # Findings take as long as the comparison, so they are read only after a gross mistake.
        warned = empty[default.picks[DEFAULT_RULE]] and any(
            finding.code in ("decisive_row", "weak_choice") for finding in default.findings
        )
        for (loss, rule), name in picks.items():
            yield {
                "loss": loss,
                "rule": rule,
                "true": true[name],
                "empty": empty[name],
                "warned": warned,
                "cost": cost[name],
            }

    return replicate(scenario.name, runs, trial)


def outcome(results, column, rule=DEFAULT_RULE, loss=DEFAULT_LOSS) -> pd.Series:
    """Return one rule's values under one loss, by run."""
    rows = results[(results["rule"] == rule) & (results["loss"] == loss)]
    return rows.set_index("run")[column].astype(float)


def against_default(results, column, rule=DEFAULT_RULE, loss=DEFAULT_LOSS):
    """Estimate a rival's value minus the default's, paired by run."""
    return Estimate.of((outcome(results, column, rule, loss) - outcome(results, column)).dropna())
