"""A least-squares lasso goes from knot to knot, or else to the general solver."""

import numpy as np
import pytest
from procedures.paths.optimality import path_of, resamples, simulate, violation

import selreport as sr
from selreport.assessment.workers import numerics
from selreport.solver.glm import TIGHT
from selreport.solver.penalised.hessians import form_of
from selreport.solver.penalised.homotopy import lasso_by_knots
from selreport.solver.penalised.newton import Newton
from selreport.solver.penalised.refits import Refits


def solved(path, counts):
    with numerics():
        form = form_of(path.problem, path.problem.free)
        newton = Newton(Refits.of(path.problem, counts), form, TIGHT)
        return lasso_by_knots(newton, np.arange(len(counts)), path.alphas)[1]


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ 0 + ."])
@pytest.mark.parametrize("keep", [(), ("x5", "twin", "x1")])
@pytest.mark.parametrize(("n", "p"), [(40, 150), (90, 80), (60, 8)])
def test_every_knot_is_found(formula, keep, n, p):
    data, rng = simulate("gaussian", n, p), np.random.RandomState(3)
    data = data.assign(twin=2 * data["x5"]) if keep else data
    options = {"var_weights": rng.uniform(0.2, 5, n), "offset": rng.normal(size=n)}
    path = path_of(sr.lasso(formula, np.geomspace(3, 1e-3, 30), keep=keep), data, **options)
    assert solved(path, resamples(n, 4)).all()
    assert violation(path, resamples(n, 4)) < 1e-8
    with numerics():
        assert path.full.df.max() == n or p < n


@pytest.mark.parametrize("p", [80, 10])
def test_only_the_training_set_with_a_tie_is_handed_back(p):
    data, counts = simulate("gaussian", 30, p), np.ones((2, 30))
    data["twin"], counts[0, 0] = data["x0"] + (data.index == 0), 0
    path = path_of(sr.lasso("y ~ .", [0.3, 0.1]), data)
    assert solved(path, counts).tolist() == [False, True]
    assert violation(path, counts) < 1e-6
    with numerics():
        beta = dict(zip(path.model.design.names, path.fit(counts).coefficients()[0], strict=True))
    assert 0 != beta["twin"] == pytest.approx(beta["x0"], rel=1e-4)


def test_a_tall_design_never_holds_a_square_in_its_rows(monkeypatch):
    monkeypatch.setattr("selreport.solver.penalised.hessians._WIDEST_SQUARE", 35)
    monkeypatch.delattr("selreport.solver.penalised.homotopy._PseudoInverse")
    path = path_of(sr.lasso("y ~ .", [0.3, 0.1]), simulate("gaussian", 100, 40))
    assert violation(path, resamples(100)) < 1e-6


def test_the_first_default_penalty_leaves_no_column():
    table = sr.compare(sr.lasso("y ~ ."), simulate("gaussian", 20, 60), cv=None, bootstrap=0).table
    assert table["df"].iloc[0] == 1 < table["df"].iloc[1]
