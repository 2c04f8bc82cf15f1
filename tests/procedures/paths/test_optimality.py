"""Every refit is a minimum, whatever the family, the link and the shape of the design."""

import numpy as np
import pandas as pd
import pytest
from procedures.paths.optimality import path_of, resamples, simulate, violation
from scipy import optimize, stats

import selreport as sr
from selreport.assessment.workers import numerics
from selreport.solver.glm import TIGHT
from selreport.solver.matrix import DenseMatrix
from selreport.solver.penalised.hessians import RowWeights

FAMILIES = {
    "gaussian": "gaussian",
    "gaussian(log)": "gamma",
    "binomial": "binomial",
    "binomial(cloglog)": "binomial",
    "poisson": "poisson",
    "negbin": "negbin",
    "gamma(inverse)": "gamma",
    "inverse_gaussian": "gamma",
    "tweedie(power=1.5)": "tweedie",
}
ALPHAS = np.geomspace(1, 0.01, 9)


@pytest.mark.parametrize("l1_ratio", [1, 0.2, 0])
@pytest.mark.parametrize(("n", "p"), [(80, 6), (30, 70)])
@pytest.mark.parametrize("family", FAMILIES)
def test_kkt_conditions(family, n, p, l1_ratio):
    data = simulate(FAMILIES[family], n, p)
    path = path_of(sr.elastic_net("y ~ .", ALPHAS, l1_ratio), data, family=family)
    assert violation(path, resamples(n)) < 1e-6


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ 0 + ."])
@pytest.mark.parametrize("l1_ratio", [1, 0.02, 0])
@pytest.mark.parametrize(("n", "p"), [(90, 40), (200, 70), (20, 90)])
@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_with_weights_and_an_offset(family, n, p, l1_ratio, formula):
    rng = np.random.RandomState(0)
    options = {"var_weights": rng.uniform(0.2, 5, n), "offset": rng.normal(0, 0.3, n)}
    candidate = sr.elastic_net(formula, ALPHAS, l1_ratio, family=family)
    assert violation(path_of(candidate, simulate(family, n, p), **options), resamples(n)) < 1e-6


@pytest.mark.parametrize("family", ["binomial", "negbin", "inverse_gaussian"])
@pytest.mark.parametrize("make", [sr.lasso, sr.ridge, sr.group_lasso])
def test_shared_hessians_give_the_same_path(monkeypatch, make, family):
    data = simulate(FAMILIES[family], 80, 6)
    path = path_of(make("y ~ .", ALPHAS), data.assign(twin=data["x0"]), family=family)
    with numerics():
        copied = path.fit(resamples(80)).fits.theta
        monkeypatch.setattr("selreport.solver.penalised.hessians.COPIED_UP_TO", 0)
        monkeypatch.setattr("selreport.solver.penalised.hessians.BATCHED_UP_TO", 0)
        shared = path.fit(resamples(80)).fits.theta
    eta = path.problem.eta
    np.testing.assert_allclose(eta(shared), eta(copied), atol=1e-6)


def test_a_path_solved_in_pieces_is_the_same(monkeypatch):
    path, counts = (
        path_of(sr.lasso("y ~ ."), simulate("poisson", 60, 5), family="poisson"),
        resamples(60, 3),
    )
    with numerics():
        whole = path.fit(counts)
        monkeypatch.setattr("selreport.solver.penalised.path._CELLS", 2000)
        np.testing.assert_allclose(path.fit(counts).fits.theta, whole.fits.theta, atol=1e-8)


def test_negative_binomial_alpha_is_estimated_in_each_refit():
    data, counts = simulate("negbin", 150, 4), resamples(150)
    path = path_of(sr.lasso("y ~ .", [0.2, 0.01]), data, family="negbin")
    with numerics():
        fits = path.fit(counts)
    means = np.exp(fits.coefficients() @ path.model.design.dense().T)
    for mu, count, shape in zip(means, np.tile(counts, (2, 1)), fits.fits.shape[:, 0], strict=True):
        best = optimize.minimize_scalar(
            lambda a, mu, count: -count @ stats.nbinom.logpmf(data["y"], 1 / a, 1 / (1 + a * mu)),
            args=(mu, count),
            bounds=(0.01, 5),
            options={"xatol": 1e-9},
        )
        assert shape == pytest.approx(best.x, rel=1e-5)


def test_a_free_tweedie_power_differs_between_refits():
    path = path_of(sr.lasso("y ~ .", [0.1, 0.02]), simulate("tweedie", 200, 4), family="tweedie")
    assert violation(path, resamples(200)) < 1e-6
    with numerics():
        assert len(np.unique(path.fit(resamples(200)).shape.round(4))) == 4


def test_a_minimum_where_a_probability_reaches_one():
    data, alpha = simulate("binomial", 100, 3), 0.01
    fit = sr.compare(
        sr.ridge("y ~ .", alpha), data, family="binomial(log)", cv=None, bootstrap=0
    ).best
    x, y = fit._estimate.model.design.dense(), data["y"].to_numpy()

    def objective(b):
        eta = x @ b
        loglik = eta[y == 1].sum() + np.log(np.maximum(-np.expm1(eta[y == 0]), 1e-12)).sum()
        return -loglik / 100 + alpha / 2 * np.sum((b * x.std(axis=0)) ** 2)

    inside = {"type": "ineq", "fun": lambda b: -x @ b}
    best = optimize.minimize(objective, [-1, 0, 0, 0], constraints=inside, tol=1e-14)
    assert 1 - 1e-6 < fit.fittedvalues.max() < 1
    np.testing.assert_allclose(fit.params, best.x, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1e4])
def test_tweedie_zeros_reach_the_edge_in_any_units(unit):
    rng, power = np.random.RandomState(1), 1.85
    x = rng.rand(40, 3)
    y = unit * rng.gamma(2 * rng.poisson(0.5 + 2 * x[:, 0])) * (x[:, 0] > 0.2)
    comparison = sr.compare(
        [sr.lasso("y ~ u + v", 1e-7 * unit ** (1 - power)), "y ~ u + v"],
        {"u": x[:, 0], "v": x[:, 1], "y": y},
        family=f"tweedie(identity, power={power})",
        cv=None,
        bootstrap=0,
    )
    penalised, plain = comparison.table["loglik"]
    assert "not_converged" not in {finding.code for finding in comparison.findings}
    assert penalised == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize(("n", "p"), [(300, 6), (200, 70), (40, 150)])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_interpolated_starts_and_old_hessians_keep_the_accuracy(family, n, p):
    path, counts = path_of(sr.lasso("y ~ ."), simulate(family, n, p), family=family), resamples(n)
    with numerics():
        whole = path.solve(counts, TIGHT).theta.reshape(path.size, len(counts), -1)
        for member in range(1, path.size, 7):
            alone = path.only(member).solve(counts, TIGHT / 100).theta
            errors = path.problem.eta(whole[member] - alone)
            assert np.sqrt(np.average(errors**2, axis=1, weights=counts)).max() < 10 * TIGHT


@pytest.mark.parametrize("seed", [1, 5, 14])
def test_a_coarse_grid_on_heavy_tails_converges(seed):
    rng = np.random.RandomState(seed)
    x = rng.standard_t(1.5, (60, 6))
    data = pd.DataFrame(x).add_prefix("x").assign(y=1.0 * (x[:, 0] + rng.logistic(size=60) > 2))
    path = path_of(sr.lasso("y ~ .", np.geomspace(1, 1e-5, 7), keep="x1"), data, family="binomial")
    with numerics():
        assert path.fit(resamples(60, 8)).usable.all()


def test_a_wide_system_without_curvature_is_its_ridge():
    form, ones = RowWeights(DenseMatrix(np.ones((5, 2))), 0), np.ones((1, 5))
    np.testing.assert_allclose(form.solve(np.zeros((1, 2)), ones > 0, 2 * ones, ones), 0.5)
