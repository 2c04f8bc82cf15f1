"""Terms that a path leaves unpenalised."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from procedures.paths.optimality import path_of, resamples, simulate, violation

import selreport as sr

ALPHAS = np.geomspace(1, 0.01, 5)
ONE_FIT = {"cv": None, "bootstrap": 0}


def with_factor(family, n, p):
    return simulate(family, n, p).assign(g=np.resize(list("abc"), n))


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ 0 + ."])
@pytest.mark.parametrize("l1_ratio", [1, 0.02, 0])
@pytest.mark.parametrize(("n", "p"), [(80, 6), (40, 120)])
@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_kkt_conditions(family, n, p, l1_ratio, formula):
    candidate = sr.elastic_net(formula, ALPHAS, l1_ratio, keep=["g", "x4"], family=family)
    weights = np.random.RandomState(0).uniform(0.2, 5, n)
    path = path_of(candidate, with_factor(family, n, p), var_weights=weights)
    assert violation(path, resamples(n)) < 1e-6


@pytest.mark.parametrize("path", [sr.ridge, sr.lasso, sr.elastic_net])
@pytest.mark.parametrize("family", ["gaussian", "negbin"])
def test_the_most_penalised_end_is_the_glm_of_the_kept_terms(path, family):
    data = with_factor(family, 90, 4).assign(twin=lambda d: 2 * d["x1"])
    data.loc[0, "g"] = "_"  # a reference level that some refits lack
    candidates = [path("y ~ x0 + g * x3 + x1 + twin + x2", 1e12, keep=["g", "x1 + twin"])]
    candidates.append("y ~ g + x1 + twin")
    table = sr.compare(candidates, data, family=family, cv=3, bootstrap=0).table
    assert_allclose(*table[["df", "aic", "cv"]].to_numpy(), rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.02, 0])
@pytest.mark.parametrize(("n", "p"), [(60, 5), (25, 70)])
def test_df_and_leverage_are_those_of_the_hat_matrix(n, p, l1_ratio):
    candidate = sr.elastic_net("y ~ .", 0.5, l1_ratio, keep=["x2", "g"])
    fit = sr.compare(candidate, with_factor("gaussian", n, p), **ONE_FIT).best
    used = fit.params != 0
    x = fit._estimate.model.design.dense()[:, used]
    shrunk = ~fit.params.index[used].str.fullmatch(r"x2|g.*")
    ridge = np.diag(n * 0.5 * (1 - l1_ratio) * x.var(axis=0) * shrunk)
    hat = np.diag(x @ np.linalg.solve(x.T @ x + ridge, x.T))
    assert fit.df == pytest.approx(hat.sum())
    assert_allclose(fit._estimate.fitted.leverage(np.ones((1, n)))[0], hat)
    assert_allclose(fit.term_df[["x2", "g"]], [1, 2])


@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize("path", [sr.ridge, sr.lasso])
def test_a_kept_level_without_events_leaves_the_rest_to_be_fitted(path, level):
    data = with_factor("poisson", 90, 4)
    data.loc[data["g"] == level, "y"] = 0
    candidate = path("y ~ .", ALPHAS, keep="g", family="poisson")
    assert violation(path_of(candidate, data), resamples(90), status=1) < 1e-6
    comparison = sr.compare(candidate, data, cv=3, bootstrap=0)
    assert np.isfinite(comparison.table["cv"]).all()
    assert any("terms in keep" in finding.message for finding in comparison.findings)


@pytest.mark.parametrize(
    ("keep", "message"), [("x9", "not a term"), ("x0:x1", "nothing to penalise"), (3, "Name terms")]
)
def test_refusals(keep, message):
    with pytest.raises(sr.SelreportError, match=message):
        sr.compare(sr.lasso("y ~ x0 * x1", keep=keep), simulate("gaussian", 20, 3))
