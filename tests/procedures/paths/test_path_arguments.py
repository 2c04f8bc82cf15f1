"""What a path accepts, and how it appears in a comparison."""

import numpy as np
import pytest
from procedures.paths.optimality import simulate

import selreport as sr

DATA = simulate("gaussian", 200, 4)


@pytest.mark.parametrize(
    "alphas", [0, [1, 0], [-1], [np.nan], [np.inf], [], "auto", [True], [None]]
)
def test_unusable_penalties_are_refused(alphas):
    with pytest.raises(sr.ArgumentError, match="alphas"):
        sr.lasso("y ~ .", alphas)


@pytest.mark.parametrize("l1_ratio", [-0.1, 1.5, np.nan, "half", None])
def test_an_unusable_mix_is_refused(l1_ratio):
    with pytest.raises(sr.ArgumentError, match="l1_ratio"):
        sr.elastic_net("y ~ .", l1_ratio=l1_ratio)


def test_limits():
    with pytest.raises(sr.LimitError, match="10,000"):
        sr.ridge("y ~ .", np.arange(1, 10_002))
    with pytest.raises(sr.ArgumentError, match="no terms"):
        sr.compare(sr.lasso("y ~ 1"), DATA)


def test_paths_mix_with_other_candidates_under_distinct_names():
    paths = [sr.lasso("y ~ x0 + x1", [0.1, 2, 0.10001, 2]), sr.elastic_net("y ~ x0", 0.0123456)]
    table = sr.compare(["y ~ x0", *paths], DATA, bootstrap=20).table
    assert table.index.tolist() == [
        "y ~ x0",
        "lasso(y ~ x0 + x1, alpha=2)",
        "lasso(y ~ x0 + x1, alpha=0.10001)",
        "lasso(y ~ x0 + x1, alpha=0.1)",
        "elastic_net(y ~ x0, alpha=0.0123, l1_ratio=0.5)",
    ]
    np.testing.assert_array_equal(table["alpha"], [np.nan, 2, 0.10001, 0.1, 0.0123456])
    assert np.isfinite(table[["aic", "cp", "cv", "boot_632plus"]]).all(axis=None)


@pytest.mark.parametrize("units", [1e-6, 1, 1e6])
@pytest.mark.parametrize("path", [sr.ridge, sr.lasso, sr.elastic_net])
def test_the_default_grid_spans_the_null_model_to_the_full_one_in_any_units(path, units):
    data = DATA.assign(y=(DATA["y"] + 1000) * units)
    table = sr.compare([path("y ~ ."), "y ~ ."], data, cv=None, bootstrap=0).table
    errors = table["train_err"].to_numpy()
    assert errors[0] == pytest.approx(data["y"].var(ddof=0), rel=0.01)
    assert errors[-2] == pytest.approx(errors[-1], rel=1e-4)


def test_the_one_standard_error_rule_takes_the_largest_penalty_within_reach():
    comparison = sr.compare(sr.lasso("y ~ ."), DATA, bootstrap=0)
    table = comparison.table
    least = table.loc[table["cv"].idxmin()]
    assert comparison.picks["cv_1se"] == table.index[table["cv"] <= least["cv"] + least["cv_se"]][0]


def test_constant_columns_alone_leave_the_mean():
    fit = sr.compare(sr.lasso("y ~ x0"), DATA.assign(x0=0.1), bootstrap=0).best
    assert fit.params.tolist() == [pytest.approx(DATA["y"].mean()), 0]
