"""Criteria, rules and bootstrap formulas on small inputs with known answers."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from support import codes, simulated, small

import selreport as sr
from selreport.assessment import criteria
from selreport.assessment.rules import Contest


def only_row(formula, data, **options):
    return sr.compare(formula, data, cv=None, bootstrap=0, **options).table.iloc[0]


@pytest.mark.parametrize(
    ("formula", "family", "column", "expected"),
    [
        ("y ~ x", "gaussian", "aic", 67.957),
        ("y ~ x", "gamma", "aic", 48.065),
        ("y ~ 1", "gamma", "loglik", -23.676),
        ("k ~ x", "negbin", "aic", 46.343),
        ("k ~ x", "poisson", "df_tic", 4.886),
        ("k ~ x", "poisson", "tic", 58.600),
        ("k ~ x", "poisson", "aic", 52.828),
        ("k ~ x + offset(log(e))", "poisson", "aic", 30.693),
    ],
)
def test_values_computed_in_r(formula, family, column, expected):
    assert only_row(formula, small(), family=family)[column] == pytest.approx(expected, abs=5e-4)


def test_negative_binomial_alpha_and_its_boundary():
    assert 1 / sr.compare("k ~ x", small(), family="negbin", cv=4).best.shape == pytest.approx(
        2.321, abs=5e-4
    )
    comparison = sr.compare("y ~ 1", {"y": [2, 3] * 4}, family=["poisson", "negbin"], cv=4)
    poisson, negbin = (row for _, row in comparison.table.iterrows())
    assert negbin["aic"] == pytest.approx(27.228, abs=5e-4) == poisson["aic"] + 2
    assert negbin["df_tic"] == pytest.approx(poisson["df_tic"] + 1)
    assert "boundary" in codes(comparison, negbin.name)


@pytest.mark.parametrize(
    ("df", "error", "cp"), [(2, 1.40, 1.44), (6, 1.05, 1.17), (20, 0.80, 1.20)]
)
def test_cp_with_a_known_variance(df, error, cp):
    columns = np.linalg.qr(np.c_[np.ones(100), np.random.RandomState(0).randn(100, df)])[0]
    data = (
        pd.DataFrame(columns[:, 1:df])
        .add_prefix("x")
        .assign(y=columns[:, df] * np.sqrt(100 * error))
    )
    row = only_row("y ~ .", data, sigma2=1)
    assert (row["df"], row["train_err"], row["cp"]) == pytest.approx((df, error, cp))


def test_cp_falls_back_on_the_largest_candidate_that_leaves_rows():
    data = pd.DataFrame(np.random.RandomState(0).randn(12, 12), columns=list("yabcdefghijk"))
    comparison = sr.compare(["y ~ a + b + c + d + e", "y ~ f + g + h + i + j + k"], data, cv=3)
    table = comparison.table
    variance = table["train_err"].iloc[1] * 12 / 5
    np.testing.assert_allclose(table["cp"], table["train_err"] + 2 * table["df"] * variance / 12)
    assert "cp_reference" in codes(comparison)


def test_deltas_weights_and_description_length():
    table = sr.compare(["y ~ 1", "y ~ x", "y ~ poly(x, 5)"], small(), cv=None, bootstrap=0).table
    assert table["aicc"].iloc[2] == np.inf
    for name in ("aic", "aicc", "bic"):
        np.testing.assert_allclose(table[f"delta_{name}"], table[name] - table[name].min())
        odds = np.exp(-table[name] / 2)
        np.testing.assert_allclose(table[f"weight_{name}"], odds / odds.sum())
    np.testing.assert_allclose(2 ** -table["mdl_bits"], np.exp(-table["bic"] / 2))


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ((1, 0.9, 2), 0.9368),
        ((1, 2, 3), 1 + 0.632 / (1 - 0.368 / 2)),
        ((0, 0.6, 0.5), 0.632 * 0.6 + 0.368 * 0.5),
        ((1, np.inf, 2), np.inf),
    ],
)
def test_632_plus(errors, expected):
    with np.errstate(all="ignore"):
        assert criteria.boot_632plus(*map(np.float64, errors)) == pytest.approx(expected)


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_the_one_se_rule_does_not_depend_on_order(order):
    k, cv = np.array([[1, 2, 3, 4], [1.30, 1.05, 1.00, 1.08]])[:, order]
    contest = Contest(np.arange(4), np.arange(4), {}, comparable=True)
    columns = {"k": k, "cv": cv, "cv_se": np.full(4, 0.1), "fitted": k > 0}
    assert k[contest.pick("cv_1se", columns)] == 2


def test_tic_by_groups_is_the_trace_of_the_cluster_sandwich():
    data, groups = simulated("poisson"), np.arange(150) // 5
    comparison = sr.compare("y ~ x", data, family="poisson", groups=groups)
    design, mu = np.c_[np.ones(150), data["x"]], comparison.best.fittedvalues.to_numpy()
    scores = (design * (data["y"].to_numpy() - mu)[:, None]).reshape(30, 5, 2).sum(axis=1)
    expected = np.trace(np.linalg.solve(design.T * mu @ design, scores.T @ scores))
    assert comparison.table["df_tic"].item() == pytest.approx(expected)


def test_tic_with_groups_of_one_row_is_plain_tic():
    data = simulated("negbin(alpha=0.3)")
    plain, grouped = (
        only_row("y ~ x + g", data, family="negbin", groups=g) for g in (None, data.index)
    )
    assert grouped["df_tic"] == pytest.approx(plain["df_tic"])


def test_tic_is_empty_where_a_row_or_a_group_determines_a_parameter():
    by_row = sr.compare(["y ~ x", "y ~ g"], small(), cv=None, bootstrap=0)
    by_group = sr.compare(
        ["y ~ x", "y ~ g"], simulated("gaussian"), cv=None, bootstrap=0, groups="g"
    )
    for comparison in (by_row, by_group):
        assert comparison.table["tic"].isna().tolist() == [False, True]
        assert "tic_undefined" in codes(comparison, "y ~ g")


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
def test_a_constant_prediction_does_not_overfit(family):
    for seed in range(5):
        table = sr.compare("y ~ 1", simulated(family, seed=seed), family=family, cv=None).table
        assert table["overfit_rate"].item() == 0
