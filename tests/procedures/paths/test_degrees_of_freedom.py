"""The df, the leverage and Cp of penalised fits, against the hat matrix written out."""

import numpy as np
import pandas as pd
import pytest
from procedures.paths.optimality import simulate

import selreport as sr


@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
@pytest.mark.parametrize(("n", "p"), [(60, 5), (60, 40), (20, 80)])
@pytest.mark.parametrize("family", ["gaussian", "gamma(inverse)", "poisson"])
def test_df_and_cp_come_from_the_hat_matrix(family, n, p, l1_ratio):
    data = simulate(family.partition("(")[0], n, p)
    candidate = sr.elastic_net("y ~ .", [0.3, 0.03], l1_ratio, family=family)
    comparison = sr.compare(candidate, data, cv=None, bootstrap=0, sigma2=2.0)
    for name, row in comparison.table.iterrows():
        fit = comparison[name]
        x, mu = fit._estimate.model.design.dense()[:, fit.params != 0], fit.fittedvalues.to_numpy()
        w = mu ** {"gaussian": 0, "poisson": 1, "gamma(inverse)": 2}[family]
        ridge = np.diag(n * row["alpha"] * (1 - l1_ratio) * x.var(axis=0))
        hat = np.diag(x @ np.linalg.solve(x.T * w @ x + ridge, x.T * w))
        assert row["df"] == pytest.approx(hat.sum(), rel=1e-7)
        assert row["cp"] == pytest.approx(np.mean((data["y"] - mu) ** 2 + 4 * hat), rel=1e-7)
        leverage = fit._estimate.fitted.leverage(w[None])
        np.testing.assert_allclose(leverage[0], hat, rtol=1e-6)
        assert fit.bse.isna().all()


@pytest.mark.parametrize(("n", "p"), [(60, 4), (25, 60)])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_duplicate_columns_share_a_coefficient_and_one_df(family, n, p):
    data, options = simulate(family, n, p), {"family": family, "cv": 3, "bootstrap": 0}
    candidate = sr.lasso("y ~ .", [0.2, 0.1, 0.05])
    single = sr.compare(candidate, data, **options)
    double = sr.compare(candidate, data.assign(copy=-3 * data["x0"]), **options)
    columns = ["df", "loglik", "cv"]
    np.testing.assert_allclose(double.table[columns], single.table[columns], rtol=1e-7)
    whole, shared = (each[each.table.index[-1]].params for each in (single, double))
    assert whole["x0"] != 0
    np.testing.assert_allclose([shared["x0"], -3 * shared["copy"]], whole["x0"] / 2, rtol=1e-4)


@pytest.mark.parametrize("loss", ["deviance", "nll"])
def test_least_squares_sums_equal_those_made_row_by_row(loss, monkeypatch):
    monkeypatch.setattr("selreport.assessment.cv_score._KEPT", 0)
    data = simulate("gaussian", 50, 4)
    data.loc[0, "y"] = 15  # a loss to cap
    options = {"cv": 5, "bootstrap": 0, "loss": loss, "freq_weights": np.arange(50) % 2 + 1}
    quick = sr.compare(sr.elastic_net("y ~ ."), data, **options).table
    monkeypatch.setattr("selreport.procedures.path_procedure.FittedPath.mean_square", None)
    slow = sr.compare(sr.elastic_net("y ~ ."), data, **options).table
    pd.testing.assert_frame_equal(quick, slow, rtol=1e-9)
