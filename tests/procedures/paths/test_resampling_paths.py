"""A refit of a path knows its training rows and nothing else."""

import numpy as np
import pandas as pd
import pytest
from procedures.paths.optimality import simulate

import selreport as sr

ALPHAS = [0.3, 0.1, 0.03, 0.01]


def held_out(candidate, data, **options):
    comparison = sr.compare(candidate, data, cv=np.arange(len(data)) % 4, bootstrap=0, **options)
    names = comparison.table.index
    return comparison.table, np.array([comparison.cv_predictions(name) for name in names])


def awkward(family, n, p):
    """Return data with a column that is a duplicate, and one that is constant, outside fold 0."""
    data, first = simulate(family, n, p), np.arange(n) % 4 == 0
    return data.assign(twin=data["x0"] + first, rare=first * data["x1"]), first


@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize(("n", "p"), [(60, 4), (24, 50)])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "negbin"])
def test_held_out_predictions_are_those_of_the_training_rows_alone(family, n, p, l1_ratio):
    data, first = awkward(family, n, p)
    candidate = sr.elastic_net("y ~ .", ALPHAS, l1_ratio, family=family)
    table, means = held_out(candidate, data, loss="mse")
    np.testing.assert_allclose(
        ((means - data["y"].to_numpy()) ** 2).mean(axis=1), table["cv"], 1e-5
    )

    changed = data.assign(y=data["y"].where(~first, data["y"] == 0).astype(float))
    again = held_out(candidate, changed, loss="mse")[1]
    np.testing.assert_allclose(again[:, first], means[:, first], rtol=1e-5)

    alone = sr.compare(candidate, data[~first], cv=None, bootstrap=0)
    for name, expected in zip(alone.table.index, means, strict=True):
        assert alone[name].params["rare"] == 0
        np.testing.assert_allclose(alone[name].predict(data[first]), expected[first], 1e-5, 1e-5)


def test_a_held_out_outlier_costs_no_precision():
    data, candidate = simulate("gaussian", 60, 4), sr.lasso("y ~ .", ALPHAS)
    wild = data.assign(x0=data["x0"].where(data.index != 0, 1e10))
    usual, disturbed = (held_out(candidate, each)[1][:, 4::4] for each in (data, wild))
    np.testing.assert_allclose(disturbed, usual, rtol=1e-7)


def test_an_unseen_level_is_predicted_at_the_training_average():
    data = simulate("gaussian", 40, 3).assign(g=["new", *("abc" * 13)])
    comparison = sr.compare(sr.ridge("y ~ g", 0.1), data, cv="loo", bootstrap=0)
    means = comparison.cv_predictions(comparison.table.index[0])
    assert means[0] == pytest.approx(data["y"][1:].mean())
    assert "unseen_level" in {finding.code for finding in comparison.findings}


def test_a_training_set_of_one_class_is_bounded_and_reported():
    data = simulate("gaussian", 20, 3).assign(y=np.arange(20) == 0)
    comparison = sr.compare(
        sr.lasso("y ~ .", ALPHAS), data, family="binomial", cv="loo", bootstrap=0
    )
    assert comparison.cv_predictions(comparison.table.index[-1])[0] == pytest.approx(1e-5)
    assert np.isfinite(comparison.table["cv"]).all()
    assert "separation" in {finding.code for finding in comparison.findings}


def test_frequency_weights_are_repeated_rows():
    data = simulate("poisson", 40, 4)
    copies, options = np.arange(40) % 3 + 1, {"family": "poisson", "cv": None, "bootstrap": 0}
    weighted = sr.compare(sr.elastic_net("y ~ ."), data, freq_weights=copies, **options)
    repeated = sr.compare(sr.elastic_net("y ~ ."), data.loc[data.index.repeat(copies)], **options)
    columns = ["alpha", "df", "aic", "cp"]
    pd.testing.assert_frame_equal(weighted.table[columns], repeated.table[columns], rtol=1e-7)
